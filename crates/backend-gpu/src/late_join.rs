//! Leaving a GPU alone until something needs it, and again when nothing does.

use crate::absence::Absence;
use crate::connection::SharedGpu;
use crate::cores::{self, FaultCores};
use crate::exceptions::ExceptionTrap;
use crate::link::{EMULATES_INSTEAD, GpuLink};
use crate::recorder::Recording;
use crate::{driver, joining};
use backend::{CudaEvent, HookContext};
use debugger_api::Unavailable;
use shim::recorder::cores::WITHOUT_AGENT;
use shim::recorder::exceptions::Policy;
use std::time::Duration;
use target::{DeviceObstacle, ExceptionKind, LendingTerms, Result, Tid};

/// A driver that is busy may refuse a debugger, and each refusal holds the program up.
const MAX_JOIN_ATTEMPTS: u32 = 3;
/// How long a running GPU gets to make room for a launch that waits, and a halted one.
const RUNNING_PATIENCE: Duration = Duration::from_secs(1);
const HALTED_PATIENCE: Duration = Duration::from_millis(50);

/// What keeps the driver's agent from serving a debugger, and from writing cores.
#[derive(Clone)]
pub enum Bar {
    /// See [`crate::profiler`].
    Profiler,
    Driver(Unavailable),
}

/// A driver that has been told to write a core at a fault.
pub struct LateJoin {
    /// A join ends the cores, but the driver keeps the name of our file.
    pub cores: FaultCores,
    trap: ExceptionTrap,
    /// What the trap does while the GPU is left alone.
    policy: Policy,
    /// Set if the GPU is to be joined at a fault.
    pub absence: Option<Absence>,
    failed_joins: u32,
    /// There is a [`Bar`].
    is_barred: bool,
    /// A context that the driver's agent knows has ended unseen by it, so a join would crash.
    is_agent_stale: bool,
}

/// A [`LateJoin`] with what it works on.
pub struct Joiner<'a, 'b> {
    pub late: &'a mut LateJoin,
    pub link: &'a mut GpuLink,
    pub recording: &'a mut Recording,
    pub context: &'a mut HookContext<'b>,
}

impl LateJoin {
    /// For a thread that has just initialised the driver. `None` if cores cannot be had.
    pub fn prepare(context: &mut HookContext, recording: &Recording, tid: Tid) -> Option<Self> {
        let cores = FaultCores::enable(context, recording, tid)?;
        let (policy, absence) = match context.interests.faults_as_cores {
            true => (Policy::Delay, None),
            false => (Policy::Ask, Some(Absence::default())),
        };
        Some(Self {
            cores,
            trap: ExceptionTrap::set(context, recording, policy)?,
            policy,
            absence,
            failed_joins: 0,
            is_barred: false,
            is_agent_stale: false,
        })
    }

    /// The program is about to go on. Says whether the engine has to forget a core or the GPU.
    pub fn loses_devices(&mut self, context: &HookContext) -> Result<bool> {
        let has_shown_core = self.cores.put_away();
        if has_shown_core {
            self.trap.release_calls(context)?;
        }
        let is_leaving = |absence: &Absence| absence.departure.is_some();
        Ok(has_shown_core || self.absence.as_ref().is_some_and(is_leaving))
    }
}

impl Joiner<'_, '_> {
    /// The driver lets nobody join once it has begun on a core.
    fn can_join(&self) -> bool {
        let LateJoin { cores, trap, .. } = &self.late;
        !self.link.is_connected()
            && !self.late.is_barred
            && !self.late.is_agent_stale
            && !cores.has_faulted()
            && !trap.has_sprung(self.context)
    }

    /// See [`joining::has_full_queue`]. If it is not full, the join has to follow at once.
    fn has_full_queue(&mut self, standing: Option<Tid>, patience: Duration) -> Result<bool> {
        self.late.trap.follow(self.context, Policy::Withhold)?;
        let backlog = self.recording.backlog(self.context);
        let is_full = joining::has_full_queue(self.context, backlog, standing, patience);
        if is_full != Ok(false) {
            self.late.trap.follow(self.context, self.late.policy)?;
        }
        is_full
    }

    /// If the join succeeds, `then` is done before any CUDA call returns.
    fn join_and(
        &mut self,
        standing: Option<Tid>,
        then: impl FnOnce(&mut Self, SharedGpu) -> Result<()>,
    ) -> Result<()> {
        let trap = self.late.trap;
        trap.follow(self.context, Policy::Withhold)?;
        trap.release_calls(self.context)?;
        let joined = match self.late.cores.are_programs_own() {
            true => self.link.join(self.context, standing),
            false => cores::quietly(self.context, |context| self.link.join(context, standing)),
        };
        let Some(gpu) = self.link.gpu() else {
            self.late.absence = None;
            return joined.and(trap.follow(self.context, Policy::Pass));
        };
        then(self, gpu)
            .and(trap.forget_withheld(self.context))
            .and(trap.follow(self.context, Policy::Pass))
    }

