//! Which functions get a probe, and putting those in place.

use backend::{DetourRoom, HookContext, Object, shim_symbol};
use cuda_api::{EntryPoint, Parameter, Role};
use debuginfo::Symbol;
use shim::recorder::launches::LaunchForm;
use shim::recorder::{CHANGE_POOL_SYMBOL, Probe};

/// `c10::reportMemoryUsageToProfiler`, to which PyTorch's allocators report each block.
const TORCH_REPORT: &str = "_ZN3c1027reportMemoryUsageToProfilerEPv";
/// `DeviceCachingAllocator::malloc`, which alone knows the size that was asked for.
const TORCH_MALLOC: &str =
    "_ZN3c104cuda20CUDACachingAllocator6Native22DeviceCachingAllocator6mallocE";
/// Its last parameters: the size and the stream. Older versions take the device before them.
const TORCH_MALLOC_END: &str = "mP11CUstream_st";

/// What the calls of a probed function mean.
#[derive(Clone, Copy)]
pub enum Meaning {
    Driver(EntryPoint),
    Tensor,
    PoolChange,
}

/// A function with a probe.
#[derive(Clone, Copy)]
pub struct Site {
    pub address: u64,
    pub meaning: Meaning,
}

/// The probes of one process.
#[derive(Clone, Default)]
pub struct Probes {
    pub room: DetourRoom,
    sites: Vec<Site>,
}

fn probe_for(entry_point: EntryPoint) -> Option<Probe> {
    let function = entry_point.function;
    let has = |parameter| function.position(parameter).is_some();
    Some(match function.role {
        _ if entry_point.is_32_bit() => return None,
        Role::LaunchKernel if has(Parameter::DriverConfig) => Probe::Launch(LaunchForm::Configured),
        Role::LaunchKernel if function.name == "cuLaunchKernel" => Probe::Launch(LaunchForm::Plain),
        Role::LaunchKernel if has(Parameter::Kernel) => Probe::Launch(LaunchForm::Cooperative),
        // A free counts at once, since another thread may get the address before it has returned.
        Role::LaunchGraph | Role::Free => Probe::Call,
        Role::Map => Probe::Success(0),
        Role::Allocate => Probe::Success(1),
        Role::AllocatePitched => Probe::Success(2),
        Role::SynchronizeDevice
        | Role::SynchronizeStream
        | Role::CopyToHost
        | Role::BeginCapture
        | Role::EndCapture => Probe::Brief,
        _ => return None,
    })
}

impl Probes {
    /// The site of the probe with this number.
    pub fn site(&self, number: u64) -> Option<Site> {
        self.sites.get(usize::from(number as u16)).copied()
    }

    /// Probes all the functions or none, since half a record would mislead.
    fn add(
        &mut self,
        context: &mut HookContext,
        object: &Object,
        functions: &[(&Symbol, Probe, Meaning)],
    ) -> Option<()> {
        let mut jumps = Vec::new();
        for &(function, probe, meaning) in functions {
            let address = function.address;
            let number = probe.number(self.sites.len().try_into().ok()?)?;
            let handler = shim_symbol(context, probe.entry_symbol())?;
            let make = |body: &[u8], home| arch::probe(body, address, number, handler, home);
            jumps.push(self.room.write(context, object, function, make)?);
            self.sites.push(Site { address, meaning });
        }
        context.host.redirect(context.pid, &jumps).ok()
    }

    pub fn add_to_shim(&mut self, context: &mut HookContext, shim: &Object) -> Option<()> {
        let function = shim.image.symbol(CHANGE_POOL_SYMBOL)?;
        let probe = (&function, Probe::Call, Meaning::PoolChange);
        self.add(context, shim, &[probe])
    }

    pub fn add_to_driver(&mut self, context: &mut HookContext, driver: &Object) -> Option<()> {
        let probed = driver.cuda_functions().iter().filter_map(|function| {
            let entry_point = EntryPoint::find(&function.name)?;
            let probe = probe_for(entry_point)?;
            Some((function, probe, Meaning::Driver(entry_point)))
        });
        self.add(context, driver, &probed.collect::<Vec<_>>())
    }

    /// Follows PyTorch's caching allocator, if `object` is the library that has it.
    pub fn add_to_pytorch(&mut self, context: &mut HookContext, object: &Object) {
        if !has_name(object, "libc10_cuda.so") {
            return;
        }
        if self.add_to_allocator(context, object).is_none() {
            context.warn(format!(
                "PyTorch's caching allocator cannot be followed, since {} lacks the functions that \
                 simtdbg knows. Reports give its blocks and not their tensors, unless \
                 PYTORCH_NO_CUDA_MEMORY_CACHING=1 is set.",
                object.image.name()
            ));
        }
    }

    fn add_to_allocator(&mut self, context: &mut HookContext, allocator: &Object) -> Option<()> {
        let whole_function = |object: &Object, prefix| {
            let mut all = object.image.symbols_with_prefix(prefix).into_iter();
            all.find(|symbol| symbol.is_function && !symbol.name.contains('.'))
        };
        let core = context
            .objects
            .iter()
            .find(|it| has_name(it, "libc10.so"))?;
        let report = whole_function(core, TORCH_REPORT)?;
        let malloc = whole_function(allocator, TORCH_MALLOC)?;
        let before_size = malloc.name[TORCH_MALLOC.len()..].strip_suffix(TORCH_MALLOC_END)?;
        let size = Probe::TensorSize(1 + u8::try_from(before_size.len()).ok()?);
        self.add(context, allocator, &[(&malloc, size, Meaning::Tensor)])?;
        let block = (&report, Probe::TensorBlock, Meaning::Tensor);
        self.add(context, core, &[block])
    }
}

fn has_name(object: &Object, name: &str) -> bool {
    object.loaded.name.ends_with(name)
}
