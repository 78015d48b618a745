//! The words for threads, frames, addresses and faults, shared by commands and reports.

use debuginfo::Line;
use engine::{
    Breakpoint, BreakpointKind, DeviceThread, Engine, FailedCall, Frame, HostThread, Result, Spec,
};
use reports::text::shortened;
use target::ExceptionKind;
use target::signals;

pub use target::without_controls;

/// `file:line`.
pub fn line(line: &Line) -> String {
    format!("{}:{}", line.file.name, line.number)
}

/// `process 12` for the main thread of a process, and `Thread 12.13` for another.
pub fn host_thread(thread: &HostThread) -> String {
    if thread.tid == thread.pid {
        format!("process {}", thread.pid)
    } else {
        format!("Thread {}.{}", thread.pid, thread.tid)
    }
}

/// All the logical and physical coordinates of a thread, in cuda-gdb's order.
pub fn device_thread(thread: &DeviceThread) -> String {
    let warp = thread.lane.warp;
    let lane = thread.lane.lane;
    format!(
        "CUDA kernel {}, grid {}, block {}, thread {}, device {}, sm {}, warp {}, lane {lane}",
        thread.kernel,
        thread.grid.cast_signed(),
        thread.block,
        thread.thread,
        warp.device,
        warp.sm,
        warp.warp
    )
}

/// What the Type column of `info breakpoints` shows.
pub fn breakpoint_type(breakpoint: &Breakpoint) -> &'static str {
    match (&breakpoint.request.spec, &breakpoint.request.kind) {
        (Spec::Event(trigger), _) => crate::catching::kind(trigger),
        (_, BreakpointKind::Stop) => "breakpoint",
        (_, BreakpointKind::Print(_)) => "dprintf",
        (_, BreakpointKind::Autostep(_)) => "autostep",
    }
}

/// What becomes of a breakpoint at its next stop: `keep`, `del` or `dis`.
pub fn disposition(breakpoint: &Breakpoint) -> &'static str {
    if breakpoint.request.is_temporary {
        "del"
    } else if breakpoint.stops_left.is_some() {
        "dis"
    } else {
        "keep"
    }
}

/// `SIGSEGV, Segmentation fault`.
pub fn signal(signal: i32) -> String {
    format!(
        "{}, {}",
        signals::name(signal),
        signals::description(signal)
    )
}

/// ` <main+4>`, or nothing if no symbol covers the address.
pub fn symbol(engine: &Engine, address: u64) -> String {
    in_symbol(engine.code(engine.focused_process()).symbol_at(address))
}

/// The same for a symbol's name and an offset in it.
pub fn in_symbol(place: Option<(impl std::fmt::Display, u64)>) -> String {
    match place {
        Some((name, 0)) => format!(" <{name}>"),
        Some((name, offset)) => format!(" <{name}+{offset}>"),
        None => String::new(),
    }
}

/// `kernel<<<(1,1,1),(32,1,1)>>>`, or a function's name.
pub fn function(frame: &Frame) -> String {
    let name = shortened(frame.name().unwrap_or("??"));
    match frame.thread().device_thread().filter(|_| frame.is_kernel()) {
        Some(thread) => format!("{name}<<<{},{}>>>", thread.grid_dim, thread.block_dim),
        None => name,
    }
}

/// A line of source as `list` shows it: its number, a tab and its text.
pub fn source_line(engine: &Engine, line: &Line) -> Result<String> {
    let lines = engine.sources.lines(&line.file)?;
    match lines.get((line.number as usize).wrapping_sub(1)) {
        Some(text) => Ok(format!("{}\t{text}", line.number)),
        None if line.file.text.as_deref() == Some("") => {
            engine::refuse!("{}\tin {}", line.number, line.file.name)
        }
        None => engine::refuse!(
            "Line number {} out of range; \"{}\" has {} lines.",
            line.number,
            line.file.name,
            lines.len()
        ),
    }
}

/// ` at file:line`, ` from library`, or nothing.
pub(crate) fn place(at: &Option<Line>, library: &Option<String>) -> String {
    match (at, library) {
        (Some(at), _) => format!(" at {}", line(at)),
        (None, Some(library)) => format!(" from {library}"),
        (None, None) => String::new(),
    }
}

/// `cudaMalloc returned ERROR in f at file:line`, with the count and the Python caller if any.
pub fn failed_call(
    FailedCall {
        call,
        error,
        caller,
        python,
        count,
    }: &FailedCall,
) -> String {
    let times = if *count > 1 {
        format!(" {count} times")
    } else {
        String::new()
    };
    let function = caller
        .as_ref()
        .and_then(|caller| caller.function.as_ref())
        .map_or(String::new(), |name| format!(" in {name}"));
    let python = python
        .as_ref()
        .map_or(String::new(), |at| format!(", called from {}", line(at)));
    format!(
        "{call} returned {error}{times}{function}{}{python}",
        caller
            .as_ref()
            .map_or(String::new(), |caller| place(&caller.line, &caller.library))
    )
}

/// An exception's name, and the signal that cuda-gdb reports it as.
pub fn exception(kind: ExceptionKind) -> (&'static str, String) {
    let (name, number) = match kind {
        ExceptionKind::IllegalAddress => ("Warp Illegal Address", 14),
        ExceptionKind::MisalignedAddress => ("Warp Misaligned Address", 6),
        ExceptionKind::OutOfRangeAddress => ("Warp Out-of-range Address", 5),
        ExceptionKind::InvalidAddressSpace => ("Warp Invalid Address Space", 7),
        ExceptionKind::IllegalInstruction => ("Warp Illegal Instruction", 4),
        ExceptionKind::UnsupportedInstruction => ("Instruction Not Emulated", 4),
        ExceptionKind::InvalidPc => ("Warp Invalid PC", 8),
        ExceptionKind::StackOverflow => ("Warp Stack Overflow", 9),
        ExceptionKind::Assert => ("Warp Assert", 12),
        ExceptionKind::Trap => return ("Trap Instruction", "SIGTRAP".into()),
        ExceptionKind::Hardware(number) => (target::hardware_exception_names(number).0, number),
        ExceptionKind::Deadlock => ("Deadlock", 0),
        ExceptionKind::Other => ("Device Exception", 0),
    };
    (name, format!("CUDA_EXCEPTION_{number}"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn control_codes_are_spelled_out() {
        assert_eq!(
            super::without_controls("é\x1b[2J\u{9b}\r\ta\n"),
            "é\\033[2J\\233\\015\ta\n"
        );
    }
}
