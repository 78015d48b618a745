//! PTX text as a syntax tree, and the fatbin containers that carry it.

mod error;
pub mod fatbin;
mod lexer;
pub mod limits;
mod parser;
mod query;
mod syntax;

pub use error::SyntaxError;
pub use parser::parse;
pub use syntax::*;
