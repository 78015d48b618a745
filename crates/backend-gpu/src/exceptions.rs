//! The debugger's side of [`shim::recorder::exceptions`], by which it joins a GPU at a fault.

use crate::driver;
use crate::recorder::Recording;
use backend::HookContext;
use shim::recorder::Recorder;
use shim::recorder::exceptions::{ExceptionWatch, HALT_EVENTS, Policy, REPLACEMENTS};
use std::mem::offset_of;
use target::Result;

/// In nanoseconds, how long the driver may take from an event to announcing its core.
const ANNOUNCEMENT_DELAY: u64 = 2_000_000_000;

/// The recorder's watch for exceptions in one process, by its address.
#[derive(Clone, Copy)]
pub struct ExceptionTrap(u64);

impl ExceptionTrap {
    /// For a driver that has been asked for cores, and has no context yet.
    pub fn set(context: &HookContext, recording: &Recording) -> Option<Self> {
        driver::replace_imports(context, driver::object(context)?, &REPLACEMENTS).ok()?;
        let trap = Self(recording.address + offset_of!(Recorder, exceptions) as u64);
        trap.follow(context, Policy::Ask).ok().map(|()| trap)
    }

    fn field(self, offset: usize) -> u64 {
        self.0 + offset as u64
    }

    pub fn follow(self, context: &HookContext, policy: Policy) -> Result<()> {
        let address = self.field(offset_of!(ExceptionWatch, policy));
        context.write(address, &(policy as u32).to_le_bytes())
    }

    /// The debugger has seen the GPU for itself, so the driver is not to get the events.
    pub fn forget_withheld(self, context: &HookContext) -> Result<()> {
        let start = offset_of!(ExceptionWatch, withheld);
        let size = shim::recorder::exceptions::MAX_DESCRIPTORS * size_of::<u32>();
        context.write(self.field(start), &vec![0; size])
    }

    /// Whether the recorder has found a context's descriptors, which it may not with a driver that
    /// is not yet known.
    pub fn is_armed(self, context: &HookContext) -> bool {
        let marked = context.read_word(self.field(offset_of!(ExceptionWatch, marked)));
        marked.is_some_and(|word| word as u32 as usize >= HALT_EVENTS)
    }

    /// Whether the driver may be starting on a core.
    pub fn has_just_passed(self, context: &HookContext) -> bool {
        let time = context.read_word(self.field(offset_of!(ExceptionWatch, passed_at)));
        time.is_some_and(|time| time != 0 && shim::nanoseconds() < time + ANNOUNCEMENT_DELAY)
    }
}
