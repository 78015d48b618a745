//! A process's table of devices, and the launches and threads on them.

use super::DeviceEntry;
use super::kernel_numbers::KernelNumbers;
use crate::focus::fits;
use crate::stacks::RegisterHistory;
use crate::{Coordinates, DeviceThread, Position, Result, refusal, refuse};
use debuginfo::Image;
use std::cell::{Ref, RefCell, RefMut};
use std::collections::HashMap;
use target::{Chip, Device, Dim3, Grid, ProcessId, Warp, lanes_of};

/// A resident warp and its live threads. A warp that has exited with an exception has none.
pub type WarpThreads = (Warp, Vec<DeviceThread>);

/// The CUDA devices of one process. Each chip has one ordinal among them all, so that a
/// [`target::LaunchId`] or a [`target::LaneId`] says whose it is.
pub struct Devices {
    process: ProcessId,
    /// By ordinal.
    pub(crate) entries: Vec<DeviceEntry>,
    kernel_numbers: RefCell<KernelNumbers>,
    pub(crate) register_history: RefCell<RegisterHistory>,
    /// The SASS that has been disassembled, by address.
    pub(crate) disassembly: RefCell<HashMap<u64, String>>,
}

fn no_device() -> target::Error {
    target::Error::Failed("No CUDA devices.".into())
}

impl Devices {
    pub(crate) fn new(process: ProcessId) -> Self {
        Self {
            process,
            entries: Vec::new(),
            kernel_numbers: RefCell::default(),
            register_history: RefCell::default(),
            disassembly: RefCell::default(),
        }
    }

    pub(crate) fn add(&mut self, entry: DeviceEntry) {
        self.entries.push(entry);
        self.entries.sort_by_key(|entry| entry.first_ordinal);
    }

    /// The index of the entry that serves a chip.
    pub(crate) fn index_of(&self, ordinal: u32) -> target::Result<usize> {
        self.entries
            .iter()
            .rposition(|entry| entry.first_ordinal <= ordinal)
            .ok_or_else(no_device)
    }

