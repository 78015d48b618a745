//! Finds the PTX in whatever a program loads: text, a fatbin, a cubin, an object file, an archive or the result of
//! `cuLinkComplete`.

use crate::error::{Error, Refusal, Result};
use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection};
use ptx::fatbin::{self, CONTAINER_HEADER_SIZE, CONTAINER_MAGIC, Container, WRAPPER_MAGIC};
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use target::Memory;

/// The largest image, in bytes.
const MAX_SIZE: u64 = 2 << 30;
/// The most objects in a program linked with `-rdc`.
const MAX_OBJECTS: u64 = 1 << 16;
const ELF_MAGIC: u32 = u32::from_le_bytes(*b"\x7fELF");
/// Starts our stand-in for a linked cubin. Its size follows, then names and texts that each end in NUL.
const BUNDLE_MAGIC: u32 = u32::from_le_bytes(*b"\x7fPTX");
const BUNDLE_HEADER_SIZE: usize = 12;

const BARE_CUBIN: &str = "This cubin was built without PTX, which the emulator needs. Build it with -lineinfo or -G, or load \
                          its PTX. If a library compiled it, turn on that library's line information and clear its cache.";

pub type Texts = Vec<Arc<ptx::Module>>;

fn magic_of(bytes: &[u8]) -> Option<u32> {
    bytes.first_chunk().copied().map(u32::from_le_bytes)
}

fn damaged(cause: impl std::fmt::Display) -> Refusal {
    Error::InvalidKernelImage.because(format!("Cannot load device code: {cause}. Build it again."))
}

fn unreadable(cause: target::Error) -> Refusal {
    damaged(format_args!("it is truncated, or not where the program says ({cause})"))
}

/// The PTX of the image at `address`.
pub fn from_memory(memory: &dyn Memory, address: u64) -> Result<Texts, Refusal> {
    let mut texts = Vec::new();
    for part in parts(memory, address)? {
        texts.extend(texts_in(&read(memory, part)?, None)?);
    }
    with_ptx(texts)
}

pub fn from_file(path: &Path) -> Result<Texts, Refusal> {
    let cannot_read = |cause| Error::FileNotFound.because(format!("Cannot read {}: {cause}.", path.display()));
    let mut bytes = Vec::new();
    let metadata = std::fs::metadata(path).map_err(cannot_read)?;
    if !metadata.is_file() || metadata.len() > MAX_SIZE {
        return Err(cannot_read(std::io::Error::other("it is not a regular file of at most 2 GiB")));
    }
    std::fs::File::open(path).and_then(|mut file| file.read_to_end(&mut bytes)).map_err(cannot_read)?;
    from_bytes(&bytes, Some(&path.to_string_lossy()))
}

/// An archive may well have no device code.
fn from_bytes(bytes: &[u8], name: Option<&str>) -> Result<Texts, Refusal> {
    if bytes.starts_with(&object::archive::MAGIC) { texts_in_archive(bytes) } else { with_ptx(texts_in(bytes, name)?) }
}

fn with_ptx(texts: Texts) -> Result<Texts, Refusal> {
    if texts.is_empty() {
        return Err(Error::NoKernelImageForDevice.because(
            "This device code was built without PTX, which the emulator needs. Build it with -arch=sm_90, or add \
             -gencode arch=compute_90,code=compute_90 to nvcc's flags.",
        ));
    }
    Ok(texts)
}

/// The images that the one at `address` stands for. After a device link the PTX is only in those of the objects.
fn parts(memory: &dyn Memory, address: u64) -> Result<Vec<u64>, Refusal> {
    let start = memory.read_c_string(address, 4).map_err(unreadable)?;
    if magic_of(&start) != Some(WRAPPER_MAGIC) {
        return Ok(vec![address]);
    }
    let word = |address: u64, index: u64| memory.read_u64(address.wrapping_add(8 * index)).map_err(unreadable);
    let (version, container, objects) = (word(address, 0)? >> 32, word(address, 1)?, word(address, 2)?);
    let listed = (0..MAX_OBJECTS).take_while(|_| version == 2 && objects != 0).map(|index| word(objects, index));
    let parts: Vec<_> = listed.take_while(|part| !matches!(part, Ok(0))).collect::<Result<_, _>>()?;
    Ok(if parts.is_empty() { vec![container] } else { parts })
}

/// The bytes of an image, which says itself where it ends.
fn read(memory: &dyn Memory, address: u64) -> Result<Vec<u8>, Refusal> {
    let field = |offset: u64| memory.read_u64(address.wrapping_add(offset)).map_err(unreadable);
    let size = match magic_of(&memory.read_c_string(address, 4).map_err(unreadable)?) {
        Some(CONTAINER_MAGIC) => {
            let mut header = [0; CONTAINER_HEADER_SIZE];
            memory.read(address, &mut header).map_err(unreadable)?;
            Container::size(&header).map_err(damaged)? as u64
        }
        Some(ELF_MAGIC) => {
            // The tables of segments and of sections come last.
            let [segment_size, segments, section_size, sections] =
                bytemuck::cast::<_, [u16; 4]>(field(54)?).map(u64::from);
            field(32)?.saturating_add(segment_size * segments).max(field(40)?.saturating_add(section_size * sections))
        }
        Some(BUNDLE_MAGIC) => field(4)?,
        _ => return memory.read_c_string(address, MAX_SIZE as usize).map_err(unreadable),
    };
    read_sized(memory, address, size)
}

