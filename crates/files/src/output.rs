//! The one way in which simtdbg writes a file for the user: atomically, and never over an input, a
//! program or a source file.

use crate::{inputs, is_same_file};
use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::fs::{File, Metadata, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;
use target::cancellation;
use tempfile::TempPath;

/// How many symbolic links a path may go through, as in Linux.
const MAX_LINKS: usize = 40;
const PIPE_POLL_INTERVAL: Duration = Duration::from_millis(2);
/// Source files are protected by name, because simtdbg may not have read them yet.
const SOURCE_EXTENSIONS: [&str; 11] = [
    "cu", "cuh", "c", "cc", "cpp", "cxx", "h", "hpp", "py", "ptx", "fatbin",
];

/// The destinations of all live [`Output`]s, so that no two share one.
static RESERVED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// What an output holds, which decides what it may replace and who may read it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Content {
    /// A core file. It may replace an older core, and only its owner can read it, since it holds
    /// the program's memory.
    Core,
    /// A saved launch, which only its owner can read, for the same reason.
    Capture,
    /// A report, an array or a picture.
    Other,
}

/// A file that is written under a temporary name, and renamed to its destination by
/// [`Output::publish`]. Dropping it before that leaves the old file as it was. A device, a pipe or
/// one of our own streams is written directly.
pub struct Output {
    content: Content,
    /// The path with its links followed. `None` for a stream.
    destination: Option<PathBuf>,
    /// Opened at the first write, so that a run that is killed leaves nothing behind.
    file: Option<File>,
    /// The name of `file` until it is published, unless it is written directly.
    temporary: Option<TempPath>,
    /// Whether `file` came to its destination by a rename, and was not written there.
    was_renamed: bool,
}

impl Output {
    /// Claims `path`, and fails now for any reason that can be foreseen. Each error is a clause
    /// that can follow "cannot write FILE: ".
    pub fn reserve(path: &Path, content: Content) -> io::Result<Self> {
        let existing = path.metadata().ok();
        if let Some(file) = existing.as_ref().filter(|file| file.is_file()) {
            refuse_to_replace(path, file, content)?;
        }
        let as_stream = |file| {
            Ok(Self {
                content,
                destination: None,
                file: Some(file),
                temporary: None,
                was_renamed: false,
            })
        };
        if let Some(stream) = existing.as_ref().and_then(own_stream) {
            return as_stream(stream);
        }
        let is_replaceable = existing.as_ref().is_none_or(Metadata::is_file);
        let Some(destination) = follow_links(path)?.filter(|_| is_replaceable) else {
            return as_stream(open_stream(path)?);
        };
        match existing {
            // Renaming would get round the file's own permissions.
            Some(_) => drop(File::options().write(true).open(&destination)?),
            None => drop(create_beside(&destination, content)?),
        }
        if !RESERVED.lock().insert(destination.clone()) {
            return Err(io::Error::other(
                "another output goes there. Give each a name of its own",
            ));
        }
        Ok(Self {
            content,
            destination: Some(destination),
            file: None,
            temporary: None,
            was_renamed: false,
        })
    }

    /// Claims `path` as [`Self::reserve`] does, and opens it to write at its end. It needs no
    /// [`Self::publish`].
    pub fn append(path: &Path) -> io::Result<Self> {
        let mut output = Self::reserve(path, Content::Other)?;
        if let Some(destination) = &output.destination {
            let file = File::options().append(true).create(true).open(destination);
            output.file = Some(file?);
        }
        Ok(output)
    }

    /// Writes and publishes a whole file, which consists of `parts`.
    pub fn save(path: &Path, parts: &[&[u8]]) -> io::Result<()> {
        let mut output = Self::reserve(path, Content::Other)?;
        parts.iter().try_for_each(|part| output.write_all(part))?;
        output.publish()
    }

    /// The open file, for a writer that seeks.
    pub fn file(&mut self) -> io::Result<&File> {
        let file = match (self.file.take(), &self.destination) {
            (Some(file), _) => file,
            (None, None) => unreachable!("a stream is open from the start"),
            // Whoever made an empty file for us may hold it open, and it has nothing to lose.
            (None, Some(destination))
                if self.content == Content::Other
                    && destination.metadata().is_ok_and(|it| it.len() == 0) =>
            {
                File::create(destination)?
            }
            (None, Some(destination)) => match create_beside(destination, self.content) {
                Ok((file, temporary)) => {
                    self.temporary = Some(temporary);
                    file
                }
                // The user may have been given this one file, in a folder that is not theirs.
                Err(error) if forbids_renaming(&error) => File::create(destination)?,
                Err(error) => return Err(error),
            },
        };
        Ok(self.file.insert(file))
    }

    /// Whether it is a file of its own, which [`Self::restart`] can replace.
    pub fn can_restart(&self) -> bool {
        self.destination.is_some()
    }

