//! What the recorded calls of optimised host code add to a stack: the frames of functions that left
//! by a tail call, and the values that a function was entered with.
//!
//! Both are inferred, so both are given only where the records allow one answer.

use super::host::HostState;
use super::{Activation, HostUnwinder, Stacks, State};
use crate::Focus;
use arch::HostInstruction;
use backend::StackTop;
use debuginfo::{
    CallParameter, CallSite, CallTarget, FrameState, Image, Location, Type, Variable, View,
};
use std::rc::Rc;
use target::{Address, Bytes, HostRegisters, Missing, Register};

/// How many tail calls are tried in search of the way from one function to another.
const MAX_SEARCHED_CALLS: usize = 256;

/// Through how many callers an argument is traced that each has only passed on.
const MAX_ENTRY_VALUE_DEPTH: usize = 8;

/// Where a function starts.
#[derive(Clone)]
struct FunctionEntry {
    image: Image,
    address: u64,
}

impl FunctionEntry {
    fn of(activation: &Activation) -> Option<Self> {
        let image = activation.image.clone()?;
        let body = image
            .scopes_at(activation.code_address, View::Source)
            .pop()?;
        let address = body.function.entry;
        Some(Self { image, address })
    }

    /// The type of the parameter that comes in a register.
    fn parameter_type(&self, passed: CallParameter) -> Option<Type> {
        let Self { image, address } = self;
        let body = image
            .scopes_at(*address, View::Source)
            .len()
            .checked_sub(1)?;
        let is_it = |it: &Variable| match it.location {
            Location::Register(Register::Host(number)) => {
                it.is_parameter && passed == CallParameter::Register(number)
            }
            _ => false,
        };
        let variables = image.variables_at(*address, body, View::Source);
        Some(variables.into_iter().find(is_it)?.ty)
    }
}

/// The jump by which a function has left.
#[derive(Clone)]
struct TailCall {
    image: Image,
    /// The address after it.
    end: u64,
}

/// A search for all the ways in which tail calls lead to one function.
struct PathSearch<'a> {
    calls: CallSites<'a>,
    goal: &'a FunctionEntry,
    /// The calls from the start to where the search is.
    path: Vec<TailCall>,
    found: Vec<Vec<TailCall>>,
    calls_left: usize,
}

impl PathSearch<'_> {
    /// `None` if a function on the way may go anywhere, or there are too many.
    fn leave(&mut self, function: &FunctionEntry) -> Option<()> {
        let image = &function.image;
        for end in image.tail_calls(function.address)? {
            if self.path.iter().any(|call| call.end == end) {
                continue;
            }
            self.calls_left = self.calls_left.checked_sub(1)?;
            let target = image.call_returning_to(end)?.target?;
            let next = self.calls.resolve(&target, image, self.goal)?;
            let image = image.clone();
            self.path.push(TailCall { image, end });
            if next.address == self.goal.address {
                self.found.push(self.path.clone());
            } else {
                self.leave(&next)?;
            }
            self.path.pop();
        }
        Some(())
    }
}

/// Reads the recorded calls on the stack of one host thread.
#[derive(Clone, Copy)]
pub(crate) struct CallSites<'a> {
    stacks: Stacks<'a>,
    thread: Focus,
    /// How many more callers may be asked for their own entry values.
    depth_left: usize,
}

impl<'a> CallSites<'a> {
    pub fn new(stacks: Stacks<'a>, thread: Focus) -> Self {
        Self {
            stacks,
            thread,
            depth_left: MAX_ENTRY_VALUE_DEPTH,
        }
    }

    /// Puts the functions that have left by tail calls between the callees and callers of a stack.
    pub fn with_tail_calls(
        self,
        activations: impl Iterator<Item = Activation>,
    ) -> impl Iterator<Item = Rc<Activation>> {
        let mut previous: Option<Rc<Activation>> = None;
        activations.map(Rc::new).flat_map(move |caller| {
            let callee = previous.replace(caller.clone());
            let between = callee.and_then(|callee| self.between(&callee, &caller));
            between.into_iter().flatten().chain([caller])
        })
    }

