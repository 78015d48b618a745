//! What Python asks of the debugger. Each family of requests has a file.

mod breakpoints;
mod cuda;
pub mod frames;
mod session;
mod symbols;
pub mod types;
mod values;

use crate::access::Access;
use crate::catalog::{Catalog, ViewNumber, WireValue};
use crate::interpreter::Interpreter;
use engine::{Focus, FrameContext, Result};
use expr::{Names as _, Value};
use serde::{Deserialize, Serialize};
use std::cell::RefMut;
use target::Space;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Value(values::ValueRequest),
    Type(types::TypeRequest),
    Symbol(symbols::SymbolRequest),
    Frame(frames::FrameRequest),
    Breakpoint(breakpoints::BreakpointQuery),
    Cuda(cuda::CudaRequest),
    Session(session::SessionRequest),
}

type Answer = Result<serde_json::Value>;

fn answer(result: impl Serialize) -> Answer {
    serde_json::to_value(result).map_err(|error| engine::refusal!("{error}"))
}

/// The answer to a request that only changes something.
const DONE: Answer = Ok(serde_json::Value::Null);

/// Serves one request.
pub struct Server<'a, 'b> {
    pub interpreter: &'a Interpreter,
    pub access: &'a mut Access<'b>,
}

impl Server<'_, '_> {
    pub fn serve(&mut self, request: &Request) -> Answer {
        match request {
            Request::Value(request) => self.serve_value(request),
            Request::Type(request) => self.serve_type(request),
            Request::Symbol(request) => self.serve_symbol(request),
            Request::Frame(request) => self.serve_frame(request),
            Request::Breakpoint(request) => self.serve_breakpoint(request),
            Request::Cuda(request) => self.serve_cuda(request),
            Request::Session(request) => self.serve_session(request),
        }
    }

    fn catalog(&self) -> RefMut<'_, Catalog> {
        self.interpreter.catalog.borrow_mut()
    }

    fn import(&self, wire: WireValue) -> Result<Value> {
        self.catalog().import(wire)
    }

    fn export(&self, value: &Value, context: &FrameContext) -> WireValue {
        self.catalog().export(value, context)
    }

    /// Does `work` in the frame that the script takes to be selected.
    fn in_context<T>(&self, work: impl FnOnce(&FrameContext) -> Result<T>) -> Result<T> {
        let engine = match &*self.access {
            Access::Session(session) => session.engine(),
            Access::Frame(frame) => return work(frame.context),
        };
        if engine.is_running() {
            engine::refuse!("The program is running. Interrupt it first.");
        }
        // A script makes many requests at each stop, and to unwind for each is most of their cost.
        let selected = engine.focus().ok().and_then(|thread| {
            let mut cache = self.interpreter.stacks.borrow_mut();
            let frame = cache.at(engine.stacks(), thread, engine.selected_level());
            frame.ok()?.cloned()
        });
        work(&selected.map_or_else(|| engine.context(), |it| engine.evaluator().context_of(&it)))
    }

    /// Does `work` where a view's addresses mean what they did when its values were made, even if
    /// the focus has moved since.
    fn in_view<T>(
        &self,
        view: ViewNumber,
        work: impl FnOnce(&FrameContext) -> Result<T>,
    ) -> Result<T> {
        let view = self.catalog().view(view);
        self.in_context(|own| {
            let evaluator = own.evaluator();
            let other = match (view, own.thread()) {
                (Some(view), Some(focus)) if view.space == Space::Host => {
                    let is_on_device = own.pointer_space() != Space::Host;
                    is_on_device.then(|| evaluator.context_of_process(focus.process()))
                }
                (Some(view), focus) => match view.thread.map(Focus::Device) {
                    thread if thread == focus => None,
                    // Global memory outlives the thread.
                    Some(thread) if !view.space.is_window() => {
                        evaluator.context_of_thread(thread).ok()
                    }
                    Some(thread) => Some(evaluator.context_of_thread(thread)?),
                    None => None,
                },
                (None, _) => None,
            };
            work(other.as_ref().unwrap_or(own))
        })
    }
}
