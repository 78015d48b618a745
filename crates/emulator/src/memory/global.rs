//! Global memory: the allocator of device addresses, and the table of the regions that exist.
//!
//! Regions have unmapped guard bytes between them, and an address is not used again until its zone
//! is spent, so that overruns and stale pointers fault.

use super::lent::{LentMemory, LentVariable};
use super::{
    ALLOCATIONS, Backing, Buffer, Change, HEAP, Lender, Region, RegionKind, SubAllocations,
    VARIABLES,
};
use crate::{Texture, chip};
use parking_lot::{Mutex, RwLock};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use target::{Error, Result};

const ALIGNMENT: u64 = 512;
/// A GPU gives large allocations pages of their own, and some programs count on that.
const LARGE_PAGE: u64 = 2 << 20;
/// How many unmapped bytes follow each region, at least.
const GUARD: u64 = 512;
/// How many freed regions are remembered. A use of a forgotten one is reported as out of bounds.
const REMEMBERED_FREES: usize = 1 << 18;
/// How far from a region an address may be and still be described by it.
const NEAR: u64 = 1 << 20;
/// How much of a transfer is held at once, which should fit in the cache.
const CHUNK: u64 = 256 << 10;

#[derive(Default)]
struct RegionTable {
    regions: BTreeMap<u64, Arc<Region>>,
    /// Where the search for room starts, in each zone.
    next_allocation: u64,
    next_variable: u64,
    next_heap: u64,
    /// The bytes of allocations and variables.
    allocated: u64,
    /// The bytes that kernels have allocated.
    heap: u64,
    /// The end and the kind of each freed region, by its start.
    freed: BTreeMap<u64, (u64, RegionKind)>,
}

impl RegionTable {
    /// The first address from `from` on in `zone` with room for `size` bytes and a guard.
    fn find_room(&self, zone: &Range<u64>, from: u64, size: u64, alignment: u64) -> Option<u64> {
        let mut start = from.max(zone.start).checked_next_multiple_of(alignment)?;
        loop {
            let end = start
                .checked_add(size + GUARD)
                .filter(|&end| end <= zone.end)?;
            match self
                .regions
                .range(..end)
                .next_back()
                .map(|(_, region)| region.range().end + GUARD)
            {
                Some(taken) if taken > start => {
                    start = taken.checked_next_multiple_of(alignment)?
                }
                _ => return Some(start),
            }
        }
    }

    /// Whether the allocator has gone past `address`, which so is allocated, freed or in a guard.
    fn was_handed_out(&self, address: u64) -> bool {
        (ALLOCATIONS.start..self.next_allocation).contains(&address)
            || (HEAP.start..self.next_heap).contains(&address)
    }

    /// The sum that regions of this kind count towards.
    fn total(&mut self, kind: &RegionKind) -> Option<&mut u64> {
        match kind {
            RegionKind::Allocation | RegionKind::Variable(_) => Some(&mut self.allocated),
            RegionKind::Heap => Some(&mut self.heap),
            _ => None,
        }
    }
}

/// What kernels have allocated at one moment, for a checkpoint.
#[derive(Clone)]
pub struct HeapSnapshot {
    regions: Vec<Arc<Region>>,
    next: u64,
}

impl HeapSnapshot {
    pub fn region_at(&self, address: u64) -> Option<Arc<Region>> {
        let next = self.regions.partition_point(|it| it.range().end <= address);
        let region = self.regions.get(next)?;
        region.holds(address, 1).then(|| region.clone())
    }

    pub fn blocks(&self) -> Vec<Range<u64>> {
        self.regions.iter().map(|it| it.range()).collect()
    }

    pub fn size_in_bytes(&self) -> usize {
        size_of_val(&self.regions[..])
    }
}

/// The global memory of one device.
#[derive(Default)]
pub struct GlobalMemory {
    table: RwLock<RegionTable>,
    /// Locked before `table`.
    lent: Mutex<LentMemory>,
    generation: AtomicU64,
    /// Counts copies from the host and the ends of launches, either of which may end a kernel's
    /// wait.
    outside_writes: AtomicU64,
    /// Whether new allocations record which bytes were written, which only a debugger asks.
    pub tracks_assignment: AtomicBool,
}

