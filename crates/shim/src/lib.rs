//! A tiny library that is loaded into the program. For the emulator it [`forward`]s CUDA calls, and
//! on a GPU it is the [`recorder`]. Both report what the program's own [`pools`] hand out.
//!
//! The build script of each back end compiles this crate on its own, and links the part that it
//! needs. The back ends also depend on it in the ordinary way, for the layouts that they share.

#![no_std]
#![warn(missing_docs)]

pub mod forward;
pub mod pools;
pub mod protocol;
pub mod recorder;
pub mod stubs;
mod system;

pub use system::nanoseconds;

#[cfg(loadable)]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    system::abort()
}
