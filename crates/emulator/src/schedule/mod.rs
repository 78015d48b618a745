//! Deals the blocks of launches to host threads, and stops them for the debugger.
//!
//! The thread that makes a launch runs it, and starts helpers if there is work for them. One lock
//! guards the [`SchedulerState`]. A thread takes blocks out of that to run them for a quantum and
//! then puts them back, so the device stands still exactly when no block is out.

mod grid;
mod state;
mod tentative;
mod worker;

pub use grid::{MotionRequest, ScheduledGrid, settle};
pub use state::{RunMode, SchedulerState, WatchpointRequest};
pub use tentative::{Retreat, Tentative};

use crate::execute::{Launch, RunningLaunch};
use crate::resources::Resources;
use parking_lot::{Condvar, Mutex, MutexGuard};
use std::sync::Arc;
use target::ExceptionKind;

/// The scheduler of one device.
#[derive(Default)]
pub struct Scheduler {
    state: Mutex<SchedulerState>,
    changed: Condvar,
}

impl Scheduler {
    pub fn lock(&self) -> MutexGuard<'_, SchedulerState> {
        self.state.lock()
    }

    /// Changes the state and has every waiting thread look at it again.
    pub fn change<T>(&self, change: impl FnOnce(&mut SchedulerState) -> T) -> T {
        let result = change(&mut self.lock());
        self.changed.notify_all();
        result
    }

    pub fn wait_until_running(&self) {
        self.changed
            .wait_while(&mut self.lock(), |state| state.mode == RunMode::Suspended);
    }

    /// Stops all launches, and returns once nothing moves.
    pub fn suspend(&self) -> MutexGuard<'_, SchedulerState> {
        let mut state = self.lock();
        state.stop(RunMode::Suspended);
        self.changed.wait_while(&mut state, |state| state.is_busy());
        state.withdraw_announcement();
        state
    }

    /// Runs a launch to its end, and updates `tentative`. See [`crate::Emulator::run`].
    pub fn run(
        &self,
        launch: Launch,
        resources: &Arc<Resources>,
        tentative: &mut Option<Tentative>,
    ) -> Result<(), ExceptionKind> {
        let mut state = self.lock();
        self.changed.wait_while(&mut state, |state| {
            state.must_wait_to_launch(&launch.kernel.program)
        });
        let launch = RunningLaunch::new(
            state.next_grid_id(),
            launch,
            resources,
            state.is_debugged().then(|| state.checks.clone()).as_ref(),
        );
        let launch = Arc::new(launch.ok_or(ExceptionKind::Other)?);
        state.start(&launch, tentative.take());
        drop(state);
        let result = std::thread::scope(|scope| {
            worker::LaunchWorker::new(self, &launch, scope, true).work()
        });
        resources.memory.note_outside_write();
        let mut state = self.lock();
        let panic = state.grid(launch.id).and_then(|grid| grid.panic.take());
        *tentative = state.grid(launch.id).and_then(|grid| grid.tentative.take());
        state.grids.retain(|grid| grid.launch.id != launch.id);
        self.changed.notify_all();
        state.post_findings(&launch, true);
        self.changed.wait_while(&mut state, |state| {
            launch.is_checked && state.has_undelivered_findings()
        });
        if let Some(payload) = panic {
            std::panic::resume_unwind(payload);
        }
        result
    }
}
