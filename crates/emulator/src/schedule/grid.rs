//! One launch as the scheduler sees it: its resident blocks, and the host threads that run them.

use super::{Retreat, Tentative};
use crate::execute::{Block, ResidentThread, RunOutcome, RunningLaunch};
use crate::memory::GlobalView;
use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use target::{ExceptionKind, Motion};

/// How many blocks are resident at a stop, unless more have to be.
const WINDOW: usize = 64;
/// How many instructions a warp may run on after another has hit a breakpoint.
const SETTLING_BUDGET: u64 = 100_000;

/// What a host thread panicked with.
pub type Panic = Box<dyn Any + Send>;

/// A step that the debugger has asked for, and that the launch's own thread will make.
pub struct MotionRequest {
    pub thread: ResidentThread,
    pub motion: Motion,
}

pub struct ScheduledGrid {
    pub launch: Arc<RunningLaunch>,
    /// The blocks that have started and that no host thread has out, with the next to run first.
    pub resident: VecDeque<Block>,
    /// How many host threads have blocks out.
    pub runners: usize,
    /// How many host threads the launch has besides the one that made it.
    pub helpers: usize,
    /// The blocks that the debugger started before their turn.
    pub started_early: Vec<u64>,
    pub failure: Option<ExceptionKind>,
    /// The first panic of one of its threads, which is also a failure.
    pub panic: Option<Panic>,
    /// One host thread runs all the blocks, in an order that repeats.
    pub is_serial: bool,
    /// A warp has hit a breakpoint, and [`settle`] has yet to let the others catch up.
    pub must_settle: bool,
    pub stopped_at_launch: bool,
    pub motion: Option<MotionRequest>,
    pub tentative: Option<Tentative>,
}

impl ScheduledGrid {
    pub fn new(launch: &Arc<RunningLaunch>, tentative: Option<Tentative>) -> Self {
        Self {
            launch: launch.clone(),
            resident: VecDeque::new(),
            runners: 0,
            helpers: 0,
            started_early: Vec::new(),
            failure: None,
            panic: None,
            is_serial: false,
            must_settle: false,
            stopped_at_launch: false,
            motion: None,
            tentative,
        }
    }

    /// Takes the next block that has not started.
    pub fn claim_block(&mut self) -> Option<u64> {
        std::iter::from_fn(|| self.launch.claim_block())
            .find(|index| !self.started_early.contains(index))
    }

    /// Starts blocks until `count` are resident, or none is left.
    pub fn make_resident(&mut self, count: usize) {
        while self.resident.len() < count && self.failure.is_none() {
            let Some(index) = self.claim_block() else {
                return;
            };
            match Block::new(&self.launch, index) {
                Some(block) => self.put_back(block, false),
                None => self.fail(ExceptionKind::Other),
            }
        }
    }

    /// Starts as many blocks as the user should see at a stop.
    pub fn fill_window(&mut self) {
        self.make_resident(if self.launch.workspace.is_some() {
            usize::MAX
        } else {
            WINDOW
        });
    }

    /// Takes back a block that has run. One that has finished is dropped, and one with an exception
    /// fails the launch.
    pub fn put_back(&mut self, block: Block, runs_next: bool) {
        if let Some(kind) = block.exception() {
            self.fail(kind);
        }
        match (block.is_alive(), runs_next) {
            (true, true) => self.resident.push_front(block),
            (true, false) => self.resident.push_back(block),
            (false, _) => {}
        }
    }

    /// See [`RunningLaunch::restart_dropped_history`]. No block may be out.
    pub fn restart_dropped_history(&self) {
        self.launch
            .restart_dropped_history(&self.resident, &self.started_early);
    }

    pub fn fail(&mut self, kind: ExceptionKind) {
        self.failure.get_or_insert(kind);
        self.launch.interrupt.store(true, Relaxed);
    }

