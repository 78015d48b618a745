//! From entries to [`Variable`]s.

use super::index::NameKind;
use super::scopes::is_variable;
use super::{Die, DieId, Dwarf, MAX_REFERENCE_CHAIN};
use crate::bytes::SharedBytes;
use crate::expression::{self, ExpressionContext, Machine, OPTIMIZED_OUT, UnitEntries};
use crate::names::NameQuery;
use crate::types::Bound;
use crate::{Declaration, Line, Location, ParameterId, Type, Variable};
use gimli::constants::*;
use gimli::{AttributeValue, UnitOffset, ValueType};
use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;
use target::{Missing, Space};

/// An entry of a location list: the expression that holds for a range of addresses.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ListEntry {
    pub range: Range<u64>,
    pub expression: SharedBytes,
}

impl ListEntry {
    pub fn at(list: &[Self], pc: Option<u64>) -> Option<&Self> {
        list.iter()
            .find(|entry| pc.is_some_and(|pc| entry.range.contains(&pc)))
    }
}

/// Where one variable of a function is, over all of that function.
pub struct VariableLocations {
    pub variable: DieId,
    /// The inlined call that it is a parameter of.
    pub parameter_of: Option<DieId>,
    /// A location that never changes is one entry.
    pub entries: Vec<ListEntry>,
}

impl Die<'_> {
    /// Its location as a list. One that never changes is an entry from `start` on.
    fn location_entries(self, start: u64) -> Option<Vec<ListEntry>> {
        let (origin, location) = self
            .origins()
            .find_map(|it| Some((it, it.value(DW_AT_location)?)))?;
        Some(match location {
            AttributeValue::Exprloc(gimli::Expression(expression))
            | AttributeValue::Block(expression) => {
                vec![ListEntry {
                    range: start..u64::MAX,
                    expression,
                }]
            }
            list => origin.location_list(list),
        })
    }

    fn is_bool(self) -> bool {
        self.type_entry()
            .and_then(|ty| ty.underlying().number(DW_AT_encoding))
            == Some(DW_ATE_boolean.0.into())
    }

    /// The list that the value of one of its attributes refers to, up to any damage.
    pub(super) fn location_list(self, value: AttributeValue<SharedBytes>) -> Vec<ListEntry> {
        let mut entries = self
            .tree
            .sections
            .attr_locations(&self.tree.unit, value)
            .ok()
            .flatten();
        let list = std::iter::from_fn(|| entries.as_mut()?.next().ok()?);
        list.map(|entry| ListEntry {
            range: entry.range.begin..entry.range.end,
            expression: entry.data.0,
        })
        .collect()
    }
}

impl UnitEntries for Die<'_> {
    fn base_type(&self, offset: UnitOffset) -> Option<ValueType> {
        let ty = self.dwarf.die_at(self.id.unit, offset)?;
        let encoding = DwAte(ty.number(DW_AT_encoding)?.try_into().ok()?);
        let encoding = match encoding {
            DW_ATE_signed_char => DW_ATE_signed,
            DW_ATE_unsigned_char | DW_ATE_boolean => DW_ATE_unsigned,
            other => other,
        };
        let size = ty.number(DW_AT_byte_size)?;
        // clang gives an odd width only in the name, as in `DW_ATE_signed_1`.
        let name = ty.name().filter(|name| name.starts_with("DW_ATE_"));
        let bits = name.and_then(|name| name.rsplit('_').next()?.parse::<u64>().ok());
        let is_whole = bits.is_none_or(|bits| bits == size.saturating_mul(8));
        ValueType::from_encoding(encoding, size).filter(|_| is_whole)
    }

    fn parameter(&self, offset: UnitOffset) -> Option<ParameterId> {
        Some(self.dwarf.die_at(self.id.unit, offset)?.parameter_id())
    }
}

/// The place in the code from which variables are seen.
pub trait VariableSite {
    /// `None` outside any function.
    fn pc(&self) -> Option<u64>;

    /// The machine for a variable that the debug information puts in `space`.
    fn machine(&self, space: Option<Space>) -> Box<dyn Machine + '_>;

    /// The location that a list gives here.
    fn select(&self, list: &[ListEntry], decode: &dyn Fn(&[u8]) -> Location) -> Location {
        ListEntry::at(list, self.pc()).map_or(OPTIMIZED_OUT, |entry| decode(&entry.expression))
    }

