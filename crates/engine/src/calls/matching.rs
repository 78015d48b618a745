//! Finding the call that made a grid, where the device cannot say.

use super::Calls;
use super::allocations::AllocationRecord;
use super::queue::LastWait;
use crate::Stack;
use crate::stacks::{Recorded, with_signature};
use backend::{KernelLaunch, QueuedLaunch};
use debuginfo::{Function, Image, Location, Variable, View};
use std::rc::Rc;
use target::{Device, Dim3, Grid, LaneId, LaunchId, Origin, lanes_of};

/// The call that made a grid, as far as that is known.
#[derive(Clone, Copy)]
pub(crate) struct Maker {
    /// That call, or the latest of several with one stack.
    pub origin: Origin,
    pub is_unique: bool,
}

/// A launch that the program has made, which need not have run.
#[derive(Clone)]
pub struct PastLaunch {
    /// Orders it among the others.
    pub origin: Origin,
    /// `None` for a graph.
    pub kernel: Option<PastKernel>,
    /// The call that made it.
    pub stack: Stack,
}

/// The kernel of a [`PastLaunch`].
#[derive(Clone)]
pub struct PastKernel {
    /// Demangled, without its parameters.
    pub name: Option<String>,
    /// In blocks.
    pub grid_dim: Dim3,
    /// In threads.
    pub block_dim: Dim3,
    launch: KernelLaunch,
}

impl PastKernel {
    /// Whether both were given the same bytes.
    pub fn has_same_arguments(&self, other: &Self) -> bool {
        self.launch.arguments == other.launch.arguments
    }
}

/// A kernel in a device's code.
struct LoadedKernel {
    image: Image,
    function: Function,
    symbol: String,
}

impl LoadedKernel {
    fn is_kernel_of(&self, launch: &KernelLaunch) -> bool {
        let kernel = launch.kernel.as_ref();
        kernel.is_none_or(|kernel| kernel.name == self.symbol)
    }

    /// The bytes of each parameter of a running grid, where they can be read.
    fn read_parameters(&self, device: &dyn Device, grid: &Grid) -> Option<Vec<Vec<u8>>> {
        let warps = device.warps().ok()?;
        let mut own = warps.iter().filter(|warp| warp.launch() == grid.launch());
        let lane = own.find_map(|warp| {
            let lane = lanes_of(warp.live_lanes).next()?;
            let warp = warp.id;
            Some(LaneId { warp, lane })
        })?;
        let read = |(address, size)| {
            let bytes = device.read_memory(Some(lane), address, size).ok()?;
            bytes.gaps.is_empty().then_some(bytes.data)
        };
        let places = self.image.kernel_parameters(&self.symbol);
        places.into_iter().map(read).collect()
    }
}

impl<'a> Calls<'a> {
    fn kernel_at(self, address: u64) -> Option<LoadedKernel> {
        let mut images = self.stacks.inferior.devices(self.process).images();
        let image = images.find(|image| image.contains(address))?.clone();
        let function = image.scopes_at(address, View::Source).pop()?.function;
        let symbol = image.symbol_at(function.entry)?.name;
        function.is_kernel.then_some(LoadedKernel {
            image,
            function,
            symbol,
        })
    }

