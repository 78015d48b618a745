//! GDB's catchpoints on the host: exceptions, system calls, signals, processes and libraries.

use crate::Session;
use crate::arguments::required;
use crate::breakpoints::split_keyword;
use crate::running::signal_named;
use crate::table::{self, Command, Complete, command};
use engine::{
    CaughtEvent, ExceptionStage, HostTrigger, NamePattern, Result, Trigger, refusal, refuse,
};
use std::path::PathBuf;
use target::signals;

pub fn commands() -> Vec<Command> {
    vec![
        command("catch throw  [REGEX] [if CONDITION]", |session, text| {
            add(session, text, |it| exception(ExceptionStage::Throw, it))
        }),
        command("catch rethrow  [if CONDITION]", |session, text| {
            add(session, text, |it| {
                nothing(it).and_then(|()| exception(ExceptionStage::Rethrow, it))
            })
        }),
        command("catch catch  [REGEX] [if CONDITION]", |session, text| {
            add(session, text, |it| exception(ExceptionStage::Catch, it))
        }),
        command(
            "catch syscall  [NAME|NUMBER|g:GROUP...] [if CONDITION]",
            |session, text| add(session, text, system_calls),
        ),
        command(
            "catch signal  [SIGNAL...|all] [if CONDITION]",
            |session, text| add(session, text, signal_list),
        ),
        command("catch fork  [if CONDITION]", |session, text| {
            add(session, text, |it| {
                nothing(it).map(|()| HostTrigger::Fork { is_vfork: false })
            })
        }),
        command("catch vfork  [if CONDITION]", |session, text| {
            add(session, text, |it| {
                nothing(it).map(|()| HostTrigger::Fork { is_vfork: true })
            })
        }),
        command("catch exec  [if CONDITION]", |session, text| {
            add(session, text, |it| nothing(it).map(|()| HostTrigger::Exec))
        }),
        command("catch load  [REGEX] [if CONDITION]", |session, text| {
            add(session, text, |it| {
                NamePattern::new(it).map(HostTrigger::Load)
            })
        }),
        command("catch unload  [REGEX] [if CONDITION]", |session, text| {
            add(session, text, |it| {
                NamePattern::new(it).map(HostTrigger::Unload)
            })
        }),
        command("tcatch  EVENT [ARGUMENTS]", catch_once).completes(Complete::Words(&[
            "throw", "rethrow", "catch", "syscall", "signal", "fork", "vfork", "exec", "load",
            "unload", "cuda",
        ])),
    ]
}

fn add(
    session: &mut Session,
    text: &str,
    parse: impl FnOnce(&str) -> Result<HostTrigger>,
) -> Result<()> {
    let trigger = parse(split_keyword(text, "if").0)?;
    crate::catching::add(session, text, |_| Trigger::Host(trigger))
}

fn nothing(text: &str) -> Result<()> {
    if !text.is_empty() {
        refuse!("This catchpoint takes only a condition, and \"{text}\" is none.");
    }
    Ok(())
}

fn exception(stage: ExceptionStage, pattern: &str) -> Result<HostTrigger> {
    Ok(HostTrigger::Exception(stage, NamePattern::new(pattern)?))
}

fn system_calls(text: &str) -> Result<HostTrigger> {
    let mut numbers = Vec::new();
    for word in text.split_whitespace() {
        if let Some(name) = word.strip_prefix("g:").or(word.strip_prefix("group:")) {
            let group = arch::system_calls::group(name);
            numbers.extend(group.ok_or_else(|| refusal!("Unknown syscall group '{name}'."))?);
            continue;
        }
        let given = word.parse::<u32>().ok().map(i64::from);
        let found = given.or_else(|| arch::system_calls::number(word));
        numbers.push(found.ok_or_else(|| refusal!("Unknown syscall name '{word}'."))?);
    }
    Ok(HostTrigger::SystemCall(numbers))
}

fn signal_list(text: &str) -> Result<HostTrigger> {
    let numbers: Result<_> = match text {
        "all" => Ok((1..=signals::LAST).collect()),
        _ => text.split_whitespace().map(signal_named).collect(),
    };
    numbers.map(HostTrigger::Signal)
}

fn catch_once(session: &mut Session, text: &str) -> Result<()> {
    let line = format!("catch {}", required(text, "an event to catch")?);
    let (command, arguments) = table::look_up(&line)?;
    command.run(session, arguments)?;
    let number = session.number("$bpnum")?;
    let engine = &mut session.engine;
    engine.update_breakpoint(number, |it| it.request.is_temporary = true)
}

/// What a stop says in brackets about the event that it has caught.
pub fn describe(event: &CaughtEvent) -> String {
    let list = |paths: &[PathBuf]| {
        let names: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
        names.join(", ")
    };
    match event {
        CaughtEvent::Exception(ExceptionStage::Throw, _) => "exception thrown".into(),
        CaughtEvent::Exception(ExceptionStage::Rethrow, _) => "exception rethrown".into(),
        CaughtEvent::Exception(ExceptionStage::Catch, _) => "exception caught".into(),
        CaughtEvent::SystemCall { number, is_entry } => {
            let end = if *is_entry {
                "call to"
            } else {
                "returned from"
            };
            format!("{end} syscall {}", arch::system_calls::name(*number))
        }
        CaughtEvent::Signal(signal) => format!("signal {}", signals::name(*signal)),
        CaughtEvent::Fork { child, is_vfork } => {
            let verb = if *is_vfork { "vforked" } else { "forked" };
            format!("{verb} process {child}")
        }
        CaughtEvent::Exec(program) => format!("exec'd {}", program.display()),
        CaughtEvent::Load(paths) => format!("loaded {}", list(paths)),
        CaughtEvent::Unload(paths) => format!("unloaded {}", list(paths)),
    }
}
