//! What the recorder does at a probed call.

use super::{Request, launches, read, recorder, stacks, thread, write_words};
use crate::protocol::CallFrame;
use crate::system;
use core::sync::atomic::Ordering::Relaxed;

/// `cudaErrorNotReady` and `CUDA_ERROR_NOT_READY`, which answer a query and are no failure.
const NOT_READY: u32 = 600;

/// Which words the record of a call has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Content {
    /// There is no record.
    Nothing,
    /// The first three arguments and the current context, with no stack.
    Brief,
    /// The same with a stack.
    Call,
    /// The first four arguments of a call that has succeeded, where this many of the first are
    /// replaced by what it has stored through them.
    Success(u8),
    /// A launch, as [`launches`] describes.
    Launch(launches::LaunchForm),
    /// No record. The argument with this index is the size that a tensor is asked for in.
    TensorSize(u8),
    /// PyTorch's report of a block: its address, and the size that was asked for or 0 for a free.
    TensorBlock,
    /// No record, but a wait for the context that the call is about to wait for and end. The driver
    /// hangs or crashes if a fault brings its agent in halfway through that.
    Reset,
    /// The same as `Call`, for the launch of a graph, which may be [offered](super::handover).
    GraphLaunch,
    /// For a call that has given an instance the graph in its second argument: the instance, and a
    /// clone of that graph or 0. If this is true, the first argument points to the instance.
    GraphClone(bool),
    /// The same as `Brief`, for a call that destroys an instance.
    GraphEnd,
}

const CONTENTS: [Content; 17] = [
    Content::Nothing,
    Content::Brief,
    Content::Call,
    Content::Success(0),
    Content::Success(1),
    Content::Success(2),
    Content::Launch(launches::LaunchForm::Plain),
    Content::Launch(launches::LaunchForm::Cooperative),
    Content::Launch(launches::LaunchForm::Configured),
    Content::TensorSize(1),
    Content::TensorSize(2),
    Content::TensorBlock,
    Content::Reset,
    Content::GraphLaunch,
    Content::GraphClone(true),
    Content::GraphClone(false),
    Content::GraphEnd,
];

/// What else is recorded of a call, unless that is inside another call that is watched. Such a
/// record has one word of its own, which no other has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Watch {
    /// Its result, if that is an error.
    Failure,
    /// The monotonic clock in nanoseconds, doubled, at its start; and that plus one at its end.
    Time,
}

/// What the recorder does at the calls of one function.
#[derive(Debug, Clone, Copy)]
pub struct Probe {
    /// The call's own record.
    pub content: Content,
    /// Its other records.
    pub watch: Option<Watch>,
}

impl Probe {
    /// Its number, if the debugger knows it as `site`.
    pub fn number(self, site: u16) -> Option<u32> {
        let content = CONTENTS.iter().position(|other| *other == self.content)?;
        let watch = self.watch.map_or(0, |watch| 1 + watch as u32);
        Some(watch << 24 | (content as u32) << 16 | u32::from(site))
    }

    /// The symbol that it jumps to.
    pub fn entry_symbol(self) -> &'static str {
        match (self.content, self.watch) {
            (Content::Success(_) | Content::GraphClone(_), _) | (_, Some(_)) => "shim_wrap",
            _ => "shim_probe",
        }
    }

    /// `None` while nothing is recorded.
    fn of(frame: &CallFrame) -> Option<Self> {
        let [_, _, content, watch, ..] = frame.function.to_le_bytes().map(usize::from);
        let has_driver = recorder().queries.name != [0; 2];
        let probe = Self {
            content: *CONTENTS.get(if has_driver { content } else { 0 })?,
            watch: *[None, Some(Watch::Failure), Some(Watch::Time)].get(watch)?,
        };
        (recorder().pid.load(Relaxed) != 0 && !thread().makes_own_calls.load(Relaxed))
            .then_some(probe)
    }
}

/// Takes the place of a function whose work the debugger has done.
extern "C" fn succeed() -> u32 {
    0
}

