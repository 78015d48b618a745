//! The shim, as files that a program can load.

use crate::program_memory::SharedFile;
use object::{Object, ObjectSection, ObjectSymbol};
use shim::functions::STUBS_SYMBOL;
use shim::protocol::{PATH_SIZE, SETTINGS_SYMBOL, Settings};
use std::ffi::OsString;
use std::io;
use std::mem::offset_of;
use std::os::unix::fs::FileExt;
use std::path::Path;

#[repr(C, align(8))]
struct Aligned<T: ?Sized>(T);

static SHIM: &Aligned<[u8]> = &Aligned(*include_bytes!(concat!(env!("OUT_DIR"), "/libcuda.so.1")));
static ALIAS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libcuda.so"));

/// The loader matches a name against the sonames of what is loaded before it searches any folder, so preloading these
/// two hides a real driver from `DT_NEEDED` and `dlopen` alike.
pub struct Library {
    shim: SharedFile,
    alias: SharedFile,
    /// Of the first stub, from the start of the loaded shim.
    pub stubs_offset: u64,
}

impl Library {
    pub fn publish(socket_name: &[u8]) -> io::Result<Self> {
        let (stubs_offset, settings) = layout().ok_or_else(|| io::Error::other("the built-in shim is damaged"))?;
        let (shim, alias) = (SharedFile::new(c"libcuda.so.1", 0)?, SharedFile::new(c"libcuda.so", 0)?);
        let mut own_path = shim.path().into_bytes();
        own_path.resize(PATH_SIZE, 0);
        shim.0.write_all_at(&SHIM.0, 0)?;
        shim.0.write_all_at(socket_name, settings + offset_of!(Settings, socket_name) as u64)?;
        shim.0.write_all_at(&own_path, settings + offset_of!(Settings, sign_of_life) as u64)?;
        alias.0.write_all_at(ALIAS, 0)?;
        Ok(Self { shim, alias, stubs_offset })
    }

    pub fn is_shim(&self, name: &Path) -> bool {
        name == Path::new(&self.shim.path())
    }

    pub fn is_alias(&self, name: &Path) -> bool {
        name == Path::new(&self.alias.path())
    }

    pub fn prepare_environment(&self, environment: &mut Vec<(OsString, OsString)>) {
        // After the user's own libraries, which may wrap CUDA's functions.
        append(environment, "LD_PRELOAD", &format!("{}:{}", self.shim.path(), self.alias.path()));
        // AddressSanitizer otherwise refuses to start behind a preloaded library.
        append(environment, "ASAN_OPTIONS", "verify_asan_link_order=0");
    }
}

/// The address of the stubs, and the place of the settings in the file.
fn layout() -> Option<(u64, u64)> {
    let file = object::File::parse(&SHIM.0).ok()?;
    let settings = file.symbol_by_name(SETTINGS_SYMBOL)?;
    let section = file.section_by_index(settings.section_index()?).ok()?;
    let place = section.file_range()?.0 + settings.address() - section.address();
    Some((file.symbol_by_name(STUBS_SYMBOL)?.address(), place))
}

fn append(environment: &mut Vec<(OsString, OsString)>, name: &str, item: &str) {
    let mut list = OsString::new();
    for (_, value) in environment.extract_if(.., |(key, _)| key == name).filter(|(_, value)| !value.is_empty()) {
        list = value;
        list.push(":");
    }
    list.push(item);
    environment.push((name.into(), list));
}
