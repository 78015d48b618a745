//! The flight recorder: it notes a program's launches, allocations and waits on a GPU, without
//! stopping it.
//!
//! The debugger puts a [`Probe`] on each function of interest. A call writes a record into the
//! [`ring`], which the debugger empties now and then. The recorder knows a stack or a kernel only
//! by a number. When it meets a new one, it stops once with a [`Request`], and the debugger enters
//! the answer in a [`table`]. The recorder takes no lock and allocates nothing.

pub mod cores;
pub mod launches;
pub mod python;
pub mod ring;
pub mod stacks;
pub mod table;

use crate::protocol::CallFrame;
use crate::system;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64};
use ring::Ring;
use table::Table;

/// The symbol of the one [`Recorder`].
pub const RECORDER_SYMBOL: &str = "shim_recorder";
/// The symbol of the function whose arguments are a [`Request`].
pub const REQUEST_SYMBOL: &str = "shim_request";
/// The symbol of the function that reports a [`PoolChange`](crate::pools::PoolChange).
pub const CHANGE_POOL_SYMBOL: &str = "shim_change_pool";
/// The words that each record has before its own: the probe's number with the thread's id above it,
/// and a [`stacks::StackId`].
pub const COMMON_WORDS: usize = 2;

/// All the recorder's state. It starts as zeros, and the debugger reads and writes it in place.
#[repr(C)]
pub struct Recorder {
    /// The process's id while it records, and otherwise 0. The debugger sets it last.
    pub pid: AtomicU32,
    /// Not 0 if every launch is to have its stack read anew.
    pub pauses_launches: AtomicU32,
    /// The driver's functions that describe a kernel.
    pub queries: launches::Queries,
    /// Where the program's Python keeps its frames.
    pub python: python::FrameChain,
    /// What the driver prints and writes at a fault.
    pub cores: cores::CoreWatch,
    /// An [`stacks::UnwindRule`] for each return address.
    pub rules: Table,
    /// The hashes of the stacks that the debugger has read.
    pub stacks: Table,
    /// A [`launches::KernelEntry`] for each handle.
    pub kernels: Table,
    /// The kernels' parameters. An entry never changes once it is in use.
    pub parameters: [launches::ParameterPlace; launches::PARAMETER_ROOM],
    /// The records.
    pub ring: Ring,
}

#[cfg_attr(loadable, unsafe(export_name = "shim_recorder"))]
// SAFETY: zeros are a valid value of every field.
static mut RECORDER: Recorder = unsafe { core::mem::zeroed() };

fn recorder() -> &'static Recorder {
    // SAFETY: whatever changes while it records is atomic. The compiler must not assume zeros.
    unsafe { &*core::hint::black_box(&raw const RECORDER) }
}

/// Why the recorder stops for the debugger. Three words go with each.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u64)]
pub enum Request {
    /// The ring should be emptied.
    Drain,
    /// A return address has no rule.
    Rule,
    /// A stack is new: its hash, the address of a [`CallFrame`], and how many of its frames the
    /// hash stands for.
    Stack,
    /// A kernel is new: the address of a [`launches::KernelDescription`].
    Kernel,
    /// The driver has written as much of a core as was awaited, to this descriptor.
    CoreWritten,
    /// The driver is closing this descriptor, with a core that is not whole.
    CoreAbandoned,
}

impl Request {
    /// The request that is passed as this number.
    pub fn from_number(number: u64) -> Option<Self> {
        use Request::*;
        let all = [Drain, Rule, Stack, Kernel, CoreWritten, CoreAbandoned];
        all.into_iter().find(|request| *request as u64 == number)
    }

    /// It goes unanswered while the debugger is running a function, and once it has detached.
    fn make(self, first: u64, second: u64, third: u64) {
        unsafe extern "C" {
            safe fn shim_request(request: Request, first: u64, second: u64, third: u64);
        }
        shim_request(self, first, second, third);
    }
}

/// What the recorder does at a call, and so which words its record has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Probe {
    /// The first four arguments, and no stack.
    Brief,
    /// The first four arguments.
    Call,
    /// The same after a call that has succeeded, where this many of the first arguments are
    /// replaced by what it has stored through them.
    Success(u8),
    /// A launch, as [`launches`] describes.
    Launch(launches::LaunchForm),
    /// No record. The argument with this index is the size that a tensor is asked for in.
    TensorSize(u8),
    /// PyTorch's report of a block: its address, and the size that was asked for or 0 for a free.
    TensorBlock,
}

impl Probe {
    const ALL: [Self; 11] = [
        Self::Brief,
        Self::Call,
        Self::Success(0),
        Self::Success(1),
        Self::Success(2),
        Self::Launch(launches::LaunchForm::Plain),
        Self::Launch(launches::LaunchForm::Cooperative),
        Self::Launch(launches::LaunchForm::Configured),
        Self::TensorSize(1),
        Self::TensorSize(2),
        Self::TensorBlock,
    ];

    /// The number of a probe of this kind, which the debugger knows as `site`.
    pub fn number(self, site: u16) -> Option<u32> {
        let kind = Self::ALL.iter().position(|other| *other == self)?;
        Some((kind as u32) << 16 | u32::from(site))
    }

