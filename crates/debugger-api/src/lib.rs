//! NVIDIA hardware as a device.
//!
//! [`Gpu`] runs in the debugger and sends requests to a worker process (`live`). There an
//! `ApiDevice` (`session`) implements [`target::Device`] on NVIDIA's Debugger API (`api`), whose
//! calls all go through the `RawApi` trait so that they can be recorded and replayed.

#![warn(missing_docs)]

mod api;
mod environment;
mod installed;
mod live;
mod probe;
mod session;

pub use environment::Visibility;
pub use installed::{InstalledDriver, InstalledGpu};
pub use live::{
    DriverLibrary, Gpu, LaunchStacks, RECORDING_VARIABLE, Standby, is_worker, run_worker_if_asked,
};
pub use probe::{Unavailable, probe};

use target::{Device, Error, Result};

/// A device that answers from a gzipped recording of a live one: see [`RECORDING_VARIABLE`].
pub fn replay(recording: &[u8]) -> Result<impl Device + use<>> {
    session::ApiDevice::open(api::TypedApi::new(api::ReplayedApi::new(recording)?), false)
}

fn failed(sentence: impl Into<String>) -> Error {
    Error::Failed(sentence.into())
}
