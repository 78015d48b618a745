//! CUDA's runtime and driver APIs, served to a program from the emulator.
//!
//! Each thread of the program that calls CUDA has a thread here, which decodes the call (`call`),
//! finds its handler (`table`) and runs it (`api`). Work for the device is an `operation`, queued
//! on a `stream` or kept in a `graph`.

#![warn(missing_docs)]

mod allocation;
mod api;
mod array;
mod call;
mod capture;
mod error;
mod executor;
mod graph;
mod handles;
mod hostless;
mod image;
mod kernel;
mod ledger;
mod library;
mod link;
mod notice;
mod operation;
mod process;
mod program_memory;
mod program_pools;
mod recycling;
mod registry;
mod server;
mod shared_memory;
mod standstill;
mod stream;
mod table;
mod texture;
mod transfer;
mod version;

pub use array::{ArrayTexels, TexelFormat};
pub use hostless::HostlessLaunch;
pub use image::{Texts, copy_image, ptx_in_bytes, ptx_in_file, ptx_in_memory};
pub use kernel::{LaunchShape, MAX_STACK_SIZE, parameters_size};
pub use library::shim_copies;
pub use notice::{CallNotice, NoticeKind, Timing, WantedNotices};
pub use program_memory::ProgramMemory;
pub use server::{Runtime, ShimServer};
pub use table::supports;
pub use texture::{ArraySource, driver_texture};
pub use transfer::write_device;
