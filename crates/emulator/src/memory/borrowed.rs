//! Memory that belongs to another device or to a file. It is copied in chunks as they are first
//! touched, and what is written stays here until its owner takes it.

use super::{Buffer, HEAP, MappedBuffer};
use crate::{ARENA, Texture};
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use target::Result;

const CHUNK_SIZE: u64 = 64 << 10;
/// Up to this size a region is one chunk, so that any access of a warp takes a fast path.
const MAX_UNDIVIDED_SIZE: u64 = 2 << 20;
/// That of a [`Buffer`].
const ALIGNMENT: u64 = 64;
/// No GPU has memory below this, or above that. The checks ask about any number.
const PLAUSIBLE: Range<u64> = 1 << 16..1 << 57;

/// The owner of the memory that a launch borrows. Any thread may ask it.
pub trait Lender: Send + Sync {
    /// The allocation or variable that holds `address`, if there is one.
    fn allocation_at(&self, address: u64) -> Result<Option<Range<u64>>>;

    /// Reads bytes of one allocation.
    fn read(&self, address: u64, data: &mut [u8]) -> Result<()>;

    /// The texture or surface object with this handle, whose texels it lends too.
    fn texture(&self, handle: u64) -> Result<Option<Texture>>;

    /// What kernels have allocated, as far as it knows.
    fn heap_blocks(&self) -> Vec<Range<u64>> {
        let is_in_heap = |it: &Range<u64>| HEAP.contains(&it.start);
        self.extents().into_iter().filter(is_in_heap).collect()
    }

    /// Sorted and disjoint ranges, outside which it has no memory and is not asked for any. The
    /// emulator keeps its own allocations above those that are in its [`ARENA`].
    fn extents(&self) -> Vec<Range<u64>> {
        any_gpus_extents()
    }
}

/// The [`Lender::extents`] of a GPU of which nothing is known.
pub fn any_gpus_extents() -> Vec<Range<u64>> {
    vec![PLAUSIBLE.start..ARENA.start, ARENA.end..PLAUSIBLE.end]
}

/// Where the first chunk of a region starts, and the size of each.
fn chunks_of(region: &Range<u64>) -> (u64, u64) {
    let base = region.start / ALIGNMENT * ALIGNMENT;
    match region.end - base > MAX_UNDIVIDED_SIZE {
        true => (base, CHUNK_SIZE),
        false => (base, MAX_UNDIVIDED_SIZE),
    }
}

/// The part of `allocation` that a [`Lender`] is asked for when a launch touches `bytes` of it.
pub fn borrowed_around(allocation: &Range<u64>, bytes: Range<u64>) -> Range<u64> {
    let (base, size) = chunks_of(allocation);
    let start = base + bytes.start.saturating_sub(base) / size * size;
    let end = base + bytes.end.saturating_sub(base).next_multiple_of(size);
    start.max(allocation.start)..end.min(allocation.end)
}

/// A lender, for the time of one launch.
pub struct Loan {
    pub lender: Arc<dyn Lender>,
    /// The first, after which the launch cannot be trusted.
    failure: OnceLock<target::Error>,
}

impl Loan {
    pub fn new(lender: Arc<dyn Lender>) -> Self {
        let failure = OnceLock::new();
        Self { lender, failure }
    }

    pub fn failure(&self) -> Option<&target::Error> {
        self.failure.get()
    }

    pub fn ask<T>(&self, question: impl FnOnce(&dyn Lender) -> Result<T>) -> Result<T> {
        match self.failure.get() {
            Some(error) => Err(error.clone()),
            // What a capture lacks fails only the access that needs it.
            None => question(&*self.lender).inspect_err(|error| {
                if !matches!(error, target::Error::NotCaptured(_)) {
                    _ = self.failure.set(error.clone());
                }
            }),
        }
    }
}

/// The bytes of one region. Its methods take addresses that the region holds.
pub struct BorrowedMemory {
    loan: Arc<Loan>,
    bytes: Range<u64>,
    /// Added to an address, it gives the lender's.
    displacement: u64,
    /// Where the first chunk starts, which is aligned.
    base: u64,
    chunk_size: u64,
    /// In each, the bytes that count as assigned are those that have been written here.
    chunks: Box<[OnceLock<Option<Box<Buffer>>>]>,
}

