//! Where on a stack earlier walks have found its return addresses.
//!
//! Each step of a walk waits for the one before, and for a rule that is seldom in the cache. A
//! trail gives all the places at once. It is only a guess, which holds if the words there hash to a
//! stack that is known.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

const SLOTS: usize = 1 << 11;
const WORDS: usize = 15;
/// The trail of a deeper stack is cut short, and so never holds.
const MAX_LENGTH: usize = 4 * WORDS - 1;

/// The indices of words, counted from a stack pointer.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Trail {
    length: u16,
    indices: [u16; MAX_LENGTH],
}

impl Default for Trail {
    fn default() -> Self {
        Self::from_words([0; WORDS])
    }
}

impl Trail {
    fn from_words(words: [u64; WORDS]) -> Self {
        // SAFETY: both are only integers, without padding.
        unsafe { core::mem::transmute(words) }
    }

    fn to_words(self) -> [u64; WORDS] {
        // SAFETY: the same.
        unsafe { core::mem::transmute(self) }
    }

    pub fn indices(&self) -> &[u16] {
        self.indices.get(..self.length.into()).unwrap_or_default()
    }

    pub fn push(&mut self, index: u64) {
        let place = self.indices.get_mut(usize::from(self.length));
        if let (Some(place), Ok(index)) = (place, index.try_into()) {
            *place = index;
            self.length += 1;
        }
    }
}

/// A trail, and its key combined with its words. A slot that is half written matches no key.
#[repr(C, align(64))]
struct Slot {
    seal: AtomicU64,
    words: [AtomicU64; WORDS],
}

/// The latest trail for each key, which all threads share.
pub(super) struct Trails([Slot; SLOTS]);

fn seal(key: u64, words: [u64; WORDS]) -> u64 {
    let add = |sum: u64, word| sum.rotate_left(5).wrapping_add(word);
    words.into_iter().fold(key, add)
}

impl Trails {
    #[inline]
    pub fn get(&self, key: u64) -> Option<Trail> {
        let slot = &self.0[key as usize % SLOTS];
        let words = slot.words.each_ref().map(|word| word.load(Relaxed));
        (slot.seal.load(Relaxed) == seal(key, words)).then(|| Trail::from_words(words))
    }

    pub fn set(&self, key: u64, trail: Trail) {
        let (slot, words) = (&self.0[key as usize % SLOTS], trail.to_words());
        (slot.words.iter().zip(words)).for_each(|(place, word)| place.store(word, Relaxed));
        slot.seal.store(seal(key, words), Relaxed);
    }
}
