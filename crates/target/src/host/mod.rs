//! The interface to the host side of a program: [`Host`] reads it, and [`HostControl`] runs it.

mod command;
mod events;

pub use command::*;
pub use events::*;

use crate::{Access, HostRegisters, Memory, Result};
use arch::{CallArgument, Returned, ThreadRegisters, VectorRegisters};
use std::ops::Range;
use std::path::PathBuf;
use std::task::Waker;
use std::time::Duration;

/// The kernel's number for a process.
pub type Pid = i32;
/// The kernel's number for a thread. A process's first thread has the process's own.
pub type Tid = i32;

/// Names one of the processes that are being debugged.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ProcessId {
    /// A process of the host, with or without devices.
    Host(Pid),
    /// Devices with no host program: a GPU core file, or a kernel that runs alone.
    Hostless,
}

impl ProcessId {
    /// `None` for [`Self::Hostless`].
    pub fn pid(self) -> Option<Pid> {
        match self {
            Self::Host(pid) => Some(pid),
            Self::Hostless => None,
        }
    }
}

impl From<Pid> for ProcessId {
    fn from(pid: Pid) -> Self {
        Self::Host(pid)
    }
}

/// An object on the dynamic loader's list.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LoadedObject {
    /// As the loader has it; for the executable, its real path.
    pub name: PathBuf,
    /// Where we can open it, whatever the program's folder. `None` for the vDSO, and if it [is
    /// lost](Self::is_lost).
    pub path: Option<PathBuf>,
    /// Its file has been replaced or deleted since it was loaded, and we cannot get at the old one.
    pub is_lost: bool,
    /// What is added to the addresses in its file.
    pub bias: u64,
}

/// Reading the threads and the memory of host processes. Registers are asked only of a stopped
/// thread.
pub trait Host {
    /// The live threads of a process, oldest first.
    fn threads(&self, pid: Pid) -> Vec<Tid>;

    /// The name that the program has given a thread.
    fn thread_name(&self, tid: Tid) -> String;

    /// The general registers of a thread.
    fn registers(&self, tid: Tid) -> Result<HostRegisters>;

    /// Any one register, by its DWARF number.
    fn register(&self, tid: Tid, number: u16) -> Result<Vec<u8>>;

    /// The registers in which a function returns its result.
    fn returned(&self, tid: Tid) -> Result<Returned>;

    /// All the registers of a thread, as a core file holds them.
    fn register_sets(&self, tid: Tid) -> Result<(ThreadRegisters, VectorRegisters)>;

    /// The signal that a thread has stopped at and is to receive. In a core file, it is the one at
    /// which the file was written.
    fn due_signal(&self, tid: Tid) -> Option<SignalInfo>;

    /// The memory of a process, which may be running. Reads see through breakpoints and jumps, and
    /// writes go under them. Pages that the program cannot read are inaccessible.
    fn memory(&self, pid: Pid) -> Result<Box<dyn Memory + '_>>;

    /// The dynamic loader's list, with the executable first.
    fn objects(&self, pid: Pid) -> &[LoadedObject];

    /// The ELF image of the vDSO, which has no file.
    fn vdso(&self, pid: Pid) -> Option<Vec<u8>>;

    /// The start of a thread's thread-local block for the object that is loaded with `bias`.
    fn thread_local_block(&self, tid: Tid, bias: u64) -> Result<u64>;

    /// The folder that the process's relative paths start from.
    fn working_directory(&self, pid: Pid) -> Option<PathBuf>;

    /// Whether the processor checks the thread's return addresses, so that they must not be
    /// changed.
    fn has_shadow_stack(&self, tid: Tid) -> bool;

    /// The `siginfo_t` of the signal or the trap that a thread is stopped for, if that is known.
    fn signal_info(&self, _tid: Tid) -> Option<Vec<u8>> {
        None
    }
}

/// One process as its core file shows it.
pub trait HostCore: Host {
    /// The id that the process had, which may be another's by now.
    fn pid(&self) -> Pid;

    /// The start of its command line.
    fn command(&self) -> &str;

    /// The parts of files that it had mapped, by address.
    fn mapped_files(&self) -> &[FileRange];
}

