//! SASS in an ELF file, from a fatbin or from the driver.

use super::declarations::{self, PtxRegister};
use super::embedded_ptx::{EmbeddedPtx, ParsedPtx};
use super::frames::Frames;
use super::inlining::{InlinedCallKey, SourceLines, SourceLinesBuilder};
use super::register_map::{RegisterMap, SassPosition};
use super::relocation::CubinLayout;
use super::{CodePosition, DeviceCode, Form, Obstacle, PtxFunction, RegisterStorage, Routine};
use crate::bytes::{self, SharedBytes};
use crate::dwarf::{self, Dwarf, LineProgram};
use crate::elf::Elf;
use crate::expression::OPTIMIZED_OUT;
use crate::lines::{FileTable, LineTable};
use crate::symbols::RawSymbol;
use crate::{CompiledSources, DeviceUnwind, Error, Location, SourceFile, Symbol, names};
use gimli::Reader as _;
use object::{LittleEndian as LE, elf};
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use target::Space;

const PTX_TEXT: &str = ".nv_debug_ptx_txt";
/// In `st_other`.
const KERNEL_FLAG: u8 = 0x10;

struct Cubin {
    elf: Elf,
    layout: CubinLayout,
    /// PTX texts that the program gave to the driver, one of which may be the source of its own.
    originals: Vec<Arc<SourceFile>>,
    read: Lazy,
}

/// The parts of a cubin that are read on first use.
#[derive(Default)]
struct Lazy {
    texts: OnceLock<Vec<EmbeddedPtx>>,
    ptx_lines: OnceLock<LineTable>,
    registers: OnceLock<RegisterMap>,
    frames: OnceLock<Frames>,
}

pub fn load(
    bytes: Arc<[u8]>,
    is_loaded: bool,
    originals: Vec<Arc<SourceFile>>,
) -> Result<DeviceCode, Error> {
    let file = Elf::parse("cubin", bytes::shared(bytes))?;
    if file.header.e_machine.get(LE) != elf::EM_CUDA {
        return Err(Error(
            "The device code is an ELF file for another machine than an NVIDIA GPU.".into(),
        ));
    }
    let cubin = Cubin {
        layout: CubinLayout::new(&file, is_loaded),
        elf: file,
        originals,
        read: Lazy::default(),
    };
    let mut routines = Vec::new();
    let mut data_symbols = Vec::new();
    for (raw, section, symbol) in cubin.symbols() {
        if symbol.size == 0 || !cubin.layout.is_placed(symbol.address) {
            continue;
        }
        if symbol.is_function {
            routines.push(Routine::new(symbol, raw.st_other.0 & KERNEL_FLAG != 0));
        } else if section.starts_with(".nv.global") {
            data_symbols.push(symbol);
        }
    }
    routines.sort_by_key(|routine| (routine.symbol.address, !routine.is_kernel));
    routines.dedup_by_key(|routine| routine.symbol.address);
    // An optimised kernel's symbol also covers its own copies of the functions that it calls.
    for next in 1..routines.len() {
        let end = routines[next].symbol.address;
        let symbol = &mut routines[next - 1].symbol;
        symbol.size = symbol.size.min(end - symbol.address);
    }
    let first = routines
        .iter()
        .find(|routine| routine.is_kernel)
        .or(routines.first());
    let name = format!(
        "{}.cubin",
        first.map_or("module".into(), |routine| names::plain_name(
            &routine.symbol.name
        ))
    );
    Ok(DeviceCode::new(name, cubin, routines, data_symbols))
}

impl Cubin {
    /// The defined functions and variables, each with the name of its section.
    fn symbols(&self) -> impl Iterator<Item = (&RawSymbol, &str, Symbol)> {
        let table = self.elf.sections_of_kind(elf::SHT_SYMTAB).next();
        let strings = table
            .and_then(|table| self.elf.linked(table))
            .map_or(&[][..], |strings| &strings.data);
        table
            .into_iter()
            .flat_map(|table| table.items::<RawSymbol>())
            .filter_map(move |raw| {
                let index = usize::from(raw.st_shndx.get(LE).0);
                let section = self
                    .elf
                    .sections
                    .get(index)
                    .filter(|_| index != 0 && raw.st_type() != elf::STT_SECTION)?;
                let name = bytes::text(bytes::c_string(strings, raw.st_name.get(LE) as usize));
                // A kernel's own copy of a function or variable is called `$kernel$name`.
                let copied = name
                    .strip_prefix('$')
                    .filter(|_| section.is_code() || section.name.starts_with(".nv.shared"));
                let name = copied
                    .and_then(|name| name.split_once('$'))
                    .map_or(&*name, |(_, name)| name)
                    .into();
                let address = self.layout.address_of(raw);
                let size = raw.st_size.get(LE);
                let symbol = Symbol {
                    name,
                    address,
                    size,
                    is_function: raw.st_type() == elf::STT_FUNC,
                    is_indirect: false,
                };
                Some((raw, section.name.as_str(), symbol))
            })
    }

