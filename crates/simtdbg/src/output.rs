//! Where a report goes, and in which form.

use anyhow::Context;
use clap::builder::{PathBufValueParser, TypedValueParser};
use commands::describe::without_controls;
use files::Content;
use reports::data::Placement;
use serde::Serialize;
use std::ffi::OsString;
use std::fmt::Display;
use std::io::Write;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

/// The options of every tool that writes a report.
#[derive(clap::Args)]
pub struct OutputOptions {
    /// Report as one JSON document
    #[arg(long)]
    json: bool,
    /// Write the report to a file. %r is the rank, %h the host and %p simtdbg's process id
    #[arg(long, value_name = "FILE", value_parser = name_parser())]
    output: Option<PathBuf>,
}

impl OutputOptions {
    /// Reserves the file, or else takes `stream`. That is stderr for a tool that runs a program,
    /// since the program owns stdout.
    pub fn open(&self, stream: impl Write + 'static) -> anyhow::Result<ReportWriter> {
        Ok(ReportWriter {
            is_json: self.json,
            destination: match &self.output {
                Some(path) => Destination::File(reserve(path, Content::Other)?),
                None => Destination::Stream(Box::new(stream)),
            },
        })
    }
}

/// Reads the name of an output, in which each rank of a job can have a file of its own.
pub fn name_parser() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().map(|pattern| fill_in(&pattern, &Placement::own(), None))
}

/// The same for one of several outputs, whose number `%n` stands for.
pub fn numbered(pattern: &Path, number: u64) -> PathBuf {
    fill_in(pattern, &Placement::own(), Some(number))
}

/// A `%` that starts none of the codes stands for itself.
fn fill_in(pattern: &Path, placement: &Placement, number: Option<u64>) -> PathBuf {
    let mut name = Vec::new();
    let mut rest = pattern.as_os_str().as_bytes();
    while let [first, after @ ..] = rest {
        let value = match rest {
            [b'%', b'r', ..] => placement.rank.unwrap_or(0).to_string(),
            [b'%', b'h', ..] => placement.host.clone().unwrap_or_default(),
            [b'%', b'p', ..] => std::process::id().to_string(),
            [b'%', b'n', ..] if let Some(number) = number => number.to_string(),
            [b'%', b'%', ..] => "%".into(),
            _ => {
                name.push(*first);
                rest = after;
                continue;
            }
        };
        name.extend(value.as_bytes());
        rest = &rest[2..];
    }
    OsString::from_vec(name).into()
}

/// Claims an output's name. Call it once the inputs are known and before any work is done, so that
/// a name that would replace an input is refused at once.
pub fn reserve(path: &Path, content: Content) -> anyhow::Result<files::Output> {
    files::Output::reserve(path, content)
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Writes reports as the options ask.
pub struct ReportWriter {
    is_json: bool,
    destination: Destination,
}

enum Destination {
    Stream(Box<dyn Write>),
    /// It takes its place with the first write, so that it can be read while the program runs.
    File(files::Output),
}

impl ReportWriter {
    /// Whether the output is one JSON document, and not text that grows with each write.
    pub fn is_json(&self) -> bool {
        self.is_json
    }

    /// Whether a JSON document may be written more than once, each in the place of the last.
    pub fn can_replace(&self) -> bool {
        matches!(&self.destination, Destination::File(file) if file.can_restart())
    }

    /// Writes a report, or a part of a text report, with any control codes spelled out.
    pub fn write(&mut self, report: &(impl Serialize + Display)) -> anyhow::Result<()> {
        let text = match self.is_json {
            true => reports::data::to_json(report)? + "\n",
            false => report.to_string(),
        };
        let text = without_controls(&text);
        let bytes = text.as_bytes();
        let written = match &mut self.destination {
            Destination::Stream(stream) => stream.write_all(bytes).and_then(|()| stream.flush()),
            Destination::File(file) => {
                let restarted = if self.is_json { file.restart() } else { Ok(()) };
                restarted
                    .and_then(|()| file.write_all(bytes))
                    .and_then(|()| file.publish())
            }
        };
        written.context("cannot write the report")
    }
}
