//! The flight recorder: it notes a program's launches, allocations and waits on a GPU, without
//! stopping it.
//!
//! The debugger puts a [`calls::Probe`] on each function of interest. A call writes a record into
//! the [`ring`], which the debugger empties now and then. The recorder knows a stack or a kernel
//! only by a number. When it meets a new one, it stops once with a [`Request`], and the debugger
//! enters the answer in a [`table`]. The recorder takes no lock and allocates nothing.

pub mod calls;
pub mod cores;
pub mod exceptions;
pub mod handover;
pub mod launches;
pub mod python;
pub mod ring;
pub mod stacks;
pub mod table;
mod trails;

use crate::forward::map_shared;
use crate::protocol::{CallFrame, PATH_SIZE};
use crate::system;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};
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
    /// Not 0 while the debugger hears of failed calls in another way.
    pub ignores_failures: AtomicU64,
    /// The id of the thread that waits for a [`calls::Content::Reset`], or 0.
    pub resetting_thread: AtomicU64,
    /// The driver's functions that it calls. Until they are set, calls are only watched.
    pub queries: launches::Queries,
    /// Where the program's Python keeps its frames.
    pub python: python::FrameChain,
    /// What the driver prints and writes at a fault.
    pub cores: cores::CoreWatch,
    /// What the kernel module tells the driver at a fault.
    pub exceptions: exceptions::ExceptionWatch,
    /// The launches that the debugger runs.
    pub handover: handover::Handover,
    /// An [`stacks::UnwindRule`] for each return address.
    pub rules: Table,
    /// The hashes of the stacks that the debugger has read.
    pub stacks: Table,
    /// Where walks of those have found their return addresses.
    trails: trails::Trails,
    /// A [`launches::KernelEntry`] for each handle.
    pub kernels: Table,
    /// The kernels' parameters. An entry never changes once it is in use.
    pub parameters: [launches::ParameterPlace; launches::PARAMETER_ROOM],
    /// The file that holds the [`Ring`].
    pub ring_path: [u8; PATH_SIZE],
    /// Where that is mapped, or null before the first record.
    pub ring: AtomicPtr<Ring>,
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
    /// The ring should be emptied soon.
    Drain,
    /// It should be emptied before the thread goes on.
    Report,
    /// It cannot be mapped or stays full, so nothing more is recorded.
    GiveUp,
    /// A return address has no rule.
    Rule,
    /// A stack is new: its hash, the address of a [`CallFrame`], and how many of its frames the
    /// hash stands for.
    Stack,
    /// A kernel is new: the address of a [`launches::KernelDescription`], and the context.
    Kernel,
    /// The driver is about to make a core.
    CoreAnnounced,
    /// The driver has written as much of a core as was awaited, to this descriptor.
    CoreWritten,
    /// The driver is closing this descriptor, with a core that is not whole.
    CoreAbandoned,
    /// A call has returned this error of a fault, whose core has not come.
    CoreFailed,
    /// A call is over while the debugger joins: the address of its result, which may be changed.
    Returning,
    /// The address of a [`handover::Offer`].
    Offer,
    /// The courier has started, on this thread.
    Courier,
    /// The debugger can have the launch that it has asked for: the number of GPUs.
    Handover,
    /// The thread is done with such a launch, and is about to act on its verdict.
    HandedBack,
    /// The GPU has halted, and the driver has not heard of it: the number of its events.
    Exception,
}

impl Request {
    /// The request that is passed as this number.
    pub fn from_number(number: u64) -> Option<Self> {
        // SAFETY: the variants are numbered from 0 to the last.
        (number <= Self::Exception as u64).then(|| unsafe { core::mem::transmute(number) })
    }

    /// It goes unanswered while the debugger is running a function, and once it has detached.
    fn make(self, first: u64, second: u64, third: u64) {
        unsafe extern "C" {
            safe fn shim_request(request: Request, first: u64, second: u64, third: u64);
        }
        shim_request(self, first, second, third);
    }
}

/// `enter.s` reserves the room for this in each thread.
#[repr(C)]
struct ThreadState {
    /// The process in which `tid` was found, which a fork changes.
    pid: AtomicU32,
    tid: AtomicU32,
    /// See [`calls::Content::TensorSize`].
    tensor_size: AtomicU64,
    /// The stack pointer of the outermost call in progress that has a [`calls::Watch`], or 0.
    watched_call: AtomicU64,
    /// Its calls are the recorder's, and not the program's.
    makes_own_calls: AtomicBool,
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
    let fill = |writer: &mut ring::Writer| {
        writer.word(frame.function | u64::from(thread.tid.load(Relaxed)) << 32);
        writer.word(stack);
        fill(writer);
    };
    if !mapped_ring().is_some_and(|ring| ring.push(COMMON_WORDS + length, fill)) {
        recorder.pid.store(0, Relaxed);
        Request::GiveUp.make(0, 0, 0);
    }
}

/// Threads that come first together each map it, which does no harm.
fn mapped_ring() -> Option<&'static Ring> {
    let recorder = recorder();
    if recorder.ring.load(Relaxed).is_null() {
        let address = map_shared(recorder.ring_path.as_ptr(), size_of::<Ring>() as u64)?;
        recorder.ring.store(address as *mut Ring, Relaxed);
    }
    // SAFETY: it is never unmapped, and a ring is only atomic words.
    unsafe { recorder.ring.load(Relaxed).as_ref() }
}

fn write_words(frame: &CallFrame, stack: u64, words: &[u64]) {
    write(frame, stack, words.len(), |writer| {
        words.iter().for_each(|&word| writer.word(word));
    });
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
