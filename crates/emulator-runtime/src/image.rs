//! Finds the PTX in whatever a program loads: text, a fatbin, a cubin, an object file, an archive
//! or the result of `cuLinkComplete`.

use crate::error::{Error, Refusal, Result};
use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection};
use ptx::fatbin::{self, CONTAINER_HEADER_SIZE, CONTAINER_MAGIC, Container, Kind, WRAPPER_MAGIC};
use rustc_hash::FxHashSet;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use target::Memory;

/// The largest image, in bytes.
const MAX_SIZE: u64 = 2 << 30;
/// The most objects in a program linked with `-rdc`.
const MAX_OBJECTS: u64 = 1 << 16;
const ELF_MAGIC: u32 = u32::from_le_bytes(*b"\x7fELF");
/// Starts the bundle of PTX that `cuLinkComplete` gives in place of a cubin. The bundle's size
/// follows, then names and texts that each end in NUL.
const BUNDLE_MAGIC: u32 = u32::from_le_bytes(*b"\x7fPTX");
const BUNDLE_HEADER_SIZE: usize = 12;

const BARE_CUBIN: &str = "This cubin was built without PTX, which the emulator needs. Build it \
    with -lineinfo or -G, or load its PTX. If a library compiled it, turn on that library's line \
    information and clear its cache.";

const ONLY_LTO_IR: &str = "This device code was built as LTO IR and without PTX, which the \
    emulator needs. Compile and link it with -lineinfo, or build it with -arch=sm_90 -dlto, \
    which keeps the PTX too.";

/// The PTX of one module.
pub type Texts = Vec<Arc<ptx::Module>>;

fn magic_of(bytes: &[u8]) -> Option<u32> {
    bytes.first_chunk().copied().map(u32::from_le_bytes)
}

fn damaged(cause: impl std::fmt::Display) -> Refusal {
    Error::InvalidKernelImage.because(format!("Cannot load device code: {cause}. Build it again."))
}

fn unreadable(cause: target::Error) -> Refusal {
    damaged(format_args!(
        "it is truncated, or not where the program says ({cause})"
    ))
}

/// The PTX of the image at `address`.
pub fn ptx_in_memory(memory: &dyn Memory, address: u64) -> Result<Texts, Refusal> {
    let Wrapped { whole, objects } = unwrap(memory, address)?;
    if objects.is_empty() {
        return ptx_in_bytes(&read(memory, whole)?, None);
    }
    let objects = objects
        .into_iter()
        .map(|object| read(memory, object))
        .collect::<Result<Vec<_>, _>>()?;
    let holds = |object: &[u8], test: fn(&Container) -> bool| {
        Container::parse(object).is_ok_and(|it| test(&it))
    };
    let needs_linked = objects
        .iter()
        .any(|object| holds(object, |container| container.has_only_lto_ir()));
    let mut texts = Vec::new();
    for object in &objects {
        // The link compiles all the LTO IR as one text.
        if !needs_linked
            || !holds(object, |container| {
                container.other_kinds().any(|kind| kind == Kind::LtoIr)
            })
        {
            texts.extend(texts_in(object, None)?);
        }
    }
    if needs_linked {
        let own: FxHashSet<_> = texts
            .iter()
            .flat_map(|text| strong_definitions(text))
            .collect();
        let mut linked = texts_in(&read(memory, whole)?, None)?;
        linked.retain(|text| !strong_definitions(text).any(|name| own.contains(name)));
        if linked.is_empty() {
            return Err(Error::NoKernelImageForDevice.because(ONLY_LTO_IR));
        }
        texts.extend(linked);
    }
    if texts.is_empty() {
        Err(lack_of_ptx(&objects.concat()))
    } else {
        Ok(texts)
    }
}

/// The bytes of the image at `address`, for [`ptx_in_bytes`].
pub fn copy_image(memory: &dyn Memory, address: u64) -> Result<Vec<u8>, Refusal> {
    read(memory, unwrap(memory, address)?.whole)
}

/// The names that no other text of a link may define.
fn strong_definitions(text: &ptx::Module) -> impl Iterator<Item = &str> {
    let functions = text
        .functions
        .iter()
        .filter(|it| it.is_defined)
        .map(|it| (it.linkage, &*it.name));
    let variables = text.variables.iter().map(|it| (it.linkage, &*it.name));
    functions
        .chain(variables)
        .filter(|(linkage, _)| *linkage == ptx::Linkage::Visible)
        .map(|(_, name)| name)
}

