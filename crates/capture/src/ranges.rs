//! Sets of addresses.

use std::collections::BTreeMap;
use std::ops::Range;

/// Ranges that do not overlap. Those that touch stay apart.
#[derive(Default)]
pub struct Ranges(BTreeMap<u64, u64>);

impl Ranges {
    pub fn at(&self, address: u64) -> Option<Range<u64>> {
        let (&start, &end) = self.0.range(..=address).next_back()?;
        (address < end).then_some(start..end)
    }

    /// The parts of `range` that are not in the set.
    pub fn gaps_in(&self, range: Range<u64>) -> Vec<Range<u64>> {
        let mut from = self.at(range.start).map_or(range.start, |it| it.end);
        let mut gaps = Vec::new();
        for (&start, &end) in self.0.range(from.min(range.end)..range.end) {
            gaps.push(from..start);
            from = end;
        }
        gaps.push(from..range.end);
        gaps.retain(|gap| !gap.is_empty());
        gaps
    }

    /// Adds the parts of `range` that are new, and gives them.
    pub fn add(&mut self, range: Range<u64>) -> Vec<Range<u64>> {
        let gaps = self.gaps_in(range);
        self.0.extend(gaps.iter().map(|gap| (gap.start, gap.end)));
        gaps
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn sorted(&self) -> Vec<Range<u64>> {
        self.0.iter().map(|(&start, &end)| start..end).collect()
    }
}

/// The one of the `sorted` ranges that holds `address`.
pub fn holder(sorted: &[Range<u64>], address: u64) -> Option<&Range<u64>> {
    let next = sorted.partition_point(|range| range.end <= address);
    sorted.get(next).filter(|range| range.start <= address)
}

/// `range` in consecutive parts of at most `size` bytes.
pub fn steps(range: Range<u64>, size: u64) -> impl Iterator<Item = Range<u64>> {
    let end = range.end;
    range
        .step_by(size as usize)
        .map(move |start| start..end.min(start + size))
}