    /// Where a `bool` is that has not yet been put where its list says.
    fn unstored_bool(&self, _list: &[ListEntry]) -> Option<Location> {
        None
    }

    /// Whether the code has yet to come to a declaration, where that can be told from the order of
    /// the lines.
    fn precedes(&self, _declaration: &Line) -> bool {
        false
    }

    /// Where the symbol table puts a variable that the debug information only declares.
    fn symbol(&self, _name: &str) -> Option<Location> {
        None
    }
}

struct VariableReader<'a> {
    dwarf: &'a Arc<Dwarf>,
    site: &'a dyn VariableSite,
    frame_base: Option<Location>,
    /// How many implicit pointers have led to the entry that is being read.
    indirections: Cell<usize>,
}

/// Implicit pointers may form a cycle, so only this many in a row are followed.
const MAX_INDIRECTIONS: usize = 4;

impl Dwarf {
    /// The parameters and then the locals of the `scope`th function at the site, counted from the
    /// innermost.
    pub fn variables_at(self: &Arc<Self>, site: &dyn VariableSite, scope: usize) -> Vec<Variable> {
        let blocks = site.pc().map(|pc| self.blocks_at(pc)).unwrap_or_default();
        let own_blocks = blocks
            .split_inclusive(|block| block.is_function())
            .nth(scope);
        let Some((own_blocks @ [.., function], body)) = own_blocks.zip(blocks.last()) else {
            return Vec::new();
        };
        let reader = VariableReader::in_body(self, site, *body);
        let parameters = with_optimized_away(*function, |function| function.parameters().collect());
        let locals = own_blocks.iter().flat_map(|&block| locals_of(block));
        parameters
            .into_iter()
            .chain(locals)
            .filter_map(|die| Some(reader.variable(die, die.name()?)))
            .collect()
    }

    /// The variables of the function at the site, and of all its blocks and inlined calls, that are
    /// in memory.
    pub fn variables_in_memory(self: &Arc<Self>, site: &dyn VariableSite) -> Vec<Variable> {
        let Some(body) = site.pc().and_then(|pc| self.body_at(pc)) else {
            return Vec::new();
        };
        let reader = VariableReader::in_body(self, site, body);
        let variables = body.descendants().filter(|&die| is_variable(die));
        let in_memory =
            variables.filter(|&die| matches!(reader.location_of(die), Location::Memory { .. }));
        in_memory
            .filter_map(|die| Some(reader.variable(die, die.name()?)))
            .collect()
    }

    /// The location lists of the variables of the function at `address`, and of all its blocks and
    /// inlined calls.
    pub fn listings(&self, address: u64) -> Vec<VariableLocations> {
        let Some(body) = self.body_at(address) else {
            return Vec::new();
        };
        let start = body.ranges().first().map_or(address, |range| range.start);
        let listing = |die: Die| {
            let entries = die.location_entries(start)?;
            let call = die.parent().filter(|it| {
                it.tag() == DW_TAG_inlined_subroutine && die.tag() == DW_TAG_formal_parameter
            });
            Some(VariableLocations {
                variable: die.id,
                parameter_of: call.map(|call| call.id),
                entries,
            })
        };
        let variables = body.descendants().filter(|&die| is_variable(die));
        variables.filter_map(listing).collect()
    }

    /// The location or the value that an attribute of `entry` gives in the function `body`.
    pub(super) fn location_in(
        self: &Arc<Self>,
        body: Die,
        site: &dyn VariableSite,
        entry: Die,
        name: DwAt,
        is_value: bool,
    ) -> Option<Location> {
        VariableReader::in_body(self, site, body).location(entry, name, is_value)
    }

    /// What an entry describes, as far as that needs no frame.
    pub(super) fn variable_from(
        self: &Arc<Self>,
        die: Die,
        site: &dyn VariableSite,
    ) -> Option<Variable> {
        let variable = VariableReader::new(self, site).variable(die, die.name()?);
        Some(Variable {
            is_parameter: false,
            ..variable
        })
    }

