//! All the memory that a warp can reach, and the slow path for one lane's access, which is where
//! faults are found and explained.

use super::{Buffer, GlobalView, LocalMemory, Region, RegionKind, describe_access, space_of_page};
use crate::execute::{WarpFault, fault};
use crate::vector::{Row, each_lane};
use target::{Address, Bytes, Error, ExceptionKind, LaneMask, Space};

/// The [`GlobalView`] site for accesses that have none of their own.
const ANY_SITE: u8 = 0;

/// Which permission an access needs. An atomic operation is a write.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AccessDirection {
    Read,
    Write,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AccessKind {
    Read,
    Write,
    /// An atomic read-modify-write.
    Update,
}

/// An access by one thread, at an address that is not generic.
#[derive(Debug, Clone, Copy)]
pub struct LaneAccess {
    pub lane: usize,
    pub address: Address,
    pub size: u32,
    pub kind: AccessKind,
}

/// The state spaces, as one frame of one warp sees them.
pub struct WarpMemory<'a> {
    pub global: &'a mut GlobalView,
    pub shared: &'a Region,
    pub parameters: &'a Region,
    pub local: &'a mut LocalMemory,
    /// Where the innermost frame ends.
    pub local_top: u32,
}

/// A buffer, and where kernels see it.
#[derive(Clone, Copy)]
pub struct MappedBuffer<'a> {
    pub buffer: &'a Buffer,
    /// The address of the buffer's first byte.
    pub base: u64,
}

/// What a whole warp's access goes to, for its fast path.
pub enum AccessTarget<'a> {
    Buffer(MappedBuffer<'a>),
    Local,
    /// Unmapped, read-only or remote memory, which only the slow path handles.
    Elsewhere,
}

/// `space`, or if that is the generic one, the space whose window `address` is in.
#[inline(always)]
fn resolve(space: Space, address: u64) -> Space {
    if space == Space::Generic {
        space_of_page((address >> 32) as u32)
    } else {
        space
    }
}

/// The same address in the shared, local, parameter or global space. Constants count as global.
#[inline(always)]
pub fn resolve_generic(Address { space, offset }: Address) -> Address {
    match resolve(space, offset) {
        space @ (Space::Shared | Space::Local | Space::Parameter) => {
            Address::new(space, offset & 0xffff_ffff)
        }
        _ => Address::new(Space::Global, offset),
    }
}

