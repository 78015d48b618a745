//! Builds the libraries that stand for the driver in a program.

// Depending on `cuda-api` here would build it, and all that it uses, a second time.
#[allow(dead_code, unused_imports, reason = "only the symbols are needed")]
#[path = "../cuda-api/src/functions/mod.rs"]
mod functions;
#[path = "../shim/linking.rs"]
mod linking;

use functions::{Api, EntryPoint, Role};
use linking::Result;
use shim::protocol::{RETURNS_TEXT, SLOT_SHIFT};
use shim::stubs::{ENTRIES_SYMBOL, OWN_STUBS, STUBS_SYMBOL, VERSION_SLOTS};
use std::fmt::Write;

fn main() -> Result {
    linking::build("libcuda.so.1", "enter.s", &stubs()?, 2048, &[])?;
    // Empty but for its name and its need of the shim, through which dlsym finds the functions.
    let mut alias = linking::linker("libcuda.so")?;
    linking::run(alias.args(["-nostdlib", "-Wl,--no-as-needed", "libcuda.so.1"]))
}

/// The assembly of the stubs and the entries, laid out as [`shim::stubs`] describes.
fn stubs() -> Result<String> {
    let mut text = format!("{STUBS_SYMBOL}:\n");
    let mut of_runtime = Vec::new();
    let mut numbers = 0..;
    for (symbol, mut number) in EntryPoint::all().zip(&mut numbers) {
        if symbol.function.role == Role::DescribeError {
            number |= RETURNS_TEXT;
        }
        if symbol.function.api == Api::Driver {
            writeln!(text, ".globl {symbol}\nstub {symbol}, {number}")?;
        } else {
            // The program has a function of this name too, and a breakpoint on it should stop once.
            writeln!(text, "stub shim_{symbol}, {number}")?;
            of_runtime.push((symbol, number));
        }
    }
    for (name, number) in OWN_STUBS.into_iter().zip(numbers) {
        writeln!(text, ".globl shim_{name}\n.hidden shim_{name}")?;
        writeln!(text, "stub shim_{name}, {number}")?;
    }
    writeln!(text, "{ENTRIES_SYMBOL}:\n.cfi_startproc")?;
    for slot in 0..VERSION_SLOTS as u64 {
        for (symbol, number) in &of_runtime {
            writeln!(text, "entry shim_{symbol}, {}", number | slot << SLOT_SHIFT)?;
        }
    }
    Ok(text + ".cfi_endproc\n")
}