    fn note_use(&mut self) {
        let absence = self.late.absence.get_or_insert_default();
        absence.launches_at_use = self.recording.launch_count();
        absence.departure = None;
    }

    pub fn note_unseen_code(&mut self, is_unseen: bool) {
        if let Some(absence) = &mut self.late.absence {
            absence.has_unseen_code |= is_unseen;
        }
    }

    /// A kernel is about to be launched in this context.
    pub fn note_context(&mut self, handle: u64) {
        match &mut self.late.absence {
            Some(absence) if self.link.has_connected => {
                absence.has_unwatched_context |= !absence.watched_contexts.contains(&handle)
            }
            Some(absence) => _ = absence.watched_contexts.insert(handle),
            None => {}
        }
    }

    /// For a thread that stands in the recorder before a launch.
    pub fn before_launch(&mut self, tid: Tid) -> Result<()> {
        let is_impossible = |it: &Absence| it.is_impossible(self.context, self.late.trap);
        match self.late.absence.as_ref().is_some_and(is_impossible) && self.can_join() {
            true => self.join_and(Some(tid), |_, _| Ok(())),
            false => Ok(()),
        }
    }

    /// For a thread that is at the start of a call that may end a context. Once the driver's agent
    /// has seen a context, it has to see its end too.
    pub fn before_context_ends(&mut self, tid: Tid) -> Result<()> {
        let is_away = self.link.has_connected && !self.link.is_connected();
        if is_away
            && self.late.absence.is_some()
            && self.can_join()
            && !driver::is_inside(self.context, tid, "exit")
            && !self.has_full_queue(Some(tid), RUNNING_PATIENCE)?
        {
            self.note_use();
            self.join_and(Some(tid), |_, _| Ok(()))?;
        }
        // The next context may get the same handle.
        if let Some(absence) = &mut self.late.absence {
            absence.watched_contexts.clear();
        }
        if is_away && !self.link.is_connected() {
            (self.late.is_agent_stale, self.late.absence) = (true, None);
            self.late.trap.follow(self.context, Policy::Pass)?;
        }
        self.late.cores.forget_fault(self.context, self.recording)
    }

    /// See [`backend::CudaProcess::connect_for_stop`].
    pub fn at_stop(&mut self, standing: Option<Tid>) -> Result<()> {
        if self.late.absence.is_none() {
            return Ok(());
        }
        self.note_use();
        if !self.can_join() {
            return Ok(());
        }
        let obstacle = if standing.is_some_and(|tid| joining::is_in_the_way(self.context, tid)) {
            "the thread is inside the driver or the allocator"
        } else if self.has_full_queue(standing, RUNNING_PATIENCE)? {
            "a launch waits for room in its queue"
        } else {
            return self.join_and(standing, |_, _| Ok(()));
        };
        self.context.warn(format!(
            "The GPU cannot be debugged at this stop, since {obstacle}. \"set cuda connect_early \
             on\" before \"run\" avoids that."
        ));
        Ok(())
    }

    /// The recorder has kept so many events from the driver.
    pub fn at_fault(&mut self, events: u64) -> Result<()> {
        if self.late.is_barred {
            // The fault is shown once a call fails with its error.
            self.late.trap.release_calls(self.context)?;
            return (self.late.cores).set_expected(self.context, self.recording, true);
        }
        let late = &self.late;
        if late.absence.is_none() || self.link.is_connected() || late.cores.has_faulted() {
            return Ok(());
        }
        if self.has_full_queue(None, HALTED_PATIENCE)? {
            return self.do_without_joining();
        }
        let earlier = self.context.events.len();
        self.join_and(None, |this, gpu| {
            let has_exception = (gpu.borrow().warps()?.iter()).any(|it| it.exception.is_some());
            // Every fault has given at least two, and a mere suspension gives one.
            if !has_exception && events < 2 {
                return Ok(());
            }
            this.context.host.stop_all()?;
            if has_exception {
                this.context.report(CudaEvent::Faulted);
                return Ok(());
            }
            this.context.events.truncate(earlier);
            this.leave(None, joining::terms(this.context, false))?;
            (this.late.cores).show_lost_store(this.context, this.recording)
        })
    }

