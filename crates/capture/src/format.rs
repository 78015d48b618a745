//! The file: a header, the compressed index, and the blocks of memory.

use crate::index::{Block, Index};
use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use target::cancellation;

const MAGIC: &[u8; 8] = b"\x89SIMTCAP";
/// It grows only when an older reader would misread a file. A new field of the index needs none.
const VERSION: u32 = 1;
const HEADER_SIZE: u64 = 32;
/// The bytes of memory in each block but the last.
pub const BLOCK_SIZE: u64 = 1 << 20;
/// The limit on the index's JSON, with the PTX and the sources.
const MAX_INDEX_SIZE: u64 = 1 << 30;
/// The program waits while its memory is compressed, so this is the fastest ordinary level.
const LEVEL: i32 = 1;

/// Whether the file starts as a capture does, even if it ends there.
pub fn is_capture(path: &Path) -> bool {
    let start = files::first_bytes(path, MAGIC.len());
    start.is_ok_and(|start| !start.is_empty() && MAGIC.starts_with(&start))
}

/// One frame, with the checksum of its contents.
pub fn compress(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut compressor = zstd::bulk::Compressor::new(LEVEL)?;
    compressor.include_checksum(true)?;
    compressor.compress(bytes)
}

/// The contents of a block, in a file whose data begin at `data_start`.
pub fn read_block(file: &File, data_start: u64, block: Block) -> io::Result<Vec<u8>> {
    let mut frame = vec![0; block.size as usize];
    file.read_exact_at(&mut frame, data_start + block.offset)?;
    zstd::bulk::decompress(&frame, BLOCK_SIZE as usize)
}

/// Gives `visit` those bytes of a file, in parts.
fn stream(
    file: &File,
    bytes: Range<u64>,
    mut visit: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    crate::ranges::steps(bytes, BLOCK_SIZE).try_for_each(|step| {
        cancellation::check().map_err(io::Error::other)?;
        let mut part = vec![0; (step.end - step.start) as usize];
        file.read_exact_at(&mut part, step.start)?;
        visit(&part)
    })
}

/// The header's checksum: that of `start`, and then of those bytes of a file.
fn checksum(start: &[u8], file: &File, bytes: Range<u64>) -> io::Result<u32> {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(start);
    stream(file, bytes, |part| {
        hasher.update(part);
        Ok(())
    })?;
    Ok(hasher.finalize())
}

/// Writes a capture whose blocks are all of `data`.
pub fn write(output: &mut impl Write, index: &Index, data: &File) -> io::Result<()> {
    let json = serde_json::to_vec(index)?;
    if json.len() as u64 > MAX_INDEX_SIZE {
        return Err(io::Error::other("its PTX and sources are over 1 GiB"));
    }
    let index = compress(&json)?;
    let data_size = data.metadata()?.len();
    let sizes = [index.len() as u64, data_size].map(u64::to_le_bytes);
    let checked = [sizes.as_flattened(), &index].concat();
    let checksum = checksum(&checked, data, 0..data_size)?;
    let numbers = [VERSION, checksum].map(u32::to_le_bytes);
    output.write_all(&[MAGIC, numbers.as_flattened(), &checked].concat())?;
    stream(data, 0..data_size, |part| output.write_all(part))
}

/// The index of a whole and undamaged file, and where its data are. Each error is a clause.
pub fn read(file: &File) -> io::Result<(Index, Range<u64>)> {
    let refuse = |clause: String| Err(io::Error::other(clause));
    let size = file.metadata()?.len();
    let mut header = [0; HEADER_SIZE as usize];
    if size < HEADER_SIZE {
        return refuse("it is cut short. Copy it again".into());
    }
    file.read_exact_at(&mut header, 0)?;
    let number = |bytes: Range<usize>| {
        let from_highest = header[bytes].iter().rev();
        from_highest.fold(0, |number, &byte| number << 8 | u64::from(byte))
    };
    let version = number(8..12);
    if !header.starts_with(MAGIC) || version == 0 {
        return refuse("it is not a capture".into());
    }
    if version > VERSION.into() {
        return refuse(format!(
            "its format is version {version}, and this simtdbg reads up to {VERSION}. Use a newer \
             simtdbg"
        ));
    }
    let data_start = HEADER_SIZE.saturating_add(number(16..24));
    let end = data_start.saturating_add(number(24..32));
    if size < end {
        return refuse(format!(
            "it is cut short, with {size} of its {end} bytes. Copy it again"
        ));
    }
    if size > end || u64::from(checksum(&[], file, 16..end)?) != number(12..16) {
        return Err(damaged("its checksum is wrong"));
    }
    let mut rest = file;
    io::Seek::seek(&mut rest, io::SeekFrom::Start(HEADER_SIZE))?;
    let decoder = zstd::Decoder::new(rest.take(data_start - HEADER_SIZE))?;
    let json = io::BufReader::new(decoder.take(MAX_INDEX_SIZE));
    let index = serde_json::from_reader(json).map_err(damaged)?;
    Ok((index, data_start..end))
}

pub fn damaged(how: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("it is damaged ({how}). Copy or capture it again"))
}
