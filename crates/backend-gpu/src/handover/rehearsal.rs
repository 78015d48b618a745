//! Finding out whether the driver would take a launch, by having it capture one. A launch that it
//! refuses has to reach it, so that the program gets its error.

use super::attributes::{Attribute, COOPERATIVE};
use super::courier::Courier;
use super::stage::{KernelCall, Refusal};
use shim::recorder::handover::RELAXED_CAPTURE;

/// What the driver is given beside a [`KernelCall`].
pub struct Rehearsal {
    pub attributes: Vec<Attribute>,
    /// See [`shim::recorder::handover::Offer::parameters`].
    pub parameters: [u64; 2],
}

impl Rehearsal {
    /// `stream` is one of our own.
    pub fn run(mut self, courier: &Courier, call: &KernelCall, stream: u64) -> Result<(), Refusal> {
        if call.is_cooperative && self.attributes.iter().all(|(id, _)| *id != COOPERATIVE) {
            self.attributes
                .push((COOPERATIVE, [1, 0, 0, 0, 0, 0, 0, 0]));
        }
        let words = self
            .attributes
            .iter()
            .flat_map(|&(id, value)| [id.into()].into_iter().chain(value));
        let mut turn = courier.turn(None)?;
        let attributes = turn.put(bytemuck::cast_slice(&Vec::<u64>::from_iter(words)));
        let (grid, block, shared) = (
            call.shape.grid,
            call.shape.block,
            call.shape.dynamic_shared as u32,
        );
        // A `CUlaunchConfig`.
        let sizes = [grid.x, grid.y, grid.z, block.x, block.y, block.z, shared, 0];
        let rest = [stream, attributes, self.attributes.len() as u64];
        let config =
            turn.put(&[bytemuck::cast_slice(&sizes), bytemuck::cast_slice(&rest)].concat());
        let [pointers, extra] = self.parameters;

        turn.call("cuStreamBeginCapture_v2", &[stream, RELAXED_CAPTURE.into()])?;
        let launched =
            turn.try_call("cuLaunchKernelEx", &[config, call.handle, pointers, extra])?;
        if let Ok([graph]) = turn.try_ask_last("cuStreamEndCapture", &[stream])? {
            turn.call("cuGraphDestroy", &[graph])?;
        }
        launched.map_err(|_| Refusal::Now("The driver refuses the launch.".into()))
    }
}
