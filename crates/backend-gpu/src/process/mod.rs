//! One process on a GPU, which hands each of its hooks to the module that it is for.

mod calls;
mod requests;

use crate::access::GpuAccess;
use crate::call::{Alteration, Deferred, HookedCall, OnReturn, has_succeeded};
use crate::cores;
use crate::handles::Handles;
use crate::handover::Handovers;
use crate::hooks::HookNeeds;
use crate::jit::Compilations;
use crate::late_join::{Bar, Joiner};
use crate::recorder::{Orders, Recording, recorder_path};
use crate::{GpuRun, driver, profiler, sticky_error};
use backend::{
    CallEnding, CallEvent, CallSite, Compilers, ContextFinder, CudaEvent, CudaProcess, HeldCall,
    HookContext, InitialStack, Interests, NvrtcHooks, Object, Preload, PrivateCaches, StackTop,
};
use cuda_api::EntryPoint;
use debuginfo::SourceFile;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
use target::{DeviceObstacle, ExceptionKind, LaunchId, LendingTerms, Origin, Result, Tid};

pub struct GpuProcess {
    shared: Rc<GpuRun>,
    access: GpuAccess,
    /// The exception that the GPU stands at.
    exception: Option<ExceptionKind>,
    /// What calls fail with, since a kernel has faulted.
    sticky_error: Option<u32>,
    /// See [`driver::agent_start`].
    agent_start: Option<u64>,
    /// See [`profiler::beginnings`].
    profiler_starts: Vec<u64>,
    deferred: Deferred,
    handles: Handles,
    handovers: Handovers,
    /// Our `LD_PRELOAD`, until the loader has read it.
    preload: Option<Preload>,
    /// `None` in a process that was running before the debugger came.
    recording: Option<Recording>,
    has_launched_graph: bool,
    compilations: Compilations,
    compilers: Compilers,
    nvrtc: NvrtcHooks,
}

impl GpuProcess {
    pub(crate) fn new(shared: Rc<GpuRun>) -> Self {
        Self {
            access: GpuAccess::new(shared.clone()),
            handovers: Handovers::new(shared.waker.clone()),
            shared,
            exception: None,
            sticky_error: None,
            agent_start: None,
            profiler_starts: Vec::new(),
            deferred: Deferred::default(),
            handles: Handles::default(),
            preload: None,
            recording: None,
            has_launched_graph: false,
            compilations: Compilations::default(),
            compilers: Compilers::default(),
            nvrtc: NvrtcHooks::default(),
        }
    }

    fn needs(&self) -> HookNeeds<'_> {
        HookNeeds {
            access: &self.access,
            recording: self.recording.as_ref(),
            sticky_error: self.sticky_error,
            has_launched_graph: self.has_launched_graph,
        }
    }

    /// `None` if the GPU was joined at the start, or is not used.
    fn joiner<'a, 'b>(&'a mut self, context: &'a mut HookContext<'b>) -> Option<Joiner<'a, 'b>> {
        Some(Joiner {
            late: self.access.late.as_mut()?,
            link: &mut self.access.link,
            recording: self.recording.as_mut()?,
            context,
        })
    }

    /// Whether launches have to stop in the recorder, for the GPU to be joined.
    fn awaits_launch(&self, interests: &Interests) -> bool {
        let absence = (self.access.late.as_ref()).and_then(|it| it.absence.as_ref());
        !self.access.link.is_connected() && absence.is_some_and(|it| it.is_unwanted(interests))
    }

    fn give_orders(&mut self, context: &mut HookContext) -> Result<()> {
        let orders = Orders {
            pauses_launches: context.interests.launch_stacks
                || self.awaits_launch(&context.interests),
            ignores_failures: !self.needs().records_failures(&context.interests)
                || self.compilations.has_attempts(),
        };
        let Some(recording) = &mut self.recording else {
            return Ok(());
        };
        recording.give_orders(context, orders)?;
        self.handovers.select(
            context,
            recording,
            self.access.link.obstacle != Some(DeviceObstacle::Refused),
        )
    }
}

