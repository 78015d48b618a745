//! The whole of each vector register, which XSAVE keeps in up to three parts.

use super::registers::{FTAG, MXCSR, ST0, XMM0, XMM16};
use super::thread::{NT_X86_XSTATE, fxsave_range};
use super::x87_tags;
use crate::VectorRegisters;
use std::ops::Range;

/// Where Linux puts the mask of the components that the processor has.
const AVAILABLE_COMPONENTS: usize = 464;
/// Where XSAVE puts the mask of those that are not all zeros.
const COMPONENTS_IN_USE: usize = 512;

// The numbers of the components, which are their bits in those masks.
const SSE: u8 = 1;
const YMM_HIGH: u8 = 2;
const ZMM_HIGH: u8 = 6;
const UPPER_ZMM: u8 = 7;

const YMM_HIGH_START: usize = 576;
const ZMM_HIGH_SIZE: usize = 512;

/// Some bytes of one register.
struct RegisterPart {
    component: u8,
    range: Range<usize>,
}

impl VectorRegisters {
    /// All the bytes of the register with a DWARF number: up to 64 for a vector register. Those of
    /// the x87 are padded with zeros to an `int` or a `long double`.
    pub fn whole(&self, number: u16) -> Option<Vec<u8>> {
        if number == FTAG {
            return Some(u32::from(self.tag_word()?).to_le_bytes().into());
        }
        let parts = self.parts(number).into_iter();
        let parts: Option<Vec<_>> = parts.map(|part| self.0.bytes.get(part.range)).collect();
        let mut bytes = Some(parts?.concat()).filter(|bytes| !bytes.is_empty())?;
        bytes.resize(bytes.len().next_power_of_two().max(4), 0);
        Some(bytes)
    }

    /// Replaces the low bytes of [`Self::whole`], before [`Self::write`]. `None` if there is no
    /// such register.
    pub fn set(&mut self, number: u16, data: &[u8]) -> Option<()> {
        self.whole(number)?;
        let mut data = match number {
            FTAG => &[x87_tags::abridged(u16::from_le_bytes(*data.first_chunk()?))],
            _ => data,
        };
        for RegisterPart { component, range } in self.parts(number) {
            let own;
            (own, data) = data.split_at(range.len().min(data.len()));
            self.0.bytes[range][..own.len()].copy_from_slice(own);
            if self.has(component) && !own.is_empty() {
                *self.0.bytes.get_mut(COMPONENTS_IN_USE)? |= 1 << component;
            }
        }
        Some(())
    }

    fn has(&self, component: u8) -> bool {
        let mask = self.0.bytes.get(AVAILABLE_COMPONENTS);
        self.0.note_type == NT_X86_XSTATE && mask.is_some_and(|mask| mask >> component & 1 == 1)
    }

    /// Where the upper halves of zmm0 to zmm15 are, which zmm16 to zmm31 follow. A core does not
    /// say, but AMD leaves out a gap that Intel has, and so the size tells.
    fn zmm_high_start(&self) -> Option<usize> {
        match self.0.bytes.len() {
            _ if !self.has(ZMM_HIGH) => None,
            2432 | 2440 => Some(896),
            2688.. => Some(1152),
            _ => None,
        }
    }

    /// Lowest first.
    fn parts(&self, number: u16) -> Vec<RegisterPart> {
        let part = |component, first: usize, index: u16, size: usize| {
            let start = first + usize::from(index) * size;
            let range = start..start + size;
            RegisterPart { component, range }
        };
        let component = match number {
            XMM0..ST0 | MXCSR => SSE,
            _ => 0,
        };
        let legacy = fxsave_range(number).map(|range| RegisterPart { component, range });
        let mut parts = Vec::from_iter(legacy);
        let zmm_high = self.zmm_high_start();
        match number {
            XMM0..ST0 if self.has(YMM_HIGH) => {
                parts.push(part(YMM_HIGH, YMM_HIGH_START, number - XMM0, 16));
                parts.extend(zmm_high.map(|first| part(ZMM_HIGH, first, number - XMM0, 32)));
            }
            XMM16..=82 => {
                let first = zmm_high.map(|start| start + ZMM_HIGH_SIZE);
                parts.extend(first.map(|first| part(UPPER_ZMM, first, number - XMM16, 64)));
            }
            _ => {}
        }
        parts
    }
}
