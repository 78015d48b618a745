//! What happens as a hooked call of the driver begins and ends.

use super::GpuProcess;
use crate::call::{Alteration, HookedCall, OnReturn};
use crate::hooks::Hook;
use crate::{failures, handles, joining, tracing};
use backend::{CudaEvent, HookContext};
use cuda_api::Role;
use target::{HostRegisters, Result, Tid};

impl GpuProcess {
    pub(super) fn begin_call(
        &mut self,
        context: &mut HookContext,
        call: HookedCall,
        symbol: &str,
        hook: Hook,
    ) -> Result<()> {
        if self.needs().keeps_code(&context.interests)
            && let Some(pending) = self.handovers.images.begin(context, call)
        {
            self.deferred
                .on_return(context, call, OnReturn::LearnCode(pending))?;
        }
        let mut on_return = None;
        match hook {
            Hook::Code => {}
            Hook::Trace => tracing::begin(context, &mut self.deferred, call, symbol)?,
            Hook::StickyError(_) if call.role() == Role::EndContext => {
                self.sticky_error = None;
                context.report(CudaEvent::HooksChanged);
                self.begin_unloading(context, call)?;
            }
            Hook::StickyError(error) => self.deferred.alter(call, Alteration::Return(error)),
            Hook::Initialize => {
                let recording = self.recording.as_mut();
                let takes_cores = self.access.initialize(context, recording, call.tid)?;
                on_return = takes_cores.then_some(OnReturn::EnableCores);
            }
            Hook::Failure if self.compilations.is_attempting(call.tid) => {}
            Hook::Failure => {
                if let Some(failure) = failures::announced(context, call) {
                    context.report(failure);
                }
            }
            Hook::GraphLaunch => {
                self.has_launched_graph = true;
                context.report(CudaEvent::HooksChanged);
                if let Some(connection) = &self.access.link.connection {
                    connection.gpu.borrow_mut().expect_graphs()?;
                }
            }
            Hook::Unload => self.begin_unloading(context, call)?,
            Hook::KernelLookup => {
                on_return = self
                    .handles
                    .begin_kernel_lookup(context, call)
                    .map(OnReturn::LearnHandle)
            }
            Hook::Memory => {
                on_return = handles::begin_memory_call(context, call).map(OnReturn::LearnHandle)
            }
            Hook::Compilation => {
                let absence = self.access.late.as_mut().and_then(|it| it.absence.as_mut());
                // With kernels to emulate, that is decided for each of the others.
                let absence = absence.filter(|_| context.interests.emulated_kernels.is_empty());
                if let (Some(absence), Role::LoadModule) = (absence, call.role()) {
                    absence.has_unseen_code |= joining::loads_unseen_code(context, call);
                }
                if context.interests.jit_debug {
                    self.compilations.begin(context, &mut self.deferred, call)?
                }
            }
        }
        on_return.map_or(Ok(()), |then| self.deferred.on_return(context, call, then))
    }

    pub(super) fn end_call(
        &mut self,
        context: &mut HookContext,
        tid: Tid,
        then: OnReturn,
        has_succeeded: bool,
    ) -> Result<()> {
        match then {
            OnReturn::EndSpan(span, start) => tracing::end(context, &span, start),
            OnReturn::Fail(error) => {
                context.set_registers(tid, [(HostRegisters::RESULT, error.into())])?
            }
            OnReturn::EndCompilation(ending) => {
                self.compilations.end(context, tid, ending, has_succeeded)?
            }
            OnReturn::LearnHandle(_) | OnReturn::LearnCode(_) | OnReturn::EnableCores
                if !has_succeeded => {}
            OnReturn::LearnCode(pending) => self.handovers.images.end(context, pending),
            OnReturn::LearnHandle(output) => self.handles.learn(context, output),
            OnReturn::EnableCores => {
                let recording = self.recording.as_ref();
                self.access.enable_cores(context, recording, tid)?
            }
            OnReturn::EndCore => {
                if let (Some(late), Some(recording)) = (&mut self.access.late, &self.recording) {
                    late.cores.end(context, recording, None)?;
                }
            }
        }
        Ok(())
    }

    /// The call may unload kernels, or end their context.
    fn begin_unloading(&mut self, context: &mut HookContext, call: HookedCall) -> Result<()> {
        if let (Role::EndContext, Some(mut joiner)) = (call.role(), self.joiner(context)) {
            if joiner.late.cores.has_failed_any() {
                self.deferred.alter(call, Alteration::Return(0));
                return Ok(());
            }
            joiner.before_context_ends(call.tid)?;
        }
        self.handovers
            .forget_handles(call.role() == Role::EndContext);
        (self.recording.as_mut()).map_or(Ok(()), |it| it.forget_handles(context))
    }
}
