//! Core files of host processes, as the kernel and GDB's `gcore` write them.
//!
//! A core holds each thread's registers and the memory that no file does. Code and constants come
//! from the program's own files, but only from those that `identity` finds to be the ones that ran.

#![warn(missing_docs)]

mod identity;
mod memory;
mod notes;
mod objects;
mod write;

pub use objects::KnownFiles;
pub use write::write;

use arch::{Returned, ThreadRegisters, VectorRegisters};
use files::Mapping;
use memory::CoreMemory;
use notes::{CoreNotes, CoreThread};
use object::LittleEndian as LE;
use object::elf::{ET_CORE, FileHeader64, PT_NOTE};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader};
use objects::CoreObjects;
use std::path::{Path, PathBuf};
use target::{
    Error, FileRange, Host, HostCore, HostRegisters, LoadedObject, Memory, Pid, Result, SignalInfo,
    Tid,
};

const PAGE_SIZE: u64 = 4096;

type ElfHeader = FileHeader64<LE>;

/// A process as its core file shows it.
pub struct ProcessCore {
    notes: CoreNotes,
    memory: CoreMemory,
    objects: CoreObjects,
}

/// Whether a file starts as the core of a process on this kind of processor does.
pub fn is_host_core(path: &Path) -> bool {
    let is_core = |header: &ElfHeader| {
        header.e_type(LE) == ET_CORE && header.e_machine(LE).0 == arch::core_notes::MACHINE
    };
    let start = files::first_bytes(path, size_of::<ElfHeader>());
    start.is_ok_and(|start| ElfHeader::parse(&*start).is_ok_and(is_core))
}

impl ProcessCore {
    /// Opens a file that [`is_host_core`], and gives a warning for each part that is missing.
    /// Memory is read when it is asked for.
    pub fn open(path: &Path, known: KnownFiles) -> Result<(Self, Vec<String>)> {
        Self::read(path, known)
            .map_err(|why| Error::Failed(format!("Cannot read \"{}\": {why}.", path.display())))
    }

    fn read(path: &Path, known: KnownFiles) -> Result<(Self, Vec<String>), String> {
        let file = Mapping::open_unpacked(path, |_| Ok(())).map_err(|error| error.to_string())?;
        let segments = ElfHeader::parse(&*file)
            .and_then(|header| header.program_headers(LE, &*file))
            .map_err(|_| "it is truncated or damaged in its table of segments")?
            .to_vec();
        let mut notes = CoreNotes::default();
        let mut has_all_notes = true;
        for segment in segments.iter().filter(|it| it.p_type(LE) == PT_NOTE) {
            let rest = file
                .get(segment.p_offset(LE) as usize..)
                .unwrap_or_default();
            let bytes = rest.get(..segment.p_filesz(LE) as usize).unwrap_or(rest);
            has_all_notes &= bytes.len() as u64 == segment.p_filesz(LE);
            let all = NoteIterator::<ElfHeader>::new(LE, segment.p_align(LE), bytes);
            for note in all.into_iter().flatten() {
                has_all_notes &= note.ok().and_then(|note| notes.take_in(&note)).is_some();
            }
        }
        let ends = segments.iter().filter(|it| it.p_filesz(LE) > 0);
        let ends = ends.map(|it| it.p_offset(LE).saturating_add(it.p_filesz(LE)));
        let size = ends.max().filter(|&size| size > file.len() as u64);
        let shortfall = size.map(|size| format!("truncated to {} of {size} bytes", file.len()));
        if notes.threads.is_empty() {
            let state = shortfall.as_deref().unwrap_or("damaged");
            return Err(format!("it is {state}, and has the registers of no thread"));
        }
        let mut warnings = Vec::from_iter(shortfall.map(|shortfall| {
            format!(
                "The core file is {shortfall}, as by \"ulimit -c\" or a full disk. What is lost \
                 prints as <not in core file>, and stacks may end early."
            )
        }));
        if !has_all_notes {
            warnings.push("The core file's notes are damaged, so threads may be missing.".into());
        }
        let mapped = notes.files.iter().map(|file| file.range.clone());
        let mut memory = CoreMemory::new(file, &segments, mapped.collect());
        let objects = CoreObjects::find(&notes, &mut memory, path, known, &mut warnings);
        let core = Self {
            notes,
            memory,
            objects,
        };
        Ok((core, warnings))
    }

    fn thread(&self, tid: Tid) -> Result<&CoreThread> {
        let thread = self.notes.threads.get(&tid);
        thread.ok_or_else(|| Error::Failed(format!("The core file has no thread {tid}.")))
    }
}

fn lacks_register() -> Error {
    Error::Failed("That register is not in the core file.".into())
}

impl HostCore for ProcessCore {
    fn pid(&self) -> Pid {
        self.notes.pid()
    }

    fn command(&self) -> &str {
        &self.notes.command
    }

    fn mapped_files(&self) -> &[FileRange] {
        &self.notes.files
    }
}

impl Host for ProcessCore {
    /// In the file's order, which starts with the thread that had the signal.
    fn threads(&self, _: Pid) -> Vec<Tid> {
        self.notes.order.clone()
    }

    /// A core has only the main thread's.
    fn thread_name(&self, tid: Tid) -> String {
        match tid == self.pid() {
            true => self.notes.name.clone(),
            false => String::new(),
        }
    }

    fn registers(&self, tid: Tid) -> Result<HostRegisters> {
        Ok(self.thread(tid)?.integers.frame())
    }

    fn register(&self, tid: Tid, number: u16) -> Result<Vec<u8>> {
        let thread = self.thread(tid)?;
        let word = thread.integers.get(number);
        word.map(|word| word.to_le_bytes().to_vec())
            .or_else(|| thread.vectors.as_ref()?.whole(number))
            .ok_or_else(lacks_register)
    }

    fn returned(&self, tid: Tid) -> Result<Returned> {
        let (integers, vectors) = self.register_sets(tid)?;
        Ok(Returned::new(&integers, &vectors))
    }

    fn register_sets(&self, tid: Tid) -> Result<(ThreadRegisters, VectorRegisters)> {
        let thread = self.thread(tid)?;
        let vectors = thread.vectors.clone().ok_or_else(lacks_register)?;
        Ok((thread.integers, vectors))
    }

    fn due_signal(&self, tid: Tid) -> Option<SignalInfo> {
        self.thread(tid).ok()?.signal
    }

    fn memory(&self, _: Pid) -> Result<Box<dyn Memory + '_>> {
        Ok(Box::new(&self.memory))
    }

    fn objects(&self, _: Pid) -> &[LoadedObject] {
        &self.objects.loaded
    }

    fn vdso(&self, _: Pid) -> Option<Vec<u8>> {
        link_map::vdso_image(&&self.memory, self.notes.auxiliary(libc::AT_SYSINFO_EHDR)?)
    }

    fn thread_local_block(&self, tid: Tid, bias: u64) -> Result<u64> {
        let CoreObjects { loaded, r_debug } = &self.objects;
        let thread_pointer = self.thread(tid)?.integers.thread_pointer();
        link_map::thread_local_block(loaded, *r_debug, &&self.memory, thread_pointer, bias)
    }

    fn signal_info(&self, tid: Tid) -> Option<Vec<u8>> {
        self.thread(tid).ok()?.signal_bytes.clone()
    }

    fn working_directory(&self, _: Pid) -> Option<PathBuf> {
        None
    }

    fn has_shadow_stack(&self, _: Tid) -> bool {
        false
    }
}
