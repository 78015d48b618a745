//! Executables and shared libraries.

mod debuginfod;
mod embedded;
mod functions;
mod plt;
mod preemption;
mod separate;
mod stubs;
mod unwind;

use crate::bytes::{self, SharedBytes};
use crate::code::ImageQueries;
use crate::dwarf::{self, DieId, Dwarf, Scopes, VariableSite};
use crate::elf::Elf;
use crate::expression::{HostMachine, Machine};
use crate::lines::FilePattern;
use crate::names::{self, NameQuery};
use crate::stamps::{self, Stamp, Stamps};
use crate::symbols::Symbols;
use crate::{
    CallSite, Function, LineMatch, LineRow, Location, Scope, SourceFile, Symbol, Type, Variable,
    View,
};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use separate::DebugFile;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

pub use debuginfod::{use_debuginfod, uses_debuginfod};
pub use preemption::PreemptibleUse;
pub use separate::DebugSearch;

/// An executable or a shared library, at its link-time addresses.
pub struct HostObject {
    name: String,
    path: Option<PathBuf>,
    elf: Elf,
    /// Symbols that were stripped, and found again by other means.
    recovered: Vec<Symbol>,
    read: Parsed,
}

/// The parts of the file that have been read so far.
#[derive(Default)]
struct Parsed {
    debug_file: OnceLock<Option<DebugFile>>,
    /// The error is the path of a missing supplementary file, without which types and names would
    /// be wrong.
    dwarf: OnceLock<Option<Result<Arc<Dwarf>, PathBuf>>>,
    /// The section of a system library's debug file that holds the names of its source files.
    file_names: OnceLock<SharedBytes>,
    /// The section of that file which holds the names of its types, functions and variables.
    entry_names: OnceLock<SharedBytes>,
    symbols: OnceLock<Symbols>,
    plt: OnceLock<Vec<Symbol>>,
    /// Entries of the global offset table, by the address of the variable that they are for.
    variable_slots: OnceLock<FxHashMap<u64, u64>>,
    kernels: OnceLock<stubs::Kernels>,
    embedded: OnceLock<Vec<embedded::Embedded>>,
    embedded_stamps: OnceLock<Stamps>,
    frames: OnceLock<unwind::UnwindTables>,
    functions: Mutex<FxHashMap<DieId, Option<Function>>>,
}

/// The pc in a host object from which variables are looked up.
struct HostSite<'a> {
    host: &'a HostObject,
    pc: Option<u64>,
    bias: u64,
}

impl VariableSite for HostSite<'_> {
    fn pc(&self) -> Option<u64> {
        self.pc
    }

    fn machine(&self, _space: Option<target::Space>) -> Box<dyn Machine> {
        Box::new(HostMachine {
            bias: self.bias,
            thread_local_image: self.host.elf.thread_local_image(),
        })
    }

    fn symbol(&self, name: &str) -> Option<Location> {
        let symbol = self.host.symbol(name)?;
        // The value of a thread-local symbol is no address.
        let is_addressed = self.host.symbols().preceding(symbol.address)?.address == symbol.address;
        is_addressed.then(|| self.machine(None).address(symbol.address))
    }
}

impl HostObject {
    pub fn new(name: String, path: Option<&Path>, elf: Elf) -> Self {
        Self {
            name,
            path: path.map(Path::to_owned),
            elf,
            recovered: Vec::new(),
            read: Parsed::default(),
        }
    }

    pub fn with_symbols(&self, mut recovered: Vec<Symbol>) -> Self {
        recovered.extend_from_slice(&self.recovered);
        Self {
            recovered,
            ..Self::new(self.name.clone(), self.path.as_deref(), self.elf.clone())
        }
    }

    fn debug_file(&self) -> Option<&DebugFile> {
        let find = || {
            (!self.elf.has(".debug_info"))
                .then(|| separate::find(&self.elf, self.path.as_deref()))?
        };
        self.read.debug_file.get_or_init(find).as_ref()
    }

    /// The file that has the DWARF, if any has.
    fn described_in(&self) -> &Elf {
        self.debug_file().map_or(&self.elf, |file| &file.elf)
    }

    /// The debug file of a library that the system installed. Such files are large and compressed,
    /// and are asked about names that they rarely have, so cheaper tests come first.
    fn system_debug_file(&self) -> Option<&Elf> {
        self.debug_file()
            .filter(|file| file.is_installed)
            .map(|file| &file.elf)
    }

    fn symbols(&self) -> &Symbols {
        let files = || std::iter::once(&self.elf).chain(self.debug_file().map(|file| &file.elf));
        self.read
            .symbols
            .get_or_init(|| Symbols::new(files(), &self.recovered))
    }

    fn code_range(&self) -> Range<u64> {
        let code = self
            .elf
            .sections
            .iter()
            .filter(|section| section.is_code())
            .map(|section| section.range());
        code.reduce(|all, next| all.start.min(next.start)..all.end.max(next.end))
            .unwrap_or(1..u64::MAX)
    }