    /// The value of an argument as the function of `activation` was entered.
    pub fn entry_value(self, activation: &Activation, parameter: CallParameter) -> Option<Bytes> {
        let depth_left = self.depth_left.checked_sub(1)?;
        let calls = Self { depth_left, ..self };
        let caller = calls.direct_caller(activation)?;
        // A function that can jump to itself may have been entered again with other arguments.
        let function = FunctionEntry::of(activation)?;
        self.paths(&function, &function).filter(Vec::is_empty)?;
        let call = call_in(&caller)?;
        let (_, value) = call.arguments.iter().find(|(own, _)| *own == parameter)?;
        let size = reliable_size(&call, &caller, parameter)?;
        let frame = CallerState {
            calls,
            activation: &caller,
        };
        let word = value.read(&frame, size as usize).ok()?;
        let word = word.to_u64().ok()?;
        // GCC records a narrow argument with any upper bits, and then computes as if they extended
        // it.
        let ty = function.parameter_type(parameter);
        let extended = ty.and_then(|ty| extended(word, &ty)).unwrap_or(word);
        Some(Bytes::known(extended.to_le_bytes()))
    }

    /// What has called or jumped to the function of `activation`.
    fn direct_caller(self, activation: &Activation) -> Option<Rc<Activation>> {
        let (State::Host(state), Focus::Host(thread)) = (&activation.state, self.thread) else {
            return None;
        };
        if let Some(caller) = &state.tail_caller {
            return Some(caller.clone());
        }
        let unwinder = HostUnwinder {
            pid: thread.pid,
            code: &self.stacks.inferior.process(thread.pid).ok()?.code,
            settings: self.stacks.settings,
        };
        let top = StackTop {
            tid: thread.tid,
            registers: state.registers,
            is_live: activation.pc == activation.code_address,
            depth: usize::MAX,
        };
        let mut walk = unwinder.walk(self.thread, top);
        let mut next = || walk.next(&*self.stacks.inferior.read_host());
        next()?;
        let caller = Rc::new(next()?);
        let between = self.between(activation, &caller)?;
        Some(between.into_iter().next().unwrap_or(caller))
    }

    /// The tail calls between a callee and the caller that it returns to, innermost first. `None`
    /// if they cannot be told.
    fn between(self, callee: &Activation, caller: &Rc<Activation>) -> Option<Vec<Rc<Activation>>> {
        let (State::Host(inner), State::Host(outer)) = (&callee.state, &caller.state) else {
            return None;
        };
        // Frames may have been folded away between the two, and a signal is no call.
        if inner.cfa != Some(outer.registers.sp()) || inner.is_signal_frame {
            return None;
        }
        let target = match call_in(caller)?.target? {
            CallTarget::Computed(pointer) => {
                let frame = CallerState {
                    calls: self,
                    activation: caller,
                };
                let pointer = pointer.read(&frame, arch::WORD_SIZE as usize).ok()?;
                CallTarget::Address(pointer.to_u64().ok()?)
            }
            named => named,
        };
        let goal = FunctionEntry::of(callee)?;
        let first = self.resolve(&target, caller.image.as_ref()?, &goal)?;
        if first.address == goal.address {
            return Some(Vec::new());
        }
        let [path] = self.paths(&first, &goal)?.try_into().ok()?;
        let mut frames: Vec<Rc<Activation>> = Vec::new();
        for call in path {
            let outer = frames.last().unwrap_or(caller).clone();
            frames.push(Rc::new(left_by(call, callee, outer)));
        }
        frames.reverse();
        Some(frames)
    }

    /// Every series of tail calls from one function to another, each outermost first.
    fn paths(self, start: &FunctionEntry, goal: &FunctionEntry) -> Option<Vec<Vec<TailCall>>> {
        let mut search = PathSearch {
            calls: self,
            goal,
            path: Vec::new(),
            found: Vec::new(),
            calls_left: MAX_SEARCHED_CALLS,
        };
        search.leave(start)?;
        Some(search.found)
    }

