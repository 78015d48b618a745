//! Calling the program's functions.

use super::{PtraceStop, TraceState, TracedThread, Tracer};
use crate::ptrace::{self, Restart, Traced};
use crate::{failed, registers, signals};
use arch::{CallArgument, ReturnSite, Returned, ThreadRegisters, VectorRegisters};
use std::collections::VecDeque;
use std::time::Duration;
use target::{HostEventKind, Memory, Pid, Result, Resume, Tid};

const POLL_INTERVAL: Duration = Duration::from_millis(1);

/// A call in progress, with what it took from its thread.
pub struct CallInProgress {
    registers: ThreadRegisters,
    vectors: VectorRegisters,
    signal: Option<i32>,
    signal_info: Option<libc::siginfo_t>,
    reported_at: Option<u64>,
    return_site: ReturnSite,
    has_returned: bool,
}

impl CallInProgress {
    /// Whether the trap that the thread has hit is the call's return. If so, the call is marked as
    /// over.
    pub(super) fn note_return(&mut self, registers: &ThreadRegisters) -> bool {
        let ReturnSite { pc, sp } = self.return_site;
        self.has_returned = registers.pc() == pc && registers.sp() == sp;
        self.has_returned
    }

    /// Puts the thread back as it was. Its registers include those that make the kernel restart an
    /// interrupted system call.
    pub(super) fn restore(self, tid: Tid, thread: &mut TracedThread) {
        _ = ptrace::set_registers(tid, &self.registers);
        _ = self.vectors.write(&Traced(tid));
        thread.signal = self.signal;
        thread.signal_info = self.signal_info;
        thread.reported_at = self.reported_at;
    }
}

impl Tracer {
    /// The function returns to a trap at the program's entry point, which never runs a second time.
    pub(super) fn call_function(
        &mut self,
        tid: Tid,
        function: u64,
        arguments: &[CallArgument],
        interrupted: &dyn Fn() -> bool,
    ) -> Result<Returned> {
        let pid = self.thread(tid)?.pid;
        let space = self.process(pid)?.space.clone();
        let return_address = self.process(pid)?.loader.entry;
        self.leave_syscall(tid)?;
        self.thread(tid)?.restart_block.restart_original_call(tid);
        space.get().hold(return_address)?;
        // The thread's unreported events are put aside, since they hold again once it is restored.
        let own_events = std::mem::take(&mut self.events).into_iter();
        let (own_events, others) =
            own_events.partition(|event| event.tid == tid && event.kind.is_about_position());
        self.events = others;

        let has_returned = |tracer: &Self| {
            tracer
                .threads
                .get(&tid)
                .is_some_and(|thread| thread.call.as_ref().is_some_and(|call| call.has_returned))
        };
        let is_gone = |tracer: &Self| {
            tracer
                .threads
                .get(&tid)
                .is_none_or(|thread| thread.call.is_none() || thread.state == TraceState::Exiting)
        };
        let outcome = self
            .enter(tid, function, return_address, arguments)
            .and_then(|()| {
                self.run_unattended(pid, Some(tid), &mut |tracer| {
                    has_returned(tracer) || is_gone(tracer) || interrupted()
                })
            })
            .and_then(|()| match (has_returned(self), is_gone(self)) {
                (true, _) => registers::returned(tid),
                (_, true) => Err(failed("The thread ended during the call.")),
                _ => Err(failed("The call was interrupted and has been abandoned.")),
            });

        space.get().release(return_address);
        self.events
            .retain(|event| event.tid != tid || !event.kind.is_about_position());
        // An abandoned call may stand in a system call of its own.
        _ = self.leave_syscall(tid);
        if let Some(thread) = self.threads.get_mut(&tid) {
            if let Some(call) = thread.call.take() {
                call.restore(tid, thread);
            }
            self.events.extend::<VecDeque<_>>(own_events);
        }
        self.pursue_goals();
        outcome
    }

    /// Takes a thread out of a system call that has yet to return, whose result would overwrite a
    /// register.
    pub(super) fn leave_syscall(&mut self, tid: Tid) -> Result<()> {
        let thread = self.thread(tid)?;
        if thread.lent_to.is_some() {
            return Err(failed(format!(
                "Thread {tid} is waiting for its vfork child. Call from another thread."
            )));
        }
        if thread.state == TraceState::Stopped(PtraceStop::Syscall) {
            // The interrupt keeps the system call from blocking, and stops the thread as soon as it
            // returns.
            _ = ptrace::interrupt(tid);
            self.run_briefly(tid, Restart::Continue);
        }
        Ok(())
    }

