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
pub struct Launches(BTreeMap<Origin, LaunchSite>);

impl Launches {
    pub fn add(&mut self, origin: Origin, launcher: LaunchSite) {
        self.0.insert(origin, launcher);
        if self.0.len() > MAX_REMEMBERED_LAUNCHES {
            self.0.pop_first();
        }
    }

    pub fn get(&self, origin: Origin) -> Option<&LaunchSite> {
        self.0.get(&origin)
    }

    pub fn latest(&self) -> Option<Origin> {
        self.0.last_key_value().map(|(&origin, _)| origin)
    }

    /// Whether the thread that made a launch has launched from the same stack since.
    pub fn is_repeated(&self, origin: Origin) -> bool {
        let mut since = self.0.range(origin..).map(|(_, launcher)| launcher);
        since.next().is_some_and(|own| {
            since.any(|later| later.thread == own.thread && Rc::ptr_eq(&later.stack, &own.stack))
        })
    }
}
