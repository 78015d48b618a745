//! The warps and grids that are on the device, and why they stand where they do.

use super::ApiDevice;
use crate::api::{GridInfo, WarpState};
use crate::failed;
use sass::exception::{
    ActiveLanes, Evidence, RawException, add_driver_text, diagnose, exited_warp,
};
use sass::{Instruction, barrier_before};
use std::collections::{BTreeSet, HashMap};
use target::{
    Address, Error, Exception, ExceptionKind, Grid, LaneId, LaneMask, LaneWords, LaunchId,
    Predicate, Register, Result, Space, Warp, WarpId, WarpReader, lanes_of,
};

impl ApiDevice {
    pub(super) fn grid_info(&self, launch: LaunchId) -> Result<GridInfo> {
        if let Some(&info) = self.grids.borrow().get(&launch) {
            return Ok(info);
        }
        let info = self.api.grid_info(launch)?;
        self.grids.borrow_mut().insert(launch, info);
        Ok(info)
    }

    pub(super) fn state_of(&self, id: WarpId) -> Result<Option<WarpState>> {
        self.require_suspended()?;
        Ok(self.warp_table.borrow_mut().one(&self.api, id)?)
    }

    pub(super) fn live_state(&self, lane: LaneId) -> Result<WarpState> {
        let is_live = |state: &WarpState| {
            state
                .live_lanes
                .checked_shr(lane.lane.into())
                .is_some_and(|bits| bits & 1 != 0)
        };
        self.state_of(lane.warp)?
            .filter(is_live)
            .ok_or_else(|| failed("That thread is not on the GPU any more."))
    }

    pub(super) fn all_warps(&self) -> Result<&[Warp]> {
        self.require_suspended()?;
        if let Some(warps) = self.cache.warps.get() {
            return Ok(warps);
        }
        let mut warps = Vec::new();
        let states = self.warp_table.borrow_mut().all(&self.api, &self.devices)?;
        for state in states {
            if state.fault.is_some() || !self.grid_info(state.launch())?.is_system {
                if state.active_pc() == Some(self.grid_info(state.launch())?.entry) {
                    self.breakpoints.launches.note_entry(&state);
                }
                warps.push(self.describe(&state)?);
            }
        }
        let orphaned_faults = self.warp_table.borrow().orphaned_faults();
        for (device, sm) in orphaned_faults {
            warps.push(self.exited_faulting_warp(device, sm)?);
        }
        warps.sort_by_key(|warp| {
            (
                warp.id.device,
                warp.grid,
                warp.block.z,
                warp.block.y,
                warp.block.x,
                warp.first_thread,
            )
        });
        Ok(self.cache.warps.get_or_init(|| warps))
    }

    /// A warp can exit before its last store faults. All that is left of it is its SM's exception.
    fn exited_faulting_warp(&self, device: u32, sm: u32) -> Result<Warp> {
        self.has_faulted.set(true);
        Ok(Warp {
            exception: Some(self.explain(self.api.sm_fault(device, sm)?, None)),
            ..exited_warp(device, sm)
        })
    }

    pub(super) fn first_thread(&self, state: &WarpState) -> Result<u32> {
        let (lane, thread) = state.thread;
        let number = self.grid_info(state.launch())?.block_dim.index_of(thread);
        Ok(number.saturating_sub(lane.into()) as u32)
    }

    pub(super) fn describe(&self, state: &WarpState) -> Result<Warp> {
        self.has_faulted
            .set(self.has_faulted.get() || state.fault.is_some());
        let active_lanes = state.active_lanes & state.live_lanes;
        if state.is_broken
            && !self.has_stepped
            && !state
                .active_pc()
                .is_some_and(|pc| self.breakpoints.is_planted(pc))
        {
            self.note_program_trap(state);
        }
        let program_trap = self.program_traps.of(state.id);
        let fatal_trap = program_trap
            .filter(|&trap| self.program_traps.is_fatal(trap))
            .map(|trap| Exception {
                kind: ExceptionKind::Trap,
                lanes: trap.lanes,
                pc: Some(trap.address),
                address: None,
                detail: None,
                function: None,
            });
        let brkpt_lanes = program_trap
            .filter(|_| fatal_trap.is_none())
            .map_or(0, |trap| trap.lanes);
        // The hardware shows a waiting warp after its barrier, where a step also leaves those that
        // have passed it.
        let barrier = || {
            barrier_before(state.active_pc()?, |address| {
                self.modules.instruction(address)
            })
        };
        let is_waiting = !state.is_broken && !self.has_stepped && barrier().is_some();
        Ok(Warp {
            id: state.id,
            grid: state.grid,
            block: state.block,
            first_thread: self.first_thread(state)?,
            live_lanes: state.live_lanes,
            active_lanes,
            hit_lanes: self.hit_lanes(state).unwrap_or(brkpt_lanes),
            waiting_lanes: if is_waiting { active_lanes } else { 0 },
            pcs: state.pcs,
            exception: state
                .fault
                .map(|fault| self.explain(fault, Some(state)))
                .or(fatal_trap),
        })
    }

