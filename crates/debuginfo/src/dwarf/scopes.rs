//! What the blocks, classes and namespaces around a place in the code declare, besides the
//! function's own variables.

use super::variables::locals_of;
use super::{Die, Dwarf, VariableSite};
use crate::expression::OPTIMIZED_OUT;
use crate::{Block, Location, Type, Variable, names};
use gimli::constants::*;
use std::sync::Arc;

/// Damaged debug information can make a class its own base or scope.
const MAX_SCOPES: usize = 256;

/// What a scope declares a name as.
pub enum Declared {
    /// An enumerator, a template's value parameter, or a variable of the function around a lambda
    /// or a local class.
    Value(Variable),
    /// A class, enumeration, typedef or template type parameter.
    Type(Type),
    /// The qualified names that it stands for: those of using-declarations, or a member's own.
    Aliases(Vec<String>),
}

/// A using-directive, or a using-declaration in a namespace.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Import {
    /// `using namespace`, with the qualified name of that namespace.
    Namespace(String),
    /// `using ns::name`.
    Name {
        /// The qualified name of the namespace that it is in, which is empty for the global one.
        into: String,
        /// The qualified name that it brings in.
        target: String,
    },
}

/// The scopes around one place in a function.
pub struct Scopes<'a> {
    dwarf: &'a Arc<Dwarf>,
    site: Box<dyn VariableSite + 'a>,
    /// Innermost first, and the function last.
    blocks: Vec<Die<'a>>,
}

impl<'a> Scopes<'a> {
    /// The scopes around the `scope`th function at `address`. `site` locates the variables that
    /// need no frame.
    pub(crate) fn at(
        dwarf: &'a Arc<Dwarf>,
        site: Box<dyn VariableSite + 'a>,
        address: u64,
        scope: usize,
    ) -> Option<Self> {
        let blocks = dwarf
            .blocks_at(address)
            .split_inclusive(|block| block.is_function())
            .nth(scope)?
            .to_vec();
        Some(Self {
            dwarf,
            site,
            blocks,
        })
    }

    /// How to find the value that a parameter had at the function's `entry`, which is a link-time
    /// address.
    pub fn entry_value(&self, parameter: &Variable, entry: u64) -> Option<Location> {
        self.dwarf.entry_value(parameter.declaration?, entry)
    }

    /// Takes the locals of the function's inner blocks out of its `variables`, and gives the blocks
    /// that have any, innermost first.
    pub(crate) fn take_blocks(&self, variables: &mut Vec<Variable>) -> Vec<Block> {
        let inner = self.blocks.iter().filter(|block| !block.is_function());
        let blocks = inner.map(|&block| {
            let locals = locals_of(block);
            let is_own = |variable: &mut Variable| {
                let entry = variable.declaration.map(|it| it.entry);
                locals.iter().any(|local| Some(local.id) == entry)
            };
            Block {
                ranges: block.ranges(),
                function: None,
                variables: variables.extract_if(.., is_own).collect(),
            }
        });
        blocks.filter(|block| !block.variables.is_empty()).collect()
    }

