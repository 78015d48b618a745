//! Reads the user's files and writes files for the user, so that no output replaces an input and no
//! change to an input crashes the debugger.

#![warn(missing_docs)]

mod compressed;
pub mod inputs;
pub mod mapping;
mod output;
mod shared;

pub use compressed::first_bytes;
pub use mapping::Mapping;
pub use output::{Content, Output};
pub use shared::SharedFile;

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

fn is_same_file(one: &Metadata, other: &Metadata) -> bool {
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}
