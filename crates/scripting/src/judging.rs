//! The `stop` methods of breakpoints.
//!
//! A method runs as a condition does, in each thread that hits its breakpoint and without stopping
//! the others. If it asks for more than that allows, as by running a command, it is left waiting,
//! the program is stopped, and the session serves the rest of it.

use crate::Python;
use crate::access::{Access, Debugger, FrameAccess};
use crate::calls::Call;
use crate::interpreter::CallEnd;
use crate::requests::Request;
use engine::{Action, Breakpoint, Focus, FrameContext, Result, Stop, StopReason, refusal};

/// A hit whose `stop` method has yet to finish, or to start.
pub struct OpenHit {
    breakpoint: u32,
    thread: Focus,
    /// What the method is waiting for, if it has started.
    request: Option<Request>,
}

impl Python {
    pub(crate) fn judge(&self, breakpoint: &Breakpoint, context: &FrameContext) -> Result<bool> {
        let interpreter = self
            .running()
            .ok_or_else(|| refusal!("Python has ended."))?;
        let number = breakpoint.number;
        if let Some(point) = interpreter.defined.borrow().finishing.get(&number)
            && !point.is_reached_in(context)
        {
            return Ok(false);
        }
        let call = Call::ShouldStop { number };
        let access = &mut Access::Frame(FrameAccess {
            context,
            judged: Some(breakpoint),
            has_missed_session: false,
        });
        // The engine acts on such a hit at once, in ways that cannot be taken back.
        let is_final = breakpoint.request.is_temporary
            || breakpoint.stops_left.is_some()
            || breakpoint.ignore_count > 0;
        let Some(thread) = context.thread().filter(|_| !is_final) else {
            return interpreter.call(&call, access);
        };
        let request = match self.has_open_hits() {
            true => None,
            false => match interpreter.call_or_suspend(&call, access)? {
                CallEnd::Returned(stops) => return Ok(stops),
                CallEnd::Suspended(request) => Some(request),
            },
        };
        self.open_hits.borrow_mut().push(OpenHit {
            breakpoint: number,
            thread,
            request,
        });
        Ok(true)
    }

    /// Fails inside a `stop` method, whose verdict is about the stop that the program is at.
    pub fn check_may_resume(&self) -> Result<()> {
        match self.is_judging.get() {
            true => Err(refusal!(
                "A breakpoint's stop method cannot resume the program."
            )),
            false => Ok(()),
        }
    }

    fn has_open_hits(&self) -> bool {
        !self.open_hits.borrow().is_empty()
    }

    /// Finishes the `stop` methods that a stop was made for. Gives the stop that is left to report,
    /// or resumes the program if there is none.
    pub fn settle(&self, mut stop: Stop, session: &mut dyn Debugger) -> Result<Option<Stop>> {
        let open_hits = self.open_hits.take();
        if open_hits.is_empty() {
            return Ok(Some(stop));
        }
        let mut declined: Vec<_> = open_hits.iter().map(|hit| hit.breakpoint).collect();
        declined.dedup();
        let mut stopping_thread = None;
        for hit in open_hits {
            if self.finish(&hit, session) {
                declined.retain(|&number| number != hit.breakpoint);
                stopping_thread.get_or_insert(hit.thread);
            }
        }
        if !session.engine().is_alive() || session.exit_status().is_some() {
            return Ok(None);
        }
        let engine = session.engine_mut();
        for &number in &declined {
            // The method may have deleted its breakpoint.
            _ = engine.update_breakpoint(number, |it| {
                it.hit_count = it.hit_count.saturating_sub(1);
            });
        }
        let thread = stopping_thread.unwrap_or(stop.focus);
        stop.result.take_if(|_| thread != stop.focus);
        stop.focus_changed |= std::mem::replace(&mut stop.focus, thread) != thread;
        engine.set_focus(thread);
        let is_declined = |hit: &engine::Hit| declined.contains(&hit.number);
        match &mut stop.reason {
            StopReason::Breakpoints(hits) if !hits.iter().all(is_declined) => {
                hits.retain(|hit| !is_declined(hit));
            }
            reason if !reason.hits().iter().all(is_declined) => {}
            reason if stop.interrupts_step => {
                *reason = StopReason::Stepped { in_new_frame: true };
                let warning = "The step has ended early, since a breakpoint's stop method had to \
                               stop the program to run a command.";
                self.outlet.warn(warning, &mut Access::Session(session));
            }
            _ => return engine.resume(Action::Continue).map(|()| None),
        }
        Ok(Some(stop))
    }

    /// Whether the method stops the program, as it does if it fails.
    fn finish(&self, hit: &OpenHit, session: &mut dyn Debugger) -> bool {
        let Some(interpreter) = self.running() else {
            return true;
        };
        let number = hit.breakpoint;
        let breakpoint = session.engine().breakpoints().get(number);
        if hit.request.is_none() && !breakpoint.is_ok_and(|it| it.is_enabled) {
            return false;
        }
        session.engine_mut().set_focus(hit.thread);
        let access = &mut Access::Session(session);
        self.is_judging.set(true);
        let verdict = match &hit.request {
            Some(request) => interpreter.resume(request, access),
            None => interpreter.call(&Call::ShouldStop { number }, access),
        };
        self.is_judging.set(false);
        verdict.unwrap_or_else(|error| {
            let warning = format!("Error in testing condition for breakpoint {number}: {error}");
            self.outlet.warn(&warning, access);
            true
        })
    }
}
