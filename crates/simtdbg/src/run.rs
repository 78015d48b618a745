//! `simtdbg run`: the program runs to its end, and a device fault is explained on the way.

use crate::cli::Run;
use crate::console::Report;
use anyhow::Context;
use commands::Session;
use engine::Engine;
use std::io::Write;

/// Returns the program's exit status.
pub fn run(options: Run) -> anyhow::Result<i32> {
    let output: Box<dyn Write> = match &options.output {
        Some(path) => Box::new(std::fs::File::create(path).with_context(|| path.display().to_string())?),
        None => Box::new(std::io::stderr()),
    };
    let mut settings = options.target.settings();
    (settings.is_unattended, settings.disable_randomization) = (true, false);
    let mut session = Session::new(Engine::new(settings)?, Box::new(Report(output)));
    session.options.is_talkative = false;
    options.target.load(&mut session.engine, options.command[0].as_ref(), &options.command[1..])?;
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
