//! One process whose CUDA calls go to the emulator.

use crate::interposition::Interposition;
use crate::{EmulatorRun, coverage, notices};
use backend::{
    Compilers, ContextFinder, CudaEvent, CudaProcess, DetourRoom, HeldCall, HookContext,
    InitialStack, Interests, NvrtcHooks, Object, Preload, PrivateCaches, pools,
};
use capture::{ContextRequests, ResultSource, Saver};
use emulator_runtime::{Runtime, WantedNotices};
use std::path::Path;
use std::rc::Rc;
use target::{LaunchId, Ledger, Result, Tid};

pub struct EmulatedProcess {
    /// Declared before `runtime`, so that no launch waits for an answer while that ends.
    context_requests: Option<ContextRequests>,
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

/// Has the launches saved that `simtdbg capture` asks for, if that is what runs.
fn save_launches(
    shared: &EmulatorRun,
    context: &HookContext,
    runtime: &Runtime,
) -> Option<ContextRequests> {
    let plan = context.interests.captures?.clone();
    let (saver, requests) = Saver::new(plan.clone(), shared.waker.clone());
    runtime.finish_kernels_at_exit();
    runtime.wrap_launches(Box::new(move |emulator, launch| {
        let memory = emulator.lender();
        let pending = plan
            .select(&launch.kernel.syntax().1.name)
            .and_then(|ticket| {
                saver.save(
                    ticket,
                    launch.origin,
                    &emulator.describe(&launch, false),
                    &memory,
                )
            });
        emulator.run(launch)?;
        if let Some(pending) = pending {
            pending.finish(&memory, ResultSource::Emulator);
        }
        Ok(())
    }));
    Some(requests)
}

impl EmulatedProcess {
    pub(crate) fn new(shared: Rc<EmulatorRun>, context: &mut HookContext) -> Self {
        let runtime = serve(&shared, context, None);
        Self {
            context_requests: save_launches(&shared, context, &runtime),
            runtime: Some(runtime),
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
        let runtime = (!shares_memory).then(|| serve(&self.shared, child, self.runtime.as_ref()));
        Some(Box::new(Self {
            context_requests: (runtime.as_ref())
                .and_then(|it| save_launches(&self.shared, child, it)),
            runtime,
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
        if let Some(requests) = &self.context_requests {
            requests.report(context);
        }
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

    fn capture(&self, launch: LaunchId, find: ContextFinder, path: &Path) -> Result<Vec<String>> {
        let runtime = self.runtime.as_ref().ok_or_else(backend::not_emulated)?;
        capture::save_running(runtime.emulator(), launch.grid, find, path)
    }

    fn kernel_name(&self, handle: u64) -> Option<String> {
        self.runtime.as_ref()?.kernel_name(handle)
    }
}
