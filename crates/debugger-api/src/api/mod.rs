//! NVIDIA's Debugger API, with types.

mod driver;
mod layouts;
mod library;
mod older;
mod recording;
mod status;

pub use driver::FunctionTable;
pub use layouts::{BulkState, DriverEvent, ElfImage, GridInfo, WarpState};
pub use library::{ApiVersion, DriverHandle, OLDEST_VERSION};
pub use recording::{RecordingApi, ReplayedApi};
pub use status::ApiStatus;

use driver::ApiArgument::{In, Out, Word};
use driver::{ApiArgument, ApiFunction, RawApi};
use layouts::{BulkLayout, FieldReader};
use older::or_older;
use sass::exception::RawException;
use target::{Chip, GridId, LaneId, LaunchId, WarpId};

type Result<T> = std::result::Result<T, ApiStatus>;

const MAX_NAME: usize = 256;
const MAX_EXCEPTION_TEXT: usize = 1024;
/// Deeper call stacks are cut off.
const MAX_CALL_DEPTH: usize = 1024;
const PREDICATES: usize = sass::abi::PREDICATES as usize;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EventQueue {
    /// The program waits until its events are acknowledged.
    Synchronous = 0,
    Asynchronous = 1,
}

/// A kind of memory, with as much of a thread as picks one copy of it.
#[derive(Debug, Clone, Copy)]
pub enum Segment {
    Global,
    /// Host memory that is mapped into the device.
    Pinned,
    Generic(LaneId),
    Local(LaneId),
    Shared(WarpId),
    Parameter(WarpId),
}

impl Segment {
    /// The functions that read and write it, and their first arguments.
    fn access(self) -> (ApiFunction, ApiFunction, Vec<ApiArgument>) {
        use ApiFunction::*;
        match self {
            Self::Global => (ReadGlobalMemory, WriteGlobalMemory, Vec::new()),
            Self::Pinned => (ReadPinnedMemory, WritePinnedMemory, Vec::new()),
            Self::Generic(lane) => (ReadGenericMemory, WriteGenericMemory, of_lane(lane, [])),
            Self::Local(lane) => (ReadLocalMemory, WriteLocalMemory, of_lane(lane, [])),
            Self::Shared(warp) => (ReadSharedMemory, WriteSharedMemory, of_warp(warp, [])),
            Self::Parameter(warp) => (ReadParamMemory, WriteParamMemory, of_warp(warp, [])),
        }
    }
}

/// Whose registers: a thread's own, or the uniform ones that its warp shares.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum RegisterOwner {
    Lane(LaneId),
    Warp(WarpId),
}

impl RegisterOwner {
    fn choose<const N: usize>(
        self,
        own: ApiFunction,
        uniform: ApiFunction,
        rest: [ApiArgument; N],
    ) -> (ApiFunction, Vec<ApiArgument>) {
        match self {
            Self::Lane(lane) => (own, of_lane(lane, rest)),
            Self::Warp(warp) => (uniform, of_warp(warp, rest)),
        }
    }
}

fn word(number: impl Into<u64>) -> ApiArgument {
    Word(number.into())
}

fn count(number: usize) -> ApiArgument {
    Word(number as u64)
}

fn of_warp(id: WarpId, rest: impl IntoIterator<Item = ApiArgument>) -> Vec<ApiArgument> {
    [id.device, id.sm, id.warp]
        .map(word)
        .into_iter()
        .chain(rest)
        .collect()
}

fn of_lane(id: LaneId, rest: impl IntoIterator<Item = ApiArgument>) -> Vec<ApiArgument> {
    of_warp(id.warp, [word(id.lane)].into_iter().chain(rest))
}

fn stack(addresses: &[u8], depth: &[u8]) -> Result<Vec<u64>> {
    let addresses = addresses
        .as_chunks()
        .0
        .iter()
        .map(|address| u64::from_le_bytes(*address));
    Ok(addresses.take(FieldReader(depth).u32()? as usize).collect())
}

fn text_of(bytes: Vec<u8>) -> String {
    bytes
        .into_iter()
        .take_while(|&byte| byte != 0)
        .map(char::from)
        .collect()
}

/// What a debugger can ask of the driver, as bits. A driver ignores those that it lacks.
pub mod capability {
    pub const LAZY_LOADING: u32 = 1 << 0;
    pub const SUSPENSION_EVENTS: u32 = 1 << 1;
    pub const EXCEPTIONS_IN_EXITED_WARPS: u32 = 1 << 2;
    pub const NO_CONTEXT_PUSH_EVENTS: u32 = 1 << 3;
    pub const LAUNCH_STACKS: u32 = 1 << 5;
    pub const FLUSH_PRINTF_ON_SUSPENSION: u32 = 1 << 6;
}

