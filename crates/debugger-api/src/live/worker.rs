//! The process that holds the Debugger API for one program. The API's state is global to a process,
//! and a crash or a hang in the driver must not take the debugger with it.

use super::protocol::{
    Notification, OpenMode, WorkerMessage, WorkerRequest, encode, receive, send, send_frame,
};
use crate::api::{DriverHandle, FunctionTable, RecordingApi, TypedApi};
use crate::failed;
use crate::session::{ApiDevice, AwaitedWarp};
use serde::Serialize;
use std::fs::File;
use std::io::BufReader;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};
use target::{Device, DeviceEvent, Module, ModuleCode, Result};

pub const ARGUMENT: &str = "--gpu-worker";

/// An environment variable that names a file, to which a worker writes its calls into the driver.
pub const RECORDING_VARIABLE: &str = "SIMTDBG_RECORD_GPU";

/// How long a worker may tidy up after the debugger has gone.
const GRACE: Duration = Duration::from_secs(2);
/// How long a move may take before it counts as stuck. One that ends by itself, at a barrier or an
/// exit, takes less.
const MOVE_TIMEOUT: Duration = Duration::from_millis(600);

/// To be called first in `main`. In a process that was started as a worker it does not return.
pub fn run_worker_if_asked() {
    if is_worker(&std::env::args_os().collect::<Vec<_>>()) {
        let socket = std::io::stdin()
            .as_fd()
            .try_clone_to_owned()
            .map(UnixStream::from);
        let served = socket.ok().and_then(|socket| GpuWorker::run(&socket));
        exit(served.is_none().into());
    }
}

/// Whether a command line is a worker's. A worker loads the driver, and is no CUDA program.
pub fn is_worker(command_line: &[std::ffi::OsString]) -> bool {
    command_line
        .get(1)
        .is_some_and(|argument| argument == ARGUMENT)
}

/// Exits without the driver's exit handlers, which wait for threads that may be stuck.
fn exit(code: i32) -> ! {
    // SAFETY: takes no pointer.
    unsafe { libc::_exit(code) }
}

enum WorkerInput {
    WorkerRequest(WorkerRequest),
    /// The driver has events.
    DriverHasEvents,
    End,
}

struct GpuWorker<'a> {
    socket: &'a UnixStream,
    session: ApiDevice,
    /// How many notifications hold the program until the engine acknowledges them.
    unacknowledged: usize,
}

impl<'a> GpuWorker<'a> {
    fn run(socket: &'a UnixStream) -> Option<()> {
        let WorkerRequest::Load(path) = receive(socket).ok()? else {
            return None;
        };
        let loaded = DriverHandle::open(&path)
            .and_then(|library| Ok(((library.negotiate()?, library.file()), library.connect()?)));
        answer(
            socket,
            loaded
                .clone()
                .map(|(identity, _)| encode(&identity))
                .map_err(Into::into),
        )?;
        let (_, table) = loaded.ok()?;

        let WorkerRequest::Open(mode) = receive(socket).ok()? else {
            return None;
        };
        let (sender, inputs) = channel();
        let opened = open(table, sender.clone(), mode);
        answer(
            socket,
            opened.as_ref().map(|_| Vec::new()).map_err(Clone::clone),
        )?;
        let session = opened.ok()?;

        let requests = socket.try_clone().ok()?;
        let awaited = session.awaited();
        std::thread::spawn(move || listen(requests, &sender, table, &awaited));
        let mut worker = Self {
            socket,
            session,
            unacknowledged: 0,
        };
        worker.serve(&inputs);
        worker.session.close();
        Some(())
    }

