//! CUDA's error codes. The two APIs share the numbers.

use target::ExceptionKind;

pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// What the APIs call an error code.
pub struct Description {
    pub runtime_name: &'static str,
    pub driver_name: &'static str,
    pub text: &'static str,
}

macro_rules! errors {
    ($($name:ident = $code:literal, $driver_name:literal, $text:literal;)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        #[allow(clippy::enum_variant_names, reason = "the names are CUDA's")]
        pub enum Error {
            $($name = $code,)*
        }

        impl Error {
            fn from_code(code: u32) -> Option<Self> {
                [$(Self::$name),*].into_iter().find(|&error| error as u32 == code)
            }

            pub fn description(self) -> Description {
                match self {
                    $(Self::$name => Description {
                        runtime_name: concat!("cudaError", stringify!($name)),
                        driver_name: concat!("CUDA_ERROR_", $driver_name),
                        text: $text,
                    },)*
                }
            }
        }
    };
}

// Programs print the texts, so they are part of the interface.
errors! {
    InvalidValue = 1, "INVALID_VALUE", "invalid argument";
    MemoryAllocation = 2, "OUT_OF_MEMORY", "out of memory";
    InitializationError = 3, "NOT_INITIALIZED", "initialization error";
    CudartUnloading = 4, "DEINITIALIZED", "driver shutting down";
    InvalidConfiguration = 9, "INVALID_VALUE", "invalid configuration argument";
    InvalidPitchValue = 12, "INVALID_VALUE", "invalid pitch argument";
    InvalidSymbol = 13, "NOT_FOUND", "invalid device symbol";
    InvalidDevicePointer = 17, "INVALID_VALUE", "invalid device pointer";
    InvalidChannelDescriptor = 20, "INVALID_VALUE", "invalid channel descriptor";
    InvalidMemcpyDirection = 21, "INVALID_VALUE", "invalid copy direction for memcpy";
    InvalidFilterSetting = 26, "INVALID_VALUE", "linear filtering not supported for non-float type";
    InvalidNormSetting = 27, "INVALID_VALUE", "read as normalized float not supported for data type";
    InsufficientDriver = 35, "UNKNOWN", "CUDA driver version is insufficient for CUDA runtime version";
    DevicesUnavailable = 46, "DEVICE_UNAVAILABLE", "CUDA-capable device(s) is/are busy or unavailable";
    MissingConfiguration = 52, "INVALID_VALUE", "__global__ function call is not configured";
    InvalidDeviceFunction = 98, "INVALID_HANDLE", "invalid device function";
    NoDevice = 100, "NO_DEVICE", "no CUDA-capable device is detected";
    InvalidDevice = 101, "INVALID_DEVICE", "invalid device ordinal";
    InvalidKernelImage = 200, "INVALID_IMAGE", "device kernel image is invalid";
    DeviceUninitialized = 201, "INVALID_CONTEXT", "invalid device context";
    NoKernelImageForDevice = 209, "NO_BINARY_FOR_GPU", "no kernel image is available for execution on the device";
    UnsupportedLimit = 215, "UNSUPPORTED_LIMIT", "limit is not supported on this architecture";
    PeerAccessUnsupported = 217, "PEER_ACCESS_UNSUPPORTED", "peer access is not supported between these two devices";
    InvalidPtx = 218, "INVALID_PTX", "a PTX JIT compilation failed";
    FileNotFound = 301, "FILE_NOT_FOUND", "file not found";
    OperatingSystem = 304, "OPERATING_SYSTEM", "OS call failed or operation not supported on this OS";
    InvalidResourceHandle = 400, "INVALID_HANDLE", "invalid resource handle";
    IllegalState = 401, "ILLEGAL_STATE", "the operation cannot be performed in the present state";
    SymbolNotFound = 500, "NOT_FOUND", "named symbol not found";
    NotReady = 600, "NOT_READY", "device not ready";
    IllegalAddress = 700, "ILLEGAL_ADDRESS", "an illegal memory access was encountered";
    LaunchOutOfResources = 701, "LAUNCH_OUT_OF_RESOURCES", "too many resources requested for launch";
    LaunchTimeout = 702, "LAUNCH_TIMEOUT", "the launch timed out and was terminated";
    PeerAccessAlreadyEnabled = 704, "PEER_ACCESS_ALREADY_ENABLED", "peer access is already enabled";
    PeerAccessNotEnabled = 705, "PEER_ACCESS_NOT_ENABLED", "peer access has not been enabled";
    ContextIsDestroyed = 709, "CONTEXT_IS_DESTROYED", "context is destroyed";
    Assert = 710, "ASSERT", "device-side assert triggered";
    HostMemoryAlreadyRegistered = 712, "HOST_MEMORY_ALREADY_REGISTERED", "part or all of the requested memory range is already mapped";
    HostMemoryNotRegistered = 713, "HOST_MEMORY_NOT_REGISTERED", "pointer does not correspond to a registered memory region";
    HardwareStackError = 714, "HARDWARE_STACK_ERROR", "hardware stack error";
    IllegalInstruction = 715, "ILLEGAL_INSTRUCTION", "an illegal instruction was encountered";
    MisalignedAddress = 716, "MISALIGNED_ADDRESS", "misaligned address";
    InvalidAddressSpace = 717, "INVALID_ADDRESS_SPACE", "operation not supported on global/shared address space";
    InvalidPc = 718, "INVALID_PC", "invalid program counter";
    LaunchFailure = 719, "LAUNCH_FAILED", "unspecified launch failure";
    CooperativeLaunchTooLarge = 720, "COOPERATIVE_LAUNCH_TOO_LARGE", "too many blocks in cooperative launch";
    NotPermitted = 800, "NOT_PERMITTED", "operation not permitted";
    NotSupported = 801, "NOT_SUPPORTED", "operation not supported";
    StreamCaptureUnsupported = 900, "STREAM_CAPTURE_UNSUPPORTED", "operation not permitted when stream is capturing";
    StreamCaptureInvalidated = 901, "STREAM_CAPTURE_INVALIDATED", "operation failed due to a previous error during capture";
    StreamCaptureMerge = 902, "STREAM_CAPTURE_MERGE", "operation would result in a merge of separate capture sequences";
    StreamCaptureUnmatched = 903, "STREAM_CAPTURE_UNMATCHED", "capture was not ended in the same stream as it began";
    StreamCaptureUnjoined = 904, "STREAM_CAPTURE_UNJOINED", "capturing stream has unjoined work";
    StreamCaptureIsolation = 905, "STREAM_CAPTURE_ISOLATION", "dependency created on uncaptured work in another stream";
    StreamCaptureImplicit = 906, "STREAM_CAPTURE_IMPLICIT", "operation would make the legacy stream depend on a capturing blocking stream";
    CapturedEvent = 907, "CAPTURED_EVENT", "operation not permitted on an event last recorded in a capturing stream";
    GraphExecUpdateFailure = 910, "GRAPH_EXEC_UPDATE_FAILURE", "the graph update violates the constraints on an instantiated graph";
    Unknown = 999, "UNKNOWN", "unknown error";
}

