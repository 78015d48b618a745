//! Timing the calls that the recorder cannot, with a hook at each end of one.

use crate::call::{Deferred, HookedCall, OnReturn};
use backend::{CallEvent, CallSpan, HookContext};
use std::time::Instant;
use target::Result;

pub fn begin(
    context: &mut HookContext,
    deferred: &mut Deferred,
    call: HookedCall,
    symbol: &str,
) -> Result<()> {
    let return_site = context.return_site(&call.registers)?;
    // The runtime makes driver calls of its own, which are not the program's.
    let is_traced = |outer: &OnReturn| matches!(outer, OnReturn::EndSpan(..));
    if deferred
        .returns
        .around(call.tid, return_site)
        .any(is_traced)
    {
        return Ok(());
    }
    let span = CallSpan::default();
    let site = call.site(context);
    context.report(CallEvent::Began {
        site,
        symbol: symbol.into(),
        span: span.clone(),
        start: None,
    });
    let then = OnReturn::EndSpan(span, Instant::now());
    deferred
        .returns
        .expect(context, call.tid, return_site, then);
    Ok(())
}

pub fn end(context: &mut HookContext, span: &CallSpan, start: Instant) {
    span.get_or_init(|| start..Instant::now());
    context.report(CallEvent::Ended);
}
