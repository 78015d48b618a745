//! Acting on the driver's events.

use super::ApiDevice;
use crate::api::{DriverEvent, EventQueue};
use target::{Device, DeviceEvent, Result};

impl ApiDevice {
    pub(super) fn drain(&mut self) -> Result<()> {
        let mut has_stopped = std::mem::take(&mut self.may_have_stopped);
        for queue in [EventQueue::Synchronous, EventQueue::Asynchronous] {
            while let Some(event) = self.api.next_event(queue)? {
                self.owes_acknowledgement |= queue == EventQueue::Synchronous;
                has_stopped |= matches!(event, DriverEvent::Suspended { .. });
                self.absorb(event)?;
            }
        }
        if self.events.is_empty() || self.is_in_handshake {
            self.acknowledge()?;
        }
        if has_stopped && !self.is_suspended && !self.is_in_handshake {
            self.on_stop()?;
        }
        Ok(())
    }

    /// Lets the program go on from the events that have been read.
    pub(super) fn acknowledge(&mut self) -> Result<()> {
        if std::mem::take(&mut self.owes_acknowledgement) {
            if !self.is_suspended {
                self.breakpoints.plant_all(&self.api, &self.modules)?;
            }
            self.api.acknowledge_events()?;
        }
        Ok(())
    }

    fn absorb(&mut self, event: DriverEvent) -> Result<()> {
        match event {
            DriverEvent::ContextCreated { device } => _ = self.devices.insert(device),
            DriverEvent::ImageLoaded { image, is_system } => {
                self.devices.insert(image.device);
                if !is_system {
                    self.modules.add(image);
                }
            }
            DriverEvent::FunctionsLoaded { device, module } => {
                self.modules
                    .outdate(|image| (image.device, image.module) == (device, module));
            }
            DriverEvent::ImageUnloaded(gone) => {
                if let Some(old) = self
                    .modules
                    .take(|image| (image.device, image.handle) == (gone.device, gone.handle))
                {
                    self.breakpoints.unplant_within(&self.api, &old);
                    self.breakpoints.drop_within(&old);
                    self.events.extend(old.unload_event());
                }
            }
            DriverEvent::Launch { launch, tid, info } if !info.is_system => {
                self.breakpoints.launches.expect(launch, info.entry);
                let origin = launch.ordinal();
                self.events.extend(
                    self.announces_launches
                        .then_some(DeviceEvent::Launching { origin, tid }),
                );
            }
            DriverEvent::Suspended { has_fault } => {
                self.has_faulted.set(self.has_faulted.get() || has_fault)
            }
            DriverEvent::AttachComplete | DriverEvent::DetachComplete => {
                self.acknowledge()?;
                self.is_in_handshake = false;
            }
            DriverEvent::InternalError(status) => return Err(status.into()),
            DriverEvent::Launch { .. } | DriverEvent::Other => {}
        }
        if self.defers_modules {
            Ok(())
        } else {
            self.fetch_modules()
        }
    }

    /// Queues an event for each module that is new or has more functions.
    pub(super) fn fetch_modules(&mut self) -> Result<()> {
        while let Some(old) = self.modules.take_stale() {
            // Its traps stay until the engine has set them again: the older functions may be
            // running.
            self.breakpoints.drop_within(&old);
            self.events.extend(old.unload_event());
            self.events.extend(self.modules.load(&self.api, old.image)?);
        }
        Ok(())
    }

    /// The device has suspended itself, or may have. The engine hears of it only if some thread may
    /// be of interest.
    fn on_stop(&mut self) -> Result<()> {
        self.suspend_devices()?;
        self.fetch_modules()?;
        let is_of_interest = self.all_warps().map_or(true, |warps| {
            warps
                .iter()
                .any(|warp| warp.hit_lanes != 0 || warp.exception.is_some())
        });
        if is_of_interest
            || self.has_faulted.get()
            || self
                .resident_grids()?
                .iter()
                .any(|grid| grid.stopped_at_launch)
        {
            self.events.push_back(DeviceEvent::Suspended);
            return Ok(());
        }
        self.resume()
    }
}