    /// Gives up joining, unless that has been done. It is then a profiler that fails.
    pub fn stay_away(&mut self, bar: &Bar) -> Result<()> {
        let is_free = !self.link.is_connected() && !self.late.is_barred;
        let Some(driver) = driver::object(self.context).filter(|_| is_free) else {
            return Ok(());
        };
        self.late.is_barred = true;
        self.late.absence = None;
        self.link.obstacle = Some(DeviceObstacle::Refused);
        let pid = self.context.pid;
        let cause = match bar {
            Bar::Profiler => format!(
                "Process {pid} has started a profiler, beside which its GPU cannot be debugged."
            ),
            Bar::Driver(cause) => format!("The GPU cannot be debugged, since {cause}."),
        };
        self.context.warn(format!(
            "{cause} {EMULATES_INSTEAD} A fault will be reported with no device state."
        ));
        driver::replace_imports(self.context, driver, &[WITHOUT_AGENT])?;
        self.late.trap.follow(self.context, Policy::AlwaysAsk)
    }

    /// For a fault behind a full queue.
    fn do_without_joining(&mut self) -> Result<()> {
        if self.late.policy == Policy::AlwaysAsk {
            self.context.host.stop_all()?;
            return (self.late.cores).show_unread_fault(self.context, self.recording);
        }
        self.context.warn(
            "A launch waits for room in the GPU's queue, so this fault comes as a core file, \
             without global memory. \"set cuda connect_early on\" avoids that.",
        );
        Ok(())
    }

    /// Gives up cores for a connection if the record shows a stall. The GPU is left again as soon
    /// as that is over or proves harmless, since the Debugger API loses some faults.
    pub fn if_stalled(&mut self, patience: Duration) -> Result<()> {
        (self.link.obstacle).take_if(|it| *it == DeviceObstacle::FullQueue);
        let has_stalled = self.recording.has_stalled(self.context, patience);
        if has_stalled && self.can_join() && self.late.failed_joins < MAX_JOIN_ATTEMPTS {
            self.join_at_stall()?;
        }
        let Some(gpu) = self.link.gpu().filter(|_| !patience.is_zero()) else {
            return Ok(());
        };
        let is_idle = gpu.borrow().warps()?.is_empty();
        if is_idle {
            self.recording.note_idle_gpu();
        }
        if is_idle || !has_stalled {
            self.plan_departure(None);
        }
        Ok(())
    }

    fn join_at_stall(&mut self) -> Result<()> {
        if self.has_full_queue(None, RUNNING_PATIENCE)? {
            self.link.obstacle = Some(DeviceObstacle::FullQueue);
            return Ok(());
        }
        self.late.failed_joins += 1;
        self.join_and(None, |this, _| {
            this.late.failed_joins = 0;
            this.note_use();
            Ok(())
        })
    }

    /// For a thread that stands in the recorder. If nothing has needed the GPU for long,
    /// [`Self::release`] is to leave it alone again.
    pub fn consider_leaving(&mut self, tid: Tid) {
        if let Some(absence) = self
            .late
            .absence
            .as_ref()
            .filter(|_| self.link.is_connected())
        {
            self.recording.drain(self.context);
            if absence.is_due(self.recording.launch_count()) {
                self.plan_departure(Some(tid));
            }
        }
    }

    fn plan_departure(&mut self, standing: Option<Tid>) {
        let absence = self.late.absence.as_mut();
        if let Some(absence) = absence.filter(|it| !it.is_impossible(self.context, self.late.trap))
        {
            absence.departure = Some(standing);
        }
    }

    /// Answers [`CudaEvent::DevicesLost`]. Returns an exception that came as the GPU was left.
    pub fn release(&mut self) -> Result<Option<ExceptionKind>> {
        let Some(mut absence) = self.late.absence.take_if(|it| it.departure.is_some()) else {
            return self.leave(None, LendingTerms::default()).map(|_| None);
        };
        self.context.report(CudaEvent::HooksChanged);
        let standing = absence.departure.take().flatten();
        let exception = self.leave(standing, joining::terms(self.context, standing.is_some()))?;
        if exception.is_none() {
            self.late.policy = Policy::AlwaysAsk;
            self.late.trap.follow(self.context, self.late.policy)?;
            self.late.absence = Some(absence);
        }
        Ok(exception)
    }

    /// Does [`GpuLink::leave`] for good.
    pub fn leave(
        &mut self,
        caller: Option<Tid>,
        terms: LendingTerms,
    ) -> Result<Option<ExceptionKind>> {
        if self.link.is_connected() {
            self.late.absence = None;
        }
        let exception = self.link.leave(self.context, caller, terms)?;
        if exception.is_some() {
            self.late.trap.follow(self.context, Policy::Announce)?;
        }
        Ok(exception)
    }
}
