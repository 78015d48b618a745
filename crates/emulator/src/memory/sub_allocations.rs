//! How the program's own pools have divided their memory.
//!
//! Only the checks look at this. Without them a kernel can reach a whole pool, as on a GPU.

use rpds::RedBlackTreeMapSync;
use std::ops::Range;
use std::sync::Arc;

/// What a pool has done with some of its bytes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PoolUse {
    /// They are one whole sub-allocation.
    Live,
    /// They were last part of this sub-allocation.
    Freed(Range<u64>),
    /// They are padding, or have never been handed out.
    Unused,
}

/// The sub-allocations at one moment. A clone costs nothing, so each launch keeps those of the
/// moment when it was queued: a pool frees memory as soon as its last kernel is in the stream.
#[derive(Clone, Default)]
pub struct SubAllocations {
    /// By its start, the end and the use of each span. Spans do not overlap.
    spans: RedBlackTreeMapSync<u64, (u64, PoolUse)>,
    /// For a node of a graph, those of the moment when it was made.
    captured: Option<Arc<Self>>,
}

impl SubAllocations {
    /// Whether no memory belongs to a pool.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    /// These, and above them the ones that were live at a graph's capture. Its temporaries have
    /// been freed by the time that it is launched.
    pub fn with_captured(&self, captured: &Self) -> Self {
        Self {
            spans: self.spans.clone(),
            captured: Some(captured.clone().into()),
        }
    }

    /// The bytes around `address` that have the same use, which is `None` outside every pool.
    pub fn span_at(&self, address: u64) -> (Range<u64>, Option<&PoolUse>) {
        if let Some(bytes) = self.captured.as_ref().and_then(|it| it.live_at(address)) {
            return (bytes, Some(&PoolUse::Live));
        }
        match self.spans.range(..=address).next_back() {
            Some((&start, (end, usage))) if address < *end => (start..*end, Some(usage)),
            below => {
                let above = self.spans.range(address..).next();
                let start = below.map_or(0, |(_, (end, _))| *end);
                (start..above.map_or(u64::MAX, |(&start, _)| start), None)
            }
        }
    }

    /// Every span, by address.
    pub fn spans(&self) -> Vec<(Range<u64>, PoolUse)> {
        let mut all = self.clone();
        for bytes in self.captured.iter().flat_map(|it| it.live_in(0..u64::MAX)) {
            all.set(bytes, Some(PoolUse::Live));
        }
        let spans = all.spans.iter();
        Vec::from_iter(spans.map(|(&start, (end, usage))| (start..*end, usage.clone())))
    }

    /// The live sub-allocation that holds `address`.
    pub fn live_at(&self, address: u64) -> Option<Range<u64>> {
        let (span, usage) = self.span_at(address);
        (usage == Some(&PoolUse::Live)).then_some(span)
    }

    /// The sub-allocation that held `address`, if that has been freed and not reused.
    pub fn freed_at(&self, address: u64) -> Option<Range<u64>> {
        match self.span_at(address) {
            (_, Some(PoolUse::Freed(bytes))) => Some(bytes.clone()),
            _ => None,
        }
    }

    /// The live sub-allocations that start in `range`.
    pub fn live_in(&self, range: Range<u64>) -> impl DoubleEndedIterator<Item = Range<u64>> {
        let spans = self.spans.range(range);
        spans.filter_map(|(&start, (end, usage))| (*usage == PoolUse::Live).then_some(start..*end))
    }

    /// The live sub-allocation that an access to unused bytes at `address` was probably meant for.
    /// Overruns are more common than underruns, so the one below comes first.
    pub fn neighbour_of_unused(&self, address: u64) -> Option<Range<u64>> {
        let (span, _) = self.span_at(address);
        let below = self.live_at(span.start.wrapping_sub(1));
        below.or_else(|| self.live_at(span.end))
    }

    /// Gives `bytes` a new use, or with `None` takes them out of their pool.
    pub fn set(&mut self, bytes: Range<u64>, usage: Option<PoolUse>) {
        if bytes.is_empty() {
            return;
        }
        let before = self.spans.range(..bytes.end).rev();
        let overlapping = before.take_while(|(_, (end, _))| *end > bytes.start);
        let overlapping: Vec<_> = overlapping.map(|(&at, span)| (at, span.clone())).collect();
        for (start, (end, old)) in overlapping {
            self.spans.remove_mut(&start);
            // A sub-allocation that is carved up is itself a pool, and the rest is its owner's.
            for rest in [start..bytes.start, bytes.end..end] {
                if !rest.is_empty() && old != PoolUse::Live {
                    self.spans.insert_mut(rest.start, (rest.end, old.clone()));
                }
            }
        }
        if let Some(usage) = usage {
            self.spans.insert_mut(bytes.start, (bytes.end, usage));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reuse_leaves_the_rest_freed_and_earlier_clones_alone() {
        let mut now = SubAllocations::default();
        now.set(100..900, Some(PoolUse::Unused));
        now.set(200..500, Some(PoolUse::Live));
        let earlier = now.clone();
        now.set(200..500, Some(PoolUse::Freed(200..500)));
        now.set(300..400, Some(PoolUse::Live));

        assert_eq!(earlier.live_at(499), Some(200..500));
        assert_eq!(now.live_in(0..1000).next(), Some(300..400));
        assert_eq!(now.freed_at(299), Some(200..500));
        assert_eq!(now.freed_at(400), Some(200..500));
        assert_eq!(now.span_at(500), (500..900, Some(&PoolUse::Unused)));
        assert_eq!(now.span_at(99), (0..100, None));
        assert_eq!(now.span_at(900), (900..u64::MAX, None));
        assert_eq!(earlier.neighbour_of_unused(800), Some(200..500));
        assert_eq!(earlier.neighbour_of_unused(100), Some(200..500));

        now.set(0..1000, None);
        assert!(now.is_empty());
    }
}
