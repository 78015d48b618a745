//! What the records mean, as events for the engine.

use super::graph_clones::GraphClones;
use super::kernels::KnownKernels;
use super::probes::{Meaning, Probes};
use super::stacks::KnownStacks;
use super::stalls::Progress;
use super::streams::{Awaited, Stream, Streams};
use super::watched::WatchedCalls;
use crate::handles::allocated_range;
use backend::{CallEvent, CallSite, KernelLaunch, QueuedLaunch, RecordedStack};
use cuda_api::{Parameter, Role};
use emulator::{PoolUse, SubAllocations};
use rustc_hash::FxHashMap;
use shim::pools::PoolChange;
use shim::recorder::launches::LaunchWords;
use std::collections::BTreeMap;
use std::ops::Range;
use target::Origin;
use target::{Dim3, Tid};

/// What a record refers to by number.
#[derive(Clone, Copy)]
pub struct Names<'a> {
    pub probes: &'a Probes,
    pub stacks: &'a KnownStacks,
    pub kernels: &'a KnownKernels,
    /// Stands for a stack that could not be read.
    pub no_stack: &'a RecordedStack,
}

/// Follows the records of one process, in their order.
#[derive(Default)]
pub struct Journal {
    /// What the engine has not been told yet.
    pub events: Vec<CallEvent>,
    watched: WatchedCalls,
    pub progress: Progress,
    /// The end of each live allocation of CUDA's own, by its start.
    allocations: BTreeMap<u64, u64>,
    pub streams: Streams,
    /// The size of each heap that NVTX has been told of, by its start.
    heaps: FxHashMap<u64, u64>,
    /// The end of each live sub-allocation, by its start.
    parts: BTreeMap<u64, u64>,
    /// Each thread's latest launch, while launches may be offered.
    pub offered: Option<FxHashMap<Tid, OfferedLaunch>>,
    pub graph_clones: GraphClones,
}

/// A launch that does not go into a graph.
#[derive(Clone)]
pub struct OfferedLaunch {
    /// `None` for one that has been taken to go into a graph, though the driver says otherwise.
    pub origin: Option<Origin>,
    /// `None` for a graph.
    pub kernel: Option<KernelLaunch>,
    /// See [`Stream::handle`].
    pub stream: u64,
}

fn kernel_launch(kernels: &KnownKernels, words: &LaunchWords, rest: &[u64]) -> KernelLaunch {
    let size = |at: usize| Dim3::new(words[at] as u32, words[at + 1] as u32, words[at + 2] as u32);
    KernelLaunch {
        kernel: kernels.get(words[0]).cloned(),
        grid_dim: size(1),
        block_dim: size(4),
        arguments: bytemuck::cast_slice(rest).into(),
    }
}

impl Journal {
    /// The device memory that is known to be mapped.
    pub fn mapped(&self) -> Vec<Range<u64>> {
        let all = self.allocations.iter();
        all.map(|(&start, &end)| start..end).collect()
    }

    /// How the program's pools are divided now.
    pub fn sub_allocations(&self) -> SubAllocations {
        let mut all = SubAllocations::default();
        for (&start, &end) in &self.allocations {
            let is_pool = self.parts.range(start..end).next().is_some();
            all.set(start..end, is_pool.then_some(PoolUse::Unused));
        }
        for (&start, &end) in &self.parts {
            all.set(start..end, Some(PoolUse::Live));
        }
        all
    }

    /// The thread is back from its wait, if it was in one.
    pub fn end_wait(&mut self, tid: Tid) {
        self.events.extend(self.streams.end_wait(tid));
    }

