//! The handshake and the worker, against a driver with no device: tests/programs/host_driver.

use crate::live::Program;
use target::Device;

const COMMAND: &str = "host_driver/program ";

pub const ALL: &[(&str, fn())] = &[("handshake", handshake), ("detach", detach), ("crash", crash)];

fn handshake() {
    let mut program = Program::start(COMMAND);
    let gpu = program.gpu.as_mut().unwrap();
    assert!(gpu.warps().unwrap_err().to_string().contains("running"));
    gpu.suspend().unwrap();
    assert_eq!(gpu.warps(), Ok(Vec::new()));
    assert!(gpu.set_breakpoint(0x1000, None).unwrap_err().to_string().contains("0x1000"));
    assert_eq!(program.finish(), "163\n");
}

fn detach() {
    let mut program = Program::start(COMMAND);
    program.detach_gpu();
    assert_eq!(program.finish(), "0\n");
}

fn crash() {
    let mut program = Program::start(COMMAND);
    assert!(program.gpu.as_ref().unwrap().chips().unwrap_err().to_string().contains("crashed"));
    program.gpu = None;
    assert_eq!(program.finish(), "163\n");
}
