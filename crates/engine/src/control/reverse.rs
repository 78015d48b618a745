//! Going backwards within a launch, along the history that the emulator keeps of a thread.

use super::device_stops::DeviceStops;
use crate::event::{PendingStop, SkippedInlines};
use crate::{
    Action, Code, Coordinates, DeviceThread, Evaluator, Focus, Frame, Result, StopReason, refusal,
    refuse,
};
use debuginfo::Line;
use std::ops::Range;
use target::{DeviceHistory, TraceEntry};

/// Takes one thread's launch back to the stop that an action calls for.
pub struct Reverser<'a> {
    pub stops: DeviceStops<'a>,
    pub thread: DeviceThread,
}

impl Reverser<'_> {
    /// `frame` is the selected one.
    pub fn go(&mut self, action: Action, frame: &Frame) -> Result<PendingStop> {
        match action {
            Action::Continue => self.continue_back(),
            Action::Until | Action::Reach { .. } => refuse!("That cannot be done backwards."),
            action => self.step_back(action, frame),
        }
    }

    fn code(&self) -> Code<'_> {
        Code {
            inferior: self.stops.inferior,
            settings: self.stops.user.settings,
            process: Some(self.thread.process),
        }
    }

    fn ask<T>(
        &mut self,
        question: impl FnOnce(&mut dyn DeviceHistory) -> target::Result<T>,
    ) -> Result<T> {
        let mut device = self
            .stops
            .inferior
            .device(self.stops.device)?
            .device
            .borrow_mut();
        let Some(history) = device.history() else {
            drop(device);
            let stacks = Evaluator::new(self.stops.inferior, self.stops.user).stacks;
            let advice = stacks.advise_emulating(self.stops.preferred);
            refuse!("A GPU cannot go backwards. {advice}");
        };
        let answer = question(history);
        if let Some(warning) = history.take_warning() {
            self.stops.events.warn(warning);
        }
        Ok(answer?)
    }

    fn continue_back(&mut self) -> Result<PendingStop> {
        let grid = self.thread.grid;
        loop {
            let has_stopped = match self.ask(|history| history.go_back_to_stop(grid)) {
                Err(_) if self.stops.inferior.take_interrupt() => break,
                outcome => outcome?,
            };
            self.stops.inferior.forget_suspension(self.stops.device)?;
            if !has_stopped {
                return self.stop_in_launch(StopReason::HistoryBegins);
            }
            if let Some(pending) = self.stops.find()? {
                return Ok(pending);
            }
            if self.stops.inferior.take_interrupt() {
                break;
            }
        }
        self.stop_in_launch(StopReason::Signal(libc::SIGINT))
    }

    fn stop_in_launch(&self, reason: StopReason) -> Result<PendingStop> {
        let launch = Coordinates {
            grid: Some(self.thread.grid),
            ..Coordinates::default()
        };
        let thread = self
            .stops
            .devices()
            .nearest_thread(&launch, self.stops.preferred)?;
        Ok(PendingStop::new(
            Focus::Device(thread.ok_or_else(|| refusal!("The launch has no live thread."))?),
            reason,
        ))
    }

    fn step_back(&mut self, action: Action, frame: &Frame) -> Result<PendingStop> {
        if matches!(action, Action::Finish) && frame.is_kernel() || frame.is_launcher() {
            refuse!("\"finish\" not meaningful in the outermost frame.");
        }
        let focus = Focus::Device(self.thread);
        let lane = self.thread.lane;
        let mut start = FrameLine::innermost(
            self.code(),
            frame.activation.code_address,
            frame.activation.depth,
        );
        start
            .functions
            .truncate(start.functions.len().saturating_sub(frame.scope));
        let mut search = BackwardSearch {
            action,
            start,
            found: None,
            passed: None,
        };
        let mut earliest: Option<TraceEntry> = None;
        loop {
            let trace =
                self.ask(|history| history.trace(lane, earliest.map(|executed| executed.moment)))?;
            if trace.is_empty() {
                break;
            }
            for executed in trace {
                if self.stops.inferior.take_interrupt() {
                    refuse!("Quit");
                }
                earliest = Some(executed);
                if let Some((frame_line, end)) = search.take(self.code(), executed) {
                    return self.end_step(&search.start, &frame_line, end);
                }
                if executed.is_watched || self.stops.judge().has_breakpoint_at(focus, executed.pc) {
                    self.go_back(executed)?;
                    if let Some(pending) = self.stop_on_the_way(executed)? {
                        return Ok(pending);
                    }
                }
            }
        }
        let reason = if search.found.is_some() {
            StopReason::Stepped {
                in_new_frame: false,
            }
        } else {
            StopReason::HistoryBegins
        };
        if let Some(executed) = search.found.map(|(_, executed)| executed).or(earliest) {
            self.go_back(executed)?;
        }
        Ok(PendingStop::new(focus, reason))
    }

    fn end_step(
        &mut self,
        start: &FrameLine,
        frame_line: &FrameLine,
        end: TraceEntry,
    ) -> Result<PendingStop> {
        self.go_back(end)?;
        let scopes = FrameLine::innermost(self.code(), end.pc, end.depth)
            .functions
            .len();
        let skipped = Some(SkippedInlines {
            pc: end.pc,
            count: scopes - frame_line.functions.len(),
        });
        // Conditions are tested in the frame that the stop will show.
        self.stops.inferior.run.skipped_inlines = skipped;
        let in_new_frame =
            (frame_line.depth, &frame_line.functions) != (start.depth, &start.functions);
        let stepped = PendingStop::new(
            Focus::Device(self.thread),
            StopReason::Stepped { in_new_frame },
        );
        let pending = self.stop_on_the_way(end)?.unwrap_or(stepped);
        Ok(PendingStop {
            skipped_inlines: pending.skipped_inlines.or(skipped),
            ..pending
        })
    }

    fn go_back(&mut self, executed: TraceEntry) -> Result<()> {
        if self.stops.entry()?.suspension.moment == Some(executed.moment) {
            return Ok(());
        }
        let lane = self.thread.lane;
        self.ask(|history| history.go_back(lane, executed.moment))?;
        self.stops.inferior.forget_suspension(self.stops.device)?;
        let entry = self.stops.entry()?;
        entry.suspension.moment = Some(executed.moment);
        // The warps that stand on breakpoints back there have had their stops.
        entry
            .suspension
            .dismiss_hits(&entry.device.borrow().warps()?);
        Ok(())
    }

    /// The stop that a watchpoint or a breakpoint calls for where the thread has just been taken.
    /// Each is asked once.
    fn stop_on_the_way(&mut self, executed: TraceEntry) -> Result<Option<PendingStop>> {
        if self.stops.entry()?.suspension.has_reported_watches {
            return Ok(None);
        }
        let watched = self.stops.watched_access()?;
        Ok(watched.or_else(|| {
            self.stops
                .judge()
                .judge(&[Focus::Device(self.thread)], executed.pc)
        }))
    }
}

