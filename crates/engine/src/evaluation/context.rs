//! Reading, writing and evaluating in one frame.

use super::names::Bindings;
use super::state_variables::state_variable;
use super::{CodeScope, Evaluator, assignment, host_calls, registers};
use crate::inferior::{Inferior, MemoryView};
use crate::stacks::{Activation, CallSites, DeviceFrame, RegisterHistory, State};
use crate::{Error, Focus, Frame, Result, UserWrite};
use arch::{NamedRegister, RegisterGroup};
use debuginfo::{FrameState, Location, Place, Type, Variable};
use expr::{Expression, Names, Usage, Value};
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use target::{Address, Bytes, LaneMask, Missing, Register, Space, Warp, lanes_of};

/// What expressions see of the program.
pub struct FrameContext<'a> {
    pub(crate) evaluator: Evaluator<'a>,
    frame: Option<Frame>,
    thread: Option<Focus>,
    scope: CodeScope<'a>,
    overlay: Option<&'a Overlay>,
    /// Whether a script's expression is being evaluated.
    is_for_script: Cell<bool>,
}

/// Bytes that stand in for what memory holds at an address.
pub(crate) struct Overlay {
    pub address: Address,
    pub bytes: Vec<u8>,
}

impl Overlay {
    /// Replaces its part of `data`, which was read at `address`.
    fn apply(&self, address: Address, data: &mut [u8]) {
        if address.space != self.address.space
            && (address.space.is_window() || self.address.space.is_window())
        {
            return;
        }
        for (at, &byte) in (self.address.offset..).zip(&self.bytes) {
            if let Some(place) = data.get_mut(at.wrapping_sub(address.offset) as usize) {
                *place = byte;
            }
        }
    }
}

fn failed(message: &str) -> target::Error {
    target::Error::Failed(message.into())
}

impl<'a> FrameContext<'a> {
    pub(super) fn new(
        evaluator: Evaluator<'a>,
        frame: Option<Frame>,
        thread: Option<Focus>,
        scope: CodeScope<'a>,
    ) -> Self {
        Self {
            evaluator,
            frame,
            thread,
            scope,
            overlay: None,
            is_for_script: Cell::new(false),
        }
    }

    pub(crate) fn with_overlay(self, overlay: Option<&'a Overlay>) -> Self {
        Self { overlay, ..self }
    }

