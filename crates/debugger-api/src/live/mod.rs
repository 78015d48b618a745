//! A live GPU, as the engine sees it.

mod attach;
mod connection;
mod handshake;
mod protocol;
mod worker;

pub use handshake::{DriverLibrary, LaunchStacks, Standby};
pub use protocol::{receive, send};
pub use worker::{RECORDING_VARIABLE, is_worker, run_worker_if_asked};

use crate::api::ApiVersion;
use crate::failed;
use connection::WorkerConnection;
use handshake::DebuggerExports;
use protocol::{Notification, WorkerRequest};
use serde::de::DeserializeOwned;
use std::cell::RefCell;
use std::collections::HashMap;
use target::{
    Address, Bytes, Chip, Device, DeviceEvent, Dim3, Grid, GridId, LaneId, LaneMask, LaunchId,
    Module, ModuleCode, Motion, Predicate, Register, Result, Warp, WarpId,
};

/// All the GPUs of one process.
///
/// The driver loads a function when it is first launched, and gives it the address 0 until then. A
/// module is reported once it has a function on the device, and as unloaded and loaded anew
/// whenever it gets more.
///
/// It differs from what [`Device`] says in two ways. After an exception it refuses to go on, since
/// the driver would hide the failure from the program. And an exception whose warp has exited comes
/// as a warp with no live lane, if the driver reports it at all: version 580 loses a bad store just
/// before the exit of an optimised kernel.
///
/// While another debugger has the GPU, a move can take many seconds.
///
/// A motion waits for other warps only at barriers. One that spins on another warp's progress runs
/// until it is suspended.
pub struct Gpu {
    connection: WorkerConnection,
    exports: DebuggerExports,
    version: ApiVersion,
    owes_acknowledgement: bool,
    /// The device is suspended and no motion is under way, so the answers to reads can be cached.
    is_suspended: bool,
    /// The cached answers, by encoded request.
    answers: RefCell<HashMap<Vec<u8>, Vec<u8>>>,
}

fn decode<T: DeserializeOwned>(answer: &[u8]) -> Result<T> {
    postcard::from_bytes(answer)
        .map_err(|error| failed(format!("The GPU's worker gave a bad answer: {error}.")))
}

impl Gpu {
    fn new(connection: WorkerConnection, exports: DebuggerExports, version: ApiVersion) -> Self {
        Self {
            connection,
            exports,
            version,
            owes_acknowledgement: false,
            is_suspended: false,
            answers: RefCell::default(),
        }
    }

    /// Whether modules are reported only when the device is suspended. The program then does not
    /// wait while they are copied, so no breakpoint can be set before their code runs.
    pub fn set_defers_modules(&mut self, defers: bool) -> Result<()> {
        self.change(&WorkerRequest::SetDefersModules(defers))
    }

    /// To be called before the program's first graph launch, for [`Device::set_break_on_launch`] to
    /// stop in graphs.
    pub fn expect_graphs(&mut self) -> Result<()> {
        self.change(&WorkerRequest::ExpectGraphs)
    }

    /// `trap` and `brkpt` are one machine instruction, which counts as an exception. This makes one
    /// a `brkpt`.
    pub fn allow_brkpt(&mut self, address: u64) -> Result<()> {
        self.change(&WorkerRequest::AllowBrkpt(address))
    }

    fn ask<T: DeserializeOwned>(&self, request: &WorkerRequest) -> Result<T> {
        decode(&self.connection.ask(request)?)
    }

    fn read<T: DeserializeOwned>(&self, request: &WorkerRequest) -> Result<T> {
        if !self.is_suspended {
            return self.ask(request);
        }
        let mut answers = self.answers.borrow_mut();
        let key = protocol::encode(request);
        if let Some(answer) = answers.get(&key) {
            return decode(answer);
        }
        // The worker may know better after a failure, as when a warp has gone unseen.
        let answer = self
            .connection
            .ask(request)
            .inspect_err(|_| answers.clear())?;
        decode(answers.entry(key).or_insert(answer))
    }

    fn change<T: DeserializeOwned>(&mut self, request: &WorkerRequest) -> Result<T> {
        self.answers.get_mut().clear();
        self.ask(request)
    }

    fn drop_suspensions(&self) {
        self.connection
            .inbox()
            .retain(|(notification, _)| !matches!(notification, Notification::Suspended));
    }

    fn let_run(&mut self, request: &WorkerRequest) -> Result<()> {
        if self.is_suspended {
            self.drop_suspensions();
        }
        self.change(request).map(|()| self.is_suspended = false)
    }
}

impl Device for Gpu {
    fn chips(&self) -> Result<Vec<Chip>> {
        self.read(&WorkerRequest::Chips)
    }

    fn next_deferred_event(&mut self) -> Result<Option<DeviceEvent>> {
        self.next_event()
    }

