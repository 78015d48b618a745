//! The CUDA toolkit and the built example programs, for tests.
#![allow(unused_variables)]

use std::path::{Path, PathBuf};
use std::process::Command;

/// The root of the checkout.
pub fn root() -> PathBuf {
    todo!()
}

/// The folder of the CUDA toolkit, which is fetched if none is installed.
pub fn toolkit() -> PathBuf {
    todo!()
}

/// nvcc, with the toolkit's include and library folders.
pub fn nvcc() -> Command {
    todo!()
}

/// The sources of an example program: `tests/programs/NAME`.
pub fn source(name: &str) -> PathBuf {
    todo!()
}

/// The folder in which `tests/programs/NAME/build.sh` has run. It is built again only when a source has changed.
pub fn built(name: &str) -> PathBuf {
    todo!()
}

/// The line, counted from 1, that ends in the comment `// @marker`.
pub fn line_of(file: &Path, marker: &str) -> u32 {
    todo!()
}
