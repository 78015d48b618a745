//! Runs PTX on the CPU.
#![allow(unused_variables)]

use std::ops::Range;
use std::sync::Arc;
use std::task::Waker;
use target::{Device, Dim3, ExceptionKind, Memory};

/// Every address that the emulator hands out. The program keeps the range reserved and inaccessible.
pub const ARENA: Range<u64> = 0x2000_0000_0000..0x2100_0000_0000;

/// The emulated chip.
pub mod chip {
    pub const NAME: &str = "simtdbg emulator";
    pub const ARCHITECTURE: u32 = 90;
    pub const SMS: u32 = 8;
    pub const WARPS_PER_SM: u32 = 64;
    pub const BLOCKS_PER_SM: u32 = 32;
    pub const MEMORY_SIZE: u64 = 16 << 30;
    pub const MAX_SHARED_PER_BLOCK: u32 = 227 << 10;
}

/// One device. Clones share it, and any thread may use it.
#[derive(Clone)]
pub struct Emulator {}

/// What backs a range of the program's own addresses that kernels can reach.
pub enum HostMapping {
    /// Memory that is mapped into both processes.
    Shared(Arc<memmap2::MmapRaw>),
    /// Pages that only the program has, reached at the same addresses.
    Remote(Arc<dyn Memory + Send + Sync>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Limit {
    StackSize,
    PrintfBufferSize,
    HeapSize,
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct LinkError(pub String);

/// PTX texts that are linked and loaded together.
pub struct Module {}

impl Module {
    pub fn kernel(&self, name: &str) -> Option<Kernel> {
        todo!()
    }

    pub fn kernels(&self) -> Vec<Kernel> {
        todo!()
    }

    /// The global addresses of a `.global` or `.const` variable.
    pub fn variable(&self, name: &str) -> Option<Range<u64>> {
        todo!()
    }
}

#[derive(Clone)]
pub struct Kernel {}

impl Kernel {
    /// Its text and its place there.
    pub fn syntax(&self) -> (&ptx::Module, &ptx::Function) {
        todo!()
    }

    /// The bytes of [`Launch::parameters`] that each parameter takes.
    pub fn parameters(&self) -> &[Range<usize>] {
        todo!()
    }

    pub fn static_shared_size(&self) -> u32 {
        todo!()
    }

    pub fn local_size(&self) -> u32 {
        todo!()
    }
}

/// A launch whose configuration the caller has checked.
pub struct Launch {
    pub kernel: Kernel,
    pub grid: Dim3,
    pub block: Dim3,
    pub dynamic_shared_size: u32,
    pub parameters: Vec<u8>,
    pub is_cooperative: bool,
}

/// What kernels have printed: `printf` to stdout, failed asserts to stderr.
#[derive(Debug, Default)]
pub struct Output {
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

/// Texels in global memory, and how to sample them. A surface uses only the layout.
#[derive(Debug, Clone)]
pub struct Texture {
    pub address: u64,
    /// In texels. Height and depth are 0 where it has none; for a layered one, depth counts the layers.
    pub extent: [u32; 3],
    /// In bytes. Slices follow each other without a gap.
    pub row_pitch: u64,
    pub channels: u8,
    pub channel_bits: u8,
    pub channel_kind: ChannelKind,
    /// It was made from linear memory, so it is fetched by index, and reads as zero outside.
    pub is_linear_memory: bool,
    pub address_modes: [AddressMode; 3],
    pub border: [f32; 4],
    pub filters_linearly: bool,
    pub has_normalized_coordinates: bool,
    pub reads_normalized: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ChannelKind {
    Signed,
    Unsigned,
    Float,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AddressMode {
    Wrap,
    Clamp,
    Mirror,
    Border,
}

impl Default for Emulator {
    /// Cheap: it maps nothing and starts no thread until it is used.
    fn default() -> Self {
        todo!()
    }
}

impl Emulator {
    /// The debugger's handle. Without one, nothing ever suspends and a fault ends its launch at once.
    /// Dropping it is [`Emulator::shut_down`].
    pub fn debugger(&self, waker: Waker) -> Box<dyn Device> {
        todo!()
    }

    /// Aligned to 512 bytes, with unmapped bytes after it. `None` when the device is full.
    pub fn allocate(&self, size: u64) -> Option<u64> {
        todo!()
    }

    /// Lets kernels reach `range` of the program's address space.
    pub fn map_host(&self, range: Range<u64>, mapping: HostMapping) {
        todo!()
    }

    /// Undoes [`Emulator::allocate`] or [`Emulator::map_host`], if something starts at `address`.
    pub fn free(&self, address: u64) -> bool {
        todo!()
    }

    /// The allocation, mapping or variable that `address` is in.
    pub fn allocation_at(&self, address: u64) -> Option<Range<u64>> {
        todo!()
    }

    pub fn allocated_size(&self) -> u64 {
        todo!()
    }

    /// Lends `size` bytes of one allocation to `read`, in one piece or several, each with its offset from `address`.
    pub fn read_with(
        &self,
        address: u64,
        size: u64,
        read: &mut dyn FnMut(u64, &[u8]) -> target::Result<()>,
    ) -> target::Result<()> {
        todo!()
    }

    /// The same for writing, after which the bytes count as assigned.
    pub fn write_with(
        &self,
        address: u64,
        size: u64,
        write: &mut dyn FnMut(u64, &mut [u8]) -> target::Result<()>,
    ) -> target::Result<()> {
        todo!()
    }

    /// Copies within the device. The ranges may overlap.
    pub fn copy(&self, to: u64, from: u64, size: u64) -> target::Result<()> {
        todo!()
    }

    /// Links and loads. `place_managed` gives the mapped address for a `.managed` variable of that size.
    pub fn load(
        &self,
        texts: Vec<Arc<ptx::Module>>,
        place_managed: &mut dyn FnMut(u64) -> Option<u64>,
    ) -> Result<Module, LinkError> {
        todo!()
    }

    pub fn unload(&self, module: &Module) {
        todo!()
    }

    /// The handle of a new texture or surface object. Handles count from 1.
    pub fn create_texture(&self, texture: Texture) -> u64 {
        todo!()
    }

    pub fn destroy_texture(&self, handle: u64) -> bool {
        todo!()
    }

    pub fn limit(&self, limit: Limit) -> u64 {
        todo!()
    }

    pub fn set_limit(&self, limit: Limit, size: u64) {
        todo!()
    }

    /// Runs a kernel to its end, on the calling thread and maybe others. Several may run at once.
    pub fn run(&self, launch: Launch) -> Result<(), ExceptionKind> {
        todo!()
    }

    /// Blocks while the debugger has the device suspended, so that queued copies hold still too.
    pub fn wait_until_running(&self) {
        todo!()
    }

    pub fn take_output(&self) -> Output {
        todo!()
    }

    /// Ends every launch, now and later, with [`ExceptionKind::Other`].
    pub fn shut_down(&self) {
        todo!()
    }
}
