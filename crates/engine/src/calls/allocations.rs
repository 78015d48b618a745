//! Device allocations and the sub-allocations of the program's own pools, with who made and who
//! freed each.

use crate::stacks::Recorded;
use crate::{Stack, Stacks};
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::rc::Rc;
use target::Origin;

const MAX_REMEMBERED_FREES: usize = 1 << 16;

/// Device or managed memory that the program has allocated, from CUDA or from a pool of its own.
#[derive(Debug, Clone)]
pub struct Allocation {
    /// Its bytes.
    pub range: Range<u64>,
    /// The call that allocated it.
    pub made_at: Stack,
    /// The call that freed it, if one has.
    pub freed_at: Option<Stack>,
    /// Whether a pool has handed it out.
    pub is_sub_allocation: bool,
}

/// A call that allocates or frees.
#[derive(Clone)]
pub struct MemoryCall {
    pub stack: Rc<Recorded>,
    /// The latest launch before it.
    after: Option<Origin>,
    /// Its place among the process's calls of this kind.
    number: u64,
}

impl MemoryCall {
    /// With no `launch`, every call so far counts.
    fn precedes(&self, launch: Option<Origin>) -> bool {
        launch.is_none() || self.after < launch
    }
}

#[derive(Clone)]
pub struct AllocationRecord {
    range: Range<u64>,
    made: MemoryCall,
    freed: Option<MemoryCall>,
}

impl AllocationRecord {
    fn freed_before(&self, launch: Option<Origin>) -> Option<&MemoryCall> {
        self.freed.as_ref().filter(|call| call.precedes(launch))
    }

    /// Whether a report would say the same of both.
    pub fn is_like(&self, other: &Self) -> bool {
        self.range == other.range && Rc::ptr_eq(&self.made.stack, &other.made.stack)
    }

    /// 0 if it holds `address`.
    fn distance(&self, address: u64) -> u64 {
        let above = address.saturating_sub(self.range.end - 1);
        above.max(self.range.start.saturating_sub(address))
    }
}

/// Allocations that do not overlap while they live.
#[derive(Default)]
pub struct AllocationTable {
    live: BTreeMap<u64, AllocationRecord>,
    /// Oldest first.
    freed: VecDeque<AllocationRecord>,
}

impl AllocationTable {
    /// It ends an earlier one with the same start, as when a pool resizes that.
    pub fn add(&mut self, range: Range<u64>, made: MemoryCall) {
        self.free(range.start, made.clone());
        self.live.insert(
            range.start,
            AllocationRecord {
                range,
                made,
                freed: None,
            },
        );
    }

    /// Gives the bytes of the live allocation that starts at `address`, if there is one.
    pub fn free(&mut self, address: u64, call: MemoryCall) -> Option<Range<u64>> {
        let record = self.live.remove(&address)?;
        let range = record.range.clone();
        if self.freed.len() == MAX_REMEMBERED_FREES {
            self.freed.pop_front();
        }
        self.freed.push_back(AllocationRecord {
            freed: Some(call),
            ..record
        });
        Some(range)
    }

    /// Frees all that start in `range`.
    pub fn free_within(&mut self, range: Range<u64>, call: &MemoryCall) {
        while let Some((&start, _)) = self.live.range(range.clone()).next() {
            self.free(start, call.clone());
        }
    }

    pub fn live_ranges(&self) -> Vec<Range<u64>> {
        self.live.values().map(|it| it.range.clone()).collect()
    }

    pub fn live_holder(&self, address: u64) -> Option<&AllocationRecord> {
        let (_, below) = self.live.range(..=address).next_back()?;
        below.range.contains(&address).then_some(below)
    }

    /// Those that have held `address`, latest first.
    fn holding(&self, address: u64) -> impl Iterator<Item = &AllocationRecord> {
        let all = self
            .live_holder(address)
            .into_iter()
            .chain(self.freed.iter().rev());
        all.filter(move |record| record.range.contains(&address))
    }

    fn live_at(&self, launch: Option<Origin>) -> impl Iterator<Item = &AllocationRecord> {
        let freed_since = self.freed.iter().rev();
        let freed_since = freed_since.take_while(move |it| it.freed_before(launch).is_none());
        self.live
            .values()
            .chain(freed_since)
            .filter(move |it| it.made.precedes(launch))
    }
}

