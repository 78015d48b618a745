//! The emulator as a [`Device`]: what the debugger asks of it, translated to the scheduler's state.

mod checks;
mod history;
mod inspect;
mod warps;
mod watchpoints;

use crate::execute::{Block, LanePath, PathTable, ResidentThread, ThreadKey, WarpContext};
use crate::history::{DebuggerEdit, EditTarget};
use crate::memory::{GlobalView, generic_address, space_of_page};
use crate::program::{FunctionId, Program};
use crate::schedule::{MotionRequest, RunMode, SchedulerState, settle};
use crate::{Emulator, chip};
use parking_lot::MutexGuard;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use target::{
    Address, Bytes, Chip, Device, DeviceEvent, Dim3, Error, Grid, GridId, LaneId, Motion,
    Predicate, Register, Result, Space, Warp, WarpId,
};
use warps::{WarpIndex, assign_warp_ids, describe, find_lane, find_warp, thread_of};

/// The debugger's handle on an emulator.
pub struct EmulatedDevice {
    emulator: Emulator,
    /// What the user should be told about the last reverse execution.
    warning: Option<String>,
    /// The index of the frame whose caller was last looked up, in whichever warp.
    last_callee: AtomicU32,
}

fn failed<T>(message: impl Into<String>) -> Result<T> {
    Err(Error::Failed(message.into()))
}

fn is_global(address: Address) -> bool {
    match address.space {
        Space::Generic => space_of_page((address.offset >> 32) as u32) == Space::Global,
        space => matches!(space, Space::Global | Space::Constant),
    }
}

fn find_instruction(
    state: &SchedulerState,
    address: u64,
) -> Option<(&Program, (FunctionId, ptx::InstructionIndex))> {
    state
        .programs
        .iter()
        .find_map(|program| Some((&**program, program.instruction_at(address)?)))
}

impl EmulatedDevice {
    pub fn attach(emulator: Emulator, waker: Waker) -> Self {
        emulator.scheduler.lock().attach(waker);
        Self {
            emulator,
            warning: None,
            last_callee: AtomicU32::new(0),
        }
    }

    /// Locks the scheduler's state and gives every warp an id. Fails if something may move.
    fn lock_suspended(&self) -> Result<MutexGuard<'_, SchedulerState>> {
        let mut state = self.emulator.scheduler.lock();
        if state.is_busy() || state.mode == RunMode::Running && !state.grids.is_empty() {
            return failed("The device is running. Interrupt the program first.");
        }
        assign_warp_ids(&mut state);
        Ok(state)
    }

    /// Calls `visit` with the context, the lane and the pc of a thread's frame, `depth` calls out
    /// from its innermost.
    fn in_frame<T>(
        &self,
        lane: LaneId,
        depth: usize,
        visit: impl FnOnce(&mut WarpContext, usize, ptx::InstructionIndex) -> Result<T>,
    ) -> Result<T> {
        let mut state = self.lock_suspended()?;
        let WarpIndex { grid, block, warp } = find_lane(&state, lane)?;
        let grid = &mut state.grids[grid];
        let mut global = GlobalView::new(&self.emulator.resources.memory);
        let (warp, mut env) = grid.resident[block].open(&grid.launch, &mut global, warp, 0);
        let path = warp.paths.of_lane(lane.lane.into());
        let found = path.and_then(|path| self.frame_in_stack(&warp.paths, path, lane.lane, depth));
        let Some((frame, pc)) = found else {
            return failed(format!("The thread has no frame at depth {depth}."));
        };
        visit(&mut warp.context(&mut env, frame), lane.lane.into(), pc)
    }

    /// The frame `depth` calls out from a lane's innermost, and its pc. A backtrace asks for one
    /// after another, so the walk starts where the last one ended if that is on the way.
    fn frame_in_stack(
        &self,
        paths: &PathTable,
        path: LanePath,
        lane: u8,
        depth: usize,
    ) -> Option<(u32, ptx::InstructionIndex)> {
        if depth == 0 {
            return Some((path.frame, path.pc));
        }
        let frame_at = |index: u32| paths.frame(index);
        let wanted = frame_at(path.frame)
            .depth
            .checked_sub(depth.try_into().ok()?)
            .filter(|&wanted| wanted > 0)?;
        let last = self.last_callee.load(Relaxed);
        let is_on_the_way = paths
            .frames
            .get(last as usize)
            .is_some_and(|it| it.lanes >> lane & 1 != 0 && it.depth > wanted);
        let mut callee = if is_on_the_way { last } else { path.frame };
        while frame_at(callee).depth > wanted + 1 {
            callee = frame_at(callee).caller;
        }
        self.last_callee.store(callee, Relaxed);
        Some((frame_at(callee).caller, frame_at(callee).call_pc))
    }

    /// Writes to something of a thread's, and logs the write so that a replay repeats it.
    fn edit(
        &self,
        lane: LaneId,
        data: &[u8],
        target: impl FnOnce(ThreadKey) -> EditTarget,
    ) -> Result<()> {
        let mut state = self.lock_suspended()?;
        let (grid, thread) = thread_of(&state, lane)?;
        let grid = &mut state.grids[grid];
        let edit = DebuggerEdit {
            target: target(thread),
            data: data.into(),
        };
        edit.apply(
            &grid.launch,
            &mut GlobalView::new(&self.emulator.resources.memory),
            &mut grid.resident,
        )?;
        grid.note_edit();
        if let Some(history) = &grid.launch.history {
            history.note_edit(edit);
        }
        Ok(())
    }
}