    fn inferior(&self) -> &'a Inferior {
        self.evaluator.inferior()
    }

    fn memory(&self) -> MemoryView<'a> {
        self.inferior().memory(self.thread)
    }

    pub(crate) fn with_bindings(mut self, bindings: Rc<Bindings>) -> Self {
        self.scope.bindings = Some(bindings);
        self
    }

    /// `None` in the context of a file or of a whole process.
    pub fn frame(&self) -> Option<&Frame> {
        self.frame.as_ref()
    }

    /// The thread or the process whose memory it reads. `None` in the context of a file.
    pub fn thread(&self) -> Option<Focus> {
        self.thread
    }

    fn python_name(&self, name: &str) -> Option<Variable> {
        self.evaluator
            .stacks
            .python_name(self.frame.as_ref()?, name)
    }

    /// The host's scope, for a name that a script takes from there though this is device code.
    fn staging_scope(&self, name: &str) -> Option<CodeScope<'a>> {
        let process = self.thread?.device_thread()?.process;
        let is_staging = self.is_for_script.get() && host_calls::STAGING.contains(&name);
        is_staging.then(|| CodeScope::of_process(self.evaluator, process))
    }

    fn state(&self) -> target::Result<&State> {
        self.frame
            .as_ref()
            .map(|frame| &frame.running().activation.state)
            .ok_or_else(|| failed("No registers."))
    }

    /// Only the thread in focus has one, and only in SASS, whose registers are used again.
    fn register_history(&self) -> Option<(&RefCell<RegisterHistory>, &Activation)> {
        let activation = &*self.frame.as_ref()?.activation;
        let thread = self
            .inferior()
            .run
            .focused_device_thread
            .filter(|&thread| Focus::Device(thread) == activation.thread)?;
        let is_sass = activation
            .image
            .as_ref()
            .is_some_and(debuginfo::Image::is_cubin);
        is_sass.then(|| {
            (
                &self.inferior().devices(thread.process).register_history,
                activation,
            )
        })
    }

    /// The registers worth listing for the frame, as expressions name them.
    pub fn register_names(&self) -> Vec<String> {
        self.frame.as_ref().map_or(Vec::new(), registers::names_in)
    }

    /// A group of a host frame's registers. Any other frame has only [`Self::register_names`].
    pub fn registers_in(&self, group: RegisterGroup) -> Vec<String> {
        let Some(Focus::Host(thread)) = self.thread().filter(|_| self.frame.is_some()) else {
            return self.register_names();
        };
        let host = self.inferior().read_host();
        let vector = host.register(thread.tid, target::HostRegisters::FIRST_VECTOR);
        registers::host_register_names(group, vector.map_or(0, |bytes| bytes.len()))
    }

    /// [`Self::registers_in`] every group.
    pub fn all_register_names(&self) -> Vec<String> {
        self.registers_in(RegisterGroup::All)
    }

    /// Parses and evaluates an expression, which may assign and call.
    pub fn evaluate(&self, text: &str) -> Result<Value> {
        Expression::parse(text, self)
            .and_then(|expression| expression.evaluate(self))
            .map_err(|error| self.explain(error))
    }

    /// Like [`Self::evaluate`]. From device code, it may also call the host's functions with which
    /// printers copy device memory.
    pub fn evaluate_for_script(&self, text: &str) -> Result<Value> {
        let before = self.is_for_script.replace(true);
        let value = self.evaluate(text);
        self.is_for_script.set(before);
        value
    }

    /// The lanes of this frame's warp that stand at its pc, and in which `condition` is certainly
    /// false there.
    pub fn ruled_out(&self, condition: &Expression, warp: &Warp) -> LaneMask {
        let rule_out = || {
            let frame = self.frame.as_ref().filter(|frame| frame.level == 0)?;
            let here =
                lanes_of(warp.live_lanes).filter(|&lane| warp.pcs[usize::from(lane)] == frame.pc());
            let lanes = here.fold(0, |lanes, lane| lanes | 1 << lane);
            let predicate = condition
                .compile(&CodeScope::of_frame(self.evaluator, frame).with_convenience_values())?;
            let device = self
                .inferior()
                .devices(frame.thread().process())
                .serving(warp.id.device)
                .ok()?;
            Some(lanes & !device.candidates(warp.id, lanes, &predicate).ok()?)
        };
        rule_out().unwrap_or(0)
    }

    /// Says why a name is unknown, where there is more to it than a typing mistake.
    pub fn explain(&self, error: expr::Error) -> Error {
        let expr::Error::UnknownSymbol(name) = &error else {
            return error.into();
        };
        self.scope
            .why_unknown(name)
            .map_or_else(|| error.into(), Error::Refused)
    }
}

impl Names for FrameContext<'_> {
    fn local(&self, name: &str) -> Option<Variable> {
        self.python_name(name).or_else(|| self.scope.local(name))
    }

    fn is_python(&self) -> bool {
        self.frame.as_ref().is_some_and(Frame::is_python)
    }

    fn global(&self, name: &str) -> Option<Variable> {
        self.staging_scope(name)
            .as_ref()
            .unwrap_or(&self.scope)
            .global(name)
    }

    fn check_not_hidden(&self, name: &str, found: &Variable, usage: Usage) -> expr::Result<()> {
        match self.python_name(name) {
            Some(_) => Ok(()),
            None => self.scope.check_not_hidden(name, found, usage),
        }
    }

    fn overloads(&self, name: &str) -> Vec<Variable> {
        self.staging_scope(name)
            .as_ref()
            .unwrap_or(&self.scope)
            .overloads(name)
    }

    fn register(&self, name: &str) -> Option<Variable> {
        let register = match &self.frame {
            None => registers::host_register(name),
            Some(frame) => registers::of_frame(self.inferior(), frame, name)
                .or_else(|| self.scope.register(name)),
        };
        register.or_else(|| state_variable(self.inferior(), self.frame.as_ref(), self, name))
    }

    fn type_named(&self, name: &str) -> Option<Type> {
        self.scope.type_named(name)
    }

    fn macro_named(&self, name: &str) -> Option<debuginfo::Macro> {
        self.scope.macro_named(name)
    }

    fn pointer_space(&self) -> Space {
        self.scope.pointer_space()
    }
}

