//! Unwinding a device thread, and the registers of its outer frames.

use super::{Activation, State};
use crate::inferior::Inferior;
use crate::{DeviceThread, Focus, Result, Stacks};
use debuginfo::{FrameState, Image, Place};
use std::collections::HashMap;
use target::{Address, Bytes, Missing, Register};

const STACK_POINTER: Register = Register::General(1);
const SASS_REGISTER_SIZE: usize = 4;

#[derive(Clone)]
pub(crate) struct DeviceState {
    pub thread: DeviceThread,
    /// Indexes the device's call stack.
    pub index: usize,
    /// Where callees have put this frame's SASS registers. `None` if one of them could not be
    /// unwound.
    moved: Option<HashMap<Register, Place>>,
}

impl DeviceState {
    /// Where a register of this frame is. A register in the answer is to be read at the depth that
    /// comes with it.
    pub fn place_of(&self, register: Register) -> (Place, usize) {
        if matches!(
            register,
            Register::Ptx(_) | Register::PtxAddress(_) | Register::Special(_)
        ) {
            return (Place::Register(register), self.index);
        }
        let Some(moved) = &self.moved else {
            return (Place::Missing(Missing::OptimizedOut), 0);
        };
        (
            moved
                .get(&register)
                .cloned()
                .unwrap_or(Place::Register(register)),
            0,
        )
    }
}

/// The registers and the memory of one frame of a device thread.
pub(crate) struct DeviceFrame<'a> {
    pub inferior: &'a Inferior,
    pub state: &'a DeviceState,
}

impl FrameState for DeviceFrame<'_> {
    fn register(&self, register: Register) -> target::Result<Bytes> {
        let DeviceThread { process, lane, .. } = self.state.thread;
        match self.state.place_of(register) {
            (Place::Register(register), depth) => self
                .inferior
                .devices(process)
                .serving(lane.warp.device)?
                .read_register(lane, depth, register),
            (Place::Memory(address), _) => self.read(address, SASS_REGISTER_SIZE),
            (Place::Value(bytes), _) => Ok(bytes),
            _ => Ok(Bytes::missing(SASS_REGISTER_SIZE, Missing::OptimizedOut)),
        }
    }

    fn read(&self, address: Address, size: usize) -> target::Result<Bytes> {
        self.inferior
            .memory(Focus::Device(self.state.thread))
            .read(address, size)
    }
}

/// The calls of a device thread, innermost first.
pub(super) fn activations(
    inferior: &Inferior,
    thread: DeviceThread,
) -> Result<impl Iterator<Item = Activation>> {
    let devices = &inferior.process(thread.process)?.devices;
    let pcs = devices.call_stack(thread)?;
    let count = pcs.len();
    let mut state = DeviceState {
        thread,
        index: 0,
        moved: Some(HashMap::new()),
    };
    let mut callee: Option<(Option<Image>, u64)> = None;
    Ok(pcs.into_iter().enumerate().map(move |(index, pc)| {
        if let Some((image, address)) = callee.take() {
            let moved = image.and_then(|image| unwind_sass(inferior, &state, &image, address));
            state = DeviceState {
                thread,
                index,
                moved,
            };
        }
        let code_address = if index == 0 {
            pc
        } else {
            pc.wrapping_sub(ptx::INSTRUCTION_SIZE)
        };
        let image = devices
            .images()
            .find(|image| image.contains(code_address))
            .cloned();
        callee = Some((image.clone(), code_address));
        Activation {
            thread: Focus::Device(thread),
            pc,
            code_address,
            depth: count - index,
            image,
            label: None,
            state: State::Device(state.clone()),
        }
    }))
}

/// Where the caller's SASS registers are, given its callee at `address`.
fn unwind_sass(
    inferior: &Inferior,
    callee: &DeviceState,
    image: &Image,
    address: u64,
) -> Option<HashMap<Register, Place>> {
    let rules = image.unwind_device(address)?;
    let frame = DeviceFrame {
        inferior,
        state: callee,
    };
    let mut moved = callee.moved.clone()?;
    for (register, location) in &rules.saved {
        let place = match location.resolve(&frame).ok()? {
            Place::Register(holder) => callee.place_of(holder).0,
            place => place,
        };
        moved.insert(*register, place);
    }
    let stack_pointer = frame
        .register(rules.cfa.0)
        .ok()?
        .to_u64()
        .ok()?
        .wrapping_add_signed(rules.cfa.1) as u32;
    moved.insert(
        STACK_POINTER,
        Place::Value(Bytes::known(stack_pointer.to_le_bytes())),
    );
    Some(moved)
}

impl Stacks<'_> {
    /// A sentence on how to get what only the emulator can do, for the kernel of `thread`.
    pub(crate) fn advise_emulating(self, thread: Option<DeviceThread>) -> String {
        let frames = thread.and_then(|thread| self.frames(Focus::Device(thread), usize::MAX).ok());
        let kernel = frames.iter().flatten().find(|frame| frame.is_kernel());
        let name = kernel.and_then(|frame| frame.name()?.split('<').next());
        format!(
            "After \"set cuda emulate {}\", the next launches of that kernel run on the \
             emulator, which can.",
            name.unwrap_or("KERNEL")
        )
    }
}
