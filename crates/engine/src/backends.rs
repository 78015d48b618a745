//! Calling a process's back end, and taking in what it reports.

use crate::event::Events;
use crate::inferior::{DeviceEntry, HostCode, Inferior, Process, not_running};
use crate::stacks::HostUnwinder;
use crate::{Breakpoints, Notice, Result, Settings};
use backend::{CallEvent, CudaEvent, CudaProcess, HookContext};
use target::{HostControl, Pid};

/// The engine's side of the [`backend`] interface, for one process.
pub struct BackendLink<'a> {
    pub pid: Pid,
    pub settings: &'a Settings,
    /// They decide what the back end has to find out.
    pub breakpoints: &'a Breakpoints,
    pub inferior: &'a mut Inferior,
    pub events: &'a mut Events,
}

/// What a back end has reported that the caller has to act on, even if the back end then failed.
pub struct Reported {
    pub calls: Vec<CallEvent>,
    pub has_lost_devices: bool,
    pub has_faulted: bool,
    pub has_joined: bool,
    /// They run, and lack breakpoints.
    pub has_spared_devices: bool,
    pub outcome: Result<()>,
}

impl Default for Reported {
    fn default() -> Self {
        Self {
            calls: Vec::new(),
            has_lost_devices: false,
            has_faulted: false,
            has_joined: false,
            has_spared_devices: false,
            outcome: Ok(()),
        }
    }
}

impl Reported {
    /// Whether the call, which succeeded, has joined a device.
    pub fn joined(self) -> Result<bool> {
        self.outcome.map(|()| self.has_joined)
    }
}

/// What a [`HookContext`] is made from, beside the process's own parts.
#[derive(Clone, Copy)]
struct ContextMaker<'a> {
    pid: Pid,
    settings: &'a Settings,
    breakpoints: &'a Breakpoints,
}

impl ContextMaker<'_> {
    fn run<T>(
        self,
        host: &mut dyn HostControl,
        code: &HostCode,
        work: impl FnOnce(&mut HookContext) -> T,
    ) -> (T, Vec<CudaEvent>) {
        let Self {
            pid,
            settings,
            breakpoints,
        } = self;
        let mut events = Vec::new();
        let answer = work(&mut HookContext {
            pid,
            host,
            objects: &code.objects,
            stacks: &HostUnwinder {
                pid,
                code,
                settings,
            },
            interests: breakpoints.interests(settings),
            events: &mut events,
        });
        (answer, events)
    }
}

impl<'a> BackendLink<'a> {
    fn maker(&self) -> ContextMaker<'a> {
        ContextMaker {
            pid: self.pid,
            settings: self.settings,
            breakpoints: self.breakpoints,
        }
    }

    /// Gives the process, which is new or has called exec, to the run's back end.
    pub fn follow(&mut self) -> Result<()> {
        let maker = self.maker();
        let Inferior {
            processes,
            host,
            run,
            ..
        } = &mut *self.inferior;
        let process = processes
            .get_mut(&self.pid.into())
            .ok_or_else(not_running)?;
        let backend = run.backend.as_ref();
        let (state, events) = maker.run(&mut **host.get_mut(), &process.code, |context| {
            backend.map(|it| it.follow(context))
        });
        process.backend = state;
        self.take_in(events).map(drop)
    }

    /// Adds the process as a new `child` of `parent`. False, and nothing is added, if it is not the
    /// user's to debug.
    pub fn add_child(&mut self, parent: Pid, mut child: Process) -> Result<bool> {
        let maker = self.maker();
        let Inferior {
            processes, host, ..
        } = &mut *self.inferior;
        let inherited = processes
            .get(&parent.into())
            .and_then(|parent| parent.backend.as_ref());
        let (state, events) = maker.run(&mut **host.get_mut(), &child.code, |context| {
            inherited?.fork(context, child.shares_memory)
        });
        if state.is_none() {
            return Ok(false);
        }
        child.backend = state;
        processes.insert(self.pid.into(), child);
        self.take_in(events).map(|_| true)
    }

    /// Calls a method of the back end that reports no CUDA calls and loses no devices.
    pub fn call(
        &mut self,
        method: impl FnOnce(&mut dyn CudaProcess, &mut HookContext) -> target::Result<()>,
    ) -> Result<()> {
        self.call_for_reports(method)?.outcome
    }

    /// Calls any method of the back end.
    pub fn call_for_reports(
        &mut self,
        method: impl FnOnce(&mut dyn CudaProcess, &mut HookContext) -> target::Result<()>,
    ) -> Result<Reported> {
        let maker = self.maker();
        let Inferior {
            processes, host, ..
        } = &mut *self.inferior;
        let Some(Process {
            backend: Some(backend),
            code,
            ..
        }) = processes.get_mut(&self.pid.into())
        else {
            return Ok(Reported::default());
        };
        let (outcome, events) = maker.run(&mut **host.get_mut(), code, |context| {
            method(&mut **backend, context)
        });
        Ok(Reported {
            outcome: outcome.map_err(Into::into),
            ..self.take_in(events)?
        })
    }

    fn take_in(&mut self, events: Vec<CudaEvent>) -> Result<Reported> {
        let mut reported = Reported::default();
        for event in events {
            let process = self.inferior.process_mut(self.pid)?;
            match event {
                CudaEvent::DeviceAdded {
                    first_ordinal,
                    device,
                } => {
                    process.devices.add(DeviceEntry::new(first_ordinal, device));
                    process.planted.is_stale = true;
                }
                CudaEvent::StandInAdded { ordinal, device } => process.devices.add(DeviceEntry {
                    is_stand_in: true,
                    ..DeviceEntry::new(ordinal, device)
                }),
                CudaEvent::NotEmulated(symbol) => {
                    if process.unemulated.insert(symbol) {
                        process.devices.spare_for_planting();
                        reported.has_spared_devices = true;
                    }
                }
                CudaEvent::DevicesLost => reported.has_lost_devices = true,
                CudaEvent::HooksChanged => process.planted.is_stale = true,
                CudaEvent::Faulted => reported.has_faulted = true,
                CudaEvent::Joined => reported.has_joined = true,
                CudaEvent::Compiled(sources) => process.remember_compilation(sources),
                CudaEvent::Call(call) => reported.calls.push(call),
                CudaEvent::Emulating(reason) => self.events.notify(Notice::Emulating(reason)),
                CudaEvent::Warning(text) => self.events.warn(text),
                CudaEvent::CoverageGap(reason) => {
                    self.inferior.coverage.note_gap(reason, self.events)
                }
            }
        }
        Ok(reported)
    }
}
