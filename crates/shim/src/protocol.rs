//! What the shim and the runtime say to each other.
//!
//! A thread connects to the runtime's socket once, is told the path of a [`CallChannel`], and maps
//! it. For each call it writes its [`CallFrame`] there, then carries out [`ShimCommand`]s until one
//! says to return.

use crate::system;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

/// The symbol of the shim's [`ShimSettings`].
pub const SETTINGS_SYMBOL: &str = "shim_settings";
/// The symbol of [`unserved`](crate::forward::unserved).
pub const UNSERVED_SYMBOL: &str = "shim_unserved";
/// The room for a path, with its NUL.
pub const PATH_SIZE: usize = 64;
/// The length of the socket's abstract name.
pub const SOCKET_NAME_SIZE: usize = 32;
/// The most bytes of text that one command can carry.
pub const TEXT_SIZE: usize = 15 << 10;
/// Set in [`CallFrame::function`] if the result is a string and not an error code.
pub const RETURNS_TEXT: u64 = 1 << 16;
/// The bit of [`CallFrame::function`] from which it has the slot of the runtime's version.
pub const SLOT_SHIFT: u64 = 17;

/// The runtime writes these into the shim's file, so that the program's environment need not keep
/// them.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ShimSettings {
    /// The abstract name of the socket on which the runtime listens.
    pub socket_name: [u8; SOCKET_NAME_SIZE],
    /// A path that exists as long as the runtime does, so that a waiting call can tell that it has
    /// died.
    pub liveness_path: [u8; PATH_SIZE],
}

/// A call, as `frame.s` leaves it on the stack.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct CallFrame {
    /// rdi, rsi, rdx, rcx, r8 and r9.
    pub arguments: [u64; 6],
    /// rbx, rbp and r12 to r15.
    pub preserved: [u64; 6],
    /// The stub's number, with [`RETURNS_TEXT`] and the slot at [`SLOT_SHIFT`].
    pub function: u64,
    /// The caller's stack pointer, where the other arguments are.
    pub stack: u64,
    /// An address inside the function's stub. For the recorder, the function's own code.
    pub stub: u64,
    /// Where the call returns to in the program.
    pub return_address: u64,
}

impl CallFrame {
    /// One that has been read from the program's stack.
    pub fn from_bytes(bytes: [u8; size_of::<Self>()]) -> Self {
        // SAFETY: any bytes make a frame.
        unsafe { core::mem::transmute(bytes) }
    }
}

const FRAME_WORDS: usize = size_of::<CallFrame>() / 8;

/// What the runtime asks of the calling thread. The answer is 0 for a failure.
#[derive(Debug, Clone, Copy)]
pub enum ShimCommand {
    /// Ends the call with this result.
    Return(u64),
    /// Makes the range inaccessible, if nothing is mapped there.
    Reserve {
        /// Page-aligned.
        address: u64,
        /// In bytes.
        size: u64,
    },
    /// Maps the file whose path is the channel's text, and answers with the address.
    MapShared {
        /// In bytes.
        size: u64,
    },
    /// Maps zeroed memory, and answers with the address.
    MapPrivate {
        /// In bytes.
        size: u64,
    },
    /// Unmaps what one of the other commands has mapped.
    Unmap {
        /// Page-aligned.
        address: u64,
        /// In bytes.
        size: u64,
    },
    /// Writes the start of the channel's text through the program's stdio.
    Print {
        /// How many bytes of the text.
        size: u64,
        /// Otherwise it goes to stdout.
        to_stderr: bool,
    },
    /// Registers an exit handler.
    CallAtExit {
        /// The address of a function that takes no arguments.
        function: u64,
    },
    /// Starts a thread that takes no signals.
    StartThread {
        /// The address of the thread's body.
        function: u64,
    },
    /// Calls a function of the program, and answers with its result.
    Call {
        /// Its address in the program.
        function: u64,
        /// A function that takes fewer ignores the rest.
        arguments: [u64; 3],
    },
    /// Answers with the address of the value of the variable that the channel's text names.
    Environment,
}

impl ShimCommand {
    fn encode(self) -> [u64; 5] {
        match self {
            Self::Return(value) => [0, value, 0, 0, 0],
            Self::Reserve { address, size } => [1, address, size, 0, 0],
            Self::MapShared { size } => [2, size, 0, 0, 0],
            Self::MapPrivate { size } => [3, size, 0, 0, 0],
            Self::Unmap { address, size } => [4, address, size, 0, 0],
            Self::Print { size, to_stderr } => [5, size, to_stderr.into(), 0, 0],
            Self::CallAtExit { function } => [6, function, 0, 0, 0],
            Self::StartThread { function } => [7, function, 0, 0, 0],
            Self::Call {
                function,
                arguments: [a, b, c],
            } => [8, function, a, b, c],
            Self::Environment => [9, 0, 0, 0, 0],
        }
    }

