//! The process's memory: what the core holds, and then the constant parts of confirmed files.

use crate::PAGE_SIZE;
use files::Mapping;
use object::LittleEndian as LE;
use object::elf::{PF_R, PF_W, PT_LOAD, ProgramHeader64};
use object::read::elf::ProgramHeader;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use target::{Error, Memory, Result};

/// A segment of a core file or of an object's file.
struct Segment {
    /// In memory. The file may hold fewer bytes.
    size: u64,
    file: Rc<Mapping>,
    stored: Range<usize>,
    is_readable: bool,
}

/// Segments by their first address.
#[derive(Default)]
struct Segments(BTreeMap<u64, Segment>);

impl Segments {
    fn add(&mut self, header: &ProgramHeader64<LE>, bias: u64, file: &Rc<Mapping>) {
        let size = header.p_memsz(LE);
        if header.p_type(LE) != PT_LOAD || size == 0 {
            return;
        }
        let start = header.p_offset(LE);
        let end = start.saturating_add(header.p_filesz(LE).min(size));
        let within_file = |offset: u64| file.len().min(offset as usize);
        let segment = Segment {
            size,
            file: file.clone(),
            stored: within_file(start)..within_file(end),
            is_readable: header.p_flags(LE).contains(PF_R),
        };
        self.0
            .insert(header.p_vaddr(LE).wrapping_add(bias), segment);
    }

    /// The segment that covers `address`, and how far into it that is.
    fn at(&self, address: u64) -> Option<(&Segment, usize)> {
        let (start, segment) = self.0.range(..=address).next_back()?;
        (address - start < segment.size).then_some((segment, (address - start) as usize))
    }

    /// The stored bytes from `address` to the end of its segment, if there are any.
    fn bytes_from(&self, address: u64) -> Option<&[u8]> {
        let (segment, offset) = self.at(address)?;
        let bytes = segment.file[segment.stored.clone()].get(offset..)?;
        (!bytes.is_empty()).then_some(bytes)
    }
}

pub struct CoreMemory {
    dumped: Segments,
    constants: Segments,
    /// The ranges that showed files, by address. GDB writes no segment for those that it omits.
    mapped: Vec<Range<u64>>,
}

impl CoreMemory {
    pub fn new(core: Mapping, headers: &[ProgramHeader64<LE>], mapped: Vec<Range<u64>>) -> Self {
        let core = Rc::new(core);
        let mut dumped = Segments::default();
        for header in headers {
            dumped.add(header, 0, &core);
        }
        Self {
            dumped,
            constants: Segments::default(),
            mapped,
        }
    }

    /// Lets an object's file fill in its code and constants. Its writable segments stay unknown
    /// where the core omits them, since the program may have changed them.
    pub fn add_object(&mut self, file: Mapping, bias: u64) {
        let file = Rc::new(file);
        for header in crate::identity::segments(&file) {
            if !header.p_flags(LE).contains(PF_W) {
                self.constants.add(header, bias, &file);
            }
        }
    }

    /// What the core itself holds from `address` to the end of a segment.
    pub fn dumped_from(&self, address: u64) -> &[u8] {
        self.dumped.bytes_from(address).unwrap_or_default()
    }

    /// The rest of a page that allowed no access. Device pointers lie in such pages, which are
    /// saved as zeros if at all, so only one that holds something else counts.
    fn protected_from(&self, address: u64) -> Result<&[u8]> {
        let offset = address % PAGE_SIZE;
        let page = self.dumped_from(address - offset).get(..PAGE_SIZE as usize);
        let page = page.filter(|page| page.iter().any(|&byte| byte != 0));
        Ok(&page.ok_or(Error::Inaccessible(address))?[offset as usize..])
    }

    fn bytes_from(&self, address: u64) -> Result<&[u8]> {
        let segment = self.dumped.at(address);
        if segment.is_some_and(|(segment, _)| !segment.is_readable) {
            return self.protected_from(address);
        }
        let bytes = self.dumped.bytes_from(address);
        bytes
            .or_else(|| self.constants.bytes_from(address))
            .ok_or_else(|| {
                let next = self.mapped.partition_point(|range| range.end <= address);
                let is_mapped = self
                    .mapped
                    .get(next)
                    .is_some_and(|range| range.start <= address);
                match segment.is_some() || is_mapped {
                    true => Error::NotInCore(address),
                    false => Error::Inaccessible(address),
                }
            })
    }
}

impl Memory for &CoreMemory {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        let mut done = 0;
        while done < buffer.len() {
            let bytes = self.bytes_from(address.wrapping_add(done as u64))?;
            let count = bytes.len().min(buffer.len() - done);
            buffer[done..][..count].copy_from_slice(&bytes[..count]);
            done += count;
        }
        Ok(())
    }

    fn write(&self, _: u64, _: &[u8]) -> Result<()> {
        Err(Error::Failed("A core file cannot be changed.".into()))
    }
}
