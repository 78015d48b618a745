//! The interface to whatever runs kernels: the emulator, a GPU or a core file.

use crate::{
    Address, Bytes, Dim3, GridId, LaneId, LaneMask, LaunchId, Predicate, Register, Result,
    WARP_SIZE, WarpId,
};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::sync::Arc;

/// One or more chips of a process, which stop and run together.
///
/// It starts out running. It reports through [`Device::next_event`] and wakes the
/// [`std::task::Waker`] that it was made with. Everything about threads is asked only while it is
/// suspended.
pub trait Device {
    /// The GPUs that it covers, in the order of their CUDA ordinals.
    fn chips(&self) -> Result<Vec<Chip>>;

    /// Never blocks. Asking for the next event acknowledges the one before.
    fn next_event(&mut self) -> Result<Option<DeviceEvent>>;

    /// Like [`Device::next_event`], for a device that holds events back until it is suspended.
    fn next_deferred_event(&mut self) -> Result<Option<DeviceEvent>> {
        Ok(None)
    }

    /// The oldest launch in flight, on a device that can tell while it runs.
    fn running_launch(&self) -> Option<Grid> {
        None
    }

    /// Returns once nothing moves. It cancels a [`Motion`], holds back later launches, and may be
    /// called when suspended. A [`DeviceEvent::Suspended`] that was not yet fetched is dropped:
    /// [`Device::warps`] still shows its cause.
    fn suspend(&mut self) -> Result<()>;

    /// Lets everything run. A warp that has `hit_lanes`, or was just moved, passes the breakpoint
    /// that it stands on. A launch with an exception fails.
    fn resume(&mut self) -> Result<()>;

    /// Starts to move the warp of `lane`, and other warps only as far as its barriers need; those
    /// pass breakpoints. [`DeviceEvent::Suspended`] follows when `lane` has made the motion and is
    /// active, or has exited, or has hit a breakpoint on its way or at its end, or when a thread
    /// has an exception.
    fn advance(&mut self, lane: LaneId, motion: Motion) -> Result<()>;

    /// Plants or replaces a breakpoint, while suspended or during [`DeviceEvent::ModuleLoaded`].
    fn set_breakpoint(&mut self, address: u64, condition: Option<Predicate>) -> Result<()>;

    /// Takes back a [`Device::set_breakpoint`].
    fn remove_breakpoint(&mut self, address: u64) -> Result<()>;

    /// Whether each launch from now on suspends at its first instruction, with
    /// [`Grid::stopped_at_launch`] set.
    fn set_break_on_launch(&mut self, enabled: bool) -> Result<()>;

    /// The launches that have started and not ended, oldest first.
    fn grids(&self) -> Result<Vec<Grid>>;

    /// The resident warps that have a live thread, in order of grid, block and thread.
    fn warps(&self) -> Result<Vec<Warp>>;

    /// The same for one warp, which may be much cheaper. `None` once it has exited.
    fn warp(&self, id: WarpId) -> Result<Option<Warp>>;

    /// Makes a block that has not started resident, where the device can. It runs as far as the
    /// others did: to a breakpoint if they stand on one, and otherwise not at all.
    fn start_block(&mut self, grid: GridId, block: Dim3) -> Result<()>;

    /// The thread's pc, then the return address of each call that it is in.
    fn call_stack(&self, lane: LaneId) -> Result<Vec<u64>>;

    /// `depth` indexes [`Device::call_stack`]. SASS registers exist at depth 0 only: unwinding
    /// recovers the others.
    fn read_register(&self, lane: LaneId, depth: usize, register: Register) -> Result<Bytes>;

    /// Changes a register, which is named as for [`Device::read_register`].
    fn write_register(
        &mut self,
        lane: LaneId,
        depth: usize,
        register: Register,
        data: &[u8],
    ) -> Result<()>;

    /// Global memory and code need no `lane`.
    fn read_memory(&self, lane: Option<LaneId>, address: Address, size: usize) -> Result<Bytes>;

    /// Changes memory, which is named as for [`Device::read_memory`].
    fn write_memory(&mut self, lane: Option<LaneId>, address: Address, data: &[u8]) -> Result<()>;

    /// The generic address of a byte in another space, as `cvta` gives it.
    fn generic_address(&self, lane: LaneId, address: Address) -> Result<u64>;

    /// The first `size` bytes of the result of the call that a [`Motion::Return`] has just ended.
    fn return_value(&self, lane: LaneId, size: usize) -> Result<Bytes>;

    /// Those of `lanes` in which a condition may hold, where the device can tell faster than thread
    /// by thread.
    fn candidates(
        &self,
        _warp: WarpId,
        lanes: LaneMask,
        _condition: &Predicate,
    ) -> Result<LaneMask> {
        Ok(lanes)
    }

