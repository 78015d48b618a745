//! A launch, as the fault and hang reports describe it.

use super::source::LaunchSource;
use super::{Excerpt, FrameRecord, StackRecord};
use serde::{Deserialize, Serialize};
use target::Dim3;

/// One launch of a kernel: its configuration, its arguments and who made it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct KernelRecord {
    /// The demangled name, in full.
    pub name: Option<String>,
    /// The number of the device in its process.
    pub device: u32,
    /// The size of the grid, in blocks.
    pub grid_dim: Dim3,
    /// The size of a block, in threads.
    pub block_dim: Dim3,
    /// `None` if no thread was left to read them from.
    pub parameters: Option<Vec<NamedValue>>,
    /// The host and Python frames that launched it, without the frames inside CUDA.
    pub launch_stack: StackRecord,
    /// The launching line.
    #[serde(flatten, with = "LaunchSource")]
    pub launch_source: Excerpt,
}

/// A launch in brief.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct BriefLaunch {
    /// A graph has no name and no sizes.
    pub is_graph: bool,
    /// The kernel's demangled name, in full.
    pub name: Option<String>,
    /// The size of the grid, in blocks.
    pub grid_dim: Option<Dim3>,
    /// The size of a block, in threads.
    pub block_dim: Option<Dim3>,
    /// The lead frame of the call that made it.
    pub launched_at: Option<FrameRecord>,
}

/// A parameter or a local variable.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NamedValue {
    /// Its name in the source or, without debug information, in the PTX.
    pub name: String,
    /// Its value as `print` shows it, cut short if it is long.
    pub value: String,
}
