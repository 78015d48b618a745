//! `simtdbg capture`: the program runs to its end, and some of its launches are saved on the way.

use crate::cli::Invocation;
use crate::console::Report;
use crate::{output, signal_policy};
use anyhow::{Result, anyhow};
use backend::{CapturePlan, SavedLaunch};
use commands::describe::without_controls;
use commands::{Console, Session};
use engine::Event;
use files::Content;
use reports::supervise::{Decision, ProgramEvent, RunEnd, Supervisor};
use std::path::PathBuf;
use std::sync::Arc;

const USAGE_ERROR: i32 = 2;

#[derive(clap::Args)]
#[command(mut_args = |it: clap::Arg| match it.get_id().as_str() {
    "command" => it.help("The program and its arguments, after \"--\""),
    "kernel" | "grid" | "block" | "shared" | "arguments" | "saves" => it.hide(true),
    _ => it,
})]
pub struct CaptureOptions {
    /// Save launches of the kernels whose names match; may be repeated
    #[arg(long, value_name = "GLOB", required = true)]
    only: Vec<String>,
    /// Pass over this many of them first
    #[arg(long, value_name = "N", default_value_t = 0)]
    skip: u64,
    /// Save this many, each in a file of its own
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    count: u64,
    /// Keep the latest, which is the one that crashed if one does
    #[arg(long, conflicts_with = "count")]
    last: bool,
    /// The file. %n is the launch's number, %r the rank, %h the host and %p simtdbg's process id
    #[arg(long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    invocation: Invocation,
}

/// Returns the program's exit status, unless no launch, or not each, could be saved.
pub fn run(options: CaptureOptions) -> Result<i32> {
    let name = move |number| output::numbered(&options.output, number);
    let complaint = match name(1) != name(2) {
        false if options.count > 1 => Some("with --count, the name of --output needs %n."),
        true if options.last => Some("--last keeps one file, so its name cannot have %n."),
        _ => None,
    };
    if let Some(complaint) = complaint {
        return Ok(crate::fail(&anyhow!(complaint), USAGE_ERROR));
    }
    let mut engine = options.invocation.engine()?;
    if engine.program_image().is_some_and(|it| it.is_device()) {
        anyhow::bail!("this needs a program. Save a lone kernel with \"capture\" at the prompt.");
    }
    let first = name(options.skip.saturating_add(1));
    // A capture is written twice: before its launch, and with the results.
    // Opening a pipe would wait for its reader.
    if first.metadata().is_ok_and(|it| !it.is_file())
        || !output::reserve(&first, Content::Capture)?.can_restart()
    {
        anyhow::bail!("cannot write {}: it is not a regular file", first.display());
    }
    let count = (!options.last).then_some(options.count);
    let plan = Arc::new(CapturePlan::new(options.only, options.skip, count, name));
    engine.settings.captures = Some(plan.clone());
    engine.settings.takes_faults_as_cores = true;
    engine.settings.tracks_gpu_allocations = true;
    engine.settings.keeps_dead_registers = false;
    let mut session = Session::new(engine, Box::new(Report));
    session.options.is_talkative = false;
    let supervisor = Supervisor::new(signal_policy::patient());
    session.engine.start()?;
    let end = supervisor.follow(&mut session, |session, event| {
        match event {
            ProgramEvent::Notice(notice) => session.report(Event::Notice(notice))?,
            ProgramEvent::Stopped(stop) => session.report(Event::Stopped(stop))?,
            ProgramEvent::Paused(_) | ProgramEvent::Terminating => {}
        }
        Ok(<Decision>::Continue)
    });
    session.hide_progress();
    let are_all_saved = report(&plan, options.count);
    let RunEnd::Ended { ending, .. } = end?;
    Ok(match are_all_saved {
        true => ending.status(),
        false => crate::OWN_FAILURE,
    })
}

/// Says what has been saved. Returns whether anything has, and nothing has failed.
fn report(plan: &CapturePlan, wanted: u64) -> bool {
    let outcomes = plan.outcomes();
    let mut saved = 0;
    for (ticket, outcome) in &outcomes {
        let symbol = debuginfo::demangle(&ticket.kernel);
        let kernel = engine::without_signature(&symbol);
        let launch = format!("launch {} ({kernel})", ticket.number);
        let Ok(SavedLaunch {
            has_results,
            warnings,
        }) = outcome.as_ref().inspect_err(|error| {
            crate::fail(&anyhow!("cannot save {launch}. {error}"), 0);
        })
        else {
            continue;
        };
        saved += 1;
        let lack = match has_results {
            true => "",
            false => ", with no results, since it did not end well",
        };
        let path = ticket.path.display();
        Report.print(&without_controls(&format!(
            "simtdbg: saved {launch} in {path}{lack}\n"
        )));
        for warning in warnings {
            Report.print_error(&format!("warning: {warning}\n"));
        }
    }
    let shortage = match plan.matched() {
        0 => "the program launched no kernel that --only selects".into(),
        count => format!("too few launches matched --only: {count}"),
    };
    if outcomes.is_empty() {
        crate::fail(&anyhow!(shortage), 0);
    } else if (outcomes.len() as u64) < wanted {
        Report.print_error(&format!("warning: {shortage}\n"));
    }
    saved > 0 && saved == outcomes.len()
}
