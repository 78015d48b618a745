//! What simtdbg knows of CUDA's host APIs: one table of their functions, one of their errors, the
//! arguments of a call, and where the functions are in stripped code.

#![warn(missing_docs)]

mod call;
mod code;
mod errors;
mod functions;
mod libraries;
mod names;

pub use call::{ArgumentValue, DecodedCall, LaunchArguments};
pub use code::{Goal, Paths, Waits, recover_runtime, runtime_version};
pub use errors::{Error, Refusal};
pub use functions::{Api, EntryPoint, Function, Parameter, Role, canonical};
pub use libraries::{is_driver_library, is_runtime_internal, is_runtime_library};
pub use names::{is_public, matches, matches_any, variants};
