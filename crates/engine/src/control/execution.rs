//! Halting and resuming threads and devices. Nothing goes on until the breakpoints that it needs
//! are planted.

use super::host_motion::HostMotion;
use super::step::Step;
use crate::backends::BackendLink;
use crate::breakpoints::Planter;
use crate::calls::CallRecorder;
use crate::event::Events;
use crate::inferior::{DeviceId, Inferior};
use crate::loading::{ModuleLoader, ObjectLoader};
use crate::settings::UserState;
use crate::{
    Breakpoints, Calls, Coordinates, Evaluator, Focus, HostThread, Notice, Result, StopReason,
};
use backend::{CudaProcess, HeldCall, HookContext};
use std::time::Duration;
use target::{DeviceEvent, Motion, Pid, ProcessId, Resume, signals};

/// What is moving, and how.
#[derive(Default)]
pub struct RunState {
    /// Something moves: everything, or only the warp that is being stepped.
    pub is_running: bool,
    pub(super) is_host_running: bool,
    pub(super) step: Option<Step>,
    pub(super) pending_fork: Option<super::catching::PendingFork>,
    /// CUDA calls that wait until the front end has had the events so far.
    pub(super) held_calls: Vec<HeldCall>,
    /// Threads that wait at a hook for the same, so that our words come before the program's.
    pub(super) held_threads: Vec<HostThread>,
    /// The program is a job of its own, to be in the foreground while it runs.
    pub(super) is_own_job: bool,
    /// It was put there at the last resume, so a Ctrl-C goes to all its processes.
    pub(super) is_in_foreground: bool,
}

impl RunState {
    pub(super) fn host_motion(&self, thread: HostThread) -> Option<&HostMotion> {
        self.step
            .as_ref()
            .filter(|step| step.thread == Focus::Host(thread))?
            .host
            .as_ref()
    }
}

/// Makes the program move or stand still. It decides nothing about stops.
pub struct Execution<'a> {
    pub state: &'a mut RunState,
    pub user: UserState<'a>,
    pub inferior: &'a mut Inferior,
    pub breakpoints: &'a mut Breakpoints,
    pub events: &'a mut Events,
}

