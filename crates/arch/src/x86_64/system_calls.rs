//! How a thread makes a system call, and how the kernel restarts one.

pub use super::system_call_groups::group;
use crate::{ThreadRegisters, restart};

/// `syscall`. The kernel restarts a call by moving the pc back over it.
pub const INSTRUCTION: [u8; 2] = [0x0f, 0x05];
/// The calls that wait on an epoll descriptor for a number of milliseconds.
pub const EPOLL_WAITS: [i64; 2] = [libc::SYS_epoll_wait, libc::SYS_epoll_pwait];
/// The number of `vfork`, where that is more than a use of `clone`.
pub const VFORK: Option<i64> = Some(libc::SYS_vfork);

/// A call with this number is not made, and leaves its result register alone.
const NO_CALL: u64 = u64::MAX;

/// The name of a system call, or its number if it has none.
pub fn name(number: i64) -> String {
    let known = usize::try_from(number).ok().and_then(syscalls::Sysno::new);
    known.map_or_else(|| number.to_string(), |call| call.name().into())
}

/// The number of the system call with this name.
pub fn number(name: &str) -> Option<i64> {
    Some(name.parse::<syscalls::Sysno>().ok()?.id().into())
}

impl ThreadRegisters {
    /// The number of the system call that the thread is stopped in.
    pub fn system_call(&self) -> Option<i64> {
        Some(self.0.orig_rax as i64).filter(|&number| number >= 0)
    }

    /// Chooses which call the kernel makes if it restarts the thread's.
    pub fn set_system_call(&mut self, number: i64) {
        self.0.orig_rax = number as u64;
    }

    /// The arguments of that call, at its entry and at its exit alike.
    pub fn system_call_arguments(&self) -> [u64; 6] {
        let all = &self.0;
        [all.rdi, all.rsi, all.rdx, all.r10, all.r8, all.r9]
    }

    /// Changes what [`Self::system_call_arguments`] gives.
    pub fn set_system_call_arguments(&mut self, arguments: [u64; 6]) {
        let all = &mut self.0;
        [all.rdi, all.rsi, all.rdx, all.r10, all.r8, all.r9] = arguments;
    }

    /// What the call returns: a value, a negated `errno`, or one of [`restart`].
    pub fn system_call_result(&self) -> i64 {
        self.0.rax as i64
    }

    /// Changes what [`Self::system_call_result`] gives.
    pub fn set_system_call_result(&mut self, result: i64) {
        self.0.rax = result as u64;
    }

    /// Whether a stop at a system call is the one at its entry.
    pub fn is_entering_system_call(&self) -> bool {
        self.system_call_result() == -i64::from(libc::ENOSYS)
    }

    /// At the entry of a call, makes it return `result` without being made.
    pub fn skip_system_call(&mut self, result: i64) {
        self.0.orig_rax = NO_CALL;
        self.set_system_call_result(result);
    }

    /// Makes the thread's next step a call, by the [`INSTRUCTION`] at `pc`.
    pub fn prepare_system_call(&mut self, pc: u64, number: i64, arguments: [u64; 6]) {
        self.set_pc(pc);
        self.0.rax = number as u64;
        self.set_system_call_arguments(arguments);
        self.cancel_restart();
    }

    /// Whether the thread was interrupted in a call, to which the kernel will move its pc back.
    pub fn will_restart(&self) -> bool {
        use restart::{ALWAYS, FROM_BLOCK, IF_ALLOWED, UNLESS_HANDLED};
        let result = self.system_call_result();
        self.system_call().is_some()
            && matches!(result, IF_ALLOWED | ALWAYS | UNLESS_HANDLED | FROM_BLOCK)
    }

    /// Whether the kernel has already moved the pc back to restart the thread's last call. The
    /// result register then holds the call's number.
    pub fn is_rewound(&self) -> bool {
        // `syscall` leaves the address after itself in rcx.
        self.0.rcx == self.pc().wrapping_add(INSTRUCTION.len() as u64)
    }

    /// Keeps the kernel from making or restarting the call that the thread is stopped in.
    pub fn cancel_restart(&mut self) {
        self.0.orig_rax = NO_CALL;
    }
}
