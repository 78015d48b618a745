//! Handing a launch over to the debugger, which runs it in the GPU's place.
//!
//! The launching thread makes an [`Offer`], waits for its stream, and then for a [`Verdict`].
//! Meanwhile the debugger reaches the GPU through the courier. That is a thread of ours, which
//! calls whatever function it finds in the [`Mailbox`], also while the program is stopped.

use super::{Request, recorder, thread};
use crate::forward::map_shared;
use crate::protocol::PATH_SIZE;
use crate::system;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU8, AtomicU32, AtomicU64};

/// The functions that [`Handover::functions`] has the addresses of.
pub const FUNCTIONS: [&str; 6] = [
    "cuThreadExchangeStreamCaptureMode",
    "cuStreamIsCapturing",
    "cuLaunchHostFunc",
    "cuStreamSynchronize",
    "cuDeviceGetCount",
    "cuGraphClone",
];

/// An index in [`FUNCTIONS`].
#[derive(Clone, Copy)]
enum Call {
    ExchangeCaptureMode,
    IsCapturing,
    LaunchHostFunction,
    Synchronize,
    CountDevices,
    CloneGraph,
}

/// The room for the data of the courier's calls.
pub const SCRATCH_SIZE: usize = 4 << 20;
/// The room for what a kernel prints, which is as large as a GPU's by default.
pub const OUTPUT_SIZE: usize = 8448 << 10;
/// In nanoseconds, how long either side of the [`Mailbox`] polls before it sleeps.
const POLLING_TIME: u64 = 100_000;
/// In this mode of `CUstreamCaptureMode` a wait spoils no capture.
pub const RELAXED_CAPTURE: u32 = 2;
/// A thread that blocks SIGTRAP would lose the program's handler at a breakpoint.
const ALL_BUT_TRAPS: u64 = !(1 << 4);

/// A launch of a kernel or of a graph, on the stack of its thread.
#[derive(Default)]
#[repr(C)]
pub struct Offer {
    /// That of the kernel or the graph. With 0 there is no launch, but a clone may be of no more
    /// use.
    pub handle: u64,
    /// The thread's current one.
    pub context: u64,
    /// The debugger replaces 0 with the handle of the default stream that it stands for.
    pub stream: AtomicU64,
    /// The debugger sets this to an [`Answer`] if it wants the launch.
    pub answer: AtomicU64,
    /// In bytes, for each block.
    pub shared_size: u64,
    /// Not 0 if the function launches cooperatively.
    pub is_cooperative: u64,
    /// The address of an array of `CUlaunchAttribute`.
    pub attributes: u64,
    /// The length of that.
    pub attribute_count: u64,
    /// The `kernelParams` and the `extra` of the call.
    pub parameters: [u64; 2],
}

impl Offer {
    /// From its bytes in the program.
    pub fn from_words(words: [u64; size_of::<Self>() / size_of::<u64>()]) -> Self {
        // SAFETY: it is only words.
        unsafe { core::mem::transmute(words) }
    }
}

/// When the debugger wants a launch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Answer {
    /// When its stream has come to it.
    AfterStream = 1,
    /// Now, since it is only to be looked at.
    AtOnce,
}

/// What becomes of a launch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Verdict {
    /// The driver gets it after all.
    RunOnGpu,
    /// The debugger is at work on it.
    Pending,
    /// It has run.
    Done,
    /// It has only been looked at.
    OfferAgain,
}

/// A word that one side changes and the other waits on.
#[repr(C, align(64))]
pub struct Signal(AtomicU32);

impl Signal {
    /// Its value.
    pub fn get(&self) -> u32 {
        self.0.load(Acquire)
    }

    /// Changes it, and wakes the other side.
    pub fn set(&self, value: u32) {
        self.0.store(value, Release);
        system::wake_all(&self.0);
    }

    /// Waits for about a second at most. Says whether it no longer has `value`.
    pub fn await_change(&self, value: u32) -> bool {
        let end = system::nanoseconds() + POLLING_TIME;
        while self.get() == value && system::nanoseconds() < end {
            core::hint::spin_loop();
        }
        if self.get() == value {
            system::sleep_while(&self.0, value, Some(1));
        }
        self.get() != value
    }
}