fn read_sized(memory: &dyn Memory, address: u64, size: u64) -> Result<Vec<u8>, Refusal> {
    if size > MAX_SIZE {
        return Err(damaged(format_args!("it claims {size} bytes, and the limit is {MAX_SIZE}")));
    }
    let mut bytes = vec![0; size as usize];
    memory.read(address, &mut bytes).map_err(unreadable)?;
    Ok(bytes)
}

/// The PTX of an image whose size the program gives, so that a text need not end in NUL.
pub fn from_sized(memory: &dyn Memory, address: u64, size: u64) -> Result<Texts, Refusal> {
    let bytes = read_sized(memory, address, size)?;
    if magic_of(&bytes) == Some(WRAPPER_MAGIC) { from_memory(memory, address) } else { from_bytes(&bytes, None) }
}

fn texts_in(bytes: &[u8], name: Option<&str>) -> Result<Texts, Refusal> {
    match magic_of(bytes) {
        Some(CONTAINER_MAGIC) => texts_in_container(&Container::parse(bytes).map_err(damaged)?),
        Some(ELF_MAGIC) => texts_in_elf(bytes),
        Some(BUNDLE_MAGIC) => {
            let strings: Vec<_> =
                bytes.get(BUNDLE_HEADER_SIZE..).unwrap_or_default().split(|&byte| byte == 0).collect();
            strings.chunks_exact(2).map(|pair| parse(pair[1], Some(&String::from_utf8_lossy(pair[0])))).collect()
        }
        _ => Ok(vec![parse(bytes, name)?]),
    }
}

fn texts_in_container(container: &Container) -> Result<Texts, Refusal> {
    if let Some(entry) = container.best_ptx() {
        let stem = entry.source_name.and_then(|source| Path::new(source.trim()).file_stem());
        let name = stem.map(|stem| format!("{}.ptx", stem.display()));
        return Ok(vec![parse(&entry.payload().map_err(damaged)?, name.as_deref())?]);
    }
    container.best_cubin().map_or(Ok(Vec::new()), |cubin| texts_in_cubin(&cubin.payload().map_err(damaged)?))
}

/// `None` unless it is a host object with device code.
fn fatbins_of(object: &[u8]) -> Result<Option<&[u8]>, Refusal> {
    let file = object::File::parse(object).map_err(damaged)?;
    let section = file.section_by_name("__nv_relfatbin").or_else(|| file.section_by_name(".nv_fatbin"));
    section.map(|section| section.data().map_err(damaged)).transpose()
}

fn texts_in_section(fatbins: &[u8]) -> Result<Texts, Refusal> {
    let mut texts = Vec::new();
    for container in fatbin::containers(fatbins) {
        texts.extend(texts_in_container(&container.map_err(damaged)?)?);
    }
    Ok(texts)
}

fn texts_in_elf(bytes: &[u8]) -> Result<Texts, Refusal> {
    if let Some(fatbins) = fatbins_of(bytes)? {
        return texts_in_section(fatbins);
    }
    let texts = texts_in_cubin(bytes)?;
    if texts.is_empty() { Err(Error::NoKernelImageForDevice.because(BARE_CUBIN)) } else { Ok(texts) }
}

fn texts_in_cubin(bytes: &[u8]) -> Result<Texts, Refusal> {
    let texts = debuginfo::Image::from_cubin(bytes.into()).map_err(damaged)?.recover_ptx();
    texts.into_iter().map(|text| text.map(Arc::new).map_err(damaged)).collect()
}

/// Every member but NVIDIA's device runtime: what the emulator has of that is built in.
fn texts_in_archive(bytes: &[u8]) -> Result<Texts, Refusal> {
    let mut texts = Vec::new();
    for member in ArchiveFile::parse(bytes).map_err(damaged)?.members() {
        let member = member.map_err(damaged)?;
        let data = member.data(bytes).map_err(damaged)?;
        if magic_of(data) == Some(ELF_MAGIC) && !member.name().starts_with(b"cuda_device_runtime") {
            texts.extend(texts_in_section(fatbins_of(data)?.unwrap_or_default())?);
        }
    }
    Ok(texts)
}

fn parse(text: &[u8], name: Option<&str>) -> Result<Arc<ptx::Module>, Refusal> {
    ptx::parse(text, name).map(Arc::new).map_err(|error| {
        let has_version = text.windows(b".version".len()).any(|word| word == b".version");
        if has_version { Error::InvalidPtx } else { Error::InvalidKernelImage }
            .because(format!("Cannot load PTX: {error}"))
    })
}

/// An image that loads as `texts`.
pub fn bundle(texts: &Texts) -> Vec<u8> {
    let body: Vec<u8> =
        texts.iter().flat_map(|text| [&*text.name, "\0", &text.text, "\0"]).flat_map(str::bytes).collect();
    let size = (BUNDLE_HEADER_SIZE + body.len()) as u64;
    [&BUNDLE_MAGIC.to_le_bytes()[..], &size.to_le_bytes(), &body].concat()
}
