//! PTX texts that are linked together, and what is worked out about their functions when they are
//! first needed.

mod code;
mod frame;
mod kernel;
mod link;
mod order;
mod rows;

pub use code::{
    BREAKPOINT, BarrierOperands, CallOperands, Callee, Collective, Exchange, LoweredCode,
    LoweredOp, Sites, UNLIMITED,
};
pub use frame::{FrameCell, FrameLayout, KernelParameters};
pub use kernel::is_heap_function;
pub use kernel::{Footprint, Kernel};
pub use link::{LinkError, Module, PlaceVariable, Placement, link};
pub use order::ranks;
pub use rows::Keep;

use crate::instructions::Effect;
use parking_lot::{Mutex, RwLock};
use ptx::decode::Operation;
use ptx::{FunctionIndex, INSTRUCTION_SIZE, InstructionIndex};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::sync::{Arc, OnceLock};
use target::{LocalLayout, LocalVariable, ModuleId, Predicate};

/// Indexes [`Program::functions`].
pub type FunctionId = u32;

/// PTX texts that are linked together.
pub struct Program {
    pub texts: Vec<LinkedText>,
    pub functions: Vec<LinkedFunction>,
    /// Every `.shared` variable, by its text and index. Each kernel places those that it uses.
    shared_variables: Vec<(usize, ptx::VariableIndex)>,
    address_taken: OnceLock<Vec<FunctionId>>,
    keep: Keep,
}

/// One PTX module of a program.
pub struct LinkedText {
    pub id: ModuleId,
    pub syntax: Arc<ptx::Module>,
    /// The address of code offset 0.
    pub base: u64,
    /// What each of its functions means after linking.
    pub functions: Vec<FunctionId>,
    /// Where each of its variables is.
    pub places: Vec<VariableHome>,
    pub local_layout: Mutex<Option<LocalLayout>>,
}

/// Where the emulator keeps a PTX variable.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum VariableHome {
    /// At this address, for `.global` and `.const` alike.
    Global(u64),
    /// Indexes [`Footprint::shared_offsets`].
    Shared(u32),
    /// In its function's frame, where the [`FrameLayout`] says.
    Frame,
}

/// A function of a program, with what is worked out for it on first use.
pub struct LinkedFunction {
    text: usize,
    index: FunctionIndex,
    parameters: OnceLock<KernelParameters>,
    layout: OnceLock<FrameLayout>,
    code: OnceLock<LoweredCode>,
    effects: OnceLock<Vec<Effect>>,
    local_variables: OnceLock<Vec<LocalVariable>>,
    footprint: OnceLock<Footprint>,
    breakpoints: RwLock<FxHashMap<InstructionIndex, Option<Predicate>>>,
}

impl Program {
    pub fn text_of(&self, function: FunctionId) -> &LinkedText {
        &self.texts[self.functions[function as usize].text]
    }

    pub fn syntax(&self, function: FunctionId) -> &ptx::Function {
        &self.text_of(function).syntax.functions[self.functions[function as usize].index as usize]
    }

    /// What an instruction does. `None` at the function's end.
    pub fn operation(&self, function: FunctionId, at: InstructionIndex) -> Option<&Operation> {
        Some(&self.syntax(function).decoded().get(at as usize)?.operation)
    }

    pub fn kernel_parameters(&self, function: FunctionId) -> &KernelParameters {
        let lay_out =
            || KernelParameters::new(&self.text_of(function).syntax, self.syntax(function));
        self.functions[function as usize]
            .parameters
            .get_or_init(lay_out)
    }

    #[inline]
    pub fn layout(&self, function: FunctionId) -> &FrameLayout {
        let lay_out = || {
            let text = &self.text_of(function).syntax;
            // A report shows the variables of a debug build, whether or not they are still needed.
            FrameLayout::new(
                text,
                self.syntax(function),
                if text.is_debug { Keep::All } else { self.keep },
            )
        };
        self.functions[function as usize]
            .layout
            .get_or_init(lay_out)
    }

