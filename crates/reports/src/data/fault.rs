//! Device faults: what went wrong, in which threads and where.

use super::{
    BriefLaunch, Excerpt, FrameRecord, KernelRecord, NamedValue, Placement, StackRecord, ThreadSet,
};
use serde::{Deserialize, Serialize};
use target::{Pid, Space};

/// The faults of one launch.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FaultRecord {
    /// The headline, which describes the first site.
    pub summary: String,
    /// `None` for a GPU core file alone, or a kernel with no host program.
    pub pid: Option<Pid>,
    /// The machine and the rank of that process.
    #[serde(flatten)]
    pub placement: Placement,
    /// `None` if the launch had ended by the time that the GPU stopped, and cannot be told from
    /// others.
    pub kernel: Option<KernelRecord>,
    /// On a GPU, the launches that it may be if it cannot be told from them, the latest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub possible_launches: Vec<BriefLaunch>,
    /// On a GPU, the few launches that the program made before it, the latest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_launches: Vec<BriefLaunch>,
    /// At least one. The site that is known best comes first.
    pub sites: Vec<FaultSite>,
    /// Whole sentences on what is unknown or imprecise.
    pub notes: Vec<String>,
}

/// The threads that had one kind of fault with one stack.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FaultSite {
    /// The kind of exception in plain words, such as "illegal memory access".
    pub kind: String,
    /// What the device says of the first thread's fault.
    pub detail: Option<String>,
    /// The address that the first thread tried to access.
    pub address: Option<FaultAddress>,
    /// The first thread's variables, unless it has moved on since the fault.
    pub variables: Vec<NamedValue>,
    /// The threads at fault. Those whose warps had exited are missing.
    pub threads: ThreadSet,
    /// The one of `threads` that `detail`, `address` and `variables` are about.
    pub first_thread: Option<ThreadSet>,
    /// If false, `threads` holds whole warps, each with at least one thread at fault.
    pub are_threads_exact: bool,
    /// The address of the faulting instruction, in hexadecimal.
    pub pc: Option<String>,
    /// The faulting instruction and, as far as they are known, its callers.
    pub stack: StackRecord,
    /// The lines around the fault.
    #[serde(flatten)]
    pub source: Excerpt,
}

/// A faulting address, and what the program may have meant by it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FaultAddress {
    /// The offset in `space`, in hexadecimal.
    pub address: String,
    /// The state space that the instruction named.
    pub space: Space,
    /// `None` unless it is a global address that is not near null.
    pub nearest_allocation: Option<NearestAllocation>,
    /// `None` in the same cases, and if the kernel has no pointer parameter.
    pub nearest_parameter: Option<NearestParameter>,
}

/// The allocation that holds a faulting address, or else the live one closest to it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NearestAllocation {
    /// Its first address, in hexadecimal.
    pub start: String,
    /// Its size in bytes.
    pub size: u64,
    /// The faulting address less `start`.
    pub offset: i128,
    /// The lead frame of the call that made it.
    pub allocated_at: Option<FrameRecord>,
    /// Whether it had been freed before the fault.
    pub is_freed: bool,
    /// The lead frame of the call that freed it.
    pub freed_at: Option<FrameRecord>,
}

/// The kernel's pointer parameter that points closest to a faulting address.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NearestParameter {
    /// Its name among [`KernelRecord::parameters`].
    pub name: String,
    /// The faulting address less the parameter's value, in bytes.
    pub offset: i128,
}
