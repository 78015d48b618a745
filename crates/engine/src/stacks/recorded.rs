//! Stacks that are kept after their thread has moved on: of launches, allocations and traced calls.

use super::launching::KnownLaunch;
use super::{Activation, HostUnwinder, Stacks, State};
use crate::calls::Maker;
use crate::{Calls, Focus, FrameAuthor, Stack};
use backend::{HostStacks, NativeFrame, RecordedStack, StackTop};
use debuginfo::Line;
use std::cell::{OnceCell, RefCell};
use std::collections::hash_map::{Entry, HashMap};
use std::rc::Rc;
use target::{Host, LaunchId, ProcessId};

const MAX_RECORDED_FRAMES: usize = 512;
/// From this many stacks on, those that nothing uses are dropped before the table would grow.
const MAX_IDLE_STACKS: usize = 1 << 14;

/// What a [`RecordedStack`] holds. Recording is cheap, and looking up the names waits until
/// somebody asks.
pub(crate) struct Recorded {
    pub activations: Vec<Rc<Activation>>,
    entries: OnceCell<Stack>,
}

/// Holds each stack of a process once, so that memory grows with call sites and not with calls.
#[derive(Default)]
pub(crate) struct Recordings(RefCell<HashMap<Vec<FrameKey>, Rc<Recorded>>>);

/// A pc, a label and, for a Python frame, its line.
type FrameKey = (u64, Option<String>, Option<Line>);

fn key_of(activation: &Activation) -> FrameKey {
    let line = match &activation.state {
        State::Python(state) => Some(state.line.clone()),
        _ => None,
    };
    (activation.pc, activation.label.clone(), line)
}

impl Recorded {
    /// The innermost frames that all have in common.
    fn common_to(stacks: &[&Rc<Recorded>]) -> Option<Self> {
        let (first, others) = stacks.split_first()?;
        let is_shared = |&(index, own): &(usize, &Rc<Activation>)| {
            let mut keys = others
                .iter()
                .map(|it| it.activations.get(index).map(|it| key_of(it)));
            keys.all(|key| key == Some(key_of(own)))
        };
        let shared = first.activations.iter().enumerate().take_while(is_shared);
        Some(Self {
            activations: shared.map(|(_, it)| it.clone()).collect(),
            entries: OnceCell::new(),
        })
    }

    fn new(activations: impl Iterator<Item = Activation>) -> Self {
        let keep = |activation: Activation| match activation.state {
            State::Python(_) => Rc::new(activation),
            _ => Rc::new(Activation {
                state: State::Recorded,
                ..activation
            }),
        };
        Self {
            activations: activations.map(keep).collect(),
            entries: OnceCell::new(),
        }
    }

    pub fn captured(stack: Vec<backend::CapturedFrame>) -> Self {
        let activation = |frame: backend::CapturedFrame| Activation {
            thread: Focus::Process(ProcessId::Hostless),
            pc: 0,
            code_address: 0,
            depth: 0,
            image: None,
            label: frame.function.clone(),
            state: State::Captured(frame.into()),
        };
        Self {
            activations: stack.into_iter().map(activation).map(Rc::new).collect(),
            entries: OnceCell::new(),
        }
    }

    pub fn behind(handle: RecordedStack) -> Rc<Self> {
        handle
            .0
            .downcast()
            .expect("only the engine's unwinder records stacks")
    }
}

