//! The program's side of a call. Nothing here needs a constructor or a destructor.

use crate::protocol::{
    CallChannel, CallFrame, ChannelSide, PATH_SIZE, RETURNS_TEXT, SOCKET_NAME_SIZE, ShimCommand,
    ShimSettings, TEXT_SIZE,
};
use crate::system::{self, File};
use core::ffi::{CStr, c_void};
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

/// `cudaErrorDevicesUnavailable` and `CUDA_ERROR_DEVICE_UNAVAILABLE`.
const UNAVAILABLE: u64 = 46;
const UNAVAILABLE_TEXT: &CStr = c"simtdbg's emulator no longer serves this process";

/// The runtime overwrites these bytes in the shim's file. They are not zero, so that they take room
/// there.
#[cfg_attr(loadable, unsafe(export_name = "shim_settings"))]
static mut SETTINGS: ShimSettings = ShimSettings {
    socket_name: [1; SOCKET_NAME_SIZE],
    liveness_path: [1; PATH_SIZE],
};

fn settings() -> ShimSettings {
    // SAFETY: nothing writes it once the file is loaded. The read is volatile since the compiler
    // knows a stale value.
    unsafe { (&raw const SETTINGS).read_volatile() }
}

/// Has the runtime carry out the call in `frame`, and returns its result.
#[cfg_attr(loadable, unsafe(export_name = "shim_forward"))]
pub extern "C" fn forward(frame: &CallFrame) -> u64 {
    let errno = system::__errno_location();
    // SAFETY: libc gives the address of this thread's errno.
    let saved = unsafe { errno.read() };
    let result = MappedChannel::take().and_then(|connection| {
        let result = connection.call(frame)?;
        connection.put_back();
        Some(result)
    });
    // SAFETY: as above.
    unsafe { errno.write(saved) };
    result.unwrap_or_else(|| unserved(frame))
}

/// The result of a call that cannot reach the runtime. The debugger keeps a breakpoint here, to
/// learn of such a call.
#[cfg_attr(loadable, unsafe(export_name = "shim_unserved"))]
#[inline(never)]
pub extern "C" fn unserved(frame: &CallFrame) -> u64 {
    if frame.function & RETURNS_TEXT == 0 {
        UNAVAILABLE
    } else {
        UNAVAILABLE_TEXT.as_ptr() as u64
    }
}

/// A mapped channel. A thread keeps one between calls but not during them, so a call from a signal
/// handler, a host function or the debugger gets another.
struct MappedChannel(*const CallChannel);

impl MappedChannel {
    fn take() -> Option<Self> {
        let kept = Self::swap(core::ptr::null());
        kept.filter(Self::is_of_this_process).or_else(Self::open)
    }

    fn put_back(self) {
        if key().is_some() {
            Self::swap(core::mem::ManuallyDrop::new(self).0);
        }
    }

    /// Exchanges the channel that the thread keeps.
    fn swap(channel: *const CallChannel) -> Option<Self> {
        let key = key()?;
        let kept = system::pthread_getspecific(key);
        // SAFETY: the key is ours, and its destructor takes channels.
        unsafe { system::pthread_setspecific(key, channel.cast()) };
        (!kept.is_null()).then(|| Self(kept.cast()))
    }

    fn open() -> Option<Self> {
        let mut address = [0; 3 + SOCKET_NAME_SIZE];
        address[0] = 1; // AF_UNIX, and a path that starts with NUL.
        address[3..].copy_from_slice(&settings().socket_name);
        let mut path = [0; PATH_SIZE];
        let socket = File::connect(&address)?;
        socket.read(&mut path[..PATH_SIZE - 1])?;
        let connection =
            Self(map_shared(path.as_ptr(), size_of::<CallChannel>() as u64)? as *const CallChannel);
        connection.channel().pid.store(system::pid(), Relaxed);
        connection.channel().tid.store(system::tid(), Relaxed);
        socket.acknowledge().then_some(connection)
    }

    fn channel(&self) -> &CallChannel {
        // SAFETY: it stays mapped until we are dropped, and any bytes are a channel.
        unsafe { &*self.0 }
    }

    /// False in a forked child, which finds its parent's channel.
    fn is_of_this_process(&self) -> bool {
        self.channel().pid.load(Relaxed) == system::pid()
    }

