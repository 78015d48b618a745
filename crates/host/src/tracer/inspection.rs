//! Reading the traced processes.

use super::{TraceState, Tracer};
use crate::memory::ThreadMemory;
use crate::ptrace::Traced;
use crate::registers;
use arch::{Returned, ThreadRegisters, VectorRegisters};
use std::path::PathBuf;
use target::{Host, HostRegisters, LoadedObject, Memory, Pid, Result, SignalInfo, Tid};

impl Host for Tracer {
    fn threads(&self, pid: Pid) -> Vec<Tid> {
        let mut tids = self.threads_where(|thread| {
            thread.pid == pid && thread.state != TraceState::Exiting && !thread.is_free
        });
        tids.sort_by_key(|tid| self.threads[tid].number);
        tids
    }

    fn thread_name(&self, tid: Tid) -> String {
        procfs::thread_name(tid)
    }

    fn registers(&self, tid: Tid) -> Result<HostRegisters> {
        registers::integers(tid).map(ThreadRegisters::frame)
    }

    fn register(&self, tid: Tid, number: u16) -> Result<Vec<u8>> {
        registers::read(tid, number)
    }

    fn returned(&self, tid: Tid) -> Result<Returned> {
        registers::returned(tid)
    }

    fn register_sets(&self, tid: Tid) -> Result<(ThreadRegisters, VectorRegisters)> {
        let vectors = VectorRegisters::read_all(&Traced(tid))
            .map_err(|error| registers::unavailable(tid, &error))?;
        Ok((registers::integers(tid)?, vectors))
    }

    fn due_signal(&self, tid: Tid) -> Option<SignalInfo> {
        let thread = self.threads.get(&tid)?;
        let info = thread
            .signal_info
            .filter(|info| thread.signal == Some(info.si_signo))?;
        // SAFETY: the kernel has filled the whole union, and any bits make an address.
        let payload = unsafe { info.si_addr() } as u64;
        let is_diverted = |set| procfs::has_signal(tid, set, info.si_signo);
        Some(SignalInfo {
            number: info.si_signo,
            code: info.si_code,
            payload,
            has_default_action: !is_diverted("SigCgt") && !is_diverted("SigIgn"),
        })
    }

    fn memory(&self, pid: Pid) -> Result<Box<dyn Memory + '_>> {
        let live = self
            .threads
            .iter()
            .find(|(_, thread)| thread.pid == pid && thread.state != TraceState::Exiting);
        Ok(Box::new(ThreadMemory {
            space: self.process(pid)?.space.clone(),
            tid: live.map_or(pid, |(&tid, _)| tid),
        }))
    }

    fn objects(&self, pid: Pid) -> &[LoadedObject] {
        self.processes
            .get(&pid)
            .map_or(&[], |process| &process.loader.objects)
    }

    fn vdso(&self, pid: Pid) -> Option<Vec<u8>> {
        let process = self.processes.get(&pid)?;
        link_map::vdso_image(&process.space, process.loader.vdso?)
    }

    fn thread_local_block(&self, tid: Tid, bias: u64) -> Result<u64> {
        let process = self.process(self.thread(tid)?.pid)?;
        process.loader.thread_local_block(
            &process.space,
            registers::integers(tid)?.thread_pointer(),
            bias,
        )
    }

    fn working_directory(&self, pid: Pid) -> Option<PathBuf> {
        std::fs::read_link(procfs::entry(pid, "cwd")).ok()
    }

    fn signal_info(&self, tid: Tid) -> Option<Vec<u8>> {
        let saved = self.threads.get(&tid)?.signal_info;
        let info = saved.or_else(|| crate::ptrace::signal_info(tid).ok())?;
        // SAFETY: the kernel has written every byte of it.
        let bytes: [u8; size_of::<libc::siginfo_t>()] = unsafe { std::mem::transmute(info) };
        Some(bytes.into())
    }

    fn has_shadow_stack(&self, tid: Tid) -> bool {
        arch::has_shadow_stack(&Traced(tid))
    }
}
