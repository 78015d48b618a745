//! Bytes that many emulated threads use at once, with a record of which were ever written.
//!
//! Kernels may race, as they may on a GPU, so the bytes are reached through raw pointers and only ever read as plain
//! integers, for which every bit pattern is valid.

use super::bitmap::Bitmap;
use bytemuck::Pod;
use memmap2::{MmapOptions, MmapRaw};
use parking_lot::Mutex;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU32, AtomicU64};

/// From this size on, pages are mapped so that only those that are touched cost memory.
const MAPPED_FROM: usize = 256 << 10;
const HUGE_PAGE_SIZE: usize = 2 << 20;

#[derive(Default)]
#[repr(align(64))]
struct CacheLine {
    _words: [AtomicU64; 8],
}

/// What keeps the bytes alive.
enum Owner {
    Heap { _lines: Vec<CacheLine> },
    Mapped(Arc<MmapRaw>),
}

struct Storage {
    /// The exposed address of the owner's bytes.
    start: usize,
    owner: Owner,
}

impl Storage {
    fn zeroed(size: usize) -> Option<Self> {
        if size >= MAPPED_FROM {
            let pages = MmapOptions::new().len(size).no_reserve_swap().map_anon().ok()?;
            return Some(Self::mapped(Arc::new(pages.into())));
        }
        let mut lines: Vec<_> = (0..size.div_ceil(size_of::<CacheLine>())).map(|_| CacheLine::default()).collect();
        Some(Self { start: lines.as_mut_ptr().expose_provenance(), owner: Owner::Heap { _lines: lines } })
    }

    fn mapped(pages: Arc<MmapRaw>) -> Self {
        Self { start: pages.as_mut_ptr().expose_provenance(), owner: Owner::Mapped(pages) }
    }

    #[inline(always)]
    fn start(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.start)
    }
}

pub struct Buffer {
    storage: Storage,
    size: usize,
    /// One bit for each byte.
    assigned: Option<Storage>,
    is_all_assigned: AtomicBool,
    /// Only one host thread at a time uses it, so it needs no locked instructions.
    is_private: bool,
}

impl Buffer {
    /// Zeros, which count as assigned unless `tracks_assignment`.
    pub fn new(size: usize, tracks_assignment: bool) -> Option<Self> {
        let assigned = if tracks_assignment { Some(Storage::zeroed(size.div_ceil(64) * 8)?) } else { None };
        let (storage, is_all_assigned) = (Storage::zeroed(size)?, (!tracks_assignment).into());
        Some(Self { storage, size, assigned, is_all_assigned, is_private: false })
    }

    /// The same for memory that belongs to one block.
    pub fn private(size: usize, tracks_assignment: bool) -> Option<Self> {
        Some(Self { is_private: true, ..Self::new(size, tracks_assignment)? })
    }

    /// `bytes` of the pages, which start on a cache line.
    pub fn shared_with_host(pages: Arc<MmapRaw>, bytes: Range<usize>) -> Self {
        assert!(bytes.end <= pages.len() && bytes.start.is_multiple_of(size_of::<CacheLine>()));
        let whole = Storage::mapped(pages);
        let (size, storage) = (bytes.len(), Storage { start: whole.start + bytes.start, ..whole });
        Self { size, storage, assigned: None, is_all_assigned: true.into(), is_private: false }
    }

