//! The session as scripts see it, and what it tells them.

use crate::settings::SETTINGS;
use crate::{Session, describe};
use engine::{Engine, Event, Result, Spec, StopReason};
use scripting::{Debugger, ScriptEvent};

impl Debugger for Session {
    fn engine(&self) -> &Engine {
        &self.engine
    }

    fn engine_mut(&mut self) -> &mut Engine {
        &mut self.engine
    }

    fn show(&mut self, text: &str) {
        self.print_verbatim(text);
    }

    fn show_error(&mut self, text: &str) {
        self.print_error(text);
    }

    fn read_line(&mut self, prompt: &str) -> Option<String> {
        self.console.get_mut().read_line(prompt)
    }

    fn run_commands(&mut self, commands: &str, captures: bool) -> Result<Option<String>> {
        let lines: Vec<_> = commands.lines().map(String::from).collect();
        let waits = std::mem::replace(&mut self.options.waits_for_stops, true);
        let outcome = match captures {
            true => {
                let (output, outcome) = self.capture(|session| session.run_aside(&lines));
                outcome.map(|()| Some(output))
            }
            false => self.run_aside(&lines).map(|()| None),
        };
        self.options.waits_for_stops = waits;
        outcome
    }

    fn location(&self, text: &str) -> Result<Spec> {
        self.spec(text)
    }

    fn setting(&self, name: &str) -> Option<String> {
        Session::setting(self, name)
    }

    fn forget_repetition(&mut self) {
        self.repetition.clear();
    }

    fn exit_status(&mut self) -> &mut Option<i32> {
        &mut self.exit_status
    }
}

impl Session {
    /// Runs a command, and keeps scripts up to date around it.
    pub(crate) fn dispatch_with_scripts(&mut self, line: &str) -> Result<()> {
        // Trusting a script must not first bring the warning that it is not trusted.
        if !line.contains("auto-load") || line.starts_with("info") {
            self.update_scripts();
        }
        let outcome = self.dispatch(line);
        self.update_scripts();
        if self.scripts.is_outermost() {
            self.notify_scripts(ScriptEvent::Idle);
        }
        outcome
    }

    /// Gives scripts the present settings and files, which may auto-load some. A run that nobody
    /// attends has no scripts.
    pub(crate) fn update_scripts(&mut self) {
        if self.engine.settings.is_unattended {
            return;
        }
        let python = self.python.clone();
        python.settings.borrow_mut().print = self.options.print.clone();
        if !self.engine.is_running() {
            python.follow_files(self);
            python.announce_writes(self);
        }
        if python.is_running() {
            let texts = SETTINGS.iter().map(|setting| {
                let name = setting.usage.split("  ").next().unwrap_or_default();
                (name.into(), (setting.get)(self))
            });
            let texts = texts.collect();
            python.settings.borrow_mut().texts = texts;
        }
    }

    pub(crate) fn notify_scripts(&mut self, event: ScriptEvent) {
        self.python.clone().notify(event, self);
    }

    /// Tells scripts that the prompt is about to be shown.
    pub fn announce_prompt(&mut self) {
        self.notify_scripts(ScriptEvent::BeforePrompt);
    }

    /// Tells scripts that the debugger is about to exit.
    pub fn announce_exit(&mut self, status: i32) {
        // No request of a script's is served while there is one.
        let asked_for = self.exit_status.take();
        self.notify_scripts(ScriptEvent::Exiting(status));
        self.exit_status = asked_for;
    }

    /// The event as it is to be reported. `None` if it was a stop that the `stop` methods of its
    /// breakpoints have declined, in which case the program has been resumed.
    pub(crate) fn settle(&mut self, event: Event) -> Result<Option<Event>> {
        let Event::Stopped(stop) = event else {
            return Ok(Some(event));
        };
        let stop = self.python.clone().settle(stop, self)?;
        Ok(stop.map(Event::Stopped))
    }

    pub(crate) fn notify_scripts_of_stop(&mut self, reason: &StopReason) {
        let hits: Vec<_> = reason.hits().iter().map(|hit| hit.number).collect();
        let signal = match reason {
            StopReason::Signal(signal) => Some(target::signals::name(*signal)),
            StopReason::Exception(exception) => Some(describe::exception(exception.kind).1),
            StopReason::DeviceTrap => Some("SIGTRAP".into()),
            _ => None,
        };
        self.notify_scripts(ScriptEvent::Stopped {
            hits: &hits,
            signal: signal.as_deref(),
        });
    }
}
