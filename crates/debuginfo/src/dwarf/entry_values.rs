//! Which of its caller's recorded arguments a parameter is, for `parameter@entry`.

use super::{Die, Dwarf};
use crate::bytes::SharedBytes;
use crate::{CallParameter, Declaration, Location};
use gimli::AttributeValue;
use gimli::constants::*;
use target::{HostRegisters, Register};

impl Dwarf {
    /// How to find the value that a parameter of the host function at `entry` was called with.
    /// Callers record only what they pass in registers, and the parameters that GCC has removed.
    pub(super) fn entry_value(&self, parameter: Declaration, entry: u64) -> Option<Location> {
        let die = self.die(parameter.entry).filter(|_| !self.is_device)?;
        let is_exact = die.is_produced_by("GNU") && die.is_optimized();
        if !is_exact && !are_as_passed(die.enclosing_function()?, entry) {
            return None;
        }
        let removed = || Location::entry_value(CallParameter::Removed(die.parameter_id()));
        let passed = die.first_location(entry).and_then(in_registers_at_entry);
        Some(passed.unwrap_or_else(removed))
    }
}

/// Whether a function's parameters start in the registers of the calling convention, in its order.
/// After `a = b` with no instruction before it, clang says only that `a` is in `b`'s register.
fn are_as_passed(function: Die, entry: u64) -> bool {
    let mut registers = Vec::new();
    for parameter in function.parameters() {
        let parts = match parameter.first_location(entry) {
            Some(Location::Pieces(pieces)) => pieces.into_iter().map(|(part, _)| part).collect(),
            Some(whole) => vec![whole],
            None => return false,
        };
        for part in parts {
            match part {
                Location::Register(Register::Host(number)) => registers.push(number),
                Location::Memory { .. } => {}
                _ => return false,
            }
        }
    }
    let (integers, vectors): (Vec<_>, Vec<_>) =
        (registers.into_iter()).partition(|number| HostRegisters::ARGUMENTS.contains(number));
    let mut in_order = HostRegisters::ARGUMENTS.iter();
    integers.iter().all(|own| in_order.any(|next| next == own))
        && vectors.is_sorted_by(|earlier, later| earlier < later)
}

/// What the registers of a location held as the function was entered.
fn in_registers_at_entry(location: Location) -> Option<Location> {
    match location {
        Location::Register(Register::Host(number)) => {
            Some(Location::entry_value(CallParameter::Register(number)))
        }
        Location::Pieces(pieces) => {
            let at_entry = |(piece, size)| Some((in_registers_at_entry(piece)?, size));
            let pieces = pieces.into_iter().map(at_entry);
            pieces.collect::<Option<_>>().map(Location::Pieces)
        }
        _ => None,
    }
}

impl Die<'_> {
    fn first_location(self, entry: u64) -> Option<Location> {
        Some(Location::of_host_expression(&self.first_expression(entry)?))
    }

    /// The first expression that holds at `entry`. Its range is empty if the source changes the
    /// parameter before any instruction has run, and gimli passes over such a range.
    fn first_expression(self, entry: u64) -> Option<SharedBytes> {
        use gimli::RawLocListEntry::*;
        let value = self.value(DW_AT_location)?;
        if let AttributeValue::Exprloc(gimli::Expression(code)) = value {
            return Some(code);
        }
        let sections = &self.tree.sections;
        let mut list = sections.attr_locations(&self.tree.unit, value).ok()??;
        while let Some(mut raw) = list.next_raw().ok()? {
            if let AddressOrOffsetPair { end, .. }
            | OffsetPair { end, .. }
            | StartEnd { end, .. }
            | StartLength { length: end, .. }
            | StartxLength { length: end, .. } = &mut raw
            {
                *end = end.saturating_add(1);
            }
            if let Some(found) = list.convert_raw(raw).ok()?
                && found.range.begin == entry
            {
                return Some(found.data.0);
            }
        }
        None
    }
}
