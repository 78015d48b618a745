//! Texture and surface objects, and how they are sampled.

use crate::execute::Fault;
use crate::numbers::Format;
use smallvec::SmallVec;

/// The hardware interpolates with weights of this many steps.
const WEIGHT_STEPS: f64 = 256.0;

/// Texels in global memory, and how to sample them. A surface uses only the layout.
#[derive(Debug, Clone)]
pub struct Texture {
    pub address: u64,
    /// In texels. Height and depth are 0 where it has none; for a layered one, depth counts the layers.
    pub extent: [u32; 3],
    /// In bytes. Slices follow each other without a gap.
    pub row_pitch: u64,
    pub channels: u8,
    pub channel_bits: u8,
    pub channel_kind: ChannelKind,
    /// It was made from linear memory, so it is fetched by index, and reads as zero outside.
    pub is_linear_memory: bool,
    pub address_modes: [AddressMode; 3],
    pub border: [f32; 4],
    pub filters_linearly: bool,
    pub has_normalized_coordinates: bool,
    pub reads_normalized: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ChannelKind {
    Signed,
    Unsigned,
    Float,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AddressMode {
    Wrap,
    Clamp,
    Mirror,
    Border,
}

#[derive(Clone, Copy)]
pub enum Coordinate {
    Index(i32),
    Real(f32),
}

pub struct Position<T> {
    /// One for each axis.
    pub coordinates: SmallVec<[T; 3]>,
    pub layer: Option<u32>,
}

/// Fills a buffer from global memory.
type Read<'a> = &'a mut dyn FnMut(u64, &mut [u8]) -> Result<(), Fault>;

/// The bits of four channels, as `f32` or as integers.
type Channels = [u32; 4];

impl Texture {
    fn texel_size(&self) -> u64 {
        u64::from(self.channels) * u64::from(self.channel_bits / 8)
    }

    fn reads_floats(&self) -> bool {
        self.channel_kind == ChannelKind::Float || self.reads_normalized
    }

    fn length(&self, axis: usize) -> i64 {
        self.extent[axis].max(1).into()
    }

    fn address_of(&self, byte: u64, y: u64, z: u64) -> u64 {
        let row = z.wrapping_mul(self.length(1) as u64).wrapping_add(y);
        self.address.wrapping_add(row.wrapping_mul(self.row_pitch)).wrapping_add(byte)
    }

    /// The texel that stands for `index` along an axis. `None` for the border.
    fn resolve(&self, axis: usize, index: i64) -> Option<i64> {
        let length = self.length(axis);
        let inside = Some(index).filter(|index| (0..length).contains(index));
        match self.address_modes[axis] {
            _ if self.is_linear_memory => inside,
            AddressMode::Border => inside,
            AddressMode::Wrap if self.has_normalized_coordinates => Some(index.rem_euclid(length)),
            AddressMode::Mirror if self.has_normalized_coordinates => {
                let folded = index.rem_euclid(2 * length);
                Some(folded.min(2 * length - 1 - folded))
            }
            _ => Some(index.clamp(0, length - 1)),
        }
    }

    fn texel(&self, indices: &[i64], layer: Option<u32>, read: Read) -> Result<Channels, Fault> {
        let mut place = [0, 0, layer.map_or(0, |layer| i64::from(layer).min(self.length(2) - 1))];
        for (axis, &index) in indices.iter().enumerate() {
            match self.resolve(axis, index) {
                Some(index) => place[axis] = index,
                None if self.is_linear_memory => return Ok([0; 4]),
                None => {
                    return Ok(self
                        .border
                        .map(|border| if self.reads_floats() { border.to_bits() } else { border as i64 as u32 }));
                }
            }
        }
        let (mut bytes, size) = ([0; 16], self.texel_size().min(16) as usize);
        read(
            self.address_of(place[0] as u64 * self.texel_size(), place[1] as u64, place[2] as u64),
            &mut bytes[..size],
        )?;
        let bits = u32::from(self.channel_bits).clamp(8, 32);
        Ok(std::array::from_fn(|channel| {
            self.decode((u128::from_le_bytes(bytes) >> (channel as u32 * bits)) as u32, bits)
        }))
    }

    fn decode(&self, raw: u32, bits: u32) -> u32 {
        let (spare, largest) = (32 - bits, u32::MAX >> (32 - bits));
        let (unsigned, signed) = (raw & largest, (raw << spare) as i32 >> spare);
        match (self.channel_kind, self.reads_normalized) {
            (ChannelKind::Float, _) if bits == 16 => (Format::F16.decode(unsigned.into()) as f32).to_bits(),
            (ChannelKind::Unsigned, true) => (unsigned as f32 / largest as f32).to_bits(),
            (ChannelKind::Signed, true) => (signed as f32 / (largest >> 1) as f32).max(-1.0).to_bits(),
            (ChannelKind::Signed, false) => signed as u32,
            _ => unsigned,
        }
    }

    /// In texels, where a texel's centre is at one half.
    fn scaled(&self, axis: usize, coordinate: Coordinate) -> f64 {
        // Far enough out for every address mode, and near enough for sums not to overflow.
        const FAR: f64 = 1e15;
        match coordinate {
            Coordinate::Index(index) => f64::from(index) + 0.5,
            Coordinate::Real(real) if real.is_nan() => 0.0,
            Coordinate::Real(real) if self.has_normalized_coordinates => {
                (f64::from(real) * self.length(axis) as f64).clamp(-FAR, FAR)
            }
            Coordinate::Real(real) => f64::from(real).clamp(-FAR, FAR),
        }
    }

    /// For each axis, the lower of the two nearest texels and the weight of the upper.
    fn neighbours(&self, position: &Position<Coordinate>) -> SmallVec<[(i64, f64); 3]> {
        let along = |(axis, &coordinate)| {
            let fixed = ((self.scaled(axis, coordinate) - 0.5) * WEIGHT_STEPS + 0.5).floor() / WEIGHT_STEPS;
            (fixed.floor() as i64, fixed - fixed.floor())
        };
        position.coordinates.iter().enumerate().map(along).collect()
    }

    pub(crate) fn sample(&self, position: &Position<Coordinate>, read: Read) -> Result<Channels, Fault> {
        if !self.filters_linearly || self.is_linear_memory || !self.reads_floats() {
            let axes = position.coordinates.iter().enumerate();
            let indices: SmallVec<[i64; 3]> = axes.map(|(axis, &c)| self.scaled(axis, c).floor() as i64).collect();
            return self.texel(&indices, position.layer, read);
        }
        let (neighbours, mut sums) = (self.neighbours(position), [0.0; 4]);
        for corner in 0..1 << neighbours.len() {
            let sides = neighbours.iter().enumerate().map(|(axis, &(lower, weight))| match corner >> axis & 1 {
                0 => (lower, 1.0 - weight),
                _ => (lower + 1, weight),
            });
            let weight: f64 = sides.clone().map(|(_, weight)| weight).product();
            if weight != 0.0 {
                let indices: SmallVec<[i64; 3]> = sides.map(|(index, _)| index).collect();
                let texel = self.texel(&indices, position.layer, read)?;
                sums.iter_mut().zip(texel).for_each(|(sum, bits)| *sum += weight * f64::from(f32::from_bits(bits)));
            }
        }
        Ok(sums.map(|sum| (sum as f32).to_bits()))
    }

    /// One channel of the four texels that filtering would use, anticlockwise from the lower left.
    pub(crate) fn gather(
        &self,
        position: &Position<Coordinate>,
        channel: usize,
        read: Read,
    ) -> Result<Channels, Fault> {
        let neighbours = self.neighbours(position);
        let [x, y] = [0, 1].map(|axis| neighbours.get(axis).map_or(0, |&(lower, _)| lower));
        let mut gathered = [0; 4];
        for (bits, indices) in gathered.iter_mut().zip([[x, y + 1], [x + 1, y + 1], [x + 1, y], [x, y]]) {
            *bits = self.texel(&indices, position.layer, read)?[channel];
        }
        Ok(gathered)
    }

    /// Where `size` bytes of a surface are. `None` outside it, unless it `clamps`.
    pub(crate) fn surface_address(&self, position: &Position<u32>, size: u64, clamps: bool) -> Option<u64> {
        let mut place = [0, 0, position.layer.unwrap_or(0)];
        place[..position.coordinates.len()].copy_from_slice(&position.coordinates);
        let last_byte = (self.length(0) as u64 * self.texel_size() / size).checked_sub(1)? * size;
        let lasts = [last_byte as i64, self.length(1) - 1, self.length(2) - 1];
        let [x, y, z] = std::array::from_fn(|axis| {
            let (wanted, last) = (i64::from(place[axis] as i32), lasts[axis]);
            Some(wanted.clamp(0, last)).filter(|&nearest| clamps || nearest == wanted).map(|nearest| nearest as u64)
        });
        Some(self.address_of(x?, y?, z?))
    }
}
