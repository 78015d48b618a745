//! A hooked call, and the work that waits for it to go on or to return.

use crate::{handles, handover, jit};
use backend::{CallSite, CallSpan, HookContext, PendingReturns, StackTop};
use cuda_api::{EntryPoint, Parameter, Role};
use std::time::Instant;
use target::{HostRegisters, Result, Tid};

/// A call at its first instruction.
#[derive(Clone, Copy)]
pub struct HookedCall {
    pub tid: Tid,
    pub registers: HostRegisters,
    /// `None` for the driver's function that announces failures, which is no part of CUDA's API.
    pub entry_point: Option<EntryPoint>,
}

impl HookedCall {
    pub fn role(&self) -> Role {
        self.entry_point.map_or(Role::Other, |it| it.function.role)
    }

    /// `None` if the function has no such parameter.
    pub fn argument(&self, parameter: Parameter) -> Option<u64> {
        let position = self.entry_point?.function.position(parameter)?;
        Some(self.registers.argument(position))
    }

    pub fn site(&self, context: &HookContext) -> CallSite {
        CallSite {
            tid: self.tid,
            stack: context.record_stack(StackTop::live(self.tid, self.registers)),
        }
    }
}

/// Whether the call that has just returned with these registers gave `CUDA_SUCCESS`.
pub fn has_succeeded(registers: &HostRegisters) -> bool {
    registers.result().is_some_and(|result| result as u32 == 0)
}

/// A change to a call. It waits until the thread goes on, so that a breakpoint of the user's sees
/// the program's own call.
pub enum Alteration {
    /// Returns this status at once.
    Return(u32),
    CompileForDebugging(jit::Attempt),
}

/// What is done when a call returns.
pub enum OnReturn {
    /// The call is traced, and began at that time.
    EndSpan(CallSpan, Instant),
    /// Its result becomes this error.
    Fail(u32),
    /// Only if it has succeeded.
    LearnHandle(handles::PendingHandle),
    /// Only if it has succeeded.
    LearnCode(handover::PendingCode),
    /// Only if it has succeeded.
    EnableCores,
    /// The driver is done with a core, whether or not it has written one.
    EndCore,
    EndCompilation(jit::CompilationEnd),
}

/// The work of one process that is not due yet.
#[derive(Default)]
pub struct Deferred {
    alterations: Vec<(HookedCall, Alteration)>,
    pub returns: PendingReturns<OnReturn>,
}

impl Deferred {
    pub fn for_child(&self) -> Self {
        Self {
            alterations: Vec::new(),
            returns: self.returns.for_child(),
        }
    }

    pub fn alter(&mut self, call: HookedCall, alteration: Alteration) {
        self.alterations.push((call, alteration));
    }

    /// Leaves out those whose thread the user has moved since.
    pub fn take_alterations(&mut self, context: &HookContext) -> Vec<(HookedCall, Alteration)> {
        self.alterations
            .retain(|(call, _)| context.host.registers(call.tid) == Ok(call.registers));
        std::mem::take(&mut self.alterations)
    }

    pub fn on_return(
        &mut self,
        context: &mut HookContext,
        call: HookedCall,
        then: OnReturn,
    ) -> Result<()> {
        let site = context.return_site(&call.registers)?;
        self.returns.expect(context, call.tid, site, then);
        Ok(())
    }
}
