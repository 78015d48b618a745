//! Sharing the terminal with the program.

use crate::signals;
use libc::{STDIN_FILENO, termios};
use target::Pid;

/// Our controlling terminal, which the program borrows while it runs.
pub struct Terminal {
    /// The modes to go back to, while it is lent.
    ours: Option<termios>,
    /// The process group that had it last, with the modes that it left.
    borrower: Option<(Pid, termios)>,
}

impl Terminal {
    /// `None` unless stdin is a terminal with us in its foreground.
    pub fn open() -> Option<Self> {
        // SAFETY: takes no pointer.
        let foreground = unsafe { libc::tcgetpgrp(STDIN_FILENO) };
        (foreground > 0 && foreground == group_of(0)).then_some(Self { ours: None, borrower: None })
    }

    /// Puts the process group of `pid` in the foreground, with the terminal modes that it last had.
    pub fn lend(&mut self, pid: Pid) {
        self.take_back();
        let (group, Some(ours)) = (group_of(pid), modes()) else { return };
        let theirs = self.borrower.filter(|(last, _)| *last == group).map_or(ours, |(_, modes)| modes);
        if hand_to(group, &theirs) {
            self.ours = Some(ours);
            self.borrower = Some((group, theirs));
        }
    }

    /// Also done on drop.
    pub fn take_back(&mut self) {
        if let Some(ours) = self.ours.take() {
            self.borrower = self.borrower.map(|(group, _)| group).zip(modes());
            hand_to(group_of(0), &ours);
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.take_back();
    }
}

fn group_of(pid: Pid) -> Pid {
    // SAFETY: takes no pointer.
    unsafe { libc::getpgid(pid) }
}

fn modes() -> Option<termios> {
    // SAFETY: zero is a valid `termios`, which the call fills in.
    unsafe {
        let mut modes = std::mem::zeroed();
        (libc::tcgetattr(STDIN_FILENO, &mut modes) == 0).then_some(modes)
    }
}

/// Fails for a group in another session, such as that of a process that we attached to.
fn hand_to(group: Pid, modes: &termios) -> bool {
    // From the background, these calls would otherwise stop us.
    signals::mask(libc::SIG_BLOCK, libc::SIGTTOU);
    // SAFETY: `modes` is valid for reading.
    let done = unsafe {
        libc::tcsetpgrp(STDIN_FILENO, group) == 0 && libc::tcsetattr(STDIN_FILENO, libc::TCSANOW, modes) == 0
    };
    signals::mask(libc::SIG_UNBLOCK, libc::SIGTTOU);
    done
}
