//! The emulator beside one process's GPU, with the modules that it has loaded.

use super::courier::{Courier, Turn};
use super::images::{CodeImage, CodeImages};
use super::memory::GpuMemory;
use capture::Saver;
use emulator::{Attempt, Emulator, Limit, Module, Placement, Retreat, SubAllocations, chip};
use emulator_runtime::{LaunchShape, ProgramMemory, Texts};
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use target::{Memory, Origin, Pid};

/// `CUlimit` has them in this order.
const LIMITS: [Limit; 3] = [Limit::StackSize, Limit::PrintfBufferSize, Limit::HeapSize];
const NON_BLOCKING_STREAM: u64 = 1;

/// One launch of a kernel, as the driver would have got it.
pub struct KernelCall {
    /// A `CUfunction` or a `CUkernel`.
    pub handle: u64,
    pub symbol: String,
    pub shape: LaunchShape,
    pub is_cooperative: bool,
    /// The user has not asked for it, so it is emulated only if something concerns it.
    pub is_optional: bool,
    pub arguments: Arguments,
}

/// The values of a kernel's parameters.
pub enum Arguments {
    Values(Vec<Vec<u8>>),
    /// The program's address of an array of pointers to them.
    Pointers(u64),
}

/// What all the kernels of one handover have in common.
pub struct Setting {
    pub context: u64,
    pub origin: Origin,
    pub sub_allocations: SubAllocations,
}

/// Why the GPU is to run a kernel after all.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Refusal {
    /// Nothing concerns the launch.
    Unneeded,
    /// It has had an exception on the emulator.
    Faulted,
    /// The emulator can run no launch of the kernel, for the reason in these sentences.
    Always(String),
    /// The same for this launch.
    Now(String),
}

impl From<target::Error> for Refusal {
    fn from(error: target::Error) -> Self {
        Self::Now(error.to_string())
    }
}

/// What has come of a [`KernelCall`].
pub struct Outcome {
    pub symbol: String,
    pub is_edited: bool,
    /// The inner error is that of writing the results back.
    pub ran: Result<target::Result<()>, Refusal>,
}

impl Outcome {
    pub fn refused(symbol: String, refusal: Refusal) -> Self {
        Self {
            symbol,
            is_edited: false,
            ran: Err(refusal),
        }
    }
}

struct LoadedModule {
    image: Weak<CodeImage>,
    code: Result<Arc<Module>, Refusal>,
}

/// It serves one launch at a time, on a thread other than the engine's.
pub struct Stage {
    pub emulator: Emulator,
    pub courier: Arc<Courier>,
    pub images: CodeImages,
    pub pid: Pid,
    pub program: ProgramMemory,
    /// Only under `simtdbg capture`.
    pub saver: Option<Saver>,
    /// By their `CUmodule`, which is a context's own.
    modules: HashMap<u64, LoadedModule>,
    /// Ours, for each context.
    streams: HashMap<u64, u64>,
    /// The kernels that have been given up since nothing concerned them. Their next launches are
    /// too, unless something does.
    dropped: HashSet<String>,
}

impl Stage {
    pub fn new(
        emulator: Emulator,
        courier: Arc<Courier>,
        images: CodeImages,
        pid: Pid,
        saver: Option<Saver>,
    ) -> Self {
        Self {
            emulator,
            courier,
            images,
            pid,
            program: ProgramMemory::new(pid),
            saver,
            modules: HashMap::new(),
            streams: HashMap::new(),
            dropped: HashSet::new(),
        }
    }

    /// A context has ended, so any handle may have another meaning now.
    pub fn forget_contexts(&mut self) {
        self.streams.clear();
        self.unload(|_| true);
    }

    fn unload(&mut self, is_gone: impl Fn(&LoadedModule) -> bool) {
        for (_, module) in self.modules.extract_if(|_, module| is_gone(module)) {
            module
                .code
                .iter()
                .for_each(|code| self.emulator.unload(code));
        }
    }

