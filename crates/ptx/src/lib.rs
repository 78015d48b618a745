//! PTX text as a syntax tree, and the fatbin containers that carry it.

pub mod fatbin;
mod syntax;

pub use syntax::*;

/// Why a text is not PTX, and where.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{file}:{line}:{column}: {message}\n{excerpt}")]
pub struct SyntaxError {
    pub file: String,
    pub line: u32,
    pub column: u32,
    pub message: String,
    /// The offending line with a mark under the fault.
    pub excerpt: String,
}

/// Parses `text` up to its first NUL. `name` is the file it came from; PTX from memory is named after its first entry.
pub fn parse(_text: &[u8], _name: Option<&str>) -> Result<Module, SyntaxError> {
    todo!()
}