impl BorrowedMemory {
    /// The lender has the first of `bytes` at `source`.
    pub fn new(loan: Arc<Loan>, bytes: Range<u64>, source: u64) -> Self {
        let (base, chunk_size) = chunks_of(&bytes);
        let size = bytes.end - base;
        Self {
            loan,
            displacement: source.wrapping_sub(bytes.start),
            bytes,
            base,
            chunk_size,
            chunks: (0..size.div_ceil(chunk_size))
                .map(|_| OnceLock::new())
                .collect(),
        }
    }

    /// The index and the start of the chunk that would hold `address`.
    #[inline(always)]
    fn chunk_of(&self, address: u64) -> (usize, u64) {
        let index = address.wrapping_sub(self.base) >> self.chunk_size.trailing_zeros();
        (
            index as usize,
            self.base.wrapping_add(index * self.chunk_size),
        )
    }

    /// The chunk at any `address`, if it is here and all its bytes are the region's.
    #[inline]
    pub fn mapped_at(&self, address: u64) -> Option<MappedBuffer<'_>> {
        let (index, base) = self.chunk_of(address);
        let buffer = self.chunks.get(index)?.get()?.as_deref()?;
        (base >= self.bytes.start).then_some(MappedBuffer { buffer, base })
    }

    fn fetch(&self, base: u64) -> Result<Box<Buffer>> {
        let (start, end) = (
            base.max(self.bytes.start),
            self.bytes.end.min(base + self.chunk_size),
        );
        self.loan.ask(|lender| {
            let mut data = vec![0; (end - start) as usize];
            lender.read(start.wrapping_add(self.displacement), &mut data)?;
            let no_room = || target::Error::Failed("The host has no memory for a copy.".into());
            let buffer = Buffer::new((end - base) as usize, true).ok_or_else(no_room)?;
            buffer.write_unmarked((start - base) as usize, &data);
            Ok(buffer.into())
        })
    }

    /// The chunk that holds `address`, and the offset in it.
    fn locate(&self, address: u64) -> Result<(&Buffer, usize)> {
        let (index, base) = self.chunk_of(address);
        let chunk = self.chunks[index].get_or_init(|| self.fetch(base).ok());
        let failure = || self.loan.failure().cloned();
        let failure = || failure().unwrap_or(target::Error::NotCaptured(address));
        Ok((
            chunk.as_deref().ok_or_else(failure)?,
            (address - base) as usize,
        ))
    }

    /// Gives `visit` each chunk's part of `size` bytes, with its offset and its place among them.
    fn in_chunks(
        &self,
        address: u64,
        size: usize,
        mut visit: impl FnMut(&Buffer, usize, Range<usize>),
    ) -> Result<()> {
        let mut done = 0;
        while done < size {
            let (buffer, offset) = self.locate(address + done as u64)?;
            let end = size.min(done + buffer.size() - offset);
            visit(buffer, offset, done..end);
            done = end;
        }
        Ok(())
    }

    pub fn read(&self, address: u64, data: &mut [u8]) -> Result<()> {
        self.in_chunks(address, data.len(), |buffer, at, part| {
            buffer.read(at, &mut data[part])
        })
    }

    pub fn write(&self, address: u64, data: &[u8]) -> Result<()> {
        self.in_chunks(address, data.len(), |buffer, at, part| {
            buffer.write(at, &data[part])
        })
    }

    /// See [`Buffer::update`].
    pub fn update(&self, address: u64, size: usize, change: &dyn Fn(u128) -> u128) -> Result<u128> {
        let (buffer, offset) = self.locate(address)?;
        Ok(buffer.update(offset, size, change))
    }

    /// One for each chunk that has been written.
    pub fn changes(&self) -> impl Iterator<Item = Change> {
        let bases = (self.base..).step_by(self.chunk_size as usize);
        bases.zip(&self.chunks).filter_map(|(base, chunk)| {
            let buffer = chunk.get()?.as_deref()?;
            let runs = Vec::from_iter(buffer.assigned(0..buffer.size()));
            let (start, end) = (runs.first()?.start, runs.last()?.end);
            let mut data = vec![0; end - start];
            buffer.read(start, &mut data);
            Some(Change {
                address: (base + start as u64).wrapping_add(self.displacement),
                data,
                written: runs
                    .iter()
                    .map(|run| run.start - start..run.end - start)
                    .collect(),
            })
        })
    }
}

/// Bytes of one of a [`Lender`]'s allocations, as a launch has left them.
#[derive(Debug, PartialEq, Eq)]
pub struct Change {
    /// The lender's address of the first.
    pub address: u64,
    /// Between the runs that were written, it has what was read.
    pub data: Vec<u8>,
    /// In order, as offsets in `data`.
    pub written: Vec<Range<usize>>,
}
