//! One breakpoint: the user's request, and its sites.

use super::resolve::{self, Resolver};
use super::watchpoint::BoundWatchpoint;
use super::{Site, SiteKind, Spec, Trigger};
use crate::event::Events;
use crate::{Evaluator, Frame, Result, refuse};
use debuginfo::Image;
use expr::Expression;
use std::collections::{BTreeMap, HashSet};
use target::ProcessId;

/// What a breakpoint does when it is hit.
#[derive(Debug, Clone, PartialEq, Eq, Default)]
pub enum BreakpointKind {
    /// Stops the program.
    #[default]
    Stop,
    /// Prints, with these arguments of `printf`, and lets the program go on.
    Print(String),
    /// Single-steps the warps that reach it, and lets the program go on.
    Autostep(AutostepWindow),
}

/// How far an autostep takes each warp.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct AutostepWindow {
    /// At least 1.
    pub length: u32,
    /// The length is in lines, and not in instructions.
    pub counts_lines: bool,
}

/// As `autostep` takes it: `3 lines`.
impl std::fmt::Display for AutostepWindow {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let unit = match self.counts_lines {
            true => "line",
            false => "instruction",
        };
        let plural = if self.length == 1 { "" } else { "s" };
        write!(f, "{} {unit}{plural}", self.length)
    }
}

/// What the user asks for in setting a breakpoint, a catchpoint or a watchpoint.
#[derive(Debug, Clone)]
pub struct BreakpointRequest {
    /// Where it stops, or what for.
    pub spec: Spec,
    /// What it does there.
    pub kind: BreakpointKind,
    /// It deletes itself at its first stop.
    pub is_temporary: bool,
    /// An expression that must be true in a thread for a hit to count.
    pub condition: Option<String>,
    /// The one host thread that it stops, by number.
    pub thread: Option<u32>,
}

impl BreakpointRequest {
    /// A lasting, unconditional stop in every thread.
    pub fn new(spec: Spec) -> Self {
        Self {
            spec,
            kind: BreakpointKind::Stop,
            is_temporary: false,
            condition: None,
            thread: None,
        }
    }
}

/// A breakpoint, a catchpoint or a watchpoint.
pub struct Breakpoint {
    /// The user's name for it, which is never used again.
    pub number: u32,
    /// What the user asked for.
    pub request: BreakpointRequest,
    /// A disabled one is not planted.
    pub is_enabled: bool,
    /// After this many more stops it disables itself.
    pub stops_left: Option<u32>,
    /// How many more hits are counted without a stop.
    pub ignore_count: u64,
    /// The hits in this run. All the device threads that stand on it together make one.
    pub hit_count: u64,
    /// What the front end runs at each stop.
    pub commands: Vec<String>,
    /// Why it cannot stop in device code that it was meant for.
    pub obstacle: Option<String>,
    pub(super) sites: Vec<Site>,
    pub(super) watchpoint: Option<BoundWatchpoint>,
    /// The reasons that the user has been given why its condition does not fit some sites.
    told_of_condition: HashSet<String>,
    /// It has had a site in this run, if only in a child that is gone.
    pub(super) was_resolved: bool,
}

impl Breakpoint {
    pub(super) fn new(
        number: u32,
        request: BreakpointRequest,
        watchpoint: Option<BoundWatchpoint>,
    ) -> Self {
        Self {
            number,
            request,
            is_enabled: true,
            stops_left: None,
            ignore_count: 0,
            hit_count: 0,
            commands: Vec::new(),
            obstacle: None,
            sites: Vec::new(),
            watchpoint,
            told_of_condition: HashSet::new(),
            was_resolved: false,
        }
    }

    /// `None` for a breakpoint on a location.
    pub(super) fn trigger(&self) -> Option<&Trigger> {
        if let Spec::Event(trigger) = &self.request.spec {
            Some(trigger)
        } else {
            None
        }
    }

