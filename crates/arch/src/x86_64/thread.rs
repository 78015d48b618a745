//! The registers of a stopped thread, as ptrace lays them out.

use super::registers::*;
use crate::{HostRegisters, RegisterSet, Tracee};
use std::io;
use std::ops::Range;

pub(super) const FXSAVE_SIZE: usize = 512;
pub(super) const NT_X86_XSTATE: usize = 0x202;

/// All the integer registers of a stopped thread, with the system call that it is in.
#[derive(Clone, Copy)]
pub struct ThreadRegisters(pub(super) libc::user_regs_struct);

/// The registers that a system call leaves alone. They tell one visit of an address from another.
#[derive(PartialEq, Eq)]
pub struct RegisterFingerprint([u64; 13]);

impl ThreadRegisters {
    /// The ptrace request that reads them without a [`RegisterSet`], where the processor has one.
    pub const READ_REQUEST: Option<libc::c_uint> = Some(libc::PTRACE_GETREGS);

    /// Takes one system call.
    pub fn read(tracee: &impl Tracee) -> io::Result<Self> {
        // SAFETY: writes one `user_regs_struct`.
        unsafe { tracee.fetch(libc::PTRACE_GETREGS, 0) }.map(Self)
    }

    /// Takes one system call.
    pub fn write(&self, tracee: &impl Tracee) -> io::Result<()> {
        // SAFETY: reads one `user_regs_struct`.
        unsafe { tracee.request(libc::PTRACE_SETREGS, 0, &raw const self.0 as usize) }.map(drop)
    }

    /// The program counter.
    pub fn pc(&self) -> u64 {
        self.0.rip
    }

    /// Changes only the program counter. [`Self::set`] also cancels a system call's restart.
    pub fn set_pc(&mut self, pc: u64) {
        self.0.rip = pc;
    }

    /// The stack pointer.
    pub fn sp(&self) -> u64 {
        self.0.rsp
    }

    /// The address of the thread's control block.
    pub fn thread_pointer(&self) -> u64 {
        self.0.fs_base
    }

    /// The register with a DWARF number. `None` for one that is not an integer register.
    pub fn get(mut self, number: u16) -> Option<u64> {
        self.word(number).copied()
    }

    /// Changes a register that [`Self::get`] knows. A thread that is moved to another pc no longer
    /// goes back into its system call.
    pub fn set(&mut self, number: u16, value: u64) {
        if number == RIP && value != self.pc() {
            self.cancel_restart();
        }
        if let Some(word) = self.word(number) {
            *word = value;
        }
    }

    /// The registers of the thread's innermost frame.
    pub fn frame(mut self) -> HostRegisters {
        HostRegisters(std::array::from_fn(|number| {
            self.word(number as u16).copied()
        }))
    }

    /// What is the same when the thread comes back from a signal handler or a system call.
    pub fn fingerprint(&self) -> RegisterFingerprint {
        let all = &self.0;
        RegisterFingerprint([
            all.rsp, all.rbp, all.rbx, all.rdx, all.rsi, all.rdi, all.r8, all.r9, all.r10, all.r12,
            all.r13, all.r14, all.r15,
        ])
    }

    pub(super) fn word(&mut self, number: u16) -> Option<&mut u64> {
        let all = &mut self.0;
        Some(match number {
            0 => &mut all.rax,
            1 => &mut all.rdx,
            2 => &mut all.rcx,
            3 => &mut all.rbx,
            4 => &mut all.rsi,
            5 => &mut all.rdi,
            6 => &mut all.rbp,
            7 => &mut all.rsp,
            8 => &mut all.r8,
            9 => &mut all.r9,
            10 => &mut all.r10,
            11 => &mut all.r11,
            12 => &mut all.r12,
            13 => &mut all.r13,
            14 => &mut all.r14,
            15 => &mut all.r15,
            16 => &mut all.rip,
            49 => &mut all.eflags,
            50 => &mut all.es,
            51 => &mut all.cs,
            52 => &mut all.ss,
            53 => &mut all.ds,
            54 => &mut all.fs,
            55 => &mut all.gs,
            58 => &mut all.fs_base,
            59 => &mut all.gs_base,
            ORIG_RAX => &mut all.orig_rax,
            _ => return None,
        })
    }
}

/// The floating-point and vector registers of a stopped thread.
#[derive(Clone)]
pub struct VectorRegisters(pub(super) RegisterSet);

impl VectorRegisters {
    /// Reads the registers that have DWARF numbers: the x87 stack and xmm0 to xmm15.
    pub fn read(tracee: &impl Tracee) -> io::Result<Self> {
        RegisterSet::read(tracee, libc::NT_PRFPREG as usize, FXSAVE_SIZE).map(Self)
    }

    /// Reads all that the processor has, so that they can be put back after a call.
    pub fn read_all(tracee: &impl Tracee) -> io::Result<Self> {
        RegisterSet::read(tracee, NT_X86_XSTATE, RegisterSet::MAX_SIZE)
            .map(Self)
            .or_else(|_| Self::read(tracee))
    }

    /// Replaces those of the thread's registers that were read.
    pub fn write(&self, tracee: &impl Tracee) -> io::Result<()> {
        self.0.write(tracee)
    }

    /// The bytes of the register with a DWARF number, without what AVX adds to it.
    pub fn get(&self, number: u16) -> Option<&[u8]> {
        self.0.bytes.get(fxsave_range(number)?)
    }

    /// The same bytes, to be changed before [`Self::write`].
    pub(super) fn get_mut(&mut self, number: u16) -> Option<&mut [u8]> {
        self.0.bytes.get_mut(fxsave_range(number)?)
    }
}

/// Where a register lies in the layout of FXSAVE, with which that of XSAVE starts too.
pub(super) fn fxsave_range(number: u16) -> Option<Range<usize>> {
    let (start, size) = match number {
        XMM0..ST0 => (160 + 16 * usize::from(number - XMM0), 16),
        ST0..=40 => (32 + 16 * usize::from(number - ST0), 10),
        FCTRL => (0, 2),
        FSTAT => (2, 2),
        FTAG => (4, 1),
        FOP => (6, 2),
        FIOFF => (8, 4),
        FISEG => (12, 4),
        FOOFF => (16, 4),
        FOSEG => (20, 4),
        MXCSR => (24, 4),
        _ => return None,
    };
    Some(start..start + size)
}

/// Whether the processor keeps a second copy of the thread's return addresses.
pub fn has_shadow_stack(tracee: &impl Tracee) -> bool {
    const NT_X86_SHSTK: usize = 0x204;
    RegisterSet::read(tracee, NT_X86_SHSTK, size_of::<u64>()).is_ok()
}
