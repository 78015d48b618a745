//! Tasks for working on simtdbg.

mod bench;

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use clap::Parser;

/// Tasks for working on simtdbg. Each fetches nvcc into target/ if none is installed.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build simtdbg and an example, and stop inside a kernel at the prompt
    Demo,
    /// Run all the tests
    Test {
        /// Passed to `cargo test`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Time simtdbg beside its peers, and print a Markdown table
    Bench(bench::Options),
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Demo => demo(),
        Task::Test { arguments } => test(&arguments),
        Task::Bench(options) => bench::run(&options),
    }
}

fn demo() -> Result<()> {
    let simtdbg = build_simtdbg()?;
    eprintln!("Building the example in tests/programs/textures");
    let program = testkit::try_built("textures")?.join("textures");
    eprintln!("At the prompt, try: next, print idx, cuda thread 10, info locals, info cuda threads, continue, quit");
    let error = Command::new(&simtdbg).args(["-q", "-ex", "break add_kernel", "-ex", "run"]).arg(program).exec();
    Err(error).with_context(|| format!("cannot run {}", simtdbg.display()))
}

fn test(arguments: &[String]) -> Result<()> {
    eprintln!("Using the CUDA toolkit in {}", testkit::try_toolkit()?.display());
    cargo(["test", "--workspace", "--no-fail-fast"].into_iter().chain(arguments.iter().map(String::as_str)))
}

/// Makes a release build, and returns the executable.
fn build_simtdbg() -> Result<PathBuf> {
    cargo(["build", "--release", "--package", "simtdbg"])?;
    // This program is TARGET/PROFILE/xtask, wherever cargo is set to put TARGET.
    let simtdbg = env::current_exe()?.with_file_name("../release/simtdbg");
    fs::canonicalize(&simtdbg).with_context(|| format!("cargo did not make {}", simtdbg.display()))
}

fn cargo<'a>(arguments: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    let status = command.args(arguments).current_dir(testkit::root()).status().context("cannot run cargo")?;
    ensure!(status.success(), "cargo failed ({status})");
    Ok(())
}