/// The functions of the Debugger API that simtdbg uses.
pub struct TypedApi(Box<dyn RawApi>);

impl TypedApi {
    pub fn new(driver: impl RawApi + 'static) -> Self {
        Self(Box::new(driver))
    }

    fn act(&self, function: ApiFunction, arguments: &[ApiArgument]) -> Result<()> {
        self.0.call(function, arguments).map(drop)
    }

    fn ask<const N: usize>(
        &self,
        function: ApiFunction,
        arguments: &[ApiArgument],
    ) -> Result<[Vec<u8>; N]> {
        self.0
            .call(function, arguments)?
            .try_into()
            .map_err(|_| ApiStatus::MALFORMED)
    }

    fn ask_words(&self, function: ApiFunction, arguments: &[ApiArgument]) -> Result<Vec<u32>> {
        let [bytes] = self.ask(function, arguments)?;
        Ok(bytes
            .as_chunks()
            .0
            .iter()
            .map(|word| u32::from_le_bytes(*word))
            .collect())
    }

    fn ask_number(&self, function: ApiFunction, arguments: &[ApiArgument]) -> Result<u32> {
        self.ask_words(function, arguments)?
            .pop()
            .ok_or(ApiStatus::MALFORMED)
    }

    pub fn initialize(&self) -> Result<()> {
        self.act(ApiFunction::Initialize, &[])
    }

    pub fn capabilities(&self) -> Result<u32> {
        let supported = self.ask_number(ApiFunction::GetSupportedCapabilities, &[Out(4)]);
        or_older(supported, || Ok(0))
    }

    pub fn finalize(&self) -> Result<()> {
        self.act(ApiFunction::Finalize, &[])
    }

    pub fn initialize_attach_stub(&self) -> Result<()> {
        self.act(ApiFunction::InitializeAttachStub, &[])
    }

    pub fn clear_attach_state(&self) -> Result<()> {
        self.act(ApiFunction::ClearAttachState, &[])
    }

    pub fn request_cleanup(&self, resume_flag: u32) -> Result<()> {
        self.act(ApiFunction::RequestCleanupOnDetach, &[word(resume_flag)])
    }

    pub fn report_launches(&self, enabled: bool) -> Result<()> {
        self.act(
            ApiFunction::SetKernelLaunchNotificationMode,
            &[word(!enabled)],
        )
    }

    pub fn next_event(&self, queue: EventQueue) -> Result<Option<DriverEvent>> {
        match self.ask(
            ApiFunction::GetNextEvent,
            &[Word(queue as u64), Out(DriverEvent::SIZE)],
        ) {
            Err(ApiStatus::NO_EVENT) => Ok(None),
            answer => DriverEvent::parse(FieldReader(&answer.map(|[event]| event)?)),
        }
    }

    pub fn acknowledge_events(&self) -> Result<()> {
        self.act(ApiFunction::AcknowledgeSyncEvents, &[])
    }

    pub fn relocated_image(&self, image: ElfImage) -> Result<Vec<u8>> {
        let arguments = [
            word(image.device),
            Word(image.handle),
            Word(1),
            Out(image.size as usize),
            Word(image.size),
        ];
        self.ask(ApiFunction::GetElfImageByHandle, &arguments)
            .map(|[bytes]| bytes)
    }

    pub fn chips(&self) -> Result<Vec<Chip>> {
        (0..self.ask_number(ApiFunction::GetNumDevices, &[Out(4)])?)
            .map(|device| self.chip(device))
            .collect()
    }

    fn chip(&self, device: u32) -> Result<Chip> {
        let number = |function| self.ask_number(function, &[word(device), Out(4)]);
        let text = |function| -> Result<String> {
            let [bytes] = self.ask(function, &[word(device), Out(MAX_NAME), count(MAX_NAME)])?;
            Ok(text_of(bytes))
        };
        let [bus, slot] = self.ask(
            ApiFunction::GetDevicePciBusInfo,
            &[word(device), Out(4), Out(4)],
        )?;
        Ok(Chip {
            name: text(ApiFunction::GetDeviceName)?,
            description: text(ApiFunction::GetDeviceType)?,
            pci_id: format!(
                "{:02x}:{:02x}.0",
                FieldReader(&bus).u32()?,
                FieldReader(&slot).u32()?
            ),
            architecture: text(ApiFunction::GetSmType)?
                .trim_matches(|letter: char| !letter.is_ascii_digit())
                .parse()
                .unwrap_or(0),
            sms: self.sms(device)?,
            warps_per_sm: number(ApiFunction::GetNumWarps)?,
            registers_per_lane: number(ApiFunction::GetNumRegisters)?,
        })
    }