    fn dwarf(&self) -> Option<&Arc<Dwarf>> {
        self.dwarf_or_missing_file()?.as_ref().ok()
    }

    pub fn missing_debug_file(&self, address: u64) -> Option<PathBuf> {
        self.elf.segment_at(address)?;
        match self.dwarf_or_missing_file()? {
            Ok(dwarf) => dwarf.missing_split_file(address),
            Err(supplementary) => Some(supplementary.clone()),
        }
    }

    fn dwarf_or_missing_file(&self) -> Option<&Result<Arc<Dwarf>, PathBuf>> {
        let load = || {
            let file = Some(self.described_in()).filter(|file| file.has(".debug_info"))?;
            let mut sections = dwarf::sections_of(file);
            let path = self
                .debug_file()
                .map(|file| file.path.as_path())
                .or(self.path.as_deref());
            Some(separate::supplementary(file, path).map(|supplementary| {
                if let Some(supplementary) = supplementary {
                    sections.set_sup(dwarf::sections_of(&supplementary));
                }
                Dwarf::of_file(sections, self.code_range(), false, self.path.as_deref())
            }))
        };
        self.read.dwarf.get_or_init(load).as_ref()
    }

    pub fn has_own_convention(&self, address: u64) -> bool {
        // GCC names the copies of a function from which it has removed parameters or the result.
        let is_clone = |symbol: Symbol| {
            [".isra.", ".constprop.", ".part."]
                .iter()
                .any(|it| symbol.name.contains(it))
        };
        let body = self
            .dwarf_at(address)
            .and_then(|dwarf| dwarf.body_at(address));
        body.is_some_and(|body| body.has_own_convention())
            || self.symbol_at(address).is_some_and(is_clone)
    }

    pub fn call_returning_to(&self, address: u64, bias: u64) -> Option<CallSite> {
        let inside = address.checked_sub(1)?;
        let site = HostSite {
            host: self,
            pc: Some(inside),
            bias,
        };
        self.dwarf_at(inside)?.call_returning_to(address, &site)
    }

    pub fn stamp_of(&self, path: &Path) -> Option<Stamp> {
        let pattern = FilePattern::new(&path.to_string_lossy());
        let own = self
            .dwarf_naming(&pattern)
            .map(|dwarf| dwarf.stamps(&pattern))
            .unwrap_or_default();
        let embedded = self
            .read
            .embedded_stamps
            .get_or_init(|| self.read_embedded_stamps());
        Some(Stamp {
            linked: self.elf.modified,
            ..stamps::of_file(own.iter().chain(embedded), path)?
        })
    }

    pub fn dwarf_at(&self, address: u64) -> Option<&Arc<Dwarf>> {
        self.elf.segment_at(address).and_then(|_| self.dwarf())
    }

    /// The DWARF, unless it is a system library's and cannot list the file.
    fn dwarf_naming(&self, pattern: &FilePattern) -> Option<&Arc<Dwarf>> {
        let lacks_it = |file: &Elf| {
            let section = if file.has(".debug_line_str") {
                ".debug_line_str"
            } else {
                ".debug_line"
            };
            !bytes::mentions(
                self.read.file_names.get_or_init(|| file.contents(section)),
                &format!("{}\0", pattern.base_name()),
            )
        };
        if self.system_debug_file().is_some_and(lacks_it) {
            None
        } else {
            self.dwarf()
        }
    }

    /// Whether to look for a name in the DWARF. A system library's is large, so it is searched only
    /// if `near` is in the library, or if `is_likely` says that its debug file may have the name.
    fn is_worth_searching(&self, near: Option<u64>, is_likely: impl FnOnce(&Elf) -> bool) -> bool {
        near.is_some_and(|near| self.contains(near))
            || self.system_debug_file().is_none_or(is_likely)
    }
}

impl ImageQueries for HostObject {
    fn name(&self) -> &str {
        &self.name
    }

    fn elf(&self) -> Option<&Elf> {
        Some(&self.elf)
    }

    fn contains(&self, address: u64) -> bool {
        self.elf.segment_at(address).is_some()
    }

    fn bytes_at(&self, address: u64) -> Option<&[u8]> {
        self.elf.bytes_at(address)
    }

    fn has_lines(&self) -> bool {
        self.has_variables() && self.described_in().has(".debug_line")
    }

    fn has_variables(&self) -> bool {
        self.described_in().has(".debug_info")
    }

    fn symbols_with_prefix(&self, prefix: &str) -> Vec<Symbol> {
        self.symbols().with_prefix(prefix)
    }

    fn symbol(&self, name: &str) -> Option<Symbol> {
        self.symbols().named(name).into_iter().next()
    }

