//! A conditional breakpoint and a conditional watchpoint in host code, beside GDB.

use anyhow::Result;

use super::{Bench, Measurement};

/// How many times the condition is false before it holds.
const SIZES: [u32; 2] = [5_000, 50_000];

pub fn breakpoint(bench: &Bench) -> Result<Vec<Measurement>> {
    measure(bench, |size| format!("break add if amount == {size}"))
}

pub fn watchpoint(bench: &Bench) -> Result<Vec<Measurement>> {
    measure(bench, |size| format!("watch rounds if rounds == {size}"))
}

fn measure(bench: &Bench, stop_at: fn(u32) -> String) -> Result<Vec<Measurement>> {
    let program = testkit::try_built("host_loop")?.join("host_loop");
    let mut all = Vec::new();
    for size in SIZES {
        let commands = ["start", &stop_at(size), "continue", "print rounds"];
        let expected = format!("$1 = {size}\n");
        let name = format!("{size} hits");
        all.extend(bench.beside_gdb(&name, &program, &commands, &expected, 0.5)?);
    }
    Ok(all)
}
