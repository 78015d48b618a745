//! One entry in a process's table of devices.

use crate::control::Autosteps;
use crate::{Coordinates, Finding};
use backend::SharedDevice;
use debuginfo::Image;
use std::collections::{HashMap, HashSet, VecDeque};
use target::{Checks, LaneMask, LaunchId, Module, Moment, Predicate, Result, Warp, WarpId, Watch};

/// The pc of the first of `lanes`, if there is any.
pub fn pc_of(warp: &Warp, lanes: LaneMask) -> Option<u64> {
    warp.pcs.get(lanes.trailing_zeros() as usize).copied()
}

/// A device, with what the engine knows of it.
pub struct DeviceEntry {
    /// It serves the CUDA ordinals from this one up to the next entry's.
    pub first_ordinal: u32,
    pub device: SharedDevice,
    pub modules: Vec<(Module, Image)>,
    /// See [`backend::CudaEvent::StandInAdded`].
    pub is_stand_in: bool,
    pub is_suspended: bool,
    /// It runs on during this stop, for a stand-in's sake. It is neither asked nor changed.
    pub is_spared: bool,
    pub planted: PlantedOnDevice,
    pub suspension: Suspension,
    /// Where each launch that has begun under `break_on_launch` is to stop.
    pub launch_stops: HashMap<LaunchId, u64>,
    /// The ids of the findings that have had their stop, or wait for it.
    pub known_findings: HashSet<u32>,
    /// The findings that wait for their stop, each with the thread that it is to be in.
    pub new_findings: VecDeque<(Coordinates, Box<Finding>)>,
}

/// What a device has been told so far.
#[derive(Default)]
pub struct PlantedOnDevice {
    pub breakpoints: HashMap<u64, Option<Predicate>>,
    pub watches: Vec<Watch>,
    pub checks: Checks,
    pub breaks_on_launch: bool,
    /// Something else may be wanted, and is to be planted before the device goes on.
    pub is_stale: bool,
}

/// What has been dealt with since a device was suspended.
#[derive(Default)]
pub struct Suspension {
    /// The warps that have had their stop at that pc.
    pub reported_hits: HashSet<(WarpId, u64)>,
    pub has_reported_exception: bool,
    pub has_reported_watches: bool,
    /// The launches that the device has shown at their start.
    pub begun_launches: HashSet<LaunchId>,
    /// Warps may still stand on these, which were planted when the device stopped.
    pub removed_breakpoints: HashSet<u64>,
    /// Where the launch has been taken back to.
    pub moment: Option<Moment>,
    pub autosteps: Autosteps,
}

impl Suspension {
    /// One warp is about to move.
    pub fn forget_motion(&mut self) {
        self.has_reported_watches = false;
        self.moment = None;
    }

    /// Counts the warps that stand on a breakpoint as having had their stop there.
    pub fn dismiss_hits<'a>(&mut self, warps: impl IntoIterator<Item = &'a Warp>) {
        let hit = |warp: &Warp| Some((warp.id, pc_of(warp, warp.hit_lanes)?));
        self.reported_hits.extend(warps.into_iter().filter_map(hit));
    }
}

impl DeviceEntry {
    pub fn new(first_ordinal: u32, device: SharedDevice) -> Self {
        Self {
            first_ordinal,
            device,
            modules: Vec::new(),
            is_stand_in: false,
            is_suspended: false,
            is_spared: false,
            planted: PlantedOnDevice {
                is_stale: true,
                ..PlantedOnDevice::default()
            },
            suspension: Suspension::default(),
            launch_stops: HashMap::new(),
            known_findings: HashSet::new(),
            new_findings: VecDeque::new(),
        }
    }

    pub fn images(&self) -> impl Iterator<Item = &Image> {
        self.modules.iter().map(|(_, image)| image)
    }

    /// Whether a trap at `address` is a breakpoint of the engine's, and not a `brkpt` of the
    /// program's.
    pub fn is_own_trap(&self, address: u64) -> bool {
        self.planted.breakpoints.contains_key(&address)
            || self.suspension.removed_breakpoints.contains(&address)
    }

    /// Starts a block beside the suspended ones. Where its warps stop with their peers, they are
    /// part of the same stop.
    pub fn start_block(&mut self, grid: target::GridId, block: target::Dim3) -> Result<()> {
        self.device.borrow_mut().start_block(grid, block)?;
        let reported: HashSet<u64> = self
            .suspension
            .reported_hits
            .iter()
            .map(|(_, pc)| *pc)
            .collect();
        let warps = self.device.borrow().warps()?;
        let is_with_peers =
            |warp: &&Warp| pc_of(warp, warp.hit_lanes).is_some_and(|pc| reported.contains(&pc));
        self.suspension
            .dismiss_hits(warps.iter().filter(is_with_peers));
        Ok(())
    }
}
