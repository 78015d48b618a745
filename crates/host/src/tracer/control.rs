//! Running and changing the traced processes. The longer operations have modules of their own.

use super::lending::LentProcess;
use super::observing::ObservedCall;
use super::{PtraceStop, TraceState, TracedProcess, Tracer};
use crate::launch::Launcher;
use crate::{ptrace, registers, signals};
use arch::{CallArgument, Returned};
use std::ops::Range;
use std::task::Waker;
use std::time::{Duration, Instant};
use target::{
    Access, Host, HostControl, HostEvent, HostEventKind, HostProcess, HostRegisters, LendingTerms,
    Memory, OptionalEvents, Pid, ProgramCommand, Result, Resume, Tid,
};

impl HostControl for Tracer {
    fn spawn(&mut self, command: ProgramCommand) -> Result<Pid> {
        let pid = Launcher(command).start()?;
        self.processes.insert(pid, TracedProcess::load(pid, None));
        self.add_thread(pid, pid, TraceState::Stopped(PtraceStop::Syscall));
        Ok(pid)
    }

    fn attach(&mut self, pid: Pid) -> Result<()> {
        self.take_over(pid)
    }

    fn detach(&mut self, pid: Pid) {
        self.let_go(pid)
    }

    fn kill(&mut self, pid: Pid) {
        if self.processes.contains_key(&pid) {
            ptrace::kill(pid);
            self.collect_while(|tracer| tracer.processes.contains_key(&pid));
        }
        self.forget(pid);
        self.events.retain(|event| event.pid != pid);
        self.pursue_goals();
    }

    fn detach_all(&mut self) {
        self.end_all(|_| true);
    }

    fn kill_all(&mut self) {
        self.end_all(|_| false);
    }

    fn release_all(&mut self) {
        self.end_all(|process| process.attachment.is_some());
    }

    fn waker(&self) -> Waker {
        self.notifier.clone().into()
    }

    fn wait(&mut self, timeout: Option<Duration>) {
        // Nobody asks for events while the others are stopped.
        if self.threads.values().any(|thread| thread.is_free) {
            self.collect();
            self.pursue_goals();
        }
        if self.first_due_event().is_none() {
            let time_left = self
                .expire_calls()
                .map(|deadline| deadline.saturating_duration_since(Instant::now()));
            self.notifier
                .wait(timeout.into_iter().chain(time_left).min());
        }
    }

    fn next_event(&mut self) -> Result<Option<HostEvent>> {
        if self.first_due_event().is_none() {
            self.expire_calls();
            self.collect();
            self.pursue_goals();
        }
        let Some(event) = self.first_due_event().and_then(|at| self.events.remove(at)) else {
            return Ok(None);
        };
        if let Some(thread) = self.threads.get_mut(&event.tid) {
            thread.goal = None;
            if matches!(
                event.kind,
                HostEventKind::Breakpoint(_)
                    | HostEventKind::Watchpoint(_)
                    | HostEventKind::Stepped
            ) {
                thread.abandon_step();
            }
            if matches!(
                event.kind,
                HostEventKind::Breakpoint(_) | HostEventKind::Stepped
            ) {
                thread.reported_at = ptrace::registers(event.tid)
                    .ok()
                    .map(|registers| registers.pc());
            }
        }
        Ok(Some(event))
    }

    fn stop_all(&mut self) -> Result<()> {
        self.halt(|thread| !thread.is_free);
        self.run_alone(None);
        for thread in self.threads.values_mut().filter(|thread| !thread.is_free) {
            thread.goal = None;
            thread.abandon_step();
        }
        for process in self.processes.values_mut() {
            process.obeys_job_control = false;
        }
        self.pursue_goals();
        Ok(())
    }

    fn resume(&mut self, tid: Tid, how: Resume) -> Result<()> {
        if let Some(thread) = self
            .threads
            .get_mut(&tid)
            .filter(|thread| thread.is_stopped())
        {
            thread.goal = Some(how);
            self.pursue_goals();
        }
        Ok(())
    }

    fn resume_all(&mut self) -> Result<()> {
        for thread in self
            .threads
            .values_mut()
            .filter(|thread| thread.is_stopped())
        {
            thread.goal.get_or_insert(Resume::Continue);
        }
        self.pursue_goals();
        Ok(())
    }

    fn run_alone(&mut self, tid: Option<Tid>) {
        self.alone = tid;
        // A thread in vfork goes on only once its child has run.
        let child = tid.and_then(|tid| self.threads.get(&tid)?.lent_to);
        for (&other, thread) in &mut self.threads {
            thread.is_held = tid.is_some_and(|tid| tid != other) && child != Some(thread.pid);
        }
    }

    fn set_free(&mut self, tid: Tid) {
        if let Some(thread) = self.threads.get_mut(&tid) {
            (thread.is_free, thread.unattended) = (true, true);
        }
    }

    fn request_events(&mut self, events: OptionalEvents) {
        self.optional_events = events;
    }

