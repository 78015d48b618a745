//! Requests about breakpoints.

use super::{Answer, DONE, Server, answer};
use crate::access::Access;
use crate::catalog::HeldNumber;
use engine::{Breakpoint, Engine, Spec, Trigger, refusal, refuse};
use serde::{Deserialize, Serialize};

/// The first of a breakpoint's commands, if its stops are not announced.
const SILENT: &str = "silent";

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BreakpointQuery {
    /// Runs the command that sets one, and answers with its number.
    Create {
        command: String,
        is_quiet: bool,
    },
    /// Sets one where a frame's call returns, which counts only for that call.
    CreateAtReturn {
        frame: HeldNumber,
        is_quiet: bool,
    },
    /// What the call that a finish breakpoint is being judged for has returned.
    Returned {
        number: u32,
    },
    Numbers {},
    /// Answers with nothing if it has been deleted.
    Describe {
        number: u32,
    },
    Change {
        number: u32,
        change: BreakpointChange,
    },
    Delete {
        number: u32,
    },
    /// It has a `stop` method from now on.
    Judge {
        number: u32,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BreakpointChange {
    Enabled(bool),
    Silent(bool),
    Condition(Option<String>),
    Commands(Option<String>),
    IgnoreCount(u64),
    HitCount(u64),
    Thread(Option<u32>),
}

#[derive(Serialize)]
struct BreakpointDescription<'a> {
    /// The end of the name of its `BP_` constant.
    kind: &'static str,
    location: Option<String>,
    expression: Option<&'a str>,
    enabled: bool,
    silent: bool,
    temporary: bool,
    pending: bool,
    condition: Option<&'a str>,
    commands: Option<String>,
    ignore_count: u64,
    hit_count: u64,
    thread: Option<u32>,
}

fn is_silent(breakpoint: &Breakpoint) -> bool {
    breakpoint.commands.first().is_some_and(|it| it == SILENT)
}

impl<'a> BreakpointDescription<'a> {
    fn of(breakpoint: &'a Breakpoint) -> Self {
        let request = &breakpoint.request;
        let (kind, expression) = match &request.spec {
            Spec::Event(Trigger::Watch { expression, access }) => {
                let kind = match access {
                    target::Access::Write => "HARDWARE_WATCHPOINT",
                    target::Access::Read => "READ_WATCHPOINT",
                    target::Access::Any => "ACCESS_WATCHPOINT",
                };
                (kind, Some(&**expression))
            }
            Spec::Event(_) => ("CATCHPOINT", None),
            _ => ("BREAKPOINT", None),
        };
        let has_location = !matches!(request.spec, Spec::Event(_));
        let commands = &breakpoint.commands;
        Self {
            kind,
            location: has_location.then(|| request.spec.to_string()),
            expression,
            enabled: breakpoint.is_enabled,
            silent: is_silent(breakpoint),
            temporary: request.is_temporary,
            pending: has_location && breakpoint.sites().is_empty(),
            condition: request.condition.as_deref(),
            commands: (!commands.is_empty()).then(|| commands.join("\n") + "\n"),
            ignore_count: breakpoint.ignore_count,
            hit_count: breakpoint.hit_count,
            thread: request.thread,
        }
    }
}

impl BreakpointChange {
    fn make(&self, number: u32, engine: &mut Engine) -> engine::Result<()> {
        if let Self::Condition(text) = self {
            return engine.set_condition(number, text.clone().filter(|text| !text.is_empty()));
        }
        engine.update_breakpoint(number, |breakpoint| match *self {
            Self::Enabled(is_enabled) => breakpoint.is_enabled = is_enabled,
            Self::Silent(true) if !is_silent(breakpoint) => {
                breakpoint.commands.insert(0, SILENT.into());
            }
            Self::Silent(false) if is_silent(breakpoint) => drop(breakpoint.commands.remove(0)),
            Self::Commands(ref text) => {
                let lines = text.iter().flat_map(|text| text.lines());
                breakpoint.commands = lines.map(String::from).collect();
            }
            Self::IgnoreCount(count) => breakpoint.ignore_count = count,
            Self::HitCount(count) => breakpoint.hit_count = count,
            Self::Thread(thread) => breakpoint.request.thread = thread,
            Self::Silent(_) | Self::Condition(_) => {}
        })
    }
}

fn numbers(engine: &Engine) -> Vec<u32> {
    let all = engine.breakpoints().all();
    all.iter().map(|breakpoint| breakpoint.number).collect()
}

impl Server<'_, '_> {
    fn create_breakpoint(&mut self, command: &str, is_quiet: bool) -> engine::Result<u32> {
        if command.contains('\n') {
            refuse!("A location has only one line.");
        }
        let session = self.access.session()?;
        let earlier = numbers(session.engine());
        session.run_commands(command, is_quiet)?;
        let new = numbers(session.engine()).pop();
        let new = new.filter(|number| !earlier.contains(number));
        new.ok_or_else(|| refusal!("No breakpoint has been set."))
    }

    pub(super) fn serve_breakpoint(&mut self, request: &BreakpointQuery) -> Answer {
        match request {
            BreakpointQuery::Create { command, is_quiet } => {
                answer(self.create_breakpoint(command, *is_quiet)?)
            }
            BreakpointQuery::CreateAtReturn { frame, is_quiet } => {
                let frame = self.frame(*frame)?;
                let point = self.access.evaluator().stacks().return_point(&frame)?;
                let command = format!("break *{:#x}", point.address);
                let number = self.create_breakpoint(&command, *is_quiet)?;
                let mut defined = self.interpreter.defined.borrow_mut();
                defined.finishing.insert(number, point);
                defined.judged.insert(number);
                answer(number)
            }
            BreakpointQuery::Returned { number } => {
                let point = self
                    .interpreter
                    .defined
                    .borrow()
                    .finishing
                    .get(number)
                    .cloned();
                self.in_context(|context| {
                    let value = point.and_then(|point| point.value(context));
                    answer(value.map(|value| self.export(&value, context)))
                })
            }
            BreakpointQuery::Numbers {} => answer(numbers(self.access.session()?.engine())),
            BreakpointQuery::Describe { number } => {
                if let Access::Frame(frame) = &*self.access
                    && let Some(judged) = frame.judged.filter(|it| it.number == *number)
                {
                    return answer(BreakpointDescription::of(judged));
                }
                let breakpoint = self.access.session()?.engine().breakpoints().get(*number);
                answer(breakpoint.ok().map(BreakpointDescription::of))
            }
            BreakpointQuery::Change { number, change } => {
                change.make(*number, self.access.session()?.engine_mut())?;
                DONE
            }
            BreakpointQuery::Delete { number } => {
                let engine = self.access.session()?.engine_mut();
                engine.delete_breakpoint(*number)?;
                self.interpreter
                    .defined
                    .borrow_mut()
                    .finishing
                    .remove(number);
                DONE
            }
            BreakpointQuery::Judge { number } => {
                self.interpreter.defined.borrow_mut().judged.insert(*number);
                DONE
            }
        }
    }
}
