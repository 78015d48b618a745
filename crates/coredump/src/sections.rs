//! The tree of sections: each belongs to one entry of the table that is its parent.

use crate::file::{CoreBytes, CoreSlice};
use crate::format::{FileHeader, FixedRecord, STRING_TABLE, SectionHeader, SectionKind};
use crate::salvage;

/// A file with more is taken to be damaged. Sixteen full GPUs make about 20 million.
const MAX_SECTIONS: u64 = 1 << 26;
const MAX_STRING_LENGTH: usize = 1024;

/// The index of a section.
pub type SectionId = u32;

/// An entry of a table, as the owner of other sections.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct TableEntry {
    pub table: SectionId,
    pub entry: u32,
}

impl TableEntry {
    /// Owns the sections that belong to no table.
    pub const FILE: Self = Self { table: 0, entry: 0 };
}

/// The part of `bytes` that is `size` long from `offset` on, or as much of it as there is.
pub fn part_of(bytes: &[u8], offset: u64, size: u64) -> &[u8] {
    let rest = bytes.get(offset as usize..).unwrap_or_default();
    &rest[..rest.len().min(size as usize)]
}

/// The table of section headers of an ELF file, and the size that it should have.
pub fn header_table(elf: &[u8]) -> (&[u8], u64) {
    let header = FileHeader::read(elf);
    let rest = part_of(elf, header.sections_offset, u64::MAX);
    // A count that does not fit the file's header is in the first section's.
    let count = if header.section_count == 0 {
        SectionHeader::read(rest).size
    } else {
        header.section_count.into()
    };
    let size = count.max(1).saturating_mul(SectionHeader::SIZE as u64);
    (part_of(rest, 0, size), size)
}

/// The least size of a core that is still being written, by what it holds so far. The file is whole
/// once it is that long.
pub fn size_so_far(file: &std::fs::File) -> u64 {
    let Ok(bytes) = files::Mapping::of_private(file) else {
        return 0;
    };
    let (_, size) = header_table(&bytes);
    FileHeader::read(&bytes)
        .sections_offset
        .saturating_add(size)
}

pub fn headers_in(table: &[u8]) -> impl Iterator<Item = SectionHeader> {
    table
        .chunks_exact(SectionHeader::SIZE)
        .map(SectionHeader::read)
}

pub struct SectionTree {
    file: CoreBytes,
    /// Reconstructed headers, if the file has lost its own.
    salvaged: Option<Vec<SectionHeader>>,
    /// Table, kind, entry and section, sorted. The headers themselves stay in the file.
    index: Vec<(SectionId, u32, u32, SectionId)>,
    /// How many sections reach past the end of the file.
    truncated_count: usize,
}

impl SectionTree {
    pub fn of_core(file: CoreBytes) -> Result<Self, String> {
        let bytes = file.as_ref();
        FileHeader::of_core(bytes)?;
        let (table, size) = header_table(bytes);
        if size > MAX_SECTIONS * SectionHeader::SIZE as u64 {
            return Err(format!(
                "it is damaged, or has more than the limit of {MAX_SECTIONS} sections"
            ));
        }
        let is_lost = (table.len() as u64) < size
            && !headers_in(table).any(|header| header.kind == SectionKind::Sms as u32);
        let salvaged = is_lost.then(|| salvage::headers(bytes)).flatten();
        let count = salvaged
            .as_ref()
            .map_or(table.len() / SectionHeader::SIZE, Vec::len);
        let length = bytes.len() as u64;
        let mut sections = Self {
            file,
            salvaged,
            index: Vec::with_capacity(count),
            truncated_count: 0,
        };
        for id in 1..count as SectionId {
            let header = sections.header(id);
            sections.truncated_count +=
                usize::from(header.offset.saturating_add(header.size) > length);
            sections
                .index
                .push((header.parent, header.kind, header.parent_entry, id));
        }
        sections.index.sort_unstable();
        Ok(sections)
    }

    /// A clause that says how much of the file there is, if that is not all.
    pub fn truncation(&self) -> Option<String> {
        let bytes = self.file.as_ref();
        let whole = FileHeader::read(bytes)
            .sections_offset
            .saturating_add(header_table(bytes).1);
        (whole > bytes.len() as u64).then(|| format!("it has {} of its {whole} bytes", bytes.len()))
    }

    pub fn damage(&self) -> Option<String> {
        let Some(extent) = self.truncation() else {
            let count = self.truncated_count;
            return (count > 0)
                .then(|| format!("The core file lacks all or part of {count} of its sections."));
        };
        let loss = match self.salvaged {
            Some(_) => "Its threads and memory are lost; its code and launches remain.",
            None => "Some threads, with their registers and memory, may be missing.",
        };
        Some(format!("The core file is truncated: {extent}. {loss}"))
    }

    pub fn header(&self, id: SectionId) -> SectionHeader {
        if let Some(headers) = &self.salvaged {
            return headers.get(id as usize).copied().unwrap_or_default();
        }
        let size = SectionHeader::SIZE as u64;
        SectionHeader::read(part_of(
            header_table(self.file.as_ref()).0,
            u64::from(id) * size,
            size,
        ))
    }

    pub fn data(&self, id: SectionId) -> &[u8] {
        let header = self.header(id);
        part_of(self.file.as_ref(), header.offset, header.size)
    }

    pub fn part(&self, id: SectionId) -> CoreSlice {
        let SectionHeader { offset, size, .. } = self.header(id);
        CoreSlice {
            file: self.file.clone(),
            offset,
            size,
        }
    }

    fn find(
        &self,
        table: SectionId,
        kind: u32,
        first_entry: u32,
    ) -> impl Iterator<Item = (u32, SectionId)> {
        let start = self
            .index
            .partition_point(|key| *key < (table, kind, first_entry, 0));
        self.index[start..]
            .iter()
            .take_while(move |key| (key.0, key.1) == (table, kind))
            .map(|key| (key.2, key.3))
    }

    /// The sections of one kind that belong to any entry of `table`, each with that entry's number.
    pub fn children(
        &self,
        table: SectionId,
        kind: SectionKind,
    ) -> impl Iterator<Item = (u32, SectionId)> {
        self.find(table, kind as u32, 0)
    }

    pub fn child(&self, owner: TableEntry, kind: SectionKind) -> Option<SectionId> {
        let (entry, id) = self.find(owner.table, kind as u32, owner.entry).next()?;
        (entry == owner.entry).then_some(id)
    }

    /// The entries of the table of one kind that `owner` has.
    pub fn entries<T: FixedRecord>(
        &self,
        owner: TableEntry,
        kind: SectionKind,
    ) -> impl Iterator<Item = (TableEntry, T)> {
        self.child(owner, kind).into_iter().flat_map(|table| {
            let size = self.header(table).entry_size as usize;
            let data = if size < T::MIN_SIZE {
                &[]
            } else {
                self.data(table)
            };
            data.chunks_exact(size.max(1))
                .zip(0..)
                .map(move |(bytes, entry)| (TableEntry { table, entry }, T::read(bytes)))
        })
    }

    /// A string that a table refers to.
    pub fn string(&self, offset: u64) -> Option<String> {
        let names = SectionId::from(FileHeader::read(self.file.as_ref()).names_section);
        let (_, id) = self.find(0, STRING_TABLE, 0).find(|(_, id)| *id != names)?;
        let text = std::ffi::CStr::from_bytes_until_nul(part_of(
            self.data(id),
            offset,
            MAX_STRING_LENGTH as u64,
        ))
        .ok()?;
        Some(text.to_string_lossy().into_owned())
    }
}