impl GlobalMemory {
    /// A new region of zeros. `None` if the total for its kind would exceed `capacity`.
    pub fn allocate(
        &self,
        size: u64,
        alignment: u64,
        kind: RegionKind,
        capacity: u64,
    ) -> Option<Arc<Region>> {
        let mut table = self.table.write();
        table
            .total(&kind)?
            .checked_add(size)
            .filter(|&total| total <= capacity.min(chip::MEMORY_SIZE))?;
        let is_variable = matches!(kind, RegionKind::Variable(_));
        let is_low = is_variable && size < (VARIABLES.end - VARIABLES.start) / 16;
        let (zone, next): (_, fn(&mut RegionTable) -> &mut u64) = match kind {
            RegionKind::Heap => (HEAP, |table| &mut table.next_heap),
            _ if is_low => (VARIABLES, |table| &mut table.next_variable),
            _ => (ALLOCATIONS, |table| &mut table.next_allocation),
        };
        let from = *next(&mut table);
        let alignment = alignment.max(if size > LARGE_PAGE / 2 {
            LARGE_PAGE
        } else {
            ALIGNMENT
        });
        let start = [from, 0]
            .into_iter()
            .find_map(|from| table.find_room(&zone, from, size, alignment))?;
        let buffer = Buffer::new(
            size as usize,
            !is_variable && self.tracks_assignment.load(Relaxed),
        )?;
        *next(&mut table) = start + size + GUARD;
        *table.total(&kind)? += size;
        let region = Arc::new(Region::new(start, buffer, kind));
        table.regions.insert(start, region.clone());
        Some(region)
    }

    /// Adds a region at addresses of the caller's choice.
    pub fn map(&self, region: Region) {
        self.table
            .write()
            .regions
            .insert(region.start, Arc::new(region));
        self.generation.fetch_add(1, Release);
    }

    /// Removes the region that starts at `address`, if its kind `is_expected`. Returns whether it
    /// did.
    pub fn free(&self, address: u64, is_expected: impl Fn(&RegionKind) -> bool) -> bool {
        let mut table = self.table.write();
        let Some(region) = table
            .regions
            .get(&address)
            .filter(|region| is_expected(&region.kind))
            .cloned()
        else {
            return false;
        };
        table.regions.remove(&address);
        table
            .freed
            .insert(address, (region.range().end, region.kind.clone()));
        if table.freed.len() > REMEMBERED_FREES {
            table.freed.pop_first();
        }
        if let Some(total) = table.total(&region.kind) {
            *total -= region.size;
        }
        self.generation.fetch_add(1, Release);
        true
    }

    pub fn heap(&self) -> HeapSnapshot {
        let table = self.table.read();
        HeapSnapshot {
            regions: table
                .regions
                .range(HEAP)
                .map(|(_, region)| region.clone())
                .collect(),
            next: table.next_heap,
        }
    }

    /// Puts the heap's regions back as they were. Their contents come from the undo log.
    pub fn set_heap(&self, heap: &HeapSnapshot) {
        let mut table = self.table.write();
        table.regions.retain(|start, _| !HEAP.contains(start));
        table.regions.extend(
            heap.regions
                .iter()
                .map(|region| (region.start, region.clone())),
        );
        table.next_heap = heap.next;
        table.heap = heap.regions.iter().map(|region| region.size).sum();
        self.generation.fetch_add(1, Release);
    }

    /// Changes whenever a region that a [`super::GlobalView`] has cached may have gone.
    #[inline]
    pub(super) fn generation(&self) -> u64 {
        self.generation.load(Acquire)
    }

    /// The bytes of allocations and variables, without the heap.
    pub fn allocated_size(&self) -> u64 {
        self.table.read().allocated
    }

    /// Sorted ranges that hold all regions, and all that the heap has ever had.
    pub fn extents(&self) -> Vec<Range<u64>> {
        let table = self.table.read();
        let below = table.regions.range(..HEAP.start).map(|(_, it)| it.range());
        let above = table.regions.range(HEAP.end..).map(|(_, it)| it.range());
        below.chain([HEAP]).chain(above).collect()
    }

    pub fn region_at(&self, address: u64) -> Option<Arc<Region>> {
        self.known_region_at(address).or_else(|| {
            let mut lent = self.lent.lock();
            // Another thread may have borrowed it meanwhile.
            self.known_region_at(address).or_else(|| {
                let region = Arc::new(lent.region_at(address)?);
                self.table
                    .write()
                    .regions
                    .insert(region.start, region.clone());
                Some(region)
            })
        })
    }

    fn known_region_at(&self, address: u64) -> Option<Arc<Region>> {
        let table = self.table.read();
        table
            .regions
            .range(..=address)
            .next_back()
            .map(|(_, region)| region)
            .filter(|r| r.holds(address, 1))
            .cloned()
    }