    fn contents(&self, name: &str) -> SharedBytes {
        self.layout
            .contents(&self.elf, name)
            .unwrap_or_else(bytes::empty)
    }

    fn code_sections(&self) -> impl Iterator<Item = (Range<u64>, &SharedBytes)> {
        let placed = self.elf.sections.iter().zip(&self.layout.starts);
        let placed =
            placed.filter(|(section, start)| section.is_code() && self.layout.is_placed(**start));
        placed.map(|(section, &start)| {
            (
                start..start.saturating_add(section.data.len() as u64),
                &section.data,
            )
        })
    }

    fn code_range(&self) -> Range<u64> {
        let ranges = self.code_sections().map(|(range, _)| range);
        ranges
            .reduce(|all, next| all.start.min(next.start)..all.end.max(next.end))
            .unwrap_or_default()
    }

    fn texts(&self) -> &[EmbeddedPtx] {
        let sections = self
            .elf
            .sections
            .iter()
            .filter(|section| section.name.starts_with(PTX_TEXT));
        self.read.texts.get_or_init(|| {
            sections
                .map(|section| EmbeddedPtx::new(section, &self.originals))
                .collect()
        })
    }

    /// The programs of a line section, each with its files. A device link leaves one for each
    /// object.
    fn line_programs(&self, name: &str, code: &Range<u64>) -> Vec<(FileTable, LineProgram)> {
        let section = gimli::DebugLine::from(self.contents(name));
        let no_strings = dwarf::load_sections(|_| None);
        let mut programs = Vec::new();
        let mut offset = 0;
        while let Ok(program) = section.program(gimli::DebugLineOffset(offset), 8, None, None) {
            let header = program.header();
            offset += header.unit_length() + usize::from(header.format().initial_length_size());
            programs.push((
                dwarf::source_files(&no_strings, header),
                LineProgram::run(program, code),
            ));
        }
        programs
    }

    /// The instruction of `function` that the SASS at `pc` was compiled from.
    fn origin(&self, function: &ptx::Function, pc: u64) -> Option<ptx::InstructionIndex> {
        let line = self.ptx_lines().row_at(pc)?.line;
        let index = function
            .instructions
            .partition_point(|instruction| instruction.line < line);
        function
            .lines
            .contains(&line)
            .then_some(index as ptx::InstructionIndex)
    }

    fn ask_register_map<T>(
        &self,
        position: CodePosition,
        ask: impl FnOnce(&RegisterMap, &SassPosition) -> T,
    ) -> Option<T> {
        let map = self
            .read
            .registers
            .get_or_init(|| RegisterMap::read(self.contents(".nv_debug_info_reg_sass")));
        let function = self.ptx_function(position.routine)?.function;
        let entry = position.routine.symbol.address;
        let origin = |offset| self.origin(function, entry.wrapping_add(offset));
        let code = self.bytes_at(entry).unwrap_or_default();
        Some(ask(
            map,
            &SassPosition {
                function,
                code,
                offset: position.pc - entry,
                origin: &origin,
            },
        ))
    }

    /// The entries of an `.nv.info` section, up to any damage.
    fn attributes(&self, section: &str) -> impl Iterator<Item = (u8, SharedBytes)> + use<> {
        const SIZED_FORMAT: u8 = 4;
        let mut input = self.elf.contents(section);
        std::iter::from_fn(move || {
            let format = input.read_u8().ok()?;
            let attribute = input.read_u8().ok()?;
            let size = input.read_u16().ok()?;
            Some((
                attribute,
                input
                    .split(if format == SIZED_FORMAT {
                        size.into()
                    } else {
                        0
                    })
                    .ok()?,
            ))
        })
    }

