//! Starting and attaching under drivers that behave as older and newer ones do:
//! tests/programs/host_driver.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

/// What simtdbg prints, and the capabilities with which the driver has let it in.
fn attach(variant: &str, commands: &[&str]) -> (String, String) {
    let mut program = Command::new(testkit::built("host_driver").join(variant).join("program"));
    let mut program = program
        .arg("wait")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(program.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    assert_eq!(lines.next().as_deref(), Some("0"));
    let mut debugger = Command::new(testkit::simtdbg!());
    debugger.args(["-q", "-nx", "-batch", "-p", &program.id().to_string()]);
    debugger.args(commands.iter().flat_map(|command| ["-ex", command]));
    let output = testkit::capture(debugger, Duration::from_secs(60))
        .unwrap()
        .output;
    assert!(program.wait().unwrap().success(), "{output}");
    (output, lines.next().unwrap())
}

/// Bit 6 flushes `printf` at a stop.
const CAPABILITIES: &str = "0x6f";

#[test]
fn attaching_is_repeated_while_the_driver_holds_a_lock() {
    let (output, granted) = attach(".", &["info cuda devices"]);
    assert!(
        output.contains("sm_90") && granted == CAPABILITIES,
        "{granted}: {output}"
    );
}

#[test]
fn a_newer_driver_is_attached_to_through_its_descriptor() {
    let (output, granted) = attach("descriptor", &["info cuda devices"]);
    assert!(
        output.contains("sm_90") && granted == CAPABILITIES,
        "{granted}: {output}"
    );
}

#[test]
fn driver_535_is_asked_for_no_capabilities() {
    let (output, granted) = attach("old", &["info cuda devices"]);
    assert!(
        output.contains("sm_90") && granted == "0",
        "{granted}: {output}"
    );
}

#[test]
fn system_memory_that_the_driver_cannot_reach_is_read_from_the_process() {
    let (output, _) = attach(".", &["print *(@global int *)&pageable"]);
    assert!(output.contains("$1 = 41"), "{output}");
}
