//! Which kernels' launches are handed over.

use backend::names_kernel_symbol;

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Selection {
    /// The user's.
    pub globs: Vec<String>,
    /// The GPU cannot be debugged, so any kernel is emulated that has a breakpoint.
    pub has_all: bool,
    /// Those of `simtdbg capture`.
    pub captured: Vec<String>,
}

impl Selection {
    pub fn is_empty(&self) -> bool {
        self.globs.is_empty() && !self.has_all && self.captured.is_empty()
    }

    pub fn fitting(&self, symbol: &str) -> impl Iterator<Item = &String> {
        self.globs
            .iter()
            .filter(move |glob| names_kernel_symbol(glob, symbol))
    }

    pub fn asks_for(&self, symbol: &str) -> bool {
        self.fitting(symbol).next().is_some()
    }

    pub fn emulates(&self, symbol: &str) -> bool {
        self.has_all || self.asks_for(symbol)
    }

    pub fn includes(&self, symbol: &str) -> bool {
        self.emulates(symbol)
            || self
                .captured
                .iter()
                .any(|it| names_kernel_symbol(it, symbol))
    }
}
