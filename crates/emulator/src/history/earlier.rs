//! Reading global memory as it was when a launch began, without going back.

use super::LaunchHistory;
use crate::memory::{GlobalMemory, HEAP, HeapSnapshot, Region, UndoLog};
use std::ops::Range;
use std::sync::Arc;
use target::Result;

/// What takes global memory back to an earlier moment. The default is the present.
#[derive(Default)]
pub struct EarlierMemory {
    /// Latest first.
    undos: Vec<Arc<UndoLog>>,
    heap: Option<HeapSnapshot>,
}

impl LaunchHistory {
    /// `None` if the history no longer reaches back to the launch's start.
    pub fn start(&self) -> Option<EarlierMemory> {
        let is_dropped = self.is_dropped();
        let log = self.log.lock();
        let undos = log.checkpoints.iter().rev().map(|it| it.undo.clone());
        (!is_dropped && log.truncation.is_none()).then(|| EarlierMemory {
            undos: undos.collect(),
            heap: log.checkpoints[0].heap.clone(),
        })
    }
}

impl EarlierMemory {
    pub fn region_at(&self, memory: &GlobalMemory, address: u64) -> Option<Arc<Region>> {
        match &self.heap {
            Some(heap) if HEAP.contains(&address) => heap.region_at(address),
            _ => memory.region_at(address),
        }
    }

    pub fn heap_blocks(&self, memory: &GlobalMemory) -> Vec<Range<u64>> {
        (self.heap.as_ref()).map_or_else(|| memory.heap().blocks(), HeapSnapshot::blocks)
    }

    pub fn read(&self, region: &Arc<Region>, address: u64, data: &mut [u8]) -> Result<()> {
        region.read(address, data)?;
        for undo in &self.undos {
            undo.restore_copy(region, address, data);
        }
        Ok(())
    }
}
