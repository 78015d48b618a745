//! Values across threads, and arrays as pictures and files.

use crate::table::Command;

pub fn commands() -> Vec<Command> {
    Vec::new()
}
