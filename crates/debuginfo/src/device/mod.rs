//! Device code: PTX as the emulator runs it, and cubins. The two differ only in their [`Form`].

mod booleans;
mod breakpoints;
mod copies;
mod cubin;
mod declarations;
mod embedded_ptx;
mod frames;
mod functions;
mod guarded;
mod holders;
mod inlining;
mod outline;
mod ptx_form;
mod recovery;
mod register_map;
mod relocation;
mod storage;
mod variables;
mod writes;

pub use copies::Obstacle;

use crate::code::ImageQueries;
use crate::dwarf::{Dwarf, ListEntry, Scopes};
use crate::elf::Elf;
use crate::lines::{FilePattern, LineTable};
use crate::names::{self, NameQuery};
use crate::{
    CompiledSources, DeviceUnwind, Error, Function, LineMatch, LineRow, Location, Scope,
    SourceFile, Symbol, Type, Variable, View,
};
use holders::Holders;
use inlining::SourceLines;
use outline::Outline;
use parking_lot::Mutex;
use ptx::decode::Operation;
use rustc_hash::FxHashMap;
use std::sync::{Arc, OnceLock};
use target::Space;

/// A kernel or a function that is not inlined.
struct Routine {
    symbol: Symbol,
    is_kernel: bool,
    /// The function as each [`View`] shows it, made on first use.
    seen_in: [OnceLock<Box<Function>>; 2],
    outline: OnceLock<Box<outline::OutlineIndex>>,
    edits: Mutex<copies::Edits>,
}

impl Routine {
    fn new(symbol: Symbol, is_kernel: bool) -> Self {
        Self {
            symbol,
            is_kernel,
            seen_in: Default::default(),
            outline: OnceLock::new(),
            edits: Mutex::default(),
        }
    }
}

/// A function in the PTX that an image is or carries.
#[derive(Clone, Copy)]
struct PtxFunction<'a> {
    module: &'a ptx::Module,
    function: &'a ptx::Function,
}

/// An address in a routine.
#[derive(Clone, Copy)]
struct CodePosition<'a> {
    routine: &'a Routine,
    pc: u64,
}

/// Where the machine keeps one element of a PTX register.
#[derive(Default)]
struct RegisterStorage {
    /// It has no place if it is dead, and several if it has been spilled.
    copies: Vec<Location>,
    /// The names of the other PTX registers in those places.
    sharers: Vec<String>,
}

/// What depends on whether the code is PTX or SASS.
trait Form: Send + Sync {
    fn elf(&self) -> Option<&Elf> {
        None
    }

    fn parameter_places(&self, _kernel: &str) -> Vec<(target::Address, usize)> {
        Vec::new()
    }

    fn bytes_at(&self, _address: u64) -> Option<&[u8]> {
        None
    }

    /// Whether any function has C++ lines, loaded or not.
    fn has_lines(&self) -> bool;

    fn read_dwarf(&self) -> Option<Arc<Dwarf>>;

    fn read_source_lines(
        &self,
        dwarf: Option<&Dwarf>,
        compilations: &[CompiledSources],
    ) -> SourceLines;

    /// The line table whose files are the PTX texts.
    fn ptx_lines(&self) -> &LineTable;

    fn ptx_modules(&self) -> Vec<&Arc<ptx::Module>>;

    fn ptx_function(&self, routine: &Routine) -> Option<PtxFunction<'_>>;

    /// The PTX instruction that is, or was compiled to, the one at a position.
    fn instruction_at(&self, position: CodePosition) -> Option<ptx::InstructionIndex>;

    /// Where one element of a PTX register is.
    fn register(&self, position: CodePosition, register: &declarations::PtxRegister) -> Location;

    /// Every place that a write to one element of a PTX register must change, and what else is
    /// there.
    fn storage(
        &self,
        position: CodePosition,
        register: &declarations::PtxRegister,
    ) -> Result<RegisterStorage, Obstacle> {
        Ok(RegisterStorage {
            copies: vec![self.register(position, register)],
            sharers: Vec::new(),
        })
    }

    /// Where a PTX variable is. One in shared memory needs the position, as each kernel lays that
    /// out for itself.
    fn variable(
        &self,
        position: Option<CodePosition>,
        module: &ptx::Module,
        variable: ptx::VariableIndex,
    ) -> Location;

    /// The memory that the operand of `DW_OP_addr` names, for a variable in `space`.
    fn address(&self, address: u64, space: Option<Space>) -> Location;

    /// Where each parameter is, with its size.
    fn parameters(&self, position: CodePosition) -> Vec<(Location, u64)>;

    fn registers_used(&self, _routine: &Routine) -> Option<u16> {
        None
    }

    fn unwind(&self, _pc: u64) -> Option<DeviceUnwind> {
        None
    }
}

