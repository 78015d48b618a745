//! Bytes that many host threads use at once, with a bitmap of which were ever written ("assigned").
//!
//! Kernels may race, as they may on a GPU, so no reference to the bytes ever exists. They are
//! reached only through [`machine`], and an aligned value of up to 16 bytes always moves as one.

use super::bitmap::Bitmap;
use super::machine::{self, BaseAndOffset, MAX_ATOMIC_SIZE};
use crate::vector::SimdWidth;
use bytemuck::Pod;
use memmap2::{MmapOptions, MmapRaw};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

/// From this size on, pages are mapped so that only those that are touched cost memory.
const MAPPED_FROM: usize = 256 << 10;
const HUGE_PAGE_SIZE: usize = 2 << 20;
/// How much a copy between buffers holds at once.
const COPY_CHUNK: usize = 4096;
const IN_BOUNDS: &str = "callers check their bounds";

#[derive(Default)]
#[repr(align(64))]
struct CacheLine {
    _words: [AtomicU64; 8],
}

/// What keeps the bytes alive.
enum StorageOwner {
    Heap { _lines: Vec<CacheLine> },
    Mapped(Arc<MmapRaw>),
}

struct ByteStorage {
    /// The exposed address of the owner's bytes.
    start: usize,
    owner: StorageOwner,
}

impl ByteStorage {
    fn zeroed(size: usize) -> Option<Self> {
        if size >= MAPPED_FROM {
            let pages = MmapOptions::new()
                .len(size)
                .no_reserve_swap()
                .map_anon()
                .ok()?;
            return Some(Self::mapped(Arc::new(pages.into())));
        }
        let mut lines: Vec<_> = (0..size.div_ceil(size_of::<CacheLine>()))
            .map(|_| CacheLine::default())
            .collect();
        Some(Self {
            start: lines.as_mut_ptr().expose_provenance(),
            owner: StorageOwner::Heap { _lines: lines },
        })
    }

    fn mapped(pages: Arc<MmapRaw>) -> Self {
        Self {
            start: pages.as_mut_ptr().expose_provenance(),
            owner: StorageOwner::Mapped(pages),
        }
    }

    #[inline(always)]
    fn start(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.start)
    }
}

/// Memory that starts on a cache line. Its methods take offsets, and panic if those are out of
/// bounds unless they return an option.
pub struct Buffer {
    storage: ByteStorage,
    size: usize,
    /// One bit for each byte, set once the byte is written. `None` if that is not tracked.
    assigned: Option<ByteStorage>,
    /// Lets writes skip the bitmap, which is then out of date.
    is_all_assigned: AtomicBool,
    /// Only one host thread at a time uses it, so it needs no locked instructions.
    is_private: bool,
}

impl Buffer {
    /// Zeros, which count as assigned unless `tracks_assignment`.
    pub fn new(size: usize, tracks_assignment: bool) -> Option<Self> {
        let assigned = if tracks_assignment {
            Some(ByteStorage::zeroed(size.div_ceil(64) * 8)?)
        } else {
            None
        };
        let storage = ByteStorage::zeroed(size)?;
        let is_all_assigned = (!tracks_assignment).into();
        Some(Self {
            storage,
            size,
            assigned,
            is_all_assigned,
            is_private: false,
        })
    }

    /// Like [`Buffer::new`], for memory that belongs to one block.
    pub fn private(size: usize, tracks_assignment: bool) -> Option<Self> {
        Some(Self {
            is_private: true,
            ..Self::new(size, tracks_assignment)?
        })
    }

    /// A buffer over `bytes` of pages that the program has mapped too. They must start on a cache
    /// line.
    pub fn shared_with_host(pages: Arc<MmapRaw>, bytes: Range<usize>) -> Self {
        assert!(bytes.end <= pages.len() && bytes.start.is_multiple_of(size_of::<CacheLine>()));
        let whole = ByteStorage::mapped(pages);
        let size = bytes.len();
        let storage = ByteStorage {
            start: whole.start + bytes.start,
            ..whole
        };
        Self {
            size,
            storage,
            assigned: None,
            is_all_assigned: true.into(),
            is_private: false,
        }
    }

