//! The executable and the libraries of a core, and the files that stand for them.
//!
//! The loader's list gives their names and their order. Where it is damaged or lost, the core's
//! own list of mapped files supplies the rest.

use crate::PAGE_SIZE;
use crate::identity::{self, Likeness};
use crate::memory::CoreMemory;
use crate::notes::CoreNotes;
use files::Mapping;
use link_map::ObjectList;
use object::LittleEndian as LE;
use object::elf::PT_LOAD;
use object::read::elf::ProgramHeader;
use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use target::{FileRange, LibrarySearch, LoadedObject};

/// More warnings of one kind are only counted, as when a core comes from another machine.
const MOST_FILES_NAMED: usize = 8;

/// How Linux starts the name of a file that is only in memory.
const IN_MEMORY: &[u8] = b"/memfd:";

/// Seconds and nanoseconds.
type Timestamp = (i64, i64);

/// Files that the process may have had, and that the core does not lead to.
#[derive(Clone, Copy)]
pub struct KnownFiles<'a> {
    /// The executable that the user has named.
    pub program: Option<&'a Path>,
    /// Copies of libraries that may have been loaded from memory.
    pub in_memory: &'a [PathBuf],
    /// Where the user has the files of the machine that made the core.
    pub search: &'a LibrarySearch,
}

pub struct CoreObjects {
    /// The executable comes first.
    pub loaded: Vec<LoadedObject>,
    pub r_debug: Option<u64>,
}

struct ObjectFinder<'a> {
    notes: &'a CoreNotes,
    memory: &'a mut CoreMemory,
    sysroot: Option<&'a Path>,
    /// Where a file is looked for if it is not where it was.
    folders: Vec<PathBuf>,
    in_memory: &'a [PathBuf],
    written_at: Option<Timestamp>,
    /// The address of the first page of each object so far.
    starts: HashSet<u64>,
    /// A sentence for each object that has no file.
    losses: Vec<String>,
    /// The files that are used although no build id confirms them.
    unconfirmed: Vec<String>,
}

/// When the file was last written or renamed, which unlike its modification time cannot be set.
fn changed_at(path: &Path) -> Option<Timestamp> {
    path.metadata()
        .ok()
        .map(|file| (file.ctime(), file.ctime_nsec()))
}

impl CoreObjects {
    /// Adds the files that it finds to `memory`.
    pub fn find(
        notes: &CoreNotes,
        memory: &mut CoreMemory,
        core: &Path,
        known: KnownFiles,
        warnings: &mut Vec<String>,
    ) -> Self {
        let KnownFiles {
            program,
            in_memory,
            search,
        } = known;
        let folder = |path| Some(std::path::absolute(path).ok()?.parent()?.to_owned());
        let beside = [Some(core), program]
            .into_iter()
            .flatten()
            .filter_map(folder);
        let mut finder = ObjectFinder {
            notes,
            memory,
            sysroot: search.sysroot.as_deref(),
            folders: search.folders.iter().cloned().chain(beside).collect(),
            in_memory,
            written_at: core
                .metadata()
                .ok()
                .map(|file| (file.mtime(), file.mtime_nsec())),
            starts: HashSet::new(),
            losses: Vec::new(),
            unconfirmed: Vec::new(),
        };
        let objects = finder.all(program);
        if let (Some(named), Some(used)) = (program, &objects.loaded[0].path)
            && named != used
        {
            warnings.push(format!(
                "{} is not the program that made the core file, so {} is used.",
                named.display(),
                used.display()
            ));
        }
        finder.warn(warnings);
        objects
    }
}

