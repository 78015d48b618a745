//! Stacks: the frames of a host or device thread, inlined ones included.

mod author;
mod cache;
mod call_sites;
mod crash;
mod device;
mod frame;
mod host;
mod launching;
mod python;
mod recorded;
mod register_history;
mod returning;
mod signatures;
mod toolchain;
mod triton;

pub use author::FrameAuthor;
pub use cache::StackCache;
pub(crate) use call_sites::CallSites;
pub use crash::Crash;
pub(crate) use device::DeviceFrame;
pub(crate) use frame::{Activation, State, is_compiler_helper};
pub use frame::{Frame, FrameIdentity};
pub(crate) use host::HostUnwinder;
pub(crate) use launching::LaunchingCall;
pub use python::MISSING_PYTHON_FRAMES;
pub(crate) use python::find_interpreter;
pub(crate) use recorded::{Recorded, Recordings};
pub(crate) use register_history::RegisterHistory;
pub use returning::ReturnPoint;
pub(crate) use signatures::{Signatures, with_signature};
pub use toolchain::Toolchain;

use crate::inferior::Inferior;
use crate::{Code, DeviceThread, Focus, HostThread, Result, Settings, Sources, refusal};
use backend::StackTop;
use std::rc::Rc;
use target::{ProcessId, cancellation};

/// Stops the unwinding of a damaged stack.
const MAX_FRAMES: usize = 1 << 20;

/// A shorter stack is never cancelled, since a caller that finds no frame looks names up elsewhere.
const FRAMES_BETWEEN_CHECKS: usize = 256;

/// Unwinds stopped threads, and names the frames of recorded stacks.
#[derive(Clone, Copy)]
pub struct Stacks<'a> {
    pub(crate) inferior: &'a Inferior,
    pub(crate) settings: &'a Settings,
    /// The names of a kernel's parameters may have to be read from its source.
    pub(crate) sources: &'a Sources,
}

pub(crate) fn no_stack() -> crate::Error {
    refusal!("No stack.")
}

