//! The undo log of global memory: a copy of each 4 KiB page from before the launch first wrote it.

use super::Region;
use super::bitmap::Bitmap;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use target::Bytes;

const PAGE_SIZE: usize = 4096;
const CACHED_PAGES: usize = 64;

struct SavedPage {
    region: Arc<Region>,
    start: u64,
    /// The page's contents. The data is left out if it was all zeros, as in most outputs.
    old: Bytes,
    /// A bit for each byte that the launch wrote. The host may have written the others, which must
    /// stay as they are.
    written: [AtomicU64; PAGE_SIZE / 64],
}

impl SavedPage {
    fn copy(region: &Arc<Region>, start: u64) -> Self {
        let size = PAGE_SIZE.min((region.range().end - start) as usize);
        let mut old = region.inspect(start, size).unwrap_or_default();
        if old.data == [0; PAGE_SIZE][..old.data.len()] {
            old.data = Vec::new();
        }
        Self {
            region: region.clone(),
            start,
            old,
            written: std::array::from_fn(|_| 0.into()),
        }
    }

    fn size_in_bytes(&self) -> usize {
        size_of::<Self>() + self.old.data.len() + size_of_val(&self.old.gaps[..])
    }

    fn restore(&self, mut writer: Option<&mut UndoWriter>) {
        let mut old = self.old.clone();
        old.data.resize(PAGE_SIZE, 0);
        for run in Bitmap(&self.written).runs(0..PAGE_SIZE, true) {
            let start = self.start + run.start as u64;
            if let Some(writer) = &mut writer {
                writer.save(&self.region, start..start + run.len() as u64);
            }
            self.region.restore(start, &old.slice(run));
        }
    }
}

/// Global memory as it was at one checkpoint, wherever it has been written since.
#[derive(Default)]
pub struct UndoLog {
    /// By the identity of the region and by address. A replay allocates the same addresses again.
    pages: Mutex<FxHashMap<(usize, u64), Arc<SavedPage>>>,
    size: AtomicUsize,
}

impl UndoLog {
    #[inline]
    pub fn size_in_bytes(&self) -> usize {
        self.size.load(Relaxed)
    }

    /// The size that one log would have after absorbing all of these.
    pub fn merged_size<'a>(all: impl Iterator<Item = &'a Self>) -> usize {
        let mut sizes = FxHashMap::default();
        for undo in all {
            for (key, page) in undo.pages.lock().iter() {
                sizes.entry(*key).or_insert_with(|| page.size_in_bytes());
            }
        }
        sizes.values().sum()
    }

    /// The page at `start`, which comes from `make` the first time.
    fn page(
        &self,
        region: &Arc<Region>,
        start: u64,
        make: impl FnOnce() -> Arc<SavedPage>,
    ) -> Arc<SavedPage> {
        let add = || {
            let page = make();
            self.size.fetch_add(page.size_in_bytes(), Relaxed);
            page
        };
        self.pages
            .lock()
            .entry((Arc::as_ptr(region).addr(), start))
            .or_insert_with(add)
            .clone()
    }

    /// Takes over the log of the next interval, so that the checkpoint between them can be dropped.
    pub fn absorb(&self, later: &Self) {
        for (_, page) in later.pages.lock().drain() {
            let own = self.page(&page.region, page.start, || page.clone());
            for (own, other) in own.written.iter().zip(&page.written) {
                own.fetch_or(other.load(Relaxed), Relaxed);
            }
        }
    }

    /// Puts back what was overwritten in `data`, a copy of the region's bytes at `address`.
    pub fn restore_copy(&self, region: &Arc<Region>, address: u64, data: &mut [u8]) {
        let pages = self.pages.lock();
        let end = address + data.len() as u64;
        let first = address - (address - region.start) % PAGE_SIZE as u64;
        let keys = (first..end).step_by(PAGE_SIZE);
        for page in keys.filter_map(|start| pages.get(&(Arc::as_ptr(region).addr(), start))) {
            for offset in Bitmap(&page.written).runs(0..PAGE_SIZE, true).flatten() {
                let at = (page.start + offset as u64).wrapping_sub(address);
                if let Some(byte) = data.get_mut(at as usize) {
                    *byte = page.old.data.get(offset).copied().unwrap_or(0);
                }
            }
        }
    }

    /// Puts memory back. What that overwrites is saved to `writer`, so that it can be redone.
    pub fn restore(&self, mut writer: Option<&mut UndoWriter>) {
        for page in self.pages.lock().values() {
            page.restore(writer.as_deref_mut());
        }
    }
}

/// One host thread's handle on an [`UndoLog`]. It caches pages, so that it seldom takes the lock.
pub struct UndoWriter {
    pub undo: Arc<UndoLog>,
    recent: Vec<Option<Arc<SavedPage>>>,
}

impl UndoWriter {
    pub fn new(undo: Arc<UndoLog>) -> Self {
        Self {
            undo,
            recent: vec![None; CACHED_PAGES],
        }
    }

    /// Must be called before `bytes`, which start in `region`, are written.
    pub fn save(&mut self, region: &Arc<Region>, bytes: Range<u64>) {
        let mut at = bytes.start;
        let end = bytes.end.min(region.range().end);
        while at < end {
            let offset = (at - region.start) as usize % PAGE_SIZE;
            let start = at - offset as u64;
            let size = (PAGE_SIZE - offset).min((end - at) as usize);
            let recent = &mut self.recent[start as usize / PAGE_SIZE % CACHED_PAGES];
            recent.take_if(|page| page.start != start || !Arc::ptr_eq(&page.region, region));
            let page = recent.get_or_insert_with(|| {
                self.undo
                    .page(region, start, || SavedPage::copy(region, start).into())
            });
            Bitmap(&page.written).set(offset..offset + size, false);
            at += size as u64;
        }
    }
}