    pub(crate) fn serving(&self, ordinal: u32) -> target::Result<Ref<'_, dyn Device>> {
        Ok(self.entries[self.index_of(ordinal)?].device.borrow())
    }

    pub(crate) fn serving_mut(
        &self,
        ordinal: u32,
    ) -> target::Result<RefMut<'_, dyn Device + 'static>> {
        Ok(self.entries[self.index_of(ordinal)?].device.borrow_mut())
    }

    /// Whether they have machine code loaded, which only a real GPU does.
    pub fn have_machine_code(&self) -> bool {
        let mut modules = self.entries.iter().flat_map(|entry| &entry.modules);
        modules.any(|(module, _)| matches!(module.code, target::ModuleCode::Cubin(_)))
    }

    pub(crate) fn images(&self) -> impl Iterator<Item = &Image> {
        self.entries.iter().flat_map(DeviceEntry::images)
    }

    pub(crate) fn readable(&self) -> impl Iterator<Item = &DeviceEntry> {
        // A stand-in's hit is judged before the GPUs are halted or spared.
        let is_judged = (self.entries.iter()).any(|entry| entry.is_stand_in && entry.is_suspended);
        let runs = move |entry: &DeviceEntry| entry.is_spared || is_judged && !entry.is_suspended;
        self.entries.iter().filter(move |entry| !runs(entry))
    }

    /// Has the running GPUs get their breakpoints when they are next resumed.
    pub(crate) fn spare_for_planting(&mut self) {
        for entry in self.entries.iter_mut().filter(|entry| !entry.is_stand_in) {
            (entry.is_spared, entry.planted.is_stale) = (!entry.is_suspended, true);
        }
    }

    /// Forgets all but a stand-in. Their modules have been unloaded.
    pub(crate) fn forget_lost(&mut self) {
        self.entries.retain(|entry| entry.is_stand_in);
        match self.entries.is_empty() {
            true => *self = Self::new(self.process),
            false => _ = self.register_history.take(),
        }
    }

    fn gather<T>(&self, ask: impl Fn(&DeviceEntry) -> Result<Vec<T>>) -> Result<Vec<T>> {
        let mut all = Vec::new();
        for entry in self.readable() {
            all.append(&mut ask(entry)?);
        }
        Ok(all)
    }

    /// The chips with their ordinals, in order. It is an error if the process has none.
    pub fn chips(&self) -> Result<Vec<(u32, Chip)>> {
        if self.entries.is_empty() {
            return Err(no_device().into());
        }
        let mut all = Vec::new();
        for entry in &self.entries {
            all.extend((entry.first_ordinal..).zip(entry.device.borrow().chips()?));
        }
        Ok(all)
    }

    /// The one with this ordinal.
    pub fn chip(&self, ordinal: u32) -> Option<Chip> {
        let mut all = self.chips().ok()?.into_iter();
        all.find_map(|(own, chip)| (own == ordinal).then_some(chip))
    }

    /// The launches in flight.
    pub fn grids(&self) -> Result<Vec<Grid>> {
        self.gather(|entry| Ok(entry.device.borrow().grids()?))
    }

    /// The resident warps, each with its live threads. A warp that has exited with an exception has
    /// none.
    pub fn warps(&self) -> Result<Vec<WarpThreads>> {
        self.gather(|entry| self.warps_on(entry))
    }

    pub(crate) fn warps_on(&self, entry: &DeviceEntry) -> Result<Vec<WarpThreads>> {
        let device = entry.device.borrow();
        let grids = device.grids()?;
        let number = |grid: &Grid| {
            let mut numbers = self.kernel_numbers.borrow_mut();
            // A parent is numbered first, though it may have left the device.
            if let Some(parent) = Some(grid.launch())
                .filter(|it| it.is_nested())
                .and_then(|it| device.parent(it))
            {
                numbers.of(parent);
            }
            numbers.of(grid.launch())
        };
        let launches: HashMap<_, _> = grids
            .iter()
            .map(|grid| (grid.launch(), (number(grid), grid)))
            .collect();
        let with_threads = |warp: Warp| {
            let launch = launches.get(&warp.launch());
            let thread = |lane| {
                launch.map(|&(kernel, grid)| {
                    DeviceThread::new(self.process, kernel, grid, &warp, lane)
                })
            };
            let threads = lanes_of(warp.live_lanes).filter_map(thread).collect();
            (warp, threads)
        };
        Ok(device.warps()?.into_iter().map(with_threads).collect())
    }

    /// The number of the kernel that launched this thread's, if a kernel did and the device knows
    /// which.
    pub fn parent_kernel(&self, thread: &DeviceThread) -> Option<u64> {
        let parent = self
            .serving(thread.lane.warp.device)
            .ok()?
            .parent(thread.launch())?;
        Some(self.kernel_numbers.borrow_mut().of(parent))
    }

    /// A thread's pc and return addresses, which cost much less than its frames.
    pub fn call_stack(&self, thread: DeviceThread) -> Result<Vec<u64>> {
        Ok(self
            .serving(thread.lane.warp.device)?
            .call_stack(thread.lane)?)
    }

    /// The oldest launch of a device that can tell while it runs.
    pub(crate) fn running_launch(&self) -> Option<Grid> {
        self.entries
            .iter()
            .find_map(|entry| entry.device.borrow().running_launch())
    }

    /// The resident thread with these coordinates that is most like `like`.
    pub(crate) fn nearest_thread(
        &self,
        wanted: &Coordinates,
        like: Option<DeviceThread>,
    ) -> Result<Option<DeviceThread>> {
        let threads = self.warps()?.into_iter().flat_map(|(_, threads)| threads);
        let distance = |thread: &DeviceThread| {
            let last = like?;
            let is_elsewhere = thread.lane.warp.device != last.lane.warp.device;
            Some(if wanted.is_physical() {
                [
                    is_elsewhere,
                    thread.lane.warp.sm != last.lane.warp.sm,
                    thread.lane.warp.warp != last.lane.warp.warp,
                    thread.lane.lane != last.lane.lane,
                ]
            } else {
                [
                    is_elsewhere,
                    thread.grid != last.grid,
                    thread.block != last.block,
                    thread.thread != last.thread,
                ]
            })
        };
        Ok(threads
            .filter(|thread| wanted.matches(thread))
            .min_by_key(distance))
    }

    /// Like [`Self::nearest_thread`], but it starts the thread's block if need be, and an error
    /// says why there is no such thread.
    pub(crate) fn find_thread(
        &mut self,
        wanted: &Coordinates,
        like: Option<DeviceThread>,
    ) -> Result<DeviceThread> {
        let grids = self.grids()?;
        if grids.is_empty() {
            refuse!("No CUDA kernel is running.");
        }
        if let Some(thread) = self.nearest_thread(wanted, like)? {
            return Ok(thread);
        }
        let numbers = &self.kernel_numbers;
        let is_wanted = |grid: &&Grid| {
            fits(wanted.grid, grid.id)
                && fits(wanted.kernel, numbers.borrow_mut().of(grid.launch()))
        };
        let Some(grid) = grids.iter().find(is_wanted) else {
            refuse!("That kernel is not running.");
        };
        let corner = |position: Position| {
            Dim3::new(
                position[0].unwrap_or(0),
                position[1].unwrap_or(0),
                position[2].unwrap_or(0),
            )
        };
        let block = corner(wanted.block);
        let thread = corner(wanted.thread);
        if !grid.grid_dim.contains(block) {
            refuse!("Block {block} is outside the grid of {}.", grid.grid_dim);
        }
        if !grid.block_dim.contains(thread) {
            refuse!(
                "Thread {thread} is outside the block of {}.",
                grid.block_dim
            );
        }
        if wanted.is_physical() {
            refuse!("No live thread is there.");
        }
        let is_resident = self
            .warps()?
            .iter()
            .any(|(warp, _)| (warp.launch(), warp.block) == (grid.launch(), block));
        match grid.first_pending_block {
            Some(first) if !is_resident && grid.grid_dim.index_of(block) >= first => {
                let index = self.index_of(grid.device)?;
                self.entries[index].start_block(grid.id, block)?;
            }
            None if !is_resident => {
                refuse!("Block {block} is not on the GPU: it has ended or not yet started.")
            }
            _ => {}
        }
        let exited = || refusal!("Thread {thread} of block {block} has exited.");
        self.nearest_thread(wanted, like)?.ok_or_else(exited)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::rc::Rc;
    use target::{
        Address, Bytes, DeviceEvent, GridId, LaneId, Motion, Predicate, Register, Result,
        WARP_SIZE, WarpId,
    };

    /// A chip with one thread in grid 1, whose pc is the chip's ordinal.
    struct OneThread(u32);

    macro_rules! never_called {
        ($(fn $name:ident($($parameter:tt)*) -> $result:ty;)*) => {
            $(fn $name($($parameter)*) -> $result { unreachable!() })*
        };
    }

    impl Device for OneThread {
        fn grids(&self) -> Result<Vec<Grid>> {
            Ok(vec![Grid {
                device: self.0,
                id: 1,
                entry: 0,
                grid_dim: Dim3::new(1, 1, 1),
                block_dim: Dim3::new(1, 1, 1),
                first_pending_block: None,
                stopped_at_launch: false,
            }])
        }

        fn warps(&self) -> Result<Vec<Warp>> {
            Ok(vec![Warp {
                id: WarpId {
                    device: self.0,
                    sm: 0,
                    warp: 0,
                },
                grid: 1,
                block: Dim3::default(),
                first_thread: 0,
                live_lanes: 1,
                active_lanes: 1,
                hit_lanes: 0,
                waiting_lanes: 0,
                pcs: [self.0.into(); WARP_SIZE],
                exception: None,
            }])
        }

        fn call_stack(&self, _: LaneId) -> Result<Vec<u64>> {
            Ok(vec![self.0.into()])
        }

        never_called! {
            fn chips(&self) -> Result<Vec<Chip>>;
            fn next_event(&mut self) -> Result<Option<DeviceEvent>>;
            fn suspend(&mut self) -> Result<()>;
            fn resume(&mut self) -> Result<()>;
            fn advance(&mut self, _: LaneId, _: Motion) -> Result<()>;
            fn set_breakpoint(&mut self, _: u64, _: Option<Predicate>) -> Result<()>;
            fn remove_breakpoint(&mut self, _: u64) -> Result<()>;
            fn set_break_on_launch(&mut self, _: bool) -> Result<()>;
            fn warp(&self, _: WarpId) -> Result<Option<Warp>>;
            fn start_block(&mut self, _: GridId, _: Dim3) -> Result<()>;
            fn read_register(&self, _: LaneId, _: usize, _: Register) -> Result<Bytes>;
            fn write_register(&mut self, _: LaneId, _: usize, _: Register, _: &[u8]) -> Result<()>;
            fn read_memory(&self, _: Option<LaneId>, _: Address, _: usize) -> Result<Bytes>;
            fn write_memory(&mut self, _: Option<LaneId>, _: Address, _: &[u8]) -> Result<()>;
            fn generic_address(&self, _: LaneId, _: Address) -> Result<u64>;
            fn return_value(&self, _: LaneId, _: usize) -> Result<Bytes>;
        }
    }

    #[test]
    fn threads_of_equal_grids_on_two_devices_stay_apart() {
        let mut devices = Devices::new(1.into());
        for ordinal in [2, 0] {
            let device = Rc::new(RefCell::new(OneThread(ordinal)));
            devices.add(DeviceEntry::new(ordinal, device));
        }
        let warps = devices.warps().unwrap();
        let threads: Vec<_> = warps.into_iter().flat_map(|(_, threads)| threads).collect();
        let describe =
            |&thread: &DeviceThread| (thread.kernel, devices.call_stack(thread).unwrap());
        let described: Vec<_> = threads.iter().map(describe).collect();
        assert_eq!(described, [(0, vec![0]), (1, vec![2])]);

        let nearest = devices.nearest_thread(&Coordinates::default(), Some(threads[1]));
        assert_eq!(nearest.unwrap(), Some(threads[1]));
    }
}
