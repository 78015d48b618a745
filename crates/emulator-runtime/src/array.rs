//! CUDA arrays, kept as packed rows in global memory, and the formats of their texels.

use crate::call::{Call, FromArguments};
use crate::error::{Error, Result, valid};
use crate::transfer::{BoxExtent, PitchedRows};
use emulator::{ChannelKind, Emulator};
use std::sync::Arc;

/// `cudaChannelFormatDesc`: the bits of four channels, and their kind.
pub type ChannelDescriptor = [u32; 5];

const KINDS: [ChannelKind; 3] = [
    ChannelKind::Signed,
    ChannelKind::Unsigned,
    ChannelKind::Float,
];

/// The values of `CUarray_format` that are not packed or compressed.
const DRIVER_FORMATS: [(u32, ChannelKind, u8); 8] = [
    (0x01, ChannelKind::Unsigned, 8),
    (0x02, ChannelKind::Unsigned, 16),
    (0x03, ChannelKind::Unsigned, 32),
    (0x08, ChannelKind::Signed, 8),
    (0x09, ChannelKind::Signed, 16),
    (0x0a, ChannelKind::Signed, 32),
    (0x10, ChannelKind::Float, 16),
    (0x20, ChannelKind::Float, 32),
];

/// What one texel holds.
#[derive(Debug, Clone, Copy)]
pub struct TexelFormat {
    pub(crate) kind: ChannelKind,
    pub(crate) bits: u8,
    pub(crate) channels: u8,
    /// Its `CUarray_format`.
    pub code: u32,
}

impl TexelFormat {
    /// For a `CUarray_format` and a number of channels.
    pub fn from_driver(code: u32, channels: u32) -> Result<Self> {
        let found = DRIVER_FORMATS
            .into_iter()
            .find(|format| format.0 == code && matches!(channels, 1 | 2 | 4));
        let (_, kind, bits) = found.ok_or(Error::InvalidChannelDescriptor)?;
        Ok(Self {
            kind,
            bits,
            channels: channels as u8,
            code,
        })
    }

    pub(crate) fn from_descriptor(descriptor: ChannelDescriptor) -> Result<Self> {
        let channels = descriptor[..4].iter().filter(|&&bits| bits != 0).count() as u32;
        let mut formats = DRIVER_FORMATS
            .into_iter()
            .filter_map(|format| Self::from_driver(format.0, channels).ok());
        formats
            .find(|format| format.descriptor() == descriptor)
            .ok_or(Error::InvalidChannelDescriptor)
    }

    pub(crate) fn descriptor(self) -> ChannelDescriptor {
        let mut descriptor = [
            0,
            0,
            0,
            0,
            KINDS.iter().take_while(|&&kind| kind != self.kind).count() as u32,
        ];
        descriptor[..self.channels.into()].fill(self.bits.into());
        descriptor
    }

    pub(crate) fn texel_size(self) -> u64 {
        u64::from(self.bits / 8 * self.channels)
    }
}

/// Where the packed rows of an array are.
#[derive(Clone, Copy)]
pub struct ArrayTexels {
    /// That of the first.
    pub address: u64,
    /// In texels, with 0 for a dimension that it lacks.
    pub extent: [u32; 3],
    /// That of each.
    pub format: TexelFormat,
}

impl ArrayTexels {
    /// In bytes.
    pub fn row_size(&self) -> u64 {
        u64::from(self.extent[0]) * self.format.texel_size()
    }
}

pub struct CudaArray {
    emulator: Emulator,
    pub address: u64,
    /// In texels, with 0 for a dimension that it lacks.
    pub extent: [u32; 3],
    pub format: TexelFormat,
    pub flags: u32,
}

impl CudaArray {
    pub const LAYERED: u32 = 1;
    pub const CUBEMAP: u32 = 4;
    const MAX_SIDE: u64 = 1 << 17;

    pub fn new(
        emulator: &Emulator,
        extent: BoxExtent,
        format: TexelFormat,
        flags: u32,
    ) -> Result<Self> {
        let [width, height, depth] = extent;
        valid(width > 0 && extent.iter().all(|&side| side <= Self::MAX_SIDE))?;
        valid(if flags & Self::LAYERED == 0 {
            height > 0 || depth == 0
        } else {
            depth > 0
        })?;
        let faces_fit = if flags & Self::LAYERED == 0 {
            depth == 6
        } else {
            depth.is_multiple_of(6)
        };
        valid(flags & Self::CUBEMAP == 0 || width == height && faces_fit)?;
        let size = width * height.max(1) * depth.max(1) * format.texel_size();
        let address = emulator.allocate(size).ok_or(Error::MemoryAllocation)?;
        Ok(Self {
            emulator: emulator.clone(),
            address,
            extent: extent.map(|side| side as u32),
            format,
            flags,
        })
    }

    pub fn texels(&self) -> ArrayTexels {
        ArrayTexels {
            address: self.address,
            extent: self.extent,
            format: self.format,
        }
    }

    pub fn row_size(&self) -> u64 {
        self.texels().row_size()
    }

    /// The rows of the box of `extent` at `origin`, both with their width in bytes.
    pub fn window(&self, origin: [u64; 3], extent: BoxExtent) -> Result<PitchedRows> {
        let whole = [
            self.row_size(),
            self.extent[1].max(1).into(),
            self.extent[2].max(1).into(),
        ];
        valid((0..3).all(|axis| origin[axis].saturating_add(extent[axis]) <= whole[axis]))?;
        PitchedRows {
            address: self.address,
            pitch: whole[0],
            height: whole[1],
        }
        .starting_at(origin)
    }

    /// The address of a byte in a row, from which a copy may run on into the next rows.
    pub fn address_of(&self, [x, y]: [u64; 2]) -> Result<u64> {
        Ok(self.window([x, y, 0], [0, 1, 1])?.address)
    }
}

impl Drop for CudaArray {
    fn drop(&mut self) {
        self.emulator.free(self.address);
    }
}

impl FromArguments for Arc<CudaArray> {
    fn take(call: &mut Call) -> Result<Self> {
        call.process.arrays.get(call.argument()?)
    }
}