    /// The symbol that such a probe jumps to.
    pub fn entry_symbol(self) -> &'static str {
        match self {
            Self::Success(_) => "shim_wrap",
            _ => "shim_probe",
        }
    }

    fn of(frame: &CallFrame) -> Option<Self> {
        let is_on = recorder().pid.load(Relaxed) != 0;
        let kind = Self::ALL.get(frame.function as usize >> 16);
        kind.copied().filter(|_| is_on)
    }
}

/// `enter.s` reserves the room for this in each thread.
#[repr(C)]
struct ThreadState {
    /// The process in which `tid` was found, which a fork changes.
    pid: AtomicU32,
    tid: AtomicU32,
    /// See [`Probe::TensorSize`].
    tensor_size: AtomicU64,
}

fn thread() -> &'static ThreadState {
    unsafe extern "C" {
        safe fn shim_thread_state() -> &'static ThreadState;
    }
    shim_thread_state()
}

/// Adds a record of `length` words of its own, which `fill` writes.
fn write(frame: &CallFrame, stack: u64, length: usize, fill: impl FnOnce(&mut ring::Writer)) {
    let (recorder, thread) = (recorder(), thread());
    let pid = recorder.pid.load(Relaxed);
    if thread.pid.load(Relaxed) != pid {
        thread.tid.store(system::tid(), Relaxed);
        thread.pid.store(pid, Relaxed);
    }
    let has_fitted = recorder.ring.push(COMMON_WORDS + length, |writer| {
        writer.word(frame.function | u64::from(thread.tid.load(Relaxed)) << 32);
        writer.word(stack);
        fill(writer);
    });
    if !has_fitted {
        recorder.pid.store(0, Relaxed);
    }
}

fn write_words(frame: &CallFrame, stack: u64, words: &[u64]) {
    write(frame, stack, words.len(), |writer| {
        words.iter().for_each(|&word| writer.word(word));
    });
}

#[cfg_attr(loadable, unsafe(export_name = "shim_record"))]
#[cfg_attr(not(loadable), expect(dead_code, reason = "only a probe calls it"))]
unsafe extern "C" fn record(frame: &CallFrame) {
    let arguments = &frame.arguments;
    // SAFETY: the frame is that of a call in progress on this thread.
    let stack = || unsafe { stacks::identify(frame, false) };
    match Probe::of(frame) {
        None | Some(Probe::Success(_)) => {}
        Some(Probe::Brief) => write_words(frame, 0, &arguments[..4]),
        Some(Probe::Call) => write_words(frame, stack(), &arguments[..4]),
        // SAFETY: the debugger gives this probe only to a function of that form.
        Some(Probe::Launch(form)) => unsafe { launches::record(frame, form) },
        Some(Probe::TensorSize(index)) => {
            let size = arguments[usize::from(index)];
            thread().tensor_size.store(size, Relaxed);
        }
        Some(Probe::TensorBlock) => {
            if let Some(size) = tensor_size(arguments) {
                write_words(frame, stack(), &[arguments[0], size]);
            }
        }
    }
}

/// For `c10::reportMemoryUsageToProfiler`, which gets the block's whole size, negative for a free.
/// `None` if the block is not on a GPU.
fn tensor_size(&[_, change, _, _, device, _]: &[u64; 6]) -> Option<u64> {
    const CUDA: u8 = 1;
    (device as u8 == CUDA).then(|| {
        let block = change.cast_signed().max(0).cast_unsigned();
        // The allocator frees other blocks while it looks for room.
        if block == 0 {
            return 0;
        }
        // A graph's pool that is being restored hands out blocks that nobody has asked for.
        let asked = thread().tensor_size.swap(0, Relaxed);
        if (1..block).contains(&asked) {
            asked
        } else {
            block
        }
    })
}

#[cfg_attr(loadable, unsafe(export_name = "shim_call_and_record"))]
#[cfg_attr(not(loadable), expect(dead_code, reason = "only a probe calls it"))]
unsafe extern "C" fn call_and_record(frame: &CallFrame) -> u64 {
    type Original = extern "C" fn(u64, u64, u64, u64, u64, u64) -> u64;
    // SAFETY: the probe has put the function's own code there.
    let original = unsafe { core::mem::transmute::<u64, Original>(frame.stub) };
    let [first, second, third, fourth, fifth, sixth] = frame.arguments;
    let result = original(first, second, third, fourth, fifth, sixth);
    if let (0, Some(Probe::Success(outputs))) = (result as u32, Probe::of(frame)) {
        let mut words = [first, second, third, fourth];
        for word in words.iter_mut().take(outputs.into()).filter(|it| **it != 0) {
            // SAFETY: the call has just stored a word there.
            *word = unsafe { read(*word) };
        }
        // SAFETY: the frame is that of a call in progress on this thread.
        write_words(frame, unsafe { stacks::identify(frame, false) }, &words);
    }
    result
}

/// # Safety
/// The program must have a `T` at `address`.
unsafe fn read<T>(address: u64) -> T {
    // SAFETY: the caller vouches for it.
    unsafe { (address as *const T).read_unaligned() }
}

/// Adds a word to a hash.
fn mix(hash: u64, word: u64) -> u64 {
    const GOLDEN_RATIO: u128 = 0x9e37_79b9_7f4a_7c15;
    let product = u128::from(hash ^ word) * GOLDEN_RATIO;
    (product >> 64) as u64 ^ product as u64
}
