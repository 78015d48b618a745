//! A host thread that runs blocks of one launch.

use super::grid::Panic;
use super::{Retreat, RunMode, ScheduledGrid, Scheduler, SchedulerState, settle};
use crate::check::{BlockedProgram, WakeScope, wake_scope_if_stuck};
use crate::execute::{Block, RunOutcome, RunningLaunch, run_motion};
use crate::memory::GlobalView;
use parking_lot::MutexGuard;
use std::panic::{self, AssertUnwindSafe};
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, Scope};
use std::time::Duration;
use target::ExceptionKind;

/// How many instructions a host thread runs between visits to the scheduler. A launch with fewer
/// starts no helper.
const QUANTUM: u64 = 32 << 10;
/// A block that has run this many instructions may be waiting for another without polling, so the
/// others get a turn.
const MAX_UNINTERRUPTED: u64 = 128 * QUANTUM;

/// How many blocks take turns when a seed varies the schedule.
const INTERLEAVED: usize = 8;
/// How long a stuck launch sleeps between tries, while a CUDA call could still free it.
const STALL_INTERVAL: Duration = Duration::from_millis(20);

static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

/// One host thread's part in a launch.
pub struct LaunchWorker<'scope, 'env> {
    scheduler: &'env Scheduler,
    launch: &'env RunningLaunch,
    scope: &'scope Scope<'scope, 'env>,
    /// Whether this is the thread that made the launch. Helpers leave as soon as they have nothing
    /// to do.
    is_leader: bool,
    global: GlobalView,
    /// A finished block, whose memory the next can use.
    spare: Option<Block>,
    /// Whether it has run a quantum, after which it may start a helper.
    has_run: bool,
    /// Whether it counts among its grid's runners.
    has_blocks_out: bool,
    /// Its last block spins, perhaps waiting for one that has not started.
    wants_new_block: bool,
}

enum BlockTask {
    Continue(Block),
    /// The block with this linear index.
    Start(u64),
}

impl<'scope, 'env> LaunchWorker<'scope, 'env> {
    pub fn new(
        scheduler: &'env Scheduler,
        launch: &'env RunningLaunch,
        scope: &'scope Scope<'scope, 'env>,
        is_leader: bool,
    ) -> Self {
        let global = launch.global_view();
        Self {
            scheduler,
            launch,
            scope,
            is_leader,
            global,
            spare: None,
            has_run: false,
            has_blocks_out: false,
            wants_new_block: false,
        }
    }

