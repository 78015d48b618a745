//! Read-only mappings of files that somebody may overwrite in place, as `cp` does.
//!
//! Reading past the new end of such a file raises SIGBUS, and reading before it gives another
//! file's bytes. In both cases the mapping is replaced by zeros, and [`take_overwritten`] names the
//! file, so that its users can drop what they have parsed from it.

use memmap2::Mmap;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// The mapped files, by start address. No mapping is read while this is locked, so the SIGBUS
/// handler can lock it too.
static MAPPED: Mutex<BTreeMap<usize, MappedFile>> = Mutex::new(BTreeMap::new());
/// The SIGBUS action from before ours, which gets the faults outside our mappings.
static EARLIER_ACTION: OnceLock<libc::sigaction> = OnceLock::new();

struct MappedFile {
    path: PathBuf,
    /// Kept open while descriptors are plentiful, since looking a path up costs several times more.
    file: Option<File>,
    /// The file's metadata when it was mapped.
    metadata: Metadata,
    size: usize,
    state: MappingState,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum MappingState {
    Intact,
    /// Replaced by zeros, which [`take_overwritten`] has yet to report.
    Blanked,
    Reported,
}

impl MappedFile {
    /// Whether the file has changed in place. A new file under the same name, as a linker leaves,
    /// does not affect the mapping.
    fn is_overwritten(&self) -> bool {
        let version = |file: &Metadata| (file.len(), file.modified().ok());
        let has_changed = |now: Metadata| {
            crate::is_same_file(&now, &self.metadata) && version(&now) != version(&self.metadata)
        };
        match &self.file {
            Some(file) => file.metadata().is_ok_and(has_changed),
            None => self.path.metadata().is_ok_and(has_changed),
        }
    }

    /// Replaces the mapping at `start` by zeros. Returns whether that succeeded.
    fn blank(&mut self, start: usize) -> bool {
        let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        self.state = MappingState::Blanked;
        // SAFETY: the range is that of a live `Mapping`, which unmaps whatever is there when it is
        // dropped.
        unsafe {
            libc::mmap(start as *mut _, self.size, libc::PROT_READ, flags, -1, 0)
                != libc::MAP_FAILED
        }
    }
}

/// The bytes of a file, which turn into zeros if the file is overwritten in place.
pub struct Mapping(Mmap);

impl Mapping {
    /// Maps a regular file, which becomes one of the [`inputs`](crate::inputs).
    pub fn open(path: &Path) -> io::Result<Self> {
        // Opening a pipe would wait for its writer.
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let file = File::open(path)?;
        let path = std::path::absolute(path)?;
        let metadata = file.metadata()?;
        EARLIER_ACTION.get_or_init(catch_bus_errors);
        let mapping = Self::of_private(&file)?;
        crate::inputs::note(&path);
        let mapped_file = MappedFile {
            path,
            file: Some(file).filter(is_descriptor_spare),
            metadata,
            size: mapping.len(),
            state: MappingState::Intact,
        };
        if !mapping.is_empty() {
            MAPPED.lock().insert(mapping.as_ptr() as usize, mapped_file);
        }
        Ok(mapping)
    }

    /// Maps a file that has no name, and so no other writer.
    pub fn of_private(file: &File) -> io::Result<Self> {
        // SAFETY: the mapping is only read, as plain bytes. The module's header says what happens
        // if they change.
        unsafe { Mmap::map(file) }.map(Self)
    }
}

impl std::ops::Deref for Mapping {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        MAPPED.lock().remove(&(self.as_ptr() as usize));
    }
}

/// Whether a file has a descriptor in the first quarter of those that this process may have.
fn is_descriptor_spare(file: &File) -> bool {
    // SAFETY: takes no pointer.
    libc::c_long::from(file.as_raw_fd()) < unsafe { libc::sysconf(libc::_SC_OPEN_MAX) } / 4
}

/// The mapped files that have been overwritten since the last call. Their mappings hold zeros from
/// now on. It costs one `stat` for each mapped file.
pub fn take_overwritten() -> Vec<PathBuf> {
    let mut overwritten = Vec::new();
    for (&start, mapped_file) in MAPPED.lock().iter_mut() {
        if mapped_file.state == MappingState::Intact && mapped_file.is_overwritten() {
            mapped_file.blank(start);
        }
        if mapped_file.state == MappingState::Blanked {
            mapped_file.state = MappingState::Reported;
            overwritten.push(mapped_file.path.clone());
        }
    }
    overwritten.sort();
    overwritten.dedup();
    overwritten
}

/// Installs the SIGBUS handler, and returns the action that it replaces.
fn catch_bus_errors() -> libc::sigaction {
    extern "C" fn handle(signal: i32, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
        // SAFETY: the kernel passes valid details, which have an address if it raised the signal
        // itself.
        let address = unsafe { ((*info).si_code > 0).then(|| (*info).si_addr() as usize) };
        let is_blanked = address.is_some_and(|address| {
            let mut mapped = MAPPED.lock();
            let nearest = mapped.range_mut(..=address).next_back();
            nearest.is_some_and(|(&start, mapped_file)| {
                address - start < mapped_file.size && mapped_file.blank(start)
            })
        });
        if let (false, Some(earlier)) = (is_blanked, EARLIER_ACTION.get()) {
            // SAFETY: the action was in force before. It gets the fault when the instruction is
            // tried again.
            unsafe { libc::sigaction(signal, earlier, std::ptr::null_mut()) };
        }
    }
    // SAFETY: zero is a valid `sigaction`, and the handler has the signature that SA_SIGINFO asks
    // for.
    unsafe {
        let mut earlier = std::mem::zeroed();
        let action = libc::sigaction {
            sa_sigaction: handle as *const () as usize,
            sa_flags: libc::SA_SIGINFO,
            ..earlier
        };
        libc::sigaction(libc::SIGBUS, &action, &mut earlier);
        earlier
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_shrinks_under_a_reader_is_blanked_and_named_once() {
        let folder = tempfile::tempdir().unwrap();
        let [shrunk, replaced] = ["shrunk", "replaced"].map(|name| folder.path().join(name));
        let mappings = [&shrunk, &replaced].map(|path| {
            std::fs::write(path, vec![7; 1 << 16]).unwrap();
            Mapping::open(path).unwrap()
        });
        std::fs::remove_file(&replaced).unwrap();
        for path in [&shrunk, &replaced] {
            std::fs::write(path, [1]).unwrap();
        }
        assert_eq!(
            mappings
                .each_ref()
                .map(|mapping| std::hint::black_box(mapping[60_000])),
            [0, 7]
        );
        assert_eq!(take_overwritten(), [shrunk]);
        assert!(take_overwritten().is_empty());

        // A change that raises no SIGBUS is found by the file's descriptor, or else by its path.
        let paths = ["closed", "open"].map(|name| folder.path().join(name));
        let mappings = paths.each_ref().map(|path| {
            std::fs::write(path, [7]).unwrap();
            Mapping::open(path).unwrap()
        });
        let start = mappings[0].as_ptr() as usize;
        MAPPED.lock().get_mut(&start).unwrap().file.take().unwrap();
        assert!(take_overwritten().is_empty());
        for path in &paths {
            std::fs::write(path, [1, 2]).unwrap();
        }
        assert_eq!(take_overwritten(), paths);
    }
}
