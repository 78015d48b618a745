//! Runs PTX on the CPU.
//!
//! - `program` links PTX texts, and `instructions` lowers a function, when it is first needed, to
//!   one closure for each instruction.
//! - `execute` runs those for a warp at a time, against `memory`.
//! - `schedule` deals blocks to host threads, and stops them for `debugger`, which is the
//!   [`Device`].
//! - `observe` runs a launch that has watchpoints or checks, and `check` finds its bugs.
//! - `history` records a launch for reverse execution.
//! - `borrowing` runs a launch on memory that a GPU or a file has, and `snapshot` describes one
//!   for such a file.
//! - `vector`, `numbers` and `texture` are the arithmetic that instructions share.

#![warn(missing_docs)]

mod borrowing;
mod check;
mod debugger;
mod execute;
mod history;
mod instructions;
mod memory;
mod numbers;
mod observe;
mod program;
mod resources;
mod schedule;
mod snapshot;
mod texture;
mod vector;

pub use borrowing::{Attempt, Results};
pub use check::BlockedProgram;
pub use execute::Launch;
pub use instructions::supported_instructions;
pub use memory::{Change, Lender, PoolUse, SubAllocations, any_gpus_extents, borrowed_around};
pub use observe::StoreTypes;
pub use program::{Kernel, LinkError, Module, PlaceVariable, Placement};
pub use schedule::Retreat;
pub use snapshot::{LaunchDescription, PlacedVariable};
pub use texture::{AddressMode, ChannelKind, Mipmaps, Texture};

use memory::{Backing, Buffer, Region, RegionKind, RemoteMemory};
use resources::Resources;
use schedule::Scheduler;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use target::{Device, ExceptionKind, Memory};

/// Every address that the emulator hands out. The program keeps this range reserved and
/// inaccessible, so that no pointer can be both a host and a device pointer.
pub const ARENA: Range<u64> = 0x2000_0000_0000..0x2100_0000_0000;

/// The properties of the emulated chip.
pub mod chip {
    /// The device's name in `cudaGetDeviceProperties`.
    pub const NAME: &str = "simtdbg emulator";
    /// The compute capability, as in `sm_90`.
    pub const ARCHITECTURE: u32 = ptx::fatbin::EMULATED_ARCHITECTURE;
    /// How many multiprocessors there are. It bounds the resident blocks, not the host threads.
    pub const SMS: u32 = 32;
    /// The most warps that are resident on one multiprocessor.
    pub const WARPS_PER_SM: u32 = 64;
    /// The most blocks that are resident on one multiprocessor.
    pub const BLOCKS_PER_SM: u32 = 32;
    /// The bytes of global memory. Only the pages that are touched cost the host any.
    pub const MEMORY_SIZE: u64 = 16 << 30;
    /// The most bytes of shared memory that a block can opt in to.
    pub const MAX_SHARED_PER_BLOCK: u32 = 227 << 10;
}

/// One device. Clones share it, and any thread may use it. It maps nothing and starts no thread
/// until it is used.
#[derive(Clone, Default)]
pub struct Emulator {
    resources: Arc<Resources>,
    scheduler: Arc<Scheduler>,
}

/// What backs a range of the program's own addresses that kernels can reach.
pub enum HostMapping {
    /// Memory that is mapped into both processes, from an offset that is a multiple of 64.
    Shared(Arc<memmap2::MmapRaw>, usize),
    /// Pages that only the program has, reached at the same addresses.
    Remote(Arc<dyn Memory + Send + Sync>),
}

/// The device's `cudaLimit`s, all in bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Limit {
    /// The stack of each thread.
    StackSize,
    /// The buffer for `printf` in kernels.
    PrintfBufferSize,
    /// What `malloc` in kernels can allocate in all.
    HeapSize,
}

/// What kernels have printed, for the runtime to write to the program's streams.
#[derive(Debug, Default)]
pub struct KernelOutput {
    /// From `printf`.
    pub stdout: Vec<u8>,
    /// The messages of failed assertions.
    pub stderr: Vec<u8>,
}

