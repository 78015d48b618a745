//! Runs the clients in `tests/clients`, pygdbmi and Emacs, against the machine interface on each
//! back end. Eclipse's adapter is among the tests of `editor.rs`.

use std::process::{Command, ExitCode};
use std::time::Duration;

use libtest_mimic::{Arguments, Failed, Trial};

const TIMEOUT: Duration = Duration::from_secs(900);

/// The cases that have kernels, each with the program that it needs.
const DEVICE_CASES: [(&str, &str); 3] = [
    ("kernel", "ledger"),
    ("device_fault", "ledger"),
    ("source_in_memory", "ptx_jit"),
];

/// The cases that run on one back end only, each with whether it compares with GDB.
const OTHER_CASES: [(&str, bool); 14] = [
    ("backwards", false),
    ("like_gdb", true),
    ("code_like_gdb", true),
    ("source_markers", true),
    ("finish_on_breakpoint", false),
    ("containers", false),
    ("console_commands", false),
    ("asynchronous", false),
    ("background", false),
    ("synchronous", false),
    ("attach_and_core", false),
    ("program_terminal", false),
    ("second_interface", false),
    ("bad_input", false),
];

fn main() -> ExitCode {
    let lacks = |tool| testkit::find_program(tool).is_none();
    let mut trials = Vec::new();
    for (backend, is_here) in testkit::backends() {
        let emacs = Trial::test(format!("{backend}::emacs"), move || run_emacs(backend));
        trials.push(emacs.with_ignored_flag(!is_here || lacks("emacs")));
        for (case, program) in DEVICE_CASES {
            trials.push(python_case(backend, case, program).with_ignored_flag(!is_here));
        }
    }
    trials.push(python_case("emulator", "true_classes", "scripted_host"));
    let lineless = python_case("emulator", "code_without_lines", "optimised_host");
    trials.push(lineless.with_ignored_flag(lacks("clang++") || lacks("gdb")));
    for (case, needs_gdb) in OTHER_CASES {
        let trial = python_case("emulator", case, "ledger");
        trials.push(trial.with_ignored_flag(needs_gdb && lacks("gdb")));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn python_case(backend: &'static str, case: &'static str, program: &'static str) -> Trial {
    Trial::test(format!("{backend}::pygdbmi::{case}"), move || {
        let host_program = testkit::try_built("mi_session")?;
        let mut python = Command::new("python3");
        python
            .args(["tests/clients/machine_interface.py", case])
            .env("PYTHONPATH", host_program.join("site-packages"))
            .env("BUILT_mi_session", host_program);
        run_client(python, backend, program)
    })
}

fn run_emacs(backend: &str) -> Result<(), Failed> {
    let mut emacs = Command::new("emacs");
    emacs.args(["-Q", "--batch", "--load", "tests/clients/emacs.el"]);
    run_client(emacs, backend, "ledger")
}

fn run_client(mut client: Command, backend: &str, program: &str) -> Result<(), Failed> {
    client
        .current_dir(testkit::root())
        .env("SIMTDBG", testkit::simtdbg!())
        .env("BACKEND", backend)
        .env("PROGRAMS", testkit::source(""))
        .env(format!("BUILT_{program}"), testkit::try_built(program)?);
    let _turn = (backend == "gpu").then(testkit::gpu_turn);
    let testkit::Captured { output, status } = testkit::capture(client, TIMEOUT)?;
    match status {
        Some(status) if status.success() => Ok(()),
        _ => Err(output.into()),
    }
}