    fn move_thread(&mut self, tid: Tid, wanted: &HostRegisters) -> Result<()> {
        // A call can be skipped at its entry. One that is under way has to give its result first.
        if ptrace::is_at_event(tid) {
            self.leave_syscall(tid)?;
        }
        let mut registers = registers::integers(tid)?;
        for number in 0..arch::FRAME_REGISTERS as u16 {
            if let Some(value) = wanted.get(number) {
                registers.set(number, value);
            }
        }
        registers.cancel_restart();
        ptrace::set_registers(tid, &registers).map_err(|it| registers::unavailable(tid, &it))?;
        if let Some(thread) = self.threads.get_mut(&tid) {
            thread.reported_at = None;
            thread.interrupted = None;
            thread.observed_call = ObservedCall::None;
        }
        self.events.retain(|event| {
            let is_signal = matches!(event.kind, HostEventKind::Signal(_));
            event.tid != tid || !event.kind.is_about_position() || is_signal
        });
        Ok(())
    }

    fn is_stopped(&self, tid: Tid) -> bool {
        ptrace::is_stopped(tid)
    }

    fn set_foreground(&mut self, pid: Option<Pid>) -> bool {
        self.terminal.take_back();
        pid.is_some_and(|pid| self.terminal.lend(pid))
    }

    fn set_signal(&mut self, tid: Tid, signal: Option<i32>) {
        if let Some(thread) = self.threads.get_mut(&tid) {
            thread.signal = signal.filter(|signal| (1..=target::signals::LAST).contains(signal));
        }
    }

    fn send_signal(&self, pid: Pid, signal: i32) {
        signals::send(pid, signal);
    }

    fn sample_registers(&mut self, tid: Tid) -> Result<HostRegisters> {
        let number = self.thread(tid)?.number;
        self.halt(|thread| thread.number == number);
        let registers = self.registers(tid);
        self.pursue_goals();
        registers
    }

    fn set_register(&mut self, tid: Tid, number: u16, data: &[u8]) -> Result<()> {
        registers::write(tid, number, data)
    }

    fn set_breakpoint(&mut self, pid: Pid, address: u64) -> Result<()> {
        self.process(pid)?.space.get().set_breakpoint(address)
    }

    fn remove_breakpoint(&mut self, pid: Pid, address: u64) -> Result<()> {
        let Some(process) = self.processes.get(&pid) else {
            return Ok(());
        };
        process.space.get().remove_breakpoint(address);
        let sharers = self.sharers(pid);
        self.withdraw(|event| {
            event.kind == HostEventKind::Breakpoint(address) && sharers.contains(&event.pid)
        });
        Ok(())
    }

    fn redirect(&mut self, pid: Pid, jumps: &[(u64, u64)]) -> Result<()> {
        let mut space = self.process(pid)?.space.get();
        jumps
            .iter()
            .try_for_each(|&(function, destination)| space.redirect(function, destination))
    }

    fn set_watchpoint(
        &mut self,
        pid: Pid,
        address: u64,
        size: usize,
        access: Access,
    ) -> Result<usize> {
        let slot = self
            .process_mut(pid)?
            .watchpoints
            .add(address, size, access)?;
        if let Err(error) = self.install_watchpoints(pid) {
            _ = self.remove_watchpoint(pid, slot);
            return Err(error);
        }
        Ok(slot)
    }

    fn remove_watchpoint(&mut self, pid: Pid, slot: usize) -> Result<()> {
        let Some(process) = self.processes.get_mut(&pid) else {
            return Ok(());
        };
        process.watchpoints.remove(slot);
        let installed = self.install_watchpoints(pid);
        self.withdraw(|event| event.kind == HostEventKind::Watchpoint(slot) && event.pid == pid);
        installed
    }

    fn call(
        &mut self,
        tid: Tid,
        function: u64,
        arguments: &[CallArgument],
        interrupted: &dyn Fn() -> bool,
    ) -> Result<Returned> {
        self.call_function(tid, function, arguments, interrupted)
    }

    /// Linux grows the stack for a write through /proc, but not for the read that precedes an
    /// ordinary write.
    fn write_stack(&mut self, pid: Pid, address: u64, data: &[u8]) -> Result<()> {
        self.process(pid)?.space.write(address, data)
    }

    fn map_memory(&mut self, tid: Tid, size: u64) -> Result<Range<u64>> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let start = self.system_call(
            tid,
            libc::SYS_mmap,
            [0, size, access as u64, kind as u64, u64::MAX, 0],
        )?;
        Ok(start..start + size)
    }

    fn unmap_memory(&mut self, tid: Tid, range: Range<u64>) -> Result<()> {
        self.system_call(
            tid,
            libc::SYS_munmap,
            [range.start, range.end - range.start, 0, 0, 0, 0],
        )
        .map(drop)
    }

    fn lend_on(&mut self, tid: Tid, terms: LendingTerms) -> Result<Box<dyn HostProcess + '_>> {
        Ok(Box::new(LentProcess::new(self, tid, terms)?))
    }

    fn serve_leak_check(&mut self, tid: Tid) {
        self.run_leak_check(tid);
        self.pursue_goals();
    }
}