impl Emulator {
    /// The debugger's handle. Without one, nothing ever suspends and a fault ends its launch at
    /// once. Dropping it is [`Emulator::shut_down`].
    pub fn debugger(&self, waker: Waker) -> impl Device + use<> {
        self.resources.memory.tracks_assignment.store(true, Relaxed);
        *self.resources.keep.lock() = program::Keep::All;
        debugger::EmulatedDevice::attach(self.clone(), waker)
    }

    /// Lets the modules that are loaded from now on reuse the storage of dead registers. Optimised
    /// code then runs faster, but a register may read as optimized out after its last use, and the
    /// modules must not be checked.
    pub fn drop_dead_registers(&self) {
        *self.resources.keep.lock() = program::Keep::LongLived;
    }

    /// Lets the deadlock check ask whether the program is blocked until a launch ends. Only the
    /// first probe that is set counts.
    pub fn set_program_probe(
        &self,
        probe: impl Fn() -> Option<BlockedProgram> + Send + Sync + 'static,
    ) {
        self.resources.program.get_or_init(|| Box::new(probe));
    }

    /// `cudaMalloc`. The address is aligned to 512 bytes, and unmapped bytes follow the allocation.
    /// `None` when the device is full.
    pub fn allocate(&self, size: u64) -> Option<u64> {
        self.resources
            .memory
            .allocate(size, 1, RegionKind::Allocation, chip::MEMORY_SIZE)
            .map(|region| region.start)
    }

    /// Lets kernels reach `range` of the program's address space.
    pub fn map_host(&self, range: Range<u64>, mapping: HostMapping) {
        let size = range.end.saturating_sub(range.start);
        let backing = match mapping {
            HostMapping::Shared(pages, at) => {
                Backing::Buffer(Buffer::shared_with_host(pages, at..at + size as usize))
            }
            HostMapping::Remote(memory) => Backing::Remote(RemoteMemory(memory)),
        };
        self.resources.memory.map(Region {
            start: range.start,
            size,
            kind: RegionKind::HostMemory,
            backing,
        });
    }

    /// Undoes the [`Emulator::allocate`] or [`Emulator::map_host`] that starts at `address`.
    /// Returns false if there is none.
    pub fn free(&self, address: u64) -> bool {
        self.resources.memory.free(address, |kind| {
            matches!(kind, RegionKind::Allocation | RegionKind::HostMemory)
        })
    }

    /// The allocation, mapping or variable that `address` is in.
    pub fn allocation_at(&self, address: u64) -> Option<Range<u64>> {
        self.resources
            .memory
            .region_at(address)
            .map(|region| region.range())
    }

    /// Makes bytes of one allocation count as never written, if launches are being checked.
    pub fn unassign(&self, bytes: Range<u64>) {
        let size = bytes.end - bytes.start;
        if self.scheduler.lock().checks.bugs
            && let Ok(region) = self.resources.memory.region_holding(bytes.start, size)
        {
            region.unassign(bytes.start, size as usize);
        }
    }

    /// Makes bytes of one allocation count as written.
    pub fn assign(&self, bytes: Range<u64>) {
        let size = bytes.end - bytes.start;
        if let Ok(region) = self.resources.memory.region_holding(bytes.start, size) {
            region.assign(bytes.start, size as usize);
        }
    }

    /// The bytes that allocations and module variables take of [`chip::MEMORY_SIZE`].
    pub fn allocated_size(&self) -> u64 {
        self.resources.memory.allocated_size()
    }

    /// Reads `size` bytes of one allocation, and gives them to `read` in one chunk or several, each
    /// with its offset from `address`.
    pub fn read_with(
        &self,
        address: u64,
        size: u64,
        read: &mut dyn FnMut(u64, &[u8]) -> target::Result<()>,
    ) -> target::Result<()> {
        if size == 0 {
            Ok(())
        } else {
            self.resources.memory.read_with(address, size, read)
        }
    }

