//! Finding the memory that a launch can reach.
//!
//! Memory has no types, so every aligned word that is an address counts as a pointer. The search is
//! breadth first, so that a limit costs what is furthest from the parameters.

use crate::MAX_MEMORY;
use crate::format::BLOCK_SIZE;
use crate::index::{Layout, PoolSpan, StoredTexture};
use crate::ranges::{Ranges, holder, steps};
use emulator::{LaunchDescription, Lender, PoolUse, borrowed_around};
use ptx::decode::Operation;
use rustc_hash::FxHashSet;
use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;
use target::{Error, Result, cancellation};

const WORD: u64 = 8;
/// How much of a pool is kept on each side of a sub-allocation, for a replay of an overrun.
const MARGIN: u64 = 64 << 10;
/// How far below its array a parameter may point, as for indices that start at 1.
const MAX_BIAS: u64 = 4 << 10;
const MAX_OBJECTS: usize = 1 << 20;
/// How many numbers may turn out to be no address. On a GPU each costs a call of the driver.
const MAX_MISSES: usize = 1 << 16;
/// A larger number in memory is not taken for the handle of a texture. A parameter may be.
const MAX_HANDLE: u64 = 1 << 12;

/// Bytes that the launch can reach.
struct Object {
    bytes: Range<u64>,
    /// Texels hold none.
    may_hold_pointers: bool,
}

struct Gatherer<'a> {
    launch: &'a LaunchDescription,
    lender: &'a dyn Lender,
    store: &'a mut dyn FnMut(&[u8]) -> Result<()>,
    extents: Vec<Range<u64>>,
    uses_textures: bool,
    pending: VecDeque<Object>,
    allocations: Ranges,
    objects: Ranges,
    stored: Ranges,
    stored_size: u64,
    misses: FxHashSet<u64>,
    tried_handles: FxHashSet<u64>,
    omissions: BTreeSet<String>,
    layout: Layout,
}

/// Gives `store` the bytes of [`Layout::stored`], in order. `known` are the program's allocations.
pub fn gather(
    launch: &LaunchDescription,
    known: &[Range<u64>],
    lender: &dyn Lender,
    store: &mut dyn FnMut(&[u8]) -> Result<()>,
) -> Result<Layout> {
    let mut gatherer = Gatherer {
        launch,
        lender,
        store,
        extents: lender.extents(),
        uses_textures: launch.texts.iter().any(|text| uses_textures(text)),
        pending: VecDeque::new(),
        allocations: Ranges::default(),
        objects: Ranges::default(),
        stored: Ranges::default(),
        stored_size: 0,
        misses: FxHashSet::default(),
        tried_handles: FxHashSet::default(),
        omissions: BTreeSet::new(),
        layout: Layout::default(),
    };
    for variable in &launch.variables {
        let size = launch.texts[variable.text].variables[variable.index].size;
        let bytes = variable.address..variable.address + size;
        if gatherer.allocation_at(bytes.start)?.is_none() {
            gatherer.allocations.add(bytes.clone());
        }
        gatherer.reach(bytes, true);
    }
    gatherer.scan(0, &launch.parameters, u64::MAX)?;
    for &word in launch.parameters.as_chunks().0 {
        let word = u64::from_le_bytes(word);
        let next = known.get(known.partition_point(|it| it.end <= word));
        if let Some(next) = next.filter(|it| (1..=MAX_BIAS).contains(&it.start.wrapping_sub(word)))
        {
            gatherer.follow(next.start, true)?;
        }
    }
    // What it cannot reach still decides how much it can allocate.
    if launch.mentions_heap() {
        lender
            .heap_blocks()
            .into_iter()
            .try_for_each(|it| gatherer.follow(it.start, true).map(drop))?;
    }
    while let Some(object) = gatherer.pending.pop_front() {
        gatherer.copy(object)?;
    }
    for bytes in known {
        if gatherer.allocations.gaps_in(bytes.clone()) == [bytes.clone()] {
            gatherer.allocations.add(bytes.clone());
        }
    }
    if launch.code_address.is_none() && (launch.mentions_heap() || calls_through_pointers(launch)) {
        let omission = "Its module uses the heap or pointers to functions. A replay faults at any \
                        such pointer that was made before the launch.";
        gatherer.omissions.insert(omission.into());
    }
    Ok(gatherer.finish())
}

fn uses_textures(text: &ptx::Module) -> bool {
    use Operation::{SurfaceTransfer, TextureFetch, TextureQuery};
    let instructions = text.functions.iter().flat_map(|it| it.decoded());
    let mut operations = instructions.map(|it| &it.operation);
    operations.any(|it| matches!(it, TextureFetch(_) | SurfaceTransfer(_) | TextureQuery(_)))
}

fn calls_through_pointers(launch: &LaunchDescription) -> bool {
    let functions = launch.texts.iter().flat_map(|text| &text.functions);
    let mut instructions = functions.flat_map(|it| it.decoded());
    instructions.any(|it| match &it.operation {
        Operation::Call(call) => !matches!(call.callee, ptx::Operand::Function(_)),
        _ => false,
    })
}

