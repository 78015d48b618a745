//! Bytes that many emulated threads use at once, with a record of which were ever written.
//!
//! Kernels may race, as they may on a GPU, so the bytes are reached through raw pointers and only ever read as plain
//! integers, for which every bit pattern is valid.

use crate::vector::{ALL_LANES, Row, each_lane, union};
use memmap2::{MmapOptions, MmapRaw};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU16, AtomicU32, AtomicU64};
use target::{LaneMask, WARP_SIZE};

/// From this size on, pages are mapped so that only those that are touched cost memory.
const MAPPED_FROM: usize = 256 << 10;
const HALF_WARP: usize = WARP_SIZE / 2;

/// How far each lane is from the first of its half, when they take adjacent words.
static WORD_STEPS: Row = {
    let (mut row, mut lane) = (Row::splat(0), 0);
    while lane < WARP_SIZE {
        row.0[lane] = 4 * (lane % HALF_WARP) as u32;
        lane += 1;
    }
    row
};

enum Storage {
    Heap(Box<[AtomicU64]>),
    Mapped(Arc<MmapRaw>),
}

impl Storage {
    fn zeroed(size: usize) -> Option<Self> {
        if size < MAPPED_FROM {
            return Some(Self::Heap((0..size.div_ceil(8)).map(|_| AtomicU64::new(0)).collect()));
        }
        let pages = MmapOptions::new().len(size).no_reserve_swap().map_anon().ok()?;
        Some(Self::Mapped(Arc::new(pages.into())))
    }

    #[inline(always)]
    fn start(&self) -> *mut u8 {
        match self {
            Self::Heap(words) => words.as_ptr().cast_mut().cast(),
            Self::Mapped(pages) => pages.as_mut_ptr(),
        }
    }
}

pub struct Buffer {
    storage: Storage,
    size: usize,
    /// One bit for each byte.
    assigned: Option<Storage>,
    is_all_assigned: AtomicBool,
}

impl Buffer {
    /// Zeros, which count as assigned unless `tracks_assignment`.
    pub fn new(size: usize, tracks_assignment: bool) -> Option<Self> {
        let assigned = if tracks_assignment { Some(Storage::zeroed(size.div_ceil(8))?) } else { None };
        Some(Self { storage: Storage::zeroed(size)?, size, assigned, is_all_assigned: (!tracks_assignment).into() })
    }

    pub fn shared_with_host(pages: Arc<MmapRaw>) -> Self {
        Self { size: pages.len(), storage: Storage::Mapped(pages), assigned: None, is_all_assigned: true.into() }
    }

    /// `None` when there is no memory for it.
    pub fn duplicate(&self) -> Option<Self> {
        let copy = Self::new(self.size, self.assigned.is_some())?;
        self.lend(0, self.size, |bytes| copy.lend_mut(0, self.size, |own| own.copy_from_slice(bytes)));
        match self.marks().zip(copy.marks()) {
            Some((own, marks)) => marks.iter().zip(own).for_each(|(mark, own)| mark.store(own.load(Relaxed), Relaxed)),
            None => copy.is_all_assigned.store(true, Relaxed),
        }
        Some(copy)
    }

    pub fn size(&self) -> usize {
        self.size
    }

    #[inline(always)]
    fn pointer(&self, offset: usize, size: usize) -> *mut u8 {
        assert!(offset <= self.size && size <= self.size - offset, "callers check their bounds");
        self.storage.start().wrapping_add(offset)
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
        let (mut run, mut index) = (0, 0);
        while index < size {
            let at = from + index;
            let bits = marks[at / 8].load(Relaxed);
            index += if at.is_multiple_of(8) && (bits == 0 || bits == !0) { 8 } else { 1 };
            if bits >> (at % 8) & 1 == 0 {
                self.mark(offset + run, at - from - run);
                run = index.min(size);
            }
        }
        self.mark(offset + run, size - run);
    }

    /// Atomically replaces an aligned value of 2, 4, 8 or 16 bytes, and returns the old one.
    pub fn update(&self, offset: usize, size: usize, change: &dyn Fn(u128) -> u128) -> u128 {
        static WIDE: Mutex<()> = Mutex::new(());
        let pointer = self.pointer(offset, size);
        macro_rules! exchange {
            ($atomic:ty) => {{
                // SAFETY: the value is in bounds and, by the guard of this arm, aligned.
                let atomic = unsafe { <$atomic>::from_ptr(pointer.cast()) };
                let (Ok(old) | Err(old)) = atomic.fetch_update(SeqCst, SeqCst, |old| Some(change(old.into()) as _));
                old.into()
            }};
        }
        let is_aligned = pointer.addr() & (size - 1) == 0;
        self.mark(offset, size);
        match size {
            2 if is_aligned => exchange!(AtomicU16),
            4 if is_aligned => exchange!(AtomicU32),
            8 if is_aligned => exchange!(AtomicU64),
            _ => {
                let _exclusive = WIDE.lock();
                self.lend_mut(offset, size, |bytes| update_bytes(bytes, change))
            }
        }
    }