/// The debug information of one PTX module or one cubin.
pub struct DeviceCode {
    name: String,
    form: Box<dyn Form>,
    /// Sorted by address.
    routines: Vec<Routine>,
    data_symbols: Vec<Symbol>,
    /// Those that made it, if the program compiled it from memory.
    compilations: OnceLock<Vec<CompiledSources>>,
    dwarf: OnceLock<Option<Arc<Dwarf>>>,
    source: OnceLock<SourceLines>,
    /// The holders of each variable, by its location list. Every lane of a warp asks for the same
    /// ones.
    holders: Mutex<FxHashMap<Vec<ListEntry>, Arc<Holders>>>,
}

impl DeviceCode {
    fn new(
        name: String,
        form: impl Form + 'static,
        mut routines: Vec<Routine>,
        data_symbols: Vec<Symbol>,
    ) -> Self {
        routines.sort_by_key(|routine| routine.symbol.address);
        Self {
            name,
            form: Box::new(form),
            routines,
            data_symbols,
            compilations: OnceLock::new(),
            dwarf: OnceLock::new(),
            source: OnceLock::new(),
            holders: Mutex::default(),
        }
    }

    pub fn from_ptx(
        module: Arc<ptx::Module>,
        base: u64,
        addresses: &[(ptx::VariableIndex, u64)],
    ) -> Self {
        ptx_form::load(module, base, addresses)
    }

    pub fn from_cubin(
        bytes: Arc<[u8]>,
        is_loaded: bool,
        originals: Vec<Arc<SourceFile>>,
    ) -> Result<Self, Error> {
        cubin::load(bytes, is_loaded, originals)
    }

    pub fn ptx(&self) -> Option<Arc<ptx::Module>> {
        self.form.ptx_modules().first().copied().cloned()
    }

    pub fn ptx_instruction_at(&self, pc: u64) -> Option<&str> {
        let position = self.position(pc)?;
        let PtxFunction { module, function } = self.form.ptx_function(position.routine)?;
        Some(
            module.text_of(
                function
                    .instructions
                    .get(self.form.instruction_at(position)? as usize)?,
            ),
        )
    }

    pub fn ptx_operation_at(&self, pc: u64) -> Option<&Operation> {
        let position = self.position(pc)?;
        let function = self.form.ptx_function(position.routine)?.function;
        let index = self.form.instruction_at(position)?;
        Some(&function.decoded().get(index as usize)?.operation)
    }

    pub fn registers_used_at(&self, pc: u64) -> Option<u16> {
        self.form.registers_used(self.position(pc)?.routine)
    }

    pub fn unwind(&self, pc: u64) -> Option<DeviceUnwind> {
        self.form.unwind(pc)
    }

    pub fn parameter_places(&self, kernel: &str) -> Vec<(target::Address, usize)> {
        self.form.parameter_places(kernel)
    }

    pub fn find_sources<'a>(&self, all: impl Iterator<Item = &'a CompiledSources> + Clone) {
        if all.clone().next().is_some() {
            self.compilations
                .get_or_init(|| CompiledSources::of_modules(all, &self.form.ptx_modules()));
        }
    }

    fn compilations(&self) -> &[CompiledSources] {
        self.compilations.get().map_or(&[], Vec::as_slice)
    }

    fn dwarf(&self) -> Option<&Arc<Dwarf>> {
        let read = || {
            self.form
                .read_dwarf()
                .inspect(|it| it.use_sources(self.compilations()))
        };
        self.dwarf.get_or_init(read).as_ref()
    }

    fn source(&self) -> &SourceLines {
        self.source.get_or_init(|| {
            self.form
                .read_source_lines(self.dwarf().map(Arc::as_ref), self.compilations())
        })
    }

    fn outline<'a>(&'a self, routine: &'a Routine) -> Option<Outline<'a>> {
        let function = self.form.ptx_function(routine)?.function;
        Some(Outline {
            function,
            index: routine
                .outline
                .get_or_init(|| Box::new(outline::OutlineIndex::new(function))),
        })
    }

    fn position(&self, pc: u64) -> Option<CodePosition<'_>> {
        let routine = self.routines[..self
            .routines
            .partition_point(|routine| routine.symbol.address <= pc)]
            .last()?;
        routine
            .symbol
            .range()
            .contains(&pc)
            .then_some(CodePosition { routine, pc })
    }

    /// The view that applies in a routine: one without C++ lines is seen as PTX.
    fn view_of(&self, routine: &Routine, view: View) -> View {
        let has_lines = || {
            self.source()
                .lines
                .rows_in(&routine.symbol.range())
                .iter()
                .any(|row| row.line != 0)
        };
        if view == View::Source && has_lines() {
            View::Source
        } else {
            View::Ptx
        }
    }

    fn lines(&self, view: View) -> &LineTable {
        match view {
            View::Source => &self.source().lines,
            View::Ptx => self.form.ptx_lines(),
        }
    }

    fn symbols(&self) -> impl Iterator<Item = &Symbol> {
        self.routines
            .iter()
            .map(|routine| &routine.symbol)
            .chain(&self.data_symbols)
    }
}