impl CudaProcess for GpuProcess {
    fn executed(&mut self, context: &mut HookContext) -> Result<()> {
        let is_python = context
            .objects
            .first()
            .is_some_and(PrivateCaches::are_needed_by);
        let caches = self.shared.caches.as_ref().filter(|_| is_python);
        let Some((recorder, mut stack)) = recorder_path().zip(InitialStack::read(context)?) else {
            return Ok(());
        };
        if let Some(caches) = caches {
            caches.set_in(&mut stack);
        }
        self.preload = Some(stack.write_with_preload(context, &recorder.to_string_lossy())?);
        Ok(())
    }

    fn attached(&mut self, context: &mut HookContext) -> Result<()> {
        if !context.interests.emulated_kernels.is_empty() {
            context.warn("Kernels can be emulated only in a program that simtdbg has started.");
        }
        self.access.link.join(context, None)
    }

    fn fork(&self, child: &mut HookContext, shares_memory: bool) -> Option<Box<dyn CudaProcess>> {
        if driver::has_forked(child) {
            return None;
        }
        Some(Box::new(Self {
            agent_start: self.agent_start,
            profiler_starts: self.profiler_starts.clone(),
            deferred: self.deferred.for_child(),
            compilers: self.compilers.for_child(),
            nvrtc: self.nvrtc.for_child(),
            recording: (self.recording.as_ref())
                .filter(|_| !shares_memory)
                .and_then(|it| it.for_child(child)),
            ..Self::new(self.shared.clone())
        }))
    }

    fn objects_changed(
        &mut self,
        context: &mut HookContext,
        added: &[Object],
        removed: &[Object],
    ) -> Result<()> {
        for object in removed {
            self.deferred.returns.forget(object);
            self.compilers.forget(object);
            self.nvrtc.forget(object);
            self.agent_start
                .take_if(|start| object.image.contains(*start));
            (self.profiler_starts).retain(|&start| !object.image.contains(start));
        }
        if let Some(preload) = self.preload.take() {
            preload.withdraw(&*context.host.memory(context.pid)?)?;
        }
        let mut unprobed = added;
        if let Some(shim) = added.iter().find(|object| object.is_shim()) {
            self.recording = Recording::in_shim(context, shim);
            // The executable was known before the loader had run.
            unprobed = context.objects;
        }
        if let Some(recording) = &mut self.recording {
            if !removed.is_empty() {
                recording.forget_code(context, removed)?;
            }
            recording.add(context, unprobed)?;
        }
        // Reading the symbols of every library would slow a large program's start.
        for object in added
            .iter()
            .filter(|it| it.image.name().contains("/libnvrtc"))
        {
            if context.interests.traced_calls.is_none() {
                self.nvrtc.find_in(object);
            }
            if self.shared.caches.is_some() {
                self.compilers.find_in(object);
            }
        }
        (self.profiler_starts).extend(added.iter().flat_map(profiler::beginnings));
        self.agent_start = added
            .iter()
            .find_map(driver::agent_start)
            .or(self.agent_start);
        Ok(())
    }

    fn hooks(&self, objects: &[Object], interests: &Interests) -> Vec<u64> {
        // Finding an object's functions reads all its symbols, so only the driver is searched
        // unless the runtime's functions matter.
        let needs_runtimes = interests.traced_calls.is_some() || interests.kernel_names;
        let functions = objects
            .iter()
            .filter(|object| needs_runtimes || object.is_driver())
            .flat_map(Object::cuda_functions);
        let hooked = functions.filter(|symbol| self.needs().hook_for(symbol, interests).is_some());
        hooked
            .map(|symbol| symbol.address)
            .chain(self.agent_start)
            .chain(self.profiler_starts.iter().copied())
            .chain(self.recording.as_ref().map(|it| it.request_hook))
            .chain(self.deferred.returns.hooks())
            .chain(self.compilers.hooks())
            .chain(self.nvrtc.hooks())
            .collect()
    }