    pub fn global(
        self: &Arc<Self>,
        query: &NameQuery,
        near: Option<u64>,
        site: &dyn VariableSite,
    ) -> Option<Variable> {
        let reader = VariableReader::new(self, site);
        let mut fallback = None;
        for die in self.visible(query, NameKind::Variable, near) {
            let mut variable = reader.variable(die, die.full_name()?);
            if !matches!(variable.location, Location::Missing(_)) {
                return Some(variable);
            }
            let symbol = || site.symbol(&die.linkage_name().or_else(|| die.name())?);
            if !die.origins().any(|origin| origin.flag(DW_AT_external)) {
                // Another unit's variable of this name is not the one that is meant.
                if near.and_then(|near| self.unit_at(near)) == Some(die.id.unit) {
                    return Some(variable);
                }
            } else if let Some(location) = symbol() {
                variable.location = location;
            } else if die.flag(DW_AT_declaration) {
                continue;
            }
            fallback.get_or_insert(variable);
        }
        fallback
    }
}

/// The variables that one block declares.
pub(super) fn locals_of(block: Die) -> Vec<Die> {
    with_optimized_away(block, locals)
}

fn locals(block: Die) -> Vec<Die> {
    let mut found = Vec::new();
    let mut blocks = vec![block];
    while let Some(block) = blocks.pop() {
        // In an abstract function no block has addresses, so there that does not mark a mere
        // grouping.
        let is_concrete = !block.ranges().is_empty();
        blocks.extend(
            block
                .children()
                .filter(|child| is_concrete && child.is_grouping()),
        );
        found.extend(
            block
                .children_tagged(DW_TAG_variable)
                .filter(|die| !die.flag(DW_AT_declaration)),
        );
    }
    // Compilers keep the bounds of arrays in variables of their own.
    found.retain(|die| {
        !die.flag(DW_AT_artificial)
            || !die
                .name()
                .is_some_and(|name| name.starts_with("__vla_expr"))
    });
    found
}

/// The entries that `list` finds in a block, together with those that only its abstract origin has,
/// in the origin's order.
fn with_optimized_away<'a>(block: Die<'a>, list: impl Fn(Die<'a>) -> Vec<Die<'a>>) -> Vec<Die<'a>> {
    let mut concrete = list(block);
    let mut all = block
        .reference(DW_AT_abstract_origin)
        .map(list)
        .unwrap_or_default();
    for die in &mut all {
        let copy = concrete
            .iter()
            .position(|copy| copy.origins().any(|origin| origin.id == die.id));
        *die = copy.map_or(*die, |copy| concrete.remove(copy));
    }
    all.append(&mut concrete);
    all
}

impl<'a> VariableReader<'a> {
    fn new(dwarf: &'a Arc<Dwarf>, site: &'a dyn VariableSite) -> Self {
        Self {
            dwarf,
            site,
            frame_base: None,
            indirections: Cell::new(0),
        }
    }

    /// A reader with the frame base of the function `body`.
    fn in_body(dwarf: &'a Arc<Dwarf>, site: &'a dyn VariableSite, body: Die) -> Self {
        let mut reader = Self::new(dwarf, site);
        reader.frame_base = reader.location(body, DW_AT_frame_base, false);
        reader
    }

    fn variable(&self, die: Die, name: String) -> Variable {
        let ty = match (die.tag(), die.parent(), die.type_entry()) {
            (DW_TAG_enumerator, Some(enumeration), _) => self.dwarf.type_from(enumeration.id),
            (_, _, Some(entry))
                if let Some(ty) = self.variable_length(entry, MAX_REFERENCE_CHAIN) =>
            {
                ty
            }
            _ => self.dwarf.type_of(die),
        };
        let is_parameter = die.tag() == DW_TAG_formal_parameter;
        let unstored = || self.site.unstored_bool(&die.location_entries(0)?);
        let unstored = (self.dwarf.is_device && die.is_bool())
            .then(unstored)
            .flatten();
        let mut location = unstored.unwrap_or_else(|| self.location_of(die));
        // Before its declaration, a variable's register has another variable's value, or its own
        // from the last round of a loop.
        let is_early = || {
            die.line(DW_AT_decl_file, DW_AT_decl_line)
                .is_some_and(|line| self.site.precedes(&line))
        };
        if self.dwarf.is_device
            && !is_parameter
            && !matches!(location, Location::Memory { .. } | Location::Constant(_))
            && is_early()
        {
            location = Location::Missing(Missing::NotYetAssigned);
        }
        let line = die
            .origins()
            .find_map(|die| die.number(DW_AT_decl_line)?.try_into().ok());
        let declaration = Some(Declaration {
            entry: die.id,
            line,
        });
        Variable {
            name,
            ty,
            location,
            is_parameter,
            is_on_device: self.dwarf.is_device,
            declaration,
        }
    }