impl WarpMemory<'_> {
    /// Finds the memory at `address`, for the instruction with this [`GlobalView`] site.
    #[inline(always)]
    pub fn locate(
        &mut self,
        space: Space,
        address: u64,
        direction: AccessDirection,
        site: u8,
    ) -> AccessTarget<'_> {
        if resolve_generic(Address::new(space, address)).space == Space::Global {
            self.global.region_at(address, site);
        }
        self.locate_cached(space, address, direction, site)
    }

    /// Like [`WarpMemory::locate`], but in global memory it gives the site's last region without a
    /// search. The caller's bounds check finds out if that is the wrong one.
    #[inline(always)]
    pub fn locate_cached(
        &self,
        space: Space,
        address: u64,
        direction: AccessDirection,
        site: u8,
    ) -> AccessTarget<'_> {
        let page = address >> 32 << 32;
        let (region, window) = match resolve(space, address) {
            Space::Shared => (Some(self.shared), page),
            Space::Local => return AccessTarget::Local,
            Space::Parameter => (
                Some(self.parameters).filter(|_| direction == AccessDirection::Read),
                page,
            ),
            _ => (self.global.last_region(site), 0),
        };
        let buffer = region.and_then(|region| region.mapped_at(address));
        let buffer = buffer.map(|it| MappedBuffer {
            base: window | it.base,
            ..it
        });
        buffer.map_or(AccessTarget::Elsewhere, AccessTarget::Buffer)
    }

    /// The region that holds `size` bytes at an address that is not generic. `None` for local
    /// memory.
    #[inline]
    fn region_holding(&mut self, address: Address, size: usize) -> target::Result<Option<&Region>> {
        let region = match address.space {
            Space::Local if address.offset.saturating_add(size as u64) <= self.local_top.into() => {
                return Ok(None);
            }
            Space::Local => None,
            Space::Shared => Some(self.shared),
            Space::Parameter => Some(self.parameters),
            _ => self.global.region_at(address.offset, ANY_SITE),
        };
        let region_holding = region.filter(|region| region.holds(address.offset, size as u64));
        region_holding
            .map(Some)
            .ok_or(Error::Inaccessible(address.offset))
    }

    /// Fails with the fault that a kernel gets for this access, if it gets one.
    pub fn check(
        &mut self,
        address: Address,
        size: usize,
        alignment: usize,
        direction: AccessDirection,
    ) -> Result<(), WarpFault> {
        let address = resolve_generic(address);
        let is_forbidden = address.space == Space::Parameter && direction == AccessDirection::Write;
        if self.region_holding(address, size).is_ok()
            && address.offset & (alignment as u64 - 1) == 0
            && !is_forbidden
        {
            return Ok(());
        }
        Err(self.fault_for(address, size, alignment, direction))
    }

    /// The fault for an access that has failed.
    #[cold]
    fn fault_for(
        &mut self,
        address: Address,
        size: usize,
        alignment: usize,
        direction: AccessDirection,
    ) -> WarpFault {
        use ExceptionKind::{
            IllegalAddress, InvalidAddressSpace, MisalignedAddress, OutOfRangeAddress,
        };
        let at = address.offset;
        let region = self.region_holding(address, size);
        let is_borrowed =
            matches!(region, Ok(Some(it)) if matches!(it.backing, super::Backing::Borrowed(_)));
        let (kind, position) = match (region.is_ok(), address.space) {
            (true, _) if !at.is_multiple_of(alignment as u64) => (
                MisalignedAddress,
                format!("at {at:#x}, which is not a multiple of {alignment}"),
            ),
            (true, Space::Parameter) => (
                InvalidAddressSpace,
                "to the kernel's parameters, which are read-only".into(),
            ),
            // It is no bug of the kernel's.
            _ if is_borrowed => {
                let position = match self.global.memory.loan_failure() {
                    Some(clause) => format!("at {at:#x}, where {clause}"),
                    None => format!("at {at:#x}, in memory that the capture leaves out"),
                };
                (ExceptionKind::Other, position)
            }
            (true, _) => (
                IllegalAddress,
                format!("at {at:#x}, in host memory that the program has unmapped or protected"),
            ),
            (_, Space::Shared) => (OutOfRangeAddress, self.shared.describe_miss(at)),
            (_, Space::Parameter) => (OutOfRangeAddress, self.parameters.describe_miss(at)),
            (_, Space::Local) => (
                OutOfRangeAddress,
                format!(
                    "at offset {} of the thread's {}-byte stack",
                    at as i32, self.local_top
                ),
            ),
            _ => (
                IllegalAddress,
                self.global.memory.describe_miss(at, &self.global.pools),
            ),
        };

        let verb = if direction == AccessDirection::Read {
            "read"
        } else {
            "write"
        };
        let mut fault = fault(
            kind,
            format!("{} {position}", describe_access(size as u64, verb)),
        );
        fault.address = Some(address);
        fault
    }

    /// Adds an access to the access log, if one is kept and the access is about to succeed.
    #[inline]
    fn log_access(&mut self, lane: usize, address: Address, size: usize, kind: AccessKind) {
        if self.global.access_log.is_some()
            && self.region_holding(address, size).is_ok()
            && let Some(log) = &mut self.global.access_log
        {
            log.push(LaneAccess {
                lane,
                address,
                size: size as u32,
                kind,
            });
        }
    }

    /// Reads for one thread, at any alignment.
    pub fn read(
        &mut self,
        lane: usize,
        address: Address,
        data: &mut [u8],
    ) -> Result<(), WarpFault> {
        let address = resolve_generic(address);
        self.log_access(lane, address, data.len(), AccessKind::Read);
        let read = match self.region_holding(address, data.len()) {
            Ok(Some(region)) => region.read(address.offset, data),
            Ok(None) => {
                self.local.read(lane, address.offset as usize, data);
                Ok(())
            }
            Err(error) => Err(error),
        };
        read.map_err(|_| self.fault_for(address, data.len(), 1, AccessDirection::Read))
    }

    /// Reads up to eight bytes as a little-endian number.
    pub fn read_number(
        &mut self,
        lane: usize,
        address: Address,
        size: usize,
    ) -> Result<u64, WarpFault> {
        let mut bytes = [0; 8];
        self.read(lane, address, &mut bytes[..size])
            .map(|()| u64::from_le_bytes(bytes))
    }

    /// Writes for one thread, at any alignment.
    pub fn write(&mut self, lane: usize, address: Address, data: &[u8]) -> Result<(), WarpFault> {
        let address = resolve_generic(address);
        self.log_access(lane, address, data.len(), AccessKind::Write);
        if address.space == Space::Global {
            self.global
                .save_for_undo(address.offset..address.offset.saturating_add(data.len() as u64));
        }
        let written = match self.region_holding(address, data.len()) {
            Ok(Some(region)) => region.write(address.offset, data),
            Ok(None) => {
                self.local.write(lane, address.offset as usize, data);
                Ok(())
            }
            Err(error) => Err(error),
        };
        written.map_err(|_| self.fault_for(address, data.len(), 1, AccessDirection::Write))
    }

    /// Atomically replaces a value of up to 16 bytes, and returns the old one.
    pub fn update(
        &mut self,
        lane: usize,
        at: Address,
        size: usize,
        change: &dyn Fn(u128) -> u128,
    ) -> Result<u128, WarpFault> {
        let at = resolve_generic(at);
        self.log_access(lane, at, size, AccessKind::Update);
        if at.space == Space::Global && self.global.undo_recorder.is_some() {
            return self.update_with_history(at, size, change);
        }
        if let Ok(Some(region)) = self.region_holding(at, size) {
            return region
                .update(at.offset, size, change)
                .map_err(|_| self.fault_for(at, size, 1, AccessDirection::Write));
        }
        let mut bytes = [0; 16];
        self.read(lane, at, &mut bytes[..size])?;
        let old = u128::from_le_bytes(bytes);
        self.write(lane, at, &change(old).to_le_bytes()[..size])
            .map(|()| old)
    }

    /// [`WarpMemory::update`] in global memory, for a launch that is recorded.
    fn update_with_history(
        &mut self,
        at: Address,
        size: usize,
        change: &dyn Fn(u128) -> u128,
    ) -> Result<u128, WarpFault> {
        // Polling writes nothing, and going back must not undo the host's answer to it.
        let is_poll = |region: &Region| {
            let old = region.update(at.offset, size, &|old| old);
            old.is_ok_and(|old| change(old) == old)
        };
        let region = self.region_holding(at, size).ok().flatten();
        if !region.is_some_and(|region| region.kind == RegionKind::HostMemory && is_poll(region)) {
            self.global
                .save_for_undo(at.offset..at.offset.saturating_add(size as u64));
        }
        let old = self
            .region_holding(at, size)
            .ok()
            .flatten()
            .and_then(|region| region.update(at.offset, size, change).ok());
        let old = old.ok_or_else(|| self.fault_for(at, size, 1, AccessDirection::Write))?;
        let low = self.global.replayable_read(at.offset, old as u64);
        let high = if size > 8 {
            self.global.replayable_read(at.offset, (old >> 64) as u64)
        } else {
            0
        };
        Ok(u128::from(high) << 64 | u128::from(low))
    }

    /// Adds what a warp is about to overwrite to the undo log, if that is global memory. Each of
    /// `lanes` writes `size` bytes at its `low` word in `page`.
    #[inline(never)]
    pub fn save_for_undo(
        &mut self,
        space: Space,
        page: u32,
        low: &Row,
        lanes: LaneMask,
        size: u32,
    ) {
        if resolve_generic(Address::new(space, u64::from(page) << 32)).space != Space::Global {
            return;
        }
        let mut run = 0..0;
        for at in each_lane(lanes).map(|lane| u64::from(page) << 32 | u64::from(low.0[lane])) {
            if at != run.end {
                let done = std::mem::replace(&mut run, at..at);
                if !done.is_empty() {
                    self.global.save_for_undo(done);
                }
            }
            run.end = at.saturating_add(size.into());
        }
        self.global.save_for_undo(run);
    }

    /// Like [`WarpMemory::save_for_undo`], for `size` bytes from each of two addresses.
    #[inline(never)]
    pub fn save_runs_for_undo(&mut self, space: Space, starts: [u64; 2], size: usize) {
        for start in starts
            .into_iter()
            .filter(|&start| resolve_generic(Address::new(space, start)).space == Space::Global)
        {
            self.global
                .save_for_undo(start..start.saturating_add(size as u64));
        }
    }

    /// The region of shared or global memory that an address is in. `None` in the other spaces.
    #[inline]
    pub fn writable_region_at(&mut self, address: Address) -> Option<&Region> {
        match address.space {
            Space::Shared => Some(self.shared),
            Space::Global => self.global.region_at(address.offset, ANY_SITE),
            _ => None,
        }
    }

    /// Reads shared or global memory for an observer, without logging the access or raising a
    /// fault.
    pub fn peek(&self, address: Address, data: &mut [u8]) -> target::Result<()> {
        if address.space == Space::Shared {
            return self.shared.read(address.offset, data);
        }
        let region = self
            .global
            .memory
            .region_holding(address.offset, data.len() as u64)?;
        region.read(address.offset, data)
    }

    /// Reads for the debugger, with a gap wherever bytes were never written.
    pub fn inspect(&mut self, lane: usize, address: Address, size: usize) -> target::Result<Bytes> {
        let at = resolve_generic(address);
        match self
            .region_holding(at, size)
            .map_err(|_| Error::Inaccessible(address.offset))?
        {
            Some(region) => region.inspect(at.offset, size),
            None => Ok(self.local.inspect(lane, at.offset as usize, size)),
        }
    }
}
