//! What the attributes of a launch mean for emulating it.

use super::stage::{KernelCall, Refusal};
use backend::HookContext;
use target::Result;

/// From `CUlaunchAttributeID`.
pub const COOPERATIVE: u32 = 2;
const CLUSTER_SIZE: u32 = 4;
/// They have the kernel record an event, or make it a node that the device can update.
const TIED_TO_GPU: [u32; 3] = [7, 12, 13];
/// Those that matter and that a graph's node can have.
pub const OF_NODES: [u32; 2] = [COOPERATIVE, CLUSTER_SIZE];
const MAX_ATTRIBUTES: u64 = 256;

/// An attribute's id and its value.
pub type Attribute = (u32, [u64; 8]);

/// Reads an array of `CUlaunchAttribute`.
pub fn read(context: &HookContext, address: u64, count: u64) -> Result<Vec<Attribute>> {
    let mut all = vec![[0u64; 9]; count.min(MAX_ATTRIBUTES) as usize];
    if !all.is_empty() {
        (context.host.memory(context.pid)?).read(address, bytemuck::cast_slice_mut(&mut all))?;
    }
    Ok(all
        .into_iter()
        .map(|[id, value @ ..]| (id as u32, value))
        .collect())
}

pub fn apply(call: &mut KernelCall, attributes: &[Attribute]) -> Result<(), Refusal> {
    for &(id, value) in attributes {
        let [x, y, z, ..]: [u32; 16] = bytemuck::cast(value);
        let reason = match id {
            CLUSTER_SIZE if x.max(y).max(z) > 1 => {
                "The emulator does not support thread block clusters."
            }
            _ if TIED_TO_GPU.contains(&id) => "It has an attribute that only a GPU can honour.",
            COOPERATIVE => {
                call.is_cooperative |= x != 0;
                continue;
            }
            _ => continue,
        };
        return Err(Refusal::Now(reason.into()));
    }
    Ok(())
}
