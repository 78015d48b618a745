//! Addresses, and bytes that may be partly unknown.

use crate::Result;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// An address space: the host's, or one of PTX's state spaces.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Space {
    /// The virtual memory of the host process.
    Host,
    /// What a plain device pointer holds: global memory, with windows onto the spaces below.
    Generic,
    /// Device memory, which all threads share.
    Global,
    /// `__shared__` memory, of which each block has its own.
    Shared,
    /// A thread's stack.
    Local,
    /// `__constant__` memory.
    Constant,
    /// A kernel's parameters.
    Parameter,
}

impl Space {
    /// Whether the space's offsets differ from the generic addresses of the same bytes.
    pub const fn is_window(self) -> bool {
        !matches!(self, Self::Host | Self::Generic | Self::Global)
    }
}

/// A byte in some address space. In shared, local and parameter memory it takes a thread to say
/// which.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Address {
    /// The space that `offset` counts in.
    pub space: Space,
    /// In bytes from the start of the space.
    pub offset: u64,
}

impl Address {
    /// An address in `space`, which is not checked to exist.
    pub const fn new(space: Space, offset: u64) -> Self {
        Self { space, offset }
    }

    /// The address `bytes` further on in the same space. It wraps around, like a pointer.
    pub const fn plus(self, bytes: i64) -> Self {
        Self::new(self.space, self.offset.wrapping_add_signed(bytes))
    }
}

/// Why a value cannot be shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Missing {
    /// The compiler keeps the value nowhere at this point.
    OptimizedOut,
    /// Nothing has written it, which only the emulator can know.
    NotYetAssigned,
    /// The core file was written without this memory or register.
    NotInCore,
    /// It is a pointer that the compiler has removed, though what it points to may be known.
    SyntheticPointer,
}

impl std::fmt::Display for Missing {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::OptimizedOut => "<optimized out>",
            Self::NotYetAssigned => "<not yet assigned>",
            Self::NotInCore => "<not in core file>",
            Self::SyntheticPointer => "<synthetic pointer>",
        })
    }
}

/// Bytes read from the program. Those in `gaps` mean nothing and must never be shown.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct Bytes {
    /// All the bytes, with arbitrary ones in the gaps.
    pub data: Vec<u8>,
    /// Ranges of `data` that are unknown, and why. They are in order and do not overlap.
    pub gaps: Vec<(Range<usize>, Missing)>,
}

impl Bytes {
    /// Bytes without a gap.
    pub fn known(data: impl Into<Vec<u8>>) -> Self {
        Self {
            data: data.into(),
            gaps: Vec::new(),
        }
    }

    /// `size` bytes that are all one gap.
    pub fn missing(size: usize, why: Missing) -> Self {
        Self {
            data: vec![0; size],
            gaps: vec![(0..size, why)],
        }
    }

    /// Why the first unknown byte in `range` is unknown, if there is one.
    pub fn gap_in(&self, range: Range<usize>) -> Option<Missing> {
        let first = self.gaps.partition_point(|(gap, _)| gap.end <= range.start);
        let (gap, why) = self.gaps.get(first)?;
        (gap.start < range.end).then_some(*why)
    }

    /// The bytes in `range`, with their gaps. Those past the end count as optimized out.
    pub fn slice(&self, range: Range<usize>) -> Self {
        let end = range.end.min(self.data.len());
        let start = range.start.min(end);
        let first = self.gaps.partition_point(|(gap, _)| gap.end <= start);
        let gaps = self.gaps[first..]
            .iter()
            .take_while(|(gap, _)| gap.start < end)
            .map(|(gap, why)| (gap.start.max(start) - start..gap.end.min(end) - start, *why));
        let mut part = Self {
            data: self.data[start..end].to_vec(),
            gaps: gaps.collect(),
        };
        if part.data.len() < range.len() {
            part.append(Self::missing(
                range.len() - part.data.len(),
                Missing::OptimizedOut,
            ));
        }
        part
    }

    /// Adds `other` at the end, with its gaps.
    pub fn append(&mut self, mut other: Self) {
        let base = self.data.len();
        self.gaps.extend(
            other
                .gaps
                .into_iter()
                .map(|(gap, why)| (base + gap.start..base + gap.end, why)),
        );
        self.data.append(&mut other.data);
    }

    /// Up to the first eight bytes as a little-endian number, or why one of them is unknown.
    pub fn to_u64(&self) -> Result<u64, Missing> {
        let size = self.data.len().min(8);
        let mut word = [0; 8];
        word[..size].copy_from_slice(&self.data[..size]);
        self.gap_in(0..size)
            .map_or(Ok(u64::from_le_bytes(word)), Err)
    }
}

/// The memory of a host process.
pub trait Memory {
    /// Fills all of `buffer` or fails.
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()>;

    /// Writes all of `data` or fails.
    fn write(&self, address: u64, data: &[u8]) -> Result<()>;

    /// Reads a little-endian word, at any alignment.
    fn read_u64(&self, address: u64) -> Result<u64> {
        let mut word = [0; 8];
        self.read(address, &mut word)?;
        Ok(u64::from_le_bytes(word))
    }

    /// The bytes up to a NUL, but no more than `limit`.
    fn read_c_string(&self, address: u64, limit: usize) -> Result<Vec<u8>> {
        const PAGE: u64 = 4096;
        let mut text = Vec::new();
        while text.len() < limit {
            let start = text.len();
            let at = address.wrapping_add(start as u64);
            // The page after the NUL may be unmapped.
            text.resize(limit.min(start + (PAGE - at % PAGE) as usize), 0);
            self.read(at, &mut text[start..])?;
            if let Some(length) = text[start..].iter().position(|&byte| byte == 0) {
                text.truncate(start + length);
                break;
            }
        }
        Ok(text)
    }
}
