//! Accesses by a warp anywhere in one buffer, for which one check covers all the lanes.

use super::Buffer;
use super::buffer::Updated;
use crate::vector::{ALL_LANES, Row, each_lane, union};
use target::{LaneMask, WARP_SIZE};

/// An access that is known to be aligned and in bounds at all 32 addresses.
pub struct Scattered<'a> {
    buffer: &'a Buffer,
    /// Added to a low word, it gives the offset in the buffer.
    displacement: usize,
    low: &'a Row,
    size: usize,
}

impl<'a> Scattered<'a> {
    /// `origin` is the address of the buffer, and `page` the high word of all the addresses. `size` is a power of two.
    #[inline(always)]
    pub fn new((buffer, origin): (&'a Buffer, u64), page: u32, low: &'a Row, size: u32) -> Option<Self> {
        let page = u64::from(page) << 32;
        let first = u32::try_from(origin.saturating_sub(page)).ok()?;
        let last = (origin + buffer.size() as u64).checked_sub(page.checked_add(size.into())?)?;
        let width = (last.min(u32::MAX.into()) as u32).checked_sub(first)?;
        let is_bad = |low: u32| low & size.wrapping_sub(1) | u32::from(low.wrapping_sub(first) > width);
        let displacement = page.wrapping_sub(origin) as usize;
        (origin & u64::from(size - 1) == 0 && union(|lane| is_bad(low.0[lane])) == 0).then(|| Self {
            buffer,
            displacement,
            low: low.opaque(),
            size: size as usize,
        })
    }

    #[inline(always)]
    fn offset(&self, lane: usize) -> usize {
        self.displacement.wrapping_add(self.low.0[lane] as usize)
    }

    /// Where part number `part`, of `unit` bytes, is for each lane.
    #[inline(always)]
    fn pointers(&self, part: usize, unit: usize) -> impl Fn(usize) -> *mut u8 {
        assert!((part + 1) * unit <= self.size);
        let start = self.buffer.start().wrapping_add(part * unit);
        move |lane| start.wrapping_add(self.offset(lane))
    }

    /// Part number `part` of each lane's bytes, zero-extended. `unit` is 1, 2 or 4.
    #[inline(always)]
    pub fn load(&self, part: usize, unit: usize) -> Row {
        let at = self.pointers(part, unit);
        // SAFETY: `new` checked `size` bytes for every lane, and `pointers` that the part is among them.
        unsafe {
            match unit {
                4 => Row::from_fn(|lane| at(lane).cast::<u32>().read_unaligned()),
                2 => Row::from_fn(|lane| at(lane).cast::<u16>().read_unaligned().into()),
                _ => Row::from_fn(|lane| at(lane).read().into()),
            }
        }
    }

    #[inline(always)]
    pub fn store(&self, part: usize, unit: usize, lanes: LaneMask, row: &Row) {
        let at = self.pointers(part, unit);
        // SAFETY: as in `load`.
        unsafe {
            match unit {
                4 => each_lane(lanes).for_each(|lane| at(lane).cast::<u32>().write_unaligned(row.0[lane])),
                2 => each_lane(lanes).for_each(|lane| at(lane).cast::<u16>().write_unaligned(row.0[lane] as u16)),
                _ => each_lane(lanes).for_each(|lane| at(lane).write(row.0[lane] as u8)),
            }
        }
    }

    /// Records that `lanes` have stored all their parts.
    #[inline(always)]
    pub fn mark(&self, lanes: LaneMask) {
        self.buffer.mark_aligned(each_lane(lanes).map(|lane| self.offset(lane)), self.size);
    }

    /// Atomically changes the value of each of `lanes` in turn, and returns what they found.
    #[inline(always)]
    pub fn update<T: Updated>(&self, lanes: LaneMask, change: impl Fn(usize, T) -> T) -> [T; WARP_SIZE] {
        let (at, mut found) = (self.pointers(0, size_of::<T>()), [T::default(); WARP_SIZE]);
        let mut apply = |value: T, lane: usize| {
            found[lane] = value;
            change(lane, value)
        };
        let is_private = self.buffer.is_private();
        // SAFETY: as in `load`. `new` checked that the offsets are aligned, and a buffer starts on a cache line.
        unsafe {
            if self.low.uniform(ALL_LANES).is_some() {
                // A counter takes one locked instruction for the whole warp.
                T::update(at(0), is_private, |value| each_lane(lanes).fold(value, &mut apply));
            } else {
                for lane in each_lane(lanes) {
                    T::update(at(lane), is_private, |value| apply(value, lane));
                }
            }
        }
        self.mark(lanes);
        found
    }
}
