//! `simtdbg run`: the program runs to its end, and a device fault is explained on the way.

use crate::cli::Invocation;
use crate::console::Report;
use crate::output::Output;
use anyhow::Context;
use commands::Session;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    invocation: Invocation,
    #[command(flatten)]
    output: Output,
}

/// Returns the program's exit status.
pub fn run(options: Options) -> anyhow::Result<i32> {
    let console = Report(options.output.open(std::io::stderr())?);
    let mut session = Session::new(options.invocation.engine()?, Box::new(console));
    session.options.is_talkative = false;
    session.execute("run")?;
    while session.engine.is_alive() {
        if session.engine.main_pid().is_none()
            && session.engine.warps()?.iter().all(|(warp, _)| warp.exception.is_none())
        {
            return Ok(128 + libc::SIGINT);
        }
        session.execute("backtrace")?;
        session.execute("continue")?;
    }
    session.ending.map(crate::status_of).context("the program's end was not seen")
}
