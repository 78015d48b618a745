//! Control of Linux processes.
#![allow(unused_variables)]

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::task::Waker;
use std::time::Duration;
use target::{HostProcess, HostRegisters, Memory, Pid, Result, Tid};

#[derive(Debug, Default)]
pub struct Launch {
    pub program: PathBuf,
    pub arguments: Arguments,
    /// The whole environment.
    pub environment: Vec<(OsString, OsString)>,
    pub folder: Option<PathBuf>,
    /// Replacements for stdin, stdout and stderr.
    pub stdio: [Option<OwnedFd>; 3],
    pub disable_randomization: bool,
    /// Gives it a process group of its own, so that it can own the terminal while it runs.
    pub own_process_group: bool,
}

#[derive(Debug, Clone)]
pub enum Arguments {
    Words(Vec<OsString>),
    /// For `/bin/sh` to expand, with its quoting, wildcards and redirections.
    Shell(String),
}

impl Default for Arguments {
    fn default() -> Self {
        Self::Words(Vec::new())
    }
}

/// An object on the dynamic loader's list.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LoadedObject {
    /// As the loader has it; for the executable, its real path.
    pub name: PathBuf,
    /// Where we can open it, whatever the program's folder. `None` for the vDSO.
    pub path: Option<PathBuf>,
    pub bias: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Exited(i32),
    Killed(i32),
}

/// Thread `tid` stays stopped after the event, if it lives; the others go on as they were.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Event {
    pub pid: Pid,
    pub tid: Tid,
    pub kind: EventKind,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum EventKind {
    /// The pc is back at the breakpoint.
    Breakpoint(u64),
    Stepped,
    /// It is delivered only if [`Tracer::set_signal`] says so.
    Signal(i32),
    /// [`Tracer::objects`] changed. No code of a new object has run, and the patches in one that went are forgotten.
    ObjectsChanged,
    /// `tid` is the new thread.
    ThreadStarted,
    ThreadExited,
    /// `pid` is the new process, with its parent's patches. With `shares_memory` (vfork) it has the very same ones.
    Forked {
        parent: Pid,
        shares_memory: bool,
    },
    /// The patches and the other threads are gone, and [`Tracer::objects`] has the executable and the loader.
    Executed,
    Ended(Ending),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Run {
    Continue,
    Step,
}

/// An argument of a call into the program.
#[derive(Debug, Clone)]
pub enum Argument {
    Integer(u64),
    /// The low bytes of an SSE register.
    Float(u64),
    /// Copied to the stack and passed by address.
    Buffer(Vec<u8>),
}

/// The registers in which a function returns.
#[derive(Debug, Clone, Copy)]
pub struct Returned {
    pub integers: [u64; 2],
    pub floats: [u64; 2],
}

/// Every process that we trace, with their children. It stays on the thread that made it.
/// Dropping it kills the processes that it started and releases those that it attached to.
pub struct Tracer {}

impl Tracer {
    pub fn new() -> Result<Self> {
        todo!()
    }

    /// Ends a [`Tracer::wait`], from any thread or a signal handler.
    pub fn waker(&self) -> Waker {
        todo!()
    }

    /// Sleeps until there may be an event, or a waker was woken since the last wait.
    pub fn wait(&mut self, timeout: Option<Duration>) {
        todo!()
    }

    /// Never blocks. Events that came up while stopping threads come first, even while all is stopped; a breakpoint
    /// that has been removed since is not reported.
    pub fn next_event(&mut self) -> Result<Option<Event>> {
        todo!()
    }

    /// Starts a program and leaves it stopped as after [`EventKind::Executed`], which is not reported.
    pub fn spawn(&mut self, launch: Launch) -> Result<Pid> {
        todo!()
    }

    /// Leaves all its threads stopped.
    pub fn attach(&mut self, pid: Pid) -> Result<()> {
        todo!()
    }

    /// Takes every patch out and lets the process go, with the signals that it was due.
    pub fn detach(&mut self, pid: Pid) -> Result<()> {
        todo!()
    }

    /// Kills the process and waits for it. No event follows.
    pub fn kill(&mut self, pid: Pid) {
        todo!()
    }

    /// Returns once every thread of every process is stopped.
    pub fn stop_all(&mut self) -> Result<()> {
        todo!()
    }

    /// Lets a stopped thread go, past the breakpoint that it was reported at or stepped onto, without any other thread
    /// slipping through that. A thread with an unreported event stays stopped.
    pub fn resume(&mut self, tid: Tid, run: Run) -> Result<()> {
        todo!()
    }

    /// Continues every stopped thread.
    pub fn resume_all(&mut self) -> Result<()> {
        todo!()
    }

    /// The signal that the thread receives when it is next resumed.
    pub fn set_signal(&mut self, tid: Tid, signal: Option<i32>) {
        todo!()
    }

    /// Oldest first.
    pub fn threads(&self, pid: Pid) -> Vec<Tid> {
        todo!()
    }

    pub fn thread_name(&self, tid: Tid) -> String {
        todo!()
    }

    pub fn registers(&self, tid: Tid) -> Result<HostRegisters> {
        todo!()
    }

    /// Any register by DWARF number: general, xmm, x87, eflags, segments and their bases.
    pub fn register(&self, tid: Tid, number: u16) -> Result<Vec<u8>> {
        todo!()
    }

    pub fn set_register(&self, tid: Tid, number: u16, data: &[u8]) -> Result<()> {
        todo!()
    }

    /// Reads see through breakpoints and jumps, and writes go under them. It works while the process runs.
    pub fn memory(&self, pid: Pid) -> Result<impl Memory + '_> {
        Ok(Unwritten)
    }

    /// The executable comes first.
    pub fn objects(&self, pid: Pid) -> &[LoadedObject] {
        todo!()
    }

    /// The vDSO's ELF image.
    pub fn vdso(&self, pid: Pid) -> Option<Vec<u8>> {
        todo!()
    }

    /// The start of a thread's thread-local block of the object that is loaded with `bias`.
    pub fn thread_local_block(&self, tid: Tid, bias: u64) -> Result<u64> {
        todo!()
    }

    /// Planting one twice does nothing. It may stand on the first byte of a jump, but not inside one.
    pub fn set_breakpoint(&mut self, pid: Pid, address: u64) -> Result<()> {
        todo!()
    }

    pub fn remove_breakpoint(&mut self, pid: Pid, address: u64) -> Result<()> {
        todo!()
    }

    /// Writes a 14-byte jump over each `(function, destination)`.
    pub fn redirect(&mut self, pid: Pid, jumps: &[(u64, u64)]) -> Result<()> {
        todo!()
    }

    /// The start of the jump that covers `address`.
    pub fn redirect_at(&self, pid: Pid, address: u64) -> Option<u64> {
        todo!()
    }

    /// Runs a function on a stopped thread, with the process's other threads running, and restores the thread.
    /// Breakpoints are passed meanwhile; a signal or `interrupted` abandons the call.
    pub fn call(
        &mut self,
        tid: Tid,
        function: u64,
        arguments: &[Argument],
        interrupted: &dyn Fn() -> bool,
    ) -> Result<Returned> {
        todo!()
    }

    /// The process for a GPU back end, whose calls run on thread `tid`.
    pub fn host_process(&mut self, tid: Tid) -> Result<impl HostProcess + '_> {
        Ok(Unwritten)
    }
}

