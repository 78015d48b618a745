//! Taking records out of a program that may be adding more.

use arch::WORD_SIZE;
use shim::recorder::ring::{RING_WORDS, Ring, record_length};
use std::mem::offset_of;
use target::{Memory, Result};

/// The [`Ring`] of one process.
pub struct RingReader {
    address: u64,
    tail: u64,
}

impl RingReader {
    pub fn at(address: u64) -> Self {
        Self { address, tail: 0 }
    }

    /// Gives `take` each finished record, up to the first that a thread is still writing.
    pub fn drain(&mut self, memory: &dyn Memory, mut take: impl FnMut(&[u64])) -> Result<()> {
        let head = memory.read_u64(self.address + offset_of!(Ring, head) as u64)?;
        let length = head.saturating_sub(self.tail).min(RING_WORDS) as usize;
        if length == 0 {
            return Ok(());
        }
        // One copy could have a finished header with words from before it was finished.
        let headers = self.copy(memory, length)?;
        let words = self.copy(memory, length)?;
        let mut at = 0;
        while let Some(&header) = headers.get(at)
            && let Some(length) = record_length(header, self.tail + at as u64)
            && let Some(record) = words.get(at + 1..at + 1 + length)
        {
            take(record);
            at += 1 + length;
        }
        self.tail += at as u64;
        let tail = self.address + offset_of!(Ring, tail) as u64;
        memory.write(tail, &self.tail.to_le_bytes())
    }

    fn copy(&self, memory: &dyn Memory, length: usize) -> Result<Vec<u64>> {
        let first = self.address + offset_of!(Ring, words) as u64;
        let start = self.tail % RING_WORDS;
        let mut words = vec![0; length];
        let (before_end, wrapped) = words.split_at_mut(length.min((RING_WORDS - start) as usize));
        memory.read(
            first + start * WORD_SIZE,
            bytemuck::cast_slice_mut(before_end),
        )?;
        memory.read(first, bytemuck::cast_slice_mut(wrapped))?;
        Ok(words)
    }
}
