//! The record of a program's CUDA calls: who launched and allocated what, which calls failed, and
//! how long they took.

mod allocations;
mod captures;
mod failures;
mod findings;
mod launches;
mod matching;
mod queue;
mod recorder;
mod tracing;

pub use allocations::{Allocation, AllocationView};
pub(crate) use failures::FailedCalls;
pub(crate) use matching::Maker;
pub use matching::{PastKernel, PastLaunch};
pub(crate) use recorder::CallRecorder;

use crate::Stacks;
use target::{LaunchId, Origin, ProcessId};

/// What one process's calls have left behind.
#[derive(Default)]
pub(crate) struct CallRecord {
    pub launches: launches::Launches,
    queue: queue::LaunchQueue,
    captures: captures::Captures,
    pub allocations: allocations::Allocations,
    pub traced: tracing::OpenCalls,
}

impl CallRecord {
    /// The record of a process that is one launch, which `stack` once made.
    pub fn of_capture(stack: Vec<backend::CapturedFrame>) -> Self {
        let mut record = Self::default();
        let site = launches::LaunchSite {
            thread: 0,
            stack: crate::stacks::Recorded::captured(stack).into(),
            is_stack_fresh: true,
        };
        record.launches.add(Origin::default(), site);
        record
    }
}

/// Answers questions from the record of one process's CUDA calls.
#[derive(Clone, Copy)]
pub struct Calls<'a> {
    pub(crate) stacks: Stacks<'a>,
    pub(crate) process: ProcessId,
}

impl<'a> Calls<'a> {
    fn record(self) -> Option<&'a CallRecord> {
        Some(&self.stacks.inferior.processes.get(&self.process)?.calls)
    }

    /// The allocations that are known now. `None` if the process has ended.
    pub fn allocations(self) -> Option<AllocationView<'a>> {
        self.allocations_before(None)
    }

    /// The allocations as they were when `launch` was made, if that is known.
    pub fn allocations_of(self, launch: Option<LaunchId>) -> Option<AllocationView<'a>> {
        let captured = launch.and_then(|it| self.captured_parts(it));
        Some(AllocationView {
            captured: captured.unwrap_or_default(),
            ..self.allocations_before(launch.and_then(|it| Some(self.maker(it)?.origin)))?
        })
    }

    fn allocations_before(self, launch: Option<Origin>) -> Option<AllocationView<'a>> {
        Some(AllocationView {
            all: &self.record()?.allocations,
            stacks: self.stacks,
            launch,
            captured: &[],
        })
    }
}