impl FrameState for FrameContext<'_> {
    fn register(&self, register: Register) -> target::Result<Bytes> {
        match (self.state()?, register, self.thread) {
            (State::Device(state), ..) => {
                let value = DeviceFrame {
                    inferior: self.inferior(),
                    state,
                }
                .register(register)?;
                if let Some((history, frame)) = self.register_history() {
                    history.borrow_mut().note(frame, register, &value);
                }
                Ok(value)
            }
            (_, Register::Host(number), _)
                if let Some((holder, index)) = NamedRegister::holder_of_byte(number) =>
            {
                Ok(FrameState::register(self, Register::Host(holder))?.slice(index..index + 1))
            }
            (State::Host(state), Register::Host(number), Some(Focus::Host(thread))) => {
                Ok(match state.registers.get(number) {
                    Some(word) => Bytes::known(word.to_le_bytes()),
                    None if state.is_innermost => {
                        Bytes::known(self.inferior().read_host().register(thread.tid, number)?)
                    }
                    None => Bytes::missing(16, Missing::OptimizedOut),
                })
            }
            (State::Python(_) | State::Recorded, ..) => Err(failed("This frame has no registers.")),
            _ => Err(failed(
                "That value belongs to a device thread, and the focus is on the host.",
            )),
        }
    }

    fn read(&self, address: Address, size: usize) -> target::Result<Bytes> {
        let mut bytes = self.memory().read(address, size)?;
        if let Some(overlay) = self.overlay {
            overlay.apply(address, &mut bytes.data);
        }
        Ok(bytes)
    }

    fn recall(&self, register: ptx::RegisterIndex) -> Option<Bytes> {
        let (history, frame) = self.register_history()?;
        history.borrow_mut().recall(frame, register)
    }

    fn cfa(&self) -> Option<u64> {
        self.frame.as_ref()?.running().cfa()
    }

    fn entry_value(&self, parameter: debuginfo::CallParameter) -> Option<Bytes> {
        let activation = &self.frame.as_ref()?.running().activation;
        CallSites::new(self.evaluator.stacks, activation.thread).entry_value(activation, parameter)
    }

    fn thread_local_block(&self, bias: u64) -> target::Result<u64> {
        let Some(Focus::Host(thread)) = self.thread else {
            return Err(failed(
                "A thread-local variable needs a host thread in focus.",
            ));
        };
        self.inferior()
            .read_host()
            .thread_local_block(thread.tid, bias)
    }
}