    /// What the function's blocks or its template declare `name` as. `None` too if a variable is
    /// nearer. Compilers move types and enumerators out of inner blocks, so `line` tells which
    /// declaration is meant, if known.
    pub fn in_function(&self, name: &str, line: Option<u32>) -> Option<Declared> {
        let is_meant = |entry: &Die| match (line.map(u64::from), entry.tag()) {
            (None, _) | (_, DW_TAG_imported_declaration) => true,
            (line, DW_TAG_enumerator) => enumeration_line(*entry) <= line,
            (line, _) => is_type(*entry) && entry.number(DW_AT_decl_line) == line,
        };
        let in_block = |&block: &Die<'a>| {
            entries_named(entries_of(block), name)
                .into_iter()
                .filter(is_meant)
                .collect()
        };
        let mut entries: Vec<_> = self
            .blocks
            .iter()
            .map(in_block)
            .find(|entries: &Vec<_>| !entries.is_empty())?;
        entries.sort_by_key(|&entry| std::cmp::Reverse(enumeration_line(entry)));
        if entries.iter().any(|&entry| is_variable(entry)) {
            None
        } else {
            self.meaning(&entries)
        }
    }

    /// The lines of the function's enumerations that have an enumerator called `name`.
    pub fn enumerator_lines(&self, name: &str) -> Vec<u32> {
        let named = |&block: &Die<'a>| entries_named(entries_of(block), name);
        let lines = self
            .blocks
            .iter()
            .flat_map(named)
            .filter_map(enumeration_line);
        lines.map(|line| line as u32).collect()
    }

    /// What the classes and functions around the function, and their bases and templates, declare
    /// `name` as.
    pub fn around_function(&self, name: &str) -> Option<Declared> {
        let entries = self
            .outer_scopes()
            .take_while(|&scope| !is_namespace(scope))
            .find_map(|scope| {
                let own = entries_named(entries_of(scope), name);
                if own.is_empty() {
                    self.inherited(scope, name)
                } else {
                    Some(own)
                }
            });
        self.meaning(&entries?)
    }

    /// The using-directives in force, and the using-declarations of `name` in the namespaces around
    /// the function.
    pub fn imports(&self, name: &str) -> Vec<Import> {
        let import = |entry: Die| {
            let target = || entry.reference(DW_AT_import)?.qualified_name();
            match entry.tag() {
                DW_TAG_imported_module => target().map(Import::Namespace),
                DW_TAG_imported_declaration if is_named(entry, name) => {
                    let namespace = entry
                        .parent()
                        .filter(|parent| parent.tag() == DW_TAG_namespace);
                    let into = namespace.and_then(Die::qualified_name).unwrap_or_default();
                    Some(Import::Name {
                        into,
                        target: target()?,
                    })
                }
                _ => None,
            }
        };
        let inner = self.blocks.iter().flat_map(|&block| entries_of(block));
        let inner = inner.filter(|entry| entry.tag() == DW_TAG_imported_module);
        inner
            .chain(self.outer_scopes().flat_map(Die::children))
            .filter_map(import)
            .collect()
    }

    /// The type that `line` declares, where nvcc has moved it out of its function. `None` if
    /// templates make it several.
    pub fn type_declared_on(&self, name: &str, line: u32) -> Option<Type> {
        let types = self.dwarf.types_in_unit(self.blocks.last()?.id.unit, name);
        let mut declared = types.filter(|ty| ty.number(DW_AT_decl_line) == Some(line.into()));
        let first = declared.next()?;
        declared
            .all(|other| other.underlying().id == first.underlying().id)
            .then(|| self.dwarf.type_from(first.id))
    }

    fn outer_scopes(&self) -> impl Iterator<Item = Die<'a>> {
        let innermost = self.blocks.last().and_then(|function| function.scope());
        std::iter::successors(innermost, |scope| scope.scope()).take(MAX_SCOPES)
    }

    /// The members called `name` of the nearest base of `class` that has any.
    fn inherited(&self, class: Die<'a>, name: &str) -> Option<Vec<Die<'a>>> {
        let bases = |class: Die<'a>| {
            let bases = class
                .children_tagged(DW_TAG_inheritance)
                .filter_map(Die::type_entry);
            bases.map(|base| self.dwarf.defined(base.underlying()))
        };
        let mut pending: std::collections::VecDeque<_> = bases(class).collect();
        for _ in 0..MAX_SCOPES {
            let base = pending.pop_front()?;
            let mut members = entries_named(entries_of(base), name);
            members.retain(|it| {
                !matches!(
                    it.tag(),
                    DW_TAG_template_value_parameter | DW_TAG_template_type_parameter
                )
            });
            if !members.is_empty() {
                return Some(members);
            }
            pending.extend(bases(base));
        }
        None
    }

    /// What a name means, given all its entries in one scope. A value hides a type.
    fn meaning(&self, entries: &[Die<'a>]) -> Option<Declared> {
        let entry = *entries
            .iter()
            .find(|&&entry| !is_type(entry))
            .or(entries.first())?;
        let is_member = entry.parent().is_some_and(is_type);
        Some(match entry.tag() {
            DW_TAG_template_type_parameter => Declared::Type(self.dwarf.type_of(entry)),
            _ if is_type(entry) => Declared::Type(self.dwarf.type_from(entry.id)),
            DW_TAG_imported_declaration => {
                let targets = entries
                    .iter()
                    .filter_map(|entry| entry.reference(DW_AT_import)?.qualified_name());
                Declared::Aliases(targets.collect())
            }
            DW_TAG_member | DW_TAG_variable
                if is_member && !entry.has_any(&[DW_AT_const_value]) =>
            {
                Declared::Aliases(entry.qualified_name().into_iter().collect())
            }
            _ => {
                let mut variable = self.dwarf.variable_from(entry, &*self.site)?;
                // The rest are in another function's frame.
                if !matches!(
                    variable.location,
                    Location::Constant(_) | Location::Memory { base: None, .. }
                ) && entry.tag() != DW_TAG_template_value_parameter
                {
                    variable.location = OPTIMIZED_OUT;
                }
                Declared::Value(variable)
            }
        })
    }
}

