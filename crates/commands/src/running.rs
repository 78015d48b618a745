//! Starting, resuming and ending the program.

use crate::Session;
use crate::arguments::{self, required};
use crate::cores;
use crate::table::{Command, Complete, Repeat, command};
use engine::{Action, Arguments, BreakpointRequest, Result, Spec, refusal, refuse};
use target::signals;

const LAST_SIGNAL: i32 = 64;

pub fn commands() -> Vec<Command> {
    let stepping = |usage, aliases, handler| {
        command(usage, handler)
            .aliases(aliases)
            .repeats(Repeat::Whole)
    };
    vec![
        command("run  [ARGUMENTS]", run)
            .aliases(&["r"])
            .completes(Complete::File),
        command("start  [ARGUMENTS]", start).completes(Complete::File),
        stepping("continue  [N]", &["c", "cont", "fg"], resume),
        stepping("next  [N]", &["n"], |session, count| {
            step(session, count, Action::Step { over_calls: true })
        }),
        stepping("step  [N]", &["s"], |session, count| {
            step(session, count, Action::Step { over_calls: false })
        }),
        stepping("nexti  [N]", &["ni"], |session, count| {
            step(session, count, Action::Instruction { over_calls: true })
        }),
        stepping("stepi  [N]", &["si"], |session, count| {
            step(session, count, Action::Instruction { over_calls: false })
        }),
        stepping("finish", &["fin"], finish),
        stepping("until  [LOCATION]", &["u"], until).completes(Complete::Location),
        stepping("advance  LOCATION", &[], advance).completes(Complete::Location),
        command("kill", kill).aliases(&["k"]),
        command("attach  PID", attach),
        command("detach", detach),
        command("target core  HOST [GPU]", cores::open).completes(Complete::File),
        command("target cudacore  FILE", cores::open).completes(Complete::File),
        command("core-file  [HOST] [GPU]", cores::open_or_close).completes(Complete::File),
        command("gcore  [-host] [FILE]", cores::save)
            .aliases(&["generate-core-file"])
            .completes(Complete::File),
        command("capture  FILE", cores::capture).completes(Complete::File),
        command("file  PROGRAM", file).completes(Complete::File),
        command("handle  SIGNAL... ACTION...", handle).completes(Complete::Words(&[
            "stop", "nostop", "print", "noprint", "pass", "nopass", "all",
        ])),
        command("info signals  [SIGNAL]", info_signals).aliases(&["handle"]),
        command("quit  [STATUS]", quit).aliases(&["q", "exit"]),
    ]
}

/// Ends the run that is under way, if there is one and the user agrees.
fn end_for_restart(session: &mut Session) -> Result<()> {
    if !session.engine.is_alive() {
        return Ok(());
    }
    session.confirm(
        "The program being debugged has been started already. Start it from the beginning?",
    )?;
    session.python.check_may_resume()?;
    session.engine.release();
    session.notify_scripts(scripting::ScriptEvent::Ended(None));
    Ok(())
}

fn run(session: &mut Session, arguments: &str) -> Result<()> {
    end_for_restart(session)?;
    launch(session, arguments)
}

fn start(session: &mut Session, arguments: &str) -> Result<()> {
    end_for_restart(session)?;
    if session.engine.program_path().is_some() {
        let spec = Spec::Function {
            file: None,
            name: session.engine.entry_function(),
        };
        session.add_breakpoint(BreakpointRequest {
            is_temporary: true,
            ..BreakpointRequest::new(spec)
        })?;
    }
    launch(session, arguments)
}

fn launch(session: &mut Session, arguments: &str) -> Result<()> {
    if !arguments.is_empty() {
        session.engine.settings.arguments = Arguments::Shell(arguments.into());
    }
    if session.is_typed()
        && let Some(path) = session.engine.program_path()
    {
        say!(
            session,
            "Starting program: {} {}",
            path.display(),
            arguments_text(&session.engine.settings.arguments)
        );
    }
    session.python.check_may_resume()?;
    session.engine.start()?;
    session.await_stop().map(drop)
}

pub fn arguments_text(arguments: &Arguments) -> String {
    match arguments {
        Arguments::Shell(text) => text.clone(),
        Arguments::Words(words) => {
            shell_words::join(words.iter().map(|word| word.to_string_lossy()))
        }
    }
}

