//! The latest launches on a device that cannot tell who made its grids. A grid is known by its
//! kernel, its sizes and its parameters.

use backend::{KernelLaunch, QueuedLaunch};
use std::collections::{HashMap, VecDeque};
use target::Origin;

/// Several times what a GPU's streams hold.
const MAX_LAUNCHES: usize = 1 << 13;

/// The launches of one process, oldest first, and how far the program has waited for them.
#[derive(Default)]
pub struct LaunchQueue {
    launches: VecDeque<QueuedLaunch>,
    /// How far waits have covered each stream.
    finished: HashMap<u64, Origin>,
    /// The entries of `finished` that the last wait has changed, as they were before.
    before_last_wait: HashMap<u64, Origin>,
}

/// Whether the wait that has ended last may be believed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LastWait {
    Sound,
    /// A store can fault after its kernel has ended, and so after a wait for that has succeeded.
    Doubtful,
}

impl LaunchQueue {
    pub fn is_empty(&self) -> bool {
        self.launches.is_empty()
    }

    pub fn add(&mut self, launch: QueuedLaunch) {
        if self.launches.len() == MAX_LAUNCHES {
            self.launches.pop_front();
        }
        self.launches.push_back(launch);
        if self.finished.len() > 2 * MAX_LAUNCHES {
            let oldest = self.launches[0].origin;
            self.finished.retain(|_, last| *last >= oldest);
        }
    }

    /// A wait has covered the launches up to `through` in these streams.
    pub fn finish(&mut self, streams: &[u64], through: Origin) {
        self.before_last_wait.clear();
        for &stream in streams {
            let last = self.finished.entry(stream).or_default();
            self.before_last_wait.insert(stream, *last);
            *last = through.max(*last);
        }
    }

    fn last_finished(&self, stream: u64, last_wait: LastWait) -> Origin {
        let before = self.before_last_wait.get(&stream);
        let before = before.filter(|_| last_wait == LastWait::Doubtful);
        *before.or(self.finished.get(&stream)).unwrap_or(&0)
    }

    /// The launches that may be in flight, oldest first.
    pub fn unfinished(&self, last_wait: LastWait) -> impl Iterator<Item = &QueuedLaunch> {
        let all = self.launches.iter();
        all.filter(move |it| it.origin > self.last_finished(it.stream, last_wait))
    }

    /// The launches that may have made a running grid, oldest first. Those are the ones whose
    /// kernel `fits`, and failing that any graph.
    pub fn makers(&self, fits: impl Fn(&KernelLaunch) -> bool) -> Vec<&QueuedLaunch> {
        let unfinished = || self.unfinished(LastWait::Sound);
        let is_match = |launch: &&QueuedLaunch| launch.kernel.as_ref().is_some_and(&fits);
        let mut found: Vec<_> = unfinished().filter(is_match).collect();
        if found.is_empty() {
            found.extend(unfinished().filter(|launch| launch.kernel.is_none()));
        }
        // A wait may have failed, or have overtaken a launch of another thread.
        if found.is_empty() {
            found.extend(self.launches.iter().filter(is_match));
        }
        found
    }

    /// The launches before one, latest first.
    pub fn before(&self, origin: Origin) -> impl Iterator<Item = &QueuedLaunch> {
        let end = self.launches.partition_point(|it| it.origin < origin);
        self.launches.range(..end).rev()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use target::Dim3;

    /// Each launch has a stream and a number of blocks, or 0 for a graph.
    fn queue_of(launches: &[(u64, u32)]) -> LaunchQueue {
        let mut queue = LaunchQueue::default();
        for (&(stream, blocks), origin) in launches.iter().zip(1..) {
            let kernel = (blocks > 0).then(|| KernelLaunch {
                kernel: None,
                grid_dim: Dim3::new(blocks, 1, 1),
                block_dim: Dim3::new(1, 1, 1),
                arguments: Box::default(),
            });
            queue.add(QueuedLaunch {
                origin,
                stream,
                kernel,
            });
        }
        queue
    }

    fn makers(queue: &LaunchQueue, blocks: u32) -> Vec<Origin> {
        let found = queue.makers(|kernel| kernel.grid_dim.x == blocks);
        found.iter().map(|launch| launch.origin).collect()
    }

    #[test]
    fn a_wait_rules_out_the_earlier_launches_of_its_stream() {
        let mut queue = queue_of(&[(8, 1), (16, 1), (8, 2), (8, 1)]);
        assert_eq!(makers(&queue, 1), [1, 2, 4]);
        queue.finish(&[8], 3);
        assert_eq!(makers(&queue, 1), [2, 4]);
        queue.finish(&[8, 16], 3);
        assert_eq!(makers(&queue, 1), [4]);
    }

    #[test]
    fn a_graph_in_flight_comes_before_a_finished_launch() {
        let mut queue = queue_of(&[(8, 1), (8, 0)]);
        assert_eq!(makers(&queue, 1), [1]);
        queue.finish(&[8], 1);
        assert_eq!(makers(&queue, 1), [2]);
    }

    #[test]
    fn only_the_last_wait_is_doubtful() {
        let mut queue = queue_of(&[(8, 1), (8, 1), (8, 1)]);
        queue.finish(&[8], 1);
        queue.finish(&[8], 2);
        let origins = |last_wait| Vec::from_iter(queue.unfinished(last_wait).map(|it| it.origin));
        assert_eq!(origins(LastWait::Sound), [3]);
        assert_eq!(origins(LastWait::Doubtful), [2, 3]);
    }
}