impl Description {
    pub fn of(code: u32) -> Option<Self> {
        let success = Self { runtime_name: "cudaSuccess", driver_name: "CUDA_SUCCESS", text: "no error" };
        if code == 0 { Some(success) } else { Error::from_code(code).map(Error::description) }
    }
}

impl Error {
    /// The driver API's counterpart of an error that only the runtime API has.
    pub fn for_driver(self) -> Self {
        match self {
            Self::InvalidConfiguration
            | Self::InvalidPitchValue
            | Self::InvalidChannelDescriptor
            | Self::InvalidMemcpyDirection
            | Self::InvalidFilterSetting
            | Self::InvalidNormSetting => Self::InvalidValue,
            Self::InvalidDeviceFunction => Self::InvalidResourceHandle,
            other => other,
        }
    }
}

/// The program passed a pointer that leads nowhere.
impl From<target::Error> for Error {
    fn from(_: target::Error) -> Self {
        Self::InvalidValue
    }
}

impl From<ExceptionKind> for Error {
    fn from(kind: ExceptionKind) -> Self {
        match kind {
            ExceptionKind::IllegalAddress | ExceptionKind::OutOfRangeAddress | ExceptionKind::StackOverflow => {
                Self::IllegalAddress
            }
            ExceptionKind::MisalignedAddress => Self::MisalignedAddress,
            ExceptionKind::InvalidAddressSpace => Self::InvalidAddressSpace,
            ExceptionKind::IllegalInstruction | ExceptionKind::UnsupportedInstruction => Self::IllegalInstruction,
            ExceptionKind::InvalidPc => Self::InvalidPc,
            ExceptionKind::Assert => Self::Assert,
            ExceptionKind::Deadlock => Self::LaunchTimeout,
            _ => Self::LaunchFailure,
        }
    }
}

/// An error with a sentence for the user.
#[derive(Debug, Clone)]
pub struct Refusal {
    pub error: Error,
    pub reason: String,
}

impl Error {
    pub fn because(self, reason: impl Into<String>) -> Refusal {
        Refusal { error: self, reason: reason.into() }
    }
}

pub fn require(condition: bool, error: Error) -> Result {
    if condition { Ok(()) } else { Err(error) }
}

/// Fails with the commonest error.
pub fn valid(condition: bool) -> Result {
    require(condition, Error::InvalidValue)
}
