//! What the runtime tells the debugger.

use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use std::collections::VecDeque;
use std::sync::mpsc;
use std::task::Waker;
use target::{HostRegisters, Tid};

/// Something for the user to know. The call that caused it returns only when the notice is dropped, so the caller's
/// stack can be unwound meanwhile, and our words come before the program's.
pub struct Notice {
    pub kind: NoticeKind,
    pub call: String,
    pub tid: Tid,
    /// As they will be when the call returns: the pc, the stack pointer and the callee-saved registers.
    pub caller: HostRegisters,
    _hold: mpsc::Sender<()>,
}

#[derive(Debug, Clone)]
pub enum NoticeKind {
    /// The program's first CUDA call, not counting the registrations that nvcc generates.
    FirstCall,
    /// A call failed with this error, by name. "Not ready" is no failure.
    Failed { error: &'static str },
    /// A whole sentence with the way out: a function that we lack, code without PTX, a syntax error. Each is given once.
    Warning(String),
}

pub struct Notices {
    waker: Waker,
    /// `None` once nobody listens.
    queue: Mutex<Option<VecDeque<Notice>>>,
    warnings: Mutex<FxHashSet<String>>,
}

impl Notices {
    pub fn new(waker: Waker) -> Self {
        Self { waker, queue: Mutex::new(Some(VecDeque::new())), warnings: Mutex::default() }
    }

    /// Returns when the debugger has dropped the notice.
    pub fn give(&self, kind: NoticeKind, call: &str, tid: Tid, caller: HostRegisters) {
        if matches!(&kind, NoticeKind::Warning(text) if !self.warnings.lock().insert(text.clone())) {
            return;
        }
        let (hold, released) = mpsc::channel();
        match &mut *self.queue.lock() {
            Some(queue) => queue.push_back(Notice { kind, call: call.into(), tid, caller, _hold: hold }),
            None => return,
        }
        self.waker.wake_by_ref();
        let _ = released.recv();
    }

    pub fn next(&self) -> Option<Notice> {
        self.queue.lock().as_mut()?.pop_front()
    }

    pub fn close(&self) {
        *self.queue.lock() = None;
    }
}
