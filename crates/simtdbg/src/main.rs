//! The `simtdbg` command.

mod cli;
mod console;
mod prompt;
mod run;

use cli::{Cli, Tool};
use std::process::ExitCode;

/// The status when simtdbg itself fails, where other statuses are the program's.
const OWN_FAILURE: i32 = 125;

/// Debug information and expressions are walked recursively, to stated depths.
const STACK_SIZE: usize = 256 << 20;

fn main() -> ExitCode {
    let cli = Cli::read();
    let work = move || match cli.tool {
        None => prompt::debug(cli.debug).unwrap_or_else(|error| fail(&error, 1)),
        Some(Tool::Run(options)) => run::run(options).unwrap_or_else(|error| fail(&error, OWN_FAILURE)),
    };
    let status =
        std::thread::Builder::new().stack_size(STACK_SIZE).spawn(work).ok().and_then(|thread| thread.join().ok());
    ExitCode::from(status.unwrap_or(OWN_FAILURE) as u8)
}

fn fail(error: &anyhow::Error, status: i32) -> i32 {
    eprintln!("simtdbg: {}", commands::describe::without_controls(&format!("{error:#}")));
    status
}

/// The status that a shell gives a program that ended so.
fn status_of(ending: engine::Ending) -> i32 {
    match ending {
        engine::Ending::Exited(status) => status,
        engine::Ending::Killed(signal) => 128 + signal,
    }
}
