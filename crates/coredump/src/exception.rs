//! What the code and registers in a core say about its exceptions and barriers.

use crate::Core;
use sass::exception::{ActiveLanes, Evidence, RawException, add_driver_text, diagnose};
use sass::{Instruction, barrier_before};
use std::ops::Range;
use target::{Address, Device, LaneId, Register, Warp};

/// No GPU maps anything below this.
const LOWEST_ADDRESS: u64 = 1 << 16;

/// What the live process shows of the addresses in a core that has no global memory.
pub struct AddressMap {
    /// Memory that the GPU can certainly access.
    pub mapped: Vec<Range<u64>>,
    /// The process's own mappings. The driver reserves every address of the GPU there.
    pub reserved: Vec<Range<u64>>,
}

impl Core {
    /// Fills in what the tables alone do not say of a warp.
    pub(crate) fn diagnosed(&self, warp: &Warp, fault: Option<RawException>) -> Warp {
        let pc = warp
            .pcs
            .get(warp.active_lanes.trailing_zeros() as usize)
            .copied();
        let active = pc.map(|pc| ActiveLanes {
            warp: warp.id,
            lanes: warp.active_lanes,
            pc,
        });
        let barrier = pc.and_then(|pc| barrier_before(pc, |address| self.instruction(address)));
        let is_waiting = warp.hit_lanes == 0 && barrier.is_some();
        let mut exception = fault.map(|fault| diagnose(fault, active, self));
        if let (Some(exception), Some(text)) = (
            &mut exception,
            self.state.fault_texts.get(&(warp.id.device, warp.id.sm)),
        ) {
            add_driver_text(exception, text);
        }
        if let Some(exception) = exception
            .as_mut()
            .filter(|_| active.is_none() && self.sections.damage().is_some())
        {
            exception.detail = Some("in a warp that the file lacks".into());
        }
        Warp {
            waiting_lanes: if is_waiting { warp.active_lanes } else { 0 },
            exception,
            ..warp.clone()
        }
    }
}

impl Evidence for Core {
    fn instruction(&self, pc: u64) -> Option<Instruction> {
        self.cubin_at(pc)?.instruction(pc)
    }

    fn register(&self, lane: LaneId, register: Register) -> Option<u32> {
        Some(self.read_register(lane, 0, register).ok()?.to_u64().ok()? as u32)
    }

    fn is_mapped(&self, lane: LaneId, address: Address, size: usize) -> bool {
        let is_global = self.through_windows(lane, address) == address;
        let is_absent = || {
            self.read(Some(lane), address, size)
                .is_ok_and(|bytes| !bytes.gaps.is_empty())
        };
        let is_reserved = |map: &AddressMap| holds(&map.reserved, address);
        (LOWEST_ADDRESS..self.state.address_limit).contains(&address.offset)
            && !(self.state.has_global_memory && is_global && is_absent())
            && (!is_global || self.address_map.as_ref().is_none_or(is_reserved))
    }

    fn is_surely_mapped(&self, lane: LaneId, address: Address, size: usize) -> bool {
        let is_global = self.through_windows(lane, address) == address;
        match &self.address_map {
            _ if self.state.has_global_memory || !is_global => self.is_mapped(lane, address, size),
            map => map.as_ref().is_some_and(|map| holds(&map.mapped, address)),
        }
    }
}

fn holds(ranges: &[Range<u64>], address: Address) -> bool {
    ranges.iter().any(|range| range.contains(&address.offset))
}
