//! Showing source, and saying where to find it.

use crate::arguments::{self, required};
use crate::table::{Command, Complete, Repeat, command};
use crate::{Session, describe};
use debuginfo::{Line, SourceFile};
use engine::{Result, SiteKind, Spec, Staleness, refusal, refuse};
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

pub fn commands() -> Vec<Command> {
    vec![
        command("list  [LOCATION | FIRST,LAST | -]", list)
            .aliases(&["l"])
            .completes(Complete::Location)
            .repeats(Repeat::WithoutArguments),
        command("directory  [FOLDER...]", directory).completes(Complete::File),
        command("show directories", show_directories),
        command("set substitute-path  FROM TO", substitute).completes(Complete::File),
        command("unset substitute-path  [FROM]", unsubstitute),
        command("show substitute-path", show_substitutions),
        command("info line  [LOCATION]", info_line).completes(Complete::Location),
        command("info source", info_source),
        command("info functions  [REGEX]", info_functions),
    ]
}

#[derive(Default)]
pub struct Listing {
    /// The line that was last stopped at or listed.
    current: Option<Line>,
    /// The first line of the last listing, if there has been one since the last stop.
    first_listed: Option<u32>,
    /// The files that have been reported as missing.
    missing: HashSet<PathBuf>,
    /// The files that have been reported as out of date, and still are.
    stale: HashMap<PathBuf, Staleness>,
}

impl Listing {
    pub fn center_on(&mut self, line: Option<Line>) {
        if line.is_some() {
            self.current = line;
            self.first_listed = None;
        }
    }

    /// Records that `file` is missing, and returns whether that had been recorded before.
    pub fn is_known_missing(&mut self, file: &SourceFile) -> bool {
        !self.missing.insert(file.path.clone())
    }
}

impl Session {
    /// Warns, once for each change, if a source file differs from the one that was compiled.
    pub fn warn_if_stale(&mut self, file: &SourceFile) {
        let Some(staleness) = self.engine.staleness(file) else {
            self.listing.stale.remove(&file.path);
            return;
        };
        if self.listing.stale.insert(file.path.clone(), staleness) != Some(staleness) {
            self.print_error(&format!("warning: {}\n", staleness.describe(file)));
        }
    }

    /// The line that a bare line number or an offset is relative to: the last one shown, or else
    /// where the program starts.
    pub fn current_line(&self) -> Option<Line> {
        let start = || {
            self.engine
                .sites_of(
                    self.engine.focused_process(),
                    &Spec::Function {
                        file: None,
                        name: self.engine.entry_function(),
                    },
                )
                .into_iter()
                .next()?
                .line
        };
        self.listing.current.clone().or_else(start)
    }

    pub(crate) fn spec(&self, text: &str) -> Result<Spec> {
        let is_relative = text
            .trim_start()
            .starts_with(|c: char| c.is_ascii_digit() || c == '+' || c == '-');
        let here = is_relative.then(|| self.current_line()).flatten();
        Spec::parse(text, here.as_ref(), &self.engine.context())
    }

    /// The line that a location names, whether or not it has code. For a function, that is its
    /// heading.
    fn line_of(&self, spec: &Spec) -> Result<Line> {
        if let Spec::Line { file, line } = spec {
            let current = self
                .listing
                .current
                .iter()
                .map(|line| line.file.clone())
                .find(|current| current.path.ends_with(file));
            let found = current.or_else(|| self.code().files_named(file).into_iter().next());
            return Ok(Line {
                file: found.ok_or_else(|| refusal!("No source file named {file}."))?,
                number: *line,
            });
        }
        let site = self.first_site(spec)?;
        let heading = site
            .function
            .filter(|_| matches!(spec, Spec::Function { .. }))
            .and_then(|function| function.declared_at);
        let heading = heading.filter(|heading| {
            site.line
                .as_ref()
                .is_none_or(|line| line.file.path == heading.file.path)
        });
        heading
            .or(site.line)
            .ok_or_else(|| refusal!("No line number information available for {spec}."))
    }

    /// The names of the program's own functions that match a regular expression.
    pub(crate) fn functions_matching(&self, pattern: &str) -> Result<Vec<String>> {
        let pattern = arguments::regex(pattern)?;
        let names = self.code().function_names().into_iter();
        Ok(names.filter(|name| pattern.is_match(name)).collect())
    }

    pub(crate) fn first_site(&self, spec: &Spec) -> Result<engine::Site> {
        self.engine
            .sites_of(self.engine.focused_process(), spec)
            .into_iter()
            .next()
            .ok_or_else(|| match spec {
                Spec::Function { name, .. } => refusal!("Function \"{name}\" not defined."),
                _ => refusal!("No code is at {spec}."),
            })
    }
}

