//! What the engine tells a front end.

use crate::{Ending, HostThread};
use debuginfo::Line;
use std::path::PathBuf;
use target::{Exception, Pid};

#[derive(Debug, Clone)]
pub enum Event {
    /// Everything is stopped, and the focus is on the thread concerned.
    Stopped(Stop),
    /// The program and all its children are gone. There is no `pid` for a kernel that ran alone.
    Ended {
        pid: Option<Pid>,
        ending: Ending,
    },
    Notice(Notice),
}

#[derive(Debug, Clone)]
pub struct Stop {
    pub reason: StopReason,
    pub focus_changed: bool,
}

#[derive(Debug, Clone)]
pub enum StopReason {
    /// Never empty.
    Breakpoints(Vec<Hit>),
    /// A step ended; `in_new_frame` if in another function or call than it began in.
    Stepped {
        in_new_frame: bool,
    },
    Finished {
        value: Option<expr::Value>,
    },
    /// At the location that the thread was run to, or in the caller of the frame that never got there.
    Arrived,
    /// The device thread that was being stepped has exited, and the focus is on another.
    ThreadExited,
    Signal(i32),
    Exception(Exception),
    /// A `brkpt` that is compiled into a kernel.
    DeviceTrap,
    KernelLaunched,
    Attached,
    /// We could not go on, and a warning has said why.
    Failure,
}

/// A breakpoint as it was when it stopped the program. A temporary one is gone by now.
#[derive(Debug, Clone)]
pub struct Hit {
    pub number: u32,
    pub is_temporary: bool,
    pub commands: Vec<String>,
}

#[derive(Debug, Clone)]
pub enum Notice {
    /// Kernels run on the emulator, for this reason.
    Emulating(String),
    Warning(String),
    /// The text of a `dprintf`.
    Printed(String),
    ThreadStarted(HostThread),
    ThreadExited(HostThread),
    /// A signal that is reported but does not stop the program.
    Signal(HostThread, i32),
    Executed(Pid, PathBuf),
    /// The first time that a CUDA call fails in this way at this place, and at the end if it did so again.
    CallFailed(FailedCall),
}

#[derive(Debug, Clone)]
pub struct FailedCall {
    pub call: String,
    pub error: String,
    pub caller: Caller,
    pub count: u64,
}

/// The nearest frame of the user's own below a CUDA call.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Default)]
pub struct Caller {
    pub function: Option<String>,
    pub line: Option<Line>,
    pub library: Option<String>,
}
