//! The debugger's side of [`shim::recorder`], in one process.

mod journal;
mod kernels;
mod library;
mod probes;
mod ring;
mod stacks;
mod tables;

pub use library::{RecorderLibrary, recorder_path};

use crate::driver;
use backend::{CallEvent, HookContext, Object, pools, shim_symbol};
use journal::{Journal, Names};
use kernels::KnownKernels;
use probes::Probes;
use ring::RingReader;
use shim::recorder::{RECORDER_SYMBOL, REQUEST_SYMBOL, Recorder, Request};
use stacks::KnownStacks;
use std::mem::offset_of;
use std::ops::Range;
use target::{Result, Tid};

/// The functions of [`Queries`](shim::recorder::launches::Queries), in its order.
pub const QUERIES: [&str; 4] = [
    "cuKernelGetName",
    "cuFuncGetName",
    "cuKernelGetParamInfo",
    "cuFuncGetParamInfo",
];

/// The recorder of one process.
pub struct Recording {
    /// That of the [`Recorder`].
    pub address: u64,
    /// Where the recorder stops with a [`Request`].
    pub request_hook: u64,
    probes: Probes,
    has_driver: bool,
    is_on: bool,
    pauses_launches: bool,
    /// The recorder has asked for the ring to be emptied.
    is_due: bool,
    stacks: KnownStacks,
    kernels: KnownKernels,
    ring: RingReader,
    journal: Journal,
}

impl Recording {
    fn new(address: u64, request_hook: u64, probes: Probes) -> Self {
        Self {
            address,
            request_hook,
            probes,
            has_driver: false,
            is_on: false,
            pauses_launches: false,
            is_due: false,
            stacks: KnownStacks::new(address),
            kernels: KnownKernels::new(address),
            ring: RingReader::at(address + offset_of!(Recorder, ring) as u64),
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

    /// `None` once it records, since a child cannot use CUDA after its parent has.
    pub fn for_child(&self, child: &HookContext, shares_memory: bool) -> Option<Self> {
        if self.is_on && !shares_memory {
            _ = self.write(child, offset_of!(Recorder, pid), &[0; 4]);
        }
        (!self.is_on).then(|| Self {
            has_driver: self.has_driver,
            ..Self::new(self.address, self.request_hook, self.probes.clone())
        })
    }

    fn write(&self, context: &HookContext, offset: usize, bytes: &[u8]) -> Result<()> {
        context.write(self.address + offset as u64, bytes)
    }

    /// Whether every launch and allocation is being recorded.
    pub fn is_on(&self) -> bool {
        self.is_on
    }

    /// The device memory that was mapped when the ring was last emptied.
    pub fn mapped(&self) -> Vec<Range<u64>> {
        self.journal.mapped()
    }

    /// Puts probes into a new object, none of whose code has run.
    pub fn add(&mut self, context: &mut HookContext, object: &Object) {
        if driver::defines_api(object) && !self.is_on {
            self.has_driver = self.probes.add_to_driver(context, object).is_some();
        }
        self.probes.add_to_pytorch(context, object);
        pools::follow_cupy(context, &mut self.probes.room, object);
        pools::offer_to_nvtx(context, object);
    }

    /// Begins to record, if the driver has its probes and can describe its kernels.
    pub fn start(&mut self, context: &HookContext) -> Result<()> {
        let queries = QUERIES.map(|name| driver::symbol(context, name));
        let queries = queries.into_iter().collect::<Option<Vec<u64>>>();
        let Some(queries) = queries.filter(|_| self.has_driver && !self.is_on) else {
            return Ok(());
        };
        let queries = bytemuck::cast_slice(&queries);
        self.write(context, offset_of!(Recorder, queries), queries)?;
        let python = self.stacks.find_python(context).unwrap_or_default();
        self.write(context, offset_of!(Recorder, python), &python.to_bytes())?;
        let pid = context.pid.to_le_bytes();
        self.write(context, offset_of!(Recorder, pid), &pid)?;
        self.is_on = true;
        Ok(())
    }

    pub fn stop(&mut self, context: &HookContext) -> Result<()> {
        self.is_on = false;
        self.write(context, offset_of!(Recorder, pid), &[0; 4])
    }

    /// Tells the recorder what the user wants now.
    pub fn configure(&mut self, context: &HookContext) -> Result<()> {
        let pauses = context.interests.launch_stacks;
        if std::mem::replace(&mut self.pauses_launches, pauses) == pauses {
            return Ok(());
        }
        let offset = offset_of!(Recorder, pauses_launches);
        self.write(context, offset, &[pauses.into()])
    }

    pub fn forget_code(&mut self, context: &mut HookContext) -> Result<()> {
        self.drain(context)?;
        self.stacks.forget_code(context)
    }

    pub fn forget_handles(&mut self, context: &HookContext) -> Result<()> {
        self.kernels.forget_handles(context)
    }

    /// Answers a request that is not about a core.
    pub fn serve(
        &mut self,
        context: &HookContext,
        tid: Tid,
        request: Request,
        words: [u64; 3],
    ) -> Result<()> {
        match request {
            Request::Rule => self.stacks.teach_rule(context, words[0]),
            Request::Stack => self.stacks.learn(context, &self.probes, tid, words),
            Request::Kernel => self.kernels.learn(context, words[0]),
            // The thread goes on first.
            _ => {
                self.is_due = true;
                Ok(())
            }
        }
    }

    /// Reports what has been recorded, if the recorder has asked for that.
    pub fn poll(&mut self, context: &mut HookContext) -> Result<()> {
        if self.is_due {
            self.report(context)
        } else {
            Ok(())
        }
    }

    /// Reports all that has been recorded.
    pub fn report(&mut self, context: &mut HookContext) -> Result<()> {
        self.is_due = false;
        let drained = self.drain(context);
        let events = self.journal.events.drain(..);
        context.events.extend(events.map(Into::into));
        drained
    }

    fn drain(&mut self, context: &mut HookContext) -> Result<()> {
        if !self.is_on {
            return Ok(());
        }
        let memory = context.host.memory(context.pid)?;
        let names = Names {
            probes: &self.probes,
            stacks: &self.stacks,
            kernels: &self.kernels,
            no_stack: &context.stacks.empty(),
        };
        let add = |record: &[u64]| _ = self.journal.add(names, record);
        self.ring.drain(&*memory, add)?;
        let mut pid = [0; 4];
        memory.read(self.address + offset_of!(Recorder, pid) as u64, &mut pid)?;
        drop(memory);
        if pid == [0; 4] {
            self.is_on = false;
            self.journal.events.push(CallEvent::Unrecorded);
            context.warn(
                "The record of CUDA calls has overflowed while simtdbg could not read it. \
                 Launches and allocations are unknown for the rest of this run.",
            );
        }
        Ok(())
    }
}