    /// `None` when there is no memory for it.
    pub fn duplicate(&self) -> Option<Self> {
        let copy = Self {
            is_private: self.is_private,
            ..Self::new(self.size, self.assigned.is_some())?
        };
        copy.copy_from(0, self, 0, self.size);
        Some(copy)
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        self.size
    }

    #[inline(always)]
    pub(super) fn start(&self) -> *mut u8 {
        self.storage.start()
    }

    /// `None` unless `size` bytes from `offset` on are in bounds.
    #[inline(always)]
    fn operand(&self, offset: usize, size: usize) -> Option<BaseAndOffset> {
        (offset <= self.size.checked_sub(size)?).then(|| BaseAndOffset {
            base: self.start(),
            offset,
        })
    }

    /// Reads a value of 1, 2, 4, 8 or 16 bytes as one. `None` if it is out of bounds, or has 16 and
    /// is not aligned.
    #[inline(always)]
    pub fn get<T: Pod>(&self, offset: usize, width: SimdWidth) -> Option<T> {
        let operand = self.operand(offset, size_of::<T>())?;
        let is_allowed = size_of::<T>() < MAX_ATOMIC_SIZE || offset.is_multiple_of(MAX_ATOMIC_SIZE);
        // SAFETY: it is in bounds, and aligned if it has to be, since a buffer starts on a cache
        // line.
        is_allowed.then(|| unsafe { machine::load(operand, width) })
    }

    /// Reads the values of neighbouring lanes. `None` if they are out of bounds.
    #[inline(always)]
    pub fn get_run<T: Pod>(&self, offset: usize, width: SimdWidth) -> Option<T> {
        let operand = self.operand(offset, size_of::<T>())?;
        // SAFETY: it is in bounds.
        Some(unsafe { machine::load_run(operand, width) })
    }

    /// Writes the values of neighbouring lanes. The caller marks what it assigns.
    #[inline(always)]
    pub fn put_run<T: Pod>(&self, offset: usize, run: T, width: SimdWidth) {
        let operand = self.operand(offset, size_of::<T>()).expect(IN_BOUNDS);
        // SAFETY: it is in bounds.
        unsafe { machine::store_run(operand, run, width) }
    }

    /// Says that all these bytes are about to be written, so that huge pages waste nothing and save
    /// many faults.
    pub fn expect_writes(&self, offset: usize, size: usize) {
        let StorageOwner::Mapped(pages) = &self.storage.owner else {
            return;
        };
        let skipped = self
            .start()
            .wrapping_add(offset)
            .align_offset(HUGE_PAGE_SIZE);
        let length = size.saturating_sub(skipped) / HUGE_PAGE_SIZE * HUGE_PAGE_SIZE;
        if length != 0 {
            // It is only advice, which a kernel without huge pages refuses.
            let first = self.storage.start - pages.as_ptr().addr() + offset + skipped;
            pages
                .advise_range(memmap2::Advice::HugePage, first, length)
                .ok();
        }
    }

    pub fn read(&self, offset: usize, data: &mut [u8]) {
        let operand = self.operand(offset, data.len()).expect(IN_BOUNDS);
        for AlignedPiece { at, bytes, unit } in pieces(offset, data.len()) {
            let from = operand.plus(at);
            let to = &mut data[at..at + bytes];
            // SAFETY: the piece is in bounds and aligned.
            unsafe {
                match unit {
                    16 => machine::load_all::<16>(from, to),
                    8 => machine::load_all::<8>(from, to),
                    4 => machine::load_all::<4>(from, to),
                    2 => machine::load_all::<2>(from, to),
                    _ => machine::load_all::<1>(from, to),
                }
            }
        }
    }

    pub fn write(&self, offset: usize, data: &[u8]) {
        self.mark(offset, data.len());
        self.write_unmarked(offset, data);
    }

