//! Which launches are to be saved, and what the engine adds to each.

use crate::names_kernel_symbol;
use debuginfo::{Line, SourceText};
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use target::{FileAuthor, Origin, Result};

/// What a capture has of the program around its launch.
#[derive(Clone, Default)]
pub struct LaunchContext {
    /// Those of the PTX and of the stack, each named by its path.
    pub sources: Vec<SourceText>,
    /// The stack that made the launch, innermost frame first.
    pub stack: Vec<CapturedFrame>,
    /// The live ones, sorted. Their bounds tell memory that was left out from a wild address.
    pub allocations: Vec<Range<u64>>,
    /// Sentences about the sources that may not be those of the build.
    pub warnings: Vec<String>,
}

/// A host or Python frame in a capture.
#[derive(Clone)]
pub struct CapturedFrame {
    /// Demangled.
    pub function: Option<String>,
    /// That of its call.
    pub line: Option<Line>,
    /// The shared library that it is in.
    pub library: Option<String>,
    /// It is a frame of Python's.
    pub is_python: bool,
    /// Who wrote its code.
    pub author: FileAuthor,
}

/// Gives the context of a launch, from the texts of its module.
pub type ContextFinder<'a> = &'a dyn Fn(&[Arc<ptx::Module>]) -> LaunchContext;

/// Another thread's question for the context of a launch.
pub struct ContextRequest {
    /// As the launch has been reported.
    pub origin: Origin,
    /// Those of its module.
    pub texts: Vec<Arc<ptx::Module>>,
    /// Takes the answer.
    pub reply: mpsc::Sender<LaunchContext>,
}

/// The launches that `simtdbg capture` asks for, in all processes, and what has come of them.
pub struct CapturePlan {
    globs: Vec<String>,
    skip: u64,
    count: Option<u64>,
    name: Box<dyn Fn(u64) -> PathBuf + Send + Sync>,
    matched: AtomicU64,
    outcomes: Mutex<BTreeMap<PathBuf, CaptureOutcome>>,
}

/// A launch that is to be saved.
#[derive(Clone)]
pub struct CaptureTicket {
    /// Its place among the launches that match, from 1.
    pub number: u64,
    /// Its kernel's symbol.
    pub kernel: String,
    /// Its file.
    pub path: PathBuf,
}

/// A launch whose file has been written.
#[derive(Clone)]
pub struct SavedLaunch {
    /// It has ended well, and the file has what it computed.
    pub has_results: bool,
    /// Sentences about what the file lacks.
    pub warnings: Vec<String>,
}

/// The latest launch for one file, and what has come of it.
pub type CaptureOutcome = (CaptureTicket, Result<SavedLaunch>);

impl CapturePlan {
    /// Takes `count` of the launches that match, or with `None` all, after the first `skip`.
    /// `name` gives the file for a [`CaptureTicket::number`].
    pub fn new(
        globs: Vec<String>,
        skip: u64,
        count: Option<u64>,
        name: impl Fn(u64) -> PathBuf + Send + Sync + 'static,
    ) -> Self {
        Self {
            globs,
            skip,
            count,
            name: Box::new(name),
            matched: 0.into(),
            outcomes: Mutex::default(),
        }
    }

    /// The kernels that it concerns.
    pub fn globs(&self) -> &[String] {
        &self.globs
    }

    /// Counts a launch of the kernel with this symbol, and says whether it is to be saved.
    pub fn select(&self, kernel: &str) -> Option<CaptureTicket> {
        let mut globs = self.globs.iter();
        globs.find(|glob| names_kernel_symbol(glob, kernel))?;
        let earlier = self.matched.fetch_add(1, Relaxed);
        let taken = earlier.checked_sub(self.skip)?;
        let is_wanted = self.count.is_none_or(|count| taken < count);
        is_wanted.then(|| CaptureTicket {
            number: earlier + 1,
            kernel: kernel.into(),
            path: (self.name)(earlier + 1),
        })
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<PathBuf, CaptureOutcome>> {
        self.outcomes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Calls `write` and keeps its outcome, unless a later launch has taken the file. Says whether
    /// the file has been written.
    pub fn publish(
        &self,
        ticket: &CaptureTicket,
        write: impl FnOnce() -> Result<SavedLaunch>,
    ) -> bool {
        let mut outcomes = self.lock();
        let holder = outcomes.get(&ticket.path);
        if holder.is_some_and(|(holder, _)| holder.number > ticket.number) {
            return false;
        }
        let outcome = write();
        let is_written = outcome.is_ok();
        outcomes.insert(ticket.path.clone(), (ticket.clone(), outcome));
        is_written
    }

    /// How many launches have matched so far.
    pub fn matched(&self) -> u64 {
        self.matched.load(Relaxed)
    }

    /// One for each file, in the order of the launches.
    pub fn outcomes(&self) -> Vec<CaptureOutcome> {
        let mut all = Vec::from_iter(self.lock().values().cloned());
        all.sort_by_key(|(ticket, _)| ticket.number);
        all
    }
}

/// The error for a capture at the prompt of a launch that is not on the emulator.
pub fn not_emulated() -> target::Error {
    let reason = "A launch on a GPU has already changed its memory. Use \"simtdbg capture\", or \
                  run the kernel on the emulator with \"set cuda emulate\".";
    target::Error::Failed(reason.into())
}
