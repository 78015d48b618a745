//! Memory fetched a page at a time.

use std::cell::RefCell;
use std::collections::hash_map::{Entry, HashMap};
use target::{Memory, Result};

const PAGE_SIZE: usize = 4096;

/// For one walk of one stack. Frames lie side by side, as do a module's code objects, and a system call costs about
/// the same for a page as for a word.
pub struct Pages<'a> {
    memory: &'a dyn Memory,
    fetched: RefCell<HashMap<u64, Vec<u8>>>,
}

impl<'a> Pages<'a> {
    pub fn new(memory: &'a dyn Memory) -> Self {
        Self { memory, fetched: RefCell::default() }
    }

    fn read_in_page(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        let offset = address as usize % PAGE_SIZE;
        let range = Some(offset..offset + buffer.len()).filter(|range| range.end <= PAGE_SIZE)?;
        let mut fetched = self.fetched.borrow_mut();
        let page = match fetched.entry(address - offset as u64) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let page = crate::record::read_exactly(self.memory, *new.key(), PAGE_SIZE as u64)?;
                new.insert(page)
            }
        };
        buffer.copy_from_slice(&page[range]);
        Some(())
    }
}

impl Memory for Pages<'_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        self.read_in_page(address, buffer).map_or_else(|| self.memory.read(address, buffer), Ok)
    }

    fn write(&self, address: u64, data: &[u8]) -> Result<()> {
        self.fetched.borrow_mut().clear();
        self.memory.write(address, data)
    }
}
