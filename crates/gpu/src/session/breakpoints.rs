//! The breakpoints that the engine wants, and the traps that are in the device's code at the moment.

use super::modules::{Loaded, Modules};
use crate::api::{Api, WarpState};
use crate::failed;
use std::cell::RefCell;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use target::{GridId, LaneMask, Predicate, Result, WarpId};

#[derive(Default)]
pub struct Breakpoints {
    wanted: BTreeMap<u64, Option<Predicate>>,
    /// The first instruction of each launch, by device and grid, that is to stop there.
    launches: BTreeMap<(u32, GridId), u64>,
    /// With their devices. They are brought in line just before something runs, so a series of steps touches few.
    traps: BTreeMap<u64, u32>,
    /// The pc and active lanes with which a warp was found, and the lanes in which the condition may hold.
    verdicts: RefCell<HashMap<WarpId, (u64, LaneMask, LaneMask)>>,
    /// The launches that have been seen at their first instruction since the device last ran.
    caught: RefCell<HashSet<(u32, GridId)>>,
}

impl Breakpoints {
    pub fn set(&mut self, api: &Api, modules: &Modules, address: u64, condition: Option<Predicate>) -> Result<()> {
        self.plant(api, modules, address)?;
        if self.wanted.insert(address, condition.clone()) != Some(condition) {
            self.verdicts.get_mut().retain(|_, &mut (pc, ..)| pc != address);
        }
        Ok(())
    }

    pub fn remove(&mut self, address: u64) {
        self.wanted.remove(&address);
    }

    pub fn addresses(&self) -> impl Iterator<Item = u64> {
        self.wanted.keys().copied()
    }

    pub fn catch_launch(&mut self, api: &Api, modules: &Modules, launch: (u32, GridId), entry: u64) -> Result<()> {
        if modules.device_of(entry).is_some() {
            self.plant(api, modules, entry)?;
            self.launches.insert(launch, entry);
        }
        Ok(())
    }

    pub fn note_launch(&self, warp: &WarpState) {
        let launch = (warp.id.device, warp.grid);
        if self.launches.get(&launch).is_some_and(|&entry| warp.active_pc() == Some(entry)) {
            self.caught.borrow_mut().insert(launch);
        }
    }

    pub fn has_caught(&self, launch: (u32, GridId)) -> bool {
        self.caught.borrow().contains(&launch)
    }

    /// The active lanes of a warp that stands on a breakpoint, without those that `evaluate` rules out.
    pub fn hit_lanes(
        &self,
        warp: &WarpState,
        evaluate: impl FnOnce(&Predicate, LaneMask) -> LaneMask,
    ) -> Option<LaneMask> {
        let (pc, lanes) = (warp.active_pc()?, warp.active_lanes & warp.live_lanes);
        let Some(condition) = self.wanted.get(&pc)? else { return Some(lanes) };
        let known = self.verdicts.borrow().get(&warp.id).copied().filter(|&(at, among, _)| (at, among) == (pc, lanes));
        let candidates = known.map_or_else(|| evaluate(condition, lanes), |(.., candidates)| candidates);
        self.verdicts.borrow_mut().insert(warp.id, (pc, lanes, candidates));
        Some(candidates)
    }

    pub fn forget_hit(&mut self, warp: WarpId) {
        self.verdicts.get_mut().remove(&warp);
    }

    pub fn forget_hits(&mut self) {
        self.verdicts.get_mut().clear();
    }

    /// A launch is reported once.
    pub fn forget_launches(&mut self) {
        let caught = self.caught.take();
        self.launches.retain(|launch, _| !caught.contains(launch));
    }

    pub fn drop_within(&mut self, module: &Loaded) {
        self.wanted.retain(|&address, _| !module.contains(address));
    }

    /// The code is about to go, or has gone, so failures do not matter.
    pub fn unplant_within(&mut self, api: &Api, module: &Loaded) {
        self.launches.retain(|_, entry| !module.contains(*entry));
        for (address, device) in self.traps.extract_if(.., |&address, _| module.contains(address)) {
            _ = api.unset_breakpoint(device, address);
        }
    }

    pub fn clear(&mut self, api: &Api, modules: &Modules) -> Result<()> {
        self.wanted.clear();
        self.launches.clear();
        self.plant_all(api, modules)
    }

    pub fn plant_all(&mut self, api: &Api, modules: &Modules) -> Result<()> {
        self.plant_only(api, modules, &self.addresses().chain(self.launches.values().copied()).collect())
    }

    pub fn plant_only(&mut self, api: &Api, modules: &Modules, addresses: &BTreeSet<u64>) -> Result<()> {
        for (address, device) in self.traps.extract_if(.., |address, _| !addresses.contains(address)) {
            api.unset_breakpoint(device, address)?;
        }
        addresses.iter().try_for_each(|&address| self.plant(api, modules, address))
    }

    fn plant(&mut self, api: &Api, modules: &Modules, address: u64) -> Result<()> {
        if let Entry::Vacant(trap) = self.traps.entry(address) {
            let device = modules.device_of(address);
            let device = device.ok_or_else(|| failed(format!("No instruction on the GPU starts at {address:#x}.")))?;
            api.set_breakpoint(device, address)?;
            trap.insert(device);
        }
        Ok(())
    }
}
