//! What the record of launches adds to a fault, where the device does not know who launched it.

use super::analysis::FaultedLaunch;
use crate::data::{BriefLaunch, KernelRecord};
use crate::gather::Inspector;
use crate::gather::kernel::{self, InspectedKernel};
use crate::gather::stack::{lead_frame, outside_cuda};
use crate::grouped;
use engine::{Calls, PastLaunch};

/// How many earlier launches a report has, and how many that may be at fault.
const MOST_LAUNCHES: usize = 5;

/// The launches that may be at fault, oldest first.
pub struct Suspects<'a> {
    calls: Calls<'a>,
    launches: Vec<PastLaunch>,
}

fn record(launch: &PastLaunch) -> BriefLaunch {
    let kernel = launch.kernel.as_ref();
    BriefLaunch {
        is_graph: kernel.is_none(),
        name: kernel.and_then(|kernel| kernel.name.clone()),
        grid_dim: kernel.map(|kernel| kernel.grid_dim),
        block_dim: kernel.map(|kernel| kernel.block_dim),
        launched_at: lead_frame(outside_cuda(&launch.stack)),
    }
}

impl<'a> Suspects<'a> {
    pub fn of(inspector: &Inspector<'a>, fault: &FaultedLaunch) -> Self {
        let calls = inspector.engine.calls(inspector.process);
        let launches = match &fault.grid {
            Some(grid) => calls.suspects_for_grid(grid.launch()),
            None => calls.suspects_for_ended_grid(fault.sites[0].addresses.first().copied()),
        };
        Self { calls, launches }
    }

    /// The ways in which they differ, the latest first. It is empty if they agree.
    pub fn alternatives(&self) -> Vec<BriefLaunch> {
        let distinct = grouped(self.launches.iter().rev(), |launch| record(launch));
        let records = distinct.into_iter().map(|(record, _)| record);
        let records: Vec<_> = records.take(MOST_LAUNCHES).collect();
        if records.len() > 1 {
            records
        } else {
            Vec::new()
        }
    }

    /// The launches that came just before the one at fault, whichever that is. The latest is first.
    pub fn predecessors(&self) -> Vec<BriefLaunch> {
        let before = |launch: &PastLaunch| {
            let earlier = self.calls.launches_before(launch.origin);
            Vec::from_iter(earlier.take(MOST_LAUNCHES).map(|it| record(&it)))
        };
        let agreed = |mut some: Vec<BriefLaunch>, others: Vec<BriefLaunch>| {
            some.truncate(some.iter().zip(others).take_while(|(a, b)| *a == b).count());
            some
        };
        let all = self.launches.iter().map(before);
        all.reduce(agreed).unwrap_or_default()
    }

    /// The launch of a grid that has ended, as far as all suspects agree on it.
    pub fn ended_kernel(
        &self,
        inspector: &Inspector,
        fault: &FaultedLaunch,
    ) -> Option<InspectedKernel> {
        let latest = self.launches.last()?;
        let given = latest.kernel.as_ref()?;
        self.alternatives().is_empty().then_some(())?;
        let site = &fault.sites[0];
        let mut all = self.launches.iter().filter_map(|it| it.kernel.as_ref());
        let are_known = all.all(|other| other.has_same_arguments(given));
        let pc = site.addresses.first().filter(|_| are_known);
        let parameters = pc.and_then(|&pc| self.calls.parameters_of(pc, given));
        let context = inspector.engine.evaluator();
        let context = context.context_of_process(inspector.process);
        let record = KernelRecord {
            name: site.kernel_name(inspector).or_else(|| given.name.clone()),
            device: site.warps[0].warp.id.device,
            grid_dim: given.grid_dim,
            block_dim: given.block_dim,
            ..kernel::launched_from(inspector, &latest.stack)
        };
        Some(InspectedKernel::new(record, parameters.zip(Some(context))))
    }

    /// The one line that has launched them all, if there is one.
    pub fn sole_line(&self) -> Option<crate::data::FrameRecord> {
        let mut lines = self.launches.iter().map(|it| record(it).launched_at);
        let first = lines.next()??;
        lines.all(|it| it.as_ref() == Some(&first)).then_some(first)
    }
}