/// A range of addresses that showed a part of a file.
#[derive(Clone)]
pub struct FileRange {
    /// Its addresses.
    pub range: Range<u64>,
    /// In bytes.
    pub offset: u64,
    /// With " (deleted)" if the file had no name by then.
    pub path: PathBuf,
}

/// Starting, stopping and changing host processes. Their children are followed. Dropping it has the
/// effect of [`Self::release_all`].
pub trait HostControl: Host {
    /// Starts a program and leaves it stopped as after [`HostEventKind::Executed`], which is not
    /// reported.
    fn spawn(&mut self, command: ProgramCommand) -> Result<Pid>;

    /// Takes over a running process, and leaves all its threads stopped.
    fn attach(&mut self, pid: Pid) -> Result<()>;

    /// Takes every patch out and lets the process go, with the signals that it was due. It may have
    /// ended already.
    fn detach(&mut self, pid: Pid);

    /// Kills the process and waits for it. No event follows.
    fn kill(&mut self, pid: Pid);

    /// Detaches from every process, also from children that have not been reported yet.
    fn detach_all(&mut self);

    /// Kills every process, also children that have not been reported yet.
    fn kill_all(&mut self);

    /// Kills the processes that were started, and detaches from those that were attached to.
    fn release_all(&mut self);

    /// Ends a [`Self::wait`], from any thread.
    fn waker(&self) -> Waker;

    /// Sleeps until there may be an event, or a waker was woken since the last wait.
    fn wait(&mut self, timeout: Option<Duration>);

    /// Never blocks. Events that came up while threads were being stopped come first. A breakpoint
    /// that has been removed since is not reported.
    fn next_event(&mut self) -> Result<Option<HostEvent>>;

    /// Returns once every thread of every process is stopped.
    fn stop_all(&mut self) -> Result<()>;

    /// Lets a stopped thread go, past the breakpoint that it was reported at or stepped onto,
    /// without any other thread slipping through that. A thread with an unreported event stays
    /// stopped.
    fn resume(&mut self, tid: Tid, how: Resume) -> Result<()>;

    /// Continues every stopped thread that has not been resumed already.
    fn resume_all(&mut self) -> Result<()>;

    /// Lets only this thread run, and the processes that it makes, until it ends or until the next
    /// [`Self::stop_all`]. The other threads' events wait as long. `None` lets all run.
    fn run_alone(&mut self, tid: Option<Tid>);

    /// Takes a stopped thread of the debugger's own out of sight. Once resumed, it runs through
    /// every stop and past every breakpoint.
    fn set_free(&mut self, tid: Tid);

    /// Chooses the optional events of each thread from its next resumption on.
    fn request_events(&mut self, events: OptionalEvents);

    /// Gives a stopped thread the registers that are known in `registers`. It abandons any system
    /// call, and hits a breakpoint at its new pc.
    fn move_thread(&mut self, tid: Tid, registers: &HostRegisters) -> Result<()>;

    /// False for a thread that runs, or that was killed while it was stopped.
    fn is_stopped(&self, tid: Tid) -> bool;

    /// Makes a process the foreground job, or with `None` the debugger again. Says whether that
    /// process now gets what is typed, Ctrl-C included.
    fn set_foreground(&mut self, pid: Option<Pid>) -> bool;

    /// Chooses the signal that the thread receives when it is next resumed.
    fn set_signal(&mut self, tid: Tid, signal: Option<i32>);

    /// Sends a signal to a process. One that is gone is no error.
    fn send_signal(&self, pid: Pid, signal: i32);

    /// The general registers of a thread that may be running, which is stopped for just that long.
    fn sample_registers(&mut self, tid: Tid) -> Result<HostRegisters>;

    /// Changes a register of a stopped thread, by its DWARF number.
    fn set_register(&mut self, tid: Tid, number: u16, data: &[u8]) -> Result<()>;

    /// Planting one twice does nothing. It may stand on the first byte of a jump, but not inside
    /// one.
    fn set_breakpoint(&mut self, pid: Pid, address: u64) -> Result<()>;

    /// Also drops the hits of that breakpoint that have not been reported.
    fn remove_breakpoint(&mut self, pid: Pid, address: u64) -> Result<()>;

    /// Writes a jump over each `(function, destination)`. A breakpoint inside is hit at the jump
    /// from then on.
    fn redirect(&mut self, pid: Pid, jumps: &[(u64, u64)]) -> Result<()>;