impl Drop for EmulatedDevice {
    fn drop(&mut self) {
        self.emulator.shut_down();
    }
}

impl Device for EmulatedDevice {
    fn chips(&self) -> Result<Vec<Chip>> {
        Ok(vec![Chip {
            name: chip::NAME.into(),
            description: "PTX on the CPU".into(),
            pci_id: "00:00.0".into(),
            architecture: chip::ARCHITECTURE,
            sms: chip::SMS,
            warps_per_sm: chip::WARPS_PER_SM,
            registers_per_lane: 0,
        }])
    }

    fn next_event(&mut self) -> Result<Option<DeviceEvent>> {
        Ok(self.emulator.scheduler.change(SchedulerState::next_event))
    }

    fn suspend(&mut self) -> Result<()> {
        // A launch that was caught between two blocks should have a thread to show.
        for grid in &mut self.emulator.scheduler.suspend().grids {
            grid.make_resident(1);
        }
        Ok(())
    }

    fn resume(&mut self) -> Result<()> {
        // A stop that the debugger has yet to hear of must not be lost.
        if self.emulator.scheduler.lock().is_known_to_be_suspended() {
            drop(self.emulator.scheduler.suspend());
            self.emulator.scheduler.change(SchedulerState::resume);
        }
        Ok(())
    }

    fn advance(&mut self, lane: LaneId, motion: Motion) -> Result<()> {
        let WarpIndex { grid, block, warp } = find_lane(&*self.lock_suspended()?, lane)?;
        self.emulator.scheduler.change(|state| {
            let Some(grid) = state
                .grids
                .get_mut(grid)
                .filter(|grid| grid.failure.is_none())
            else {
                return failed(
                    "The kernel has had an exception and cannot go on. Continuing ends it.",
                );
            };
            grid.stopped_at_launch = false;
            grid.launch.observation.lock().watchpoints.clear_hits();
            grid.motion = Some(MotionRequest {
                thread: ResidentThread {
                    block,
                    warp,
                    lane: lane.lane.into(),
                },
                motion,
            });
            Ok(())
        })
    }

    fn set_breakpoint(&mut self, address: u64, condition: Option<Predicate>) -> Result<()> {
        let state = self.emulator.scheduler.lock();
        match find_instruction(&state, address) {
            Some((program, (function, at))) => program.set_breakpoint(function, at, condition),
            // A module that has come and gone before the debugger heard of it needs none.
            None if self.emulator.resources.was_code(address)
                && !state.programs.iter().any(|p| p.spans(address)) => {}
            None => return failed(format!("No device instruction is at {address:#x}.")),
        }
        Ok(())
    }

    fn remove_breakpoint(&mut self, address: u64) -> Result<()> {
        if let Some((program, (function, at))) =
            find_instruction(&self.emulator.scheduler.lock(), address)
        {
            program.remove_breakpoint(function, at);
        }
        Ok(())
    }

    fn set_break_on_launch(&mut self, enabled: bool) -> Result<()> {
        self.emulator.scheduler.lock().breaks_on_launch = enabled;
        Ok(())
    }

    fn running_launch(&self) -> Option<Grid> {
        self.grids().ok()?.into_iter().next()
    }

    fn grids(&self) -> Result<Vec<Grid>> {
        let state = self.emulator.scheduler.lock();
        let is_unfinished = |grid: &&crate::schedule::ScheduledGrid| {
            !grid.resident.is_empty()
                || grid.runners > 0
                || grid.failure.is_none() && grid.launch.has_pending_blocks()
        };
        let grids = state.grids.iter().filter(is_unfinished).map(|grid| Grid {
            device: grid.launch.resources.ordinal,
            id: grid.launch.id,
            entry: grid
                .launch
                .program()
                .address_of(grid.launch.kernel.function, 0),
            grid_dim: grid.launch.grid,
            block_dim: grid.launch.block,
            first_pending_block: Some(grid.launch.first_pending_block()),
            stopped_at_launch: grid.stopped_at_launch,
        });
        Ok(grids.collect())
    }

    fn origin(&self, launch: target::LaunchId) -> Option<target::Origin> {
        Some(
            self.emulator
                .scheduler
                .lock()
                .grid(launch.grid)?
                .launch
                .origin,
        )
    }

    fn warps(&self) -> Result<Vec<Warp>> {
        let mut warps = Vec::new();
        for grid in &self.lock_suspended()?.grids {
            let mut blocks: Vec<_> = grid.resident.iter().collect();
            blocks.sort_by_key(|block| block.position.index);
            for block in blocks {
                warps.extend(
                    block
                        .warps
                        .iter()
                        .filter_map(|warp| describe(&grid.launch, block, warp)),
                );
            }
        }
        Ok(warps)
    }

