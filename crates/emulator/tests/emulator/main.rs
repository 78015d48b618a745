//! Small kernels with known results, and the emulator as a debugger sees it.

mod arithmetic;
mod borrowing;
mod checks;
mod control_flow;
mod cuda;
mod debugging;
mod fast_paths;
mod harness;
mod history;
mod memory;
mod panics;
mod session;
mod watches;
