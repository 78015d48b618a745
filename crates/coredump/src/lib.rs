//! GPU core files as a device, read and written with no GPU and no driver.
//!
//! A core is an ELF file whose sections form a tree: devices hold SMs, which hold blocks, warps and
//! threads.

#![warn(missing_docs)]

mod assertions;
mod device;
mod exception;
mod file;
mod format;
mod memory;
mod salvage;
mod sections;
mod state;
mod write;

pub use assertions::PrintedAssertion;
pub use exception::AddressMap;
pub use sections::size_so_far;
pub use write::write;

use sass::LoadedCubin;
use sections::SectionTree;
use state::CoreState;
use std::cell::{Cell, OnceCell};
use std::path::Path;
use target::{Error, Result, Warp};

/// A GPU as a core file shows it: a [`target::Device`] that stays suspended.
pub struct Core {
    sections: SectionTree,
    state: CoreState,
    cubins: Vec<LoadedCubin<file::CoreSlice>>,
    /// The cubin in which code was last found, which is asked first.
    last_cubin: Cell<usize>,
    warps: OnceCell<Vec<Warp>>,
    /// How many of its events have been fetched.
    events_fetched: usize,
    address_map: Option<AddressMap>,
}

impl Core {
    /// Maps the file and reads its tables. Memory and registers are read when they are asked for.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let read = || {
            let sections = SectionTree::of_core(file::CoreBytes::open(path)?)?;
            let state = CoreState::read(&sections)?;
            let cubins = state
                .images
                .iter()
                .filter_map(|id| LoadedCubin::parse(sections.part(*id)))
                .collect();
            Ok(Self {
                sections,
                state,
                cubins,
                last_cubin: Cell::new(0),
                warps: OnceCell::new(),
                events_fetched: 0,
                address_map: None,
            })
        };
        read().map_err(|why: String| {
            Error::Failed(format!("Cannot read \"{}\": {why}.", path.display()))
        })
    }

    /// Helps to tell which thread's address is at fault. It comes before any query.
    pub fn set_address_map(&mut self, map: AddressMap) {
        self.address_map = Some(map);
    }

    /// What a truncated or damaged file lacks, in whole sentences.
    pub fn warnings(&self) -> Vec<String> {
        self.sections
            .damage()
            .into_iter()
            .chain(self.state.damage.iter().cloned())
            .collect()
    }
}
