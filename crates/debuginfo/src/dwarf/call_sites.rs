//! What optimised code records of its calls: whom each calls, with which arguments, and whether it
//! is a jump that leaves no frame.

use super::{Die, DieId, Dwarf, VariableSite};
use crate::expression::Machine;
use crate::{CallParameter, CallSite, CallTarget, Location, ParameterId};
use gimli::constants::*;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use target::Register;

/// The nodes of a unit's call sites, by their return addresses.
pub type CallSiteIndex = FxHashMap<u64, u32>;

impl Die<'_> {
    fn is_call_site(self) -> bool {
        matches!(self.tag(), DW_TAG_call_site | DW_TAG_GNU_call_site)
    }

    /// The address after the call. Of a tail call, clang gives only the jump's own address, and one
    /// more than that is inside the jump as well.
    fn return_address(self) -> Option<u64> {
        let after = self.address(DW_AT_call_return_pc);
        let after = after.or_else(|| self.address(DW_AT_low_pc));
        after.or_else(|| self.address(DW_AT_call_pc)?.checked_add(1))
    }

    /// What an expression and a call site both name a parameter by.
    pub(super) fn parameter_id(self) -> ParameterId {
        ParameterId(self.origins().last().unwrap_or(self).id)
    }
}

impl Dwarf {
    /// The call that returns to `address`. `site` is inside its instruction.
    pub fn call_returning_to(
        self: &Arc<Self>,
        address: u64,
        site: &dyn VariableSite,
    ) -> Option<CallSite> {
        let body = self.body_at(site.pc()?)?;
        let unit = body.id.unit;
        let index = self.unit(unit).call_sites.get_or_init(|| {
            let calls = self.dies(unit).filter(|die| die.is_call_site());
            let indexed = calls.filter_map(|call| Some((call.return_address()?, call.id.node)));
            indexed.collect()
        });
        let node = *index.get(&address)?;
        let call = self.die(DieId { unit, node })?;
        let value = |die: Die, names: [DwAt; 2]| {
            let mut values = names.into_iter();
            values.find_map(|name| self.location_in(body, site, die, name, true))
        };
        let argument = |entry: Die| {
            let parameter = match self.location_in(body, site, entry, DW_AT_location, false) {
                Some(Location::Register(Register::Host(number))) => CallParameter::Register(number),
                Some(_) => return None,
                None => {
                    let names = [DW_AT_call_parameter, DW_AT_abstract_origin];
                    let declared = names.into_iter().find_map(|name| entry.reference(name))?;
                    CallParameter::Removed(declared.parameter_id())
                }
            };
            let value = value(entry, [DW_AT_call_value, DW_AT_GNU_call_site_value])?;
            Some((parameter, value))
        };
        let machine = site.machine(None);
        let computed = || value(call, [DW_AT_call_target, DW_AT_GNU_call_site_target]);
        let ranges = body.ranges();
        let part = ranges.iter().find(|it| it.contains(&(address - 1)))?;
        Some(CallSite {
            code_to_check: (!body.is_produced_by("GNU"))
                .then(|| part.start.wrapping_add(machine.bias())),
            target: named_target(call, &*machine).or_else(|| computed().map(CallTarget::Computed)),
            arguments: call.children().filter_map(argument).collect(),
        })
    }

    /// The addresses after the tail calls of the function at `address`. `None` unless the compiler
    /// says that it has recorded them all.
    pub fn tail_calls(&self, address: u64) -> Option<Vec<u64>> {
        let body = self.body_at(address)?;
        let promises = [
            DW_AT_call_all_calls,
            DW_AT_call_all_tail_calls,
            DW_AT_GNU_all_call_sites,
            DW_AT_GNU_all_tail_call_sites,
        ];
        body.has_any(&promises).then_some(())?;
        let is_own_tail_call = |die: &Die| {
            die.is_call_site()
                && die.has_any(&[DW_AT_call_tail_call, DW_AT_GNU_tail_call])
                && die.enclosing_function().is_some_and(|it| it.id == body.id)
        };
        let calls = body.descendants().filter(is_own_tail_call);
        calls.map(Die::return_address).collect()
    }
}

fn named_target(call: Die, machine: &dyn Machine) -> Option<CallTarget> {
    let names = [DW_AT_call_origin, DW_AT_abstract_origin];
    let callee = names.into_iter().find_map(|name| call.reference(name))?;
    Some(match callee.ranges().first() {
        Some(code) => CallTarget::Address(code.start.wrapping_add(machine.bias())),
        None => CallTarget::Symbol(callee.linkage_name().or_else(|| callee.name())?),
    })
}
