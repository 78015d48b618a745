//! Teaching the recorder to unwind, and reading each stack that it has not met before.

use super::probes::Probes;
use super::tables::RemoteTable;
use arch::{ReturnSite, WORD_SIZE};
use backend::{HookContext, RecordedStack, StackTop};
use cpython::Interpreter;
use debuginfo::FrameShape;
use shim::protocol::CallFrame;
use shim::recorder::Recorder;
use shim::recorder::python::FrameChain;
use shim::recorder::stacks::{StackId, UnwindRule};
use std::collections::HashMap;
use std::mem::offset_of;
use target::{HostRegisters, Result, Tid};

/// A program that keeps making code would otherwise fill our memory with its stacks.
const MAX_STACKS: usize = 1 << 15;

/// The stacks that one process's records name.
pub struct KnownStacks {
    rules: RemoteTable,
    ids: RemoteTable,
    stacks: HashMap<StackId, RecordedStack>,
    /// Those from before the table was last emptied, which records may still name.
    earlier: HashMap<StackId, RecordedStack>,
    /// The program's Python, if its frames go into a stack's hash.
    python: Option<Interpreter>,
}

impl KnownStacks {
    pub fn new(recorder: u64) -> Self {
        Self {
            rules: RemoteTable::at(recorder + offset_of!(Recorder, rules) as u64),
            ids: RemoteTable::at(recorder + offset_of!(Recorder, stacks) as u64),
            stacks: HashMap::new(),
            earlier: HashMap::new(),
            python: None,
        }
    }

    pub fn get(&self, id: StackId) -> Option<RecordedStack> {
        let known = self.stacks.get(&id).or_else(|| self.earlier.get(&id));
        known.cloned()
    }

    /// Where the frames of the program's Python are, if it has one that can be read.
    pub fn find_python(&mut self, context: &HookContext) -> Option<FrameChain> {
        let images: Vec<_> = context.objects.iter().map(|it| &it.image).collect();
        let python = Interpreter::find(&images)?;
        let chain = python.frame_chain()?;
        self.python = Some(python);
        Some(chain)
    }

    pub fn has_python(&self) -> bool {
        self.python.is_some()
    }

    /// For a forked child, which has a copy of the tables.
    pub fn for_child(&self, child: &HookContext) -> Self {
        let mut stacks = Self {
            rules: self.rules.clone(),
            ids: self.ids.clone(),
            ..Self::new(0)
        };
        _ = stacks.ids.clear(child);
        stacks
    }

    /// Makes the recorder ask anew, since addresses may come to mean other code.
    pub fn forget_code(&mut self, context: &HookContext) -> Result<()> {
        self.rules.clear(context)?;
        self.ids.clear(context)
    }

    pub fn teach_rule(&mut self, context: &HookContext, return_address: u64) -> Result<()> {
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
