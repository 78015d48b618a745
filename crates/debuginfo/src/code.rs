//! What host and device code both answer, at link-time addresses.

use crate::elf::Elf;
use crate::lines::FilePattern;
use crate::names::{self, NameQuery};
use crate::{
    Declaration, Function, Line, LineMatch, LineRow, Scope, Scopes, SourceFile, Symbol, Type,
    Variable, View,
};
use std::sync::Arc;

/// The queries behind the methods of [`Image`](crate::Image) that have the same names. `Image` adds
/// the load bias to the answers. It cannot do so to a location, so the queries for variables take
/// the bias.
pub trait ImageQueries {
    fn name(&self) -> &str;
    fn elf(&self) -> Option<&Elf>;
    fn contains(&self, address: u64) -> bool;
    fn bytes_at(&self, address: u64) -> Option<&[u8]>;
    fn has_lines(&self) -> bool;
    fn has_variables(&self) -> bool;
    fn symbols_with_prefix(&self, prefix: &str) -> Vec<Symbol>;
    fn symbol(&self, name: &str) -> Option<Symbol>;
    fn symbol_at(&self, address: u64) -> Option<Symbol>;
    fn functions_named(&self, query: &NameQuery) -> Vec<Function>;
    fn function_names(&self) -> Vec<String>;
    fn global_names(&self) -> Vec<String>;
    fn type_names(&self) -> Vec<String>;
    fn files_named(&self, pattern: &FilePattern) -> Vec<Arc<SourceFile>>;
    fn statements(&self, pattern: &FilePattern, view: View) -> Vec<(u64, Line)>;
    fn line_matches(&self, pattern: &FilePattern, line: u32) -> Vec<LineMatch>;
    fn line_at(&self, address: u64, view: View) -> Option<LineRow>;
    fn scopes_at(&self, address: u64, view: View) -> Vec<Scope>;
    fn variables_at(&self, address: u64, scope: usize, view: View, bias: u64) -> Vec<Variable>;
    fn declaring_scopes(&self, address: u64, scope: usize, bias: u64) -> Option<Scopes<'_>>;
    fn global(&self, query: &NameQuery, near: Option<u64>, bias: u64) -> Option<Variable>;
    fn declared_at(&self, declaration: Declaration) -> Option<Line>;
    fn type_named(&self, query: &NameQuery, near: Option<u64>) -> Option<Type>;
}

impl Symbol {
    pub(crate) fn range(&self) -> std::ops::Range<u64> {
        self.address..self.address.saturating_add(self.size)
    }

    /// All that a symbol tells of its function.
    pub(crate) fn function(&self) -> Function {
        Function {
            name: names::plain_name(&self.name),
            linkage_name: Some(self.name.clone()),
            entry: self.address,
            after_prologue: self.address,
            ranges: vec![self.range()],
            ty: None,
            declared_at: None,
            is_inlined: false,
            is_kernel: false,
            is_host_stub: false,
        }
    }
}

impl Function {
    /// The range that the function is entered in.
    pub(crate) fn entry_range(&self) -> std::ops::Range<u64> {
        self.entry
            ..self
                .ranges
                .iter()
                .find(|range| range.contains(&self.entry))
                .map_or(self.entry, |range| range.end)
    }

    pub(crate) fn is_meant_by(&self, query: &NameQuery) -> bool {
        query.matches_function(&self.name, self.linkage_name.as_deref())
    }
}
