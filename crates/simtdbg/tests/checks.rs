//! `simtdbg check` on the corpus, built optimised and with `-G`. docs/checks.md describes the markers.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::ops::RangeInclusive;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Duration;

use libtest_mimic::{Arguments, Failed, Trial};
use regex::Regex;
use serde_json::Value;

const TIMEOUT: Duration = Duration::from_secs(300);
const BUILDS: [&str; 2] = ["debug", "optimised"];

/// Correct programs that other tests use: the folder, the executable and its arguments.
const OTHER_PROGRAMS: &[(&str, &str, &[&str])] = &[
    ("api_calls", "graphs", &["captured"]),
    ("api_calls", "linked", &[]),
    ("cmake_project", "build/app", &[]),
    ("dropped_local", "dropped_local", &[]),
    ("language", "language", &[]),
    ("shared_lib", "shared_lib", &[]),
    ("speed", "launches", &["20"]),
    ("speed", "matmul", &["32"]),
    ("speed", "matmul_optimised", &["32"]),
    ("static_lib", "static_lib", &[]),
    ("textures", "textures", &[]),
];

/// A line at which a planted bug may be reported, and the threads that have it there.
#[derive(Debug, Clone)]
struct Marker {
    file: String,
    line: u64,
    kind: String,
    block: Vec<RangeInclusive<u64>>,
    thread: Vec<RangeInclusive<u64>>,
    needs_debug: bool,
}

impl Marker {
    fn new(file: &str, line: u64, text: &str) -> Self {
        let clauses: Vec<_> = text.split(", ").collect();
        let range = |text: &str| {
            let (first, last) = text.split_once('-').unwrap_or((text, text));
            first.parse().unwrap()..=last.parse().unwrap()
        };
        let ranges = |name| {
            let axes = clauses.iter().find_map(|clause| clause.strip_prefix(name));
            axes.into_iter().flat_map(str::split_whitespace).map(range).collect()
        };
        let (block, thread, needs_debug) = (ranges("block"), ranges("thread"), clauses.contains(&"needs -G"));
        Self { file: file.into(), line, kind: clauses[0].into(), block, thread, needs_debug }
    }

    fn matches(&self, site: &Value) -> bool {
        let is_within = |ranges: &[RangeInclusive<u64>], position: &Value| {
            let mut axes = ranges.iter().zip(["x", "y", "z"]);
            axes.all(|(range, axis)| position[axis].as_u64().is_some_and(|value| range.contains(&value)))
        };
        site["file"].as_str().is_some_and(|file| file.ends_with(&self.file))
            && site["line"] == self.line
            && is_within(&self.block, &site["block"])
            && is_within(&self.thread, &site["thread"])
    }
}

/// The cases of a source file, with their markers.
fn cases_in(source: &Path) -> BTreeMap<String, Vec<Marker>> {
    let (text, file) = (fs::read_to_string(source).unwrap(), source.file_name().unwrap().to_str().unwrap());
    let (case, marker) = (Regex::new(r"(?m)^CASE\((\w+)\)").unwrap(), Regex::new(r"// @(\w+): (.*)").unwrap());
    let mut cases: BTreeMap<_, Vec<_>> = case.captures_iter(&text).map(|found| (found[1].into(), Vec::new())).collect();
    for (line, found) in (1..).zip(text.lines()).filter_map(|(line, text)| Some((line, marker.captures(text)?))) {
        cases.get_mut(&found[1]).expect("a marker names a case").push(Marker::new(file, line, &found[2]));
    }
    cases
}

/// Every finding must be the planted bug. With no markers there must be none.
fn check(folder: &str, program: &str, flags: &[&str], arguments: &[&str], markers: &[Marker]) -> Result<(), Failed> {
    let (built, report) = (testkit::try_built(folder).map_err(|error| format!("{error:#}"))?, tempfile::tempdir()?);
    let report = report.path().join("report.json");
    let mut command = Command::new(testkit::simtdbg!());
    command.current_dir(&built).args(["check", "--json", "--output"]).arg(&report).args(flags);
    command.arg("--").arg(built.join(program)).args(arguments);
    let testkit::Captured { output, status } = testkit::capture(command, TIMEOUT)?;
    let report: Value = serde_json::from_slice(&fs::read(report)?).map_err(|error| format!("{error}\n{output}"))?;
    let findings = report["findings"].as_array().ok_or("the report lacks its findings")?;

    let is_marked = |site: &Value| markers.iter().any(|marker| marker.matches(site));
    let is_planted = |finding: &Value| {
        is_marked(finding)
            && finding["kind"] == *markers[0].kind
            && (markers[0].kind != "race" || is_marked(&finding["other"]))
    };
    let has_bug = !markers.is_empty();
    let status = status.and_then(|status| status.code());
    if findings.iter().all(is_planted) && findings.is_empty() != has_bug && status == Some(has_bug.into()) {
        return Ok(());
    }
    let outline = |finding: &Value| {
        let fields = ["kind", "line", "block", "thread", "summary"].map(|field| finding[field].to_string());
        format!("{} other: line {}\n", fields.join(" "), finding["other"]["line"])
    };
    let found: String = findings.iter().map(outline).collect();
    Err(format!("expected {markers:?}\nfound, with status {status:?}:\n{found}{output}").into())
}

fn corpus_trials(folder: &'static str) -> Vec<Trial> {
    let files = fs::read_dir(testkit::source(folder)).unwrap().map(|entry| entry.unwrap().path());
    let mut trials = Vec::new();
    for source in files.filter(|file| file.extension() == Some(OsStr::new("cu"))) {
        let stem = source.file_stem().unwrap().display();
        for (case, markers) in cases_in(&source) {
            assert_eq!(markers.is_empty(), folder != "bugs", "only a planted bug has markers, and {case} differs");
            let flag_sets: &[&[&str]] = match markers.first() {
                Some(marker) if marker.kind == "leak" => &[&["--leaks"]],
                Some(_) => &[&[]],
                None => &[&["--leaks"], &["--seed", "7"]],
            };
            for build in BUILDS {
                let (program, case, markers) = (format!("{stem}_{build}"), case.clone(), markers.clone());
                let is_invisible = build != "debug" && markers.iter().any(|marker| marker.needs_debug);
                let trial = Trial::test(format!("{folder}::{stem}::{case}::{build}"), move || {
                    flag_sets.iter().try_for_each(|flags| check(folder, &program, flags, &[&case], &markers))
                });
                trials.push(trial.with_ignored_flag(is_invisible));
            }
        }
    }
    trials
}

/// The programs that show the emulator's results to be a GPU's.
fn workload_trials() -> Vec<Trial> {
    let folders = fs::read_dir(testkit::source("")).unwrap().map(|entry| entry.unwrap().file_name());
    let names = folders.filter_map(|name| name.into_string().ok()).filter(|name| name.starts_with("work_"));
    let builds = names.flat_map(|name| ["", "_optimised"].map(|build| (format!("{name}{build}"), name.clone())));
    let trial = |(program, folder): (String, String)| {
        Trial::test(format!("workloads::{program}"), move || check(&folder, &program, &[], &[], &[]))
    };
    builds.map(trial).collect()
}

fn main() -> ExitCode {
    let mut trials: Vec<_> = ["bugs", "correct", "correct_libraries"].into_iter().flat_map(corpus_trials).collect();
    trials.extend(OTHER_PROGRAMS.iter().map(|&(folder, program, arguments)| {
        Trial::test(format!("others::{folder}::{program}"), move || check(folder, program, &[], arguments, &[]))
    }));
    trials.extend(workload_trials());
    trials.sort_by(|a, b| a.name().cmp(b.name()));
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
