//! What the engine tells a front end.

use crate::{Allocation, Ending, Focus, FrameAuthor, HostThread};
use debuginfo::Line;
use std::collections::VecDeque;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;
use target::{Access, Dim3, Exception, FindingKind, Pid, ProcessId};

/// Something that has happened to the program.
#[derive(Debug, Clone)]
pub enum Event {
    /// Everything is stopped, and the focus is on the thread concerned.
    Stopped(Stop),
    /// The program and all its children are gone.
    Ended {
        /// The first process. There is none for a kernel that ran alone.
        pid: Option<Pid>,
        /// How the first process ended.
        ending: Ending,
    },
    /// Something to tell the user, for which the program does not stop.
    Notice(Notice),
}

/// A stop of the whole program.
#[derive(Debug, Clone)]
pub struct Stop {
    /// What it stopped for.
    pub reason: StopReason,
    /// The thread that it stopped in, which now has the focus.
    pub focus: Focus,
    /// The focus was on another thread before.
    pub focus_changed: bool,
    /// A step was under way, which this stop has ended or cut short.
    pub interrupts_step: bool,
    /// What the frame that was being finished has just returned, if that can be read. The reason
    /// may be a breakpoint that stands where it returns to.
    pub result: Option<Box<expr::Value>>,
}

/// What a program has stopped for.
#[derive(Debug, Clone)]
pub enum StopReason {
    /// One or more breakpoints or catchpoints.
    Breakpoints(Vec<Hit>),
    /// A step has ended.
    Stepped {
        /// It ended in another function or call than it began in.
        in_new_frame: bool,
    },
    /// The frame that was being finished has returned.
    Finished,
    /// The thread is at the location that it was run to, or in the caller of the frame that never
    /// got there.
    Arrived,
    /// The device thread that was being stepped has exited, and the focus is on another.
    ThreadExited,
    /// A host thread has received this signal. An interruption counts as `SIGINT`.
    Signal(i32),
    /// A device thread has faulted.
    Exception(Exception),
    /// A `brkpt` that is compiled into a kernel.
    DeviceTrap,
    /// A kernel has begun, and [`Settings::break_on_launch`](crate::Settings) is set.
    KernelLaunched,
    /// A CUDA call is about to return an error.
    CallFailed {
        /// The catchpoints that asked for the stop, if it was not a setting.
        hits: Vec<Hit>,
        /// The call and its error.
        failure: Box<FailedCall>,
    },
    /// A check has found a bug.
    Finding {
        /// The catchpoints that asked for the stop, if it was not a setting.
        hits: Vec<Hit>,
        /// The bug.
        finding: Box<Finding>,
    },
    /// A watched value has been accessed.
    Watched(Box<WatchedAccess>),
    /// Going backwards has come to the start of the launch or the thread.
    HistoryBegins,
    /// A running process has been attached to, or a core file opened.
    Attached,
    /// The engine could not go on, and a warning has said why.
    Failure,
}

impl StopReason {
    /// Whether the stop is apt to be in a library or a toolkit header, below the frame that the
    /// user cares about.
    pub(crate) fn is_inside_cuda(&self) -> bool {
        matches!(
            self,
            Self::Exception(_) | Self::Finding { .. } | Self::CallFailed { .. }
        ) || self.hits().iter().any(|hit| hit.call.is_some())
    }

    /// Whether the thread has gone as far as it was asked to.
    pub fn ends_step(&self) -> bool {
        matches!(self, Self::Stepped { .. } | Self::Finished | Self::Arrived)
    }

    /// The breakpoints, catchpoints and watchpoints that asked for the stop.
    pub fn hits(&self) -> &[Hit] {
        match self {
            Self::Breakpoints(hits)
            | Self::CallFailed { hits, .. }
            | Self::Finding { hits, .. } => hits,
            Self::Watched(access) => std::slice::from_ref(&access.hit),
            _ => &[],
        }
    }
}

/// A breakpoint as it was when it stopped the program. A temporary one is gone by now.
#[derive(Debug, Clone)]
pub struct Hit {
    /// The breakpoint's number.
    pub number: u32,
    /// It has deleted itself.
    pub is_temporary: bool,
    /// The commands for the front end to run.
    pub commands: Vec<String>,
    /// The call that a catchpoint on calls or launches has caught.
    pub call: Option<CaughtCall>,
    /// What any other catchpoint on the host has caught.
    pub event: Option<crate::CaughtEvent>,
}

/// An access that a watchpoint has stopped for.
#[derive(Debug, Clone)]
pub struct WatchedAccess {
    /// The watchpoint.
    pub hit: Hit,
    /// The accesses that it watches for.
    pub access: Access,
    /// The value before, if it has changed.
    pub old: Option<expr::Value>,
    /// The value now.
    pub new: expr::Value,
    /// Where the access was made, if that is known.
    pub line: Option<Line>,
}