/// The memory that the debugger shares with the courier.
#[repr(C)]
pub struct Mailbox {
    /// How many calls the debugger has asked for.
    pub requests: Signal,
    /// How many of them have returned.
    pub replies: Signal,
    /// A [`Verdict`].
    pub verdict: Signal,
    /// Where the program has this mapped.
    pub address: AtomicU64,
    /// The function to call.
    pub function: AtomicU64,
    /// Its arguments. The first is replaced by its result.
    pub words: [AtomicU64; 6],
    /// How much of `output` is still to be written.
    pub output_length: AtomicU64,
    /// What the arguments point to.
    pub scratch: [AtomicU8; SCRATCH_SIZE],
    /// What the last kernel has printed.
    pub output: [AtomicU8; OUTPUT_SIZE],
}

/// The recorder's state for handovers.
#[repr(C)]
pub struct Handover {
    /// The addresses of the [`FUNCTIONS`].
    pub functions: [AtomicU64; FUNCTIONS.len()],
    /// Not 0 while graphs are to be cloned, and their launches offered.
    pub wants_graphs: AtomicU64,
    /// The file that holds the [`Mailbox`].
    pub mailbox_path: [u8; PATH_SIZE],
    mailbox: AtomicPtr<Mailbox>,
    /// The process that has the courier, which a fork does not copy.
    pid: AtomicU32,
    /// The thread whose launch the debugger has, or 0.
    holder: AtomicU32,
}

/// # Safety
/// `function` must take these arguments, or the first of them.
unsafe fn call(function: u64, [a, b, c, d, e, f]: [u64; 6]) -> u64 {
    type Function = extern "C" fn(u64, u64, u64, u64, u64, u64) -> u64;
    // SAFETY: the caller vouches for it.
    (unsafe { core::mem::transmute::<u64, Function>(function) })(a, b, c, d, e, f)
}

/// Keeps the calls that `work` makes out of the record.
fn own_calls<T>(work: impl FnOnce() -> T) -> T {
    thread().makes_own_calls.store(true, Relaxed);
    let result = work();
    thread().makes_own_calls.store(false, Relaxed);
    result
}

extern "C" fn do_nothing() {}

extern "C" fn flush_at_exit() {
    recorder().handover.flush_output();
}

extern "C" fn serve(mailbox: &Mailbox) -> ! {
    thread().makes_own_calls.store(true, Relaxed);
    Request::Courier.make(0, 0, 0);
    let mut mode = RELAXED_CAPTURE;
    recorder()
        .handover
        .ask(Call::ExchangeCaptureMode, [&raw mut mode as u64, 0, 0]);
    loop {
        let served = mailbox.replies.get();
        if mailbox.requests.await_change(served) {
            let arguments = mailbox.words.each_ref().map(|word| word.load(Relaxed));
            // SAFETY: the debugger vouches for the call.
            let result = unsafe { call(mailbox.function.load(Relaxed), arguments) };
            mailbox.words[0].store(result, Relaxed);
            mailbox.replies.set(served.wrapping_add(1));
        }
    }
}

impl Handover {
    /// Calls one of the [`FUNCTIONS`], and says whether it has succeeded.
    fn ask(&self, function: Call, [a, b, c]: [u64; 3]) -> bool {
        // SAFETY: each caller gives the arguments that cuda.h has for its function.
        unsafe {
            call(
                self.functions[function as usize].load(Relaxed),
                [a, b, c, 0, 0, 0],
            ) as u32
                == 0
        }
    }

