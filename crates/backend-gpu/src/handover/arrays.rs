//! Textures and surfaces on a GPU. Their arrays have no addresses, so they are copied whole, and
//! lent at made-up ones.

use super::courier::{Courier, MAX_TRANSFER};
use cuda_api::Error as CudaError;
use emulator::{Change, Texture};
use emulator_runtime::{ArraySource, ArrayTexels, TexelFormat, driver_texture};
use parking_lot::Mutex;
use std::ops::Range;
use std::time::Duration;
use target::{Error, Result};

/// Each array has so many addresses.
const SPACING: u64 = 1 << 36;
/// From `CUmemorytype`.
const HOST: u64 = 1;
const ARRAY: u64 = 3;

struct ArrayCopy {
    handle: u64,
    texels: ArrayTexels,
    /// Packed rows.
    data: Vec<u8>,
    is_changed: bool,
}

/// The arrays that one launch has used.
#[derive(Default)]
pub struct Arrays(Mutex<Vec<ArrayCopy>>);

/// Reaches the arrays of a GPU.
#[derive(Clone, Copy)]
struct Access<'a> {
    courier: &'a Courier,
    stream: u64,
    patience: Option<Duration>,
}

impl Access<'_> {
    fn ask<const N: usize>(self, symbol: &str, rest: &[u64]) -> Result<Result<[u64; N]>> {
        self.courier.turn(self.patience)?.try_ask(symbol, rest)
    }

    fn fetch(self, handle: u64, address: u64) -> Result<ArrayCopy> {
        let [width, height, depth, format, _] =
            self.ask("cuArray3DGetDescriptor_v2", &[handle])??;
        let texels = ArrayTexels {
            address,
            extent: [width, height, depth].map(|side| side as u32),
            format: TexelFormat::from_driver(format as u32, (format >> 32) as u32)
                .map_err(|_| Error::Failed("The emulator lacks the format of an array.".into()))?,
        };
        let size = texels.row_size() * height.max(1) * depth.max(1);
        let mut array = ArrayCopy {
            handle,
            texels,
            data: vec![0; size as usize],
            is_changed: false,
        };
        self.copy(&mut array).map(|()| array)
    }

    /// To the GPU if the array has been changed, and otherwise from it.
    fn copy(self, array: &mut ArrayCopy) -> Result<()> {
        let (row_size, height) = (
            array.texels.row_size(),
            u64::from(array.texels.extent[1].max(1)),
        );
        let rows_at_once = MAX_TRANSFER as u64 / row_size;
        for (slice, z) in array.data.chunks_mut((row_size * height) as usize).zip(0..) {
            let parts = slice.chunks_mut((rows_at_once * row_size) as usize);
            for (part, y) in parts.zip((0..).step_by(rows_at_once as usize)) {
                let mut turn = self.courier.turn(self.patience)?;
                let (room, rows) = (turn.put(part), part.len() as u64 / row_size);
                // The two halves of a `CUDA_MEMCPY3D`.
                let ours = [0, 0, 0, 0, HOST, room, 0, 0, 0, row_size, rows];
                let theirs = [0, y, z, 0, ARRAY, 0, 0, array.handle, 0, 0, 0];
                let [from, to] = if array.is_changed {
                    [ours, theirs]
                } else {
                    [theirs, ours]
                };
                let copy = turn.put(bytemuck::cast_slice(
                    &[&from[..], &to, &[row_size, rows, 1]].concat(),
                ));
                turn.call("cuMemcpy3DAsync_v2", &[copy, self.stream])?;
                turn.call("cuStreamSynchronize", &[self.stream])?;
                turn.get(room, part);
            }
        }
        Ok(())
    }
}

/// Finds the arrays of one texture.
struct Finder<'a> {
    access: Access<'a>,
    arrays: &'a mut Vec<ArrayCopy>,
    failure: Option<Error>,
}