    /// Begins the file anew, unless it is a stream. One that was renamed into place stays whole
    /// until the next [`Self::publish`].
    pub fn restart(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.was_renamed) {
            self.file = None;
        }
        match self.file.as_mut().filter(|_| self.destination.is_some()) {
            Some(file) => file.set_len(0).and_then(|()| io::Seek::rewind(file)),
            None => Ok(()),
        }
    }

    /// Moves what has been written to the destination. Later writes are appended to it there.
    pub fn publish(&mut self) -> io::Result<()> {
        self.file()?;
        let (Some(temporary), Some(destination)) = (self.temporary.take(), &self.destination)
        else {
            return Ok(());
        };
        // It may have become an input since it was reserved.
        if let Ok(file) = destination.metadata() {
            refuse_to_replace(destination, &file, self.content)?;
            if self.content == Content::Other {
                _ = std::fs::set_permissions(&temporary, file.permissions());
            }
        }
        match temporary.persist(destination) {
            // A file that is mounted into a container can only be rewritten.
            Err(failure) if forbids_renaming(&failure.error) => io::copy(
                &mut File::open(&failure.path)?,
                self.file.insert(File::create(destination)?),
            )
            .map(drop),
            outcome => {
                outcome?;
                self.was_renamed = true;
                Ok(())
            }
        }
    }
}

impl Write for Output {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        let mut file = self.file()?;
        retry_while(
            |error| error.kind() == ErrorKind::WouldBlock,
            || file.write(data),
        )
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if let Some(destination) = &self.destination {
            RESERVED.lock().remove(destination);
        }
    }
}

/// Fails if the existing `file` at `path` is one that the user would not want to lose.
fn refuse_to_replace(path: &Path, file: &Metadata, content: Content) -> io::Result<()> {
    let is_source = |path: PathBuf| {
        path.extension()
            .is_some_and(|it| SOURCE_EXTENSIONS.iter().any(|known| it == *known))
    };
    // That is as far as an ELF header's type.
    let start = crate::first_bytes(path, 18).unwrap_or_default();
    let is_elf = start.starts_with(b"\x7fELF");
    // The ELF header's e_type is ET_CORE.
    let is_core = is_elf && start.ends_with(&[4, 0]);
    let is_archive = start.starts_with(b"!<arch>\n") || start.starts_with(b"!<thin>\n");
    let what = match inputs::find(file) {
        Some(input) => format!("the input {}", input.display()),
        None if is_core && content != Content::Core => "a core file".into(),
        None if is_elf && !is_core || is_archive => "a program or library".into(),
        None if start.starts_with(b"#!") => "a script".into(),
        None if file.len() > 0 && path.canonicalize().is_ok_and(is_source) => {
            "a source file".into()
        }
        None => return Ok(()),
    };
    Err(io::Error::other(format!(
        "it would replace {what}. Choose another name"
    )))
}

/// A duplicate of our stdout or stderr, if that is `file`. Opening it again would give it a
/// position of its own.
fn own_stream(file: &Metadata) -> Option<File> {
    let streams = [
        io::stdout().as_fd().try_clone_to_owned(),
        io::stderr().as_fd().try_clone_to_owned(),
    ];
    streams
        .into_iter()
        .flatten()
        .map(File::from)
        .find(|it| it.metadata().is_ok_and(|it| is_same_file(&it, file)))
}

/// The real path at which a file is or would be created. `None` for a descriptor, such as
/// `/dev/fd/3`, whose owner would not see a new file.
fn follow_links(path: &Path) -> io::Result<Option<PathBuf>> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
            return Ok(None);
        };
        let folder = folder.canonicalize()?;
        if folder.starts_with("/proc") || path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Ok(None);
        }
        match path.read_link() {
            Ok(target) => path = folder.join(target),
            Err(_) => return Ok(Some(folder.join(name))),
        }
    }
    Err(io::Error::from_raw_os_error(libc::ELOOP))
}

/// Opens a device or a pipe. Like a shell it waits for a named pipe's reader, but Ctrl-C ends the
/// wait.
fn open_stream(path: &Path) -> io::Result<File> {
    let is_pipe = path.metadata()?.file_type().is_fifo();
    let lacks_reader = |error: &io::Error| is_pipe && error.raw_os_error() == Some(libc::ENXIO);

    retry_while(lacks_reader, || {
        File::options()
            .append(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(path)
    })
}

/// Repeats `attempt` while its error `is_early`, until the command is cancelled.
fn retry_while<T>(
    is_early: impl Fn(&io::Error) -> bool,
    mut attempt: impl FnMut() -> io::Result<T>,
) -> io::Result<T> {
    loop {
        match attempt() {
            Err(error) if is_early(&error) => cancellation::check().map_err(io::Error::other)?,
            outcome => return outcome,
        }
        std::thread::sleep(PIPE_POLL_INTERVAL);
    }
}

/// Creates a temporary file in the destination's folder, from where it can be renamed.
fn create_beside(destination: &Path, content: Content) -> io::Result<(File, TempPath)> {
    let mode = Permissions::from_mode(if content != Content::Other {
        0o600
    } else {
        0o666
    });
    let created = tempfile::Builder::new()
        .prefix(".simtdbg-")
        .permissions(mode)
        .tempfile_in(destination.with_file_name(""));
    // The error would name the temporary file, which the user has never heard of.
    Ok(created
        .map_err(|error| io::Error::from(error.kind()))?
        .into_parts())
}

/// Whether an error means that the file can still be rewritten in place.
fn forbids_renaming(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::PermissionDenied | ErrorKind::ResourceBusy | ErrorKind::ReadOnlyFilesystem
    )
}
