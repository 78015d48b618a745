//! Small kernels with known results, and the emulator as a debugger sees it.

mod arithmetic;
mod control_flow;
mod cuda;
mod debugging;
mod harness;
mod memory;
