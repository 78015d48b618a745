//! Gives warps the ids that they would have on a real chip, and finds warps by those ids.

use super::failed;
use crate::chip;
use crate::execute::ThreadKey;
use crate::execute::{Block, RunningLaunch, Warp};
use crate::schedule::SchedulerState;
use crate::vector::each_lane;
use rustc_hash::FxHashSet;
use target::{LaneId, Result, WARP_SIZE, WarpId};

/// Where a warp is in the scheduler's state. It stays valid until the device next moves.
#[derive(Clone, Copy)]
pub struct WarpIndex {
    pub grid: usize,
    pub block: usize,
    pub warp: usize,
}

impl WarpIndex {
    /// The warp, with its launch and its block.
    pub fn resolve(self, state: &SchedulerState) -> (&RunningLaunch, &Block, &Warp) {
        let grid = &state.grids[self.grid];
        let block = &grid.resident[self.block];
        (&grid.launch, block, &block.warps[self.warp])
    }

    /// The thread in one of the warp's lanes.
    pub fn thread(self, state: &SchedulerState, lane: u8) -> ThreadKey {
        let (_, block, _) = self.resolve(state);
        ThreadKey {
            block: block.position.index,
            warp: self.warp,
            lane: lane.into(),
        }
    }
}

/// Gives an id to each warp that has none: the one that it prefers if that is free. Once the chip
/// is full, ids go past its last SM.
pub fn assign_warp_ids(state: &mut SchedulerState) {
    let blocks = || state.grids.iter().flat_map(|grid| &grid.resident);
    if blocks().all(|block| block.warps.iter().all(|warp| warp.id.is_some())) {
        return;
    }
    let mut taken: FxHashSet<WarpId> = blocks()
        .flat_map(|block| &block.warps)
        .filter_map(|warp| warp.id)
        .collect();
    for grid in &mut state.grids {
        for block in grid
            .resident
            .iter_mut()
            .filter(|block| block.warps.iter().any(|warp| warp.id.is_none()))
        {
            let count = block.warps.len() as u32;
            let ids_from = |first: WarpId| {
                (first.warp..first.warp + count).map(move |warp| WarpId { warp, ..first })
            };
            let per_sm = chip::WARPS_PER_SM / count;
            let anywhere = (0..).map(|slot| WarpId {
                device: grid.launch.resources.ordinal,
                sm: slot / per_sm,
                warp: slot % per_sm * count,
            });
            let mut candidates =
                std::iter::once(grid.launch.preferred_id(block.position.index, 0)).chain(anywhere);
            let first = candidates.find(|&first| ids_from(first).all(|id| !taken.contains(&id)));
            for (warp, id) in block
                .warps
                .iter_mut()
                .zip(first.into_iter().flat_map(ids_from))
            {
                warp.id = Some(id);
                taken.insert(id);
            }
        }
    }
}

pub fn find_warp(state: &SchedulerState, id: WarpId) -> Option<WarpIndex> {
    state.grids.iter().enumerate().find_map(|(grid, launch)| {
        launch
            .resident
            .iter()
            .enumerate()
            .find_map(|(block, resident)| {
                // A block's warps have consecutive ids.
                let warp = id.warp.checked_sub(resident.warps.first()?.id?.warp)? as usize;
                (resident.warps.get(warp)?.id == Some(id)).then_some(WarpIndex {
                    grid,
                    block,
                    warp,
                })
            })
    })
}

/// The warp of a thread that is still alive.
pub fn find_lane(state: &SchedulerState, lane: LaneId) -> Result<WarpIndex> {
    let is_alive = |index: &WarpIndex| {
        let (_, _, warp) = index.resolve(state);
        let live = warp.paths.live();
        live.checked_shr(lane.lane.into())
            .is_some_and(|bits| bits & 1 != 0)
    };
    find_warp(state, lane.warp)
        .filter(is_alive)
        .map_or_else(|| failed("The thread has exited."), Ok)
}

/// The index of a live thread's grid, and the thread.
pub fn thread_of(state: &SchedulerState, lane: LaneId) -> Result<(usize, ThreadKey)> {
    let index = find_lane(state, lane)?;
    Ok((index.grid, index.thread(state, lane.lane)))
}

/// A warp as the debugger sees it. `None` once it has exited.
pub fn describe(launch: &RunningLaunch, block: &Block, warp: &Warp) -> Option<target::Warp> {
    let paths = &warp.paths;
    let at_fault = warp.exception.as_ref().and_then(|exception| {
        paths
            .list
            .iter()
            .position(|p| p.lanes & exception.lanes != 0)
    });
    let active = paths.list.get(at_fault.or(paths.active()).unwrap_or(0))?;
    let mut pcs = [0; WARP_SIZE];
    for path in &paths.list {
        for lane in each_lane(path.lanes) {
            pcs[lane] = warp.address_of(launch, path);
        }
    }
    Some(target::Warp {
        id: warp.id?,
        grid: launch.id,
        block: block.position.coordinates,
        first_thread: warp.number * WARP_SIZE as u32,
        live_lanes: paths.live(),
        active_lanes: active.lanes,
        hit_lanes: warp.hit,
        waiting_lanes: paths.lanes(|path| path.wait.is_some()),
        pcs,
        exception: warp.exception.clone(),
    })
}
