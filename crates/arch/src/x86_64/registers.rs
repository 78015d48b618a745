//! The registers by their DWARF numbers, and their parts in a call.

use crate::{HostRegisters, ReturnSite};

const RAX: u16 = 0;
const RDX: u16 = 1;
pub(super) const RBP: u16 = 6;
pub(super) const RSP: u16 = 7;
pub(super) const RIP: u16 = 16;
pub(super) const XMM0: u16 = 17;
pub(super) const ST0: u16 = 33;
pub(super) const EFLAGS: u16 = 49;
pub(super) const FS_BASE: u16 = 58;
pub(super) const MXCSR: u16 = 64;
pub(super) const FCTRL: u16 = 65;
pub(super) const FSTAT: u16 = 66;
pub(super) const XMM16: u16 = 67;
// DWARF has no numbers for the rest of the x87's state, so these are our own.
pub(super) const FTAG: u16 = 0x1000;
pub(super) const FISEG: u16 = 0x1001;
pub(super) const FIOFF: u16 = 0x1002;
pub(super) const FOSEG: u16 = 0x1003;
pub(super) const FOOFF: u16 = 0x1004;
pub(super) const FOP: u16 = 0x1005;
// Nor has it any for the number of the system call that a thread is in, or for ah, dh, ch and bh.
pub(super) const ORIG_RAX: u16 = 0x1006;
pub(super) const AH: u16 = 0x1010;

/// How many general registers there are, the program counter included. Their numbers start at 0.
pub const FRAME_REGISTERS: usize = 17;
/// The registers that a callee leaves as they were, unless it says where it saved them: rbx, rbp
/// and r12 to r15.
pub const CALLEE_SAVED: [u16; 6] = [3, RBP, 12, 13, 14, 15];
/// The size of a pointer and of a stack slot.
pub const WORD_SIZE: u64 = 8;
/// The bytes below the stack pointer that a function may use without moving it.
pub const RED_ZONE: u64 = 128;

impl HostRegisters {
    /// The program counter.
    pub const PC: u16 = RIP;
    /// The stack pointer.
    pub const SP: u16 = RSP;
    /// The frame pointer, in code that keeps one.
    pub const FRAME_POINTER: u16 = RBP;
    /// Where a call's integer result comes back.
    pub const RESULT: u16 = RAX;
    /// Where a call's `float` or `double` result comes back.
    pub const FLOAT_RESULT: u16 = XMM0;
    /// The first vector register, whose size is that of them all.
    pub const FIRST_VECTOR: u16 = XMM0;
    /// The address of the thread's control block.
    pub const THREAD_POINTER: u16 = FS_BASE;
    /// Where a call's integer arguments go, in order: rdi, rsi, rdx, rcx, r8 and r9.
    pub const ARGUMENTS: [u16; 6] = [5, 4, RDX, 2, 8, 9];

    /// An integer argument in a register or on the stack, at the first instruction of a function
    /// that takes only integers. `index` counts from 0.
    pub fn any_argument(
        &self,
        index: usize,
        read_word: impl FnOnce(u64) -> Option<u64>,
    ) -> Option<u64> {
        match index.checked_sub(Self::ARGUMENTS.len()) {
            None => self.get(Self::ARGUMENTS[index]),
            // The return address comes first.
            Some(slot) => read_word(self.sp().wrapping_add(WORD_SIZE * (1 + slot as u64))),
        }
    }

    /// Where the call comes back to, at the first instruction of a function.
    pub fn return_site(&self, read_word: impl FnOnce(u64) -> Option<u64>) -> Option<ReturnSite> {
        Some(ReturnSite {
            pc: read_word(self.sp())?,
            sp: self.sp().checked_add(WORD_SIZE)?,
        })
    }

    /// The caller's registers, if this frame's function keeps a frame pointer. Only the program
    /// counter, the stack pointer and the frame pointer can be recovered.
    pub fn caller_by_frame_pointer(&self, read_word: impl Fn(u64) -> Option<u64>) -> Option<Self> {
        let frame = self.get(RBP).filter(|&frame| frame >= self.sp())?;
        let sp = frame.checked_add(2 * WORD_SIZE)?;
        let mut caller = Self::default();
        caller.set(RBP, Some(read_word(frame)?));
        let pc = read_word(frame + WORD_SIZE)?;
        caller.return_to(ReturnSite { pc, sp });
        Some(caller)
    }
}

impl ReturnSite {
    /// The stack slot that holds the return address while the call lasts.
    pub fn slot(self) -> u64 {
        self.sp - WORD_SIZE
    }
}
