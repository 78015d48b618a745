//! Finding entries by name.

use super::{Die, DieId, Dwarf};
use crate::bytes;
use crate::names::{self, NameQuery};
use gimli::Section as _;
use gimli::constants::*;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use std::hash::BuildHasher;
use std::sync::atomic::Ordering;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum NameKind {
    Function,
    Variable,
    Type,
}

fn hash(bare_name: &str) -> u32 {
    rustc_hash::FxBuildHasher.hash_one(bare_name) as u32
}

impl Die<'_> {
    /// What it can be looked up as.
    fn kind(self) -> Option<NameKind> {
        match self.tag() {
            DW_TAG_subprogram | DW_TAG_inlined_subroutine => self
                .has_any(&[DW_AT_low_pc, DW_AT_ranges])
                .then_some(NameKind::Function),
            DW_TAG_variable => self
                .enclosing_function()
                .is_none()
                .then_some(NameKind::Variable),
            DW_TAG_member => self
                .has_any(&[DW_AT_const_value])
                .then_some(NameKind::Variable),
            DW_TAG_enumerator => Some(NameKind::Variable),
            DW_TAG_structure_type
                if self.dwarf.is_device
                    && self
                        .raw_name()?
                        .starts_with(super::lowered::SUBOBJECT_TYPE.as_bytes()) =>
            {
                None
            }
            DW_TAG_structure_type
            | DW_TAG_class_type
            | DW_TAG_union_type
            | DW_TAG_enumeration_type
            | DW_TAG_typedef
            | DW_TAG_base_type => {
                (!self.has_any(&[DW_AT_declaration, DW_AT_signature])).then_some(NameKind::Type)
            }
            _ => None,
        }
    }

    pub(super) fn enclosing_function(self) -> Option<Self> {
        self.ancestors()
            .find(|ancestor| ancestor.tag() == DW_TAG_subprogram)
    }
}

impl Dwarf {
    fn names(&self, unit: usize) -> &[(u32, u32)] {
        self.unit(unit).names.get_or_init(|| {
            let named = self.dies(unit).filter(|die| die.kind().is_some());
            let mut names: Vec<_> = named
                .filter_map(|die| {
                    let name = if self.is_device || die.tag() == DW_TAG_base_type {
                        die.name()?
                    } else {
                        bytes::text(&die.raw_name()?)
                    };
                    Some((hash(names::bare(&name)), die.id.node))
                })
                .collect();
            names.sort_unstable();
            names
        })
    }

    /// `false` only if no entry has `word` in its name. Far quicker than indexing.
    fn may_mention(&self, word: &str) -> bool {
        let strings = [
            self.sections.debug_str.reader(),
            self.sections.debug_line_str.reader(),
        ];
        self.is_indexed.load(Ordering::Relaxed)
            || self.sections.sup.is_some()
            || strings
                .iter()
                .any(|strings| bytes::mentions(strings, word) || bytes::mentions(strings, ".dwo\0"))
            || bytes::mentions(self.sections.debug_info.reader(), word)
            || bytes::mentions(self.sections.debug_types.reader(), word)
    }

    fn index_all(&self) {
        if !self.is_indexed.swap(true, Ordering::Relaxed) {
            (0..self.unit_count())
                .into_par_iter()
                .for_each(|unit| _ = self.names(unit));
        }
    }

