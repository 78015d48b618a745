//! Keeps what a launch overwrites in global memory, a page at a time, so that it can be put back.

use super::Region;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use target::Bytes;

const PAGE_SIZE: u64 = 4096;
const REMEMBERED_PAGES: usize = 64;

struct Page {
    region: Arc<Region>,
    start: u64,
    old: Bytes,
    /// A bit for each byte that the launch wrote. The host may have written the others, which must stay as they are.
    written: [AtomicU64; PAGE_SIZE as usize / 64],
}

impl Page {
    fn mark(&self, bytes: Range<u64>) {
        let (mut at, end) = (bytes.start - self.start, bytes.end - self.start);
        while at < end {
            let count = (end - at).min(64 - at % 64);
            let (word, bits) = (&self.written[at as usize / 64], u64::MAX >> (64 - count) << (at % 64));
            if word.load(Relaxed) & bits != bits {
                word.fetch_or(bits, Relaxed);
            }
            at += count;
        }
    }

    /// Offsets in the page.
    fn written_runs(&self) -> Vec<Range<usize>> {
        let mut runs: Vec<Range<usize>> = Vec::new();
        for (index, word) in self.written.iter().enumerate() {
            let mut bits = word.load(Relaxed);
            while bits != 0 {
                let first = bits.trailing_zeros();
                let end = first + (bits >> first).trailing_ones();
                bits &= u64::MAX.checked_shl(end).unwrap_or(0);
                let run = index * 64 + first as usize..index * 64 + end as usize;
                match runs.last_mut() {
                    Some(last) if last.end == run.start => last.end = run.end,
                    _ => runs.push(run),
                }
            }
        }
        runs
    }
}

/// Global memory as it was at one moment, wherever it has been written since.
#[derive(Default)]
pub struct Undo {
    /// By the identity of the region, since addresses are used again after a journey back, and by address.
    pages: Mutex<FxHashMap<(usize, u64), Arc<Page>>>,
}

impl Undo {
    pub fn size_in_bytes(&self) -> usize {
        self.pages.lock().len() * (PAGE_SIZE as usize + size_of::<Page>())
    }

    /// Takes over what the next stretch of time has kept.
    pub fn absorb(&self, later: &Self) {
        let mut pages = self.pages.lock();
        for (key, page) in later.pages.lock().drain() {
            let own = pages.entry(key).or_insert_with(|| page.clone());
            for (own, other) in own.written.iter().zip(&page.written) {
                own.fetch_or(other.load(Relaxed), Relaxed);
            }
        }
    }

    /// Puts memory back. `keeper` keeps what is there now.
    pub fn restore(&self, mut keeper: Option<&mut Keeper>) {
        for page in self.pages.lock().values() {
            for run in page.written_runs() {
                let start = page.start + run.start as u64;
                keeper.iter_mut().for_each(|keeper| keeper.keep(&page.region, start..start + run.len() as u64));
                page.region.restore(start, &page.old.slice(run));
            }
        }
    }
}

/// One host thread's way into an [`Undo`], which takes its lock only for a page that it has not seen lately.
pub struct Keeper {
    pub undo: Arc<Undo>,
    recent: Vec<Option<Arc<Page>>>,
}

impl Keeper {
    pub fn new(undo: Arc<Undo>) -> Self {
        Self { undo, recent: vec![None; REMEMBERED_PAGES] }
    }

    /// Called before `bytes`, which start in `region`, are written.
    pub fn keep(&mut self, region: &Arc<Region>, bytes: Range<u64>) {
        let (mut at, end) = (bytes.start, bytes.end.min(region.range().end));
        while at < end {
            let start = at - (at - region.start) % PAGE_SIZE;
            let recent = &mut self.recent[(start / PAGE_SIZE) as usize % REMEMBERED_PAGES];
            recent.take_if(|page| page.start != start || !Arc::ptr_eq(&page.region, region));
            let copy = || {
                let size = PAGE_SIZE.min(region.range().end - start) as usize;
                let old = region.inspect(start, size).unwrap_or_else(|_| Bytes::known(vec![0; size]));
                Arc::new(Page { region: region.clone(), start, old, written: std::array::from_fn(|_| 0.into()) })
            };
            let key = (Arc::as_ptr(region).addr(), start);
            let page = recent.get_or_insert_with(|| self.undo.pages.lock().entry(key).or_insert_with(copy).clone());
            let next = end.min(start + PAGE_SIZE);
            page.mark(at..next);
            at = next;
        }
    }
}
