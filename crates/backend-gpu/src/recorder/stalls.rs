//! Suspecting a hang from the record alone, so that a job that runs well is never joined.

use crate::driver;
use backend::HookContext;
use rustc_hash::{FxHashMap, FxHashSet};
use std::time::{Duration, Instant};
use target::Tid;

/// Nothing empties the sets unless hangs are looked for, so they are started afresh at this size.
const MAX_ENTRIES: usize = 1 << 12;

/// What one process has done between two looks.
#[derive(Default)]
pub struct Progress {
    /// The threads that have made a record since the last look.
    active: FxHashSet<Tid>,
    /// The first look after the last launch.
    quiet_since: Option<Instant>,
    /// The GPU has been seen to be done with the last launch.
    is_idle: bool,
    /// The first of the looks that have all found a thread in one call of the driver.
    blocked_since: FxHashMap<Tid, Instant>,
}

impl Progress {
    pub fn note_record(&mut self, tid: Tid) {
        if self.active.len() == MAX_ENTRIES {
            self.active.clear();
            self.blocked_since.clear();
        }
        self.active.insert(tid);
    }

    pub fn note_launch(&mut self) {
        self.quiet_since = None;
        self.is_idle = false;
    }

    pub fn note_idle_gpu(&mut self) {
        self.is_idle = true;
        self.blocked_since.clear();
    }

    /// Whether a thread of the stopped process has been in the driver for `patience`, or the
    /// process has launched nothing for that long while it `is_busy` with earlier launches.
    pub fn has_stalled(
        &mut self,
        context: &HookContext,
        is_busy: bool,
        patience: Duration,
    ) -> bool {
        let now = Instant::now();
        let active = std::mem::take(&mut self.active);
        let is_in_call = |&tid: &Tid| {
            let registers = context.host.registers(tid).ok();
            registers.is_some_and(|it| driver::exit_of(context, tid, it).is_some())
        };
        let since = |tid| {
            let earlier = self.blocked_since.get(&tid);
            (
                tid,
                *earlier.filter(|_| !active.contains(&tid)).unwrap_or(&now),
            )
        };
        let threads = context.host.threads(context.pid).into_iter();
        self.blocked_since = threads.filter(is_in_call).map(since).collect();
        let quiet_since = *self.quiet_since.get_or_insert(now);
        let mut starts = self
            .blocked_since
            .values()
            .chain((is_busy && !self.is_idle).then_some(&quiet_since));
        starts.any(|&start| now - start >= patience)
    }
}
