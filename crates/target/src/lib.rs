//! The traits and plain types where back ends meet the engine.

#![warn(missing_docs)]

mod authors;
pub mod cancellation;
mod checks;
mod coordinates;
mod device;
mod history;
mod host;
mod ledger;
mod memory;
mod pages;
mod predicate;
mod register;
pub mod signals;
mod text;
mod watchpoints;

pub use arch::HostRegisters;
pub use authors::{FileAuthor, is_system_path};
pub use checks::*;
pub use coordinates::*;
pub use device::*;
pub use history::*;
pub use host::*;
pub use ledger::*;
pub use memory::*;
pub use pages::Pages;
pub use predicate::*;
pub use register::*;
pub use text::without_controls;
pub use watchpoints::*;

/// Why a device or the host could not do what was asked.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, serde::Serialize, serde::Deserialize)]
pub enum Error {
    /// Nothing is mapped at this address.
    #[error("Cannot access memory at address {0:#x}")]
    Inaccessible(u64),
    /// A GPU's driver cannot reach it, and says that it is the host's: the process itself has to be
    /// asked.
    #[error("Cannot access memory at address {0:#x}")]
    InSystemMemory(u64),
    /// A whole sentence for the user, with the way out if there is one.
    #[error("{0}")]
    Failed(String),
    /// The process had memory at this address, and its core file leaves it out.
    #[error("The memory at address {0:#x} is not in the core file.")]
    NotInCore(u64),
    /// A saved launch had memory at this address, and its capture leaves it out.
    #[error("The memory at address {0:#x} is not in the capture.")]
    NotCaptured(u64),
}

/// The result of a request to a device or the host.
pub type Result<T, E = Error> = std::result::Result<T, E>;