impl Session {
    /// Resumes the program. Returns whether it stopped at the end of a step, rather than for
    /// another reason.
    pub(crate) fn go(&mut self, action: Action) -> Result<bool> {
        self.python.check_may_resume()?;
        self.options.steps_instructions = matches!(action, Action::Instruction { .. });
        self.engine.resume(action)?;
        self.await_stop()
    }

    pub(crate) fn await_stop(&mut self) -> Result<bool> {
        self.resumptions += 1;
        self.scripts.note_resumption();
        self.notify_scripts(scripting::ScriptEvent::Resumed);
        if !self.options.waits_for_stops && !self.scripts.has_more_to_run() {
            return Ok(false);
        }
        self.console.get_mut().note_waiting();
        self.follow()
    }

    /// Runs `step` up to `count` times, and ends early if it returns false because something else
    /// stopped the program. Every step but the last is waited for, even if the front end does not
    /// wait for stops.
    pub(crate) fn repeat_step(
        &mut self,
        count: &str,
        step: impl Fn(&mut Self) -> Result<bool>,
    ) -> Result<()> {
        let waits = self.options.waits_for_stops;
        for left in (0..self.count(count)?).rev() {
            self.options.waits_for_stops = waits || left > 0;
            let has_ended = step(self);
            self.options.waits_for_stops = waits;
            if !has_ended? {
                break;
            }
            self.check_interrupt()?;
        }
        Ok(())
    }
}

fn resume(session: &mut Session, count: &str) -> Result<()> {
    session.engine.focus()?;
    if !count.is_empty() {
        let passes = session.count(count)?.saturating_sub(1);
        let numbers: Vec<_> = session
            .last_hits
            .iter()
            .copied()
            .filter(|&number| session.engine.breakpoints().get(number).is_ok())
            .collect();
        if numbers.is_empty() {
            say!(session, "Not stopped at any breakpoint; argument ignored.");
        }
        numbers
            .into_iter()
            .try_for_each(|number| session.set_ignore_count(number, passes))?;
    }
    if session.is_typed() {
        say!(session, "Continuing.");
    }
    session.go(Action::Continue).map(drop)
}

fn step(session: &mut Session, count: &str, action: Action) -> Result<()> {
    session.engine.focus()?;
    session.repeat_step(count, |session| {
        let frame = session.engine.selected_frame()?;
        if matches!(action, Action::Step { .. }) && frame.line.is_none() && !frame.has_variables() {
            let name = frame
                .name()
                .ok_or_else(|| refusal!("Cannot find bounds of current function"))?;
            say!(
                session,
                "Single stepping until exit from function {name},\n\
                 which has no line number information."
            );
        }
        session.go(action.clone())
    })
}

fn finish(session: &mut Session, _: &str) -> Result<()> {
    let thread = session.engine.focus()?;
    let frame = session.engine.selected_frame()?;
    if session.is_typed()
        && !frame.is_kernel()
        && session
            .engine
            .stacks()
            .frames(thread, frame.level + 2)?
            .len()
            > frame.level + 1
    {
        say!(
            session,
            "Run till exit from {}",
            session.numbered_frame(&frame)
        );
    }
    session.go(Action::Finish).map(drop)
}

fn reach(session: &mut Session, location: &str, in_callees: bool) -> Result<()> {
    session.engine.focus()?;
    let spec = Spec::parse(
        location,
        session.engine.selected_frame()?.line.as_ref(),
        &session.engine.context(),
    )?;
    session.go(Action::Reach { spec, in_callees }).map(drop)
}

fn until(session: &mut Session, location: &str) -> Result<()> {
    if location.is_empty() {
        session.go(Action::Until).map(drop)
    } else {
        reach(session, location, false)
    }
}

fn advance(session: &mut Session, location: &str) -> Result<()> {
    reach(session, required(location, "a location")?, true)
}

fn report_parting(session: &mut Session, pid: Option<i32>, how: &str) {
    session.notify_scripts(scripting::ScriptEvent::Ended(None));
    match pid {
        Some(pid) => say!(session, "[Inferior 1 (process {pid}) {how}]"),
        None => say!(session, "[Kernel {how}]"),
    }
}

