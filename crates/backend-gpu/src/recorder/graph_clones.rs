//! The clones that the recorder has made of graphs, for [`crate::handover`].

use std::collections::HashMap;

#[derive(Clone, Copy)]
pub struct GraphClone {
    pub graph: u64,
    /// A node of the instance has been changed since, which the clone does not show.
    pub is_changed: bool,
}

/// Those of one process, by the handles of their instances.
#[derive(Default)]
pub struct GraphClones {
    current: HashMap<u64, GraphClone>,
    outdated: Vec<(u64, u64)>,
}

impl GraphClones {
    /// With a `graph` of 0, the instance has none from now on.
    pub fn set(&mut self, instance: u64, graph: u64) {
        self.outdated.extend(
            self.current
                .remove(&instance)
                .map(|old| (instance, old.graph)),
        );
        let is_changed = false;
        self.current
            .extend((graph != 0).then_some((instance, GraphClone { graph, is_changed })));
    }

    pub fn note_change(&mut self, instance: u64) {
        self.current
            .entry(instance)
            .and_modify(|clone| clone.is_changed = true);
    }

    pub fn get(&self, instance: u64) -> Option<GraphClone> {
        self.current.get(&instance).copied()
    }

    /// The instances that have gone or been updated, each with the clone that it had.
    pub fn take_outdated(&mut self) -> Vec<(u64, u64)> {
        std::mem::take(&mut self.outdated)
    }
}
