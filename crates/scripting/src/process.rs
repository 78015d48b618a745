//! The Python process, and the lines that go to and from it.

use engine::{Result, refusal};
use std::collections::BTreeMap;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

/// Names the interpreter, in place of `python3` on `PATH`.
pub const PYTHON_VARIABLE: &str = "SIMTDBG_PYTHON";

/// The longest message from Python.
const MAX_MESSAGE_SIZE: usize = 256 << 20;

/// How long Python has to close its files once the debugger is done with it.
const TIME_TO_EXIT: Duration = Duration::from_millis(500);

/// The longest wait for Python between two looks at Ctrl-C.
const POLL_MILLISECONDS: i32 = 20;

const BOOTSTRAP: &str = include_str!("../python/bootstrap.py");

macro_rules! modules {
    ($($name:literal),*) => {
        [
            ("gdb", include_str!("../python/gdb/__init__.py")),
            $((concat!("gdb.", $name), include_str!(concat!("../python/gdb/", $name, ".py")))),*
        ]
    };
}

/// The sources of the `gdb` package, by module.
const MODULES: &[(&str, &str)] = &modules![
    "FrameDecorator",
    "_breakpoints",
    "_changes",
    "_commands",
    "_constants",
    "_frames",
    "_link",
    "_listings",
    "_objfiles",
    "_printouts",
    "_server",
    "_streams",
    "_symbols",
    "_types",
    "_values",
    "cuda",
    "events",
    "printing",
    "types",
    "xmethod"
];

/// What has come from Python within a short while.
pub enum Received {
    /// A message.
    Line(Vec<u8>),
    /// What Python, or a process that it has started, has written to its own output.
    StrayOutput(String),
    /// It is busy.
    Nothing,
    /// It has ended, or cannot be understood any more.
    End,
}

/// A Python interpreter in a process group of its own, which has no way to the debugger's standard
/// streams. It ends when this is dropped.
pub struct PythonProcess {
    child: Child,
    socket: UnixStream,
    /// `None` once everything that could write to it has closed it.
    stray_output: Option<PipeReader>,
    /// Bytes that have been read and are not a whole line yet, or are later lines.
    inbox: Vec<u8>,
    /// How much of `inbox` is known to have no end of line.
    searched: usize,
    /// What the socket had no room for.
    outbox: Vec<u8>,
}

impl PythonProcess {
    pub fn start() -> Result<Self> {
        let program = std::env::var_os(PYTHON_VARIABLE).unwrap_or_else(|| "python3".into());
        Self::spawn(Command::new(&program)).map_err(|error| {
            refusal!(
                "Scripts need Python, and {} cannot be started: {error}. \
                 Put python3 on PATH, or name an interpreter in {PYTHON_VARIABLE}.",
                program.display()
            )
        })
    }

    fn spawn(mut command: Command) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        let (stray_output, writer) = io::pipe()?;
        socket.set_nonblocking(true)?;
        command
            .args(["-c", BOOTSTRAP])
            .process_group(0)
            .stdin(OwnedFd::from(theirs))
            .stdout(writer.try_clone()?)
            .stderr(writer);
        // A script that hangs must not outlive a debugger that is killed.
        // SAFETY: `prctl` is a plain system call, and so may be made between fork and exec.
        unsafe {
            command.pre_exec(|| {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                Ok(())
            })
        };
        let mut process = Self {
            child: command.spawn()?,
            socket,
            stray_output: Some(stray_output),
            inbox: Vec::new(),
            searched: 0,
            outbox: Vec::new(),
        };
        process.send(&BTreeMap::from_iter(MODULES.iter().copied()));
        Ok(process)
    }

    /// Never waits. What does not fit is sent by [`Self::receive`].
    pub fn send(&mut self, message: &impl serde::Serialize) {
        // Writing plain data to memory cannot fail.
        _ = serde_json::to_writer(&mut self.outbox, message);
        self.outbox.push(b'\n');
        self.flush();
    }

    fn flush(&mut self) {
        match self.socket.write(&self.outbox) {
            Ok(count) => drop(self.outbox.drain(..count)),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(_) => self.outbox.clear(),
        }
    }

    /// Waits only for a moment, so that the caller can look for Ctrl-C.
    pub fn receive(&mut self) -> Received {
        if let Some(line) = self.take_line() {
            return Received::Line(line);
        }
        let (has_message, has_output) = self.poll();
        if !self.outbox.is_empty() {
            self.flush();
        }
        let mut buffer = [0; 16 << 10];
        // Output goes first, since it was written before the message that is waiting.
        if let Some(pipe) = self.stray_output.as_mut().filter(|_| has_output) {
            match pipe.read(&mut buffer) {
                Ok(count @ 1..) => {
                    return Received::StrayOutput(String::from_utf8_lossy(&buffer[..count]).into());
                }
                _ => self.stray_output = None,
            }
        }
        if !has_message {
            // A process that a script has forked may keep the socket open.
            return match self.child.try_wait() {
                Ok(None) => Received::Nothing,
                _ => Received::End,
            };
        }
        match self.socket.read(&mut buffer) {
            Ok(count @ 1..) if self.inbox.len() < MAX_MESSAGE_SIZE => {
                self.inbox.extend(&buffer[..count]);
                self.take_line().map_or(Received::Nothing, Received::Line)
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Received::Nothing,
            _ => Received::End,
        }
    }

    fn take_line(&mut self) -> Option<Vec<u8>> {
        let start = std::mem::replace(&mut self.searched, self.inbox.len());
        let end = start + memchr::memchr(b'\n', &self.inbox[start..])?;
        self.searched = 0;
        let rest = self.inbox.split_off(end + 1);
        Some(std::mem::replace(&mut self.inbox, rest))
    }

    /// Whether the socket, and whether the pipe, has something to read.
    fn poll(&self) -> (bool, bool) {
        let watching = |fd, events| libc::pollfd {
            fd,
            events,
            revents: 0,
        };
        let wants_room = if self.outbox.is_empty() {
            0
        } else {
            libc::POLLOUT
        };
        let pipe = self.stray_output.as_ref().map_or(-1, AsRawFd::as_raw_fd);
        let mut watched = [
            watching(self.socket.as_raw_fd(), libc::POLLIN | wants_room),
            watching(pipe, libc::POLLIN),
        ];
        // SAFETY: the array has two entries.
        unsafe { libc::poll(watched.as_mut_ptr(), 2, POLL_MILLISECONDS) };
        let [socket, pipe] = watched.map(|it| it.revents & !libc::POLLOUT != 0);
        (socket, pipe)
    }

    /// Raises KeyboardInterrupt in the script that is running, and interrupts what it has started.
    pub fn interrupt(&mut self) {
        self.signal_group(libc::SIGINT);
    }

    /// Ends Python and what it has started. Says how Python itself ended.
    pub fn kill(&mut self) -> String {
        self.signal_group(libc::SIGKILL);
        let status = self.child.wait();
        status.map_or_else(|error| error.to_string(), |status| status.to_string())
    }

    fn signal_group(&mut self, signal: i32) {
        // Once Python has been reaped, its number may be another process's.
        if matches!(self.child.try_wait(), Ok(None)) {
            // SAFETY: takes no pointer.
            unsafe { libc::killpg(self.child.id() as i32, signal) };
        }
    }
}

impl Drop for PythonProcess {
    fn drop(&mut self) {
        _ = self.socket.shutdown(std::net::Shutdown::Both);
        let deadline = Instant::now() + TIME_TO_EXIT;
        while matches!(self.child.try_wait(), Ok(None)) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
        self.kill();
    }
}
