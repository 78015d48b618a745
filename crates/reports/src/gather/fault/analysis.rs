//! The one model of a device fault: the warps with an exception, by launch and then by site.
//!
//! `run` and `explain` make a `FaultRecord` of it, and `check` a `FindingRecord`.

use crate::data::StackRecord;
use crate::gather::Inspector;
use crate::text::fault::exception_words;
use crate::{grouped, merged};
use engine::{DeviceThread, Result, Stack};
use target::{Exception, ExceptionKind, Grid, LaneMask, Warp};

/// A launch in which threads have faulted.
pub struct FaultedLaunch {
    /// `None` if the launch has ended, or if an exited warp could be of several.
    pub grid: Option<Grid>,
    /// Any thread of the launch that is still resident.
    pub live_thread: Option<DeviceThread>,
    /// At least one. The site whose threads are known best comes first.
    pub sites: Vec<FaultedSite>,
}

/// The warps that have had one kind of exception with one stack of source lines.
pub struct FaultedSite {
    /// At least one. The warp whose threads are known best comes first.
    pub warps: Vec<FaultedWarp>,
    /// The first warp's faulting instruction and return addresses. Empty if they are unknown.
    pub addresses: Vec<u64>,
    /// The frames at `addresses`.
    pub stack: Stack,
}

/// A warp with an exception.
pub struct FaultedWarp {
    pub warp: Warp,
    /// All its live threads. There are none if the warp has exited.
    pub threads: Vec<DeviceThread>,
    pub exception: Exception,
}

/// The faults of a stopped process. Those of an unknown launch come last.
pub fn faulted_launches(inspector: &Inspector) -> Result<Vec<FaultedLaunch>> {
    let grids = inspector.devices().grids()?;
    let warps = inspector.devices().warps()?;
    let faulted = warps.iter().filter_map(|(warp, threads)| {
        Some(FaultedWarp {
            exception: exception_of(warp)?,
            warp: warp.clone(),
            threads: threads.clone(),
        })
    });
    let mut by_grid = grouped(faulted, |faulted| faulted.grid_index(inspector, &grids));
    by_grid.sort_by_key(|(index, _)| index.is_none());
    let live_thread = |grid: &Grid| {
        let mut threads = warps.iter().flat_map(|(_, threads)| threads);
        threads.find(|it| it.launch() == grid.launch()).copied()
    };
    let launches = by_grid.into_iter().map(|(index, faulted)| {
        let grid = index.map(|index| grids[index].clone());
        FaultedLaunch {
            live_thread: grid.as_ref().and_then(live_thread),
            grid,
            sites: sites(inspector, faulted),
        }
    });
    Ok(launches.collect())
}

/// In a core that the driver wrote, a warp is held only by a `brkpt` or a `trap` in its code.
fn exception_of(warp: &Warp) -> Option<Exception> {
    let trap = (warp.hit_lanes != 0).then_some(Exception {
        kind: ExceptionKind::Trap,
        lanes: warp.hit_lanes,
        pc: None,
        address: None,
        detail: None,
        function: None,
    });
    warp.exception.clone().or(trap)
}

fn sites(inspector: &Inspector, mut warps: Vec<FaultedWarp>) -> Vec<FaultedSite> {
    warps.sort_by_key(|it| (it.exception.lanes == 0, it.threads.is_empty()));
    let kind = |warp: &FaultedWarp| exception_words(warp.exception.kind);
    let by_address = grouped(warps, |warp| (kind(warp), warp.faulting_stack(inspector)));
    let sites = by_address
        .into_iter()
        .map(|((_, addresses), warps)| FaultedSite {
            stack: inspector.stack_at(&addresses),
            addresses,
            warps,
        });
    // An unrolled loop makes many instructions of one line. Without lines, they stay apart.
    let key = |site: &FaultedSite| {
        let stack = StackRecord::from(&*site.stack);
        let addresses = stack.lead_line().is_none().then(|| site.addresses.clone());
        (kind(&site.warps[0]), stack, addresses)
    };
    merged(sites, key, |first, next| first.warps.extend(next.warps))
}

impl FaultedSite {
    /// The threads that are or may be at fault, starting with those of the first warp.
    pub fn suspects(&self) -> Vec<DeviceThread> {
        self.warps.iter().flat_map(FaultedWarp::suspects).collect()
    }

    /// Whether every suspect is certainly at fault. A GPU may name only the warp.
    pub fn are_threads_exact(&self) -> bool {
        let is_exact = |it: &FaultedWarp| it.exception.lanes != 0 || it.suspects().count() <= 1;
        self.warps.iter().all(is_exact)
    }

    /// The name of the kernel, if the stack is known all the way out to it.
    pub fn kernel_name(&self, inspector: &Inspector) -> Option<String> {
        let outermost = inspector.function_at(*self.addresses.last()?)?;
        outermost.is_kernel.then_some(outermost.name)
    }
}

impl FaultedWarp {
    /// The threads at fault, or else those that may be.
    pub fn suspects(&self) -> impl Iterator<Item = DeviceThread> {
        let lanes = [self.exception.lanes, self.warp.active_lanes]
            .into_iter()
            .find(|lanes| lanes & self.warp.live_lanes != 0)
            .unwrap_or(LaneMask::MAX);
        let threads = self.threads.iter().copied();
        threads.filter(move |thread| lanes >> thread.lane.lane & 1 == 1)
    }

    /// The pc and return addresses that its first suspect has now. On a GPU they are often past
    /// the fault.
    pub fn present_stack(&self, inspector: &Inspector) -> Vec<u64> {
        self.suspects()
            .next()
            .and_then(|thread| inspector.devices().call_stack(thread).ok())
            .unwrap_or_default()
    }

    /// The faulting instruction, and its return addresses if the thread is still in that call.
    fn faulting_stack(&self, inspector: &Inspector) -> Vec<u64> {
        let Some(pc) = self.exception.pc else {
            return self.present_stack(inspector);
        };
        let function = inspector.function_at(pc);
        if function.as_ref().is_some_and(|function| function.is_kernel) {
            return vec![pc];
        }
        let is_inside = |address: &u64| {
            let mut ranges = function.iter().flat_map(|function| &function.ranges);
            *address == pc || ranges.any(|range| range.contains(address))
        };
        let present = self.present_stack(inspector).into_iter();
        let callers = present.skip_while(|address| !is_inside(address)).skip(1);
        std::iter::once(pc).chain(callers).collect()
    }

    /// The one of `grids` that the warp belongs to. A warp that has exited no longer names its
    /// grid, so it is matched by the kernel that holds its faulting instruction.
    fn grid_index(&self, inspector: &Inspector, grids: &[Grid]) -> Option<usize> {
        let function = self.exception.pc.and_then(|pc| inspector.function_at(pc));
        let entry = function.filter(|it| it.is_kernel).map(|it| it.entry);
        let fits = |grid: &Grid| match self.threads.is_empty() {
            _ if grid.device != self.warp.id.device => false,
            true => entry.is_none_or(|entry| entry == grid.entry),
            false => grid.id == self.warp.grid,
        };
        let mut fitting = (0..grids.len()).filter(|index| fits(&grids[*index]));
        fitting.next().filter(|_| fitting.next().is_none())
    }
}