    fn decode([kind, first, second, third, fourth]: [u64; 5]) -> Self {
        match kind {
            1 => Self::Reserve {
                address: first,
                size: second,
            },
            2 => Self::MapShared { size: first },
            3 => Self::MapPrivate { size: first },
            4 => Self::Unmap {
                address: first,
                size: second,
            },
            5 => Self::Print {
                size: first,
                to_stderr: second != 0,
            },
            6 => Self::CallAtExit { function: first },
            7 => Self::StartThread { function: first },
            8 => Self::Call {
                function: first,
                arguments: [second, third, fourth],
            },
            9 => Self::Environment,
            _ => Self::Return(first),
        }
    }
}

/// The two parties that take turns on a [`CallChannel`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ChannelSide {
    /// The program's thread. It has the first turn.
    Shim,
    /// The thread that serves it.
    Runtime,
}

impl ChannelSide {
    fn other(self) -> Self {
        if self == Self::Shim {
            Self::Runtime
        } else {
            Self::Shim
        }
    }
}

const CLOSED: u32 = 2;

/// Shared memory in which the two sides take turns. All zeros is a new channel, and no content is
/// invalid.
#[repr(C)]
pub struct CallChannel {
    /// A [`ChannelSide`], or `CLOSED` for good.
    turn: AtomicU32,
    sleepers: AtomicU32,
    /// For each side, how many waits in a row have outlasted their spin.
    misses: [AtomicU32; 2],
    /// The process that mapped it, by which a forked child knows that the channel is not its own.
    pub pid: AtomicU32,
    /// The thread that mapped it.
    pub tid: AtomicU32,
    frame: [AtomicU64; FRAME_WORDS],
    command: [AtomicU64; 5],
    /// The shim's answer to the last command.
    pub answer: AtomicU64,
    /// The path, name or output that goes with a command.
    pub text: [AtomicU8; TEXT_SIZE],
}

impl CallChannel {
    /// Gives the turn to the other side and waits to get it back. False if the channel is closed or
    /// `is_gone` says so.
    pub fn exchange(&self, side: ChannelSide, is_gone: Option<fn() -> bool>) -> bool {
        if self
            .turn
            .compare_exchange(side as u32, side.other() as u32, SeqCst, SeqCst)
            .is_err()
        {
            return false;
        }
        if self.sleepers.load(SeqCst) != 0 {
            system::wake_all(&self.turn);
        }
        self.wait(side, is_gone)
    }

    /// Waits for the turn of `side`, asking `is_gone` about once a second.
    pub fn wait(&self, side: ChannelSide, is_gone: Option<fn() -> bool>) -> bool {
        let other = side.other() as u32;
        self.spin(side);
        while self.turn.load(SeqCst) == other {
            self.sleepers.fetch_add(1, SeqCst);
            system::sleep_while(&self.turn, other, is_gone.map(|_| 1));
            self.sleepers.fetch_sub(1, SeqCst);
            if self.turn.load(SeqCst) == other && is_gone.is_some_and(|is_gone| is_gone()) {
                self.close();
            }
        }
        self.turn.load(SeqCst) == side as u32
    }

    /// Spinning beats sleeping while the other side has a core, and starves it when not. So a side
    /// whose spins keep failing only tries one now and then.
    fn spin(&self, side: ChannelSide) {
        const SPINS: u32 = 1000;
        const MISSES_TOLERATED: u32 = 3;
        const RETRY_PERIOD: u32 = 64;
        let misses = &self.misses[side as usize];
        let missed = misses.fetch_add(1, Relaxed);
        if missed % RETRY_PERIOD >= MISSES_TOLERATED {
            return;
        }
        for _ in 0..SPINS {
            if self.turn.load(Relaxed) != side.other() as u32 {
                return misses.store(0, Relaxed);
            }
            core::hint::spin_loop();
        }
    }

    /// Ends every wait on the channel, now and later.
    pub fn close(&self) {
        self.turn.store(CLOSED, SeqCst);
        system::wake_all(&self.turn);
    }

    /// Posts a call. Only the shim may, during its turn.
    pub fn set_frame(&self, frame: CallFrame) {
        // SAFETY: a frame is that many words, without padding.
        store(&self.frame, unsafe {
            core::mem::transmute::<CallFrame, [u64; FRAME_WORDS]>(frame)
        });
    }

    /// The call that the shim has posted.
    pub fn frame(&self) -> CallFrame {
        // SAFETY: any words make a frame.
        unsafe { core::mem::transmute::<[u64; FRAME_WORDS], CallFrame>(load(&self.frame)) }
    }

    /// Posts a command. Only the runtime may, during its turn.
    pub fn set_command(&self, command: ShimCommand) {
        store(&self.command, command.encode());
    }

    /// The command that the runtime has posted.
    pub fn command(&self) -> ShimCommand {
        ShimCommand::decode(load(&self.command))
    }

    /// Posts the first [`TEXT_SIZE`] bytes of `text`, for the next command.
    pub fn set_text(&self, text: &[u8]) {
        self.text
            .iter()
            .zip(text)
            .for_each(|(slot, &byte)| slot.store(byte, Relaxed));
    }
}

fn store<const N: usize>(slots: &[AtomicU64; N], words: [u64; N]) {
    slots
        .iter()
        .zip(words)
        .for_each(|(slot, word)| slot.store(word, Relaxed));
}

fn load<const N: usize>(slots: &[AtomicU64; N]) -> [u64; N] {
    slots.each_ref().map(|slot| slot.load(Relaxed))
}
