//! What became of each launch that the program asked for.
//!
//! A launch is entered as unfinished when it is queued, and only its end takes it out again. So a
//! launch that is lost in a way that nobody foresaw still shows.

use emulator::{Emulator, Kernel};
use parking_lot::Mutex;
use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use target::{ExceptionKind, Ledger, add_count};

fn strike_off(ledger: &mut Ledger, kernel: &str) {
    match ledger.unfinished.get_mut(kernel) {
        Some(launches @ 2..) => *launches -= 1,
        _ => _ = ledger.unfinished.remove(kernel),
    }
}

/// Takes the place of [`Emulator::run`], to do something before and after each launch.
pub type LaunchWrapper =
    Box<dyn Fn(&Emulator, emulator::Launch) -> Result<(), ExceptionKind> + Send + Sync>;

/// Keeps the ledger of one device.
#[derive(Default)]
pub struct LaunchAccounting {
    ledger: Mutex<Ledger>,
    /// Its time counts as the launch's, so that a process can wait for it at its exit.
    pub wrapper: std::sync::OnceLock<LaunchWrapper>,
    started: AtomicU64,
    ended: AtomicU64,
    /// The sentence about a panic that the user has not been told of yet.
    internal_error: Mutex<Option<String>>,
}

fn name_of(kernel: &Kernel) -> &str {
    &kernel.syntax().1.name
}

impl LaunchAccounting {
    pub fn ledger(&self) -> Ledger {
        self.ledger.lock().clone()
    }

    pub fn note_gap(&self, reason: &str) {
        self.ledger.lock().gaps.insert(reason.into());
    }

    pub fn note_failed(&self, error: &str) {
        add_count(&mut self.ledger.lock().failed, error, 1);
    }

    pub fn note_queued(&self, kernel: &Kernel) {
        add_count(&mut self.ledger.lock().unfinished, name_of(kernel), 1);
    }

    pub fn note_dropped(&self, kernel: &Kernel) {
        let mut ledger = self.ledger.lock();
        strike_off(&mut ledger, name_of(kernel));
        add_count(&mut ledger.dropped, name_of(kernel), 1);
    }

    /// Runs `work`. A panic in it is a bug of ours: it gives `None` and a gap in the ledger, so
    /// that whoever waits for the work can go on.
    pub fn contain<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        let note = |payload: Box<dyn Any + Send>| {
            let message = payload
                .downcast_ref::<String>()
                .map(String::as_str)
                .or(payload.downcast_ref().copied());
            let sentence = format!(
                "Internal error in the emulator: {}. This is a bug in simtdbg, not in the \
                 program. Please report it.",
                message.unwrap_or("no message")
            );
            self.note_gap(&sentence);
            *self.internal_error.lock() = Some(sentence);
        };
        panic::catch_unwind(AssertUnwindSafe(work))
            .map_err(note)
            .ok()
    }

    /// A sentence about the latest panic that [`LaunchAccounting::contain`] caught. It is given
    /// once.
    pub fn take_internal_error(&self) -> Option<String> {
        self.internal_error.lock().take()
    }

    /// Runs a launch that was queued. A panic in the emulator abandons it.
    pub fn run(&self, emulator: &Emulator, launch: emulator::Launch) -> Result<(), ExceptionKind> {
        let kernel = launch.kernel.clone();
        self.started.fetch_add(1, Relaxed);
        let outcome = self
            .contain(|| match self.wrapper.get() {
                Some(wrapper) => wrapper(emulator, launch),
                None => emulator.run(launch),
            })
            .unwrap_or(Err(ExceptionKind::Other));
        self.ended.fetch_add(1, Relaxed);
        let is_checked = emulator.checks(&kernel);
        let mut ledger = self.ledger.lock();
        strike_off(&mut ledger, name_of(&kernel));
        if let Err(ExceptionKind::UnsupportedInstruction | ExceptionKind::Other) = outcome {
            add_count(&mut ledger.abandoned, name_of(&kernel), 1);
        } else {
            ledger.checked += u64::from(is_checked);
            ledger.exempt += u64::from(!is_checked);
            ledger.faulted += u64::from(outcome.is_err());
        }
        outcome
    }

    /// Whether any kernel was running at some time during `wait`.
    pub fn is_busy_during(&self, wait: impl FnOnce()) -> bool {
        let ended_before = self.ended.load(Relaxed);
        wait();
        self.started.load(Relaxed) > ended_before
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_is_a_gap_and_is_told_once() {
        let accounting = LaunchAccounting::default();
        assert_eq!(accounting.contain(|| 1), Some(1));
        assert_eq!(accounting.contain(|| Vec::<u8>::new()[3]), None);
        let sentence = accounting.take_internal_error().unwrap();
        assert!(
            sentence.starts_with("Internal error in the emulator: index out of bounds"),
            "{sentence}"
        );
        assert_eq!(
            (accounting.ledger().gaps, accounting.take_internal_error()),
            ([sentence].into(), None)
        );
    }
}
