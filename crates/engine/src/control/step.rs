//! Steps by line, instruction and frame, for host and device threads alike: each is a series of
//! [`Motion`]s.

use super::host_motion::HostMotion;
use crate::breakpoints::Resolver;
use crate::code::break_address;
use crate::event::{Events, PendingStop, SkippedInlines};
use crate::inferior::is_system;
use crate::stacks::{Activation, is_compiler_helper, no_stack};
use crate::{
    Action, Code, Evaluator, Focus, Frame, Result, ReturnPoint, SiteKind, Spec, Stacks, StopReason,
    refuse,
};
use debuginfo::{Function, Image, Line, LineRow, Scope, Type, View};
use std::ops::Range;
use target::Motion;

pub struct Step {
    pub thread: Focus,
    /// The one in progress.
    pub motion: Motion,
    /// How a host thread is making that motion.
    pub host: Option<HostMotion>,
    goal: StepGoal,
    /// The frame that it began in.
    origin: FrameId,
    has_moved: bool,
}

/// How an [`Action`] is carried out.
pub enum Plan {
    Step(Box<Step>),
    Continue,
    /// The location is on the other side, host or device, so it takes a breakpoint.
    RunTo(Spec),
}

pub enum Progress {
    /// The thread is to make [`Step::motion`] from here.
    Moves(StepPosition),
    Ends(PendingStop),
}

enum StepGoal {
    Instruction {
        over_calls: bool,
    },
    Line(LineGoal),
    /// Through a callee's prologue.
    Body {
        address: u64,
        depth: usize,
    },
    /// Out of the inlined function that has these ranges in the call at `depth`.
    LeaveInlined {
        ranges: Vec<Range<u64>>,
        depth: usize,
    },
    Return {
        depth: usize,
        /// `None` if nothing is returned, and an error if where it is returned is unknown.
        result: Option<Result<Type>>,
        point: Option<ReturnPoint>,
    },
    Reach {
        addresses: Vec<u64>,
        depth: usize,
        in_callees: bool,
    },
}

struct LineGoal {
    frame: FrameId,
    line: Option<Line>,
    over_calls: bool,
    /// Code that counts as part of the line, so that `until` passes jumps back into it.
    passed: Option<Range<u64>>,
}

/// Tells frames apart while a thread moves.
#[derive(Clone, PartialEq, Eq)]
struct FrameId {
    depth: usize,
    /// The entry of the real function, then those of the inlined calls in it, inwards.
    functions: Vec<u64>,
}

/// Where a thread is.
pub struct StepPosition {
    pub pc: u64,
    pub depth: usize,
    pub image: Option<Image>,
    /// Outermost first.
    scopes: Vec<Scope>,
    row: Option<LineRow>,
}

impl StepPosition {
    fn of(activation: &Activation, view: View) -> Self {
        let image = activation.image.clone();
        let mut scopes = image.as_ref().map_or(Vec::new(), |image| {
            image.scopes_at(activation.code_address, view)
        });
        scopes.reverse();
        let row = image
            .as_ref()
            .and_then(|image| image.line_at(activation.code_address, view));
        Self {
            pc: activation.pc,
            depth: activation.depth,
            image,
            scopes,
            row,
        }
    }

    /// The frame that is left when the `skipped` innermost inlined calls are not counted.
    fn frame(&self, skipped: usize) -> FrameId {
        let entered = &self.scopes[..self.scopes.len().saturating_sub(skipped)];
        FrameId {
            depth: self.depth,
            functions: entered.iter().map(|scope| scope.function.entry).collect(),
        }
    }

    fn this_instruction(&self) -> Range<u64> {
        self.pc..self.pc + 1
    }
}

enum Next {
    Move(Motion),
    /// With the number of inlined calls that begin here and are not entered.
    Stop(usize),
}

fn leave(range: Range<u64>, over_calls: bool) -> Next {
    Next::Move(Motion::Leave {
        ranges: vec![range],
        over_calls,
    })
}