    fn mailbox(&self) -> Option<&'static Mailbox> {
        // SAFETY: it is never unmapped, and a mailbox is only atomic words.
        unsafe { self.mailbox.load(Acquire).as_ref() }
    }

    /// Keeps the other threads out of the driver, whose locks they might hold at a stop. After
    /// a fault the courier may wait for the driver's own threads, which make calls too.
    #[inline]
    pub(super) fn hold_thread(&self) {
        while let holder @ 1.. = self.holder.load(Acquire)
            && holder != system::tid()
            && self.pid.load(Relaxed) == system::pid()
            && !recorder().exceptions.has_seen_halt()
        {
            system::sleep_while(&self.holder, holder, Some(1));
        }
    }

    /// For where the driver would write what kernels have printed.
    #[inline]
    pub(super) fn flush_output(&self) {
        if let Some(mailbox) = self.mailbox()
            && mailbox.output_length.load(Relaxed) != 0
            && self.pid.load(Relaxed) == system::pid()
        {
            let length = OUTPUT_SIZE.min(mailbox.output_length.swap(0, Acquire) as usize);
            // SAFETY: so many bytes are there.
            unsafe { system::fwrite(mailbox.output.as_ptr().cast(), 1, length, system::stdout) };
        }
    }

    /// Says whether the launch has run, so that the driver must not get it. Its record is the
    /// thread's latest.
    #[cold]
    pub(super) fn offer(&self, offer: &Offer) -> bool {
        let stream = offer.stream.load(Relaxed);
        if stream != 0 && own_calls(|| self.is_capturing(stream)) {
            return false;
        }
        loop {
            Request::Offer.make(core::ptr::from_ref(offer) as u64, 0, 0);
            let answer = offer.answer.swap(0, Relaxed);
            if answer == 0 {
                return false;
            }
            let is_due = answer == Answer::AtOnce as u64
                || own_calls(|| self.await_stream(offer.stream.load(Relaxed)));
            let verdict = self.hand_over(is_due);
            if verdict != Verdict::OfferAgain as u32 {
                return verdict == Verdict::Done as u32;
            }
        }
    }

    /// The same for the instance of a graph, if graphs are wanted.
    #[inline]
    pub(super) fn offer_graph(&self, handle: u64, stream: u64) -> bool {
        self.wants_graphs.load(Relaxed) != 0
            && self.offer(&Offer {
                handle,
                context: recorder().queries.current_context(),
                stream: stream.into(),
                ..Offer::default()
            })
    }

    /// Gives a [`Verdict`].
    fn hand_over(&self, is_due: bool) -> u32 {
        self.pid.store(system::pid(), Relaxed);
        while let Err(holder) = self
            .holder
            .compare_exchange(0, system::tid(), Acquire, Relaxed)
        {
            system::sleep_while(&self.holder, holder, None);
        }
        self.flush_output();
        let mut verdict = Verdict::RunOnGpu as u32;
        if is_due && let Some(mailbox) = self.mailbox().or_else(|| self.start_courier()) {
            let mut count = 0u32;
            own_calls(|| self.ask(Call::CountDevices, [&raw mut count as u64, 0, 0]));
            mailbox.verdict.set(verdict);
            Request::Handover.make(count.into(), 0, 0);
            while !mailbox.verdict.await_change(Verdict::Pending as u32) {}
            verdict = mailbox.verdict.get();
        }
        Request::HandedBack.make(0, 0, 0);
        self.holder.store(0, Release);
        system::wake_all(&self.holder);
        verdict
    }

    /// 0 unless graphs are wanted and this one can be cloned.
    pub(super) fn clone_graph(&self, graph: u64) -> u64 {
        let mut clone = 0;
        let is_cloned = self.wants_graphs.load(Relaxed) != 0
            && own_calls(|| self.ask(Call::CloneGraph, [&raw mut clone as u64, graph, 0]));
        if is_cloned { clone } else { 0 }
    }

    fn is_capturing(&self, stream: u64) -> bool {
        let mut status = 0u32;
        self.ask(Call::IsCapturing, [stream, &raw mut status as u64, 0]) && status != 0
    }

    /// False if the stream is being captured, or has an error.
    fn await_stream(&self, stream: u64) -> bool {
        let mut mode = RELAXED_CAPTURE;
        self.ask(Call::ExchangeCaptureMode, [&raw mut mode as u64, 0, 0]);
        // Only work in a stream waits for the legacy stream, so some is put there.
        let is_idle = !self.is_capturing(stream)
            && self.ask(
                Call::LaunchHostFunction,
                [stream, do_nothing as extern "C" fn() as usize as u64, 0],
            )
            && self.ask(Call::Synchronize, [stream, 0, 0]);
        self.ask(Call::ExchangeCaptureMode, [&raw mut mode as u64, 0, 0]);
        is_idle
    }

    fn start_courier(&self) -> Option<&'static Mailbox> {
        let address = map_shared(self.mailbox_path.as_ptr(), size_of::<Mailbox>() as u64)?;
        let function = serve as extern "C" fn(&Mailbox) -> ! as usize as u64;
        let mask = system::swap_signal_mask(ALL_BUT_TRAPS);
        // SAFETY: both functions have the types that the C library calls them by.
        let has_started = unsafe {
            system::__cxa_atexit(flush_at_exit as extern "C" fn() as usize as u64, 0, 0);
            system::pthread_create(&mut 0, 0, function, address) == 0
        };
        system::swap_signal_mask(mask);
        has_started.then(|| self.mailbox.store(address as *mut Mailbox, Release))?;
        (self.mailbox()).inspect(|mailbox| mailbox.address.store(address, Relaxed))
    }
}