impl<'a> ObjectFinder<'a> {
    fn all(&mut self, program: Option<&Path>) -> CoreObjects {
        let notes = self.notes;
        let headers = notes.auxiliary(libc::AT_PHDR).unwrap_or(0);
        let start = self
            .start_of(headers)
            .unwrap_or(headers - headers % PAGE_SIZE);
        let executable = self.object(start, program.unwrap_or("The program".as_ref()), program);
        let mut interpreter = notes
            .auxiliary(libc::AT_BASE)
            .filter(|&start| self.range_at(start).is_some())
            .map(|start| self.object(start, "".as_ref(), None));
        let r_debug = link_map::published_r_debug(&executable, &&*self.memory).or_else(|| {
            link_map::symbol_of(interpreter.as_ref().unwrap_or(&executable), "_r_debug")
        });
        let mut loaded = vec![executable];
        let list = ObjectList::read(&&*self.memory, r_debug);
        let vdso = notes.auxiliary(libc::AT_SYSINFO_EHDR);
        for entry in &list.entries {
            let name = entry.name(&&*self.memory);
            let start = self.start_of(entry.dynamic_section).unwrap_or(entry.bias);
            let is_interpreter = Some(start) == notes.auxiliary(libc::AT_BASE);
            let mut object = match interpreter.take_if(|_| is_interpreter) {
                Some(interpreter) => interpreter,
                None if start == 0 || Some(start) == vdso || self.starts.contains(&start) => {
                    continue;
                }
                None => self.object(start, &name, None),
            };
            // A descriptor's number is a worse name than that of its file.
            if !name.as_os_str().is_empty() && !name.starts_with("/proc") {
                object.name = name;
            }
            loaded.push(object);
        }
        loaded.extend(interpreter);
        if !list.is_complete {
            loaded.extend(self.unlisted());
        }
        loaded.extend(vdso.map(|bias| LoadedObject {
            name: "linux-vdso.so.1".into(),
            path: None,
            is_lost: link_map::vdso_image(&&*self.memory, bias).is_none(),
            bias,
        }));
        CoreObjects { loaded, r_debug }
    }

    /// The loader maps an object in several parts, which tells it from a file of data.
    fn unlisted(&mut self) -> Vec<LoadedObject> {
        let mut objects = Vec::new();
        for ranges in self.notes.files.chunk_by(|a, b| a.path == b.path) {
            let [first, _, ..] = ranges else { continue };
            let start = first.range.start;
            let is_elf = |image: &[u8]| identity::first_page_address(image).is_some();
            if first.offset == 0
                && !self.starts.contains(&start)
                && (is_elf(self.memory.dumped_from(start))
                    || Mapping::open(&first.path).is_ok_and(|file| is_elf(&file)))
            {
                objects.push(self.object(start, &first.path, None));
            }
        }
        objects
    }

