//! DWARF, whether from a host object, a cubin or PTX. Addresses are link-time ones, and units are
//! read on demand.

mod call_sites;
mod die;
mod entry_values;
mod expressions;
mod full_names;
mod functions;
mod index;
mod line_program;
mod lowered;
mod macros;
mod passing;
mod scopes;
mod split;
mod types;
mod unit;
mod variables;

use crate::SourceFile;
use crate::bytes::{self, SharedBytes};
use crate::elf::Elf;
use crate::lines::{FilePattern, LineTable};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use split::SplitFiles;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};
use unit::DwarfUnit;

pub use die::{Die, DieId};
pub use expressions::StoredExpression;
pub use line_program::{LineProgram, source_files};
pub use scopes::{Declared, Import, Scopes};
pub use variables::{ListEntry, VariableLocations, VariableSite};

pub type DwarfSections = gimli::Dwarf<SharedBytes>;

/// Damaged debug information can make an entry its own origin.
const MAX_REFERENCE_CHAIN: usize = 16;

/// The debug information of one image.
pub struct Dwarf {
    sections: Arc<DwarfSections>,
    /// The units of `.debug_info`, then of `.debug_types`, then of the supplementary file.
    units: Vec<DwarfUnit>,
    /// The indices in `units` of those from `.debug_info`.
    own_units: Range<usize>,
    /// The indices in `units` of those from the supplementary file.
    supplementary_units: Range<usize>,
    /// Indices in `units`, by type signature.
    type_units: FxHashMap<u64, usize>,
    split_files: Arc<SplitFiles>,
    /// Finding these opens every `.dwo` file. Their indices follow those of `units`.
    split_types: OnceLock<SplitTypeUnits>,
    /// Where code can be. The linker moves what it discards out of this range.
    code: Range<u64>,
    is_device: bool,
    /// The units by address, as far as `.debug_aranges` lists them.
    listed_ranges: OnceLock<AddressMap>,
    unlisted_ranges: OnceLock<AddressMap>,
    /// The names of all units have been indexed, or are being indexed.
    is_indexed: AtomicBool,
    /// Tells it from all the others that have been read.
    serial: u32,
}

static NEXT_SERIAL: AtomicU32 = AtomicU32::new(0);

/// The type units in `.dwo` files or in a package, each signature once.
#[derive(Default)]
struct SplitTypeUnits {
    units: Vec<DwarfUnit>,
    /// Indices in `units`.
    by_signature: FxHashMap<u64, usize>,
}

/// Ranges of addresses that do not overlap, each with an index.
struct AddressMap(Vec<(Range<u64>, usize)>);

impl AddressMap {
    fn new(mut ranges: Vec<(Range<u64>, usize)>) -> Self {
        // An inline function that several units define is described by the first.
        ranges.sort_by_key(|(range, index)| (range.start, *index));
        ranges.dedup_by(|(next, _), (kept, _)| next.end <= kept.end);
        Self(ranges)
    }

    fn get(&self, address: u64) -> Option<usize> {
        let (range, index) =
            self.0[..self.0.partition_point(|(range, _)| range.start <= address)].last()?;
        range.contains(&address).then_some(*index)
    }
}

pub fn load_sections(section: impl Fn(gimli::SectionId) -> Option<SharedBytes>) -> DwarfSections {
    let Ok(sections) = DwarfSections::load(|id| {
        Ok::<_, std::convert::Infallible>(section(id).unwrap_or_else(bytes::empty))
    });
    sections
}

