//! Files with no name, which a program that is being debugged can open all the same.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};

/// A file that lasts as long as this does, or until the last program has closed it.
pub struct SharedFile(pub File);

impl SharedFile {
    /// A file of `size` zeros in memory. `name` only shows in the maps of a process.
    pub fn new(name: &CStr, size: u64) -> io::Result<Self> {
        // SAFETY: the name ends in NUL.
        let descriptor = unsafe { libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC) };
        if descriptor < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new, so nothing else owns it.
        let file = unsafe { File::from_raw_fd(descriptor) };
        file.set_len(size)?;
        Ok(Self(file))
    }

    /// Where the program can open it.
    pub fn path(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.0.as_raw_fd())
    }
}
