//! What a back end tells the engine.

use crate::RecordedStack;
use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::{Arc, OnceLock};
use std::time::Instant;
use target::{Device, Dim3, Origin, Tid};

/// A device, of which its back end may keep a handle.
pub type SharedDevice = Rc<RefCell<dyn Device>>;

/// Set when a traced call returns, to the time that it took.
pub type CallSpan = Arc<OnceLock<Range<Instant>>>;

/// A CUDA call of the program, which has not returned yet.
#[derive(Clone)]
pub struct CallSite {
    /// The calling thread.
    pub tid: Tid,
    /// That thread's stack.
    pub stack: RecordedStack,
}

/// A launch as the program has made it.
pub struct QueuedLaunch {
    /// Grows with each launch of the process.
    pub origin: Origin,
    /// The same number for every handle of one stream.
    pub stream: u64,
    /// `None` for a graph.
    pub kernel: Option<KernelLaunch>,
}

/// The configuration and the arguments of one launch of a kernel.
#[derive(Clone)]
pub struct KernelLaunch {
    /// `None` if the driver would not say.
    pub kernel: Option<Rc<KernelLayout>>,
    /// In blocks.
    pub grid_dim: Dim3,
    /// In threads.
    pub block_dim: Dim3,
    /// Each is filled up to whole words.
    pub arguments: Box<[u8]>,
}

/// What the driver says of a kernel.
#[derive(PartialEq, Eq, Hash)]
pub struct KernelLayout {
    /// Mangled.
    pub name: String,
    /// In bytes.
    pub parameter_sizes: Vec<usize>,
}

impl KernelLaunch {
    /// The bytes of each parameter, as far as they are known.
    pub fn parameters(&self) -> impl Iterator<Item = &[u8]> {
        let sizes = self.kernel.iter().flat_map(|it| &it.parameter_sizes);
        sizes.scan(&*self.arguments, |rest, &size| {
            let words = rest.split_off(..size.next_multiple_of(arch::WORD_SIZE as usize))?;
            Some(&words[..size])
        })
    }
}

/// Something that a back end has learnt or done in one process.
pub enum CudaEvent {
    /// The process has one more device, which is running.
    DeviceAdded {
        /// The CUDA ordinal of its first chip. It serves the ordinals up to the next device's.
        first_ordinal: u32,
        /// The device.
        device: SharedDevice,
    },
    /// The process has a running device that takes some launches in the place of the others. It
    /// outlasts [`Self::DevicesLost`].
    StandInAdded {
        /// It comes after those of all the process's GPUs.
        ordinal: u32,
        /// The device.
        device: SharedDevice,
    },
    /// A kernel that was to be emulated is about to run on the GPU. It has this symbol, or with
    /// `None` may be any.
    NotEmulated(Option<String>),
    /// The process's devices cannot go on.
    /// [`CudaProcess::release_devices`](crate::CudaProcess::release_devices) follows.
    DevicesLost,
    /// [`CudaProcess::hooks`](crate::CudaProcess::hooks) has another answer.
    HooksChanged,
    /// A device that has just been added stands at a fault, for which the process is to stop.
    Faulted,
    /// A device that has just been added was running before. It is suspended now, and has an event
    /// for each of its modules.
    Joined,
    /// The program has compiled sources from memory, and may load the code.
    Compiled(debuginfo::CompiledSources),
    /// The program has made a CUDA call.
    Call(CallEvent),
    /// The program has begun to use CUDA on the emulator, which was not the first choice, for this
    /// reason.
    Emulating(String),
    /// Whole sentences for the user, with the way out.
    Warning(String),
    /// A warning of something that may hide launches, so that a check of this run is incomplete.
    CoverageGap(String),
}

/// What a CUDA call of the program does.
pub enum CallEvent {
    /// A kernel or a graph is being launched.
    Launched {
        /// The launching call.
        site: CallSite,
        /// What [`Device::origin`] gives for each of its grids.
        origin: Origin,
    },
    /// The same on a device that cannot tell which call has made a grid.
    Queued {
        /// The launching call.
        site: CallSite,
        /// What a grid is matched with.
        launch: QueuedLaunch,
        /// The stack was read at this call, and not at an earlier one like it.
        is_stack_fresh: bool,
    },
    /// A launch has gone into a graph, on a device that cannot tell which call has made a grid.
    Captured(KernelLaunch),
    /// A launch that has been reported is being saved to a file.
    Saving(crate::ContextRequest),
    /// The device has named the grid of a thread's latest [`Self::Queued`] launch.
    Announced {
        /// The launching thread.
        tid: Tid,
        /// What [`Device::origin`] gives for the grid.
        grid: Origin,
    },
    /// The program has waited for launches that were [`Self::Queued`].
    Finished {
        /// Those that it has waited for, and that had launches in flight.
        streams: Vec<u64>,
        /// The last launch, in any stream, that was made before the wait.
        through: Origin,
    },
    /// Calls have been missed, so that what is known of launches and allocations would mislead.
    Unrecorded,
    /// Device or managed memory has been allocated.
    Allocated {
        /// The allocating call.
        site: CallSite,
        /// The new memory.
        range: Range<u64>,
    },
    /// Device or managed memory is being freed.
    Freed {
        /// The freeing call.
        site: CallSite,
        /// What the program passed, which need not be an allocation.
        address: u64,
    },
    /// One of the program's own pools has handed out a part of an allocation.
    SubAllocated {
        /// The call of the pool.
        site: CallSite,
        /// The bytes that were asked for.
        range: Range<u64>,
    },
    /// Such a pool is taking a part back.
    SubFreed {
        /// The call of the pool.
        site: CallSite,
        /// Where the part starts, which may have been freed already.
        address: u64,
    },
    /// Such a pool is taking back all its parts.
    PoolEmptied {
        /// The call of the pool.
        site: CallSite,
        /// The pool's bytes.
        range: Range<u64>,
    },
    /// The bytes of a copy or a fill lie in no one allocation or sub-allocation.
    StrayTransfer {
        /// The call.
        site: CallSite,
        /// The function's name.
        call: String,
        /// The bytes that the program named.
        bytes: Range<u64>,
    },
    /// A call is about to return an error.
    Failed {
        /// The failing call.
        site: CallSite,
        /// The function's name.
        call: String,
        /// The error's name.
        error: String,
    },
    /// A traced call begins. It is reported with the first such event, or [`Self::Ended`], after
    /// `span` is set.
    Began {
        /// The traced call.
        site: CallSite,
        /// The function's symbol.
        symbol: String,
        /// Filled in by the back end.
        span: CallSpan,
        /// When it began, if that was earlier. Otherwise it waits for the engine.
        start: Option<Instant>,
    },
    /// The span of a traced call has been set.
    Ended,
    /// The traced call with this span will never return, and nobody knows how long it took.
    Abandoned(CallSpan),
}

impl From<CallEvent> for CudaEvent {
    fn from(event: CallEvent) -> Self {
        Self::Call(event)
    }
}
