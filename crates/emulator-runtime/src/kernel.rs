//! Loaded modules, their kernels, and the limits on launching them.

use crate::allocation::AllocationKind;
use crate::call::{Call, FromArguments};
use crate::error::{Error, Refusal, Result, require};
use crate::handles::{Handle, new_handle};
use crate::image::Texts;
use emulator::{Emulator, SubAllocations, chip};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, AtomicU32, Ordering};
use target::{Dim3, Origin, WARP_SIZE};

pub const MAX_THREADS_PER_BLOCK: u32 = 1024;
/// The most that `cudaLimitStackSize` can be.
pub const MAX_STACK_SIZE: u64 = 512 << 10;
pub const MAX_BLOCK: Dim3 = Dim3::new(1024, 1024, 64);
pub const MAX_GRID: Dim3 = Dim3::new(i32::MAX as u32, 65535, 65535);
/// What a block may have unless its kernel asks for more.
pub const DEFAULT_SHARED_PER_BLOCK: u32 = 48 << 10;
pub const RESERVED_SHARED_PER_BLOCK: u32 = 1 << 10;
pub const SHARED_PER_SM: u32 = chip::MAX_SHARED_PER_BLOCK + RESERVED_SHARED_PER_BLOCK;

/// A loaded module. It is unloaded when the program and every queued launch have let go of it.
pub struct ModuleObject {
    pub handle: Handle,
    pub code: emulator::Module,
    /// The only context that may launch its kernels, if the program loaded it into one.
    pub context: Option<Handle>,
    emulator: Emulator,
    functions: Mutex<FxHashMap<String, Handle>>,
}

impl Drop for ModuleObject {
    fn drop(&mut self) {
        self.emulator.unload(&self.code);
    }
}

pub struct FunctionObject {
    pub handle: Handle,
    pub module: Arc<ModuleObject>,
    pub kernel: emulator::Kernel,
    pub max_dynamic_shared: AtomicU32,
    pub carveout: AtomicI32,
}

impl Call<'_> {
    /// Loads `texts` as a module that the program can name.
    pub fn load(&self, texts: Texts, owner: Handle) -> Result<Arc<ModuleObject>, Refusal> {
        let handle = new_handle();
        let emulator = self.process.emulator().clone();
        let code = emulator.load(texts, &mut |size| {
            self.allocate(size.max(1), AllocationKind::Variable, handle)
                .ok()
        });
        let code = code.map_err(|error| {
            Error::InvalidPtx.because(format!("Cannot link device code: {error}"))
        })?;
        let context = self.function.name.starts_with("cuModule").then_some(owner);
        let module = Arc::new(ModuleObject {
            handle,
            code,
            context,
            emulator,
            functions: Mutex::default(),
        });
        self.process
            .modules
            .insert(handle, owner, Arc::clone(&module));
        Ok(module)
    }

    pub fn unload(&self, module: Handle) -> Result {
        let _ = self.process.modules.remove(module);
        self.process.functions.remove_owned(module);
        self.release_memory_of(module)
    }

    /// The kernel called `name` in `module`. The same name always gives the same handle.
    pub fn function_in(
        &self,
        module: &Arc<ModuleObject>,
        name: &str,
    ) -> Result<Arc<FunctionObject>> {
        let mut handles = module.functions.lock();
        if let Some(&handle) = handles.get(name) {
            return self.process.functions.get(handle);
        }
        let kernel = module.code.kernel(name).ok_or(Error::SymbolNotFound)?;
        let function = Arc::new(FunctionObject {
            handle: new_handle(),
            module: Arc::clone(module),
            max_dynamic_shared: DEFAULT_SHARED_PER_BLOCK
                .saturating_sub(kernel.static_shared_size())
                .into(),
            carveout: AtomicI32::new(-1),
            kernel,
        });
        handles.insert(
            name.into(),
            self.process
                .functions
                .insert(function.handle, module.handle, Arc::clone(&function)),
        );
        Ok(function)
    }

    /// Finds a kernel by its handle, or by the address of its host stub.
    pub fn kernel_function(&self, handle: u64) -> Result<Arc<FunctionObject>> {
        self.process
            .functions
            .get(handle)
            .or_else(|_| self.registered_function(handle))
    }
}

impl FromArguments for Arc<ModuleObject> {
    fn take(call: &mut Call) -> Result<Self> {
        call.process.modules.get(call.argument()?)
    }
}

impl FromArguments for Arc<FunctionObject> {
    fn take(call: &mut Call) -> Result<Self> {
        let handle = call.argument()?;
        call.kernel_function(handle)
    }
}

fn directive(kernel: &emulator::Kernel, name: &str) -> Option<Dim3> {
    let (_, values) = kernel
        .syntax()
        .1
        .directives
        .iter()
        .find(|directive| directive.0 == name)?;
    let side = |axis: usize| {
        values
            .get(axis)
            .map_or(1, |&side| u32::try_from(side).unwrap_or(u32::MAX))
    };
    Some(Dim3::new(side(0), side(1), side(2)))
}

pub fn max_threads(kernel: &emulator::Kernel) -> u32 {
    let bound = directive(kernel, "maxntid").or_else(|| directive(kernel, "reqntid"));
    bound
        .map_or(u64::MAX, Dim3::count)
        .min(MAX_THREADS_PER_BLOCK.into()) as u32
}