    /// The return addresses of the host stack that made a launch, innermost first, where the device
    /// keeps them.
    fn launch_stack(&self, _launch: LaunchId) -> Vec<u64> {
        Vec::new()
    }

    /// Ties a launch to the host call that made it.
    fn origin(&self, launch: LaunchId) -> Option<Origin> {
        Some(launch.ordinal())
    }

    /// The launch whose kernel made this one, where the device knows.
    fn parent(&self, _launch: LaunchId) -> Option<LaunchId> {
        None
    }

    /// Whether to give [`DeviceEvent::Launching`], where the device can.
    fn set_announces_launches(&mut self, _enabled: bool) -> Result<()> {
        Ok(())
    }

    /// Watchpoints on device memory and registers, where the device has them.
    fn watchpoints(&mut self) -> Option<&mut dyn crate::DeviceWatchpoints> {
        None
    }

    /// The checks for bugs in kernels, where the device has them.
    fn checks(&mut self) -> Option<&mut dyn crate::DeviceChecks> {
        None
    }

    /// Reverse execution, where the device records its launches.
    fn history(&mut self) -> Option<&mut dyn crate::DeviceHistory> {
        None
    }
}

/// Stands for one host call that launched a kernel or a graph.
pub type Origin = u64;

/// What a device has to tell the engine.
#[derive(Debug, Clone)]
pub enum DeviceEvent {
    /// None of its code runs until the event is acknowledged.
    ModuleLoaded(Module),
    /// Its breakpoints went with it.
    ModuleUnloaded(ModuleId),
    /// The thread waits in its launch call until the event is acknowledged.
    Launching {
        /// What [`Device::origin`] will give for the launch.
        origin: Origin,
        /// The host thread that makes the call.
        tid: crate::Tid,
    },
    /// Its launch does not end until the event is acknowledged.
    Found(Box<crate::DeviceFinding>),
    /// The device suspended itself: [`Device::warps`] shows why.
    Suspended,
}

/// Names a module while it is loaded.
pub type ModuleId = u64;

/// Device code that the program has loaded.
#[derive(Debug, Clone)]
pub struct Module {
    /// The id that its [`DeviceEvent::ModuleUnloaded`] will have.
    pub id: ModuleId,
    /// Its instructions and debug information.
    pub code: ModuleCode,
}

/// A module in the form that its device executes.
#[derive(Debug, Clone)]
pub enum ModuleCode {
    /// An instruction's address is `base` plus its code offset. `addresses` has those of the
    /// `.global` and `.const` variables, in their own spaces.
    Ptx {
        /// The parsed text.
        module: Arc<ptx::Module>,
        /// The address of its first instruction.
        base: u64,
        /// Where its variables are.
        addresses: Vec<(ptx::VariableIndex, u64)>,
    },
    /// An ELF image, relocated to its final addresses.
    Cubin(Arc<[u8]>),
}

/// How far [`Device::advance`] moves a thread. The engine makes steps out of motions.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Motion {
    /// One instruction.
    Instruction,
    /// Until the pc is outside `ranges`, or the function returns. A call ends the motion at the
    /// callee's first instruction, unless `over_calls` is set.
    Leave {
        /// Usually the code of one source line.
        ranges: Vec<Range<u64>>,
        /// Whether calls run to their return.
        over_calls: bool,
    },
    /// Until the call stack has only `depth` entries.
    Return {
        /// The length of [`Device::call_stack`] at the end.
        depth: usize,
    },
    /// Until the pc is one of `addresses`, or the call stack has fewer than `depth` entries.
    Reach {
        /// The instructions to stop at.
        addresses: Vec<u64>,
        /// The length of [`Device::call_stack`] at the start.
        depth: usize,
    },
    /// One instruction of a lane that is active. It ends even if other lanes are then the active
    /// ones, so none of them runs unseen.
    WarpInstruction,
}

/// One GPU, as `info cuda devices` describes it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chip {
    /// The product, such as "NVIDIA H100 80GB HBM3".
    pub name: String,
    /// The processor, such as "GH100GL-A".
    pub description: String,
    /// The bus, device and function on PCI.
    pub pci_id: String,
    /// 90 for sm_90.
    pub architecture: u32,
    /// How many multiprocessors it has.
    pub sms: u32,
    /// How many warps a multiprocessor can hold.
    pub warps_per_sm: u32,
    /// How many registers a thread can have.
    pub registers_per_lane: u32,
}

