//! The work on one launch that has been handed over. It has a thread of its own, since the engine
//! has to serve the emulator and the driver meanwhile.

use super::capturing;
use super::graphs::{Plan, Survey};
use super::original::Original;
use super::selection::Selection;
use super::stage::{KernelCall, Outcome, Refusal, Setting, Stage};
use backend::CaptureTicket;
use shim::recorder::handover::Verdict;
use target::Result;

pub enum Task {
    Kernel(KernelCall, Original),
    /// Saves a launch, which the GPU runs.
    Capture(KernelCall, Original, CaptureTicket),
    /// Makes the plan for this clone of a graph.
    Survey(u64, Selection),
    Graph(Plan),
    /// Only destroys the [`Leftovers`], which may keep the program's user objects alive.
    Tidy,
}

/// What the driver still holds for graphs that have gone.
#[derive(Default)]
pub struct Leftovers {
    pub graphs: Vec<u64>,
    pub plans: Vec<Plan>,
}

pub struct Job {
    pub task: Task,
    pub setting: Setting,
    pub leftovers: Leftovers,
}

/// What a [`Job`] has come to.
#[derive(Default)]
pub struct Report {
    pub outcomes: Vec<Outcome>,
    /// The graph's, if it has a kernel to emulate.
    pub plan: Option<Plan>,
    /// See [`Survey::others`].
    pub other_kernels: Vec<String>,
    /// Why a graph cannot be looked into, or has not run to its end.
    pub failure: Option<target::Error>,
}

impl Job {
    /// Ends by letting the launching thread go on.
    pub fn run(self, stage: &mut Stage) -> Report {
        let Self {
            task,
            setting,
            leftovers,
        } = self;
        let stream = stage.enter(setting.context);
        _ = leftovers.destroy(stage);
        let mut report = Report::default();
        let verdict = match (task, stream) {
            (Task::Tidy, _) => Verdict::RunOnGpu,
            (Task::Kernel(call, original), stream) => {
                let mut output = Vec::new();
                let outcome = match rehearse(stage, &call, &original, stream) {
                    Ok(stream) => stage.emulate(&call, &setting, stream, &mut output),
                    Err(refusal) => Outcome::refused(call.symbol, refusal),
                };
                stage.courier.print(&output);
                let has_run = outcome.ran.is_ok();
                report.outcomes.push(outcome);
                if has_run {
                    Verdict::Done
                } else {
                    Verdict::RunOnGpu
                }
            }
            (Task::Capture(call, original, ticket), stream) => {
                let stream = rehearse(stage, &call, &original, stream);
                let saved = capturing::save(stage, ticket, &call, &setting, stream);
                let run = |stream| original.run(&stage.courier, &call, stream);
                match saved.and_then(|saved| Some((run(saved.stream)?, saved))) {
                    None => Verdict::RunOnGpu,
                    Some((has_ended_well, saved)) => {
                        if has_ended_well {
                            saved.add_results(stage);
                        }
                        Verdict::Done
                    }
                }
            }
            (Task::Survey(graph, selection), stream) => {
                match stream.and_then(|_| Plan::make(stage, graph, setting.context, &selection)) {
                    Ok((plan, Survey { refused, others })) => {
                        refused
                            .iter()
                            .for_each(|it| capturing::refuse_node(stage, it));
                        (report.plan, report.outcomes, report.other_kernels) =
                            (plan, refused, others)
                    }
                    Err(error) => report.failure = Some(error),
                }
                Verdict::OfferAgain
            }
            (Task::Graph(mut plan), Ok(stream)) => {
                report.failure = plan
                    .run(stage, &setting, stream, &mut report.outcomes)
                    .err();
                report.plan = Some(plan);
                Verdict::Done
            }
            (Task::Graph(_), Err(error)) => {
                report.failure = Some(error);
                Verdict::RunOnGpu
            }
        };
        stage.courier.pass(verdict);
        report
    }
}

/// Gives the stream back if the driver would take the launch.
fn rehearse(
    stage: &Stage,
    call: &KernelCall,
    original: &Original,
    stream: Result<u64>,
) -> Result<u64, Refusal> {
    let stream = stream?;
    original
        .rehearse(&stage.courier, call, stream)
        .map(|()| stream)
}

impl Leftovers {
    fn destroy(self, stage: &Stage) -> Result<()> {
        self.plans
            .into_iter()
            .try_for_each(|plan| plan.destroy(&stage.courier))?;
        let mut graphs = self.graphs.into_iter();
        graphs.try_for_each(|graph| stage.courier.turn(None)?.call("cuGraphDestroy", &[graph]))
    }
}