/// How many such blocks one SM holds.
pub fn occupancy(kernel: &emulator::Kernel, threads: u32, dynamic_shared: u64) -> u32 {
    let shared = dynamic_shared.saturating_add(kernel.static_shared_size().into());
    if threads == 0 || threads > max_threads(kernel) || shared > chip::MAX_SHARED_PER_BLOCK.into() {
        return 0;
    }
    let by_shared =
        SHARED_PER_SM / (shared as u32 + RESERVED_SHARED_PER_BLOCK).next_multiple_of(128);
    by_shared
        .min(chip::WARPS_PER_SM / threads.div_ceil(WARP_SIZE as u32))
        .min(chip::BLOCKS_PER_SM)
}

/// How many threads a launch has, and how much shared memory.
#[derive(Debug, Clone, Copy)]
pub struct LaunchShape {
    /// In blocks.
    pub grid: Dim3,
    /// In threads.
    pub block: Dim3,
    /// The dynamic shared memory of each block, in bytes.
    pub dynamic_shared: u64,
}

impl LaunchShape {
    /// Refuses a shape that the chip or `kernel` does not allow, with the error that a GPU gives.
    pub fn check(&self, kernel: &emulator::Kernel, max_dynamic_shared: u32) -> Result<(), Refusal> {
        let Self {
            grid,
            block,
            dynamic_shared,
        } = *self;
        let fits = |size: Dim3, limit: Dim3| {
            limit.contains(Dim3::new(
                size.x.wrapping_sub(1),
                size.y.wrapping_sub(1),
                size.z.wrapping_sub(1),
            ))
        };
        let (error, reason) = if !fits(grid, MAX_GRID) {
            (
                Error::InvalidConfiguration,
                format!("The grid {grid} must be between (1,1,1) and {MAX_GRID}."),
            )
        } else if !fits(block, MAX_BLOCK) || block.count() > MAX_THREADS_PER_BLOCK.into() {
            let limits = format!(
                "between (1,1,1) and {MAX_BLOCK}, with at most {MAX_THREADS_PER_BLOCK} threads"
            );
            (
                Error::InvalidConfiguration,
                format!("The block {block} must be {limits}."),
            )
        } else if let Some(required) =
            directive(kernel, "reqntid").filter(|&required| required != block)
        {
            (
                Error::InvalidValue,
                format!("The kernel requires the block {required}."),
            )
        } else if directive(kernel, "reqnctapercluster").is_some_and(|cluster| cluster.count() > 1)
        {
            (
                Error::NotSupported,
                "The emulator does not support thread block clusters. They need a GPU.".into(),
            )
        } else if block.count() > max_threads(kernel).into() {
            (
                Error::InvalidValue,
                format!(
                    "The kernel allows at most {} threads in a block.",
                    max_threads(kernel)
                ),
            )
        } else if dynamic_shared > max_dynamic_shared.into() {
            (
                Error::InvalidValue,
                format!(
                    "The kernel allows at most {max_dynamic_shared} bytes of dynamic shared memory."
                ),
            )
        } else {
            return Ok(());
        };
        Err(error.because(reason))
    }

    /// The launch of `kernel` in this shape, with no origin and no pools.
    pub fn launch(
        &self,
        kernel: &emulator::Kernel,
        parameters: Vec<u8>,
        is_cooperative: bool,
    ) -> emulator::Launch {
        let Self {
            grid,
            block,
            dynamic_shared,
        } = *self;
        let dynamic_shared_size = dynamic_shared as u32;
        emulator::Launch {
            kernel: kernel.clone(),
            grid,
            block,
            dynamic_shared_size,
            parameters,
            is_cooperative,
            origin: 0,
            sub_allocations: SubAllocations::default(),
        }
    }
}

/// The size of all the parameters, as laid out.
pub fn parameters_size(kernel: &emulator::Kernel) -> usize {
    kernel.parameters().last().map_or(0, |last| last.end)
}

#[derive(Clone)]
pub struct KernelLaunch {
    pub function: Arc<FunctionObject>,
    pub shape: LaunchShape,
    pub parameters: Vec<u8>,
    pub is_cooperative: bool,
    /// Those of the moment when the parameters were given.
    pub sub_allocations: SubAllocations,
}

impl KernelLaunch {
    pub fn checked(self, call: &Call) -> Result<Self> {
        let FunctionObject {
            kernel,
            max_dynamic_shared,
            ..
        } = &*self.function;
        let shape = self.shape;
        // The program's own mistakes get only their code, as on a GPU.
        let report = |refusal: Refusal| match refusal.error {
            Error::NotSupported => call.refuse(refusal),
            error => error,
        };
        shape
            .check(kernel, max_dynamic_shared.load(Ordering::Relaxed))
            .map_err(report)?;
        if self.is_cooperative {
            let resident =
                occupancy(kernel, shape.block.count() as u32, shape.dynamic_shared) * chip::SMS;
            require(
                shape.grid.count() <= resident.into(),
                Error::CooperativeLaunchTooLarge,
            )?;
        }
        Ok(self)
    }

    pub fn for_emulator(&self, origin: Origin) -> emulator::Launch {
        let launch = self.shape.launch(
            &self.function.kernel,
            self.parameters.clone(),
            self.is_cooperative,
        );
        emulator::Launch {
            origin,
            sub_allocations: self.sub_allocations.clone(),
            ..launch
        }
    }

    /// This node of a graph, for a launch of the graph when the sub-allocations are `present`.
    pub fn replayed(&self, present: &SubAllocations) -> Self {
        Self {
            sub_allocations: present.with_captured(&self.sub_allocations),
            ..self.clone()
        }
    }
}