    /// The function that a call in `caller` enters. `likely` is tried before the other objects.
    fn resolve(
        self,
        target: &CallTarget,
        caller: &Image,
        likely: &FunctionEntry,
    ) -> Option<FunctionEntry> {
        let objects = self.stacks.code(self.thread.process()).objects();
        let loaded = objects.iter().map(|object| &object.image);
        [caller, &likely.image]
            .into_iter()
            .chain(loaded)
            .find_map(|image| {
                let address = match target {
                    CallTarget::Address(address) => {
                        Some(*address).filter(|&it| image.contains(it))?
                    }
                    CallTarget::Symbol(name) => image.symbol(name)?.address,
                    CallTarget::Computed(_) => return None,
                };
                let image = image.clone();
                Some(FunctionEntry { image, address })
            })
    }
}

/// The low bytes of `word` as an integer of type `ty`. `None` for any other type.
fn extended(word: u64, ty: &Type) -> Option<u64> {
    let is_signed = expr::reflection::word_signedness(ty)?;
    let unused = 64u64.checked_sub(8 * ty.size().filter(|&size| size > 0)?)?;
    Some(match is_signed {
        true => ((word << unused) as i64 >> unused) as u64,
        false => word << unused >> unused,
    })
}

/// The call that a caller is in.
fn call_in(caller: &Activation) -> Option<CallSite> {
    let image = caller.image.as_ref();
    image
        .filter(|_| caller.pc != caller.code_address)?
        .call_returning_to(caller.pc)
}

/// How many low bytes of the record of an argument hold. `None` if the caller's code belies it.
fn reliable_size(call: &CallSite, caller: &Activation, parameter: CallParameter) -> Option<u64> {
    let (Some(start), CallParameter::Register(register)) = (call.code_to_check, parameter) else {
        return Some(arch::WORD_SIZE);
    };
    let code = HostInstruction::decode_all(caller.image.as_ref()?.bytes_at(start)?, start);
    let before = Vec::from_iter(code.take_while(|it| it.range().end < caller.pc));
    arch::reliable_argument_size(&before, register)
}

/// The frame of a function that has left by a jump. `callee` has taken over its stack and its
/// registers, so it has only constants and entry values.
fn left_by(call: TailCall, callee: &Activation, caller: Rc<Activation>) -> Activation {
    let mut registers = HostRegisters::default();
    registers.set_pc(call.end);
    Activation {
        thread: callee.thread,
        pc: call.end,
        code_address: call.end - 1,
        depth: callee.depth,
        image: Some(call.image),
        label: None,
        state: State::Host(HostState {
            registers,
            cfa: None,
            saved_at: Vec::new(),
            is_innermost: false,
            is_outermost: false,
            is_signal_frame: false,
            tail_caller: Some(caller),
        }),
    }
}

/// A caller's frame, as far as the expressions of its call site need it.
struct CallerState<'a> {
    calls: CallSites<'a>,
    activation: &'a Activation,
}

impl CallerState<'_> {
    fn host(&self) -> Option<&HostState> {
        match &self.activation.state {
            State::Host(state) => Some(state),
            _ => None,
        }
    }
}

impl FrameState for CallerState<'_> {
    fn register(&self, register: Register) -> target::Result<Bytes> {
        let word = match register {
            Register::Host(number) => self.host().and_then(|state| state.registers.get(number)),
            _ => None,
        };
        Ok(match word {
            Some(word) => Bytes::known(word.to_le_bytes()),
            None => Bytes::missing(arch::WORD_SIZE as usize, Missing::OptimizedOut),
        })
    }

    fn read(&self, address: Address, size: usize) -> target::Result<Bytes> {
        let memory = self.calls.stacks.inferior.memory(Some(self.calls.thread));
        memory.read(address, size)
    }

    fn cfa(&self) -> Option<u64> {
        self.host()?.cfa
    }

    fn entry_value(&self, parameter: CallParameter) -> Option<Bytes> {
        self.calls.entry_value(self.activation, parameter)
    }
}