    fn serve(&mut self, inputs: &Receiver<WorkerInput>) -> Option<()> {
        let mut has_work = true;
        loop {
            let is_busy = self.unacknowledged == 0 && (has_work || self.session.is_moving());
            match if is_busy {
                inputs.try_recv().ok()
            } else {
                Some(inputs.recv().ok()?)
            } {
                None => {
                    let event = self.session.next_event().transpose();
                    has_work = event.map_or(Some(false), |event| self.tell(event))?;
                }
                Some(WorkerInput::End) => return None,
                Some(WorkerInput::DriverHasEvents) => {
                    self.session.note_wake();
                    has_work = true;
                }
                Some(WorkerInput::WorkerRequest(WorkerRequest::Acknowledge)) => {
                    self.unacknowledged = self.unacknowledged.saturating_sub(1);
                    has_work = true;
                }
                Some(WorkerInput::WorkerRequest(request)) => {
                    // These take in the driver's events, and may leave some for the engine.
                    has_work |= matches!(
                        request,
                        WorkerRequest::Suspend
                            | WorkerRequest::Resume
                            | WorkerRequest::IsHandshakeDone
                            | WorkerRequest::FinishAttach
                            | WorkerRequest::SetDefersModules(_)
                    );
                    let suspends = matches!(
                        request,
                        WorkerRequest::Suspend | WorkerRequest::FinishAttach
                    );
                    let outcome = self.execute(request);
                    self.session.recover_from_lost_warp(&outcome);
                    // The engine looks at a device as soon as it is suspended, so all its modules
                    // come first.
                    while let Some(event) = suspends.then(|| self.session.queued_event()).flatten()
                    {
                        self.tell(Ok(event))?;
                    }
                    answer(self.socket, outcome)?;
                }
            }
        }
    }

    /// Sends an event to the debugger. Returns whether there may be more, or `None` if the debugger
    /// has gone.
    fn tell(&mut self, event: Result<DeviceEvent>) -> Option<bool> {
        let mut cubin = None;
        let notification = match event {
            Ok(DeviceEvent::ModuleLoaded(Module { id, code })) => {
                cubin = if let ModuleCode::Cubin(bytes) = code {
                    Some(bytes)
                } else {
                    None
                };
                Notification::Loaded(id)
            }
            Ok(DeviceEvent::ModuleUnloaded(id)) => Notification::Unloaded(id),
            Ok(DeviceEvent::Launching { origin, tid }) => Notification::Launching(origin, tid),
            Ok(DeviceEvent::Found(_)) => return Some(true),
            Ok(DeviceEvent::Suspended) => Notification::Suspended,
            Err(error) => Notification::Failure(error),
        };
        self.unacknowledged += usize::from(notification.holds_program());
        // A driver that has lost its program fails every time that it is asked.
        let may_be_more =
            !matches!(notification, Notification::Failure(_)) || self.session.has_events();
        send(self.socket, &WorkerMessage::Notification(notification)).ok()?;
        send_frame(self.socket, cubin.as_deref().unwrap_or_default())
            .ok()
            .map(|()| may_be_more)
    }

    fn execute(&mut self, request: WorkerRequest) -> Result<Vec<u8>> {
        fn reply(outcome: Result<impl Serialize>) -> Result<Vec<u8>> {
            outcome.map(|value| encode(&value))
        }
        let device = &mut self.session;
        match request {
            WorkerRequest::FinishAttach => reply(device.finish_attach()),
            WorkerRequest::BeginDetach { may_end_kernels } => {
                reply(device.begin_detach(may_end_kernels))
            }
            WorkerRequest::Release { resume_flag } => reply(device.release(resume_flag)),
            WorkerRequest::IsHandshakeDone => reply(device.is_handshake_done()),
            WorkerRequest::Unblock => reply(device.resume_devices()),
            WorkerRequest::ExpectGraphs => reply(device.expect_graphs()),
            WorkerRequest::AllowBrkpt(address) => reply(device.allow_brkpt(address)),
            WorkerRequest::Suspend => reply(device.suspend()),
            WorkerRequest::Resume => reply(device.resume()),
            WorkerRequest::Advance(lane, motion) => reply(device.advance(lane, motion)),
            WorkerRequest::SetBreakpoint(address, condition) => {
                reply(device.set_breakpoint(address, condition))
            }
            WorkerRequest::RemoveBreakpoint(address) => reply(device.remove_breakpoint(address)),
            WorkerRequest::SetBreakOnLaunch(enabled) => reply(device.set_break_on_launch(enabled)),
            WorkerRequest::SetAnnouncesLaunches(enabled) => {
                reply(device.set_announces_launches(enabled))
            }
            WorkerRequest::SetDefersModules(defers) => reply(device.set_defers_modules(defers)),
            WorkerRequest::StartBlock(grid, block) => reply(device.start_block(grid, block)),
            WorkerRequest::WriteRegister(lane, depth, register, data) => {
                reply(device.write_register(lane, depth, register, &data))
            }
            WorkerRequest::WriteMemory(lane, address, data) => {
                reply(device.write_memory(lane, address, &data))
            }
            WorkerRequest::Chips => reply(device.chips()),
            WorkerRequest::Grids => reply(device.grids()),
            WorkerRequest::LaunchStack(launch) => reply(Ok(device.launch_stack(launch))),
            WorkerRequest::Parent(launch) => reply(Ok(device.parent(launch))),
            WorkerRequest::Warps => reply(device.warps()),
            WorkerRequest::Warp(id) => reply(device.warp(id)),
            WorkerRequest::Candidates(warp, lanes, condition) => {
                reply(device.candidates(warp, lanes, &condition))
            }
            WorkerRequest::CallStack(lane) => reply(device.call_stack(lane)),
            WorkerRequest::ReadRegister(lane, depth, register) => {
                reply(device.read_register(lane, depth, register))
            }
            WorkerRequest::ReadMemory(lane, address, size) => {
                reply(device.read_memory(lane, address, size))
            }
            WorkerRequest::GenericAddress(lane, address) => {
                reply(device.generic_address(lane, address))
            }
            WorkerRequest::ReturnValue(lane, size) => reply(device.return_value(lane, size)),
            WorkerRequest::Load(_) | WorkerRequest::Open(_) | WorkerRequest::Acknowledge => {
                Err(failed("The GPU is open already."))
            }
        }
    }
}