#[cfg_attr(loadable, unsafe(export_name = "shim_called"))]
#[cfg_attr(not(loadable), expect(dead_code, reason = "only a probe calls it"))]
unsafe extern "C" fn called(frame: &mut CallFrame) {
    let Some(Probe { content, watch }) = Probe::of(frame) else {
        return;
    };
    recorder().exceptions.hold_thread();
    let handover = &recorder().handover;
    handover.hold_thread();
    if !matches!(
        content,
        Content::Nothing | Content::TensorSize(_) | Content::TensorBlock | Content::Success(_)
    ) {
        handover.flush_output();
    }
    let mut has_run = false;
    let arguments = &frame.arguments;
    // SAFETY: the frame is that of a call in progress on this thread.
    let stack = || unsafe { stacks::identify(frame, 0, false) };
    let in_context = || {
        let [first, second, third, ..] = *arguments;
        [first, second, third, recorder().queries.current_context()]
    };
    match content {
        Content::Nothing | Content::Success(_) | Content::GraphClone(_) | Content::Reset => {}
        Content::Brief => write_words(frame, 0, &in_context()),
        Content::GraphEnd => {
            write_words(frame, 0, &in_context());
            handover.offer_graph(0, 0);
        }
        Content::Call => write_words(frame, stack(), &in_context()),
        Content::GraphLaunch => {
            write_words(frame, stack(), &in_context());
            has_run = handover.offer_graph(arguments[0], arguments[1]);
        }
        // SAFETY: the debugger gives this probe only to a function of that form.
        Content::Launch(form) => has_run = unsafe { launches::record(frame, form) },
        Content::TensorSize(index) => {
            let size = arguments[usize::from(index)];
            thread().tensor_size.store(size, Relaxed);
        }
        Content::TensorBlock => {
            if let Some(size) = tensor_size(arguments) {
                write_words(frame, stack(), &[arguments[0], size]);
            }
        }
    }
    // A call that has been left by a `longjmp` encloses none that is as far out.
    if watch.is_some() && frame.stack >= thread().watched_call.load(Relaxed) {
        thread().watched_call.store(frame.stack, Relaxed);
        if watch == Some(Watch::Time) {
            write_words(frame, stack(), &[system::nanoseconds() * 2]);
        }
    }
    // The wait is inside the watched call, so its failure is not the program's.
    if content == Content::Reset {
        recorder()
            .resetting_thread
            .store(system::tid().into(), Relaxed);
        recorder().queries.synchronize();
        recorder().resetting_thread.store(0, Relaxed);
    }
    if has_run {
        frame.stub = succeed as extern "C" fn() -> u32 as usize as u64;
    }
}

#[cfg_attr(loadable, unsafe(export_name = "shim_returned"))]
#[cfg_attr(not(loadable), expect(dead_code, reason = "only a probe calls it"))]
unsafe extern "C" fn returned(frame: &CallFrame, result: u64) -> u64 {
    let Some(Probe { content, watch }) = Probe::of(frame) else {
        return result;
    };
    // The debugger has to hear of a fault's error at once.
    let result = recorder().cores.settle(result);
    recorder().exceptions.hold_thread();
    let result = recorder().exceptions.hold_result(result);
    let status = result as u32;
    // SAFETY: the frame is that of a call in progress on this thread.
    let stack = || unsafe { stacks::identify(frame, status.into(), false) };
    if let (Content::Success(outputs), 0) = (content, status) {
        let [mut words @ .., _, _] = frame.arguments;
        for word in words.iter_mut().take(outputs.into()).filter(|it| **it != 0) {
            // SAFETY: the call has just stored a word there.
            *word = unsafe { read(*word) };
        }
        write_words(frame, stack(), &words);
    }
    if let (Content::GraphClone(is_new), 0) = (content, status) {
        let [first, graph, ..] = frame.arguments;
        let instance = if is_new {
            // SAFETY: the call has just stored a word there.
            unsafe { read(first) }
        } else {
            first
        };
        write_words(
            frame,
            0,
            &[instance, recorder().handover.clone_graph(graph)],
        );
        recorder().handover.offer_graph(0, 0);
    }
    if thread().watched_call.load(Relaxed) != frame.stack {
        return result;
    }
    let is_failure = status != 0 && status != NOT_READY;
    match watch {
        Some(Watch::Time) => write_words(frame, 0, &[system::nanoseconds() * 2 + 1]),
        Some(Watch::Failure) if is_failure && recorder().ignores_failures.load(Relaxed) == 0 => {
            let stack = stack();
            write_words(frame, stack, &[status.into()]);
            // The user hears of a new failure at once. The same one again is only counted.
            if stack & 1 == 1 {
                Request::Report.make(0, 0, 0);
            }
        }
        _ => {}
    }
    thread().watched_call.store(0, Relaxed);
    result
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
