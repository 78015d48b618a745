//! Our end of the channel to one thread of the program.

use crate::error::{Error, Result, require};
use files::SharedFile;
use memmap2::MmapRaw;
use shim::protocol::{CallChannel, CallFrame, ChannelSide, ShimCommand, TEXT_SIZE};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::Relaxed;
use target::{Pid, Tid};

/// The mapped channel of one thread of the program.
pub struct CallerLink(MmapRaw);

impl CallerLink {
    /// Tells the thread at the other end of `socket` where its channel is, and waits until it has
    /// mapped it or given up.
    pub fn accept(mut socket: UnixStream) -> io::Result<Self> {
        let file = SharedFile::new(c"simtdbg channel", size_of::<CallChannel>() as u64)?;
        let link = Self(MmapRaw::map_raw(&file.0)?);
        let path = file.path();
        // SAFETY: the path is read within its length. Unlike `write`, this raises no SIGPIPE.
        if unsafe {
            libc::send(
                socket.as_raw_fd(),
                path.as_ptr().cast(),
                path.len(),
                libc::MSG_NOSIGNAL,
            )
        } < 0
        {
            return Err(io::Error::last_os_error());
        }
        io::Read::read_exact(&mut socket, &mut [0])?;
        Ok(link)
    }

    fn channel(&self) -> &CallChannel {
        // SAFETY: the mapping is aligned and large enough, and a channel is all atomics.
        unsafe { &*self.0.as_ptr().cast() }
    }

    pub fn tid(&self) -> Tid {
        self.channel().tid.load(Relaxed) as Tid
    }

    pub fn first_call(&self) -> Option<CallFrame> {
        self.channel()
            .wait(ChannelSide::Runtime, None)
            .then(|| self.channel().frame())
    }

    /// Ends the call in progress and waits for the next.
    pub fn next_call(&self, result: u64) -> Option<CallFrame> {
        self.send(ShimCommand::Return(result))
            .then(|| self.channel().frame())
    }

    fn send(&self, command: ShimCommand) -> bool {
        self.channel().set_command(command);
        self.channel().exchange(ChannelSide::Runtime, None)
    }

    fn answer_to(&self, command: ShimCommand) -> Result<u64> {
        require(self.send(command), Error::CudartUnloading)
            .map(|()| self.channel().answer.load(Relaxed))
    }

    /// Has the calling thread carry out `command`.
    pub fn ask(&self, command: ShimCommand) -> Result<u64> {
        Some(self.answer_to(command)?)
            .filter(|&answer| answer != 0)
            .ok_or(Error::OperatingSystem)
    }

    /// Has the calling thread call a function of the program.
    pub fn call_back(&self, function: u64, arguments: [u64; 3]) -> Result<u64> {
        self.answer_to(ShimCommand::Call {
            function,
            arguments,
        })
    }

    /// New zeroed memory that both processes have: its address in the program, and our view.
    pub fn map_shared(&self, size: u64) -> Result<(u64, MmapRaw)> {
        let file =
            SharedFile::new(c"CUDA host memory", size).map_err(|_| Error::MemoryAllocation)?;
        let view = MmapRaw::map_raw(&file.0).map_err(|_| Error::MemoryAllocation)?;
        self.channel().set_text((file.path() + "\0").as_bytes());
        Ok((
            self.ask(ShimCommand::MapShared { size })
                .map_err(|_| Error::MemoryAllocation)?,
            view,
        ))
    }

    /// The address of the value that the program's environment now has for `name`.
    pub fn environment(&self, name: &str) -> Option<u64> {
        self.channel().set_text(&[name.as_bytes(), &[0]].concat());
        self.ask(ShimCommand::Environment).ok()
    }

    pub fn print(&self, text: &[u8], to_stderr: bool) -> Result {
        text.chunks(TEXT_SIZE).try_for_each(|piece| {
            self.channel().set_text(piece);
            self.ask(ShimCommand::Print {
                size: piece.len() as u64,
                to_stderr,
            })
            .map(drop)
        })
    }

    pub fn close(&self) {
        self.channel().close();
    }
}

/// However our thread ends, the program's is not left waiting.
impl Drop for CallerLink {
    fn drop(&mut self) {
        self.close();
    }
}

/// The process at the other end of `socket`, if it is one that may open our files.
pub fn peer_of(socket: &UnixStream) -> Option<Pid> {
    let mut peer = libc::ucred {
        pid: 0,
        uid: 0,
        gid: 0,
    };
    let mut size = size_of_val(&peer) as libc::socklen_t;
    // SAFETY: the option is written within the size given, and geteuid takes nothing.
    let (status, user) = unsafe {
        let option = (&raw mut peer).cast();
        (
            libc::getsockopt(
                socket.as_raw_fd(),
                libc::SOL_SOCKET,
                libc::SO_PEERCRED,
                option,
                &mut size,
            ),
            libc::geteuid(),
        )
    };
    (status == 0 && peer.uid == user).then_some(peer.pid)
}