    /// Forgets the last stop, and lets the warps that stand on a breakpoint step over it.
    pub fn resume(&mut self) {
        if self.failure.is_some() {
            self.resident.clear();
        }
        let warps = self.resident.iter_mut().flat_map(|block| &mut block.warps);
        for warp in warps.filter(|warp| warp.hit != 0) {
            warp.step_over_breakpoint();
        }
        self.must_settle = false;
        self.stopped_at_launch = false;
        self.is_serial = self.launch.must_run_serially();
        self.launch.observation.lock().watchpoints.clear_hits();
        if let Some(tentative) = &mut self.tentative {
            tentative.is_optional |= self.launch.stops_at_brkpt;
        }
        self.turn_to_breakpoints();
    }
}

/// For a tentative launch. These do nothing in any other.
impl ScheduledGrid {
    pub fn note_edit(&mut self) {
        if let Some(tentative) = &mut self.tentative {
            tentative.is_edited = true;
        }
    }

    /// Whether it has been given up, so that its failure is none to show.
    pub fn has_retreated(&self) -> bool {
        self.tentative
            .as_ref()
            .is_some_and(|it| it.retreat.is_some())
    }

    pub fn retreat(&mut self, reason: Retreat) {
        if let Some(tentative) = &mut self.tentative {
            tentative.retreat.get_or_insert(reason);
            self.fail(ExceptionKind::Other);
            self.resident.clear();
        }
    }

    fn is_pending(&self, block: u64) -> bool {
        block >= self.launch.first_pending_block() && !self.started_early.contains(&block)
    }

    /// Puts the blocks first in which a breakpoint may stop, however far into the grid they are. No
    /// block may be out.
    pub fn turn_to_breakpoints(&mut self) {
        let Some(tentative) = self.tentative.as_mut().filter(|_| self.failure.is_none()) else {
            return;
        };
        tentative.survey(&self.launch);
        let concerned = tentative.concerned.clone();
        // The first blocks come in their turn, and a check has to see them in order.
        let is_far = concerned
            .first()
            .is_some_and(|&it| it > self.launch.first_pending_block());
        if is_far && !self.launch.is_observed() {
            tentative.is_optional = true;
            for &index in concerned.iter().rev() {
                if let Some(block) = self
                    .is_pending(index)
                    .then(|| Block::new(&self.launch, index))
                    .flatten()
                {
                    self.started_early.push(index);
                    self.put_back(block, true);
                }
            }
        }
        self.retreat_if_unneeded();
    }

    pub fn retreat_if_unneeded(&mut self) {
        let is_unfinished = |&index: &u64| {
            self.is_pending(index) || self.resident.iter().any(|it| it.position.index == index)
        };
        let is_unneeded = |it: &Tentative| {
            it.is_optional
                && !(it.is_edited || it.has_more_concerned || self.launch.is_observed())
                && !it.concerned.iter().any(is_unfinished)
        };
        if self.failure.is_none()
            && self.runners == 0
            && self.tentative.as_ref().is_some_and(is_unneeded)
        {
            self.retreat(Retreat::Unneeded);
        }
    }
}

/// Runs the blocks from index `first` on until each warp stands on a breakpoint, cannot move or has
/// spent its budget. That is how a GPU looks at a stop, where all warps run at once.
pub fn settle(launch: &RunningLaunch, global: &mut GlobalView, blocks: &mut [Block], first: usize) {
    let limits_of = |block: &Block| {
        block
            .warps
            .iter()
            .map(|warp| warp.executed + SETTLING_BUDGET)
            .collect::<Vec<_>>()
    };
    let mut unsettled: VecDeque<_> = blocks
        .iter()
        .map(limits_of)
        .enumerate()
        .skip(first)
        .collect();
    while let Some((index, ends)) = unsettled.pop_front().filter(|_| !launch.is_interrupted()) {
        launch.checkpoint_if_due(blocks.iter());
        match blocks[index].run(launch, global, SETTLING_BUDGET, |warp| {
            ends[warp.number as usize]
        }) {
            RunOutcome::Hit => unsettled.push_front((index, ends)),
            RunOutcome::Paused | RunOutcome::Spinning => unsettled.push_back((index, ends)),
            RunOutcome::Finished | RunOutcome::Held => {}
            RunOutcome::Halted | RunOutcome::Faulted => return,
        }
    }
}
