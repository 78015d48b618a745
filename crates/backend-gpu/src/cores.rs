//! Taking a fault as a core file, so that the Debugger API does not slow the program until then.
//!
//! The recorder stops the driver's thread when it has written the core's last bytes. The program
//! has not been given its error by then, so it stands as it would under the Debugger API.

use crate::lost_fault::LostFault;
use crate::recorder::Recording;
use crate::{driver, sticky_error};
use arch::ReturnSite;
use backend::{CudaEvent, HookContext, Object, SharedDevice, shim_symbol};
use coredump::{AddressMap, Core};
use files::SharedFile;
use shim::recorder::Recorder;
use shim::recorder::cores::{CoreWatch, DISCARD_SYMBOL, MESSAGE_SIZE, REPLACEMENTS};
use std::cell::RefCell;
use std::fs::File;
use std::mem::offset_of;
use std::os::unix::fs::MetadataExt;
use std::rc::Rc;
use target::{ExceptionKind, HostRegisters, Result, Tid};

const GET_SETTING: &str = "cuCoredumpGetAttributeGlobal";
const SET_SETTING: &str = "cuCoredumpSetAttributeGlobal";
// From `CUcoredumpSettings`.
const ON_EXCEPTION: u64 = 1;
const ON_REQUEST: u64 = 4;
const FILE: u64 = 5;
const FLAGS: u64 = 7;
/// From `CUCoredumpGenerationFlags`: no unrelocated cubins, no global memory and no constant banks.
/// Driver 580 fails to write the banks without the global memory. The abort is left on, so that a
/// driver whose core the recorder misses does not go on after the fault.
const SMALL_CORE: u32 = 1 | 2 | 32;
const SCRATCH_SIZE: u64 = 4096;

/// Whether the driver has settings for cores, and would not rather wait for a debugger.
pub fn may_be_used(context: &HookContext) -> bool {
    let waits = procfs::initial_variable(context.pid, "CUDA_DEVICE_WAITS_ON_EXCEPTION");
    waits.is_none_or(|value| value == "0") && driver::symbol(context, SET_SETTING).is_some()
}

/// Has the driver or its agent call the recorder's functions for its output.
pub fn watch_output(context: &HookContext, object: &Object) -> Result<()> {
    driver::replace_imports(context, object, &REPLACEMENTS)
}

/// Does `work` with the driver's `fprintf` silenced. Joining a driver makes it say that it writes
/// no more cores, which the user has not asked for.
pub fn quietly<T>(context: &mut HookContext, work: impl FnOnce(&mut HookContext) -> T) -> T {
    let slots = driver::object(context).map(|it| it.image.import_slots("fprintf"));
    let silence = |slot: u64| {
        let original = context.read_word(slot)?;
        let discard = shim_symbol(context, DISCARD_SYMBOL)?;
        context.write(slot, &discard.to_le_bytes()).ok()?;
        Some((slot, original))
    };
    let silenced: Vec<_> = slots.into_iter().flatten().filter_map(silence).collect();
    let outcome = work(context);
    for (slot, original) in silenced {
        _ = context.write(slot, &original.to_le_bytes());
    }
    outcome
}

/// The driver's settings for cores, through calls in the program.
struct CoreSettings<'a, 'b> {
    context: &'a mut HookContext<'b>,
    tid: Tid,
    /// Holds a value's size, and then the value.
    scratch: u64,
}

impl CoreSettings<'_, '_> {
    fn call(&mut self, function: &str, setting: u64, value: &[u8]) -> Option<()> {
        let function = driver::symbol(self.context, function)?;
        let bytes = [&value.len().to_le_bytes(), value].concat();
        self.context.write(self.scratch, &bytes).ok()?;
        let arguments = [setting, self.scratch + arch::WORD_SIZE, self.scratch];
        let arguments = arguments.map(arch::CallArgument::Integer);
        let returned = self
            .context
            .host
            .call(self.tid, function, &arguments, &|| false);
        (returned.ok()?.word() as u32 == 0).then_some(())
    }

    fn is_on(&mut self, setting: u64) -> Option<bool> {
        self.call(GET_SETTING, setting, &[0])?;
        Some(self.context.read_word(self.scratch + arch::WORD_SIZE)? as u8 != 0)
    }

