//! Finding the causes for a stop in a suspended device. Each is reported once in a suspension.

use crate::breakpoints::{HitJudge, WatchJudge};
use crate::code::break_address;
use crate::event::{Events, PendingStop};
use crate::inferior::{DeviceEntry, DeviceId, Devices, Inferior, WarpThreads, pc_of};
use crate::settings::UserState;
use crate::{
    Breakpoints, Coordinates, DeviceThread, Evaluator, Focus, Notice, Result, StopReason, Trigger,
};
use std::collections::HashMap;
use target::{Exception, ExceptionKind, FindingKind, Grid, LaneMask, Warp};

/// Examines one suspended device.
pub struct DeviceStops<'a> {
    pub device: DeviceId,
    /// Among equals, a stop goes to the thread with this one's coordinates.
    pub preferred: Option<DeviceThread>,
    pub user: UserState<'a>,
    pub inferior: &'a mut Inferior,
    pub breakpoints: &'a mut Breakpoints,
    pub events: &'a mut Events,
}

/// What has come of a motion of one thread.
pub enum MotionEnd {
    /// Something other than the step calls for a stop.
    Stop(PendingStop),
    /// The step decides what comes next.
    Arrived,
    /// The thread has exited, and was the last of its launch.
    LaunchEnded,
}

fn among(threads: &[DeviceThread], lanes: LaneMask) -> impl Iterator<Item = DeviceThread> + '_ {
    threads
        .iter()
        .copied()
        .filter(move |thread| lanes >> thread.lane.lane & 1 == 1)
}

