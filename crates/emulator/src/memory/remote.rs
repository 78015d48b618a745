//! Memory that only the program has mapped, which is reached by system calls.

use super::machine::MAX_ATOMIC_SIZE;
use parking_lot::{Mutex, MutexGuard};
use std::sync::Arc;
use target::{Memory, Result};

/// A system call is no atomic access, so the device's threads take turns at each aligned 16 bytes.
static LOCKS: [Mutex<()>; 64] = [const { Mutex::new(()) }; 64];

fn lock(address: u64) -> MutexGuard<'static, ()> {
    LOCKS[address as usize / MAX_ATOMIC_SIZE % LOCKS.len()].lock()
}

/// Among the device's threads, an aligned access of up to 16 bytes is atomic.
pub struct Remote(pub Arc<dyn Memory + Send + Sync>);

impl Remote {
    pub fn read(&self, address: u64, data: &mut [u8]) -> Result<()> {
        let _turn = lock(address);
        self.0.read(address, data)
    }

    pub fn write(&self, address: u64, data: &[u8]) -> Result<()> {
        let _turn = lock(address);
        self.0.write(address, data)
    }

    /// Replaces a value, and returns the old one.
    pub fn update(&self, address: u64, size: usize, change: &dyn Fn(u128) -> u128) -> Result<u128> {
        let _turn = lock(address);
        let mut old = [0; MAX_ATOMIC_SIZE];
        self.0.read(address, &mut old[..size])?;
        let new = change(u128::from_le_bytes(old)).to_le_bytes();
        // A poll writes nothing, or it could overwrite the answer that the host has just given.
        if new[..size] != old[..size] {
            self.0.write(address, &new[..size])?;
        }
        Ok(u128::from_le_bytes(old))
    }
}
