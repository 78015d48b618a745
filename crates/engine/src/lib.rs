//! Breakpoints, run control, stacks and values, for every back end.
//!
//! One thread owns the [`Engine`]. [`Engine::resume`] returns at once, and what happens then comes
//! from [`Engine::next_event`]. Everything else is asked while the program is stopped.
//!
//! The engine is a facade over parts. Each part is a struct whose fields are all that it may touch,
//! and uses only the parts before it in this list:
//!
//! - `inferior` holds the processes, with their objects, threads and devices.
//! - `code`, `stacks` and `evaluation` answer questions about them.
//! - `breakpoints` holds what the user wants to stop for, and plants it.
//! - `backends` calls a back end, and `calls` keeps the record of CUDA calls.
//! - `loading` follows the code that is loaded and unloaded.
//! - `control` starts, stops, steps and ends the program.

#![warn(missing_docs)]

mod backends;
mod breakpoints;
mod calls;
mod capturing;
mod code;
mod control;
mod declarations;
mod definitions;
mod evaluation;
mod event;
mod exceptions;
mod extension;
mod facade;
mod focus;
mod inferior;
mod loading;
mod pattern;
mod platform;
mod settings;
mod skips;
mod sources;
mod stacks;
mod staleness;

pub use arch::{Flavor, RegisterGroup};
pub use breakpoints::{
    AutostepWindow, Breakpoint, BreakpointKind, BreakpointRequest, Breakpoints, CaughtEvent,
    HostTrigger, Site, SiteKind, Spec, Trigger,
};
pub use calls::{Allocation, AllocationView, Calls, PastKernel, PastLaunch};
pub use code::{Code, CodeLocation, Instruction, Library};
pub use control::Action;
pub use debuginfo::without_signature;
pub use definitions::Definition;
pub use evaluation::state_variable_names;
pub use evaluation::{BoundExpression, Evaluator, FrameContext, host_register_names};
pub use event::*;
pub use exceptions::ExceptionStage;
pub use extension::{Extension, UserWrite};
pub use facade::Engine;
pub use focus::{Coordinates, DeviceThread, Focus, HostThread, Position};
pub use inferior::Devices;
pub use pattern::NamePattern;
pub use platform::{OpenedCore, Platform};
pub use settings::*;
pub use skips::{Skip, SkippedFiles, SkippedFunctions};
pub use sources::Sources;
pub use stacks::{
    Crash, Frame, FrameAuthor, FrameIdentity, MISSING_PYTHON_FRAMES, ReturnPoint, StackCache,
    Stacks, Toolchain,
};
pub use staleness::Staleness;
pub use target::{Arguments, Ending, ProcessId};

/// Why the engine could not do what it was asked. Its text is for the user.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// The host or a device has failed.
    #[error(transparent)]
    Target(#[from] target::Error),
    /// An expression could not be parsed or evaluated.
    #[error(transparent)]
    Expression(#[from] expr::Error),
    /// A file's debug information could not be read.
    #[error(transparent)]
    DebugInfo(#[from] debuginfo::Error),
    /// The request makes no sense now, for a reason that is given as whole sentences.
    #[error("{0}")]
    Refused(String),
}

/// The result of a request to the engine.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An [`Error::Refused`], formatted.
#[macro_export]
macro_rules! refusal {
    ($($message:tt)*) => { $crate::Error::Refused(format!($($message)*)) };
}

/// Returns a [`refusal!`].
#[macro_export]
macro_rules! refuse {
    ($($message:tt)*) => { return Err($crate::refusal!($($message)*).into()) };
}
