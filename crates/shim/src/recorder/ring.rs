//! The ring of records, which any thread adds to and only the debugger takes from.
//!
//! A position counts the words since the start, so it never repeats. A record begins with a header,
//! which is written last and holds its own position: that tells it from what an earlier lap left.

use super::Request;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The size of the ring.
const RING_WORDS: u64 = 1 << 19;
/// The debugger is called each time that this many words have been written.
const BATCH_WORDS: u64 = RING_WORDS / 4;
const LENGTH_BITS: u32 = 16;
/// Keeps a header from looking like a small number or an address.
const HEADER_MASK: u64 = 0xd6e8_feb8_6659_fd93;
/// How often a thread calls the debugger for room, before it takes that to be gone.
const MAX_ATTEMPTS: u32 = 100_000;

/// The records, and how far they have been written and read.
#[repr(C, align(64))]
pub struct Ring {
    /// The position after the last record that has been begun.
    head: AtomicU64,
    /// The position of the first record that the debugger has not taken.
    tail: AtomicU64,
    /// Not 0 once a record has found no room.
    overflowed: AtomicU64,
    /// The word at a position is at that position modulo [`RING_WORDS`].
    words: [AtomicU64; RING_WORDS as usize],
}

fn header(position: u64, length: usize) -> u64 {
    (position << LENGTH_BITS | length as u64) ^ HEADER_MASK
}

/// Writes the words of one record.
pub(super) struct Writer<'a> {
    ring: &'a Ring,
    position: u64,
}

impl Writer<'_> {
    pub fn word(&mut self, word: u64) {
        self.position += 1;
        self.ring.at(self.position).store(word, Relaxed);
    }

    /// Fills the last word up with zeros.
    pub fn bytes(&mut self, bytes: &[u8]) {
        let (words, rest) = bytes.as_chunks();
        for word in words {
            self.word(u64::from_le_bytes(*word));
        }
        if !rest.is_empty() {
            let append = |word: u64, &byte: &u8| word << 8 | u64::from(byte);
            self.word(rest.iter().rev().fold(0, append));
        }
    }
}

impl Ring {
    fn at(&self, position: u64) -> &AtomicU64 {
        &self.words[(position % RING_WORDS) as usize]
    }

    /// Whether records have been lost.
    pub fn has_overflowed(&self) -> bool {
        self.overflowed.load(Relaxed) != 0
    }

    /// Gives `take` the words of each record that is there now, up to the first that a thread is
    /// still writing.
    pub fn drain(&self, mut take: impl FnMut(&mut dyn Iterator<Item = u64>)) {
        let (mut position, head) = (self.tail.load(Relaxed), self.head.load(Relaxed));
        while position < head {
            let length = self.at(position).load(Acquire) ^ header(position, 0);
            if length >> LENGTH_BITS != 0 {
                break;
            }
            take(&mut (1..=length).map(|index| self.at(position + index).load(Relaxed)));
            position += 1 + length;
        }
        self.tail.store(position, Release);
    }

    /// Adds a record, of which `fill` writes the `length` words. False if the ring stays full, and
    /// is of no use from then on.
    pub(super) fn push(&self, length: usize, fill: impl FnOnce(&mut Writer)) -> bool {
        let position = self.head.fetch_add(1 + length as u64, Relaxed);
        let end = position + 1 + length as u64;
        let mut attempts = 0..MAX_ATTEMPTS;
        while end - self.tail.load(Acquire) > RING_WORDS {
            if attempts.next().is_none() {
                self.overflowed.store(1, Relaxed);
                return false;
            }
            Request::Drain.make(0, 0, 0);
        }
        fill(&mut Writer {
            ring: self,
            position,
        });
        self.at(position).store(header(position, length), Release);
        if position / BATCH_WORDS != end / BATCH_WORDS {
            Request::Drain.make(0, 0, 0);
        }
        true
    }
}
