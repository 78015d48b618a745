//! Whether the debugger can stay away from a GPU, so that its program runs at its own speed.

use crate::exceptions::ExceptionTrap;
use backend::{HookContext, Interests};
use std::collections::HashSet;
use target::Tid;

/// With no stop in so many launches, the Debugger API has cost what leaving and joining again do.
const LAUNCHES_BEFORE_LEAVING: u64 = 5_000;

/// What is known of a GPU that can be joined at a fault.
#[derive(Default)]
pub struct Absence {
    /// A module is loaded that only the Debugger API can show to the engine.
    pub has_unseen_code: bool,
    /// The contexts that have had a launch before the first join. The driver watches for faults in
    /// no later one.
    pub watched_contexts: HashSet<u64>,
    pub has_unwatched_context: bool,
    /// The recorder's count of launches when the GPU was last of use.
    pub launches_at_use: u64,
    /// Set if the GPU is to be left before the program goes on, to the thread that must not move.
    pub departure: Option<Option<Tid>>,
}

impl Absence {
    /// Whether the user could miss something in the next kernel.
    pub fn is_unwanted(&self, interests: &Interests) -> bool {
        interests.live_devices || interests.modules_at_load && self.has_unseen_code
    }

    /// The same, or the trap would miss a fault. The program has a context.
    pub fn is_impossible(&self, context: &HookContext, trap: ExceptionTrap) -> bool {
        self.is_unwanted(&context.interests)
            || self.has_unwatched_context
            || !trap.is_armed(context)
    }

    pub fn is_due(&self, launch_count: u64) -> bool {
        launch_count > self.launches_at_use + LAUNCHES_BEFORE_LEAVING
    }
}
