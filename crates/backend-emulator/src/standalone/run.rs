//! A standalone kernel while it runs, and the delivery of its results.

use super::argument::ArrayType;
use backend::{ContextFinder, StandaloneLaunch};
use emulator::Emulator;
use emulator_runtime::HostlessLaunch;
use files::{Content, Output};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use target::{Error, GridId, Ledger, Result};

pub struct PtxKernelRun {
    pub emulator: Emulator,
    pub launch: HostlessLaunch,
    pub saves: Vec<PendingSave>,
}

impl StandaloneLaunch for PtxKernelRun {
    fn ledger(&self) -> Ledger {
        self.launch.ledger()
    }

    fn check_detach(&self) -> Result<()> {
        crate::refuse_to_detach()
    }

    fn capture(&self, grid: GridId, context: ContextFinder, path: &Path) -> Result<Vec<String>> {
        capture::save_running(&self.emulator, grid, context, path)
    }

    /// With no host program to print them, the kernel's `printf`s go to our own streams.
    fn finish(&mut self) -> Option<Result<()>> {
        let outcome = self.launch.take_outcome()?;
        let output = self.emulator.take_output();
        // A closed pipe is no reason to lose the files.
        let _ = io::stdout()
            .write_all(&output.stdout)
            .and_then(|()| io::stdout().flush());
        let _ = io::stderr().write_all(&output.stderr);
        let mut saves = self.saves.iter_mut();
        Some(outcome.and_then(|()| saves.try_for_each(|save| save.write(&self.emulator))))
    }
}

/// An array that is written to a NumPy file once the kernel has succeeded.
pub struct PendingSave {
    address: u64,
    array: ArrayType,
    path: PathBuf,
    file: Output,
}

impl PendingSave {
    /// Reserves the file, so that a bad path fails before the kernel runs.
    pub fn new(address: u64, array: &ArrayType, path: &Path) -> Result<Self> {
        let file =
            Output::reserve(path, Content::Other).map_err(|error| cannot_write(path, error))?;
        Ok(Self {
            address,
            array: array.clone(),
            path: path.into(),
            file,
        })
    }

    fn write(&mut self, emulator: &Emulator) -> Result<()> {
        let failure = |error| cannot_write(&self.path, error);
        let file = &mut self.file;
        self.array.write_npy_header(file).map_err(failure)?;
        emulator.read_with(self.address, self.array.size(), &mut |_, bytes| {
            file.write_all(bytes).map_err(failure)
        })?;
        file.publish().map_err(failure)
    }
}

fn cannot_write(path: &Path, error: io::Error) -> Error {
    Error::Failed(format!("Cannot write {}: {error}.", path.display()))
}
