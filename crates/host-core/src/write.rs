//! Writing the core file of a live, stopped process, with the memory that the kernel would choose.

use crate::notes::{CoreNotes, CoreThread};
use crate::{ElfHeader, PAGE_SIZE};
use files::{Content, Output};
use object::elf::{ELFMAG, ET_CORE, PF_R, PF_W, PF_X, PT_LOAD, PT_NOTE, ProgramHeader64};
use procfs::{Region, RegionUsage};
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;
use target::{Error, FileRange, Host, Memory, Pid, Result, Tid, cancellation};

const CHUNK_SIZE: u64 = 1 << 20;
/// The most segments that an ELF header can count.
const MAX_SEGMENTS: usize = 0xfffe;
const HEADER_SIZE: usize = size_of::<ElfHeader>();
const SEGMENT_HEADER_SIZE: usize = size_of::<ProgramHeader64<object::LittleEndian>>();

/// Saves the process of thread `first`, in which debuggers then open the file.
pub fn write(host: &dyn Host, pid: Pid, first: Tid, path: &Path) -> Result<()> {
    let regions = procfs::regions_with_usage(first);
    let notes = notes_of(host, pid, first, &regions)?.encode();
    let memory = host.memory(pid)?;
    let save = || {
        let mut output = Output::reserve(path, Content::Core)?;
        let protected = ProtectedMemory(File::open(procfs::entry(first, "mem"))?);
        write_file(output.file()?, &notes, &regions, &*memory, &protected)?;
        output.publish()
    };
    let saved = save();
    cancellation::check()?;
    saved.map_err(|error| Error::Failed(format!("Cannot write {}: {error}.", path.display())))
}

fn notes_of(
    host: &dyn Host,
    pid: Pid,
    first: Tid,
    regions: &[(Region, RegionUsage)],
) -> Result<CoreNotes> {
    let command = procfs::command_line(first)
        .unwrap_or_default()
        .join(" ".as_ref());
    let files = regions.iter().filter(|(region, _)| region.inode != 0);
    let files = files.map(|(region, _)| FileRange {
        range: region.range.clone(),
        offset: region.offset,
        path: region.path.clone(),
    });
    let mut notes = CoreNotes {
        pid: Some(pid),
        name: host.thread_name(pid),
        command: command.to_string_lossy().into(),
        auxiliary_vector: std::fs::read(procfs::entry(first, "auxv")).unwrap_or_default(),
        files: files.collect(),
        ..CoreNotes::default()
    };
    let others = host.threads(pid).into_iter().filter(|&tid| tid != first);
    for tid in std::iter::once(first).chain(others) {
        let (integers, vectors) = host.register_sets(tid)?;
        let thread = CoreThread {
            integers,
            vectors: Some(vectors),
            signal: host.due_signal(tid).filter(|_| tid == first),
            signal_bytes: host.signal_info(tid),
        };
        notes.add_thread(tid, thread);
    }
    Ok(notes)
}

/// A process's memory as `/proc` has it, with the pages that its threads may not read.
struct ProtectedMemory(File);

impl Memory for ProtectedMemory {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        let read = self.0.read_exact_at(buffer, address);
        read.map_err(|_| Error::Inaccessible(address))
    }

    fn write(&self, address: u64, _: &[u8]) -> Result<()> {
        Err(Error::Inaccessible(address))
    }
}

