//! Commands of the prompt, as a client sends them and as other commands are carried out.

use crate::Server;
use crate::outbox::Audience;
use crate::record::{Fields, Item, fields};
use crate::request::Request;
use crate::table::{Effect, Operations};
use commands::command_name;
use engine::{Result, refuse};

/// The most completions in one answer.
const MAX_COMPLETIONS: usize = 200;

/// The first words of the commands that make sense while the program runs.
const FOR_RUNNING_PROGRAM: [&str; 20] = [
    "break",
    "tbreak",
    "dprintf",
    "catch",
    "delete",
    "clear",
    "enable",
    "disable",
    "condition",
    "ignore",
    "commands",
    "set",
    "show",
    "handle",
    "echo",
    "help",
    "complete",
    "kill",
    "detach",
    "quit",
];

/// The commands that a final `&` runs in the background.
const FOR_BACKGROUND: [&str; 12] = [
    "run", "start", "continue", "next", "step", "nexti", "stepi", "finish", "until", "advance",
    "jump", "signal",
];

pub const OPERATIONS: &[Operations] = &[
    (Effect::Any, &[("interpreter-exec", interpreter_exec)]),
    (Effect::Edits, &[("gdb-set", set)]),
    (Effect::None, &[("gdb-show", show)]),
    (Effect::Reads, &[("complete", complete)]),
];

impl Server<'_> {
    /// Runs a command of the prompt, which returns as soon as it has resumed the program.
    pub(crate) fn execute(&mut self, line: &str) -> Result<()> {
        let was_running = self.interfaces.is_running.get();
        let outcome = self.session.execute(line);
        self.note_resumption(line, was_running);
        outcome
    }

    /// The same with nothing printed but warnings, for a command whose result says it all.
    pub(crate) fn execute_quietly(&mut self, line: &str) -> Result<Fields> {
        self.quietly(|server| server.execute(line))?;
        Ok(Fields::default())
    }

    pub(crate) fn quietly<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        self.interfaces.exchange.borrow_mut().is_quiet = true;
        let outcome = work(self);
        self.interfaces.exchange.borrow_mut().is_quiet = false;
        outcome
    }

    fn note_resumption(&mut self, line: &str, was_running: bool) {
        if !was_running && self.session.engine.is_running() {
            let name = command_name(line).unwrap_or_default();
            self.is_in_background = false;
            self.is_continuing = matches!(&*name, "run" | "start" | "continue" | "jump" | "signal");
        }
    }

    fn announce_setting(&self, line: &str, audience: Audience) {
        if let Some(command) = command_name(line)
            && let Some(name) = command.strip_prefix("set ")
            && let Some(value) = self.session.setting(name)
        {
            let change = fields! { "param" => name, "value" => value };
            let outbox = &self.interfaces.outbox;
            outbox.record(audience, "=cmd-param-changed", &change);
        }
    }
}

/// Runs console commands, of which all but the last wait for the program to stop. An empty line
/// that `is_typed` repeats the last command.
pub fn run_lines(server: &mut Server, text: &str, is_typed: bool) -> Result<()> {
    let interfaces = server.interfaces.clone();
    let mut lines = text.lines().map(String::from);
    let mut next = Some(lines.next().unwrap_or_default());
    interfaces.exchange.borrow_mut().unread_lines = lines.collect();
    interfaces.exchange.borrow_mut().logs_error = true;
    while let Some(mut line) = next {
        if is_typed {
            line = server.session.line_to_run(&line);
        }
        let has_more = !interfaces.exchange.borrow().unread_lines.is_empty();
        server.session.options.waits_for_stops = has_more;
        let outcome = run_line(server, &line);
        server.session.options.waits_for_stops = false;
        outcome?;
        server.announce_setting(&line, Audience::All);
        next = interfaces.exchange.borrow_mut().unread_lines.pop_front();
    }
    Ok(())
}

/// The command in a line that asks for it to run in the background.
fn without_ampersand(line: &str) -> Option<&str> {
    let command = line.trim_end().strip_suffix('&')?.trim_end();
    FOR_BACKGROUND
        .contains(&&*command_name(command)?)
        .then_some(command)
}

fn run_line(server: &mut Server, line: &str) -> Result<()> {
    if line.trim() == "interrupt" {
        return server.session.engine.interrupt();
    }
    if line.trim().is_empty() {
        return Ok(());
    }
    if !server.session.engine.is_running() {
        server.session.options.prints_steps = true;
        let Some(line) = without_ampersand(line) else {
            return server.execute(line);
        };
        server.interfaces.is_async.set(true);
        let outcome = server.execute(line);
        server.is_in_background = true;
        return outcome;
    }
    let name = command_name(line).unwrap_or_default();
    let first_word = name.split(' ').next().unwrap_or_default();
    if !FOR_RUNNING_PROGRAM.contains(&first_word) && name != "info breakpoints" {
        server.require_stopped()?;
    }
    server.while_stopped(|server| server.execute(line))
}

fn interpreter_exec(server: &mut Server, request: &Request) -> Result<Fields> {
    let mut words = request.words()?;
    let interpreter = words.required("an interpreter and a command")?;
    if interpreter != "console" {
        refuse!("-interpreter-exec takes only \"console\", not \"{interpreter}\".");
    }
    let mut lines = vec![words.required("a command")?];
    lines.extend(words);
    server.in_selection(request, |server| {
        run_lines(server, &lines.join("\n"), false)
    })?;
    Ok(Fields::default())
}

fn set(server: &mut Server, request: &Request) -> Result<Fields> {
    let line = format!("set {}", request.text);
    server.in_selection(request, |server| server.execute(&line))?;
    server.announce_setting(&line, server.interfaces.bystanders());
    Ok(Fields::default())
}

fn show(server: &mut Server, request: &Request) -> Result<Fields> {
    if let Some(value) = server.session.setting(request.text) {
        return Ok(fields! { "value" => value });
    }
    let line = format!("show {}", request.text);
    server.while_stopped(|server| server.execute(&line))?;
    Ok(Fields::default())
}

fn complete(server: &mut Server, request: &Request) -> Result<Fields> {
    let typed = request.words()?.only("the start of a command")?;
    let found = server.session.complete(&typed);
    let whole = |word: &str| format!("{}{word}", &typed[..found.start]);
    // The words are sorted, so the first and the last differ soonest.
    let ends = found.words.first().zip(found.words.last());
    let common = ends.map(|(first, last)| {
        let pairs = first.chars().zip(last.chars());
        let shared = pairs.take_while(|(left, right)| left == right);
        whole(&shared.map(|(character, _)| character).collect::<String>())
    });
    let listed = found.words.iter().take(MAX_COMPLETIONS);
    Ok(fields! {
        "completion" => common,
        "matches" => Item::list(listed.map(|word| whole(word))),
        "max_completions_reached" => u8::from(found.words.len() > MAX_COMPLETIONS),
    })
}