/// The DWARF sections of a file. Compressed ones are decompressed side by side.
pub fn sections_of(file: &Elf) -> DwarfSections {
    const UNUSED: [&str; 2] = ["debug_names", "debug_frame"];
    let contents: FxHashMap<&str, SharedBytes> = std::thread::scope(|scope| {
        let jobs: Vec<_> = (file.sections.iter())
            .map(|section| (section.name.trim_start_matches(['.', 'z']), section))
            .filter(|(name, section)| section.is_compressed() && !UNUSED.contains(name))
            .filter_map(|(name, section)| {
                Some((
                    name,
                    std::thread::Builder::new()
                        .spawn_scoped(scope, || section.contents())
                        .ok()?,
                ))
            })
            .collect();
        jobs.into_iter()
            .filter_map(|(name, job)| Some((name, job.join().ok()?)))
            .collect()
    });
    load_sections(|id| {
        let name = &id.name()[1..];
        (!UNUSED.contains(&name)).then(|| {
            contents
                .get(name)
                .cloned()
                .unwrap_or_else(|| file.contents(id.name()))
        })
    })
}

impl Dwarf {
    pub fn new(sections: DwarfSections, code: Range<u64>, is_device: bool) -> Arc<Self> {
        Self::of_file(sections, code, is_device, None)
    }

    /// `object` is the file beside which the split parts of the units may lie.
    pub fn of_file(
        sections: DwarfSections,
        code: Range<u64>,
        is_device: bool,
        object: Option<&Path>,
    ) -> Arc<Self> {
        let sections = Arc::new(sections);
        let split_files = Arc::new(SplitFiles::beside(object));
        let units_of = |sections| DwarfUnit::all_in_info(sections, &split_files);
        let mut units: Vec<_> = units_of(&sections).collect();
        let own_units = 0..units.len();
        units.extend(DwarfUnit::all_in_types(&sections, &split_files));
        let first_supplementary = units.len();
        units.extend(sections.sup.iter().flat_map(units_of));
        Arc::new(Self {
            type_units: units
                .iter()
                .enumerate()
                .filter_map(|(index, unit)| Some((unit.signature()?.0, index)))
                .collect(),
            supplementary_units: first_supplementary..units.len(),
            own_units,
            sections,
            units,
            split_files,
            split_types: OnceLock::new(),
            code,
            is_device,
            listed_ranges: OnceLock::new(),
            unlisted_ranges: OnceLock::new(),
            is_indexed: AtomicBool::new(false),
            serial: NEXT_SERIAL.fetch_add(1, Ordering::Relaxed),
        })
    }

    fn unit(&self, index: usize) -> &DwarfUnit {
        match index.checked_sub(self.units.len()) {
            Some(index) => &self.split_types().units[index],
            None => &self.units[index],
        }
    }

    /// The number of units, with the split type units.
    fn unit_count(&self) -> usize {
        self.units.len() + self.split_types().units.len()
    }

    fn type_unit(&self, signature: u64) -> Option<usize> {
        let split = || Some(self.units.len() + self.split_types().by_signature.get(&signature)?);
        self.type_units.get(&signature).copied().or_else(split)
    }

    fn split_types(&self) -> &SplitTypeUnits {
        // This may be reached from parallel work, so it starts none while others wait for it.
        self.split_types.get_or_init(|| {
            let files = &self.split_files;
            let packaged = files.packaged_types(&self.sections).into_iter();
            let in_files = self.units.iter().filter_map(DwarfUnit::split_sections);
            let mut found = SplitTypeUnits::default();
            for sections in packaged.map(Arc::new).chain(in_files) {
                let all = DwarfUnit::all_in_info(&sections, files);
                for unit in all.chain(DwarfUnit::all_in_types(&sections, files)) {
                    if let Some((signature, _)) = unit.signature()
                        && let Entry::Vacant(place) = found.by_signature.entry(signature)
                    {
                        place.insert(found.units.len());
                        found.units.push(unit);
                    }
                }
            }
            found
        })
    }

    /// The `.dwo` file that would describe the code at `address`, if it cannot be found.
    pub fn missing_split_file(&self, address: u64) -> Option<PathBuf> {
        self.units[self.unit_at(address)?].missing_split_file()
    }

    /// Gives the units' files their texts. It comes before any query.
    pub fn use_sources(&self, compilations: &[crate::CompiledSources]) {
        for unit in self.units.iter().filter(|_| !compilations.is_empty()) {
            unit.files_with(compilations);
        }
    }