impl Execution<'_> {
    pub fn backend(&mut self, pid: Pid) -> BackendLink<'_> {
        BackendLink {
            pid,
            settings: self.user.settings,
            breakpoints: self.breakpoints,
            inferior: self.inferior,
            events: self.events,
        }
    }

    pub fn recorder(&mut self, pid: Pid) -> CallRecorder<'_> {
        CallRecorder {
            pid,
            user: self.user,
            inferior: self.inferior,
            breakpoints: self.breakpoints,
            events: self.events,
        }
    }

    /// Calls a method of the back end whose calls are only recorded, and stop nothing.
    pub fn record_calls(
        &mut self,
        pid: Pid,
        method: impl FnOnce(&mut dyn CudaProcess, &mut HookContext),
    ) -> Result<()> {
        let reported = self.backend(pid).call_for_reports(|backend, context| {
            method(backend, context);
            Ok(())
        })?;
        self.recorder(pid).record_all(reported.calls).map(drop)
    }

    pub fn objects(&mut self) -> ObjectLoader<'_> {
        ObjectLoader {
            user: self.user,
            inferior: self.inferior,
            breakpoints: self.breakpoints,
            events: self.events,
        }
    }

    fn modules(&mut self, device: DeviceId) -> ModuleLoader<'_> {
        ModuleLoader {
            device,
            user: self.user,
            inferior: self.inferior,
            breakpoints: self.breakpoints,
            events: self.events,
        }
    }

    fn planter(&mut self) -> Planter<'_> {
        Planter {
            user: self.user,
            breakpoints: self.breakpoints,
            inferior: self.inferior,
        }
    }

    /// Makes every process and device hold what the breakpoints and the settings ask for now.
    pub fn plant_all(&mut self) -> Result<()> {
        self.breakpoints.has_pending_removal = false;
        self.objects().give_deferred_warnings();
        for process in self.inferior.ids() {
            self.plant_on_host(process)?;
            self.planter().plant_watchpoints(process)?;
            self.inferior
                .device_ids(process)
                .try_for_each(|device| self.planter().plant_on_device(device))?;
        }
        Ok(())
    }

    /// Does the same for one process, as far as something has been marked stale. It is cheap
    /// otherwise.
    pub fn plant_stale(&mut self, id: ProcessId) -> Result<()> {
        if self.breakpoints.has_pending_removal {
            return self.plant_all();
        }
        if self
            .inferior
            .process(id)
            .is_ok_and(|process| process.planted.is_stale)
        {
            self.plant_on_host(id)?;
        }
        for device in self.inferior.device_ids(id) {
            if self.inferior.device(device)?.planted.is_stale {
                self.planter().plant_on_device(device)?;
            }
        }
        Ok(())
    }

    fn plant_on_host(&mut self, process: ProcessId) -> Result<()> {
        let Some(pid) = process.pid() else {
            return Ok(());
        };
        let events = self.breakpoints.optional_events(self.user.settings);
        self.inferior.host.get_mut().request_events(events);
        let step = self
            .state
            .step
            .as_ref()
            .filter(|step| step.thread.process() == process);
        let waypoints = step
            .and_then(|step| step.host.as_ref())
            .into_iter()
            .flat_map(HostMotion::breakpoints);
        Planter {
            user: self.user,
            breakpoints: self.breakpoints,
            inferior: self.inferior,
        }
        .plant_on_host(pid, waypoints)
    }

    /// Lets everything run that is not yet running.
    pub fn resume_all(&mut self) -> Result<()> {
        self.state.is_running = true;
        self.state.is_host_running = true;
        self.inferior.run.skipped_inlines = None;
        for process in self.inferior.ids() {
            if let Some(pid) = process.pid() {
                self.prepare_host(pid)?;
            }
            self.inferior
                .device_ids(process)
                .try_for_each(|device| self.resume_device(device))?;
        }
        // A front end that has since given programs another input needs the foreground for itself.
        let takes_foreground = self.state.is_own_job && self.user.settings.stdio[0].is_none();
        let job = self.inferior.main_pid().filter(|_| takes_foreground);
        let host = self.inferior.host.get_mut();
        self.state.is_in_foreground = host.set_foreground(job);
        Ok(host.resume_all()?)
    }

    /// Lets a thread go on with what it was doing.
    pub fn resume_thread(&mut self, thread: HostThread) -> Result<()> {
        self.prepare_host(thread.pid)?;
        let how = self
            .state
            .host_motion(thread)
            .map_or(Resume::Continue, HostMotion::resumption);
        Ok(self.inferior.host.get_mut().resume(thread.tid, how)?)
    }

    /// Gives the back end its turn before a thread of the process goes on.
    fn prepare_host(&mut self, pid: Pid) -> Result<()> {
        let reported = self
            .backend(pid)
            .call_for_reports(|backend, context| backend.before_resume(context))?;
        if reported.has_lost_devices {
            // Whatever fails here, a device that is not released would hold the program for ever.
            let planted = self
                .forget_devices(pid)
                .and_then(|()| self.plant_stale(pid.into()));
            self.backend(pid)
                .call(|backend, context| backend.release_devices(context))?;
            planted?;
        }
        reported.outcome?;
        self.plant_stale(pid.into())
    }

    fn forget_devices(&mut self, pid: Pid) -> Result<()> {
        for device in self.inferior.device_ids(pid.into()) {
            if !self.inferior.device(device)?.is_stand_in {
                self.modules(device).unload(|_| true)?;
            }
        }
        let process = self.inferior.process_mut(pid)?;
        process.devices.forget_lost();
        process.planted.is_stale = true;
        Ok(())
    }

    /// Ends the sparing of a device. If it lacks breakpoints, it is suspended for those.
    pub fn recall(&mut self, device: DeviceId) -> Result<()> {
        let entry = self.inferior.device_mut(device)?;
        if std::mem::take(&mut entry.is_spared) && entry.planted.is_stale {
            entry.device.borrow_mut().suspend()?;
            entry.is_suspended = true;
            self.take_deferred_events(device)?;
        }
        Ok(())
    }

    pub fn resume_device(&mut self, device: DeviceId) -> Result<()> {
        self.recall(device)?;
        self.plant_stale(device.process)?;
        if !std::mem::take(&mut self.inferior.device_mut(device)?.is_suspended) {
            return Ok(());
        }
        if self.autostep(device)? {
            return Ok(());
        }
        self.inferior.forget_suspension(device)?;
        Ok(self.inferior.device(device)?.device.borrow_mut().resume()?)
    }

    /// Starts the next single step that an autostep asks for. Says whether there was one.
    fn autostep(&mut self, device: DeviceId) -> Result<bool> {
        let suspension = &mut self.inferior.device_mut(device)?.suspension;
        let mut autosteps = std::mem::take(&mut suspension.autosteps);
        let stacks = Evaluator::new(self.inferior, self.user).stacks;
        let entry = self.inferior.device(device)?;
        let Some(lane) = autosteps.choose_step(entry, stacks.code(device.process))? else {
            return Ok(false);
        };
        logging::debug!(target: logging::ENGINE, "autostep of {lane:?}");
        self.inferior
            .devices(device.process)
            .register_history
            .take();
        let entry = self.inferior.device_mut(device)?;
        let suspension = &mut entry.suspension;
        suspension.forget_motion();
        // A loop may bring the warp back to the breakpoint that it is leaving.
        if let Some(step) = autosteps.last_step {
            suspension.reported_hits.remove(&step);
        }
        suspension.autosteps = autosteps;
        let advanced = entry
            .device
            .borrow_mut()
            .advance(lane, Motion::WarpInstruction);
        Ok(advanced.map(|()| true)?)
    }

    /// Returns once nothing moves. Any step is abandoned.
    pub fn halt_all(&mut self) -> Result<()> {
        self.state.is_running = false;
        self.state.step = None;
        self.state.held_threads.clear();
        self.inferior.host.get_mut().set_foreground(None);
        let mut devices = Vec::new();
        // Devices go first, since a GPU may need the program's threads in order to be suspended.
        for device in self.inferior.all_device_ids() {
            if !self.inferior.is_core() && self.suspend_unless_needed(device)? {
                devices.push(device);
            }
        }
        if std::mem::take(&mut self.state.is_host_running) {
            self.inferior.host.get_mut().stop_all()?;
            self.inferior.update_threads(self.events);
            for pid in self.inferior.ids().into_iter().filter_map(ProcessId::pid) {
                self.record_calls(pid, |backend, context| backend.report_calls(context))?;
            }
        }
        for device in devices {
            if let Err(error) = self.take_deferred_events(device) {
                self.events.warn(error);
            }
        }
        Ok(())
    }

    /// Says whether it has suspended the device.
    fn suspend_unless_needed(&mut self, device: DeviceId) -> Result<bool> {
        let backend = self.inferior.process(device.process)?.backend.as_ref();
        let is_needed = backend.is_some_and(|it| it.needs_running_devices());
        let entry = self.inferior.device_mut(device)?;
        entry.is_spared = is_needed && !entry.is_stand_in && !entry.is_suspended;
        if !entry.is_spared {
            entry.device.borrow_mut().suspend()?;
            entry.is_suspended = true;
        }
        Ok(!entry.is_spared)
    }

    /// See [`crate::Engine::connect_stalled_devices`].
    pub fn connect_stalled_devices(&mut self, patience: Duration) -> Result<()> {
        self.connect_devices(|backend, context| backend.connect_if_stalled(context, patience))
    }

    /// Halts everything for a stop, with the devices that have been left alone until now. Only the
    /// thread that the stop is in is sure to stay where it is.
    pub fn halt_for_stop(
        &mut self,
        standing: Option<HostThread>,
        reason: &StopReason,
    ) -> Result<()> {
        self.halt_all()?;
        // A tool's own pauses must not slow a job, but a crash may be handed to the prompt.
        let is_crash = matches!(*reason, StopReason::Signal(signal) if signals::is_crash(signal));
        if self.user.settings.is_unattended && !is_crash {
            return Ok(());
        }
        self.connect_devices(|backend, context| {
            let own = standing.filter(|thread| thread.pid == context.pid);
            backend.connect_for_stop(context, own.map(|thread| thread.tid))
        })
    }

    fn connect_devices(
        &mut self,
        connect: impl Fn(&mut dyn CudaProcess, &mut HookContext) -> target::Result<()>,
    ) -> Result<()> {
        for pid in self.inferior.ids().into_iter().filter_map(ProcessId::pid) {
            // Connecting lets the program run for a moment.
            self.state.is_host_running |= self.backend(pid).call_for_reports(&connect)?.joined()?;
        }
        match self.state.is_host_running {
            true => self.halt_all(),
            false => Ok(()),
        }
    }

    /// See [`target::Device::next_deferred_event`].
    pub fn take_deferred_events(&mut self, device: DeviceId) -> Result<()> {
        loop {
            let event = self
                .inferior
                .device(device)?
                .device
                .borrow_mut()
                .next_deferred_event()?;
            let Some(event) = event else { return Ok(()) };
            self.take_in(device, event)?;
        }
    }

    /// Takes note of what a device reports, and moves nothing.
    pub fn take_in(&mut self, device: DeviceId, event: DeviceEvent) -> Result<()> {
        match (event, device.process.pid()) {
            (DeviceEvent::ModuleLoaded(module), _) => self.modules(device).load(module),
            (DeviceEvent::ModuleUnloaded(id), _) => {
                self.modules(device).unload(|other| other == id)
            }
            (DeviceEvent::Launching { origin, tid }, Some(pid)) => self
                .record_calls(pid, |backend, context| {
                    backend.launch_announced(context, tid, origin)
                }),
            (DeviceEvent::Found(found), _) => self.take_finding(device, *found),
            (DeviceEvent::Launching { .. } | DeviceEvent::Suspended, _) => Ok(()),
        }
    }

    /// Tells the user at once, or keeps the finding for the suspension that follows it.
    fn take_finding(&mut self, device: DeviceId, found: target::DeviceFinding) -> Result<()> {
        let id = found.id;
        let thread = Coordinates::logical(
            found.witness.grid,
            found.witness.block,
            found.witness.thread,
        );
        let stacks = Evaluator::new(self.inferior, self.user).stacks;
        let finding = Calls {
            stacks,
            process: device.process,
        }
        .explain(found);
        let entry = self.inferior.device_mut(device)?;
        if !entry.planted.checks.suspends {
            self.events.notify(Notice::Finding(finding));
        } else if entry.known_findings.insert(id) {
            entry.new_findings.push_back((thread, finding));
        }
        Ok(())
    }
}
