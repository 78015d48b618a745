//! The packed structures that the driver fills in.

use super::ApiStatus;
use sass::exception::RawException;
use target::{Dim3, GridId, LaneMask, LaunchId, Tid, WARP_SIZE, WarpId, lanes_of};

/// Takes little-endian fields off the front of a packed structure.
pub struct FieldReader<'a>(pub &'a [u8]);

impl<'a> FieldReader<'a> {
    fn take(&mut self, size: usize) -> Result<FieldReader<'a>, ApiStatus> {
        self.0
            .split_off(..size)
            .map(FieldReader)
            .ok_or(ApiStatus::MALFORMED)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], ApiStatus> {
        self.take(N)?.0.try_into().map_err(|_| ApiStatus::MALFORMED)
    }

    pub fn u32(&mut self) -> Result<u32, ApiStatus> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Result<u64, ApiStatus> {
        self.array().map(u64::from_le_bytes)
    }

    fn dim3(&mut self) -> Result<Dim3, ApiStatus> {
        Ok(Dim3::new(self.u32()?, self.u32()?, self.u32()?))
    }

    fn skip(&mut self, size: usize) -> Result<&mut Self, ApiStatus> {
        self.take(size)?;
        Ok(self)
    }

    pub fn has_bit(&self, bit: u32) -> bool {
        self.0
            .get(bit as usize / 8)
            .is_some_and(|byte| byte >> (bit % 8) & 1 != 0)
    }
}

/// The driver's handle on a loaded ELF image.
#[derive(Debug, Clone, Copy)]
pub struct ElfImage {
    pub device: u32,
    pub module: u64,
    pub size: u64,
    pub handle: u64,
}

#[derive(Debug, Clone, Copy)]
pub enum DriverEvent {
    ImageLoaded {
        image: ElfImage,
        is_system: bool,
    },
    ImageUnloaded(ElfImage),
    FunctionsLoaded {
        device: u32,
        module: u64,
    },
    Launch {
        launch: LaunchId,
        tid: Tid,
        info: GridInfo,
    },
    ContextCreated {
        device: u32,
    },
    Suspended {
        has_fault: bool,
    },
    AttachComplete,
    DetachComplete,
    InternalError(ApiStatus),
    Other,
}

impl DriverEvent {
    /// The room to give the driver for an event, which is well above the largest.
    pub const SIZE: usize = 256;

    pub fn parse(mut fields: FieldReader) -> Result<Option<Self>, ApiStatus> {
        Ok(Some(match fields.u32()? {
            0 => return Ok(None),
            kind @ (0x1 | 0xc) => {
                let device = fields.u32()?;
                let module = fields.skip(8)?.u64()?;
                let image = ElfImage {
                    device,
                    module,
                    size: fields.u64()?,
                    handle: fields.u64()?,
                };
                let is_system = fields.u32()? & 1 != 0;
                if kind == 0x1 {
                    Self::ImageLoaded { image, is_system }
                } else {
                    Self::ImageUnloaded(image)
                }
            }
            0x2 => {
                let device = fields.u32()?;
                let tid = fields.u32()? as Tid;
                Self::Launch {
                    launch: LaunchId {
                        device,
                        grid: fields.u64()?,
                    },
                    tid,
                    info: GridInfo::parse_tail(fields)?,
                }
            }
            0x4 => Self::InternalError(ApiStatus(fields.u32()?)),
            0x7 => Self::ContextCreated {
                device: fields.u32()?,
            },
            0xa => Self::AttachComplete,
            0xb => Self::DetachComplete,
            0xd => Self::FunctionsLoaded {
                device: fields.u32()?,
                module: fields.skip(12)?.u64()?,
            },
            0xe => Self::Suspended {
                has_fault: fields.skip(8)?.u64()? != 0,
            },
            _ => Self::Other,
        }))
    }
}

#[derive(Debug, Clone, Copy)]
pub struct GridInfo {
    pub entry: u64,
    pub grid_dim: Dim3,
    pub block_dim: Dim3,
    /// One of the driver's own kernels, such as that of a memset.
    pub is_system: bool,
    /// The grid whose kernel launched this one, or 0.
    pub parent: GridId,
}

impl GridInfo {
    pub const SIZE: usize = 88;

    pub fn parse(mut fields: FieldReader) -> Result<Self, ApiStatus> {
        fields.skip(16)?;
        Self::parse_tail(fields)
    }

    /// Reads the fields that a launch event shares with `CUDBGGridInfo`, from the handles of
    /// context, module and function on.
    fn parse_tail(mut fields: FieldReader) -> Result<Self, ApiStatus> {
        let entry = fields.skip(24)?.u64()?;
        Ok(Self {
            entry,
            grid_dim: fields.dim3()?,
            block_dim: fields.dim3()?,
            is_system: fields.u32()? == 1,
            parent: fields.u64()?,
        })
    }
}

#[derive(Debug, Clone)]
pub struct WarpState {
    pub id: WarpId,
    pub grid: GridId,
    pub block: Dim3,
    /// The coordinates of one of its threads, with its lane.
    pub thread: (u8, Dim3),
    pub live_lanes: LaneMask,
    pub active_lanes: LaneMask,
    pub pcs: [u64; WARP_SIZE],
    /// It has stopped at a breakpoint or a trap instruction. Only the bulk state says this.
    pub is_broken: bool,
    pub fault: Option<RawException>,
}

impl WarpState {
    pub const SIZE: usize = 40 + 24 * WARP_SIZE;