    /// The entries with the query's bare name, and a few others. The unit at `near` comes first and
    /// may be all that is read.
    fn candidates(
        &self,
        query: &NameQuery,
        kind: NameKind,
        near: Option<u64>,
    ) -> impl Iterator<Item = Die<'_>> {
        let first = near.and_then(|address| self.unit_at(address));
        let others = std::iter::once_with(|| self.may_mention(query.word()))
            .filter(|&may| may)
            .flat_map(move |_| {
                self.index_all();
                (0..self.unit_count()).filter(move |&unit| Some(unit) != first)
            });
        let wanted = hash(query.bare());
        first
            .into_iter()
            .chain(others)
            .flat_map(move |unit| self.candidates_in(unit, wanted, kind))
    }

    /// The entries of one unit whose bare name has the hash `wanted`, in the order of the file.
    fn candidates_in(
        &self,
        unit: usize,
        wanted: u32,
        kind: NameKind,
    ) -> impl Iterator<Item = Die<'_>> {
        let names = self.names(unit);
        let named = names[names.partition_point(|&(hash, _)| hash < wanted)..].iter();
        let nodes = named
            .take_while(move |&&(hash, _)| hash == wanted)
            .map(|&(_, node)| node);
        nodes
            .filter_map(move |node| self.die(DieId { unit, node }))
            .filter(move |die| die.kind() == Some(kind))
    }

    /// The bodies and inlined copies of the functions that a query means.
    pub fn functions_named(&self, query: &NameQuery) -> Vec<Die<'_>> {
        // The copies of one function have one name.
        let mut verdicts = FxHashMap::default();
        let is_meant = |die: &Die| {
            let matches = || {
                die.full_name().is_some_and(|name| {
                    query.matches_function(&name, die.linkage_name().as_deref())
                })
            };
            let origin = die
                .reference(DW_AT_abstract_origin)
                .filter(|_| die.tag() == DW_TAG_inlined_subroutine);
            *verdicts
                .entry(origin.unwrap_or(*die).id)
                .or_insert_with(matches)
                && !die.ranges().is_empty()
        };
        self.candidates(query, NameKind::Function, None)
            .filter(is_meant)
            .collect()
    }

    pub(super) fn types_in_unit(&self, unit: usize, name: &str) -> impl Iterator<Item = Die<'_>> {
        self.candidates_in(unit, hash(name), NameKind::Type)
            .filter(move |die| die.name().is_some_and(|own| names::bare(&own) == name))
    }

    /// The entries that a query means: first those in a local class or enumeration of the function
    /// at `near`, and then those outside functions.
    pub(super) fn visible<'a>(
        &'a self,
        query: &NameQuery,
        kind: NameKind,
        near: Option<u64>,
    ) -> impl Iterator<Item = Die<'a>> {
        let inside = near.filter(|_| query.unqualified().is_some());
        let functions: Vec<_> = inside
            .iter()
            .flat_map(|&address| self.scopes_at(address))
            .flat_map(Die::origins)
            .collect();
        let is_meant = move |die: &Die| {
            let name = if kind == NameKind::Variable {
                die.full_name()
            } else {
                die.qualified_name()
            };
            let matches = |name: String| query.matches_whole(&name);
            let is_qualified_type = kind == NameKind::Type && query.unqualified().is_some();
            name.is_some_and(matches)
                || is_qualified_type && die.full_class_name().is_some_and(matches)
        };
        let mut local = Vec::new();
        for function in &functions {
            let inside = function.id.node + 1..function.tree.nodes[function.id.node as usize].end;
            let named = self.candidates_in(function.id.unit, hash(query.bare()), kind);
            local.extend(
                named
                    .filter(|die| inside.contains(&die.id.node))
                    .filter(is_meant),
            );
        }
        let global = self
            .candidates(query, kind, near)
            .filter(|die| die.enclosing_function().is_none());
        local.into_iter().chain(global.filter(is_meant))
    }

    fn all_names(&self, kind: NameKind, keep: impl Fn(Die) -> bool + Sync) -> Vec<String> {
        let names_in = |unit| {
            self.dies(unit)
                .filter(|&die| die.kind() == Some(kind) && keep(die))
                .filter_map(Die::full_name)
        };
        (0..self.units.len())
            .into_par_iter()
            .flat_map_iter(names_in)
            .collect()
    }

    pub fn function_names(&self) -> Vec<String> {
        self.all_names(NameKind::Function, |die| !die.ranges().is_empty())
    }

    pub fn global_names(&self) -> Vec<String> {
        self.all_names(NameKind::Variable, |die| {
            die.tag() == DW_TAG_variable && die.has_any(&[DW_AT_location])
        })
    }

    pub fn declared_at(&self, declaration: crate::Declaration) -> Option<crate::Line> {
        let die = self.die(declaration.entry)?;
        die.line(gimli::DW_AT_decl_file, gimli::DW_AT_decl_line)
    }

    pub fn type_names(&self) -> Vec<String> {
        self.all_names(NameKind::Type, |die| {
            die.enclosing_function().is_none() && !die.has_any(&[DW_AT_declaration])
        })
    }

    /// False for debug information that is only for lines and inlining.
    pub fn has_types(&self) -> bool {
        let is_type = |die: Die| matches!(die.tag(), DW_TAG_base_type | DW_TAG_unspecified_type);
        (0..self.units.len()).any(|unit| self.dies(unit).any(is_type))
    }
}