    pub fn sms(&self, device: u32) -> Result<u32> {
        self.ask_number(ApiFunction::GetNumSms, &[word(device), Out(4)])
    }

    pub fn suspend(&self, device: u32) -> Result<()> {
        match self.act(ApiFunction::SuspendDevice, &[word(device)]) {
            Err(ApiStatus::ALREADY_SUSPENDED) => Ok(()),
            outcome => outcome,
        }
    }

    /// Lets a device run. Each warp passes the breakpoint that it stands on.
    pub fn resume(&self, device: u32) -> Result<()> {
        match self.act(ApiFunction::ResumeDevice, &[word(device)]) {
            Err(ApiStatus::RUNNING) => Ok(()),
            outcome => outcome,
        }
    }

    /// Blocks until the warp hits `pc` or another breakpoint, or for a quarter of a second after it
    /// has exited or reached a barrier. It does not move if any of its lanes stands at `pc`.
    pub fn run_warp_until(&self, id: WarpId, pc: u64) -> Result<()> {
        self.act(
            ApiFunction::ResumeWarpsUntilPc,
            &[
                word(id.device),
                word(id.sm),
                Word(1 << (id.warp % 64)),
                Word(pc),
            ],
        )
    }

    /// Steps the active lanes of a warp, through a system call, and at a barrier with the warps
    /// that it waits for.
    pub fn step_warp(&self, lane: LaneId) -> Result<()> {
        let arguments = of_lane(lane, [Word(1), Word(0), Out(8)]);
        let stepped = self.act(ApiFunction::SingleStepWarp, &arguments);
        or_older(stepped, || self.step_warp_without_hint(lane))
    }

    pub fn set_breakpoint(&self, device: u32, address: u64) -> Result<()> {
        self.act(ApiFunction::SetBreakpoint, &[word(device), Word(address)])
    }

    pub fn unset_breakpoint(&self, device: u32, address: u64) -> Result<()> {
        self.act(ApiFunction::UnsetBreakpoint, &[word(device), Word(address)])
    }

    pub fn bulk_state(&self, device: u32) -> Result<BulkState> {
        or_older(self.device_info(device), || self.state_by_warps(device))
    }

    fn device_info(&self, device: u32) -> Result<BulkState> {
        let [sizes] = self.ask(
            ApiFunction::GetDeviceInfoSizes,
            &[word(device), Out(BulkLayout::SIZE)],
        )?;
        let layout = BulkLayout::parse(FieldReader(&sizes))?;
        let arguments = [
            word(device),
            Word(0),
            Out(layout.buffer_size),
            count(layout.buffer_size),
            Out(4),
        ];
        let [state, _length] = self.ask(ApiFunction::GetDeviceInfo, &arguments)?;
        layout.parse_state(device, FieldReader(&state))
    }

    pub fn valid_warps(
        &self,
        device: u32,
        sm: u32,
    ) -> Result<impl Iterator<Item = WarpId> + use<>> {
        let [mask] = self.ask(
            ApiFunction::ReadValidWarps,
            &[word(device), word(sm), Out(8)],
        )?;
        let mask = FieldReader(&mask).u64()?;
        Ok((0..u64::BITS)
            .filter(move |warp| mask >> warp & 1 != 0)
            .map(move |warp| WarpId { device, sm, warp }))
    }

    pub fn warp_state(&self, id: WarpId) -> Result<Option<WarpState>> {
        match self.ask(
            ApiFunction::ReadWarpState,
            &of_warp(id, [Out(WarpState::SIZE)]),
        ) {
            Err(ApiStatus::INVALID_WARP) => Ok(None),
            answer => Ok(Some(WarpState::parse(
                id,
                FieldReader(&answer.map(|[state]| state)?),
            )?)
            .filter(|warp| warp.live_lanes != 0)),
        }
    }

    pub fn sm_fault(&self, device: u32, sm: u32) -> Result<RawException> {
        let arguments = [word(device), word(sm), Out(4), Out(8), Out(1)];
        let answer = self.ask(ApiFunction::ReadSmException, &arguments);
        let fault = answer.and_then(|[code, pc, has_pc]| {
            Ok(RawException {
                code: FieldReader(&code).u32()?,
                pc: (has_pc != [0]).then_some(FieldReader(&pc).u64()?),
            })
        });
        let unknown = RawException {
            code: sass::exception::UNKNOWN,
            pc: None,
        };
        or_older(fault, || Ok(unknown))
    }

