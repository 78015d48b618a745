//! One debugging information entry: its attributes, relatives and names.

use super::unit::{DieNode, DieTree, collect_ranges};
use super::{Dwarf, MAX_REFERENCE_CHAIN};
use crate::bytes::{self, SharedBytes};
use crate::{Line, lines, names};
use gimli::constants::*;
use gimli::{AttributeValue, UnitOffset};
use std::ops::Range;

/// Scopes that are nested deeper are left out of a name.
const MAX_SCOPE_DEPTH: usize = 64;

/// Names an entry without borrowing the debug information.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct DieId {
    pub(super) unit: usize,
    pub(super) node: u32,
}

impl DieId {
    pub fn number(self) -> u64 {
        (self.unit as u64) << 32 | u64::from(self.node)
    }
}

/// A debugging information entry (DIE).
#[derive(Clone, Copy)]
pub struct Die<'a> {
    pub(super) dwarf: &'a Dwarf,
    pub(super) tree: &'a DieTree,
    pub id: DieId,
}

impl Dwarf {
    pub(super) fn die(&self, id: DieId) -> Option<Die<'_>> {
        Some(Die {
            dwarf: self,
            tree: self.unit(id.unit).tree()?,
            id,
        })
    }

    pub(super) fn die_at(&self, unit: usize, offset: UnitOffset) -> Option<Die<'_>> {
        let tree = self.unit(unit).tree()?;
        let node = tree
            .nodes
            .binary_search_by_key(&offset.0, |node| node.offset as usize)
            .ok()? as u32;
        Some(Die {
            dwarf: self,
            tree,
            id: DieId { unit, node },
        })
    }

    pub(super) fn dies(&self, unit: usize) -> impl Iterator<Item = Die<'_>> {
        let root = self.die(DieId { unit, node: 0 });
        root.into_iter()
            .flat_map(|root| (0..root.node().end).map(move |node| root.at(node)))
    }
}

impl<'a> Die<'a> {
    fn node(self) -> DieNode {
        self.tree.nodes[self.id.node as usize]
    }

    /// Another entry of the same unit.
    pub(super) fn at(self, node: u32) -> Self {
        Self {
            id: DieId { node, ..self.id },
            ..self
        }
    }

    pub(super) fn tag(self) -> DwTag {
        self.node().tag
    }

    pub(super) fn parent(self) -> Option<Self> {
        (self.id.node != 0).then(|| self.at(self.node().parent))
    }

    pub(super) fn ancestors(self) -> impl Iterator<Item = Self> {
        std::iter::successors(self.parent(), |die| die.parent())
    }

    pub(super) fn children(self) -> impl Iterator<Item = Self> {
        let child = move |node| (node < self.node().end).then(|| self.at(node));
        std::iter::successors(child(self.id.node + 1), move |previous| {
            child(previous.node().end)
        })
    }

    pub(super) fn descendants(self) -> impl ExactSizeIterator<Item = Self> {
        (self.id.node + 1..self.node().end).map(move |node| self.at(node))
    }

    pub(super) fn children_tagged(self, tag: DwTag) -> impl Iterator<Item = Self> {
        self.children().filter(move |child| child.tag() == tag)
    }

    /// The first of its own attributes that is among `names`.
    fn first_attribute(self, names: &[DwAt]) -> Option<gimli::Attribute<SharedBytes>> {
        let mut entries = self
            .tree
            .unit
            .entries_raw(Some(UnitOffset(self.node().offset as usize)))
            .ok()?;
        let specs = entries.read_abbreviation().ok()??.attributes();
        let index = specs.iter().position(|spec| names.contains(&spec.name()))?;
        entries.skip_attributes(&specs[..index]).ok()?;
        entries.read_attribute(specs[index]).ok()
    }

    pub(super) fn attribute(self, name: DwAt) -> Option<gimli::Attribute<SharedBytes>> {
        self.first_attribute(&[name])
    }

    pub(super) fn value(self, name: DwAt) -> Option<AttributeValue<SharedBytes>> {
        Some(self.attribute(name)?.value())
    }

    pub(super) fn has_any(self, names: &[DwAt]) -> bool {
        self.first_attribute(names).is_some()
    }

    pub(super) fn number(self, name: DwAt) -> Option<u64> {
        match self.attribute(name)?.raw_value() {
            AttributeValue::Sdata(number) => Some(number as u64),
            other => other.udata_value(),
        }
    }

    pub(super) fn flag(self, name: DwAt) -> bool {
        self.value(name) == Some(AttributeValue::Flag(true))
    }

    pub(super) fn reference(self, name: DwAt) -> Option<Self> {
        self.follow(self.value(name)?)
    }

    fn follow(self, reference: AttributeValue<SharedBytes>) -> Option<Self> {
        let dwarf = self.dwarf;
        let in_section = |units, offset: usize| {
            let unit = dwarf.unit_holding(units, offset)?;
            dwarf.die_at(unit, UnitOffset(offset - dwarf.unit(unit).offset()))
        };
        let is_supplementary = dwarf.supplementary_units.contains(&self.id.unit);
        match reference {
            AttributeValue::UnitRef(offset) => dwarf.die_at(self.id.unit, offset),
            AttributeValue::DebugInfoRef(offset) if !is_supplementary => {
                in_section(&dwarf.own_units, offset.0)
            }
            AttributeValue::DebugInfoRef(offset) | AttributeValue::DebugInfoRefSup(offset) => {
                in_section(&dwarf.supplementary_units, offset.0)
            }
            AttributeValue::DebugTypesRef(signature) => {
                let unit = dwarf.type_unit(signature.0)?;
                dwarf.die_at(unit, dwarf.unit(unit).signature()?.1)
            }
            _ => None,
        }
    }

