//! Serving a running program: what its back ends, its devices and its host threads report.

use super::RunControl;
use crate::breakpoints::{HitJudge, WatchJudge};
use crate::event::PendingStop;
use crate::inferior::{DeviceEntry, DeviceId, Provenance};
use crate::{CaughtEvent, Ending, Evaluator, Event, Focus, HostThread, Notice, Result, StopReason};
use target::{
    DeviceEvent, HostEvent, HostEventKind, Pid, ProcessId, SignalInfo, Tid, cancellation, signals,
};

impl RunControl<'_> {
    /// See [`crate::Engine::next_event`].
    pub fn next_event(&mut self) -> Option<Event> {
        // Here Ctrl-C stops the program, between two of its events.
        let _shield = cancellation::Scope::shielded();
        loop {
            let extension = self.user.settings.extension.as_ref();
            if let Some(notice) = extension.and_then(|it| it.take_notice()) {
                return Some(Event::Notice(notice));
            }
            if let Some(event) = self.events.pop() {
                logging::debug!(target: logging::ENGINE, "{event:?}");
                return Some(event);
            }
            self.state.held_calls.clear();
            if !self.state.is_running {
                return None;
            }
            match self.serve_one() {
                Ok(true) => {}
                Ok(false) => return None,
                Err(error) => self.fail(error),
            }
        }
    }

    /// Says whether there was anything to do.
    fn serve_one(&mut self) -> Result<bool> {
        // An unattended program shares our terminal, so it has had the Ctrl-C itself.
        let has_own_interrupt =
            self.user.settings.is_unattended && self.inferior.main_pid().is_some();
        if !has_own_interrupt && self.inferior.take_interrupt() {
            return self.pause(StopReason::Signal(libc::SIGINT)).map(|()| true);
        }
        if let Some(thread) = self.state.held_threads.pop() {
            return self.despite_death(thread.pid, thread.tid, |this| {
                this.execution().resume_thread(thread)
            });
        }
        for process in self.inferior.ids() {
            if let Some(pid) = process.pid()
                && self.serve_backend(pid)?
            {
                return Ok(true);
            }
            for device in self.inferior.device_ids(process) {
                if self.serve_device(device)? {
                    return Ok(true);
                }
            }
            if self.finish_standalone(process)? {
                return Ok(true);
            }
        }
        if !self.state.is_host_running || self.is_autostepping() {
            return Ok(false);
        }
        let Some(event) = self.inferior.host.get_mut().next_event()? else {
            return Ok(false);
        };
        let HostEvent { pid, tid, .. } = event;
        self.despite_death(pid, tid, |this| this.serve_host(event))
    }

    /// A thread that is killed while we look at it is no failure: its end is the next event.
    fn despite_death(
        &mut self,
        pid: Pid,
        tid: Tid,
        serve: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<bool> {
        serve(self).or_else(|error| {
            let is_dying =
                self.inferior.process(pid).is_ok() && !self.inferior.host.get_mut().is_stopped(tid);
            if is_dying { Ok(()) } else { Err(error) }
        })?;
        Ok(true)
    }

    /// A GPU may give the program the error of a fault in a single step before that step ends. So
    /// a thread whose call has failed waits meanwhile, or the program could end unreported.
    fn is_autostepping(&self) -> bool {
        let is_stepping = |entry: &DeviceEntry| entry.suspension.autosteps.last_step.is_some();
        let mut devices = self.inferior.all_device_ids().into_iter();
        devices.any(|device| self.inferior.device(device).is_ok_and(is_stepping))
    }

    /// Leaves the user with a stopped program if there can be one.
    fn fail(&mut self, error: crate::Error) {
        self.events.warn(error);
        if self.pause(StopReason::Failure).is_err() {
            let pid = self.inferior.main_pid();
            self.lifecycle().release();
            self.events.push(Event::Ended {
                pid,
                ending: Ending::Killed(libc::SIGKILL),
            });
        }
    }

    fn serve_backend(&mut self, pid: Pid) -> Result<bool> {
        let mut held = None;
        let reported = self
            .execution()
            .backend(pid)
            .call_for_reports(|backend, context| {
                held = backend.poll(context);
                Ok(())
            })?;
        if held.is_none() && reported.calls.is_empty() {
            return Ok(false);
        }
        self.state.held_calls.extend(held);
        if let Some(pending) = self.execution().recorder(pid).record_all(reported.calls)? {
            self.stop(pending)?;
        }
        Ok(true)
    }

    fn serve_device(&mut self, device: DeviceId) -> Result<bool> {
        let entry = self.inferior.device_mut(device)?;
        if entry.is_spared {
            return Ok(false);
        }
        let Some(event) = entry.device.borrow_mut().next_event()? else {
            return Ok(false);
        };
        if !matches!(event, DeviceEvent::Suspended) {
            return self.execution().take_in(device, event).map(|()| true);
        }
        entry.is_suspended = true;
        let stepped = self
            .state
            .step
            .as_ref()
            .and_then(|step| step.thread.device_thread());
        if let Some(thread) = stepped.filter(|&thread| {
            self.inferior
                .device_of(thread)
                .is_ok_and(|own| own == device)
        }) {
            self.device_motion_ended(device, thread)?;
        } else if let Some(pending) = self.stops_on(device).find_after_run()? {
            self.stop(pending)?;
        } else if self.state.is_host_running {
            self.execution().resume_device(device)?;
        }
        Ok(true)
    }

    /// Ends the run of a kernel that has no host, once the kernel has ended. Says whether it did.
    fn finish_standalone(&mut self, process: ProcessId) -> Result<bool> {
        let Provenance::Standalone(launch) = &mut self.inferior.process_mut(process)?.provenance
        else {
            return Ok(false);
        };
        let Some(outcome) = launch.finish() else {
            return Ok(false);
        };
        let has_failed = outcome
            .inspect_err(|error| self.events.warn(error))
            .is_err();
        self.lifecycle()
            .process_ended(process, Ending::Exited(has_failed.into()));
        Ok(true)
    }

    fn serve_host(&mut self, event: HostEvent) -> Result<()> {
        let HostEvent { pid, tid, kind } = event;
        if let HostEventKind::Forked {
            parent,
            shares_memory,
        } = kind
        {
            self.lifecycle().add_child(pid, parent, shares_memory)?;
        }
        if self.inferior.process(pid).is_err() {
            return Ok(());
        }
        match kind {
            HostEventKind::Ended(ending) => {
                self.lifecycle().process_ended(pid.into(), ending);
                return Ok(());
            }
            HostEventKind::ThreadExited => return self.thread_exited(tid),
            HostEventKind::Executed => self.lifecycle().replace_image(pid)?,
            _ => {}
        }
        let thread = self.inferior.thread(pid, tid, self.events);
        if !matches!(kind, HostEventKind::Breakpoint(_) | HostEventKind::Stepped) {
            self.inferior.note_thread_pointer(thread);
        }
        let pending = match kind {
            HostEventKind::Breakpoint(address) => return self.arrive(thread, address, false),
            HostEventKind::Stepped => {
                let pc = self.inferior.host.get_mut().registers(tid)?.pc();
                return self.arrive(thread, pc, true);
            }
            HostEventKind::Signal(signal) => return self.receive_signal(thread, signal),
            HostEventKind::Watchpoint(slot) => {
                let evaluator = Evaluator::new(self.inferior, self.user);
                let mut judge = WatchJudge {
                    breakpoints: self.breakpoints,
                    evaluator,
                    events: self.events,
                };
                judge.judge_host_access(Focus::Host(thread), slot)?
            }
            HostEventKind::ObjectsChanged => self.update_libraries(thread)?,
            HostEventKind::Executed => self.catch_exec(thread),
            HostEventKind::Forking {
                child,
                shares_memory,
                is_vfork,
            } => self.serve_fork(thread, child, shares_memory, is_vfork)?,
            HostEventKind::SystemCall { number, is_entry } => {
                self.catch(thread, CaughtEvent::SystemCall { number, is_entry })
            }
            _ => None,
        };
        match pending {
            Some(pending) => self.stop_unless_killed(thread, pending),
            None => self.execution().resume_thread(thread),
        }
    }

    /// Another thread may have ended the process by the time that all are halted. Its end is then
    /// the next event, and there is nothing to stop in.
    fn stop_unless_killed(&mut self, thread: HostThread, pending: PendingStop) -> Result<()> {
        self.execution().halt_all()?;
        if self.inferior.host.get_mut().is_stopped(thread.tid) {
            self.stop(pending)
        } else {
            self.execution().resume_all()
        }
    }

    fn thread_exited(&mut self, tid: Tid) -> Result<()> {
        let Some(thread) = self.inferior.run.threads.find(tid) else {
            return Ok(());
        };
        self.execution()
            .record_calls(thread.pid, |backend, context| backend.report_calls(context))?;
        self.inferior.forget_thread(thread, self.events);
        let was_stepping = self
            .state
            .step
            .take_if(|step| step.thread == Focus::Host(thread))
            .is_some();
        self.inferior.process_mut(thread.pid)?.planted.is_stale |= was_stepping;
        self.execution().plant_stale(thread.pid.into())
    }

    /// A thread has come to `address`, by a breakpoint or by a single step.
    fn arrive(&mut self, thread: HostThread, address: u64, by_single_step: bool) -> Result<()> {
        let HostThread { pid, tid, .. } = thread;
        logging::trace!(target: logging::ENGINE, "{tid}: at {address:#x}");
        if self
            .inferior
            .process(pid)?
            .code
            .leak_checks
            .contains(&address)
        {
            self.inferior.host.get_mut().serve_leak_check(tid);
        }
        let reported = self
            .execution()
            .backend(pid)
            .call_for_reports(|backend, context| backend.serve_hook(context, tid, address))?;
        let caught = self.execution().recorder(pid).record_all(reported.calls)?;
        reported.outcome?;
        if reported.has_faulted {
            return self.stop_at_fault();
        }
        let caught = match reported.has_joined || reported.has_spared_devices {
            true => caught.or(self.take_over_devices(pid)?),
            false => caught,
        };
        let pending = caught.or_else(|| {
            HitJudge {
                breakpoints: self.breakpoints,
                evaluator: Evaluator::new(self.inferior, self.user),
                events: self.events,
            }
            .judge(&[Focus::Host(thread)], address)
        });
        match pending {
            Some(pending) => self.stop(pending),
            None => self.continue_host_motion(thread, by_single_step),
        }
    }

    /// Plants the breakpoints in devices that have just been joined or spared, and lets them go on
    /// unless one has a reason to stop.
    fn take_over_devices(&mut self, pid: Pid) -> Result<Option<PendingStop>> {
        for device in self.inferior.device_ids(pid.into()) {
            if self.inferior.device(device)?.is_stand_in {
                continue;
            }
            self.execution().recall(device)?;
            self.inferior.device_mut(device)?.is_suspended = true;
            self.execution().take_deferred_events(device)?;
            if let Some(pending) = self.stops_on(device).find()? {
                return Ok(Some(pending));
            }
            self.execution().resume_device(device)?;
        }
        Ok(None)
    }

    /// A back end has found a fault, and the thread that would tell the program of it is stopped.
    fn stop_at_fault(&mut self) -> Result<()> {
        self.execution().halt_all()?;
        if let Some(pending) = self.waiting_stop()? {
            return self.stop(pending);
        }
        self.events.warn(
            "A kernel has faulted, and the driver's core file does not say where. \"simtdbg run \
             --debug\" reads that from the GPU itself.",
        );
        self.execution().resume_all()
    }

    fn receive_signal(&mut self, thread: HostThread, signal: i32) -> Result<()> {
        use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGINT, SIGSEGV, SIGTRAP};
        if signal == SIGINT
            && std::mem::take(&mut self.inferior.process_mut(thread.pid)?.expects_interrupt)
        {
            return self.execution().resume_thread(thread);
        }
        let handling = self.user.settings.signal_handling(signal);
        self.inferior
            .host
            .get_mut()
            .set_signal(thread.tid, handling.pass.then_some(signal));
        if self.user.settings.stops_at_crashes
            && signals::is_crash(signal)
            && self
                .inferior
                .host
                .get_mut()
                .due_signal(thread.tid)
                .is_some_and(SignalInfo::is_crash)
        {
            return self.stop(PendingStop::new(
                Focus::Host(thread),
                StopReason::Signal(signal),
            ));
        }
        if let Some(pending) = self.catch(thread, CaughtEvent::Signal(signal)) {
            return self.stop(pending);
        }
        // What processes send to their children is their own affair.
        // A tool that has asked to stop at one decides for itself.
        let is_of_interest = self.inferior.is_main(thread.pid)
            || self.inferior.is_followed(thread.pid)
            || self.user.settings.is_unattended && handling.stop
            || matches!(
                signal,
                SIGINT | SIGTRAP | SIGSEGV | SIGBUS | SIGILL | SIGFPE | SIGABRT
            );
        if !is_of_interest || !handling.stop {
            if is_of_interest && handling.print {
                self.events.notify(Notice::Signal(thread, signal));
            }
            return self.execution().resume_thread(thread);
        }
        if signal != SIGINT {
            return self.stop(PendingStop::new(
                Focus::Host(thread),
                StopReason::Signal(signal),
            ));
        }
        // A Ctrl-C goes to every process of the foreground job, and makes only one stop.
        let is_for_all = self.state.is_in_foreground && !handling.pass;
        for (id, process) in &mut self.inferior.processes {
            process.expects_interrupt = is_for_all && *id != thread.pid.into();
        }
        self.pause(StopReason::Signal(signal))
    }
}