impl expr::Context for FrameContext<'_> {
    fn write_memory(&self, address: Address, data: &[u8]) -> target::Result<()> {
        self.memory().write(address, data)?;
        self.note_write(UserWrite::Memory {
            address: address.offset,
            length: data.len(),
        });
        Ok(())
    }

    fn write_register(&self, register: Register, data: &[u8]) -> target::Result<()> {
        let lost = || failed("That register cannot be changed from this frame.");
        let written = match (self.state()?, register, self.thread) {
            (State::Device(state), ..) => match state.place_of(register) {
                (Place::Register(register), depth) => {
                    let devices = self.inferior().devices(state.thread.process);
                    devices.register_history.take();
                    let lane = state.thread.lane;
                    devices
                        .serving_mut(lane.warp.device)?
                        .write_register(lane, depth, register, data)
                }
                (Place::Memory(address), _) => self.write_memory(address, data),
                _ => Err(lost()),
            },
            (_, Register::Host(number), _)
                if let Some((holder, index)) = NamedRegister::holder_of_byte(number) =>
            {
                let holder = Register::Host(holder);
                let mut whole = FrameState::register(self, holder)?.data;
                whole.splice(index..index + 1, data.iter().copied());
                return self.write_register(holder, &whole);
            }
            (State::Host(state), Register::Host(number), Some(Focus::Host(thread))) => {
                self.inferior().require_live()?;
                let is_unchanged =
                    number != target::HostRegisters::SP && state.registers.get(number).is_some();
                match state.saved_at.iter().find(|(saved, _)| *saved == number) {
                    Some((_, slot)) => self.write_memory(Address::new(Space::Host, *slot), data),
                    None if state.is_innermost || is_unchanged => self
                        .inferior()
                        .host
                        .borrow_mut()
                        .set_register(thread.tid, number, data),
                    None => Err(lost()),
                }
            }
            _ => Err(lost()),
        };
        written.inspect(|()| self.note_write(UserWrite::Register))
    }

    fn places_to_assign(&self, variable: &Variable) -> expr::Result<Vec<Place>> {
        let copies = match &self.frame {
            Some(frame) => assignment::copies_of(variable, frame.running(), self)?,
            None => vec![variable.location.clone()],
        };
        Ok(copies
            .iter()
            .map(|copy| copy.resolve(self))
            .collect::<target::Result<_>>()?)
    }

    fn at_entry(&self, parameter: &Variable) -> Option<Location> {
        let frame = self.frame.as_ref()?.running();
        let function = frame.function.as_ref().filter(|it| !it.is_inlined)?;
        let image = frame.activation.image.as_ref()?;
        let scopes = image.declaring_scopes(frame.activation.code_address, frame.scope)?;
        scopes.entry_value(parameter, function.entry.wrapping_sub(image.bias()))
    }

    fn generic_address(&self, address: Address) -> target::Result<u64> {
        match (address.space, self.thread) {
            (Space::Host | Space::Generic | Space::Global, _) => Ok(address.offset),
            (_, Some(Focus::Device(thread))) => self
                .inferior()
                .devices(thread.process)
                .serving(thread.lane.warp.device)?
                .generic_address(thread.lane, address),
            _ => Err(failed(
                "That address belongs to a device thread, and the focus is on the host.",
            )),
        }
    }

    fn bound_address(&self, address: u64) -> u64 {
        let read_slot = || {
            let pid = self.thread?.process().pid()?;
            let library = self.inferior().process(pid).ok()?.code.object_at(address)?;
            let slot = library.image.variable_slot(address)?;
            let host = self.inferior().read_host();
            let bound = host.memory(pid).ok()?.read_u64(slot).ok()?;
            // The slot is zero until the library has been relocated.
            (bound != 0).then_some(bound)
        };
        read_slot().unwrap_or(address)
    }

    fn symbol_at(&self, address: Address) -> Option<(String, u64)> {
        (!address.space.is_window()).then(|| {
            self.evaluator
                .stacks
                .code(self.thread.map(|thread| thread.process()))
                .symbol_at(address.offset)
        })?
    }

    fn call(&self, function: u64, arguments: &[Value], result: &Type) -> expr::Result<Bytes> {
        let stand_in = || host_calls::staging_thread(function, self).map(Focus::Host);
        let stand_in = self.is_for_script.get().then(stand_in).flatten();
        match stand_in.or(self.thread) {
            Some(Focus::Host(thread)) => {
                self.inferior().require_live()?;
                host_calls::call(thread, function, arguments, result, self)
            }
            Some(Focus::Device(_)) => {
                Err(failed("Functions cannot be called from device code.").into())
            }
            Some(Focus::Process(_)) | None => {
                Err(failed("You can't do that without a process to debug.").into())
            }
        }
    }

    fn function_names(&self, count: usize) -> expr::Result<Vec<Option<String>>> {
        let frame = self.frame.as_ref().ok_or_else(|| failed("No stack."))?;
        let limit = frame.level.saturating_add(count);
        let frames = self.evaluator.stacks.frames(frame.thread(), limit);
        let frames = frames.map_err(|error| failed(&error.to_string()))?;
        let names = frames.iter().skip(frame.level).map(Frame::name);
        Ok(names.map(|name| name.map(String::from)).collect())
    }

    fn scripts(&self) -> Option<Box<dyn expr::Scripts + '_>> {
        let extension = self.evaluator.stacks.settings.extension.as_ref()?;
        Some(extension.scripts(self))
    }

    fn store(&self) -> &RefCell<expr::Store> {
        self.evaluator.store
    }
}
