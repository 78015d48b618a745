//! How one process's GPU is reached: through the Debugger API, or through the core of a fault.

use crate::absence::Absence;
use crate::connection::{Connection, SharedGpu};
use crate::cores::{self, FaultCores};
use crate::exceptions::ExceptionTrap;
use crate::recorder::Recording;
use crate::{GpuRun, driver, joining};
use backend::{CudaEvent, HookContext};
use debugger_api::LaunchStacks;
use shim::recorder::exceptions::Policy;
use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;
use target::{DeviceObstacle, Error, ExceptionKind, LendingTerms, Result, Tid};

/// A driver that is busy may refuse a debugger, and each refusal holds the program up.
const MAX_JOIN_ATTEMPTS: u32 = 3;

/// How long a running GPU gets to make room for a launch that waits, and a halted one.
const RUNNING_PATIENCE: Duration = Duration::from_secs(1);
const HALTED_PATIENCE: Duration = Duration::from_millis(50);

pub struct GpuAccess {
    shared: Rc<GpuRun>,
    /// The process's `cuInit` has been seen, whatever came of that.
    pub has_initialized: bool,
    /// The debugger has run a function, in which `cuInit` would have passed its hook.
    may_have_missed_init: Cell<bool>,
    /// How many have entered `cuInit` before cores were asked for.
    initializing_threads: u32,
    failed_joins: u32,
    driver_stacks: LaunchStacks,
    pub connection: Option<Connection>,
    /// Set once the driver has been told to write a core at a fault. A connection ends that, but
    /// the driver keeps the name of our file.
    pub cores: Option<FaultCores>,
    pub obstacle: Option<DeviceObstacle>,
    /// Set together with `cores`.
    trap: Option<ExceptionTrap>,
    /// What the trap does while the GPU is left alone.
    policy: Policy,
    /// Set while the GPU can be joined at a fault, and so can be left alone until then.
    pub absence: Option<Absence>,
}

