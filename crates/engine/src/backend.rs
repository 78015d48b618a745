//! Choosing between the GPU and the emulator, and connecting a process to the choice.

use crate::process::Cuda;
use crate::{ApiFailures, Backend, Engine, FailedCall, Notice, Result, refuse};
use runtime::NoticeKind;
use std::ffi::OsString;
use target::Pid;

/// The back end of one run.
#[derive(Debug, Clone, Default)]
pub enum Choice {
    /// Host code only.
    #[default]
    None,
    /// `reason` is why it is not the GPU, until the user has been told.
    Emulator { reason: Option<String> },
}

impl Engine {
    /// Decides for a program that is about to start, and prepares its environment.
    pub(crate) fn choose_backend(&mut self, environment: &mut Vec<(OsString, OsString)>) -> Result<Choice> {
        let reason = match self.settings.backend {
            Backend::Emulator => None,
            Backend::Auto => Some("no NVIDIA driver is loaded".into()),
            Backend::Gpu => refuse!("No GPU can be debugged. Use --backend emulator."),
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
        let process = self.process_mut(pid)?;
        process.runtime = Some(runtime);
        process.cuda = Some(Cuda::new(device));
        self.arm_device(pid)
    }

    /// Makes every copy of the CUDA runtime jump to the shim, once that is loaded.
    pub(crate) fn connect_backend(&mut self, pid: Pid) -> Result<()> {
        let (Some(server), Some(process)) = (&self.server, self.processes.get_mut(&pid)) else { return Ok(()) };
        let Some(shim) = process.shim().map(|shim| shim.image.bias()) else { return Ok(()) };
        for object in process.objects.iter_mut().filter(|object| !object.is_interposed) {
            object.is_interposed = true;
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

    /// Passes on one thing that a process's runtime has to say. The calling thread is handed back, so that it can be
    /// kept waiting until the user has been told.
    pub(crate) fn take_runtime_notice(&mut self, pid: Pid) -> Option<runtime::Notice> {
        let notice = self.processes.get(&pid)?.runtime.as_ref()?.next_notice()?;
        match &notice.kind {
            NoticeKind::FirstCall => {
                if let Choice::Emulator { reason } = &mut self.run.backend
                    && let Some(reason) = reason.take()
                {
                    self.notify(Notice::Emulating(reason));
                }
            }
            NoticeKind::Launching { .. } | NoticeKind::Allocated { .. } | NoticeKind::Freed { .. } => {}
            NoticeKind::Warning(text) => self.warn(text),
            NoticeKind::Failed { .. } if self.settings.api_failures == ApiFailures::Hide => {}
            NoticeKind::Failed { error } => {
                let caller = self.caller_of_call(pid, notice.tid, notice.caller);
                self.report_failed_call(FailedCall {
                    call: notice.call.clone(),
                    error: error.to_string(),
                    caller,
                    count: 1,
                });
            }
        }
        Some(notice)
    }

    fn report_failed_call(&mut self, failure: FailedCall) {
        let is_same = |other: &&mut FailedCall| {
            (&other.call, &other.error, &other.caller) == (&failure.call, &failure.error, &failure.caller)
        };
        match self.run.failed_calls.iter_mut().find(is_same) {
            Some(earlier) => earlier.count += 1,
            None => {
                self.run.failed_calls.push(failure.clone());
                self.notify(Notice::CallFailed(failure));
            }
        }
    }
}
