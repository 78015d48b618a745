//! The shim, as files that a program can load.

use files::SharedFile;
use object::{Object, ObjectSection, ObjectSymbol};
use shim::protocol::{PATH_SIZE, SETTINGS_SYMBOL, ShimSettings, UNSERVED_SYMBOL};
use shim::stubs::{ENTRIES_SYMBOL, STUBS_SYMBOL};
use std::io;
use std::mem::offset_of;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

#[repr(C, align(8))]
struct Aligned<T: ?Sized>(T);

static SHIM: &Aligned<[u8]> = &Aligned(*include_bytes!(concat!(env!("OUT_DIR"), "/libcuda.so.1")));
static ALIAS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libcuda.so"));

/// The shim and its alias, as files in memory. The loader matches a name against the sonames of
/// what is loaded before it searches any folder, so preloading these two hides a real driver from
/// `DT_NEEDED` and `dlopen` alike.
pub struct ShimFiles {
    shim: SharedFile,
    alias: SharedFile,
    pub layout: ShimOffsets,
}

/// Offsets from the start of the loaded shim.
pub struct ShimOffsets {
    pub stubs: u64,
    pub entries: u64,
    pub unserved: u64,
    /// Unlike the others, an offset in the file.
    settings: u64,
}

impl ShimFiles {
    pub fn publish(socket_name: &[u8]) -> io::Result<Self> {
        let layout = layout().ok_or_else(|| io::Error::other("the built-in shim is damaged"))?;
        let shim = SharedFile::new(c"libcuda.so.1", 0)?;
        let alias = SharedFile::new(c"libcuda.so", 0)?;
        let mut own_path = shim.path().into_bytes();
        own_path.resize(PATH_SIZE, 0);
        shim.0.write_all_at(&SHIM.0, 0)?;
        shim.0.write_all_at(
            socket_name,
            layout.settings + offset_of!(ShimSettings, socket_name) as u64,
        )?;
        shim.0.write_all_at(
            &own_path,
            layout.settings + offset_of!(ShimSettings, liveness_path) as u64,
        )?;
        alias.0.write_all_at(ALIAS, 0)?;
        Ok(Self {
            shim,
            alias,
            layout,
        })
    }

    pub fn is_shim(&self, name: &Path) -> bool {
        name == Path::new(&self.shim.path())
    }

    pub fn is_alias(&self, name: &Path) -> bool {
        name == Path::new(&self.alias.path())
    }

    pub fn preloads(&self) -> String {
        format!("{}:{}", self.shim.path(), self.alias.path())
    }
}

/// Files with the code of the shim and of its alias, for reading the core file of a process that
/// had them. They last as long as simtdbg does.
pub fn shim_copies() -> Vec<PathBuf> {
    static COPIES: LazyLock<Option<ShimFiles>> = LazyLock::new(|| ShimFiles::publish(&[]).ok());
    let files = COPIES.iter().flat_map(|it| [&it.shim, &it.alias]);
    files.map(|file| file.path().into()).collect()
}

fn layout() -> Option<ShimOffsets> {
    let file = object::File::parse(&SHIM.0).ok()?;
    let offset = |name| Some(file.symbol_by_name(name)?.address());
    let settings = file.symbol_by_name(SETTINGS_SYMBOL)?;
    let section = file.section_by_index(settings.section_index()?).ok()?;
    Some(ShimOffsets {
        stubs: offset(STUBS_SYMBOL)?,
        entries: offset(ENTRIES_SYMBOL)?,
        unserved: offset(UNSERVED_SYMBOL)?,
        settings: section.file_range()?.0 + settings.address() - section.address(),
    })
}
