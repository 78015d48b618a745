//! Writing the recorder's hash tables.

use backend::HookContext;
use shim::recorder::table::{Slot, Table};
use std::collections::HashMap;
use target::Result;

/// One [`Table`] in the program.
#[derive(Clone)]
pub struct RemoteTable {
    address: u64,
    /// By the index of its slot.
    keys: HashMap<usize, u64>,
}

impl RemoteTable {
    pub fn at(address: u64) -> Self {
        Self {
            address,
            keys: HashMap::new(),
        }
    }

    /// It may take the slot of another key, which the recorder then asks for again.
    pub fn insert(&mut self, context: &HookContext, key: u64, value: u64) -> Result<()> {
        let choices: Vec<_> = Table::choices(key).collect();
        let is_free = |index: &&usize| self.keys.get(index).is_none_or(|&other| other == key);
        let victim = choices[key as usize / 16 % choices.len()];
        let index = choices.iter().find(is_free).map_or(victim, |&index| index);
        self.keys.insert(index, key);
        let slot = Table::slot(key, value).map(u64::to_le_bytes);
        let address = self.address + (index * size_of::<Slot>()) as u64;
        context.write(address, slot.as_flattened())
    }

    pub fn clear(&mut self, context: &HookContext) -> Result<()> {
        if std::mem::take(&mut self.keys).is_empty() {
            return Ok(());
        }
        context.write(self.address, &vec![0; size_of::<Table>()])
    }
}
