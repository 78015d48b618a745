//! A launch and its memory as they are before it runs, for whoever wants to save them.

use crate::history::EarlierMemory;
use crate::memory::{GlobalMemory, Region};
use crate::program::{VariableHome, is_heap_function};
use crate::{Emulator, Launch, Lender, Limit, SubAllocations, Texture};
use std::ops::Range;
use std::sync::Arc;
use target::{Dim3, Error, GridId, Result};

/// All that decides what a launch does, apart from its memory.
#[derive(Clone)]
pub struct LaunchDescription {
    /// The kernel's symbol.
    pub kernel: String,
    /// The texts of its module, in the order in which they are linked.
    pub texts: Vec<Arc<ptx::Module>>,
    /// Where an emulator has the first text, which pointers to functions depend on.
    pub code_address: Option<u64>,
    /// In the order of their texts and indices. One that is not listed has its initial value.
    pub variables: Vec<PlacedVariable>,
    /// In blocks.
    pub grid: Dim3,
    /// In threads.
    pub block: Dim3,
    /// The bytes of `extern __shared__` memory for each block.
    pub dynamic_shared_size: u32,
    /// Whether all blocks must be resident at once.
    pub is_cooperative: bool,
    /// As in [`Launch::parameters`].
    pub parameters: Vec<u8>,
    /// `cudaLimitStackSize`.
    pub stack_size: u64,
    /// `cudaLimitMallocHeapSize`.
    pub heap_size: u64,
    /// How the program's pools are divided.
    pub sub_allocations: SubAllocations,
}

impl LaunchDescription {
    /// Whether its module calls `malloc` or `free`.
    pub fn mentions_heap(&self) -> bool {
        let mut functions = self.texts.iter().flat_map(|text| &text.functions);
        functions.any(is_heap_function)
    }
}

/// A `.global` or `.const` variable, and where a [`Lender`] has it.
#[derive(Debug, Clone, Copy)]
pub struct PlacedVariable {
    /// Indexes [`LaunchDescription::texts`].
    pub text: usize,
    /// Indexes that text's variables.
    pub index: usize,
    /// The lender's address.
    pub address: u64,
}

/// The emulator's own memory, as a [`Lender`].
struct OwnMemory {
    emulator: Emulator,
    /// Takes it back to the start of a launch.
    earlier: EarlierMemory,
}

impl OwnMemory {
    fn memory(&self) -> &GlobalMemory {
        &self.emulator.resources.memory
    }

    fn region_at(&self, address: u64) -> Option<Arc<Region>> {
        self.earlier.region_at(self.memory(), address)
    }
}

impl Lender for OwnMemory {
    fn allocation_at(&self, address: u64) -> Result<Option<Range<u64>>> {
        Ok(self.region_at(address).map(|region| region.range()))
    }

    fn read(&self, address: u64, data: &mut [u8]) -> Result<()> {
        let region = self.region_at(address);
        let region = region.filter(|it| it.holds(address, data.len() as u64));
        let region = region.ok_or(Error::Inaccessible(address))?;
        self.earlier.read(&region, address, data)
    }

    fn texture(&self, handle: u64) -> Result<Option<Texture>> {
        Ok(self.emulator.resources.texture(handle))
    }

    fn heap_blocks(&self) -> Vec<Range<u64>> {
        self.earlier.heap_blocks(self.memory())
    }

    fn extents(&self) -> Vec<Range<u64>> {
        self.memory().extents()
    }
}

impl Emulator {
    /// Lends the emulator's own memory and textures, as they are when it is asked.
    pub fn lender(&self) -> impl Lender + use<> {
        OwnMemory {
            emulator: self.clone(),
            earlier: EarlierMemory::default(),
        }
    }

    /// Describes a launch for [`Self::lender`], or with `is_borrowed` for the lender that its
    /// module's variables were placed in.
    pub fn describe(&self, launch: &Launch, is_borrowed: bool) -> LaunchDescription {
        let texts = &launch.kernel.program.texts;
        let mut variables = Vec::new();
        for (text, linked) in texts.iter().enumerate() {
            for (index, place) in linked.places.iter().enumerate() {
                let address = match *place {
                    VariableHome::Global(at) if is_borrowed => self.resources.memory.source_of(at),
                    VariableHome::Global(at) => Some(at),
                    _ => None,
                };
                variables.extend(address.map(|address| PlacedVariable {
                    text,
                    index,
                    address,
                }));
            }
        }
        LaunchDescription {
            kernel: launch.kernel.syntax().1.name.clone(),
            texts: texts.iter().map(|text| text.syntax.clone()).collect(),
            code_address: texts.first().map(|text| text.base),
            variables,
            grid: launch.grid,
            block: launch.block,
            dynamic_shared_size: launch.dynamic_shared_size,
            is_cooperative: launch.is_cooperative,
            parameters: launch.parameters.clone(),
            stack_size: self.limit(Limit::StackSize),
            heap_size: self.limit(Limit::HeapSize),
            sub_allocations: launch.sub_allocations.clone(),
        }
    }

    /// A suspended launch, with its memory as it was when it began. That holds until the device
    /// goes on.
    pub fn launch_at_start(&self, grid: GridId) -> Result<(LaunchDescription, Arc<dyn Lender>)> {
        let running = self.scheduler.lock().grid(grid).map(|it| it.launch.clone());
        let running = running.ok_or(Error::Failed(format!("Grid {grid} is not running.")))?;
        let mut parameters = vec![0; running.parameters.size as usize];
        running.parameters.read(0, &mut parameters)?;
        let launch = Launch {
            kernel: running.kernel.clone(),
            grid: running.grid,
            block: running.block,
            dynamic_shared_size: running.dynamic_shared_size,
            parameters,
            is_cooperative: running.workspace.is_some(),
            origin: running.origin,
            sub_allocations: running.sub_allocations.clone(),
        };
        if let Some(lender) = self.resources.memory.lender() {
            return Ok((self.describe(&launch, true), lender));
        }
        let earlier = running.history.as_ref().and_then(|it| it.start());
        let earlier = earlier.ok_or(Error::Failed(
            "The memory that this launch began with is no longer known. Use \"simtdbg capture\", \
             or capture at an earlier stop."
                .into(),
        ))?;
        let emulator = self.clone();
        let memory = Arc::new(OwnMemory { emulator, earlier });
        Ok((self.describe(&launch, false), memory))
    }
}
