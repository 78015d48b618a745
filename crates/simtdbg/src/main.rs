//! A debugger for CUDA programs, on a GPU or without one.

fn main() {}