fn open(table: FunctionTable, inputs: Sender<WorkerInput>, mode: OpenMode) -> Result<ApiDevice> {
    let api = match std::env::var_os(RECORDING_VARIABLE).map(File::create) {
        Some(Ok(file)) => TypedApi::new(RecordingApi {
            driver: table,
            file,
        }),
        Some(Err(error)) => {
            return Err(failed(format!(
                "Cannot create the file in {RECORDING_VARIABLE}: {error}."
            )));
        }
        None => TypedApi::new(table),
    };
    let mut session = ApiDevice::open(api, mode != OpenMode::Start)?;
    table.on_event(move || _ = inputs.send(WorkerInput::DriverHasEvents))?;
    if mode == OpenMode::AttachThroughStub {
        session.begin_attach()?;
    }
    Ok(session)
}

fn answer(socket: &UnixStream, outcome: Result<Vec<u8>>) -> Option<()> {
    send(
        socket,
        &WorkerMessage::Answer(outcome.as_ref().map(drop).map_err(Clone::clone)),
    )
    .ok()?;
    send_frame(socket, &outcome.unwrap_or_default()).ok()
}

/// Reads requests on a thread of its own, which can act while the main one is blocked in the
/// driver.
fn listen(
    socket: UnixStream,
    inputs: &Sender<WorkerInput>,
    table: FunctionTable,
    awaited: &AwaitedWarp,
) {
    let mut socket = BufReader::new(socket);
    while let Ok(request) = receive(&mut socket) {
        let cancels = matches!(
            request,
            WorkerRequest::Suspend | WorkerRequest::BeginDetach { .. }
        );
        _ = inputs.send(WorkerInput::WorkerRequest(request));
        if cancels {
            end_move(&TypedApi::new(table), awaited);
        }
    }
    _ = inputs.send(WorkerInput::End);
    std::thread::sleep(GRACE);
    exit(1);
}

/// Ends a move that is stuck. The driver cannot cancel one: its call returns only when the warp
/// hits a breakpoint. So one is put in its way.
fn end_move(api: &TypedApi, awaited: &AwaitedWarp) -> Option<()> {
    let current = || *awaited.lock().ok()?;
    let is_stuck = || {
        let start = Instant::now();
        while current().is_some() && start.elapsed() < MOVE_TIMEOUT {
            std::thread::sleep(Duration::from_millis(1));
        }
        current()
    };
    let warp = is_stuck()?;
    api.suspend(warp.device).ok()?;
    let pc = api.warp_state(warp).ok()??.active_pc()?;
    api.set_breakpoint(warp.device, pc).ok()?;
    api.resume(warp.device).ok()?;
    is_stuck();
    api.unset_breakpoint(warp.device, pc).ok()
}
