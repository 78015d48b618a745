//! A GPU's memory, as one emulated launch borrows it and gives it back.

use super::arrays::Arrays;
use super::courier::{Courier, MAX_TRANSFER, Turn};
use emulator::{Change, Lender, Texture};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use target::{Pid, Result};

/// The debugger may be waiting for a read. A driver that takes longer is taken to be held up by a
/// thread that is stopped.
const PATIENCE: Option<Duration> = Some(Duration::from_secs(10));
/// More runs than this in one change are not copied one by one.
const MAX_RUNS: usize = 8;
/// From `CUpointer_attribute`: the memory's type, its range's start and size, and its mapping's.
const ATTRIBUTES: [u32; 5] = [2, 11, 12, 19, 18];

/// The memory of the courier's current context.
pub struct GpuMemory {
    courier: Arc<Courier>,
    /// One of our own, which waits for no other.
    stream: u64,
    arrays: Arrays,
    extents: Vec<Range<u64>>,
    pub bytes_read: AtomicU64,
}

/// What the driver says of an address.
struct Pointee {
    /// The allocation. For virtual memory, it is all that has been reserved.
    range: Range<u64>,
    /// The pages that were mapped together.
    mapping: Range<u64>,
}

fn pointee(turn: &mut Turn, address: u64) -> Result<Option<Pointee>> {
    let mut values = [0u64; ATTRIBUTES.len()];
    let first = turn.put(bytemuck::cast_slice(&values));
    let places = Vec::from_iter((first..).step_by(size_of::<u64>()).take(values.len()));
    let [keys, places] = [
        bytemuck::cast_slice(&ATTRIBUTES),
        bytemuck::cast_slice(&places),
    ]
    .map(|it| turn.put(it));
    turn.call(
        "cuPointerGetAttributes",
        &[values.len() as u64, keys, places, address],
    )?;
    turn.get(first, bytemuck::cast_slice_mut(&mut values));
    let [kind, start, size, mapped, mapped_size] = values;
    Ok((kind != 0).then_some(Pointee {
        range: start..start + size,
        mapping: mapped..mapped + mapped_size,
    }))
}

impl GpuMemory {
    pub fn new(courier: Arc<Courier>, stream: u64) -> Self {
        Self {
            courier,
            stream,
            arrays: Arrays::default(),
            extents: emulator::any_gpus_extents(),
            bytes_read: 0.into(),
        }
    }

    /// Spares the driver the questions about numbers that are no address, in a search for pointers.
    /// The driver reserves the addresses of a GPU's memory in the process too.
    pub fn within_mappings_of(mut self, pid: Pid) -> Self {
        let mapped = procfs::regions(pid).into_iter().map(|it| it.range);
        let mapped = mapped.filter(|it| it.end <= Arrays::ZONE.start);
        self.extents = mapped.chain([Arrays::ZONE]).collect();
        self
    }

    fn copy(&self, turn: &mut Turn, to: u64, from: u64, size: usize) -> Result<()> {
        turn.call("cuMemcpyAsync", &[to, from, size as u64, self.stream])
    }

    fn fetch(&self, address: u64, data: &mut [u8], patience: Option<Duration>) -> Result<()> {
        self.bytes_read.fetch_add(data.len() as u64, Relaxed);
        for (part, from) in data
            .chunks_mut(MAX_TRANSFER)
            .zip((address..).step_by(MAX_TRANSFER))
        {
            let mut turn = self.courier.turn(patience)?;
            let room = turn.reserve(part.len());
            self.copy(&mut turn, room, from, part.len())?;
            turn.call("cuStreamSynchronize", &[self.stream])?;
            turn.get(room, part);
        }
        Ok(())
    }

    /// Writes back what a launch has written, and nothing else.
    pub fn apply(&self, changes: Vec<Change>) -> Result<()> {
        for mut change in changes {
            if self.arrays.write(&change) {
                continue;
            }
            // Another stream may have written the gaps since they were read.
            if change.written.len() > MAX_RUNS {
                let mut now = vec![0; change.data.len()];
                self.fetch(change.address, &mut now, None)?;
                for run in change.written.drain(..) {
                    now[run.clone()].copy_from_slice(&change.data[run]);
                }
                change.written.push(0..now.len());
                change.data = now;
            }
            let mut turn = self.courier.turn(None)?;
            let source = turn.put(&change.data);
            for run in change.written {
                let offset = run.start as u64;
                self.copy(
                    &mut turn,
                    change.address + offset,
                    source + offset,
                    run.len(),
                )?;
            }
            turn.call("cuStreamSynchronize", &[self.stream])?;
        }
        self.arrays.write_back(&self.courier, self.stream)
    }
}

impl Lender for GpuMemory {
    fn allocation_at(&self, address: u64) -> Result<Option<Range<u64>>> {
        if Arrays::ZONE.contains(&address) {
            return Ok(self.arrays.holding(address));
        }
        let ask = |address| pointee(&mut self.courier.turn(PATIENCE)?, address);
        let Some(Pointee { range, mut mapping }) = ask(address)? else {
            return Ok(None);
        };
        // A tensor in an expandable segment may span several mappings.
        let is_beyond = |edge: u64| move |next: &Pointee| next.mapping.contains(&edge);
        while mapping.start > range.start
            && let Some(below) = ask(mapping.start - 1)?.filter(is_beyond(mapping.start - 1))
        {
            mapping.start = below.mapping.start;
        }
        while mapping.end < range.end
            && let Some(above) = ask(mapping.end)?.filter(is_beyond(mapping.end))
        {
            mapping.end = above.mapping.end;
        }
        Ok(Some(
            range.start.max(mapping.start)..range.end.min(mapping.end),
        ))
    }

    fn read(&self, address: u64, data: &mut [u8]) -> Result<()> {
        match Arrays::ZONE.contains(&address) {
            true => self.arrays.read(address, data),
            false => self.fetch(address, data, PATIENCE),
        }
    }

    fn extents(&self) -> Vec<Range<u64>> {
        self.extents.clone()
    }

    fn texture(&self, handle: u64) -> Result<Option<Texture>> {
        self.arrays
            .texture(&self.courier, self.stream, handle, PATIENCE)
    }
}
