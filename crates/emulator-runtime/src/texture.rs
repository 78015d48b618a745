//! Reading the descriptions that textures and surfaces are made from.

use crate::api::attributes::{MAX_LINEAR_TEXELS, TEXTURE_ALIGNMENT, TEXTURE_PITCH_ALIGNMENT};
use crate::array::{ArrayTexels, TexelFormat};
use crate::error::{Error, Result, require, valid};
use crate::handles::Handle;
use emulator::{AddressMode, ChannelKind, Mipmaps, Texture};

pub const ARRAY: u32 = 0;
const MIPMAPPED_ARRAY: u32 = 1;
const LINEAR: u32 = 2;
const PITCHED: u32 = 3;

/// The part of a resource description that every version of both APIs has.
pub type Resource = [u64; 8];
/// The part of a texture description that every version of both APIs has.
pub type Sampler = [u32; 16];

/// Finds the arrays that descriptions name.
pub trait ArraySource {
    /// The array with this handle.
    fn array(&mut self, handle: Handle) -> Result<ArrayTexels>;

    /// The array of each level of a mipmapped array.
    fn levels(&mut self, handle: Handle) -> Result<Vec<Handle>>;
}

/// For the start of a `CUDA_RESOURCE_DESC` and of a `CUDA_TEXTURE_DESC`, which a surface lacks.
pub fn driver_texture(
    resource: &Resource,
    sampler: Option<&Sampler>,
    arrays: &mut dyn ArraySource,
) -> Result<Texture> {
    let is_runtime = false;
    Reader { is_runtime, arrays }.texture(resource, sampler)
}

/// Reads the descriptions of one API.
pub struct Reader<'a> {
    pub is_runtime: bool,
    pub arrays: &'a mut dyn ArraySource,
}

impl Reader<'_> {
    /// [`Error::NotSupported`] stands for sRGB conversion.
    pub fn texture(&mut self, resource: &Resource, sampler: Option<&Sampler>) -> Result<Texture> {
        let mut texture = self.layout(resource)?;
        if let Some(sampler) = sampler {
            self.set_sampling(&mut texture, sampler)?;
            if resource[0] as u32 == MIPMAPPED_ARRAY {
                texture.mipmaps = Some(self.mipmaps(resource[1], sampler)?);
            }
        }
        Ok(texture)
    }

    /// The texels of a resource, sampled in the plainest way.
    fn layout(&mut self, resource: &Resource) -> Result<Texture> {
        let words: [u32; 16] = bytemuck::cast(*resource);
        let is_runtime = self.is_runtime;
        let linear_format = || match words {
            [_, _, _, _, x, y, z, w, kind, ..] if is_runtime => {
                Ok((TexelFormat::from_descriptor([x, y, z, w, kind])?, 5))
            }
            [_, _, _, _, code, channels, ..] => {
                Ok::<_, Error>((TexelFormat::from_driver(code, channels)?, 3))
            }
        };
        let side = |texels: u64| {
            u32::try_from(texels)
                .ok()
                .filter(|texels| (1..=MAX_LINEAR_TEXELS).contains(texels))
        };
        let side = |texels| side(texels).ok_or(Error::InvalidValue);
        let (address, format, extent, row_pitch) = match words[0] {
            ARRAY | MIPMAPPED_ARRAY => {
                let handle = if words[0] == ARRAY {
                    resource[1]
                } else {
                    *self
                        .arrays
                        .levels(resource[1])?
                        .first()
                        .ok_or(Error::InvalidValue)?
                };
                let array = self.arrays.array(handle)?;
                (array.address, array.format, array.extent, array.row_size())
            }
            LINEAR => {
                let (format, size) =
                    linear_format().map(|(format, next)| (format, resource[next]))?;
                (
                    resource[1],
                    format,
                    [side(size / format.texel_size())?, 0, 0],
                    size,
                )
            }
            PITCHED => {
                let (format, next) = linear_format()?;
                let extent = [side(resource[next])?, side(resource[next + 1])?, 0];
                let pitch = resource[next + 2];
                valid(
                    pitch.is_multiple_of(TEXTURE_PITCH_ALIGNMENT.into())
                        && pitch >= resource[next] * format.texel_size(),
                )?;
                valid(pitch <= i32::MAX as u64)?;
                (resource[1], format, extent, pitch)
            }
            _ => return Err(Error::InvalidValue),
        };
        valid(address.is_multiple_of(TEXTURE_ALIGNMENT.into()))?;
        Ok(Texture {
            address,
            extent,
            row_pitch,
            channels: format.channels,
            channel_bits: format.bits,
            channel_kind: format.kind,
            is_linear_memory: words[0] == LINEAR,
            address_modes: [AddressMode::Clamp; 3],
            border: [0.0; 4],
            filters_linearly: false,
            has_normalized_coordinates: false,
            reads_normalized: false,
            mipmaps: None,
        })
    }

    fn set_sampling(&self, texture: &mut Texture, sampler: &Sampler) -> Result {
        const READ_AS_INTEGER: u32 = 1;
        const NORMALIZED_COORDINATES: u32 = 2;
        const SRGB: u32 = 0x10;
        let [_, _, _, filter, mode, ..] = *sampler;
        let is_float = texture.channel_kind == ChannelKind::Float;
        let can_normalize = !is_float && texture.channel_bits < 32;
        let (normalizes, has_normalized_coordinates, is_srgb, border) = if self.is_runtime {
            require(
                mode == 0 || can_normalize || (is_float && texture.channel_bits == 16),
                Error::InvalidNormSetting,
            )?;
            (mode != 0, sampler[10] != 0, sampler[5] != 0, 6)
        } else {
            (
                mode & READ_AS_INTEGER == 0,
                mode & NORMALIZED_COORDINATES != 0,
                mode & SRGB != 0,
                10,
            )
        };
        if is_srgb {
            return Err(Error::NotSupported);
        }
        texture.reads_normalized = normalizes && can_normalize;
        if texture.is_linear_memory {
            return Ok(());
        }
        valid(filter <= 1)?;
        require(
            filter == 0 || is_float || texture.reads_normalized,
            Error::InvalidFilterSetting,
        )?;
        texture.filters_linearly = filter == 1;
        texture.has_normalized_coordinates = has_normalized_coordinates;
        texture.border = std::array::from_fn(|channel| f32::from_bits(sampler[border + channel]));
        for (mode, number) in texture.address_modes.iter_mut().zip(sampler) {
            *mode = match number {
                0 if has_normalized_coordinates => AddressMode::Wrap,
                2 if has_normalized_coordinates => AddressMode::Mirror,
                0..=2 => AddressMode::Clamp,
                3 => AddressMode::Border,
                _ => return Err(Error::InvalidValue),
            };
        }
        Ok(())
    }

    fn mipmaps(&mut self, array: Handle, sampler: &Sampler) -> Result<Mipmaps> {
        let first = if self.is_runtime { 12 } else { 6 };
        let [bias, least_level, greatest_level] =
            [1, 2, 3].map(|field| f32::from_bits(sampler[first + field]));
        let handles = self.arrays.levels(array)?.into_iter();
        let level = |handle| self.arrays.array(handle).map(|it| (it.address, it.extent));
        let levels = handles.map(level).collect::<Result<_>>()?;
        Ok(Mipmaps {
            levels,
            blends: sampler[first] != 0,
            bias,
            least_level,
            greatest_level,
        })
    }
}
