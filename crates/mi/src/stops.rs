//! The contents of `*stopped` records.

use crate::frames::FrameDetail;
use crate::record::{Fields, fields};
use crate::{Server, cuda};
use commands::describe;
use engine::{Ending, StopReason, WatchedAccess};
use expr::{Style, Value};
use target::{Access, signals};

/// A program's exit status, which GDB gives in octal.
pub fn exit_code(status: i32) -> String {
    match status {
        0 => "0".into(),
        _ => format!("0{status:o}"),
    }
}

fn describe_signal(reason: &str, signal: i32) -> Fields {
    fields! {
        "reason" => reason,
        "signal-name" => signals::name(signal),
        "signal-meaning" => signals::description(signal),
    }
}

pub fn describe_ending(ending: Ending) -> Fields {
    match ending {
        Ending::Exited(0) => fields! { "reason" => "exited-normally" },
        Ending::Exited(status) => {
            fields! { "reason" => "exited", "exit-code" => exit_code(status) }
        }
        Ending::Killed(signal) => describe_signal("exited-signalled", signal),
    }
}

/// The name of the field that describes a watchpoint of this kind.
pub fn watchpoint_field(access: Access) -> &'static str {
    match access {
        Access::Write => "wpt",
        Access::Read => "hw-rwpt",
        Access::Any => "hw-awpt",
    }
}

impl Server<'_> {
    /// The record of a stop in the selected frame.
    pub(crate) fn describe_stop(&mut self, reason: Option<&StopReason>) -> Fields {
        let engine = &self.session.engine;
        let focus = engine.focus().ok();
        let frame = engine.selected_frame().ok().map(|frame| match frame.level {
            0 => self.describe_frame(&frame, FrameDetail::AtStop),
            _ => self.describe_frame(&frame, FrameDetail::Whole),
        });
        let why = reason.map(|reason| self.describe_reason(reason));
        why.unwrap_or_default().and(fields! {
            "frame" => frame,
            "CudaFocus" => focus.and_then(cuda::describe_focus),
            "thread-id" => focus.and_then(|focus| self.thread_id(focus)),
            "stopped-threads" => "all",
        })
    }

    fn describe_reason(&self, reason: &StopReason) -> Fields {
        match (reason, reason.hits().first()) {
            (StopReason::Watched(access), _) => self.describe_access(access),
            (_, Some(hit)) => fields! {
                "reason" => "breakpoint-hit",
                "disp" => if hit.is_temporary { "del" } else { "keep" },
                "bkptno" => hit.number,
            }
            .and(self.describe_result()),
            (StopReason::Stepped { .. } | StopReason::ThreadExited, _) => {
                fields! { "reason" => "end-stepping-range" }
            }
            (StopReason::Finished, _) => {
                fields! { "reason" => "function-finished" }.and(self.describe_result())
            }
            (StopReason::Arrived, _) => fields! { "reason" => "location-reached" },
            (StopReason::HistoryBegins, _) => fields! { "reason" => "no-history" },
            (StopReason::Signal(signal), _) => describe_signal("signal-received", *signal),
            (StopReason::DeviceTrap, _) => describe_signal("signal-received", libc::SIGTRAP),
            (StopReason::Exception(exception), _) => {
                let (meaning, name) = describe::exception(exception.kind);
                fields! {
                    "reason" => "signal-received",
                    "signal-name" => name,
                    "signal-meaning" => meaning,
                }
            }
            // The protocol has no word for the others, which the console text explains.
            _ => Fields::default(),
        }
    }

    fn value_text(&self, value: &Value) -> String {
        let context = self.session.engine.context();
        expr::format_value(value, &context, &self.print_options(Style::Nested))
            .unwrap_or_else(|error| format!("<error: {error}>"))
    }

    fn describe_result(&self) -> Fields {
        let result = self.session.last_result.as_ref();
        fields! {
            "gdb-result-var" => result.map(|(number, _)| format!("${number}")),
            "return-value" => result.map(|(_, value)| self.value_text(value)),
        }
    }

    fn describe_access(&self, watched: &WatchedAccess) -> Fields {
        let (reason, new_name) = match watched.access {
            Access::Write => ("watchpoint-trigger", "new"),
            Access::Read => ("read-watchpoint-trigger", "value"),
            Access::Any => ("access-watchpoint-trigger", "new"),
        };
        let number = watched.hit.number;
        let watchpoint = self.session.engine.breakpoints().get(number).ok();
        fields! {
            "reason" => reason,
            watchpoint_field(watched.access) => fields! {
                "number" => number,
                "exp" => watchpoint.map(|it| it.request.spec.to_string()),
            },
            "value" => fields! {
                "old" => watched.old.as_ref().map(|old| self.value_text(old)),
                new_name => self.value_text(&watched.new),
            },
        }
    }
}
