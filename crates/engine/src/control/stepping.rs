//! Driving a step: starting each motion that it asks for, and hearing how the motion ended.

use super::RunControl;
use super::device_stops::MotionEnd;
use super::host_motion::{Arrival, HostMotion};
use super::reverse::Reverser;
use super::step::{Plan, Progress, Step};
use crate::inferior::DeviceId;
use crate::{Action, DeviceThread, Evaluator, Focus, Frame, HostThread, Result, Spec};

impl RunControl<'_> {
    /// Begins a step from `frame`. If it is to a location on the other side, host or device, where
    /// this thread never goes, nothing moves and that location is returned.
    pub fn begin_step(&mut self, action: Action, frame: Frame) -> Result<Option<Spec>> {
        let step = match Step::plan(action, frame, self.evaluator().stacks)? {
            Plan::Step(step) => *step,
            Plan::Continue => return self.resume_everything().map(|()| None),
            Plan::RunTo(spec) => return Ok(Some(spec)),
        };
        // The devices run during a step of the host.
        if matches!(step.thread, Focus::Host(_))
            && let Some(pending) = self.waiting_stop()?
        {
            return self.stop(pending).map(|()| None);
        }
        self.state.step = Some(step);
        self.advance_step().map(|()| None)
    }

    /// Takes the launch of `frame`'s thread back, and stops there.
    pub fn reverse(&mut self, action: Action, thread: DeviceThread, frame: Frame) -> Result<()> {
        let device = self.inferior.device_of(thread)?;
        let pending = Reverser {
            stops: self.stops_on(device),
            thread,
        }
        .go(action, &frame)?;
        self.stop(pending)
    }

    fn advance_step(&mut self) -> Result<()> {
        let Some(step) = &mut self.state.step else {
            return Ok(());
        };
        let here = match step.advance(Evaluator::new(self.inferior, self.user))? {
            Progress::Moves(here) => here,
            Progress::Ends(pending) => return self.stop(pending),
        };
        self.state.is_running = true;
        self.inferior.run.skipped_inlines = None;
        match step.thread {
            Focus::Device(thread) => {
                let motion = step.motion.clone();
                self.execution().plant_stale(thread.process)?;
                let history = &self.inferior.devices(thread.process).register_history;
                history.borrow_mut().follow(
                    thread,
                    here.image.as_ref(),
                    here.pc,
                    here.depth,
                    &motion,
                );
                let entry = self.inferior.device_mut(self.inferior.device_of(thread)?)?;
                entry.suspension.forget_motion();
                Ok(entry.device.borrow_mut().advance(thread.lane, motion)?)
            }
            Focus::Host(thread) => {
                let stacks = Evaluator::new(self.inferior, self.user).stacks;
                let stretch = HostMotion::begin(thread, &step.motion, step.host.as_ref(), stacks)?;
                self.set_off(thread, stretch)?;
                if self.state.is_host_running {
                    Ok(())
                } else {
                    self.execution().resume_all()
                }
            }
            Focus::Process(_) => Err(crate::stacks::no_stack()),
        }
    }

    fn set_off(&mut self, thread: HostThread, next: HostMotion) -> Result<()> {
        let Some(step) = &mut self.state.step else {
            return Ok(());
        };
        let has_breakpoints = step
            .host
            .iter()
            .chain([&next])
            .any(|motion| motion.breakpoints().next().is_some());
        self.inferior.process_mut(thread.pid)?.planted.is_stale |= has_breakpoints;
        step.host = Some(next);
        self.execution().resume_thread(thread)
    }

    /// A host thread has made a single step, or has met a breakpoint that does not stop the
    /// program.
    pub(super) fn continue_host_motion(
        &mut self,
        thread: HostThread,
        by_single_step: bool,
    ) -> Result<()> {
        let step = self
            .state
            .step
            .as_mut()
            .filter(|step| step.thread == Focus::Host(thread));
        let Some(step @ Step { host: Some(_), .. }) = step else {
            if !self.events.is_empty() {
                self.state.held_threads.push(thread);
                return Ok(());
            }
            return self.execution().resume_thread(thread);
        };
        let stacks = Evaluator::new(self.inferior, self.user).stacks;
        let arrival = step.host.as_ref().map_or(Ok(Arrival::Passing), |host| {
            host.arrive(thread, &step.motion, by_single_step, stacks)
        })?;
        if matches!(arrival, Arrival::Caught(_) | Arrival::JumpedOut) {
            step.forgo_result();
        }
        match arrival {
            Arrival::Passing => self.execution().resume_thread(thread),
            Arrival::GoesOn(next) | Arrival::Caught(next) => self.set_off(thread, next),
            Arrival::Ended | Arrival::JumpedOut => self.advance_step(),
        }
    }

    pub(super) fn device_motion_ended(
        &mut self,
        device: DeviceId,
        thread: DeviceThread,
    ) -> Result<()> {
        match self.stops_on(device).after_motion(thread)? {
            MotionEnd::Stop(pending) => self.stop(pending),
            MotionEnd::Arrived => self.advance_step(),
            MotionEnd::LaunchEnded => {
                self.state.step = None;
                self.resume_everything()
            }
        }
    }
}