    fn location_of(&self, die: Die) -> Location {
        let found = die.origins().find_map(|die| {
            self.location(die, DW_AT_location, false)
                .or_else(|| constant(die))
        });
        found.unwrap_or(OPTIMIZED_OUT)
    }

    /// The location and the size of what an implicit pointer of `owner` names by its offset in the
    /// section.
    fn pointee(&self, owner: Die, offset: usize) -> Option<(Location, u64)> {
        let depth = self.indirections.get();
        if depth == MAX_INDIRECTIONS || self.dwarf.is_device {
            return None;
        }
        let offset = offset.checked_sub(owner.tree.unit.header.offset().0)?;
        let target = self.dwarf.die_at(owner.id.unit, UnitOffset(offset))?;
        self.indirections.set(depth + 1);
        let location = self.location_of(target);
        self.indirections.set(depth);
        let size = match (&location, self.dwarf.type_of(target).size()) {
            // A string literal has no type.
            (Location::Constant(bytes), None) => bytes.len() as u64,
            (_, size) => size?,
        };
        Some((location, size))
    }

    /// `None` if the entry lacks the attribute.
    fn location(&self, die: Die, name: DwAt, is_value: bool) -> Option<Location> {
        let super::unit::DieTree { sections, unit, .. } = die.tree;
        let value = die.value(name)?;
        let indexed = |index| {
            sections
                .address(unit, gimli::DebugAddrIndex(usize::try_from(index).ok()?))
                .ok()
        };
        let context = ExpressionContext {
            frame_base: self.frame_base.as_ref(),
            indexed_address: Some(&indexed),
            entries: Some(&die),
            pointee: Some(&|offset| self.pointee(die, offset)),
            is_value,
        };
        let machine = self.site.machine(die.space());
        let decode = |code: &[u8]| expression::decode(code, &*machine, context);
        if let AttributeValue::Exprloc(gimli::Expression(code)) | AttributeValue::Block(code) =
            &value
        {
            return Some(decode(code));
        }
        Some(self.site.select(&die.location_list(value), &decode))
    }

    /// The type, if it is or points to an array with a bound that only a frame knows.
    fn variable_length(&self, ty: Die, depth: usize) -> Option<Type> {
        let ty = ty.underlying();
        if !matches!(ty.tag(), DW_TAG_array_type | DW_TAG_pointer_type) {
            return None;
        }
        let inner = self.variable_length(ty.type_entry()?, depth.checked_sub(1)?);
        if ty.tag() == DW_TAG_pointer_type {
            return Some(inner?.pointer());
        }
        let subranges = ty
            .children_tagged(DW_TAG_subrange_type)
            .take(crate::MAX_TYPE_DEPTH);
        let dimensions: Vec<_> = subranges
            .map(|subrange| (subrange.constant_length(), self.bound(subrange)))
            .collect();
        (inner.is_some() || dimensions.iter().any(|(_, bound)| bound.is_some())).then(|| {
            let element = inner.unwrap_or_else(|| self.dwarf.type_of(ty));
            dimensions
                .into_iter()
                .rev()
                .fold(element, |element, (count, bound)| match bound {
                    Some(bound) => element.variable_length_array(bound),
                    None => element.array(count),
                })
        })
    }

    fn bound(&self, subrange: Die) -> Option<Bound> {
        let name = [DW_AT_count, DW_AT_upper_bound]
            .into_iter()
            .find(|&name| subrange.has_any(&[name]))?;
        let (location, size) = match subrange.reference(name) {
            Some(variable) => (
                self.location_of(variable),
                self.dwarf.type_of(variable).size()?.min(8) as usize,
            ),
            None if subrange.number(name).is_some() => return None,
            None => (self.location(subrange, name, true)?, 8),
        };
        Some(Bound {
            location,
            size,
            is_last_index: name == DW_AT_upper_bound,
        })
    }
}

fn constant(die: Die) -> Option<Location> {
    let value = die.attribute(DW_AT_const_value)?.raw_value();
    Some(Location::Constant(match value {
        AttributeValue::Block(bytes) => bytes.to_vec(),
        AttributeValue::Sdata(number) => i128::from(number).to_le_bytes().into(),
        AttributeValue::Data16(number) => number.to_le_bytes().into(),
        _ if let Some(number) = value.udata_value() => u128::from(number).to_le_bytes().into(),
        _ => [
            die.tree
                .sections
                .attr_string(&die.tree.unit, value)
                .ok()?
                .bytes(),
            &[0],
        ]
        .concat(),
    }))
}