    /// Saves a thread's state, and puts it at the first instruction of `function`.
    fn enter(
        &mut self,
        tid: Tid,
        function: u64,
        return_address: u64,
        arguments: &[CallArgument],
    ) -> Result<()> {
        let unavailable = |error| registers::unavailable(tid, &error);
        let original = registers::integers(tid)?;
        let original_vectors = VectorRegisters::read_all(&Traced(tid)).map_err(unavailable)?;
        let mut registers = original;
        let mut vectors = registers::vectors(tid)?;
        let Some((thread, process)) = self.thread_and_process(tid) else {
            return Ok(());
        };
        let frame = registers
            .begin_call(&mut vectors, function, arguments, return_address)
            .ok_or_else(|| failed("Too many vector arguments."))?;
        for (address, bytes) in &frame.writes {
            process.space.write(*address, bytes)?;
        }
        thread.call = Some(Box::new(CallInProgress {
            registers: original,
            vectors: original_vectors,
            signal: thread.signal.take(),
            signal_info: thread.signal_info.take(),
            reported_at: thread.reported_at.take(),
            return_site: frame.return_site,
            has_returned: false,
        }));
        ptrace::set_registers(tid, &registers)
            .and_then(|()| vectors.write(&Traced(tid)))
            .map_err(unavailable)
    }

    /// Runs a process, and the children that it starts meanwhile, until `is_done`, and leaves them
    /// halted with the goals that they had. A thread that is due a signal or in the middle of a
    /// step stays where it is.
    pub(super) fn run_unattended(
        &mut self,
        pid: Pid,
        caller: Option<Tid>,
        is_done: &mut dyn FnMut(&Self) -> bool,
    ) -> Result<()> {
        self.halt(|thread| thread.pid == pid);
        let mut goals = Vec::new();
        let standing = self.standing_thread();
        for (&tid, thread) in self
            .threads
            .iter_mut()
            .filter(|(_, thread)| thread.pid == pid)
        {
            if caller == Some(tid)
                || thread.signal.is_none_or(signals::is_routine)
                    && thread.goal != Some(Resume::Step)
                    && standing != Some(tid)
            {
                goals.push((tid, thread.goal.replace(Resume::Continue)));
                thread.unattended = true;
            }
        }
        let signalled = |tracer: &Self| -> Vec<(Tid, i32)> {
            let events = tracer.events.iter().filter(|event| event.pid == pid);
            events
                .filter_map(|event| {
                    if let HostEventKind::Signal(signal) = event.kind {
                        Some((event.tid, signal))
                    } else {
                        None
                    }
                })
                .collect()
        };
        let earlier = signalled(self);
        let outcome = loop {
            self.collect();
            if let Some(loan) = &mut self.loan {
                let is_new = |event: &target::HostEvent| {
                    (event.pid, &event.kind) == (pid, &HostEventKind::Signal(libc::SIGTERM))
                        && !earlier.contains(&(event.tid, libc::SIGTERM))
                };
                loan.owes_sigterm |= self.events.iter().any(is_new);
                self.events.retain(|event| !is_new(event));
            }
            if let Some(&(_, signal)) = signalled(self)
                .iter()
                .find(|signal| !earlier.contains(signal))
            {
                let name = target::signals::name(signal);
                let description = target::signals::description(signal);
                break Err(failed(format!(
                    "The program received {name}, {description}, so the call has been abandoned."
                )));
            }
            if is_done(self) {
                break Ok(());
            }
            if !self.processes.contains_key(&pid) {
                break Err(failed("The program ended during the call."));
            }
            self.pursue_goals();
            self.notifier.wait(Some(POLL_INTERVAL));
        };
        self.halt(|thread| thread.unattended && !thread.is_free);
        for (tid, thread) in self
            .threads
            .iter_mut()
            .filter(|(_, thread)| thread.unattended && !thread.is_free)
        {
            thread.unattended = false;
            thread.goal = goals
                .iter()
                .find(|(other, _)| other == tid)
                .and_then(|&(_, goal)| goal);
        }
        // The sleeps above may have taken a wake-up that was meant for `wait`.
        self.notifier.notify();
        outcome
    }
}
