//! The x87's tag word, which has two bits for each register. FXSAVE keeps only whether each is in
//! use, so the rest follows from what the register holds.

use super::registers::{FSTAT, FTAG, ST0};
use crate::VectorRegisters;

const VALID: u16 = 0;
const ZERO: u16 = 1;
const SPECIAL: u16 = 2;
const EMPTY: u16 = 3;

impl VectorRegisters {
    pub(super) fn tag_word(&self) -> Option<u16> {
        let in_use = self.get(FTAG)?[0];
        // Tags go by physical register, and the status word says which of those is st0.
        let top = u16::from(self.get(FSTAT)?[1] >> 3 & 7);
        let tag = |physical: u16| match in_use >> physical & 1 {
            0 => Some(EMPTY),
            _ => tag_of(self.get(ST0 + (physical + 8 - top) % 8)?),
        };
        (0..8).map(|it| Some(tag(it)? << (2 * it))).sum()
    }
}

/// What FXSAVE keeps of a tag word.
pub(super) fn abridged(word: u16) -> u8 {
    let in_use = (0..8).filter(|physical| word >> (2 * physical) & 3 != EMPTY);
    in_use.map(|physical| 1 << physical).sum()
}

fn tag_of(register: &[u8]) -> Option<u16> {
    let significand = u64::from_le_bytes(*register.first_chunk()?);
    let exponent = u16::from_le_bytes(*register.last_chunk()?) & 0x7fff;
    Some(match (exponent, significand) {
        (0, 0) => ZERO,
        (1..0x7fff, _) if significand >> 63 == 1 => VALID,
        _ => SPECIAL,
    })
}
