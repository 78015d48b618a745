//! Proves that a launch spins for ever: each block comes back to a state that it was in, with no memory changed.

use crate::execute::{Block, Running};
use std::time::{Duration, Instant};

/// Hashing a block costs as much as running it for a while, so it waits until the block has long done nothing.
const QUIET_LOOKS: u64 = 4;
/// How long the host has to change the memory, with a copy or another kernel.
const GRACE: Duration = Duration::from_secs(2);

/// Brent's search for a cycle among a block's states.
#[derive(Clone, Default)]
pub struct Cycle {
    /// The count of changes to memory during which all this holds.
    changes: u64,
    looks: u64,
    fingerprint: u64,
    is_found: bool,
}

fn changes(launch: &Running) -> Option<u64> {
    let observation = launch.is_checked.then(|| launch.observation.lock())?;
    let checker = observation.checker.as_ref().filter(|checker| checker.finds_bugs)?;
    Some(checker.changes + launch.resources.memory.outside_writes())
}

impl Block {
    /// Looks at a block that has had its turn, and says whether it is sure to go on as it does until memory changes.
    pub fn is_stuck(&mut self, launch: &Running) -> bool {
        let Some((shadow, changes)) = self.shadow.as_ref().zip(changes(launch)) else { return false };
        let mut cycle =
            if shadow.cycle.changes == changes { shadow.cycle.clone() } else { Cycle { changes, ..Cycle::default() } };
        cycle.looks += 1;
        if cycle.looks >= QUIET_LOOKS && !cycle.is_found {
            let fingerprint = self.fingerprint();
            cycle.is_found = cycle.fingerprint == fingerprint;
            if cycle.looks.is_power_of_two() {
                cycle.fingerprint = fingerprint;
            }
        }
        self.shadow.iter_mut().for_each(|shadow| shadow.cycle = cycle.clone());
        cycle.is_found
    }
}

/// Since when all of a launch's blocks have been stuck.
#[derive(Default)]
pub struct Stall(Option<(u64, Instant)>);

impl Stall {
    /// `blocks` are all that can run. `None` if one of them may yet get on, and otherwise whether the time is up.
    pub fn is_final<'a>(&mut self, launch: &Running, mut blocks: impl Iterator<Item = &'a Block>) -> Option<bool> {
        let changes = changes(launch)?;
        let is_stuck = |cycle: &Cycle| cycle.is_found && cycle.changes == changes;
        if !blocks.all(|block| block.shadow.as_ref().is_some_and(|shadow| is_stuck(&shadow.cycle))) {
            return None;
        }
        let since = self.0.filter(|(then, _)| *then == changes).map_or_else(Instant::now, |(_, since)| since);
        self.0 = Some((changes, since));
        Some(since.elapsed() >= GRACE)
    }
}
