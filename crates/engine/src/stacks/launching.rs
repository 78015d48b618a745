//! Finding the calls that launched a kernel on the stacks of the host's threads.
//!
//! A thread goes on after a launch. A frame of the same function with the same callers may be a
//! later call, and nothing on a stack tells the two apart. So a frame counts only where the code
//! shows that no later call can have begun.

use super::{Activation, Frame, Recorded, Stacks, State};
use crate::HostThread;
use cuda_api::{Goal, Paths, Waits};
use debuginfo::{Location, Variable, View};
use std::collections::HashMap;
use std::rc::Rc;
use target::{Missing, ProcessId, Tid};

/// What has become of a call since it launched a kernel.
#[derive(Clone)]
pub(crate) enum LaunchingCall {
    /// Its frame in the thread that is still in it.
    Running(Rc<Frame>),
    /// This thread is in that call or in another one at the same place.
    Uncertain(HostThread),
    Returned,
}

/// A launch, with what is known of who made it.
pub(super) struct KnownLaunch {
    pub stack: Rc<Recorded>,
    /// The launching thread, which is known only where every launch is seen.
    pub thread: Option<Tid>,
    /// The thread is known to have launched nothing from this stack since.
    pub is_latest: bool,
    /// The stack has the calls that its Python frames were in at this very launch.
    pub has_python_calls: bool,
}

impl LaunchingCall {
    /// The variables that were in scope at the launch, each where it is now.
    pub fn variables(&self, launcher: &Frame) -> Vec<Variable> {
        let Activation {
            image,
            code_address,
            ..
        } = &*launcher.activation;
        let then = image
            .iter()
            .flat_map(|image| image.variables_at(*code_address, launcher.scope, launcher.view));
        let now = if let Self::Running(frame) = self {
            frame.variables()
        } else {
            Vec::new()
        };
        let locate = |variable: Variable| match now
            .iter()
            .find(|other| other.declaration == variable.declaration)
        {
            Some(same) => same.clone(),
            None if matches!(variable.location, Location::Memory { base: None, .. }) => variable,
            None => Variable {
                location: Location::Missing(Missing::OptimizedOut),
                ..variable
            },
        };
        then.map(locate).collect()
    }

    /// Why its variables cannot be shown, as whole sentences.
    pub fn why_unknown(&self) -> Option<String> {
        match self {
            Self::Running(_) => None,
            Self::Uncertain(HostThread { number, .. }) => Some(format!(
                "The call that launched the kernel may have returned. Thread {number} is in that \
                 call or a later one: \"thread {number}\" shows it."
            )),
            Self::Returned => Some("The call that launched the kernel has returned.".into()),
        }
    }
}

/// The calls that a thread is in and that may be those of a launch, outermost first.
struct Overlap {
    thread: HostThread,
    calls: Vec<CallPair>,
}

/// One call at the launch, and now.
struct CallPair {
    then: Rc<Activation>,
    now: Rc<Activation>,
}

fn function_entry(activation: &Activation) -> Option<u64> {
    let outermost = activation
        .image
        .as_ref()?
        .scopes_at(activation.code_address, View::Source)
        .pop()?;
    Some(outermost.function.entry)
}

fn is_main(activation: &Activation) -> bool {
    let symbol = activation
        .image
        .as_ref()
        .and_then(|image| image.symbol_at(activation.code_address));
    symbol.is_some_and(|symbol| symbol.name == "main")
}

impl Overlap {
    /// `stack` is the thread's, innermost first. The recorded one may lack its outer end.
    fn new(thread: HostThread, stack: Vec<Activation>, launch: &KnownLaunch) -> Option<Self> {
        let root = launch.stack.activations.last()?;
        let is_root = |now: &Activation| now.pc == root.pc || is_main(root) && is_main(now);
        let mut calls: Vec<CallPair> = Vec::new();
        for (then, now) in launch
            .stack
            .activations
            .iter()
            .rev()
            .zip(stack.into_iter().rev().skip_while(|it| !is_root(it)))
        {
            let has_moved = then.pc != now.pc;
            if !has_moved
                || function_entry(then).is_some_and(|entry| Some(entry) == function_entry(&now))
            {
                calls.push(CallPair {
                    then: then.clone(),
                    now: now.into(),
                });
            }
            if has_moved {
                break;
            }
        }
        Some(Self { thread, calls })
    }

    fn position(&self, then: &Rc<Activation>) -> Option<usize> {
        self.calls
            .iter()
            .position(|pair| Rc::ptr_eq(&pair.then, then))
    }

    /// How many of the calls are certainly those of the launch. Another thread is in the first
    /// `shared` too.
    fn certain_calls(&self, launch: &KnownLaunch, shared: usize) -> usize {
        let start = self
            .calls
            .iter()
            .position(|pair| is_main(&pair.then))
            .or(launch.thread.map(|_| 0));
        let held =
            (shared..self.calls.len()).rfind(|&at| self.calls[at].cannot_have_returned(launch));
        let Some(mut last) = start.max(held) else {
            return 0;
        };
        while last + 1 < self.calls.len()
            && !self.calls[last].may_run_again(self.calls[last].then.code_address)
        {
            last += 1;
        }
        (last + 1).min(self.calls.len())
    }
}