    pub(super) fn is_on_cuda_function(&self) -> bool {
        match &self.request.spec {
            Spec::Function { name, .. } => cuda_api::is_public(name),
            spec => matches!(spec, Spec::Event(Trigger::Api(_))),
        }
    }

    /// Whether it is enabled, and is in device code, is pending or is a watchpoint.
    pub(super) fn may_be_on_device(&self) -> bool {
        let is_on_device = |site: &Site| site.kind != SiteKind::Host;
        self.is_enabled
            && self.trigger().is_none()
            && (self.sites.is_empty() || self.sites.iter().any(is_on_device))
    }

    /// Whether it can do without a GPU's debugger, as far as the code that is known tells. With
    /// `emulated` kernels, a pending one is taken to be meant for those until other code comes.
    pub(super) fn leaves_gpu_alone(&self, emulated: &[String]) -> bool {
        let is_elsewhere = |site: &Site| match site.kind {
            SiteKind::Host => true,
            SiteKind::Device if !site.image.is_cubin() => true,
            _ => site.is_emulated(emulated, &HashSet::new()),
        };
        let is_plain = self.trigger().is_none() && !self.is_on_cuda_function();
        let is_pending = self.sites.is_empty() && emulated.is_empty();
        !self.is_enabled || is_plain && !is_pending && self.sites.iter().all(is_elsewhere)
    }

    /// `None` unless it is an autostep.
    pub fn autostep_window(&self) -> Option<AutostepWindow> {
        match self.request.kind {
            BreakpointKind::Autostep(window) => Some(window),
            _ => None,
        }
    }

    /// Its sites as the user thinks of them: once for all processes, and embedded code only until
    /// it is loaded.
    pub fn sites(&self) -> Vec<&Site> {
        let (embedded, loaded): (Vec<_>, Vec<_>) = self
            .sites
            .iter()
            .partition(|site| site.kind == SiteKind::Embedded);
        let on_device = loaded.iter().filter(|site| site.kind == SiteKind::Device);
        let loaded_functions: HashSet<_> = on_device.map(|site| site.linkage()).collect();
        let unloaded = embedded
            .into_iter()
            .filter(|site| !loaded_functions.contains(&site.linkage()));
        let mut seen = HashSet::new();
        loaded
            .iter()
            .copied()
            .chain(unloaded)
            .filter(|site| seen.insert(site.identity()))
            .collect()
    }

    /// The sites in a process that should stop it.
    pub(super) fn armed_sites(&self, process: ProcessId) -> impl Iterator<Item = &Site> {
        // A condition that fits no site still stops, so that its error is seen.
        let fits = |site: &Site| site.condition.as_ref().is_none_or(Result::is_ok);
        let fits_somewhere = self.sites.iter().any(fits);
        // The host's exceptions are precise without an autostep.
        let is_autostep = self.autostep_window().is_some();
        self.sites.iter().filter(move |site| {
            self.is_enabled
                && !(is_autostep && site.kind == SiteKind::Host)
                && site.is_enabled
                && site.process == Some(process)
                && site.kind != SiteKind::Embedded
                && (fits(site) || !fits_somewhere)
        })
    }

    /// Enables or disables one of [`Self::sites`], in every process that has its code.
    pub fn enable_site(&mut self, index: usize, is_enabled: bool) -> Result<()> {
        let Some(chosen) = self.sites().get(index).copied().cloned() else {
            refuse!("Bad breakpoint location number '{}'", index.wrapping_add(1));
        };
        for site in self
            .sites
            .iter_mut()
            .filter(|site| site.is_same_code(&chosen))
        {
            site.is_enabled = is_enabled;
        }
        Ok(())
    }

    /// Adds its sites in every process, or in the program's file while none runs.
    pub(super) fn resolve_everywhere(&mut self, evaluator: Evaluator) {
        let inferior = evaluator.inferior();
        let processes = if inferior.is_alive() {
            inferior.ids().into_iter().map(Some).collect()
        } else {
            vec![None]
        };
        for process in processes {
            for image in inferior.images_of(process) {
                self.resolve_in(process, image, evaluator);
            }
        }
    }

