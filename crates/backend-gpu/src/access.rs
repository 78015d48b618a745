//! Choosing how one process's GPU is reached, when the process starts CUDA.

use crate::late_join::{Bar, LateJoin};
use crate::link::GpuLink;
use crate::recorder::Recording;
use crate::{GpuRun, cores, driver, joining};
use backend::{CudaEvent, HookContext};
use debugger_api::LaunchStacks;
use std::cell::Cell;
use std::rc::Rc;
use target::{Result, Tid};

pub struct GpuAccess {
    /// The process's `cuInit` has been seen, whatever came of that.
    has_seen_init: bool,
    /// The debugger has run a function, in which `cuInit` would have passed its hook.
    may_have_missed_init: Cell<bool>,
    /// How many have entered `cuInit` before cores were asked for.
    initializing_threads: u32,
    /// It may be known before the driver is initialised.
    pub bar: Option<Bar>,
    pub link: GpuLink,
    /// Set unless the GPU was joined at the start.
    pub late: Option<LateJoin>,
}

impl GpuAccess {
    pub(crate) fn new(shared: Rc<GpuRun>) -> Self {
        Self {
            has_seen_init: false,
            may_have_missed_init: Cell::new(false),
            initializing_threads: 0,
            bar: shared.obstacle.clone().map(Bar::Driver),
            link: GpuLink::new(shared),
            late: None,
        }
    }

    pub fn has_initialized(&self) -> bool {
        self.has_seen_init || self.link.has_connected
    }

    /// A thread is at the start of `cuInit`. Says whether [`Self::enable_cores`] is to follow.
    pub fn initialize(
        &mut self,
        context: &mut HookContext,
        recording: Option<&mut Recording>,
        tid: Tid,
    ) -> Result<bool> {
        context.report(CudaEvent::HooksChanged);
        if let Some(recording) = recording {
            recording.start(context)?;
            self.link.can_emulate = recording.has_launches();
            // The driver's own stacks tell equal launches from different lines apart. They cost a
            // Python program much, and are the same for all its lines.
            let images: Vec<_> = context.objects.iter().map(|it| &it.image).collect();
            if recording.has_launches() && cpython::Interpreter::find(&images).is_some() {
                self.link.driver_stacks = LaunchStacks::Unwanted;
            }
            let can_wait = context.interests.faults_as_cores
                || matches!(self.bar, Some(Bar::Driver(_)))
                || !context.interests.live_devices && !joining::has_own_operator_new(context);
            if can_wait && recording.has_launches() && cores::may_be_used(context) {
                self.initializing_threads += 1;
                return Ok(true);
            }
        }
        self.has_seen_init = true;
        self.link.start(context, tid).map(|()| false)
    }

    /// A thread is back from `cuInit`. Until one is, no thread can have a context.
    pub fn enable_cores(
        &mut self,
        context: &mut HookContext,
        recording: Option<&Recording>,
        tid: Tid,
    ) -> Result<()> {
        if self.has_initialized() {
            return Ok(());
        }
        self.has_seen_init = true;
        context.report(CudaEvent::HooksChanged);
        // Asking lets the other threads run, and a context that one made would have no cores.
        let recording = recording.filter(|_| self.initializing_threads == 1);
        self.late = recording.and_then(|it| LateJoin::prepare(context, it, tid));
        match self.late {
            Some(_) => Ok(()),
            None => self.link.join(context, Some(tid)),
        }
    }

    /// The debugger is running a function of the program.
    pub fn note_call(&self) {
        self.may_have_missed_init.set(!self.has_initialized());
    }

    /// Connects to a driver that such a function has initialised.
    pub fn catch_up(&mut self, context: &mut HookContext) -> Result<()> {
        // The engine may not have heard yet that the function has loaded the driver.
        if !self.may_have_missed_init.get() || driver::object(context).is_none() {
            return Ok(());
        }
        self.may_have_missed_init.set(false);
        if self.has_initialized() {
            return Ok(());
        }
        self.link.join(context, None)?;
        (self.link.gpu()).map_or(Ok(()), |gpu| gpu.borrow_mut().resume())
    }
}
