//! The layout of the generated code that the shim is linked with.
//!
//! There is one stub for each symbol in `cuda-api`'s table, in its order, and then one for each of
//! [`OWN_STUBS`]. A stub passes on its number, which is its place among them.
//!
//! Functions of the runtime API are reached through entries, of which there is a row for each
//! version of the runtime in the process. An entry adds its row's slot to the number and goes on in
//! the stub.

/// The distance between stubs, in bytes.
pub const STUB_SIZE: u64 = 16;
/// The symbol at the first stub.
pub const STUBS_SYMBOL: &str = "shim_stubs";
/// How many versions of the CUDA runtime the shim can tell apart.
pub const VERSION_SLOTS: usize = 16;
/// The distance between entries, in bytes.
pub const ENTRY_SIZE: u64 = 10;
/// The symbol at the first entry.
pub const ENTRIES_SYMBOL: &str = "shim_entries";
/// The stub that the program is made to call as it exits.
pub const AT_EXIT: &str = "at_exit";
/// The stub that is the body of the thread that runs host functions.
pub const RUN_HOST_FUNCTIONS: &str = "run_host_functions";
/// The stub that takes a [`PoolChange`](crate::pools::PoolChange), an address and a size.
pub const CHANGE_POOL: &str = "change_pool";
/// The stubs that are no part of CUDA.
pub const OWN_STUBS: [&str; 3] = [AT_EXIT, RUN_HOST_FUNCTIONS, CHANGE_POOL];

/// The symbol of the room into which the debugger writes the code of detours.
pub const DETOURS_SYMBOL: &str = "shim_detours";