    fn warp(&self, id: WarpId) -> Result<Option<Warp>> {
        let state = self.lock_suspended()?;
        Ok(find_warp(&state, id).and_then(|index| {
            let (launch, block, warp) = index.resolve(&state);
            describe(launch, block, warp)
        }))
    }

    fn start_block(&mut self, grid: GridId, block: Dim3) -> Result<()> {
        let mut state = self.lock_suspended()?;
        let Some(grid) = state.grid(grid) else {
            return failed(format!("Grid {grid} is not running."));
        };
        let launch = grid.launch.clone();
        if !launch.grid.contains(block) {
            return failed(format!(
                "Block {block} is outside the grid, whose size is {}.",
                launch.grid
            ));
        }
        let index = launch.grid.index_of(block);
        if grid
            .resident
            .iter()
            .any(|resident| resident.position.index == index)
        {
            return Ok(());
        }
        if index < launch.first_pending_block() || grid.started_early.contains(&index) {
            return failed(format!("Block {block} has already finished."));
        }
        let Some(started) = Block::new(&launch, index) else {
            return failed("There is no memory for another block.");
        };
        grid.started_early.push(index);
        let mut blocks = Vec::from(std::mem::take(&mut grid.resident));
        let first = blocks.len();
        blocks.push(started);
        if blocks
            .iter()
            .flat_map(|block| &block.warps)
            .any(|warp| warp.hit != 0)
        {
            launch.interrupt.store(false, Relaxed);
            settle(&launch, &mut launch.global_view(), &mut blocks, first);
        }
        for block in blocks {
            grid.put_back(block, false);
        }
        state.post_findings(&launch, false);
        Ok(())
    }

    fn call_stack(&self, lane: LaneId) -> Result<Vec<u64>> {
        let state = self.lock_suspended()?;
        let (launch, _, warp) = find_lane(&state, lane)?.resolve(&state);
        let frames = warp
            .paths
            .of_lane(lane.lane.into())
            .into_iter()
            .flat_map(|path| warp.paths.stack(path));
        Ok(frames
            .enumerate()
            .map(|(depth, (frame, pc))| warp.address_at(launch, frame, pc + u32::from(depth > 0)))
            .collect())
    }

    fn read_register(&self, lane: LaneId, depth: usize, register: Register) -> Result<Bytes> {
        self.in_frame(lane, depth, |context, lane, pc| {
            context.read_register(lane, pc, register)
        })
    }

    fn write_register(
        &mut self,
        lane: LaneId,
        depth: usize,
        register: Register,
        data: &[u8],
    ) -> Result<()> {
        self.edit(lane, data, |thread| EditTarget::Register {
            thread,
            depth,
            register,
        })
    }

    fn read_memory(&self, lane: Option<LaneId>, address: Address, size: usize) -> Result<Bytes> {
        if size == 0 {
            Ok(Bytes::default())
        } else if is_global(address) {
            self.emulator
                .resources
                .memory
                .region_holding(address.offset, size as u64)?
                .inspect(address.offset, size)
        } else {
            let lane = lane
                .filter(|_| address.space != Space::Host)
                .ok_or(Error::Inaccessible(address.offset))?;
            self.in_frame(lane, 0, |context, lane, _| {
                context.memory.inspect(lane, address, size)
            })
        }
    }

    fn write_memory(&mut self, lane: Option<LaneId>, address: Address, data: &[u8]) -> Result<()> {
        if !is_global(address) {
            let lane = lane
                .filter(|_| address.space != Space::Host)
                .ok_or(Error::Inaccessible(address.offset))?;
            return self.edit(lane, data, |thread| EditTarget::Memory(thread, address));
        }
        let memory = &self.emulator.resources.memory;
        let region = memory.region_holding(address.offset, data.len() as u64)?;
        for grid in &mut self.emulator.scheduler.lock().grids {
            grid.note_edit();
            let Some(history) = &grid.launch.history else {
                continue;
            };
            let edit = DebuggerEdit {
                target: EditTarget::Global(address.offset),
                data: data.into(),
            };
            edit.apply(&grid.launch, &mut GlobalView::new(memory), [])?;
            history.note_edit(edit);
        }
        memory.note_outside_write();
        region.write(address.offset, data)
    }

    fn watchpoints(&mut self) -> Option<&mut dyn target::DeviceWatchpoints> {
        Some(self)
    }

    fn checks(&mut self) -> Option<&mut dyn target::DeviceChecks> {
        Some(self)
    }

    fn history(&mut self) -> Option<&mut dyn target::DeviceHistory> {
        Some(self)
    }

    fn generic_address(&self, _lane: LaneId, address: Address) -> Result<u64> {
        Ok(generic_address(address.space, address.offset))
    }

    fn return_value(&self, lane: LaneId, size: usize) -> Result<Bytes> {
        let state = self.lock_suspended()?;
        let (launch, _, warp) = find_lane(&state, lane)?.resolve(&state);
        match warp.return_value(launch, lane.lane.into()) {
            Some(value) => Ok(value.slice(0..size)),
            None => failed("The thread has not just returned from a call."),
        }
    }
}
