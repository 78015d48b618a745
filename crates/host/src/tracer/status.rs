//! Turning what the kernel says about a thread into its state and our events.

use super::{PtraceStop, TraceState, TracedProcess, Tracer};
use crate::memory::SharedSpace;
use crate::ptrace::{self, Restart};
use crate::signals;
use crate::wait::{self, WaitStatus};
use arch::ThreadRegisters;
use arch::code::{PC_AFTER_TRAP, TRAP_SIGNAL_CODE};
use target::{Ending, Host, HostControl, HostEvent, HostEventKind, Memory, Pid, Resume, Tid};

impl Tracer {
    /// Takes in every status that is ready.
    pub(super) fn collect(&mut self) {
        while self.take_status(false) {}
    }

    /// Takes in statuses for as long as `is_waiting`. No thread is resumed meanwhile.
    pub(super) fn collect_while(&mut self, is_waiting: impl Fn(&Self) -> bool) {
        while is_waiting(self) && self.take_status(true) {}
    }

    fn take_status(&mut self, block: bool) -> bool {
        let is_ours = |tid| self.threads.contains_key(&tid) || self.processes.contains_key(&tid);
        wait::next_status(block, is_ours)
            .map(|(tid, status)| self.absorb(tid, status))
            .is_some()
    }

    pub(super) fn report(&mut self, pid: Pid, tid: Tid, kind: HostEventKind) {
        self.events.push_back(HostEvent { pid, tid, kind });
    }

