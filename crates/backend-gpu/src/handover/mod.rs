//! Running some of a GPU program's launches on the emulator: the debugger's side of
//! [`shim::recorder::handover`].
//!
//! The GPU's memory is only read until such a launch has ended. So whatever goes wrong before then,
//! the GPU can still run it.

mod arrays;
mod attributes;
mod capturing;
mod courier;
mod graphs;
mod images;
mod job;
mod memory;
mod notices;
mod offers;
mod original;
mod selection;
mod stage;

pub use images::{CodeImages, PendingCode};
pub use selection::Selection;

use crate::recorder::Recording;
use backend::{CallEvent, ContextFinder, CudaEvent, HookContext};
use capture::{ContextRequests, Saver};
use courier::Courier;
use emulator::Emulator;
use graphs::Plan;
use job::{Job, Leftovers, Report, Task};
use notices::Notices;
use shim::recorder::handover::{FUNCTIONS, Verdict};
use stage::{Outcome, Refusal, Setting, Stage};
use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::thread::JoinHandle;
use target::{Error, LaunchId, Origin, Result, Tid};

/// What is known of one instance of a graph.
enum GraphState {
    /// No kernel in it is to be emulated.
    ForGpu,
    Planned(Plan),
}

/// An offer that has been taken, until its launch is handed back.
struct Accepted {
    /// `None` once the job has begun.
    task: Option<Task>,
    /// That of the kernel, or of the graph's instance.
    handle: u64,
    context: u64,
    origin: Option<Origin>,
    is_graph: bool,
}

/// The handovers of one process.
pub struct Handovers {
    waker: Waker,
    pub images: CodeImages,
    courier: Option<Arc<Courier>>,
    context_requests: Option<ContextRequests>,
    /// `None` before the first job, and while one has it.
    stage: Option<Stage>,
    /// The stage's emulator, with its ordinal.
    stand_in: Option<(u32, Emulator)>,
    running: Option<JoinHandle<(Stage, Report)>>,
    accepted: HashMap<Tid, Accepted>,
    /// The handles of the kernels that can never be emulated.
    refused: HashSet<u64>,
    /// By the instance, for the present selection.
    graphs: HashMap<u64, GraphState>,
    pub selection: Selection,
    leftovers: Leftovers,
    has_context_ended: bool,
    notices: Notices,
}

impl Drop for Handovers {
    fn drop(&mut self) {
        self.courier.iter().for_each(|courier| courier.close());
    }
}

impl Handovers {
    pub fn new(waker: Waker) -> Self {
        Self {
            waker,
            images: CodeImages::default(),
            courier: None,
            context_requests: None,
            stage: None,
            stand_in: None,
            running: None,
            accepted: HashMap::new(),
            refused: HashSet::new(),
            graphs: HashMap::new(),
            selection: Selection::default(),
            leftovers: Leftovers::default(),
            has_context_ended: false,
            notices: Notices::default(),
        }
    }

    /// Whether a launch is with the emulator, or on its way there or back.
    pub fn is_busy(&self) -> bool {
        self.running.is_some()
    }

    /// Whether the emulator may need the GPU's memory.
    pub fn borrows_memory(&self) -> bool {
        self.is_busy() && (self.courier.as_ref()).is_some_and(|it| !it.awaits_gpu.load(Relaxed))
    }

    /// Code may be unloaded, so that its handles get other meanings.
    pub fn forget_handles(&mut self, ends_context: bool) {
        self.refused.clear();
        if ends_context {
            self.has_context_ended = true;
            self.graphs.clear();
            self.leftovers = Leftovers::default();
        }
    }

    /// Tells the recorder of a selection that has changed.
    pub fn select(
        &mut self,
        context: &mut HookContext,
        recording: &mut Recording,
        can_debug: bool,
    ) -> Result<()> {
        let globs = context.interests.emulated_kernels;
        let has_all = !can_debug && context.interests.device_breakpoints;
        let captured = context.interests.captures.map_or(&[][..], |it| it.globs());
        let old = &self.selection;
        if (&old.globs[..], old.has_all, &old.captured[..]) == (globs, has_all, captured)
            || !recording.has_launches()
        {
            return Ok(());
        }
        self.selection = Selection {
            globs: globs.into(),
            has_all,
            captured: captured.into(),
        };
        for instance in Vec::from_iter(self.graphs.keys().copied()) {
            self.forget_graph(instance);
        }
        if self.courier.is_none() {
            let courier = Courier::new(context)?;
            let functions = FUNCTIONS.iter().map(|symbol| courier.function(symbol));
            let functions = functions.collect::<Result<Vec<_>>>()?;
            recording.prepare_handovers(context, &functions, &courier.path())?;
            self.courier = Some(courier.into());
        }
        recording.offer_launches(context, self.selection.clone())
    }

    fn forget_graph(&mut self, instance: u64) {
        if let Some(GraphState::Planned(plan)) = self.graphs.remove(&instance) {
            self.leftovers.plans.push(plan);
        }
    }

