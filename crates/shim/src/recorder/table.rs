//! A hash table that the program's threads read while the debugger writes it.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Acquire;

const SLOTS: usize = 1 << 14;
/// How many slots a key may be in.
const CHOICES: usize = 8;

/// A slot: the key combined with the value, and the value. One that is half written matches no key.
pub type Slot = [u64; 2];

/// Maps words to words other than 0.
#[repr(C, align(64))]
pub struct Table([[AtomicU64; 2]; SLOTS]);

impl Table {
    /// The indexes of the slots that may hold `key`, in the order in which they are searched.
    pub fn choices(key: u64) -> impl Iterator<Item = usize> {
        let first = super::mix(0, key) as usize % SLOTS;
        (first..first + CHOICES).map(|index| index % SLOTS)
    }

    /// The slot that maps `key` to `value`.
    pub fn slot(key: u64, value: u64) -> Slot {
        [key ^ value, value]
    }

    #[inline]
    pub(super) fn get(&self, key: u64) -> Option<u64> {
        Self::choices(key)
            .map(|index| self.0[index].each_ref().map(|word| word.load(Acquire)))
            .take_while(|&[_, value]| value != 0)
            .find(|&slot| slot == Self::slot(key, slot[1]))
            .map(|[_, value]| value)
    }
}
