//! Mapping inputs and writing outputs, without harm from one to the other.

pub mod inputs;
pub mod mapping;
mod output;

pub use mapping::Mapping;
pub use output::{Content, Output};

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

fn is_same_file(one: &Metadata, other: &Metadata) -> bool {
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}
