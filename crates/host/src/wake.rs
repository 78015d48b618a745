//! Sleeping until a child changes state or someone calls.

use std::io;
use std::os::fd::RawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};
use std::task::Wake;
use std::time::Duration;

const MAX_BELLS: usize = 256;

/// Descriptors are reused and never closed, since a signal handler may be about to write to one.
struct Slot {
    taken: AtomicBool,
    eventfd: AtomicI32,
}

static SLOTS: [Slot; MAX_BELLS] = [const { Slot { taken: AtomicBool::new(false), eventfd: AtomicI32::new(-1) } }; _];

pub struct Bell(&'static Slot);

impl Bell {
    pub fn new() -> io::Result<Self> {
        let free = SLOTS.iter().find(|slot| !slot.taken.swap(true, SeqCst));
        let bell = Self(free.ok_or_else(|| io::Error::other("too many tracers at once"))?);
        if bell.0.eventfd.load(SeqCst) < 0 {
            // SAFETY: takes no pointer.
            let eventfd = unsafe { libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK) };
            if eventfd < 0 {
                return Err(io::Error::last_os_error());
            }
            bell.0.eventfd.store(eventfd, SeqCst);
        }
        bell.sleep(Some(Duration::ZERO));
        Ok(bell)
    }

    pub fn ring(&self) {
        ring(self.0.eventfd.load(SeqCst));
    }

    /// Returns at once if it was rung since the last sleep.
    pub fn sleep(&self, timeout: Option<Duration>) {
        let fd = self.0.eventfd.load(SeqCst);
        let milliseconds = timeout.map_or(-1, |time| time.as_micros().div_ceil(1000).try_into().unwrap_or(i32::MAX));
        let mut request = libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
        let mut count = 0;
        // SAFETY: both pointers are to locals of the right type.
        unsafe {
            libc::poll(&mut request, 1, milliseconds);
            libc::eventfd_read(fd, &mut count);
        }
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.ring();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.ring();
    }
}

impl Drop for Bell {
    fn drop(&mut self) {
        self.0.taken.store(false, SeqCst);
    }
}

/// May be called from a signal handler.
pub fn ring_all() {
    SLOTS.iter().filter(|slot| slot.taken.load(SeqCst)).for_each(|slot| ring(slot.eventfd.load(SeqCst)));
}

fn ring(eventfd: RawFd) {
    // SAFETY: errno is this thread's own; it is put back for the code that a signal handler interrupted.
    unsafe {
        let errno = *libc::__errno_location();
        libc::eventfd_write(eventfd, 1);
        *libc::__errno_location() = errno;
    }
}