fn kill(session: &mut Session, _: &str) -> Result<()> {
    if session.engine.core_command().is_some() {
        refuse!("The program is not being run: this is a core file.");
    }
    session.engine.focus()?;
    session.confirm("Kill the program being debugged?")?;
    let pid = session.engine.main_pid();
    session.engine.kill()?;
    report_parting(session, pid, "killed");
    Ok(())
}

fn attach(session: &mut Session, pid: &str) -> Result<()> {
    let pid = required(pid, "process-id to attach")?;
    let pid = pid
        .parse()
        .ok()
        .filter(|&pid: &i32| pid > 0)
        .ok_or_else(|| refusal!("Illegal process-id: {pid}."))?;
    if session.engine.is_alive() {
        session.confirm("A program is being debugged already. Leave it?")?;
    }
    if session.is_typed() {
        say!(session, "Attaching to process {pid}");
    }
    session.engine.attach(pid)?;
    session.follow().map(drop)
}

fn detach(session: &mut Session, _: &str) -> Result<()> {
    let pid = session.engine.main_pid();
    session.engine.detach()?;
    report_parting(session, pid, "detached");
    Ok(())
}

fn file(session: &mut Session, path: &str) -> Result<()> {
    session.listing = Default::default();
    session
        .engine
        .load_program(&arguments::path(required(path, "a program")?))
}

/// The signal with a name or a number.
pub fn signal_named(name: &str) -> Result<i32> {
    let numbered = name.parse().ok();
    signals::from_name(name)
        .or(numbered.filter(|number| (1..=LAST_SIGNAL).contains(number)))
        .ok_or_else(|| refusal!("No signal is called \"{name}\"."))
}

fn handle(session: &mut Session, arguments: &str) -> Result<()> {
    let mut chosen = Vec::new();
    let mut actions = Vec::new();
    for word in required(arguments, "signal to handle")?.split_whitespace() {
        match (word, signal_named(word)) {
            (_, Ok(signal)) => chosen.push(signal),
            ("all", _) => chosen.extend(
                (1..=LAST_SIGNAL)
                    .filter(|&signal| !matches!(&*signals::name(signal), "SIGINT" | "SIGTRAP")),
            ),
            (
                "stop" | "nostop" | "print" | "noprint" | "pass" | "nopass" | "ignore" | "noignore",
                _,
            ) => actions.push(word),
            _ => refuse!("Unrecognized flag word: \"{word}\"."),
        }
    }
    for &signal in &chosen {
        let mut handling = session.engine.settings.signal_handling(signal);
        for &action in &actions {
            match action {
                "stop" => {
                    handling.stop = true;
                    handling.print = true;
                }
                "noprint" => {
                    handling.stop = false;
                    handling.print = false;
                }
                "nostop" => handling.stop = false,
                "print" => handling.print = true,
                _ => handling.pass = matches!(action, "pass" | "noignore"),
            }
        }
        session.engine.settings.handle_signal(signal, handling);
    }
    if session.is_typed() {
        print_signals(session, &chosen);
    }
    Ok(())
}

fn info_signals(session: &mut Session, name: &str) -> Result<()> {
    let chosen = match name {
        "" => (1..=LAST_SIGNAL).collect(),
        _ => vec![signal_named(name)?],
    };
    print_signals(session, &chosen);
    Ok(())
}

fn print_signals(session: &Session, chosen: &[i32]) {
    say!(
        session,
        "Signal        Stop\tPrint\tPass to program\tDescription"
    );
    for &signal in chosen {
        let handling = session.engine.settings.signal_handling(signal);
        let [stop, print, pass] = [handling.stop, handling.print, handling.pass]
            .map(|flag| if flag { "Yes" } else { "No" });
        say!(
            session,
            "{:<14}{stop}\t{print}\t{pass}\t\t{}",
            signals::name(signal),
            signals::description(signal)
        );
    }
}

fn quit(session: &mut Session, status: &str) -> Result<()> {
    let status = if status.is_empty() {
        0
    } else {
        session.integer(status)? as i32
    };
    if session.engine.is_alive() && !session.engine.is_core() {
        let fate = if session.engine.is_attached() {
            "detached"
        } else {
            "killed"
        };
        session.confirm(&format!(
            "A debugging session is active, and the program will be {fate}. Quit anyway?"
        ))?;
    }
    session.exit_status = Some(status);
    Ok(())
}
