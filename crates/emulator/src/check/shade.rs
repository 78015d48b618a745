//! What the checks know about values besides their bits: which are undefined, and what they point into.

use super::objects::Tag;
use crate::vector::Row;
use target::LaneMask;

/// Where undefined bits came from: the number of a [`super::undefined::Source`], the thread that read them, and
/// whether they have been computed with since.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Origin(u32);

impl Origin {
    const THREAD_BITS: u32 = 10;
    const COMPUTED: u32 = 1 << 31;

    pub fn new(source: u32, thread: usize) -> Self {
        Self((source << Self::THREAD_BITS | thread as u32) & !Self::COMPUTED)
    }

    pub fn source(self) -> u32 {
        (self.0 & !Self::COMPUTED) >> Self::THREAD_BITS
    }

    pub fn thread(self) -> usize {
        self.0 as usize % (1 << Self::THREAD_BITS)
    }

    pub fn is_computed(self) -> bool {
        self.0 & Self::COMPUTED != 0
    }

    pub fn computed(self) -> Self {
        Self(self.0 | Self::COMPUTED)
    }
}

/// About one word of one thread. The tag of a 64-bit pointer is on its low word.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Note {
    pub undefined: u32,
    pub origin: Origin,
    pub tag: Tag,
}

pub fn low_bytes(count: usize) -> u32 {
    u32::MAX >> (32 - 8 * count)
}

impl Note {
    pub fn is_plain(self) -> bool {
        self.undefined == 0 && self.tag == 0
    }

    /// About `count` of its bytes, from number `first` on.
    pub fn bytes(self, first: usize, count: usize) -> Self {
        let undefined = self.undefined >> (8 * first) & low_bytes(count);
        Self { undefined, tag: if count == 4 { self.tag } else { 0 }, ..self }
    }

    /// After those bytes have been replaced.
    pub fn with_bytes(self, first: usize, count: usize, new: Self) -> Self {
        let new = new.bytes(0, count);
        let undefined = self.undefined & !(low_bytes(count) << (8 * first)) | new.undefined << (8 * first);
        Self { undefined, origin: if new.undefined == 0 { self.origin } else { new.origin }, tag: new.tag }
    }
}

/// The notes of a row. The masks say which lanes have any, so that the rows are seldom touched.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Shade {
    pub tainted: LaneMask,
    pub tagged: LaneMask,
    pub tags: Row,
    undefined: Row,
    origins: Row,
}

impl Shade {
    #[inline]
    pub fn get(&self, lane: usize) -> Note {
        let of = |mask: LaneMask, row: &Row| if mask >> lane & 1 == 0 { 0 } else { row.0[lane] };
        Note {
            undefined: of(self.tainted, &self.undefined),
            origin: Origin(of(self.tainted, &self.origins)),
            tag: of(self.tagged, &self.tags),
        }
    }

    #[inline]
    pub fn set(&mut self, lane: usize, note: Note) {
        self.clear(1 << lane);
        self.tainted |= u32::from(note.undefined != 0) << lane;
        self.tagged |= u32::from(note.tag != 0) << lane;
        (self.undefined.0[lane], self.origins.0[lane], self.tags.0[lane]) = (note.undefined, note.origin.0, note.tag);
    }

    #[inline(always)]
    pub fn clear(&mut self, lanes: LaneMask) {
        self.tainted &= !lanes;
        self.tagged &= !lanes;
    }

    #[inline(always)]
    pub fn set_tags(&mut self, lanes: LaneMask, tags: &Row) {
        if lanes != 0 {
            self.tags.assign(lanes, tags);
            self.tagged |= lanes;
        }
    }

    #[inline(always)]
    pub fn assign(&mut self, lanes: LaneMask, other: &Self) {
        self.clear(lanes);
        self.set_tags(lanes & other.tagged, &other.tags);
        if lanes & other.tainted != 0 {
            self.undefined.assign(lanes, &other.undefined);
            self.origins.assign(lanes, &other.origins);
            self.tainted |= lanes & other.tainted;
        }
    }
}
