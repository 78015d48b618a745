//! Run control: starting, stopping, stepping and ending the program.
//!
//! The parts that decide never stop the program themselves. They return a `PendingStop`, and
//! [`RunControl`] makes the stop.
//!
//! - `step` and `host_motion` are the state machines of a step, and only read the program.
//! - `device_stops` and `reverse` work out why a device is suspended, and take it back.
//! - `autostep` chooses the single steps that a device makes before it runs freely again.
//! - `execution` halts and resumes threads and devices, with the right breakpoints planted.
//! - `lifecycle` adds and removes processes.
//! - `event_loop`, `stepping`, `catching` and `diverting` are [`RunControl`], which drives the
//!   others.

mod autostep;
mod catching;
mod device_stops;
mod diverting;
mod event_loop;
mod execution;
mod host_motion;
mod lifecycle;
mod reverse;
mod step;
mod stepping;

pub(crate) use autostep::Autosteps;
pub(crate) use execution::{Execution, RunState};
pub(crate) use lifecycle::Lifecycle;

use crate::event::{Events, PendingStop};
use crate::focus::Selection;
use crate::inferior::{DeviceId, Inferior, not_running};
use crate::settings::UserState;
use crate::{
    Breakpoints, Coordinates, Evaluator, Event, Focus, Frame, FrameAuthor, Result,
    SchedulerLocking, Spec, Stop, StopReason, refuse,
};
use device_stops::DeviceStops;
use target::{ProcessId, cancellation};

/// How far below a stop the user's own code is looked for.
const MAX_WRAPPERS: usize = 64;

/// How far the program is let go. Every action but `Continue` is a step of the thread in focus.
#[derive(Debug, Clone)]
pub enum Action {
    /// Until something stops it.
    Continue,
    /// To the next line.
    Step {
        /// Calls run to their end.
        over_calls: bool,
    },
    /// By one instruction.
    Instruction {
        /// A call counts as one.
        over_calls: bool,
    },
    /// Like a step over calls, but on through a jump backwards, and so out of a loop.
    Until,
    /// Out of the selected frame.
    Finish,
    /// To a location, or else out of the selected frame.
    Reach {
        /// The location.
        spec: Spec,
        /// It also counts inside the functions that the frame calls.
        in_callees: bool,
    },
}

/// Lets the program run, serves its events, and makes its stops.
pub(crate) struct RunControl<'a> {
    pub state: &'a mut RunState,
    pub selection: &'a mut Selection,
    pub user: UserState<'a>,
    pub inferior: &'a mut Inferior,
    pub breakpoints: &'a mut Breakpoints,
    pub events: &'a mut Events,
}

