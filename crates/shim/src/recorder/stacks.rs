//! Telling one stack from another, by a hash of its return addresses and its Python frames.
//!
//! The walk ends at the interpreter's loop. What lies beyond is taken to follow from the Python
//! frames and the depth of the stack.

use super::trails::Trail;
use super::{Request, mix, read, recorder};
use crate::protocol::CallFrame;

const MAX_FRAMES: u64 = 512;
/// A larger frame means that the call frame information is wrong.
const MAX_FRAME_SIZE: u64 = 1 << 28;

/// The hash of a stack, which is even, or 0 if the stack is unknown. A record has one more if the
/// debugger has read the stack during that very call.
pub type StackId = u64;

/// How to get from a return address to the next one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum UnwindRule {
    /// The return address is just below the caller's stack pointer.
    Caller {
        /// `size` counts from the frame pointer, and otherwise from the stack pointer.
        uses_frame_pointer: bool,
        /// The distance to the caller's stack pointer.
        size: u32,
        /// How far below that the caller's frame pointer is saved, or 0 if it is unchanged.
        saved_frame_pointer: u16,
    },
    /// The frame is the outermost, or the interpreter's.
    Last,
    /// It takes more than such a rule to go on.
    Opaque,
}

impl UnwindRule {
    /// Its value in the table of rules.
    pub fn encode(self) -> u64 {
        match self {
            Self::Caller {
                uses_frame_pointer,
                size,
                saved_frame_pointer,
            } => {
                let kind = 4 | u64::from(uses_frame_pointer);
                u64::from(size) << 32 | u64::from(saved_frame_pointer) << 16 | kind
            }
            Self::Last => 1,
            Self::Opaque => 2,
        }
    }

    fn decode(word: u64) -> Self {
        match word {
            1 => Self::Last,
            2 => Self::Opaque,
            _ => Self::Caller {
                uses_frame_pointer: word & 1 == 1,
                size: (word >> 32) as u32,
                saved_frame_pointer: (word >> 16) as u16,
            },
        }
    }

    #[inline]
    fn at(pc: u64) -> Option<Self> {
        let rules = &recorder().rules;
        let ask = || {
            Request::Rule.make(pc, 0, 0);
            rules.get(pc)
        };
        rules.get(pc).or_else(ask).map(Self::decode)
    }
}

/// The id of the stack that has made a call. The debugger reads it if it is new or `is_forced`. A
/// stack is new with each new `status`.
///
/// # Safety
/// The call must be in progress on this thread.
pub(super) unsafe fn identify(frame: &CallFrame, status: u64, is_forced: bool) -> StackId {
    // The thread's own variables are at a fixed distance from the start of its stack.
    let depth = (core::ptr::from_ref(super::thread()) as u64).wrapping_sub(frame.stack);
    let python = recorder().python.hash();
    let id_of = |native| mix(mix(mix(native, depth), status), python.unwrap_or(0)) & !1;
    let is_known = |id: &u64| !is_forced && recorder().stacks.get(*id).is_some();
    let start = mix(mix(1, frame.function), frame.return_address);
    let key = mix(mix(start, depth), frame.stack);
    let replay = |trail: Trail| {
        // SAFETY: a walk from this very address of this thread's stack has read the same words.
        let word = |&index: &u16| unsafe { read(frame.stack + 8 * u64::from(index)) };
        id_of(trail.indices().iter().map(word).fold(start, mix))
    };
    if let Some(id) = recorder().trails.get(key).map(replay).filter(is_known) {
        return id;
    }
    let mut trail = Trail::default();
    // SAFETY: the caller vouches for it.
    let Some((native, cut)) = (unsafe { hash_native(frame, start, &mut trail) }) else {
        return 0;
    };
    recorder().trails.set(key, trail);
    let id = id_of(native);
    if is_known(&id) {
        return id;
    }
    // Without Python frames, nothing vouches for the callers of an opaque frame.
    let frames = cut.filter(|_| python.is_none()).unwrap_or(MAX_FRAMES);
    Request::Stack.make(id, core::ptr::from_ref(frame) as u64, frames);
    id | 1
}

/// Also gives the number of frames up to an opaque one, if there is one.
unsafe fn hash_native(
    frame: &CallFrame,
    mut hash: u64,
    trail: &mut Trail,
) -> Option<(u64, Option<u64>)> {
    let [_, mut frame_pointer, ..] = frame.preserved;
    let (mut pc, mut sp) = (frame.return_address, frame.stack);
    // The probed function is the first frame.
    for count in 2..MAX_FRAMES {
        let rule = UnwindRule::at(pc)?;
        let UnwindRule::Caller {
            uses_frame_pointer,
            size,
            saved_frame_pointer,
        } = rule
        else {
            let cut = (rule == UnwindRule::Opaque).then_some(count);
            return Some((hash, cut));
        };
        let base = if uses_frame_pointer {
            frame_pointer
        } else {
            sp
        };
        let callers = base.wrapping_add(size.into());
        if !(8..MAX_FRAME_SIZE).contains(&callers.wrapping_sub(sp)) {
            return Some((hash, Some(count)));
        }
        // SAFETY: the function's call frame information says that these are in its frame.
        unsafe {
            if saved_frame_pointer != 0 {
                frame_pointer = read(callers - u64::from(saved_frame_pointer));
            }
            pc = read(callers - 8);
        }
        hash = mix(hash, pc);
        trail.push((callers - 8 - frame.stack) / 8);
        sp = callers;
    }
    Some((hash, None))
}
