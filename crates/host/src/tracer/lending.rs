//! Lending a stopped process to a GPU back end, which calls into its driver and lets it run.

use super::Tracer;
use crate::mapped::MappedFiles;
use crate::memory::SharedSpace;
use crate::registers;
use arch::CallArgument;
use std::time::{Duration, Instant};
use target::{HostProcess, LendingTerms, Memory, Pid, Result, Tid};

/// How long a back end may keep the program running: it has no user to interrupt it.
const CALL_PATIENCE: Duration = Duration::from_secs(60);
/// How long a thread has to come out of the C library before it is made to call all the same.
const SAFE_POINT_PATIENCE: Duration = Duration::from_secs(1);

/// The system calls that the allocator, `fork` and `pthread_create` make while they hold their
/// locks.
const LOCKED_SYSTEM_CALLS: [i64; 8] = [
    libc::SYS_mmap,
    libc::SYS_munmap,
    libc::SYS_mremap,
    libc::SYS_mprotect,
    libc::SYS_madvise,
    libc::SYS_brk,
    libc::SYS_clone,
    libc::SYS_clone3,
];

/// What the tracer keeps to while a process is lent.
pub(super) struct Loan {
    /// The thread that may run only the borrower's calls.
    pub standing: Option<Tid>,
    /// See [`LendingTerms::attentive`].
    pub attentive: Vec<Tid>,
    /// A SIGTERM has been put off. A call into the driver that is abandoned would leave that
    /// broken, and the program may still want to save its work.
    pub owes_sigterm: bool,
}

/// A stopped process whose calls all run on one of its threads.
pub struct LentProcess<'a> {
    tracer: &'a mut Tracer,
    space: SharedSpace,
    pid: Pid,
    tid: Tid,
}

impl<'a> LentProcess<'a> {
    pub fn new(tracer: &'a mut Tracer, tid: Tid, terms: LendingTerms) -> Result<Self> {
        let pid = tracer.thread(tid)?.pid;
        let space = tracer.process(pid)?.space.clone();
        tracer.loan = Some(Loan {
            standing: terms.keeps_place.then_some(tid),
            attentive: terms.attentive,
            owes_sigterm: false,
        });
        Ok(Self {
            space,
            tracer,
            pid,
            tid,
        })
    }

    /// Whether the thread may be inside `malloc` or the loader, which the driver's functions would
    /// enter again.
    fn is_in_critical_section(&self) -> bool {
        let Ok(registers) = registers::integers(self.tid) else {
            return false;
        };
        let file = MappedFiles::read(self.tid).name_at(registers.pc());
        match (file, registers.system_call()) {
            (Some(name), _) if name.starts_with("ld-") => true,
            (_, Some(number)) => LOCKED_SYSTEM_CALLS.contains(&number),
            (name, None) => name.is_some_and(|name| {
                name.starts_with("libc.so") || name.starts_with("libc-") || name.contains("malloc")
            }),
        }
    }

    fn run(&mut self, is_done: &mut dyn FnMut(&Tracer) -> bool) -> Result<()> {
        self.tracer.run_unattended(self.pid, None, is_done)
    }
}

impl Tracer {
    pub(super) fn standing_thread(&self) -> Option<Tid> {
        self.loan.as_ref()?.standing
    }
}

impl Drop for LentProcess<'_> {
    fn drop(&mut self) {
        self.tracer.pursue_goals();
        if self.tracer.loan.take().is_some_and(|it| it.owes_sigterm) {
            crate::signals::send(self.pid, libc::SIGTERM);
        }
    }
}

impl Memory for LentProcess<'_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        self.space.read(address, buffer)
    }

    fn write(&self, address: u64, data: &[u8]) -> Result<()> {
        self.space.write(address, data)
    }
}

impl HostProcess for LentProcess<'_> {
    fn pid(&self) -> Pid {
        self.pid
    }

    fn call(&mut self, function: u64, arguments: &[u64]) -> Result<u64> {
        let start = Instant::now();
        self.tracer.halt(|thread| thread.pid == self.pid);
        let may_move = self.tracer.standing_thread().is_none();
        while may_move && self.is_in_critical_section() && start.elapsed() < SAFE_POINT_PATIENCE {
            let mut has_run = false;
            self.run(&mut |_| std::mem::replace(&mut has_run, true))?;
        }
        let arguments: Vec<_> = arguments
            .iter()
            .copied()
            .map(CallArgument::Integer)
            .collect();
        let is_late = || start.elapsed() > CALL_PATIENCE;
        let returned = self
            .tracer
            .call_function(self.tid, function, &arguments, &is_late)?;
        Ok(returned.word())
    }

    fn run_until(&mut self, done: &mut dyn FnMut(&dyn Memory) -> bool) -> Result<()> {
        let space = self.space.clone();
        self.run(&mut |_| done(&space))
    }

    fn run_to(&mut self, address: u64, patience: Duration) -> Result<bool> {
        let pid = self.pid;
        let start = Instant::now();
        let mut has_arrived = false;
        self.space.get().hold(address)?;
        let outcome = self.run(&mut |tracer| {
            has_arrived = tracer
                .threads
                .values()
                .any(|thread| thread.pid == pid && thread.reported_at == Some(address));
            has_arrived || start.elapsed() > patience
        });
        self.space.get().release(address);
        outcome.map(|()| has_arrived)
    }
}
