//! The recorder, as a file that a program can load.

use backend::Shim;
use files::SharedFile;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::LazyLock;

static CODE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libsimtdbg.so"));

/// Where programs load the recorder from. The file lasts as long as simtdbg does, and also serves
/// to read the core file of a process that had it.
pub fn recorder_path() -> Option<PathBuf> {
    static FILE: LazyLock<Option<SharedFile>> = LazyLock::new(|| {
        let file = SharedFile::new(c"libsimtdbg.so", 0).ok()?;
        file.0.write_all_at(CODE, 0).ok().map(|()| file)
    });
    FILE.as_ref().map(|file| file.path().into())
}

/// How the recorder is shown.
pub struct RecorderLibrary;

impl Shim for RecorderLibrary {
    fn title(&self) -> &str {
        "libsimtdbg.so (recorder)"
    }

    fn frame_name(&self, _offset: u64) -> String {
        "<CUDA recorder>".into()
    }

    fn is_transparent(&self) -> bool {
        true
    }
}
