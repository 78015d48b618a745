//! The interface between the warp scheduler and an instruction: what it can see, and how it says
//! where its lanes go next.

use super::registers::Registers;
use super::{BlockPosition, RunningLaunch, ThreadKey};
use crate::memory::{WarpMemory, generic_address};
use crate::program::{FunctionId, VariableHome};
use crate::vector::Row;
use target::{Exception, ExceptionKind, LaneMask, Space, Special, WarpId};

/// A lowered instruction. It runs in the given lanes, of which there is at least one.
pub type LoweredInstruction = Box<dyn Fn(&mut WarpContext, LaneMask) -> Flow + Send + Sync>;

/// An exception on its way out of an instruction. The warp fills in the pc, and the lanes if there
/// are none.
pub type WarpFault = Box<Exception>;

/// `detail` is a noun phrase for the user, such as "a brkpt instruction".
pub fn fault(kind: ExceptionKind, detail: impl Into<String>) -> WarpFault {
    Box::new(Exception {
        kind,
        lanes: 0,
        pc: None,
        address: None,
        detail: Some(detail.into()),
        function: None,
    })
}

/// How the lanes that carried out an instruction go on. Numbers index the function's
/// [`crate::program::Sites`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    Next,
    Jump(ptx::InstructionIndex),
    /// Like `Next`, after something that a spin loop would do, such as a volatile load.
    Poll,
    /// Like `Poll`, after `nanosleep`: the lanes expect a long wait.
    Sleep,
    /// `brx.idx`.
    Switch(u32),
    Call(u32),
    Return,
    Exit,
    Barrier(u32),
    Collective(u32),
    /// The lanes stay on the instruction to show the user a finding, and it does not count as run.
    Stay,
    /// `brkpt`.
    Break,
    /// [`WarpContext::fault`] says what happened.
    Fault,
}

/// One frame of one warp, as an instruction or the debugger sees it.
pub struct WarpContext<'a> {
    pub registers: Registers<'a>,
    pub memory: WarpMemory<'a>,
    pub launch: &'a RunningLaunch,
    pub block: &'a BlockPosition,
    /// The warp's number in its block.
    pub warp: u32,
    /// `None` until the debugger has seen the warp.
    pub id: Option<WarpId>,
    pub function: FunctionId,
    /// Where the frame starts in local memory.
    pub local_base: u32,
    /// Set together with [`Flow::Fault`].
    pub fault: Option<WarpFault>,
}

impl WarpContext<'_> {
    /// Ends the instruction with a fault.
    #[cold]
    pub fn fail(&mut self, fault: WarpFault) -> Flow {
        self.fault = Some(fault);
        Flow::Fault
    }

    /// Visits each lane until one fails, which is then the lane at fault.
    pub fn try_lanes(
        &mut self,
        lanes: LaneMask,
        mut visit: impl FnMut(&mut Self, usize) -> Result<(), WarpFault>,
    ) -> Flow {
        for lane in crate::vector::each_lane(lanes) {
            if let Err(mut fault) = visit(self, lane) {
                fault.lanes = 1 << lane;
                return self.fail(fault);
            }
        }
        Flow::Next
    }

    pub fn thread(&self, lane: usize) -> ThreadKey {
        ThreadKey {
            block: self.block.index,
            warp: self.warp as usize,
            lane,
        }
    }

    /// The warp's place on the emulated chip, for `%smid` and `%warpid`.
    pub fn warp_id(&self) -> WarpId {
        self.id
            .unwrap_or_else(|| self.launch.preferred_id(self.block.index, self.warp))
    }

    /// Each lane's value of a special register. `None` for an axis that does not exist.
    #[inline(always)]
    pub fn special(&self, special: Special) -> Option<Row> {
        let along =
            |size: target::Dim3, axis: u8| [size.x, size.y, size.z].get(usize::from(axis)).copied();
        let word = match special {
            Special::ThreadIdx(axis) => {
                return self.launch.thread_indices[self.warp as usize]
                    .get(usize::from(axis))
                    .copied();
            }
            Special::Lane => return Some(Row::from_fn(|lane| lane as u32)),
            Special::BlockIdx(axis) => along(self.block.coordinates, axis)?,
            Special::BlockDim(axis) => along(self.launch.block, axis)?,
            Special::GridDim(axis) => along(self.launch.grid, axis)?,
            Special::Warp => self.warp_id().warp,
            Special::Sm => self.warp_id().sm,
        };
        Some(Row::splat(word))
    }

    /// A variable's address in its own state space. `None` for a variable of another function, or
    /// one that this kernel has no room for.
    pub fn variable_address(&self, variable: ptx::VariableIndex) -> Option<u64> {
        let program = self.launch.program();
        let kernel = self.launch.kernel.function;
        let text = program.text_of(self.function);
        match *text.places.get(variable as usize)? {
            VariableHome::Global(address) => Some(address),
            VariableHome::Shared(id) => {
                self.launch.kernel.footprint().shared_offsets[id as usize].map(u64::from)
            }
            VariableHome::Frame => {
                let Some(offset) = program.layout(self.function).locals.get(&variable) else {
                    let parameter = program.kernel_parameters(kernel).offsets.get(&variable);
                    return parameter
                        .filter(|_| program.text_of(kernel).id == text.id)
                        .map(|&offset| offset.into());
                };
                let is_parameter =
                    text.syntax.variables[variable as usize].space == ptx::StateSpace::Param;
                let offset = u64::from(self.local_base + offset);
                Some(if is_parameter {
                    generic_address(Space::Local, offset)
                } else {
                    offset
                })
            }
        }
    }
}