    /// This entry, and then those that it is a copy or the definition of.
    pub(super) fn origins(self) -> impl Iterator<Item = Self> {
        let mut last: Option<Self> = None;
        // Lazy, since most attributes are found on the first.
        let origins = std::iter::from_fn(move || {
            last = Some(match last {
                None => self,
                Some(die) => die.follow(
                    die.first_attribute(&[
                        DW_AT_abstract_origin,
                        DW_AT_specification,
                        DW_AT_signature,
                    ])?
                    .value(),
                )?,
            });
            last
        });
        origins.take(MAX_REFERENCE_CHAIN)
    }

    fn inherited_string(self, names: &[DwAt]) -> Option<SharedBytes> {
        self.origins().find_map(|die| {
            die.tree
                .sections
                .attr_string(&die.tree.unit, die.first_attribute(names)?.value())
                .ok()
        })
    }

    pub(super) fn raw_name(self) -> Option<SharedBytes> {
        self.inherited_string(&[DW_AT_name])
    }

    pub(super) fn name(self) -> Option<String> {
        let name = bytes::text(&self.raw_name()?);
        let name = if self.dwarf.is_device {
            super::lowered::source_name(name)?
        } else {
            name
        };
        Some(if name.contains(' ') {
            names::canonical(&name)
        } else {
            name
        })
    }

    pub fn linkage_name(self) -> Option<String> {
        Some(bytes::text(&self.inherited_string(&[
            DW_AT_linkage_name,
            DW_AT_MIPS_linkage_name,
        ])?))
    }

    /// The namespace, class, function or block that declares it.
    pub(super) fn scope(self) -> Option<Self> {
        self.origins().last()?.parent()
    }

    /// Its name after those of the namespaces and classes around it.
    pub(super) fn qualified_name(self) -> Option<String> {
        let mut parts = vec![self.name()?];
        for scope in
            std::iter::successors(self.scope(), |scope| scope.scope()).take(MAX_SCOPE_DEPTH)
        {
            match scope.tag() {
                DW_TAG_enumeration_type if !scope.flag(DW_AT_enum_class) => {}
                // In C, a struct is no scope.
                _ if scope.is_c() => break,
                // Older versions of nvcc put a type inside the first struct that has a member of
                // it.
                DW_TAG_structure_type | DW_TAG_class_type | DW_TAG_union_type
                    if scope.is_lowered() =>
                {
                    break;
                }
                DW_TAG_namespace
                | DW_TAG_structure_type
                | DW_TAG_class_type
                | DW_TAG_union_type
                | DW_TAG_enumeration_type => {
                    parts.extend(
                        scope
                            .name()
                            .or_else(|| names::unnamed_scope(scope.tag() == DW_TAG_namespace)),
                    );
                }
                _ => break,
            }
        }
        parts.reverse();
        Some(parts.join("::"))
    }

    /// The qualified name of a function or variable. nvcc describes no namespaces, but mangled
    /// names have them.
    pub fn full_name(self) -> Option<String> {
        self.linkage_name()
            .and_then(|name| names::try_plain_name(&name))
            .or_else(|| self.qualified_name())
    }

    pub(super) fn language(self) -> Option<DwLang> {
        self.at(0)
            .number(DW_AT_language)
            .map(|language| DwLang(language as u16))
    }

    /// Whether nvcc has described it, after lowering it to C.
    fn is_lowered(self) -> bool {
        self.dwarf.is_device && self.is_produced_by("lgenfe")
    }

    pub(super) fn is_produced_by(self, compiler: &str) -> bool {
        let producer = self.at(0).inherited_string(&[DW_AT_producer]);
        producer.is_some_and(|producer| producer.starts_with(compiler.as_bytes()))
    }

    fn is_c(self) -> bool {
        matches!(
            self.language(),
            Some(DW_LANG_C | DW_LANG_C89 | DW_LANG_C99 | DW_LANG_C11 | DW_LANG_C17)
        )
    }

    /// The addresses of its code, the entry's first.
    pub fn ranges(self) -> Vec<Range<u64>> {
        let DieTree { sections, unit, .. } = self.tree;
        let contiguous = || {
            let start = self.address(DW_AT_low_pc)?;
            Some(
                start
                    ..self
                        .address(DW_AT_high_pc)
                        .or_else(|| start.checked_add(self.number(DW_AT_high_pc)?))?,
            )
        };
        let listed = self
            .value(DW_AT_ranges)
            .and_then(|list| sections.attr_ranges(unit, list).ok()?);
        let mut ranges = listed.map_or_else(
            || contiguous().into_iter().collect(),
            |mut list| collect_ranges(|| list.next()),
        );
        ranges.retain(|range| self.dwarf.is_live(range));
        ranges
    }

    pub(super) fn address(self, name: DwAt) -> Option<u64> {
        self.tree
            .sections
            .attr_address(&self.tree.unit, self.value(name)?)
            .ok()?
    }

    /// The line that a pair of attributes gives. A definition repeats only the one that differs
    /// from its declaration.
    pub(super) fn line(self, file: DwAt, line: DwAt) -> Option<Line> {
        let (owner, file) = self
            .origins()
            .find_map(|die| Some((die, die.number(file)?)))?;
        lines::line_in(
            self.dwarf.unit(owner.id.unit).files(),
            file,
            self.origins().find_map(|die| die.number(line))?,
        )
    }
}
