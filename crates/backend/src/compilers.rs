//! Having NVRTC and nvJitLink put line information into the cubins that they make.
//!
//! That changes no code. It also keeps the PTX, which is what the emulator runs.
//! [`crate::PrivateCaches`] keeps such cubins out of the libraries' caches.

use crate::{HookContext, Object, PendingReturns};
use arch::WORD_SIZE;
use std::ops::Range;
use target::{HostRegisters, Result, Tid};

const LINE_INFORMATION: &str = "-lineinfo";
/// With one of these, the PTX is kept anyway.
const SUFFICIENT: [&str; 6] = [
    LINE_INFORMATION,
    "--generate-line-info",
    "-G",
    "--device-debug",
    "-g",
    "-ptx",
];
const MAX_OPTIONS: u64 = 1 << 16;
/// Only the start of an option matters.
const MAX_OPTION_LENGTH: usize = 64;

/// A virtual architecture gives PTX, and a real one a cubin.
fn would_lose_ptx(options: &[String]) -> bool {
    let is_real = |option: &String| {
        option.starts_with("sm_") || option.contains("=sm_") || option.contains(" sm_")
    };
    options.iter().any(is_real)
        && !options
            .iter()
            .any(|option| SUFFICIENT.contains(&option.trim()))
}

/// The compilers that one process has loaded.
#[derive(Default)]
pub struct Compilers {
    /// The functions whose second and third arguments are the number of options and their list.
    entries: Vec<u64>,
    /// The memory that holds our longer list of options, for each call that has one.
    calls: PendingReturns<Range<u64>>,
}

impl Compilers {
    /// The state for a forked child.
    pub fn for_child(&self) -> Self {
        Self {
            entries: self.entries.clone(),
            calls: self.calls.for_child(),
        }
    }

    /// Follows the compiler in `object`, if it has one.
    pub fn find_in(&mut self, object: &Object) {
        let linkers = object.image.symbols_with_prefix("__nvJitLinkCreate_");
        let symbols = ["nvrtcCompileProgram", "nvJitLinkCreate"]
            .into_iter()
            .filter_map(|name| object.image.symbol(name));
        self.entries.extend(
            symbols
                .chain(linkers)
                .filter(|symbol| symbol.is_function)
                .map(|symbol| symbol.address),
        );
    }

    /// Drops the hooks in an object that has been unloaded.
    pub fn forget(&mut self, object: &Object) {
        self.entries
            .retain(|&address| !object.image.contains(address));
        self.calls.forget(object);
    }

    /// The addresses that need a hook.
    pub fn hooks(&self) -> impl Iterator<Item = u64> {
        self.entries.iter().copied().chain(self.calls.hooks())
    }

    /// A thread has stopped at `address`, which need not be a hook.
    pub fn serve_hook(&mut self, context: &mut HookContext, tid: Tid, address: u64) -> Result<()> {
        for (block, _) in self.calls.take(context, tid, address)? {
            _ = context.host.unmap_memory(tid, block);
        }
        if self.entries.contains(&address) {
            logging::debug!(target: logging::BACKEND, "{tid}: a compiler is called");
            self.ask_for_line_information(context, tid)?;
        }
        Ok(())
    }

    fn ask_for_line_information(&mut self, context: &mut HookContext, tid: Tid) -> Result<()> {
        let registers = context.host.registers(tid)?;
        // The compiler will refuse bad arguments itself.
        let Some((mut pointers, options)) = read_options(
            context,
            registers.argument(1) & 0xffff_ffff,
            registers.argument(2),
        ) else {
            return Ok(());
        };
        if !would_lose_ptx(&options) {
            return Ok(());
        }
        let count = pointers.len() as u64 + 1;
        let block = context
            .host
            .map_memory(tid, WORD_SIZE * count + LINE_INFORMATION.len() as u64 + 1)?;
        pointers.push(block.start + WORD_SIZE * count);
        let bytes: Vec<u8> = pointers
            .iter()
            .flat_map(|it| it.to_le_bytes())
            .chain(LINE_INFORMATION.bytes())
            .collect();
        context.write(block.start, &bytes)?;
        let [_, count_register, list_register, ..] = HostRegisters::ARGUMENTS;
        context.set_registers(tid, [(count_register, count), (list_register, block.start)])?;
        let site = context.return_site(&registers)?;
        self.calls.expect(context, tid, site, block);
        Ok(())
    }
}

/// The address and the start of the text of each option.
fn read_options(context: &HookContext, count: u64, list: u64) -> Option<(Vec<u64>, Vec<String>)> {
    let memory = context
        .host
        .memory(context.pid)
        .ok()
        .filter(|_| count <= MAX_OPTIONS)?;
    let option = |index: u64| {
        let pointer = memory.read_u64(list.wrapping_add(WORD_SIZE * index)).ok()?;
        let text = memory.read_c_string(pointer, MAX_OPTION_LENGTH).ok()?;
        Some((pointer, String::from_utf8_lossy(&text).into_owned()))
    };
    (0..count).map(option).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_cubin_without_debug_information_would_lose_its_ptx() {
        let loses = |options: &[&str]| {
            would_lose_ptx(&options.iter().map(|it| it.to_string()).collect::<Vec<_>>())
        };
        assert!(loses(&["-O3", "-arch=sm_90"]) && loses(&["--gpu-architecture", "sm_90a"]));
        assert!(
            !loses(&[])
                && !loses(&["-arch=compute_90", "-I/opt/prism_1"])
                && !loses(&["-arch=sm_90", "-G"])
        );
    }
}
