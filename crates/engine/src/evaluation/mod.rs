//! Evaluating expressions: what names mean in a frame, and the reads, writes and calls behind them.

mod assignment;
mod context;
mod host_calls;
mod names;
mod registers;
mod state_variables;

pub use context::FrameContext;
pub(crate) use context::Overlay;
pub use names::BoundExpression;
pub(crate) use names::{CodeScope, SourceScopes};
pub use registers::host_register_names;
pub use state_variables::state_variable_names;
pub(crate) use state_variables::withhold_state_variables;

use crate::inferior::Inferior;
use crate::settings::UserState;
use crate::{Focus, Frame, Result, Stacks};
use debuginfo::Type;
use expr::Value;
use std::cell::RefCell;
use target::{ProcessId, Space};

/// Makes the contexts that expressions are evaluated in.
#[derive(Clone, Copy)]
pub struct Evaluator<'a> {
    pub(crate) stacks: Stacks<'a>,
    /// The value history and the convenience variables.
    pub(crate) store: &'a RefCell<expr::Store>,
}

impl<'a> Evaluator<'a> {
    pub(crate) fn new(inferior: &'a Inferior, user: UserState<'a>) -> Self {
        Self {
            stacks: Stacks {
                inferior,
                settings: user.settings,
                sources: user.sources,
            },
            store: user.store,
        }
    }

    pub(crate) fn inferior(self) -> &'a Inferior {
        self.stacks.inferior
    }

    /// The program's file, with its initial data.
    pub fn context_of_file(self) -> FrameContext<'a> {
        FrameContext::new(self, None, None, CodeScope::global(self))
    }

    /// One frame, with its variables and registers.
    pub fn context_of(self, frame: &Frame) -> FrameContext<'a> {
        FrameContext::new(
            self,
            Some(frame.clone()),
            Some(frame.running().thread()),
            CodeScope::of_frame(self, frame),
        )
    }

    /// The innermost frame of a thread.
    pub fn context_of_thread(self, thread: Focus) -> Result<FrameContext<'a>> {
        Ok(self.context_of(&self.stacks.frame(thread, 0)?))
    }

    /// The global scope and the memory of a process, whose threads need not be stopped.
    pub fn context_of_process(self, process: ProcessId) -> FrameContext<'a> {
        FrameContext::new(
            self,
            None,
            Some(Focus::Process(process)),
            CodeScope::of_process(self, process),
        )
    }

    /// What a function with this result type has just returned to a thread.
    pub(crate) fn return_value(self, thread: Focus, ty: &Type) -> Result<Value> {
        let context = self.context_of_thread(thread)?;
        let value = match thread {
            Focus::Host(thread) => {
                host_calls::return_value(&**self.inferior().host.borrow(), thread.tid, ty)?
            }
            Focus::Device(thread) => {
                let device = self
                    .inferior()
                    .devices(thread.process)
                    .serving(thread.lane.warp.device)?;
                let bytes = device.return_value(thread.lane, ty.size().unwrap_or(0) as usize)?;
                Value::from_bytes(ty.clone(), bytes, Space::Generic)
            }
            Focus::Process(_) => return Err(crate::stacks::no_stack()),
        };
        Ok(value.fetched(&context)?)
    }
}
