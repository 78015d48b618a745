//! A saved launch, which the manual calls a capture: gathering it, and its file.
//!
//! - `index` is all that a file holds apart from memory, and `format` is the file around it.
//! - `gather` finds the memory that a launch can reach, and a [`Draft`] holds it until it is saved.
//! - `saver` is what a back end uses for `simtdbg capture` and for the prompt's `capture`.
//! - A [`Capture`] is an open file, which lends its memory to the emulator.

#![warn(missing_docs)]

mod draft;
mod format;
mod gather;
mod index;
mod ranges;
mod reader;
mod saver;

pub use draft::Draft;
pub use format::is_capture;
pub use index::ResultSource;
pub use reader::Capture;
pub use saver::{ContextRequests, PendingCapture, Saver, save_running};

/// The most bytes of memory in a capture, before compression. Its results may take as many again.
pub const MAX_MEMORY: u64 = 8 << 30;
