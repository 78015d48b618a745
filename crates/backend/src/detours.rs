//! Sending a program's functions through the shim.

use crate::{HookContext, Object};
use debuginfo::Symbol;
use shim::stubs::DETOURS_SYMBOL;

/// The address of one of the shim's symbols, if the process has the shim.
pub fn shim_symbol(context: &HookContext, name: &str) -> Option<u64> {
    Some(find(context, name)?.address)
}

fn find(context: &HookContext, name: &str) -> Option<Symbol> {
    let shim = context.objects.iter().find(|object| object.is_shim())?;
    shim.image.symbol(name)
}

/// The room that the shim of one process has for the code of detours.
#[derive(Clone, Default)]
pub struct DetourRoom {
    used: u64,
}

impl DetourRoom {
    /// Writes what `make` gives for the function's code and a free address. Returns the jump for
    /// [`HostControl::redirect`](target::HostControl::redirect), which puts it to use.
    pub fn write(
        &mut self,
        context: &HookContext,
        object: &Object,
        function: &Symbol,
        make: impl FnOnce(&[u8], u64) -> Option<Vec<u8>>,
    ) -> Option<(u64, u64)> {
        let room = find(context, DETOURS_SYMBOL)?;
        let home = room.address + self.used;
        let body = object.image.bytes_at(function.address)?;
        let code = make(body.get(..function.size as usize)?, home)?;
        self.used = Some(self.used + code.len() as u64).filter(|&used| used <= room.size)?;
        context.write(home, &code).ok()?;
        Some((function.address, home))
    }
}
