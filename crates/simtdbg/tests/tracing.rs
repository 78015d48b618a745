//! What transcripts cannot show of `simtdbg trace`: its files, and signals.

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use serde_json::Value;
use std::collections::HashSet;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

fn trace(options: &[&str], mode: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_simtdbg"));
    command.args(["trace", "--backend", "emulator"]).args(options);
    command.arg("--").arg(testkit::built("callers").join("callers")).arg(mode);
    command
}

#[test]
fn the_report_and_the_timeline_hold_every_call() {
    let folder = tempfile::tempdir().unwrap();
    let options = ["--json", "--output", "report.json", "--chrome", "timeline.json"];
    let output = trace(&options, "threads").current_dir(&folder).output().unwrap();
    assert_eq!((&*output.stdout, &*output.stderr), (&b"done\n"[..], &b""[..]));
    let read = |name| serde_json::from_slice::<Value>(&std::fs::read(folder.path().join(name)).unwrap()).unwrap();
    let (report, timeline) = (read("report.json"), read("timeline.json"));

    let [row] = &report["calls"].as_array().unwrap()[..] else { panic!("{report}") };
    let line = testkit::line_of(&testkit::source("callers").join("callers.cu"), "drain");
    assert_eq!((&report["version"], &row["count"], &row["native"]["line"]), (&1.into(), &200.into(), &line.into()));

    let spans = timeline["traceEvents"].as_array().unwrap();
    assert_eq!(spans.len(), 200);
    assert!(spans.iter().all(|span| span["ph"] == "X" && span["name"] == "cudaStreamSynchronize"));
    assert_eq!(spans.iter().map(|span| span["tid"].as_i64()).collect::<HashSet<_>>().len(), 4);
    let total: f64 = spans.iter().map(|span| span["dur"].as_f64().unwrap() / 1e6).sum();
    assert!((total - row["total_seconds"].as_f64().unwrap()).abs() < 1e-6);
}

#[test]
fn a_signal_still_prints_the_table() {
    type Sender = fn(Pid, Signal) -> nix::Result<()>;
    let cases: [(Sender, _); 3] = [(killpg, Signal::SIGINT), (kill, Signal::SIGINT), (kill, Signal::SIGTERM)];
    for (send, signal) in cases {
        let mut command = trace(&[], "interrupted");
        let mut child = command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let first = BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        assert_eq!(first, "waiting");
        send(Pid::from_raw(child.id() as i32), signal).unwrap();
        let output = child.wait_with_output().unwrap();
        let table = String::from_utf8(output.stderr).unwrap();
        let row: Vec<_> = table.lines().last().unwrap().split_whitespace().collect();
        assert_eq!((row[0], row[3]), ("2", "cudaStreamSynchronize"), "{table}");
        assert_eq!(output.status.code(), Some(128 + signal as i32));
    }
}