    #[inline(always)]
    fn marks(&self) -> Option<&[AtomicU8]> {
        let marks = self.assigned.as_ref().filter(|_| !self.is_all_assigned.load(Relaxed))?;
        // SAFETY: the storage was made with this size, and is only ever used through these atomics.
        Some(unsafe { std::slice::from_raw_parts(marks.start().cast(), self.size.div_ceil(8)) })
    }

    /// Records that the bytes were assigned.
    #[inline]
    pub fn mark(&self, offset: usize, size: usize) {
        let Some(marks) = self.marks().filter(|_| size != 0) else { return };
        if size == self.size {
            return self.is_all_assigned.store(true, Relaxed);
        }
        let set = |mark: &AtomicU8, bits: u8| match bits {
            _ if mark.load(Relaxed) & bits == bits => {}
            0xff => mark.store(bits, Relaxed),
            _ => drop(mark.fetch_or(bits, Relaxed)),
        };
        let last = offset + size - 1;
        let (head, tail) = (0xff << (offset % 8), 0xff >> (7 - last % 8));
        match &marks[offset / 8..=last / 8] {
            [only] => set(only, head & tail),
            [first, middle @ .., last] => {
                set(first, head);
                middle.iter().for_each(|mark| mark.store(0xff, Relaxed));
                set(last, tail);
            }
            [] => {}
        }
    }

    pub fn is_all_assigned(&self) -> bool {
        self.marks().is_none()
    }

    #[inline]
    pub fn is_assigned(&self, offset: usize, size: usize) -> bool {
        let Some(marks) = self.marks() else { return true };
        if offset % 8 + size <= 8 {
            return !marks[offset / 8].load(Relaxed) >> (offset % 8) & u8::MAX >> (8 - size) == 0;
        }
        (offset..offset + size).all(|at| marks[at / 8].load(Relaxed) >> (at % 8) & 1 != 0)
    }

    /// Makes a byte count as never written.
    pub fn unassign(&self, offset: usize) {
        if self.assigned.is_some() && self.is_all_assigned.swap(false, Relaxed) {
            self.marks().into_iter().flatten().for_each(|mark| mark.store(0xff, Relaxed));
        }
        if let Some(marks) = self.marks() {
            marks[offset / 8].fetch_and(!(1 << (offset % 8)), Relaxed);
        }
    }

    pub fn forget_assignments(&mut self) {
        *self.is_all_assigned.get_mut() = self.assigned.is_none();
        self.marks().into_iter().flatten().for_each(|mark| mark.store(0, Relaxed));
    }

    /// The part whose addresses have the high word `page`, if the buffer starts at the address `start`.
    #[inline(always)]
    pub fn window(&self, start: u64, page: u32) -> Window<'_> {
        let first = start.max(u64::from(page) << 32);
        let skipped = ((first - start) as usize).min(self.size);
        let size = (self.size - skipped).min(!(first as u32) as usize) as u32;
        Window { buffer: self, skipped, start: first as u32, size }
    }
}

/// Changes a little-endian value of up to 16 bytes, and returns the old one.
pub(super) fn update_bytes(bytes: &mut [u8], change: &dyn Fn(u128) -> u128) -> u128 {
    let mut old = [0; 16];
    old[..bytes.len()].copy_from_slice(bytes);
    let old = u128::from_le_bytes(old);
    bytes.copy_from_slice(&change(old).to_le_bytes()[..bytes.len()]);
    old
}

/// Part of a buffer, addressed by low words alone.
pub struct Window<'a> {
    buffer: &'a Buffer,
    skipped: usize,
    start: u32,
    size: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    /// Each half of the warp has one address. Halves, because many blocks are 16 threads wide.
    Uniform,
    /// Each half of the warp takes adjacent words.
    Contiguous,
    Scattered,
}

/// An access by a whole warp that is known to be in bounds.
pub struct Access<'a> {
    window: Window<'a>,
    addresses: &'a Row,
    size: u32,
    shape: Shape,
}

