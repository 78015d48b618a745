//! What a CUDA call costs when it is traced and when it is not, and what looking for runtimes costs
//! in PyTorch.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use super::timing::Case;
use super::{Bench, Measurement};

/// What tracing may add to a call, in microseconds.
const COST_ON_A_GPU: u64 = 10;
const COST_ON_THE_EMULATOR: u64 = 200;

pub fn measure(bench: &Bench) -> Result<Vec<Measurement>> {
    let library = testkit::try_built("callers")?.join("libcallers.so");
    let script = testkit::source("callers").join("callers.py");
    let python = python("import sys; print(sys.executable)").context("python3 is not installed")?;
    let under = |tool: &str, name: &str, expected: &str| {
        Case::new(name, &bench.simtdbg, expected).arguments([
            tool,
            "--backend",
            &bench.backend,
            "--",
        ])
    };
    let mut rows = Vec::new();
    for calls in [10_000, 100_000] {
        let command =
            [&python, &script, &library, Path::new(&calls.to_string())].map(OsString::from);
        let untraced = under(
            "run",
            &format!("{calls} calls from Python, not traced"),
            "done",
        );
        let traced = under("trace", "the same, traced", &format!("{calls}  "));
        let alone =
            Case::new("the same, with no debugger", &python, "done").arguments(&command[1..]);
        let cases = [untraced, traced].map(|case| case.arguments(&command));
        let mut times = bench.time_in_turn(
            cases
                .into_iter()
                .chain((bench.backend == "gpu").then_some(alone)),
        )?;
        let untraced = times[0].median();
        let cost = match bench.backend == "gpu" {
            true => COST_ON_A_GPU,
            false => COST_ON_THE_EMULATOR,
        };
        let limit = untraced + calls * Duration::from_micros(cost);
        times[1].aim(&format!("under {cost} µs more a call"), limit);
        rows.extend(times);
    }
    rows.extend(loading_pytorch(bench, &python)?);
    Ok(rows)
}

/// Times `import torch` with and without simtdbg. The difference is the search for runtimes, and
/// whatever else the debugger does as libraries load.
fn loading_pytorch(bench: &Bench, interpreter: &Path) -> Result<Vec<Measurement>> {
    const IMPORT: &str = "import torch; print('done')";
    if python(IMPORT).is_none() {
        eprintln!("PyTorch is not installed, so it is left out");
        return Ok(Vec::new());
    }
    let mut rows = bench.time_in_turn([
        bench
            .simtdbg("importing PyTorch", interpreter, &["run"], "done")
            .arguments(["-c", IMPORT]),
        Case::new("the same, with no debugger", interpreter, "done").arguments(["-c", IMPORT]),
    ])?;
    let alone = rows[1].median();
    rows[0].aim("under 0.5 s more", alone + Duration::from_millis(500));
    Ok(rows)
}

/// What a line of Python prints, if it succeeds.
fn python(line: &str) -> Option<PathBuf> {
    let output = Command::new("python3")
        .args(["-c", line])
        .output()
        .ok()
        .filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().into())
}