impl ArraySource for Finder<'_> {
    fn array(&mut self, handle: u64) -> Result<ArrayTexels, CudaError> {
        if let Some(known) = self.arrays.iter().find(|it| it.handle == handle) {
            return Ok(known.texels);
        }
        let address = Arrays::ZONE.start + self.arrays.len() as u64 * SPACING;
        let array = self.access.fetch(handle, address).map_err(|error| {
            self.failure = Some(error);
            CudaError::InvalidValue
        })?;
        let texels = array.texels;
        self.arrays.push(array);
        Ok(texels)
    }

    fn levels(&mut self, handle: u64) -> Result<Vec<u64>, CudaError> {
        let level = |index| {
            self.access
                .ask("cuMipmappedArrayGetLevel", &[handle, index])
        };
        let all: Result<_> = (0..)
            .map(level)
            .map_while(|it| it.map(Result::ok).transpose())
            .collect();
        let all: Vec<[u64; 1]> = all.map_err(|_| CudaError::InvalidValue)?;
        Ok(all.into_flattened())
    }
}

impl Arrays {
    /// No process has memory here.
    pub const ZONE: Range<u64> = 1 << 56..1 << 57;

    fn with_holder<T>(
        &self,
        address: u64,
        work: impl FnOnce(&mut ArrayCopy, usize) -> Option<T>,
    ) -> Option<T> {
        let offset = address.checked_sub(Self::ZONE.start)?;
        work(
            self.0.lock().get_mut((offset / SPACING) as usize)?,
            (offset % SPACING) as usize,
        )
    }

    pub fn holding(&self, address: u64) -> Option<Range<u64>> {
        self.with_holder(address, |array, offset| {
            let start = array.texels.address;
            (offset < array.data.len()).then_some(start..start + array.data.len() as u64)
        })
    }

    pub fn read(&self, address: u64, data: &mut [u8]) -> Result<()> {
        let read = self.with_holder(address, |array, offset| {
            (array.data.get(offset..offset + data.len())).map(|bytes| data.copy_from_slice(bytes))
        });
        read.ok_or(Error::Inaccessible(address))
    }

    /// False if the change is in no array.
    pub fn write(&self, change: &Change) -> bool {
        let written = self.with_holder(change.address, |array, offset| {
            array.is_changed = true;
            let bytes = array.data.get_mut(offset..offset + change.data.len())?;
            bytes.copy_from_slice(&change.data);
            Some(())
        });
        written.is_some()
    }

    pub fn write_back(&self, courier: &Courier, stream: u64) -> Result<()> {
        let access = Access {
            courier,
            stream,
            patience: None,
        };
        let mut arrays = self.0.lock();
        (arrays.iter_mut().filter(|it| it.is_changed)).try_for_each(|array| access.copy(array))
    }

    /// See [`emulator::Lender::texture`].
    pub fn texture(
        &self,
        courier: &Courier,
        stream: u64,
        handle: u64,
        patience: Option<Duration>,
    ) -> Result<Option<Texture>> {
        /// More than any of the descriptions has.
        type Description = [u64; 32];
        let access = Access {
            courier,
            stream,
            patience,
        };
        let describe = |symbol| access.ask(symbol, &[handle]).map(Result::<Description>::ok);
        let (resource, sampler) = match describe("cuTexObjectGetResourceDesc")? {
            Some(resource) => (Some(resource), describe("cuTexObjectGetTextureDesc")?),
            None => (describe("cuSurfObjectGetResourceDesc")?, None),
        };
        let Some(resource) = resource else {
            return Ok(None);
        };
        if sampler.is_some()
            && describe("cuTexObjectGetResourceViewDesc")?.is_some_and(|it| it != [0; 32])
        {
            return Err(Error::Failed("The emulator lacks resource views.".into()));
        }
        let mut finder = Finder {
            access,
            arrays: &mut self.0.lock(),
            failure: None,
        };
        let start = |description: Description| std::array::from_fn(|index| description[index]);
        let sampler = sampler.map(|it| bytemuck::cast::<[u64; 8], _>(start(it)));
        let texture = driver_texture(&start(resource), sampler.as_ref(), &mut finder);
        let lack =
            || Error::Failed("The emulator lacks the format or the sampling of a texture.".into());
        texture
            .map(Some)
            .map_err(|_| finder.failure.unwrap_or_else(lack))
    }
}
