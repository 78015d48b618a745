//! What only PTX or a cubin can answer. A host image answers with nothing.

use super::{Body, Image};
use crate::code::ImageQueries;
use crate::device::DeviceCode;
use crate::{CompiledSources, DeviceUnwind, Error, Location, Obstacle, SourceFile, Variable, View};
use std::ops::Range;
use std::sync::Arc;

impl Image {
    /// PTX as the emulator runs it; see [`target::ModuleCode::Ptx`].
    pub fn from_ptx(
        module: Arc<ptx::Module>,
        base: u64,
        addresses: &[(ptx::VariableIndex, u64)],
    ) -> Self {
        Self::of_device(DeviceCode::from_ptx(module, base, addresses))
    }

    /// A cubin that the driver relocated, or one from a fatbin, whose functions are then laid out
    /// from address 0.
    pub fn from_cubin(bytes: Arc<[u8]>) -> Result<Self, Error> {
        DeviceCode::from_cubin(bytes, false, Vec::new()).map(Self::of_device)
    }

    /// A cubin from the driver. The functions that it has not loaded yet, which can be all, are
    /// left out. The driver may have compiled it from some of the PTX texts in `originals`, oldest
    /// first. Those replace the cubin's own copy of the PTX, which has no name, comments or
    /// indentation.
    pub fn from_compiled_cubin(
        bytes: Arc<[u8]>,
        originals: Vec<Arc<SourceFile>>,
    ) -> Result<Self, Error> {
        DeviceCode::from_cubin(bytes, true, originals).map(Self::of_device)
    }

    /// Takes its sources from those of the program's compilations that made its
    /// code. This comes before any query.
    pub fn find_sources<'a>(&self, all: impl Iterator<Item = &'a CompiledSources> + Clone) {
        if let Some(device) = self.device() {
            device.find_sources(all);
        }
    }

    /// Whether it is SASS, and so neither PTX nor host code.
    pub fn is_cubin(&self) -> bool {
        self.device().is_some_and(|device| device.elf().is_some())
    }

    /// A copy of the file, if the image is a cubin.
    pub fn cubin_bytes(&self) -> Option<Arc<[u8]>> {
        Some(self.device()?.elf()?.data.bytes().into())
    }

    /// The PTX that a device image is or carries.
    pub fn ptx(&self) -> Option<Arc<ptx::Module>> {
        self.device()?.ptx()
    }

    /// The texts that a cubin built with `-G` or `-lineinfo` carries, with the debug information
    /// that they had.
    pub fn recover_ptx(&self) -> Vec<Result<ptx::Module, ptx::SyntaxError>> {
        self.device()
            .map(DeviceCode::recover_ptx)
            .unwrap_or_default()
    }

    /// The text of the PTX instruction that is at `address`, or that the SASS there was compiled
    /// from.
    pub fn ptx_instruction_at(&self, address: u64) -> Option<&str> {
        self.device()?.ptx_instruction_at(self.linked(address))
    }

    /// What the instruction of [`Self::ptx_instruction_at`] does.
    pub fn ptx_operation_at(&self, address: u64) -> Option<&ptx::decode::Operation> {
        self.device()?.ptx_operation_at(self.linked(address))
    }

    /// Whether the instruction at `address` waits for other warps.
    pub fn is_barrier_at(&self, address: u64) -> bool {
        let Some(elf) = self.device().and_then(DeviceCode::elf) else {
            let operation = self.ptx_operation_at(address);
            return matches!(operation, Some(ptx::decode::Operation::Barrier(_)));
        };
        let cubin = sass::LoadedCubin::parse(elf.data.bytes());
        let instruction = cubin.and_then(|cubin| cubin.instruction(address));
        instruction.is_some_and(|it| it.flow() == sass::Flow::Barrier)
    }

    /// How many general registers the SASS function at `address` uses.
    pub fn registers_used_at(&self, address: u64) -> Option<u16> {
        self.device()?.registers_used_at(address)
    }

    /// The variables that the device function at `address` keeps in memory, in any of its blocks
    /// and inlined calls.
    pub fn variables_in_memory(&self, address: u64) -> Vec<Variable> {
        self.device()
            .map(|device| device.variables_in_memory(address))
            .unwrap_or_default()
    }

    /// Each register that at some point holds the C++ variable which `name` means in
    /// `scopes_at(..)[scope]`, in PTX.
    pub fn registers_of_variable(
        &self,
        address: u64,
        scope: usize,
        name: &str,
    ) -> Vec<target::Register> {
        self.device()
            .map(|device| device.registers_of_variable(address, scope, name))
            .unwrap_or_default()
    }

    /// Every location to write for an assignment to a device variable at `address`, where
    /// `unentered` inlined calls begin that do not count as made yet. From then on, the function's
    /// variables are not read from copies that the assignment leaves behind.
    pub fn begin_assignment(
        &self,
        variable: &Variable,
        address: u64,
        unentered: usize,
        view: View,
    ) -> Result<Vec<Location>, Obstacle> {
        let Some(device) = self.device() else {
            return Ok(vec![variable.location.clone()]);
        };
        device.begin_assignment(variable, address, unentered, view)
    }

    /// The PTX register (`%r1`, `r1`), parameter or variable of that name, as seen from `address`.
    pub fn ptx_variable(&self, address: u64, name: &str) -> Option<Variable> {
        self.device()?.ptx_variable(self.linked(address), name)
    }

    /// Where a PTX register of the function at `address` is there, and its size.
    pub fn ptx_register(
        &self,
        address: u64,
        register: ptx::RegisterIndex,
    ) -> Option<(Location, u64)> {
        self.device()?.ptx_register(address, register)
    }

    /// The PTX registers that the function at `address` may write while it runs only in `ranges`.
    pub fn registers_written(
        &self,
        address: u64,
        ranges: &[Range<u64>],
    ) -> Option<Vec<ptx::RegisterIndex>> {
        self.device()?.registers_written(address, ranges)
    }

    /// How to unwind the SASS frame at `pc`.
    pub fn unwind_device(&self, pc: u64) -> Option<DeviceUnwind> {
        self.device()?.unwind(self.linked(pc))
    }

    /// Where a cubin's kernel, by its mangled name, has each parameter, and its size.
    pub fn kernel_parameters(&self, kernel: &str) -> Vec<(target::Address, usize)> {
        let device = self.device();
        device.map_or(Vec::new(), |device| device.parameter_places(kernel))
    }

    fn of_device(device: DeviceCode) -> Self {
        Self {
            body: Body::Device(Arc::new(device)),
            bias: 0,
        }
    }
}