    fn next_event(&mut self) -> Result<Option<DeviceEvent>> {
        if std::mem::take(&mut self.owes_acknowledgement) {
            self.connection.tell(&WorkerRequest::Acknowledge)?;
        }
        let Some((notification, cubin)) = self.connection.inbox().pop_front() else {
            return Ok(None);
        };
        self.answers.get_mut().clear();
        self.owes_acknowledgement = notification.holds_program();
        Ok(Some(match notification {
            Notification::Launching(origin, tid) => DeviceEvent::Launching { origin, tid },
            Notification::Loaded(id) => DeviceEvent::ModuleLoaded(Module {
                id,
                code: ModuleCode::Cubin(cubin.into()),
            }),
            Notification::Unloaded(id) => DeviceEvent::ModuleUnloaded(id),
            Notification::Suspended => {
                self.is_suspended = true;
                DeviceEvent::Suspended
            }
            Notification::Failure(error) => return Err(error),
        }))
    }

    fn suspend(&mut self) -> Result<()> {
        if !self.is_suspended {
            self.change(&WorkerRequest::Suspend)
                .map(|()| self.is_suspended = true)?;
        }
        self.drop_suspensions();
        Ok(())
    }

    fn resume(&mut self) -> Result<()> {
        // A suspension that the engine has not fetched must not be skipped.
        if self.is_suspended {
            self.let_run(&WorkerRequest::Resume)
        } else {
            Ok(())
        }
    }

    fn advance(&mut self, lane: LaneId, motion: Motion) -> Result<()> {
        self.let_run(&WorkerRequest::Advance(lane, motion))
    }

    fn set_breakpoint(&mut self, address: u64, condition: Option<Predicate>) -> Result<()> {
        self.change(&WorkerRequest::SetBreakpoint(address, condition))
    }

    fn remove_breakpoint(&mut self, address: u64) -> Result<()> {
        self.change(&WorkerRequest::RemoveBreakpoint(address))
    }

    fn set_break_on_launch(&mut self, enabled: bool) -> Result<()> {
        self.change(&WorkerRequest::SetBreakOnLaunch(enabled))
    }

    fn set_announces_launches(&mut self, enabled: bool) -> Result<()> {
        self.change(&WorkerRequest::SetAnnouncesLaunches(enabled))
    }

    fn launch_stack(&self, launch: LaunchId) -> Vec<u64> {
        self.read(&WorkerRequest::LaunchStack(launch))
            .unwrap_or_default()
    }

    fn parent(&self, launch: LaunchId) -> Option<LaunchId> {
        self.read(&WorkerRequest::Parent(launch)).ok()?
    }

    fn candidates(&self, warp: WarpId, lanes: LaneMask, condition: &Predicate) -> Result<LaneMask> {
        self.ask(&WorkerRequest::Candidates(warp, lanes, condition.clone()))
    }

    fn grids(&self) -> Result<Vec<Grid>> {
        self.read(&WorkerRequest::Grids)
    }

    fn warps(&self) -> Result<Vec<Warp>> {
        self.read(&WorkerRequest::Warps)
    }

    fn warp(&self, id: WarpId) -> Result<Option<Warp>> {
        self.read(&WorkerRequest::Warp(id))
    }

    fn start_block(&mut self, grid: GridId, block: Dim3) -> Result<()> {
        self.change(&WorkerRequest::StartBlock(grid, block))
    }

    fn call_stack(&self, lane: LaneId) -> Result<Vec<u64>> {
        self.read(&WorkerRequest::CallStack(lane))
    }

    fn read_register(&self, lane: LaneId, depth: usize, register: Register) -> Result<Bytes> {
        self.read(&WorkerRequest::ReadRegister(lane, depth, register))
    }

    fn write_register(
        &mut self,
        lane: LaneId,
        depth: usize,
        register: Register,
        data: &[u8],
    ) -> Result<()> {
        self.change(&WorkerRequest::WriteRegister(
            lane,
            depth,
            register,
            data.to_vec(),
        ))
    }

    /// Not cached: the host can write managed and pinned memory while the device is suspended.
    fn read_memory(&self, lane: Option<LaneId>, address: Address, size: usize) -> Result<Bytes> {
        self.ask(&WorkerRequest::ReadMemory(lane, address, size))
    }

    fn write_memory(&mut self, lane: Option<LaneId>, address: Address, data: &[u8]) -> Result<()> {
        self.change(&WorkerRequest::WriteMemory(lane, address, data.to_vec()))
    }

    fn generic_address(&self, lane: LaneId, address: Address) -> Result<u64> {
        self.read(&WorkerRequest::GenericAddress(lane, address))
    }

    fn return_value(&self, lane: LaneId, size: usize) -> Result<Bytes> {
        self.read(&WorkerRequest::ReturnValue(lane, size))
    }
}