/// A line as one frame executes it.
#[derive(Clone, PartialEq)]
struct FrameLine {
    depth: usize,
    /// The entry of the real function, then those of the inlined calls in it, inwards.
    functions: Vec<u64>,
    line: Option<Line>,
}

/// Decides, instruction by instruction, how far back a step goes.
struct BackwardSearch {
    action: Action,
    start: FrameLine,
    /// The line whose beginning is being looked for, and its earliest instruction so far.
    found: Option<(FrameLine, TraceEntry)>,
    /// The inlined call that is being passed over, all of whose instructions are on one line.
    passed: Option<PassedCall>,
}

struct PassedCall {
    ranges: Vec<Range<u64>>,
    frame_line: FrameLine,
}

impl FrameLine {
    fn innermost(code: Code, pc: u64, depth: usize) -> Self {
        Self::at(code, pc, depth, None).0
    }

    /// Counts no more than `limit` of the functions that are inlined into each other at `pc`. It
    /// also gives the code of the first inlined call that is not counted.
    fn at(code: Code, pc: u64, depth: usize, limit: Option<usize>) -> (Self, Vec<Range<u64>>) {
        let mut scopes = code
            .image_at(pc)
            .map_or(Vec::new(), |image| image.scopes_at(pc, code.settings.view));
        scopes.reverse();
        let limit = limit.unwrap_or(scopes.len());
        let line = scopes
            .get(limit)
            .map_or_else(|| code.line_at(pc), |call| call.called_at.clone());
        let functions = scopes
            .iter()
            .take(limit)
            .map(|scope| scope.function.entry)
            .collect();
        (
            FrameLine {
                depth,
                functions,
                line,
            },
            scopes
                .into_iter()
                .nth(limit)
                .map_or(Vec::new(), |call| call.function.ranges),
        )
    }
}

impl BackwardSearch {
    /// Takes one more instruction into account. Gives the one to stop at, once that is known.
    fn take(&mut self, code: Code, executed: TraceEntry) -> Option<(FrameLine, TraceEntry)> {
        let frame = self
            .found
            .as_ref()
            .map_or(&self.start, |(frame_line, _)| frame_line);
        let over_calls = !matches!(
            self.action,
            Action::Step { over_calls: false } | Action::Instruction { over_calls: false }
        );
        if over_calls && executed.depth > frame.depth {
            return None;
        }
        let limit = (over_calls && executed.depth == frame.depth).then_some(frame.functions.len());
        let is_in = |call: &&PassedCall| {
            (call.frame_line.depth, Some(call.frame_line.functions.len()))
                == (executed.depth, limit)
                && call.ranges.iter().any(|range| range.contains(&executed.pc))
        };
        let frame_line = match self.passed.as_ref().filter(is_in) {
            Some(call) => call.frame_line.clone(),
            None => {
                let (frame_line, ranges) = FrameLine::at(code, executed.pc, executed.depth, limit);
                self.passed = Some(PassedCall {
                    ranges,
                    frame_line: frame_line.clone(),
                });
                frame_line
            }
        };
        match self.action {
            Action::Instruction { .. } => Some((frame_line, executed)),
            Action::Finish => (frame_line.depth < frame.depth
                || frame_line.functions != frame.functions)
                .then_some((frame_line, executed)),
            _ if frame_line.line.is_none() => None,
            _ => {
                // A line that is walked back into a call goes on to the callee's last line.
                let enters_call = (frame_line.depth, frame_line.functions.len())
                    > (frame.depth, frame.functions.len());
                let is_another_line = self
                    .found
                    .as_ref()
                    .is_some_and(|(found, _)| *found != frame_line);
                let is_mid_line = self
                    .found
                    .as_ref()
                    .is_some_and(|(_, earliest)| !starts_line(code, earliest.pc));
                if is_another_line && !(enters_call && is_mid_line) {
                    return self.found.take();
                }
                self.found = Some((frame_line, executed));
                None
            }
        }
    }
}

fn starts_line(code: Code, pc: u64) -> bool {
    let row = code
        .image_at(pc)
        .and_then(|image| image.line_at(pc, code.settings.view));
    row.is_some_and(|row| row.range.start == pc)
}