impl ImageQueries for DeviceCode {
    fn name(&self) -> &str {
        &self.name
    }

    fn elf(&self) -> Option<&Elf> {
        self.form.elf()
    }

    fn contains(&self, address: u64) -> bool {
        self.position(address).is_some()
    }

    fn bytes_at(&self, address: u64) -> Option<&[u8]> {
        self.form.bytes_at(address)
    }

    fn has_lines(&self) -> bool {
        self.source
            .get()
            .is_some_and(|source| !source.lines.is_empty())
            || self.form.has_lines()
    }

    fn has_variables(&self) -> bool {
        self.dwarf().is_some_and(|dwarf| dwarf.has_types())
    }

    fn symbols_with_prefix(&self, prefix: &str) -> Vec<Symbol> {
        self.symbols()
            .filter(|symbol| symbol.name.starts_with(prefix))
            .cloned()
            .collect()
    }

    fn symbol(&self, name: &str) -> Option<Symbol> {
        self.symbols().find(|symbol| symbol.name == name).cloned()
    }

    fn symbol_at(&self, address: u64) -> Option<Symbol> {
        let data = || {
            self.data_symbols
                .iter()
                .find(|symbol| symbol.range().contains(&address))
        };
        self.position(address)
            .map(|position| &position.routine.symbol)
            .or_else(data)
            .cloned()
    }

    fn functions_named(&self, query: &NameQuery) -> Vec<Function> {
        self.find_functions(query)
    }

    fn function_names(&self) -> Vec<String> {
        let mut names: Vec<_> = self
            .routines
            .iter()
            .map(|routine| names::plain_name(&routine.symbol.name))
            .collect();
        names.extend(
            self.source()
                .inlined
                .iter()
                .map(|copy| names::plain_name(&copy.linkage_name)),
        );
        names.extend(self.dwarf().iter().flat_map(|dwarf| dwarf.function_names()));
        names
    }

    fn global_names(&self) -> Vec<String> {
        let modules = self.form.ptx_modules();
        let declared = modules
            .iter()
            .flat_map(|module| &module.variables)
            .filter(|variable| variable.owner.is_none());
        let described = self
            .dwarf()
            .into_iter()
            .flat_map(|dwarf| dwarf.global_names());
        declared
            .map(|variable| names::plain_name(&variable.name))
            .chain(described)
            .collect()
    }

    fn declared_at(&self, declaration: crate::Declaration) -> Option<crate::Line> {
        self.dwarf()?.declared_at(declaration)
    }

    fn type_names(&self) -> Vec<String> {
        self.dwarf().map_or(Vec::new(), |dwarf| dwarf.type_names())
    }

    fn files_named(&self, pattern: &FilePattern) -> Vec<Arc<SourceFile>> {
        let files = [View::Source, View::Ptx]
            .into_iter()
            .flat_map(|view| self.lines(view).files.iter().flatten());
        files
            .filter(|file| pattern.matches(file))
            .cloned()
            .collect()
    }

    fn statements(&self, pattern: &FilePattern, view: View) -> Vec<(u64, crate::Line)> {
        self.lines(view).statements(pattern)
    }

    fn line_matches(&self, pattern: &FilePattern, line: u32) -> Vec<LineMatch> {
        [View::Source, View::Ptx]
            .into_iter()
            .flat_map(|view| self.find_line(pattern, line, view))
            .collect()
    }

    fn line_at(&self, address: u64, view: View) -> Option<LineRow> {
        let routine = self.position(address)?.routine;
        self.lines(self.view_of(routine, view))
            .line_at(address, &routine.symbol.range())
    }

    fn scopes_at(&self, address: u64, view: View) -> Vec<Scope> {
        self.position(address)
            .map(|position| self.scopes(position, view))
            .unwrap_or_default()
    }

    fn variables_at(&self, address: u64, scope: usize, view: View, _bias: u64) -> Vec<Variable> {
        self.position(address)
            .map(|position| self.variables(position, scope, view))
            .unwrap_or_default()
    }

    fn declaring_scopes(&self, address: u64, scope: usize, _bias: u64) -> Option<Scopes<'_>> {
        Scopes::at(
            self.dwarf()?,
            Box::new(variables::DeviceSite::outside(self)),
            self.position(address)?.pc,
            scope,
        )
    }

    fn global(&self, query: &NameQuery, near: Option<u64>, _bias: u64) -> Option<Variable> {
        self.find_global(query, near.and_then(|near| self.position(near)))
    }

    fn type_named(&self, query: &NameQuery, near: Option<u64>) -> Option<Type> {
        let dwarf = self.dwarf()?;
        // nvcc names a struct without the namespaces around it.
        dwarf
            .type_named(query, near)
            .or_else(|| dwarf.type_named(&query.unqualified()?, near))
    }
}
