//! Listing, choosing and describing the program's processes.

use crate::Session;
use crate::arguments::first_word;
use crate::columns::Columns;
use crate::table::{Command, Complete, command};
use engine::{Focus, Result, refusal, refuse};
use target::{FileRange, Pid};

const TOPICS: &[&str] = &["mappings", "status", "stat", "cmdline", "cwd", "exe", "all"];

pub fn commands() -> Vec<Command> {
    vec![
        command("inferior  [N]", switch),
        command("info inferiors", list),
        command(
            "info proc  [mappings|status|stat|cmdline|cwd|exe|all] [PID]",
            describe,
        )
        .completes(Complete::Words(TOPICS)),
    ]
}

impl Session {
    fn pids(&self) -> impl Iterator<Item = Pid> + use<> {
        let processes = self.engine.processes().into_iter();
        processes.filter_map(|process| process.pid())
    }

    fn focused_pid(&self) -> Option<Pid> {
        self.engine.focused_process()?.pid()
    }

    /// The program of a process, or with `None` that of the next run.
    fn executable(&self, pid: Option<Pid>) -> String {
        let running = pid.and_then(|pid| self.engine.code(Some(pid.into())).executable());
        let path = running.or(self.engine.program_path());
        path.map_or(String::new(), |path| path.display().to_string())
    }
}

fn title(pid: Option<Pid>) -> String {
    pid.map_or("<null>".into(), |pid| format!("process {pid}"))
}

fn switch(session: &mut Session, text: &str) -> Result<()> {
    let number_of = |pid| session.engine.process_number(pid);
    let focused = session.focused_pid();
    let current = focused.map_or(1, number_of);
    let number = match text {
        "" => current,
        _ => session.number(text)?,
    };
    let threads = session.engine.host_threads().iter();
    let thread = threads.copied().find(|it| number_of(it.pid) == number);
    let pid = thread.map(|thread| thread.pid);
    let name = format!("[{}] ({})", title(pid), session.executable(pid));
    match thread {
        _ if number == current => say!(session, "[Current inferior is {number} {name}]"),
        None => refuse!("Inferior ID {number} not known."),
        Some(thread) => {
            session.engine.set_focus(Focus::Host(thread));
            say!(session, "[Switching to inferior {number} {name}]");
            session.show_frame(&session.engine.selected_frame()?);
        }
    }
    Ok(())
}

fn list(session: &mut Session, _: &str) -> Result<()> {
    let number_of = |pid| (session.engine.process_number(pid), Some(pid));
    let mut rows: Vec<_> = session.pids().map(number_of).collect();
    rows.sort();
    if rows.is_empty() {
        rows.push((1, None));
    }
    let mut table = Columns::new(&["Num ", "Description", "Executable"]).left_from(0);
    for (number, pid) in rows {
        table.row(
            pid == session.focused_pid(),
            &[&number, &title(pid), &session.executable(pid)],
        );
    }
    session.print(&table.to_string());
    Ok(())
}

fn describe(session: &mut Session, text: &str) -> Result<()> {
    let (topic, pid) = match first_word(text) {
        (word, "") if word.is_empty() || word.parse::<Pid>().is_ok() => ("", word),
        (word, pid) => {
            let choices: Vec<_> = TOPICS.iter().map(|&topic| (topic, topic)).collect();
            (crate::arguments::choice(word, &choices)?, pid)
        }
    };
    if let Some(command) = session.engine.core_command().filter(|_| pid.is_empty()) {
        return describe_core(session, topic, &command);
    }
    let pid = match pid {
        // A core's process number may belong to another process by now.
        "" => session.focused_pid().filter(|_| !session.engine.is_core()),
        _ => Some(session.number(pid)? as Pid),
    };
    let pid = pid.ok_or_else(|| refusal!("No process is running. Give the number of one."))?;
    // The files of a process are empty once its first thread has exited.
    let threads = procfs::threads(pid).into_iter();
    let Some(tid) = threads.min_by_key(|&tid| (procfs::is_dead(tid), tid != pid)) else {
        refuse!("There is no process {pid}.");
    };
    say!(session, "process {pid}");
    let topics = match topic {
        "" => &["cmdline", "cwd", "exe"][..],
        "all" => &["cmdline", "cwd", "exe", "mappings", "status", "stat"],
        _ => &[topic],
    };
    for topic in topics {
        let text = read_topic(tid, topic)
            .map_err(|error| refusal!("Cannot read the {topic} of process {pid}: {error}."))?;
        say!(session, "{}", text.trim_end());
    }
    Ok(())
}

fn describe_core(session: &Session, topic: &str, command: &str) -> Result<()> {
    let topics = match topic {
        "" => &["cmdline", "exe"][..],
        "all" => &["cmdline", "exe", "mappings"],
        "cmdline" | "exe" | "mappings" => &[topic],
        _ => refuse!("A core file does not record the {topic} of its process."),
    };
    let pid = session.engine.main_pid();
    say!(session, "{}", title(pid));
    for &topic in topics {
        let text = match topic {
            "cmdline" => format!("cmdline = '{command}'"),
            "exe" => format!("exe = '{}'", session.executable(pid)),
            _ => {
                let files = session.engine.core_mappings().into_iter();
                mappings(files.map(|file| (file, None)).collect())
            }
        };
        say!(session, "{}", text.trim_end());
    }
    Ok(())
}

fn read_topic(tid: target::Tid, topic: &str) -> std::io::Result<String> {
    let read = |name| {
        let bytes = std::fs::read(procfs::entry(tid, name));
        bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    };
    Ok(match topic {
        "cmdline" => {
            let words = read(topic)?.replace('\0', " ");
            format!("cmdline = '{}'", words.trim_end())
        }
        "cwd" | "exe" => {
            let path = procfs::entry(tid, topic).read_link()?;
            format!("{topic} = '{}'", path.display())
        }
        "mappings" => {
            let row = |region: procfs::Region| {
                let procfs::Region {
                    range,
                    offset,
                    path,
                    ..
                } = region;
                (
                    FileRange {
                        range,
                        offset,
                        path,
                    },
                    Some(region.permissions),
                )
            };
            mappings(procfs::regions(tid).into_iter().map(row).collect())
        }
        _ => read(topic)?,
    })
}

/// GDB's table of them, each with its permissions if those are known.
fn mappings(rows: Vec<(FileRange, Option<String>)>) -> String {
    let mut titles = vec!["Start Addr", "End Addr", "Size", "Offset"];
    titles.extend(rows.iter().any(|row| row.1.is_some()).then_some("Perms"));
    titles.push("objfile");
    let mut table = Columns::new(&titles).left_from(4);
    for (file, permissions) in rows {
        let std::ops::Range { start, end } = file.range;
        let numbers = [start, end, end.wrapping_sub(start), file.offset];
        let mut cells = numbers.map(|number| format!("{number:#x}")).to_vec();
        cells.extend(permissions);
        cells.push(file.path.display().to_string());
        table.row(false, &Vec::from_iter(cells.iter().map(|cell| cell as _)));
    }
    format!("Mapped address spaces:\n\n{table}")
}
