//! What all the blocks of a launch share.

use crate::check::LaunchShadow;
use crate::history::LaunchHistory;
use crate::memory::{Buffer, GlobalView, Region, RegionKind, SubAllocations};
use crate::observe::{Observation, Watchpoint};
use crate::program::{Kernel, Program};
use crate::resources::Resources;
use crate::vector::Row;
use crate::{Limit, chip};
use parking_lot::Mutex;
use std::hash::{BuildHasher, DefaultHasher};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use target::{Checks, Dim3, GridId, Origin, WARP_SIZE, WarpId};

/// The size of the record through which cooperative groups synchronise a grid.
const GRID_WORKSPACE_SIZE: u64 = 64;

/// A request to run a kernel. The caller has checked it against the chip's limits.
pub struct Launch {
    /// The kernel to run, whose module must stay loaded until the launch ends.
    pub kernel: Kernel,
    /// The grid's size in blocks.
    pub grid: Dim3,
    /// Each block's size in threads.
    pub block: Dim3,
    /// The bytes of `extern __shared__` memory for each block.
    pub dynamic_shared_size: u32,
    /// The arguments, laid out as [`Kernel::parameters`] says.
    pub parameters: Vec<u8>,
    /// Whether all blocks must be resident at once, so that the grid can synchronise.
    pub is_cooperative: bool,
    /// The caller's name for the launch, which [`target::Device::origin`] gives back.
    pub origin: Origin,
    /// The bounds that the checks hold it to within the program's pools.
    pub sub_allocations: SubAllocations,
}

/// Where a block is in its grid, both as a linear index and as `blockIdx`.
#[derive(Debug, Clone, Copy, Default)]
pub struct BlockPosition {
    pub index: u64,
    pub coordinates: Dim3,
}

/// A thread of a launch, by the linear index of its block, its warp's number and its lane.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct ThreadKey {
    pub block: u64,
    pub warp: usize,
    pub lane: usize,
}

/// A warp of a launch, by the linear index of its block and its number in that.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct WarpInGrid {
    pub block: u64,
    pub warp: usize,
}

impl ThreadKey {
    pub fn warp_in_grid(self) -> WarpInGrid {
        WarpInGrid {
            block: self.block,
            warp: self.warp,
        }
    }
}

/// A launch from its start to its end, shared by the host threads that run its blocks.
pub struct RunningLaunch {
    pub id: GridId,
    pub origin: Origin,
    pub resources: Arc<Resources>,
    pub kernel: Kernel,
    pub grid: Dim3,
    pub block: Dim3,
    pub dynamic_shared_size: u32,
    pub parameters: Region,
    pub sub_allocations: SubAllocations,
    /// `%tid.x`, `%tid.y` and `%tid.z` of each warp of a block.
    pub thread_indices: Vec<[Row; 3]>,
    /// The address of the record that `grid.sync()` uses. Only a cooperative launch has one.
    pub workspace: Option<u64>,
    /// `cudaLimitStackSize` when the launch started.
    pub stack_size: u64,
    pub is_debugged: bool,
    pub stops_at_brkpt: bool,
    /// Asks the host threads to put its blocks back in the scheduler.
    pub interrupt: AtomicBool,
    pub observation: Mutex<Observation>,
    pub is_checked: bool,
    /// Whether the launch is checked, has watchpoints or notes the types of its stores.
    is_observed: AtomicBool,
    /// `None` unless reverse execution may be asked for.
    pub history: Option<Arc<LaunchHistory>>,
    /// Makes [`RunningLaunch::seeded_choice`] vary the schedule.
    seed: Option<u64>,
    next_block: PaddedCounter,
}

/// A counter in cache lines of its own, since every host thread keeps changing it.
#[derive(Default)]
#[repr(align(128))]
struct PaddedCounter(AtomicU64);

impl RunningLaunch {
    /// A new view of global memory, for a host thread that runs the launch.
    pub fn global_view(&self) -> GlobalView {
        let mut view = GlobalView::new(&self.resources.memory);
        view.pools = self.sub_allocations.clone();
        view
    }