    /// The region that holds all of `size` bytes. The error has the first address that is missing.
    pub fn region_holding(&self, address: u64, size: u64) -> Result<Arc<Region>> {
        let region = self
            .region_at(address)
            .ok_or(Error::Inaccessible(address))?;
        if region.holds(address, size) {
            Ok(region)
        } else {
            Err(Error::Inaccessible(region.range().end))
        }
    }

    pub fn outside_writes(&self) -> u64 {
        self.outside_writes.load(Relaxed)
    }

    /// Tells the livelock check that something outside a launch may have changed memory.
    pub fn note_outside_write(&self) {
        self.outside_writes.fetch_add(1, Relaxed);
    }

    /// The region that held `address` until it was freed.
    pub fn freed_at(&self, address: u64) -> Option<(Range<u64>, RegionKind)> {
        let table = self.table.read();
        let (&start, (end, kind)) = table.freed.range(..=address).next_back()?;
        (address < *end).then(|| (start..*end, kind.clone()))
    }

    /// The region, or the sub-allocation in it, that an access to unmapped `address` was probably
    /// meant for.
    pub fn nearest(
        &self,
        address: u64,
        pools: &SubAllocations,
    ) -> Option<(Range<u64>, RegionKind)> {
        let region = self.nearest_region(address)?;
        let mut parts = pools.live_in(region.range());
        let part = if address < region.start {
            parts.next()
        } else {
            parts.next_back()
        };
        Some((part.unwrap_or(region.range()), region.kind.clone()))
    }

    fn nearest_region(&self, address: u64) -> Option<Arc<Region>> {
        // A lender's allocation is unknown until it is touched.
        let distances = (0..NEAR.ilog2()).map(|power| 1 << power);
        let mut probes =
            distances.flat_map(|it| [address.wrapping_sub(it), address.wrapping_add(it)]);
        if self.is_borrowing() {
            probes.find_map(|probe| self.region_at(probe));
        }
        let table = self.table.read();
        let below = table
            .regions
            .range(..=address)
            .next_back()
            .map(|(_, r)| (address.saturating_sub(r.range().end), r));
        let above = table
            .regions
            .range(address..)
            .next()
            .map(|(start, region)| (start - address, region));
        let nearest = below
            .into_iter()
            .chain(above)
            .min_by_key(|(distance, _)| *distance);
        let max_distance = if table.was_handed_out(address) {
            GUARD
        } else {
            NEAR
        };
        nearest
            .filter(|(distance, _)| *distance < max_distance)
            .map(|(_, region)| region.clone())
    }

    /// Says where an access to unmapped `address` lies.
    pub fn describe_miss(&self, address: u64, pools: &SubAllocations) -> String {
        match self.nearest(address, pools) {
            Some((bytes, kind)) => kind.describe_miss(bytes, address),
            _ if self.table.read().was_handed_out(address) && !self.is_borrowing() => {
                format!("at {address:#x}, which was freed or lies between allocations")
            }
            _ if address < NEAR => format!("at {address:#x}, through a null pointer"),
            _ if !crate::ARENA.contains(&address) && !self.is_borrowing() => {
                format!("at {address:#x}, which is not device memory")
            }
            _ => format!("at {address:#x}, outside every allocation"),
        }
    }

    /// See [`crate::Emulator::read_with`].
    pub fn read_with(
        &self,
        address: u64,
        size: u64,
        read: &mut dyn FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let region = self.region_holding(address, size)?;
        in_chunks(size, |offset, chunk| {
            region.read(address + offset, chunk)?;
            read(offset, chunk)
        })
    }

