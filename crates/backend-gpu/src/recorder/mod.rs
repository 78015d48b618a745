//! The debugger's side of [`shim::recorder`], in one process.

mod graph_clones;
mod journal;
mod kernels;
mod library;
mod probes;
mod ring;
mod stacks;
mod stalls;
mod streams;
mod tables;
mod watched;

pub use library::{RecorderLibrary, recorder_path};

use crate::driver;
use crate::handover::Selection;
use backend::{CallEvent, HookContext, Object, pools, shim_symbol};
use graph_clones::GraphClones;
use journal::{Journal, Names, OfferedLaunch};
use kernels::KnownKernels;
use probes::Probes;
use ring::SharedRing;
use shim::recorder::handover::Handover;
use shim::recorder::launches::Queries;
use shim::recorder::{RECORDER_SYMBOL, REQUEST_SYMBOL, Recorder, Request};
use stacks::KnownStacks;
use std::mem::offset_of;
use std::ops::Range;
use std::time::Duration;
use target::{Error, Result, Tid};

/// The last function of [`Queries`], which the program calls too.
const SYNCHRONIZE: &str = "cuCtxSynchronize";
/// The others, in its order.
pub const QUERIES: [&str; 5] = [
    "cuKernelGetName",
    "cuFuncGetName",
    "cuKernelGetParamInfo",
    "cuFuncGetParamInfo",
    "cuCtxGetCurrent",
];

/// What changes in the recorder's work while the program runs.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Orders {
    pub pauses_launches: bool,
    pub ignores_failures: bool,
}

/// The recorder of one process.
pub struct Recording {
    /// That of the [`Recorder`].
    pub address: u64,
    /// Where the recorder stops with a [`Request`].
    pub request_hook: u64,
    probes: Probes,
    /// The driver has all its probes.
    has_driver: bool,
    has_had_launches: bool,
    orders: Orders,
    /// The recorder has asked for the ring to be emptied.
    is_due: bool,
    has_given_up: bool,
    stacks: KnownStacks,
    kernels: KnownKernels,
    /// Set while it records.
    ring: Option<SharedRing>,
    journal: Journal,
}

impl Recording {
    fn new(address: u64, request_hook: u64, probes: Probes) -> Self {
        Self {
            address,
            request_hook,
            probes,
            has_driver: false,
            has_had_launches: false,
            orders: Orders::default(),
            is_due: false,
            has_given_up: false,
            stacks: KnownStacks::new(address),
            kernels: KnownKernels::new(address),
            ring: None,
            journal: Journal::default(),
        }
    }

    /// For the library that has just been loaded.
    pub fn in_shim(context: &mut HookContext, shim: &Object) -> Option<Self> {
        let mut probes = Probes::default();
        probes.add_to_shim(context, shim)?;
        let [address, request] =
            [RECORDER_SYMBOL, REQUEST_SYMBOL].map(|it| shim_symbol(context, it));
        Some(Self::new(address?, request?, probes))
    }

    /// For a child with its own memory. One whose parent has started the driver cannot use it, so
    /// its calls are only watched.
    pub fn for_child(&self, child: &HookContext) -> Option<Self> {
        let mut copy = Self {
            has_driver: self.has_driver && !self.has_had_launches,
            stacks: self.stacks.for_child(child),
            orders: self.orders,
            ..Self::new(self.address, self.request_hook, self.probes.clone())
        };
        if self.is_on() {
            copy.stop(child).ok()?;
            let no_queries = [0; size_of::<Queries>()];
            copy.write(child, offset_of!(Recorder, queries), &no_queries)
                .ok()?;
            copy.keep_watching(child).ok()?;
        }
        Some(copy)
    }

    fn write(&self, context: &HookContext, offset: usize, bytes: &[u8]) -> Result<()> {
        context.write(self.address + offset as u64, bytes)
    }

    /// Whether every launch and allocation is being recorded.
    pub fn has_launches(&self) -> bool {
        self.has_had_launches && self.is_on()
    }

    /// The same, or it has been until the recorder gave up.
    pub fn has_had_launches(&self) -> bool {
        self.has_had_launches
    }

    pub fn is_on(&self) -> bool {
        self.ring.is_some()
    }

    /// Whether the calls of the function at `address` need no hook to be timed.
    pub fn times(&self, address: u64) -> bool {
        self.probes.timed.contains(&address)
    }

