//! The traced calls that have begun and have not been reported.

use crate::event::Events;
use crate::{HostThread, Notice, Stack, TracedCall};
use backend::CallSpan;
use std::sync::Arc;
use std::time::Instant;

struct OpenCall {
    name: String,
    thread: HostThread,
    stack: Stack,
    /// The time spent before this in naming its frames is the debugger's, not the call's.
    noted: Instant,
    span: CallSpan,
}

/// Those of one process, oldest first.
#[derive(Default)]
pub struct OpenCalls(Vec<OpenCall>);

impl OpenCalls {
    /// `start` is given for a call that has not waited for this.
    pub fn add(
        &mut self,
        symbol: &str,
        thread: HostThread,
        stack: Stack,
        span: CallSpan,
        start: Option<Instant>,
    ) {
        self.0.push(OpenCall {
            name: cuda_api::canonical(symbol).into(),
            thread,
            stack,
            noted: start.unwrap_or_else(Instant::now),
            span,
        });
    }

    pub fn forget(&mut self, span: &CallSpan) {
        self.0.retain(|call| !Arc::ptr_eq(&call.span, span));
    }

    /// Reports the calls that have returned. `epoch` is the start of the run.
    pub fn report_ended(&mut self, epoch: Option<Instant>, events: &mut Events) {
        for call in self.0.extract_if(.., |call| call.span.get().is_some()) {
            call.report(epoch, events);
        }
    }

    /// Reports them all, for a process that is ending. A call that has not returned, such as a wait
    /// that hung, has lasted until now.
    pub fn report_all(&mut self, epoch: Option<Instant>, events: &mut Events) {
        for call in self.0.drain(..) {
            call.report(epoch, events);
        }
    }
}

impl OpenCall {
    fn report(self, epoch: Option<Instant>, events: &mut Events) {
        let Self {
            name,
            thread,
            stack,
            noted,
            span,
        } = self;
        let start = span.get().map_or(noted, |span| span.start.max(noted));
        let end = span.get().map_or_else(Instant::now, |span| span.end);
        events.notify(Notice::Call(TracedCall {
            name,
            thread,
            stack,
            start: start - epoch.unwrap_or(start),
            duration: end - start,
        }));
    }
}
