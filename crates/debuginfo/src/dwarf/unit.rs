//! One compilation unit or type unit, and the parts of it that have been read so far.

use super::call_sites::CallSiteIndex;
use super::full_names::ClassUses;
use super::functions::InnerBlocks;
use super::line_program::{LineProgram, source_files};
use super::macros::MacroTable;
use super::split::{DwoPath, SplitFiles};
use super::{AddressMap, DwarfSections};
use crate::CompiledSources;
use crate::bytes::{self, SharedBytes};
use crate::lines::{FileTable, LineTable};
use crate::stamps::{self, Stamps};
use gimli::{DwTag, UnitOffset, UnitType};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

pub struct DwarfUnit {
    sections: Arc<DwarfSections>,
    header: gimli::UnitHeader<SharedBytes>,
    root: OnceLock<Option<Arc<gimli::Unit<SharedBytes>>>>,
    split_files: Arc<SplitFiles>,
    /// What a skeleton stands for.
    split_part: OnceLock<Option<SplitPart>>,
    tree: OnceLock<Option<DieTree>>,
    files: OnceLock<FileTable>,
    lines: OnceLock<LineTable>,
    /// The nodes of the functions that have code.
    pub bodies: OnceLock<AddressMap>,
    /// By the node of a large function or block.
    pub inner_blocks: Mutex<FxHashMap<u32, InnerBlocks>>,
    /// Nodes by the hash of their bare name, sorted.
    pub names: OnceLock<Vec<(u32, u32)>>,
    pub macros: OnceLock<MacroTable>,
    pub call_sites: OnceLock<CallSiteIndex>,
    pub class_uses: OnceLock<ClassUses>,
}

#[derive(Clone)]
struct SplitPart {
    sections: Arc<DwarfSections>,
    unit: Arc<gimli::Unit<SharedBytes>>,
}

/// The shape of a unit's entries. Their attributes stay in the file.
pub struct DieTree {
    pub sections: Arc<DwarfSections>,
    pub unit: Arc<gimli::Unit<SharedBytes>>,
    /// In the order of the file, so a node's descendants follow it.
    pub nodes: Vec<DieNode>,
    pub has_location_lists: bool,
}

#[derive(Clone, Copy)]
pub struct DieNode {
    pub offset: u32,
    /// The root is its own parent.
    pub parent: u32,
    /// The node after its last descendant.
    pub end: u32,
    pub tag: DwTag,
}

impl DwarfUnit {
    /// The units of `.debug_info`, up to any damage.
    pub fn all_in_info(
        sections: &Arc<DwarfSections>,
        files: &Arc<SplitFiles>,
    ) -> impl Iterator<Item = Self> {
        let mut headers = sections.units();
        std::iter::from_fn(move || Some(Self::new(sections, headers.next().ok()??, files)))
    }

    /// The units of DWARF 4's `.debug_types`, up to any damage.
    pub fn all_in_types(
        sections: &Arc<DwarfSections>,
        files: &Arc<SplitFiles>,
    ) -> impl Iterator<Item = Self> {
        let mut headers = sections.type_units();
        std::iter::from_fn(move || Some(Self::new(sections, headers.next().ok()??, files)))
    }

    fn new(
        sections: &Arc<DwarfSections>,
        header: gimli::UnitHeader<SharedBytes>,
        split_files: &Arc<SplitFiles>,
    ) -> Self {
        Self {
            sections: sections.clone(),
            header,
            root: OnceLock::new(),
            split_files: split_files.clone(),
            split_part: OnceLock::new(),
            tree: OnceLock::new(),
            files: OnceLock::new(),
            lines: OnceLock::new(),
            bodies: OnceLock::new(),
            inner_blocks: Mutex::default(),
            names: OnceLock::new(),
            macros: OnceLock::new(),
            call_sites: OnceLock::new(),
            class_uses: OnceLock::new(),
        }
    }

    pub fn offset(&self) -> usize {
        self.header.offset().0
    }

    /// A type unit's signature and the offset of its type.
    pub fn signature(&self) -> Option<(u64, UnitOffset)> {
        match self.header.type_() {
            UnitType::Type {
                type_signature,
                type_offset,
            }
            | UnitType::SplitType {
                type_signature,
                type_offset,
            } => Some((type_signature.0, type_offset)),
            _ => None,
        }
    }

    fn root(&self) -> Option<&Arc<gimli::Unit<SharedBytes>>> {
        self.root
            .get_or_init(|| self.sections.unit(self.header.clone()).ok().map(Arc::new))
            .as_ref()
    }

    pub fn declared_ranges(&self) -> Vec<Range<u64>> {
        self.root()
            .and_then(|root| self.sections.unit_ranges(root).ok())
            .map(|mut ranges| collect_ranges(|| ranges.next()))
            .unwrap_or_default()
    }

    pub fn tree(&self) -> Option<&DieTree> {
        let read = || match self.split_part().cloned() {
            Some(SplitPart { sections, unit }) => DieTree::read(sections, unit),
            None => DieTree::read(self.sections.clone(), self.root()?.clone()),
        };
        self.tree.get_or_init(read).as_ref()
    }