impl Step {
    /// `frame` is the selected one.
    pub fn plan(action: Action, frame: Frame, stacks: Stacks) -> Result<Plan> {
        let thread = frame.thread();
        // A step into calls starts from the innermost frame; the others respect the selected one.
        let frame = match action {
            Action::Step { over_calls: false } | Action::Instruction { .. } => {
                stacks.frame(thread, 0)?
            }
            Action::Finish if !frame.is_live() => {
                refuse!("\"finish\" needs a native frame that is still running.")
            }
            _ if !frame.is_live() => stacks.frame(thread, 0)?,
            _ => frame,
        };
        let start = StepPosition::of(&frame.activation, stacks.settings.view);
        let origin = start.frame(frame.scope);
        let line_goal = |over_calls, passed| {
            StepGoal::Line(LineGoal {
                frame: origin.clone(),
                line: frame.line.clone(),
                over_calls,
                passed,
            })
        };
        let goal = match action {
            Action::Continue => return Ok(Plan::Continue),
            Action::Instruction { over_calls } => StepGoal::Instruction { over_calls },
            Action::Step { over_calls } => line_goal(over_calls, None),
            Action::Until => line_goal(
                true,
                frame
                    .function
                    .as_ref()
                    .zip(start.row.as_ref())
                    .map(|(function, row)| function.entry..row.range.end),
            ),
            Action::Finish => finish_goal(&frame, stacks)?,
            Action::Reach { spec, in_callees } => {
                match reach_goal(&frame, &spec, in_callees, stacks)? {
                    Some(goal) => goal,
                    None => return Ok(Plan::RunTo(spec)),
                }
            }
        };
        Ok(Plan::Step(Box::new(Self {
            thread,
            motion: Motion::Instruction,
            host: None,
            goal,
            origin,
            has_moved: false,
        })))
    }

    /// The frame being finished has been thrown or jumped out of, so it returns nothing.
    pub fn forgo_result(&mut self) {
        if let StepGoal::Return { result, .. } = &mut self.goal {
            *result = None;
        }
    }

    /// What the frame being finished has returned, if `stop` is where it has just done so.
    pub fn result_at(
        &self,
        stop: &PendingStop,
        evaluator: Evaluator,
        events: &mut Events,
    ) -> Option<expr::Value> {
        let StepGoal::Return {
            result: Some(result),
            point,
            ..
        } = &self.goal
        else {
            return None;
        };
        let has_returned = matches!(stop.reason, StopReason::Finished)
            || point
                .as_ref()?
                .is_reached_in(&evaluator.context_of_thread(stop.thread).ok()?);
        let ty = has_returned.then(|| result.clone())?;
        ty.and_then(|ty| evaluator.return_value(self.thread, &ty))
            .inspect_err(|error| {
                events.warn(format!("The value returned cannot be shown. {error}"))
            })
            .ok()
    }

    /// Decides what comes next: at the start, after a motion, or after a breakpoint that does not
    /// stop has cut one short.
    pub fn advance(&mut self, evaluator: Evaluator) -> Result<Progress> {
        let stacks = evaluator.stacks;
        let here = StepPosition::of(
            &stacks
                .activations(self.thread)?
                .next()
                .ok_or_else(no_stack)?,
            stacks.settings.view,
        );
        let is_first = !std::mem::replace(&mut self.has_moved, true);
        let count = match self.decide(&here, is_first, stacks.code(self.thread.process())) {
            Next::Move(motion) => {
                self.motion = motion;
                return Ok(Progress::Moves(here));
            }
            Next::Stop(count) => count,
        };
        let reason = match &self.goal {
            StepGoal::Return { .. } | StepGoal::LeaveInlined { .. } => StopReason::Finished,
            StepGoal::Reach { .. } => StopReason::Arrived,
            _ => StopReason::Stepped {
                in_new_frame: here.frame(count) != self.origin,
            },
        };
        Ok(Progress::Ends(PendingStop {
            thread: self.thread,
            reason,
            skipped_inlines: Some(SkippedInlines { pc: here.pc, count }),
        }))
    }