/// The parsed PTX texts in a file of any kind that `cuModuleLoad` takes.
pub fn ptx_in_file(path: &Path) -> Result<Texts, Refusal> {
    let cannot_read =
        |cause| Error::FileNotFound.because(format!("Cannot read {}: {cause}.", path.display()));
    let mut bytes = Vec::new();
    let metadata = std::fs::metadata(path).map_err(cannot_read)?;
    if !metadata.is_file() || metadata.len() > MAX_SIZE {
        return Err(cannot_read(std::io::Error::other(
            "it is not a regular file of at most 2 GiB",
        )));
    }
    std::fs::File::open(path)
        .and_then(|mut file| file.read_to_end(&mut bytes))
        .map_err(cannot_read)?;
    ptx_in_bytes(&bytes, Some(&path.to_string_lossy()))
}

/// The PTX of an image. Having none is an error, except for an archive.
pub fn ptx_in_bytes(bytes: &[u8], name: Option<&str>) -> Result<Texts, Refusal> {
    if bytes.starts_with(&object::archive::MAGIC) {
        return texts_in_archive(bytes);
    }
    let texts = texts_in(bytes, name)?;
    if texts.is_empty() {
        Err(lack_of_ptx(
            fatbins_of(bytes).ok().flatten().unwrap_or(bytes),
        ))
    } else {
        Ok(texts)
    }
}

/// Why these containers gave no text.
fn lack_of_ptx(fatbins: &[u8]) -> Refusal {
    let containers: Vec<_> = fatbin::containers(fatbins).into_iter().flatten().collect();
    let reason = match containers.iter().flat_map(Container::other_kinds).max() {
        Some(Kind::LtoIr) => ONLY_LTO_IR.into(),
        Some(kind) => format!(
            "This device code holds {kind}, which the emulator cannot read, and no PTX beside it. \
             Run it on a GPU, or add -gencode arch=compute_90,code=compute_90 to nvcc's flags."
        ),
        None => "This device code was built without PTX, which the emulator needs. Build it with \
             -arch=sm_90, or add -gencode arch=compute_90,code=compute_90 to nvcc's flags."
            .into(),
    };
    Error::NoKernelImageForDevice.because(reason)
}

/// The addresses of the images that a program's wrapper stands for.
struct Wrapped {
    whole: u64,
    /// What a device link made the whole from. Their PTX stays with them.
    objects: Vec<u64>,
}

/// Follows nvcc's fatbin wrapper, if `address` is that of one.
fn unwrap(memory: &dyn Memory, address: u64) -> Result<Wrapped, Refusal> {
    let start = memory.read_c_string(address, 4).map_err(unreadable)?;
    if magic_of(&start) != Some(WRAPPER_MAGIC) {
        return Ok(Wrapped {
            whole: address,
            objects: Vec::new(),
        });
    }
    let word = |address: u64, index: u64| {
        memory
            .read_u64(address.wrapping_add(8 * index))
            .map_err(unreadable)
    };
    let version = word(address, 0)? >> 32;
    let whole = word(address, 1)?;
    let list = word(address, 2)?;
    let listed = (0..MAX_OBJECTS)
        .take_while(|_| version == 2 && list != 0)
        .map(|index| word(list, index));
    let objects = listed
        .take_while(|object| !matches!(object, Ok(0)))
        .collect::<Result<_, _>>()?;
    Ok(Wrapped { whole, objects })
}

/// The bytes of an image, which says itself where it ends.
fn read(memory: &dyn Memory, address: u64) -> Result<Vec<u8>, Refusal> {
    let field = |offset: u64| {
        memory
            .read_u64(address.wrapping_add(offset))
            .map_err(unreadable)
    };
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
            field(32)?
                .saturating_add(segment_size * segments)
                .max(field(40)?.saturating_add(section_size * sections))
        }
        Some(BUNDLE_MAGIC) => field(4)?,
        _ => {
            return memory
                .read_c_string(address, MAX_SIZE as usize)
                .map_err(unreadable);
        }
    };
    read_sized(memory, address, size)
}

fn read_sized(memory: &dyn Memory, address: u64, size: u64) -> Result<Vec<u8>, Refusal> {
    if size > MAX_SIZE {
        return Err(damaged(format_args!(
            "it claims {size} bytes, and the limit is {MAX_SIZE}"
        )));
    }
    let mut bytes = vec![0; size as usize];
    memory.read(address, &mut bytes).map_err(unreadable)?;
    Ok(bytes)
}

