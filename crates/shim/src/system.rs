//! The little of libc and Linux that the shim uses.

use core::ffi::{c_int, c_long, c_uint, c_void};
use core::sync::atomic::AtomicU32;

unsafe extern "C" {
    pub static stdout: *mut c_void;
    pub static stderr: *mut c_void;
    #[cfg(loadable)]
    pub safe fn abort() -> !;
    pub safe fn __errno_location() -> *mut c_int;
    pub fn __cxa_atexit(function: u64, argument: u64, object: u64) -> c_int;
    pub fn fwrite(data: *const c_void, size: usize, count: usize, stream: *mut c_void) -> usize;
    safe fn clock_gettime(clock: c_int, time: &mut [u64; 2]) -> c_int;
    pub fn fclose(stream: *mut c_void) -> c_int;
    pub fn fileno(stream: *mut c_void) -> c_int;
    pub fn vfprintf(stream: *mut c_void, format: *const u8, list: *mut ArgumentList) -> c_int;
    pub fn vsnprintf(to: *mut u8, size: usize, format: *const u8, list: *mut ArgumentList)
    -> c_int;
    pub fn ioctl(descriptor: c_int, request: u64, ...) -> c_int;
    pub fn poll(entries: *mut PollEntry, count: usize, timeout: c_int) -> c_int;
    pub fn dlopen(name: *const core::ffi::c_char, flags: c_int) -> *mut c_void;
    pub fn getenv(name: *const u8) -> *const u8;
    pub fn fflush(stream: *mut c_void) -> c_int;
    pub fn pthread_create(thread: *mut u64, attributes: u64, function: u64, argument: u64)
    -> c_int;
    pub fn pthread_detach(thread: u64) -> c_int;
    pub fn pthread_key_create(
        key: *mut c_uint,
        destructor: unsafe extern "C" fn(*mut c_void),
    ) -> c_int;
    pub fn pthread_key_delete(key: c_uint) -> c_int;
    pub safe fn pthread_getspecific(key: c_uint) -> *mut c_void;
    pub fn pthread_setspecific(key: c_uint, value: *const c_void) -> c_int;
}

/// C's `va_list`, which a plain copy duplicates.
pub type ArgumentList = [u64; 3];

/// C's `struct pollfd`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct PollEntry {
    pub descriptor: c_int,
    wanted: u16,
    pub results: u16,
}

impl PollEntry {
    pub const IGNORED: Self = Self {
        descriptor: -1,
        wanted: 0,
        results: 0,
    };
}

pub const HAS_INPUT: u16 = 1;
pub const PROT_NONE: u64 = 0;
pub const PROT_READ_WRITE: u64 = 3;
pub const MAP_SHARED: u64 = 1;
pub const MAP_PRIVATE_ANONYMOUS: u64 = 0x22;
pub const MAP_NORESERVE: u64 = 0x4000;
pub const MAP_FIXED_NOREPLACE: u64 = 0x10_0000;
const CLOEXEC: u64 = 0o200_0000;
const ENOENT: c_long = 2;
const EINTR: c_long = 4;

#[derive(Clone, Copy)]
enum SystemCall {
    Read = 0,
    Open = 2,
    Close = 3,
    Poll = 7,
    Map = 9,
    Unmap = 11,
    SignalMask = 14,
    Access = 21,
    Pid = 39,
    Socket = 41,
    Connect = 42,
    Send = 44,
    FileControl = 72,
    Tid = 186,
    Futex = 202,
}

/// A system call that is no cancellation point, leaves errno alone and is repeated when a signal
/// interrupts it.
///
/// # Safety
/// The arguments must be valid for the call.
unsafe fn call<const N: usize>(number: SystemCall, given: [u64; N]) -> Result<u64, c_long> {
    let argument = |index: usize| given.get(index).copied().unwrap_or(0);
    loop {
        let result: c_long;
        // SAFETY: this is the x86-64 convention for system calls, and the caller vouches for the
        // arguments.
        unsafe {
            core::arch::asm!(
                "syscall",
                inlateout("rax") number as c_long => result,
                in("rdi") argument(0), in("rsi") argument(1), in("rdx") argument(2),
                in("r10") argument(3), in("r8") argument(4), in("r9") argument(5),
                lateout("rcx") _, lateout("r11") _,
                options(nostack),
            );
        }
        match result {
            -4095..0
                if -result == EINTR && !matches!(number, SystemCall::Close | SystemCall::Futex) => {
            }
            -4095..0 => return Err(-result),
            _ => return Ok(result as u64),
        }
    }
}

pub fn pid() -> u32 {
    // SAFETY: it takes no arguments.
    unsafe { call(SystemCall::Pid, []) }.unwrap_or(0) as u32
}

/// The monotonic clock, which is the same in the debugger.
pub fn nanoseconds() -> u64 {
    const MONOTONIC: c_int = 1;
    let mut time = [0; 2];
    clock_gettime(MONOTONIC, &mut time);
    time[0] * 1_000_000_000 + time[1]
}

pub fn tid() -> u32 {
    // SAFETY: it takes no arguments.
    unsafe { call(SystemCall::Tid, []) }.unwrap_or(0) as u32
}

