//! Telling the program's copy of the driver that it is being debugged, or no longer is.

use super::attach::request_attach;
use super::connection::WorkerConnection;
use super::protocol::{OpenMode, WorkerRequest};
use super::{Gpu, decode};
use crate::api::{ApiVersion, capability};
use crate::{Unavailable, Visibility, failed};
use object::{Object, ObjectSymbol, ReadCache};
use sass::OLDEST_ARCHITECTURE;
use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::task::Waker;
use std::time::{Duration, Instant};
use target::{Device, Error, ExceptionKind, HostProcess, Result};

const CAPABILITIES: u32 = capability::LAZY_LOADING
    | capability::SUSPENSION_EVENTS
    | capability::EXCEPTIONS_IN_EXITED_WARPS
    | capability::NO_CONTEXT_PUSH_EVENTS
    | capability::FLUSH_PRINTF_ON_SUSPENSION;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(20);
/// A clean-up that takes longer than this may be waiting for a kernel.
const CLEAN_UP_TIMEOUT: Duration = Duration::from_millis(500);
/// A kernel that has faulted only runs into a breakpoint then, so it is a last resort.
const CLEAN_UP_TIMEOUT_AT_FAULT: Duration = Duration::from_secs(4);

const CLIENT_PID: &str = "cudbgApiClientPid";
const CLIENT_REVISION: &str = "cudbgApiClientRevision";
const SESSION_ID: &str = "cudbgSessionId";
const WANTED_CAPABILITIES: &str = "cudbgDebuggerCapabilities";
const IS_DEBUGGED: &str = "cudbgIpcFlag";
pub const IS_INITIALIZED: &str = "cudbgDebuggerInitialized";
const CAN_ATTACH: &str = "cudbgAttachHandlerAvailable";
const MUST_RUN: &str = "cudbgResumeForAttachDetach";

/// The program's libcuda.
#[derive(Debug, Clone)]
pub struct DriverLibrary {
    /// Where this process can open the file.
    pub path: PathBuf,
    /// What the loader has added to the file's addresses.
    pub bias: u64,
}

/// Whether the driver is to keep the return addresses of each launch, for [`Device::launch_stack`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LaunchStacks {
    /// Where it can, which is from CUDA 12.9 on.
    Wanted,
    /// Each launch then costs less.
    Unwanted,
}

/// The addresses of the driver's exports for debuggers.
pub struct DebuggerExports(HashMap<String, u64>);

impl DebuggerExports {
    pub fn read(driver: &DriverLibrary) -> Result<Self> {
        let unreadable =
            |cause: String| failed(format!("Cannot read {}: {cause}.", driver.path.display()));
        let file = ReadCache::new(
            File::open(&driver.path).map_err(|error| unreadable(error.to_string()))?,
        );
        let elf = object::File::parse(&file).map_err(|error| unreadable(error.to_string()))?;
        let exports = elf.dynamic_symbols().filter_map(|symbol| {
            let name = symbol
                .name()
                .ok()
                .filter(|name| name.starts_with("cudbg"))?;
            Some((name.to_owned(), symbol.address().wrapping_add(driver.bias)))
        });
        Ok(Self(exports.collect()))
    }

    pub fn address(&self, name: &str) -> Result<u64> {
        self.0.get(name).copied().ok_or_else(|| {
            failed(format!(
                "The program's libcuda has no {name}. Update the driver."
            ))
        })
    }

    pub fn get(&self, host: &dyn HostProcess, name: &str) -> Result<u32> {
        let mut word = [0; 4];
        host.read(self.address(name)?, &mut word)
            .map(|()| u32::from_le_bytes(word))
    }

    pub fn set(&self, host: &dyn HostProcess, name: &str, value: u32) -> Result<()> {
        host.write(self.address(name)?, &value.to_le_bytes())
    }

