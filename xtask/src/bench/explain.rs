//! Explaining a core file and many reports and, on a GPU, sampling a process.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};

use super::timing::Case;
use super::{Bench, Measurement};

const PYTHON: &str = "python3";
/// The goal for all of `explain -p`: 1 s of pauses, plus the time between its samples.
const LONGEST_SAMPLING: Duration = Duration::from_millis(1000 + 200);

pub fn core(bench: &Bench) -> Result<Vec<Measurement>> {
    let core = testkit::try_built("cores")?.join("whole.core");
    let expected = "kernels.cu:";
    let ours = Case::new("explain CORE", &bench.simtdbg, expected)
        .arguments([Path::new("explain"), &core]);
    let open = format!("target cudacore {}", core.display());
    let theirs = testkit::find_program("cuda-gdb").map(|cuda_gdb| {
        Case::new("cuda-gdb, backtrace of the core", &cuda_gdb, expected).arguments([
            "-q",
            "-nx",
            "-batch",
            "-ex",
            &open,
            "-ex",
            "backtrace",
        ])
    });
    let mut rows = bench.time_in_turn([ours].into_iter().chain(theirs))?;
    if let [ours, theirs] = &mut rows[..] {
        ours.aim("no slower than cuda-gdb", theirs.median());
    }
    Ok(rows)
}

/// Merging the reports of a job in which every rank hangs in a kernel, but the last has none.
pub fn reports(bench: &Bench) -> Result<Vec<Measurement>> {
    let mut run = Command::new(&bench.simtdbg);
    run.args([
        "run",
        "--backend",
        "emulator",
        "--hang-after",
        "0.2",
        "--json",
    ])
    .args(["--output", "/dev/stdout", "--"])
    .arg(testkit::try_built("hang")?.join("stuck"))
    .envs([("RANK", "0"), ("WORLD_SIZE", "1")]);
    let printed = String::from_utf8(run.output()?.stdout)?;
    let report = &printed[printed.find('{').context("`run` wrote no report")?..];
    let mut rows = Vec::new();
    for count in [64, 4096] {
        let folder = tempfile::tempdir()?;
        let sized = report.replace(
            "\"rank_count\": 1",
            &format!("\"rank_count\": {}", count + 1),
        );
        let mut paths = Vec::new();
        for rank in 0..count {
            let path = folder.path().join(format!("{rank}.json"));
            std::fs::write(
                &path,
                sized.replace("\"rank\": 0", &format!("\"rank\": {rank}")),
            )?;
            paths.push(path);
        }
        let name = format!("{count} reports of {} KB", report.len() / 1000);
        let case = Case::new(
            &name,
            &bench.simtdbg,
            &format!("no report from rank {count} of"),
        );
        let mut timed = bench.time_in_turn([case.arguments(["explain"]).arguments(paths)])?;
        timed[0].aim("under 5 s", Duration::from_secs(5));
        rows.extend(timed);
    }
    Ok(rows)
}

pub fn sampling(bench: &Bench) -> Result<Vec<Measurement>> {
    if bench.backend != "gpu" {
        return Ok(Vec::new());
    }
    let mut command = Command::new(PYTHON);
    command
        .arg(testkit::source("workers").join("worker.py"))
        .arg("60")
        .current_dir(testkit::try_built("workers")?);
    let mut worker = command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot run python3")?;
    let has_launched = worker
        .stdout
        .as_mut()
        .and_then(|output| BufReader::new(output).lines().next());
    let case = Case::new("explain -p, start to end", &bench.simtdbg, "in kernel spin");
    let rows = has_launched
        .context("the worker did not start")
        .and_then(|_| {
            bench.time_in_turn([case.arguments(["explain", "-p", &worker.id().to_string()])])
        });
    worker.kill().and_then(|()| worker.wait())?;
    let mut rows = rows?;
    rows[0].aim("pauses for under 1 s", LONGEST_SAMPLING);
    Ok(rows)
}