    /// Makes a context the courier's, and gives our stream in it.
    pub fn enter(&mut self, context: u64) -> target::Result<u64> {
        self.unload(|module| module.image.strong_count() == 0);
        let mut turn = self.courier.turn(None)?;
        turn.call("cuCtxSetCurrent", &[context])?;
        for (limit, number) in LIMITS.into_iter().zip(0..) {
            self.emulator
                .set_limit(limit, turn.ask("cuCtxGetLimit", &[number])?);
        }
        match self.streams.get(&context) {
            Some(&stream) => Ok(stream),
            None => {
                let stream = turn.ask("cuStreamCreate", &[NON_BLOCKING_STREAM])?;
                Ok(*self.streams.entry(context).or_insert(stream))
            }
        }
    }

    /// The image of the module that holds `function`.
    fn image_of(
        &self,
        function: u64,
        module: u64,
        symbol: &str,
    ) -> Result<Arc<CodeImage>, Refusal> {
        // The driver does not say which library a module is of.
        let has_function = |&library: &u64| {
            let mut turn = self.courier.turn(None).ok()?;
            let name = turn.put_text(symbol);
            let kernel = turn.ask("cuLibraryGetKernel", &[library, name]).ok()?;
            (turn.ask("cuKernelGetFunction", &[kernel]) == Ok(function)).then_some(library)
        };
        let of_library = || {
            self.images
                .get(self.images.libraries().iter().find_map(has_function)?)
        };
        let image = self.images.get(module).or_else(of_library);
        image.ok_or_else(|| Refusal::Always("Its module was not seen to be loaded.".into()))
    }

    /// The module of a kernel, in the context that has been entered.
    fn load(&mut self, call: &KernelCall) -> Result<Arc<Module>, Refusal> {
        let mut turn = self.courier.turn(None)?;
        let function = match turn.try_ask::<1>("cuFuncGetModule", &[call.handle])? {
            Ok(_) => call.handle,
            Err(_) => turn.ask("cuKernelGetFunction", &[call.handle])?,
        };
        let module = turn.ask("cuFuncGetModule", &[function])?;
        drop(turn);
        if !self.modules.contains_key(&module) {
            let image = self.image_of(function, module, &call.symbol)?;
            let texts = image.texts(&self.program).map_err(Refusal::Always);
            let code = texts.and_then(|texts| self.link(texts, module));
            let image = Arc::downgrade(&image);
            self.modules.insert(module, LoadedModule { image, code });
        }
        self.modules[&module].code.clone()
    }

    /// Loads texts with their variables where the GPU's module has them.
    fn link(&self, texts: Texts, module: u64) -> Result<Arc<Module>, Refusal> {
        let mut places = HashMap::new();
        let all = texts.iter().flat_map(|text| &text.variables);
        let is_in_memory = |it: &&ptx::Variable| {
            matches!(it.space, ptx::StateSpace::Global | ptx::StateSpace::Const)
        };
        for variable in all
            .filter(is_in_memory)
            .filter(|it| it.linkage != ptx::Linkage::Extern)
        {
            let name = &variable.name;
            let is_repeated =
                places.contains_key(name) && variable.linkage == ptx::Linkage::Internal;
            // A table of virtual functions has to lead to the emulator's code.
            let place = match name.starts_with("_ZTV") || is_repeated {
                true => None,
                false => address_of(&mut self.courier.turn(None)?, module, variable)?,
            };
            if is_repeated
                && !["$", "__unnamed", "__const_"]
                    .iter()
                    .any(|it| name.starts_with(it))
            {
                return Err(Refusal::Always(format!(
                    "Its module has several variables called {name}."
                )));
            }
            places.insert(name.clone(), place);
        }
        let mut place = |variable: &ptx::Variable| {
            let lent = places.get(&variable.name).copied().flatten();
            Some(lent.map_or(Placement::Own, Placement::Lent))
        };
        let module = self.emulator.load_placed(texts, &mut place);
        module
            .map(Arc::new)
            .map_err(|error| Refusal::Always(format!("Its PTX cannot be linked: {error}.")))
    }