    /// Watches aligned bytes with one debug register of every thread of the process, and returns
    /// its slot. Reads cannot be watched alone, so [`Access::Read`] is taken as [`Access::Any`]. A
    /// forked child and an executed program start with none.
    fn set_watchpoint(
        &mut self,
        pid: Pid,
        address: u64,
        size: usize,
        access: Access,
    ) -> Result<usize>;

    /// Frees a slot that [`Self::set_watchpoint`] gave.
    fn remove_watchpoint(&mut self, pid: Pid, slot: usize) -> Result<()>;

    /// Runs a function on a stopped thread, with the process's other threads running, and restores
    /// the thread. Breakpoints are passed meanwhile. A signal or `interrupted` abandons the call,
    /// but routine signals, such as those of timers, are delivered.
    fn call(
        &mut self,
        tid: Tid,
        function: u64,
        arguments: &[CallArgument],
        interrupted: &dyn Fn() -> bool,
    ) -> Result<Returned>;

    /// Writes at or below the main thread's stack pointer, and grows the stack if need be.
    fn write_stack(&mut self, pid: Pid, address: u64, data: &[u8]) -> Result<()>;

    /// Gives the program new zeroed memory. The thread stands on a breakpoint.
    fn map_memory(&mut self, tid: Tid, size: u64) -> Result<Range<u64>>;

    /// Takes back what [`Self::map_memory`] gave.
    fn unmap_memory(&mut self, tid: Tid, range: Range<u64>) -> Result<()>;

    /// Lends the thread's stopped process to a GPU's driver, whose calls run on that thread.
    /// Meanwhile its threads pass breakpoints, as far as `terms` allow.
    fn lend_on(&mut self, tid: Tid, terms: LendingTerms) -> Result<Box<dyn HostProcess + '_>>;

    /// The same, with no terms.
    fn lend(&mut self, tid: Tid) -> Result<Box<dyn HostProcess + '_>> {
        self.lend_on(tid, LendingTerms::default())
    }

    /// Lets LeakSanitizer, which traces threads itself, make its check. The thread stands on
    /// [`arch::code::LEAK_CHECK`], and is stopped again on return.
    fn serve_leak_check(&mut self, tid: Tid);
}

/// A stopped process, as the handshake with a GPU's driver needs it.
pub trait HostProcess: Memory {
    /// The process that was lent.
    fn pid(&self) -> Pid;

    /// Runs a function of the stopped process with integer arguments, and restores the thread that
    /// ran it. The other threads run meanwhile, since the function may wait for them. The process
    /// first runs until that thread is outside the C library's own critical sections.
    fn call(&mut self, function: u64, arguments: &[u64]) -> Result<u64>;

    /// Lets the stopped process run until `done` says so, which is asked about once a millisecond,
    /// and stops it again. Breakpoints are passed meanwhile.
    fn run_until(&mut self, done: &mut dyn FnMut(&dyn Memory) -> bool) -> Result<()>;

    /// Lets the stopped process run until any thread comes to `address`. False if none does in
    /// time.
    fn run_to(&mut self, address: u64, patience: Duration) -> Result<bool>;
}

/// Where to look for the libraries of a core file that comes from another machine.
#[derive(Debug, Clone, PartialEq, Eq, Default)]
pub struct LibrarySearch {
    /// Stands for that machine's root.
    pub sysroot: Option<std::path::PathBuf>,
    /// Hold libraries under their own names.
    pub folders: Vec<std::path::PathBuf>,
}

/// What must hold while a process is lent, so that the user misses nothing.
#[derive(Debug, Clone, Default)]
pub struct LendingTerms {
    /// The thread that makes the calls runs nothing else.
    pub keeps_place: bool,
    /// These threads stop at breakpoints outside those calls, and report them afterwards.
    pub attentive: Vec<Tid>,
}

/// Whether a function with this symbol is one of the C library's allocator. A thread that is in one
/// may hold its lock.
pub fn is_allocator(symbol: &str) -> bool {
    const NAMES: [&str; 6] = [
        "malloc",
        "calloc",
        "realloc",
        "free",
        "memalign",
        "aligned_alloc",
    ];
    let name = symbol
        .trim_start_matches("__GI_")
        .trim_start_matches("__libc_");
    NAMES.contains(&name.trim_start_matches("posix_"))
}