    /// `None` unless the unit is a skeleton.
    fn dwo_path(&self) -> Option<DwoPath> {
        let skeleton = self.root()?;
        let name = skeleton.dwo_name().ok()??;
        let name = self.sections.attr_string(skeleton, name).ok()?;
        let folder = skeleton.comp_dir.as_deref().map(bytes::text);
        Some(DwoPath {
            folder: folder.unwrap_or_default().into(),
            name: bytes::text(&name).into(),
        })
    }

    fn split_part(&self) -> Option<&SplitPart> {
        let find = || {
            let skeleton = self.root()?;
            let files = &self.split_files;
            let mut all = files.candidates(skeleton.dwo_id?, &self.dwo_path()?, &self.sections);
            all.find_map(|sections| {
                let mut headers = sections.units();
                let mut units = std::iter::from_fn(|| sections.unit(headers.next().ok()??).ok());
                let mut unit = units.find(|unit| unit.dwo_id == skeleton.dwo_id)?;
                unit.copy_relocated_attributes(skeleton);
                Some(SplitPart {
                    sections: Arc::new(sections),
                    unit: Arc::new(unit),
                })
            })
        };
        self.split_part.get_or_init(find).as_ref()
    }

    /// The sections that hold what a skeleton stands for.
    pub fn split_sections(&self) -> Option<Arc<DwarfSections>> {
        Some(self.split_part()?.sections.clone())
    }

    /// The file that a skeleton names, if no file has its unit.
    pub fn missing_split_file(&self) -> Option<PathBuf> {
        let DwoPath { folder, name } = self.dwo_path().filter(|_| self.split_part().is_none())?;
        Some(folder.join(name))
    }

    pub fn lists_file(&self, base_name: &str) -> bool {
        let Some(header) = self
            .root()
            .and_then(|root| Some(root.line_program.as_ref()?.header()))
        else {
            return false;
        };
        let mut names = header
            .file_names()
            .iter()
            .map(|file| self.sections.attr_line_string(file.path_name()));
        names.any(|name| name.is_ok_and(|name| name.ends_with(base_name.as_bytes())))
    }

    pub fn stamps(&self) -> Stamps {
        let program = self.root().and_then(|root| root.line_program.as_ref());
        program
            .map(|program| stamps::in_header(&self.sections, program.header()))
            .unwrap_or_default()
    }

    pub fn files(&self) -> &FileTable {
        self.files_with(&[])
    }

    /// Only the first call reads them, and gives them their texts.
    pub fn files_with(&self, compilations: &[CompiledSources]) -> &FileTable {
        let read = || {
            let header = self.root()?.line_program.as_ref()?.header();
            Some(CompiledSources::fill(
                compilations,
                source_files(&self.sections, header),
            ))
        };
        self.files.get_or_init(|| read().unwrap_or_default())
    }

    pub fn lines(&self, code: &Range<u64>) -> &LineTable {
        self.lines.get_or_init(|| {
            let program = self.root().and_then(|root| root.line_program.clone());
            let rows = program.map(|program| LineProgram::run(program, code).rows);
            LineTable::new(self.files().clone(), rows.unwrap_or_default())
        })
    }
}

pub fn collect_ranges(
    mut next: impl FnMut() -> gimli::Result<Option<gimli::Range>>,
) -> Vec<Range<u64>> {
    std::iter::from_fn(|| next().ok()?.map(|range| range.begin..range.end)).collect()
}

impl DieTree {
    /// Reads a unit's entries, up to any damage.
    fn read(sections: Arc<DwarfSections>, unit: Arc<gimli::Unit<SharedBytes>>) -> Option<Self> {
        let mut nodes = Vec::<DieNode>::new();
        let mut open = Vec::<u32>::new();
        let mut has_location_lists = false;
        let mut entries = unit.entries_raw(None).ok()?;
        while !entries.is_empty() && (nodes.is_empty() || !open.is_empty()) {
            let offset = u32::try_from(entries.next_offset().0).ok()?;
            let index = nodes.len() as u32;
            match entries.read_abbreviation() {
                Ok(Some(abbreviation))
                    if entries.skip_attributes(abbreviation.attributes()).is_ok() =>
                {
                    nodes.push(DieNode {
                        offset,
                        parent: open.last().copied().unwrap_or(0),
                        end: index + 1,
                        tag: abbreviation.tag(),
                    });
                    open.extend(abbreviation.has_children().then_some(index));
                    has_location_lists = has_location_lists || has_location_list(abbreviation);
                }
                Ok(None) => nodes[open.pop()? as usize].end = index,
                _ => break,
            }
        }
        for unclosed in open {
            nodes[unclosed as usize].end = nodes.len() as u32;
        }
        (!nodes.is_empty()).then_some(Self {
            sections,
            unit,
            nodes,
            has_location_lists,
        })
    }
}

fn has_location_list(abbreviation: &gimli::Abbreviation) -> bool {
    const FORMS: [gimli::DwForm; 3] = [
        gimli::DW_FORM_sec_offset,
        gimli::DW_FORM_loclistx,
        gimli::DW_FORM_data4,
    ];
    matches!(
        abbreviation.tag(),
        gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter
    ) && abbreviation
        .attributes()
        .iter()
        .any(|spec| spec.name() == gimli::DW_AT_location && FORMS.contains(&spec.form()))
}