impl<'a> Stacks<'a> {
    pub(crate) fn code(self, process: impl Into<Option<ProcessId>>) -> Code<'a> {
        Code {
            inferior: self.inferior,
            settings: self.settings,
            process: process.into(),
        }
    }

    /// The innermost frames of a stopped thread, at most `limit` of them. Below a kernel come the
    /// host frames that launched it.
    pub fn frames(self, thread: Focus, limit: usize) -> Result<Vec<Frame>> {
        let frames: Box<dyn Iterator<Item = Frame>> = match thread {
            Focus::Host(host) => {
                let activations = self.host_activations(host, true)?;
                Box::new(self.expand(CallSites::new(self, thread).with_tail_calls(activations)))
            }
            Focus::Device(device) => {
                let launchers =
                    std::iter::once_with(move || self.launcher_frames(device)).flatten();
                Box::new(self.own_frames(thread)?.chain(launchers))
            }
            Focus::Process(_) => return Err(no_stack()),
        };
        let mut found = Vec::new();
        for (level, frame) in frames.take(limit).enumerate() {
            if level % FRAMES_BETWEEN_CHECKS == FRAMES_BETWEEN_CHECKS - 1 {
                cancellation::check()?;
            }
            found.push(Frame {
                level,
                thread,
                ..frame
            });
        }
        Ok(found)
    }

    /// The frame at `level`, or the outermost one if the stack is not that deep.
    pub fn frame(self, thread: Focus, level: usize) -> Result<Frame> {
        self.frames(thread, level + 1)?.pop().ok_or_else(no_stack)
    }

    /// The stack that launched a thread's kernel, from the user's own code outwards.
    fn launcher_frames(self, thread: DeviceThread) -> Vec<Frame> {
        let Some(launch) = self.launch_of(thread.process, thread.launch()) else {
            return Vec::new();
        };
        let all = self.expand(launch.stack.activations.iter().cloned());
        let mut frames: Vec<_> = all
            .skip_while(|frame| frame.author() == FrameAuthor::Cuda)
            .collect();
        launching::follow_calls(self, thread.process, &launch, &mut frames);
        frames
    }

    /// A thread's own native frames, without those that launched its kernel. Their levels are not
    /// counted.
    pub(crate) fn own_frames(self, thread: Focus) -> Result<impl Iterator<Item = Frame> + 'a> {
        Ok(self.expand(self.activations(thread)?.map(Rc::new)))
    }

    /// A thread's native calls, each unwound when it is asked for.
    pub(crate) fn activations(
        self,
        thread: Focus,
    ) -> Result<Box<dyn Iterator<Item = Activation> + 'a>> {
        match thread {
            Focus::Host(thread) => self.host_activations(thread, false),
            Focus::Device(thread) => Ok(Box::new(device::activations(self.inferior, thread)?)),
            Focus::Process(_) => Err(no_stack()),
        }
    }

    fn host_activations(
        self,
        thread: HostThread,
        with_python: bool,
    ) -> Result<Box<dyn Iterator<Item = Activation> + 'a>> {
        let host = self.inferior.read_host();
        let top = StackTop::live(thread.tid, host.registers(thread.tid)?);
        let unwinder = HostUnwinder {
            pid: thread.pid,
            code: &self.inferior.process(thread.pid)?.code,
            settings: self.settings,
        };
        let python_calls = with_python.then(|| unwinder.python_calls(&*host, thread.tid));
        // The host is borrowed for one frame at a time, since a caller may change a register
        // between two.
        let mut walk = unwinder.walk(Focus::Host(thread), top);
        let native = std::iter::from_fn(move || walk.next(&*self.inferior.read_host()));
        Ok(match python_calls {
            Some(calls) => Box::new(unwinder.with_python(calls, native)),
            None => Box::new(native),
        })
    }

    /// Turns calls into frames, as far as `main`.
    fn expand<I: Iterator<Item = Rc<Activation>>>(
        self,
        activations: I,
    ) -> impl Iterator<Item = Frame> + use<'a, I> {
        let mut frames = activations
            .flat_map(move |activation| self.frames_of(activation))
            .take(MAX_FRAMES);
        let mut is_past_start = false;
        std::iter::from_fn(move || {
            let frame = if is_past_start { None } else { frames.next() }?;
            let is_last = !frame.is_python() && frame.name() == Some("main");
            is_past_start = is_last && !self.settings.backtrace_past_main;
            Some(frame)
        })
    }

    /// The frames of the functions that are inlined into each other in one call, innermost first.
    fn frames_of(self, activation: Rc<Activation>) -> Vec<Frame> {
        let view = self.settings.view;
        let address = activation.code_address;
        let image = activation.image.as_ref();
        let scopes = image.map_or(Vec::new(), |image| image.scopes_at(address, view));
        let row = image.and_then(|image| image.line_at(address, view));
        let mut frame = Frame {
            level: 0,
            function: None,
            is_mid_line: row
                .as_ref()
                .is_none_or(|row| row.range.start != activation.pc)
                || address != activation.pc,
            line: row.map(|row| row.line),
            library: image.and_then(|_| self.library_at(activation.thread.process(), address)),
            thread: activation.thread,
            scope: 0,
            view,
            signature: None,
            activation: activation.clone(),
            launching_call: None,
        };
        if let State::Python(state) = &activation.state {
            self.read_python_variables(activation.thread, state);
            frame.line = Some(state.line.clone());
            frame.is_mid_line = false;
        }
        if let State::Captured(captured) = &activation.state {
            frame.line = captured.line.clone();
            frame.library = captured.library.clone();
            frame.is_mid_line = false;
        }
        frame.is_mid_line &= !scopes
            .iter()
            .any(|scope| scope.function.ty.is_some() && scope.function.after_prologue == address);
        if scopes.is_empty() {
            return vec![frame];
        }
        let skipped = self.skipped_inlines_at(address).min(scopes.len() - 1);
        let mut frames = Vec::new();
        for (index, scope) in scopes.into_iter().enumerate() {
            if index >= skipped {
                let signature = image.and_then(|image| {
                    self.signature(
                        Some(activation.thread.process()),
                        image,
                        &scope.function,
                        view,
                    )
                });
                frames.push(Frame {
                    function: Some(scope.function),
                    scope: index,
                    signature,
                    ..frame.clone()
                });
            }
            frame.line = scope.called_at;
            frame.is_mid_line = false;
        }
        frames
    }

    /// How many inlined calls begin at `address` that the user has not stepped into.
    pub(crate) fn skipped_inlines_at(self, address: u64) -> usize {
        self.inferior
            .run
            .skipped_inlines
            .filter(|skipped| skipped.pc == address)
            .map_or(0, |skipped| skipped.count)
    }

    fn library_at(self, process: ProcessId, address: u64) -> Option<String> {
        let code = &self.inferior.process(process).ok()?.code;
        let object = code.object_at(address)?;
        let is_executable = code.objects.first()?.loaded == object.loaded;
        (!is_executable).then(|| object.loaded.name.display().to_string())
    }
}
