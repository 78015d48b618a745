//! A launch that its owner can run elsewhere, so that the emulator may give it up.

use crate::execute::{Block, RunOutcome, RunningLaunch};
use crate::memory::HEAP;
use std::time::{Duration, Instant};
use target::{
    Dim3, Exception, ExceptionKind, LaneMask, LaneWords, Predicate, Register, Space, Special,
    WARP_SIZE, WarpReader, lanes_of,
};

/// How many blocks start before their turn, at most.
const MAX_EARLY_BLOCKS: usize = 64;
/// How far into a grid such blocks are looked for.
const MAX_SEARCHED_BLOCKS: u64 = 1 << 26;
/// How long all of a launch's blocks may do nothing but poll.
const PATIENCE: Duration = Duration::from_secs(3);

/// Why a tentative launch has not run to its end.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Retreat {
    /// No breakpoint, watchpoint or check concerns it, and the user has changed nothing in it.
    Unneeded,
    /// It has had an exception, of which the debugger has heard.
    Faulted(ExceptionKind),
    /// The emulator cannot run it, for the reason in this clause.
    Unable(String),
}

/// The state of one such launch.
#[derive(Default)]
pub struct Tentative {
    /// It is given up as soon as nothing concerns it.
    pub is_optional: bool,
    /// The user has changed its registers or its memory.
    pub is_edited: bool,
    /// Set if the launch is given up for a reason that the debugger is not to stop for.
    pub retreat: Option<Retreat>,
    /// The blocks in which a breakpoint may stop, in order.
    pub concerned: Vec<u64>,
    /// There may be more of them.
    pub has_more_concerned: bool,
    polls_since: Option<Instant>,
}

impl Tentative {
    pub fn new(is_optional: bool) -> Self {
        Self {
            is_optional,
            ..Self::default()
        }
    }

    /// Finds the blocks for the breakpoints as they are now.
    pub fn survey(&mut self, launch: &RunningLaunch) {
        self.polls_since = None;
        self.concerned.clear();
        let conditions = launch.kernel.breakpoint_conditions();
        self.has_more_concerned = conditions.is_none();
        let Some(conditions) = conditions.filter(|all| !all.is_empty()) else {
            return;
        };
        let end = launch.grid.count().min(MAX_SEARCHED_BLOCKS);
        let batches = (0..end).step_by(WARP_SIZE);
        let all = batches.flat_map(|first| possible_blocks(launch.grid, first, &conditions));
        self.concerned.extend(all.take(MAX_EARLY_BLOCKS));
        self.has_more_concerned =
            self.concerned.len() == MAX_EARLY_BLOCKS || end < launch.grid.count();
    }

    /// Whether the launch is to be given up, now that a block has run with this outcome.
    pub fn obstacle(
        &mut self,
        launch: &RunningLaunch,
        block: &Block,
        outcome: RunOutcome,
    ) -> Option<String> {
        if outcome != RunOutcome::Spinning || self.is_edited {
            self.polls_since = None;
        } else if self.polls_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
            return Some("it seems to wait for another kernel or for the host".into());
        }
        let exception = block
            .warps
            .iter()
            .find_map(|warp| warp.exception.as_ref())?;
        match launch.resources.memory.loan_failure() {
            Some(clause) => Some(clause),
            None => own_fault(launch, exception),
        }
    }
}

/// The clause for an exception that comes of the emulator's limits, and not of a bug in the kernel.
fn own_fault(launch: &RunningLaunch, exception: &Exception) -> Option<String> {
    let memory = &launch.resources.memory;
    // A GPU does not say where its heap is.
    let may_be_in_heap = |address: u64| {
        launch.program().mentions_heap()
            && address > u32::MAX.into()
            && !HEAP.contains(&address)
            && memory.nearest(address, &launch.sub_allocations).is_none()
    };
    match exception.kind {
        ExceptionKind::UnsupportedInstruction => {
            let detail = exception.detail.as_deref().unwrap_or_default();
            Some(format!("it needs what the emulator lacks ({detail})"))
        }
        ExceptionKind::InvalidPc => {
            Some("it calls through a pointer that was made on the GPU".into())
        }
        ExceptionKind::IllegalAddress if may_be_in_heap(exception.address?.offset) => {
            Some("it seems to use memory that a kernel has allocated on the GPU".into())
        }
        _ => None,
    }
}

/// Of the 32 blocks from `first` on, those whose index rules out not all of `conditions`.
fn possible_blocks(
    grid: Dim3,
    first: u64,
    conditions: &[Predicate],
) -> impl Iterator<Item = u64> + use<> {
    let mut blocks = BlocksAsLanes { grid, first };
    let possible = |all, condition: &Predicate| all | condition.possible(&mut blocks);
    let lanes = lanes_of(conditions.iter().fold(0, possible));
    lanes
        .map(move |lane| first + u64::from(lane))
        .filter(move |&index| index < grid.count())
}

/// Stands for a warp whose lanes are in consecutive blocks, and of which nothing else is known.
struct BlocksAsLanes {
    grid: Dim3,
    first: u64,
}

impl WarpReader for BlocksAsLanes {
    fn register(&mut self, register: Register, lanes: LaneMask) -> LaneWords {
        let side = |size: Dim3, axis: u8| {
            [size.x, size.y, size.z]
                .get(usize::from(axis))
                .map(|&it| it.into())
        };
        LaneWords::from_fn(lanes, |lane| match register {
            Register::Special(Special::BlockIdx(axis)) => {
                side(self.grid.position_of(self.first + u64::from(lane)), axis)
            }
            Register::Special(Special::GridDim(axis)) => side(self.grid, axis),
            _ => None,
        })
    }

    fn load(&mut self, _: u8, _: Space, _: u64, _: u8) -> Option<u64> {
        None
    }
}