    /// Refuses a call that [`Self::emulate`] would refuse at its start.
    pub fn check(&mut self, call: &KernelCall) -> Result<(), Refusal> {
        self.prepare(call).map(drop)
    }

    /// A call as the emulator takes it.
    pub fn launch_for(
        &mut self,
        call: &KernelCall,
        setting: &Setting,
    ) -> Result<emulator::Launch, Refusal> {
        Ok(emulator::Launch {
            origin: setting.origin,
            sub_allocations: setting.sub_allocations.clone(),
            ..self.prepare(call)?
        })
    }

    fn prepare(&mut self, call: &KernelCall) -> Result<emulator::Launch, Refusal> {
        let kernel = self.load(call)?.kernel(&call.symbol);
        let kernel =
            kernel.ok_or_else(|| Refusal::Always("Its module has no PTX for it.".into()))?;
        let checked = call.shape.check(&kernel, chip::MAX_SHARED_PER_BLOCK);
        checked.map_err(|refusal| Refusal::Now(refusal.reason))?;
        let parameters = self.lay_out(&call.arguments, kernel.parameters())?;
        Ok(call.shape.launch(&kernel, parameters, call.is_cooperative))
    }

    fn lay_out(&self, arguments: &Arguments, places: &[Range<usize>]) -> Result<Vec<u8>, Refusal> {
        let mut bytes = vec![0; places.last().map_or(0, |last| last.end)];
        for (place, index) in places.iter().zip(0..) {
            let room = &mut bytes[place.clone()];
            match arguments {
                Arguments::Pointers(first) => {
                    let value = self.program.read_u64(first + arch::WORD_SIZE * index)?;
                    self.program.read(value, room)?
                }
                Arguments::Values(values) => {
                    let value = values
                        .get(index as usize)
                        .filter(|it| it.len() == room.len());
                    room.copy_from_slice(value.ok_or_else(|| {
                        Refusal::Now("Its parameters are not those of its PTX.".into())
                    })?)
                }
            }
        }
        Ok(bytes)
    }

    /// Runs a kernel in the context that has been entered, whose `stream` is ours. What it prints
    /// is added to `output`.
    pub fn emulate(
        &mut self,
        call: &KernelCall,
        setting: &Setting,
        stream: u64,
        output: &mut Vec<u8>,
    ) -> Outcome {
        let mut is_edited = false;
        let run = || {
            let launch = self.launch_for(call, setting)?;
            let memory = Arc::new(GpuMemory::new(self.courier.clone(), stream));
            let is_optional = call.is_optional || self.dropped.contains(&call.symbol);
            let Attempt {
                is_edited: edited,
                outcome,
            } = self.emulator.attempt(launch, memory.clone(), is_optional);
            is_edited = edited;
            let read = memory.bytes_read.load(Relaxed);
            logging::debug!(target: logging::BACKEND, "{} has borrowed {read} bytes", call.symbol);
            match outcome {
                Ok(results) => {
                    output.extend(results.output);
                    Ok(memory.apply(results.changes))
                }
                Err(Retreat::Unneeded) => {
                    self.dropped.insert(call.symbol.clone());
                    Err(Refusal::Unneeded)
                }
                Err(Retreat::Faulted(_)) => Err(Refusal::Faulted),
                Err(Retreat::Unable(clause)) => Err(Refusal::Now(format!(
                    "The emulator gave it up, since {clause}."
                ))),
            }
        };
        let bug =
            || Refusal::Always("The emulator has had an internal error. Please report it.".into());
        let ran = catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|_| Err(bug()));
        Outcome {
            symbol: call.symbol.clone(),
            is_edited,
            ran,
        }
    }
}

/// `None` for a variable that the assembler has dropped.
fn address_of(
    turn: &mut Turn,
    module: u64,
    variable: &ptx::Variable,
) -> target::Result<Option<u64>> {
    let name = turn.put_text(&variable.name);
    let found = turn.try_ask("cuModuleGetGlobal_v2", &[0, module, name])?;
    Ok(found.ok().map(|[address]| address))
}