    /// `None` when there is no memory for it.
    pub fn duplicate(&self) -> Option<Self> {
        let copy = Self { is_private: self.is_private, ..Self::new(self.size, self.assigned.is_some())? };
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

    #[inline(always)]
    fn pointer(&self, offset: usize, size: usize) -> *mut u8 {
        assert!(size <= self.size && offset <= self.size - size, "callers check their bounds");
        self.start().wrapping_add(offset)
    }

    /// `None` if it is out of bounds.
    #[inline(always)]
    pub fn get<T: Pod>(&self, offset: usize) -> Option<T> {
        if offset > self.size.checked_sub(size_of::<T>())? {
            return None;
        }
        // SAFETY: it is in bounds, and any bits are a `T`.
        Some(unsafe { self.start().add(offset).cast::<T>().read_unaligned() })
    }

    /// The caller marks what it assigns.
    #[inline(always)]
    pub fn put<T: Pod>(&self, offset: usize, value: T) {
        // SAFETY: as in `lend_mut`.
        unsafe { self.pointer(offset, size_of::<T>()).cast::<T>().write_unaligned(value) }
    }

    /// Says that all these bytes are about to be written, so that huge pages waste nothing and save many faults.
    pub fn expect_writes(&self, offset: usize, size: usize) {
        let Owner::Mapped(pages) = &self.storage.owner else { return };
        let skipped = self.pointer(offset, size).align_offset(HUGE_PAGE_SIZE);
        let length = size.saturating_sub(skipped) / HUGE_PAGE_SIZE * HUGE_PAGE_SIZE;
        if length != 0 {
            // It is only advice, which a kernel without huge pages refuses.
            let first = self.storage.start - pages.as_ptr().addr() + offset + skipped;
            pages.advise_range(memmap2::Advice::HugePage, first, length).ok();
        }
    }

    pub fn lend<T>(&self, offset: usize, size: usize, read: impl FnOnce(&[u8]) -> T) -> T {
        // SAFETY: `pointer` checks the range, and the storage outlives the call.
        read(unsafe { std::slice::from_raw_parts(self.pointer(offset, size), size) })
    }

    /// The caller marks what it assigns.
    pub fn lend_mut<T>(&self, offset: usize, size: usize, write: impl FnOnce(&mut [u8]) -> T) -> T {
        // SAFETY: as in `lend`. Another user of these bytes is a race in the program, which garbles only its data.
        write(unsafe { std::slice::from_raw_parts_mut(self.pointer(offset, size), size) })
    }

    pub fn write(&self, offset: usize, data: &[u8]) {
        self.lend_mut(offset, data.len(), |bytes| bytes.copy_from_slice(data));
        self.mark(offset, data.len());
    }

    /// Bytes that were never assigned leave their destination as unassigned as it was.
    pub fn copy_from(&self, offset: usize, source: &Self, from: usize, size: usize) {
        // SAFETY: `pointer` checks both ranges, and `copy` lets them overlap.
        unsafe { std::ptr::copy(source.pointer(from, size), self.pointer(offset, size), size) };
        let Some(marks) = source.marks() else { return self.mark(offset, size) };
        marks.runs(from..from + size, true).for_each(|run| self.mark(offset + run.start - from, run.len()));
    }

    /// Atomically replaces an aligned value of 2, 4, 8 or 16 bytes, and returns the old one. The caller marks it.
    #[inline(always)]
    pub fn update(&self, offset: usize, size: usize, mut change: impl FnMut(u128) -> u128) -> u128 {
        static WIDE: Mutex<()> = Mutex::new(());
        let pointer = self.pointer(offset, size);
        let (is_aligned, is_private) = (pointer.addr() & (size - 1) == 0, self.is_private);
        match size {
            // SAFETY: the value is in bounds and, by the guard of the arm, aligned.
            4 if is_aligned => unsafe { u32::update(pointer, is_private, |old| change(old.into()) as u32).into() },
            // SAFETY: the same.
            8 if is_aligned => unsafe { u64::update(pointer, is_private, |old| change(old.into()) as u64).into() },
            // SAFETY: the same.
            2 if is_aligned => unsafe { u16::update(pointer, is_private, |old| change(old.into()) as u16).into() },
            _ => {
                let _exclusive = WIDE.lock();
                self.lend_mut(offset, size, |bytes| update_bytes(bytes, change))
            }
        }
    }

    #[inline(always)]
    fn marks(&self) -> Option<Bitmap<'_>> {
        let marks = self.assigned.as_ref().filter(|_| !self.is_all_assigned.load(Relaxed))?;
        // SAFETY: the storage was made with this size, is aligned, and is only ever used through these atomics.
        Some(Bitmap(unsafe { std::slice::from_raw_parts(marks.start().cast(), self.size.div_ceil(64)) }))
    }