    fn serve_hook(&mut self, context: &mut HookContext, tid: Tid, address: u64) -> Result<()> {
        if self.recording.as_ref().map(|it| it.request_hook) == Some(address) {
            return self.serve_request(context, tid);
        }
        if self.profiler_starts.contains(&address) {
            self.access.bar.get_or_insert(Bar::Profiler);
        }
        self.nvrtc.serve_hook(context, tid, address)?;
        self.compilers.serve_hook(context, tid, address)?;
        for ended in self.deferred.returns.take(context, tid, address)? {
            match ended {
                (then, CallEnding::Returned(registers)) => {
                    self.end_call(context, tid, then, has_succeeded(&registers))?
                }
                (OnReturn::EndSpan(span, _), CallEnding::Abandoned) => {
                    context.report(CallEvent::Abandoned(span))
                }
                (_, CallEnding::Abandoned) => {}
            }
        }
        if let Some(agent) = self
            .agent_start
            .filter(|&start| start == address)
            .and_then(|start| context.object_at(start))
        {
            driver::bind_agent_to_itself(context, agent)?;
            if self.access.late.is_some() {
                cores::watch_output(context, agent)?;
            }
        }
        let Some(function) = context.function_at(address) else {
            return Ok(());
        };
        let Some(hook) = self.needs().hook_for(function, &context.interests) else {
            return Ok(());
        };
        let call = HookedCall {
            tid,
            registers: context.host.registers(tid)?,
            entry_point: EntryPoint::find(&function.name),
        };
        logging::debug!(target: logging::BACKEND, "{tid}: {} is for {hook:?}", function.name);
        self.begin_call(context, call, &function.name, hook)
    }

    fn poll(&mut self, context: &mut HookContext) -> Option<HeldCall> {
        self.recording.as_mut()?.poll(context);
        self.handovers.poll(context);
        None
    }

    fn release_call(&self, _tid: Tid) {
        self.access.note_call();
    }

    fn report_calls(&mut self, context: &mut HookContext) {
        if let Some(recording) = &mut self.recording {
            recording.report_with_waits(context);
        }
    }

    fn close(&mut self, context: &mut HookContext) {
        if let Some(late) = &self.access.late {
            late.cores.close(context);
        }
        if self
            .recording
            .as_ref()
            .is_some_and(|it| it.launch_count() > 0)
        {
            self.handovers.close(context);
        }
    }

    fn connect_if_stalled(&mut self, context: &mut HookContext, patience: Duration) -> Result<()> {
        let is_free = self.sticky_error.is_none() && !self.handovers.is_busy();
        let joiner = self.joiner(context).filter(|_| is_free);
        joiner.map_or(Ok(()), |mut it| it.if_stalled(patience))
    }

    fn connect_for_stop(&mut self, context: &mut HookContext, standing: Option<Tid>) -> Result<()> {
        let is_free = !self.handovers.is_busy();
        let joiner = self.joiner(context).filter(|_| is_free);
        joiner.map_or(Ok(()), |mut it| it.at_stop(standing))
    }

    fn needs_running_devices(&self) -> bool {
        let has_faulted = (self.access.late.as_ref()).is_some_and(|it| it.cores.has_faulted());
        self.handovers.borrows_memory() && !has_faulted
    }

    fn configure_devices(&mut self, interests: &Interests) -> Result<()> {
        let Some(connection) = &mut self.access.link.connection else {
            return Ok(());
        };
        connection.configure(!interests.modules_at_load, interests.launch_stacks)
    }

    fn launch_announced(&mut self, context: &mut HookContext, tid: Tid, origin: Origin) {
        if let Some(recording) = self.recording.as_mut().filter(|it| it.has_launches()) {
            recording.report(context);
            return context.report(CallEvent::Announced { tid, grid: origin });
        }
        let Ok(registers) = context.host.sample_registers(tid) else {
            return;
        };
        // What the driver does inside the launch is of no interest.
        let top = driver::exit_of(context, tid, registers)
            .map_or(StackTop::live(tid, registers), |exit| {
                StackTop::after_return(tid, exit)
            });
        let site = CallSite {
            tid,
            stack: context.record_stack(top),
        };
        context.report(CallEvent::Launched { site, origin });
    }