/// The notes come before the memory, so that a truncated copy still has its threads.
fn write_file(
    file: &File,
    notes: &[u8],
    regions: &[(Region, RegionUsage)],
    memory: &dyn Memory,
    protected: &ProtectedMemory,
) -> io::Result<()> {
    let count = regions.len() + 1;
    if count > MAX_SEGMENTS {
        let reason = format!("the process has more than {} mappings", MAX_SEGMENTS - 1);
        return Err(io::Error::other(reason));
    }
    let notes_at = (HEADER_SIZE + count * SEGMENT_HEADER_SIZE) as u64;
    let notes_size = notes.len() as u64;
    let mut headers = file_header(count as u16);
    headers.extend([PT_NOTE.0, 0].map(u32::to_le_bytes).as_flattened());
    headers.extend(
        [notes_at, 0, 0, notes_size, 0, 4]
            .map(u64::to_le_bytes)
            .as_flattened(),
    );
    let mut offset = (notes_at + notes_size).next_multiple_of(PAGE_SIZE);
    for (region, usage) in regions {
        let start = region.range.start;
        let size = region.range.end - start;
        let stored = match treatment(region, usage, memory) {
            Treatment::Omitted => 0,
            Treatment::Zeros => size,
            Treatment::FirstPage => copy(memory, start, PAGE_SIZE, file, offset)?,
            Treatment::Protected => copy(protected, start, size, file, offset)?,
            Treatment::Whole => copy(memory, start, size, file, offset)?,
        };
        let rights = [('r', PF_R), ('w', PF_W), ('x', PF_X)].into_iter();
        let rights = rights.filter(|(letter, _)| region.permissions.contains(*letter));
        let flags = rights.map(|(_, flag)| flag.0).sum();
        headers.extend([PT_LOAD.0, flags].map(u32::to_le_bytes).as_flattened());
        let words = [offset, start, 0, stored, size, PAGE_SIZE];
        headers.extend(words.map(u64::to_le_bytes).as_flattened());
        offset += stored;
    }
    headers.extend(notes);
    file.write_all_at(&headers, 0)?;
    match file.metadata()?.is_file() {
        true => file.set_len(offset),
        false => Ok(()),
    }
}

fn file_header(segment_count: u16) -> Vec<u8> {
    /// 64 bits, little-endian, version 1.
    const IDENTIFICATION: [u8; 12] = [2, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0];
    const VERSION: u32 = 1;
    let kind = [ET_CORE.0, arch::core_notes::MACHINE];
    let entry_and_tables = [0, HEADER_SIZE as u64, 0];
    let sizes = [
        HEADER_SIZE as u16,
        SEGMENT_HEADER_SIZE as u16,
        segment_count,
        0,
        0,
        0,
    ];
    let flags = [0; 4];
    [
        &ELFMAG[..],
        &IDENTIFICATION,
        kind.map(u16::to_le_bytes).as_flattened(),
        &VERSION.to_le_bytes(),
        entry_and_tables.map(u64::to_le_bytes).as_flattened(),
        &flags,
        sizes.map(u16::to_le_bytes).as_flattened(),
    ]
    .concat()
}

/// How much of a mapping goes into the file.
enum Treatment {
    Omitted,
    /// It has never been written, so it is a hole in the file.
    Zeros,
    /// It is an unchanged ELF file, which that page identifies.
    FirstPage,
    /// It was written before it lost the right to be read.
    Protected,
    Whole,
}

fn treatment(region: &Region, usage: &RegionUsage, memory: &dyn Memory) -> Treatment {
    let path = region.path.as_os_str().as_bytes();
    let has_no_file = path.ends_with(b" (deleted)") || path.starts_with(b"[");
    let mut magic = [0; 4];
    let is_readable = region.permissions.starts_with('r');
    if usage.is_not_dumped || !is_readable && !usage.has_own_pages {
        Treatment::Omitted
    } else if !is_readable {
        Treatment::Protected
    } else if usage.has_own_pages || has_no_file {
        Treatment::Whole
    } else if path.is_empty() {
        Treatment::Zeros
    } else if region.offset == 0
        && memory.read(region.range.start, &mut magic).is_ok()
        && magic == ELFMAG
    {
        Treatment::FirstPage
    } else {
        Treatment::Omitted
    }
}

/// Copies up to the first byte that cannot be read, and returns the count. Zeros become holes.
fn copy(memory: &dyn Memory, start: u64, size: u64, file: &File, offset: u64) -> io::Result<u64> {
    static ZEROS: [u8; CHUNK_SIZE as usize] = [0; CHUNK_SIZE as usize];
    let mut buffer = vec![0; size.min(CHUNK_SIZE) as usize];
    let mut done = 0;
    while done < size {
        cancellation::check().map_err(io::Error::other)?;
        let wanted = (size - done).min(CHUNK_SIZE);
        let count = match memory.read(start + done, &mut buffer[..wanted as usize]) {
            Ok(()) => wanted,
            Err(Error::Inaccessible(end)) => end.saturating_sub(start + done),
            Err(error) => return Err(io::Error::other(error)),
        };
        let chunk = &buffer[..count as usize];
        if *chunk != ZEROS[..chunk.len()] {
            file.write_all_at(chunk, offset + done)?;
        }
        done += count;
        if count < wanted {
            break;
        }
    }
    Ok(done)
}