impl RunControl<'_> {
    pub fn execution(&mut self) -> Execution<'_> {
        Execution {
            state: self.state,
            user: self.user,
            inferior: self.inferior,
            breakpoints: self.breakpoints,
            events: self.events,
        }
    }

    pub fn lifecycle(&mut self) -> Lifecycle<'_> {
        Lifecycle {
            state: self.state,
            selection: self.selection,
            user: self.user,
            inferior: self.inferior,
            breakpoints: self.breakpoints,
            events: self.events,
        }
    }

    fn stops_on(&mut self, device: DeviceId) -> DeviceStops<'_> {
        DeviceStops {
            device,
            preferred: self.selection.last_device_thread,
            user: self.user,
            inferior: self.inferior,
            breakpoints: self.breakpoints,
            events: self.events,
        }
    }

    fn evaluator(&self) -> Evaluator<'_> {
        Evaluator::new(self.inferior, self.user)
    }

    pub fn require_stopped(&self) -> Result<()> {
        if !self.inferior.is_alive() {
            return Err(not_running());
        }
        if self.inferior.is_core() {
            refuse!("The program is not being run: this is a core file.");
        }
        if self.state.is_running {
            refuse!("The program is running. Interrupt it first.");
        }
        Ok(())
    }

    /// Comes before each move that the user asks for.
    pub fn prepare_to_move(&mut self) -> Result<()> {
        self.require_stopped()?;
        self.inferior.take_interrupt();
        self.follow_fork()?;
        self.breakpoints
            .accept_unwatched_changes(Evaluator::new(self.inferior, self.user));
        self.execution().plant_all()
    }

    /// Holds the other host threads during an action, if the user wants that.
    pub fn lock_scheduler(&mut self, action: &Action) {
        let is_locked = match self.user.settings.scheduler_locking {
            SchedulerLocking::Off => false,
            SchedulerLocking::Step => matches!(
                action,
                Action::Step { .. } | Action::Instruction { .. } | Action::Until
            ),
            SchedulerLocking::On => true,
        };
        let alone = match self.selection.focus {
            Some(Focus::Host(thread)) if is_locked => Some(thread.tid),
            _ => None,
        };
        self.inferior.host.get_mut().run_alone(alone);
    }

    /// Continues the program, unless a stop is still due.
    pub fn resume_everything(&mut self) -> Result<()> {
        match self.waiting_stop()? {
            Some(pending) => self.stop(pending),
            None => self.execution().resume_all(),
        }
    }

    /// Threads that reached another breakpoint than the one that was reported get their turn before
    /// anything moves.
    fn waiting_stop(&mut self) -> Result<Option<PendingStop>> {
        for device in self.inferior.all_device_ids() {
            self.execution().recall(device)?;
            if self.inferior.device(device)?.is_suspended
                && let Some(pending) = self.stops_on(device).find()?
            {
                return Ok(Some(pending));
            }
        }
        Ok(None)
    }

    /// Makes the first stop of a process that has been attached to or opened: at its exception or
    /// the signal in its core file, if it has one.
    pub fn stop_on_arrival(&mut self, process: ProcessId) -> Result<()> {
        for device in self.inferior.device_ids(process) {
            self.execution().take_deferred_events(device)?;
            if let Some(pending) = self.stops_on(device).find_exception()? {
                return self.stop(pending);
            }
        }
        if let Some(&thread) = self.inferior.run.threads.all().first()
            && self.inferior.is_core()
            && let Some(signal) = { self.inferior.read_host().due_signal(thread.tid) }
        {
            let reason = StopReason::Signal(signal.number);
            return self.stop(PendingStop::new(Focus::Host(thread), reason));
        }
        self.stop(PendingStop::new(
            Focus::Process(process),
            StopReason::Attached,
        ))
    }

    /// Stops wherever the program is: in a kernel if one is running.
    pub fn pause(&mut self, reason: StopReason) -> Result<()> {
        let _shield = cancellation::Scope::shielded();
        self.execution().halt_for_stop(None, &reason)?;
        let focus = self.selection.focus;
        let mut processes = self.inferior.ids();
        // A GPU ends a motion that is under way by letting everything run for a moment.
        for &process in &processes {
            self.inferior.devices(process).register_history.take();
        }
        processes.sort_by_key(|&process| Some(process) != focus.map(|focus| focus.process()));
        for process in processes {
            if let Some(thread) = self.any_device_thread(process)? {
                return self.stop(PendingStop::new(thread, reason));
            }
        }
        let threads = self
            .inferior
            .run
            .threads
            .all()
            .iter()
            .map(|&thread| Focus::Host(thread));
        let Some(thread) = threads.min_by_key(|&thread| Some(thread) != focus) else {
            refuse!("No thread is left to stop in.")
        };
        self.stop(PendingStop::new(thread, reason))
    }

    fn any_device_thread(&self, process: ProcessId) -> Result<Option<Focus>> {
        let nearest = self
            .inferior
            .devices(process)
            .nearest_thread(&Coordinates::default(), self.selection.last_device_thread)?;
        Ok(nearest.map(Focus::Device))
    }

    /// Halts everything, moves the focus and tells the front end. A stop in a process goes to one
    /// of its threads, if it has any.
    fn stop(&mut self, pending: PendingStop) -> Result<()> {
        let evaluator = Evaluator::new(self.inferior, self.user);
        let step = self.state.step.as_ref();
        let result = step.and_then(|step| step.result_at(&pending, evaluator, self.events));
        let PendingStop {
            mut thread,
            reason,
            skipped_inlines,
        } = pending;
        let interrupts_step = self.state.step.is_some();
        let standing = match thread {
            Focus::Host(thread) => Some(thread),
            _ => None,
        };
        self.execution().halt_for_stop(standing, &reason)?;
        if let Focus::Process(process) = thread {
            let host = process
                .pid()
                .and_then(|pid| self.inferior.run.threads.of(pid).next());
            thread = self
                .any_device_thread(process)?
                .or(host.map(Focus::Host))
                .unwrap_or(thread);
        }
        let focus_changed = self.selection.focus != Some(thread);
        // Those of the last stop are still there if nothing has moved.
        let run = &mut self.inferior.run;
        run.skipped_inlines = skipped_inlines.or(run.skipped_inlines);
        self.set_focus(thread);
        self.breakpoints
            .note_watched_values(Evaluator::new(self.inferior, self.user));
        if reason.is_inside_cuda() {
            let frames = self
                .evaluator()
                .stacks
                .frames(thread, MAX_WRAPPERS)
                .unwrap_or_default();
            let is_own = |frame: &&Frame| {
                frame.author() != FrameAuthor::Cuda && frame.line.is_some() && !frame.is_launcher()
            };
            self.selection.level = frames.iter().find(is_own).map_or(0, |frame| frame.level);
        }
        self.events.push(Event::Stopped(Stop {
            reason,
            focus: thread,
            focus_changed,
            interrupts_step,
            result: result.map(Box::new),
        }));
        self.execution().plant_all()
    }

    pub fn set_focus(&mut self, focus: Focus) {
        self.selection.set_focus(focus);
        self.inferior.run.focused_device_thread = focus.device_thread();
    }
}