/// A CUDA call at its first instruction.
#[derive(Debug, Clone)]
pub struct CaughtCall {
    /// The function, as the program's source names it.
    pub name: String,
    /// The name and the value of each argument, for the common calls.
    pub arguments: Vec<(&'static str, String)>,
}

/// Something to tell the user while the program goes on.
#[derive(Debug, Clone)]
pub enum Notice {
    /// Kernels run on the emulator, for this reason.
    Emulating(String),
    /// Whole sentences.
    Warning(String),
    /// The text of a `dprintf`.
    Printed(String),
    /// A process has one more thread.
    ThreadStarted(HostThread),
    /// A thread has ended, and its process goes on.
    ThreadExited(HostThread),
    /// A signal that is reported but does not stop the program.
    Signal(HostThread, i32),
    /// The first process has called exec, with this program.
    Executed(Pid, PathBuf),
    /// The first time that a CUDA call fails in this way at this place, and at the end if it did so
    /// again.
    CallFailed(Box<FailedCall>),
    /// A call that [`Settings::traced_calls`](crate::Settings) asks for has returned.
    Call(TracedCall),
    /// A finding that does not stop the program. It comes again, with the same process and id, when
    /// its count has grown.
    Finding(Box<Finding>),
}

/// A CUDA call that has been timed.
#[derive(Debug, Clone)]
pub struct TracedCall {
    /// The function, as the program's source names it.
    pub name: String,
    /// The thread that made the call.
    pub thread: HostThread,
    /// Equal stacks in a process are one `Rc`.
    pub stack: Stack,
    /// From the start of the run.
    pub start: Duration,
    /// Until it returned, or until its process ended.
    pub duration: Duration,
}

/// A stack that is kept after its calls have returned, innermost frame first.
pub type Stack = Rc<[StackEntry]>;

/// What is kept of a frame.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct StackEntry {
    /// The demangled name, unless the code is stripped.
    pub function: Option<String>,
    /// For a caller, the line of its call.
    pub line: Option<Line>,
    /// The shared library that it is in.
    pub library: Option<String>,
    /// For code without a name, the address in its file, which is all that tells such frames apart.
    pub address: Option<u64>,
    /// It is a frame of Python's.
    pub is_python: bool,
    /// Who wrote its code.
    pub author: FrameAuthor,
}

/// A bug that a check has found, with the stacks that explain it.
#[derive(Debug, Clone)]
pub struct Finding {
    /// The process that has the bug.
    pub process: ProcessId,
    /// Unique within the process. `None` for what host code did, which is reported each time.
    pub id: Option<u32>,
    /// The kind of bug.
    pub kind: FindingKind,
    /// What happened, as a clause.
    pub summary: String,
    /// How many times it has happened.
    pub count: u64,
    /// The device thread at fault.
    pub witness: Option<ThreadWitness>,
    /// The thread that the witness is in conflict with.
    pub other: Option<ThreadWitness>,
    /// Where the kernel was launched or, with no `witness`, the call at fault.
    pub host_stack: Option<Stack>,
    /// The global memory concerned.
    pub allocation: Option<Allocation>,
    /// The name and the size of the variable concerned.
    pub variable: Option<(String, u64)>,
}

/// A device thread at the moment of its part in a [`Finding`].
#[derive(Debug, Clone)]
pub struct ThreadWitness {
    /// Its `blockIdx`.
    pub block: Dim3,
    /// Its `threadIdx`.
    pub thread: Dim3,
    /// What it did: "write", "read", "wait".
    pub action: String,
    /// Where it did so.
    pub stack: Stack,
}

/// A CUDA call that has returned an error.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FailedCall {
    /// The function's name.
    pub call: String,
    /// The error's name.
    pub error: String,
    /// The nearest native frame of the user's own, without its address.
    pub caller: Option<StackEntry>,
    /// The Python line that led to the call.
    pub python: Option<Line>,
    /// How many times it has failed so.
    pub count: u64,
}

/// A stop that some part has decided on, for run control to make.
pub(crate) struct PendingStop {
    pub thread: Focus,
    pub reason: StopReason,
    pub skipped_inlines: Option<SkippedInlines>,
}

impl PendingStop {
    pub fn new(thread: Focus, reason: StopReason) -> Self {
        Self {
            thread,
            reason,
            skipped_inlines: None,
        }
    }
}

/// Inlined calls that begin at a pc, and that stacks leave out until the user steps into them.
#[derive(Clone, Copy)]
pub(crate) struct SkippedInlines {
    pub pc: u64,
    pub count: usize,
}

/// The events that the front end has not fetched yet.
#[derive(Default)]
pub(crate) struct Events(VecDeque<Event>);

impl Events {
    pub fn push(&mut self, event: Event) {
        self.0.push_back(event);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn pop(&mut self) -> Option<Event> {
        self.0.pop_front()
    }

    pub fn notify(&mut self, notice: Notice) {
        self.push(Event::Notice(notice));
    }

    pub fn warn(&mut self, message: impl ToString) {
        self.notify(Notice::Warning(message.to_string()));
    }
}