    /// The place and size of each of a kernel's parameters, from its `.nv.info` section.
    fn kernel_parameters(&self, kernel: &str) -> gimli::Result<Vec<(Location, u64)>> {
        const PARAMETER_BANK: u8 = 0x0a;
        const PARAMETER: u8 = 0x17;
        const LARGE_PARAMETER: u8 = 0x45;
        let mut base = 0;
        let mut parameters = Vec::new();
        for (attribute, mut value) in self.attributes(&format!(".nv.info.{kernel}")) {
            if [PARAMETER_BANK, PARAMETER, LARGE_PARAMETER].contains(&attribute) {
                let _symbol = value.read_u32()?;
                let first = value.read_u16()?;
                let offset = value.read_u16()?;
                match attribute {
                    PARAMETER_BANK => base = i64::from(first),
                    PARAMETER => parameters.push((first, offset, value.read_u32()? >> 18)),
                    _ => parameters.push((first, offset, value.read_u16()?.into())),
                }
            }
        }
        parameters.sort_unstable();
        let at = |offset| Location::Memory {
            space: Space::Parameter,
            base: None,
            offset: base + i64::from(offset),
        };
        Ok(parameters
            .into_iter()
            .map(|(_, offset, size)| (at(offset), size.into()))
            .collect())
    }
}

impl Form for Cubin {
    fn parameter_places(&self, kernel: &str) -> Vec<(target::Address, usize)> {
        let place = |(location, size): (Location, u64)| match location {
            Location::Memory { space, offset, .. } => {
                Some((target::Address::new(space, offset as u64), size as usize))
            }
            _ => None,
        };
        let parameters = self.kernel_parameters(kernel).unwrap_or_default();
        parameters.into_iter().filter_map(place).collect()
    }

    fn elf(&self) -> Option<&Elf> {
        Some(&self.elf)
    }

    fn bytes_at(&self, address: u64) -> Option<&[u8]> {
        let (range, code) = self
            .code_sections()
            .find(|(range, _)| range.contains(&address))?;
        code.get((address - range.start) as usize..)
    }

    fn has_lines(&self) -> bool {
        self.line_programs(".debug_line", &(0..u64::MAX))
            .iter()
            .any(|(_, program)| !program.rows.is_empty())
    }

    fn read_dwarf(&self) -> Option<Arc<Dwarf>> {
        let sections = || dwarf::load_sections(|id| self.layout.contents(&self.elf, id.name()));
        self.elf
            .has(".debug_info")
            .then(|| Dwarf::new(sections(), self.code_range(), true))
    }

    fn read_source_lines(
        &self,
        dwarf: Option<&Dwarf>,
        compilations: &[CompiledSources],
    ) -> SourceLines {
        let mut builder = SourceLinesBuilder::default();
        let strings = self.contents(".debug_str");
        // The units know how the compiler was given each file.
        let described = dwarf
            .map(|dwarf| dwarf.files_named(&crate::lines::FilePattern::new("")))
            .unwrap_or_default();
        let as_described = |file: Arc<SourceFile>| {
            described
                .iter()
                .find(|it| it.path == file.path)
                .cloned()
                .unwrap_or(file)
        };
        for (files, mut program) in self.line_programs(".debug_line", &self.code_range()) {
            let first_file = builder.files.len() as u32;
            let count = files.len() as u32;
            let files = CompiledSources::fill(compilations, files);
            builder
                .files
                .extend(files.into_iter().map(|file| file.map(as_described)));
            builder.start_routine();
            for row in &mut program.rows {
                row.file = if row.file < count {
                    first_file + row.file
                } else {
                    u32::MAX
                };
            }
            let mut copies = vec![None; program.rows.len()];
            let mut inlined = program.inlined.iter().peekable();
            for (index, row) in program.rows.iter().enumerate() {
                copies[index] = inlined
                    .next_if(|inlined| inlined.row == index)
                    .map(|inlined| {
                        let callee =
                            bytes::text(bytes::c_string(&strings, inlined.name_offset)).into();
                        let at = &program.rows[inlined.call_row];
                        let parent = copies[inlined.call_row];
                        let call = InlinedCallKey {
                            callee,
                            parent,
                            file: at.file,
                            line: at.line,
                            discriminator: inlined.call_row,
                        };
                        builder.copy(call, row.range.start)
                    });
                builder.push(row.clone(), copies[index]);
            }
        }
        builder.finish(dwarf)
    }