    /// Records that the bytes were assigned.
    #[inline]
    pub fn mark(&self, offset: usize, size: usize) {
        match self.marks() {
            Some(_) if size == self.size => self.is_all_assigned.store(true, Relaxed),
            Some(marks) => marks.set(offset..offset + size, self.is_private),
            None => {}
        }
    }

    /// The same for `size` bytes at each of the offsets.
    #[inline(always)]
    pub fn mark_each(&self, offsets: impl Iterator<Item = usize>, size: usize) {
        let Some(marks) = self.marks() else { return };
        for offset in offsets {
            marks.set(offset..offset + size, self.is_private);
        }
    }

    /// The same where `size` is a power of two, at most 64, that divides the offsets.
    #[inline(always)]
    pub fn mark_aligned(&self, offsets: impl Iterator<Item = usize>, size: usize) {
        if let Some(marks) = self.marks() {
            marks.set_aligned(offsets, size, self.is_private);
        }
    }

    #[inline(always)]
    pub(super) fn is_private(&self) -> bool {
        self.is_private
    }

    pub fn is_all_assigned(&self) -> bool {
        self.marks().is_none()
    }

    #[inline]
    pub fn is_assigned(&self, offset: usize, size: usize) -> bool {
        self.marks().is_none_or(|marks| marks.all(offset..offset + size))
    }

    /// The runs of bytes in `range` that were never written.
    pub fn unassigned(&self, range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        self.marks().into_iter().flat_map(move |marks| marks.runs(range.clone(), false))
    }

    /// The offset of the first byte from `offset` on that was never written, or else the size.
    pub fn assigned_until(&self, offset: usize) -> usize {
        self.marks().map_or(self.size, |marks| marks.find(offset..self.size, false))
    }

    /// Makes the bytes count as never written.
    pub fn unassign(&self, offset: usize, size: usize) {
        let was_all_assigned = self.assigned.is_some() && self.is_all_assigned.swap(false, Relaxed);
        if let Some(marks) = self.marks() {
            marks.set(0..if was_all_assigned { self.size } else { 0 }, self.is_private);
            marks.clear(offset..offset + size);
        }
    }

    pub fn forget_assignments(&mut self) {
        *self.is_all_assigned.get_mut() = self.assigned.is_none();
        self.marks().into_iter().flat_map(|marks| marks.0).for_each(|mark| mark.store(0, Relaxed));
    }
}

/// A value that can be changed atomically.
pub trait Updated: Copy + Default {
    /// Returns the old value. `is_private` says that no other thread uses it, which saves a locked instruction.
    ///
    /// # Safety
    /// `at` must be aligned, and in a [`Buffer`].
    unsafe fn update(at: *mut u8, is_private: bool, change: impl FnMut(Self) -> Self) -> Self;
}

macro_rules! updated {
    ($($ty:ty: $atomic:ty),*) => {$(
        impl Updated for $ty {
            #[inline(always)]
            unsafe fn update(at: *mut u8, is_private: bool, mut change: impl FnMut(Self) -> Self) -> Self {
                // SAFETY: the caller vouches for it.
                let atomic = unsafe { <$atomic>::from_ptr(at.cast()) };
                let mut old = atomic.load(SeqCst);
                loop {
                    let new = change(old);
                    if is_private {
                        break atomic.store(new, Relaxed);
                    }
                    let Err(newer) = atomic.compare_exchange_weak(old, new, SeqCst, SeqCst) else { break };
                    old = newer;
                }
                old
            }
        }
    )*};
}
updated!(u16: AtomicU16, u32: AtomicU32, u64: AtomicU64);

/// Changes a little-endian value of up to 16 bytes, and returns the old one.
pub(super) fn update_bytes(bytes: &mut [u8], change: impl FnOnce(u128) -> u128) -> u128 {
    let mut old = [0; 16];
    old[..bytes.len()].copy_from_slice(bytes);
    let old = u128::from_le_bytes(old);
    bytes.copy_from_slice(&change(old).to_le_bytes()[..bytes.len()]);
    old
}
