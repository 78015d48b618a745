//! One frame of a stack, which may be that of an inlined call.

use super::device::DeviceState;
use super::host::HostState;
use super::python::PythonState;
use super::{LaunchingCall, Toolchain, signatures, with_signature};
use crate::{Focus, StackEntry};
use debuginfo::{Block, Function, Image, Line, Variable, View};
use std::rc::Rc;

/// A call that has a frame of its own on the machine.
pub(crate) struct Activation {
    /// The thread that is in the call. A recorded call has only its process.
    pub thread: Focus,
    pub pc: u64,
    /// An address inside the instruction in progress: for a caller, its call.
    pub code_address: u64,
    /// Greater in a callee than in its caller, and constant while the call lasts.
    pub depth: usize,
    pub image: Option<Image>,
    /// A name that overrides the symbols', as for the shim.
    pub label: Option<String>,
    pub state: State,
}

pub(crate) enum State {
    Host(HostState),
    Device(DeviceState),
    Python(PythonState),
    /// The call has gone on since, so only its place in the code is known.
    Recorded,
    /// The call was in another run, and a capture has what was known of it.
    Captured(Box<backend::CapturedFrame>),
}

/// A frame of a stopped thread, or of the host stack that launched its kernel. It is valid until
/// the program goes on.
#[derive(Clone)]
pub struct Frame {
    /// Counts from 0 at the innermost frame.
    pub level: usize,
    /// `None` in stripped code and in Python.
    pub function: Option<Function>,
    /// For a caller, the line of its call.
    pub line: Option<Line>,
    /// The pc is in the middle of `line`, or there is no line.
    pub is_mid_line: bool,
    /// The shared library that it is in.
    pub library: Option<String>,
    /// The thread whose stack it is shown in.
    pub(crate) thread: Focus,
    /// Indexes the scopes at the activation's code address.
    pub(crate) scope: usize,
    pub(crate) view: View,
    pub(crate) signature: Option<signatures::Signature>,
    pub(crate) activation: Rc<Activation>,
    /// For a host frame with variables that launched the kernel.
    pub(crate) launching_call: Option<LaunchingCall>,
}

/// Tells a frame from the others of its thread, for as long as its call lasts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FrameIdentity {
    is_launcher: bool,
    depth: usize,
    entry: Option<u64>,
    is_inlined: bool,
    /// Nested inlined calls may share their entry.
    declaring_line: Option<u32>,
    /// Python calls may share their native frame.
    interpreter_frame: Option<u64>,
}

impl Frame {
    /// What the frame is found by again after the program has run.
    pub fn identity(&self) -> FrameIdentity {
        let function = self.function.as_ref();
        FrameIdentity {
            is_launcher: self.is_launcher(),
            depth: self.running().activation.depth,
            entry: function.map(|function| function.entry),
            is_inlined: self.is_inlined(),
            declaring_line: function.and_then(|it| Some(it.declared_at.as_ref()?.number)),
            interpreter_frame: match &self.activation.state {
                State::Python(state) => Some(state.call.get().address),
                _ => None,
            },
        }
    }

    /// For a caller, its return address.
    pub fn pc(&self) -> u64 {
        self.activation.pc
    }

    /// The thread whose stack it is shown in.
    pub fn thread(&self) -> Focus {
        self.thread
    }

    /// The name to show, if the code has one.
    pub fn name(&self) -> Option<&str> {
        self.activation.label.as_deref().or(self
            .function
            .as_ref()
            .map(|function| function.name.as_str()))
    }

    /// Whether it shares the machine's frame of its caller.
    pub fn is_inlined(&self) -> bool {
        self.function
            .as_ref()
            .is_some_and(|function| function.is_inlined)
    }

    /// Whether it stands for a call in Python code.
    pub fn is_python(&self) -> bool {
        match &self.activation.state {
            State::Captured(frame) => frame.is_python,
            state => matches!(state, State::Python(_)),
        }
    }

    /// Whether it is a host or Python frame that launched the kernel, as it was then.
    pub fn is_launcher(&self) -> bool {
        self.thread != self.activation.thread
    }

    /// Whether it has registers and variables.
    pub(crate) fn is_live(&self) -> bool {
        matches!(self.activation.state, State::Host(_) | State::Device(_))
    }

    /// The frame that has its registers and variables. For one that launched a kernel, that is in a
    /// host thread.
    pub(crate) fn running(&self) -> &Self {
        if let Some(LaunchingCall::Running(frame)) = &self.launching_call {
            frame
        } else {
            self
        }
    }

