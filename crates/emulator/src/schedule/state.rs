//! The scheduler's shared state: whether the device runs, what runs on it, and the events that the
//! debugger has yet to fetch.

use super::{ScheduledGrid, Tentative};
use crate::check::LivelockProof;
use crate::execute::RunningLaunch;
use crate::observe::Watchpoint;
use crate::program::{Program, VariableHome};
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use target::{Checks, DeviceEvent, GridId, Module, ModuleCode, ModuleId, Watch};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum RunMode {
    #[default]
    Running,
    /// Only a motion that the debugger has asked for may run.
    Suspended,
    /// Every launch fails, now and later.
    ShutDown,
}

/// A watchpoint that the debugger has set.
#[derive(Clone)]
pub struct WatchpointRequest {
    /// As the debugger gave it, to recognise it when the list is set again.
    pub watch: Watch,
    /// The only launch that it applies to. `None` for one in global memory, which applies to all.
    pub grid: Option<GridId>,
    pub watchpoint: Watchpoint,
}

#[derive(Default)]
pub struct SchedulerState {
    pub mode: RunMode,
    /// Oldest first.
    pub grids: Vec<ScheduledGrid>,
    /// The loaded modules.
    pub programs: Vec<Arc<Program>>,
    pub breaks_on_launch: bool,
    /// For the launches that start from now on.
    pub checks: Checks,
    pub watchpoints: Vec<WatchpointRequest>,
    pub livelock_proof: LivelockProof,
    /// How many launches have started, which is the id of the latest.
    launches: GridId,
    /// Wakes the debugger for an event. `None` if no debugger is attached.
    waker: Option<Waker>,
    events: VecDeque<DeviceEvent>,
    /// The PTX texts whose kernels must not start yet, because the debugger may still be planting
    /// breakpoints in them.
    unacknowledged: Vec<ModuleId>,
    /// The text whose `ModuleLoaded` event the debugger is handling. Its next fetch acknowledges
    /// that.
    fetched: Option<ModuleId>,
    /// Whether the event that the debugger is handling is a finding.
    has_fetched_finding: bool,
    /// The device has suspended itself, and posts `Suspended` once nothing moves.
    owes_announcement: bool,
}

impl SchedulerState {
    /// Starts to post events, beginning with the modules that are loaded already.
    pub fn attach(&mut self, waker: Waker) {
        self.waker = Some(waker);
        for program in std::mem::take(&mut self.programs) {
            self.add_program(&program);
        }
    }

    pub fn is_debugged(&self) -> bool {
        self.waker.is_some()
    }

    /// Whether some host thread has blocks out.
    pub fn is_busy(&self) -> bool {
        self.grids.iter().any(|grid| grid.runners > 0)
    }

    fn post(&mut self, event: DeviceEvent) {
        if let Some(waker) = &self.waker {
            self.events.push_back(event);
            waker.wake_by_ref();
        }
    }

    /// The next event for the debugger. Fetching it also says that the one before has been handled.
    pub fn next_event(&mut self) -> Option<DeviceEvent> {
        let acknowledged = self.fetched.take();
        self.unacknowledged.retain(|&id| Some(id) != acknowledged);
        let event = self.events.pop_front();
        if let Some(DeviceEvent::ModuleLoaded(module)) = &event {
            self.fetched = Some(module.id);
        }
        self.has_fetched_finding = matches!(event, Some(DeviceEvent::Found(_)));
        event
    }

    /// Posts the findings that a checked launch has for the debugger.
    pub fn post_findings(&mut self, launch: &RunningLaunch, has_ended: bool) {
        if launch.is_checked {
            let findings = launch
                .observation
                .lock()
                .findings
                .take_unsent(launch, has_ended);
            for finding in findings {
                self.post(DeviceEvent::Found(Box::new(finding)));
            }
        }
    }

    /// Whether the debugger has yet to handle a finding. A launch does not end before it has, so
    /// that the program cannot exit first.
    pub fn has_undelivered_findings(&self) -> bool {
        let is_queued = self
            .events
            .iter()
            .any(|event| matches!(event, DeviceEvent::Found(_)));
        self.mode != RunMode::ShutDown && (self.has_fetched_finding || is_queued)
    }

    /// Replaces the watchpoints, in the running launches too.
    pub fn set_watchpoints(&mut self, watchpoints: Vec<WatchpointRequest>) {
        self.watchpoints = watchpoints;
        for grid in &self.grids {
            self.arm(&grid.launch);
        }
    }

