//! A range of addresses with memory behind it: an allocation, a variable, or a block's shared
//! memory.

use super::borrowed::BorrowedMemory;
use super::{Buffer, MappedBuffer, RemoteMemory};
use std::ops::Range;
use target::{Bytes, Missing, Result};

/// What a region is for, which decides where it goes and what a fault calls it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum RegionKind {
    Allocation,
    /// From `malloc` in a kernel.
    Heap,
    /// A module's variable, with its symbol.
    Variable(String),
    /// Managed memory, or host memory that is mapped for the device.
    HostMemory,
    SharedMemory,
    Parameters,
}

/// Where a region's bytes are.
pub enum Backing {
    Buffer(Buffer),
    Remote(RemoteMemory),
    Borrowed(BorrowedMemory),
}

/// Consecutive addresses in one state space. Its methods take addresses that it holds, and fail
/// only for remote memory that the program has unmapped, and for a lender that fails.
pub struct Region {
    pub start: u64,
    pub size: u64,
    pub kind: RegionKind,
    pub backing: Backing,
}

impl Region {
    pub fn new(start: u64, buffer: Buffer, kind: RegionKind) -> Self {
        Self {
            start,
            size: buffer.size() as u64,
            kind,
            backing: Backing::Buffer(buffer),
        }
    }

    pub fn range(&self) -> Range<u64> {
        self.start..self.start + self.size
    }

    /// Whether all of `size` bytes at `address` are in the region.
    #[inline(always)]
    pub fn holds(&self, address: u64, size: u64) -> bool {
        let offset = address.wrapping_sub(self.start);
        offset < self.size && size <= self.size - offset
    }

    #[inline(always)]
    pub fn buffer(&self) -> Option<&Buffer> {
        match &self.backing {
            Backing::Buffer(buffer) => Some(buffer),
            Backing::Remote(_) | Backing::Borrowed(_) => None,
        }
    }

    /// The buffer for a fast access at `address`, which need not be in the region. Its base is in
    /// the region's own space.
    #[inline(always)]
    pub fn mapped_at(&self, address: u64) -> Option<MappedBuffer<'_>> {
        match &self.backing {
            Backing::Buffer(buffer) => Some(MappedBuffer {
                buffer,
                base: self.start,
            }),
            Backing::Borrowed(memory) => memory.mapped_at(address),
            Backing::Remote(_) => None,
        }
    }

    pub(super) fn offset(&self, address: u64) -> usize {
        (address - self.start) as usize
    }

    pub fn read(&self, address: u64, data: &mut [u8]) -> Result<()> {
        match &self.backing {
            Backing::Buffer(buffer) => buffer.read(self.offset(address), data),
            Backing::Remote(memory) => memory.read(address, data)?,
            Backing::Borrowed(memory) => memory.read(address, data)?,
        }
        Ok(())
    }

    pub fn write(&self, address: u64, data: &[u8]) -> Result<()> {
        match &self.backing {
            Backing::Buffer(buffer) => buffer.write(self.offset(address), data),
            Backing::Remote(memory) => memory.write(address, data)?,
            Backing::Borrowed(memory) => memory.write(address, data)?,
        }
        Ok(())
    }

    /// Atomically replaces a value, and returns the old one.
    pub fn update(&self, address: u64, size: usize, change: &dyn Fn(u128) -> u128) -> Result<u128> {
        match &self.backing {
            Backing::Buffer(buffer) => Ok(buffer.update(self.offset(address), size, change)),
            Backing::Remote(memory) => memory.update(address, size, change),
            Backing::Borrowed(memory) => memory.update(address, size, change),
        }
    }

    /// Reads for the debugger, with a gap wherever bytes were never written.
    pub fn inspect(&self, address: u64, size: usize) -> Result<Bytes> {
        let mut data = vec![0; size];
        self.read(address, &mut data)?;
        let start = self.offset(address);
        let gaps = self
            .buffer()
            .into_iter()
            .flat_map(|buffer| buffer.unassigned(start..start + size));
        Ok(Bytes {
            data,
            gaps: gaps
                .map(|gap| (gap.start - start..gap.end - start, Missing::NotYetAssigned))
                .collect(),
        })
    }

    pub fn is_all_assigned(&self) -> bool {
        self.buffer().is_none_or(Buffer::is_all_assigned)
    }

    #[inline]
    pub fn is_assigned(&self, address: u64, size: usize) -> bool {
        self.buffer()
            .is_none_or(|buffer| buffer.is_assigned(self.offset(address), size))
    }

    /// The address of the first byte from `address` on that is not assigned.
    #[inline]
    pub fn assigned_until(&self, address: u64) -> u64 {
        let offset = self.offset(address.max(self.start));
        self.start
            + self
                .buffer()
                .map_or(self.size, |buffer| buffer.assigned_until(offset) as u64)
    }

    /// Makes bytes count as written.
    pub fn assign(&self, address: u64, size: usize) {
        if let Some(buffer) = self.buffer() {
            buffer.mark(self.offset(address), size);
        }
    }

    /// Makes bytes count as never written.
    pub fn unassign(&self, address: u64, size: usize) {
        if let Some(buffer) = self.buffer() {
            buffer.unassign(self.offset(address), size);
        }
    }

    /// Puts back what [`Region::inspect`] gave, unless the program has unmapped the memory.
    pub fn restore(&self, address: u64, old: &Bytes) {
        if self.write(address, &old.data).is_ok() {
            for (gap, _) in &old.gaps {
                self.unassign(address + gap.start as u64, gap.len());
            }
        }
    }

    /// See [`RegionKind::describe_miss`].
    pub fn describe_miss(&self, address: u64) -> String {
        self.kind.describe_miss(self.range(), address)
    }
}

impl RegionKind {
    /// Says where an access at `address` lies that misses `bytes` of this kind: "12 bytes after the
    /// 256-byte allocation at 0x…".
    pub fn describe_miss(&self, bytes: Range<u64>, address: u64) -> String {
        let (start, size) = (bytes.start, bytes.end - bytes.start);
        let what = match self {
            RegionKind::Allocation => format!("the {size}-byte allocation at {start:#x}"),
            RegionKind::Heap => format!("the {size}-byte heap allocation at {start:#x}"),
            RegionKind::Variable(name) => format!("the {size}-byte variable {name}"),
            RegionKind::HostMemory => {
                format!("the {size} bytes of host or managed memory at {start:#x}")
            }
            RegionKind::SharedMemory => format!("the block's {size} bytes of shared memory"),
            RegionKind::Parameters => format!("the kernel's {size} bytes of parameters"),
        };
        if address < start {
            format!("{} bytes before {what}", start - address)
        } else if address - start < size {
            format!("across the end of {what}")
        } else {
            format!("{} bytes after {what}", address - start - size)
        }
    }
}
