//! The breakpoint table: what the user wants to stop for, and where that is in the code.

mod breakpoint;
mod catching;
mod hits;
mod host_triggers;
mod plant;
mod resolve;
mod site;
mod spec;
mod unresolved;
mod watch_hits;
mod watchpoint;

pub use breakpoint::{AutostepWindow, Breakpoint, BreakpointKind, BreakpointRequest};
pub(crate) use hits::HitJudge;
pub use host_triggers::{CaughtEvent, HostTrigger};
pub(crate) use plant::Planter;
pub(crate) use resolve::Resolver;
pub use site::{Site, SiteKind};
pub use spec::{Spec, Trigger};
pub(crate) use watch_hits::WatchJudge;

use crate::event::Events;
use crate::{Evaluator, Frame, Result, Settings, refusal, refuse};
use backend::Interests;
use debuginfo::Image;
use target::ProcessId;
use watchpoint::BoundWatchpoint;

/// The user's breakpoints, catchpoints and watchpoints. They outlast runs.
#[derive(Default)]
pub struct Breakpoints {
    all: Vec<Breakpoint>,
    last_number: u32,
    /// A breakpoint was deleted and its traps are still planted. They go before anything moves.
    pub(crate) has_pending_removal: bool,
}

impl Breakpoints {
    /// In the order of their numbers.
    pub fn all(&self) -> &[Breakpoint] {
        &self.all
    }

    /// It is an error if there is none with that number.
    pub fn get(&self, number: u32) -> Result<&Breakpoint> {
        Ok(&self.all[self.index_of(number)?])
    }

    pub(crate) fn get_mut(&mut self, number: u32) -> Result<&mut Breakpoint> {
        let index = self.index_of(number)?;
        Ok(&mut self.all[index])
    }

    fn index_of(&self, number: u32) -> Result<usize> {
        self.all
            .iter()
            .position(|breakpoint| breakpoint.number == number)
            .ok_or_else(|| refusal!("No breakpoint number {number}."))
    }

    /// Gives the new breakpoint the next number, which [`Self::confirm`] uses up. `frame` is the
    /// one that a watchpoint is set in.
    pub(crate) fn add(
        &mut self,
        mut request: BreakpointRequest,
        frame: Option<&Frame>,
        evaluator: Evaluator,
        events: &mut Events,
    ) -> Result<u32> {
        let condition = request.condition.take();
        let watchpoint = match (&request.spec, &evaluator.inferior().run.backend) {
            (Spec::Event(Trigger::Watch { expression, access }), _) => {
                Some(BoundWatchpoint::new(expression, *access, frame, evaluator)?)
            }
            (Spec::Event(Trigger::Nan), Some(backend))
                if evaluator.stacks.settings.emulated_kernels.is_empty() =>
            {
                backend.check_nan_catch().map(|()| None)?
            }
            _ => None,
        };
        let mut breakpoint = Breakpoint::new(self.last_number + 1, request, watchpoint);
        breakpoint.resolve_everywhere(evaluator);
        if matches!(breakpoint.request.spec, Spec::Address { .. }) && breakpoint.sites.is_empty() {
            refuse!("No code is at that address.");
        }
        breakpoint.set_condition(condition, frame, evaluator, events)?;
        self.all.push(breakpoint);
        Ok(self.last_number + 1)
    }

    /// Makes the newest breakpoint's number final. One that cannot be planted leaves its number to
    /// the next.
    pub(crate) fn commit_number(&mut self) {
        self.last_number += 1;
    }

    pub(crate) fn remove(&mut self, number: u32) -> Result<()> {
        self.all.remove(self.index_of(number)?);
        self.has_pending_removal = true;
        Ok(())
    }

    /// See [`Breakpoint::set_condition`].
    pub(crate) fn set_condition(
        &mut self,
        number: u32,
        condition: Option<String>,
        frame: Option<&Frame>,
        evaluator: Evaluator,
        events: &mut Events,
    ) -> Result<()> {
        self.get_mut(number)?
            .set_condition(condition, frame, evaluator, events)
    }

    fn has_trigger(&self, is_wanted: impl Fn(&Trigger) -> bool) -> bool {
        self.all
            .iter()
            .filter_map(Breakpoint::trigger)
            .any(is_wanted)
    }

