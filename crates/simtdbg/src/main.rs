//! The `simtdbg` command.

mod capturing;
mod check;
mod cli;
mod console;
mod doctor;
mod explain;
mod manual;
mod output;
mod platform;
mod prompt;
mod run;
mod signal_policy;
mod sigterm;
mod trace;

use cli::{Cli, Tool};
use commands::Console as _;
use std::process::ExitCode;

/// The status when simtdbg itself fails, where other statuses are the program's.
const OWN_FAILURE: i32 = 125;

/// Debug information and expressions are walked recursively, to stated depths.
const STACK_SIZE: usize = 256 << 20;

fn main() -> ExitCode {
    if let Err(error) = logging::start() {
        return ExitCode::from(fail(&error.into(), OWN_FAILURE) as u8);
    }
    backend_gpu::run_worker_if_asked();
    host::Inheritance::record();
    let cli = Cli::read();
    if may_attach(&cli)
        // SAFETY: no thread has been started yet.
        && let Err(error) = unsafe { host::guard::split() }
    {
        return ExitCode::from(fail(
            &anyhow::Error::new(error).context("cannot start the debugger's process"),
            1,
        ) as u8);
    }
    let work = move || {
        let (outcome, status_on_failure) = match cli.tool {
            None => (prompt::debug(cli.debug), 1),
            Some(Tool::Run(options)) => (run::run(options), OWN_FAILURE),
            Some(Tool::Check(options)) => (check::run(options), OWN_FAILURE),
            Some(Tool::Capture(options)) => (capturing::run(options), OWN_FAILURE),
            Some(Tool::Trace(options)) => (trace::run(options), OWN_FAILURE),
            Some(Tool::Explain(options)) => (explain::run(options), 1),
            Some(Tool::Doctor(options)) => (doctor::run(options), 1),
            Some(Tool::Dap) => (dap::serve(&platform::ThisMachine).map(|()| 0), 1),
            Some(Tool::Manual(options)) => (manual::run(options), 1),
        };
        outcome.unwrap_or_else(|error| fail(&error, status_on_failure))
    };
    let status = std::thread::Builder::new()
        .stack_size(STACK_SIZE)
        .spawn(work)
        .ok()
        .and_then(|thread| thread.join().ok());
    ExitCode::from(status.unwrap_or(OWN_FAILURE) as u8)
}

/// A program that simtdbg started needs no guard: the kernel kills it when its tracer dies.
fn may_attach(cli: &Cli) -> bool {
    match &cli.tool {
        None | Some(Tool::Dap) => true,
        Some(Tool::Explain(options)) => options.attaches(),
        Some(_) => false,
    }
}

fn fail(error: &anyhow::Error, status: i32) -> i32 {
    console::Report.print_error(&commands::describe::without_controls(&format!(
        "simtdbg: {error:#}\n"
    )));
    status
}
