//! Hangs: what each process, kernel and thread was doing over a few samples.

use super::{Excerpt, FrameRecord, KernelRecord, Placement, StackRecord, ThreadSet};
use serde::{Deserialize, Serialize};
use target::{Pid, Tid};

/// Sampled processes, grouped by where they are held up.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HangRecord {
    /// The headline, which describes the first group.
    pub summary: String,
    /// The smallest comes first, since the odd process is usually the one that others wait for.
    pub groups: Vec<AlikeProcesses>,
}

/// Processes that are held up at the same places, on the device and in their main threads.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AlikeProcesses {
    /// A clause that says what the first of them is doing.
    pub conclusion: String,
    /// At least one.
    pub processes: Vec<ProcessRecord>,
}

/// One sampled process.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ProcessRecord {
    /// `None` for a GPU core file alone, or a kernel with no host program.
    pub pid: Option<Pid>,
    /// The machine and the rank of that process.
    #[serde(flatten)]
    pub placement: Placement,
    /// The start of its command line.
    pub command: Option<String>,
    /// Whether it has begun to use a device.
    pub uses_cuda: bool,
    /// Whether it comes from a host core file alone, which says nothing of devices.
    #[serde(default)]
    pub is_host_only: bool,
    /// Why its GPU could not be read, so that its launches are unknown.
    #[serde(default)]
    pub gpu_obstacle: Option<target::DeviceObstacle>,
    /// The time limit, if one of its kernels has run for longer.
    pub exceeded_seconds: Option<f64>,
    /// Whether it was sampled because of a SIGTERM, and so may only have been passing through.
    #[serde(default)]
    pub was_terminated: bool,
    /// For how long sampling stopped it, if it runs on afterwards.
    pub paused_seconds: Option<f64>,
    /// How many samples the threads' states rest on.
    pub samples: usize,
    /// Its kernels in flight. Those that make no progress come first.
    pub launches: Vec<LaunchRecord>,
    /// The group with the main thread comes first.
    pub host_stacks: Vec<AlikeHostThreads>,
}

/// Host threads that have the same stack.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AlikeHostThreads {
    /// At least one.
    pub threads: Vec<NamedThread>,
    /// A frame with no name has its address only if all the threads agree on it.
    pub stack: StackRecord,
}

/// A host thread.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NamedThread {
    /// Its id in Linux.
    pub tid: Tid,
    /// The name that `ps` shows for it.
    pub name: String,
}

/// A kernel in flight.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LaunchRecord {
    /// Its configuration, its arguments and who launched it.
    pub kernel: KernelRecord,
    /// Whether threads started or ended between the samples.
    pub makes_progress: bool,
    /// Its resident threads, in at least one group. Those that others wait for come first.
    pub groups: Vec<AlikeDeviceThreads>,
}

/// Threads of one launch that have the same state and stack.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AlikeDeviceThreads {
    /// What they were doing.
    pub state: SampledState,
    /// The members of the group.
    pub threads: ThreadSet,
    /// If they wait, the threads of their blocks that do not.
    pub waits_for: Option<ThreadSet>,
    /// For threads that loop, the innermost frame is at the loop's condition.
    pub stack: StackRecord,
    /// The line that they are at.
    #[serde(flatten)]
    pub source: Excerpt,
}

/// What the samples show of a device thread, with the likeliest cause of a hang first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SampledState {
    /// Every sample is inside one loop.
    Looping,
    /// Every sample is at one instruction, which is in no loop and is no barrier.
    Standing,
    /// None of the other states fits.
    Running,
    /// Every sample is at one barrier.
    AtBarrier,
    /// It waits for the other lanes of its warp.
    Diverged,
}

impl SampledState {
    /// Whether it takes another thread to end the state.
    pub fn is_waiting(self) -> bool {
        matches!(self, Self::AtBarrier | Self::Diverged)
    }
}

impl ProcessRecord {
    /// The lead frame of the main thread.
    pub fn main_frame(&self) -> Option<&FrameRecord> {
        self.host_stacks.first()?.stack.lead_frame()
    }
}