    fn exception_reported(&mut self, kind: ExceptionKind) {
        self.exception = Some(kind);
    }

    fn allow_brkpt(&mut self, address: u64) -> Result<bool> {
        let Some(connection) = &self.access.link.connection else {
            return Ok(false);
        };
        connection
            .gpu
            .borrow_mut()
            .allow_brkpt(address)
            .map(|()| true)
    }

    fn before_resume(&mut self, context: &mut HookContext) -> Result<()> {
        self.access.catch_up(context)?;
        if let Some(bar) = self.access.bar.clone()
            && let Some(mut joiner) = self.joiner(context)
        {
            joiner.stay_away(&bar)?;
        }
        for (call, alteration) in self.deferred.take_alterations(context) {
            match alteration {
                Alteration::Return(status) => sticky_error::skip_call(context, call, status)?,
                Alteration::CompileForDebugging(attempt) => {
                    self.compilations
                        .attempt(context, &mut self.deferred, call, attempt)?
                }
            }
        }
        if let Some(late) = &mut self.access.late
            && late.loses_devices(context)?
        {
            context.report(CudaEvent::DevicesLost);
        }
        if let (Some(kind), Some(late), Some(recording), None) = (
            self.exception,
            &self.access.late,
            &self.recording,
            &self.access.link.connection,
        ) && late.cores.pass_on(context, recording, kind)?
        {
            self.exception = None;
        }
        if let Some(kind) = self.exception.take() {
            let error = sticky_error::error_for(kind);
            self.sticky_error = Some(error);
            let resetting = (self.recording.as_ref()).and_then(|it| it.resetting_thread(context));
            sticky_error::fail_calls_in_progress(context, &mut self.deferred, error, resetting);
            context.report(CudaEvent::DevicesLost);
        }
        self.give_orders(context)
    }

    fn release_devices(&mut self, context: &mut HookContext) -> Result<()> {
        let unreported = match self.joiner(context) {
            Some(mut joiner) => joiner.release()?,
            None => (self
                .access
                .link
                .leave(context, None, LendingTerms::default())?)
            .and(None),
        };
        if let Some(kind) = unreported {
            context.warn("A kernel has faulted as simtdbg left its GPU, so its state is lost.");
            self.exception = Some(kind);
        }
        self.give_orders(context)
    }

    fn check_detach(&self) -> Result<()> {
        let reason = "A launch is running on the emulator. Detach once it has ended.";
        match self.handovers.is_busy() {
            true => Err(target::Error::Failed(reason.into())),
            false => Ok(()),
        }
    }

    fn detach(&mut self, context: &mut HookContext) -> Result<()> {
        if let Some(recording) = &mut self.recording {
            _ = recording.stop(context);
        }
        // The program gets its error even if the GPU could not be left cleanly.
        let unreported = match self.joiner(context) {
            Some(mut joiner) => joiner.leave(None, LendingTerms::default()),
            None => (self.access.link).leave(context, None, LendingTerms::default()),
        };
        let exception = self
            .exception
            .or(unreported.as_ref().ok().copied().flatten());
        if let Some(error) = self.sticky_error.or(exception.map(sticky_error::error_for)) {
            sticky_error::write_into_driver(context, error)?;
        }
        if (self.access.late.as_ref()).is_some_and(|late| late.cores.has_failed_any()) {
            sticky_error::keep_contexts(context)?;
        }
        unreported.map(drop)
    }

    fn has_called_cuda(&self) -> bool {
        self.access.link.is_connected() || self.access.late.is_some() || self.obstacle().is_some()
    }

    fn obstacle(&self) -> Option<DeviceObstacle> {
        self.access.link.obstacle
    }

    fn capture(&self, launch: LaunchId, find: ContextFinder, path: &Path) -> Result<Vec<String>> {
        self.handovers.capture(launch, find, path)
    }

    fn kernel_name(&self, handle: u64) -> Option<String> {
        self.handles.kernel_name(handle)
    }

    fn compiled_texts(&self) -> Vec<Arc<SourceFile>> {
        self.compilations.texts.all()
    }
}
