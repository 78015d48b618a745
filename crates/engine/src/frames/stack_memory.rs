//! Memory for unwinding, which reads a few words from each of many neighbouring frames.

use std::cell::RefCell;
use target::{Memory, Result};

const PAGE: u64 = 4096;

/// The last page of the stack that was read: one system call for each page instead of each word.
#[derive(Default)]
pub(super) struct StackPage(RefCell<(u64, Vec<u8>)>);

pub(super) struct StackMemory<'a, M>(pub M, pub &'a StackPage);

impl<M: Memory> Memory for StackMemory<'_, M> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        let (start, offset) = (address - address % PAGE, (address % PAGE) as usize);
        if offset + buffer.len() > PAGE as usize {
            return self.0.read(address, buffer);
        }
        let (cached, page) = &mut *self.1.0.borrow_mut();
        if *cached != start || page.is_empty() {
            page.resize(PAGE as usize, 0);
            self.0.read(start, page).inspect_err(|_| page.clear())?;
            *cached = start;
        }
        buffer.copy_from_slice(&page[offset..offset + buffer.len()]);
        Ok(())
    }

    fn write(&self, address: u64, data: &[u8]) -> Result<()> {
        self.1.0.borrow_mut().1.clear();
        self.0.write(address, data)
    }
}
