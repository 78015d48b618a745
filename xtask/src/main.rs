//! Tasks for working on simtdbg.

fn main() {}
