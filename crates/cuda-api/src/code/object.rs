//! The functions of a stripped object, as its unwinding tables list them, and what their code
//! refers to.

use arch::{ControlTransfer, DataReference, HostInstruction};
use debuginfo::Image;

/// The start of `.eh_frame_hdr` as every linker writes it: version 1, then fields of four bytes.
const TABLE_FORMAT: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
const TABLE_HEADER_SIZE: usize = 12;
const MAX_NAME_LENGTH: usize = 128;
/// No function of interest is longer.
pub const MAX_FUNCTION_SIZE: u64 = 2048;

/// An object whose functions are known only by their index in the order of addresses.
pub struct StrippedObject<'a> {
    image: &'a Image,
    /// For each function, the offsets from `base` of its code and its unwinding entry.
    table: &'a [[u8; 8]],
    base: u64,
}

impl<'a> StrippedObject<'a> {
    pub fn new(image: &'a Image) -> Option<Self> {
        let header = image
            .section_data(".eh_frame_hdr")
            .filter(|header| header.starts_with(&TABLE_FORMAT))?;
        let table = header.get(TABLE_HEADER_SIZE..)?.as_chunks().0;
        let table = table.get(..usize::try_from(i32_at(header, 8)?).ok()?)?;
        Some(Self {
            image,
            table,
            base: image.section_range(".eh_frame_hdr")?.start,
        })
    }

    pub fn function_count(&self) -> usize {
        self.table.len()
    }

    pub fn start(&self, function: usize) -> Option<u64> {
        Some(
            self.base
                .wrapping_add_signed(i32_at(self.table.get(function)?, 0)?.into()),
        )
    }

    /// The distance to the next function's start. Unlike [`Self::size`], it reads only the table.
    pub fn room(&self, function: usize) -> Option<u64> {
        self.start(function + 1)?.checked_sub(self.start(function)?)
    }

    pub fn size(&self, function: usize) -> Option<u64> {
        let entry = self
            .base
            .wrapping_add_signed(i32_at(self.table.get(function)?, 4)?.into());
        let bytes = self.image.bytes_at(entry)?;
        // That the start is where it should be shows that the entry has the usual encoding.
        let start = entry
            .wrapping_add(8)
            .wrapping_add_signed(i32_at(bytes, 8)?.into());
        u64::try_from(i32_at(bytes, 12)?)
            .ok()
            .filter(|_| Some(start) == self.start(function))
    }

    /// Where the function's last instruction jumps to.
    pub fn tail_call(&self, function: usize) -> Option<u64> {
        match self.instructions(function)?.last()?.transfer() {
            ControlTransfer::Jump(target) => Some(target),
            _ => None,
        }
    }

    /// The name of a runtime function that the code refers to, if there is exactly one.
    pub fn name_mentioned(&self, function: usize) -> Option<&'a str> {
        let instructions = self.instructions(function)?;
        let mut names =
            instructions.filter_map(|instruction| match instruction.data_reference()? {
                DataReference::Address(address) => self.name_at(address),
                // CUDA 12.0 keeps pointers to the names among its constants.
                DataReference::Access(address) => self.name_at(self.pointer_at(address)?),
            });
        let name = names.next()?;
        names.all(|other| other == name).then_some(name)
    }

    fn instructions(&self, function: usize) -> Option<impl Iterator<Item = HostInstruction>> {
        let start = self.start(function)?;
        let size = self
            .size(function)
            .filter(|&size| size <= MAX_FUNCTION_SIZE)?;
        let code = self.image.bytes_at(start)?.get(..size as usize)?;
        Some(HostInstruction::decode_all(code, start))
    }

    fn name_at(&self, address: u64) -> Option<&'a str> {
        let bytes = self.image.bytes_at(address)?;
        let length = bytes
            .iter()
            .take(MAX_NAME_LENGTH)
            .position(|&byte| byte == 0)?;
        let name = str::from_utf8(&bytes[..length]).ok()?;
        let rest = name.trim_start_matches('_').strip_prefix("cuda")?;
        let is_identifier = rest
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        (is_identifier && rest.starts_with(|first: char| first.is_ascii_uppercase()))
            .then_some(name)
    }

    /// What the pointer at `address` holds once the object is loaded.
    fn pointer_at(&self, address: u64) -> Option<u64> {
        let bias = self.image.bias();
        let stored = u64_at(self.image.bytes_at(address)?, 0).filter(|&stored| stored != 0);
        Some(
            stored
                .or_else(|| self.addend(address.wrapping_sub(bias)))?
                .wrapping_add(bias),
        )
    }

    /// The value that a relocation gives the pointer at `place`, since lld does not also store it.
    /// Relative relocations come first, sorted by address.
    fn addend(&self, place: u64) -> Option<u64> {
        let relocations = self.image.section_data(".rela.dyn")?.as_chunks::<24>().0;
        let relative = relocations.partition_point(|entry| {
            u64_at(entry, 8) == Some(arch::elf::RELATIVE_RELOCATION.into())
        });
        let index = relocations[..relative]
            .binary_search_by_key(&Some(place), |entry| u64_at(entry, 0))
            .ok()?;
        u64_at(&relocations[index], 16)
    }
}

fn i32_at(bytes: &[u8], offset: usize) -> Option<i32> {
    Some(i32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

fn u64_at(bytes: &[u8], offset: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}