    fn decide(&mut self, here: &StepPosition, is_first: bool, code: Code) -> Next {
        let return_to = |depth| Next::Move(Motion::Return { depth });
        match &mut self.goal {
            StepGoal::Instruction { over_calls: true } if is_first => {
                leave(here.this_instruction(), true)
            }
            StepGoal::Instruction { over_calls: true } if here.depth > self.origin.depth => {
                return_to(self.origin.depth)
            }
            StepGoal::Instruction { .. } if is_first => Next::Move(Motion::Instruction),
            StepGoal::Instruction { .. } => Next::Stop(0),
            StepGoal::Body { address, depth } if here.pc != *address && here.depth >= *depth => {
                Next::Move(Motion::Reach {
                    addresses: vec![*address],
                    depth: *depth,
                })
            }
            StepGoal::Body { .. } => Next::Stop(calls_beginning_at(here)),
            StepGoal::LeaveInlined { depth, .. } | StepGoal::Return { depth, .. }
                if here.depth > *depth =>
            {
                return_to(*depth)
            }
            StepGoal::LeaveInlined { ranges, depth }
                if here.depth == *depth && ranges.iter().any(|range| range.contains(&here.pc)) =>
            {
                Next::Move(Motion::Leave {
                    ranges: ranges.clone(),
                    over_calls: true,
                })
            }
            StepGoal::LeaveInlined { .. } | StepGoal::Return { .. } => {
                Next::Stop(calls_beginning_at(here))
            }
            StepGoal::Reach {
                addresses,
                depth,
                in_callees,
            } => {
                let has_arrived =
                    addresses.contains(&here.pc) && (*in_callees || here.depth <= *depth);
                if !is_first && has_arrived || here.depth < *depth {
                    return Next::Stop(0);
                }
                Next::Move(Motion::Reach {
                    addresses: addresses.clone(),
                    depth: *depth,
                })
            }
            StepGoal::Line(goal) => match callee_to_enter(code, goal, here, is_first) {
                Some(address) => {
                    self.goal = StepGoal::Body {
                        address,
                        depth: here.depth,
                    };
                    self.decide(here, false, code)
                }
                None => decide_line(code, goal, here, is_first),
            },
        }
    }
}

fn finish_goal(frame: &Frame, stacks: Stacks) -> Result<StepGoal> {
    if frame.is_kernel() || stacks.frames(frame.thread(), frame.level + 2)?.len() < frame.level + 2
    {
        refuse!("\"finish\" not meaningful in the outermost frame.");
    }
    let depth = frame.activation.depth;
    Ok(match &frame.function {
        Some(function) if function.is_inlined => StepGoal::LeaveInlined {
            ranges: function.ranges.clone(),
            depth,
        },
        _ => StepGoal::Return {
            depth: depth - 1,
            result: frame.result_type(),
            point: stacks.return_point(frame).ok(),
        },
    })
}

fn reach_goal(
    frame: &Frame,
    spec: &Spec,
    in_callees: bool,
    stacks: Stacks,
) -> Result<Option<StepGoal>> {
    let sites = Resolver {
        code: stacks.code(frame.thread().process()),
        sources: stacks.sources,
    }
    .sites_of(spec);
    if sites.is_empty() {
        refuse!("No code is at {spec}.");
    }
    let own = if frame.thread().device_thread().is_some() {
        SiteKind::Device
    } else {
        SiteKind::Host
    };
    let addresses: Vec<_> = sites
        .iter()
        .filter(|site| site.kind == own)
        .map(|site| site.address)
        .collect();
    Ok((!addresses.is_empty()).then_some(StepGoal::Reach {
        addresses,
        depth: frame.activation.depth,
        in_callees,
    }))
}

/// Where to stop in a function that a step into calls has just entered, if it has source to
/// show.
fn callee_to_enter(
    code: Code,
    goal: &LineGoal,
    here: &StepPosition,
    is_first: bool,
) -> Option<u64> {
    let function = &here.scopes.first()?.function;
    let is_tail_call = here.depth == goal.frame.depth
        && goal.frame.functions.first() != Some(&function.entry)
        && here.pc == function.entry;
    if goal.over_calls || is_first || !(here.depth > goal.frame.depth || is_tail_call) {
        return None;
    }
    let entry_of = |image: &Image, function: &Function| {
        let address = break_address(image, function, code.settings.view);
        let has_source = |row: LineRow| !is_compiler_helper(image, &row.line, code.settings.view);
        (!is_system(image)
            && !function.is_host_stub
            && !is_skipped(code, function)
            && image
                .line_at(address, code.settings.view)
                .is_some_and(has_source))
        .then_some(address)
    };
    let image = here.image.as_ref()?;
    let symbol = image
        .symbol_at(here.pc)
        .map(|symbol| symbol.name)
        .unwrap_or_default();
    let Some(imported) = symbol.strip_suffix("@plt") else {
        return entry_of(image, function);
    };
    let mut objects = code.objects().iter();
    let (image, symbol) =
        objects.find_map(|object| Some((&object.image, object.image.symbol(imported)?)))?;
    if is_system(image) {
        return None;
    }
    entry_of(
        image,
        &image
            .scopes_at(symbol.address, code.settings.view)
            .pop()?
            .function,
    )
}

