//! Raw calls into the Debugger API's table of functions.

use super::ApiStatus;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::sync::OnceLock;

const MAX_ARGUMENTS: usize = 8;

/// A slot in the table. A slot keeps its signature in later versions, even where it loses its name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ApiFunction {
    Initialize = 0,
    Finalize = 1,
    SuspendDevice = 2,
    ResumeDevice = 3,
    ReadBrokenWarps = 10,
    ReadValidWarps = 11,
    ReadParamMemory = 17,
    ReadSharedMemory = 18,
    ReadLocalMemory = 19,
    WriteParamMemory = 25,
    WriteSharedMemory = 26,
    WriteLocalMemory = 27,
    WriteRegister = 28,
    GetDeviceType = 33,
    GetSmType = 34,
    GetNumDevices = 35,
    GetNumSms = 36,
    GetNumWarps = 37,
    GetNumRegisters = 39,
    ReadPinnedMemory = 58,
    WritePinnedMemory = 59,
    SetBreakpoint = 60,
    UnsetBreakpoint = 61,
    ReadCallDepth = 67,
    ReadVirtualReturnAddress = 69,
    SetNotifyNewEventCallback = 73,
    ClearAttachState = 76,
    AcknowledgeSyncEvents = 79,
    InitializeAttachStub = 82,
    GetGridInfo = 86,
    SetKernelLaunchNotificationMode = 89,
    GetDevicePciBusInfo = 90,
    GetNextEvent = 94,
    GetElfImageByHandle = 95,
    ResumeWarpsUntilPc = 96,
    ReadWarpState = 97,
    ReadRegisterRange = 98,
    ReadGenericMemory = 99,
    WriteGenericMemory = 100,
    ReadGlobalMemory = 101,
    WriteGlobalMemory = 102,
    RequestCleanupOnDetach = 105,
    ReadPredicates = 106,
    WritePredicates = 107,
    GetDeviceName = 111,
    SingleStepWarp65 = 112,
    ReadDeviceExceptionState = 113,
    ReadUniformRegisterRange = 115,
    WriteUniformRegister = 116,
    ReadUniformPredicates = 118,
    WriteUniformPredicates = 119,
    GetDeviceInfoSizes = 129,
    GetDeviceInfo = 130,
    GetConstBankAddress = 131,
    SingleStepWarp = 132,
    ReadAllVirtualReturnAddresses = 133,
    GetSupportedCapabilities = 134,
    ReadSmException = 135,
    ReadCpuCallStack = 145,
    GetExceptionString = 146,
}

/// One argument of a call, in a form that can be recorded.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum ApiArgument {
    Word(u64),
    /// A pointer to these bytes.
    In(Vec<u8>),
    /// A pointer to this many bytes, for the driver to fill.
    Out(usize),
}

/// What the driver wrote through each [`ApiArgument::Out`].
pub type ApiOutcome = Result<Vec<Vec<u8>>, ApiStatus>;

/// Makes one call of the Debugger API: in the driver, or from a recording.
pub trait RawApi {
    /// Only [`TypedApi`](super::TypedApi) calls it, with the arguments that `function` takes.
    fn call(&self, function: ApiFunction, arguments: &[ApiArgument]) -> ApiOutcome;
}

/// One type serves every function: each argument is an integer or a pointer, and the x86-64 ABI
/// lets a caller pass more than the callee takes.
pub type FunctionPointer =
    Option<unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64) -> u32>;

/// The real driver's table of functions.
#[derive(Clone, Copy)]
pub struct FunctionTable(pub(super) &'static [FunctionPointer]);

impl FunctionTable {
    /// Has the driver call `notify`, on a thread of its own, when there may be new events.
    pub fn on_event(&self, notify: impl Fn() + Send + Sync + 'static) -> Result<(), ApiStatus> {
        static NOTIFY: OnceLock<Box<dyn Fn() + Send + Sync>> = OnceLock::new();
        extern "C" fn callback(_details: usize) {
            if let Some(notify) = NOTIFY.get() {
                notify();
            }
        }
        NOTIFY.get_or_init(|| Box::new(notify));
        let address = callback as extern "C" fn(usize) as usize as u64;
        self.call(
            ApiFunction::SetNotifyNewEventCallback,
            &[ApiArgument::Word(address)],
        )
        .map(drop)
    }

    fn call_slot(&self, function: ApiFunction, arguments: &[ApiArgument]) -> ApiOutcome {
        let mut outputs = Vec::new();
        let mut words = [0; MAX_ARGUMENTS];
        for (word, argument) in words.iter_mut().zip(arguments) {
            *word = match argument {
                ApiArgument::Word(word) => *word,
                ApiArgument::In(bytes) => bytes.as_ptr() as u64,
                ApiArgument::Out(size) => outputs.push_mut(vec![0; *size]).as_mut_ptr() as u64,
            };
        }
        let slot = self
            .0
            .get(function as usize)
            .copied()
            .flatten()
            .ok_or(ApiStatus::NOT_SUPPORTED)?;
        let [a, b, c, d, e, f, g, h] = words;
        // SAFETY: `TypedApi` passes what each function takes, with buffers of the sizes that it
        // writes.
        match unsafe { slot(a, b, c, d, e, f, g, h) } {
            0 => Ok(outputs),
            status => Err(ApiStatus(status)),
        }
    }
}

impl RawApi for FunctionTable {
    fn call(&self, function: ApiFunction, arguments: &[ApiArgument]) -> ApiOutcome {
        // A call that hangs or crashes leaves only this line.
        logging::trace!(target: logging::DRIVER, "calling {function:?} {arguments:x?}");
        let outcome = self.call_slot(function, arguments);
        let call = format_args!("{function:?} {arguments:x?}");
        match &outcome {
            Ok(outputs) => {
                logging::debug!(target: logging::DRIVER, "{call} = {}", Hexadecimal(outputs));
            }
            Err(ApiStatus(code)) => {
                logging::debug!(target: logging::DRIVER, "{call} = error {code}")
            }
        }
        outcome
    }
}

/// Displays the outputs of a call, without the zeros that fill most of the larger buffers.
struct Hexadecimal<'a>(&'a [Vec<u8>]);

impl fmt::Display for Hexadecimal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ok")?;
        for output in self.0 {
            f.write_str(" <")?;
            for byte in without_trailing_zeros(output) {
                write!(f, "{byte:02x}")?;
            }
            f.write_str(">")?;
        }
        Ok(())
    }
}

pub fn without_trailing_zeros(bytes: &[u8]) -> &[u8] {
    let last = bytes.iter().rposition(|&byte| byte != 0);
    &bytes[..last.map_or(0, |last| last + 1)]
}