    /// Whether its variables can be read, which those of a call that has returned cannot.
    pub fn is_readable(&self) -> bool {
        self.running().is_live() || self.python_variables().is_some()
    }

    /// Why its locals cannot be shown, as whole sentences, where there is more to say than that it
    /// has no symbols.
    pub fn why_no_locals(&self) -> Option<String> {
        if let State::Captured(_) = self.activation.state {
            return Some("A capture does not hold the host's variables.".into());
        }
        let image = self
            .activation
            .image
            .as_ref()
            .filter(|_| self.lacks_device_variables());
        let toolchain =
            image.map(|image| Toolchain::of(image, self.function.as_ref(), self.line.as_ref()));
        toolchain
            .map(|it| it.lack_of_variables().into())
            .or_else(|| self.launching_call.as_ref()?.why_unknown())
    }

    /// Whether it is the outermost frame of a device thread.
    pub fn is_kernel(&self) -> bool {
        matches!(self.activation.state, State::Device(_))
            && self.activation.depth == 1
            && !self.is_inlined()
    }

    /// Whether it is Linux's return path from a signal handler.
    pub fn is_signal_trampoline(&self) -> bool {
        matches!(&self.activation.state, State::Host(host) if host.is_signal_frame)
    }

    /// Whether its function has jumped to the next one in, and so has left the machine's stack.
    pub fn is_tail_call(&self) -> bool {
        matches!(&self.activation.state, State::Host(host) if host.tail_caller.is_some())
    }

    /// The canonical frame address of a host frame.
    pub fn cfa(&self) -> Option<u64> {
        match &self.activation.state {
            State::Host(host) => host.cfa,
            _ => None,
        }
    }

    /// The parameters, then the locals from the innermost block outwards.
    pub fn variables(&self) -> Vec<Variable> {
        if let Some(variables) = self.python_variables() {
            // Python's own, such as `__builtins__`, can still be printed by name.
            let is_special = |name: &str| name.starts_with("__") && name.ends_with("__");
            return variables
                .iter()
                .filter(|it| !is_special(&it.name))
                .cloned()
                .collect();
        }
        if let Some(call @ LaunchingCall::Running(_)) = &self.launching_call {
            return call.variables(self);
        }
        let Activation {
            image,
            code_address,
            ..
        } = &*self.activation;
        let variables = image
            .as_ref()
            .filter(|_| self.is_live())
            .map(|image| image.variables_at(*code_address, self.scope, self.view));
        let mut variables = with_signature(variables.unwrap_or_default(), self.signature.as_ref());
        if let Some(function) = &self.function {
            variables.extend(function.captures(&variables));
        }
        variables
    }

    /// Its [`Self::variables`] by block, from the innermost to the function's body.
    pub fn blocks(&self) -> Vec<Block> {
        let (Some(image), Some(function)) = (&self.activation.image, self.function.clone()) else {
            return Vec::new();
        };
        let address = self.activation.code_address;
        image.blocks_at(address, self.scope, function, self.variables())
    }

    /// Whether the debug information describes its variables.
    pub fn has_variables(&self) -> bool {
        self.is_readable()
            && self
                .function
                .as_ref()
                .is_some_and(|function| function.ty.is_some())
            || self.python_variables().is_some()
            || !self.variables().is_empty()
    }

    /// Whether it is C++ device code that was built with line information only.
    pub fn lacks_device_variables(&self) -> bool {
        self.activation
            .image
            .as_ref()
            .is_some_and(|image| image.is_device() && !image.has_variables())
            && self.line.as_ref().is_none_or(|line| !line.file.is_ptx)
    }

    /// What is kept of it once the program has gone on.
    pub fn entry(&self) -> StackEntry {
        StackEntry {
            function: self.name().map(String::from),
            line: self.line.clone(),
            library: self.library.clone(),
            address: self
                .activation
                .image
                .as_ref()
                .filter(|_| self.name().is_none())
                .map(|image| self.pc().wrapping_sub(image.bias())),
            is_python: self.is_python(),
            author: self.author(),
        }
    }
}

/// Whether a line is in one of the functions without source, such as those of libm, that nvcc adds
/// to C++ code.
pub(crate) fn is_compiler_helper(image: &Image, line: &Line, view: View) -> bool {
    view == View::Source && line.file.is_ptx && image.has_lines()
}
