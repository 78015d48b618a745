//! Reading and writing the program's memory, wherever an address leads.

use super::{Devices, Inferior};
use crate::Focus;
use target::{Address, Bytes, Device, Error, LaneId, Memory, Missing, ProcessId, Result, Space};

/// The memory that one thread or process can reach.
#[derive(Clone, Copy)]
pub struct MemoryView<'a> {
    pub inferior: &'a Inferior,
    /// `None` for the initial data in the program's file.
    pub viewer: Option<Focus>,
}

impl MemoryView<'_> {
    pub fn read(self, address: Address, size: usize) -> Result<Bytes> {
        let Some(viewer) = self.viewer else {
            return self.read_file(address, size);
        };
        let read_host = |offset| {
            self.on_host(viewer.process(), offset, |memory| {
                read_with_gaps(memory, offset, size)
            })
        };
        let read_device = |address| match self.on_device(viewer, address, |device, lane, at| {
            device.read_memory(lane, at, size)
        }) {
            Err(Error::InSystemMemory(offset)) => read_host(offset),
            outcome => outcome,
        };
        if address.space != Space::Host {
            return read_device(address);
        }
        // What the host cannot reach may be a device pointer.
        match read_host(address.offset) {
            Ok(bytes) if bytes.gap_in(0..1).is_none() => Ok(bytes),
            outcome => read_device(Address::new(Space::Global, address.offset)).or(outcome),
        }
    }

    pub fn write(self, address: Address, data: &[u8]) -> Result<()> {
        let viewer = self.viewer.ok_or(Error::Inaccessible(address.offset))?;
        let write_host = |offset| {
            self.on_host(viewer.process(), offset, |memory| {
                memory.write(offset, data)
            })
        };
        if address.space == Space::Host && self.is_on_host(address.offset) {
            return write_host(address.offset);
        }
        self.inferior
            .devices(viewer.process())
            .register_history
            .take();
        match self.on_device(viewer, address, |device, lane, at| {
            device.write_memory(lane, at, data)
        }) {
            Err(Error::InSystemMemory(offset)) => write_host(offset),
            outcome => outcome,
        }
    }

    /// Whether the host's own threads can read the byte at `address`.
    pub fn is_on_host(self, address: u64) -> bool {
        self.viewer.is_some_and(|viewer| {
            self.on_host(viewer.process(), address, |memory| {
                memory.read(address, &mut [0])
            })
            .is_ok()
        })
    }

    /// Whether `address` is in the memory of a device, where the host's threads cannot reach it.
    pub fn is_on_device(self, address: u64) -> bool {
        let bytes = self.viewer.map(|viewer| {
            let address = Address::new(Space::Global, address);
            self.on_device(viewer, address, |device, lane, at| {
                device.read_memory(lane, at, 1)
            })
        });
        let is_held = |bytes: Bytes| bytes.gap_in(0..1) != Some(Missing::NotInCore);
        bytes.is_some_and(|bytes| bytes.is_ok_and(is_held)) && !self.is_on_host(address)
    }

    fn on_host<T>(
        self,
        process: ProcessId,
        address: u64,
        access: impl FnOnce(&dyn Memory) -> Result<T>,
    ) -> Result<T> {
        let pid = process.pid().ok_or(Error::Inaccessible(address))?;
        access(&*self.inferior.read_host().memory(pid)?)
    }

    /// A device thread sees its own device. The host has no windows onto the other spaces, so its
    /// pointers are global, and lead to the first device that has them.
    fn on_device<T>(
        self,
        viewer: Focus,
        address: Address,
        mut access: impl FnMut(&mut dyn Device, Option<LaneId>, Address) -> Result<T>,
    ) -> Result<T> {
        let devices: &Devices = self.inferior.devices(viewer.process());
        let global = Address::new(Space::Global, address.offset);
        let address = match (viewer, address.space) {
            (_, Space::Host) => global,
            (Focus::Device(thread), _) => {
                return access(
                    &mut *devices.serving_mut(thread.lane.warp.device)?,
                    Some(thread.lane),
                    address,
                );
            }
            (_, Space::Generic) => global,
            _ => address,
        };
        let mut outcome = Err(Error::Inaccessible(address.offset));
        for entry in devices.readable() {
            outcome = access(&mut *entry.device.borrow_mut(), None, address);
            if !matches!(outcome, Err(Error::Inaccessible(_))) {
                break;
            }
        }
        outcome
    }

    fn read_file(self, address: Address, size: usize) -> Result<Bytes> {
        let inaccessible = || Error::Inaccessible(address.offset);
        let image = self
            .inferior
            .program_image()
            .filter(|_| address.space == Space::Host)
            .ok_or_else(inaccessible)?;
        let is_zeroed = image.section_range(".bss").is_some_and(|zeros| {
            zeros.contains(&address.offset) && size as u64 <= zeros.end - address.offset
        });
        if is_zeroed {
            return Ok(Bytes::known(vec![0; size]));
        }
        image
            .bytes_at(address.offset)
            .and_then(|bytes| bytes.get(..size))
            .map(Bytes::known)
            .ok_or_else(inaccessible)
    }
}

/// What a core file leaves out becomes gaps, each of which reaches to the end of its page.
fn read_with_gaps(memory: &dyn Memory, address: u64, size: usize) -> Result<Bytes> {
    const PAGE_SIZE: u64 = 4096;
    let mut bytes = Bytes::known(vec![0; size]);
    let mut done = 0;
    while done < size {
        match memory.read(address.wrapping_add(done as u64), &mut bytes.data[done..]) {
            Ok(()) => break,
            Err(Error::NotInCore(missing)) => {
                let start = missing.wrapping_sub(address) as usize;
                done = size.min(start + (PAGE_SIZE - missing % PAGE_SIZE) as usize);
                match bytes.gaps.last_mut() {
                    Some((gap, _)) if gap.end == start => gap.end = done,
                    _ => bytes.gaps.push((start..done, Missing::NotInCore)),
                }
            }
            Err(error) => return Err(error),
        }
    }
    Ok(bytes)
}