    fn call(&self, frame: &CallFrame) -> Option<u64> {
        let channel = self.channel();
        channel.set_frame(*frame);
        while channel.exchange(
            ChannelSide::Shim,
            Some(|| system::is_missing(settings().liveness_path.as_ptr())),
        ) {
            match channel.command() {
                ShimCommand::Return(result) => return Some(result),
                // SAFETY: the runtime passes on only the functions and mappings that the program
                // gave it or got from it.
                command => channel
                    .answer
                    .store(unsafe { execute(command, channel) }.unwrap_or(0), Relaxed),
            }
        }
        None
    }
}

impl Drop for MappedChannel {
    fn drop(&mut self) {
        if self.is_of_this_process() {
            self.channel().close();
        }
        // SAFETY: we own the mapping.
        unsafe { system::unmap(self.0 as u64, size_of::<CallChannel>() as u64) };
    }
}

/// The key under which each thread keeps its channel.
fn key() -> Option<u32> {
    const NONE: u32 = u32::MAX;
    static KEY: AtomicU32 = AtomicU32::new(NONE);

    unsafe extern "C" fn at_thread_exit(channel: *mut c_void) {
        drop(MappedChannel(channel.cast()));
    }

    if KEY.load(Acquire) == NONE {
        let mut key = 0;
        // SAFETY: only channels are stored under the key, and one that loses the race has never
        // been used.
        unsafe {
            if system::pthread_key_create(&mut key, at_thread_exit) != 0 {
                return None;
            }
            if KEY.compare_exchange(NONE, key, AcqRel, Acquire).is_err() {
                system::pthread_key_delete(key);
            }
        }
    }
    Some(KEY.load(Acquire))
}

pub(crate) fn map_shared(path: *const u8, size: u64) -> Option<u64> {
    system::map(
        0,
        size,
        system::PROT_READ_WRITE,
        system::MAP_SHARED,
        Some(&File::open(path)?),
    )
}

/// # Safety
/// The command's functions must take the arguments given, and pages to unmap must be out of use.
unsafe fn execute(command: ShimCommand, channel: &CallChannel) -> Option<u64> {
    let text = channel.text.as_ptr().cast::<u8>();
    let private = system::MAP_PRIVATE_ANONYMOUS | system::MAP_NORESERVE;
    match command {
        ShimCommand::Return(_) => {}
        ShimCommand::Reserve { address, size } => {
            return system::map(
                address,
                size,
                system::PROT_NONE,
                private | system::MAP_FIXED_NOREPLACE,
                None,
            );
        }
        ShimCommand::MapShared { size } => return map_shared(text, size),
        ShimCommand::MapPrivate { size } => {
            return system::map(0, size, system::PROT_READ_WRITE, private, None);
        }
        // SAFETY: the caller vouches for it.
        ShimCommand::Unmap { address, size } => unsafe { system::unmap(address, size) },
        // SAFETY: the size is kept within the text, and the streams are libc's own.
        ShimCommand::Print { size, to_stderr } => unsafe {
            let stream = if to_stderr {
                system::stderr
            } else {
                system::stdout
            };
            system::fwrite(text.cast(), 1, TEXT_SIZE.min(size as usize), stream);
            system::fflush(stream);
        },
        // SAFETY: the caller vouches for the function.
        ShimCommand::CallAtExit { function } => unsafe {
            system::__cxa_atexit(function, 0, 0);
        },
        ShimCommand::StartThread { function } => {
            let mut thread = 0;
            let mask = system::swap_signal_mask(SIGNALS_FOR_THE_PROGRAM);
            // SAFETY: the caller vouches for the function, and the thread is detached only if it
            // was made.
            let started = unsafe {
                system::pthread_create(&mut thread, 0, function, 0) == 0
                    && system::pthread_detach(thread) == 0
            };
            system::swap_signal_mask(mask);
            return started.then_some(1);
        }
        ShimCommand::Call {
            function,
            arguments,
        } => {
            type Callback = extern "C" fn(u64, u64, u64) -> u64;
            // SAFETY: the caller vouches for the function. One that takes fewer arguments ignores
            // the rest.
            let function = unsafe { core::mem::transmute::<u64, Option<Callback>>(function) }?;
            let [first, second, third] = arguments;
            return Some(function(first, second, third));
        }
        // SAFETY: the runtime ends the text with NUL.
        ShimCommand::Environment => return Some(unsafe { system::getenv(text) } as u64),
    }
    Some(1)
}

/// The signals that our own thread blocks, so that they go to the program's threads: all but those
/// that a thread causes itself (ILL, TRAP, BUS, FPE and SEGV) and the two that glibc keeps.
const SIGNALS_FOR_THE_PROGRAM: u64 =
    !(1 << 3 | 1 << 4 | 1 << 6 | 1 << 7 | 1 << 10 | 1 << 31 | 1 << 32);