    /// The driver refuses to change a setting that the environment has made.
    fn ask_for_cores(&mut self) -> Option<FaultCores> {
        if self.is_on(ON_EXCEPTION)? {
            return Some(FaultCores::default());
        }
        (!self.is_on(ON_REQUEST)?).then_some(())?;
        // A full GPU's core has hundreds of megabytes, so it is kept out of memory.
        let file = SharedFile(tempfile::tempfile().ok()?);
        self.call(SET_SETTING, FILE, (file.path() + "\0").as_bytes())?;
        self.call(SET_SETTING, FLAGS, &SMALL_CORE.to_le_bytes())?;
        self.call(SET_SETTING, ON_EXCEPTION, &[1])?;
        Some(FaultCores {
            file: Some(file),
            ..FaultCores::default()
        })
    }
}

/// The driver of one process writes a core at a fault.
#[derive(Default)]
pub struct FaultCores {
    /// Where it does, unless the program has asked for cores of its own.
    file: Option<SharedFile>,
    /// The driver has announced a core, of which the engine has not heard.
    is_expected: bool,
    /// The engine has one as its device.
    is_shown: bool,
    /// That is whole in the program's own file, so the driver will hide its fault.
    is_fault_hidden: bool,
    /// The engine has been told of a fault since the context was last ended.
    has_shown_any: bool,
    /// The recorder has seen the driver write. It may not, with a driver that is not yet known.
    has_taken_any: bool,
    /// See [`Self::has_failed_any`].
    has_failed_any: bool,
}

fn field(recording: &Recording, offset: usize) -> u64 {
    recording.address + (offset_of!(Recorder, cores) + offset) as u64
}

impl FaultCores {
    /// For a thread that has just initialised the driver. `None` if cores cannot be had.
    pub fn enable(context: &mut HookContext, recording: &Recording, tid: Tid) -> Option<Self> {
        watch_output(context, driver::object(context)?).ok()?;
        let scratch = context.host.map_memory(tid, SCRATCH_SIZE).ok()?;
        let cores = CoreSettings {
            context,
            tid,
            scratch: scratch.start,
        }
        .ask_for_cores();
        _ = context.host.unmap_memory(tid, scratch);
        let is_ours = [cores.as_ref()?.file.is_some().into()];
        let flag = field(recording, offset_of!(CoreWatch, is_ours));
        context.write(flag, &is_ours).ok().and(cores)
    }

    pub fn are_programs_own(&self) -> bool {
        self.file.is_none()
    }

    /// Whether the context has a fault, or may have one whose core is still being written.
    pub fn has_faulted(&self) -> bool {
        self.is_expected || self.has_shown_any
    }

    /// Whether the driver has begun on a core and not finished it. Driver 580 then hangs in any
    /// call that ends a context. A process cannot use CUDA after a fault, so that is of no use.
    pub fn has_failed_any(&self) -> bool {
        self.has_failed_any
    }

    /// A context is being ended, and its fault with it.
    pub fn forget_fault(&mut self, context: &HookContext, recording: &Recording) -> Result<()> {
        let error = field(recording, offset_of!(CoreWatch, fault_error));
        match std::mem::take(&mut self.has_shown_any) {
            true => context.write(error, &[0; 4]),
            false => Ok(()),
        }
    }

    /// The user has been told of a fault. Says whether the driver will give the program its error.
    pub fn pass_on(
        &self,
        context: &HookContext,
        recording: &Recording,
        kind: ExceptionKind,
    ) -> Result<bool> {
        if kind == ExceptionKind::Assert {
            let error = field(recording, offset_of!(CoreWatch, fault_error));
            context.write(error, &sticky_error::error_for(kind).to_le_bytes())?;
        }
        Ok(!self.is_fault_hidden)
    }

    /// The process is over. A fault that the engine has not heard of is not kept from the user.
    pub fn close(&self, context: &mut HookContext) {
        let size = self.file.as_ref().and_then(|it| it.0.metadata().ok());
        if self.is_expected || !self.has_taken_any && size.is_some_and(|it| it.len() > 0) {
            context.warn(format!(
                "A kernel of process {} has faulted, and the process has ended before simtdbg \
                 could read the GPU's state. \"simtdbg run --debug\" stops it at the fault.",
                context.pid
            ));
        }
    }

    /// The driver's agent has announced a core. Gives the place to which it will return.
    pub fn expect(
        &mut self,
        context: &HookContext,
        recording: &Recording,
        tid: Tid,
        registers: HostRegisters,
    ) -> Result<Option<ReturnSite>> {
        self.has_failed_any = true;
        self.set_expected(context, recording, true)?;
        Ok(driver::exit_of_agent(context, tid, registers))
    }

    pub fn set_expected(
        &mut self,
        context: &HookContext,
        recording: &Recording,
        is_expected: bool,
    ) -> Result<()> {
        self.is_expected = is_expected;
        let flag = field(recording, offset_of!(CoreWatch, is_expected));
        context.write(flag, &[is_expected.into()])
    }

