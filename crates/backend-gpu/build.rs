//! Builds the library that records a program's calls.

#[path = "../shim/linking.rs"]
mod linking;

use shim::recorder::RECORDER_SYMBOL;
use shim::recorder::cores::REPLACEMENTS;

/// Enough for every function of the driver, and of two dozen copies of the runtime.
const PROBE_ROOM: u32 = 640 << 10;

fn main() -> linking::Result {
    let replacements = REPLACEMENTS.map(|(_, symbol)| symbol);
    let kept = [&replacements[..], &[RECORDER_SYMBOL]].concat();
    linking::build("libsimtdbg.so", "recorder/enter.s", "", PROBE_ROOM, &kept)
}
