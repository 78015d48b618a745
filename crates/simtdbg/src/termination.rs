//! Ending in good order on SIGTERM or SIGHUP, so that a process that we attached to gets its code back.

use std::os::fd::{AsFd, AsRawFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;

const PATIENCE: Duration = Duration::from_millis(50);

/// From now on, either signal puts the status to exit with into `status` and shakes the calling thread out of whatever
/// it waits for: the program, by an interrupt, and the user, by ending its input.
pub fn watch(status: Arc<AtomicI32>) {
    let flags = [libc::SIGTERM, libc::SIGHUP].map(|signal| (signal, engine::signals::catch(signal)));
    // SAFETY: it only names this thread, which lives as long as the process.
    let session_thread = unsafe { libc::pthread_self() };
    let terminal = Modes::of_input();
    std::thread::spawn(move || {
        let signal = loop {
            match flags.iter().find(|(_, flag)| flag.load(Ordering::Relaxed)) {
                Some((signal, _)) => break signal,
                None => std::thread::sleep(PATIENCE),
            }
        };
        status.store(128 + signal, Ordering::Relaxed);
        // The full screen looks for the signal itself, and needs the terminal to restore it.
        std::thread::sleep(PATIENCE);
        terminal.inspect(Modes::restore);
        let nothing = std::fs::File::open("/dev/null");
        loop {
            // SAFETY: both descriptors are open, and the thread is alive. A read that restarts finds the end of input.
            unsafe {
                nothing.iter().for_each(|nothing| _ = libc::dup2(nothing.as_raw_fd(), libc::STDIN_FILENO));
                libc::pthread_kill(session_thread, libc::SIGINT);
            }
            std::thread::sleep(PATIENCE);
        }
    });
}

/// A terminal with its modes before the line editor changed them.
struct Modes(std::os::fd::OwnedFd, libc::termios);

impl Modes {
    fn of_input() -> Option<Self> {
        let input = std::io::stdin().as_fd().try_clone_to_owned().ok()?;
        // SAFETY: zero is a valid `termios`, which the call fills.
        unsafe {
            let mut modes = std::mem::zeroed();
            (libc::tcgetattr(input.as_raw_fd(), &mut modes) == 0).then_some(Self(input, modes))
        }
    }

    fn restore(&self) {
        // SAFETY: the modes are those that `tcgetattr` gave.
        unsafe { libc::tcsetattr(self.0.as_raw_fd(), libc::TCSANOW, &self.1) };
    }
}
