//! Functions, lines, scopes, types and variable locations of host ELF files, cubins and PTX.
#![warn(missing_docs)]
#![allow(
    non_upper_case_globals,
    reason = "patterns name DWARF's constants, which gimli spells as the standard does"
)]

mod abi;
mod bytes;
mod call_sites;
mod captures;
mod code;
mod compiled_sources;
mod device;
mod dwarf;
mod elf;
mod expression;
mod host;
mod image;
mod lines;
mod location;
mod macros;
mod model;
mod names;
mod sliding;
mod stamps;
mod symbols;
mod types;

pub use abi::CallConvention;
pub use call_sites::{CallParameter, CallSite, CallTarget, ParameterId};
pub use compiled_sources::{CompiledSources, SourceText};
pub use device::Obstacle;
pub use dwarf::{Declared, Import, Scopes};
pub use expression::Computation;
pub use host::{DebugSearch, PreemptibleUse, use_debuginfod, uses_debuginfod};
pub use image::Image;
pub use location::*;
pub use macros::Macro;
pub use model::*;
pub use names::{Instance, bare, demangle, instances, without_signature};
pub use stamps::Stamp;
pub use types::*;

/// A whole sentence that names the file and the cause.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);