    fn arm(&self, launch: &RunningLaunch) {
        let own = self
            .watchpoints
            .iter()
            .filter(|request| request.grid.is_none_or(|grid| grid == launch.id));
        launch.set_watchpoints(own.map(|request| request.watchpoint.clone()).collect());
    }

    pub fn add_program(&mut self, program: &Arc<Program>) {
        self.programs.push(program.clone());
        if !self.is_debugged() {
            return;
        }
        for text in &program.texts {
            let addresses = (0..)
                .zip(&text.places)
                .filter_map(|(index, place)| match place {
                    VariableHome::Global(address) => Some((index, *address)),
                    _ => None,
                });
            let code = ModuleCode::Ptx {
                module: text.syntax.clone(),
                base: text.base,
                addresses: addresses.collect(),
            };
            self.unacknowledged.push(text.id);
            self.post(DeviceEvent::ModuleLoaded(Module { id: text.id, code }));
        }
    }

    /// Returns whether the module was loaded.
    pub fn remove_program(&mut self, program: &Arc<Program>) -> bool {
        let Some(index) = self
            .programs
            .iter()
            .position(|loaded| Arc::ptr_eq(loaded, program))
        else {
            return false;
        };
        self.programs.remove(index);
        for text in &program.texts {
            self.post(DeviceEvent::ModuleUnloaded(text.id));
        }
        true
    }

    /// Whether a launch of one of the module's kernels has to wait for the debugger.
    pub fn must_wait_to_launch(&self, program: &Program) -> bool {
        match self.mode {
            RunMode::Running => program
                .texts
                .iter()
                .any(|text| self.unacknowledged.contains(&text.id)),
            RunMode::Suspended => true,
            RunMode::ShutDown => false,
        }
    }

    pub fn next_grid_id(&mut self) -> GridId {
        self.launches += 1;
        self.launches
    }

    /// Enters a new launch, and suspends the device if the debugger breaks on launches.
    pub fn start(&mut self, launch: &Arc<RunningLaunch>, tentative: Option<Tentative>) {
        self.arm(launch);
        let mut grid = ScheduledGrid::new(launch, tentative);
        grid.is_serial =
            self.is_debugged() && (self.breaks_on_launch || launch.must_run_serially());
        if self.breaks_on_launch {
            grid.stopped_at_launch = true;
            grid.fill_window();
        } else {
            grid.turn_to_breakpoints();
        }
        self.grids.push(grid);
        if self.breaks_on_launch {
            self.suspend_and_announce();
        }
    }

    pub fn grid(&mut self, id: GridId) -> Option<&mut ScheduledGrid> {
        self.grids.iter_mut().find(|grid| grid.launch.id == id)
    }

    /// Asks everything to stop, without waiting for that.
    pub fn stop(&mut self, mode: RunMode) {
        if self.mode != RunMode::ShutDown {
            self.mode = mode;
        }
        for grid in &mut self.grids {
            grid.motion = None;
            grid.launch.interrupt.store(true, Relaxed);
        }
    }

    /// Suspends the device of its own accord, for a breakpoint, a finding or a fault.
    pub fn suspend_and_announce(&mut self) {
        self.stop(RunMode::Suspended);
        self.owes_announcement = true;
        self.announce_when_still();
    }

    /// Posts the `Suspended` event that is owed, if the last block is back.
    pub fn announce_when_still(&mut self) {
        if self.owes_announcement && !self.is_busy() {
            self.withdraw_announcement();
            self.post(DeviceEvent::Suspended);
        }
    }

    /// Whether the device is suspended and the debugger has fetched the event that says so.
    pub fn is_known_to_be_suspended(&self) -> bool {
        let is_undelivered = self.owes_announcement
            || self
                .events
                .iter()
                .any(|event| matches!(event, DeviceEvent::Suspended));
        self.mode == RunMode::Suspended && !is_undelivered
    }

    /// Drops a `Suspended` event that the debugger has no more need of.
    pub fn withdraw_announcement(&mut self) {
        self.owes_announcement = false;
        self.events
            .retain(|event| !matches!(event, DeviceEvent::Suspended));
    }

    pub fn resume(&mut self) {
        if self.mode == RunMode::Suspended {
            self.mode = RunMode::Running;
            for grid in &mut self.grids {
                grid.resume();
            }
        }
    }
}
