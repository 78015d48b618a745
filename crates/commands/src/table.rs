//! The one table of commands, which feeds look-up, help, completion and the reference.

use crate::lacking::{self, Lack};
use crate::settings::{self, Setting};
use crate::{
    Session, across, applying, breakpoints, catching, cuda, data, definitions, diverting, examine,
    help, host_catching, listing, machine, memory, processes, redirection, reverse, running,
    saving, scripts, skipping, stack, symbols, threads,
};
use engine::{Result, refuse};
use std::sync::LazyLock;

/// Runs a command, given the text of its arguments.
pub type Handler = fn(&mut Session, &str) -> Result<()>;

/// What running a command does.
#[derive(Clone, Copy)]
enum Dispatch {
    Run(Handler),
    /// Checks the value of a setting that changes nothing.
    Ignore(Handler),
    Set(&'static Setting),
    Show(&'static Setting),
}

/// What a command's arguments are completed with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Complete {
    Nothing,
    Expression,
    Location,
    File,
    Command,
    Words(&'static [&'static str]),
}

/// What an empty line does after a command.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Repeat {
    Never,
    Whole,
    /// The command goes on from where it left off.
    WithoutArguments,
}

#[derive(Clone)]
pub struct Command {
    /// All its words: `info cuda kernels`.
    pub words: Vec<&'static str>,
    /// Other spellings of its last word.
    pub aliases: &'static [&'static str],
    /// The synopsis of its arguments. A command with an empty one refuses any.
    pub arguments: &'static str,
    pub complete: Complete,
    repeat: Repeat,
    dispatch: Dispatch,
}

/// `usage` is the command's words, then two spaces and its arguments if it takes any.
pub fn command(usage: &'static str, handler: Handler) -> Command {
    Command::new("", usage, Dispatch::Run(handler))
}

/// One of GDB's settings that is accepted, if `check` passes its value, and changes nothing.
pub fn ignored_setting(usage: &'static str, check: Handler) -> Command {
    Command::new("set", usage, Dispatch::Ignore(check))
}

impl Command {
    fn new(prefix: &'static str, usage: &'static str, dispatch: Dispatch) -> Self {
        let (name, arguments) = usage.split_once("  ").unwrap_or((usage, ""));
        let words = prefix.split_whitespace().chain(name.split(' ')).collect();
        Self {
            words,
            aliases: &[],
            arguments,
            complete: Complete::Nothing,
            repeat: Repeat::Never,
            dispatch,
        }
    }

    pub fn aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    pub fn completes(self, complete: Complete) -> Self {
        Self { complete, ..self }
    }

    pub fn repeats(self, repeat: Repeat) -> Self {
        Self { repeat, ..self }
    }

    pub fn name(&self) -> String {
        self.words.join(" ")
    }

    pub fn is_ignored_setting(&self) -> bool {
        matches!(self.dispatch, Dispatch::Ignore(_))
    }

    pub fn shows_setting(&self) -> bool {
        matches!(self.dispatch, Dispatch::Show(_))
    }

    /// The setting that a `show` command shows.
    pub fn shown_setting(&self) -> Option<&'static Setting> {
        match self.dispatch {
            Dispatch::Show(setting) => Some(setting),
            _ => None,
        }
    }

    /// The setting that it changes, if it is the `set` of one.
    pub fn setting(&self) -> Option<&'static Setting> {
        match self.dispatch {
            Dispatch::Set(setting) => Some(setting),
            _ => None,
        }
    }

    pub fn run(&self, session: &mut Session, arguments: &str) -> Result<()> {
        match self.dispatch {
            Dispatch::Run(handler) | Dispatch::Ignore(handler) => handler(session, arguments),
            Dispatch::Set(setting) => {
                let view = session.engine.settings.view;
                (setting.set)(session, arguments)?;
                if session.engine.settings.view != view {
                    session.listing.center_on(
                        session
                            .engine
                            .selected_frame()
                            .ok()
                            .and_then(|frame| frame.line),
                    );
                }
                Ok(())
            }
            Dispatch::Show(setting) => {
                say!(
                    session,
                    "{} is {}.",
                    self.words[1..].join(" "),
                    (setting.get)(session)
                );
                Ok(())
            }
        }
    }
}

/// A group of commands that `help` lists together, and a section of the reference.
pub struct Topic {
    /// What follows `help`.
    pub name: &'static str,
    pub title: &'static str,
    /// The contents of `help/NAME.txt`.
    pub help_file: &'static str,
    pub commands: Vec<Command>,
}

macro_rules! topic {
    ($name:literal, $title:literal, [$($list:path),+]) => {
        Topic {
            name: $name,
            title: $title,
            help_file: include_str!(concat!("../help/", $name, ".txt")),
            commands: [$($list()),+].concat(),
        }
    };
}

