//! When the prompt joins a GPU and leaves it, with a driver that prints both:
//! tests/programs/recorded/debugger.c.

mod always_gpu;

use engine::{BreakpointRequest, Engine, Notice, Settings, Spec, StopReason};
use libtest_mimic::{Arguments, Trial};
use reports::gather::Watchdog;
use reports::supervise::{Decision, ProgramEvent, RunEnd, Supervisor};
use std::fs::File;
use std::io::Write;
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(60);

fn engine_for(gpu: &str, scenario: &str, output: &File) -> Engine {
    let stream = || Some(output.try_clone().unwrap().into());
    let folder = testkit::built("recorded");
    let mut settings = Settings::default();
    settings.arguments = target::Arguments::Words(vec![scenario.into()]);
    settings.stdio = [None, stream(), stream()];
    settings.folder = Some(folder.clone());
    let mut engine = Engine::new(settings, &always_gpu::AlwaysGpu).unwrap();
    let program = folder.join(gpu).join("joining");
    engine.load_program(&program).unwrap();
    engine
}

/// The summary that `run --hang-after` gives without its process id, or else the program's output.
fn hang(scenario: &str) -> String {
    let output = tempfile::NamedTempFile::new().unwrap();
    let mut engine = engine_for("idle", scenario, output.as_file());
    engine.settings.is_unattended = true;
    engine.settings.takes_faults_as_cores = true;
    engine.start().unwrap();
    let mut watchdog = Watchdog::new(Duration::from_millis(400));
    let supervisor = Supervisor::default().pause_at(Some(watchdog.next_look()));
    let end = supervisor
        .give_up_after(PATIENCE)
        .follow(&mut engine, |engine, event| {
            Ok(match event {
                ProgramEvent::Paused(_) => match watchdog.look(engine) {
                    Some(hang) => Decision::Leave(hang.summary),
                    None => Decision::PauseAt(watchdog.next_look()),
                },
                _ => Decision::Continue,
            })
        });
    match end.unwrap() {
        RunEnd::Left(summary) => summary.split_once(": ").unwrap().1.into(),
        _ => std::fs::read_to_string(&output).unwrap(),
    }
}

/// What the program prints, with a line in brackets for each stop and warning.
fn session(gpu: &str, scenario: &str, breakpoints: &[&str]) -> String {
    let output = tempfile::NamedTempFile::new().unwrap();
    let append = || File::options().append(true).open(&output).unwrap();
    let mut engine = engine_for(gpu, scenario, &append());
    for name in breakpoints {
        let (file, name) = (None, name.to_string());
        let request = BreakpointRequest::new(Spec::Function { file, name });
        engine.add_breakpoint(request).unwrap();
    }
    engine.start().unwrap();
    let end = Supervisor::default()
        .give_up_after(PATIENCE)
        .follow(&mut engine, |engine, event| {
            let text = match event {
                ProgramEvent::Stopped(stop) => match stop.reason {
                    StopReason::Exception(exception) => format!("{:?}", exception.kind),
                    _ => engine.selected_frame()?.function.unwrap().name.to_string(),
                },
                ProgramEvent::Notice(Notice::Warning(text)) => match engine.main_pid() {
                    Some(pid) => text.replace(&pid.to_string(), "PID"),
                    None => text,
                },
                _ => return Ok(Decision::<()>::Continue),
            };
            writeln!(append(), "[{text}]").unwrap();
            Ok(Decision::Continue)
        });
    end.unwrap();
    let text = std::fs::read_to_string(&output).unwrap();
    Vec::from_iter(text.lines()).join(" ")
}

type Case = (&'static str, fn() -> String, &'static str);