    fn symbol_at(&self, address: u64) -> Option<Symbol> {
        let section = self
            .elf
            .sections
            .iter()
            .find(|section| section.range().start != 0 && section.range().contains(&address))?;
        if plt::is_table(section) {
            let entries = self.read.plt.get_or_init(|| plt::entries(&self.elf));
            return entries[..entries.partition_point(|entry| entry.address <= address)]
                .last()
                .filter(|entry| entry.range().contains(&address))
                .cloned();
        }
        let symbol = self.symbols().preceding(address)?;
        let is_open_ended =
            symbol.size == 0 && section.range().contains(&symbol.address) && section.is_code();
        (symbol.range().contains(&address) || symbol.address == address || is_open_ended)
            .then_some(symbol)
    }

    fn functions_named(&self, query: &NameQuery) -> Vec<Function> {
        self.find_functions(query)
    }

    fn function_names(&self) -> Vec<String> {
        let functions = self
            .symbols()
            .with_prefix("")
            .into_iter()
            .filter(|symbol| symbol.is_function);
        let mut names: Vec<_> = functions
            .map(|symbol| names::plain_name(functions::uncloned(&symbol.name)))
            .collect();
        if self.system_debug_file().is_none() {
            names.extend(self.dwarf().iter().flat_map(|dwarf| dwarf.function_names()));
        }
        names
    }

    fn global_names(&self) -> Vec<String> {
        if self.system_debug_file().is_none() {
            return self
                .dwarf()
                .map(|dwarf| dwarf.global_names())
                .unwrap_or_default();
        }
        let variables = self
            .symbols()
            .with_prefix("")
            .into_iter()
            .filter(|symbol| !symbol.is_function);
        variables
            .filter(|symbol| !symbol.name.contains('.'))
            .map(|symbol| names::plain_name(&symbol.name))
            .collect()
    }

    fn declared_at(&self, declaration: crate::Declaration) -> Option<crate::Line> {
        self.dwarf()?.declared_at(declaration)
    }

    fn type_names(&self) -> Vec<String> {
        self.dwarf().map_or(Vec::new(), |dwarf| dwarf.type_names())
    }

    fn files_named(&self, pattern: &FilePattern) -> Vec<Arc<SourceFile>> {
        self.dwarf_naming(pattern)
            .map(|dwarf| dwarf.files_named(pattern))
            .unwrap_or_default()
    }

    fn statements(&self, pattern: &FilePattern, _view: View) -> Vec<(u64, crate::Line)> {
        let dwarf = self.dwarf_naming(pattern);
        dwarf.map_or(Vec::new(), |dwarf| dwarf.statements(pattern))
    }

    fn line_matches(&self, pattern: &FilePattern, line: u32) -> Vec<LineMatch> {
        self.dwarf_naming(pattern)
            .map(|dwarf| self.find_line(dwarf, pattern, line))
            .unwrap_or_default()
    }

    fn line_at(&self, address: u64, _view: View) -> Option<LineRow> {
        let dwarf = self.dwarf_at(address)?;
        let function = dwarf.body_at(address).and_then(|body| {
            body.ranges()
                .into_iter()
                .find(|range| range.contains(&address))
        });
        dwarf
            .lines_at(address)?
            .line_at(address, &function.unwrap_or(0..u64::MAX))
    }

    fn scopes_at(&self, address: u64, _view: View) -> Vec<Scope> {
        self.scopes(address)
    }

    fn variables_at(&self, address: u64, scope: usize, _view: View, bias: u64) -> Vec<Variable> {
        let site = HostSite {
            host: self,
            pc: Some(address),
            bias,
        };
        self.dwarf_at(address)
            .map(|dwarf| dwarf.variables_at(&site, scope))
            .unwrap_or_default()
    }

    fn declaring_scopes(&self, address: u64, scope: usize, bias: u64) -> Option<Scopes<'_>> {
        Scopes::at(
            self.dwarf_at(address)?,
            Box::new(HostSite {
                host: self,
                pc: None,
                bias,
            }),
            address,
            scope,
        )
    }

    fn global(&self, query: &NameQuery, near: Option<u64>, bias: u64) -> Option<Variable> {
        let has_symbol = |_: &Elf| {
            self.symbols()
                .candidates(query)
                .iter()
                .any(|symbol| !symbol.is_function)
        };
        let dwarf = self
            .is_worth_searching(near, has_symbol)
            .then(|| self.dwarf())??;
        dwarf.global(
            query,
            near.filter(|&near| self.contains(near)),
            &HostSite {
                host: self,
                pc: None,
                bias,
            },
        )
    }

    fn type_named(&self, query: &NameQuery, near: Option<u64>) -> Option<Type> {
        let has_name = |file: &Elf| {
            let names = self
                .read
                .entry_names
                .get_or_init(|| file.contents(".debug_str"));
            [0, b'<'].iter().any(|end| {
                bytes::mentions(names, &format!("\0{}{}", query.bare(), char::from(*end)))
            })
        };
        let dwarf = self
            .is_worth_searching(near, has_name)
            .then(|| self.dwarf())??;
        dwarf.type_named(query, near.filter(|&near| self.contains(near)))
    }
}