impl HostStacks for HostUnwinder<'_> {
    fn unwind<'a>(
        &'a self,
        host: &'a dyn Host,
        top: StackTop,
    ) -> Box<dyn Iterator<Item = NativeFrame> + 'a> {
        let mut walk = self.walk(Focus::Process(self.pid.into()), top);
        Box::new(std::iter::from_fn(move || {
            let Activation {
                code_address,
                image,
                state: State::Host(state),
                ..
            } = walk.next_with_shim(host)?
            else {
                return None;
            };
            Some(NativeFrame {
                registers: state.registers,
                code_address,
                image,
            })
        }))
    }

    fn record(&self, host: &dyn Host, top: StackTop, call: Option<&str>) -> RecordedStack {
        let thread = Focus::Process(self.pid.into());
        let named = |call: &str| Activation {
            thread,
            pc: 0,
            code_address: 0,
            depth: 0,
            image: None,
            label: Some(call.into()),
            state: State::Recorded,
        };
        let mut walk = self.walk(thread, top);
        let native = call
            .map(named)
            .into_iter()
            .chain(std::iter::from_fn(|| walk.next(host)));
        let all = self.with_python(self.python_calls(host, top.tid), native);
        let activations: Vec<_> = all.take(MAX_RECORDED_FRAMES).collect();
        let mut recordings = self.code.recordings.0.borrow_mut();
        if recordings.len() >= MAX_IDLE_STACKS && recordings.len() == recordings.capacity() {
            recordings.retain(|_, stack| Rc::strong_count(stack) > 1);
        }
        let entry = recordings.entry(activations.iter().map(key_of).collect());
        RecordedStack(match entry {
            Entry::Vacant(new) => new
                .insert(Recorded::new(activations.into_iter()).into())
                .clone(),
            Entry::Occupied(known) => {
                for (kept, latest) in known.get().activations.iter().zip(&activations) {
                    if let (State::Python(kept), State::Python(latest)) =
                        (&kept.state, &latest.state)
                    {
                        kept.call.set(latest.call.get());
                    }
                }
                known.get().clone()
            }
        })
    }

    fn empty(&self) -> RecordedStack {
        RecordedStack(Rc::new(Recorded::new(std::iter::empty())))
    }
}

impl Stacks<'_> {
    /// A host or device stack that is known only by its return addresses, after a pc if
    /// `first_is_pc`.
    fn of_addresses(self, process: ProcessId, addresses: &[u64], first_is_pc: bool) -> Recorded {
        let images = self.code(process).images();
        Recorded::new(addresses.iter().enumerate().map(|(index, &pc)| {
            let image = images
                .iter()
                .find(|image| image.contains(pc))
                .map(|&image| image.clone());
            let call_size = if image.as_ref().is_some_and(|image| image.is_device()) {
                ptx::INSTRUCTION_SIZE
            } else {
                1
            };
            let code_address = if index == 0 && first_is_pc {
                pc
            } else {
                pc.wrapping_sub(call_size)
            };
            let thread = Focus::Process(process);
            Activation {
                thread,
                pc,
                code_address,
                depth: 0,
                image,
                label: None,
                state: State::Recorded,
            }
        }))
    }

    /// A device stack from its pc and return addresses.
    pub fn stack_at(self, process: ProcessId, addresses: &[u64]) -> Stack {
        self.entries(&self.of_addresses(process, addresses, true))
    }

    /// The host and Python stack that made a launch, as far as it is known.
    pub fn launch_stack(self, process: ProcessId, launch: LaunchId) -> Stack {
        self.launch_of(process, launch)
            .map_or_else(Stack::default, |launch| self.entries(&launch.stack))
    }

    /// Who made a launch: by the record of calls, else by the device's own return addresses, else
    /// as far as the calls that it may be agree.
    pub(super) fn launch_of(self, process: ProcessId, launch: LaunchId) -> Option<KnownLaunch> {
        let launches = &self.inferior.process(process).ok()?.calls.launches;
        let calls = Calls {
            stacks: self,
            process,
        };
        if let Some(Maker { origin, is_unique }) = calls.maker(launch)
            && let Some(launcher) = launches.get(origin)
        {
            let is_latest = is_unique && !launches.is_repeated(origin);
            return Some(KnownLaunch {
                stack: launcher.stack.clone(),
                thread: is_unique.then_some(launcher.thread),
                is_latest,
                has_python_calls: is_latest && launcher.is_stack_fresh,
            });
        }
        let is_telling = |stack: &Recorded| {
            self.entries(stack)
                .iter()
                .any(|entry| entry.author == FrameAuthor::User && entry.line.is_some())
        };
        let by_addresses = || {
            let device = self.inferior.devices(process).serving(launch.device).ok()?;
            let addresses = Some(device.launch_stack(launch)).filter(|it| !it.is_empty())?;
            Some(self.of_addresses(process, &addresses, false))
        };
        let common = || Recorded::common_to(&calls.possible_stacks(launch)).filter(is_telling);
        Some(KnownLaunch {
            stack: by_addresses().or_else(common)?.into(),
            thread: None,
            is_latest: false,
            has_python_calls: false,
        })
    }

    pub(crate) fn entries(self, recorded: &Recorded) -> Stack {
        let look_up = || {
            self.expand(recorded.activations.iter().cloned())
                .map(|frame| frame.entry())
                .collect()
        };
        recorded.entries.get_or_init(look_up).clone()
    }
}