/// The allocations of one process.
#[derive(Default)]
pub struct Allocations {
    pub whole: AllocationTable,
    pub sub: AllocationTable,
    call_count: u64,
}

impl Allocations {
    /// Numbers a call that comes `after` that launch.
    pub fn next_call(&mut self, stack: Rc<Recorded>, after: Option<Origin>) -> MemoryCall {
        self.call_count += 1;
        MemoryCall {
            stack,
            after,
            number: self.call_count,
        }
    }
}

/// The allocations of one process as a launch saw them, or as they are now. The host runs ahead of
/// its kernels, and its pools reuse addresses at once.
#[derive(Clone, Copy)]
pub struct AllocationView<'a> {
    pub(super) all: &'a Allocations,
    pub(super) stacks: Stacks<'a>,
    pub(super) launch: Option<Origin>,
    /// See [`super::captures::Captures::parts`].
    pub(super) captured: &'a [AllocationRecord],
}

impl AllocationView<'_> {
    fn whole(self, record: &AllocationRecord) -> Allocation {
        Allocation {
            range: record.range.clone(),
            made_at: self.stacks.entries(&record.made.stack),
            freed_at: record
                .freed
                .as_ref()
                .map(|it| self.stacks.entries(&it.stack)),
            is_sub_allocation: false,
        }
    }

    fn sub(self, record: &AllocationRecord) -> Allocation {
        let freed = record.freed_before(self.launch);
        Allocation {
            freed_at: freed.map(|it| self.stacks.entries(&it.stack)),
            is_sub_allocation: true,
            ..self.whole(record)
        }
    }

    /// The live ones by address, each followed by its sub-allocations.
    pub fn live(self) -> Vec<Allocation> {
        let whole = self.all.whole.live.values().map(|it| self.whole(it));
        let sub = self.all.sub.live_at(self.launch).map(|it| self.sub(it));
        let mut all: Vec<_> = whole.chain(sub).collect();
        all.sort_by_key(|it| it.range.start);
        all
    }

    /// The sub-allocation or else the allocation that holds `address`, or that last did.
    pub fn at(self, address: u64) -> Option<Allocation> {
        self.holder(address, |_| true)
    }

    fn holder(self, address: u64, is_wanted: impl Fn(&Range<u64>) -> bool) -> Option<Allocation> {
        // A pool may also lie in a variable.
        let whole = self.all.whole.holding(address).next();
        // Older sub-allocations were parts of an earlier allocation at the same address.
        let captured = self
            .captured
            .iter()
            .filter(|it| it.range.contains(&address));
        let captured = captured.filter(|_| whole.is_some_and(|whole| whole.freed.is_none()));
        let subs = captured.chain(self.all.sub.holding(address));
        let mut subs =
            subs.filter(|it| whole.is_none_or(|whole| it.made.number > whole.made.number));
        let sub = subs.find(|it| it.made.precedes(self.launch) && is_wanted(&it.range));
        sub.map(|it| self.sub(it))
            .or_else(|| Some(self.whole(whole?)))
    }

    /// The allocation from CUDA itself that holds `address`, or that last did.
    pub fn whole_at(self, address: u64) -> Option<Allocation> {
        Some(self.whole(self.all.whole.holding(address).next()?))
    }

    /// The one with just these bytes.
    pub fn of_bytes(self, range: &Range<u64>) -> Option<Allocation> {
        self.holder(range.start, |bytes| bytes == range)
    }

    /// The one that `address` is or was in, or else the nearest live one. Of a pool it gives the
    /// nearest part.
    pub fn nearest(self, address: u64) -> Option<Allocation> {
        let holder = self.at(address);
        if holder
            .as_ref()
            .is_some_and(|it| it.is_sub_allocation || it.freed_at.is_some())
        {
            return holder;
        }
        let distance = |record: &&AllocationRecord| record.distance(address);
        let whole = self.all.whole.live.values().min_by_key(distance)?;
        let subs = self
            .captured
            .iter()
            .chain(self.all.sub.live_at(self.launch));
        // A tensor in an expandable segment may span several mappings.
        let sub = subs
            .filter(|it| it.range.start < whole.range.end && whole.range.start < it.range.end)
            .min_by_key(distance);
        Some(sub.map_or_else(|| self.whole(whole), |it| self.sub(it)))
    }
}
