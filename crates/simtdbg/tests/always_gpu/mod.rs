//! A platform for programs whose driver is a stand-in.

use backend::{CudaBackend, Interests};
use backend_gpu::GpuBackend;
use engine::{Backend, HostThread, OpenedCore, Platform};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::task::Waker;
use target::{Device, EnvironmentVariable, Host, HostControl, LibrarySearch, Module, Result};

/// Takes the GPU's back end without asking whether the machine has a GPU.
pub struct AlwaysGpu;

impl Platform for AlwaysGpu {
    fn host(&self) -> Result<Box<dyn HostControl>> {
        Ok(Box::new(host::Tracer::new()?))
    }

    fn interrupt_flag(&self) -> &'static AtomicBool {
        static NEVER: AtomicBool = AtomicBool::new(false);
        &NEVER
    }

    fn backend_for_new_program(
        &self,
        _: Backend,
        environment: &mut Vec<EnvironmentVariable>,
        interests: &Interests,
        waker: Waker,
    ) -> Result<Box<dyn CudaBackend>> {
        let lacks_library = environment
            .iter()
            .any(|(name, _)| name == "NO_DEBUGGER_LIBRARY");
        let obstacle = lacks_library.then_some(debugger_api::Unavailable::NoDebuggerLibrary);
        let backend = GpuBackend::for_new_program(environment, interests, waker, obstacle);
        Ok(Box::new(backend))
    }

    fn backend_for_running_program(&self, _: Waker) -> Box<dyn CudaBackend> {
        unreachable!()
    }

    fn open_core(
        &self,
        _: &Path,
        _: Option<&Path>,
        _: &LibrarySearch,
    ) -> Result<(OpenedCore, Vec<String>)> {
        unreachable!()
    }

    fn write_host_core(&self, _: &dyn Host, _: HostThread, _: &Path) -> Result<()> {
        unreachable!()
    }

    fn write_core(&self, _: &dyn Device, _: &[Module], _: &Path) -> Result<()> {
        unreachable!()
    }
}
