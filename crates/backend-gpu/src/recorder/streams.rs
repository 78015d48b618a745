//! Which launches may still be in flight, by their streams and the waits for those.

use backend::CallEvent;
use cuda_api::EntryPoint;
use rustc_hash::FxHashMap;
use std::hash::BuildHasher;
use target::{Origin, Tid};

/// The handle of the legacy default stream of whichever context is current.
const LEGACY_STREAM: u64 = 1;
/// The handle of the calling thread's own default stream.
const PER_THREAD_STREAM: u64 = 2;
/// Streams that nobody waits for are forgotten when there are this many.
const MAX_STREAMS: usize = 1 << 12;

/// A stream as one call names it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Stream {
    Legacy,
    PerThread(Tid),
    Created(u64),
}

impl Stream {
    pub fn named(handle: u64, entry_point: EntryPoint, tid: Tid) -> Self {
        match (handle, entry_point.is_per_thread) {
            (PER_THREAD_STREAM, _) | (0, true) => Self::PerThread(tid),
            (LEGACY_STREAM, _) | (0, false) => Self::Legacy,
            _ => Self::Created(handle),
        }
    }

    /// What stands for it in a call whose default stream is the legacy one.
    pub fn handle(self) -> u64 {
        match self {
            Self::Legacy => LEGACY_STREAM,
            Self::PerThread(_) => PER_THREAD_STREAM,
            Self::Created(handle) => handle,
        }
    }

    /// One number for each stream of the process. Each context has default streams of its own.
    pub fn id(self, context: u64) -> u64 {
        match self {
            Self::Created(handle) => handle,
            _ => rustc_hash::FxBuildHasher.hash_one((self, context)) | 1,
        }
    }
}

/// What a thread waits for.
#[derive(Clone, Copy)]
pub enum Awaited {
    Stream(u64),
    Context(u64),
}

/// The streams of one process.
#[derive(Default)]
pub struct Streams {
    last_launch: Origin,
    /// The last launch at a time when waits had covered them all.
    last_at_rest: Origin,
    /// The last launch and the context of each stream that has one which no wait has covered.
    unfinished: FxHashMap<u64, (Origin, u64)>,
    /// Each thread's latest wait, with the last launch before it. Only the start of a wait is
    /// recorded, so it counts with the thread's next record.
    waits: FxHashMap<Tid, (Awaited, Origin)>,
    /// The streams whose launches go into a graph, each with the thread that has asked for that.
    capturing: FxHashMap<Stream, Tid>,
}

impl Streams {
    pub fn launch_count(&self) -> u64 {
        self.last_launch
    }

    /// How many launches may be in flight, at most.
    pub fn backlog(&self) -> u64 {
        self.last_launch - self.last_at_rest
    }

    pub fn have_unfinished_launches(&self) -> bool {
        !self.unfinished.is_empty()
    }

    /// Numbers a launch, unless it only goes into a graph.
    pub fn launch(&mut self, tid: Tid, stream: Stream, context: u64) -> Option<Origin> {
        // Other streams join a capture through events, on the capturing thread as a rule.
        let captures =
            |(&other, &thread)| other == stream || thread == tid && stream != Stream::Legacy;
        if self.capturing.iter().any(captures) {
            return None;
        }
        if self.unfinished.len() == MAX_STREAMS {
            self.unfinished.clear();
        }
        self.last_launch += 1;
        let last = (self.last_launch, context);
        self.unfinished.insert(stream.id(context), last);
        Some(self.last_launch)
    }

    pub fn is_capturing(&self, stream: Stream) -> bool {
        self.capturing.contains_key(&stream)
    }

    pub fn begin_capture(&mut self, tid: Tid, stream: Stream) {
        self.capturing.insert(stream, tid);
    }

    pub fn end_capture(&mut self, stream: Stream) {
        self.capturing.remove(&stream);
    }

    pub fn begin_wait(&mut self, tid: Tid, awaited: Awaited) {
        self.waits.insert(tid, (awaited, self.last_launch));
    }

    /// The threads whose last record is a wait.
    pub fn waiting_threads(&self) -> Vec<Tid> {
        self.waits.keys().copied().collect()
    }

    /// The thread's wait may have failed.
    pub fn forget_wait(&mut self, tid: Tid) {
        self.waits.remove(&tid);
    }

    /// The thread is back from its wait, if it was in one. Gives what that has newly covered.
    pub fn end_wait(&mut self, tid: Tid) -> Option<CallEvent> {
        let (awaited, through) = self.waits.remove(&tid)?;
        let mut streams = Vec::new();
        self.unfinished.retain(|&stream, &mut (last, context)| {
            let is_awaited = match awaited {
                Awaited::Stream(other) => other == stream,
                Awaited::Context(other) => other == context,
            };
            streams.extend(is_awaited.then_some(stream));
            !is_awaited || last > through
        });
        if self.unfinished.is_empty() {
            self.last_at_rest = self.last_launch;
        }
        (!streams.is_empty()).then_some(CallEvent::Finished { streams, through })
    }
}