    fn explain(&self, fault: RawException, warp: Option<&WarpState>) -> Exception {
        let active = warp.map(|warp| ActiveLanes {
            warp: warp.id,
            lanes: warp.active_lanes & warp.live_lanes,
            pc: warp.active_pc().unwrap_or(0),
        });
        let mut exception = diagnose(fault, active, self);
        let lane = active.and_then(|active| {
            Some(LaneId {
                warp: active.warp,
                lane: lanes_of(active.lanes).next()?,
            })
        });
        if let Some(Ok(text)) = lane.map(|lane| self.api.exception_text(lane)) {
            add_driver_text(&mut exception, &text);
        }
        exception
    }

    /// The lanes in which the condition of the warp's breakpoint may hold. `None` unless the warp
    /// stands on one.
    pub(super) fn hit_lanes(&self, state: &WarpState) -> Option<LaneMask> {
        self.breakpoints.hit_lanes(state, |condition, lanes| {
            self.evaluate(state.id, lanes, condition)
        })
    }

    pub(super) fn evaluate(
        &self,
        warp: WarpId,
        lanes: LaneMask,
        condition: &Predicate,
    ) -> LaneMask {
        condition.candidates(
            &mut ConditionReader {
                session: self,
                warp,
                loads: HashMap::new(),
            },
            lanes,
        )
    }

    pub(super) fn resident_grids(&self) -> Result<Vec<Grid>> {
        let live = self.all_warps()?.iter().filter(|warp| warp.live_lanes != 0);
        let launches: BTreeSet<_> = live.map(Warp::launch).collect();
        let describe = |launch @ LaunchId { device, grid: id }| {
            let GridInfo {
                entry,
                grid_dim,
                block_dim,
                ..
            } = self.grid_info(launch)?;
            let stopped_at_launch = self.breakpoints.launches.has_caught(launch);
            Ok(Grid {
                device,
                id,
                entry,
                grid_dim,
                block_dim,
                first_pending_block: None,
                stopped_at_launch,
            })
        };
        launches.into_iter().map(describe).collect()
    }
}

impl Evidence for ApiDevice {
    fn instruction(&self, pc: u64) -> Option<Instruction> {
        self.modules.instruction(pc)
    }

    fn register(&self, lane: LaneId, register: Register) -> Option<u32> {
        self.register_word(lane, register).ok()?
    }

    fn is_mapped(&self, lane: LaneId, address: Address, size: usize) -> bool {
        !matches!(
            self.load(Some(lane), address, size),
            Err(Error::Inaccessible(_) | Error::InSystemMemory(_))
        )
    }
}

/// Gives a breakpoint's condition the registers and memory of one warp.
struct ConditionReader<'a> {
    session: &'a ApiDevice,
    warp: WarpId,
    /// Each call into the driver takes 20 µs, and lanes often load the same word.
    loads: HashMap<(Address, u8), Option<u64>>,
}

impl WarpReader for ConditionReader<'_> {
    fn register(&mut self, register: Register, lanes: LaneMask) -> LaneWords {
        let read = |lane| {
            self.session
                .register_word(
                    LaneId {
                        warp: self.warp,
                        lane,
                    },
                    register,
                )
                .ok()
                .flatten()
        };
        LaneWords::from_fn(lanes, |lane| read(lane).map(u64::from))
    }

    fn load(&mut self, lane: u8, space: Space, address: u64, size: u8) -> Option<u64> {
        let lane = LaneId {
            warp: self.warp,
            lane,
        };
        let address = Address::new(space, address);
        let read = || {
            target::Bytes::known(self.session.load(Some(lane), address, size.into()).ok()?)
                .to_u64()
                .ok()
        };
        match space {
            Space::Local | Space::Generic => read(),
            _ => *self.loads.entry((address, size)).or_insert_with(read),
        }
    }
}
