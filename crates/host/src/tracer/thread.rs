//! What the tracer keeps for one thread.

use super::call::CallInProgress;
use super::detours::Detour;
use super::observing::ObservedCall;
use crate::interrupted::{InterruptedCall, RestartBlock};
use crate::ptrace::{self, Restart};
use target::{Pid, Resume, Tid};

/// What a thread is doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TraceState {
    Running(Restart),
    Stopped(PtraceStop),
    /// It will never stop again.
    Exiting,
}

/// Where in the kernel a thread is stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PtraceStop {
    /// About to take a signal: the only kind of stop at which the kernel lets us hand it one.
    Signal,
    /// Inside a system call that has yet to return.
    Syscall,
    /// Stopped with its whole process, by a signal such as SIGSTOP.
    JobControl,
    /// Stopped because we interrupted it.
    Other,
}

/// A thread that we trace.
pub struct TracedThread {
    pub pid: Pid,
    /// Threads are numbered in order of appearance.
    pub number: u64,
    pub state: TraceState,
    /// How it is to run once nothing holds it back. With `None` it stays stopped.
    pub goal: Option<Resume>,
    /// The signal that it gets when it is next restarted.
    pub signal: Option<i32>,
    /// The details of the last signal that it reported, which other stops overwrite in the kernel.
    pub signal_info: Option<libc::siginfo_t>,
    /// A signal that we sent it, to be delivered without a report.
    pub sent: Option<i32>,
    /// The pc at which it was last reported. It passes a trap there without a new report.
    pub reported_at: Option<u64>,
    /// The address of the trap that is out of memory while it steps.
    pub lifted: Option<u64>,
    pub detours: Vec<Detour>,
    /// The vfork child that has its memory. It is kept stopped meanwhile, since we could not stop
    /// it in the kernel's wait for that child.
    pub lent_to: Option<Pid>,
    /// It runs for a call into the program: past breakpoints, and without waiting for its events to
    /// be reported.
    pub unattended: bool,
    /// It is unattended for good, and keeps its goal at a stop.
    pub is_free: bool,
    /// The function that we have made it call.
    pub call: Option<Box<CallInProgress>>,
    /// The system call that our last stop cut short.
    pub interrupted: Option<InterruptedCall>,
    pub restart_block: RestartBlock,
    /// It has been interrupted since it was last restarted.
    pub is_halting: bool,
    /// It stays stopped whatever its goal, since another thread runs alone.
    pub is_held: bool,
    pub observed_call: ObservedCall,
}

impl TracedThread {
    pub fn new(pid: Pid, number: u64, state: TraceState) -> Self {
        Self {
            pid,
            number,
            state,
            goal: None,
            signal: None,
            signal_info: None,
            sent: None,
            reported_at: None,
            lifted: None,
            detours: Vec::new(),
            lent_to: None,
            unattended: false,
            is_free: false,
            call: None,
            interrupted: None,
            restart_block: RestartBlock::default(),
            is_halting: false,
            is_held: false,
            observed_call: ObservedCall::None,
        }
    }

    pub fn is_running(&self) -> bool {
        matches!(self.state, TraceState::Running(_))
    }

    pub fn is_stopped(&self) -> bool {
        matches!(self.state, TraceState::Stopped(_))
    }

    /// Lets the thread go with the signal that it is due.
    pub fn restart(&mut self, tid: Tid, how: Restart) {
        self.interrupted.take_if(|call| !call.is_followed());
        self.is_halting = false;
        if how != Restart::Syscall {
            self.observed_call = ObservedCall::None;
        }
        let signal_info = self.signal_info.take();
        let mut signal = self.signal.take();
        if self.state != TraceState::Stopped(PtraceStop::Signal) {
            self.sent = signal
                .take()
                .inspect(|&signal| ptrace::send_signal(self.pid, tid, signal))
                .or(self.sent);
        } else if let Some(info) = signal_info.filter(|info| Some(info.si_signo) == signal) {
            _ = ptrace::set_signal_info(tid, &info);
        }
        // This fails only if the thread has been killed, and then its end is the next thing that we
        // hear.
        _ = ptrace::restart(tid, how, signal);
        self.state = TraceState::Running(how);
    }
}
