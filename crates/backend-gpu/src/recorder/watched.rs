//! The records of calls that have failed, and of those that are timed.

use backend::{CallEvent, CallSite, CallSpan};
use cuda_api::{Api, EntryPoint, Error};
use rustc_hash::FxHashMap;
use shim::recorder::calls::Watch;
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use target::Tid;

/// The watched calls of one process.
#[derive(Default)]
pub struct WatchedCalls {
    /// The call that each thread is in, and when that began.
    open: FxHashMap<Tid, (CallSpan, Instant)>,
}

/// The moment at which the recorder's clock showed this.
fn instant(nanoseconds: u64) -> Option<Instant> {
    static REFERENCE: LazyLock<(Instant, u64)> =
        LazyLock::new(|| (Instant::now(), shim::nanoseconds()));
    let (moment, shown) = *REFERENCE;
    let later = moment.checked_add(Duration::from_nanos(nanoseconds))?;
    later.checked_sub(Duration::from_nanos(shown))
}

fn failure(site: CallSite, entry_point: EntryPoint, code: u32) -> Option<CallEvent> {
    let function = entry_point.function;
    let name = Error::from_code(code).and_then(|error| error.name(function.api));
    // The runtime tidies up at exit, after the driver has ended.
    let is_tidying = function.api == Api::Driver && code == Error::CudartUnloading as u32;
    (function.can_fail() && !is_tidying).then(|| CallEvent::Failed {
        site,
        call: function.documented_name().into(),
        error: name.map_or_else(|| format!("error {code}"), String::from),
    })
}

impl WatchedCalls {
    /// The events for the record whose own word is `word`.
    pub fn add(
        &mut self,
        site: CallSite,
        entry_point: EntryPoint,
        watch: Watch,
        word: u64,
    ) -> Vec<CallEvent> {
        if watch == Watch::Failure {
            return Vec::from_iter(failure(site, entry_point, word as u32));
        }
        let Some(time) = instant(word / 2) else {
            return Vec::new();
        };
        let open = self.open.remove(&site.tid);
        if word % 2 == 1 {
            let set = |(span, start): (CallSpan, Instant)| span.set(start..time).ok();
            return Vec::from_iter(open.and_then(set).map(|()| CallEvent::Ended));
        }
        let span = CallSpan::default();
        self.open.insert(site.tid, (span.clone(), time));
        let began = CallEvent::Began {
            site,
            symbol: entry_point.function.name.into(),
            span,
            start: Some(time),
        };
        let abandoned = open.map(|(span, _)| CallEvent::Abandoned(span));
        abandoned.into_iter().chain([began]).collect()
    }
}