    /// See [`Notices::tell`].
    fn tell(&mut self, context: &mut HookContext, outcome: &Outcome) -> bool {
        (self.notices).tell(context, outcome, self.selection.asks_for(&outcome.symbol))
    }

    fn note_match(&mut self, symbol: &str) {
        self.notices
            .matched
            .extend(self.selection.fitting(symbol).cloned());
    }

    /// Makes the emulator a device of the process, and gives its stage.
    fn add_stand_in(
        &mut self,
        context: &mut HookContext,
        courier: Arc<Courier>,
        ordinal: u32,
    ) -> Stage {
        let emulator = Emulator::with_ordinal(ordinal);
        self.stand_in = Some((ordinal, emulator.clone()));
        let device = Rc::new(RefCell::new(emulator.debugger(self.waker.clone())));
        context.report(CudaEvent::StandInAdded { ordinal, device });
        let plan = context.interests.captures.cloned();
        let (saver, requests) = plan.map(|it| Saver::new(it, self.waker.clone())).unzip();
        self.context_requests = requests;
        Stage::new(emulator, courier, self.images.clone(), context.pid, saver)
    }

    /// The thread's stream has come to its launch. The process has `gpu_count` GPUs.
    pub fn begin(
        &mut self,
        context: &mut HookContext,
        recording: &mut Recording,
        tid: Tid,
        gpu_count: u32,
    ) -> Result<()> {
        let (Some(accepted), Some(courier)) = (self.accepted.get_mut(&tid), self.courier.clone())
        else {
            return Ok(());
        };
        let Some(task) = accepted.task.take() else {
            return Ok(());
        };
        // A GPU's own grids count up from 0.
        let origin = Origin::MAX - accepted.origin.unwrap_or(0);
        recording.report(context);
        if matches!(task, Task::Kernel(..) | Task::Capture(..)) && accepted.origin.is_some() {
            context.report(CallEvent::Announced { tid, grid: origin });
        }
        let setting = Setting {
            context: accepted.context,
            origin,
            sub_allocations: recording.sub_allocations(),
        };
        let mut stage = match self.stage.take() {
            Some(stage) => stage,
            None => self.add_stand_in(context, courier.clone(), gpu_count),
        };
        stage.program.note_caller(tid);
        if std::mem::take(&mut self.has_context_ended) {
            stage.forget_contexts();
        }
        let job = Job {
            task,
            setting,
            leftovers: std::mem::take(&mut self.leftovers),
        };
        courier.pass(Verdict::Pending);
        let work = move || {
            let report = job.run(&mut stage);
            (stage, report)
        };
        let started = std::thread::Builder::new()
            .name("handover".into())
            .spawn(work);
        self.running = Some(started.map_err(|error| {
            courier.pass(Verdict::RunOnGpu);
            Error::Failed(format!("Cannot start the emulator: {error}."))
        })?);
        Ok(())
    }

    /// The thread has its verdict. Says whether breakpoints may need the GPU's debugger.
    pub fn end(&mut self, context: &mut HookContext, tid: Tid) -> bool {
        let accepted = self.accepted.remove(&tid).filter(|it| it.task.is_none());
        let Some((accepted, Ok((stage, report)))) =
            accepted.and_then(|it| Some((it, self.running.take()?.join())))
        else {
            return false;
        };
        self.stage = Some(stage);
        let mut needs_debugger = report
            .other_kernels
            .iter()
            .any(|it| self.images.may_be_unseen(it));
        for outcome in &report.outcomes {
            // A lone kernel's match was noted at its offer.
            if accepted.is_graph {
                self.note_match(&outcome.symbol);
            }
            needs_debugger |= self.tell(context, outcome);
            if let (Err(Refusal::Always(_)), false) = (&outcome.ran, accepted.is_graph) {
                self.refused.insert(accepted.handle);
            }
        }
        match (&report.failure, &report.plan) {
            (Some(error), Some(_)) => {
                context.warn(format!("A graph has not run to its end. {error}"))
            }
            (Some(error), None) => {
                self.notices.tell_of_graph(context, &error.to_string());
                needs_debugger = true;
            }
            (None, plan) => plan
                .iter()
                .flat_map(Plan::emulated_kernels)
                .for_each(|it| self.note_match(it)),
        }
        if accepted.is_graph {
            let state = report.plan.map_or(GraphState::ForGpu, GraphState::Planned);
            self.graphs.insert(accepted.handle, state);
        }
        needs_debugger
    }

    /// Passes on what a job asks of the engine.
    pub fn poll(&self, context: &mut HookContext) {
        self.context_requests
            .iter()
            .for_each(|it| it.report(context));
    }

    /// Saves a launch that is suspended on the emulator.
    pub fn capture(
        &self,
        launch: LaunchId,
        find: ContextFinder,
        path: &Path,
    ) -> Result<Vec<String>> {
        match &self.stand_in {
            Some((ordinal, emulator)) if *ordinal == launch.device => {
                capture::save_running(emulator, launch.grid, find, path)
            }
            _ => Err(backend::not_emulated()),
        }
    }

    /// The process is over.
    pub fn close(&self, context: &mut HookContext) {
        self.notices.tell_of_unmatched(context);
    }
}
