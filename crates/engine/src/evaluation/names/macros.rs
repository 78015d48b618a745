//! The macros in force at a place in the code. `-g3` records them for host code. nvcc records none,
//! so the source's own `#define`s stand in where no condition can have changed them.

use super::CodeScope;
use super::hiding::is_c_or_cpp;
use crate::Sources;
use crate::declarations::{MacroChange, SourceMacros, macro_changes};
use debuginfo::{Line, Macro, SourceFile};
use std::path::PathBuf;
use std::sync::Arc;

/// How many headers are read for one place.
const MAX_HEADERS: usize = 64;

/// How many times in all a header without a guard is read again. Such headers may form a cycle.
const MAX_REPEATS: usize = 256;

impl CodeScope<'_> {
    pub(super) fn macro_in_force(&self, name: &str) -> Option<Macro> {
        let point = self.point.as_ref().filter(|point| !point.is_ptx())?;
        let line = point.line()?;
        if point.image.describes_macro(point.address, name) {
            return point.image.macro_at(point.address, line, name);
        }
        let sources = self.evaluator.stacks.sources;
        let line = Some(line).filter(|line| point.has_users_locals && is_c_or_cpp(line))?;
        let macros = sources.macros(line, || read_macros(sources, line))?;
        macros.get(name).cloned()
    }
}

fn read_macros(sources: &Sources, line: &Line) -> Option<SourceMacros> {
    let lines = sources.lines(&line.file).ok()?;
    let mut reader = MacroReader {
        sources,
        macros: SourceMacros::new(),
        headers: Vec::new(),
        repeats_left: MAX_REPEATS,
    };
    let changes = macro_changes(lines.get(..line.number as usize)?, &line.file);
    reader.apply(&changes, &line.file, true);
    Some(reader.macros)
}

struct MacroReader<'a> {
    sources: &'a Sources,
    macros: SourceMacros,
    /// Those that have been read.
    headers: Vec<PathBuf>,
    repeats_left: usize,
}

impl MacroReader<'_> {
    /// `is_certain` says whether the file was certainly included.
    fn apply(&mut self, changes: &[MacroChange], file: &SourceFile, is_certain: bool) {
        for change in changes {
            match change {
                MacroChange::Define(new) if is_certain => {
                    self.macros.insert(new.name.clone(), new.clone());
                }
                MacroChange::Define(Macro { name, .. }) | MacroChange::Forget(name) => {
                    self.macros.remove(name);
                }
                MacroChange::Include {
                    name,
                    is_certain: is_compiled,
                } => _ = self.include(file, name, is_certain && *is_compiled),
                MacroChange::Once => {}
            }
        }
    }

    /// Follows an `#include` only to the includer's own folder, where compilers look first.
    fn include(&mut self, includer: &SourceFile, name: &str, is_certain: bool) -> Option<()> {
        let path = self.sources.find(includer)?.parent()?.join(name);
        let path = path.canonicalize().ok().filter(|path| path.is_file())?;
        let is_repeated = self.headers.contains(&path);
        if !is_repeated {
            (self.headers.len() < MAX_HEADERS).then(|| self.headers.push(path.clone()))?;
        }
        let header = Arc::new(SourceFile {
            name: name.into(),
            path,
            text: None,
            is_ptx: false,
        });
        let changes = self.sources.header_macros(&header)?;
        if is_repeated {
            if changes.iter().any(|it| matches!(it, MacroChange::Once)) {
                return None;
            }
            self.repeats_left = self.repeats_left.checked_sub(1)?;
        }
        self.apply(&changes, &header, is_certain);
        Some(())
    }
}
