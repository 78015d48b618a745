//! Connecting a process to its real GPU, through hooks in its copy of the driver.

mod failures;

use crate::backend::Choice;
use crate::process::{Connection, Cuda};
use crate::{ApiFailures, Engine, HostThread, Result, Spec, Trigger, refusal};
use gpu::{DriverLibrary, Gpu};
use std::collections::HashMap;
use target::{Origin, Pid, Tid};

const INITIALIZE: &str = "cuInit";
const REPORT_FAILURE: &str = "cudbgReportDriverApiError";

#[derive(Default)]
pub(crate) struct Hardware {
    /// Its `cuInit` has been seen, whatever came of that.
    has_initialized: bool,
    /// The mangled names of the kernels that the driver has given out handles for.
    pub kernel_names: HashMap<u64, String>,
}

impl Engine {
    /// Whether the engine needs a breakpoint on this function of the real driver.
    pub(crate) fn is_driver_hook(&self, pid: Pid, symbol: &str) -> bool {
        // The Debugger API slows every launch, and tracing needs nothing from it.
        let (Choice::Gpu, None, Some(process)) =
            (&self.run.backend, &self.settings.traced_calls, self.processes.get(&pid))
        else {
            return false;
        };
        match symbol {
            INITIALIZE => !process.hardware.has_initialized,
            REPORT_FAILURE => {
                self.settings.api_failures != ApiFailures::Hide
                    || self
                        .breakpoints()
                        .iter()
                        .any(|breakpoint| breakpoint.request.spec == Spec::Event(Trigger::Error))
            }
            _ => false,
        }
    }

    /// Says whether it stopped the program.
    pub(crate) fn serve_driver_hook(&mut self, thread: HostThread, symbol: &str) -> Result<bool> {
        match symbol {
            INITIALIZE => self.start_gpu(thread).map(|()| false),
            REPORT_FAILURE => self.driver_reported_failure(thread),
            _ => Ok(false),
        }
    }

    fn driver_library(&self, pid: Pid) -> Option<DriverLibrary> {
        let defines_api = |object: &&crate::process::Object| object.api.iter().any(|symbol| symbol.name == INITIALIZE);
        let object = self.processes.get(&pid)?.objects.iter().find(defines_api)?;
        Some(DriverLibrary { path: object.loaded.path.clone()?, bias: object.loaded.bias })
    }

    fn start_gpu(&mut self, thread: HostThread) -> Result<()> {
        self.process_mut(thread.pid)?.hardware.has_initialized = true;
        let (driver, waker) =
            (self.driver_library(thread.pid).ok_or_else(|| refusal!("The CUDA driver is gone."))?, self.waker());
        let started = Gpu::start(&mut self.tracer.get_mut().host_process(thread.tid)?, &driver, waker);
        match started {
            Ok(gpu) => self.process_mut(thread.pid)?.cuda = Some(Cuda::new(Connection::Gpu(Box::new(gpu)))),
            Err(error) => {
                self.warn(format!("{error} Only host code can be debugged; --backend emulator needs no GPU."))
            }
        }
        self.arm_device(thread.pid)?;
        self.plant_breakpoints(thread.pid)
    }

    /// Joins the GPU work of a process that has just been attached to, if it has any.
    pub(crate) fn attach_gpu(&mut self, pid: Pid) -> Result<()> {
        let (Some(driver), Some(thread), waker) =
            (self.driver_library(pid), self.run.threads.first().copied(), self.waker())
        else {
            return Ok(());
        };
        let attached = Gpu::attach(&mut self.tracer.get_mut().host_process(thread.tid)?, &driver, waker);
        self.update_threads();
        let Some(gpu) =
            attached.inspect_err(|error| self.warn(format!("{error} Only host code can be debugged."))).unwrap_or(None)
        else {
            return Ok(());
        };
        let process = self.process_mut(pid)?;
        process.hardware.has_initialized = true;
        process.cuda = Some(Cuda::new(Connection::Gpu(Box::new(gpu))));
        self.take_in_modules(pid)
    }

    /// Remembers the stack of a thread that waits in the driver for its launch to be acknowledged.
    pub(crate) fn record_gpu_launch(&mut self, pid: Pid, tid: Tid, origin: Origin) -> Result<()> {
        let Ok(registers) = self.tracer.get_mut().sample_registers(tid) else { return Ok(()) };
        let thread = self.thread_of(pid, tid);
        let stack = self.record_stack(thread, registers, true);
        self.remember_launch(pid, origin, stack)
    }

    /// Leaves the GPU as it would be without a debugger. The host is stopped.
    pub(crate) fn detach_gpu(&mut self, pid: Pid) -> Result<()> {
        let connection = self.process_mut(pid)?.cuda.take().map(|cuda| cuda.device.into_inner());
        let (Some(Connection::Gpu(gpu)), Some(&tid)) = (connection, self.tracer.get_mut().threads(pid).first()) else {
            return Ok(());
        };
        Ok(gpu.detach(&mut self.tracer.get_mut().host_process(tid)?)?)
    }

    /// Whether a new child is one that the driver forks for itself, which is not the user's to debug.
    pub(crate) fn is_driver_helper(&self, pid: Pid) -> bool {
        const DEPTH: usize = 8;
        let stack = self.activations(crate::Focus::Host(HostThread { number: 0, pid, tid: pid }));
        let mut images = stack.into_iter().flatten().take(DEPTH).filter_map(|activation| activation.image);
        matches!(self.run.backend, Choice::Gpu) && images.any(|image| gpu::is_driver_library(image.name().as_ref()))
    }
}
