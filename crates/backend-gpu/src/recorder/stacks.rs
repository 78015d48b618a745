//! Teaching the recorder to unwind, and reading each stack that it has not met before.

use super::probes::Probes;
use super::tables::RemoteTable;
use arch::{ReturnSite, WORD_SIZE};
use backend::{HookContext, Object, RecordedStack, StackTop};
use cpython::Interpreter;
use debuginfo::FrameShape;
use shim::protocol::CallFrame;
use shim::recorder::Recorder;
use shim::recorder::python::FrameChain;
use shim::recorder::stacks::{StackId, UnwindRule};
use std::collections::{HashMap, HashSet};
use std::mem::offset_of;
use target::{HostRegisters, Result, Tid};

/// A program that keeps making code would otherwise fill our memory with its stacks.
const MAX_STACKS: usize = 1 << 15;

/// The stacks that one process's records name.
pub struct KnownStacks {
    recorder: u64,
    rules: RemoteTable,
    ids: RemoteTable,
    stacks: HashMap<StackId, RecordedStack>,
    /// Those from before the table was last emptied, which records may still name.
    earlier: HashMap<StackId, RecordedStack>,
    /// The program's Python, if its frames go into a stack's hash.
    python: Option<Interpreter>,
    /// The objects in which that has been looked for, by their biases.
    searched: HashSet<u64>,
}

impl KnownStacks {
    pub fn new(recorder: u64) -> Self {
        Self {
            recorder,
            rules: RemoteTable::at(recorder + offset_of!(Recorder, rules) as u64),
            ids: RemoteTable::at(recorder + offset_of!(Recorder, stacks) as u64),
            stacks: HashMap::new(),
            earlier: HashMap::new(),
            python: None,
            searched: HashSet::new(),
        }
    }

    pub fn get(&self, id: StackId) -> Option<RecordedStack> {
        let known = self.stacks.get(&id).or_else(|| self.earlier.get(&id));
        known.cloned()
    }

    /// Tells the recorder of a Python in `object`. Its code is on a stack, so it is relocated.
    fn look_for_python(&mut self, context: &HookContext, object: &Object) -> Result<()> {
        if self.python.is_some() || !self.searched.insert(object.image.bias()) {
            return Ok(());
        }
        let python = Interpreter::find(&[&object.image]);
        let Some(chain) = python.as_ref().and_then(Interpreter::frame_chain) else {
            return Ok(());
        };
        self.python = python;
        // Other threads use the rest once this function is set.
        let is_finalizing = 0;
        self.write_chain(
            context,
            FrameChain {
                is_finalizing,
                ..chain
            },
        )?;
        self.write_chain(context, chain)
    }

    fn write_chain(&self, context: &HookContext, chain: FrameChain) -> Result<()> {
        let address = self.recorder + offset_of!(Recorder, python) as u64;
        context.write(address, &chain.to_bytes())
    }

    /// For a forked child, which has a copy of the tables.
    pub fn for_child(&self, child: &HookContext) -> Self {
        let mut stacks = Self {
            rules: self.rules.clone(),
            ids: self.ids.clone(),
            ..Self::new(self.recorder)
        };
        _ = stacks.forget_code(child, &[]);
        stacks
    }

    /// Makes the recorder ask anew, since addresses may come to mean other code.
    pub fn forget_code(&mut self, context: &HookContext, removed: &[Object]) -> Result<()> {
        self.searched.clear();
        let is_removed =
            |python: &mut Interpreter| removed.iter().any(|it| python.is_in(&it.image));
        if self.python.take_if(is_removed).is_some() {
            let switch = offset_of!(Recorder, python) + offset_of!(FrameChain, is_finalizing);
            context.write(self.recorder + switch as u64, &0u64.to_le_bytes())?;
        }
        self.rules.clear(context)?;
        self.ids.clear(context)
    }

    pub fn teach_rule(&mut self, context: &HookContext, return_address: u64) -> Result<()> {
        if let Some(object) = context.object_at(return_address) {
            self.look_for_python(context, object)?;
        }
        let rule = self.rule_at(context, return_address.wrapping_sub(1));
        let rule = rule.unwrap_or(UnwindRule::Opaque);
        self.rules.insert(context, return_address, rule.encode())
    }

    fn rule_at(&self, context: &HookContext, call: u64) -> Option<UnwindRule> {
        if self.python.as_ref().is_some_and(|it| it.evaluates_at(call)) {
            return Some(UnwindRule::Last);
        }
        Some(match context.object_at(call)?.image.frame_shape(call)? {
            FrameShape::Outermost => UnwindRule::Last,
            FrameShape::Plain {
                uses_frame_pointer,
                cfa_offset,
                saved_frame_pointer,
            } => UnwindRule::Caller {
                uses_frame_pointer,
                size: cfa_offset.try_into().ok()?,
                saved_frame_pointer: (-saved_frame_pointer.unwrap_or(0)).try_into().ok()?,
            },
        })
    }

    /// Reads the innermost `depth` frames of the call whose [`CallFrame`] is at `frame`.
    pub fn learn(
        &mut self,
        context: &HookContext,
        probes: &Probes,
        tid: Tid,
        [id, frame, depth]: [u64; 3],
    ) -> Result<()> {
        let mut bytes = [0; size_of::<CallFrame>()];
        context.host.memory(context.pid)?.read(frame, &mut bytes)?;
        let frame = CallFrame::from_bytes(bytes);
        let Some(site) = probes.site(frame.function) else {
            return Ok(());
        };
        // The stack is shown as it was on the function's first instruction.
        let entry = ReturnSite {
            pc: site.address,
            sp: frame.stack - WORD_SIZE,
        };
        let top = StackTop {
            depth: depth as usize,
            ..StackTop::live(tid, HostRegisters::on_return(entry, frame.preserved))
        };
        if self.stacks.len() == MAX_STACKS {
            self.earlier = std::mem::take(&mut self.stacks);
            self.ids.clear(context)?;
        }
        self.stacks.insert(id, context.record_stack(top));
        self.ids.insert(context, id, 1)
    }
}