    pub fn add(&mut self, names: Names, record: &[u64]) -> Option<()> {
        let (&[who, stack], words) = record.split_first_chunk()?;
        let tid = (who >> 32) as Tid;
        // The record of a failure may be that of the wait itself.
        if words.len() == 1 {
            self.streams.forget_wait(tid);
        }
        self.end_wait(tid);
        self.progress.note_record(tid);
        let known = names.stacks.get(stack & !1);
        let is_stack_fresh = known.is_some() && stack & 1 == 1;
        let site = CallSite {
            tid,
            stack: known.unwrap_or_else(|| names.no_stack.clone()),
        };
        let probed = names.probes.site(who)?;
        let entry_point = match (probed.meaning, words) {
            (Meaning::Cuda(entry_point), &[word]) => {
                let event = self.watched.add(site, entry_point, probed.watch?, word);
                self.events.extend(event);
                return Some(());
            }
            (Meaning::Cuda(entry_point), _) => entry_point,
            (Meaning::Tensor, &[address, size]) => return self.change_part(site, address, size),
            (Meaning::PoolChange, &[change, address, size, _]) => {
                return self.change_pool(site, PoolChange::from_number(change)?, address, size);
            }
            _ => return None,
        };
        let function = entry_point.function;
        let argument = |parameter| words.get(function.position(parameter)?).copied();
        let stream_of = |handle| Stream::named(handle, entry_point, tid);
        let named_stream = stream_of(argument(Parameter::Stream).unwrap_or(0));
        let (stream, context, kernel) = match function.role {
            Role::LaunchKernel => {
                let (launch, rest): (&LaunchWords, _) = words.split_first_chunk()?;
                let [.., stream, context] = *launch;
                let kernel = kernel_launch(names.kernels, launch, rest);
                (stream_of(stream), context, Some(kernel))
            }
            Role::LaunchGraph => (named_stream, *words.last()?, None),
            Role::InstantiateGraph | Role::UpdateGraph => {
                let &[instance, clone] = words.first_chunk()?;
                self.graph_clones.set(instance, clone);
                return Some(());
            }
            Role::DestroyGraph => return words.first().map(|&it| self.graph_clones.set(it, 0)),
            Role::ChangeGraphNode => {
                return words.first().map(|&it| self.graph_clones.note_change(it));
            }
            Role::Free => return self.free(site, argument(Parameter::DevicePointer)?),
            Role::Allocate | Role::AllocatePitched | Role::Map => {
                let range = allocated_range(function.role, argument)?;
                self.allocations.insert(range.start, range.end);
                self.events.push(CallEvent::Allocated { site, range });
                return Some(());
            }
            role => {
                // The second revision of `cuCtxSynchronize` may name its context.
                let names_context = role == Role::SynchronizeDevice && entry_point.revision > 1;
                let context = words.first().filter(|&&it| names_context && it != 0);
                let context = *context.or(words.last())?;
                return self.change_stream(tid, role, named_stream, context);
            }
        };
        let origin = self.streams.launch(tid, stream, context);
        match &mut self.offered {
            Some(offered) if self.streams.is_capturing(stream) => _ = offered.remove(&tid),
            Some(offered) => {
                let (kernel, stream) = (kernel.clone(), stream.handle());
                offered.insert(
                    tid,
                    OfferedLaunch {
                        origin,
                        kernel,
                        stream,
                    },
                );
            }
            None => {}
        }
        let Some(origin) = origin else {
            self.events.extend(kernel.map(CallEvent::Captured));
            return Some(());
        };
        let launch = QueuedLaunch {
            origin,
            stream: stream.id(context),
            kernel,
        };
        self.progress.note_launch();
        self.events.push(CallEvent::Queued {
            site,
            launch,
            is_stack_fresh,
        });
        Some(())
    }

    fn change_stream(&mut self, tid: Tid, role: Role, stream: Stream, context: u64) -> Option<()> {
        let streams = &mut self.streams;
        match role {
            Role::BeginCapture => streams.begin_capture(tid, stream),
            Role::EndCapture => streams.end_capture(stream),
            Role::SynchronizeDevice => streams.begin_wait(tid, Awaited::Context(context)),
            Role::SynchronizeStream | Role::CopyToHost => {
                streams.begin_wait(tid, Awaited::Stream(stream.id(context)))
            }
            _ => {}
        }
        Some(())
    }

    fn free(&mut self, site: CallSite, address: u64) -> Option<()> {
        if let Some(end) = self.allocations.remove(&address) {
            self.parts
                .extract_if(address..end, |_, _| true)
                .for_each(drop);
        }
        self.events.push(CallEvent::Freed { site, address });
        Some(())
    }

    /// A size of 0 frees the part.
    fn change_part(&mut self, site: CallSite, address: u64, size: u64) -> Option<()> {
        let range = address..address.checked_add(size)?;
        match size {
            0 => self.parts.remove(&address),
            _ => self.parts.insert(address, range.end),
        };
        self.events.push(match size {
            0 => CallEvent::SubFreed { site, address },
            _ => CallEvent::SubAllocated { site, range },
        });
        Some(())
    }

    fn change_pool(
        &mut self,
        site: CallSite,
        change: PoolChange,
        address: u64,
        size: u64,
    ) -> Option<()> {
        // CuPy and NVTX also have pools of the host's memory.
        let (_, &end) = self.allocations.range(..=address).next_back()?;
        let size = size.min(end.checked_sub(address).filter(|&left| left > 0)?);
        let heap = match change {
            PoolChange::CupyAllocated | PoolChange::RegionAdded | PoolChange::RegionResized => {
                return self.change_part(site, address, size);
            }
            PoolChange::CupyFreed | PoolChange::RegionRemoved => {
                return self.change_part(site, address, 0);
            }
            PoolChange::HeapAdded => return self.heaps.insert(address, size).map(drop),
            PoolChange::HeapReset => *self.heaps.get(&address)?,
            PoolChange::HeapRemoved => self.heaps.remove(&address)?,
            PoolChange::Initialized => return None,
        };
        let range = address..address + heap;
        self.parts
            .extract_if(range.clone(), |_, _| true)
            .for_each(drop);
        self.events.push(CallEvent::PoolEmptied { site, range });
        Some(())
    }
}