impl GpuAccess {
    pub(crate) fn new(shared: Rc<GpuRun>) -> Self {
        Self {
            shared,
            has_initialized: false,
            may_have_missed_init: Cell::new(false),
            initializing_threads: 0,
            failed_joins: 0,
            driver_stacks: LaunchStacks::Wanted,
            connection: None,
            cores: None,
            obstacle: None,
            trap: None,
            policy: Policy::Delay,
            absence: None,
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
            let can_wait = context.interests.faults_as_cores
                || !context.interests.live_devices && !joining::has_own_operator_new(context);
            if can_wait && recording.has_launches() && cores::may_be_used(context) {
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
        let takes_cores = context.interests.faults_as_cores;
        if !takes_cores {
            self.policy = Policy::Ask;
        }
        let recording = recording.filter(|_| self.cores.is_some());
        self.trap = recording.and_then(|it| ExceptionTrap::set(context, it, self.policy));
        self.absence = (!takes_cores && self.trap.is_some()).then(Absence::default);
        match self.trap {
            Some(_) => Ok(()),
            None => self.join(context, Some(tid)),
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
        if self.has_initialized {
            return Ok(());
        }
        self.join(context, None)?;
        let connection = self.connection.as_ref();
        connection.map_or(Ok(()), |connection| connection.gpu.borrow_mut().resume())
    }

    /// Connects to a driver that has been initialised, and leaves its GPU suspended. The program
    /// runs for a moment, except for the `standing` thread.
    pub fn join(&mut self, context: &mut HookContext, standing: Option<Tid>) -> Result<()> {
        let terms = joining::terms(context, standing.is_some());
        let thread = standing.or(terms.attentive.first().copied());
        let Some((library, tid)) = driver::library(context).zip(thread) else {
            return Ok(());
        };
        let joined = self.shared.connector.attach(
            &mut *context.host.lend_on(tid, terms)?,
            &library,
            self.driver_stacks,
        );
        match joined {
            Ok(Some(gpu)) => {
                self.connect(context, gpu);
                context.report(CudaEvent::Joined);
            }
            Ok(None) => {}
            Err(error) => {
                context.warn(format!("{error} Only host code can be debugged."));
                let mut threads = joining::terms(context, false).attentive.into_iter();
                self.obstacle = Some(match threads.any(|it| joining::is_queueing(context, it)) {
                    true => DeviceObstacle::FullQueue,
                    false => DeviceObstacle::Refused,
                });
            }
        }
        Ok(())
    }

    /// Joins a driver that would write a core, which it does not do afterwards. If that succeeds,
    /// `then` is done before any CUDA call returns.
    fn join_late_and(
        &mut self,
        context: &mut HookContext,
        standing: Option<Tid>,
        then: impl FnOnce(&mut Self, &mut HookContext, SharedGpu) -> Result<()>,
    ) -> Result<()> {
        let (Some(trap), Some(cores)) = (self.trap, &self.cores) else {
            return Ok(());
        };
        trap.follow(context, Policy::Withhold)?;
        trap.release_calls(context)?;
        let joined = match cores.are_programs_own() {
            true => self.join(context, standing),
            false => cores::quietly(context, |context| self.join(context, standing)),
        };
        let Some(gpu) = self.connection.as_ref().map(|it| it.gpu.clone()) else {
            self.absence = None;
            return joined.and(trap.follow(context, Policy::Pass));
        };
        then(self, context, gpu)
            .and(trap.forget_withheld(context))
            .and(trap.follow(context, Policy::Pass))
    }

    /// See [`joining::has_full_queue`]. If it is not full, the join has to follow at once.
    fn has_full_queue(
        &self,
        context: &mut HookContext,
        recording: &mut Recording,
        standing: Option<Tid>,
        patience: Duration,
    ) -> Result<bool> {
        let Some(trap) = self.trap else {
            return Ok(false);
        };
        trap.follow(context, Policy::Withhold)?;
        let backlog = recording.backlog(context);
        let is_full = joining::has_full_queue(context, backlog, standing, patience);
        if is_full != Ok(false) {
            trap.follow(context, self.policy)?;
        }
        is_full
    }

    fn join_late(&mut self, context: &mut HookContext, standing: Option<Tid>) -> Result<()> {
        self.join_late_and(context, standing, |_, _, _| Ok(()))
    }

    /// Set while the GPU is being left alone until something needs it.
    pub fn present_absence(&self) -> Option<&Absence> {
        self.absence.as_ref().filter(|_| self.connection.is_none())
    }

    /// The driver lets nobody join once it has begun on a core.
    fn can_join(&self, context: &HookContext) -> bool {
        self.connection.is_none()
            && self.cores.as_ref().is_some_and(|it| !it.has_faulted())
            && self.trap.is_some_and(|it| !it.has_sprung(context))
    }

    /// For a thread that stands in the recorder before a launch.
    pub fn join_if_needed(&mut self, context: &mut HookContext, tid: Tid) -> Result<()> {
        let absence = self.present_absence().zip(self.trap);
        let is_needed = absence.is_some_and(|(it, trap)| it.is_impossible(context, trap));
        match is_needed && self.can_join(context) {
            true => self.join_late(context, Some(tid)),
            false => Ok(()),
        }
    }

    /// See [`backend::CudaProcess::connect_for_stop`].
    pub fn join_for_stop(
        &mut self,
        context: &mut HookContext,
        recording: &mut Recording,
        standing: Option<Tid>,
    ) -> Result<()> {
        let Some(absence) = &mut self.absence else {
            return Ok(());
        };
        absence.launches_at_use = recording.launch_count();
        if !self.can_join(context) {
            return Ok(());
        }
        let obstacle = if standing.is_some_and(|tid| joining::is_in_the_way(context, tid)) {
            "the thread is inside the driver or the allocator"
        } else if self.has_full_queue(context, recording, standing, RUNNING_PATIENCE)? {
            "a launch waits for room in its queue"
        } else {
            return self.join_late(context, standing);
        };
        context.warn(format!(
            "The GPU cannot be debugged at this stop, since {obstacle}. \"set cuda connect_early \
             on\" before \"run\" avoids that."
        ));
        Ok(())
    }

    /// The recorder has kept so many events from the driver.
    pub fn join_at_fault(
        &mut self,
        context: &mut HookContext,
        recording: &mut Recording,
        events: u64,
    ) -> Result<()> {
        let has_core = self.cores.as_ref().is_some_and(FaultCores::has_faulted);
        if self.present_absence().is_none() || has_core {
            return Ok(());
        }
        if self.has_full_queue(context, recording, None, HALTED_PATIENCE)? {
            let Some(cores) = self
                .cores
                .as_mut()
                .filter(|_| self.policy == Policy::AlwaysAsk)
            else {
                context.warn(
                    "A launch waits for room in the GPU's queue, so this fault comes as a core \
                     file, without global memory. \"set cuda connect_early on\" avoids that.",
                );
                return Ok(());
            };
            context.host.stop_all()?;
            return cores.show_unread_fault(context, recording);
        }
        let earlier = context.events.len();
        self.join_late_and(context, None, |access, context, gpu| {
            let has_exception = (gpu.borrow().warps()?.iter()).any(|it| it.exception.is_some());
            // Every fault has given at least two, and a mere suspension gives one.
            if !has_exception && events < 2 {
                return Ok(());
            }
            context.host.stop_all()?;
            if has_exception {
                context.report(CudaEvent::Faulted);
                return Ok(());
            }
            context.events.truncate(earlier);
            access.absence = None;
            access.disconnect_on(context, None, joining::terms(context, false))?;
            let cores = access.cores.as_mut();
            cores.map_or(Ok(()), |it| it.show_lost_store(context, recording))
        })
    }

    /// Gives up cores for a connection if the record shows a stall. The driver cannot go back.
    pub fn join_if_stalled(
        &mut self,
        context: &mut HookContext,
        recording: &mut Recording,
        patience: Duration,
    ) -> Result<()> {
        self.obstacle.take_if(|it| *it == DeviceObstacle::FullQueue);
        let may_try = self.can_join(context) && self.failed_joins < MAX_JOIN_ATTEMPTS;
        if !may_try || !recording.has_stalled(context, patience) {
            return Ok(());
        }
        if self.has_full_queue(context, recording, None, RUNNING_PATIENCE)? {
            self.obstacle = Some(DeviceObstacle::FullQueue);
            return Ok(());
        }
        self.failed_joins += 1;
        self.join_late_and(context, None, |access, _, _| {
            access.failed_joins = 0;
            access.absence.get_or_insert_default().launches_at_use = recording.launch_count();
            Ok(())
        })
    }

    /// For a thread that stands in the recorder. If nothing has needed the GPU for long,
    /// [`Self::release`] is to leave it alone again.
    pub fn consider_leaving(&mut self, context: &HookContext, recording: &Recording, tid: Tid) {
        if let (Some(absence), Some(trap), Some(_)) =
            (&mut self.absence, self.trap, &self.connection)
            && absence.is_due(recording.launch_count())
            && !absence.is_impossible(context, trap)
        {
            absence.leaving_thread = Some(tid);
        }
    }

    /// The program is about to go on. Says whether the engine has to forget a core or the GPU.
    pub fn loses_devices(&mut self, context: &HookContext) -> Result<bool> {
        let has_shown_core = self.cores.as_mut().is_some_and(FaultCores::put_away);
        if let Some(trap) = self.trap.filter(|_| has_shown_core) {
            trap.release_calls(context)?;
        }
        let is_leaving = |absence: &Absence| absence.leaving_thread.is_some();
        Ok(has_shown_core || self.absence.as_ref().is_some_and(is_leaving))
    }

    /// Answers [`CudaEvent::DevicesLost`]. Returns an exception that came as the GPU was left.
    pub fn release(&mut self, context: &mut HookContext) -> Result<Option<ExceptionKind>> {
        let leaving = self
            .absence
            .as_mut()
            .and_then(|it| it.leaving_thread.take());
        let Some((tid, trap)) = leaving.zip(self.trap) else {
            return self.disconnect(context).map(|_| None);
        };
        context.report(CudaEvent::HooksChanged);
        let absence = self.absence.take();
        let exception = self.disconnect_on(context, Some(tid), joining::terms(context, true))?;
        if exception.is_none() {
            self.policy = Policy::AlwaysAsk;
            trap.follow(context, self.policy)?;
            self.absence = absence;
        }
        Ok(exception)
    }

    fn connect(&mut self, context: &mut HookContext, gpu: SharedGpu) {
        self.has_initialized = true;
        context.report(CudaEvent::DeviceAdded {
            first_ordinal: 0,
            device: gpu.clone(),
        });
        self.connection = Some(Connection::new(gpu));
        self.obstacle = None;
    }

    /// Leaves the GPU for good, and returns the exception that it stood at.
    pub fn disconnect(&mut self, context: &mut HookContext) -> Result<Option<ExceptionKind>> {
        if self.connection.is_some() {
            self.absence = None;
        }
        self.disconnect_on(context, None, LendingTerms::default())
    }

    fn disconnect_on(
        &mut self,
        context: &mut HookContext,
        caller: Option<Tid>,
        terms: LendingTerms,
    ) -> Result<Option<ExceptionKind>> {
        let caller = caller.or(context.host.threads(context.pid).first().copied());
        let Some((connection, tid)) = self.connection.take().zip(caller) else {
            return Ok(None);
        };
        let mut gpu = connection.gpu.borrow_mut();
        let exception = gpu.detach(&mut *context.host.lend_on(tid, terms)?)?;
        if let Some(trap) = self.trap.filter(|_| exception.is_some()) {
            trap.follow(context, Policy::Announce)?;
        }
        Ok(exception)
    }
}
