//! Choosing between the GPU and the emulator, and connecting a process to the choice.

use crate::process::{Connection, Cuda, Object};
use crate::{Backend, Engine, Result};
use std::ffi::OsString;
use target::Pid;

/// NVIDIA's libraries that need a GPU, by how their files' names start.
const CLOSED_LIBRARIES: [(&str, &str); 8] = [
    ("libcublas", "cuBLAS"),
    ("libcudnn", "cuDNN"),
    ("libcufft", "cuFFT"),
    ("libcusolver", "cuSOLVER"),
    ("libcusparse", "cuSPARSE"),
    ("libcutensor", "cuTENSOR"),
    ("libnccl", "NCCL"),
    ("libnvinfer", "TensorRT"),
];

/// The back end of one run.
#[derive(Debug, Clone, Default)]
pub enum Choice {
    /// Host code only.
    #[default]
    None,
    Gpu,
    /// `reason` is why it is not the GPU, until the user has been told.
    Emulator {
        reason: Option<String>,
    },
}

impl Engine {
    /// Decides for a program that is about to start, and prepares its environment.
    pub(crate) fn choose_backend(&mut self, environment: &mut Vec<(OsString, OsString)>) -> Result<Choice> {
        let reason = match self.settings.backend {
            Backend::Emulator => None,
            Backend::Gpu => return Ok(gpu::probe().map(|()| Choice::Gpu).map_err(target::Error::from)?),
            Backend::Auto => match gpu::probe() {
                Ok(()) => return Ok(Choice::Gpu),
                Err(cause) => Some(cause.to_string()),
            },
        };
        let server = match &self.server {
            Some(server) => server,
            None => self.server.insert(runtime::Server::start(self.tracer.get_mut().waker())?),
        };
        server.prepare_environment(environment);
        Ok(Choice::Emulator { reason })
    }

    /// Gives a new process, or one that has called exec, its own runtime and device.
    pub(crate) fn serve(&mut self, pid: Pid, parent: Option<Pid>) -> Result<()> {
        let (Choice::Emulator { .. }, Some(server)) = (&self.run.backend, &self.server) else { return Ok(()) };
        let (runtime, device) = match parent.and_then(|parent| self.processes.get(&parent)?.runtime.as_ref()) {
            Some(inherited) => server.serve_fork(pid, inherited),
            None => server.serve(pid),
        };
        let records = self.settings.traced_calls.is_none();
        runtime.set_wanted(runtime::Wanted { launches: records, allocations: records });
        if !records {
            runtime.trace(|symbol| self.is_traced(symbol));
        }
        if !self.settings.keeps_spent_registers {
            runtime.let_spent_registers_go();
        }
        let process = self.process_mut(pid)?;
        process.runtime = Some(runtime);
        process.cuda = Some(Cuda::new(Connection::Other(device)));
        self.arm_device(pid)
    }

    /// Once in a run, since one of them often brings in the others.
    pub(crate) fn warn_of_closed_libraries(&mut self, new: &[Object]) {
        let title_of = |object: &Object| {
            let file = object.loaded.name.file_name()?.to_str()?;
            CLOSED_LIBRARIES.iter().find(|(start, _)| file.starts_with(start)).map(|(_, title)| title)
        };
        if matches!(self.run.backend, Choice::Emulator { .. })
            && let Some(title) = new.iter().find_map(title_of)
            && !std::mem::replace(&mut self.run.has_closed_library, true)
        {
            self.warn(format!(
                "The program has loaded {title}. NVIDIA's closed libraries need a GPU: on the emulator, expect their calls \
                 to fail."
            ));
        }
    }

    /// Makes every copy of the CUDA runtime jump to the shim, once that is loaded.
    pub(crate) fn connect_backend(&mut self, pid: Pid) -> Result<()> {
        let (Some(server), Some(process)) = (&self.server, self.processes.get_mut(&pid)) else { return Ok(()) };
        let Some(shim) = process.shim().map(|shim| shim.image.bias()) else { return Ok(()) };
        for object in process.objects.iter_mut().filter(|object| !object.is_interposed) {
            (object.is_interposed, object.compilers) = (true, crate::compilers::entries(&object.image));
            let symbols = ["cuda", "__cuda"].into_iter().flat_map(|prefix| object.image.symbols_with_prefix(prefix));
            let mut jumps: Vec<_> = symbols
                .filter(|symbol| symbol.is_function)
                .filter_map(|symbol| Some((symbol.address, shim + server.stub_offset(&symbol.name)?)))
                .collect();
            jumps.sort_unstable();
            jumps.dedup_by_key(|(function, _)| *function);
            self.tracer.get_mut().redirect(pid, &jumps)?;
        }
        Ok(())
    }
}
