//! One process on a GPU, which hands each of its hooks to the module that it is for.

use crate::access::GpuAccess;
use crate::call::{Alteration, Deferred, HookedCall, OnReturn, has_succeeded};
use crate::cores;
use crate::handles::{self, Handles};
use crate::handover::Handovers;
use crate::hooks::{Hook, HookNeeds};
use crate::jit::Compilations;
use crate::late_join::{Bar, Joiner};
use crate::recorder::{Orders, Recording, recorder_path};
use crate::{GpuRun, driver, failures, joining, profiler, sticky_error, tracing};
use backend::{
    CallEnding, CallEvent, CallSite, Compilers, ContextFinder, CudaEvent, CudaProcess, HeldCall,
    HookContext, InitialStack, Interests, NvrtcHooks, Object, Preload, PrivateCaches, StackTop,
};
use cuda_api::{EntryPoint, Role};
use debuginfo::SourceFile;
use shim::recorder::Request;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
use target::{
    DeviceObstacle, ExceptionKind, HostRegisters, LaunchId, LendingTerms, Origin, Result, Tid,
};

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

    fn begin_call(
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

    fn end_call(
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

    /// For a thread whose launch may go to the GPU with code that the engine has not searched.
    fn before_unseen_launch(
        &mut self,
        context: &mut HookContext,
        tid: Tid,
        is_unseen: bool,
    ) -> Result<()> {
        let Some(mut joiner) = self.joiner(context).filter(|_| is_unseen) else {
            return Ok(());
        };
        joiner.note_unseen_code(true);
        joiner.before_launch(tid)
    }

    /// A thread has stopped at the recorder's hook.
    fn serve_request(&mut self, context: &mut HookContext, tid: Tid) -> Result<()> {
        let registers = context.host.registers(tid)?;
        let [number, words @ ..] = [0, 1, 2, 3].map(|index| registers.argument(index));
        let Some((recording, request)) = self.recording.as_mut().zip(Request::from_number(number))
        else {
            return Ok(());
        };
        let cores = self.access.late.as_mut().map(|it| &mut it.cores);
        match (request, cores) {
            (Request::CoreAnnounced, Some(cores)) => {
                if let Some(site) = cores.expect(context, recording, tid, registers)? {
                    let returns = &mut self.deferred.returns;
                    returns.expect(context, tid, site, OnReturn::EndCore);
                }
                Ok(())
            }
            (Request::CoreWritten, Some(cores)) => {
                cores.take(context, recording, words[0], Some(words[1]))
            }
            (Request::CoreAbandoned, Some(cores)) => cores.take(context, recording, words[0], None),
            (Request::CoreFailed, Some(cores)) => {
                cores.end(context, recording, Some(words[0] as u32))
            }
            (Request::Returning, _) => (self.sticky_error).map_or(Ok(()), |error| {
                context.write(words[0], &error.to_le_bytes())
            }),
            (Request::Courier, _) => {
                context.host.set_free(tid);
                Ok(())
            }
            (Request::Offer, _) => {
                let needs_debugger = self.handovers.consider(context, recording, tid, words[0])?;
                self.before_unseen_launch(context, tid, needs_debugger)
            }
            // The GPU gives the program its error.
            (Request::Handover, _) if self.sticky_error.is_some() => Ok(()),
            (Request::Handover, _) => {
                self.handovers
                    .begin(context, recording, tid, words[0] as u32)
            }
            (Request::HandedBack, _) => {
                let needs_debugger = self.handovers.end(context, tid);
                self.before_unseen_launch(context, tid, needs_debugger)
            }
            // The courier waits for the GPU, so it cannot be joined. The fault comes as a core.
            (Request::Exception, _)
                if self.handovers.is_busy() && self.access.link.obstacle.is_none() =>
            {
                Ok(())
            }
            (Request::Exception, _) => {
                (self.joiner(context)).map_or(Ok(()), |mut it| it.at_fault(words[0]))
            }
            _ => {
                recording.serve(context, tid, request, words)?;
                let is_unseen = request == Request::Kernel
                    && recording.latest_kernel().is_some_and(|symbol| {
                        !self.handovers.selection.includes(symbol)
                            && self.handovers.images.may_be_unseen(symbol)
                    });
                let awaits_launch = self.awaits_launch(&context.interests);
                match (request, self.joiner(context)) {
                    (Request::Drain, Some(mut joiner)) => joiner.consider_leaving(tid),
                    (Request::Kernel, Some(mut joiner)) => {
                        joiner.note_context(words[1]);
                        joiner.note_unseen_code(is_unseen);
                        joiner.before_launch(tid)?
                    }
                    (Request::Stack, Some(mut joiner)) if awaits_launch => {
                        joiner.before_launch(tid)?
                    }
                    _ => {}
                }
                Ok(())
            }
        }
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
        self.handovers.is_busy()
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