const CASES: &[Case] = &[
    (
        "a_program_that_runs_well_is_left_alone",
        || session("idle", "module", &[]),
        "launched launched",
    ),
    (
        "so_it_is_beside_a_host_breakpoint_that_is_not_reached",
        || session("idle", "plain", &["first"]),
        "launched",
    ),
    (
        "a_pending_breakpoint_may_be_in_any_module",
        || {
            session("idle", "plain", &["kernel"])
                .split(" [")
                .take(1)
                .collect()
        },
        "joined early launched",
    ),
    (
        "a_fault_is_kept_from_the_driver_for_the_join",
        || session("faulted", "halt", &[]),
        "launched joined [MisalignedAddress] left heard 3, error 716",
    ),
    (
        "a_fault_that_the_join_does_not_find_still_stops_and_fails",
        || session("idle", "lost", &[]),
        "launched joined left [IllegalAddress] heard 0, error 700",
    ),
    (
        "a_fault_after_the_kernels_end_comes_as_a_core",
        || session("idle", "exited", &[]),
        "launched [IllegalAddress] error 700",
    ),
    (
        "so_does_one_behind_a_full_queue",
        || session("faulted", "full", &[]),
        "launched [A launch waits for room in the GPU's queue, so this fault comes as a core file, \
         without global memory. \"set cuda connect_early on\" avoids that.] [IllegalAddress] error \
         700",
    ),
    (
        "a_hang_behind_a_full_queue_is_reported_from_the_host",
        || hang("stuck"),
        "its GPU's queue is full behind work that does not end, and cannot be read; its main \
         thread is at joining.c:LAUNCH (over the limit of 0.4 s)",
    ),
    (
        "a_harmless_pause_is_looked_at_once",
        || hang("pause"),
        "launched\njoined\nleft\n",
    ),
    (
        "no_core_is_attempted_beside_a_profiler",
        || session("faulted", "profiler", &[]),
        "launched [Process PID has started a profiler, beside which its GPU cannot be debugged. \
         Kernels that have breakpoints run on the emulator. A fault will be reported with no \
         device state.] [IllegalAddress] error 700",
    ),
    (
        "a_stop_joins_and_no_thread_passes_a_breakpoint_meanwhile",
        || session("idle", "threads", &["second", "third"]),
        "launched joined [second] [third]",
    ),
    (
        "a_long_run_after_a_stop_is_left_alone_until_its_fault",
        || session("idle", "long", &["first"]),
        "launched joined [first] first left joined left [IllegalAddress] heard 0, error 700",
    ),
    (
        "an_agent_that_was_left_sees_a_reset_and_does_nothing_at_exit",
        || session("idle", "reset", &["first"]),
        "launched joined [first] first left joined reset status 0 goodbye",
    ),
    (
        "a_reset_after_a_failed_core_does_not_reach_the_driver",
        || session("idle", "failed", &[]),
        "launched [IllegalAddress] error 700 status 0",
    ),
    (
        "a_reset_succeeds_if_a_fault_comes_while_it_waits",
        || session("faulted", "resetting", &[]),
        "launched joined [MisalignedAddress] left reset status 0",
    ),
    (
        "a_context_that_is_new_after_a_join_is_not_left_alone",
        || session("idle", "context", &["first"]),
        "launched joined [first] first left joined goodbye",
    ),
    (
        "a_module_that_may_have_a_breakpoint_is_joined_before_its_launch",
        || session("idle", "module", &["first"]),
        "launched joined launched",
    ),
    (
        "a_driver_whose_events_are_not_found_is_joined_before_the_first_launch",
        || session("idle", "unknown", &[]),
        "joined launched",
    ),
];

fn main() {
    logging::start().unwrap();
    backend_gpu::run_worker_if_asked();
    let trial = |&(name, run, expected): &Case| {
        Trial::test(name, move || {
            let source = testkit::source("recorded").join("joining.c");
            let line = testkit::line_of(&source, "launch").to_string();
            assert_eq!(run(), expected.replace("LAUNCH", &line));
            Ok(())
        })
    };
    let trials = CASES.iter().map(trial).collect();
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