/// The PTX of an image whose size the program gives, so that a text need not end in NUL.
pub fn from_sized(memory: &dyn Memory, address: u64, size: u64) -> Result<Texts, Refusal> {
    let bytes = read_sized(memory, address, size)?;
    if magic_of(&bytes) == Some(WRAPPER_MAGIC) {
        ptx_in_memory(memory, address)
    } else {
        ptx_in_bytes(&bytes, None)
    }
}

fn texts_in(bytes: &[u8], name: Option<&str>) -> Result<Texts, Refusal> {
    match magic_of(bytes) {
        Some(CONTAINER_MAGIC) => texts_in_container(&Container::parse(bytes).map_err(damaged)?),
        Some(ELF_MAGIC) => texts_in_elf(bytes),
        Some(BUNDLE_MAGIC) => {
            let strings: Vec<_> = bytes
                .get(BUNDLE_HEADER_SIZE..)
                .unwrap_or_default()
                .split(|&byte| byte == 0)
                .collect();
            strings
                .chunks_exact(2)
                .map(|pair| parse(pair[1], Some(&String::from_utf8_lossy(pair[0]))))
                .collect()
        }
        _ => Ok(vec![parse(bytes, name)?]),
    }
}

fn texts_in_container(container: &Container) -> Result<Texts, Refusal> {
    if let Some(entry) = container.best_ptx() {
        let stem = entry
            .source_name
            .and_then(|source| Path::new(source.trim()).file_stem());
        let name = stem.map(|stem| format!("{}.ptx", stem.display()));
        return Ok(vec![parse(
            &entry.payload().map_err(damaged)?,
            name.as_deref(),
        )?]);
    }
    container.best_cubin().map_or(Ok(Vec::new()), |cubin| {
        texts_in_cubin(&cubin.payload().map_err(damaged)?)
    })
}

/// The section of fatbins in a host object. `None` for any other file.
fn fatbins_of(object: &[u8]) -> Result<Option<&[u8]>, Refusal> {
    let file = object::File::parse(object).map_err(damaged)?;
    let section = file
        .section_by_name("__nv_relfatbin")
        .or_else(|| file.section_by_name(".nv_fatbin"));
    section
        .map(|section| section.data().map_err(damaged))
        .transpose()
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
    if texts.is_empty() {
        Err(Error::NoKernelImageForDevice.because(BARE_CUBIN))
    } else {
        Ok(texts)
    }
}

fn texts_in_cubin(bytes: &[u8]) -> Result<Texts, Refusal> {
    let texts = debuginfo::Image::from_cubin(bytes.into())
        .map_err(damaged)?
        .recover_ptx();
    texts
        .into_iter()
        .map(|text| text.map(Arc::new).map_err(damaged))
        .collect()
}

/// The PTX of every member but NVIDIA's device runtime, whose functions the emulator has built in.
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
        let has_version = text
            .windows(b".version".len())
            .any(|word| word == b".version");
        if has_version {
            Error::InvalidPtx
        } else {
            Error::InvalidKernelImage
        }
        .because(format!("Cannot load PTX: {error}"))
    })
}

/// An image that loads as `texts`.
pub fn bundle(texts: &Texts) -> Vec<u8> {
    let body: Vec<u8> = texts
        .iter()
        .flat_map(|text| [&*text.name, "\0", &text.text, "\0"])
        .flat_map(str::bytes)
        .collect();
    let size = (BUNDLE_HEADER_SIZE + body.len()) as u64;
    [&BUNDLE_MAGIC.to_le_bytes()[..], &size.to_le_bytes(), &body].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A container with one empty entry.
    fn container_of(kind: u16) -> Vec<u8> {
        let mut entry = [0; 64];
        entry[..2].copy_from_slice(&kind.to_le_bytes());
        entry[4] = 64;
        [
            &CONTAINER_MAGIC.to_le_bytes()[..],
            &[1, 0, 16, 0],
            &64u64.to_le_bytes(),
            &entry,
        ]
        .concat()
    }

    #[test]
    fn code_that_is_not_ptx_is_named() {
        for (kind, name) in [
            (8, "LTO IR"),
            (0x80, "Tile IR"),
            (0x400, "unknown kind 0x400"),
        ] {
            let reason = ptx_in_bytes(&container_of(kind), None).unwrap_err().reason;
            assert!(reason.contains(name), "{reason}");
        }
    }
}
