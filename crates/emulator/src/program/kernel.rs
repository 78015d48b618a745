//! A kernel, and all that it can reach.

use super::frame::place;
use super::{FunctionId, Program, VariableHome};
use crate::memory::RESERVED_SHARED;
use ptx::{Linkage, Operand, Symbol};
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use target::Predicate;

/// A kernel of a loaded module, which keeps its program alive.
#[derive(Clone)]
pub struct Kernel {
    pub(crate) program: Arc<Program>,
    pub(crate) function: FunctionId,
}

impl Kernel {
    /// Its PTX module, and its function there.
    pub fn syntax(&self) -> (&ptx::Module, &ptx::Function) {
        (
            &self.program.text_of(self.function).syntax,
            self.program.syntax(self.function),
        )
    }

    /// Its PTX module, to keep.
    pub fn text(&self) -> Arc<ptx::Module> {
        self.program.text_of(self.function).syntax.clone()
    }

    /// The bytes of [`crate::Launch::parameters`] that each parameter takes.
    pub fn parameters(&self) -> &[Range<usize>] {
        &self.program.kernel_parameters(self.function).ranges
    }

    /// The bytes of the `.shared` variables that it and its callees use.
    pub fn static_shared_size(&self) -> u32 {
        self.footprint().static_shared_size
    }

    /// The bytes of local memory that its own frame takes in each thread.
    pub fn local_size(&self) -> u32 {
        self.program.layout(self.function).local_size
    }

    pub(crate) fn footprint(&self) -> &Footprint {
        self.program.footprint(self.function)
    }

    /// Whether it may call `malloc` or `free`.
    pub(crate) fn uses_heap(&self) -> bool {
        let mut callees = self.footprint().functions.iter();
        callees.any(|&function| is_heap_function(self.program.syntax(function)))
    }

    /// The condition of each breakpoint that it can reach. `None` if one has none.
    pub(crate) fn breakpoint_conditions(&self) -> Option<Vec<Predicate>> {
        let conditions = |&function: &FunctionId| {
            let breakpoints = self.program.functions[function as usize].breakpoints.read();
            Vec::from_iter(breakpoints.values().cloned())
        };
        self.footprint()
            .functions
            .iter()
            .flat_map(conditions)
            .collect()
    }

    pub(crate) fn is_checked_under(&self, checks: &target::Checks) -> bool {
        (checks.bugs || checks.nan)
            && !checks
                .exempt
                .contains(&self.program.address_of(self.function, 0))
    }

    pub(crate) fn can_reach_a_breakpoint(&self) -> bool {
        self.footprint()
            .functions
            .iter()
            .any(|&function| self.program.has_breakpoint(function))
    }
}

pub fn is_heap_function(function: &ptx::Function) -> bool {
    !function.is_defined && (function.name.ends_with("malloc") || function.name == "free")
}

/// What a kernel uses, itself or through calls.
pub struct Footprint {
    functions: Vec<FunctionId>,
    /// The offset of each of the program's shared variables. `None` for one that the kernel does
    /// not use.
    pub shared_offsets: Vec<Option<u32>>,
    pub static_shared_size: u32,
    pub dynamic_shared_offset: u32,
    pub uses_reserved_shared: bool,
}

impl Footprint {
    pub(super) fn new(program: &Program, kernel: FunctionId) -> Self {
        let mut functions = BTreeSet::new();
        let mut pending = vec![kernel];
        let mut shared = BTreeSet::new();
        let mut uses_reserved_shared = false;
        let mut calls_indirectly = false;
        while let Some(function) = pending.pop() {
            if !functions.insert(function) {
                continue;
            }
            let text = program.text_of(function);
            let syntax = program.syntax(function);
            for instruction in &syntax.instructions {
                let mut note = |operand: &Operand| match operand {
                    Operand::Function(callee) => pending.push(text.functions[*callee as usize]),
                    Operand::Variable(variable, _) | Operand::Element(variable, ..) => {
                        if let VariableHome::Shared(id) = text.places[*variable as usize] {
                            shared.insert(id);
                        }
                    }
                    Operand::Special(register) => {
                        uses_reserved_shared |= register.locates_reserved_shared()
                    }
                    _ => {}
                };
                instruction.visit_leaves(&mut note);
            }
            if !calls_indirectly && syntax.calls_indirectly() {
                calls_indirectly = true;
                pending.extend(program.address_taken.get_or_init(|| address_taken(program)));
            }
        }

        let variable = |id: u32| {
            let (text, index) = program.shared_variables[id as usize];
            &program.texts[text].syntax.variables[index as usize]
        };
        let is_dynamic = |id: &u32| variable(*id).linkage == Linkage::Extern;
        let mut shared_offsets = vec![None; program.shared_variables.len()];
        let mut top = RESERVED_SHARED;
        for id in shared.iter().filter(|id| !is_dynamic(id)) {
            shared_offsets[*id as usize] = Some(place(&mut top, variable(*id), 1));
        }
        let alignment = shared
            .iter()
            .filter(|id| is_dynamic(id))
            .map(|&id| variable(id).alignment.clamp(16, 1024))
            .max();
        let dynamic_shared_offset = top.next_multiple_of(alignment.unwrap_or(1) as u32);
        for id in (0..shared_offsets.len() as u32).filter(is_dynamic) {
            shared_offsets[id as usize] = Some(dynamic_shared_offset);
        }
        let functions = functions.into_iter().collect();
        let static_shared_size = top - RESERVED_SHARED;
        Self {
            functions,
            shared_offsets,
            static_shared_size,
            dynamic_shared_offset,
            uses_reserved_shared,
        }
    }
}

/// The device functions that a pointer may lead to.
fn address_taken(program: &Program) -> Vec<FunctionId> {
    let mut taken = Vec::new();
    for text in &program.texts {
        let initializers = text
            .syntax
            .variables
            .iter()
            .filter_map(|variable| variable.initializer.as_ref());
        for relocation in initializers.flat_map(|data| &data.relocations) {
            if let Symbol::Function(function) = relocation.symbol {
                taken.push(text.functions[function as usize]);
            }
        }
        let functions = text.syntax.functions.iter();
        let pointed_to = functions.flat_map(ptx::Function::functions_pointed_to);
        taken.extend(pointed_to.map(|function| text.functions[function as usize]));
    }
    taken.retain(|&function| !program.syntax(function).is_entry);
    taken
}
