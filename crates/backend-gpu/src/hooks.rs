//! Which of a process's CUDA functions are hooked, and why.

use crate::access::GpuAccess;
use crate::failures;
use crate::recorder::Recording;
use backend::Interests;
use cuda_api::{Api, EntryPoint, Function, Role};
use debuginfo::Symbol;

/// Why a function is hooked.
#[derive(Debug, Clone, Copy)]
pub enum Hook {
    Trace,
    StickyError(u32),
    Initialize,
    Failure,
    GraphLaunch,
    Unload,
    KernelLookup,
    Memory,
    Compilation,
    /// Only for [`HookNeeds::keeps_code`].
    Code,
}

/// What of a process's state decides its hooks.
pub struct HookNeeds<'a> {
    pub access: &'a GpuAccess,
    pub recording: Option<&'a Recording>,
    pub sticky_error: Option<u32>,
    pub has_launched_graph: bool,
}

impl HookNeeds<'_> {
    fn is_recording(&self) -> bool {
        self.recording.is_some_and(Recording::has_launches)
    }

    /// Whether failed calls come from the recorder. Only the driver's own report stops at each.
    pub fn records_failures(&self, interests: &Interests) -> bool {
        let is_left_alone = !self.access.link.is_connected() && self.sticky_error.is_none();
        (interests.faults_as_cores || is_left_alone) && self.recording.is_some_and(Recording::is_on)
    }

    /// Whether the code that is loaded is kept, since the user may come to emulate it.
    pub fn keeps_code(&self, interests: &Interests) -> bool {
        self.is_recording()
            && (!interests.faults_as_cores
                || !interests.emulated_kernels.is_empty()
                || interests.captures.is_some())
    }

    /// `None` for a function that needs no hook now.
    pub fn hook_for(&self, function: &Symbol, interests: &Interests) -> Option<Hook> {
        let symbol = &*function.name;
        // The Debugger API slows every launch, and tracing needs nothing from it.
        if interests.traced_calls.is_some() {
            // A call that is forwarded reaches the recorder.
            let is_recorded = |recording: &Recording| {
                recording.times(function.address)
                    || Function::find(symbol).is_some_and(|function| function.forwards)
            };
            let is_recorded = self.recording.is_some_and(is_recorded);
            return (interests.traces(symbol) && !is_recorded).then_some(Hook::Trace);
        }
        if symbol == failures::REPORT_FAILURE {
            let is_recorded = self.records_failures(interests);
            let is_needed = interests.failed_calls && self.sticky_error.is_none() && !is_recorded;
            return is_needed.then_some(Hook::Failure);
        }
        let entry_point = EntryPoint::find(symbol)?;
        let function = entry_point.function;
        // The runtime's public calls are seen when they reach the driver.
        if function.api == Api::Runtime && function.is_public() {
            return None;
        }
        if let Some(error) = self.sticky_error {
            let is_needed = function.needs_context || function.role == Role::EndContext;
            return is_needed.then_some(Hook::StickyError(error));
        }
        let (hook, is_needed) = match function.role {
            Role::Initialize => (Hook::Initialize, !self.access.has_initialized()),
            Role::LaunchGraph => (
                Hook::GraphLaunch,
                interests.launch_stops && !self.has_launched_graph,
            ),
            Role::UnloadModule | Role::EndContext => (Hook::Unload, self.is_recording()),
            Role::GetKernelByName | Role::GetKernelByHostStub | Role::GetKernelByHandle => {
                (Hook::KernelLookup, interests.kernel_names)
            }
            Role::Allocate | Role::AllocatePitched | Role::Map | Role::Free => (
                Hook::Memory,
                interests.allocations
                    && !self.recording.is_some_and(Recording::has_had_launches)
                    && !entry_point.is_32_bit(),
            ),
            Role::LoadModule
            | Role::CreateLinker
            | Role::AddToLinker
            | Role::CompleteLink
            | Role::DestroyLinker => (
                Hook::Compilation,
                (self.access.late.as_ref()).is_some_and(|it| it.absence.is_some())
                    || interests.jit_debug && self.access.link.is_connected(),
            ),
            _ => return None,
        };
        let is_for_code = self.keeps_code(interests) && function.role == Role::LoadModule;
        is_needed
            .then_some(hook)
            .or(is_for_code.then_some(Hook::Code))
    }
}
