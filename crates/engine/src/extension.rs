//! What the user's scripts add to the engine, and what they ask of it.

use crate::{Code, Evaluator, Focus, FrameContext, Notice, Result, Stacks};
use debuginfo::Image;
use std::sync::atomic::AtomicBool;

/// The user's scripts, which the engine calls from expressions and from breakpoints.
pub trait Extension {
    /// Its printers, methods and functions, as they are called from `context`.
    fn scripts<'a>(&'a self, context: &'a FrameContext<'a>) -> Box<dyn expr::Scripts + 'a>;

    /// Whether a script decides if this breakpoint stops.
    fn judges(&self, breakpoint: u32) -> bool;

    /// Whether a breakpoint that it [judges](Self::judges) stops the thread of `context`.
    fn should_stop(&self, breakpoint: &crate::Breakpoint, context: &FrameContext) -> Result<bool>;

    /// Takes note that a command or a script has changed the program.
    fn note_write(&self, write: UserWrite);

    /// The oldest of what scripts have printed where they had no console.
    fn take_notice(&self) -> Option<Notice>;
}

/// What a command or a script has changed in the program.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum UserWrite {
    /// Bytes in any address space.
    Memory {
        /// That of the first.
        address: u64,
        /// How many they are.
        length: usize,
    },
    /// A register of the host or of a device thread.
    Register,
}

impl<'a> FrameContext<'a> {
    pub(crate) fn note_write(&self, write: UserWrite) {
        if let Some(extension) = &self.evaluator.stacks.settings.extension {
            extension.note_write(write);
        }
    }

    /// Makes the contexts of other frames.
    pub fn evaluator(&self) -> Evaluator<'a> {
        self.evaluator
    }
}

impl<'a> Evaluator<'a> {
    /// Unwinds the threads that it evaluates in.
    pub fn stacks(self) -> Stacks<'a> {
        self.stacks
    }

    /// The code of a thread's process, or with `None` of the program's file.
    pub fn code(self, thread: Option<Focus>) -> Code<'a> {
        self.stacks.code(thread.map(|thread| thread.process()))
    }

    /// The devices of a thread's process.
    pub fn devices(self, thread: Option<Focus>) -> &'a crate::Devices {
        let process = thread.map(|thread| thread.process());
        self.inferior().devices(process)
    }

    /// The live threads of all processes, oldest first.
    pub fn host_threads(self) -> &'a [crate::HostThread] {
        self.inferior().run.threads.all()
    }

    /// The flag that Ctrl-C raises.
    pub fn interrupt_flag(self) -> &'static AtomicBool {
        self.inferior().interrupt
    }
}

impl<'a> Code<'a> {
    /// The executable and its shared libraries, in the loader's order.
    pub fn host_images(self) -> Vec<&'a Image> {
        let images = self.images().into_iter();
        images.filter(|image| !image.is_device()).collect()
    }
}
