//! Telling the user what the program has done.

use crate::{Session, describe};
use engine::{Ending, Event, Focus, Frame, Hit, Notice, Result, Stop, StopReason};
use reports::data::FindingRecord;
use reports::supervise::{Awaited, await_event};
use target::{Exception, Pid};

impl Session {
    /// Reports events until the program stops or ends. Returns whether it stopped at the end of a
    /// step.
    pub(crate) fn follow(&mut self) -> Result<bool> {
        loop {
            match await_event(self, None) {
                Awaited::Event(event @ Event::Notice(_)) => self.report(event)?,
                // simtdbg is ending, and the shell may have the terminal again: print nothing.
                Awaited::Event(_) if host::termination::requested().is_some() => {
                    return Ok(false);
                }
                Awaited::Event(event) => {
                    let Some(event) = self.settle(event)? else {
                        continue;
                    };
                    let is_step = matches!(
                        &event,
                        Event::Stopped(Stop {
                            reason: StopReason::Stepped { .. },
                            ..
                        })
                    );
                    // A file may have changed during a long run.
                    if !is_step {
                        self.engine.notice_overwritten_files()?;
                    }
                    return self.report(event).map(|()| is_step);
                }
                Awaited::Woken => {}
                Awaited::Idle => return Ok(false),
            }
        }
    }

    /// Prints the events that are queued while the program is stopped.
    pub(crate) fn report_notices(&mut self) {
        while !self.engine.is_running()
            && let Some(event) = self.engine.next_event()
        {
            let outcome = self.report(event);
            self.conclude(outcome);
        }
    }

    /// Prints an event as the prompt does.
    pub fn report(&mut self, event: Event) -> Result<()> {
        let Some(event) = self.settle(event)? else {
            return Ok(());
        };
        match event {
            Event::Stopped(stop) => {
                let reason = stop.reason.clone();
                self.update_scripts();
                self.report_stop(stop)?;
                self.notify_scripts_of_stop(&reason);
            }
            Event::Ended { pid, ending } => {
                self.report_end(pid, ending);
                self.notify_scripts(scripting::ScriptEvent::Ended(Some(ending)));
                self.run_stop_hook();
            }
            Event::Notice(notice) => {
                if let Notice::ThreadStarted(thread) = notice {
                    self.notify_scripts(scripting::ScriptEvent::ThreadStarted(thread));
                }
                self.report_notice(notice);
            }
        }
        Ok(())
    }

    fn report_notice(&self, notice: Notice) {
        let is_attended = !self.engine.settings.is_unattended;
        let shows_threads = is_attended && self.options.shows_thread_events;
        match notice {
            Notice::Emulating(reason) => self.print_error(&format!(
                "simtdbg: running kernels on the CPU emulator: {reason}\n"
            )),
            Notice::Warning(text) => self.print_error(&format!("warning: {}\n", text.trim_end())),
            Notice::CallFailed(failure) => {
                self.print_error(&format!("warning: {}\n", describe::failed_call(&failure)))
            }
            Notice::Finding(report) => {
                self.print_error(&format!("{}\n", FindingRecord::from(&*report).at_prompt()))
            }
            Notice::Printed(text) => self.print_verbatim(&text),
            Notice::Signal(thread, signal) => {
                say!(
                    self,
                    "\n{} received signal {}.",
                    self.subject(Focus::Host(thread)),
                    describe::signal(signal)
                )
            }
            Notice::ThreadStarted(thread) if shows_threads => {
                say!(self, "[New {}]", describe::host_thread(&thread))
            }
            Notice::ThreadExited(thread) if shows_threads => {
                say!(self, "[{} exited]", describe::host_thread(&thread))
            }
            Notice::Executed(pid, path) if is_attended => {
                say!(
                    self,
                    "process {pid} is executing new program: {}",
                    path.display()
                )
            }
            Notice::ThreadStarted(_)
            | Notice::ThreadExited(_)
            | Notice::Executed(..)
            | Notice::Call(_) => {}
        }
    }

    fn report_end(&mut self, pid: Option<Pid>, ending: Ending) {
        self.ending = Some(ending);
        self.last_hits.clear();
        match (pid, ending) {
            _ if self.engine.settings.is_unattended => {}
            (None, Ending::Exited(0)) => say!(self, "[Kernel finished normally]"),
            (None, _) => say!(self, "[Kernel failed]"),
            (Some(pid), Ending::Exited(0)) => {
                say!(self, "[Inferior 1 (process {pid}) exited normally]")
            }
            (Some(pid), Ending::Exited(status)) => {
                say!(
                    self,
                    "[Inferior 1 (process {pid}) exited with code {status:02o}]"
                )
            }
            (Some(_), Ending::Killed(signal)) => {
                say!(
                    self,
                    "\nProgram terminated with signal {}.\nThe program no longer exists.",
                    describe::signal(signal)
                );
            }
        }
    }

