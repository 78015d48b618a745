//! Decodes any bytes as a DWARF expression, and runs it.
#![no_main]

use debuginfo::{FrameState, Location};
use target::{Address, Bytes, Register, Result};

/// Every register and every address holds something.
struct Frame;

impl FrameState for Frame {
    fn register(&self, _: Register) -> Result<Bytes> {
        Ok(Bytes::known(i64::MIN.to_le_bytes().to_vec()))
    }

    fn read(&self, address: Address, size: usize) -> Result<Bytes> {
        Ok(Bytes::known(vec![address.offset as u8; size]))
    }

    fn cfa(&self) -> Option<u64> {
        Some(u64::MAX)
    }
}

libfuzzer_sys::fuzz_target!(|code: &[u8]| {
    let _ = Location::of_host_expression(code).resolve(&Frame);
});
