//! The handshake and the worker, against a driver with an idle device: tests/programs/host_driver.

use crate::live::Program;
use std::time::{Duration, Instant};
use target::{Device, DeviceEvent, ExceptionKind, LaneId, WarpId};

const COMMAND: &str = "host_driver/program ";

pub const ALL: &[(&str, fn())] = &[
    ("handshake", handshake),
    ("detach", detach),
    ("crash", crash),
    ("log", log),
    ("old_chip", old_chip),
    ("old_driver", old_driver),
];

fn handshake() {
    let mut program = Program::start(COMMAND);
    let gpu = program.gpu.as_mut().unwrap();
    assert!(gpu.warps().unwrap_err().to_string().contains("running"));
    gpu.suspend().unwrap();
    assert_eq!(gpu.warps(), Ok(Vec::new()));
    assert!(
        gpu.set_breakpoint(0x1000, None)
            .unwrap_err()
            .to_string()
            .contains("0x1000")
    );
    assert_eq!(program.finish(), "163\n");
}

fn detach() {
    let mut program = Program::start(COMMAND);
    program.detach_gpu();
    assert_eq!(program.finish(), "0\n");
}

fn old_chip() {
    let refusal = Program::try_start("host_driver/pascal/program ")
        .err()
        .unwrap()
        .to_string();
    assert!(refusal.contains("sm_60, is older than Volta"), "{refusal}");
}

/// It has no event for a stop, and none of the calls that read much at once.
fn old_driver() {
    let mut program = Program::start("host_driver/old/program ");
    let gpu = program.gpu.as_mut().unwrap();
    let start = Instant::now();
    while !matches!(gpu.next_event().unwrap(), Some(DeviceEvent::Suspended)) {
        assert!(start.elapsed().as_secs() < 60, "the device never stopped");
        std::thread::sleep(Duration::from_millis(1));
    }
    let faults = gpu.warps().unwrap().into_iter();
    let faults: Vec<_> = faults
        .map(|warp| (warp.id.sm, warp.live_lanes, warp.exception.unwrap().kind))
        .collect();
    let exited = (69, 0, ExceptionKind::Other);
    assert_eq!(faults, [exited, (1, 1, ExceptionKind::MisalignedAddress)]);
    let warp = WarpId {
        device: 0,
        sm: 1,
        warp: 3,
    };
    let stack = gpu.call_stack(LaneId { warp, lane: 0 });
    assert_eq!(stack, Ok(vec![0x5000, 0x100, 0x200]));
}

fn crash() {
    let mut program = Program::start(COMMAND);
    let gpu = program.gpu.as_mut().unwrap();
    gpu.suspend().unwrap();
    assert!(
        gpu.warp(WarpId {
            device: 0,
            sm: 0,
            warp: 0
        })
        .unwrap_err()
        .to_string()
        .contains("crashed")
    );
    program.gpu = None;
    assert_eq!(program.finish(), "163\n");
}

/// Runs `crash` in a process of its own, since a log starts with its process.
fn log() {
    let stderr_with = |filter| {
        let output = std::process::Command::new(std::env::current_exe().unwrap())
            .args(["worker::crash", "--exact"])
            .env(logging::VARIABLE, filter)
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    };
    assert_eq!(stderr_with(""), "");
    let log = stderr_with("worker,driver");
    let process_of = |text: &str| {
        let line = log.lines().find(|line| line.contains(text));
        line.unwrap_or_else(|| panic!("no {text:?} in\n{log}"))
            .split(' ')
            .nth(1)
    };
    let debugger = process_of("worker: request Suspend");
    assert_eq!(process_of("worker: the connection has closed"), debugger);
    assert_ne!(process_of("driver: Initialize [] = ok"), debugger);
    let last_call = log.lines().rfind(|line| line.contains("driver: ")).unwrap();
    assert!(last_call.contains("calling ReadWarpState"), "{log}");
}
