//! The debugger's side of [`shim::recorder::exceptions`], by which it joins a GPU at a fault.

use crate::driver;
use crate::recorder::Recording;
use backend::HookContext;
use shim::recorder::Recorder;
use shim::recorder::exceptions::{
    ExceptionWatch, HALT_EVENTS, MAX_DESCRIPTORS, Policy, REPLACEMENTS,
};
use std::mem::offset_of;
use target::Result;

/// The recorder's watch for exceptions in one process, by its address.
#[derive(Clone, Copy)]
pub struct ExceptionTrap(u64);

impl ExceptionTrap {
    /// For a driver that has been asked for cores, and has no context yet.
    pub fn set(context: &HookContext, recording: &Recording, policy: Policy) -> Option<Self> {
        driver::replace_imports(context, driver::object(context)?, &REPLACEMENTS).ok()?;
        let trap = Self(recording.address + offset_of!(Recorder, exceptions) as u64);
        trap.follow(context, policy).ok().map(|()| trap)
    }

    fn field(self, offset: usize) -> u64 {
        self.0 + offset as u64
    }

    pub fn follow(self, context: &HookContext, policy: Policy) -> Result<()> {
        let address = self.field(offset_of!(ExceptionWatch, policy));
        context.write(address, &(policy as u32).to_le_bytes())
    }

    /// Lets the calls go on that have been held since a halt.
    pub fn release_calls(self, context: &HookContext) -> Result<()> {
        let address = self.field(offset_of!(ExceptionWatch, holds_calls_until));
        context.write(address, &0u64.to_le_bytes())
    }

    /// The debugger has seen the GPU for itself, so the driver is not to get the events.
    pub fn forget_withheld(self, context: &HookContext) -> Result<()> {
        let start = offset_of!(ExceptionWatch, withheld);
        let size = MAX_DESCRIPTORS * size_of::<u32>();
        context.write(self.field(start), &vec![0; size])
    }

    /// Whether the recorder has found a context's descriptors, which it may not with a driver that
    /// is not yet known.
    pub fn is_armed(self, context: &HookContext) -> bool {
        let marked = context.read_word(self.field(offset_of!(ExceptionWatch, marked)));
        marked.is_some_and(|word| word as u32 as usize >= HALT_EVENTS.len())
    }

    /// Whether the GPU has just halted, so that the driver may be starting on a core.
    pub fn has_sprung(self, context: &HookContext) -> bool {
        let end = context.read_word(self.field(offset_of!(ExceptionWatch, holds_calls_until)));
        end.is_some_and(|end| shim::nanoseconds() < end)
    }
}
