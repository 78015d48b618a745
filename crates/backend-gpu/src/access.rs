//! How one process's GPU is reached: through the Debugger API, or through the core of a fault.

use crate::connection::{Connection, SharedGpu};
use crate::cores::{self, FaultCores};
use crate::recorder::Recording;
use crate::{GpuRun, driver};
use backend::{CudaEvent, HookContext};
use debugger_api::LaunchStacks;
use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;
use target::{Error, ExceptionKind, Result, Tid};

/// A driver that is busy may refuse a debugger, and each refusal holds the program up.
const MAX_JOIN_ATTEMPTS: u32 = 3;

pub struct GpuAccess {
    shared: Rc<GpuRun>,
    /// The process's `cuInit` has been seen, whatever came of that.
    pub has_initialized: bool,
    /// The debugger has run a function, in which `cuInit` would have passed its hook.
    may_have_missed_init: Cell<bool>,
    /// How many have entered `cuInit` before cores were asked for.
    initializing_threads: u32,
    join_attempts: u32,
    driver_stacks: LaunchStacks,
    pub connection: Option<Connection>,
    /// Set once the driver has been told to write a core at a fault. A connection ends that, but
    /// the driver keeps the name of our file.
    pub cores: Option<FaultCores>,
}

impl GpuAccess {
    pub(crate) fn new(shared: Rc<GpuRun>) -> Self {
        Self {
            shared,
            has_initialized: false,
            may_have_missed_init: Cell::new(false),
            initializing_threads: 0,
            join_attempts: 0,
            driver_stacks: LaunchStacks::Wanted,
            connection: None,
            cores: None,
        }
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
            // The driver's own stacks tell equal launches from different lines apart. They cost a
            // Python program much, and are the same for all its lines.
            let images: Vec<_> = context.objects.iter().map(|it| &it.image).collect();
            if recording.has_launches() && cpython::Interpreter::find(&images).is_some() {
                self.driver_stacks = LaunchStacks::Unwanted;
            }
            let is_wanted = context.interests.faults_as_cores && recording.has_launches();
            if is_wanted && cores::may_be_used(context) {
                self.initializing_threads += 1;
                return Ok(true);
            }
        }
        self.has_initialized = true;
        let library = driver::library(context)
            .ok_or_else(|| Error::Failed("The CUDA driver is gone.".into()))?;
        let connector = &self.shared.connector;
        let started = connector.start(&mut *context.host.lend(tid)?, &library, self.driver_stacks);
        match started {
            Ok(gpu) => self.connect(context, gpu),
            Err(error) => context.warn(format!(
                "{error} Only host code can be debugged; --backend emulator needs no GPU."
            )),
        }
        Ok(false)
    }

    /// A thread is back from `cuInit`. Until one is, no thread can have a context.
    pub fn enable_cores(
        &mut self,
        context: &mut HookContext,
        recording: Option<&Recording>,
        tid: Tid,
    ) -> Result<()> {
        if std::mem::replace(&mut self.has_initialized, true) {
            return Ok(());
        }
        context.report(CudaEvent::HooksChanged);
        // Asking lets the other threads run, and a context that one made would have no cores.
        let recording = recording.filter(|_| self.initializing_threads == 1);
        self.cores = recording.and_then(|it| FaultCores::enable(context, it, tid));
        match self.cores {
            Some(_) => Ok(()),
            None => self.join_and_resume(context),
        }
    }

    /// The debugger is running a function of the program.
    pub fn note_call(&self) {
        self.may_have_missed_init.set(!self.has_initialized);
    }

    /// Connects to a driver that such a function has initialised.
    pub fn catch_up(&mut self, context: &mut HookContext) -> Result<()> {
        // The engine may not have heard yet that the function has loaded the driver.
        if !self.may_have_missed_init.get() || driver::object(context).is_none() {
            return Ok(());
        }
        self.may_have_missed_init.set(false);
        match self.has_initialized {
            true => Ok(()),
            false => self.join_and_resume(context),
        }
    }

    fn join_and_resume(&mut self, context: &mut HookContext) -> Result<()> {
        self.join(context)?;
        let connection = self.connection.as_ref();
        connection.map_or(Ok(()), |connection| connection.gpu.borrow_mut().resume())
    }

    /// Connects to a driver that has been initialised, and leaves its GPU suspended.
    pub fn join(&mut self, context: &mut HookContext) -> Result<()> {
        let mut threads = context.host.threads(context.pid).into_iter();
        let thread = threads.find(|&tid| context.host.registers(tid).is_ok());
        let Some((library, tid)) = driver::library(context).zip(thread) else {
            return Ok(());
        };
        let connector = &self.shared.connector;
        let joined = connector.attach(&mut *context.host.lend(tid)?, &library, self.driver_stacks);
        match joined {
            Ok(Some(gpu)) => self.connect(context, gpu),
            Ok(None) => {}
            Err(error) => context.warn(format!("{error} Only host code can be debugged.")),
        }
        Ok(())
    }

    /// Gives up cores for a connection if the record shows a stall. The driver cannot go back.
    pub fn join_if_stalled(
        &mut self,
        context: &mut HookContext,
        recording: &mut Recording,
        patience: Duration,
    ) -> Result<()> {
        let Some(cores) = self.cores.as_ref().filter(|it| !it.has_faulted()) else {
            return Ok(());
        };
        let is_settled = self.connection.is_some() || self.join_attempts == MAX_JOIN_ATTEMPTS;
        if is_settled || !recording.has_stalled(context, patience) {
            return Ok(());
        }
        self.join_attempts += 1;
        match cores.are_programs_own() {
            true => self.join(context),
            false => cores::quietly(context, |context| self.join(context)),
        }
    }

    fn connect(&mut self, context: &mut HookContext, gpu: SharedGpu) {
        self.has_initialized = true;
        context.report(CudaEvent::DeviceAdded {
            first_ordinal: 0,
            device: gpu.clone(),
        });
        self.connection = Some(Connection::new(gpu));
    }

    /// Returns the exception that the GPU stood at.
    pub fn disconnect(&mut self, context: &mut HookContext) -> Result<Option<ExceptionKind>> {
        let thread = context.host.threads(context.pid).first().copied();
        let Some((connection, tid)) = self.connection.take().zip(thread) else {
            return Ok(None);
        };
        let mut gpu = connection.gpu.borrow_mut();
        gpu.detach(&mut *context.host.lend(tid)?)
    }
}
