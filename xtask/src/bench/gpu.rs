//! simtdbg beside cuda-gdb on a real GPU. Where start-up time would hide the difference, only the
//! commands after start-up are timed.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::{Bench, Measurement};

const TIMEOUT: Duration = Duration::from_secs(120);
/// A command, known to both debuggers, that prints the time. The time between two is measured.
const MARK: &str = "shell date +mark=%s%N";
/// Long enough for a program to reach its kernel.
const START_UP: Duration = Duration::from_secs(2);
/// The driver goes on tidying up after a debugger has ended, which would slow the next.
const SETTLING: Duration = Duration::from_millis(400);

pub fn first_stop(bench: &Bench) -> Result<Vec<Measurement>> {
    compare(
        bench,
        "`steps`: to the first kernel stop",
        1.0,
        |debugger| {
            debug(
                debugger,
                &["break mix", "run"],
                &[speed("steps")?],
                "hit Breakpoint 1",
            )
        },
    )
}

fn step(debugger: Command, blocks: &str) -> Result<Duration> {
    let commands = ["tbreak mix", "run", MARK, "next 100", MARK, "print round"];
    debug(
        debugger,
        &commands,
        &[speed("steps")?, blocks.into()],
        "$1 = 24",
    )
}

pub fn stepping(bench: &Bench) -> Result<Vec<Measurement>> {
    let mut rows = Vec::new();
    for (blocks, factor) in [("1", 4.0), ("4096", 1.5)] {
        rows.extend(compare(
            bench,
            &format!("`steps {blocks}`: `next 100`"),
            factor,
            |debugger| step(debugger, blocks),
        )?);
    }
    Ok(rows)
}

pub fn condition(bench: &Bench) -> Result<Vec<Measurement>> {
    compare(
        bench,
        "`needle 65536`: to the conditional breakpoint",
        8.0,
        |debugger| {
            // Until the kernel is loaded, cuda-gdb looks for the variable in its host stub.
            let is_peer = debugger.get_program() != bench.simtdbg;
            let stop = format!(
                "break needle.cu:10 {} if value == -1",
                if is_peer { "-force-condition" } else { "" }
            );
            let commands = [&stop, "run", "print i"];
            debug(
                debugger,
                &commands,
                &[speed("needle")?, "65536".into()],
                "$1 = 65436",
            )
        },
    )
}

/// The work of [`stepping`] and [`condition`] with `--emulate`, and a launch in a large program.
pub fn emulating(bench: &Bench) -> Result<Vec<Measurement>> {
    let emulate = |debugger: &mut Command| {
        if debugger.get_program() == bench.simtdbg {
            debugger.args(["--emulate", "*"]);
        }
    };
    let mut rows = Vec::new();
    for blocks in ["1", "4096"] {
        let name = format!("`steps {blocks}`: `next 100`");
        rows.extend(compare(bench, &name, 100.0, |mut debugger| {
            emulate(&mut debugger);
            step(debugger, blocks)
        })?);
    }
    let needle = vec![speed("needle")?, "1048576".into()];
    let search = ["break needle.cu:10 if value == -1", "run", "print i"];
    let large = vec![testkit::try_built("handover")?.join("large")];
    let stop = ["break touch", "run", MARK];
    for (name, commands, program, expected, seconds) in [
        (
            "`needle 1048576`: to the stop",
            search,
            needle,
            "$1 = 1048476",
            2.0,
        ),
        (
            "1 MB of 40 GB: from the launch to the stop",
            stop,
            large,
            "hit Breakpoint 1",
            0.2,
        ),
    ] {
        for mut row in these_debuggers(bench, name, None, |mut debugger| {
            emulate(&mut debugger);
            debug(debugger, &commands, &program, expected)
        })? {
            row.aim(&format!("{seconds} s"), Duration::from_secs_f64(seconds));
            rows.push(row);
        }
    }
    Ok(rows)
}

pub fn ignored_hits(bench: &Bench) -> Result<Vec<Measurement>> {
    compare(
        bench,
        "`launches 200`: 199 hits of `cudaStreamSynchronize`",
        100.0,
        |debugger| {
            let commands = [
                "break cudaStreamSynchronize",
                "run",
                "ignore 1 198",
                MARK,
                "continue",
                MARK,
                "info breakpoints",
            ];
            debug(
                debugger,
                &commands,
                &[speed("launches")?, "200".into()],
                "already hit 200 times",
            )
        },
    )
}

