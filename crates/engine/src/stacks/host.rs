//! Unwinding a host thread.

use super::{Activation, State};
use crate::inferior::HostCode;
use crate::{Focus, Settings};
use backend::{ObjectRole, StackTop};
use debuginfo::Unwound;
use std::rc::Rc;
use target::{Host, HostRegisters, Memory, Pages, Pid};

pub(crate) struct HostState {
    pub registers: HostRegisters,
    pub cfa: Option<u64>,
    /// Where callees have saved this frame's registers.
    pub saved_at: Vec<(u16, u64)>,
    /// The thread's live registers are this frame's.
    pub is_innermost: bool,
    pub is_outermost: bool,
    pub is_signal_frame: bool,
    /// For a function that has left by a tail call, and so cannot be unwound: what called it.
    pub tail_caller: Option<Rc<Activation>>,
}

/// The next frame to unwind.
struct Cursor {
    registers: HostRegisters,
    saved_at: Vec<(u16, u64)>,
    is_innermost: bool,
    /// Its pc is a return address.
    has_called: bool,
}

/// Unwinds the host threads of one process. It asks no back end, so a back end can use it.
#[derive(Clone, Copy)]
pub(crate) struct HostUnwinder<'a> {
    pub pid: Pid,
    pub code: &'a HostCode,
    pub settings: &'a Settings,
}

/// The unwinding of one stack, from the inside out.
pub(super) struct Walk<'a> {
    unwinder: HostUnwinder<'a>,
    thread: Focus,
    cursor: Option<Cursor>,
    pages: Pages,
    /// How many more frames of the machine may be unwound.
    frames_left: usize,
    has_begun: bool,
}

impl<'a> HostUnwinder<'a> {
    pub(super) fn walk(self, thread: Focus, top: StackTop) -> Walk<'a> {
        let cursor = Cursor {
            registers: top.registers,
            saved_at: Vec::new(),
            is_innermost: top.is_live,
            has_called: !top.is_live,
        };
        Walk {
            unwinder: self,
            thread,
            cursor: Some(cursor),
            pages: Pages::default(),
            frames_left: top.depth,
            has_begun: false,
        }
    }
}

impl Walk<'_> {
    /// Leaves out a transparent shim, unless the thread stands in it.
    pub fn next(&mut self, host: &dyn Host) -> Option<Activation> {
        let has_begun = std::mem::replace(&mut self.has_begun, true);
        let shim = self.unwinder.code.shim().filter(|object| {
            has_begun && matches!(&object.role, ObjectRole::Shim(shim) if shim.is_transparent())
        });
        std::iter::from_fn(|| self.next_with_shim(host))
            .find(|frame| shim.is_none_or(|shim| !shim.image.contains(frame.code_address)))
    }

    pub fn next_with_shim(&mut self, host: &dyn Host) -> Option<Activation> {
        self.frames_left = self.frames_left.checked_sub(1)?;
        let cursor = self.cursor.take()?;
        let (mut activation, mut caller) = self.unwind(host, cursor);
        if let Some(object) = self
            .unwinder
            .code
            .shim()
            .filter(|shim| shim.image.contains(activation.code_address))
            && let ObjectRole::Shim(shim) = &object.role
        {
            // The shim is one frame, named after the stub that the program entered it by.
            let mut stub = activation.code_address;
            while let Some(inner) =
                caller.take_if(|caller| object.image.contains(caller.registers.pc()))
            {
                let (outer, next) = self.unwind(host, inner);
                stub = outer.code_address;
                activation.depth = outer.depth;
                caller = next;
            }
            activation.label = Some(shim.frame_name(stub - object.image.bias()));
            activation.image = None;
        }
        self.cursor = caller;
        Some(activation)
    }

    fn unwind(&self, host: &dyn Host, cursor: Cursor) -> (Activation, Option<Cursor>) {
        let Cursor {
            registers,
            saved_at,
            is_innermost,
            has_called,
        } = cursor;
        let HostUnwinder { pid, code, .. } = self.unwinder;
        let code_address = registers.pc().wrapping_sub(has_called.into());
        let object = code.object_at(code_address);
        let unwound = host.memory(pid).ok().and_then(|memory| {
            let memory = self.pages.of(&*memory);
            let by_cfi =
                object.and_then(|object| object.image.unwind(code_address, &registers, &memory));
            by_cfi.or_else(|| guess_caller(&registers, !has_called && object.is_none(), &memory))
        });
        let cfa = unwound.as_ref().map(|unwound| unwound.cfa);
        let is_signal_frame = unwound
            .as_ref()
            .is_some_and(|unwound| unwound.is_signal_frame);
        let caller = unwound.and_then(|unwound| {
            let caller = unwound.caller.filter(|caller| {
                caller.pc() != 0 && (is_signal_frame || caller.sp() > registers.sp())
            })?;
            // The callee's own slots come first, and hide those of its callees.
            let mut slots = unwound.saved_at;
            let inherited: Vec<_> = saved_at
                .iter()
                .filter(|(number, _)| slots.iter().all(|(own, _)| own != number))
                .collect();
            slots.extend(inherited);
            Some(Cursor {
                registers: caller,
                saved_at: slots,
                is_innermost: false,
                has_called: !is_signal_frame,
            })
        });
        let activation = Activation {
            thread: self.thread,
            pc: registers.pc(),
            code_address,
            depth: !cfa.unwrap_or(registers.sp()) as usize,
            image: object.map(|object| object.image.clone()),
            label: None,
            state: State::Host(HostState {
                registers,
                cfa,
                saved_at,
                is_innermost,
                is_outermost: caller.is_none(),
                is_signal_frame,
                tail_caller: None,
            }),
        };
        (activation, caller)
    }
}

/// Unwinds without call frame information. A call through a bad pointer stands as a function does
/// at its first instruction, and any other code is taken to keep a frame pointer.
fn guess_caller(
    registers: &HostRegisters,
    is_wild_call: bool,
    memory: &dyn Memory,
) -> Option<Unwound> {
    let read_word = |address| memory.read_u64(address).ok();
    let caller = match memory.read(registers.pc(), &mut [0]) {
        // The code's file is lost, and such a library seldom keeps a frame pointer.
        Err(target::Error::NotInCore(_)) => return None,
        Err(_) if is_wild_call => registers.caller_at_entry(read_word)?,
        _ => registers.caller_by_frame_pointer(read_word)?,
    };
    Some(Unwound {
        cfa: caller.sp(),
        caller: Some(caller),
        saved_at: Vec::new(),
        is_signal_frame: false,
    })
}