    fn ptx_lines(&self) -> &LineTable {
        self.read.ptx_lines.get_or_init(|| {
            let mut rows = Vec::new();
            for (files, program) in self.line_programs(".nv_debug_line_sass", &self.code_range()) {
                let named = files.iter().flatten().find_map(|file| {
                    self.texts()
                        .iter()
                        .position(|text| text.section == file.name)
                });
                let file = named
                    .or((self.texts().len() == 1).then_some(0))
                    .map_or(u32::MAX, |text| text as u32);
                rows.extend(
                    program
                        .rows
                        .into_iter()
                        .map(|row| crate::lines::LineTableRow { file, ..row }),
                );
            }
            LineTable::new(
                self.texts()
                    .iter()
                    .map(|text| Some(text.file.clone()))
                    .collect(),
                rows,
            )
        })
    }

    fn ptx_modules(&self) -> Vec<&Arc<ptx::Module>> {
        self.texts()
            .iter()
            .filter_map(|text| Some(&text.parsed()?.module))
            .collect()
    }

    fn ptx_function(&self, routine: &Routine) -> Option<PtxFunction<'_>> {
        let row = self.ptx_lines().rows_in(&routine.symbol.range()).first()?;
        let ParsedPtx { module, functions } = self.texts().get(row.file as usize)?.parsed()?;
        Some(PtxFunction {
            module,
            function: &module.functions[*functions.get(&routine.symbol.name)?],
        })
    }

    fn instruction_at(&self, position: CodePosition) -> Option<ptx::InstructionIndex> {
        self.origin(self.ptx_function(position.routine)?.function, position.pc)
    }

    fn register(&self, position: CodePosition, register: &PtxRegister) -> Location {
        self.ask_register_map(position, |map, stop| map.locate(stop, register))
            .unwrap_or(OPTIMIZED_OUT)
    }

    fn storage(
        &self,
        position: CodePosition,
        register: &PtxRegister,
    ) -> Result<RegisterStorage, Obstacle> {
        self.ask_register_map(position, |map, stop| map.storage(stop, register))
            .unwrap_or(Ok(RegisterStorage::default()))
    }

    fn variable(
        &self,
        position: Option<CodePosition>,
        module: &ptx::Module,
        index: ptx::VariableIndex,
    ) -> Location {
        let variable = &module.variables[index as usize];
        let space = declarations::space_of(module, index, variable);
        let locate = || match space {
            Space::Parameter => {
                let kernel = &module.functions[variable.owner? as usize];
                let number = kernel
                    .parameters
                    .iter()
                    .position(|&parameter| parameter == ptx::Parameter::Variable(index))?;
                Some(
                    self.kernel_parameters(&kernel.name)
                        .ok()?
                        .into_iter()
                        .nth(number)?
                        .0,
                )
            }
            Space::Global | Space::Constant | Space::Shared => {
                // Each kernel lays out shared memory in its own way.
                let own_section =
                    position.map(|position| format!(".nv.shared.{}", position.routine.symbol.name));
                let is_usable = |section: &str| {
                    !section.starts_with(".nv.shared.") || own_section.as_deref() == Some(section)
                };
                let (.., symbol) = self.symbols().find(|(_, section, symbol)| {
                    symbol.name == variable.name && is_usable(section)
                })?;
                Some(self.address(symbol.address, Some(space)))
            }
            _ => None,
        };
        locate().unwrap_or(OPTIMIZED_OUT)
    }

    fn address(&self, address: u64, space: Option<Space>) -> Location {
        Location::Memory {
            space: space.unwrap_or(Space::Global),
            base: None,
            offset: address as i64,
        }
    }

    fn parameters(&self, position: CodePosition) -> Vec<(Location, u64)> {
        self.kernel_parameters(&position.routine.symbol.name)
            .unwrap_or_default()
    }

    fn registers_used(&self, routine: &Routine) -> Option<u16> {
        const REGISTER_COUNT: u8 = 0x2f;
        let symbols = self
            .elf
            .sections_of_kind(elf::SHT_SYMTAB)
            .next()?
            .items::<RawSymbol>();
        self.attributes(".nv.info")
            .filter(|(attribute, _)| *attribute == REGISTER_COUNT)
            .find_map(|(_, mut value)| {
                let symbol = symbols.get(value.read_u32().ok()? as usize)?;
                value
                    .read_u16()
                    .ok()
                    .filter(|_| self.layout.address_of(symbol) == routine.symbol.address)
            })
    }

    fn unwind(&self, pc: u64) -> Option<DeviceUnwind> {
        self.read
            .frames
            .get_or_init(|| Frames::read(&self.contents(".debug_frame")))
            .unwind(pc)
    }
}