pub static TOPICS: LazyLock<Vec<Topic>> = LazyLock::new(|| {
    vec![
        topic!(
            "running",
            "Running the program",
            [
                running::commands,
                reverse::commands,
                diverting::commands,
                skipping::commands
            ]
        ),
        topic!(
            "breakpoints",
            "Breakpoints",
            [
                breakpoints::commands,
                catching::commands,
                host_catching::commands,
                saving::commands
            ]
        ),
        topic!(
            "stack",
            "Stacks and threads",
            [
                stack::commands,
                threads::commands,
                applying::commands,
                processes::commands,
                crate::python_frames::commands
            ]
        ),
        topic!("kernels", "CUDA", [cuda::commands]),
        topic!(
            "data",
            "Data",
            [
                data::commands,
                examine::commands,
                across::commands,
                memory::commands
            ]
        ),
        topic!(
            "files",
            "Source and machine code",
            [
                listing::commands,
                machine::commands,
                symbols::commands,
                crate::searching::commands
            ]
        ),
        topic!(
            "support",
            "Scripts and help",
            [
                scripts::commands,
                definitions::commands,
                redirection::commands,
                help::commands,
                crate::interfaces::commands
            ]
        ),
        topic!("python", "Python", [crate::python::commands]),
        topic!(
            "settings",
            "Settings",
            [
                setting_commands,
                settings::commands,
                crate::layout::commands
            ]
        ),
    ]
});

/// A `set` and a `show` command for each setting.
fn setting_commands() -> Vec<Command> {
    let pair = |setting: &'static Setting| {
        let set = Command::new("set", setting.usage, Dispatch::Set(setting));
        let show = Command {
            arguments: "",
            ..Command::new("show", setting.usage, Dispatch::Show(setting))
        };
        [set.completes(setting.complete), show]
    };
    settings::SETTINGS.iter().flat_map(pair).collect()
}

pub fn all() -> impl Iterator<Item = &'static Command> {
    TOPICS.iter().flat_map(|topic| &topic.commands)
}

/// The commands whose words start with `path`, sorted by their words.
fn under(path: &[&str]) -> &'static [&'static Command] {
    static SORTED: LazyLock<Vec<&Command>> = LazyLock::new(|| {
        let mut commands = Vec::from_iter(all());
        commands.sort_by_key(|command| &command.words);
        commands
    });
    let rest = &SORTED[SORTED.partition_point(|command| command.words[..] < *path)..];
    &rest[..rest.partition_point(|command| command.words.starts_with(path))]
}

/// The words that can follow `path`, sorted.
pub fn words_after(path: &[&str]) -> Vec<&'static str> {
    let following = under(path).iter().filter_map(|it| it.words.get(path.len()));
    let mut words = Vec::from_iter(following.copied());
    words.dedup();
    words
}

pub fn named(path: &[&str]) -> Option<&'static Command> {
    under(path).first().copied().filter(|it| it.words == path)
}

/// Splits off the longest start of `text` that can be a command's word.
pub fn split_word(text: &str) -> (&str, &str) {
    let length = match text.starts_with(['!', '|']) {
        true => 1,
        false => text
            .find(|c: char| !(c.is_ascii_alphanumeric() || matches!(c, '-' | '_')))
            .unwrap_or(text.len()),
    };
    (&text[..length], text[length..].trim_start())
}

/// Whether `word` starts the left side of an assignment, as in `set width = 1`, though it may name
/// a setting too.
fn starts_assignment(word: &str, after: &str) -> bool {
    const OPERATORS: [&str; 11] = [
        "=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>=",
    ];
    const SUFFIXES: [&str; 6] = ["[", ".", "->", "::", "++", "--"];
    let is_attached = OPERATORS
        .iter()
        .chain(&SUFFIXES)
        .any(|start| after.starts_with(start));
    // A setting's value may start with anything else, as in `set cwd ..` and `set args --fast`.
    let is_setting =
        words_after(&["set"]).contains(&word) || lacking::find(&["set"], word).is_some();
    let is_apart = !is_setting
        && OPERATORS
            .iter()
            .chain(&["[", "."])
            .any(|start| after.trim_start().starts_with(start));
    is_attached || is_apart || OPERATORS.contains(&crate::arguments::first_word(after).0)
}

/// The command words that start a line, with abbreviations expanded, and the rest of the line.
pub fn resolve(line: &str) -> Result<(Vec<&'static str>, &str)> {
    let mut path = Vec::new();
    let mut rest = line.trim_start();
    loop {
        let (word, after) = split_word(rest);
        if word.is_empty() || path == ["set"] && starts_assignment(word, &rest[word.len()..]) {
            return Ok((path, rest));
        }
        let aliased = || {
            let mut siblings = all().filter(|command| {
                command
                    .words
                    .split_last()
                    .is_some_and(|(_, parents)| parents == path)
            });
            siblings
                .find(|command| command.aliases.contains(&word))?
                .words
                .last()
                .copied()
        };
        let mut longer = words_after(&path);
        longer.retain(|choice| choice.starts_with(word));
        match (
            longer
                .iter()
                .copied()
                .find(|choice| *choice == word)
                .or_else(aliased),
            longer.as_slice(),
        ) {
            (Some(chosen), _) => path.push(chosen),
            // The whole name of a command that we lack abbreviates no other.
            (None, _) if lacking::find(&path, rest).is_some() => return Ok((path, rest)),
            // After `skip`, any other word is the name of a function.
            (None, _) if path == ["skip"] => return Ok((path, rest)),
            (None, &[chosen]) => path.push(chosen),
            (None, []) => return Ok((path, rest)),
            (None, _) => refuse!(
                "Ambiguous {}command \"{rest}\": {}.",
                with_space(&path),
                longer.join(", ")
            ),
        }
        rest = after;
    }
}