impl<'a> Window<'a> {
    /// `None` unless `size` bytes, a power of two, are aligned and in bounds at all 32 addresses.
    #[inline(always)]
    pub fn access(self, addresses: &'a Row, size: u32) -> Option<Access<'a>> {
        let (last, words) = (self.size.checked_sub(size)?, addresses.opaque());
        let heads = [words.0[0], words.0[HALF_WARP]];
        let (head_row, word_steps) = (halves(heads), WORD_STEPS.opaque());
        let step = |lane: usize| addresses.0[lane].wrapping_sub(head_row.0[lane]);
        let is_bad = |address: u32, last: u32| {
            address & size.wrapping_sub(1) | u32::from(address.wrapping_sub(self.start) > last)
        };
        let (shape, bad) = if union(step) == 0 {
            (Shape::Uniform, is_bad(heads[0], last) | is_bad(heads[1], last))
        } else if size == 4
            && union(|lane| step(lane) ^ word_steps.0[lane]) == 0
            && let Some(last) = self.size.checked_sub(4 * HALF_WARP as u32)
        {
            (Shape::Contiguous, is_bad(heads[0], last) | is_bad(heads[1], last))
        } else {
            (Shape::Scattered, union(|lane| is_bad(addresses.0[lane], last)))
        };
        (bad == 0).then_some(Access { window: self, addresses: words, size, shape })
    }
}

/// One word in each half of the warp.
#[inline(always)]
fn halves([low, high]: [u32; 2]) -> Row {
    Row(bytemuck::cast([[low; HALF_WARP], [high; HALF_WARP]]))
}

impl Access<'_> {
    /// Where part number `part`, of `unit` bytes, is for each lane.
    #[inline(always)]
    fn pointers(&self, part: usize, unit: usize) -> impl Fn(usize) -> *mut u8 {
        assert!((part + 1) * unit <= self.size as usize);
        let start = self.window.buffer.storage.start().wrapping_add(self.window.skipped).wrapping_add(part * unit);
        let origin = start.wrapping_sub(self.window.start as usize);
        move |lane| origin.wrapping_add(self.addresses.0[lane] as usize)
    }

    /// Part number `part` of each lane's bytes, zero-extended. `unit` is 1, 2 or 4.
    #[inline(always)]
    pub fn load(&self, part: usize, unit: usize) -> Row {
        let at = self.pointers(part, unit);
        // SAFETY: `Window::access` checked `size` bytes for every lane, and `pointers` that the part is among them.
        // A contiguous access covers the 64 bytes after the first lane of each half.
        unsafe {
            let word = |lane| at(lane).cast::<u32>().read_unaligned();
            match (unit, self.shape) {
                (4, Shape::Uniform) => halves([word(0), word(HALF_WARP)]),
                (4, Shape::Contiguous) => {
                    let half = |lane| at(lane).cast::<[u32; HALF_WARP]>().read_unaligned();
                    Row(bytemuck::cast([half(0), half(HALF_WARP)]))
                }
                (4, _) => Row::from_fn(word),
                (2, _) => Row::from_fn(|lane| at(lane).cast::<u16>().read_unaligned().into()),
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
                4 if self.shape == Shape::Contiguous && lanes == ALL_LANES => {
                    let [low, high]: [[u32; HALF_WARP]; 2] = bytemuck::cast(row.0);
                    at(0).cast::<[u32; HALF_WARP]>().write_unaligned(low);
                    at(HALF_WARP).cast::<[u32; HALF_WARP]>().write_unaligned(high);
                }
                4 => each_lane(lanes).for_each(|lane| at(lane).cast::<u32>().write_unaligned(row.0[lane])),
                2 => each_lane(lanes).for_each(|lane| at(lane).cast::<u16>().write_unaligned(row.0[lane] as u16)),
                _ => each_lane(lanes).for_each(|lane| at(lane).write(row.0[lane] as u8)),
            }
        }
    }

    /// Records that `lanes` have stored all their parts.
    #[inline(always)]
    pub fn mark(&self, lanes: LaneMask) {
        let Window { buffer, skipped, start, .. } = self.window;
        if buffer.marks().is_none() {
            return;
        }
        let (heads, run) = match self.shape {
            Shape::Contiguous if lanes == ALL_LANES => (1 | 1 << HALF_WARP, HALF_WARP),
            _ => (lanes, 1),
        };
        for lane in each_lane(heads) {
            buffer.mark(skipped + (self.addresses.0[lane] - start) as usize, self.size as usize * run);
        }
    }
}
