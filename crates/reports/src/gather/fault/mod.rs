//! The fault report: what went wrong, in which threads, where, and who launched it.

pub(super) mod address;
pub(super) mod analysis;
mod launches;
mod notes;

use super::{Inspector, kernel};
use crate::data::{FaultRecord, FaultSite};
use crate::text::fault::{exception_words, summary};
use analysis::{FaultedLaunch, FaultedSite, faulted_launches};
use engine::{Engine, Result};
use launches::Suspects;
use std::collections::HashSet;
use target::{ExceptionKind, ProcessId};

/// Source lines on each side of the faulting one.
pub(super) const CONTEXT_LINES: u32 = 2;

/// Reports each fault of a run once, although a `brkpt` in a loop stops again and again.
#[derive(Default)]
pub struct FaultFilter {
    /// The process and summary of each fault so far.
    reported: HashSet<(ProcessId, String)>,
}

impl FaultFilter {
    /// The faults of a stopped process that no earlier call has returned.
    pub fn new_faults(&mut self, engine: &Engine, process: ProcessId) -> Result<Vec<FaultRecord>> {
        let mut faults = records(&Inspector::new(engine, process))?;
        faults.retain(|fault| self.reported.insert((process, fault.summary.clone())));
        Ok(faults)
    }
}

/// One record for each launch of the stopped process that has faulted.
pub(super) fn records(inspector: &Inspector) -> Result<Vec<FaultRecord>> {
    let launches = faulted_launches(inspector)?;
    Ok(launches.iter().map(|it| record(inspector, it)).collect())
}

fn record(inspector: &Inspector, launch: &FaultedLaunch) -> FaultRecord {
    let suspects = Suspects::of(inspector, launch);
    let inspected = match &launch.grid {
        Some(grid) => Some(kernel::inspect(inspector, grid, launch.live_thread)),
        None => suspects.ended_kernel(inspector, launch),
    };
    let pointers = inspected.as_ref().map_or(&[][..], |it| &it.pointers);
    let site = |site| site_record(inspector, site, pointers);
    let sites: Vec<_> = launch.sites.iter().map(site).collect();
    let kernel = inspected.map(|it| it.record);

    let mut notes = notes::on_site(inspector, &launch.sites[0], &sites[0]);
    let launch_stack = kernel.as_ref().map(|kernel| &kernel.launch_stack);
    let launcher = launch_stack.and_then(|stack| stack.lead_frame().cloned());
    let launcher = launcher.or_else(|| suspects.sole_line());
    let possible_launches = suspects.alternatives();
    if possible_launches.is_empty() {
        notes.extend(notes::on_launcher(inspector, launcher.as_ref()).map(String::from));
    }
    let name = kernel.as_ref().and_then(|kernel| kernel.name.clone());
    let name = name.or_else(|| launch.sites[0].kernel_name(inspector));
    FaultRecord {
        summary: summary(&sites[0], name.as_deref(), launcher.as_ref()),
        pid: inspector.host_pid(),
        placement: inspector.placement(),
        kernel,
        possible_launches,
        earlier_launches: suspects.predecessors(),
        sites,
        notes,
    }
}

fn site_record(inspector: &Inspector, site: &FaultedSite, pointers: &[(String, u64)]) -> FaultSite {
    let engine = inspector.engine;
    let first = &site.warps[0];
    let exception = &first.exception;
    let suspects = site.suspects();
    let calls = engine.calls(inspector.process);
    let allocations = calls.allocations_of(first.threads.first().map(|it| it.launch()));
    // With no thread known, only the detail of an exception that has no words of its own helps.
    let has_detail = !suspects.is_empty()
        || matches!(
            exception.kind,
            ExceptionKind::Assert | ExceptionKind::Hardware(_) | ExceptionKind::Other
        );
    // On a GPU an assertion fails inside the driver's code, which has used the thread's registers.
    let is_in_driver = exception.kind == ExceptionKind::Assert && exception.pc.is_none();
    let has_registers =
        exception.lanes != 0 && !is_in_driver && first.present_stack(inspector) == site.addresses;
    FaultSite {
        kind: exception_words(exception.kind).into(),
        detail: exception.detail.clone().filter(|_| has_detail),
        address: exception
            .address
            .map(|address| address::record(allocations, address, pointers)),
        variables: match suspects.first() {
            Some(thread) if has_registers => kernel::variables(engine, *thread),
            _ => Vec::new(),
        },
        threads: suspects[..].into(),
        first_thread: suspects.get(..1).map(Into::into),
        are_threads_exact: site.are_threads_exact(),
        pc: site.addresses.first().map(|pc| format!("{pc:#x}")),
        stack: site.stack[..].into(),
        source: inspector.excerpt(&site.stack, CONTEXT_LINES),
    }
}
