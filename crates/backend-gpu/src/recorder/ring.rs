//! The ring of one process. It is a shared file, so its last records outlast the process.

use files::SharedFile;
use memmap2::MmapRaw;
use shim::recorder::ring::Ring;
use std::io;

pub struct SharedRing {
    file: SharedFile,
    mapping: MmapRaw,
}

impl SharedRing {
    pub fn new() -> io::Result<Self> {
        let file = SharedFile::new(c"simtdbg ring", size_of::<Ring>() as u64)?;
        let mapping = MmapRaw::map_raw(&file.0)?;
        Ok(Self { file, mapping })
    }

    /// Where the program can open it.
    pub fn path(&self) -> String {
        self.file.path()
    }

    pub fn ring(&self) -> &Ring {
        // SAFETY: the mapping is aligned and large enough, and a ring is only atomic words.
        unsafe { &*self.mapping.as_ptr().cast() }
    }
}
