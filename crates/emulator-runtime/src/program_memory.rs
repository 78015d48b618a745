//! The memory of the program.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicI32, Ordering};
use target::{Error, Memory, Pid, Result, Tid};

/// The longest name or path, in bytes.
const MAX_NAME_LENGTH: usize = 1 << 20;

/// The program's memory. Unlike ptrace, this heeds page protections, so a copy to read-only memory
/// fails.
pub struct ProgramMemory {
    /// The program.
    pub pid: Pid,
    /// The thread through which memory is reached once the main thread has exited.
    latest_caller: AtomicI32,
}

type TransferCall =
    unsafe extern "C" fn(Pid, *const libc::iovec, u64, *const libc::iovec, u64, u64) -> isize;

impl ProgramMemory {
    /// That of a process.
    pub fn new(pid: Pid) -> Self {
        Self {
            pid,
            latest_caller: AtomicI32::new(pid),
        }
    }

    /// This thread is alive.
    pub fn note_caller(&self, tid: Tid) {
        self.latest_caller.store(tid, Ordering::Relaxed);
    }

    /// The absolute form of a path that the program gives.
    pub fn path(&self, address: u64) -> Result<PathBuf> {
        let path = OsString::from_vec(self.c_string(address)?);
        Ok(procfs::absolute(self.pid, path.as_ref()))
    }

    fn c_string(&self, address: u64) -> Result<Vec<u8>> {
        self.read_c_string(address, MAX_NAME_LENGTH)
    }

    /// A C string.
    pub fn text(&self, address: u64) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.c_string(address)?).into_owned())
    }

    fn live_thread(&self) -> Option<Tid> {
        let tid = self.latest_caller.load(Ordering::Relaxed);
        // The number comes from the program, and may have gone to another process since.
        procfs::has_thread(self.pid, tid).then_some(tid)
    }

    /// # Safety
    /// `local` must have `size` bytes that `transfer` may access.
    unsafe fn transfer(
        &self,
        transfer: TransferCall,
        address: u64,
        local: *mut u8,
        size: usize,
    ) -> Result<()> {
        let mut done = 0;
        while done < size {
            let at = address.wrapping_add(done as u64);
            let ours = libc::iovec {
                iov_base: local.wrapping_add(done).cast(),
                iov_len: size - done,
            };
            let theirs = libc::iovec {
                iov_base: at as *mut _,
                ..ours
            };
            // SAFETY: the caller vouches for our side, and the kernel checks the other.
            let through =
                |tid| usize::try_from(unsafe { transfer(tid, &ours, 1, &theirs, 1, 0) }).ok();
            let moved = through(self.pid).or_else(|| through(self.live_thread()?));
            done += moved
                .filter(|&moved| moved > 0)
                .ok_or(Error::Inaccessible(at))?;
        }
        Ok(())
    }
}

impl Memory for ProgramMemory {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        // SAFETY: the buffer is ours to write.
        unsafe {
            self.transfer(
                libc::process_vm_readv,
                address,
                buffer.as_mut_ptr(),
                buffer.len(),
            )
        }
    }

    fn write(&self, address: u64, data: &[u8]) -> Result<()> {
        // SAFETY: this call only reads our side.
        unsafe {
            self.transfer(
                libc::process_vm_writev,
                address,
                data.as_ptr().cast_mut(),
                data.len(),
            )
        }
    }
}
