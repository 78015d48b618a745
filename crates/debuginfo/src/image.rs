//! The one facade over host ELF files, cubins and PTX.
#![allow(unused_variables)]

use crate::*;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use target::{HostRegisters, Memory};

/// A body of code with its debug information, at its place in a process. Clones are cheap and share what is decoded.
#[derive(Clone)]
pub struct Image {}

impl Image {
    /// Maps a host executable or library, at its link-time addresses. Nothing is indexed yet.
    pub fn open(path: &Path) -> Result<Self, Error> {
        todo!()
    }

    /// A host object that exists only in memory, such as the vDSO.
    pub fn from_elf(name: &str, bytes: Arc<[u8]>) -> Result<Self, Error> {
        todo!()
    }

    /// PTX as the emulator runs it; see [`target::Code::Ptx`].
    pub fn from_ptx(module: Arc<ptx::Module>, base: u64, addresses: &[(ptx::VariableIndex, u64)]) -> Self {
        todo!()
    }

    /// A cubin that the driver relocated, or one from a fatbin, whose functions are then laid out from address 0.
    pub fn from_cubin(bytes: Arc<[u8]>) -> Result<Self, Error> {
        todo!()
    }

    /// The same host object, `bias` bytes above its link-time addresses.
    pub fn loaded_at(&self, bias: u64) -> Self {
        todo!()
    }

    /// Its path, or the name of its PTX or source.
    pub fn name(&self) -> &str {
        todo!()
    }

    pub fn bias(&self) -> u64 {
        todo!()
    }

    pub fn is_device(&self) -> bool {
        todo!()
    }

    /// Whether `address` is in a loaded segment or, for device images, in code.
    pub fn contains(&self, address: u64) -> bool {
        todo!()
    }

    /// The addresses of a section, such as `.text`.
    pub fn section_range(&self, name: &str) -> Option<Range<u64>> {
        todo!()
    }

    /// The bytes of a section in the file.
    pub fn section_data(&self, name: &str) -> Option<&[u8]> {
        todo!()
    }

    /// The bytes that the file gives the program from `address` to the end of their segment.
    pub fn bytes_at(&self, address: u64) -> Option<&[u8]> {
        todo!()
    }

    /// The libraries that a host object names as needed.
    pub fn needed_libraries(&self) -> Vec<String> {
        todo!()
    }

    /// Whether it has C or C++ line information.
    pub fn has_lines(&self) -> bool {
        todo!()
    }

    /// Whether it describes C or C++ variables.
    pub fn has_variables(&self) -> bool {
        todo!()
    }

    /// The device code that a host object embeds, one image for each translation unit, at made-up addresses: from
    /// its PTX, or else a cubin. With `mentioning`, units whose code and file names lack that word may be left out.
    pub fn embedded(&self, mentioning: Option<&str>) -> Vec<Result<Image, Error>> {
        todo!()
    }

    /// The PTX that a device image is or carries.
    pub fn ptx(&self) -> Option<Arc<ptx::Module>> {
        todo!()
    }

    /// Defined symbols whose name starts with `prefix`, local ones too. Quick enough to ask of every loaded object.
    pub fn symbols_with_prefix(&self, prefix: &str) -> Vec<Symbol> {
        todo!()
    }

    /// The defined symbol with exactly this mangled name.
    pub fn symbol(&self, name: &str) -> Option<Symbol> {
        todo!()
    }

    /// The symbol that covers `address`; `name@plt` in the procedure linkage table.
    pub fn symbol_at(&self, address: u64) -> Option<Symbol> {
        todo!()
    }

    /// Every body and inlined copy that the user means by `name`: bare, partly or wholly qualified, with or without
    /// template arguments or parameters, or mangled. Functions that have only a symbol are included.
    pub fn functions_named(&self, name: &str) -> Vec<Function> {
        todo!()
    }

    /// Each [`Function::name`] once.
    pub fn function_names(&self) -> Vec<String> {
        todo!()
    }

    /// The qualified names of the variables outside functions.
    pub fn global_names(&self) -> Vec<String> {
        todo!()
    }

    /// The source files, the PTX text included, whose path ends with the components of `name`. All of them for "".
    pub fn files_named(&self, name: &str) -> Vec<Arc<SourceFile>> {
        todo!()
    }

    /// Where to break for a line of the files that `file` names. A line with no code slides down, but never into another
    /// function than the one that it is in; between functions it slides to the next one's start.
    pub fn line_matches(&self, file: &str, line: u32) -> Vec<LineMatch> {
        todo!()
    }

    /// `None` for line 0 as well.
    pub fn line_at(&self, address: u64, view: View) -> Option<LineRow> {
        todo!()
    }

    /// The functions that `address` is in: inlined ones from the innermost outwards, then the real one. Without debug
    /// information that one comes from the symbol table. The PTX view has no inlined ones.
    pub fn scopes_at(&self, address: u64, view: View) -> Vec<Scope> {
        todo!()
    }

    /// The parameters in order, then the locals in scope from the innermost block outwards, of `scopes_at(..)[scope]`.
    /// Where PTX is the source, they are its parameters, and then its variables and registers.
    pub fn variables_at(&self, address: u64, scope: usize, view: View) -> Vec<Variable> {
        todo!()
    }

    /// The PTX register (`%r1`, `r1`), parameter or variable of that name, as seen from `address`.
    pub fn ptx_variable(&self, address: u64, name: &str) -> Option<Variable> {
        todo!()
    }

    /// A global or static variable, static member or enumerator by its qualified name. Where several translation
    /// units have one, that which holds the code at `near` wins.
    pub fn global(&self, name: &str, near: Option<u64>) -> Option<Variable> {
        todo!()
    }

    /// A struct, class, union, enum, typedef or base type by its qualified name, whatever its spacing. Types local to
    /// the function at `near` come first.
    pub fn type_named(&self, name: &str, near: Option<u64>) -> Option<Type> {
        todo!()
    }

    /// Unwinds a host frame by its call frame information. `pc` is the address to look up, which in an outer frame is
    /// one less than the return address.
    pub fn unwind(&self, pc: u64, registers: &HostRegisters, memory: &dyn Memory) -> Option<Unwound> {
        todo!()
    }

    /// How to unwind the SASS frame at `pc`.
    pub fn unwind_device(&self, pc: u64) -> Option<DeviceUnwind> {
        todo!()
    }
}