    /// Tells the program's driver that it is no longer being debugged.
    fn withdraw(&self, host: &dyn HostProcess) -> Result<()> {
        [IS_DEBUGGED, WANTED_CAPABILITIES]
            .into_iter()
            .try_for_each(|name| self.set(host, name, 0))
    }
}

pub fn no_answer() -> Error {
    failed("The program's CUDA driver does not answer. Try again.")
}

/// A worker that opens the Debugger API while a program starts, since that takes 0.1 to 0.2 s.
pub struct Standby {
    connection: WorkerConnection,
    visibility: Visibility,
}

impl Standby {
    /// Starts a worker on the default driver, for a program that will see the GPUs of `visibility`.
    pub fn new(waker: Waker, visibility: Visibility) -> Result<Self> {
        Self::with_driver(Path::new(crate::probe::DRIVER), waker, visibility)
    }

    fn with_driver(path: &Path, waker: Waker, visibility: Visibility) -> Result<Self> {
        let connection = WorkerConnection::spawn(waker, &visibility)?;
        connection.tell(&WorkerRequest::Load(path.into()))?;
        // A worker that cannot load the driver ends, and its first answer says why.
        _ = connection.tell(&WorkerRequest::Open(OpenMode::Start));
        Ok(Self {
            connection,
            visibility,
        })
    }

    /// Waits until the worker is ready. Also gives the file of the driver that it loaded.
    fn open(self, driver: &DriverLibrary) -> Result<(Gpu, Option<PathBuf>)> {
        let (version, file) = decode(&self.connection.answer()?)?;
        self.connection.answer()?;
        Ok((
            Gpu::new(self.connection, DebuggerExports::read(driver)?, version),
            file,
        ))
    }
}

impl Gpu {
    /// Starts to debug a program that is stopped at the entry of its first `cuInit`. If this fails,
    /// the program can go on without its GPU being debugged.
    pub fn start(
        host: &mut dyn HostProcess,
        driver: &DriverLibrary,
        stacks: LaunchStacks,
        standby: Option<Standby>,
        waker: Waker,
    ) -> Result<Self> {
        let visibility = Visibility::of_process(host.pid());
        let ready = standby
            .filter(|standby| standby.visibility == visibility)
            .and_then(|standby| standby.open(driver).ok());
        // The program may have brought a driver of its own.
        let (gpu, _) = match ready.filter(|(_, file)| *file == driver.path.canonicalize().ok()) {
            Some(ready) => ready,
            None => Standby::with_driver(&driver.path, waker, visibility)?.open(driver)?,
        };
        gpu.require_known_chip()?;
        let told = gpu
            .identify_client(host, stacks)
            .and_then(|()| gpu.exports.set(host, IS_DEBUGGED, 1));
        told.inspect_err(|_| _ = gpu.exports.withdraw(host))
            .map(|()| gpu)
    }

    /// Joins a stopped program, which runs for a moment, and leaves the device suspended with an
    /// event queued for each module. `None` if the program has not initialised CUDA: wait for its
    /// `cuInit` and use [`Gpu::start`].
    pub fn attach(
        host: &mut dyn HostProcess,
        driver: &DriverLibrary,
        stacks: LaunchStacks,
        waker: Waker,
    ) -> Result<Option<Self>> {
        let exports = DebuggerExports::read(driver)?;
        if exports.get(host, CAN_ATTACH)? == 0 {
            return Ok(None);
        }
        let connection = WorkerConnection::spawn(waker, &Visibility::of_process(host.pid()))?;
        let (version, _): (ApiVersion, Option<PathBuf>) =
            decode(&connection.ask(&WorkerRequest::Load(driver.path.clone()))?)?;
        let mut gpu = Self::new(connection, exports, version);
        gpu.identify_client(host, stacks)
            .and_then(|()| gpu.join(host))
            .inspect_err(|_| _ = gpu.exports.withdraw(host))?;
        Ok(Some(gpu))
    }

