//! Who made each launch.

use crate::stacks::Recorded;
use std::collections::BTreeMap;
use std::rc::Rc;
use target::{Origin, Tid};

/// Far more than can be queued on a device.
const MAX_REMEMBERED_LAUNCHES: usize = 1 << 16;

pub struct LaunchSite {
    pub thread: Tid,
    pub stack: Rc<Recorded>,
    /// The stack was read at this launch, and not at an earlier one like it.
    pub is_stack_fresh: bool,
}

/// The latest launches of one process.
#[derive(Default)]
pub struct Launches {
    sites: BTreeMap<Origin, LaunchSite>,
    /// The launch of each grid that a device has announced.
    announced: BTreeMap<Origin, Origin>,
}

impl Launches {
    pub fn add(&mut self, origin: Origin, launcher: LaunchSite) {
        self.sites.insert(origin, launcher);
        if self.sites.len() > MAX_REMEMBERED_LAUNCHES {
            self.sites.pop_first();
        }
    }

    /// The thread's latest launch has made this grid.
    pub fn announce(&mut self, tid: Tid, grid: Origin) {
        let latest = self.sites.iter().rfind(|(_, site)| site.thread == tid);
        self.announced
            .extend(latest.map(|(&origin, _)| (grid, origin)));
        if self.announced.len() > MAX_REMEMBERED_LAUNCHES {
            self.announced.pop_first();
        }
    }

    pub fn of_announced(&self, grid: Origin) -> Option<Origin> {
        self.announced.get(&grid).copied()
    }

    pub fn get(&self, origin: Origin) -> Option<&LaunchSite> {
        self.sites.get(&origin)
    }

    pub fn latest(&self) -> Option<Origin> {
        self.sites.last_key_value().map(|(&origin, _)| origin)
    }

    /// Whether the thread that made a launch has launched from the same stack since.
    pub fn is_repeated(&self, origin: Origin) -> bool {
        let mut since = self.sites.range(origin..).map(|(_, launcher)| launcher);
        since.next().is_some_and(|own| {
            since.any(|later| later.thread == own.thread && Rc::ptr_eq(&later.stack, &own.stack))
        })
    }
}