    /// The device memory that was mapped when the ring was last emptied.
    pub fn mapped(&self) -> Vec<Range<u64>> {
        self.journal.mapped()
    }

    /// Puts probes into new objects, none of whose code has run.
    pub fn add(&mut self, context: &mut HookContext, objects: &[Object]) -> Result<()> {
        for object in objects.iter().filter(|object| !object.is_shim()) {
            let is_whole = self.probes.add_to_cuda(context, object);
            if context.interests.traced_calls.is_some() {
                continue;
            }
            if driver::defines_api(object) {
                self.has_driver = is_whole;
            }
            self.probes.add_to_pytorch(context, object);
            pools::follow_cupy(context, &mut self.probes.room, object);
            pools::offer_to_nvtx(context, object);
        }
        self.keep_watching(context)
    }

    /// Calls are watched from the first, which may come before the driver is loaded.
    fn keep_watching(&mut self, context: &HookContext) -> Result<()> {
        match self.probes.watch_any() && !self.has_given_up {
            true => self.switch_on(context),
            false => Ok(()),
        }
    }

    /// Begins to record launches, if the driver has its probes and can describe its kernels.
    pub fn start(&mut self, context: &HookContext) -> Result<()> {
        let names = QUERIES.into_iter().chain([SYNCHRONIZE]);
        let queries: Option<Vec<u64>> = names.map(|it| driver::symbol(context, it)).collect();
        let Some(queries) = queries.filter(|_| self.has_driver) else {
            return Ok(());
        };
        let queries = bytemuck::cast_slice(&queries);
        self.write(context, offset_of!(Recorder, queries), queries)?;
        self.has_had_launches = true;
        self.switch_on(context)
    }

    fn switch_on(&mut self, context: &HookContext) -> Result<()> {
        if self.is_on() {
            return Ok(());
        }
        let ring = SharedRing::new()
            .map_err(|error| Error::Failed(format!("Cannot record CUDA calls: {error}.")))?;
        let path = ring.path() + "\0";
        self.write(context, offset_of!(Recorder, ring_path), path.as_bytes())?;
        self.write(context, offset_of!(Recorder, ring), &0usize.to_le_bytes())?;
        self.ring = Some(ring);
        let pid = context.pid.to_le_bytes();
        self.write(context, offset_of!(Recorder, pid), &pid)
    }

    /// A thread that is inside the recorder goes on with what it has read.
    pub fn stop(&mut self, context: &HookContext) -> Result<()> {
        self.ring = None;
        self.write(context, offset_of!(Recorder, ring_path), &[0])?;
        self.write(context, offset_of!(Recorder, pid), &[0; 4])
    }

    /// See [`Recorder::resetting_thread`].
    pub fn resetting_thread(&self, context: &HookContext) -> Option<Tid> {
        let address = self.address + offset_of!(Recorder, resetting_thread) as u64;
        Some(context.read_word(address)? as Tid)
    }

    /// The GPU has been seen with nothing to do.
    pub fn note_idle_gpu(&mut self) {
        self.journal.progress.note_idle_gpu();
    }

    /// See [`stalls::Progress::has_stalled`].
    pub fn has_stalled(&mut self, context: &HookContext, patience: Duration) -> bool {
        let Journal {
            streams, progress, ..
        } = &mut self.journal;
        let is_busy = streams.have_unfinished_launches();
        // Making the first context may take long, and no kernel can hang before then.
        patience.is_zero()
            || self.ring.is_none()
            || streams.launch_count() > 0 && progress.has_stalled(context, is_busy, patience)
    }

    pub fn give_orders(&mut self, context: &HookContext, orders: Orders) -> Result<()> {
        if std::mem::replace(&mut self.orders, orders) == orders {
            return Ok(());
        }
        let pauses = [orders.pauses_launches.into()];
        self.write(context, offset_of!(Recorder, pauses_launches), &pauses)?;
        let ignores = [orders.ignores_failures.into()];
        self.write(context, offset_of!(Recorder, ignores_failures), &ignores)
    }

    /// How many launches may be in flight, at most.
    pub fn backlog(&mut self, context: &mut HookContext) -> u64 {
        self.drain(context);
        self.journal.streams.backlog()
    }

    /// How many launches the ring has given.
    pub fn launch_count(&self) -> u64 {
        self.journal.streams.launch_count()
    }

    pub fn forget_code(&mut self, context: &mut HookContext, removed: &[Object]) -> Result<()> {
        self.drain(context);
        let is_removed = |address| removed.iter().any(|it| it.image.contains(address));
        self.probes.timed.retain(|&address| !is_removed(address));
        self.stacks.forget_code(context, removed)
    }