    pub fn parse(id: WarpId, mut fields: FieldReader) -> Result<Self, ApiStatus> {
        let grid = fields.u64()?;
        let error_pc = fields.u64()?;
        let block = fields.dim3()?;
        let live_lanes = fields.u32()?;
        let active_lanes = fields.u32()?;
        let has_error_pc = fields.u32()? != 0;
        let mut warp = Self {
            id,
            grid,
            block,
            thread: Default::default(),
            live_lanes,
            active_lanes,
            pcs: [0; WARP_SIZE],
            is_broken: false,
            fault: None,
        };
        for lane in 0..WARP_SIZE as u8 {
            let pc = fields.u64()?;
            let thread = fields.dim3()?;
            let code = fields.u32()?;
            if live_lanes >> lane & 1 != 0 {
                warp.pcs[usize::from(lane)] = pc;
                warp.thread = (lane, thread);
                warp.fault =
                    RawException::new(code, has_error_pc.then_some(error_pc)).or(warp.fault);
            }
        }
        Ok(warp)
    }

    pub fn launch(&self) -> LaunchId {
        LaunchId {
            device: self.id.device,
            grid: self.grid,
        }
    }

    /// Where the lanes that run next are.
    pub fn active_pc(&self) -> Option<u64> {
        lanes_of(self.active_lanes & self.live_lanes)
            .next()
            .map(|lane| self.pcs[usize::from(lane)])
    }
}

/// One level of the bulk state: a fixed part, then the attributes that a mask in it names.
struct Level {
    size: usize,
    attribute_sizes: Vec<usize>,
}

impl Level {
    fn parse(fields: &mut FieldReader) -> Result<Self, ApiStatus> {
        let size = fields.u32()? as usize;
        Ok(Self {
            size,
            attribute_sizes: (0..32)
                .map(|_| Ok(fields.u32()? as usize))
                .collect::<Result<_, _>>()?,
        })
    }

    /// Takes all the attributes that `mask` names off `rest`, and returns the first `N`.
    fn attributes<'a, const N: usize>(
        &self,
        mask: u32,
        rest: &mut FieldReader<'a>,
    ) -> Result<[Option<FieldReader<'a>>; N], ApiStatus> {
        let mut attributes = [const { None }; N];
        for number in lanes_of(mask).map(usize::from) {
            let value = rest.take(self.attribute_sizes[number])?;
            if let Some(attribute) = attributes.get_mut(number) {
                *attribute = Some(value);
            }
        }
        Ok(attributes)
    }
}

/// How the driver lays out the state of a whole device.
pub struct BulkLayout {
    pub buffer_size: usize,
    device: Level,
    sm: Level,
    warp: Level,
    lane: Level,
}

#[derive(Default)]
pub struct BulkState {
    pub warps: Vec<WarpState>,
    pub faulted_sms: Vec<u32>,
}

impl BulkLayout {
    pub const SIZE: usize = 4 + 4 * 33 * 4;

    pub fn parse(mut fields: FieldReader) -> Result<Self, ApiStatus> {
        let buffer_size = fields.u32()? as usize;
        let mut level = || Level::parse(&mut fields);
        Ok(Self {
            buffer_size,
            device: level()?,
            sm: level()?,
            warp: level()?,
            lane: level()?,
        })
    }

    /// Reads a full response, in which every valid SM, warp and lane follows its parent.
    pub fn parse_state(&self, device: u32, mut rest: FieldReader) -> Result<BulkState, ApiStatus> {
        let mask = rest.take(self.device.size)?.skip(4)?.u32()?;
        let [_updated, active, faulted] = self.device.attributes(mask, &mut rest)?;
        let bits = |mask: Option<FieldReader>| -> Vec<u32> {
            mask.map(|mask| {
                (0..8 * mask.0.len() as u32)
                    .filter(|&bit| mask.has_bit(bit))
                    .collect()
            })
            .unwrap_or_default()
        };
        let mut state = BulkState {
            warps: Vec::new(),
            faulted_sms: bits(faulted),
        };
        for sm in bits(active) {
            let mut fields = rest.take(self.sm.size)?;
            let valid = fields.take(8)?;
            let broken = fields.take(8)?;
            self.sm.attributes::<0>(fields.u32()?, &mut rest)?;
            for warp in bits(Some(valid)) {
                state.warps.push(self.parse_warp(
                    WarpId { device, sm, warp },
                    broken.has_bit(warp),
                    &mut rest,
                )?);
            }
        }
        Ok(state)
    }

    fn parse_warp(
        &self,
        id: WarpId,
        is_broken: bool,
        rest: &mut FieldReader,
    ) -> Result<WarpState, ApiStatus> {
        let mut fields = rest.take(self.warp.size)?;
        let grid = fields.u64()?;
        let block = fields.dim3()?;
        let thread = (0, fields.dim3()?);
        let live_lanes = fields.u32()?;
        let active_lanes = fields.u32()?;
        let [_updated, has_lane_attributes, code, error_pc] =
            self.warp.attributes(fields.u32()?, rest)?;
        let pc = error_pc.map(|mut pc| pc.u64()).transpose()?;
        let fault = code
            .map(|mut code| code.u32())
            .transpose()?
            .and_then(|code| RawException::new(code, pc));
        let mut pcs = [0; WARP_SIZE];
        for lane in lanes_of(live_lanes) {
            pcs[usize::from(lane)] = rest.take(self.lane.size)?.u64()?;
            if has_lane_attributes.is_some() {
                self.lane.attributes::<0>(rest.u32()?, rest)?;
            }
        }
        Ok(WarpState {
            id,
            grid,
            block,
            thread,
            live_lanes,
            active_lanes,
            pcs,
            is_broken,
            fault,
        })
    }
}
