//! x86-64, with the System V calling convention.

mod arguments;
mod calls;
mod classify;
pub mod code;
pub mod core_notes;
mod detour;
pub mod elf;
mod emulate;
mod instruction;
mod names;
mod registers;
pub mod signal_frame;
mod system_call_groups;
pub mod system_calls;
mod thread;
pub mod thread_locals;
pub mod watchpoints;
mod wide_vectors;
mod x87_tags;

pub use arguments::reliable_argument_size;
pub use calls::*;
pub use classify::{MAX_SIZE_IN_REGISTERS, ValuePassing};
pub use detour::{detour, probe};
pub use instruction::*;
pub use names::*;
pub use registers::*;
pub use thread::*;
