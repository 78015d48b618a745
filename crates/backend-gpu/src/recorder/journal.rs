//! What the records mean, as events for the engine.

use super::kernels::KnownKernels;
use super::probes::{Meaning, Probes};
use super::stacks::KnownStacks;
use super::stalls::Progress;
use super::watched::WatchedCalls;
use crate::handles::allocated_range;
use backend::{CallEvent, CallSite, KernelLaunch, QueuedLaunch, RecordedStack};
use cuda_api::{EntryPoint, Parameter, Role};
use rustc_hash::{FxHashMap, FxHashSet};
use shim::pools::PoolChange;
use shim::recorder::launches::LaunchWords;
use std::collections::BTreeMap;
use std::ops::Range;
use target::{Dim3, Origin, Tid};

/// The handle of the legacy default stream of whichever context is current.
const LEGACY_STREAM: u64 = 1;
/// The handle of the calling thread's own default stream.
const PER_THREAD_STREAM: u64 = 2;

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
    pub watched: WatchedCalls,
    pub progress: Progress,
    /// The end of each live allocation of CUDA's own, by its start.
    allocations: BTreeMap<u64, u64>,
    last_launch: Origin,
    /// Each thread's latest wait, with the stream and the last launch that it covers. Only the
    /// start of a wait is recorded, so it counts with the thread's next record.
    waits: FxHashMap<Tid, (Option<u64>, Origin)>,
    /// The streams whose launches go into a graph, and do not run.
    capturing: FxHashSet<u64>,
    /// The size of each heap that NVTX has been told of, by its start.
    heaps: FxHashMap<u64, u64>,
}

/// One number for each stream, whichever handle names it.
fn stream_id(handle: u64, entry_point: EntryPoint, tid: Tid) -> u64 {
    match (handle, entry_point.is_per_thread) {
        // Other handles are aligned addresses.
        (PER_THREAD_STREAM, _) | (0, true) => (tid as u64) << 2 | PER_THREAD_STREAM,
        (0, false) => LEGACY_STREAM,
        _ => handle,
    }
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

    /// The threads whose last record is a wait.
    pub fn waiting_threads(&self) -> Vec<Tid> {
        self.waits.keys().copied().collect()
    }

    /// The thread is back from its wait, if it was in one.
    pub fn end_wait(&mut self, tid: Tid) {
        if let Some((stream, through)) = self.waits.remove(&tid) {
            self.progress.note_wait(stream, through);
            self.events.push(CallEvent::Finished { stream, through });
        }
    }

    pub fn add(&mut self, names: Names, record: &[u64]) -> Option<()> {
        let (&[who, stack], words) = record.split_first_chunk()?;
        let tid = (who >> 32) as Tid;
        // The record of a failure may be that of the wait itself.
        if words.len() == 1 {
            self.waits.remove(&tid);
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
        let stream_of = |handle| stream_id(handle, entry_point, tid);
        let (stream, kernel) = match function.role {
            Role::LaunchKernel => {
                let (launch, rest): (&LaunchWords, _) = words.split_first_chunk()?;
                (
                    *launch.last()?,
                    Some(kernel_launch(names.kernels, launch, rest)),
                )
            }
            Role::LaunchGraph => (argument(Parameter::Stream)?, None),
            Role::Free => return self.free(site, argument(Parameter::DevicePointer)?),
            Role::Allocate | Role::AllocatePitched | Role::Map => {
                let range = allocated_range(function.role, argument)?;
                self.allocations.insert(range.start, range.end);
                self.events.push(CallEvent::Allocated { site, range });
                return Some(());
            }
            role => {
                let stream = stream_of(argument(Parameter::Stream).unwrap_or(0));
                return self.change_stream(tid, role, stream);
            }
        };
        let stream = Some(stream_of(stream)).filter(|it| !self.capturing.contains(it))?;
        self.last_launch += 1;
        self.progress.note_launch(stream, self.last_launch);
        let launch = QueuedLaunch {
            origin: self.last_launch,
            stream,
            kernel,
        };
        self.events.push(CallEvent::Queued {
            site,
            launch,
            is_stack_fresh,
        });
        Some(())
    }

    fn change_stream(&mut self, tid: Tid, role: Role, stream: u64) -> Option<()> {
        match role {
            Role::BeginCapture => _ = self.capturing.insert(stream),
            Role::EndCapture => _ = self.capturing.remove(&stream),
            Role::SynchronizeDevice => _ = self.waits.insert(tid, (None, self.last_launch)),
            Role::SynchronizeStream | Role::CopyToHost => {
                self.waits.insert(tid, (Some(stream), self.last_launch));
            }
            _ => {}
        }
        Some(())
    }

    fn free(&mut self, site: CallSite, address: u64) -> Option<()> {
        self.allocations.remove(&address);
        self.events.push(CallEvent::Freed { site, address });
        Some(())
    }

    /// A size of 0 frees the part.
    fn change_part(&mut self, site: CallSite, address: u64, size: u64) -> Option<()> {
        let range = address..address.checked_add(size)?;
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
        self.events.push(CallEvent::PoolEmptied { site, range });
        Some(())
    }
}
