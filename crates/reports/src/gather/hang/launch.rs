//! A kernel in flight, with its threads grouped by state and stack.

use super::code::CodeAnalysis;
use super::sample::{Sample, ThreadSample};
use crate::data::{AlikeDeviceThreads, LaunchRecord, SampledState, StackRecord};
use crate::gather::{Inspector, kernel};
use crate::{grouped, merged};
use engine::{DeviceThread, Stack};
use std::cmp::Reverse;
use std::collections::HashSet;
use target::{Dim3, Grid};

/// A thread that is resident in the last sample.
struct ThreadHistory {
    thread: DeviceThread,
    /// One for each sample that has the thread, so at least one, the oldest first.
    samples: Vec<ThreadSample>,
}

/// Threads with the same state and stack.
struct Cohort {
    state: SampledState,
    stack: Stack,
    threads: Vec<DeviceThread>,
}

/// `None` if the last of `samples` has no thread of `grid`.
pub fn launch_record(
    inspector: &Inspector,
    grid: &Grid,
    samples: &[Sample],
) -> Option<LaunchRecord> {
    let histories = histories(grid, samples);
    let kernel = kernel::inspect(inspector, grid, Some(histories.first()?.thread)).record;
    let first_warps = samples[0].warps_of(grid.launch());
    let first_count: usize = first_warps.map(|(_, warp)| warp.threads.len()).sum();
    let makes_progress = first_count != histories.len()
        || histories.iter().any(|it| it.samples.len() < samples.len());
    Some(LaunchRecord {
        kernel,
        makes_progress,
        groups: group_records(inspector, cohorts(inspector, grid, histories)),
    })
}

/// In the order of blocks, then of threads.
fn histories(grid: &Grid, samples: &[Sample]) -> Vec<ThreadHistory> {
    let mut histories = Vec::new();
    let last = samples.last().into_iter();
    for (key, warp) in last.flat_map(|last| last.warps_of(grid.launch())) {
        let warps: Vec<_> = samples.iter().filter_map(|it| it.warp(key)).collect();
        for &thread in &warp.threads {
            let samples = warps.iter().filter_map(|it| it.thread(thread.lane.lane));
            histories.push(ThreadHistory {
                thread,
                samples: samples.collect(),
            });
        }
    }
    histories.sort_by_key(|ThreadHistory { thread, .. }| {
        let block = grid.grid_dim.index_of(thread.block);
        (block, grid.block_dim.index_of(thread.thread))
    });
    histories
}

/// Groups in three steps, so that each costly question is asked once for many threads: by equal
/// samples, then by the addresses that stand for their state, then by the frames at those.
fn cohorts(inspector: &Inspector, grid: &Grid, histories: Vec<ThreadHistory>) -> Vec<Cohort> {
    let chip = inspector.devices().chip(grid.device);
    let mut code = CodeAnalysis::new(inspector.code(), chip.map_or(0, |chip| chip.architecture));

    let by_samples = grouped(histories, |history| history.samples.clone());
    let by_address = grouped(by_samples, |(samples, _)| classify(&mut code, samples));
    let cohorts = by_address.into_iter().map(|((state, addresses), groups)| {
        let histories = groups.into_iter().flat_map(|(_, histories)| histories);
        Cohort {
            state,
            stack: inspector.stack_at(&addresses),
            threads: histories.map(|history| history.thread).collect(),
        }
    });
    let key = |it: &Cohort| (it.state, StackRecord::from(&*it.stack));
    merged(cohorts, key, |first, next| {
        first.threads.extend(next.threads)
    })
}

/// What a thread is doing, and the pc and return addresses that stand for that.
fn classify(code: &mut CodeAnalysis, samples: &[ThreadSample]) -> (SampledState, Vec<u64>) {
    let last = &samples[samples.len() - 1];
    let is_still = samples.iter().all(|it| it.stack == last.stack);
    let in_loop = common_loop(code, samples);
    // A lane inside a loop is waiting only if it never had a turn.
    let may_wait =
        in_loop.is_none() || (samples.len() > 1 && samples.iter().all(|it| !it.is_active));
    let waiting_stack = || [&[code.waiting_place(last.stack[0])], &last.stack[1..]].concat();
    match in_loop {
        _ if is_still && samples.iter().all(|it| it.is_at_barrier) => {
            (SampledState::AtBarrier, waiting_stack())
        }
        _ if is_still && last.has_diverged && may_wait => (SampledState::Diverged, waiting_stack()),
        Some(addresses) => (SampledState::Looping, addresses),
        None if is_still && samples.len() > 1 => (SampledState::Standing, last.stack.to_vec()),
        None => (SampledState::Running, last.stack.to_vec()),
    }
}

/// The condition of the innermost loop that holds every sample, followed by its return addresses.
/// A sample in a function that the loop calls counts as inside it.
fn common_loop(code: &mut CodeAnalysis, samples: &[ThreadSample]) -> Option<Vec<u64>> {
    let shallowest = samples.iter().map(|it| it.stack.len()).min()?;
    (1..=shallowest).rev().find_map(|depth| {
        let outer: Vec<_> = samples
            .iter()
            .map(|it| &it.stack[it.stack.len() - depth..])
            .collect();
        let callers = &outer[0][1..];
        if outer.iter().any(|stack| stack[1..] != *callers) {
            return None;
        }
        let addresses: Vec<_> = outer.iter().map(|stack| stack[0]).collect();
        Some([&[code.loop_around(&addresses)?], callers].concat())
    })
}

/// The threads that others wait for come first, then other threads that move, then the waiters.
fn group_records(inspector: &Inspector, mut cohorts: Vec<Cohort>) -> Vec<AlikeDeviceThreads> {
    let held_up: HashSet<Dim3> = threads_of(&cohorts, true).map(|it| it.block).collect();
    cohorts.sort_by_cached_key(|Cohort { state, threads, .. }| {
        let is_awaited = threads.iter().any(|it| held_up.contains(&it.block));
        (
            state.is_waiting(),
            !is_awaited,
            *state,
            Reverse(threads.len()),
        )
    });
    let awaited_by = |waiters: &Cohort| {
        let blocks: HashSet<_> = waiters.threads.iter().map(|it| it.block).collect();
        let awaited = threads_of(&cohorts, false).filter(|it| blocks.contains(&it.block));
        let awaited: Vec<_> = awaited.copied().collect();
        (!awaited.is_empty()).then(|| awaited[..].into())
    };
    let record = |cohort: &Cohort| AlikeDeviceThreads {
        state: cohort.state,
        threads: cohort.threads[..].into(),
        waits_for: Some(cohort)
            .filter(|cohort| cohort.state.is_waiting())
            .and_then(awaited_by),
        stack: cohort.stack[..].into(),
        source: inspector.excerpt(&cohort.stack, 0),
    };
    cohorts.iter().map(record).collect()
}

/// The threads that wait, or those that do not.
fn threads_of(cohorts: &[Cohort], is_waiting: bool) -> impl Iterator<Item = &DeviceThread> {
    let chosen = cohorts
        .iter()
        .filter(move |cohort| cohort.state.is_waiting() == is_waiting);
    chosen.flat_map(|cohort| &cohort.threads)
}
