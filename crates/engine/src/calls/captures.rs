//! The launches that have gone into graphs, with the sub-allocations that they were given. A
//! graph's pool frees and reuses those during the capture, long before any kernel runs.

use super::allocations::{AllocationRecord, AllocationTable};
use backend::KernelLaunch;
use std::collections::VecDeque;

const MAX_CAPTURES: usize = 1 << 15;

/// Those of one process, oldest first.
#[derive(Default)]
pub struct Captures(VecDeque<(KernelLaunch, Vec<AllocationRecord>)>);

impl Captures {
    pub fn add(&mut self, launch: KernelLaunch, parts: &AllocationTable) {
        let words = launch.arguments.as_chunks().0.iter();
        let given = words.filter_map(|&word| parts.live_holder(u64::from_le_bytes(word)));
        let given = given.cloned().collect();
        if self.0.len() == MAX_CAPTURES {
            self.0.pop_front();
        }
        self.0.push_back((launch, given));
    }

    /// What a graph's kernel was given, if all the launches that `fit` it agree.
    pub fn parts(&self, fits: impl Fn(&KernelLaunch) -> bool) -> Option<&[AllocationRecord]> {
        let mut lists = self.0.iter().filter(|it| fits(&it.0)).map(|it| &it.1);
        let first = lists.next()?;
        let agrees = |other: &Vec<AllocationRecord>| {
            other.len() == first.len() && other.iter().zip(first).all(|(a, b)| a.is_like(b))
        };
        lists.all(agrees).then_some(first)
    }
}
