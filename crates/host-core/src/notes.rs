//! The notes of a core file, read and written: threads, signal, command and mapped files.

use crate::{ElfHeader, PAGE_SIZE};
use arch::core_notes::INTEGERS_SIZE;
use arch::{ThreadRegisters, VectorRegisters};
use object::LittleEndian as LE;
use object::read::elf::Note;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use target::{FileRange, Pid, SignalInfo, Tid};

const NT_PRSTATUS: u32 = 1;
const NT_PRPSINFO: u32 = 3;
const NT_AUXV: u32 = 6;
const NT_SIGINFO: u32 = 0x5349_4749;
const NT_FILE: u32 = 0x4649_4c45;

// Offsets in `struct elf_prstatus`, `struct elf_prpsinfo` and `siginfo_t`, on 64-bit Linux.
const STATUS_SIGNAL: usize = 12;
const STATUS_TID: usize = 32;
const STATUS_REGISTERS: usize = 112;
const STATUS_HAS_VECTORS: usize = STATUS_REGISTERS + INTEGERS_SIZE;
const STATUS_SIZE: usize = STATUS_HAS_VECTORS + 8;
const PROCESS_PID: usize = 24;
const PROCESS_NAME: Range<usize> = 40..56;
const PROCESS_COMMAND: Range<usize> = 56..136;
const SIGNAL_CODE: usize = 8;
const SIGNAL_PAYLOAD: usize = 16;
const SIGNAL_SIZE: usize = 128;

pub struct CoreThread {
    pub integers: ThreadRegisters,
    pub vectors: Option<VectorRegisters>,
    /// Only the first thread has one, though the kernel notes the number in all.
    pub signal: Option<SignalInfo>,
    /// Its whole `siginfo_t`.
    pub signal_bytes: Option<Vec<u8>>,
}

#[derive(Default)]
pub struct CoreNotes {
    pub threads: HashMap<Tid, CoreThread>,
    pub order: Vec<Tid>,
    pub pid: Option<Pid>,
    /// The main thread's.
    pub name: String,
    pub command: String,
    pub auxiliary_vector: Vec<u8>,
    /// By address.
    pub files: Vec<FileRange>,
}

fn field<const SIZE: usize>(bytes: &[u8], offset: usize) -> Option<[u8; SIZE]> {
    bytes.get(offset..)?.first_chunk().copied()
}

fn text(bytes: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next()?);
    Some(text.trim_end().replace(char::is_control, "?"))
}

impl CoreNotes {
    pub fn pid(&self) -> Pid {
        self.pid.unwrap_or(self.order[0])
    }

    /// The entry `key` of the auxiliary vector.
    pub fn auxiliary(&self, key: u64) -> Option<u64> {
        procfs::value_in_auxiliary_vector(&self.auxiliary_vector, key)
    }

    /// Adds what the next note says. `None` if it is damaged.
    pub fn take_in(&mut self, note: &Note<ElfHeader>) -> Option<()> {
        let bytes = note.desc();
        match (note.name(), note.n_type(LE).0) {
            (b"CORE", NT_PRSTATUS) => self.take_in_thread(bytes)?,
            (b"CORE", NT_PRPSINFO) => {
                self.pid = Some(Pid::from_le_bytes(field(bytes, PROCESS_PID)?));
                self.name = text(bytes.get(PROCESS_NAME)?)?;
                self.command = text(bytes.get(PROCESS_COMMAND)?)?;
            }
            (b"CORE", NT_SIGINFO) => {
                let number = i32::from_le_bytes(field(bytes, 0)?);
                let thread = self.last_thread()?;
                thread.signal_bytes = Some(bytes.get(..SIGNAL_SIZE)?.into());
                let signal = thread.signal.as_mut();
                if let Some(signal) = signal.filter(|signal| signal.number == number) {
                    signal.code = i32::from_le_bytes(field(bytes, SIGNAL_CODE)?);
                    signal.payload = u64::from_le_bytes(field(bytes, SIGNAL_PAYLOAD)?);
                }
            }
            (b"CORE", NT_AUXV) => self.auxiliary_vector = bytes.into(),
            (b"CORE", NT_FILE) => self.files = read_files(bytes)?,
            (b"CORE" | b"LINUX", other) => {
                if let Some(vectors) = VectorRegisters::from_note(other, bytes) {
                    self.last_thread()?.vectors = Some(vectors);
                }
            }
            _ => {}
        }
        Some(())
    }

    fn last_thread(&mut self) -> Option<&mut CoreThread> {
        self.threads.get_mut(self.order.last()?)
    }