fn list(session: &mut Session, text: &str) -> Result<()> {
    let size = session
        .options
        .list_size
        .map_or(u32::MAX, |size| size as u32);
    let line_of = |text: &str| session.line_of(&session.spec(text)?);
    let from = |line: Line, first: u32| (line, first, first.saturating_add(size - 1));
    let around = |line: Line| from(line.clone(), line.number.saturating_sub(size / 2).max(1));
    let up_to = |line: Line, last: u32| (line, last.saturating_sub(size - 1).max(1), last);
    let current = || {
        session.current_line().ok_or_else(|| {
            refusal!("No source file is current. Build the program with -g, or name a file.")
        })
    };
    let parts = expr::split_list(text);
    let (line, first, last) = match (text, session.listing.first_listed) {
        ("" | "+", Some(_)) => {
            current().map(|line| from(line.clone(), line.number.saturating_add(1)))?
        }
        ("" | "+", None) => around(current()?),
        (".", _) => around(
            session
                .engine
                .selected_frame()
                .ok()
                .and_then(|frame| frame.line)
                .map_or_else(current, Ok)?,
        ),
        ("-", Some(1)) => refuse!("Already at the start of {}.", current()?.file.name),
        ("-", first) => up_to(
            current()?,
            first.unwrap_or(around(current()?).1).saturating_sub(1),
        ),
        _ if text.ends_with(',') => {
            line_of(text.trim_end_matches(',')).map(|line| from(line.clone(), line.number))?
        }
        _ if text.starts_with(',') => {
            line_of(&text[1..]).map(|line| up_to(line.clone(), line.number))?
        }
        _ if parts.len() == 2 => {
            let first = line_of(parts[0])?;
            let last = session.line_of(&Spec::parse(
                parts[1],
                Some(&first),
                &session.engine.context(),
            )?)?;
            (first.clone(), first.number, last.number)
        }
        _ => around(line_of(text)?),
    };
    let first = first.max(1);
    let last = last
        .min(session.engine.sources.lines(&line.file)?.len() as u32)
        .max(first);
    session.warn_if_stale(&line.file);
    for number in first..=last {
        session.check_interrupt()?;
        say!(
            session,
            "{}",
            describe::source_line(
                &session.engine,
                &Line {
                    number,
                    ..line.clone()
                }
            )?
        );
    }
    session.listing.current = Some(Line {
        number: last,
        ..line
    });
    session.listing.first_listed = Some(first);
    Ok(())
}

fn directory(session: &mut Session, text: &str) -> Result<()> {
    let whole = arguments::path(text);
    let mut folders = match whole.is_dir() {
        true => vec![whole],
        false => arguments::words(text)?
            .iter()
            .flat_map(|word| word.split(':'))
            .map(arguments::path)
            .collect(),
    };
    for missing in folders.iter().filter(|folder| !folder.is_dir()) {
        session.print_error(&format!(
            "warning: {}: No such file or directory.\n",
            missing.display()
        ));
    }
    if !folders.is_empty() {
        folders.extend_from_slice(session.engine.sources.directories());
    }
    session.engine.sources.set_directories(folders);
    session.listing.missing.clear();
    if session.is_typed() {
        show_directories(session, "")
    } else {
        Ok(())
    }
}

fn show_directories(session: &mut Session, _: &str) -> Result<()> {
    let folders: String = session
        .engine
        .sources
        .directories()
        .iter()
        .map(|folder| format!("{}:", folder.display()))
        .collect();
    say!(session, "Source directories searched: {folders}$cdir:$cwd");
    Ok(())
}

fn substitute(session: &mut Session, text: &str) -> Result<()> {
    let words = arguments::words(required(text, "two paths")?)?;
    let [from, to] = words.as_slice() else {
        refuse!("Give two paths, in quotes if they have spaces.")
    };
    session
        .engine
        .sources
        .substitute(from.into(), Some(arguments::path(to)));
    session.listing.missing.clear();
    Ok(())
}

fn unsubstitute(session: &mut Session, text: &str) -> Result<()> {
    for (from, _) in session.engine.sources.substitutions().to_vec() {
        if text.is_empty() || from == arguments::path(text) {
            session.engine.sources.substitute(from, None);
        }
    }
    Ok(())
}

fn show_substitutions(session: &mut Session, _: &str) -> Result<()> {
    say!(session, "List of all source path substitution rules:");
    for (from, to) in session.engine.sources.substitutions() {
        say!(session, "  `{}' -> `{}'.", from.display(), to.display());
    }
    Ok(())
}

fn info_line(session: &mut Session, text: &str) -> Result<()> {
    let spec = session.spec(if text.is_empty() && !session.engine.is_alive() {
        "+0"
    } else {
        text
    })?;
    let site = session.first_site(&spec)?;
    if let (SiteKind::Embedded, Some(line)) = (site.kind, &site.line) {
        say!(
            session,
            "Line {} of \"{}\" is in device code that is not loaded yet.",
            line.number,
            line.file.name
        );
        return Ok(());
    }
    let entry = site
        .function
        .filter(|_| matches!(spec, Spec::Function { .. }))
        .map(|function| function.entry);
    let address = entry.unwrap_or(site.address);
    let at = |address| format!("{address:#x}{}", describe::symbol(&session.engine, address));
    let Some(row) = session.code().locate(address).row else {
        refuse!(
            "No line number information available for address {}",
            at(address)
        )
    };
    let name = &row.line.file.name;
    let start = at(row.range.start);
    match spec {
        Spec::Line { line, .. } if line != row.line.number => {
            say!(
                session,
                "Line {line} of \"{name}\" is at address {start} but contains no code."
            )
        }
        _ => say!(
            session,
            "Line {} of \"{name}\" starts at address {start} and ends at {}.",
            row.line.number,
            at(row.range.end)
        ),
    }
    Ok(())
}

fn info_source(session: &mut Session, _: &str) -> Result<()> {
    let file = session
        .listing
        .current
        .as_ref()
        .ok_or_else(|| refusal!("No current source file."))?
        .file
        .clone();
    say!(session, "Current source file is {}", file.name);
    if file.text.is_some() && !file.is_ptx {
        match session
            .engine
            .program_image()
            .is_some_and(|it| it.is_device())
        {
            true => say!(session, "Its text is stored in the capture."),
            false => say!(session, "The program compiled it from memory."),
        }
    } else if let Some(path) = session.engine.sources.find(&file) {
        say!(session, "Located in {}", path.display());
    }
    say!(
        session,
        "Contains {} lines.",
        session.engine.sources.lines(&file)?.len()
    );
    Ok(())
}

fn info_functions(session: &mut Session, pattern: &str) -> Result<()> {
    for name in session.functions_matching(pattern)? {
        session.check_interrupt()?;
        say!(session, "{name}");
    }
    Ok(())
}