pub fn wait_for_input(entries: &mut [PollEntry], milliseconds: u64) {
    let arguments = [
        entries.as_mut_ptr() as u64,
        entries.len() as u64,
        milliseconds,
    ];
    // SAFETY: the kernel writes only within the entries.
    _ = unsafe { call(SystemCall::Poll, arguments) };
}

/// Chooses the signal that an open file would send for asynchronous input. Says whether it has.
pub fn set_input_signal(descriptor: c_int, signal: u64) -> bool {
    const SET_SIGNAL: u64 = 10;
    let arguments = [descriptor as u64, SET_SIGNAL, signal];
    // SAFETY: it takes no pointer.
    unsafe { call(SystemCall::FileControl, arguments) }.is_ok()
}

pub fn input_signal(descriptor: c_int) -> Option<u64> {
    const GET_SIGNAL: u64 = 11;
    // SAFETY: it takes no pointer.
    unsafe { call(SystemCall::FileControl, [descriptor as u64, GET_SIGNAL]) }.ok()
}

/// Whether nothing is at the path that starts at `path` and ends in NUL.
pub fn is_missing(path: *const u8) -> bool {
    // SAFETY: the kernel checks the pointer, and only reads through it.
    unsafe { call(SystemCall::Access, [path as u64]) == Err(ENOENT) }
}

/// Sleeps while `word` holds `value`, but may return early.
pub fn sleep_while(word: &AtomicU32, value: u32, seconds: Option<u64>) {
    let limit = seconds.map(|seconds| [seconds, 0]);
    let limit = limit.as_ref().map_or(0, |limit| limit.as_ptr() as u64);
    // SAFETY: FUTEX_WAIT only reads the word and the time.
    let _ = unsafe {
        call(
            SystemCall::Futex,
            [word.as_ptr() as u64, 0, value.into(), limit],
        )
    };
}

pub fn wake_all(word: &AtomicU32) {
    // SAFETY: FUTEX_WAKE touches no memory.
    let _ = unsafe {
        call(
            SystemCall::Futex,
            [word.as_ptr() as u64, 1, i32::MAX as u64],
        )
    };
}

/// Sets the thread's signal mask and returns the one before.
pub fn swap_signal_mask(mask: u64) -> u64 {
    const SET: u64 = 2;
    let mut before = 0u64;
    // SAFETY: both sets are eight bytes of our own.
    let _ = unsafe {
        call(
            SystemCall::SignalMask,
            [SET, &raw const mask as u64, &raw mut before as u64, 8],
        )
    };
    before
}

/// Maps fresh pages. `flags` must not replace any.
pub fn map(
    address: u64,
    size: u64,
    protection: u64,
    flags: u64,
    file: Option<&File>,
) -> Option<u64> {
    // SAFETY: without MAP_FIXED no memory in use is touched.
    unsafe {
        call(
            SystemCall::Map,
            [
                address,
                size,
                protection,
                flags,
                file.map_or(u64::MAX, |file| file.0),
            ],
        )
    }
    .ok()
}

/// # Safety
/// Nothing may use the pages again.
pub unsafe fn unmap(address: u64, size: u64) {
    // SAFETY: the caller gives up the pages.
    let _ = unsafe { call(SystemCall::Unmap, [address, size]) };
}

/// A descriptor. None is kept between calls, so the program may close all that it finds.
pub struct File(u64);

impl File {
    /// Opens the path that starts at `path` and ends in NUL, to read and write.
    pub fn open(path: *const u8) -> Option<Self> {
        // SAFETY: the kernel checks the pointer, and only reads through it.
        unsafe { call(SystemCall::Open, [path as u64, 2 | CLOEXEC]) }
            .ok()
            .map(Self)
    }

    /// Connects to the `sockaddr_un` in `address`.
    pub fn connect(address: &[u8]) -> Option<Self> {
        const UNIX: u64 = 1;
        const STREAM: u64 = 1;
        // SAFETY: it takes no pointers.
        let socket = Self(unsafe { call(SystemCall::Socket, [UNIX, STREAM | CLOEXEC]) }.ok()?);
        // SAFETY: the address is read within its length.
        unsafe {
            call(
                SystemCall::Connect,
                [socket.0, address.as_ptr() as u64, address.len() as u64],
            )
        }
        .ok()?;
        Some(socket)
    }

    /// Sends one byte, and raises no SIGPIPE if it cannot.
    pub fn acknowledge(&self) -> bool {
        const NO_SIGNAL: u64 = 0x4000;
        // SAFETY: one byte of a constant is read.
        unsafe {
            call(
                SystemCall::Send,
                [self.0, c"".as_ptr() as u64, 1, NO_SIGNAL],
            )
        }
        .is_ok()
    }

    pub fn read(&self, buffer: &mut [u8]) -> Option<u64> {
        // SAFETY: the buffer is written within its length.
        unsafe {
            call(
                SystemCall::Read,
                [self.0, buffer.as_mut_ptr() as u64, buffer.len() as u64],
            )
        }
        .ok()
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours.
        let _ = unsafe { call(SystemCall::Close, [self.0]) };
    }
}