    /// Writes `size` bytes of one allocation, in chunks that `write` fills. The bytes then count as
    /// assigned.
    pub fn write_with(
        &self,
        address: u64,
        size: u64,
        write: &mut dyn FnMut(u64, &mut [u8]) -> target::Result<()>,
    ) -> target::Result<()> {
        if size == 0 {
            Ok(())
        } else {
            self.resources.memory.write_with(address, size, write)
        }
    }

    /// Copies within the device. The ranges may overlap.
    pub fn copy(&self, to: u64, from: u64, size: u64) -> target::Result<()> {
        if size == 0 {
            Ok(())
        } else {
            self.resources.memory.copy(to, from, size)
        }
    }

    /// Links PTX texts into a module and loads it. `place_managed` gives the mapped address for a
    /// `.managed` variable of a given size.
    pub fn load(
        &self,
        texts: Vec<Arc<ptx::Module>>,
        place_managed: &mut dyn FnMut(u64) -> Option<u64>,
    ) -> Result<Module, LinkError> {
        self.load_placed(texts, &mut |variable| match variable.is_managed {
            true => place_managed(variable.size).map(Placement::Mapped),
            false => Some(Placement::Own),
        })
    }

    /// The same, with a choice for every variable.
    pub fn load_placed(
        &self,
        texts: Vec<Arc<ptx::Module>>,
        place: PlaceVariable,
    ) -> Result<Module, LinkError> {
        let placed = texts
            .into_iter()
            .map(|text| self.resources.place_code(text))
            .collect::<Result<Vec<_>, _>>()?;
        let keep = *self.resources.keep.lock();
        let module = program::link(&placed, &self.resources.memory, keep, place)?;
        self.scheduler.lock().add_program(&module.program);
        Ok(module)
    }

    /// Gives a module's variables the values that they were loaded with. Managed ones keep theirs,
    /// as on a GPU.
    pub fn reset_variables(&self, module: &Module) {
        module.program.reset_variables(&self.resources.memory);
    }

    /// Frees a module's variables and tells the debugger. Does nothing if it is not loaded.
    pub fn unload(&self, module: &Module) {
        if self
            .scheduler
            .change(|state| state.remove_program(&module.program))
        {
            module.program.free_variables(&self.resources.memory);
        }
    }

    /// The handle of a new texture or surface object. Handles count from 1.
    pub fn create_texture(&self, texture: Texture) -> u64 {
        self.resources.create_texture(texture)
    }

    /// Returns false if `handle` is no texture or surface object.
    pub fn destroy_texture(&self, handle: u64) -> bool {
        self.resources.destroy_texture(handle)
    }

    /// The present value of a limit, in bytes.
    pub fn limit(&self, limit: Limit) -> u64 {
        self.resources.limit(limit)
    }

    /// Changes a limit. A launch that is running keeps the stack size that it started with.
    pub fn set_limit(&self, limit: Limit, size: u64) {
        self.resources.set_limit(limit, size);
    }

    /// Runs a kernel to its end, on the calling thread and maybe others. Several may run at once.
    ///
    /// A panic on any of those threads ends the launch, leaves the device usable, and goes on in
    /// the caller.
    pub fn run(&self, launch: Launch) -> Result<(), ExceptionKind> {
        self.scheduler.run(launch, &self.resources, &mut None)
    }

    /// Whether a launch of `kernel` that started now would be checked.
    pub fn checks(&self, kernel: &Kernel) -> bool {
        kernel.is_checked_under(&self.scheduler.lock().checks)
    }

    /// Blocks while the debugger has the device suspended, so that queued copies hold still too.
    pub fn wait_until_running(&self) {
        self.scheduler.wait_until_running();
    }

    /// What kernels have printed since the last call.
    pub fn take_output(&self) -> KernelOutput {
        std::mem::take(&mut self.resources.output.lock())
    }

    /// Ends every launch, now and later, with [`ExceptionKind::Other`].
    pub fn shut_down(&self) {
        self.scheduler
            .change(|state| state.stop(schedule::RunMode::ShutDown));
    }
}