    /// The caller marks what it assigns.
    pub fn write_unmarked(&self, offset: usize, data: &[u8]) {
        let operand = self.operand(offset, data.len()).expect(IN_BOUNDS);
        for AlignedPiece { at, bytes, unit } in pieces(offset, data.len()) {
            let to = operand.plus(at);
            let from = &data[at..at + bytes];
            // SAFETY: the piece is in bounds and aligned.
            unsafe {
                match unit {
                    16 => machine::store_all::<16>(to, from),
                    8 => machine::store_all::<8>(to, from),
                    4 => machine::store_all::<4>(to, from),
                    2 => machine::store_all::<2>(to, from),
                    _ => machine::store_all::<1>(to, from),
                }
            }
        }
    }

    /// Copies `size` bytes at `from` in `source` to `offset`. The ranges must not overlap. A byte
    /// that was never assigned leaves its destination as assigned or unassigned as it was.
    pub fn copy_from(&self, offset: usize, source: &Self, from: usize, size: usize) {
        match source.bitmap() {
            Some(bitmap) => {
                for run in bitmap.runs(from..from + size, true) {
                    self.mark(offset + run.start - from, run.len());
                }
            }
            None => self.mark(offset, size),
        }
        let mut held = [0; COPY_CHUNK];
        for done in (0..size).step_by(COPY_CHUNK) {
            let chunk = &mut held[..COPY_CHUNK.min(size - done)];
            source.read(from + done, chunk);
            self.write_unmarked(offset + done, chunk);
        }
    }

    /// Atomically replaces an aligned value of 2, 4, 8 or 16 bytes, and returns the old one.
    pub fn update(&self, offset: usize, size: usize, change: impl Fn(u128) -> u128) -> u128 {
        let operand = self.operand(offset, size).expect(IN_BOUNDS);
        assert!(offset.is_multiple_of(size), "callers check their alignment");
        self.mark(offset, size);
        // SAFETY: the value is in bounds and aligned.
        unsafe {
            match size {
                2 => machine::update(operand, self.is_private, |old: u16| {
                    change(old.into()) as u16
                })
                .into(),
                4 => machine::update(operand, self.is_private, |old: u32| {
                    change(old.into()) as u32
                })
                .into(),
                8 => machine::update(operand, self.is_private, |old: u64| {
                    change(old.into()) as u64
                })
                .into(),
                16 => machine::update(operand, self.is_private, change),
                _ => unreachable!("no atomic instruction has {size} bytes"),
            }
        }
    }

    /// `None` if all bytes count as assigned.
    #[inline(always)]
    fn bitmap(&self) -> Option<Bitmap<'_>> {
        self.stored_bitmap()
            .filter(|_| !self.is_all_assigned.load(Relaxed))
    }

    /// Its bits mean nothing while `is_all_assigned` is set.
    #[inline(always)]
    fn stored_bitmap(&self) -> Option<Bitmap<'_>> {
        let bitmap = self.assigned.as_ref()?;
        // SAFETY: the storage was made with this size, is aligned, and is only ever used through
        // these atomics.
        Some(Bitmap(unsafe {
            std::slice::from_raw_parts(bitmap.start().cast(), self.size.div_ceil(64))
        }))
    }

    /// Records that the bytes are assigned. It comes before the write, so that whoever sees a value
    /// sees its mark.
    #[inline]
    pub fn mark(&self, offset: usize, size: usize) {
        match self.bitmap() {
            Some(_) if size == self.size => self.is_all_assigned.store(true, Relaxed),
            Some(bitmap) => bitmap.set(offset..offset + size, self.is_private),
            None => {}
        }
    }

    /// [`Buffer::mark`] for `size` bytes at each of the offsets.
    #[inline(always)]
    pub fn mark_each(&self, offsets: impl Iterator<Item = usize>, size: usize) {
        let Some(bitmap) = self.bitmap() else { return };
        for offset in offsets {
            bitmap.set(offset..offset + size, self.is_private);
        }
    }

    /// Like [`Buffer::mark_each`], where `size` is a power of two, at most 64, that divides the
    /// offsets.
    #[inline(always)]
    pub fn mark_aligned(&self, offsets: impl Iterator<Item = usize>, size: usize) {
        if let Some(bitmap) = self.bitmap() {
            bitmap.set_aligned(offsets, size, self.is_private);
        }
    }

    #[inline(always)]
    pub(super) fn is_private(&self) -> bool {
        self.is_private
    }

    pub fn is_all_assigned(&self) -> bool {
        self.bitmap().is_none()
    }

    #[inline]
    pub fn is_assigned(&self, offset: usize, size: usize) -> bool {
        self.bitmap()
            .is_none_or(|bitmap| bitmap.all(offset..offset + size))
    }

    /// The runs of bytes in `range` that were never written.
    pub fn unassigned(&self, range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        self.bitmap()
            .into_iter()
            .flat_map(move |bitmap| bitmap.runs(range.clone(), false))
    }

    /// The runs of bytes in `range` that have been written.
    pub fn assigned(&self, range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let all = self.is_all_assigned().then(|| range.clone());
        let runs = self.bitmap().map(|bitmap| bitmap.runs(range, true));
        all.into_iter().chain(runs.into_iter().flatten())
    }

    /// The offset of the first byte from `offset` on that was never written, or else the size.
    pub fn assigned_until(&self, offset: usize) -> usize {
        self.bitmap()
            .map_or(self.size, |bitmap| bitmap.find(offset..self.size, false))
    }

    /// Makes the bytes count as never written.
    pub fn unassign(&self, offset: usize, size: usize) {
        let Some(bitmap) = self.stored_bitmap() else {
            return;
        };
        // The bits come first, since a kernel may be reading the other bytes.
        if self.is_all_assigned.load(Relaxed) {
            bitmap.set(0..self.size, self.is_private);
            self.is_all_assigned.store(false, Release);
        }
        bitmap.clear(offset..offset + size);
    }

    /// Makes all the bytes count as never written, for the next block that uses the buffer.
    pub fn forget_assignments(&mut self) {
        *self.is_all_assigned.get_mut() = self.assigned.is_none();
        if let Some(Bitmap(words)) = self.bitmap() {
            for word in words {
                word.store(0, Relaxed);
            }
        }
    }
}

