//! The GDB/MI requests that an IDE makes at each stop, beside GDB, at two sizes.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::{Bench, Measurement};

/// The depth of the stack, which is also the length of a vector in each frame.
const SIZES: [u32; 2] = [50, 500];

/// In the order in which they are sent. `-exec-next` is timed up to its stop.
const REQUESTS: [&str; 13] = [
    "-thread-info",
    "-stack-info-depth",
    "-stack-list-frames",
    "-stack-list-arguments --simple-values",
    "-stack-list-variables --simple-values",
    "-var-create v * numbers",
    "-var-list-children --all-values v",
    "-data-evaluate-expression point",
    "-data-list-register-values x 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16",
    "-data-read-memory-bytes $sp 1024",
    "-data-disassemble -a $pc -- 5",
    "-exec-next",
    "-var-update --all-values *",
];

/// Each run has a new debugger, so that no answer comes from the cache of an earlier one.
pub fn measure(bench: &Bench) -> Result<Vec<Measurement>> {
    let gdb = testkit::find_program("gdb");
    let debuggers = Vec::from_iter(std::iter::once(&bench.simtdbg).chain(&gdb));
    let mut rows = Vec::new();
    for size in SIZES {
        let mut runs = vec![Vec::new(); debuggers.len()];
        for _ in 0..=bench.runs.get() {
            for (debugger, times) in debuggers.iter().zip(&mut runs) {
                times.push(visit_a_stop(debugger, size)?);
            }
        }
        for (index, request) in REQUESTS.iter().enumerate() {
            let command = request.split(' ').next().unwrap_or_default();
            // The first run only warms caches.
            let row = |name, runs: &[Vec<Duration>]| {
                Measurement::new(name, runs[1..].iter().map(|times| times[index]).collect())
            };
            let mut ours = row(format!("`{command}`, size {size}"), &runs[0]);
            if let Some(runs) = runs.get(1) {
                ours.aim_within(0.5, &row("gdb".into(), runs));
            }
            rows.push(ours);
        }
    }
    rows.push(pipe_round_trip(bench)?);
    Ok(rows)
}

/// What a request costs with no debugger in it.
fn pipe_round_trip(bench: &Bench) -> Result<Measurement> {
    let mut echo = MiClient::spawn(&mut Command::new("cat"))?;
    echo.time("^done")?;
    let times: Result<_> = (0..bench.runs.get()).map(|_| echo.time("^done")).collect();
    echo.debugger.kill()?;
    Ok(Measurement::new("A line through `cat`".into(), times?))
}

fn visit_a_stop(debugger: &Path, size: u32) -> Result<Vec<Duration>> {
    let line = testkit::try_line_of(&testkit::source("mi_session/session.cpp"), "bottom")?;
    let mut client = MiClient::start(debugger, size)?;
    client.ask("-enable-pretty-printing")?;
    client.ask(&format!("-break-insert session.cpp:{line}"))?;
    client.ask("-exec-run")?;
    REQUESTS.iter().map(|it| client.time(it)).collect()
}

struct MiClient {
    debugger: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
}

impl MiClient {
    fn start(debugger: &Path, size: u32) -> Result<Self> {
        Self::spawn(
            Command::new(debugger)
                .args(["-q", "-nx", "-i=mi3", "--args"])
                .arg(testkit::try_built("mi_session")?.join("session"))
                .arg(size.to_string()),
        )
    }

    fn spawn(command: &mut Command) -> Result<Self> {
        let mut debugger = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let pipes = debugger.stdin.take().zip(debugger.stdout.take());
        let (input, output) = pipes.context("the debugger has no pipes")?;
        Ok(Self {
            debugger,
            input,
            output: BufReader::new(output),
        })
    }

    fn time(&mut self, request: &str) -> Result<Duration> {
        let start = Instant::now();
        self.ask(request).map(|()| start.elapsed())
    }

    /// Sends a request, and waits for its result or for the stop that it leads to.
    fn ask(&mut self, request: &str) -> Result<()> {
        self.input.write_all(format!("{request}\n").as_bytes())?;
        for line in (&mut self.output).lines() {
            let line = line?;
            ensure!(!line.starts_with("^error"), "{request} failed: {line}");
            if line.starts_with("^done") || line.starts_with("*stopped") {
                return Ok(());
            }
        }
        anyhow::bail!("the debugger ended at {request}")
    }
}

impl Drop for MiClient {
    fn drop(&mut self) {
        let _ = writeln!(self.input, "-gdb-exit").and_then(|()| self.debugger.wait());
    }
}
