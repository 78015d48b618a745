//! The requests of `gdb.cuda`.

use super::values::read_hex;
use super::{Answer, DONE, Server, answer};
use engine::{Coordinates, DeviceThread, Focus, refusal};
use serde::{Deserialize, Serialize};
use target::{Address, Dim3, GridId, LaneMask, Space, Warp};

type Index = [u32; 3];

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CudaRequest {
    Devices {},
    Warps { device: u32, sm: u32 },
    Focus {},
    Find { thread: WantedThread },
    SetFocus { thread: WantedThread },
    ReadGlobal { address: u64, size: u64 },
}

#[derive(Deserialize, Clone, Copy)]
#[serde(rename_all = "snake_case")]
pub enum WantedThread {
    /// Its device, SM, warp and lane.
    Physical([u32; 4]),
    /// Its kernel, block and thread.
    Logical(u64, Index, Index),
}

impl From<WantedThread> for Coordinates {
    fn from(wanted: WantedThread) -> Self {
        match wanted {
            WantedThread::Physical(place) => {
                let [device, sm, warp, lane] = place.map(Some);
                Self {
                    device,
                    sm,
                    warp,
                    lane,
                    ..Self::default()
                }
            }
            WantedThread::Logical(kernel, block, thread) => Self {
                kernel: Some(kernel),
                block: block.map(Some),
                thread: thread.map(Some),
                ..Self::default()
            },
        }
    }
}

fn index(Dim3 { x, y, z }: Dim3) -> Index {
    [x, y, z]
}

#[derive(Serialize)]
struct ThreadDescription {
    physical: [u32; 4],
    logical: (u64, GridId, Index, Index),
}

impl From<DeviceThread> for ThreadDescription {
    fn from(it: DeviceThread) -> Self {
        let warp = it.lane.warp;
        Self {
            physical: [warp.device, warp.sm, warp.warp, it.lane.lane.into()],
            logical: (it.kernel, it.grid, index(it.block), index(it.thread)),
        }
    }
}

#[derive(Serialize)]
struct WarpDescription {
    place: [u32; 3],
    grid: GridId,
    block: Index,
    live_lanes: LaneMask,
    active_lanes: LaneMask,
    error_pc: Option<u64>,
    pcs: Vec<u64>,
}

impl From<Warp> for WarpDescription {
    fn from(warp: Warp) -> Self {
        Self {
            place: [warp.id.device, warp.id.sm, warp.id.warp],
            grid: warp.grid,
            block: index(warp.block),
            live_lanes: warp.live_lanes,
            active_lanes: warp.active_lanes,
            error_pc: warp.exception.and_then(|exception| exception.pc),
            pcs: warp.pcs.into(),
        }
    }
}

impl Server<'_, '_> {
    pub(super) fn serve_cuda(&mut self, request: &CudaRequest) -> Answer {
        let focus = self.access.thread();
        let devices = self.access.evaluator().devices(focus);
        match *request {
            CudaRequest::Devices {} => {
                let chips = devices.chips().unwrap_or_default().into_iter();
                answer(Vec::from_iter(chips.map(|(_, chip)| {
                    let architecture = format!("sm_{}", chip.architecture);
                    let registers = chip.registers_per_lane;
                    (
                        chip.name,
                        architecture,
                        chip.sms,
                        chip.warps_per_sm,
                        registers,
                    )
                })))
            }
            CudaRequest::Warps { device, sm } => {
                let warps = devices.warps()?.into_iter().map(|(warp, _)| warp);
                let here = warps.filter(|warp| (warp.id.device, warp.id.sm) == (device, sm));
                answer(Vec::from_iter(here.map(WarpDescription::from)))
            }
            CudaRequest::Focus {} => {
                let thread = focus.and_then(|focus| focus.device_thread());
                answer(thread.map(ThreadDescription::from))
            }
            CudaRequest::Find { thread } => {
                let wanted = Coordinates::from(thread);
                let mut threads = devices.warps()?.into_iter().flat_map(|(_, all)| all);
                let found = threads.find(|thread| wanted.matches(thread));
                let found = found.ok_or_else(|| refusal!("No live thread has those coordinates."));
                answer(ThreadDescription::from(found?))
            }
            CudaRequest::SetFocus { thread } => {
                let engine = self.access.session()?.engine_mut();
                let thread = engine.find_device_thread(thread.into())?;
                engine.set_focus(Focus::Device(thread));
                self.interpreter.stacks.take();
                DONE
            }
            CudaRequest::ReadGlobal { address, size } => self.in_context(|context| {
                answer(read_hex(
                    Address::new(Space::Global, address),
                    size,
                    context,
                )?)
            }),
        }
    }
}