/// A launch that is in flight.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grid {
    /// The CUDA ordinal of the chip that runs it.
    pub device: u32,
    /// Its number on that chip.
    pub id: GridId,
    /// The address of the kernel's first instruction.
    pub entry: u64,
    /// The size of the grid, in blocks.
    pub grid_dim: Dim3,
    /// The size of a block, in threads.
    pub block_dim: Dim3,
    /// Blocks from this number on have not started, unless they are resident. `None` where that is
    /// not known.
    pub first_pending_block: Option<u64>,
    /// Whether [`Device::set_break_on_launch`] has just suspended it.
    pub stopped_at_launch: bool,
}

impl Grid {
    /// Its name within the process.
    pub fn launch(&self) -> LaunchId {
        LaunchId {
            device: self.device,
            grid: self.id,
        }
    }
}

/// A resident warp of a suspended device.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Warp {
    /// Its slot on the chip.
    pub id: WarpId,
    /// The launch that it belongs to.
    pub grid: GridId,
    /// Its `blockIdx`.
    pub block: Dim3,
    /// The number in its block of the thread in lane 0.
    pub first_thread: u32,
    /// The lanes that have not exited.
    pub live_lanes: LaneMask,
    /// The lanes that run next.
    pub active_lanes: LaneMask,
    /// The lanes that a breakpoint or a `brkpt` holds, and whose condition is not known to be
    /// false.
    pub hit_lanes: LaneMask,
    /// The lanes that wait at a barrier.
    pub waiting_lanes: LaneMask,
    /// The next instruction of each live lane.
    pub pcs: [u64; WARP_SIZE],
    /// Set if one of its threads has faulted.
    pub exception: Option<Exception>,
}

impl Warp {
    /// The launch that it belongs to, named within the process.
    pub fn launch(&self) -> LaunchId {
        LaunchId {
            device: self.id.device,
            grid: self.grid,
        }
    }
}

/// A fault in a warp.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exception {
    /// What went wrong.
    pub kind: ExceptionKind,
    /// The lanes at fault; none where the device cannot tell.
    pub lanes: LaneMask,
    /// The faulting instruction, which on hardware the warp may have passed.
    pub pc: Option<u64>,
    /// What the instruction tried to access, where the device can tell.
    pub address: Option<Address>,
    /// What else the device knows, as a clause: "a 4-byte write 12 bytes after the 256-byte
    /// allocation at 0x…".
    pub detail: Option<String>,
    /// The function that a failed assertion has named, where `pc` is unknown.
    pub function: Option<Box<str>>,
}

/// The kinds of fault that a kernel can have.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ExceptionKind {
    /// An access to global memory that is not mapped.
    IllegalAddress,
    /// An access that is not aligned to its size.
    MisalignedAddress,
    /// Outside the shared or local memory of the block or thread.
    OutOfRangeAddress,
    /// An access to a state space that the instruction cannot use.
    InvalidAddressSpace,
    /// An instruction that may not run here, or with these operands.
    IllegalInstruction,
    /// An instruction that the emulator lacks.
    UnsupportedInstruction,
    /// A jump or call to where there is no code.
    InvalidPc,
    /// Calls that nest deeper than the stack allows.
    StackOverflow,
    /// A failed `assert`.
    Assert,
    /// A `trap` instruction.
    Trap,
    /// No thread of a launch can ever move again.
    Deadlock,
    /// Any other that a GPU raises, by the driver's number for it.
    Hardware(u32),
    /// A fault of which the device says nothing more.
    Other,
}

/// The name of an [`ExceptionKind::Hardware`], and the same in plain words.
pub fn hardware_exception_names(number: u32) -> (&'static str, &'static str) {
    match number {
        13 => (
            "Lane Syscall Error",
            "failure in a call to the driver, such as malloc or free",
        ),
        15 | 16 => (
            "Lane Invalid System Atomic",
            "system-scope atomic on memory that does not allow it",
        ),
        18 | 34 => (
            "Cluster Block Not Present",
            "access to a block of the cluster that is not running",
        ),
        20 => (
            "Warp Tensor Memory Access",
            "access to tensor memory that is not allocated",
        ),
        21 => (
            "Warp Tensor Memory Leak",
            "exit with tensor memory still allocated",
        ),
        22 => (
            "Warp Call Requires Newer Driver",
            "call that needs a newer driver",
        ),
        31 => (
            "Warp Invalid Arrival",
            "arrival at an mbarrier that is locked or expects no more",
        ),
        32 => (
            "Cluster Poison",
            "uncorrectable memory error in an access to the cluster",
        ),
        36 => ("Tensor Copy Error", "failed tensor copy (TMA)"),
        _ => ("Device Exception", "device exception"),
    }
}

/// Why the devices that a process uses cannot be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeviceObstacle {
    /// A launch waits for room in a GPU's queue, and the driver admits no debugger meanwhile.
    FullQueue,
    /// The driver has refused for another reason.
    Refused,
}