fn calls_beginning_at(here: &StepPosition) -> usize {
    here.scopes
        .iter()
        .rev()
        .take_while(|scope| scope.function.is_inlined && scope.function.entry == here.pc)
        .count()
}

fn is_skipped(code: Code, function: &Function) -> bool {
    code.settings.skips.iter().any(|skip| skip.covers(function))
}

fn decide_line(code: Code, goal: &mut LineGoal, here: &StepPosition, is_first: bool) -> Next {
    let frame = here.frame(0);
    let in_other_function = frame.functions.first() != goal.frame.functions.first();
    let has_lines = here.row.is_some()
        || here
            .scopes
            .first()
            .is_some_and(|scope| scope.function.declared_at.is_some());
    if here.depth > goal.frame.depth {
        return Next::Move(Motion::Return {
            depth: goal.frame.depth,
        });
    }
    let is_tail_call = here.depth == goal.frame.depth
        && in_other_function
        && frame.functions.first() == Some(&here.pc);
    let is_passed = |callee: &Scope| goal.over_calls || is_skipped(code, &callee.function);
    if is_tail_call && here.scopes.first().is_some_and(is_passed)
        || !has_lines && here.depth == goal.frame.depth
    {
        return Next::Move(Motion::Return {
            depth: here.depth - 1,
        });
    }
    if !has_lines {
        return Next::Stop(0);
    }
    if here.depth < goal.frame.depth {
        // Back in the caller, the rest of the line that made the call is part of this step.
        let mid_line = here.row.as_ref().filter(|row| row.range.start != here.pc);
        *goal = LineGoal {
            frame: here.frame(calls_beginning_at(here)),
            line: mid_line.map(|row| row.line.clone()),
            passed: None,
            ..*goal
        };
    }
    if let Some(passed) = goal
        .passed
        .clone()
        .filter(|passed| passed.contains(&here.pc))
    {
        return leave(passed, true);
    }

    let shared = frame
        .functions
        .iter()
        .zip(&goal.frame.functions)
        .take_while(|(a, b)| a == b)
        .count()
        .max(1);
    if let Some(call) = here.scopes.get(shared) {
        let skipped = here.scopes.len() - shared;
        let is_this_line = shared == goal.frame.functions.len() && call.called_at == goal.line;
        let passes_over = goal.over_calls || is_skipped(code, &call.function);
        return match (is_this_line, passes_over) {
            (true, true) => Next::Move(Motion::Leave {
                ranges: covering(&call.function.ranges, here),
                over_calls: true,
            }),
            (true, false) if here.row.is_none() => leave(here.this_instruction(), false),
            (true, false) => Next::Stop(skipped - 1),
            (false, _) => Next::Stop(skipped),
        };
    }
    match &here.row {
        Some(row)
            if !is_first
                && row.is_statement
                && Some(&row.line) != goal.line.as_ref()
                && !resumes_line(goal, here, row) =>
        {
            Next::Stop(0)
        }
        Some(row) => leave(row.range.clone(), goal.over_calls),
        None => leave(here.this_instruction(), goal.over_calls),
    }
}

/// Whether the thread has come out of an inlined call into the middle of the line that made it.
fn resumes_line(goal: &mut LineGoal, here: &StepPosition, row: &LineRow) -> bool {
    let resumes = here.scopes.len() < goal.frame.functions.len() && row.range.start != here.pc;
    if resumes {
        (goal.frame, goal.line) = (here.frame(0), Some(row.line.clone()));
    }
    resumes
}

fn covering(ranges: &[Range<u64>], here: &StepPosition) -> Vec<Range<u64>> {
    ranges
        .iter()
        .cloned()
        .chain([here.this_instruction()])
        .collect()
}
