//! The notes of a fault report, which say what in it is unknown or imprecise.

use super::analysis::{FaultedSite, FaultedWarp};
use crate::data::{FaultSite, FrameRecord};
use crate::gather::Inspector;
use crate::gather::stack::lead_frame;
use target::ExceptionKind::{
    Assert, IllegalAddress, InvalidAddressSpace, MisalignedAddress, OutOfRangeAddress, Trap,
};

/// The notes on a site, given the `record` that was made of it.
pub fn on_site(inspector: &Inspector, site: &FaultedSite, record: &FaultSite) -> Vec<String> {
    let first = &site.warps[0];
    let exception = &first.exception;
    let frames = &record.stack.0;
    let has_line = record.stack.lead_line().is_some();
    let mut notes = Vec::new();
    let mut note = |text: &str| notes.push(text.to_string());

    if first.threads.is_empty() && exception.pc.is_none() && !inspector.engine.is_core() {
        note(
            "The driver has not saved the GPU's state; \"simtdbg run --debug\" reads that from \
             the GPU itself.",
        );
    }
    if !record.are_threads_exact {
        note("The GPU names the faulting warp, not the thread.");
    }
    if record.threads.count > 0 && site.warps.iter().any(|warp| warp.threads.is_empty()) {
        note("More threads were at fault, in warps that had exited.");
    }
    if !frames.is_empty() && exception.pc.is_none() && !matches!(exception.kind, Assert | Trap) {
        note(
            "The place is imprecise: it is where the warp stopped, at or after the faulting \
             instruction.",
        );
    }
    if exception.pc.is_some()
        && site.kernel_name(inspector).is_none()
        && frames.iter().any(|frame| frame.function.is_some())
    {
        note(&on_unknown_callers(inspector, first));
    }
    let is_access = matches!(
        exception.kind,
        IllegalAddress | MisalignedAddress | OutOfRangeAddress | InvalidAddressSpace
    );
    if is_access && record.address.is_none() && exception.lanes == 0 {
        note("The address is unknown: the GPU does not record it.");
    }
    if !frames.is_empty() && !has_line {
        note("The kernel has no line information; build it with -lineinfo.");
    }
    if has_line && record.source.is_empty() {
        note("The source file cannot be read here.");
    }
    notes
}

fn on_unknown_callers(inspector: &Inspector, warp: &FaultedWarp) -> String {
    let present = inspector.stack_at(&warp.present_stack(inspector));
    match lead_frame(&present) {
        Some(frame) => format!(
            "The faulting function had returned, so its callers are unknown; the warp now \
             stands {}.",
            frame.briefly()
        ),
        None => "The callers of the faulting function are unknown.".into(),
    }
}

/// The note on a launching line that is missing, if it is.
pub fn on_launcher(inspector: &Inspector, launcher: Option<&FrameRecord>) -> Option<&'static str> {
    match launcher {
        _ if inspector.engine.is_core() => {
            Some("A core file does not say who launched the kernel; \"simtdbg run\" does.")
        }
        None if inspector.host_pid().is_some() => {
            Some("The host call that launched the kernel is unknown.")
        }
        Some(frame) if frame.line.is_none() => {
            Some("The launching code has no line information; build it with -g.")
        }
        _ => None,
    }
}
