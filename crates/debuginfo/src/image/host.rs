//! What only an executable or a shared library can answer. A device image answers with nothing.

use super::bias::Movable;
use super::{Body, Image};
use crate::elf::Elf;
use crate::host::HostObject;
use crate::{CallSite, Error, Line, Macro, PreemptibleUse, Symbol, Unwound, bytes};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use target::{HostRegisters, Memory};

impl Image {
    /// Maps a host executable or library, at its link-time addresses. Nothing is indexed yet.
    pub fn open(path: &Path) -> Result<Self, Error> {
        // A deleted file is opened through a link in /proc, but is known by its old name, and has
        // its debug files there.
        let target = path.read_link().unwrap_or_default();
        let known_as = target
            .to_str()
            .and_then(|target| target.strip_suffix(" (deleted)"))
            .map_or(path, Path::new);
        Ok(Self::of_host(HostObject::new(
            known_as.to_string_lossy().into_owned(),
            Some(known_as),
            Elf::open(path)?,
        )))
    }

    /// A host object that exists only in memory, such as the vDSO.
    pub fn from_elf(name: &str, bytes: Arc<[u8]>) -> Result<Self, Error> {
        Ok(Self::of_host(HostObject::new(
            name.into(),
            None,
            Elf::parse(name, bytes::shared(bytes))?,
        )))
    }

    /// The same host object, `bias` bytes above its link-time addresses.
    pub fn loaded_at(&self, bias: u64) -> Self {
        Self {
            body: self.body.clone(),
            bias,
        }
    }

    /// The same host object with more symbols, such as those recovered from stripped code. Their
    /// addresses are those of the running program.
    pub fn with_symbols(&self, symbols: Vec<Symbol>) -> Self {
        let Some(host) = self.host() else {
            return self.clone();
        };
        Self::of_host(host.with_symbols(symbols.moved(self.bias.wrapping_neg())))
            .loaded_at(self.bias)
    }

    /// The libraries that a host object names as needed.
    pub fn needed_libraries(&self) -> Vec<String> {
        self.code()
            .elf()
            .map(Elf::needed_libraries)
            .unwrap_or_default()
    }

    /// A library's calls of its own functions that go through the global offset table. Each call of
    /// this reads all its relocations.
    pub fn preemptible_calls(&self) -> Vec<PreemptibleUse> {
        let uses = self
            .host()
            .map(|host| host.preemptible_uses(object::elf::STT_FUNC, self.bias));
        uses.into_iter().flatten().collect()
    }

    /// The entry of the global offset table through which a library reaches its own variable at
    /// `address`. The loader may have pointed the entry at another object's definition, which is
    /// then the one in use.
    pub fn variable_slot(&self, address: u64) -> Option<u64> {
        let slot = self.host()?.variable_slot(self.linked(address))?;
        Some(slot.wrapping_add(self.bias))
    }

    /// The device code that a host object embeds, one image for each translation unit, at made-up
    /// addresses: from its PTX, or else a cubin. With `mentioning`, units whose code and file names
    /// lack that word may be left out.
    pub fn embedded(&self, mentioning: Option<&str>) -> Vec<Result<Image, Error>> {
        self.host()
            .map(|host| host.embedded(mentioning))
            .unwrap_or_default()
    }

    /// The entries of the global offset table through which it reaches the function `name` of
    /// another object.
    pub fn import_slots(&self, name: &str) -> Vec<u64> {
        let slots = self.host().map(|host| host.import_slots(name, self.bias));
        slots.into_iter().flatten().collect()
    }

    /// `None` if the frame at `pc` has no call frame information, or needs [`Self::unwind`].
    pub fn frame_shape(&self, pc: u64) -> Option<crate::FrameShape> {
        self.host()?.frame_shape(self.linked(pc))
    }

    /// Unwinds a host frame by its call frame information. `pc` is the address to look up, which in
    /// an outer frame is one less than the return address.
    pub fn unwind(
        &self,
        pc: u64,
        registers: &HostRegisters,
        memory: &dyn Memory,
    ) -> Option<Unwound> {
        self.host()?.unwind(pc, registers, memory, self.bias)
    }

    /// Whether the compiler has given the host function at `address` a calling convention other
    /// than the ABI's.
    pub fn has_own_convention(&self, address: u64) -> bool {
        self.host()
            .is_some_and(|host| host.has_own_convention(self.linked(address)))
    }

    /// Whether the translation unit of the code at `address` records the macro `name`, as with
    /// `-g3`.
    pub fn describes_macro(&self, address: u64, name: &str) -> bool {
        let address = self.linked(address);
        let dwarf = self.host().and_then(|host| host.dwarf_at(address));
        dwarf.is_some_and(|dwarf| dwarf.describes_macro(address, name))
    }

    /// The macro that has this name on `line`, in the translation unit of the code at `address`.
    pub fn macro_at(&self, address: u64, line: &Line, name: &str) -> Option<Macro> {
        let address = self.linked(address);
        self.host()?
            .dwarf_at(address)?
            .macro_at(address, line, name)
    }

    /// What optimised code records of the call that returns to `address`, or of the tail call that
    /// ends there.
    pub fn call_returning_to(&self, address: u64) -> Option<CallSite> {
        self.host()?
            .call_returning_to(self.linked(address), self.bias)
    }

    /// Where the tail calls of the function at `address` end. `None` unless all are recorded.
    pub fn tail_calls(&self, address: u64) -> Option<Vec<u64>> {
        let address = self.linked(address);
        let ends = self.host()?.dwarf_at(address)?.tail_calls(address)?;
        Some(ends.iter().map(|end| end.wrapping_add(self.bias)).collect())
    }

    /// The `.dwo` or dwz file that describes the code at `address`, if it cannot be found.
    pub fn missing_debug_file(&self, address: u64) -> Option<PathBuf> {
        self.host()?.missing_debug_file(self.linked(address))
    }

    fn of_host(host: HostObject) -> Self {
        Self {
            body: Body::Host(Arc::new(host)),
            bias: 0,
        }
    }
}