    pub fn exception_text(&self, lane: LaneId) -> Result<String> {
        let arguments = of_lane(
            lane,
            [Out(MAX_EXCEPTION_TEXT), count(MAX_EXCEPTION_TEXT), Word(0)],
        );
        self.ask(ApiFunction::GetExceptionString, &arguments)
            .map(|[bytes]| text_of(bytes))
    }

    pub fn grid_info(&self, LaunchId { device, grid }: LaunchId) -> Result<GridInfo> {
        let [info] = self.ask(
            ApiFunction::GetGridInfo,
            &[word(device), Word(grid), Out(GridInfo::SIZE)],
        )?;
        GridInfo::parse(FieldReader(&info))
    }

    /// The global address of a constant bank.
    pub fn constant_bank(&self, device: u32, grid: GridId, bank: u32) -> Result<u64> {
        let [address, _size] = self.ask(
            ApiFunction::GetConstBankAddress,
            &[word(device), Word(grid), word(bank), Out(8), Out(4)],
        )?;
        FieldReader(&address).u64()
    }

    /// The return addresses of a thread's calls, innermost first.
    pub fn return_addresses(&self, lane: LaneId) -> Result<Vec<u64>> {
        let arguments = of_lane(
            lane,
            [
                Out(8 * MAX_CALL_DEPTH),
                count(MAX_CALL_DEPTH),
                Out(4),
                Out(4),
            ],
        );
        let answer = self.ask(ApiFunction::ReadAllVirtualReturnAddresses, &arguments);
        let addresses = answer.and_then(|[addresses, depth, _]| stack(&addresses, &depth));
        or_older(addresses, || self.return_addresses_by_level(lane))
    }

    /// The host's return addresses at a launch, innermost first.
    pub fn launch_stack(&self, LaunchId { device, grid }: LaunchId) -> Result<Vec<u64>> {
        let arguments = [
            word(device),
            Word(grid),
            Out(8 * MAX_CALL_DEPTH),
            count(MAX_CALL_DEPTH),
            Out(4),
        ];
        let [addresses, depth] = self.ask(ApiFunction::ReadCpuCallStack, &arguments)?;
        // The driver gives the last byte of each call.
        Ok(stack(&addresses, &depth)?
            .into_iter()
            .map(|address| address.wrapping_add(1))
            .collect())
    }

    pub fn registers(&self, owner: RegisterOwner, first: u16, number: usize) -> Result<Vec<u32>> {
        let rest = [word(first), count(number), Out(4 * number)];
        let (function, arguments) = owner.choose(
            ApiFunction::ReadRegisterRange,
            ApiFunction::ReadUniformRegisterRange,
            rest,
        );
        self.ask_words(function, &arguments)
    }

    pub fn write_register(&self, owner: RegisterOwner, number: u16, value: u32) -> Result<()> {
        let rest = [word(number), word(value)];
        let (function, arguments) = owner.choose(
            ApiFunction::WriteRegister,
            ApiFunction::WriteUniformRegister,
            rest,
        );
        self.act(function, &arguments)
    }

    pub fn predicates(&self, owner: RegisterOwner) -> Result<Vec<u32>> {
        let rest = [count(PREDICATES), Out(4 * PREDICATES)];
        let (function, arguments) = owner.choose(
            ApiFunction::ReadPredicates,
            ApiFunction::ReadUniformPredicates,
            rest,
        );
        self.ask_words(function, &arguments)
    }

    pub fn write_predicates(&self, owner: RegisterOwner, values: &[u32]) -> Result<()> {
        let rest = [
            count(values.len()),
            In(values
                .iter()
                .flat_map(|value| value.to_le_bytes())
                .collect()),
        ];
        let (function, arguments) = owner.choose(
            ApiFunction::WritePredicates,
            ApiFunction::WriteUniformPredicates,
            rest,
        );
        self.act(function, &arguments)
    }

    pub fn read(&self, segment: Segment, address: u64, size: usize) -> Result<Vec<u8>> {
        let (function, _, mut arguments) = segment.access();
        arguments.extend([Word(address), Out(size), count(size)]);
        self.ask(function, &arguments).map(|[bytes]| bytes)
    }

    pub fn write(&self, segment: Segment, address: u64, data: &[u8]) -> Result<()> {
        let (_, function, mut arguments) = segment.access();
        arguments.extend([Word(address), In(data.to_vec()), count(data.len())]);
        self.act(function, &arguments)
    }
}