    pub fn forget_handles(&mut self, context: &HookContext) -> Result<()> {
        self.kernels.forget_handles(context)
    }

    /// Answers a request that is not about a core.
    pub fn serve(
        &mut self,
        context: &mut HookContext,
        tid: Tid,
        request: Request,
        words: [u64; 3],
    ) -> Result<()> {
        match request {
            Request::Rule => self.stacks.teach_rule(context, words[0])?,
            Request::Stack => self.stacks.learn(context, &self.probes, tid, words)?,
            Request::Kernel => self.kernels.learn(context, words[0], words[1])?,
            Request::Report => self.report(context),
            Request::GiveUp => {
                self.drain(context);
                self.give_up(context);
            }
            // The thread goes on first.
            _ => self.is_due = true,
        }
        Ok(())
    }

    /// Reports what has been recorded, if the recorder has asked for that.
    pub fn poll(&mut self, context: &mut HookContext) {
        if self.is_due {
            self.report(context);
        }
    }

    /// Reports all that has been recorded.
    pub fn report(&mut self, context: &mut HookContext) {
        self.is_due = false;
        self.drain(context);
        let events = self.journal.events.drain(..);
        context.events.extend(events.map(Into::into));
    }

    /// The same, with the end of each wait whose thread is stopped elsewhere or gone.
    pub fn report_with_waits(&mut self, context: &mut HookContext) {
        self.drain(context);
        for tid in self.journal.streams.waiting_threads() {
            if !driver::is_running_on(context, tid) {
                self.journal.end_wait(tid);
            }
        }
        self.report(context);
    }

    pub fn drain(&mut self, context: &mut HookContext) {
        let Some(ring) = self.ring.as_ref().map(SharedRing::ring) else {
            return;
        };
        let names = Names {
            probes: &self.probes,
            stacks: &self.stacks,
            kernels: &self.kernels,
            no_stack: &context.stacks.empty(),
        };
        let mut record = Vec::new();
        ring.drain(|words| {
            record.clear();
            record.extend(words);
            self.journal.add(names, &record);
        });
        if ring.has_overflowed() {
            self.give_up(context);
        }
    }

    fn give_up(&mut self, context: &mut HookContext) {
        self.has_given_up = true;
        if self.ring.take().is_some() {
            self.journal.events.push(CallEvent::Unrecorded);
            context.warn(format!(
                "Process {} cannot reach simtdbg's record of its CUDA calls, so its launches, \
                 allocations and other calls go unseen from here on.",
                context.pid
            ));
        }
    }
}

/// What [`crate::handover`] needs.
impl Recording {
    pub fn prepare_handovers(
        &self,
        context: &HookContext,
        functions: &[u64],
        mailbox: &str,
    ) -> Result<()> {
        let start = offset_of!(Recorder, handover);
        let functions = bytemuck::cast_slice(functions);
        self.write(context, start + offset_of!(Handover, functions), functions)?;
        let path = format!("{mailbox}\0");
        self.write(
            context,
            start + offset_of!(Handover, mailbox_path),
            path.as_bytes(),
        )
    }

    /// Has the recorder ask again about each kernel, whose launches may be wanted now.
    pub fn offer_launches(&mut self, context: &HookContext, selection: Selection) -> Result<()> {
        let is_on = !selection.is_empty();
        self.kernels.offered = selection;
        self.journal.offered = is_on.then(Default::default);
        let flag = offset_of!(Recorder, handover) + offset_of!(Handover, wants_graphs);
        self.write(context, flag, &[is_on.into()])?;
        self.forget_handles(context)
    }

    /// The launch that a thread stands in. `None` if it goes into a graph.
    pub fn offered(&mut self, context: &mut HookContext, tid: Tid) -> Option<OfferedLaunch> {
        self.drain(context);
        self.journal.offered.as_ref()?.get(&tid).cloned()
    }

    pub fn graph_clones(&mut self) -> &mut GraphClones {
        &mut self.journal.graph_clones
    }

    pub fn sub_allocations(&self) -> emulator::SubAllocations {
        self.journal.sub_allocations()
    }

    /// The symbol of the kernel that the recorder has last asked about.
    pub fn latest_kernel(&self) -> Option<&str> {
        Some(&self.kernels.get(self.kernels.latest.into())?.name)
    }
}
