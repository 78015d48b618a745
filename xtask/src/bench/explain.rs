//! Explaining a core file and, on a GPU, sampling a process and training under `simtdbg run`.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};

use super::race::Case;
use super::{Bench, Row};

/// The goal for the pauses, and the time for which the process runs between the samples.
const LONGEST_SAMPLING: Duration = Duration::from_millis(1000 + 200);
/// Arguments of train.py. On an H100 the first trains for about 20 s, in kernels that average just over 0.5 ms.
const LARGE_KERNELS: [&str; 2] = ["2816", "1800"];
const TINY_KERNELS: [&str; 2] = ["64", "200"];

pub fn measure(bench: &Bench) -> Result<Vec<Row>> {
    let mut rows = core(bench)?;
    if bench.backend == "gpu" {
        rows.extend(sampling(bench)?);
        rows.extend(training(bench)?);
    }
    Ok(rows)
}

fn core(bench: &Bench) -> Result<Vec<Row>> {
    let (core, proof) = (testkit::try_built("cores")?.join("whole.core"), "kernels.cu:");
    let ours = Case::new("explain CORE", &bench.simtdbg, proof).arguments([Path::new("explain"), &core]);
    let open = format!("target cudacore {}", core.display());
    let theirs = testkit::find_program("cuda-gdb").map(|cuda_gdb| {
        Case::new("cuda-gdb, backtrace of the core", &cuda_gdb, proof).arguments([
            "-q",
            "-nx",
            "-batch",
            "-ex",
            &open,
            "-ex",
            "backtrace",
        ])
    });
    let mut rows = bench.race([ours].into_iter().chain(theirs))?;
    if let [ours, theirs] = &mut rows[..] {
        ours.aim("no slower than cuda-gdb", theirs.median());
    }
    Ok(rows)
}

fn sampling(bench: &Bench) -> Result<Vec<Row>> {
    let mut command = Command::new("python3");
    command.arg(testkit::source("workers").join("worker.py")).arg("60").current_dir(testkit::try_built("workers")?);
    let mut worker = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().context("cannot run python3")?;
    let has_launched = worker.stdout.as_mut().and_then(|output| BufReader::new(output).lines().next());
    let case = Case::new("explain -p, start to end", &bench.simtdbg, "in kernel spin");
    let rows = has_launched
        .context("the worker did not start")
        .and_then(|_| bench.race([case.arguments(["explain", "-p", &worker.id().to_string()])]));
    worker.kill().and_then(|()| worker.wait())?;
    let mut rows = rows?;
    rows[0].aim("pauses for under 1 s", LONGEST_SAMPLING);
    Ok(rows)
}

fn training(bench: &Bench) -> Result<Vec<Row>> {
    let (python, script) = (Path::new("python3"), testkit::source("faults").join("train.py"));
    let race = |size: &str, arguments: [&str; 2], peer: Option<Case>| {
        let native = Case::new(&format!("{size} kernels, native"), python, "trained");
        let ours = Case::new(&format!("{size} kernels, simtdbg run"), &bench.simtdbg, "trained")
            .arguments(["run", "--backend", "gpu", "--"])
            .arguments([python]);
        bench.race([native, ours].into_iter().chain(peer).map(|case| case.arguments([&script]).arguments(arguments)))
    };
    let mut rows = race("large", LARGE_KERNELS, None)?;
    let limit = rows[0].median().mul_f64(1.25);
    rows[1].aim("at most 1.25 times native", limit);
    rows.extend(race("tiny", TINY_KERNELS, bench.peer("cuda-gdb", python, &["run"], "trained"))?);
    Ok(rows)
}
