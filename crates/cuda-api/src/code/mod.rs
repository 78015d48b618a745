//! CUDA in a host program's x86-64 code: where a stripped runtime's functions are, which version
//! it has, and which paths lead past a wait for the device.

mod object;
mod recover;
mod version;
mod waits;

pub use recover::recover_runtime;
pub use version::runtime_version;
pub use waits::{Goal, Paths, Waits};