impl CallPair {
    fn cannot_have_returned(&self, launch: &KnownLaunch) -> bool {
        let Self { then, now } = self;
        let has_source =
            |image: &&debuginfo::Image| image.line_at(then.code_address, View::Source).is_some();
        let Some(mut paths) = then.image.as_ref().filter(has_source).map(Paths::new) else {
            return false;
        };
        if !paths.may_lead(then.pc, Goal::Return, Waits::ForDevice) {
            return true;
        }
        // A later call would have had to launch again to get to where the thread is now.
        let skips_launch = |paths: &mut Paths, entry| {
            then.pc != now.pc
                && paths.may_lead(
                    entry,
                    Goal::Address(now.code_address),
                    Waits::At(then.code_address),
                )
        };
        launch.is_latest
            && !paths.may_lead(then.pc, Goal::Return, Waits::ForAnything)
            && function_entry(then).is_some_and(|entry| !skips_launch(&mut paths, entry))
    }

    /// Whether the call may have got to `address` since the launch.
    fn may_run_again(&self, address: u64) -> bool {
        let may_lead = |image| {
            Paths::new(image).may_lead(self.then.pc, Goal::Address(address), Waits::ForDevice)
        };
        self.then.image.as_ref().is_none_or(may_lead)
    }
}

/// Finds out what has become of the call of each of a launch's frames.
pub(super) fn follow_calls(
    stacks: Stacks,
    process: ProcessId,
    launch: &KnownLaunch,
    frames: &mut [Frame],
) {
    follow_python_calls(stacks, process, launch, frames);
    let has_variables = |frame: &Frame| {
        frame
            .function
            .as_ref()
            .is_some_and(|function| function.ty.is_some())
    };
    let mut overlaps = if frames.iter().any(has_variables) {
        overlaps(stacks, process, launch)
    } else {
        Vec::new()
    };
    overlaps.sort_by_key(|overlap| overlap.calls.len());
    let deepest = overlaps.pop();
    let shared = overlaps.last().map_or(0, |other| other.calls.len());
    let certain = deepest
        .as_ref()
        .map_or(0, |overlap| overlap.certain_calls(launch, shared));
    for frame in frames.iter_mut().filter(|frame| has_variables(frame)) {
        let found = deepest
            .as_ref()
            .and_then(|overlap| Some((overlap, overlap.position(&frame.activation)?)));
        frame.launching_call = Some(match found {
            Some((overlap, at)) => fate_of(
                stacks,
                frame,
                &overlap.calls[at],
                overlap.thread,
                at < certain,
            ),
            None => LaunchingCall::Returned,
        });
    }
}

/// Python's code is not analysed. A frame counts if it is the script's own, or if it has the
/// arguments that it had at the launch and has not launched from that line again.
fn follow_python_calls(
    stacks: Stacks,
    process: ProcessId,
    launch: &KnownLaunch,
    frames: &mut [Frame],
) {
    let Some(pid) = process
        .pid()
        .filter(|_| frames.iter().any(Frame::is_python))
    else {
        return;
    };
    let mut present = HashMap::new();
    for thread in stacks.inferior.run.threads.of(pid) {
        let stack = stacks.host_activations(thread, true).into_iter().flatten();
        for activation in stack.take(super::MAX_FRAMES) {
            if let State::Python(state) = &activation.state {
                present.insert(state.call.get().address, (thread, Rc::new(activation)));
            }
        }
    }
    let outermost = frames.iter().rposition(Frame::is_python);
    for (index, frame) in frames.iter_mut().enumerate() {
        let State::Python(then) = &frame.activation.state else {
            continue;
        };
        let fate = || {
            let (thread, activation) = present.get(&then.call.get().address)?;
            let State::Python(now) = &activation.state else {
                return None;
            };
            if activation.label != frame.activation.label
                || now.line.file.name != then.line.file.name
            {
                return None;
            }
            let is_script = Some(index) == outermost && frame.name() == Some("<module>");
            Some(
                match is_script || launch.has_python_calls && now.call == then.call {
                    true => {
                        LaunchingCall::Running(stacks.frames_of(activation.clone()).pop()?.into())
                    }
                    false => LaunchingCall::Uncertain(*thread),
                },
            )
        };
        frame.launching_call = Some(fate().unwrap_or(LaunchingCall::Returned));
    }
}

fn fate_of(
    stacks: Stacks,
    launcher: &Frame,
    pair: &CallPair,
    thread: HostThread,
    is_certain: bool,
) -> LaunchingCall {
    let identity = |frame: &Frame| {
        frame
            .function
            .as_ref()
            .map(|it| (it.entry, it.name.clone()))
    };
    let same = stacks
        .frames_of(pair.now.clone())
        .into_iter()
        .find(|frame| identity(frame) == identity(launcher));
    let Some(frame) = same else {
        return LaunchingCall::Returned;
    };
    // An inlined call can end and begin again within one frame of the machine.
    let inlined = launcher
        .function
        .as_ref()
        .filter(|function| function.is_inlined);
    if !is_certain || inlined.is_some_and(|function| pair.may_run_again(function.entry)) {
        return LaunchingCall::Uncertain(thread);
    }
    LaunchingCall::Running(frame.into())
}

fn overlaps(stacks: Stacks, process: ProcessId, launch: &KnownLaunch) -> Vec<Overlap> {
    let Some(pid) = process.pid() else {
        return Vec::new();
    };
    let recorded = &launch.stack.activations;
    let has_python = recorded
        .iter()
        .any(|activation| matches!(activation.state, State::Python(_)));
    let launcher = launch.thread.or(recorded
        .iter()
        .any(|activation| is_main(activation))
        .then_some(pid));
    let overlap = |thread: HostThread| {
        let stack = stacks
            .host_activations(thread, has_python)
            .ok()?
            .take(super::MAX_FRAMES);
        Overlap::new(thread, stack.collect(), launch)
    };
    let threads = stacks.inferior.run.threads.of(pid);
    threads
        .filter(|it| launcher.is_none_or(|tid| tid == it.tid))
        .filter_map(overlap)
        .collect()
}