    /// What a back end has to find out for these breakpoints and settings.
    pub(crate) fn interests<'a>(&self, settings: &'a Settings) -> Interests<'a> {
        Interests {
            traced_calls: settings.traced_calls.as_deref(),
            failed_calls: settings.api_failures != crate::ApiFailures::Hide
                || self.has_trigger(|it| *it == Trigger::Error)
                || self.all.iter().any(|it| it.autostep_window().is_some()),
            kernel_names: self.has_trigger(|it| matches!(it, Trigger::Api(_) | Trigger::Launch(_))),
            launch_stacks: settings.records_gpu_launches,
            allocations: settings.tracks_gpu_allocations,
            faults_as_cores: settings.takes_faults_as_cores,
            live_devices: settings.connects_early
                || settings.break_on_launch
                || settings.records_gpu_launches
                || settings.api_failures == crate::ApiFailures::Stop
                || !(self.all.iter()).all(|it| it.leaves_gpu_alone(&settings.emulated_kernels)),
            emulated_kernels: &settings.emulated_kernels,
            device_breakpoints: settings.break_on_launch
                || self.all.iter().any(Breakpoint::may_be_on_device),
            launch_stops: settings.break_on_launch,
            modules_at_load: settings.break_on_launch
                || self.all.iter().any(|it| it.trigger().is_none()),
            captures: settings.captures.as_ref(),
            jit_debug: settings.jit_debug,
            checks: settings.checks.is_on,
            dead_registers: settings.keeps_dead_registers,
        }
    }

    /// What the host has to report for these catchpoints and settings.
    pub(crate) fn optional_events(&self, settings: &Settings) -> target::OptionalEvents {
        let enabled = self.all.iter().filter(|breakpoint| breakpoint.is_enabled);
        let mut events = target::OptionalEvents {
            forks: settings.follows_children,
            system_calls: false,
        };
        for trigger in enabled.filter_map(Breakpoint::trigger) {
            events.forks |= matches!(trigger, Trigger::Host(HostTrigger::Fork { .. }));
            events.system_calls |= matches!(trigger, Trigger::Host(HostTrigger::SystemCall(_)));
        }
        events
    }

    /// Whether a breakpoint or catchpoint names a function of CUDA's APIs.
    pub(crate) fn has_any_on_cuda_function(&self) -> bool {
        self.all.iter().any(Breakpoint::is_on_cuda_function)
    }

    /// Finds all sites again, after the program's file or its symbols have changed.
    pub(crate) fn resolve_anew(&mut self, evaluator: Evaluator) {
        for breakpoint in &mut self.all {
            breakpoint.sites.clear();
            breakpoint.resolve_everywhere(evaluator);
        }
    }

    /// Adds the sites in an object or a module that has just been loaded.
    pub(crate) fn resolve_in(
        &mut self,
        process: ProcessId,
        image: &Image,
        evaluator: Evaluator,
        events: &mut Events,
    ) {
        for breakpoint in &mut self.all {
            let had_obstacle = breakpoint.obstacle.is_some();
            breakpoint.resolve_in(Some(process), image, evaluator);
            breakpoint.warn_of_skipped_sites(evaluator, events);
            if let (false, Some(obstacle)) = (had_obstacle, &breakpoint.obstacle) {
                events.warn(format!(
                    "Breakpoint {} ({}): {obstacle}",
                    breakpoint.number, breakpoint.request.spec
                ));
            }
        }
    }

    pub(crate) fn begin_run(&mut self) {
        for breakpoint in &mut self.all {
            breakpoint.sites.clear();
            breakpoint.hit_count = 0;
            breakpoint.was_resolved = false;
        }
    }

    fn forget(&mut self, is_gone: impl Fn(&Site) -> bool) {
        for breakpoint in &mut self.all {
            breakpoint.sites.retain(|site| !is_gone(site));
        }
    }

    pub(crate) fn forget_process(&mut self, process: ProcessId) {
        self.forget(|site| site.process == Some(process));
    }

    pub(crate) fn forget_image(&mut self, process: ProcessId, image: &Image) {
        let is_it = |other: &Image| (other.bias(), other.name()) == (image.bias(), image.name());
        self.forget(|site| {
            site.process == Some(process)
                && site
                    .container
                    .as_ref()
                    .map_or_else(|| is_it(&site.image) && image.contains(site.address), is_it)
        });
    }

    /// A forked child has its parent's host code and none of its modules.
    pub(crate) fn inherit(&mut self, child: ProcessId, parent: ProcessId) {
        for Breakpoint { sites, .. } in &mut self.all {
            let inherited = sites
                .iter()
                .filter(|site| site.process == Some(parent) && site.kind != SiteKind::Device);
            let copies: Vec<_> = inherited
                .map(|site| Site {
                    process: Some(child),
                    ..site.clone()
                })
                .collect();
            sites.extend(copies);
        }
    }

    /// Deletes the watchpoints of a process that is gone or has called exec, since their storage
    /// went with it.
    pub(crate) fn forget_watchpoints(&mut self, process: ProcessId) {
        self.all.retain(|breakpoint| {
            breakpoint
                .watchpoint
                .as_ref()
                .is_none_or(|it| it.process() != process)
        });
    }

    /// Says why each breakpoint that never had a site did not, given the `images` that the program
    /// had at its end.
    pub(crate) fn warn_of_unresolved(&self, images: &[Image], events: &mut Events) {
        let needs_site = |breakpoint: &Breakpoint| {
            matches!(
                breakpoint.trigger(),
                None | Some(Trigger::Api(_) | Trigger::Host(HostTrigger::Exception(..)))
            )
        };
        for breakpoint in self
            .all
            .iter()
            .filter(|it| it.is_enabled && !it.was_resolved && needs_site(it))
        {
            let cause = unresolved::likely_cause(breakpoint, images);
            events.warn(format!(
                "Breakpoint {} ({}) was never resolved: {cause}",
                breakpoint.number, breakpoint.request.spec
            ));
        }
    }
}