    /// No core will come, since the agent has returned or a call has failed with `error`.
    pub fn end(
        &mut self,
        context: &mut HookContext,
        recording: &Recording,
        error: Option<u32>,
    ) -> Result<()> {
        if !self.is_expected {
            return Ok(());
        }
        let fault = LostFault::new(&take_messages(context, recording)?, error);
        self.show(context, recording, Rc::new(RefCell::new(fault)))
    }

    /// The GPU has halted, but the Debugger API finds no exception. Driver 580 loses that of a
    /// store whose warp has exited, and hides it from the program too.
    pub fn show_lost_store(
        &mut self,
        context: &mut HookContext,
        recording: &Recording,
    ) -> Result<()> {
        let mut fault = LostFault::new("", Some(cuda_api::Error::IllegalAddress as u32));
        fault.0.detail = Some("its thread has exited, and \"simtdbg run\" says where".into());
        self.is_fault_hidden = true;
        self.show(context, recording, Rc::new(RefCell::new(fault)))
    }

    /// The GPU has halted, and neither a core nor the Debugger API can be had.
    pub fn show_unread_fault(
        &mut self,
        context: &mut HookContext,
        recording: &Recording,
    ) -> Result<()> {
        let mut fault = LostFault::new("", None);
        fault.0.detail = Some("the GPU cannot be read while a launch waits for room".into());
        self.show(context, recording, Rc::new(RefCell::new(fault)))
    }

    fn show(
        &mut self,
        context: &mut HookContext,
        recording: &Recording,
        device: SharedDevice,
    ) -> Result<()> {
        (self.is_shown, self.has_shown_any) = (true, true);
        context.report(CudaEvent::DeviceAdded {
            first_ordinal: 0,
            device,
        });
        context.report(CudaEvent::Faulted);
        self.set_expected(context, recording, false)
    }

    /// The program is about to go on. Says whether the engine has a core to forget.
    pub fn put_away(&mut self) -> bool {
        std::mem::take(&mut self.is_shown)
    }

    /// The driver has written `written` bytes of a core to its `descriptor`, or with `None` has
    /// given up. Shows the core, unless more of it is to come.
    pub fn take(
        &mut self,
        context: &mut HookContext,
        recording: &mut Recording,
        descriptor: u64,
        written: Option<u64>,
    ) -> Result<()> {
        let path = procfs::entry(context.pid, &format!("fd/{descriptor}"));
        let identity = |file: std::fs::Metadata| (file.dev(), file.ino());
        let metadata = path.metadata().ok().filter(|it| it.is_file());
        let ours = self.file.as_ref().and_then(|it| it.0.metadata().ok());
        // The program may have chosen another file since.
        let is_ours = ours.is_some() && ours.map(identity) == metadata.clone().map(identity);
        let flag = field(recording, offset_of!(CoreWatch, is_ours));
        context.write(flag, &[is_ours.into()])?;
        self.has_taken_any = true;
        self.is_fault_hidden = !is_ours && written.is_some();
        self.has_failed_any = !self.is_fault_hidden;
        let file = metadata.and_then(|_| File::open(&path).ok());
        let size = file.as_ref().map_or(0, coredump::size_so_far);
        if written.is_some_and(|written| written < size) {
            let awaited = field(recording, offset_of!(CoreWatch, awaited));
            return context.write(awaited, &size.to_le_bytes());
        }
        // A pipe cannot be read beside its own reader.
        let Some(mut core) = file.and_then(|_| Core::open(&path).ok()) else {
            self.is_expected = true;
            return self.end(context, recording, None);
        };
        let regions = procfs::regions(context.pid).into_iter();
        recording.drain(context);
        core.set_address_map(AddressMap {
            mapped: recording.mapped(),
            reserved: regions.map(|region| region.range).collect(),
        });
        core.add_assertions(&take_messages(context, recording)?);
        self.show(context, recording, Rc::new(RefCell::new(core)))
    }
}

fn take_messages(context: &HookContext, recording: &Recording) -> Result<String> {
    let memory = context.host.memory(context.pid)?;
    let length_at = field(recording, offset_of!(CoreWatch, message_length));
    let mut bytes = vec![0; MESSAGE_SIZE.min(memory.read_u64(length_at)? as usize)];
    memory.read(
        field(recording, offset_of!(CoreWatch, messages)),
        &mut bytes,
    )?;
    memory.write(length_at, &0u64.to_le_bytes())?;
    Ok(String::from_utf8_lossy(&bytes).into())
}