    fn take_in_thread(&mut self, status: &[u8]) -> Option<()> {
        let tid = Tid::from_le_bytes(field(status, STATUS_TID)?);
        let number = i16::from_le_bytes(field(status, STATUS_SIGNAL)?).into();
        // Until its own note says more, it counts as raised by the kernel with no details.
        let signal = (self.order.is_empty() && number > 0).then_some(SignalInfo {
            number,
            code: libc::SI_KERNEL,
            payload: 0,
            has_default_action: true,
        });
        let integers = ThreadRegisters::from_note(field(status, STATUS_REGISTERS)?);
        if self.threads.contains_key(&tid) {
            return None;
        }
        let vectors = None;
        self.add_thread(
            tid,
            CoreThread {
                integers,
                vectors,
                signal,
                signal_bytes: None,
            },
        );
        Some(())
    }

    pub fn add_thread(&mut self, tid: Tid, thread: CoreThread) {
        self.threads.insert(tid, thread);
        self.order.push(tid);
    }

    /// The contents of the `PT_NOTE` segment.
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        let mut process = [0; PROCESS_COMMAND.end];
        put(&mut process, PROCESS_PID, &self.pid().to_le_bytes());
        for (range, text) in [(PROCESS_NAME, &self.name), (PROCESS_COMMAND, &self.command)] {
            let length = text.len().min(range.len() - 1);
            put(&mut process, range.start, &text.as_bytes()[..length]);
        }
        add_note(&mut out, "CORE", NT_PRPSINFO, &process);
        add_note(&mut out, "CORE", NT_AUXV, &self.auxiliary_vector);
        add_note(&mut out, "CORE", NT_FILE, &encode_files(&self.files));
        let signal = self.threads[&self.order[0]].signal;
        for tid in &self.order {
            // GDB takes the signal from the last thread.
            self.threads[tid].encode(*tid, signal.map_or(0, |it| it.number), &mut out);
        }
        out
    }
}

impl CoreThread {
    fn encode(&self, tid: Tid, number: i32, out: &mut Vec<u8>) {
        let mut status = [0; STATUS_SIZE];
        put(&mut status, 0, &number.to_le_bytes());
        put(&mut status, STATUS_SIGNAL, &(number as i16).to_le_bytes());
        put(&mut status, STATUS_TID, &tid.to_le_bytes());
        put(&mut status, STATUS_REGISTERS, &self.integers.to_note());
        status[STATUS_HAS_VECTORS] = self.vectors.is_some().into();
        add_note(out, "CORE", NT_PRSTATUS, &status);
        if let Some(bytes) = &self.signal_bytes {
            add_note(out, "CORE", NT_SIGINFO, bytes);
        }
        for (owner, note_type, bytes) in self.vectors.iter().flat_map(VectorRegisters::to_notes) {
            add_note(out, owner, note_type, bytes);
        }
    }
}

fn put(record: &mut [u8], offset: usize, bytes: &[u8]) {
    record[offset..][..bytes.len()].copy_from_slice(bytes);
}

fn add_note(out: &mut Vec<u8>, owner: &str, note_type: u32, contents: &[u8]) {
    let owner = [owner.as_bytes(), &[0]].concat();
    let header = [owner.len() as u32, contents.len() as u32, note_type];
    out.extend(header.map(u32::to_le_bytes).as_flattened());
    for part in [&owner, contents] {
        out.extend(part);
        out.resize(out.len().next_multiple_of(4), 0);
    }
}

/// `NT_FILE` has a count and the unit of offsets, then three words for each range, then the paths.
fn read_files(bytes: &[u8]) -> Option<Vec<FileRange>> {
    let word = |bytes, index: usize| field(bytes, 8 * index).map(u64::from_le_bytes);
    let table_size = (word(bytes, 0)? as usize).checked_mul(24)?;
    let unit = word(bytes, 1)?;
    let (table, paths) = bytes[16..].split_at_checked(table_size)?;
    let rows = table.chunks(24).zip(paths.split(|&byte| byte == 0));
    let files = rows.map(|(row, path)| {
        Some(FileRange {
            range: word(row, 0)?..word(row, 1)?,
            offset: word(row, 2)?.checked_mul(unit)?,
            path: OsStr::from_bytes(path).into(),
        })
    });
    let mut files: Vec<_> = files.collect::<Option<_>>()?;
    files.sort_by_key(|file| file.range.start);
    Some(files)
}

fn encode_files(files: &[FileRange]) -> Vec<u8> {
    let rows = files
        .iter()
        .flat_map(|it| [it.range.start, it.range.end, it.offset / PAGE_SIZE]);
    let words = [files.len() as u64, PAGE_SIZE].into_iter().chain(rows);
    let mut bytes: Vec<_> = words.flat_map(u64::to_le_bytes).collect();
    for file in files {
        bytes.extend(file.path.as_os_str().as_bytes());
        bytes.push(0);
    }
    bytes
}