    /// `debugging` is `None` if no debugger is attached. Returns `None` when there is no memory for
    /// the launch.
    pub fn new(
        id: GridId,
        launch: Launch,
        resources: &Arc<Resources>,
        debugging: Option<&Checks>,
    ) -> Option<Self> {
        let Launch {
            kernel,
            grid,
            block,
            dynamic_shared_size,
            parameters: bytes,
            is_cooperative,
            origin,
            sub_allocations,
        } = launch;
        let parameters = Buffer::new(bytes.len(), false)?;
        parameters.write(0, &bytes);
        let workspace = match is_cooperative {
            true => {
                let region = resources.memory.allocate(
                    GRID_WORKSPACE_SIZE,
                    1,
                    RegionKind::Allocation,
                    u64::MAX,
                )?;
                region
                    .write(region.start, &[0; GRID_WORKSPACE_SIZE as usize])
                    .ok()
                    .map(|()| region.start)
            }
            false => None,
        };
        let checks = debugging.filter(|checks| kernel.is_checked_under(checks));
        let history = debugging.filter(|checks| checks.suspends).map(|_| {
            Arc::new(LaunchHistory::new(
                kernel.uses_heap().then(|| resources.memory.heap()),
                checks.map(LaunchShadow::new),
            ))
        });
        Some(Self {
            id,
            origin,
            sub_allocations,
            resources: resources.clone(),
            kernel,
            grid,
            block,
            dynamic_shared_size,
            parameters: Region::new(0, parameters, RegionKind::Parameters),
            thread_indices: thread_indices(block),
            workspace,
            stack_size: resources.limit(Limit::StackSize),
            is_debugged: debugging.is_some(),
            stops_at_brkpt: debugging.is_some_and(|checks| !checks.fails_at_brkpt),
            observation: Mutex::new(checks.map(Observation::new).unwrap_or_default()),
            is_checked: checks.is_some(),
            is_observed: (checks.is_some() || resources.store_types.get().is_some()).into(),
            history,
            seed: checks.and_then(|checks| checks.seed),
            interrupt: false.into(),
            next_block: PaddedCounter::default(),
        })
    }

    #[inline]
    pub fn program(&self) -> &Program {
        &self.kernel.program
    }

    #[inline]
    pub fn is_interrupted(&self) -> bool {
        self.interrupt.load(Relaxed)
    }

    #[inline]
    pub fn is_observed(&self) -> bool {
        self.is_observed.load(Relaxed)
    }

    /// Replaces the watchpoints that are armed in this launch.
    pub fn set_watchpoints(&self, armed: Vec<Watchpoint>) {
        let notes_types = self.resources.store_types.get().is_some();
        self.is_observed
            .store(self.is_checked || notes_types || !armed.is_empty(), Relaxed);
        self.observation.lock().watchpoints.armed = armed;
    }

    /// Whether one host thread has to run all the blocks, so that stops and findings repeat.
    pub fn must_run_serially(&self) -> bool {
        self.is_observed() || self.kernel.can_reach_a_breakpoint()
    }

    /// A pseudo-random number from 1 to `most` that depends only on the seed, `block` and
    /// `occasion`. Small numbers are more common. `None` without a seed.
    #[inline]
    pub fn seeded_choice(&self, most: u64, block: u64, occasion: u64) -> Option<u64> {
        let random = std::hash::BuildHasherDefault::<DefaultHasher>::new()
            .hash_one((self.seed?, block, occasion));
        Some(1 + (random >> 8) % (most >> (random % 8)).max(1))
    }

    /// Takes the next block in order, which the caller must start. `None` when all have started.
    pub fn claim_block(&self) -> Option<u64> {
        self.next_block
            .0
            .fetch_update(Relaxed, Relaxed, |next| {
                (next < self.grid.count()).then(|| next + 1)
            })
            .ok()
    }

    pub fn first_pending_block(&self) -> u64 {
        self.next_block.0.load(Relaxed)
    }

    pub fn set_first_pending_block(&self, index: u64) {
        self.next_block.0.store(index, Relaxed);
    }

    pub fn has_pending_blocks(&self) -> bool {
        self.first_pending_block() < self.grid.count()
    }

    fn blocks_per_sm(&self) -> u32 {
        (chip::WARPS_PER_SM / self.thread_indices.len().max(1) as u32).clamp(1, chip::BLOCKS_PER_SM)
    }

    /// How many blocks may be resident, and so may wait for each other.
    pub fn capacity(&self) -> usize {
        if self.workspace.is_some() {
            usize::MAX
        } else {
            (chip::SMS * self.blocks_per_sm()) as usize
        }
    }

    /// A warp's place on the emulated chip if blocks are dealt to the SMs in turn.
    pub fn preferred_id(&self, block: u64, warp: u32) -> WarpId {
        let round = (block / u64::from(chip::SMS) % u64::from(self.blocks_per_sm())) as u32;
        let sm = (block % u64::from(chip::SMS)) as u32;
        WarpId {
            device: self.resources.ordinal,
            sm,
            warp: round * self.thread_indices.len() as u32 + warp,
        }
    }
}

impl Drop for RunningLaunch {
    fn drop(&mut self) {
        if let Some(workspace) = self.workspace {
            self.resources.memory.free(workspace, |_| true);
        }
    }
}

fn thread_indices(block: Dim3) -> Vec<[Row; 3]> {
    let mut warps = vec![[Row::default(); 3]; (block.count() as usize).div_ceil(WARP_SIZE)];
    let rows = (0..block.z).flat_map(|z| (0..block.y).map(move |y| (y, z)));
    let positions = rows.flat_map(|(y, z)| (0..block.x).map(move |x| [x, y, z]));
    for (thread, position) in positions.enumerate() {
        for (row, coordinate) in warps[thread / WARP_SIZE].iter_mut().zip(position) {
            row.0[thread % WARP_SIZE] = coordinate;
        }
    }
    warps
}
