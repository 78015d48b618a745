//! What the record of launches adds to a fault, where the device does not know who launched it.

use super::analysis::FaultedLaunch;
use crate::data::{BriefLaunch, FrameRecord, KernelRecord};
use crate::gather::Inspector;
use crate::gather::kernel::{self, InspectedKernel};
use crate::gather::stack::{lead_frame, outside_cuda};
use crate::grouped;
use engine::{Calls, PastLaunch, StackEntry};

/// How many earlier launches a report has.
const MOST_EARLIER: usize = 5;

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

/// `f` for `void space::f<int>(int *)`.
fn plain_name(function: &str) -> &str {
    let function = function.split(" [with ").next().unwrap_or(function);
    let before_arguments = engine::without_signature(function).split('<').next();
    before_arguments
        .and_then(|it| it.rsplit([' ', ':']).next())
        .unwrap_or_default()
}

impl<'a> Suspects<'a> {
    pub fn of(inspector: &Inspector<'a>, fault: &FaultedLaunch) -> Self {
        let calls = inspector.engine.calls(inspector.process);
        let site = &fault.sites[0];
        let mut launches = match &fault.grid {
            Some(grid) => calls.suspects_for_grid(grid.launch()),
            None => calls.suspects_for_ended_grid(site.addresses.first().copied()),
        };
        // The function may also be one that a kernel has called.
        if let Some(function) = &site.warps[0].exception.function {
            let is_named = |launch: &PastLaunch| {
                let name = launch.kernel.as_ref().and_then(|it| it.name.as_deref());
                name.is_none_or(|name| plain_name(name) == plain_name(function))
            };
            if (launches.iter()).any(|it| it.kernel.is_some() && is_named(it)) {
                launches.retain(is_named);
            }
        }
        Self { calls, launches }
    }

    /// The ways in which they differ, the latest first. It is empty if they agree.
    pub fn alternatives(&self) -> Vec<BriefLaunch> {
        let distinct = grouped(self.launches.iter().rev(), |launch| record(launch));
        let records = distinct.into_iter().map(|(record, _)| record);
        let records: Vec<_> = records.collect();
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
            Vec::from_iter(earlier.take(MOST_EARLIER).map(|it| record(&it)))
        };
        common_start(self.launches.iter().map(before))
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
            ..kernel::launched_from(inspector, &self.common_stack())
        };
        Some(InspectedKernel::new(record, parameters.zip(Some(context))))
    }

    /// The innermost frames that their stacks have in common.
    fn common_stack(&self) -> Vec<StackEntry> {
        let stacks = self
            .launches
            .iter()
            .map(|it| outside_cuda(&it.stack).to_vec());
        common_start(stacks)
    }

    /// The one line that has launched them all, if there is one.
    pub fn sole_line(&self) -> Option<FrameRecord> {
        let mut lines = self
            .launches
            .iter()
            .map(|it| lead_frame(outside_cuda(&it.stack)));
        let first = lines.next()??;
        lines.all(|it| it.as_ref() == Some(&first)).then_some(first)
    }
}

fn common_start<T: PartialEq>(mut lists: impl Iterator<Item = Vec<T>>) -> Vec<T> {
    let mut common = lists.next().unwrap_or_default();
    while !common.is_empty()
        && let Some(list) = lists.next()
    {
        common.truncate(common.iter().zip(list).take_while(|(a, b)| *a == b).count());
    }
    common
}