struct Unwritten;
impl Memory for Unwritten {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        todo!()
    }
    fn write(&self, address: u64, data: &[u8]) -> Result<()> {
        todo!()
    }
}
impl HostProcess for Unwritten {
    fn pid(&self) -> Pid {
        todo!()
    }
    fn call(&mut self, function: u64, arguments: &[u64]) -> Result<u64> {
        todo!()
    }
    fn run_until(&mut self, done: &mut dyn FnMut(&dyn Memory) -> bool) -> Result<()> {
        todo!()
    }
}

/// Our controlling terminal, which the program borrows while it runs.
pub struct Terminal {}

impl Terminal {
    /// `None` unless stdin is a terminal with us in its foreground.
    pub fn open() -> Option<Self> {
        todo!()
    }

    /// Puts the process group of `pid` in the foreground, with the terminal modes that it last had.
    pub fn lend(&mut self, pid: Pid) {
        todo!()
    }

    /// Also done on drop.
    pub fn take_back(&mut self) {
        todo!()
    }
}

pub mod signals {
    /// `SIGINT`, or `SIG34`.
    pub fn name(signal: i32) -> String {
        todo!()
    }

    /// GDB's words for it: `Interrupt`.
    pub fn description(signal: i32) -> String {
        todo!()
    }

    pub fn from_name(name: &str) -> Option<i32> {
        todo!()
    }

    /// Catches `signal` in our own process from now on: it sets the returned flag and ends any [`Tracer::wait`](crate::Tracer::wait).
    pub fn catch(signal: i32) -> &'static std::sync::atomic::AtomicBool {
        todo!()
    }
}

pub mod x86 {
    #[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
    pub enum Flavor {
        #[default]
        Att,
        Intel,
    }

    pub struct Instruction {
        pub length: usize,
        /// As GDB shows it, without the name of `target`.
        pub text: String,
        /// The address that it branches to or reads relative to the pc.
        pub target: Option<u64>,
        pub is_call: bool,
    }

    /// The instruction at the start of `code`.
    pub fn decode(code: &[u8], address: u64, flavor: Flavor) -> Instruction {
        todo!()
    }
}