    fn grid<'a>(&self, state: &'a mut SchedulerState) -> &'a mut ScheduledGrid {
        state
            .grid(self.launch.id)
            .expect("a grid outlives its workers")
    }

    /// Runs blocks until the launch ends, or for a helper until there are none. A panic fails the
    /// launch, and is kept in its grid.
    pub fn work(mut self) -> Result<(), ExceptionKind> {
        loop {
            match panic::catch_unwind(AssertUnwindSafe(|| self.work_until_done())) {
                Ok(result) => return result,
                Err(payload) => self
                    .scheduler
                    .change(|state| self.recover_from_panic(state, payload)),
            }
        }
    }

    /// Fails the launch, and leaves nobody waiting for the blocks that a panic has lost.
    fn recover_from_panic(&mut self, state: &mut SchedulerState, payload: Panic) {
        let had_blocks_out = std::mem::take(&mut self.has_blocks_out);
        let grid = self.grid(state);
        grid.runners -= usize::from(had_blocks_out);
        grid.resident.clear();
        grid.motion = None;
        grid.panic.get_or_insert(payload);
        grid.fail(ExceptionKind::Other);
        // The debugger may be waiting for the end of a step.
        if state.mode == RunMode::Suspended {
            state.suspend_and_announce();
        }
    }

    fn work_until_done(&mut self) -> Result<(), ExceptionKind> {
        let mut state = self.scheduler.lock();
        loop {
            let mode = state.mode;
            let grid = self.grid(&mut state);
            let is_alone = self.is_leader && grid.runners == 0;
            let may_run = mode == RunMode::Running && grid.failure.is_none() && !grid.must_settle;
            if may_run
                && (is_alone || !grid.is_serial)
                && let Some(work) = self.choose(grid)
            {
                self.run(&mut state, work);
            } else if !self.is_leader {
                grid.helpers -= 1;
                return Ok(());
            } else if is_alone && let Some(request) = grid.motion.take() {
                self.run_all(&mut state, |launch, global, blocks| {
                    run_motion(launch, global, blocks, request.thread, &request.motion);
                });
            } else if !is_alone || mode == RunMode::Suspended {
                self.scheduler.changed.wait(&mut state);
            } else if mode == RunMode::ShutDown {
                return Err(ExceptionKind::Other);
            } else if grid.must_settle && grid.failure.is_none() {
                grid.fill_window();
                self.run_all(&mut state, |launch, global, blocks| {
                    settle(launch, global, blocks, 0)
                });
            } else {
                return grid.failure.map_or(Ok(()), Err);
            }
        }
    }

    /// The block to run next: a resident one if possible, unless the last one waits for a new one.
    fn choose(&mut self, grid: &mut ScheduledGrid) -> Option<BlockTask> {
        if grid.is_serial {
            grid.restart_dropped_history();
        }
        self.launch.checkpoint_if_due(&grid.resident);
        let has_room = grid.resident.len() + grid.runners < self.launch.capacity();
        let is_due =
            grid.resident.is_empty() || std::mem::take(&mut self.wants_new_block) && has_room;
        let started = if is_due { grid.claim_block() } else { None };
        started
            .map(BlockTask::Start)
            .or_else(|| grid.resident.pop_front().map(BlockTask::Continue))
    }

    /// Starts another thread if there is work for one. Each helper does so too, which fills many
    /// cores quickly.
    fn start_helper(&self, grid: &mut ScheduledGrid) {
        let has_work = self.launch.has_pending_blocks() || !grid.resident.is_empty();
        if self.has_run && has_work && !grid.is_serial && grid.helpers + 1 < *CORES {
            let Self {
                scheduler,
                launch,
                scope,
                ..
            } = *self;
            if let Some(history) = &launch.history {
                history.stop_recording();
            }
            let helper = move || Self::new(scheduler, launch, scope, false).work();
            grid.helpers += usize::from(
                thread::Builder::new()
                    .name("emulator".into())
                    .spawn_scoped(scope, helper)
                    .is_ok(),
            );
        }
    }

    /// Runs `work` for a quantum without the lock, and then acts on how it ended.
    fn run(&mut self, state: &mut MutexGuard<SchedulerState>, work: BlockTask) {
        let grid = self.grid(state);
        self.start_helper(grid);
        let may_claim = grid.resident.is_empty() && grid.started_early.is_empty();
        let ran = self.unlocked(state, |worker| worker.run_blocks(work, may_claim));
        self.has_run = true;
        let outcome = ran.as_ref().map(|(_, outcome)| *outcome);
        let grid = self.grid(state);
        let reviewed = grid.tentative.as_mut().zip(ran.as_ref());
        let obstacle =
            reviewed.and_then(|(it, (block, outcome))| it.obstacle(self.launch, block, *outcome));
        match ran {
            Some((block, RunOutcome::Finished)) => self.spare = Some(block),
            Some((block, outcome)) => {
                let is_varied =
                    outcome == RunOutcome::Paused && self.launch.seeded_choice(1, 0, 0).is_some();
                self.wants_new_block = outcome == RunOutcome::Spinning
                    || is_varied && grid.resident.len() + 1 < INTERLEAVED;
                grid.put_back(block, outcome != RunOutcome::Spinning && !is_varied);
                if outcome == RunOutcome::Hit {
                    grid.must_settle = true;
                    grid.is_serial = true;
                    self.launch.interrupt.store(true, Relaxed);
                }
            }
            None => grid.fail(ExceptionKind::Other),
        }
        match obstacle {
            Some(reason) => grid.retreat(Retreat::Unable(reason)),
            None => grid.retreat_if_unneeded(),
        }
        let is_stalled = self.launch.is_checked
            && outcome == Some(RunOutcome::Spinning)
            && self.end_if_stalled(state);
        state.post_findings(self.launch, false);
        let grid = self.grid(state);
        let has_fault_to_show =
            grid.failure.is_some() && grid.panic.is_none() && !grid.has_retreated();
        if outcome == Some(RunOutcome::Halted) || has_fault_to_show && self.launch.is_debugged {
            state.suspend_and_announce();
        }
        state.announce_when_still();
        if is_stalled {
            self.scheduler.changed.wait_for(state, STALL_INTERVAL);
        }
    }

    /// Who could get the launch going, if all the blocks that can run are stuck.
    fn wake_scope_of_launch(&self, state: &mut SchedulerState) -> Option<WakeScope> {
        let grid = self.grid(state);
        let can_start_more =
            self.launch.has_pending_blocks() && grid.resident.len() < self.launch.capacity();
        if can_start_more {
            None
        } else {
            wake_scope_if_stuck(self.launch, grid.resident.iter())
        }
    }

    /// Whether it is certain that nothing outside the stuck launch can ever change what it waits
    /// for.
    fn is_livelock_proved(&mut self, state: &mut MutexGuard<SchedulerState>) -> bool {
        let resources = &self.launch.resources;
        let program = match resources.program.get() {
            Some(probe) => self.unlocked(state, |_| probe()),
            None => Some(BlockedProgram {
                launches: state.grids.len(),
                fingerprint: 0,
            }),
        };
        let Some(program) = program else {
            resources.memory.note_outside_write();
            return false;
        };
        let is_still_stuck = self.wake_scope_of_launch(state).is_some();
        let SchedulerState {
            livelock_proof,
            grids,
            ..
        } = &mut **state;
        is_still_stuck
            && livelock_proof.is_proved(
                self.launch,
                grids.iter().map(|grid| &*grid.launch),
                program,
            )
    }

    /// Fails the launch if all its blocks spin for ever. Returns true if they all spin but a CUDA
    /// call could still free them, so that the thread should sleep.
    fn end_if_stalled(&mut self, state: &mut MutexGuard<SchedulerState>) -> bool {
        let Some(wake_scope) = self.wake_scope_of_launch(state) else {
            return false;
        };
        if wake_scope != WakeScope::Block && !self.is_livelock_proved(state) {
            return wake_scope == WakeScope::Device;
        }
        let grid = self.grid(state);
        if let Some(block) = grid
            .resident
            .iter_mut()
            .min_by_key(|block| block.position.index)
        {
            block.fail_with_livelock(self.launch);
        }
        grid.fail(ExceptionKind::Deadlock);
        false
    }

    /// Runs for a quantum, going on to pending blocks if it `may_claim` them. `None` when memory
    /// has run out.
    fn run_blocks(&mut self, work: BlockTask, may_claim: bool) -> Option<(Block, RunOutcome)> {
        let launch = self.launch;
        let mut block = match work {
            BlockTask::Continue(block) => block,
            BlockTask::Start(index) => match self.spare.take() {
                Some(mut block) => {
                    block.restart(launch, index);
                    block
                }
                None => Block::new(launch, index)?,
            },
        };
        let mut spent = 0;
        loop {
            let before = block.executed();
            let quantum = launch
                .seeded_choice(QUANTUM / 16, block.position.index, before)
                .unwrap_or(QUANTUM.saturating_sub(spent));
            let outcome = block.run(launch, &mut self.global, quantum, |_| u64::MAX);
            let after = block.executed();
            spent += after - before;
            if outcome == RunOutcome::Finished
                && may_claim
                && let Some(index) = launch.claim_block()
            {
                block.restart(launch, index);
            } else if matches!(outcome, RunOutcome::Paused | RunOutcome::Spinning)
                && block.is_stuck(launch)
                || outcome == RunOutcome::Paused
                    && after / MAX_UNINTERRUPTED != before / MAX_UNINTERRUPTED
            {
                return Some((block, RunOutcome::Spinning));
            } else {
                return Some((block, outcome));
            }
        }
    }

    /// Runs something on all the resident blocks, and then suspends the device.
    fn run_all(
        &mut self,
        state: &mut MutexGuard<SchedulerState>,
        run: impl FnOnce(&RunningLaunch, &mut GlobalView, &mut Vec<Block>),
    ) {
        self.grid(state).restart_dropped_history();
        let mut blocks = Vec::from(std::mem::take(&mut self.grid(state).resident));
        self.unlocked(state, |worker| {
            run(worker.launch, &mut worker.global, &mut blocks)
        });
        let grid = self.grid(state);
        let obstacle = grid.tentative.as_mut().and_then(|tentative| {
            let mut all = blocks.iter();
            all.find_map(|block| tentative.obstacle(self.launch, block, RunOutcome::Held))
        });
        for block in blocks {
            grid.put_back(block, false);
        }
        if let Some(reason) = obstacle {
            grid.retreat(Retreat::Unable(reason));
        }
        state.post_findings(self.launch, false);
        state.suspend_and_announce();
    }

    /// Calls `run` without the lock, while this thread counts as a runner.
    fn unlocked<T>(
        &mut self,
        state: &mut MutexGuard<SchedulerState>,
        run: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.launch.interrupt.store(false, Relaxed);
        self.grid(state).runners += 1;
        self.has_blocks_out = true;
        let result = MutexGuard::unlocked(state, || run(self));
        self.has_blocks_out = false;
        self.grid(state).runners -= 1;
        self.scheduler.changed.notify_all();
        result
    }
}
