//! The back end for real GPUs.
//!
//! It follows a program through the `recorder`, and through breakpoints in its copy of the driver.
//! It connects to NVIDIA's Debugger API only when that is needed, since it slows every launch.
//! `hooks` decides which functions are hooked, and `process` hands each hook to the module that
//! uses it.

#![warn(missing_docs)]

mod absence;
mod access;
mod call;
mod connection;
mod cores;
mod driver;
mod exceptions;
mod exit_handlers;
mod failures;
mod handles;
mod handover;
mod hooks;
mod jit;
mod joining;
mod late_join;
mod link;
mod lost_fault;
mod process;
mod profiler;
mod recorder;
mod sticky_error;
mod tracing;

pub use connection::{Connector, LiveGpu, SharedGpu};
pub use debugger_api::run_worker_if_asked;
pub use recorder::recorder_path;

use backend::{CudaBackend, CudaProcess, HookContext, Interests, ObjectRole, PrivateCaches};
use connection::DebuggerApi;
use debugger_api::{Unavailable, Visibility};
use process::GpuProcess;
use std::cell::Cell;
use std::rc::Rc;
use std::task::Waker;
use target::{EnvironmentVariable, Error, LoadedObject, Result};

/// The variables that name the driver's own cache of compiled PTX, and PyTorch's of what it gives
/// NVRTC.
const CACHE_FOLDERS: [&str; 2] = ["CUDA_CACHE_PATH", "PYTORCH_KERNEL_CACHE_PATH"];

/// Real GPUs, for one run of a program.
pub struct GpuBackend {
    shared: Rc<GpuRun>,
    /// Told once, and not fatal: most programs compile nothing.
    cache_error: Cell<Option<Error>>,
}

/// What all the processes of a run have in common.
struct GpuRun {
    connector: Box<dyn Connector>,
    caches: Option<PrivateCaches>,
    waker: Waker,
    /// Why no GPU can be debugged, if that is known from the start.
    obstacle: Option<Unavailable>,
}

impl GpuBackend {
    /// Why a program with this environment would have no GPU that can be debugged.
    pub fn probe(environment: &[EnvironmentVariable]) -> Result<(), Unavailable> {
        debugger_api::probe(&Visibility::of(environment))
    }

    /// Prepares `environment` for a program that is about to start. With an `obstacle`, its GPU is
    /// never joined.
    pub fn for_new_program(
        environment: &mut Vec<EnvironmentVariable>,
        interests: &Interests,
        waker: Waker,
        obstacle: Option<Unavailable>,
    ) -> Self {
        let is_debugging = interests.traced_calls.is_none();
        let caches = (is_debugging && interests.jit_debug)
            .then(|| PrivateCaches::install(&CACHE_FOLDERS, environment))
            .transpose();
        let mut connector = DebuggerApi::new(waker.clone());
        if is_debugging
            && !interests.faults_as_cores
            && interests.live_devices
            && obstacle.is_none()
        {
            connector.open_early(Visibility::of(environment));
        }
        Self {
            cache_error: Cell::new(caches.as_ref().err().cloned()),
            shared: Rc::new(GpuRun {
                connector: Box::new(connector),
                caches: caches.ok().flatten(),
                waker,
                obstacle,
            }),
        }
    }

    /// For a program that is running already.
    pub fn for_running_program(waker: Waker) -> Self {
        Self::with_connector(Box::new(DebuggerApi::new(waker)))
    }

    /// Reaches GPUs through `connector`, and leaves the program's environment alone.
    pub fn with_connector(connector: Box<dyn Connector>) -> Self {
        Self {
            shared: Rc::new(GpuRun {
                connector,
                caches: None,
                waker: Waker::noop().clone(),
                obstacle: None,
            }),
            cache_error: Cell::new(None),
        }
    }
}

impl CudaBackend for GpuBackend {
    fn follow(&self, context: &mut HookContext) -> Box<dyn CudaProcess> {
        if let Some(error) = self.cache_error.take() {
            context.warn(error);
        }
        Box::new(GpuProcess::new(self.shared.clone()))
    }

    fn role_of(&self, object: &LoadedObject) -> ObjectRole {
        match recorder_path().is_some_and(|path| path == object.name) {
            true => ObjectRole::Shim(Rc::new(recorder::RecorderLibrary)),
            false => ObjectRole::Ordinary,
        }
    }

    /// Every runtime ends in the driver, whose functions are exported.
    fn needs_runtime_symbols(&self) -> bool {
        false
    }

    fn forwards(&self, symbol: &str) -> bool {
        cuda_api::Function::find(symbol).is_some_and(|function| function.forwards)
    }

    fn check_nan_catch(&self) -> Result<()> {
        let reason = "A GPU cannot stop at a NaN. The emulator can: name kernels for it with \
 \"set cuda emulate\", or run the program with --backend emulator.";
        Err(Error::Failed(reason.into()))
    }
}
