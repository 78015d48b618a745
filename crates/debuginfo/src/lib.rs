//! Functions, lines, scopes, types and variable locations of host ELF files, cubins and PTX.

mod image;
mod location;
mod model;
mod types;

pub use image::Image;
pub use location::*;
pub use model::*;
pub use types::*;

/// A whole sentence that names the file and the cause.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

/// A mangled name as the user wrote it, with its parameters; any other name as it is.
pub fn demangle(_name: &str) -> String {
    todo!()
}