    #[inline]
    pub fn code(&self, function: FunctionId) -> &LoweredCode {
        self.functions[function as usize]
            .code
            .get_or_init(|| crate::instructions::lower(self, function))
    }

    /// One effect for each op of the function.
    pub fn effects(&self, function: FunctionId) -> &[Effect] {
        self.functions[function as usize]
            .effects
            .get_or_init(|| crate::instructions::describe(self, function))
    }

    /// The C++ variables in a function's local memory, as far as the debugger has described them.
    /// They are sorted by depot and start, and those that lie within another are left out.
    pub fn local_variables(&self, function: FunctionId) -> &[LocalVariable] {
        self.functions[function as usize]
            .local_variables
            .get_or_init(|| {
                let layout = self.text_of(function).local_layout.lock().clone();
                let mut variables =
                    layout.map_or(Vec::new(), |layout| layout(self.address_of(function, 0)));
                // Of those with the same bytes, the last is in the innermost scope.
                variables.reverse();
                variables.sort_by_key(|local| {
                    (local.depot, local.bytes.start, Reverse(local.bytes.end))
                });
                variables.dedup_by(|next, kept| {
                    next.depot == kept.depot && next.bytes.end <= kept.bytes.end
                });
                variables
            })
    }

    pub fn footprint(&self, kernel: FunctionId) -> &Footprint {
        self.functions[kernel as usize]
            .footprint
            .get_or_init(|| Footprint::new(self, kernel))
    }

    pub fn address_of(&self, function: FunctionId, instruction: InstructionIndex) -> u64 {
        self.text_of(function).base + self.syntax(function).offset_of(instruction)
    }

    /// Whether an address is in the code of one of its texts.
    pub fn spans(&self, address: u64) -> bool {
        self.texts
            .iter()
            .any(|text| address.wrapping_sub(text.base) <= text.syntax.code_size)
    }

    pub fn instruction_at(&self, address: u64) -> Option<(FunctionId, InstructionIndex)> {
        let mut first = 0;
        for text in &self.texts {
            let offset = address.wrapping_sub(text.base);

            if offset <= text.syntax.code_size && offset.is_multiple_of(INSTRUCTION_SIZE) {
                let (index, instruction) = text.syntax.instruction_at(offset)?;
                return text.syntax.functions[index as usize]
                    .is_defined
                    .then_some((first as FunctionId + index, instruction));
            }
            first += text.syntax.functions.len();
        }
        None
    }

    pub fn set_breakpoint(
        &self,
        function: FunctionId,
        at: InstructionIndex,
        condition: Option<Predicate>,
    ) {
        self.functions[function as usize]
            .breakpoints
            .write()
            .insert(at, condition);
        self.code(function).ops[at as usize].set_breakpoint(true);
    }

    pub fn remove_breakpoint(&self, function: FunctionId, at: InstructionIndex) {
        if self.functions[function as usize]
            .breakpoints
            .write()
            .remove(&at)
            .is_some()
        {
            self.code(function).ops[at as usize].set_breakpoint(false);
        }
    }

    /// Calls `test` with the condition of the breakpoint at an instruction. `None` if there is no
    /// breakpoint.
    pub fn with_breakpoint<T>(
        &self,
        function: FunctionId,
        at: InstructionIndex,
        test: impl FnOnce(Option<&Predicate>) -> T,
    ) -> Option<T> {
        self.functions[function as usize]
            .breakpoints
            .read()
            .get(&at)
            .map(|condition| test(condition.as_ref()))
    }

    /// Whether any of its functions may call `malloc` or `free`.
    pub fn mentions_heap(&self) -> bool {
        self.texts
            .iter()
            .flat_map(|text| &text.syntax.functions)
            .any(kernel::is_heap_function)
    }

    fn has_breakpoint(&self, function: FunctionId) -> bool {
        !self.functions[function as usize]
            .breakpoints
            .read()
            .is_empty()
    }
}