    /// The subject of a sentence about a stop, such as "CUDA thread" or "Program".
    fn subject(&self, thread: Focus) -> String {
        match thread {
            Focus::Device(_) => "CUDA thread".into(),
            Focus::Host(thread) if self.engine.is_multithreaded() => {
                format!(
                    "Thread {} \"{}\"",
                    thread.number,
                    self.engine.thread_name(thread)
                )
            }
            Focus::Host(_) | Focus::Process(_) => "Program".into(),
        }
    }

    /// Says whether the hook has let the program move on, which leaves no stop to report.
    fn run_stop_hook(&mut self) -> bool {
        let resumptions = self.resumptions;
        if let Err(error) = self.run_hook("hook-stop") {
            self.print_error(&format!("Error while running hook_stop:\n{error}\n"));
        }
        self.resumptions != resumptions
    }

    fn report_stop(&mut self, stop: Stop) -> Result<()> {
        let Stop {
            reason,
            focus_changed,
            result,
            ..
        } = stop;
        self.last_stop = Some(reason.clone());
        let store = self.engine.store();
        self.last_result = result.map(|it| (store.borrow_mut().record((*it).clone()), *it));
        if let Some(hit) = reason.hits().first() {
            let number = expr::Value::integer(hit.number.into());
            self.engine.store().borrow_mut().set("_hit_bpnum", number);
        }
        if self.run_stop_hook() {
            return Ok(());
        }
        let Ok(mut frame) = self.engine.selected_frame() else {
            if let StopReason::Exception(exception) = &reason {
                self.report_exception(exception);
            }
            say!(self, "No thread is left to look at.");
            return Ok(());
        };
        // A step by line ends where a statement begins, though the line may have begun before.
        frame.is_mid_line &= self.options.steps_instructions
            || frame.line.is_none()
            || !matches!(reason, StopReason::Stepped { .. });
        let thread = frame.thread();
        self.last_hits.clear();
        self.listing.center_on(frame.line.clone());
        if !reason.hits().is_empty() && self.queue_commands(reason.hits()) {
            return Ok(());
        }
        if !self.options.prints_steps && reason.ends_step() {
            return Ok(());
        }
        let is_host_core = self.introduce_core(&reason);
        match &reason {
            StopReason::Signal(signal) if !is_host_core => {
                let subject = if thread.device_thread().is_some() {
                    "Program".into()
                } else {
                    self.subject(thread)
                };
                say!(
                    self,
                    "\n{subject} received signal {}.",
                    describe::signal(*signal)
                );
            }
            StopReason::DeviceTrap => say!(
                self,
                "\nCUDA thread received signal SIGTRAP, Trace/breakpoint trap."
            ),
            StopReason::Exception(exception) => self.report_exception(exception),
            StopReason::ThreadExited => say!(self, "[The CUDA thread in focus has exited]"),
            StopReason::HistoryBegins => say!(self, "\nNo more reverse-execution history."),
            StopReason::Finding { finding, .. } => {
                say!(self, "\n{}", FindingRecord::from(&**finding).at_prompt())
            }
            _ => {}
        }
        if focus_changed {
            self.announce_focus(thread);
        }
        match &reason {
            StopReason::Breakpoints(hits) => {
                let Hit {
                    number,
                    is_temporary,
                    call,
                    event,
                    ..
                } = &hits[0];
                let title = match call {
                    Some(call) => {
                        let arguments: Vec<_> = call
                            .arguments
                            .iter()
                            .map(|(name, value)| format!("{name}={value}"))
                            .collect();
                        format!(
                            "Catchpoint {number} (call to {}({}))",
                            call.name,
                            arguments.join(", ")
                        )
                    }
                    None if let Some(event) = event => {
                        let kind = if *is_temporary {
                            "Temporary catchpoint"
                        } else {
                            "Catchpoint"
                        };
                        format!(
                            "{kind} {number} ({})",
                            crate::host_catching::describe(event)
                        )
                    }
                    None if *is_temporary => format!("Temporary breakpoint {number}"),
                    None => format!("Breakpoint {number}"),
                };
                self.announce_hit(&frame, &title);
            }
            StopReason::CallFailed { hits, failure } => {
                let title = hits.first().map_or("CUDA API failure".into(), |hit| {
                    format!("Catchpoint {}", hit.number)
                });
                self.announce_hit(
                    &frame,
                    &format!("{title} ({})", describe::failed_call(failure)),
                );
            }
            StopReason::Finding { hits, .. } if !hits.is_empty() => {
                self.announce_hit(&frame, &format!("Catchpoint {} (NaN)", hits[0].number))
            }
            StopReason::Watched(watched) => {
                let engine::WatchedAccess {
                    hit,
                    access,
                    old,
                    new,
                    line,
                } = &**watched;
                let expression = self
                    .engine
                    .breakpoints()
                    .get(hit.number)?
                    .request
                    .spec
                    .to_string();
                say!(
                    self,
                    "\n{}{} {}: {expression}\n",
                    self.hitter(thread),
                    crate::catching::watch_title(*access),
                    hit.number
                );
                match old {
                    Some(old) => {
                        say!(
                            self,
                            "Old value = {}\nNew value = {}",
                            self.format(old, None)?,
                            self.format(new, None)?
                        )
                    }
                    None => say!(self, "Value = {}", self.format(new, None)?),
                }
                if let Some(line) = line
                    .as_ref()
                    .filter(|line| frame.line.as_ref() != Some(line))
                {
                    say!(self, "The access was made at {}.", describe::line(line));
                }
                say!(self, "{}", self.frame_line(&frame));
                self.print_source_of(&frame, false);
            }
            StopReason::Stepped {
                in_new_frame: false,
            } if frame.line.is_some() => {
                self.print_source_of(&frame, self.options.steps_instructions)
            }
            _ if frame.level > 0 || is_host_core => self.show_frame(&frame),
            _ => {
                say!(self, "{}", self.frame_line(&frame));
                self.print_source_of(&frame, false);
            }
        }
        self.show_displays();
        if let Some((number, value)) = self
            .last_result
            .as_ref()
            .filter(|_| self.options.shows_results)
        {
            let text = self.format(value, None)?;
            say!(self, "Value returned is ${number} = {text}");
        }
        Ok(())
    }

