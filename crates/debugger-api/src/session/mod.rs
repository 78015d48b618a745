//! A [`Device`] on the Debugger API.

mod breakpoints;
mod detaching;
mod events;
mod launches;
mod modules;
mod motion;
mod storage;
mod traps;
mod warp_table;
mod warps;

use crate::api::{ApiStatus, GridInfo, RegisterOwner, TypedApi, capability};
use crate::{Unavailable, failed};
use breakpoints::BreakpointSet;
use modules::Modules;
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use target::{
    Address, Bytes, Chip, Device, DeviceEvent, Dim3, Grid, GridId, LaneId, LaneMask, LaunchId,
    Motion, Predicate, Register, Result, Warp, WarpId,
};
use traps::ProgramTraps;
use warp_table::WarpTable;

/// The warp that a blocking call into the driver is moving. Another thread needs it to end a move
/// that would go on for ever.
pub type AwaitedWarp = Arc<Mutex<Option<WarpId>>>;

/// How long the debugger inside a program that is being attached to may take to start.
const START_TIMEOUT: Duration = Duration::from_secs(5);

/// All the GPUs of one program, controlled directly through the Debugger API.
pub struct ApiDevice {
    api: TypedApi,
    /// Older drivers only wake us when a kernel stops, as they do for an event.
    has_suspension_events: bool,
    /// Such a driver has woken us since we last looked.
    may_have_stopped: bool,
    /// The GPUs on which the program has made a context. The others are left alone.
    devices: BTreeSet<u32>,
    modules: Modules,
    breakpoints: BreakpointSet,
    events: VecDeque<DeviceEvent>,
    /// The program waits for us to acknowledge the driver's events.
    owes_acknowledgement: bool,
    /// Attaching or detaching is under way, and the program must not wait for the engine.
    is_in_handshake: bool,
    is_detaching: bool,
    program_traps: ProgramTraps,
    announces_launches: bool,
    /// Modules are fetched and reported only at a suspension.
    defers_modules: bool,
    is_suspended: bool,
    has_faulted: Cell<bool>,
    /// A motion has ended since the device last ran freely.
    has_stepped: bool,
    motion: Option<motion::OngoingMotion>,
    awaited: AwaitedWarp,
    grids: RefCell<HashMap<LaunchId, GridInfo>>,
    warp_table: RefCell<WarpTable>,
    cache: StopCache,
}

/// What is known until a warp next moves.
#[derive(Default)]
struct StopCache {
    warps: OnceCell<Vec<Warp>>,
    /// Groups of registers, by the number of the first in each.
    registers: RefCell<HashMap<(RegisterOwner, u16), Vec<u32>>>,
}

impl ApiDevice {
    pub fn open(api: TypedApi, is_attaching: bool) -> Result<Self> {
        let start = Instant::now();
        loop {
            match api.initialize() {
                Ok(()) | Err(ApiStatus::SOME_WATCHDOGGED) => break,
                Err(ApiStatus::NOT_SUPPORTED) => return Err(Unavailable::NoDebuggerLibrary.into()),
                Err(ApiStatus::NOT_STARTED) if is_attaching && start.elapsed() < START_TIMEOUT => {
                    std::thread::sleep(Duration::from_millis(1));
                }
                Err(status) => return Err(status.into()),
            }
        }
        let has_suspension_events = api.capabilities()? & capability::SUSPENSION_EVENTS != 0;
        if !is_attaching {
            api.report_launches(false)?;
        }
        Ok(Self {
            api,
            has_suspension_events,
            may_have_stopped: false,
            devices: BTreeSet::new(),
            modules: Modules::default(),
            breakpoints: BreakpointSet::default(),
            events: VecDeque::new(),
            owes_acknowledgement: false,
            is_in_handshake: is_attaching,
            is_detaching: false,
            program_traps: ProgramTraps::default(),
            announces_launches: false,
            defers_modules: false,
            is_suspended: false,
            has_faulted: Cell::new(false),
            has_stepped: false,
            motion: None,
            awaited: AwaitedWarp::default(),
            grids: RefCell::default(),
            warp_table: RefCell::default(),
            cache: StopCache::default(),
        })
    }

    pub fn awaited(&self) -> AwaitedWarp {
        self.awaited.clone()
    }