pub fn pytorch(bench: &Bench) -> Result<Vec<Measurement>> {
    let Some(python) = testkit::find_program("torchrun").and(testkit::find_program("python3"))
    else {
        eprintln!("PyTorch is not installed, so it is left out");
        return Ok(Vec::new());
    };
    let program = [python, testkit::source("api_stack").join("torch_sync.py")];
    let alone = || time(Command::new(&program[0]), &program[1..], "done");
    if bench.backend != "gpu" {
        return Ok(Vec::new());
    }
    // The first run reads gigabytes from the disk.
    alone()?;
    let native = repeat(bench, "`torch_sync.py`, no debugger".into(), alone)?;
    let mut rows = each_debugger(bench, "`torch_sync.py`", |debugger| {
        debug(debugger, &["run"], &program, "done")
    })?;
    rows[0].aim(
        "within 1.25 times the native time",
        native.median().mul_f64(1.25),
    );
    rows.push(native);
    Ok(rows)
}

pub fn attaching(bench: &Bench) -> Result<Vec<Measurement>> {
    compare(
        bench,
        "`stuck`: attach, list threads, detach",
        2.0,
        |mut debugger| {
            let mut stuck = Command::new(testkit::try_built("hang")?.join("stuck"))
                .stdout(Stdio::null())
                .spawn()?;
            std::thread::sleep(START_UP);
            debugger.args(["-ex", "info cuda threads", "-ex", "detach"]);
            let outcome = time(debugger, &["-p", &stuck.id().to_string()], "(3,0,0)");
            stuck.kill()?;
            stuck.wait()?;
            outcome
        },
    )
}

fn speed(name: &str) -> Result<PathBuf> {
    Ok(testkit::try_built("speed")?.join(name))
}

/// Times both debuggers. `factor` is how many times faster simtdbg should be.
fn compare(
    bench: &Bench,
    name: &str,
    factor: f64,
    work: impl Fn(Command) -> Result<Duration>,
) -> Result<Vec<Measurement>> {
    let mut rows = each_debugger(bench, name, work)?;
    if let [ours, theirs] = &mut rows[..] {
        let ratio = theirs.median().div_duration_f64(ours.median());
        ours.aim(
            &format!("{ratio:.1} times as fast, of {factor}"),
            theirs.median().div_f64(factor),
        );
    }
    Ok(rows)
}

/// Times the debuggers in turn. simtdbg's row comes first, and on the emulator there are no rows.
fn each_debugger(
    bench: &Bench,
    name: &str,
    work: impl Fn(Command) -> Result<Duration>,
) -> Result<Vec<Measurement>> {
    these_debuggers(bench, name, testkit::find_program("cuda-gdb"), work)
}

fn these_debuggers(
    bench: &Bench,
    name: &str,
    peer: Option<PathBuf>,
    work: impl Fn(Command) -> Result<Duration>,
) -> Result<Vec<Measurement>> {
    let ours: (_, &Path, &[&str]) = ("simtdbg", &bench.simtdbg, &["--backend", "gpu"]);
    let debuggers = [
        Some(ours),
        peer.as_deref().map(|path| ("cuda-gdb", path, &[][..])),
    ]
    .into_iter()
    .flatten();
    let mut timed: Vec<_> = debuggers
        .filter(|_| bench.backend == "gpu")
        .map(|it| (it, Vec::new()))
        .collect();
    for _ in 0..bench.runs.get() {
        for ((label, path, options), times) in &mut timed {
            let mut debugger = Command::new(path);
            debugger.args(*options).args([
                "-q",
                "-nx",
                "-batch",
                "-ex",
                "set breakpoint pending on",
            ]);
            std::thread::sleep(SETTLING);
            times.push(work(debugger).with_context(|| format!("{name}, {label}"))?);
        }
    }
    Ok(timed
        .into_iter()
        .map(|((label, ..), times)| Measurement::new(format!("{name}, {label}"), times))
        .collect())
}

fn repeat(bench: &Bench, name: String, work: impl Fn() -> Result<Duration>) -> Result<Measurement> {
    let times = (0..bench.runs.get())
        .map(|_| work())
        .collect::<Result<_>>()
        .with_context(|| name.clone())?;
    Ok(Measurement::new(name, times))
}

fn debug(
    mut debugger: Command,
    commands: &[&str],
    program: &[PathBuf],
    expected: &str,
) -> Result<Duration> {
    debugger
        .args(commands.iter().flat_map(|command| ["-ex", command]))
        .arg("--args");
    time(debugger, program, expected)
}

/// The time between the marks, or else that of the whole command. It counts only if `expected` is
/// printed.
fn time(mut command: Command, arguments: &[impl AsRef<OsStr>], expected: &str) -> Result<Duration> {
    command.args(arguments);
    let start = Instant::now();
    let testkit::Captured { output, status } = testkit::capture(command, TIMEOUT)?;
    let whole = start.elapsed();
    ensure!(
        status.is_some() && output.contains(expected),
        "it did not print {expected:?} and end, but:\n{output}"
    );
    let marks: Vec<u64> = output
        .lines()
        .filter_map(|line| line.strip_prefix("mark=")?.parse().ok())
        .collect();
    Ok(if let [first, last] = marks[..] {
        Duration::from_nanos(last.saturating_sub(first))
    } else {
        whole
    })
}
