//! One debugged process.

use super::Devices;
use crate::calls::CallRecord;
use crate::evaluation::SourceScopes;
use crate::stacks::{Recordings, Signatures};
use backend::{CudaProcess, Object, StandaloneLaunch};
use debuginfo::CompiledSources;
use debuginfo::Image;
use std::collections::{HashMap, HashSet, VecDeque};
use std::path::PathBuf;
use std::rc::Rc;
use target::{Ledger, ProcessId, Tid};

/// How a process came to be debugged, which decides how it is let go.
pub enum Provenance {
    /// It, or an ancestor, was started by the debugger.
    Started,
    /// It, or an ancestor, was running before.
    Attached,
    /// The core files with these absolute paths: the host's, the GPU's or both. It can never run.
    Core(Vec<PathBuf>),
    Standalone(Box<dyn StandaloneLaunch>),
}

pub struct Process {
    pub provenance: Provenance,
    /// It is a vfork child, whose code is still its parent's.
    pub shares_memory: bool,
    /// A Ctrl-C that has been reported is still on its way to this process.
    pub expects_interrupt: bool,
    pub code: HostCode,
    pub planted: PlantedOnHost,
    pub calls: CallRecord,
    /// What it has compiled from memory, oldest first.
    pub compilations: VecDeque<CompiledSources>,
    /// See [`backend::CudaEvent::NotEmulated`].
    pub unemulated: HashSet<Option<String>>,
    pub signatures: Signatures,
    pub source_scopes: SourceScopes,
    /// Declared before `backend`, so that kernels end before what serves them does.
    pub devices: Devices,
    /// `None` without a host.
    pub backend: Option<Box<dyn CudaProcess>>,
}

/// What unwinding a process's host threads depends on.
#[derive(Default)]
pub struct HostCode {
    /// The executable comes first.
    pub objects: Vec<Object>,
    pub python: Option<Rc<cpython::Interpreter>>,
    /// Python knows threads by this pointer, and a thread that waits for a back end is not stopped
    /// to be asked.
    pub thread_pointers: HashMap<Tid, u64>,
    /// Where LeakSanitizer is about to stop the process's threads.
    pub leak_checks: Vec<u64>,
    pub recordings: Recordings,
}

/// What the host holds for a process now.
#[derive(Default)]
pub struct PlantedOnHost {
    pub breakpoints: HashSet<u64>,
    /// The debug registers of each watchpoint, by its number.
    pub watch_slots: HashMap<u32, Vec<usize>>,
    /// Other breakpoints may be wanted, and are to be planted before a thread goes on.
    pub is_stale: bool,
}

impl HostCode {
    pub fn object_at(&self, address: u64) -> Option<&Object> {
        self.objects
            .iter()
            .find(|object| object.image.contains(address))
    }

    pub fn shim(&self) -> Option<&Object> {
        self.objects.iter().find(|object| object.is_shim())
    }
}

impl Process {
    pub fn remember_compilation(&mut self, sources: CompiledSources) {
        /// A module keeps its sources once it is loaded, which is usually at once.
        const MAX_REMEMBERED: usize = 4096;
        if self.compilations.len() == MAX_REMEMBERED {
            self.compilations.pop_front();
        }
        self.compilations.push_back(sources);
    }

    pub fn new(id: ProcessId, provenance: Provenance) -> Self {
        Self {
            provenance,
            shares_memory: false,
            expects_interrupt: false,
            code: HostCode::default(),
            planted: PlantedOnHost::default(),
            calls: CallRecord::default(),
            compilations: VecDeque::new(),
            unemulated: HashSet::new(),
            signatures: Signatures::default(),
            source_scopes: SourceScopes::default(),
            devices: Devices::new(id),
            backend: None,
        }
    }

    /// An empty process that counts as attached if this one does, and so is detached from and not
    /// killed.
    pub fn with_same_provenance(&self, id: ProcessId) -> Self {
        Self::new(
            id,
            if self.is_attached() {
                Provenance::Attached
            } else {
                Provenance::Started
            },
        )
    }

    /// A forked child has its parent's code and breakpoints, and nothing of CUDA.
    pub fn child(&self, id: ProcessId, shares_memory: bool) -> Self {
        let code = HostCode {
            objects: self.code.objects.clone(),
            python: self.code.python.clone(),
            leak_checks: self.code.leak_checks.clone(),
            ..HostCode::default()
        };
        let planted = PlantedOnHost {
            breakpoints: self.planted.breakpoints.clone(),
            is_stale: true,
            ..PlantedOnHost::default()
        };
        Self {
            shares_memory,
            compilations: self.compilations.clone(),
            code,
            planted,
            ..self.with_same_provenance(id)
        }
    }

    pub fn is_attached(&self) -> bool {
        matches!(self.provenance, Provenance::Attached)
    }

    pub fn core_files(&self) -> &[PathBuf] {
        match &self.provenance {
            Provenance::Core(paths) => paths,
            _ => &[],
        }
    }

    /// Device images come first, since a host object holds an empty namesake of each device
    /// variable.
    pub fn images(&self) -> impl Iterator<Item = &Image> {
        self.devices
            .images()
            .chain(self.code.objects.iter().map(|object| &object.image))
    }

    pub fn ledger(&self) -> Option<Ledger> {
        match &self.provenance {
            Provenance::Standalone(launch) => Some(launch.ledger()),
            _ => self.backend.as_ref()?.ledger(),
        }
    }
}