    pub(super) fn resolve_in(
        &mut self,
        process: Option<ProcessId>,
        image: &Image,
        evaluator: Evaluator,
    ) {
        let resolver = Resolver {
            code: evaluator.stacks.code(process),
            sources: evaluator.stacks.sources,
        };
        if self.trigger().is_none() && resolver.is_off_limits(image) {
            return;
        }
        let mut found = resolver.find(&self.request.spec, image);
        let disabled: Vec<_> = self
            .sites
            .iter()
            .filter(|earlier| !earlier.is_enabled)
            .collect();
        for site in &mut found.sites {
            site.condition = self
                .request
                .condition
                .as_ref()
                .map(|text| site.parse_condition(text, evaluator));
            site.is_enabled = !disabled.iter().any(|earlier| earlier.is_same_code(site));
        }
        self.was_resolved |= found
            .sites
            .iter()
            .any(|site| site.kind != SiteKind::Embedded);
        self.obstacle = found.obstacle.or(self.obstacle.take());
        self.sites.append(&mut found.sites);
        resolve::keep_nearest_lines(&self.request.spec, &mut self.sites);
    }

    /// A condition has to make sense at one site at least, once there is any. A watchpoint's names
    /// mean what they do in `frame`.
    pub(super) fn set_condition(
        &mut self,
        condition: Option<String>,
        frame: Option<&Frame>,
        evaluator: Evaluator,
        events: &mut Events,
    ) -> Result<()> {
        if let (Some(_), Some(text)) = (self.trigger(), &condition) {
            Expression::check_syntax(text)?;
            if let Some(watchpoint) = &mut self.watchpoint {
                watchpoint.bind_condition(text, frame, evaluator)?;
            }
            for site in &mut self.sites {
                site.condition = None;
            }
            self.request.condition = condition;
            return Ok(());
        }
        let parse = |site: &Site| {
            condition
                .as_ref()
                .map(|text| site.parse_condition(text, evaluator))
        };
        let parsed: Vec<_> = self.sites.iter().map(parse).collect();
        let errors: Vec<_> = parsed
            .iter()
            .flatten()
            .filter_map(|parsed| parsed.as_ref().err())
            .collect();
        match (errors.first(), &condition) {
            (Some(&error), _) if errors.len() == self.sites.len() => {
                return Err(error.clone().into());
            }
            (None, Some(text)) if self.sites.is_empty() => Expression::check_syntax(text)?,
            _ => {}
        }
        self.request.condition = condition;
        for (site, parsed) in self.sites.iter_mut().zip(parsed) {
            site.condition = parsed;
        }
        self.told_of_condition.clear();
        self.warn_of_skipped_sites(evaluator, events);
        Ok(())
    }

    /// Says once for each reason that it will not stop at the sites that its condition does not
    /// fit.
    pub(super) fn warn_of_skipped_sites(&mut self, evaluator: Evaluator, events: &mut Events) {
        // A condition that fits no site stops at each, and gives its error there.
        if !self
            .sites
            .iter()
            .any(|site| matches!(site.condition, Some(Ok(_))))
        {
            return;
        }
        let mut counts = BTreeMap::<_, usize>::new();
        for site in self.sites() {
            let Some(Err(error)) = &site.condition else {
                continue;
            };
            let cause = match error {
                expr::Error::UnknownSymbol(name) => site.names(evaluator).why_unknown(name),
                _ => None,
            };
            let side = if site.kind == SiteKind::Host {
                "host"
            } else {
                "device"
            };
            *counts
                .entry(format!(
                    "in {side} code: {}",
                    cause.unwrap_or_else(|| error.to_string())
                ))
                .or_default() += 1;
        }
        let number = self.number;
        for (reason, count) in counts {
            if self.told_of_condition.insert(reason.clone()) {
                events.warn(format!(
                    "Breakpoint {number} does not stop at {count} of its locations, {reason}"
                ));
            }
        }
    }
}
