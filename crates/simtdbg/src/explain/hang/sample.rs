//! Where the device threads of a process are at one moment.

use engine::{DeviceThread, Engine, Result};
use std::collections::HashMap;
use std::rc::Rc;
use target::{Dim3, GridId, Warp, lanes_of};

/// Names a warp from one sample to the next: device, grid, block and first thread.
pub type WarpKey = (u32, GridId, Dim3, u32);

/// What one sample shows of one thread.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Sighting {
    /// Its pc and return addresses.
    pub stack: Rc<[u64]>,
    pub is_at_barrier: bool,
    pub is_active: bool,
    /// Other lanes of its warp are elsewhere, and not at a barrier.
    pub has_diverged: bool,
}

pub struct SampledWarp {
    warp: Warp,
    pub threads: Vec<DeviceThread>,
    /// One for each pc that its lanes are at.
    stacks: Vec<Rc<[u64]>>,
}

impl SampledWarp {
    pub fn sighting(&self, lane: u8) -> Option<Sighting> {
        let has = |mask: u32| mask >> lane & 1 == 1;
        let pc = self.warp.pcs[usize::from(lane)];
        let stack =
            self.stacks.iter().find(|stack| stack.first() == Some(&pc)).filter(|_| has(self.warp.live_lanes))?;
        let moving = self.warp.live_lanes & !self.warp.waiting_lanes;
        Some(Sighting {
            stack: stack.clone(),
            is_at_barrier: has(self.warp.waiting_lanes),
            is_active: has(self.warp.active_lanes),
            has_diverged: lanes_of(moving).any(|other| self.warp.pcs[usize::from(other)] != pc),
        })
    }
}

#[derive(Default)]
pub struct Sample(pub HashMap<WarpKey, SampledWarp>);

impl Sample {
    /// Of the focused process, which is stopped.
    pub fn take(engine: &Engine) -> Result<Self> {
        let mut is_in_kernel: HashMap<u64, bool> = HashMap::new();
        let mut sample = Self::default();
        for (warp, threads) in engine.warps()? {
            let mut stacks: Vec<Rc<[u64]>> = Vec::new();
            for thread in &threads {
                let pc = warp.pcs[usize::from(thread.lane.lane)];
                if stacks.iter().any(|stack| stack.first() == Some(&pc)) {
                    continue;
                }
                // Asking a GPU for the stacks of thousands of warps is slow, and a kernel has no caller.
                let look_up = || engine.locate(pc).function.is_some_and(|function| function.is_kernel);
                let has_callers = !*is_in_kernel.entry(pc).or_insert_with(look_up);
                stacks.push(if has_callers { engine.device_call_stack(*thread)?.into() } else { [pc].into() });
            }
            sample.0.insert(
                (warp.id.device, warp.grid, warp.block, warp.first_thread),
                SampledWarp { warp, threads, stacks },
            );
        }
        Ok(sample)
    }

    /// The warps of one launch.
    pub fn warps_of(&self, launch: (u32, GridId)) -> impl Iterator<Item = (&WarpKey, &SampledWarp)> {
        self.0.iter().filter(move |((device, grid, ..), _)| (*device, *grid) == launch)
    }
}
