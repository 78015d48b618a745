//! What only a real GPU can show and a transcript cannot say: attaching, and agreement with the emulator.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, ExitCode, Stdio};
use std::time::Duration;

use libtest_mimic::{Arguments, Trial};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use regex::Regex;

const PATIENCE: Duration = Duration::from_secs(60);

fn main() -> ExitCode {
    let tests: [(&str, fn()); 4] = [
        ("twenty_attachments_leave_the_result_right", twenty_attachments_leave_the_result_right),
        ("termination_releases_the_program", termination_releases_the_program),
        ("values_agree_with_the_emulator", || compare_values("values")),
        ("spilled_values_agree_with_the_emulator", || compare_values("values_spilled")),
    ];
    let trial = |(name, test): (&str, fn())| {
        let run = move || {
            let _turn = testkit::gpu_turn();
            test();
            Ok(())
        };
        Trial::test(name, run).with_ignored_flag(!testkit::has_gpu())
    };
    libtest_mimic::run(&Arguments::from_args(), tests.map(trial).into()).exit_code()
}

fn simtdbg<'a>(commands: impl IntoIterator<Item = &'a str>) -> Command {
    let mut command = Command::new(std::env::var_os("SIMTDBG").unwrap_or(env!("CARGO_BIN_EXE_simtdbg").into()));
    command.args(["-q", "-nx"]).args(commands.into_iter().flat_map(|text| ["-ex", text]));
    command
}

fn batch(mut command: Command, arguments: &[&str]) -> String {
    command.arg("-batch").args(arguments);
    testkit::capture(command, PATIENCE).unwrap().output
}

/// A program whose kernel runs for `seconds`, once that has begun.
fn stuck(seconds: u32) -> (Child, String) {
    let mut command = Command::new(testkit::built("hang").join("stuck"));
    let mut child = command.arg(seconds.to_string()).stdout(Stdio::piped()).spawn().unwrap();
    let pid = child.id().to_string();
    loop {
        std::thread::sleep(Duration::from_secs(1));
        let output = batch(simtdbg(["info cuda kernels"]), &["-p", &pid]);
        if output.contains("consume") {
            return (child, pid);
        }
        assert_eq!(child.try_wait().unwrap(), None, "the kernel was never seen:\n{output}");
    }
}

fn assert_ends_well(child: Child) {
    let ending = child.wait_with_output().unwrap();
    assert_eq!((ending.status.code(), &*String::from_utf8_lossy(&ending.stdout)), (Some(0), "512\n"));
}

fn twenty_attachments_leave_the_result_right() {
    let (child, pid) = stuck(12);
    for round in 0..20 {
        let output = batch(simtdbg(["info cuda threads", "detach"]), &["-p", &pid]);
        assert!(output.contains("(3,0,0)") && output.contains("detached"), "round {round}:\n{output}");
    }
    assert_ends_well(child);
}

fn termination_releases_the_program() {
    let (child, pid) = stuck(4);
    let mut command = simtdbg(["break stuck.cu:20", "break printf", "echo ready\\n"]);
    let mut debugger = command.args(["-p", &pid]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    // Waiting would close the input, which also ends it.
    let (_input, mut output) = (debugger.stdin.take(), BufReader::new(debugger.stdout.take().unwrap()).lines());
    assert!(output.any(|line| line.unwrap() == "ready"));
    kill(Pid::from_raw(debugger.id() as i32), Signal::SIGTERM).unwrap();
    debugger.wait().unwrap();
    assert_ends_well(child);
}

/// By the line of the stop, the number of the visit, the frame and the variable's name.
type Values = BTreeMap<(u32, u32, u32, String), String>;

/// Every variable of every device frame, at every line that the kernel comes to.
fn values_on(backend: &str, program: &str) -> Values {
    let source = std::fs::read_to_string(testkit::source("on_gpu").join("values.cu")).unwrap();
    let device_lines = (1..).zip(source.lines()).take_while(|(_, line)| !line.starts_with("int main"));
    let statements = device_lines.skip(9).filter(|(_, line)| line.starts_with("    ") && line.ends_with(';'));
    let breaks: Vec<_> = statements.map(|(number, _)| format!("break values.cu:{number}")).collect();
    let stops = std::iter::repeat_n(["backtrace full", "continue"], 100).flatten();
    let debugger = simtdbg(breaks.iter().map(String::as_str).chain(["run"]).chain(stops));
    let output = batch(debugger, &["--backend", backend, testkit::built("on_gpu").join(program).to_str().unwrap()]);
    assert!(output.contains("exited normally"), "{output}");

    let frame = Regex::new(r"^#(\d+) .*? \((.*)\) at \S+:(\d+)$").unwrap();
    let (mut values, mut visits) = (Values::new(), BTreeMap::new());
    let mut place = None;
    for line in output.lines() {
        let mut variables: Vec<_> =
            line.strip_prefix("  ").and_then(|rest| rest.trim().split_once(" = ")).into_iter().collect();
        if let Some((_, [level, arguments, number])) = frame.captures(line).map(|found| found.extract()) {
            if level == "0" {
                let number = number.parse().unwrap();
                place = Some((number, *visits.entry(number).and_modify(|count| *count += 1).or_insert(1), 0));
            }
            place = place.map(|(line, visit, _)| (line, visit, level.parse().unwrap()));
            variables.extend(arguments.split(", ").filter_map(|argument| argument.split_once('=')));
        } else if !line.starts_with("  ") && !line.starts_with("No locals") {
            place = None;
        }
        let Some((line, visit, level)) = place else { continue };
        values.extend(variables.into_iter().map(|(name, value)| ((line, visit, level, name.into()), value.into())));
    }
    values
}

fn compare_values(program: &str) {
    let (truth, seen) = (values_on("emulator", program), values_on("gpu", program));
    let is_known = |value: &str| !value.contains('<') && !value.starts_with("0x");
    let pairs = truth.iter().map(|(key, truth)| (key, truth, seen.get(key).map_or("missing", String::as_str)));
    let compared: Vec<_> = pairs.filter(|(_, truth, seen)| is_known(truth) && is_known(seen)).collect();
    let wrong: Vec<_> = compared.iter().filter(|(_, truth, seen)| truth != seen).collect();
    let known = truth.values().filter(|value| is_known(value)).count();
    println!("{program}: the GPU shows {} of the emulator's {known} values", compared.len());
    assert!(wrong.is_empty(), "((line, visit, frame, name), emulator, GPU): {wrong:?}");
    assert!(compared.len() > 200);
}
