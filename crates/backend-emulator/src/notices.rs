//! What the runtime says about a call, in the engine's terms.

use backend::{CallEvent, CallSite, CudaEvent, HookContext, StackTop};
use emulator_runtime::{CallNotice, NoticeKind};
use std::cell::Cell;

/// The calling thread waits in the shim meanwhile, so its stack can be unwound although it is not
/// stopped.
pub fn translate(
    notice: &CallNotice,
    context: &HookContext,
    fallback_reason: &Cell<Option<String>>,
) -> Option<CudaEvent> {
    let top = StackTop::after_return(notice.tid, notice.caller);
    let site_under = |call| CallSite {
        tid: notice.tid,
        stack: context.stacks.record(context.host, top, call),
    };
    let site = || site_under(None);
    let call = || notice.call.clone();
    let event = match &notice.kind {
        NoticeKind::FirstCall => return fallback_reason.take().map(CudaEvent::Emulating),
        NoticeKind::Warning(text) => return Some(CudaEvent::Warning(text.clone())),
        NoticeKind::Failed { error } => CallEvent::Failed {
            site: site(),
            call: call(),
            error: error.to_string(),
        },
        NoticeKind::Entered(span) => CallEvent::Began {
            site: site_under(Some(&notice.call)),
            symbol: call(),
            span: span.clone(),
            start: None,
        },
        &NoticeKind::Launching { origin } => CallEvent::Launched {
            site: site(),
            origin,
        },
        &NoticeKind::Allocated { address, size } => CallEvent::Allocated {
            site: site(),
            range: address..address.saturating_add(size),
        },
        &NoticeKind::Freed { address } => CallEvent::Freed {
            site: site(),
            address,
        },
        NoticeKind::SubAllocated(range) => CallEvent::SubAllocated {
            site: site(),
            range: range.clone(),
        },
        &NoticeKind::SubFreed { address } => CallEvent::SubFreed {
            site: site(),
            address,
        },
        NoticeKind::Strayed(bytes) => CallEvent::StrayTransfer {
            site: site(),
            call: call(),
            bytes: bytes.clone(),
        },
    };
    Some(event.into())
}