    /// See [`crate::Emulator::write_with`].
    pub fn write_with(
        &self,
        at: u64,
        size: u64,
        write: &mut dyn FnMut(u64, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        self.note_outside_write();
        let region = self.region_holding(at, size)?;
        let Some(buffer) = region.buffer() else {
            return in_chunks(size, |offset, chunk| {
                write(offset, chunk)?;
                region.write(at + offset, chunk)
            });
        };
        buffer.expect_writes(region.offset(at), size as usize);
        in_chunks(size, |offset, chunk| {
            write(offset, chunk)?;
            buffer.write_unmarked(region.offset(at + offset), chunk);
            Ok(())
        })?;
        // Marking all the chunks at once lets a fully written allocation skip its bitmap.
        buffer.mark(region.offset(at), size as usize);
        Ok(())
    }

    pub fn copy(&self, to: u64, from: u64, size: u64) -> Result<()> {
        self.note_outside_write();
        let destination = self.region_holding(to, size)?;
        let source = self.region_holding(from, size)?;
        if let (Some(target), Some(origin)) = (destination.buffer(), source.buffer())
            && to.abs_diff(from) >= size
        {
            target.expect_writes(destination.offset(to), size as usize);
            target.copy_from(
                destination.offset(to),
                origin,
                source.offset(from),
                size as usize,
            );
            return Ok(());
        }
        in_chunks(size, |offset, chunk| {
            // Going backwards keeps an overlapping source intact until it is read.
            let offset = if to > from {
                size - offset - chunk.len() as u64
            } else {
                offset
            };
            source.read(from + offset, chunk)?;
            destination.write(to + offset, chunk)
        })
    }
}

/// The memory that a [`Lender`] has.
impl GlobalMemory {
    /// Forgets all that has been borrowed, and borrows from `lender` from now on.
    pub fn replace_lender(&self, lender: Option<Arc<dyn Lender>>) {
        let mut lent = self.lent.lock();
        lent.replace_lender(lender);
        let mut table = self.table.write();
        table.regions.retain(|start, it| {
            !matches!(it.backing, Backing::Borrowed(_)) && !HEAP.contains(start)
        });
        table.heap = 0;
        for extent in &lent.extents {
            let next = match extent.start {
                start if VARIABLES.contains(&start) => &mut table.next_variable,
                start if ALLOCATIONS.contains(&start) => &mut table.next_allocation,
                start if HEAP.contains(&start) => &mut table.next_heap,
                _ => continue,
            };
            *next = (*next).max(extent.end + GUARD);
        }
        self.generation.fetch_add(1, Release);
    }

    /// Copies what the lender has in the zone of the heap, where each extent is one allocation.
    pub fn adopt_heap(&self, lender: &dyn Lender) -> Result<()> {
        for Range { start, end } in lender.heap_blocks() {
            let buffer = Buffer::new((end - start) as usize, false);
            let buffer =
                buffer.ok_or(Error::Failed("The host has no memory for a copy.".into()))?;
            self.map(Region::new(start, buffer, RegionKind::Heap));
            self.table.write().heap += end - start;
            let mut read = |offset, data: &mut [u8]| lender.read(start + offset, data);
            self.write_with(start, end - start, &mut read)?;
        }
        Ok(())
    }

    pub fn lender(&self) -> Option<Arc<dyn Lender>> {
        Some(self.lent.lock().loan.as_ref()?.lender.clone())
    }

    /// The lender's address of the variable that starts at `address` here.
    pub fn source_of(&self, address: u64) -> Option<u64> {
        Some(self.lent.lock().variables.get(&address)?.source)
    }

    fn is_borrowing(&self) -> bool {
        self.lent.lock().loan.is_some()
    }

    /// Why the lender has failed, as a clause.
    pub fn loan_failure(&self) -> Option<String> {
        let sentence = self.lent.lock().loan.as_ref()?.failure()?.to_string();
        Some(format!(
            "its memory cannot be read ({})",
            sentence.trim_end_matches('.')
        ))
    }

    pub fn lent_texture(&self, handle: u64) -> Option<Texture> {
        self.lent.lock().texture(handle)
    }

    /// Gives a variable that the lender has at `source` its address here.
    pub fn add_lent_variable(&self, variable: &ptx::Variable, source: u64) -> Option<u64> {
        let (name, size) = (variable.name.clone(), variable.size);
        let mut start = source;
        if variable.space == ptx::StateSpace::Const && !VARIABLES.contains(&source) {
            let mut table = self.table.write();
            start = table.find_room(&VARIABLES, table.next_variable, size, ALIGNMENT)?;
            table.next_variable = start + size + GUARD;
        }
        let variable = LentVariable { name, size, source };
        self.lent.lock().variables.insert(start, variable);
        Some(start)
    }

    pub fn remove_lent_variable(&self, address: u64) {
        self.lent.lock().variables.remove(&address);
    }

    /// What has been written to borrowed memory, by address.
    pub fn changes(&self) -> Vec<Change> {
        let table = self.table.read();
        let borrowed = table
            .regions
            .values()
            .filter_map(|region| match &region.backing {
                Backing::Borrowed(memory) => Some(memory.changes()),
                _ => None,
            });
        borrowed.flatten().collect()
    }
}

fn in_chunks(size: u64, mut visit: impl FnMut(u64, &mut [u8]) -> Result<()>) -> Result<()> {
    let mut chunk = vec![0; size.min(CHUNK) as usize];
    let mut offsets = (0..size).step_by(CHUNK as usize);
    offsets.try_for_each(|offset| visit(offset, &mut chunk[..(size - offset).min(CHUNK) as usize]))
}