    /// Takes the breakpoints out and lets the device run on. The stopped program runs for a moment.
    ///
    /// Returns the exception that the device stood at, which the driver will not tell the program
    /// of.
    pub fn detach(&mut self, host: &mut dyn HostProcess) -> Result<Option<ExceptionKind>> {
        let left = self.leave(host);
        // The next debugger may come at once.
        _ = self.connection.dismiss().map(|mut worker| worker.wait());
        let has_ended = self.exports.get(host, IS_DEBUGGED).is_err();
        if has_ended {
            Ok(None)
        } else {
            self.exports.withdraw(host).and(left)
        }
    }

    /// Tells the program's driver which process debugs it, and what that asks for.
    fn identify_client(&self, host: &dyn HostProcess, stacks: LaunchStacks) -> Result<()> {
        let wants_stacks = stacks == LaunchStacks::Wanted && self.version.has_launch_stacks();
        let capabilities = match self.version.has_capabilities() {
            true if wants_stacks => CAPABILITIES | capability::LAUNCH_STACKS,
            true => CAPABILITIES,
            // Such a driver knows only lazy loading, and may not update a module's image for it.
            false => 0,
        };
        let values = [
            (CLIENT_PID, self.connection.pid()),
            (CLIENT_REVISION, self.version.revision),
            (SESSION_ID, 0),
            (WANTED_CAPABILITIES, capabilities),
        ];
        values
            .into_iter()
            .try_for_each(|(name, value)| self.exports.set(host, name, value))
    }

    fn join(&mut self, host: &mut dyn HostProcess) -> Result<()> {
        self.connection
            .ask(&WorkerRequest::Open(request_attach(&self.exports, host)?))?;
        if self.exports.get(host, MUST_RUN)? != 0
            && !self.run_until_handshake_done(host, HANDSHAKE_TIMEOUT)?
        {
            return Err(no_answer());
        }
        self.exports.set(host, IS_DEBUGGED, 1)?;
        self.is_suspended = true;
        self.change(&WorkerRequest::FinishAttach)
    }

    fn leave(&self, host: &mut dyn HostProcess) -> Result<Option<ExceptionKind>> {
        // Such a program would take the trap for a second exception, and wait for another debugger.
        let waits = procfs::initial_variable(host.pid(), "CUDA_DEVICE_WAITS_ON_EXCEPTION")
            .is_some_and(|value| value != "0");
        let fault: Option<ExceptionKind> = self.ask(&WorkerRequest::BeginDetach {
            may_end_kernels: !waits,
        })?;
        host.call(self.exports.address("cudbgApiDetach")?, &[])?;
        let resume_flag = self.exports.get(host, MUST_RUN)?;
        self.exports.set(host, IS_INITIALIZED, 0)?;
        self.connection
            .ask(&WorkerRequest::Release { resume_flag })?;
        let patience = fault.map_or(CLEAN_UP_TIMEOUT, |_| CLEAN_UP_TIMEOUT_AT_FAULT);
        if resume_flag == 0 || self.run_until_handshake_done(host, patience)? {
            return Ok(fault);
        }
        self.connection.ask(&WorkerRequest::Unblock)?;
        self.run_until_handshake_done(host, HANDSHAKE_TIMEOUT)?
            .then_some(fault)
            .ok_or_else(no_answer)
    }

    fn require_known_chip(&self) -> Result<()> {
        match self.chips()?.iter().map(|chip| chip.architecture).max() {
            Some(newest) if newest < OLDEST_ARCHITECTURE => {
                Err(Unavailable::OldChip(newest).into())
            }
            _ => Ok(()),
        }
    }

    /// Lets the program run until attaching or detaching is complete. False if the time runs out.
    fn run_until_handshake_done(
        &self,
        host: &mut dyn HostProcess,
        timeout: Duration,
    ) -> Result<bool> {
        let start = Instant::now();
        let mut is_done = Ok(false);
        host.run_until(&mut |_| {
            is_done = self.ask(&WorkerRequest::IsHandshakeDone);
            is_done != Ok(false) || start.elapsed() > timeout
        })?;
        is_done
    }
}
