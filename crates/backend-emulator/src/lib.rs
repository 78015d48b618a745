//! The back end that runs kernels on the CPU.
//!
//! The shim goes into each process in place of the driver, and every copy of the CUDA runtime is
//! made to jump to it. The shim sends the calls to `emulator_runtime`, which runs on the debugger's
//! own threads.

#![warn(missing_docs)]

mod coverage;
mod interposition;
mod notices;
mod process;
mod replay;
mod standalone;

pub use emulator_runtime::shim_copies;
pub use replay::CapturedKernel;
pub use standalone::PtxKernel;

use backend::{
    CudaBackend, CudaProcess, HookContext, Interests, ObjectRole, PrivateCaches, SharedDevice, Shim,
};
use emulator::Emulator;
use emulator_runtime::ShimServer;
use process::EmulatedProcess;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::task::Waker;
use target::{EnvironmentVariable, Error, LoadedObject, Result};

/// Warp and Triton would keep code for a device that the machine may not have, and Triton the
/// emulator's timings too.
const CACHE_FOLDERS: [&str; 2] = ["WARP_CACHE_PATH", "TRITON_CACHE_DIR"];

/// The emulator, for one run of a program.
pub struct EmulatorBackend(Rc<EmulatorRun>);

/// What all the processes of a run have in common.
struct EmulatorRun {
    server: ShimServer,
    waker: Waker,
    /// The error is told once, and is not fatal: most programs have no such cache.
    caches: Option<PrivateCaches>,
    cache_error: Cell<Option<Error>>,
    /// Why the run is not on a GPU, until the user has been told.
    fallback_reason: Cell<Option<String>>,
    has_warned_of_closed_library: Cell<bool>,
}

impl EmulatorBackend {
    /// Prepares `environment` for a program that is about to start. `fallback_reason` is why a GPU,
    /// which was preferred, cannot be used.
    pub fn new(
        environment: &mut Vec<EnvironmentVariable>,
        waker: Waker,
        fallback_reason: Option<String>,
    ) -> Result<Self> {
        let server = ShimServer::start(waker.clone())?;
        let caches = PrivateCaches::install(&CACHE_FOLDERS, environment);
        Ok(Self(Rc::new(EmulatorRun {
            server,
            waker,
            cache_error: Cell::new(caches.as_ref().err().cloned()),
            caches: caches.ok(),
            fallback_reason: Cell::new(fallback_reason),
            has_warned_of_closed_library: Cell::new(false),
        })))
    }
}

impl CudaBackend for EmulatorBackend {
    fn follow(&self, context: &mut HookContext) -> Box<dyn CudaProcess> {
        if let Some(error) = self.0.cache_error.take() {
            context.warn(error);
        }
        Box::new(EmulatedProcess::new(self.0.clone(), context))
    }

    fn role_of(&self, object: &LoadedObject) -> ObjectRole {
        if self.0.server.is_shim(&object.name) {
            ObjectRole::Shim(self.0.clone())
        } else if self.0.server.is_alias(&object.name) {
            ObjectRole::Placeholder
        } else {
            ObjectRole::Ordinary
        }
    }

    fn needs_runtime_symbols(&self) -> bool {
        true
    }

    /// Each function of the runtime jumps straight to the shim.
    fn forwards(&self, _symbol: &str) -> bool {
        false
    }

    fn check_nan_catch(&self) -> Result<()> {
        Ok(())
    }
}

impl Shim for EmulatorRun {
    fn title(&self) -> &str {
        "libcuda.so.1 (emulator)"
    }

    fn frame_name(&self, offset: u64) -> String {
        self.server
            .stub_name(offset)
            .unwrap_or_else(|| "<CUDA emulator>".into())
    }
}

/// A new emulator, and the device through which the engine debugs it.
fn debugged_emulator(waker: Waker, interests: &Interests) -> (Emulator, SharedDevice) {
    let emulator = Emulator::default();
    let device = emulator.debugger(waker);
    if !interests.dead_registers {
        emulator.drop_dead_registers();
    }
    (emulator, Rc::new(RefCell::new(device)))
}

fn refuse_to_detach() -> Result<()> {
    let reason = "Cannot detach: the program's CUDA calls go to the emulator, which is part of \
                      simtdbg. Use \"continue\" or \"kill\".";
    Err(Error::Failed(reason.into()))
}
