//! Wiring the host, the back ends and core files to the engine. Only this file chooses among them.

use backend::{CudaBackend, Interests};
use backend_emulator::EmulatorBackend;
use backend_gpu::GpuBackend;
use debugger_api::Unavailable;
use engine::{Backend, Engine, HostThread, OpenedCore, Platform, Settings};
use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;
use std::sync::atomic::AtomicBool;
use std::task::Waker;
use target::{Device, EnvironmentVariable, Error, Host, HostControl, Module, ModuleCode, Result};

/// The machine that simtdbg runs on.
pub struct ThisMachine;

/// An engine for programs on this machine.
pub fn new_engine(settings: Settings) -> engine::Result<Engine> {
    Engine::new(settings, &ThisMachine)
}

impl Platform for ThisMachine {
    fn host(&self) -> Result<Box<dyn HostControl>> {
        Ok(Box::new(host::Tracer::new()?))
    }

    fn interrupt_flag(&self) -> &'static AtomicBool {
        host::signals::catch(libc::SIGINT)
    }

    fn backend_for_new_program(
        &self,
        choice: Backend,
        environment: &mut Vec<EnvironmentVariable>,
        interests: &Interests,
        waker: Waker,
    ) -> Result<Box<dyn CudaBackend>> {
        let probed = (choice != Backend::Emulator).then(|| GpuBackend::probe(environment));
        let mut on_gpu = |obstacle| {
            let gpu = GpuBackend::for_new_program(environment, interests, waker.clone(), obstacle);
            Ok(Box::new(gpu) as _)
        };
        let fallback_reason = match probed {
            None => None,
            Some(probed) => match probed {
                Ok(()) => return on_gpu(None),
                Err(cause @ Unavailable::NoDebuggerLibrary) if choice == Backend::Auto => {
                    return on_gpu(Some(cause));
                }
                Err(cause) if choice == Backend::Gpu => return Err(cause.into()),
                Err(cause) => Some(cause.to_string()),
            },
        };
        let emulator = EmulatorBackend::new(environment, waker, fallback_reason)?;
        Ok(Box::new(emulator))
    }

    /// A program that is running already has the real driver, or none.
    fn backend_for_running_program(&self, waker: Waker) -> Box<dyn CudaBackend> {
        Box::new(GpuBackend::for_running_program(waker))
    }

    fn open_core(
        &self,
        path: &Path,
        program: Option<&Path>,
        search: &target::LibrarySearch,
    ) -> Result<(OpenedCore, Vec<String>)> {
        if host_core::is_host_core(path) {
            let mut in_memory = backend_emulator::shim_copies();
            in_memory.extend(backend_gpu::recorder_path());
            let known = host_core::KnownFiles {
                program,
                in_memory: &in_memory,
                search,
            };
            let (core, warnings) = host_core::ProcessCore::open(path, known)?;
            return Ok((OpenedCore::Host(Box::new(core)), warnings));
        }
        let core = coredump::Core::open(path)?;
        let warnings = core.warnings();
        Ok((OpenedCore::Gpu(Rc::new(RefCell::new(core))), warnings))
    }

    fn write_host_core(&self, host: &dyn Host, thread: HostThread, path: &Path) -> Result<()> {
        host_core::write(host, thread.pid, thread.tid, path)
    }

    fn write_core(&self, device: &dyn Device, modules: &[Module], path: &Path) -> Result<()> {
        if modules
            .iter()
            .any(|module| matches!(module.code, ModuleCode::Ptx { .. }))
        {
            let reason = "A core file holds the state of a real GPU, and this program runs on the \
                          emulator.";
            return Err(Error::Failed(reason.into()));
        }
        coredump::write(device, modules, path)
    }
}
