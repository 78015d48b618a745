//! What it costs to leave simtdbg on in a job on a GPU that is bound by its launches.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

use super::timing::Case;
use super::{Bench, Measurement};

/// The row for the time outside the loops.
const REST: &str = "start and end";
const LONGER_START: Duration = Duration::from_millis(500);

pub fn pytorch(bench: &Bench) -> Result<Vec<Measurement>> {
    let script = testkit::source("jobs").join("transformer.py");
    let loops = ["decode", "train", "compiled", "graph"].map(OsString::from);
    let arguments: Vec<_> = std::iter::once(script.into()).chain(loops).collect();
    compare(bench, Path::new("python3"), &arguments, 1.15)
}

pub fn empty_kernels(bench: &Bench) -> Result<Vec<Measurement>> {
    let program = testkit::try_built("jobs")?.join("empty");
    compare(bench, &program, &["50000".into()], 1.5)
}

/// The same loop with a breakpoint in another kernel, for which both debuggers need the API.
pub fn with_breakpoint(bench: &Bench) -> Result<Vec<Measurement>> {
    let program = testkit::try_built("jobs")?.join("empty");
    let commands = ["break unused", "run 50000"];
    let ours = bench.simtdbg("the prompt", &program, &commands, "loop");
    let peer = bench.peer("cuda-gdb", &program, &commands, "loop");
    let (Some(peer), "gpu") = (peer, &*bench.backend) else {
        return Ok(Vec::new());
    };
    let mut rows = bench.time_without_warm_up([ours, peer])?;
    if let [ours, peer] = &mut rows[..] {
        ours.aim_within(1.0, peer);
    }
    Ok(rows)
}

/// The times are those of the whole runs.
pub fn memory(bench: &Bench) -> Result<Vec<Measurement>> {
    if bench.backend != "gpu" {
        return Ok(Vec::new());
    }
    let program = testkit::try_built("jobs")?.join("empty");
    let mut first = None;
    let measure = |count: &str| {
        let (output, time) = under_run(bench, &program).arguments([count]).run()?;
        let peak = output.split_once("VmHWM:").map(|(_, rest)| rest);
        let peak = peak.and_then(|rest| rest.split_whitespace().next()?.parse::<u64>().ok());
        let peak = peak.with_context(|| format!("no peak memory in:\n{output}"))? >> 10;
        let mut row = Measurement::new(format!("{count} launches, {peak} MiB"), vec![time]);
        let is_level = peak * 10 <= *first.get_or_insert(peak) * 11;
        row.note("within a tenth of the first", is_level);
        Ok(row)
    };
    ["100000", "10000000"].into_iter().map(measure).collect()
}

fn under_run(bench: &Bench, program: &Path) -> Case {
    Case::new("simtdbg run", &bench.simtdbg, "loop")
        .arguments(["run", "--backend", "gpu", "--"])
        .arguments([program])
}

/// Runs the program alone and under each debugger in turn. It prints `loop NAME SECONDS` for each
/// of its loops.
fn compare(
    bench: &Bench,
    program: &Path,
    arguments: &[OsString],
    factor: f64,
) -> Result<Vec<Measurement>> {
    if bench.backend != "gpu" {
        return Ok(Vec::new());
    }
    let ours = [
        under_run(bench, program),
        bench.simtdbg("the prompt", program, &["run"], "loop"),
    ];
    let cases = std::iter::once(Case::new("no debugger", program, "loop"));
    let cases = (cases.chain(ours)).chain(bench.peer("cuda-gdb", program, &["run"], "loop"));
    let cases: Vec<_> = cases.map(|case| case.arguments(arguments)).collect();
    // The first run reads gigabytes from the disk, and fills the compiler's cache.
    cases[0].run()?;
    let mut times = BTreeMap::<String, Vec<Vec<Duration>>>::new();
    for (index, case) in (0..bench.runs.get()).flat_map(|_| cases.iter().enumerate()) {
        let (output, whole) = case.run()?;
        // A round takes minutes, so one that is cut short still leaves its figures.
        let own_lines = output.lines().filter(|line| line.starts_with("loop "));
        eprintln!(
            "{}, {whole:.1?}: {:?}",
            case.name,
            Vec::from_iter(own_lines)
        );
        let loops = output.lines().filter_map(|line| {
            let (name, seconds) = line.strip_prefix("loop ")?.split_once(' ')?;
            Some((name, Duration::from_secs_f64(seconds.trim().parse().ok()?)))
        });
        let rest = whole.saturating_sub(loops.clone().map(|(_, time)| time).sum());
        for (name, time) in loops.chain([(REST, rest)]) {
            let of_loop = times.entry(name.into());
            of_loop.or_insert_with(|| vec![Vec::new(); cases.len()])[index].push(time);
        }
    }
    let rows = times.into_iter().flat_map(|(name, times)| {
        let row =
            |(case, times): (&Case, _)| Measurement::new(format!("{name}, {}", case.name), times);
        let mut rows: Vec<_> = cases.iter().zip(times).map(row).collect();
        if let [native, others @ ..] = &mut rows[..] {
            for ours in &mut others[..2] {
                match name == REST {
                    true => ours.aim("0.5 s more at most", native.median() + LONGER_START),
                    false => ours.aim_within(factor, native),
                }
            }
        }
        rows
    });
    Ok(rows.collect())
}
