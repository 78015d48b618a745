//! What the driver's handles and device pointers stand for, learnt from the calls that give them
//! out.

use crate::call::HookedCall;
use backend::{CallEvent, CallSite, HookContext};
use cuda_api::{Parameter, Role};
use std::collections::HashMap;
use std::ops::Range;

const MAX_NAME_LENGTH: usize = 1 << 20;

/// What a call will have given out if it succeeds.
pub enum PendingHandle {
    /// The handle of the kernel with this name, at this address.
    Kernel { name: String, handle_at: u64 },
    Memory {
        call: Box<HookedCall>,
        site: CallSite,
    },
}

#[derive(Default)]
pub struct Handles {
    /// Mangled.
    kernel_names: HashMap<u64, String>,
}

impl Handles {
    pub fn kernel_name(&self, handle: u64) -> Option<String> {
        self.kernel_names.get(&handle).cloned()
    }

    /// For a function that gives out a kernel's handle.
    pub fn begin_kernel_lookup(
        &self,
        context: &HookContext,
        call: HookedCall,
    ) -> Option<PendingHandle> {
        let name = match call.role() {
            Role::GetKernelByHostStub => {
                let stub = call.argument(Parameter::Kernel)?;
                context.object_at(stub)?.image.symbol_at(stub)?.name
            }
            Role::GetKernelByHandle => self.kernel_name(call.argument(Parameter::Kernel)?)?,
            _ => context.read_text(call.argument(Parameter::Name)?, MAX_NAME_LENGTH)?,
        };
        Some(PendingHandle::Kernel {
            name,
            handle_at: call.argument(Parameter::HandleOut)?,
        })
    }

    /// The call has succeeded.
    pub fn learn(&mut self, context: &mut HookContext, output: PendingHandle) {
        match output {
            PendingHandle::Kernel { name, handle_at } => self
                .kernel_names
                .extend(context.read_word(handle_at).map(|handle| (handle, name))),
            PendingHandle::Memory { call, site } => {
                if let Some(range) = allocated_by(context, *call) {
                    context.report(CallEvent::Allocated { site, range });
                }
            }
        }
    }
}

/// The memory that a successful call has allocated or mapped, unless it is empty. For an argument
/// that the call has stored through, `value` gives what it stored.
pub fn allocated_range(role: Role, value: impl Fn(Parameter) -> Option<u64>) -> Option<Range<u64>> {
    let start = value(Parameter::DevicePointer)?;
    let size = match role {
        Role::AllocatePitched => {
            value(Parameter::PitchOut)?.saturating_mul(value(Parameter::Height)?)
        }
        _ => value(Parameter::Size)?,
    };
    (size > 0).then(|| start..start.saturating_add(size))
}

fn allocated_by(context: &HookContext, call: HookedCall) -> Option<Range<u64>> {
    allocated_range(call.role(), |parameter| match (call.role(), parameter) {
        (Role::Map, _) | (_, Parameter::Size | Parameter::Height) => call.argument(parameter),
        _ => context.read_word(call.argument(parameter)?),
    })
}

/// For a function that allocates, maps or frees device memory, in a process with no recorder.
pub fn begin_memory_call(context: &mut HookContext, call: HookedCall) -> Option<PendingHandle> {
    let site = call.site(context);
    if call.role() != Role::Free {
        let call = Box::new(call);
        return Some(PendingHandle::Memory { call, site });
    }
    // A free counts at once, since another thread may be given the address before this call has
    // returned.
    let address = call.argument(Parameter::DevicePointer)?;
    context.report(CallEvent::Freed { site, address });
    None
}
