//! One process whose CUDA calls go to the emulator.

use crate::interposition::Interposition;
use crate::{EmulatorRun, coverage, notices};
use backend::{
    Compilers, CudaEvent, CudaProcess, DetourRoom, HeldCall, HookContext, InitialStack, Interests,
    NvrtcHooks, Object, Preload, PrivateCaches, pools,
};
use emulator_runtime::{Runtime, WantedNotices};
use std::rc::Rc;
use target::{Ledger, Result, Tid};

pub struct EmulatedProcess {
    /// `None` in a vfork child, which may only call exec.
    runtime: Option<Runtime>,
    /// Our `LD_PRELOAD`, until the loader has read it.
    preload: Option<Preload>,
    has_called_cuda: bool,
    interposition: Interposition,
    compilers: Compilers,
    nvrtc: NvrtcHooks,
    detours: DetourRoom,
    shared: Rc<EmulatorRun>,
}

/// Gives a process a runtime and a device of its own. A forked child inherits what `parent` has
/// registered.
fn serve(shared: &EmulatorRun, context: &mut HookContext, parent: Option<&Runtime>) -> Runtime {
    let interests = context.interests;
    let (emulator, device) = crate::debugged_emulator(shared.waker.clone(), &interests);
    let runtime = shared.server.serve(context.pid, emulator, parent);
    let is_tracing = interests.traced_calls.is_some();
    runtime.set_wanted(WantedNotices {
        launches: !is_tracing,
        allocations: !is_tracing,
    });
    if is_tracing {
        runtime.trace(|symbol| interests.traces(symbol));
    }
    if interests.checks {
        runtime.finish_kernels_at_exit();
    }
    context.report(CudaEvent::DeviceAdded {
        first_ordinal: 0,
        device,
    });
    runtime
}

impl EmulatedProcess {
    pub(crate) fn new(shared: Rc<EmulatorRun>, context: &mut HookContext) -> Self {
        Self {
            runtime: Some(serve(&shared, context, None)),
            preload: None,
            has_called_cuda: false,
            interposition: Interposition::default(),
            compilers: Compilers::default(),
            nvrtc: NvrtcHooks::default(),
            detours: DetourRoom::default(),
            shared,
        }
    }
}

impl CudaProcess for EmulatedProcess {
    /// The parent may have cleared the environment, so the shim and the caches are added at each
    /// exec.
    fn executed(&mut self, context: &mut HookContext) -> Result<()> {
        let Some(mut stack) = InitialStack::read(context)? else {
            if !InitialStack::is_reachable(context) {
                coverage::report_lack_of_shim(context);
            }
            return Ok(());
        };
        if let Some(caches) = self
            .shared
            .caches
            .as_ref()
            .filter(|_| PrivateCaches::are_needed_by(&context.objects[0]))
        {
            caches.set_in(&mut stack);
        }
        self.preload = Some(stack.write_with_preload(context, &self.shared.server.preloads())?);
        Ok(())
    }

    fn fork(&self, child: &mut HookContext, shares_memory: bool) -> Option<Box<dyn CudaProcess>> {
        Some(Box::new(Self {
            runtime: (!shares_memory).then(|| serve(&self.shared, child, self.runtime.as_ref())),
            preload: None,
            has_called_cuda: false,
            interposition: self.interposition.clone(),
            compilers: self.compilers.for_child(),
            nvrtc: self.nvrtc.for_child(),
            detours: self.detours.clone(),
            shared: self.shared.clone(),
        }))
    }

    fn objects_changed(
        &mut self,
        context: &mut HookContext,
        added: &[Object],
        removed: &[Object],
    ) -> Result<()> {
        for object in removed {
            self.interposition.forget(object);
            self.compilers.forget(object);
            self.nvrtc.forget(object);
        }
        if let Some(preload) = self.preload.take() {
            preload.withdraw(&*context.host.memory(context.pid)?)?;
        }
        for object in self
            .interposition
            .redirect_new_objects(context, &self.shared.server)?
        {
            self.compilers.find_in(object);
            if context.interests.traced_calls.is_none() {
                self.nvrtc.find_in(object);
                pools::follow_cupy(context, &mut self.detours, object);
                pools::offer_to_nvtx(context, object);
            }
        }
        // One warning is enough: loading one NVIDIA library often loads several.
        if let Some(warning) = added.iter().find_map(coverage::closed_library_warning)
            && !self.shared.has_warned_of_closed_library.replace(true)
        {
            context.warn(warning);
        }
        Ok(())
    }

    fn hooks(&self, _objects: &[Object], _interests: &Interests) -> Vec<u64> {
        self.compilers
            .hooks()
            .chain(self.nvrtc.hooks())
            .chain(self.interposition.unserved_call())
            .collect()
    }

    fn serve_hook(&mut self, context: &mut HookContext, tid: Tid, address: u64) -> Result<()> {
        if self.interposition.unserved_call() == Some(address) {
            coverage::report_unserved_call(context);
        }
        self.nvrtc.serve_hook(context, tid, address)?;
        self.compilers.serve_hook(context, tid, address)
    }

    fn poll(&mut self, context: &mut HookContext) -> Option<HeldCall> {
        let notice = self.runtime.as_ref()?.next_notice()?;
        self.has_called_cuda |= matches!(notice.kind, emulator_runtime::NoticeKind::FirstCall);
        let event = notices::translate(&notice, context, &self.shared.fallback_reason);
        context.events.extend(event);
        Some(HeldCall::new(notice))
    }

    fn release_call(&self, tid: Tid) {
        if let Some(runtime) = &self.runtime {
            runtime.release_call(tid);
        }
    }

    fn check_detach(&self) -> Result<()> {
        crate::refuse_to_detach()
    }

    fn close(&mut self, context: &mut HookContext) {
        if self.runtime.is_some() {
            coverage::report_lack_of_shim(context);
        }
    }

    fn has_called_cuda(&self) -> bool {
        self.has_called_cuda
    }

    fn ledger(&self) -> Option<Ledger> {
        self.runtime.as_ref().map(Runtime::ledger)
    }

    fn kernel_name(&self, handle: u64) -> Option<String> {
        self.runtime.as_ref()?.kernel_name(handle)
    }
}