    /// Whether [`Device::next_event`] has work to do without any event from the driver.
    pub fn is_moving(&self) -> bool {
        self.motion.is_some()
    }

    /// The driver has called its callback.
    pub fn note_wake(&mut self) {
        self.may_have_stopped = !self.has_suspension_events;
    }

    pub fn has_events(&self) -> bool {
        !self.events.is_empty()
    }

    /// Like [`Device::next_event`], but it acknowledges nothing and asks the driver for nothing.
    pub fn queued_event(&mut self) -> Option<DeviceEvent> {
        self.events.pop_front()
    }

    pub fn set_defers_modules(&mut self, defers: bool) -> Result<()> {
        self.defers_modules = defers;
        if defers { Ok(()) } else { self.fetch_modules() }
    }

    /// The program is about to launch a graph, whose kernels the driver will not announce.
    pub fn expect_graphs(&mut self) -> Result<()> {
        self.breakpoints.launches.expect_graphs();
        if self.is_suspended {
            Ok(())
        } else {
            self.breakpoints.plant_all(&self.api, &self.modules)
        }
    }

    /// The trap instruction at `address` is a `brkpt`, from which a kernel may go on.
    pub fn allow_brkpt(&mut self, address: u64) -> Result<()> {
        self.require_suspended()?;
        self.cache.warps.take();
        self.program_traps.allow_brkpt(address);
        Ok(())
    }

    pub fn begin_attach(&mut self) -> Result<()> {
        Ok(self.api.initialize_attach_stub()?)
    }

    pub fn finish_attach(&mut self) -> Result<()> {
        self.is_in_handshake = false;
        self.api.report_launches(false)?;
        self.suspend()
    }

    /// Takes in the driver's events, and says whether attaching or detaching is complete.
    pub fn is_handshake_done(&mut self) -> Result<bool> {
        self.drain()?;
        Ok(!self.is_in_handshake)
    }

    fn suspend_devices(&mut self) -> Result<()> {
        self.devices
            .iter()
            .try_for_each(|&device| self.api.suspend(device))?;
        self.is_suspended = true;
        Ok(())
    }

    pub fn resume_devices(&mut self) -> Result<()> {
        self.is_suspended = false;
        self.has_stepped = false;
        self.cache = StopCache::default();
        self.grids.take();
        self.warp_table.take();
        self.breakpoints.forget_hits();
        self.program_traps.forget_all();
        Ok(self
            .devices
            .iter()
            .try_for_each(|&device| self.api.resume(device))?)
    }

    fn require_suspended(&self) -> Result<()> {
        if self.is_suspended {
            Ok(())
        } else {
            Err(ApiStatus::RUNNING.into())
        }
    }

    /// Refuses to go on after an exception. The driver would skip the faulting instruction and
    /// report success, so the program would go on with wrong data.
    fn require_healthy(&self) -> Result<()> {
        if self.has_faulted.get() || self.program_traps.has_fatal() {
            return Err(failed(
                "A kernel cannot go on after an exception on the GPU. Use `continue` to let the \
                 program see its error.",
            ));
        }
        Ok(())
    }
}

impl Device for ApiDevice {
    fn chips(&self) -> Result<Vec<Chip>> {
        Ok(self.api.chips()?)
    }

    /// Unlike what the trait promises, this blocks for one move of a motion. The engine does not
    /// notice, since it runs in the worker.
    fn next_event(&mut self) -> Result<Option<DeviceEvent>> {
        if self.events.is_empty() {
            self.acknowledge()?;
            self.drain()?;
        }
        if self.events.is_empty() {
            self.continue_motion()?;
        }
        Ok(self.events.pop_front())
    }

    fn suspend(&mut self) -> Result<()> {
        if let Some(ongoing) = self.motion.take() {
            // To end a move that never would by itself, the worker lets the whole device run for a
            // moment.
            self.cache = StopCache::default();
            self.warp_table
                .get_mut()
                .forget_device(&self.api, ongoing.lane.warp.device)?;
        }
        if !self.is_suspended {
            self.suspend_devices()?;
        }
        self.drain()?;
        self.events
            .retain(|event| !matches!(event, DeviceEvent::Suspended));
        self.fetch_modules()
    }