impl DeviceStops<'_> {
    pub fn entry(&mut self) -> Result<&mut DeviceEntry> {
        self.inferior.device_mut(self.device)
    }

    pub fn devices(&self) -> &Devices {
        self.inferior.devices(self.device.process)
    }

    pub fn judge(&mut self) -> HitJudge<'_> {
        HitJudge {
            breakpoints: self.breakpoints,
            evaluator: Evaluator::new(self.inferior, self.user),
            events: self.events,
        }
    }

    fn warps(&self) -> Result<Vec<WarpThreads>> {
        self.devices().warps_on(self.inferior.device(self.device)?)
    }

    /// The first cause that has not had its stop.
    pub fn find(&mut self) -> Result<Option<PendingStop>> {
        if let Some(pending) = self.finding_or_watchpoint()? {
            return Ok(Some(pending));
        }
        let warps = self.warps()?;
        for cause in [Self::exception, Self::launch, Self::breakpoint] {
            if let Some(pending) = cause(self, &warps)? {
                return Ok(Some(pending));
            }
        }
        Ok(None)
    }

    /// Like [`Self::find`], but after a step of an autostep it reads only the warp that has moved,
    /// unless something has happened to that.
    pub fn find_after_run(&mut self) -> Result<Option<PendingStop>> {
        let entry = self.entry()?;
        let Some((stepped, pc)) = entry.suspension.autosteps.last_step.take() else {
            return self.find();
        };
        let warp = entry.device.borrow().warp(stepped)?;
        if let Some(warp) = warp.filter(|warp| warp.exception.is_none() && warp.hit_lanes == 0) {
            return match self.finding_or_watchpoint()? {
                None => self.breakpoint_stepped_onto(&warp),
                pending => Ok(pending),
            };
        }
        let mut pending = self.find()?;
        if let Some(PendingStop {
            reason: StopReason::Exception(exception),
            thread: Focus::Device(thread),
            ..
        }) = &mut pending
            && thread.lane.warp == stepped
        {
            exception.pc.get_or_insert(pc);
        }
        Ok(pending)
    }

    pub fn find_exception(&mut self) -> Result<Option<PendingStop>> {
        self.exception(&self.warps()?)
    }

    fn finding_or_watchpoint(&mut self) -> Result<Option<PendingStop>> {
        while let Some((coordinates, finding)) = self.entry()?.new_findings.pop_front() {
            let Some(thread) = self
                .devices()
                .nearest_thread(&coordinates, self.preferred)?
                .map(Focus::Device)
            else {
                self.events.notify(Notice::Finding(finding));
                continue;
            };
            let is_nan = finding.kind == FindingKind::Nan;
            let hits = if is_nan {
                self.judge().catch(thread, &Trigger::Nan)
            } else {
                Vec::new()
            };
            if !is_nan || !hits.is_empty() {
                return Ok(Some(PendingStop::new(
                    thread,
                    StopReason::Finding { hits, finding },
                )));
            }
        }
        self.watched_access()
    }

    pub fn watched_access(&mut self) -> Result<Option<PendingStop>> {
        let entry = self.entry()?;
        if std::mem::replace(&mut entry.suspension.has_reported_watches, true) {
            return Ok(None);
        }
        let hits = entry
            .device
            .borrow_mut()
            .watchpoints()
            .map_or(Vec::new(), |watchpoints| watchpoints.watch_hits());
        WatchJudge {
            breakpoints: self.breakpoints,
            evaluator: Evaluator::new(self.inferior, self.user),
            events: self.events,
        }
        .judge_device_accesses(self.device.process, hits)
    }

    /// Puts the thread with the preferred coordinates first, and leaves the rest in order.
    fn in_order_of_preference(&self, mut threads: Vec<DeviceThread>) -> Vec<DeviceThread> {
        let last = self.preferred.map(|last| (last.block, last.thread));
        if let Some(index) = threads
            .iter()
            .position(|thread| Some((thread.block, thread.thread)) == last)
        {
            threads[..=index].rotate_right(1);
        }
        threads
    }

    fn exception(&mut self, warps: &[WarpThreads]) -> Result<Option<PendingStop>> {
        let blamed = warps.iter().filter_map(|(warp, threads)| {
            let exception = warp.exception.as_ref()?;
            let lanes = [exception.lanes, warp.active_lanes]
                .into_iter()
                .find(|lanes| lanes & warp.live_lanes != 0);
            // An exception's address is that of its warp's first faulting lane.
            Some((
                among(threads, lanes.unwrap_or(LaneMask::MAX)).next(),
                exception,
            ))
        });
        let Some((thread, exception)) =
            blamed.min_by_key(|(thread, exception)| (thread.is_none(), exception.lanes == 0))
        else {
            return Ok(None);
        };
        if self.turn_brkpt_into_breakpoint(exception)? {
            return self.find();
        }
        let suspension = &mut self.entry()?.suspension;
        // The launch is lost, so its breakpoints no longer matter.
        suspension.dismiss_hits(warps.iter().map(|(warp, _)| warp));
        if std::mem::replace(&mut suspension.has_reported_exception, true) {
            return Ok(None);
        }
        if !self.entry()?.is_stand_in
            && let Some(backend) = &mut self.inferior.process_mut(self.device.process)?.backend
        {
            backend.exception_reported(exception.kind);
        }
        let thread = thread.map_or(Focus::Process(self.device.process), Focus::Device);
        Ok(Some(PendingStop::new(
            thread,
            StopReason::Exception(exception.clone()),
        )))
    }

    /// A GPU reports a `brkpt` instruction as a trap. In an interactive session it is to stop like
    /// a breakpoint, so that the user can continue. Says whether `exception` was turned into one.
    fn turn_brkpt_into_breakpoint(&mut self, exception: &Exception) -> Result<bool> {
        let may_go_on = exception.kind == ExceptionKind::Trap && !self.user.settings.is_unattended;
        let is_brkpt = |pc: &u64| {
            let operation = self
                .devices()
                .images()
                .find_map(|image| image.ptx_operation_at(*pc));
            operation == Some(&ptx::decode::Operation::Breakpoint)
        };
        let address = exception.pc.filter(|pc| may_go_on && is_brkpt(pc));
        match (
            address,
            &mut self.inferior.process_mut(self.device.process)?.backend,
        ) {
            (Some(address), Some(backend)) => Ok(backend.allow_brkpt(address)?),
            _ => Ok(false),
        }
    }

    /// Where a launch is shown. Without variables there is no prologue to wait for, and optimised
    /// code may branch before its first statement.
    fn first_statement(&self, grid: &Grid) -> Option<u64> {
        let view = self.user.settings.view;
        let image = self
            .devices()
            .images()
            .find(|image| image.contains(grid.entry))?;
        let kernel = image
            .scopes_at(grid.entry, view)
            .pop()
            .filter(|_| image.has_variables())?;
        Some(break_address(image, &kernel.function, view))
    }

    /// For `break_on_launch`. A device stops a launch at its first instruction, where the
    /// parameters cannot be read yet. So the launch runs on to its first statement, and the user
    /// hears of it there.
    fn launch(&mut self, warps: &[WarpThreads]) -> Result<Option<PendingStop>> {
        let grids = self.entry()?.device.borrow().grids()?;
        let begun = grids.iter().filter(|grid| grid.stopped_at_launch);
        let begun: Vec<_> = begun
            .map(|it| (it.launch(), self.first_statement(it).unwrap_or(it.entry)))
            .collect();
        let DeviceEntry {
            launch_stops,
            suspension,
            planted,
            ..
        } = self.entry()?;
        launch_stops.extend(
            begun
                .into_iter()
                .filter(|(launch, _)| suspension.begun_launches.insert(*launch)),
        );
        launch_stops.retain(|launch, _| grids.iter().any(|grid| grid.launch() == *launch));
        let position = |warp: &Warp| Some((warp.launch(), pc_of(warp, warp.active_lanes)?));
        let mut positions = warps.iter().filter_map(|(warp, _)| position(warp));
        let Some((launch, address)) =
            positions.find(|(launch, pc)| launch_stops.get(launch) == Some(pc))
        else {
            planted.is_stale |= !launch_stops.is_empty();
            return Ok(None);
        };
        launch_stops.remove(&launch);
        let arrived: Vec<_> = warps
            .iter()
            .filter(|(warp, _)| position(warp) == Some((launch, address)))
            .collect();
        suspension
            .reported_hits
            .extend(arrived.iter().map(|(warp, _)| (warp.id, address)));

        let threads = |lanes: fn(&Warp) -> _| {
            let threads = arrived
                .iter()
                .flat_map(|(warp, threads)| among(threads, lanes(warp)))
                .collect();
            self.in_order_of_preference(threads)
                .into_iter()
                .map(Focus::Device)
                .collect::<Vec<_>>()
        };
        let active = threads(|warp| warp.active_lanes);
        let held = threads(|warp| warp.hit_lanes);
        // A breakpoint of the user's at the same place makes one stop with the launch.
        let at_breakpoint = self.judge().judge(&held, address);
        Ok(at_breakpoint.or_else(|| {
            Some(PendingStop::new(
                *active.first()?,
                StopReason::KernelLaunched,
            ))
        }))
    }

    fn breakpoint(&mut self, warps: &[WarpThreads]) -> Result<Option<PendingStop>> {
        let reported = &self.entry()?.suspension.reported_hits;
        let hits = warps
            .iter()
            .filter_map(|(warp, _)| Some((warp.id, pc_of(warp, warp.hit_lanes)?)));
        let address_of: HashMap<_, _> = hits.filter(|hit| !reported.contains(hit)).collect();
        let new = warps
            .iter()
            .filter(|(warp, _)| address_of.contains_key(&warp.id));
        let mut waiting = self.in_order_of_preference(
            new.flat_map(|(warp, threads)| among(threads, warp.hit_lanes))
                .collect(),
        );
        while let Some(first) = waiting.first() {
            let address = address_of[&first.lane.warp];
            let here: Vec<_> = waiting
                .extract_if(.., |thread| address_of[&thread.lane.warp] == address)
                .collect();
            if let Some(pending) = self.arrival(&here, address)? {
                return Ok(Some(pending));
            }
        }
        Ok(None)
    }

    /// A warp that a step brings to a breakpoint has not hit it, and would pass it when it goes on.
    fn breakpoint_stepped_onto(&mut self, warp: &Warp) -> Result<Option<PendingStop>> {
        let planted = &self.entry()?.planted.breakpoints;
        let Some(address) = pc_of(warp, warp.active_lanes).filter(|pc| planted.contains_key(pc))
        else {
            return Ok(None);
        };
        let warps = self.warps()?;
        let own = warps.iter().filter(|(other, _)| other.id == warp.id);
        let here = own.flat_map(|(_, threads)| among(threads, warp.active_lanes));
        self.arrival(&self.in_order_of_preference(here.collect()), address)
    }

    /// Judges the threads that have come to a trap at `address`.
    fn arrival(&mut self, here: &[DeviceThread], address: u64) -> Result<Option<PendingStop>> {
        let entry = self.entry()?;
        let hits = here.iter().map(|thread| (thread.lane.warp, address));
        entry.suspension.reported_hits.extend(hits);
        let threads: Vec<_> = here.iter().copied().map(Focus::Device).collect();
        if !entry.is_own_trap(address) {
            return Ok(threads
                .first()
                .map(|&it| PendingStop::new(it, StopReason::DeviceTrap)));
        }
        if let Some((window, line)) = self.judge().autostep(&threads, address) {
            let autosteps = &mut self.entry()?.suspension.autosteps;
            autosteps.begin(here, window, address, line);
        }
        Ok(self.judge().judge(&threads, address))
    }

    /// Only the moved thread counts, and only its warp is read unless something is wrong.
    pub fn after_motion(&mut self, thread: DeviceThread) -> Result<MotionEnd> {
        if let Some(pending) = self.finding_or_watchpoint()? {
            return Ok(MotionEnd::Stop(pending));
        }
        let warp = self
            .entry()?
            .device
            .borrow()
            .warp(thread.lane.warp)?
            .filter(|warp| thread.lives_in(warp));
        let is_calm = warp.as_ref().is_some_and(|warp| {
            warp.exception.is_none() && warp.active_lanes >> thread.lane.lane & 1 == 1
        });
        if !is_calm && let Some(pending) = self.find_exception()? {
            return Ok(MotionEnd::Stop(pending));
        }
        let Some(warp) = warp else {
            let same_launch = Coordinates {
                kernel: Some(thread.kernel),
                ..Coordinates::default()
            };
            return Ok(
                match self
                    .devices()
                    .nearest_thread(&same_launch, self.preferred)?
                {
                    Some(other) => MotionEnd::Stop(PendingStop::new(
                        Focus::Device(other),
                        StopReason::ThreadExited,
                    )),
                    None => MotionEnd::LaunchEnded,
                },
            );
        };
        let pc = warp.pcs[usize::from(thread.lane.lane)];
        let focus = Focus::Device(thread);
        let suspension = &mut self.entry()?.suspension;
        suspension.reported_hits.insert((warp.id, pc));
        if warp.hit_lanes != 0
            && !suspension.removed_breakpoints.contains(&pc)
            && !self.judge().has_breakpoint_at(focus, pc)
        {
            return Ok(MotionEnd::Stop(PendingStop::new(
                focus,
                StopReason::DeviceTrap,
            )));
        }
        Ok(self
            .judge()
            .judge(&[focus], pc)
            .map_or(MotionEnd::Arrived, MotionEnd::Stop))
    }
}
