//! Finding and reading source files.

use crate::declarations::{MacroChange, SourceMacros, macro_changes};
use crate::{Result, refusal, refuse};
use debuginfo::{Line, SourceFile, Stamp};
use std::cell::RefCell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

pub(crate) const MAX_SOURCE_SIZE: u64 = 256 << 20;

/// The rules for finding source files, and those that have been read.
#[derive(Default)]
pub struct Sources {
    directories: Vec<PathBuf>,
    substitutions: Vec<(PathBuf, PathBuf)>,
    /// Keyed by path and by the address of an embedded text, since two embedded texts can have one
    /// name.
    read: RefCell<HashMap<(PathBuf, usize), Cached>>,
    stamps: RefCell<HashMap<PathBuf, Rc<[Stamp]>>>,
    macros: RefCell<HashMap<(PathBuf, usize, u32), Rc<SourceMacros>>>,
    header_macros: RefCell<HashMap<PathBuf, Rc<[MacroChange]>>>,
}

struct Cached {
    lines: Rc<[String]>,
    /// Keeps the address in the key from being used again.
    _text: Option<Arc<str>>,
}

impl Sources {
    /// The folders that are searched before the path that the compiler recorded.
    pub fn directories(&self) -> &[PathBuf] {
        &self.directories
    }

    /// Replaces [`Self::directories`].
    pub fn set_directories(&mut self, directories: Vec<PathBuf>) {
        self.directories = directories;
        self.forget();
    }

    /// The rules that replace the start of a recorded path, each as from and to.
    pub fn substitutions(&self) -> &[(PathBuf, PathBuf)] {
        &self.substitutions
    }

    /// Sets the rule for `from`, or with `None` removes it.
    pub fn substitute(&mut self, from: PathBuf, to: Option<PathBuf>) {
        self.substitutions.retain(|(other, _)| *other != from);
        self.substitutions.extend(to.map(|to| (from, to)));
        self.forget();
    }

    pub(crate) fn forget(&self) {
        self.read.take();
        self.stamps.take();
        self.macros.take();
        self.header_macros.take();
    }

    /// The macros that the source defines above a line. `read` is asked until it has an answer.
    pub(crate) fn macros(
        &self,
        line: &Line,
        read: impl FnOnce() -> Option<SourceMacros>,
    ) -> Option<Rc<SourceMacros>> {
        let (path, text) = cache_key(&line.file);
        match self.macros.borrow_mut().entry((path, text, line.number)) {
            Entry::Occupied(known) => Some(known.get().clone()),
            Entry::Vacant(place) => Some(place.insert(read()?.into()).clone()),
        }
    }

    /// What a whole header does to the macros, which is the same for every line that includes it.
    pub(crate) fn header_macros(&self, header: &Arc<SourceFile>) -> Option<Rc<[MacroChange]>> {
        match self.header_macros.borrow_mut().entry(header.path.clone()) {
            Entry::Occupied(known) => Some(known.get().clone()),
            Entry::Vacant(place) => {
                let changes = macro_changes(&self.lines(header).ok()?, header);
                Some(place.insert(changes.into()).clone())
            }
        }
    }

    /// What builds have recorded of a file. `find` is asked once, and its answer outlasts the
    /// process.
    pub(crate) fn stamps(
        &self,
        file: &SourceFile,
        find: impl FnOnce() -> Vec<Stamp>,
    ) -> Rc<[Stamp]> {
        self.stamps
            .borrow_mut()
            .entry(file.path.clone())
            .or_insert_with(|| find().into())
            .clone()
    }

    /// Where the file is on this machine.
    pub fn find(&self, file: &SourceFile) -> Option<PathBuf> {
        let substituted = self.substitutions.iter().flat_map(|(from, to)| {
            [&file.path, Path::new(&file.name)]
                .into_iter()
                .filter_map(move |path| Some(to.join(path.strip_prefix(from).ok()?)))
        });
        // A tree that has moved keeps some tail of the old path; the longest is the surest.
        let components: Vec<_> = file.path.iter().filter(|&part| part != "/").collect();
        let tails: Vec<PathBuf> = (0..components.len())
            .map(|start| components[start..].iter().collect())
            .collect();
        let under_directories = self
            .directories
            .iter()
            .flat_map(|folder| tails.iter().map(|tail| folder.join(tail)));
        let as_given = [file.path.clone(), PathBuf::from(&file.name)];
        let here = tails.last().cloned();
        substituted
            .chain(under_directories)
            .chain(as_given)
            .chain(here)
            .find(|path| path.is_file())
    }

    /// The lines of a file, without their endings.
    pub fn lines(&self, file: &SourceFile) -> Result<Rc<[String]>> {
        let key = cache_key(file);
        if let Some(cached) = self.read.borrow().get(&key) {
            return Ok(cached.lines.clone());
        }
        let lines = match &file.text {
            Some(text) => split(text),
            None => split(&String::from_utf8_lossy(&self.read_file(file)?)),
        };
        self.read.borrow_mut().insert(
            key,
            Cached {
                lines: lines.clone(),
                _text: file.text.clone(),
            },
        );
        Ok(lines)
    }

    fn read_file(&self, file: &SourceFile) -> Result<Vec<u8>> {
        let Some(path) = self.find(file) else {
            refuse!(
                "{}: No such file or directory. Say where it is with \
                 \"directory\" or \"set substitute-path\".",
                file.name
            );
        };
        if path
            .metadata()
            .is_ok_and(|metadata| metadata.len() > MAX_SOURCE_SIZE)
        {
            refuse!(
                "{} is over the limit of {} MiB for a source file.",
                path.display(),
                MAX_SOURCE_SIZE >> 20
            );
        }
        std::fs::read(&path).map_err(|error| refusal!("{}: {error}.", path.display()))
    }
}

fn cache_key(file: &SourceFile) -> (PathBuf, usize) {
    let text = file.text.as_ref().map_or(0, |text| text.as_ptr() as usize);
    (file.path.clone(), text)
}

fn split(text: &str) -> Rc<[String]> {
    text.trim_start_matches('\u{feff}')
        .lines()
        .map(String::from)
        .collect()
}
