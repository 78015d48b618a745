//! What a back end may see and touch of a process.

use crate::{CudaEvent, Object};
use arch::ReturnSite;
use debuginfo::{Image, Symbol};
use std::any::Any;
use std::hash::{Hash, Hasher};
use std::rc::Rc;
use target::{Host, HostControl, HostRegisters, Pid, Result, Tid};

/// What the user wants to know of a program's CUDA work. Each costs the program time on some back
/// end.
#[derive(Clone, Copy, Default)]
pub struct Interests<'a> {
    /// Says of each CUDA function, by its symbol, whether its calls are timed. Nothing else is
    /// recorded while tracing.
    pub traced_calls: Option<&'a dyn Fn(&str) -> bool>,
    /// Calls that return an error.
    pub failed_calls: bool,
    /// The kernel behind each handle.
    pub kernel_names: bool,
    /// The whole stack of each launch, read at that launch, even where that stops the thread.
    pub launch_stacks: bool,
    /// Who allocates and frees device memory, even where that stops the thread.
    pub allocations: bool,
    /// A fault is only reported, so that a core file can stand for the live device.
    pub faults_as_cores: bool,
    /// Something is to happen in a device while it runs, so it cannot be left alone until a stop.
    pub live_devices: bool,
    /// A breakpoint is in device code or may be, or each launch is to stop.
    pub device_breakpoints: bool,
    /// Each launch is to stop at its start.
    pub launch_stops: bool,
    /// Each module is needed before its code runs, since a breakpoint may be in it.
    pub modules_at_load: bool,
    /// Globs for the kernels whose launches on a GPU are to run on the emulator.
    pub emulated_kernels: &'a [String],
    /// The launches that are to be saved.
    pub captures: Option<&'a std::sync::Arc<crate::CapturePlan>>,
    /// PTX that the driver compiles is to get debug information.
    pub jit_debug: bool,
    /// Kernels are checked for bugs, so each has to run to its end.
    pub checks: bool,
    /// The values of registers after their last use.
    pub dead_registers: bool,
}

impl Interests<'_> {
    /// Whether calls of the function with this symbol are timed.
    pub fn traces(&self, symbol: &str) -> bool {
        self.traced_calls
            .is_some_and(|is_wanted| cuda_api::is_public(symbol) && is_wanted(symbol))
    }
}

/// The innermost frame of a host stack.
#[derive(Debug, Clone, Copy)]
pub struct StackTop {
    /// The thread whose stack it is.
    pub tid: Tid,
    /// At least the pc, the stack pointer and the callee-saved registers.
    pub registers: HostRegisters,
    /// The registers are the thread's own, and not those that a call will return with.
    pub is_live: bool,
    /// How many frames of the machine are unwound, at most.
    pub depth: usize,
}

impl StackTop {
    /// Where a thread stands.
    pub fn live(tid: Tid, registers: HostRegisters) -> Self {
        Self {
            tid,
            registers,
            is_live: true,
            depth: usize::MAX,
        }
    }

    /// Where a thread will be when the call that it is in has returned.
    pub fn after_return(tid: Tid, registers: HostRegisters) -> Self {
        Self {
            is_live: false,
            ..Self::live(tid, registers)
        }
    }
}

/// A frame of the machine, as unwinding finds it.
pub struct NativeFrame {
    /// The registers that callees have preserved.
    pub registers: HostRegisters,
    /// An address inside the instruction in progress: for a caller, its call.
    pub code_address: u64,
    /// The object that holds `code_address`.
    pub image: Option<Image>,
}

/// A native and Python stack that outlives its calls. Only the engine looks inside. Equal stacks in
/// one process give equal handles.
#[derive(Clone)]
pub struct RecordedStack(pub Rc<dyn Any>);

impl PartialEq for RecordedStack {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for RecordedStack {}

impl Hash for RecordedStack {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Rc::as_ptr(&self.0).addr().hash(state);
    }
}

/// The engine's unwinder, for one process.
pub trait HostStacks {
    /// The frames from `top` outwards, the shim's included, each unwound when it is asked for.
    fn unwind<'a>(
        &'a self,
        host: &'a dyn Host,
        top: StackTop,
    ) -> Box<dyn Iterator<Item = NativeFrame> + 'a>;

    /// Keeps the stack from `top` outwards, under a frame that is named `call` if there is one.
    fn record(&self, host: &dyn Host, top: StackTop, call: Option<&str>) -> RecordedStack;

    /// Stands for a stack that is unknown.
    fn empty(&self) -> RecordedStack;
}

/// One process, while a back end works on it.
pub struct HookContext<'a> {
    /// The process.
    pub pid: Pid,
    /// Its threads and memory. Breakpoints and resuming are the engine's.
    pub host: &'a mut dyn HostControl,
    /// Its executable, then its libraries.
    pub objects: &'a [Object],
    /// Its stacks.
    pub stacks: &'a dyn HostStacks,
    /// What the user wants to know now.
    pub interests: Interests<'a>,
    /// The engine acts on these, in order, when the back end's method has returned.
    pub events: &'a mut Vec<CudaEvent>,
}

impl<'a> HookContext<'a> {
    /// Queues an event for the engine.
    pub fn report(&mut self, event: impl Into<CudaEvent>) {
        self.events.push(event.into());
    }

    /// Queues a [`CudaEvent::Warning`].
    pub fn warn(&mut self, message: impl ToString) {
        self.report(CudaEvent::Warning(message.to_string()));
    }

    /// The object that is mapped at `address`.
    pub fn object_at(&self, address: u64) -> Option<&'a Object> {
        self.objects
            .iter()
            .find(|object| object.image.contains(address))
    }

    /// The CUDA function that starts at `address`.
    pub fn function_at(&self, address: u64) -> Option<&'a Symbol> {
        self.object_at(address)?.cuda_function_at(address)
    }

    /// See [`HostStacks::unwind`].
    pub fn unwind(&self, top: StackTop) -> impl Iterator<Item = NativeFrame> {
        self.stacks.unwind(self.host, top)
    }

    /// See [`HostStacks::record`].
    pub fn record_stack(&self, top: StackTop) -> RecordedStack {
        self.stacks.record(self.host, top, None)
    }

    /// `None` if the program cannot read it.
    pub fn read_word(&self, address: u64) -> Option<u64> {
        self.host.memory(self.pid).ok()?.read_u64(address).ok()
    }

    /// A C string that is shorter than `limit`.
    pub fn read_text(&self, address: u64, limit: usize) -> Option<String> {
        let bytes = self
            .host
            .memory(self.pid)
            .ok()?
            .read_c_string(address, limit)
            .ok()?;
        (bytes.len() < limit).then(|| String::from_utf8_lossy(&bytes).into())
    }

    /// Writes to the process's memory, code included.
    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        self.host.memory(self.pid)?.write(address, bytes)
    }

    /// Changes general registers, each given by its DWARF number.
    pub fn set_registers(
        &mut self,
        tid: Tid,
        values: impl IntoIterator<Item = (u16, u64)>,
    ) -> Result<()> {
        values.into_iter().try_for_each(|(number, value)| {
            self.host.set_register(tid, number, &value.to_le_bytes())
        })
    }

    /// Where a call comes back to, given the registers at its first instruction.
    pub fn return_site(&self, registers: &HostRegisters) -> Result<ReturnSite> {
        let site = registers.return_site(|address| self.read_word(address));
        site.ok_or(target::Error::Inaccessible(registers.sp()))
    }
}
