//! Running a launch on memory that belongs to a GPU or a file. Nothing is written there, so the
//! launch can be given up at any time.

use crate::memory::{Change, Lender};
use crate::resources::Resources;
use crate::schedule::{Retreat, Tentative};
use crate::{ARENA, Emulator, Launch, StoreTypes};
use std::sync::Arc;

/// What has come of a launch on borrowed memory.
pub struct Attempt {
    /// The user has changed its registers or its memory.
    pub is_edited: bool,
    /// What it has done, if it has run to its end.
    pub outcome: Result<Results, Retreat>,
}

/// All the effects of a launch.
pub struct Results {
    /// By address.
    pub changes: Vec<Change>,
    /// From `printf`.
    pub output: Vec<u8>,
}

impl Emulator {
    /// An emulator that stands beside other devices, as the one with this CUDA ordinal.
    pub fn with_ordinal(ordinal: u32) -> Self {
        Self {
            resources: Arc::new(Resources::with_ordinal(ordinal)),
            scheduler: Arc::default(),
        }
    }

    /// A new emulator takes on `lender`'s memory for good, even if that was another emulator's.
    /// Its first module will be at `code_address`.
    pub fn borrow(&self, lender: Arc<dyn Lender>, code_address: Option<u64>) -> target::Result<()> {
        if let Some(address) = code_address {
            self.resources.skip_code_to(address);
        }
        self.resources.memory.replace_lender(Some(lender.clone()));
        self.resources.memory.adopt_heap(&*lender)
    }

    /// Runs the device's last launch on one thread, to learn where it stores floats.
    pub fn run_for_types(&self, launch: Launch) -> StoreTypes {
        let types = self.resources.store_types.get_or_init(Default::default);
        // The stores before a fault have their types all the same.
        _ = self.run(launch);
        std::mem::take(&mut types.lock())
    }

    /// Like [`Emulator::run`], for the only launch of the device. It finds at each address what
    /// `lender` has there.
    ///
    /// It is given up once nothing concerns it, if it `is_optional` or has been stopped in.
    pub fn attempt(&self, launch: Launch, lender: Arc<dyn Lender>, is_optional: bool) -> Attempt {
        let memory = &self.resources.memory;
        memory.replace_lender(Some(lender));
        let mut tentative = Some(Tentative::new(is_optional));
        let ended = self.scheduler.run(launch, &self.resources, &mut tentative);
        let Tentative {
            is_edited, retreat, ..
        } = tentative.unwrap_or_default();
        let output = self.take_output().stdout;
        let outcome = match (
            retreat.or(memory.loan_failure().map(Retreat::Unable)),
            ended,
        ) {
            (Some(retreat), _) => Err(retreat),
            (None, Err(kind)) => Err(Retreat::Faulted(kind)),
            (None, Ok(())) => self
                .portable(memory.changes())
                .map(|changes| Results { changes, output }),
        };
        memory.replace_lender(None);
        Attempt { is_edited, outcome }
    }

    /// Refuses changes that hold an address which only the emulator has.
    fn portable(&self, changes: Vec<Change>) -> Result<Vec<Change>, Retreat> {
        let is_own = |address: &u64| {
            ARENA.contains(address)
                && (self.resources.was_code(*address)
                    || self.resources.memory.region_at(*address).is_some())
        };
        let has_own_address = |change: &Change| {
            let skipped = change.address.wrapping_neg() as usize % size_of::<u64>();
            let words = change.data.get(skipped..).unwrap_or_default().as_chunks().0;
            words.iter().any(|&word| is_own(&u64::from_le_bytes(word)))
        };
        match changes.iter().any(has_own_address) {
            true => Err(Retreat::Unable(
                "it stores the address of a function, a constant or a heap object".into(),
            )),
            false => Ok(changes),
        }
    }
}
