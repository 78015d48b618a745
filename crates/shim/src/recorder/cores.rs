//! What the driver calls in the place of three functions of stdio, so that the debugger learns of a
//! core file while the program still waits for it.

use super::{Request, recorder};
use crate::system::{self, ArgumentList};
use core::ffi::{c_char, c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU8, AtomicU64};

/// Each function of the C library that the driver is kept from, with the symbol of what it gets.
pub const REPLACEMENTS: [(&str, &str); 3] = [
    ("fwrite", "shim_fwrite"),
    ("fclose", "shim_fclose"),
    ("vfprintf", "shim_vfprintf"),
];
/// The same for the `dlopen` that does not find the driver's agent, so that no core is attempted.
pub const WITHOUT_AGENT: (&str, &str) = ("dlopen", "shim_dlopen");
/// The start of the name of that library.
pub const AGENT: &str = "libcudadebugger.so";
/// The symbol of a function that does nothing.
pub const DISCARD_SYMBOL: &str = "shim_discard";
/// How much of the driver's words is kept. The first warps that it names may have left the core.
pub const MESSAGE_SIZE: usize = 1 << 20;
/// How the line starts with which the driver announces a core.
const ANNOUNCEMENT: &[u8] = b"Starting GPU coredump generation";
/// The codes of the errors that a fault leaves in a context, in both APIs.
const FAULT_ERRORS: [u32; 8] = [700, 710, 714, 715, 716, 717, 718, 719];
/// The start of an ELF header, and its bytes at offset 16 in a GPU's core.
const ELF_MAGIC: &[u8] = b"\x7fELF";
const CUDA_CORE: [u8; 4] = [4, 0, 190, 0];

/// The state of the core that is being written. The driver writes one at a time.
#[repr(C)]
pub struct CoreWatch {
    /// Not 0 if the debugger has asked for cores, and the program has not.
    pub is_ours: AtomicU64,
    /// The size at which the next [`Request::CoreWritten`] is made. The debugger raises it until
    /// the core is whole.
    pub awaited: AtomicU64,
    /// Not 0 from the driver's announcement of a core until the debugger has seen the fault.
    pub is_expected: AtomicU64,
    /// What a call fails with in the place of the driver's error for a fault, or 0.
    pub fault_error: AtomicU64,
    written: AtomicU64,
    stream: AtomicU64,
    /// How much of `messages` is in use.
    pub message_length: AtomicU64,
    /// The start of what the driver has printed for failed assertions.
    pub messages: [AtomicU8; MESSAGE_SIZE],
}

impl CoreWatch {
    /// The result that the program gets for a call's own. A driver that fails to make a core gives
    /// its error at once, and gives that of a trap for an assertion.
    pub(super) fn settle(&self, result: u64) -> u64 {
        if !FAULT_ERRORS.contains(&(result as u32)) {
            return result;
        }
        if self.is_expected.load(Relaxed) != 0 {
            Request::CoreFailed.make(result, 0, 0);
        }
        match self.fault_error.load(Relaxed) {
            0 => result,
            error => error,
        }
    }
}

#[cfg_attr(loadable, unsafe(export_name = "shim_fwrite"))]
#[cfg_attr(not(loadable), expect(dead_code, reason = "only the driver calls it"))]
unsafe extern "C" fn fwrite(data: *const u8, size: usize, count: usize, to: *mut c_void) -> usize {
    if size == 0 || count == 0 {
        return 0;
    }
    let watch = &recorder().cores;
    let is_ours = watch.is_ours.load(Relaxed) != 0;
    // SAFETY: the arguments are those of `fwrite`.
    unsafe {
        let bytes = core::slice::from_raw_parts(data, size * count);
        if to == system::stderr && bytes.starts_with(ANNOUNCEMENT) {
            Request::CoreAnnounced.make(0, 0, 0);
            if is_ours {
                return count;
            }
        }
        let is_header = bytes.starts_with(ELF_MAGIC) && bytes.get(16..20) == Some(&CUDA_CORE);
        if is_header && watch.stream.load(Relaxed) == 0 {
            watch.stream.store(to as u64, Relaxed);
            watch.written.store(0, Relaxed);
            watch.awaited.store(0, Relaxed);
        }
        let done = system::fwrite(data.cast(), size, count, to);
        if watch.stream.load(Relaxed) != to as u64 {
            return done;
        }
        let length = (size * done) as u64;
        let written = watch.written.fetch_add(length, Relaxed) + length;
        if written < watch.awaited.load(Relaxed) {
            return done;
        }
        system::fflush(to);
        Request::CoreWritten.make(system::fileno(to) as u64, written, 0);
        if written < watch.awaited.load(Relaxed) {
            return done;
        }
        watch.stream.store(0, Relaxed);
        // After a core, the driver aborts the program or hides the fault. After a failure to
        // write one, it ends the context's work and gives the error, as it does with no core.
        if is_ours { 0 } else { done }
    }
}

#[cfg_attr(loadable, unsafe(export_name = "shim_fclose"))]
#[cfg_attr(not(loadable), expect(dead_code, reason = "only the driver calls it"))]
unsafe extern "C" fn fclose(stream: *mut c_void) -> c_int {
    let watched = &recorder().cores.stream;
    // SAFETY: the stream is open.
    unsafe {
        let ended = watched.compare_exchange(stream as u64, 0, Relaxed, Relaxed);
        if ended.is_ok() {
            system::fflush(stream);
            Request::CoreAbandoned.make(system::fileno(stream) as u64, 0, 0);
        }
        system::fclose(stream)
    }
}

#[cfg_attr(loadable, unsafe(export_name = "shim_vfprintf"))]
#[cfg_attr(not(loadable), expect(dead_code, reason = "only the driver calls it"))]
unsafe extern "C" fn vfprintf(
    to: *mut c_void,
    format: *const u8,
    list: *mut ArgumentList,
) -> c_int {
    let watch = &recorder().cores;
    let used = watch.message_length.load(Relaxed) as usize;
    // SAFETY: the arguments are those of `vfprintf`, and the copy stays within `messages`.
    unsafe {
        if to == system::stderr && used < MESSAGE_SIZE {
            let room = watch.messages[used].as_ptr();
            let length = system::vsnprintf(room, MESSAGE_SIZE - used, format, &mut list.read());
            let end = MESSAGE_SIZE.min(used + length.max(0) as usize);
            watch.message_length.store(end as u64, Relaxed);
        }
        system::vfprintf(to, format, list)
    }
}

#[cfg_attr(loadable, unsafe(export_name = "shim_dlopen"))]
#[cfg_attr(not(loadable), expect(dead_code, reason = "only the driver calls it"))]
unsafe extern "C" fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void {
    // SAFETY: the arguments are those of `dlopen`.
    unsafe {
        let path = (!name.is_null()).then(|| core::ffi::CStr::from_ptr(name).to_bytes());
        let file = path.and_then(|path| path.rsplit(|&byte| byte == b'/').next());
        match file.is_some_and(|file| file.starts_with(AGENT.as_bytes())) {
            true => core::ptr::null_mut(),
            false => system::dlopen(name, flags),
        }
    }
}
