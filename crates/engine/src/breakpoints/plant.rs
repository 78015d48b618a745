//! Keeping what is planted in each process and device equal to what is wanted there.

use super::{Breakpoints, Site, SiteKind, Trigger};
use crate::inferior::{DeviceEntry, DeviceId, Inferior};
use crate::settings::UserState;
use crate::{Evaluator, Result};
use backend::names_kernel;
use debuginfo::Image;
use std::collections::{HashMap, HashSet};
use target::{Checks, Op, Pid, Predicate, ProcessId, Watch, Watched};

/// Works out what a process and its devices should hold, and plants or removes the difference.
pub struct Planter<'a> {
    pub user: UserState<'a>,
    pub breakpoints: &'a Breakpoints,
    pub inferior: &'a mut Inferior,
}

impl Planter<'_> {
    /// The user's host breakpoints, the back end's hooks, and the `waypoints` of a step in
    /// progress.
    pub fn plant_on_host(&mut self, pid: Pid, waypoints: impl Iterator<Item = u64>) -> Result<()> {
        let Inferior {
            processes, host, ..
        } = &mut *self.inferior;
        let Some(process) = processes.get_mut(&pid.into()) else {
            return Ok(());
        };
        process.planted.is_stale = false;
        if process.shares_memory || !process.core_files().is_empty() {
            return Ok(());
        }
        let sites = self
            .breakpoints
            .all
            .iter()
            .flat_map(|breakpoint| breakpoint.armed_sites(pid.into()));
        let users = sites
            .filter(|site| site.kind == SiteKind::Host)
            .map(|site| site.address);
        let interests = self.breakpoints.interests(self.user.settings);
        let hooks = process
            .backend
            .iter()
            .flat_map(|backend| backend.hooks(&process.code.objects, &interests));
        let wanted: HashSet<u64> = users
            .chain(waypoints)
            .chain(hooks)
            .chain(process.code.leak_checks.iter().copied())
            .collect();
        let planted = &mut process.planted.breakpoints;
        for address in &*planted - &wanted {
            planted.remove(&address);
            host.get_mut().remove_breakpoint(pid, address)?;
        }
        for address in &wanted - planted {
            host.get_mut().set_breakpoint(pid, address)?;
            planted.insert(address);
        }
        Ok(())
    }

    /// The watchpoints of a process, in its debug registers and on its devices.
    pub fn plant_watchpoints(&mut self, process: ProcessId) -> Result<()> {
        if let Some(pid) = process.pid().filter(|_| !self.inferior.is_core()) {
            self.plant_debug_registers(pid)?;
        }
        let devices = &mut self.inferior.process_mut(process)?.devices;
        for index in 0..devices.entries.len() {
            let is_here = |watched: &&Watched| match watched {
                Watched::Memory { lane: None, .. } => true,
                Watched::Memory {
                    lane: Some(lane), ..
                }
                | Watched::Register { lane, .. } => devices.index_of(lane.warp.device) == Ok(index),
            };
            let mut wanted = Vec::new();
            for (id, watchpoint) in self.breakpoints.watchpoints_in(process) {
                wanted.extend(
                    watchpoint
                        .on_device
                        .iter()
                        .filter(is_here)
                        .map(|watched| Watch {
                            id,
                            watched: watched.clone(),
                            access: watchpoint.access,
                        }),
                );
            }
            let DeviceEntry {
                device, planted, ..
            } = &mut devices.entries[index];
            if planted.watches != wanted
                && let Some(watchpoints) = device.borrow_mut().watchpoints()
            {
                watchpoints.set_watches(&wanted)?;
                planted.watches = wanted;
            }
        }
        Ok(())
    }

    fn plant_debug_registers(&mut self, pid: Pid) -> Result<()> {
        let Inferior {
            processes, host, ..
        } = &mut *self.inferior;
        let Some(process) = processes.get_mut(&pid.into()) else {
            return Ok(());
        };
        let host = host.get_mut();
        let planted = &mut process.planted.watch_slots;
        let wanted = || self.breakpoints.watchpoints_in(pid.into());
        for (_, slots) in
            planted.extract_if(|number, _| wanted().all(|(other, _)| other != *number))
        {
            slots
                .into_iter()
                .try_for_each(|slot| host.remove_watchpoint(pid, slot))?;
        }
        for (number, watchpoint) in wanted() {
            let slots = planted.entry(number).or_default();
            for (address, size) in watchpoint.host_parts().skip(slots.len()) {
                slots.push(host.set_watchpoint(pid, address, size as usize, watchpoint.access)?);
            }
        }
        Ok(())
    }

    /// The checks, the stops at launches, and the user's device breakpoints with their conditions.
    pub fn plant_on_device(&mut self, id: DeviceId) -> Result<()> {
        if self.inferior.device(id)?.is_spared {
            let wanted = self.device_breakpoints(id)?;
            let planted = &mut self.inferior.device_mut(id)?.planted;
            planted.is_stale |= planted.breakpoints != wanted
                || planted.breaks_on_launch != self.user.settings.break_on_launch;
            return Ok(());
        }
        self.inferior.device_mut(id)?.planted.is_stale = false;
        if self.inferior.is_core() {
            return Ok(());
        }
        self.plant_checks(id)?;
        if let Some(backend) = &mut self.inferior.process_mut(id.process)?.backend {
            backend.configure_devices(&self.breakpoints.interests(self.user.settings))?;
        }
        let wanted = self.device_breakpoints(id)?;
        let break_on_launch = self.user.settings.break_on_launch;
        let DeviceEntry {
            device,
            planted,
            suspension,
            ..
        } = self.inferior.device_mut(id)?;
        let mut device = device.borrow_mut();
        if std::mem::replace(&mut planted.breaks_on_launch, break_on_launch) != break_on_launch {
            device.set_break_on_launch(break_on_launch)?;
        }
        for (address, _) in planted
            .breakpoints
            .extract_if(|address, _| !wanted.contains_key(address))
        {
            suspension.removed_breakpoints.insert(address);
            device.remove_breakpoint(address)?;
        }
        for (address, predicate) in wanted {
            if planted.breakpoints.get(&address) != Some(&predicate) {
                device.set_breakpoint(address, predicate.clone())?;
                planted.breakpoints.insert(address, predicate);
            }
        }
        Ok(())
    }

    /// Each address, with a predicate that rules out threads which none of its breakpoints stop.
    fn device_breakpoints(&self, id: DeviceId) -> Result<HashMap<u64, Option<Predicate>>> {
        let entry = self.inferior.device(id)?;
        let evaluator = Evaluator::new(self.inferior, self.user);
        let is_loaded_here = |image: &Image| entry.images().any(|own| own.is_same_code(image));
        let mut wanted = HashMap::new();
        let sites = self
            .breakpoints
            .all
            .iter()
            .flat_map(|breakpoint| breakpoint.armed_sites(id.process));
        // A launch that the emulator gives up to the GPU has had its stops.
        let unemulated = &self.inferior.process(id.process)?.unemulated;
        let is_for_emulator = |site: &Site| {
            site.image.is_cubin()
                && site.is_emulated(&self.user.settings.emulated_kernels, unemulated)
        };
        let sites =
            sites.filter(|site| site.kind == SiteKind::Device && is_loaded_here(&site.image));
        for site in sites.filter(|site| !is_for_emulator(site)) {
            let condition = site
                .condition
                .as_ref()
                .and_then(|condition| condition.as_ref().ok());
            let own = condition.and_then(|condition| {
                condition.compile(&site.names(evaluator).with_convenience_values())
            });
            let either = match wanted.remove(&site.address) {
                None => own,
                Some(other) => Option::zip(other, own)
                    .map(|(Predicate(a), Predicate(b))| Predicate([a, b, vec![Op::Or]].concat())),
            };
            wanted.insert(site.address, either);
        }
        wanted.extend(entry.launch_stops.values().map(|&address| (address, None)));
        Ok(wanted)
    }

    fn plant_checks(&mut self, id: DeviceId) -> Result<()> {
        let settings = self.user.settings;
        let globs = &settings.checks.only;
        let images = self
            .inferior
            .device(id)?
            .images()
            .filter(|_| !globs.is_empty());
        let kernels: Vec<_> = images.flat_map(kernels_of).collect();
        let matched = globs
            .iter()
            .filter(|glob| kernels.iter().any(|(name, _)| names_kernel(glob, name)));
        self.inferior
            .coverage
            .matched_globs
            .extend(matched.cloned());
        let exempt = kernels
            .iter()
            .filter(|(name, _)| !globs.iter().any(|glob| names_kernel(glob, name)));
        let wanted = Checks {
            bugs: settings.checks.is_on,
            nan: self
                .breakpoints
                .all
                .iter()
                .any(|it| it.is_enabled && it.trigger() == Some(&Trigger::Nan)),
            suspends: !settings.is_unattended,
            fails_at_brkpt: settings.is_unattended,
            seed: settings.checks.seed,
            exempt: exempt.map(|(_, entry)| *entry).collect(),
        };
        let DeviceEntry {
            device, planted, ..
        } = self.inferior.device_mut(id)?;
        if planted.checks != wanted
            && let Some(checks) = device.borrow_mut().checks()
        {
            checks.set_checks(wanted.clone())?;
            planted.checks = wanted;
        }
        Ok(())
    }
}

/// The name and the entry of each kernel in a module of PTX.
fn kernels_of(image: &Image) -> Vec<(String, u64)> {
    let entries = image.ptx().into_iter().flat_map(|module| {
        module
            .functions
            .iter()
            .filter(|function| function.is_entry)
            .map(|function| function.name.clone())
            .collect::<Vec<_>>()
    });
    entries
        .flat_map(|name| image.functions_named(&name))
        .map(|kernel| (kernel.name, kernel.entry))
        .collect()
}
