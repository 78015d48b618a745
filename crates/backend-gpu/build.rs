//! Builds the library that records a program's calls.

#[path = "../shim/linking.rs"]
mod linking;

use shim::recorder::{RECORDER_SYMBOL, cores, exceptions};

/// Enough for every function of the driver, and of two dozen copies of the runtime.
const PROBE_ROOM: u32 = 640 << 10;

fn main() -> linking::Result {
    let replacements = cores::REPLACEMENTS.iter().chain(&exceptions::REPLACEMENTS);
    let replacements = replacements.chain([&cores::WITHOUT_AGENT]);
    let symbols = replacements.map(|&(_, symbol)| symbol);
    let kept: Vec<_> = symbols.chain([RECORDER_SYMBOL]).collect();
    linking::build("libsimtdbg.so", "recorder/enter.s", "", PROBE_ROOM, &kept)
}