    fn range_at(&self, address: u64) -> Option<&'a FileRange> {
        let files = &self.notes.files;
        let found = files.get(files.partition_point(|file| file.range.end <= address))?;
        found.range.contains(&address).then_some(found)
    }

    /// Where the first page is of the file that is mapped at `address`.
    fn start_of(&self, address: u64) -> Option<u64> {
        let path = &self.range_at(address)?.path;
        let files = &self.notes.files;
        let below = &files[..files.partition_point(|file| file.range.start <= address)];
        // The first page of a small file can be mapped again, as part of a later segment.
        let own = below.iter().rev().take_while(|file| file.path == *path);
        Some(own.filter(|file| file.offset == 0).last()?.range.start)
    }

    /// The object whose first page is at `start`. `name` serves if the core has no list of files,
    /// and `preferred` is tried before any other file.
    fn object(&mut self, start: u64, name: &Path, preferred: Option<&Path>) -> LoadedObject {
        self.starts.insert(start);
        let recorded = self.range_at(start).map_or(name, |file| &file.path);
        let deleted = recorded.as_os_str().as_bytes().strip_suffix(b" (deleted)");
        let recorded = deleted.map_or(recorded, |path| OsStr::from_bytes(path).as_ref());
        let mut candidates = Vec::from_iter(preferred.map(PathBuf::from));
        if let Some(root) = self.sysroot {
            let paths = [recorded, name].map(|path| path.strip_prefix("/").ok());
            candidates.extend(paths.into_iter().flatten().map(|path| root.join(path)));
        }
        candidates.push(recorded.into());
        for file_name in [recorded, name].into_iter().filter_map(Path::file_name) {
            candidates.extend(self.folders.iter().map(|folder| folder.join(file_name)));
        }
        let in_memory = recorded.as_os_str().as_bytes().strip_prefix(IN_MEMORY);
        if in_memory.is_some() {
            candidates.extend_from_slice(self.in_memory);
        }
        let mut object = LoadedObject {
            name: in_memory
                .map_or(recorded, |name| OsStr::from_bytes(name).as_ref())
                .into(),
            path: None,
            is_lost: true,
            bias: start,
        };
        let mut objection = None;
        for path in candidates {
            let Ok(file) = Mapping::open(&path) else {
                continue;
            };
            match self.judge(start, &path, &file, deleted.is_some()) {
                Ok(bias) => {
                    self.memory.add_object(file, bias);
                    object.path = Some(path);
                    object.is_lost = false;
                    object.bias = bias;
                    return object;
                }
                Err(why) => _ = objection.get_or_insert(format!("{} {why}", path.display())),
            }
        }
        let missing = || format!("{} is not on this machine", recorded.display());
        self.losses.push(match in_memory {
            Some(_) => format!("{} was loaded from memory", object.name.display()),
            None => objection.unwrap_or_else(missing),
        });
        object
    }

    /// The bias of a file that may stand for the object at `start`, or else the objection to it.
    fn judge(
        &mut self,
        start: u64,
        path: &Path,
        file: &[u8],
        was_deleted: bool,
    ) -> Result<u64, &'static str> {
        const DIFFERS: &str = "is not the file that the process had loaded";
        let bias = start.wrapping_sub(identity::first_page_address(file).ok_or(DIFFERS)?);
        match identity::compare(self.memory.dumped_from(start), file) {
            Likeness::Same => Ok(bias),
            Likeness::Different => Err(DIFFERS),
            Likeness::Unknown if !self.fits_ranges(file, bias) => Err(DIFFERS),
            _ if was_deleted => Err("was deleted or replaced, and no build id confirms this one"),
            _ if changed_at(path) > self.written_at => {
                Err("is newer than the core file, and no build id confirms it")
            }
            Likeness::SameHeaders | Likeness::Unknown => {
                let name = path.file_name().unwrap_or_default();
                self.unconfirmed.push(name.display().to_string());
                Ok(bias)
            }
        }
    }

    /// Whether each segment of the file starts and ends where the process had those bytes of one.
    fn fits_ranges(&self, file: &[u8], bias: u64) -> bool {
        let stored = identity::segments(file).iter();
        let mut stored = stored.filter(|it| it.p_type(LE) == PT_LOAD && it.p_filesz(LE) > 0);
        stored.all(|segment| {
            [0, segment.p_filesz(LE) - 1].into_iter().all(|into| {
                let address = segment.p_vaddr(LE).wrapping_add(bias).wrapping_add(into);
                self.range_at(address).is_some_and(|found| {
                    let offset = found.offset.wrapping_add(address - found.range.start);
                    offset == segment.p_offset(LE).wrapping_add(into)
                })
            })
        })
    }

    fn warn(self, warnings: &mut Vec<String>) {
        let more = |all: &[String]| all.len().saturating_sub(MOST_FILES_NAMED);
        warnings.extend(self.losses.iter().take(MOST_FILES_NAMED).map(|why| {
            format!(
                "{why}, so it has no symbols. Put the file that ran beside the core file, or use \
                 \"set sysroot\" or \"set solib-search-path\"."
            )
        }));
        if let count @ 1.. = more(&self.losses) {
            warnings.push(format!("{count} more libraries have no symbols."));
        }
        if !self.unconfirmed.is_empty() {
            let mut names: Vec<_> = self
                .unconfirmed
                .iter()
                .take(MOST_FILES_NAMED)
                .cloned()
                .collect();
            if let count @ 1.. = more(&self.unconfirmed) {
                names.push(format!("and {count} more"));
            }
            warnings.push(format!(
                "No build id confirms these files, which are used because they are older than the \
                 core file and have the layout that it recorded: {}.",
                names.join(", ")
            ));
        }
    }
}