impl Gatherer<'_> {
    fn allocation_at(&mut self, address: u64) -> Result<Option<Range<u64>>> {
        if let Some(known) = self.allocations.at(address) {
            return Ok(Some(known));
        }
        if self.misses.contains(&address) {
            return Ok(None);
        }
        match self.lender.allocation_at(address)? {
            Some(bytes) => _ = self.allocations.add(bytes),
            None => _ = self.misses.insert(address),
        }
        Ok(self.allocations.at(address))
    }

    fn reach(&mut self, bytes: Range<u64>, may_hold_pointers: bool) {
        let new = self.objects.add(bytes).into_iter();
        self.pending.extend(new.map(|bytes| Object {
            bytes,
            may_hold_pointers,
        }));
    }

    /// Reaches what holds `address`. Says whether anything does.
    fn follow(&mut self, address: u64, may_hold_pointers: bool) -> Result<bool> {
        if self.objects.at(address).is_some() {
            return Ok(true);
        }
        if self.objects.count() >= MAX_OBJECTS || self.misses.len() >= MAX_MISSES {
            let omission = "Some pointers were not followed, since the memory has too many.";
            self.omissions.insert(omission.into());
            return Ok(true);
        }
        let Some(allocation) = self.allocation_at(address)? else {
            return Ok(false);
        };
        let within =
            |bytes: Range<u64>| bytes.start.max(allocation.start)..bytes.end.min(allocation.end);
        let bytes = match self.launch.sub_allocations.span_at(address) {
            (span, None) => within(span),
            (span, Some(PoolUse::Live)) => span,
            (_, Some(PoolUse::Freed(bytes))) => within(bytes.clone()),
            (_, Some(PoolUse::Unused)) => return Ok(false),
        };
        self.reach(bytes, may_hold_pointers);
        Ok(true)
    }

    /// Follows the words of `data`, which is at `address`.
    fn scan(&mut self, address: u64, data: &[u8], max_handle: u64) -> Result<()> {
        let aligned = data.get((address.wrapping_neg() % WORD) as usize..);
        for &word in aligned.unwrap_or_default().as_chunks().0 {
            let word = u64::from_le_bytes(word);
            // A pointer may also be the end of an array.
            for address in [word, word.wrapping_sub(1)] {
                if holder(&self.extents, address).is_some() && self.follow(address, true)? {
                    break;
                }
            }
            if self.uses_textures && (1..max_handle).contains(&word) {
                self.try_handle(word)?;
            }
        }
        Ok(())
    }

    fn try_handle(&mut self, handle: u64) -> Result<()> {
        if self.tried_handles.insert(handle)
            && let Some(texture) = self.lender.texture(handle)?
        {
            let levels = texture.mipmaps.iter().flat_map(|it| it.levels.iter());
            for address in levels.map(|level| level.0).chain([texture.address]) {
                self.follow(address, false)?;
            }
            let textures = &mut self.layout.textures;
            textures.insert(handle, StoredTexture::new(&texture));
        }
        Ok(())
    }

    /// Stores an object with its surroundings. A tensor may span several allocations.
    fn copy(&mut self, object: Object) -> Result<()> {
        let Range { mut start, end } = object.bytes;
        while start < end
            && let Some(allocation) = self.allocation_at(start)?
        {
            let own = start..end.min(allocation.end);
            start = own.end;
            let wanted = own.start.saturating_sub(MARGIN)..own.end + MARGIN;
            let wanted = borrowed_around(&allocation, wanted);
            let gaps = self.stored.gaps_in(wanted.clone());
            let size: u64 = gaps.iter().map(|gap| gap.end - gap.start).sum();
            if self.stored_size + size > MAX_MEMORY {
                self.omissions.insert(format!(
                    "Some memory was left out, since a capture holds at most {} GiB.",
                    MAX_MEMORY >> 30
                ));
                continue;
            }
            self.copy_part(wanted.start..own.start, false)?;
            self.copy_part(own.clone(), object.may_hold_pointers)?;
            self.copy_part(own.end..wanted.end, false)?;
        }
        Ok(())
    }

    fn copy_part(&mut self, part: Range<u64>, scans: bool) -> Result<()> {
        // No word lies across two steps.
        let first = part.start.next_multiple_of(WORD).min(part.end);
        for step in steps(part.start..first, WORD).chain(steps(first..part.end, BLOCK_SIZE)) {
            cancellation::check()?;
            if !scans && self.stored.gaps_in(step.clone()).is_empty() {
                continue;
            }
            let mut data = vec![0; (step.end - step.start) as usize];
            match self.lender.read(step.start, &mut data) {
                // What an earlier capture lacks, a capture of its replay lacks too.
                Err(Error::NotCaptured(_)) => continue,
                other => other?,
            }
            for new in self.stored.add(step.clone()) {
                let offset = |address| (address - step.start) as usize;
                (self.store)(&data[offset(new.start)..offset(new.end)])?;
                self.stored_size += new.end - new.start;
                match self.layout.stored.last_mut() {
                    Some(last) if last.end == new.start => last.end = new.end,
                    _ => self.layout.stored.push(new),
                }
            }
            if scans {
                self.scan(step.start, &data, MAX_HANDLE)?;
            }
        }
        Ok(())
    }

    fn finish(self) -> Layout {
        let mut spans = self.launch.sub_allocations.spans();
        spans.retain(|(span, _)| self.allocations.gaps_in(span.clone()) != [span.clone()]);
        Layout {
            allocations: self.allocations.sorted(),
            objects: self.objects.sorted(),
            pools: spans.into_iter().map(PoolSpan::new).collect(),
            omissions: self.omissions.into_iter().collect(),
            ..self.layout
        }
    }
}
