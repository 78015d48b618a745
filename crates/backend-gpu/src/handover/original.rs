//! Making a launch from the courier, as the program was about to.

use super::attributes::{Attribute, COOPERATIVE};
use super::courier::{Courier, Turn};
use super::stage::{KernelCall, Refusal};
use shim::recorder::handover::RELAXED_CAPTURE;

const REFUSED: &str = "The driver refuses the launch.";

/// What the driver is given beside a [`KernelCall`].
pub struct Original {
    pub attributes: Vec<Attribute>,
    /// See [`shim::recorder::handover::Offer::parameters`].
    pub parameters: [u64; 2],
}

impl Original {
    /// Says whether the driver takes the launch.
    fn launch(&self, turn: &mut Turn, call: &KernelCall, stream: u64) -> target::Result<bool> {
        let mut all = self.attributes.clone();
        if call.is_cooperative && all.iter().all(|(id, _)| *id != COOPERATIVE) {
            all.push((COOPERATIVE, [1, 0, 0, 0, 0, 0, 0, 0]));
        }
        let words = (all.iter()).flat_map(|&(id, value)| [id.into()].into_iter().chain(value));
        let attributes = turn.put(bytemuck::cast_slice(&Vec::<u64>::from_iter(words)));
        let (grid, block, shared) = (
            call.shape.grid,
            call.shape.block,
            call.shape.dynamic_shared as u32,
        );
        // A `CUlaunchConfig`.
        let sizes = [grid.x, grid.y, grid.z, block.x, block.y, block.z, shared, 0];
        let rest = [stream, attributes, all.len() as u64];
        let config =
            turn.put(&[bytemuck::cast_slice(&sizes), bytemuck::cast_slice(&rest)].concat());
        let [pointers, extra] = self.parameters;
        let status = turn.try_call("cuLaunchKernelEx", &[config, call.handle, pointers, extra])?;
        Ok(status.is_ok())
    }

    /// Finds out whether the driver would take the launch, by having it capture one in a `stream`
    /// of ours. A launch that it refuses has to reach it, so that the program gets its error.
    pub fn rehearse(
        &self,
        courier: &Courier,
        call: &KernelCall,
        stream: u64,
    ) -> Result<(), Refusal> {
        let mut turn = courier.turn(None)?;
        turn.call("cuStreamBeginCapture_v2", &[stream, RELAXED_CAPTURE.into()])?;
        let is_taken = self.launch(&mut turn, call, stream)?;
        if let Ok([graph]) = turn.try_ask_last("cuStreamEndCapture", &[stream])? {
            turn.call("cuGraphDestroy", &[graph])?;
        }
        let refusal = || Refusal::Now(REFUSED.into());
        is_taken.then_some(()).ok_or_else(refusal)
    }

    /// Runs the launch on the GPU, and says whether it has ended well. `None` if it has not begun.
    pub fn run(&self, courier: &Courier, call: &KernelCall, stream: u64) -> Option<bool> {
        let launch = |turn: &mut Turn| match self.launch(turn, call, stream)? {
            true => Ok(()),
            false => Err(target::Error::Failed(REFUSED.into())),
        };
        courier.turn(None).ok()?.run_on_gpu(stream, launch).ok()
    }
}
