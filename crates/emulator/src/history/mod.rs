//! Reverse execution, by checkpoints and deterministic replay.
//!
//! A launch that runs on one host thread is deterministic but for three things, which are logged:
//! which warp ran for how many instructions (`log`), the values that came from outside (`inputs`),
//! and the debugger's writes (`edit`). Now and then it takes a checkpoint, which copies the
//! resident blocks and starts a new undo log for global memory. To reach an earlier moment,
//! `reverse` restores the checkpoint before it and `replay` runs forward from there. A moment
//! counts the instructions that all the launch's warps have run.
//!
//! A launch on several host threads cannot be logged. When the user first goes back in one, it is
//! run again on one thread, as far as it had come.

mod earlier;
mod edit;
mod inputs;
mod log;
mod replay;
mod reverse;

pub use earlier::EarlierMemory;
pub use edit::{DebuggerEdit, EditTarget};
pub use reverse::ReverseExecution;

use crate::check::LaunchShadow;
use crate::execute::{Block, RunningLaunch, ThreadKey};
use crate::memory::{GlobalView, HeapSnapshot, Region, UndoLog, UndoWriter};
use inputs::InputLog;
use log::{Checkpoint, EventLog, LoggedEvent, MAX_OVERWRITTEN, StartedBlocks, Truncation};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

type PrintCounts = FxHashMap<ThreadKey, u32>;

/// How often each thread has printed, so that output is not repeated after going back.
#[derive(Default)]
struct PrintTally {
    /// Up to the present moment.
    now: PrintCounts,
    /// Up to the furthest moment that the launch has reached.
    most_ever: PrintCounts,
}

/// The recording of one launch.
pub struct LaunchHistory {
    log: Mutex<EventLog>,
    inputs: Mutex<InputLog>,
    /// The undo log of the latest checkpoint. `None` while the history is dropped.
    undo: Mutex<Option<Arc<UndoLog>>>,
    /// Goes up whenever `undo` is replaced, which tells each [`UndoRecorder`] that it is stale.
    undo_number: AtomicU64,
    /// False during a replay, and from when a second host thread joins the launch.
    is_recording: AtomicBool,
    is_replaying: AtomicBool,
    is_checkpoint_due: AtomicBool,
    prints: Mutex<PrintTally>,
}

impl LaunchHistory {
    /// A history whose first checkpoint is the start of the launch, with this heap and shadow
    /// state.
    pub fn new(heap: Option<HeapSnapshot>, shadow: Option<LaunchShadow>) -> Self {
        let start = Checkpoint {
            shadow,
            heap,
            ..Checkpoint::default()
        };
        Self {
            undo: Mutex::new(Some(start.undo.clone())),
            log: Mutex::new(EventLog::new(start)),
            inputs: Mutex::default(),
            undo_number: 1.into(),
            is_recording: true.into(),
            is_replaying: false.into(),
            is_checkpoint_due: false.into(),
            prints: Mutex::default(),
        }
    }

    pub fn is_replaying(&self) -> bool {
        self.is_replaying.load(Relaxed)
    }

    /// Called when the launch is about to run on several host threads, whose order cannot be
    /// logged.
    pub fn stop_recording(&self) {
        self.is_recording.store(false, Relaxed);
        self.is_checkpoint_due.store(false, Relaxed);
    }

    /// Frees the whole history, and records nothing until
    /// [`RunningLaunch::restart_dropped_history`].
    #[cold]
    fn drop_all(&self) {
        self.stop_recording();
        self.set_undo(None);
        let mut log = self.log.lock();
        *log = EventLog::new(Checkpoint {
            moment: log.now,
            ..Checkpoint::default()
        });
    }

    fn is_dropped(&self) -> bool {
        self.undo.lock().is_none()
    }

    fn set_undo(&self, undo: Option<Arc<UndoLog>>) {
        *self.undo.lock() = undo;
        self.undo_number.fetch_add(1, Relaxed);
    }

    /// Makes `global` save what it overwrites to the current undo log.
    #[inline]
    pub fn attach_undo_recorder(self: &Arc<Self>, global: &mut GlobalView) {
        let number = self.undo_number.load(Relaxed);
        if global
            .undo_recorder
            .as_ref()
            .is_none_or(|recorder| recorder.number != number)
        {
            global.undo_recorder = Some(UndoRecorder {
                history: self.clone(),
                writer: self.undo.lock().clone().map(UndoWriter::new),
                number,
            });
        }
    }

    /// Logs the start of a block.
    pub fn note_start(&self, block: u64) {
        self.record(LoggedEvent::Start(block));
    }

    /// Logs that a warp has run `count` instructions.
    #[inline]
    pub fn note_run(&self, block: u64, warp: usize, count: u64) {
        if count != 0 {
            self.record(LoggedEvent::Run {
                block,
                warp: warp as u8,
                count: count as u32,
            });
        }
    }

    /// Logs a write that the debugger has made.
    pub fn note_edit(&self, edit: DebuggerEdit) {
        match self.is_recording.load(Relaxed) {
            true => self.record(LoggedEvent::Edit(Box::new(edit))),
            false => self.log.lock().late_edits.push(edit),
        }
    }