    fn stack_of(self, launch: &QueuedLaunch) -> Option<&'a Rc<Recorded>> {
        Some(&self.record()?.launches.get(launch.origin)?.stack)
    }

    /// Says of a launch whether it has the kernel, the sizes and the parameters of a live grid.
    fn test_for(self, launch: LaunchId) -> Option<impl Fn(&KernelLaunch) -> bool> {
        let devices = self.stacks.inferior.devices(self.process);
        let device = devices.serving(launch.device).ok()?;
        let grids = device.grids().ok().filter(|_| !launch.is_nested())?;
        let grid = grids.into_iter().find(|grid| grid.launch() == launch)?;
        let kernel = self.kernel_at(grid.entry);
        let read = |kernel: &LoadedKernel| kernel.read_parameters(&*device, &grid);
        let parameters = kernel.as_ref().and_then(read).unwrap_or_default();
        Some(move |launch: &KernelLaunch| {
            (launch.grid_dim, launch.block_dim) == (grid.grid_dim, grid.block_dim)
                && kernel.as_ref().is_none_or(|it| it.is_kernel_of(launch))
                && (launch.parameters().zip(&parameters)).all(|(given, read)| given == read)
        })
    }

    /// For a grid of a graph, the sub-allocations that its launch was captured with.
    pub(super) fn captured_parts(self, launch: LaunchId) -> Option<&'a [AllocationRecord]> {
        let makers = self.makers(launch)?;
        makers.iter().all(|it| it.kernel.is_none()).then_some(())?;
        self.record()?.captures.parts(self.test_for(launch)?)
    }

    /// The launches that may have made a grid in flight, oldest first.
    fn makers(self, launch: LaunchId) -> Option<Vec<&'a QueuedLaunch>> {
        let queue = Some(&self.record()?.queue).filter(|queue| !queue.is_empty())?;
        let devices = self.stacks.inferior.devices(self.process);
        let device = devices.serving(launch.device).ok()?;
        let mut makers = queue.makers(self.test_for(launch)?);
        let announced = self.record()?.launches.of_announced(device.origin(launch)?);
        // Each run of a graph repeats the ids of its grids.
        let is_announced = |it: &&QueuedLaunch| Some(it.origin) == announced && it.kernel.is_some();
        if makers.iter().any(is_announced) {
            makers.retain(is_announced);
        }
        // A driver that is being debugged keeps the return addresses of each launch.
        let addresses = device.launch_stack(launch);
        let agreement = |launch: &QueuedLaunch| {
            let frames = self.stack_of(launch).into_iter();
            let frames = frames.flat_map(|stack| &stack.activations);
            frames.filter(|it| addresses.contains(&it.pc)).count()
        };
        if !addresses.is_empty() {
            makers.retain(|launch| launch.kernel.is_some());
            let best = makers.iter().map(|launch| agreement(launch)).max();
            makers.retain(|launch| Some(agreement(launch)) == best);
        }
        Some(makers)
    }

    pub(crate) fn maker(self, launch: LaunchId) -> Option<Maker> {
        if self.record()?.queue.is_empty() {
            let devices = self.stacks.inferior.devices(self.process);
            return Some(Maker {
                origin: devices.serving(launch.device).ok()?.origin(launch)?,
                is_unique: true,
            });
        }
        let makers = self.makers(launch)?;
        let (latest, others) = makers.split_last()?;
        let stack = self.stack_of(latest)?;
        let has_same_stack = |other: &&QueuedLaunch| {
            let other = self.stack_of(other);
            other.is_some_and(|other| Rc::ptr_eq(other, stack))
        };
        others.iter().all(has_same_stack).then_some(Maker {
            origin: latest.origin,
            is_unique: others.is_empty(),
        })
    }

    /// The distinct stacks of the launches that may have made a grid in flight.
    pub(crate) fn possible_stacks(self, launch: LaunchId) -> Vec<&'a Rc<Recorded>> {
        let makers = self.makers(launch).into_iter().flatten();
        let mut stacks: Vec<_> = makers.filter_map(|it| self.stack_of(it)).collect();
        stacks.sort_by_key(|stack| Rc::as_ptr(stack));
        stacks.dedup_by_key(|stack| Rc::as_ptr(stack));
        stacks
    }

    fn past(self, launch: &QueuedLaunch) -> PastLaunch {
        let kernel = launch.kernel.clone().map(|launch| PastKernel {
            name: launch.kernel.as_ref().map(|kernel| {
                let name = debuginfo::demangle(&kernel.name);
                crate::without_signature(&name).into()
            }),
            grid_dim: launch.grid_dim,
            block_dim: launch.block_dim,
            launch,
        });
        let stack = self.stack_of(launch).map(|it| self.stacks.entries(it));
        PastLaunch {
            origin: launch.origin,
            kernel,
            stack: stack.unwrap_or_default(),
        }
    }

    /// The launches that may have made a grid in flight, oldest first. It is empty where the device
    /// knows the launch itself.
    pub fn suspects_for_grid(self, launch: LaunchId) -> Vec<PastLaunch> {
        let makers = self.makers(launch).into_iter().flatten();
        makers.map(|it| self.past(it)).collect()
    }

    /// The same for a grid that has ended, and of which only a faulting instruction may be known.
    pub fn suspects_for_ended_grid(self, pc: Option<u64>) -> Vec<PastLaunch> {
        let kernel = pc.and_then(|pc| self.kernel_at(pc));
        let fits = |launch: &&QueuedLaunch| {
            let both = kernel.as_ref().zip(launch.kernel.as_ref());
            both.is_none_or(|(kernel, launch)| kernel.is_kernel_of(launch))
        };
        let queues = self.record().into_iter().map(|record| &record.queue);
        let unfinished = queues.flat_map(|queue| queue.unfinished(LastWait::Doubtful));
        unfinished.filter(fits).map(|it| self.past(it)).collect()
    }

    /// The launches before one, latest first.
    pub fn launches_before(self, origin: Origin) -> impl Iterator<Item = PastLaunch> + 'a {
        let queues = self.record().into_iter().map(|record| &record.queue);
        let earlier = queues.flat_map(move |queue| queue.before(origin));
        earlier.map(move |launch| self.past(launch))
    }

    /// The parameters of the kernel that holds `pc`, with the values that a launch gave them.
    pub fn parameters_of(self, pc: u64, given: &PastKernel) -> Option<Vec<Variable>> {
        let LoadedKernel {
            image, function, ..
        } = self.kernel_at(pc)?;
        let view = self.stacks.settings.view;
        let start = function.after_prologue;
        let outermost = image.scopes_at(start, view).len().checked_sub(1)?;
        let mut parameters = image.variables_at(start, outermost, view);
        parameters.retain(|variable| variable.is_parameter);
        let values: Vec<_> = given.launch.parameters().collect();
        let sizes = values.iter().map(|bytes| Some(bytes.len() as u64));
        (sizes.eq(parameters.iter().map(|it| it.ty.size()))).then_some(())?;
        for (parameter, bytes) in parameters.iter_mut().zip(values) {
            parameter.location = Location::Constant(bytes.into());
        }
        let process = Some(self.process);
        let signature = self.stacks.signature(process, &image, &function, view);
        Some(with_signature(parameters, signature.as_ref()))
    }
}
