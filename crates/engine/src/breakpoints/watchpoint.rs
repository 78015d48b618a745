//! The storage that a watchpoint's expression names, and the value that it was last seen to have.

use crate::evaluation::Overlay;
use crate::inferior::DeviceEntry;
use crate::{BoundExpression, Evaluator, Focus, Frame, FrameContext, Result, refusal, refuse};
use arch::watchpoints::{MAX_SIZE, SLOTS};
use debuginfo::{FrameState, Location};
use expr::{Names, Value};
use target::{
    Access, Address, Bytes, HostRegisters, LaneId, Missing, ProcessId, Register, Space, Watched,
};

/// A watchpoint, bound to what its expression named when it was set. The host watches with its
/// debug registers, and a device through its [`target::DeviceWatchpoints`].
pub struct BoundWatchpoint {
    pub access: Access,
    /// The thread that it was set in.
    thread: Focus,
    /// The call that it lasts for, if it watches a local.
    call: Option<WatchedCall>,
    expression: BoundExpression,
    condition: Option<BoundCondition>,
    /// `None` for a variable in registers, which is read through `expression`.
    pub address: Option<Address>,
    /// How many bytes at `address` hold the value.
    size: u64,
    is_on_host: bool,
    pub on_device: Vec<Watched>,
    pub last_value: Value,
    /// Its bytes at the last stop, if it was enabled then. They are ahead of `last_value` while
    /// another thread's write waits to be reported.
    pub bytes_at_stop: Option<Bytes>,
    /// What the condition sees while it is tested for one lane of an atomic operation.
    pub overlay: Option<Overlay>,
}

#[derive(Clone, Copy)]
struct WatchedCall {
    depth: usize,
    code_address: u64,
}

/// A watchpoint's condition, whose names mean what they did where it was set.
struct BoundCondition {
    expression: BoundExpression,
    thread: Focus,
    depth: usize,
}

impl BoundWatchpoint {
    pub fn new(
        expression: &str,
        access: Access,
        frame: Option<&Frame>,
        evaluator: Evaluator,
    ) -> Result<Self> {
        let frame = frame.ok_or_else(|| {
            refusal!("A watchpoint needs a running program. Use \"start\" first.")
        })?;
        let context = evaluator.context_of(frame);
        let frame = frame.running();
        let thread = frame.activation.thread;
        let bound = BoundExpression::new(expression, &context)?;
        let value = bound.evaluate(&context)?;
        let (address, size) = value.storage().unzip();
        let mut watchpoint = Self {
            access,
            thread,
            call: None,
            expression: bound,
            condition: None,
            address,
            size: size.unwrap_or(0),
            is_on_host: false,
            on_device: Vec::new(),
            last_value: value.fetched(&context)?,
            bytes_at_stop: None,
            overlay: None,
        };
        watchpoint.locate(expression, frame, &context);
        if watchpoint.host_parts().nth(SLOTS).is_some() {
            refuse!(
                "Cannot watch \"{expression}\": its {} bytes need more than the processor's \
                 {SLOTS} debug registers, of up to {MAX_SIZE} aligned bytes each. \
                 Watch a part of it.",
                watchpoint.size
            );
        }
        if watchpoint.on_device.is_empty() && !watchpoint.is_on_host {
            refuse!(
                "Cannot watch \"{expression}\", which is not a variable or a place in memory. \
                 To wait for a value, use \"watch X if CONDITION\"."
            );
        }
        let devices = evaluator.inferior().devices(thread.process());
        let own = thread
            .device_thread()
            .map(|it| devices.index_of(it.lane.warp.device));
        let can_watch = |(index, entry): (usize, &DeviceEntry)| {
            own.as_ref().is_none_or(|own| *own == Ok(index))
                && entry.device.borrow_mut().watchpoints().is_some()
        };
        if !devices.entries.iter().enumerate().any(can_watch) {
            if !watchpoint.is_on_host {
                let advice = evaluator.stacks.advise_emulating(thread.device_thread());
                refuse!("A GPU cannot watch device memory. {advice}");
            }
            watchpoint.on_device.clear();
        }
        Ok(watchpoint)
    }

    /// Works out who has to watch the value, and whether it ends with the frame's call.
    fn locate(&mut self, expression: &str, frame: &Frame, context: &FrameContext) {
        let size = self.size;
        let lane = self.thread.device_thread().map(|thread| thread.lane);
        let call = WatchedCall {
            depth: frame.activation.depth,
            code_address: frame.activation.code_address,
        };
        match (self.address.filter(|_| size > 0), lane) {
            (
                Some(Address {
                    space: Space::Host,
                    offset,
                }),
                _,
            ) => {
                self.is_on_host = context
                    .evaluator
                    .inferior()
                    .memory(self.thread)
                    .is_on_host(offset);
                let global = Address::new(Space::Global, offset);
                if context.read(global, 1).is_ok() {
                    self.on_device.push(Watched::Memory {
                        lane: None,
                        address: global,
                        size,
                    });
                }
                let sp = FrameState::register(context, Register::Host(HostRegisters::SP))
                    .ok()
                    .and_then(|sp| sp.to_u64().ok());
                let is_local = sp.zip(frame.cfa()).is_some_and(|(sp, cfa)| {
                    (sp.saturating_sub(arch::RED_ZONE)..cfa).contains(&offset)
                });
                self.call = is_local.then_some(call);
            }
            (Some(address), _) => self.on_device.push(Watched::Memory {
                lane,
                address,
                size,
            }),
            (None, Some(lane)) => {
                self.on_device = registers_of(expression, frame, lane, context);
                self.call = Some(call);
            }
            (None, None) => {}
        }
    }