    #[inline]
    fn record(&self, event: LoggedEvent) {
        if self.is_recording.load(Relaxed) && self.log.lock().record(event) {
            self.is_checkpoint_due.store(true, Relaxed);
        }
    }

    /// Passes on a `live` value from outside the launch, such as the time, and logs it. In a replay
    /// it returns the logged one instead.
    pub fn input(&self, live: u64) -> u64 {
        match (self.is_replaying(), self.is_recording.load(Relaxed)) {
            (true, _) => self.inputs.lock().replay(),
            (_, true) => self.inputs.lock().record(live),
            _ => live,
        }
    }
}

/// A [`GlobalView`]'s link to the history of its launch.
pub struct UndoRecorder {
    pub history: Arc<LaunchHistory>,
    writer: Option<UndoWriter>,
    /// [`LaunchHistory::undo_number`] when `writer` was made.
    number: u64,
}

impl UndoRecorder {
    /// Must be called before `bytes`, which start in `region`, are written. Drops the history if
    /// one interval has overwritten too much.
    pub fn save(&mut self, region: &Arc<Region>, bytes: Range<u64>) {
        let Some(writer) = &mut self.writer else {
            return;
        };
        writer.save(region, bytes);
        // A replay overwrites no more than the log has kept.
        if writer.undo.size_in_bytes() > MAX_OVERWRITTEN && !self.history.is_replaying() {
            self.writer = None;
            self.history.drop_all();
        }
    }
}

impl RunningLaunch {
    /// Whether the launch is running again what it has run before.
    pub fn is_replaying(&self) -> bool {
        self.history
            .as_ref()
            .is_some_and(|history| history.is_replaying())
    }

    /// The heap, for a checkpoint. `None` if the kernel cannot change it, so that going back leaves
    /// other launches their allocations.
    fn heap(&self) -> Option<HeapSnapshot> {
        self.kernel
            .uses_heap()
            .then(|| self.resources.memory.heap())
    }

    /// Whether what the thread is about to print has not been printed on an earlier pass.
    pub fn is_new_output(&self, thread: ThreadKey) -> bool {
        let Some(history) = &self.history else {
            return true;
        };
        let PrintTally { now, most_ever } = &mut *history.prints.lock();
        let count = now.entry(thread).or_default();
        let most = most_ever.entry(thread).or_default();
        *count += 1;
        std::mem::replace(most, (*count).max(*most)) < *count
    }

    #[inline]
    pub fn is_checkpoint_due(&self) -> bool {
        self.history
            .as_ref()
            .is_some_and(|history| history.is_checkpoint_due.load(Relaxed))
    }

    /// Takes a checkpoint if it is time for one. `blocks` must be all the resident ones.
    pub fn checkpoint_if_due<'a>(&self, blocks: impl IntoIterator<Item = &'a Block>) {
        let Some(history) = self.history.as_ref().filter(|_| self.is_checkpoint_due()) else {
            return;
        };
        history.is_checkpoint_due.store(false, Relaxed);
        let mut log = history.log.lock();
        let Some(checkpoint) = self.begin_checkpoint(history, blocks) else {
            return;
        };
        let checkpoint = Checkpoint {
            moment: log.now,
            event: log.events.len(),
            started_blocks: log.started_blocks.clone(),
            ..checkpoint
        };
        log.add(checkpoint, &mut history.inputs.lock());
    }

    /// If the history was dropped, starts it again from the present. No host thread may be running
    /// the launch.
    pub fn restart_dropped_history<'a>(
        &self,
        blocks: impl IntoIterator<Item = &'a Block>,
        started_early: &[u64],
    ) {
        let Some(history) = self.history.as_ref().filter(|history| history.is_dropped()) else {
            return;
        };
        let Some(checkpoint) = self.begin_checkpoint(history, blocks) else {
            return;
        };
        let mut started_blocks = StartedBlocks {
            next: self.first_pending_block(),
            early: Vec::new(),
        };
        for &block in started_early {
            if block >= self.first_pending_block() {
                started_blocks.add(block);
            }
        }
        history.inputs.lock().forget_before(checkpoint.input);
        let mut log = history.log.lock();
        *log = EventLog::new(Checkpoint {
            moment: log.now,
            started_blocks,
            ..checkpoint
        });
        log.truncation = Some(Truncation::Overwrites);
        history.is_recording.store(true, Relaxed);
    }

    /// Captures the present and starts a new undo log. The caller fills in the checkpoint's
    /// position in the event log.
    fn begin_checkpoint<'a>(
        &self,
        history: &LaunchHistory,
        blocks: impl IntoIterator<Item = &'a Block>,
    ) -> Option<Checkpoint> {
        let checkpoint = Checkpoint {
            blocks: blocks
                .into_iter()
                .filter(|block| block.is_alive())
                .map(Block::duplicate)
                .collect::<Option<_>>()?,
            input: history.inputs.lock().position,
            shadow: self.observation.lock().shadow.clone(),
            heap: self.heap(),
            prints: history.prints.lock().now.clone(),
            ..Checkpoint::default()
        };
        history.set_undo(Some(checkpoint.undo.clone()));
        Some(checkpoint)
    }
}