    /// Records one status. A request about a stopped thread fails only if the thread has been
    /// killed since. The handlers then give up, and its next status tells the rest.
    fn absorb(&mut self, tid: Tid, status: WaitStatus) -> Option<()> {
        if let WaitStatus::Event(libc::PTRACE_EVENT_EXEC, _) = status {
            return self.on_exec(tid);
        }
        let thread = self.threads.get_mut(&tid)?;
        if thread.follow_call(tid, status, self.optional_events.system_calls) {
            return Some(());
        }
        let pid = thread.pid;
        let stop = match status {
            WaitStatus::Signal(_) => PtraceStop::Signal,
            WaitStatus::Event(libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => PtraceStop::Other,
            WaitStatus::Event(libc::PTRACE_EVENT_STOP, _) => PtraceStop::JobControl,
            _ => PtraceStop::Syscall,
        };
        let before = std::mem::replace(&mut thread.state, TraceState::Stopped(stop));
        match status {
            WaitStatus::Ended(ending) => self.on_end(pid, tid, ending),
            WaitStatus::Event(libc::PTRACE_EVENT_EXIT, _) => self.on_exiting(pid, tid),
            WaitStatus::Event(libc::PTRACE_EVENT_STOP, _) => {
                // An interrupt overtakes a trap that has already happened, which would leave the pc
                // inside an instruction. The thread reports the trap before it executes anything.
                if ptrace::has_pending_trap(tid)
                    && ptrace::restart(tid, Restart::Continue, None).is_ok()
                {
                    thread.state = before;
                }
            }
            WaitStatus::Event(..) => self.on_clone(pid, tid)?,
            WaitStatus::Syscall => self.on_system_call(tid)?,
            WaitStatus::Signal(signal) => {
                self.on_signal(tid, signal, before == TraceState::Running(Restart::Step))?
            }
        }
        Some(())
    }

    fn on_signal(&mut self, tid: Tid, signal: i32, was_stepping: bool) -> Option<()> {
        let info = ptrace::signal_info(tid).ok()?;
        let (thread, process) = self.thread_and_process(tid)?;
        if signal == libc::SIGTRAP {
            match info.si_code {
                TRAP_SIGNAL_CODE => {
                    let mut registers = ptrace::registers(tid).ok()?;
                    let trap = registers.pc().wrapping_sub(PC_AFTER_TRAP);
                    if thread.lifted != Some(trap) && process.space.get().explains_trap(trap) {
                        registers.set_pc(trap);
                        ptrace::set_registers(tid, &registers).ok()?;
                        return self.on_trap(tid, &registers);
                    }
                }
                // A step over a system call ends with TRAP_BRKPT, and one into a signal handler
                // with SIGTRAP.
                libc::TRAP_TRACE | libc::TRAP_BRKPT | libc::SIGTRAP if was_stepping => {
                    return self.on_debug_trap(tid, true);
                }
                libc::TRAP_HWBKPT => return self.on_debug_trap(tid, false),
                _ => {}
            }
        }
        thread.signal_info = Some(info);
        if thread.sent.take_if(|sent| *sent == signal).is_some()
            || thread.unattended && signals::is_routine(signal)
        {
            thread.signal = Some(signal);
            return Some(());
        }
        process.obeys_job_control |= signals::stops(signal);
        let pid = thread.pid;
        self.report(pid, tid, HostEventKind::Signal(signal));
        Some(())
    }

    /// The thread ran into one of our traps, and its pc is back there.
    fn on_trap(&mut self, tid: Tid, registers: &ThreadRegisters) -> Option<()> {
        let is_attentive = (self.loan.as_ref()).is_some_and(|loan| loan.attentive.contains(&tid));
        let (thread, process) = self.thread_and_process(tid)?;
        let pid = thread.pid;
        let address = registers.pc();
        if thread
            .call
            .as_mut()
            .is_some_and(|call| call.note_return(registers))
        {
            thread.goal = None;
            return Some(());
        }
        let is_second_hit = thread.end_detour(registers, &process.space);
        let is_attentive = is_attentive && thread.call.is_none();
        let is_silent = is_second_hit || thread.unattended && !is_attentive;
        let breakpoints = if is_silent {
            Vec::new()
        } else {
            process.space.get().breakpoints_at(address)
        };
        thread.reported_at = Some(address);
        self.notice_loader(tid, address);
        for breakpoint in breakpoints {
            self.report(pid, tid, HostEventKind::Breakpoint(breakpoint));
        }
        Some(())
    }

    /// Reads the loader's list again if the thread is at the loader's hook, and reports a change.
    fn notice_loader(&mut self, tid: Tid, pc: u64) -> Option<()> {
        let (thread, process) = self
            .thread_and_process(tid)
            .filter(|(_, process)| process.loader.hook == Some(pc))?;
        let pid = thread.pid;
        let before = process.loader.refresh(tid, &process.space)?;
        if before
            .iter()
            .any(|object| !process.loader.objects.contains(object))
        {
            process.space.get().forget_unmapped();
        }
        self.report(pid, tid, HostEventKind::ObjectsChanged);
        Some(())
    }

    /// The thread has executed an instruction that it stepped over or that a watchpoint covers.
    fn on_debug_trap(&mut self, tid: Tid, stepped: bool) -> Option<()> {
        let (thread, process) = self.thread_and_process(tid)?;
        let pid = thread.pid;
        let unattended = thread.unattended;
        for slot in process
            .watchpoints
            .take_hits(tid)
            .into_iter()
            .filter(|_| !unattended)
        {
            self.report(pid, tid, HostEventKind::Watchpoint(slot));
        }
        if stepped {
            self.on_step(tid, ptrace::registers(tid).ok()?.pc())
        } else {
            Some(())
        }
    }

    pub(super) fn on_step(&mut self, tid: Tid, pc: u64) -> Option<()> {
        let thread = self.threads.get_mut(&tid)?;
        // A string instruction stays at its pc until its last round.
        thread.reported_at.take_if(|_| thread.lifted != Some(pc));
        if thread.goal == Some(Resume::Step) {
            let pid = thread.pid;
            self.notice_loader(tid, pc);
            self.report(pid, tid, HostEventKind::Stepped);
        }
        Some(())
    }

    fn on_clone(&mut self, parent: Pid, tid: Tid) -> Option<()> {
        let child = ptrace::event_message(tid).ok()? as Tid;
        let flags = self.clone_flags(parent, tid)?;
        let has = |flag: i32| flags & flag as u64 != 0;
        let (_, first_status) = wait::next_status(true, |tid| tid == child)?;
        let (thread, process) = self.thread_and_process(tid)?;
        let unattended = thread.unattended;
        let pid = if has(libc::CLONE_THREAD) {
            parent
        } else {
            child
        };
        if has(libc::CLONE_THREAD) {
            if !process.watchpoints.is_empty() {
                _ = process.watchpoints.install(child);
            }
            self.report(pid, child, HostEventKind::ThreadStarted);
        } else {
            let shares_memory = has(libc::CLONE_VM);
            let space = match shares_memory {
                true => process.space.clone(),
                false => SharedSpace::new(process.space.get().fork(child)),
            };
            thread.lent_to = has(libc::CLONE_VFORK).then_some(child);
            let process =
                TracedProcess::new(space, process.loader.clone(), process.attachment.clone());
            self.processes.insert(child, process);
            if self.optional_events.forks && !unattended {
                let forking = HostEventKind::Forking {
                    child,
                    shares_memory,
                    is_vfork: has(libc::CLONE_VFORK),
                };
                self.report(parent, tid, forking);
            }
            self.report(
                pid,
                child,
                HostEventKind::Forked {
                    parent,
                    shares_memory,
                },
            );
        }
        let is_held = self.alone == Some(tid) && pid == parent;
        let thread = self.add_thread(pid, child, TraceState::Running(Restart::Continue));
        thread.is_held = is_held;
        thread.unattended = unattended;
        thread.goal = unattended.then_some(Resume::Continue);
        self.absorb(child, first_status)
    }

    /// The flags of the call that has made a child. The kind of ptrace event does not tell a thread
    /// from a process, nor whether memory is shared.
    fn clone_flags(&self, pid: Pid, tid: Tid) -> Option<u64> {
        let registers = ptrace::registers(tid).ok()?;
        let [first, ..] = registers.system_call_arguments();
        Some(match registers.system_call() {
            Some(libc::SYS_clone) => first,
            Some(libc::SYS_clone3) => self.processes.get(&pid)?.space.read_u64(first).ok()?,
            number @ Some(_) if number == arch::system_calls::VFORK => {
                (libc::CLONE_VM | libc::CLONE_VFORK) as u64
            }
            _ => 0,
        })
    }

    /// Whichever thread executed the program, it now has the id of the process.
    fn on_exec(&mut self, pid: Pid) -> Option<()> {
        let attachment = self.processes.get(&pid)?.attachment.clone();
        let unattended = self
            .threads
            .values()
            .any(|thread| thread.pid == pid && thread.unattended && !thread.is_free);
        self.forget(pid);
        self.processes
            .insert(pid, TracedProcess::load(pid, attachment));
        let thread = self.add_thread(pid, pid, TraceState::Stopped(PtraceStop::Syscall));
        thread.unattended = unattended;
        thread.goal = unattended.then_some(Resume::Continue);
        self.report(pid, pid, HostEventKind::Executed);
        Some(())
    }

    fn on_exiting(&mut self, pid: Pid, tid: Tid) {
        // The end of a main thread that leaves alone is not announced until the whole process ends.
        let leaves_alone = ptrace::registers(tid)
            .is_ok_and(|registers| registers.system_call() == Some(libc::SYS_exit));
        _ = ptrace::restart(tid, Restart::Continue, None);
        if self.alone == Some(tid) {
            self.run_alone(None);
        }
        self.events
            .retain(|event| event.tid != tid || !event.kind.is_about_position());
        if let Some((thread, process)) = self.thread_and_process(tid) {
            thread.state = TraceState::Exiting;
            thread.drop_detours(&process.space);
        }
        if tid == pid && leaves_alone && !self.threads(pid).is_empty() {
            self.report(pid, tid, HostEventKind::ThreadExited);
        }
    }

    fn on_end(&mut self, pid: Pid, tid: Tid, ending: Ending) {
        self.threads.remove(&tid);
        self.events
            .retain(|event| event.tid != tid || !event.kind.is_about_position());
        // If the main thread had gone before we attached, the last of the others speaks for the
        // process.
        if tid == pid || self.threads.values().all(|thread| thread.pid != pid) {
            self.forget(pid);
            self.report(pid, pid, HostEventKind::Ended(ending));
        } else {
            self.report(pid, tid, HostEventKind::ThreadExited);
        }
    }

    /// Drops a process, its threads and the events that are about its program, and frees its vfork
    /// parent.
    pub(super) fn forget(&mut self, pid: Pid) {
        let alone = self.alone.and_then(|tid| self.threads.get(&tid));
        if alone.is_some_and(|thread| thread.pid == pid) {
            self.run_alone(None);
        }
        self.processes.remove(&pid);
        self.threads.retain(|_, thread| thread.pid != pid);
        let is_about_program = |kind: &HostEventKind| {
            kind.is_about_position() || *kind == HostEventKind::ObjectsChanged
        };
        self.events
            .retain(|event| event.pid != pid || !is_about_program(&event.kind));
        for thread in self.threads.values_mut() {
            thread.lent_to.take_if(|child| *child == pid);
        }
    }
}