/// The words of a path, each with a space after it.
pub fn with_space(path: &[&str]) -> String {
    path.iter().map(|word| format!("{word} ")).collect()
}

/// The command that a line names, and the text of its arguments.
pub fn look_up(line: &str) -> Result<(&'static Command, &str)> {
    let (path, rest) = resolve(line)?;
    match lack_at(&path, rest) {
        Some((lack, _)) => Err(lack.refusal()),
        None => command_at(&path, rest),
    }
}

/// What simtdbg lacks, if that is what [`resolve`] has found, and its arguments.
pub fn lack_at<'a>(path: &[&str], rest: &'a str) -> Option<(&'static Lack, &'a str)> {
    let (word, _) = split_word(rest);
    let is_assignment = path == ["set"] && starts_assignment(word, &rest[word.len()..]);
    lacking::find(path, rest).filter(|_| !is_assignment)
}

/// The command that [`resolve`] has found, and the text of its arguments.
fn command_at<'a>(path: &[&str], rest: &'a str) -> Result<(&'static Command, &'a str)> {
    match named(path) {
        Some(command) if !command.arguments.is_empty() || rest.is_empty() => Ok((command, rest)),
        Some(command) if words_after(path).is_empty() => {
            refuse!("\"{}\" takes no arguments.", command.name())
        }
        _ if rest.is_empty() => {
            refuse!(
                "\"{}\" must be followed by one of: {}.",
                path.join(" "),
                words_after(path).join(", ")
            )
        }
        _ => {
            let word = rest.split_whitespace().next().unwrap_or(rest);
            refuse!(
                "Undefined {}command: \"{word}\".  Try \"{}\".",
                with_space(path),
                format!("help {}", path.join(" ")).trim()
            )
        }
    }
}

/// The command that an empty line repeats after `line`. It is empty if there is none.
pub fn repetition(line: &str) -> String {
    match look_up(line) {
        Ok((
            Command {
                repeat: Repeat::Whole,
                ..
            },
            _,
        )) => line.into(),
        Ok((
            command @ Command {
                repeat: Repeat::WithoutArguments,
                ..
            },
            arguments,
        )) => command.name() + if arguments == "-" { " -" } else { "" },
        _ => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name_of(line: &str) -> (String, &str) {
        let (command, arguments) = look_up(line).unwrap();
        (command.name(), arguments)
    }

    #[test]
    fn takes_gdbs_abbreviations() {
        for (line, name, arguments) in [
            ("b main", "break", "main"),
            ("p/x 1", "print", "/x 1"),
            ("i b", "info breakpoints", ""),
            ("info cuda k", "info cuda kernels", ""),
            ("s", "step", ""),
            ("fin", "finish", ""),
            ("disp x", "display", "x"),
            ("dis 1", "disable", "1"),
            ("t a all bt", "thread apply", "all bt"),
            ("cuda thread(10,0,0)", "cuda", "thread(10,0,0)"),
            ("set p = 3", "set", "p = 3"),
            ("set width = 5", "set", "width = 5"),
            ("set height=7", "set", "height=7"),
            ("set wid <<= 1", "set", "wid <<= 1"),
            ("set style.size = 1", "set", "style.size = 1"),
            ("set language->id = 1", "set", "language->id = 1"),
            ("set args[0] = 1", "set", "args[0] = 1"),
            ("set args = 0", "set", "args = 0"),
            ("set history++", "set", "history++"),
            ("set args --fast -n=1", "set args", "--fast -n=1"),
            ("set cwd ..", "set cwd", ".."),
            ("set prompt =>", "set prompt", "=>"),
            ("set var ++i", "set variable", "++i"),
            ("set var ::count = 1", "set variable", "::count = 1"),
            ("set p pretty", "set print pretty", ""),
            ("!ls", "shell", "ls"),
        ] {
            assert_eq!(name_of(line), (name.to_string(), arguments), "{line}");
        }
    }

    #[test]
    fn names_what_it_does_not_know() {
        let error = |line| look_up(line).err().unwrap().to_string();
        assert_eq!(
            error("frobnicate 1"),
            "Undefined command: \"frobnicate\".  Try \"help\"."
        );
        assert_eq!(
            error("info zzz"),
            "Undefined info command: \"zzz\".  Try \"help info\"."
        );
        assert!(error("de").starts_with("Ambiguous command \"de\": define, delete, de"));
    }

    #[test]
    fn no_two_commands_share_a_name() {
        let names: std::collections::BTreeSet<_> = all().map(Command::name).collect();
        assert_eq!(names.len(), all().count());
    }
}
