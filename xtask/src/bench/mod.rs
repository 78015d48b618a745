//! Benchmarks. To add one, write a module with one function and list it in [`BENCHMARKS`].

mod checks;
mod conditional_breakpoint;
mod dap;
mod emulator;
mod explain;
mod first_stop;
mod gpu;
mod growth;
mod host_conditions;
mod host_core;
mod jobs;
mod mi;
mod opencl;
mod python_frames;
mod python_printers;
mod timing;
mod tracing;

use std::fs;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use timing::{Bench, Measurement};

type Benchmark = fn(&Bench) -> Result<Vec<Measurement>>;

const BENCHMARKS: &[(&str, Benchmark)] = &[
    ("checks", checks::measure),
    ("checks_reverse", checks::measure_reverse_step),
    ("conditional_breakpoint", conditional_breakpoint::measure),
    ("dap", dap::measure),
    ("emulator_matmul", emulator::measure_matmul),
    ("emulator_matmul_debug", emulator::measure_debug_matmul),
    ("emulator_overheads", emulator::measure_overheads),
    ("emulator_start", emulator::measure_start),
    ("emulator_workloads", emulator::measure_workloads),
    ("explain_core", explain::core),
    ("host_core", host_core::measure),
    ("explain_process", explain::sampling),
    ("explain_reports", explain::reports),
    ("first_stop", first_stop::measure),
    ("gpu_attach", gpu::attaching),
    ("gpu_condition", gpu::condition),
    ("gpu_emulate", gpu::emulating),
    ("gpu_hits", gpu::ignored_hits),
    ("gpu_next", gpu::stepping),
    ("gpu_start", gpu::first_stop),
    ("gpu_torch", gpu::pytorch),
    ("growth", growth::measure),
    ("host_breakpoint", host_conditions::breakpoint),
    ("host_watchpoint", host_conditions::watchpoint),
    ("jobs_breakpoint", jobs::with_breakpoint),
    ("jobs_cpp", jobs::empty_kernels),
    ("jobs_memory", jobs::memory),
    ("jobs_pytorch", jobs::pytorch),
    ("mi", mi::measure),
    ("python_frames", python_frames::measure),
    ("python_printers", python_printers::measure),
    ("tracing", tracing::measure),
];

#[derive(clap::Args)]
pub struct Options {
    /// Run only the benchmarks whose names contain one of these
    names: Vec<String>,
    /// Time this executable in place of a new release build
    #[arg(long, value_name = "PATH")]
    simtdbg: Option<PathBuf>,
    #[arg(long, default_value = "emulator", value_parser = ["emulator", "gpu"])]
    backend: String,
    /// How many timed runs each median comes from
    #[arg(long, default_value = "7")]
    runs: NonZeroUsize,
}

pub fn run(options: &Options) -> Result<()> {
    let is_wanted = |name: &str| {
        options.names.is_empty() || options.names.iter().any(|part| name.contains(part))
    };
    let names: Vec<&str> = BENCHMARKS.iter().map(|(name, _)| *name).collect();
    ensure!(
        names.iter().any(|name| is_wanted(name)),
        "no such benchmark; there are: {}",
        names.join(", ")
    );
    let simtdbg = options
        .simtdbg
        .clone()
        .map_or_else(crate::build_simtdbg, Ok)?;
    let bench = Bench {
        simtdbg: std::path::absolute(simtdbg)?,
        backend: options.backend.clone(),
        runs: options.runs,
    };

    println!(
        "Medians of {} runs on {}, with the {} back end.\n",
        bench.runs,
        processor(),
        bench.backend
    );
    println!("| Benchmark | Case | Median | Range | Goal |\n|---|---|---:|---:|---|");
    let mut failures = 0;
    for (name, measure) in BENCHMARKS.iter().filter(|(name, _)| is_wanted(name)) {
        match measure(&bench).with_context(|| format!("{name} failed")) {
            Ok(rows) => rows.iter().for_each(|row| println!("| {name} | {row} |")),
            Err(error) => {
                eprintln!("{error:#}");
                failures += 1;
            }
        }
    }
    ensure!(
        failures == 0,
        "{failures} of the benchmarks could not be measured"
    );
    Ok(())
}

fn processor() -> String {
    let information = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = information
        .lines()
        .find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    format!(
        "{cores} cores of {}",
        model.map_or("an unknown processor", |(_, name)| name)
    )
}