    /// What precedes "Breakpoint 1" in a stop. As in GDB, the only host thread is not named.
    fn hitter(&self, thread: Focus) -> String {
        if thread.device_thread().is_some() || self.engine.is_multithreaded() {
            self.subject(thread) + " hit "
        } else {
            String::new()
        }
    }

    fn announce_hit(&mut self, frame: &Frame, title: &str) {
        let level = if frame.level > 0 {
            format!("#{} ", frame.level)
        } else {
            String::new()
        };
        say!(
            self,
            "\n{}{title}, {level}{}",
            self.hitter(frame.thread()),
            self.frame_line(frame)
        );
        self.print_source_of(frame, false);
    }

    /// Queues the commands of the breakpoints just hit. Returns whether they all start with
    /// `silent`, in which case the stop is not announced.
    fn queue_commands(&mut self, hits: &[Hit]) -> bool {
        self.last_hits = hits.iter().map(|hit| hit.number).collect();
        let is_silent = |hit: &Hit| hit.commands.first().is_some_and(|first| first == "silent");
        self.scripts.breakpoint_commands = hits
            .iter()
            .flat_map(|hit| hit.commands[usize::from(is_silent(hit))..].to_vec())
            .collect();
        hits.iter().all(is_silent)
    }

    fn report_exception(&self, exception: &Exception) {
        let (name, signal) = describe::exception(exception.kind);
        say!(
            self,
            "\nCUDA Exception: {name}{}",
            exception
                .detail
                .as_ref()
                .map_or(String::new(), |detail| format!(": {detail}"))
        );
        if let Some(pc) = exception.pc {
            let is_in_view = self
                .engine
                .selected_frame()
                .ok()
                .is_none_or(|frame| frame.level == 0);
            let row = self
                .code()
                .locate(pc)
                .row
                .filter(|row| is_in_view || !row.line.file.is_ptx);
            let place = row.map_or(String::new(), |row| {
                format!(" ({})", describe::line(&row.line))
            });
            say!(self, "The exception was triggered at PC {pc:#x}{place}");
        }
        say!(self, "\nCUDA thread received signal {signal}, {name}.");
    }

    pub(crate) fn announce_focus(&self, thread: Focus) {
        match thread {
            Focus::Device(thread) => say!(
                self,
                "[Switching focus to {}]",
                describe::device_thread(&thread)
            ),
            Focus::Host(thread) => say!(self, "[Switching to {}]", describe::host_thread(&thread)),
            Focus::Process(_) => {}
        }
    }

    /// With `shows_address`, the pc comes first if it is in the middle of the line.
    pub(crate) fn print_source_of(&mut self, frame: &Frame, shows_address: bool) {
        let Some(line) = &frame.line else {
            // Optimised code may have no line, and `list` should not stay in another function.
            let declaration = frame
                .function
                .as_ref()
                .and_then(|it| it.declared_at.clone());
            return self.listing.center_on(declaration);
        };
        self.warn_if_stale(&line.file);
        let address = if shows_address && frame.is_mid_line {
            format!("{:#018x}\t", frame.pc())
        } else {
            String::new()
        };
        match describe::source_line(&self.engine, line) {
            _ if self.print_source_marker(frame) => {}
            Ok(text) => say!(self, "{address}{text}"),
            Err(_) if self.listing.is_known_missing(&line.file) => {
                say!(self, "{address}{}\tin {}", line.number, line.file.name)
            }
            Err(error) => say!(self, "{address}{}\t{error}", line.number),
        }
        self.listing.center_on(Some(line.clone()));
    }
}