    fn is_live(&self, range: &Range<u64>) -> bool {
        self.code.contains(&range.start) && !range.is_empty()
    }

    /// The unit among `units` that holds this offset of their section.
    fn unit_holding(&self, units: &Range<usize>, offset: usize) -> Option<usize> {
        let count = self.units[units.clone()].partition_point(|unit| unit.offset() <= offset);
        Some(units.start + count.checked_sub(1)?)
    }

    /// The unit that describes the code at `address`.
    fn unit_at(&self, address: u64) -> Option<usize> {
        let listed = self
            .listed_ranges
            .get_or_init(|| self.read_address_ranges());
        listed.get(address).or_else(|| {
            self.unlisted_ranges
                .get_or_init(|| self.ranges_beside(listed))
                .get(address)
        })
    }

    fn read_address_ranges(&self) -> AddressMap {
        let mut ranges = Vec::new();
        let mut headers = self.sections.debug_aranges.headers();
        while let Ok(Some(header)) = headers.next() {
            let Some(unit) = self.unit_holding(&self.own_units, header.debug_info_offset().0)
            else {
                continue;
            };
            let mut entries = header.entries();
            while let Ok(Some(entry)) = entries.next() {
                let range = entry.range().begin..entry.range().end;
                ranges.extend(self.is_live(&range).then_some((range, unit)));
            }
        }
        AddressMap::new(ranges)
    }

    /// The ranges of the units that `.debug_aranges` leaves out, as clang and nvcc do.
    fn ranges_beside(&self, listed: &AddressMap) -> AddressMap {
        let listed: FxHashSet<_> = listed.0.iter().map(|(_, unit)| *unit).collect();
        let ranges_of = |unit| {
            self.unit_ranges(unit)
                .into_iter()
                .map(move |range| (range, unit))
        };
        AddressMap::new(
            self.own_units
                .clone()
                .filter(|unit| !listed.contains(unit))
                .flat_map(ranges_of)
                .collect(),
        )
    }

    fn unit_ranges(&self, unit: usize) -> Vec<Range<u64>> {
        let mut ranges = if self.is_device {
            self.bodies(unit)
                .0
                .iter()
                .map(|(range, _)| range.clone())
                .collect()
        } else {
            self.units[unit].declared_ranges()
        };
        ranges.retain(|range| self.is_live(range));
        ranges
    }

    pub fn lines_at(&self, address: u64) -> Option<&LineTable> {
        Some(self.units[self.unit_at(address)?].lines(&self.code))
    }

    /// The source files of the first unit.
    pub fn first_files(&self) -> Option<&crate::lines::FileTable> {
        Some(self.units.first()?.files())
    }

    /// What `collect` finds in each unit that lists a file that `pattern` names.
    fn in_units_naming<T: Send>(
        &self,
        pattern: &FilePattern,
        collect: impl Fn(&DwarfUnit) -> Vec<T> + Sync,
    ) -> Vec<T> {
        let units = self.units[self.own_units.clone()].par_iter();
        units
            .filter(|unit| unit.lists_file(pattern.base_name()))
            .flat_map_iter(&collect)
            .collect()
    }

    pub fn files_named(&self, pattern: &FilePattern) -> Vec<Arc<SourceFile>> {
        self.in_units_naming(pattern, |unit| {
            unit.files()
                .iter()
                .flatten()
                .filter(|file| pattern.matches(file))
                .cloned()
                .collect()
        })
    }

    /// The stamps of all the source files of each unit that lists a file which `pattern` names.
    pub fn stamps(&self, pattern: &FilePattern) -> crate::stamps::Stamps {
        self.in_units_naming(pattern, DwarfUnit::stamps)
    }

    pub fn statements(&self, pattern: &FilePattern) -> Vec<(u64, crate::Line)> {
        self.in_units_naming(pattern, |unit| unit.lines(&self.code).statements(pattern))
    }
}