pub(super) fn is_variable(entry: Die) -> bool {
    matches!(entry.tag(), DW_TAG_variable | DW_TAG_formal_parameter)
}

fn enumeration_line(enumerator: Die) -> Option<u64> {
    enumerator
        .parent()
        .filter(|_| enumerator.tag() == DW_TAG_enumerator)?
        .number(DW_AT_decl_line)
}

fn is_namespace(scope: Die) -> bool {
    scope.tag() == DW_TAG_namespace || scope.parent().is_none()
}

fn is_type(entry: Die) -> bool {
    matches!(
        entry.tag(),
        DW_TAG_structure_type
            | DW_TAG_class_type
            | DW_TAG_union_type
            | DW_TAG_enumeration_type
            | DW_TAG_typedef
            | DW_TAG_template_type_parameter
    )
}

/// What a block, a function or a class declares, itself or in its origins, with the enumerators
/// that are not scoped.
fn entries_of(scope: Die) -> Vec<Die> {
    let mut entries = Vec::new();
    let mut groups: Vec<_> = scope.origins().collect();
    groups.reverse();
    while let Some(group) = groups.pop() {
        let is_concrete = !group.ranges().is_empty();
        for child in group.children() {
            let is_open = child.tag() == DW_TAG_enumeration_type && !child.flag(DW_AT_enum_class);
            groups.extend((is_open || is_concrete && child.is_grouping()).then_some(child));
            // An `extern` declaration in a block names a global, and methods are found with the
            // other functions.
            let is_extern = is_variable(child) && !is_type(group) && child.flag(DW_AT_declaration);
            entries.extend(
                (!is_extern && !child.is_function() && child.tag() != DW_TAG_label)
                    .then_some(child),
            );
        }
    }
    entries
}

fn entries_named<'a>(mut entries: Vec<Die<'a>>, name: &str) -> Vec<Die<'a>> {
    entries.retain(|&entry| is_named(entry, name));
    entries
}

fn is_named(entry: Die, name: &str) -> bool {
    let named = match entry.tag() {
        DW_TAG_imported_declaration if !entry.has_any(&[DW_AT_name]) => {
            entry.reference(DW_AT_import)
        }
        _ => Some(entry),
    };
    // nvcc qualifies the names of local enumerations. An enumerator that it qualifies further is
    // scoped.
    named.and_then(Die::name).is_some_and(|own| {
        own == name
            || names::bare(&own) == name
                && own
                    .strip_suffix(name)
                    .is_some_and(|outer| outer.ends_with(")::"))
    })
}