    fn resume(&mut self) -> Result<()> {
        if !self.is_suspended {
            return Ok(());
        }
        self.suspend()?;
        self.require_healthy()?;
        self.breakpoints.launches.release_warps();
        self.breakpoints.plant_all(&self.api, &self.modules)?;
        self.resume_devices()
    }

    fn advance(&mut self, lane: LaneId, motion: Motion) -> Result<()> {
        self.require_suspended()?;
        self.require_healthy()?;
        self.breakpoints.launches.pass_caught();
        self.warp_table
            .get_mut()
            .read_bulk(&self.api, &self.devices)?;
        self.motion = Some(self.begin_motion(lane, motion)?);
        Ok(())
    }

    fn set_breakpoint(&mut self, address: u64, condition: Option<Predicate>) -> Result<()> {
        self.cache.warps.take();
        self.breakpoints
            .set(&self.api, &self.modules, address, condition)
    }

    fn remove_breakpoint(&mut self, address: u64) -> Result<()> {
        self.cache.warps.take();
        self.breakpoints.remove(address);
        Ok(())
    }

    fn set_break_on_launch(&mut self, enabled: bool) -> Result<()> {
        if enabled {
            let running = self.resident_grids().unwrap_or_default();
            self.breakpoints
                .launches
                .turn_on(running.iter().map(|grid| (grid.launch(), grid.entry)));
        }
        self.breakpoints.launches.is_on = enabled;
        self.set_announces_launches(self.announces_launches)
    }

    fn set_announces_launches(&mut self, enabled: bool) -> Result<()> {
        self.announces_launches = enabled;
        Ok(self
            .api
            .report_launches(enabled || self.breakpoints.launches.is_on)?)
    }

    /// The driver knows it only while the grid is on the device, and if it was launched after the
    /// debugger attached.
    fn launch_stack(&self, launch: LaunchId) -> Vec<u64> {
        self.api.launch_stack(launch).unwrap_or_default()
    }

    fn parent(&self, launch: LaunchId) -> Option<LaunchId> {
        launch.parent_with(self.grid_info(launch).ok()?.parent)
    }

    fn candidates(&self, warp: WarpId, lanes: LaneMask, condition: &Predicate) -> Result<LaneMask> {
        // After a fault, the registers may be the driver's.
        Ok(if self.has_faulted.get() {
            lanes
        } else {
            self.evaluate(warp, lanes, condition)
        })
    }

    fn grids(&self) -> Result<Vec<Grid>> {
        self.resident_grids()
    }

    fn warps(&self) -> Result<Vec<Warp>> {
        self.all_warps().map(<[Warp]>::to_vec)
    }

    fn warp(&self, id: WarpId) -> Result<Option<Warp>> {
        self.state_of(id)?
            .map(|state| self.describe(&state))
            .transpose()
    }

    fn start_block(&mut self, _grid: GridId, block: Dim3) -> Result<()> {
        Err(failed(format!(
            "Block {block} is not on the GPU now. Stop in it with a condition on blockIdx, or use \
             `--backend emulator`."
        )))
    }

    fn call_stack(&self, lane: LaneId) -> Result<Vec<u64>> {
        let pc = self.live_state(lane)?.pcs[usize::from(lane.lane)];
        Ok([pc]
            .into_iter()
            .chain(self.api.return_addresses(lane)?)
            .collect())
    }

    fn read_register(&self, lane: LaneId, depth: usize, register: Register) -> Result<Bytes> {
        self.register_bytes(lane, depth, register)
    }

    fn write_register(
        &mut self,
        lane: LaneId,
        depth: usize,
        register: Register,
        data: &[u8],
    ) -> Result<()> {
        self.set_register(lane, depth, register, data)
    }

    fn read_memory(&self, lane: Option<LaneId>, address: Address, size: usize) -> Result<Bytes> {
        self.load(lane, address, size).map(Bytes::known)
    }

    fn write_memory(&mut self, lane: Option<LaneId>, address: Address, data: &[u8]) -> Result<()> {
        self.store(lane, address, data)
    }

    fn generic_address(&self, lane: LaneId, address: Address) -> Result<u64> {
        self.to_generic(lane, address)
    }

    fn return_value(&self, lane: LaneId, size: usize) -> Result<Bytes> {
        self.call_result(lane, size)
    }
}
