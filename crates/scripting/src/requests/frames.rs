//! Requests about frames and threads.

use super::{Answer, DONE, Server, answer};
use crate::catalog::HeldNumber;
use debuginfo::{Declaration, Variable};
use engine::{Focus, Frame, FrameContext, HostThread, Result, refusal};
use expr::{Names as _, Value};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FrameRequest {
    Selected {},
    Describe {
        frame: HeldNumber,
    },
    /// The frame that is so many levels further out, if there is one.
    Relative {
        frame: HeldNumber,
        levels: isize,
    },
    IsSame {
        frames: [HeldNumber; 2],
    },
    /// `declaration` tells apart the variables of one name.
    Variable {
        frame: HeldNumber,
        name: String,
        declaration: Option<u64>,
    },
    Register {
        frame: HeldNumber,
        name: String,
    },
    Registers {
        frame: HeldNumber,
    },
    Instruction {
        address: u64,
    },
    Threads {},
    SelectedThread {},
}

#[derive(Serialize)]
struct FrameDescription<'a> {
    name: Option<&'a str>,
    pc: u64,
    level: usize,
    /// The start of the name of its `_FRAME` constant.
    kind: &'static str,
    is_python: bool,
    is_device: bool,
}

impl<'a> FrameDescription<'a> {
    fn of(frame: &'a Frame) -> Self {
        Self {
            name: frame.name(),
            pc: frame.pc(),
            level: frame.level,
            kind: match frame {
                _ if frame.is_inlined() => "INLINE",
                _ if frame.is_tail_call() => "TAILCALL",
                _ if frame.is_signal_trampoline() => "SIGTRAMP",
                _ => "NORMAL",
            },
            is_python: frame.is_python(),
            is_device: frame.thread().device_thread().is_some() && !frame.is_launcher(),
        }
    }
}

pub fn described(thread: &HostThread) -> (u32, i32, i32) {
    (thread.number, thread.pid, thread.tid)
}

/// What a name means in a frame, unless a local that cannot be seen may hide that.
fn variable_named(name: &str, context: &FrameContext) -> Option<Variable> {
    let found = context.local(name).or_else(|| context.global(name))?;
    let verdict = context.check_not_hidden(name, &found, expr::Usage::Operand);
    verdict.ok().map(|()| found)
}

/// The local with this name and this [`Declaration::number`].
fn variable_declared(name: &str, number: u64, context: &FrameContext) -> Option<Variable> {
    let mut variables = context.frame()?.variables().into_iter();
    variables.find(|it| it.name == name && it.declaration.map(Declaration::number) == Some(number))
}

impl Server<'_, '_> {
    pub(super) fn serve_frame(&mut self, request: &FrameRequest) -> Answer {
        let evaluator = self.access.evaluator();
        match request {
            FrameRequest::Selected {} => self.in_context(|context| {
                let frame = context.frame().ok_or_else(|| refusal!("No stack."))?;
                answer(self.catalog().hold_frame(frame))
            }),
            FrameRequest::Describe { frame } => answer(FrameDescription::of(&self.frame(*frame)?)),
            FrameRequest::Relative { frame, levels } => {
                let frame = self.frame(*frame)?;
                let Some(level) = frame.level.checked_add_signed(*levels) else {
                    return DONE;
                };
                let mut cache = self.interpreter.stacks.borrow_mut();
                let found = cache.at(evaluator.stacks(), frame.thread(), level)?;
                answer(found.map(|it| self.catalog().hold_frame(it)))
            }
            FrameRequest::IsSame { frames } => {
                let [a, b] = frames.map(|number| self.catalog().frame(number));
                let [a, b] = [a?, b?];
                answer(a.thread == b.thread && a.identity == b.identity)
            }
            FrameRequest::Variable {
                frame,
                name,
                declaration,
            } => self.read_in(*frame, |context| match declaration {
                Some(number) => variable_declared(name, *number, context),
                None => variable_named(name, context),
            }),
            FrameRequest::Register { frame, name } => {
                self.read_in(*frame, |context| context.register(name))
            }
            FrameRequest::Registers { frame } => {
                self.in_frame(Some(*frame), |context| answer(context.all_register_names()))
            }
            FrameRequest::Instruction { address } => {
                let code = evaluator.code(self.access.thread());
                let instruction = code.instruction_at(*address)?;
                answer((instruction.text, instruction.length))
            }
            FrameRequest::Threads {} => answer(Vec::from_iter(
                evaluator.host_threads().iter().map(described),
            )),
            FrameRequest::SelectedThread {} => answer(match self.access.thread() {
                Some(Focus::Host(thread)) => Some(described(&thread)),
                focus => {
                    let pid = focus.and_then(|focus| focus.process().pid());
                    let mut threads = evaluator.host_threads().iter();
                    threads.find(|it| Some(it.pid) == pid).map(described)
                }
            }),
        }
    }

    /// Finds a frame again, wherever it now is in its stack.
    pub(super) fn frame(&self, number: HeldNumber) -> Result<Frame> {
        let held = self.catalog().frame(number)?;
        self.in_context(|context| {
            let is_it = |it: &&Frame| it.thread() == held.thread && it.identity() == held.identity;
            // At a hit, only the context knows which of the inlined calls at its pc is meant.
            if let Some(frame) = context.frame().filter(is_it) {
                return Ok(frame.clone());
            }
            let mut cache = self.interpreter.stacks.borrow_mut();
            let found = cache.find(
                context.evaluator().stacks(),
                held.thread,
                held.identity,
                held.level,
            );
            found.ok_or_else(|| refusal!("Frame is invalid."))
        })
    }

    /// Does `work` in a frame, or with `None` in the selected one.
    pub(super) fn in_frame<T>(
        &self,
        number: Option<HeldNumber>,
        work: impl FnOnce(&FrameContext) -> Result<T>,
    ) -> Result<T> {
        match number {
            Some(number) => work(&self.access.evaluator().context_of(&self.frame(number)?)),
            None => self.in_context(work),
        }
    }

    /// The value of the variable that `find` gives in a frame, if it gives one.
    fn read_in(
        &self,
        frame: HeldNumber,
        find: impl FnOnce(&FrameContext) -> Option<Variable>,
    ) -> Answer {
        self.in_frame(Some(frame), |context| {
            let value = find(context).map(|it| Value::of_variable(&it, context));
            answer(value.transpose()?.map(|it| self.export(&it, context)))
        })
    }
}