/// A part of a transfer that moves in aligned units of one size.
struct AlignedPiece {
    /// From the start of the transfer.
    at: usize,
    bytes: usize,
    unit: usize,
}

/// Cuts `size` bytes from `offset` on into the largest units there can be.
#[inline(always)]
fn pieces(offset: usize, size: usize) -> impl Iterator<Item = AlignedPiece> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let at = done;
        let rest = size - done;
        let unit =
            MAX_ATOMIC_SIZE.min(1 << rest.checked_ilog2()?.min((offset + at).trailing_zeros()));
        let bytes = if unit == MAX_ATOMIC_SIZE {
            rest - rest % MAX_ATOMIC_SIZE
        } else {
            unit
        };
        done += bytes;
        Some(AlignedPiece { at, bytes, unit })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    /// Kernels use only the widest instructions that this processor has.
    #[test]
    fn narrower_vectors_move_the_same_runs() {
        fn round_trip<const SIZE: usize>(width: SimdWidth) {
            let buffer = Buffer::new(SIZE + 4, false).unwrap();
            let run = std::array::from_fn(|index| index as u8);
            buffer.put_run::<[u8; SIZE]>(4, run, width);
            let mut bytes = [0; SIZE];
            buffer.read(4, &mut bytes);
            assert_eq!((bytes, buffer.get_run(4, width)), (run, Some(run)));
            assert_eq!(buffer.get_run::<[u8; SIZE]>(5, width), None);
        }
        for width in [
            SimdWidth::BASELINE,
            crate::vector::run_vectorized_with(|width| width),
        ] {
            round_trip::<16>(width);
            round_trip::<32>(width);
            round_trip::<256>(width);
        }
    }

    proptest! {
        #[test]
        fn any_bytes_are_written_and_read(
            offset in 0..40usize,
            data in prop::collection::vec(1..=255u8, 0..80),
        ) {
            let buffer = Buffer::new(128, true).unwrap();
            buffer.write(offset, &data);
            let mut expected = [0; 128];
            expected[offset..][..data.len()].copy_from_slice(&data);
            let mut all = [0xff; 128];
            buffer.duplicate().unwrap().read(0, &mut all);
            prop_assert_eq!(all, expected);
            let mut written = vec![0; data.len()];
            buffer.read(offset, &mut written);
            prop_assert_eq!(written, data);
        }
    }
}
