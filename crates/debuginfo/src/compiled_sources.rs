//! Sources that a program has compiled from memory, as with NVRTC.
//!
//! Their names say nothing, since a program may call them all the same. So a module gets the
//! sources of the compilation that made its code.

use crate::lines::{FileTable, normalized};
use crate::{Image, SourceFile};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A text that a compiler is given, under the name that stands for its file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SourceText {
    /// Its name, which need not be a file's.
    pub name: String,
    /// All of it.
    pub text: Arc<str>,
}

/// The sources of one compilation, and the code that came of them. Clones are cheap.
#[derive(Debug, Clone)]
pub struct CompiledSources {
    texts: Arc<[SourceText]>,
    /// The compiler puts relative names under this.
    folder: Arc<PathBuf>,
    /// `None` for those of a capture, which are for all its code.
    fingerprint: Option<u64>,
    has_been_loaded: Arc<AtomicBool>,
}

impl CompiledSources {
    /// `output` is PTX or a cubin. `None` if it is a cubin without its PTX, which has no lines
    /// either.
    pub fn new(texts: &[SourceText], folder: &Path, output: Vec<u8>) -> Option<Self> {
        let module = match output.starts_with(b"\x7fELF") {
            true => Image::from_cubin(output.into()).ok()?.ptx()?,
            false => ptx::parse(&output, None).ok()?.into(),
        };
        let whole = |name: &str| normalized(&folder.join(name));
        let renumbered = texts.iter().flat_map(SourceText::renumbered_files);
        let renumbered: Vec<_> = renumbered.map(whole).collect();
        // An empty text also keeps a file of that name from being shown.
        let reliable = |source: &SourceText| match renumbered.contains(&whole(&source.name)) {
            true => SourceText {
                name: source.name.clone(),
                text: "".into(),
            },
            false => source.clone(),
        };
        Some(Self {
            texts: texts.iter().map(reliable).collect(),
            folder: Arc::new(folder.into()),
            fingerprint: Some(fingerprint(&module)),
            has_been_loaded: Arc::default(),
        })
    }

    /// The sources in a capture, each named by its path.
    pub fn captured(texts: &[SourceText]) -> Self {
        Self {
            texts: texts.into(),
            folder: Arc::default(),
            fingerprint: None,
            has_been_loaded: Arc::default(),
        }
    }

    /// Those of `all` that made `modules`, which are being loaded. A linked cubin may need several.
    pub(crate) fn of_modules<'a>(
        all: impl Iterator<Item = &'a Self> + Clone,
        modules: &[&Arc<ptx::Module>],
    ) -> Vec<Self> {
        let maker = |own: u64| {
            // Sources that differ only in comments make the same code. One that has just been
            // compiled is then the one to be loaded.
            let same_code = all
                .clone()
                .filter(|it| it.fingerprint.is_none_or(|it| it == own));
            let is_any_new = same_code
                .clone()
                .any(|it| !it.has_been_loaded.load(Relaxed));
            let mut candidates =
                same_code.filter(|it| it.has_been_loaded.load(Relaxed) != is_any_new);
            let first = candidates.next()?;
            candidates
                .all(|it| it.texts == first.texts)
                .then(|| first.clone())
        };
        let makers: Vec<_> = modules
            .iter()
            .map(|it| fingerprint(it))
            .filter_map(maker)
            .collect();
        for maker in &makers {
            maker.has_been_loaded.store(true, Relaxed);
        }
        makers
    }

    /// Gives `files` the texts that `compilations` agree on.
    pub(crate) fn fill(compilations: &[Self], files: FileTable) -> FileTable {
        let filled = |file: Arc<SourceFile>| {
            let mut texts = compilations.iter().filter_map(|it| it.text_of(&file.path));
            match texts
                .next()
                .filter(|first| texts.all(|it| it.text == first.text))
            {
                Some(SourceText { name, text }) => Arc::new(SourceFile {
                    name: match Path::new(name).is_absolute() {
                        true => file.name.clone(),
                        false => name.clone(),
                    },
                    path: file.path.clone(),
                    text: Some(text.clone()),
                    is_ptx: false,
                }),
                None => file,
            }
        };
        files.into_iter().map(|file| file.map(filled)).collect()
    }

    fn text_of(&self, path: &Path) -> Option<&SourceText> {
        let whole = |path: &Path| normalized(&self.folder.join(path));
        let wanted = whole(path);
        self.texts
            .iter()
            .find(|it| whole(it.name.as_ref()) == wanted)
    }
}

impl SourceText {
    /// The names of the files whose line numbers a `#line` in it changes or makes up.
    fn renumbered_files(&self) -> impl Iterator<Item = &str> {
        let directives = self.text.lines().filter_map(|line| {
            Some(
                line.split_once('#')
                    .filter(|(before, _)| {
                        before.trim().is_empty() || before.trim_end().ends_with("*/")
                    })?
                    .1
                    .trim_start(),
            )
        });
        let renumbering = directives
            .filter(|it| it.starts_with("line") || it.starts_with(|c: char| c.is_ascii_digit()));
        renumbering.map(|directive| directive.split('"').nth(1).unwrap_or(&self.name))
    }
}

/// What a text has in common with the copy in its cubin, which lacks comments and debug directives.
fn fingerprint(module: &ptx::Module) -> u64 {
    let mut hasher = DefaultHasher::new();
    for function in module.functions.iter().filter(|it| it.is_defined) {
        function.name.hash(&mut hasher);
        for instruction in &function.instructions {
            let words = module.text_of(instruction).split_whitespace();
            words.for_each(|word| hasher.write(word.as_bytes()));
        }
    }
    for data in module
        .variables
        .iter()
        .filter_map(|it| it.initializer.as_ref())
    {
        data.bytes.hash(&mut hasher);
    }
    hasher.finish()
}
