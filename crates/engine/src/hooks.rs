//! The places in an object, other than CUDA's functions, where the engine has work to do.

use crate::{Engine, HostThread, Result};
use debuginfo::Image;
use memchr::memmem;

/// The libraries that hold LeakSanitizer, by how their files' names start.
const LEAK_CHECKERS: [&str; 4] = ["libasan.so", "liblsan.so", "libclang_rt.asan", "libclang_rt.hwasan"];

#[derive(Clone, Copy)]
pub struct Hook {
    pub address: u64,
    pub purpose: Purpose,
}

#[derive(Clone, Copy)]
pub enum Purpose {
    /// Device code is about to be compiled for the emulator.
    Compilation,
    /// LeakSanitizer is about to stop the process's threads.
    LeakCheck,
    /// A call in the shim has not reached the emulator.
    Unserved,
}

/// Finds LeakSanitizer by its code, since its functions have no symbols on most systems.
pub fn of_leak_checker(image: &Image) -> Vec<Hook> {
    let file = image.name().rsplit('/').next().unwrap_or_default();
    // An executable that has it linked in starts it before any constructor.
    let is_linked_in = || {
        image.section_range(".preinit_array").is_some()
            && memmem::find(image.section_data(".rodata").unwrap_or_default(), b"LeakSanitizer").is_some()
    };
    if !LEAK_CHECKERS.iter().any(|start| file.starts_with(start)) && !is_linked_in() {
        return Vec::new();
    }
    let Some((range, code)) = image.section_range(".text").zip(image.section_data(".text")) else { return Vec::new() };
    let offsets = memmem::find_iter(code, &host::LEAK_CHECK_INSTRUCTION);
    offsets.map(|offset| Hook { address: range.start + offset as u64, purpose: Purpose::LeakCheck }).collect()
}

impl Engine {
    /// For a thread that has come to `address`.
    pub(crate) fn serve_object_hook(&mut self, thread: HostThread, address: u64) -> Result<()> {
        let objects = &self.process(thread.pid)?.objects;
        let hook = objects.iter().flat_map(|object| &object.hooks).find(|hook| hook.address == address);
        match hook.map(|hook| hook.purpose) {
            Some(Purpose::Compilation) => self.ask_for_line_information(thread)?,
            Some(Purpose::LeakCheck) => self.tracer.get_mut().serve_leak_check(thread.tid),
            Some(Purpose::Unserved) => self.note_gap(format!(
                "A CUDA call of {} could not reach the emulator. The process needs a free file descriptor, and the user, the \
                 /proc and the network namespace of simtdbg.",
                objects[0].image.name()
            )),
            None => {}
        }
        Ok(())
    }
}