    pub fn process(&self) -> ProcessId {
        self.thread.process()
    }

    /// The address and the size that each of its debug registers watches.
    pub fn host_parts(&self) -> impl Iterator<Item = (u64, u64)> {
        self.address
            .filter(|_| self.is_on_host)
            .into_iter()
            .flat_map(|start| {
                arch::watchpoints::split(start.offset..start.offset.saturating_add(self.size))
            })
            .map(|part| (part.start, part.end - part.start))
    }

    pub fn is_in_global_memory_only(&self) -> bool {
        !self.is_on_host && self.address.is_some_and(|it| !it.space.is_window())
    }

    pub fn is_of_local(&self) -> bool {
        self.call.is_some()
    }

    /// Whether it watches a local of `thread` whose call has returned.
    pub fn has_expired_in(&self, thread: Focus, evaluator: Evaluator) -> bool {
        let Some(call) = self.call.filter(|_| self.thread == thread) else {
            return false;
        };
        let is_the_call = |frame: Frame| {
            let mut ranges = frame.function.iter().flat_map(|function| &function.ranges);
            frame.activation.depth == call.depth
                && ranges.any(|range| range.contains(&call.code_address))
        };
        !evaluator
            .stacks
            .own_frames(thread)
            .is_ok_and(|mut frames| frames.any(is_the_call))
    }

    /// Gives a condition the meaning that it has in `frame`.
    pub fn bind_condition(
        &mut self,
        text: &str,
        frame: Option<&Frame>,
        evaluator: Evaluator,
    ) -> Result<()> {
        let bind = |frame: &Frame| -> Result<_> {
            let expression = BoundExpression::partly(text, &evaluator.context_of(frame))?;
            let activation = &frame.running().activation;
            Ok(BoundCondition {
                expression,
                thread: activation.thread,
                depth: activation.depth,
            })
        };
        self.condition = frame.map(bind).transpose()?;
        Ok(())
    }

    /// Tests the condition for an access by `thread`. `None` if it has no bound condition.
    pub fn test_condition(&self, thread: Focus, evaluator: Evaluator) -> Option<Result<bool>> {
        let BoundCondition {
            expression,
            thread: owner,
            depth,
        } = self.condition.as_ref()?;
        let test = || {
            // A recursive call has the same variables, so the call in which it was set comes first.
            let own_call = evaluator
                .stacks
                .own_frames(thread)?
                .filter(|it| it.activation.depth == *depth);
            let own_call = own_call.take(if thread == *owner && expression.has_locals() {
                usize::MAX
            } else {
                0
            });
            let mut frames = own_call.chain(evaluator.stacks.own_frames(thread)?);
            let context = frames.find_map(|frame| expression.enter(evaluator.context_of(&frame)));
            let context = context
                .ok_or_else(|| refusal!("The variables that it names are not in scope here."))?;
            let context = context.with_overlay(self.overlay.as_ref());
            Ok(expression.evaluate(&context)?.is_true(&context)?)
        };
        Some(test())
    }

    /// The value now, with its bytes, unless it cannot be read whole.
    pub fn read_whole(&self, evaluator: Evaluator) -> Option<(Value, Bytes)> {
        let context = evaluator.context_of_process(self.process());
        let value = self.read(&context).ok()?;
        let bytes = value.bytes(&context).ok()?;
        let is_lost = |(_, why): &(_, Missing)| *why == Missing::OptimizedOut;
        (!bytes.gaps.iter().any(is_lost)).then_some((value, bytes))
    }

    /// The value now. `reader` is the thread that has made an access, or the process.
    pub fn read(&self, reader: &FrameContext) -> Result<Value> {
        let evaluator = reader.evaluator;
        if let Some(address) = self.address {
            let size = self.size as usize;
            let is_global = !address.space.is_window();
            let bytes = evaluator
                .inferior()
                .memory(self.thread)
                .read(address, size)
                .or_else(|error| {
                    // The thread that it was set in may have exited since.
                    if is_global {
                        reader.read(Address::new(Space::Host, address.offset), size)
                    } else {
                        reader.read(address, size).or(Err(error))
                    }
                })?;
            return Ok(self.last_value.holding(bytes));
        }
        let ty = self.last_value.ty();
        let depth = self.call.map(|call| call.depth);
        let mut frames = evaluator
            .stacks
            .own_frames(self.thread)?
            .filter(|frame| Some(frame.activation.depth) == depth);
        match frames.find_map(|frame| self.expression.enter(evaluator.context_of(&frame))) {
            Some(context) => Ok(self.expression.evaluate(&context)?.fetched(&context)?),
            // Its register has been written outside its block.
            None => {
                let nothing =
                    Bytes::missing(ty.size().unwrap_or(0) as usize, Missing::OptimizedOut);
                Ok(Value::from_bytes(ty.clone(), nothing, Space::Generic))
            }
        }
    }
}

/// Each PTX register that holds a variable at some point in its function.
fn registers_of(name: &str, frame: &Frame, lane: LaneId, context: &FrameContext) -> Vec<Watched> {
    let here = context
        .local(name)
        .or_else(|| Names::register(context, name.strip_prefix(['%', '$'])?));
    let image = frame.activation.image.as_ref();
    let mut registers = image.map_or(Vec::new(), |it| {
        it.registers_of_variable(frame.activation.code_address, frame.scope, name)
    });
    if let Some(Location::Register(register)) = here.map(|variable| variable.location)
        && !registers.contains(&register)
    {
        registers.push(register);
    }
    let depth = frame.activation.depth;
    registers
        .into_iter()
        .map(|register| Watched::Register {
            lane,
            depth,
            register,
        })
        .collect()
}
