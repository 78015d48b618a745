//! The control flow of a PTX function.

use ptx::{InstructionIndex, Operand};

pub struct Flow<'a> {
    pub instructions: &'a [ptx::Instruction],
}

impl<'a> Flow<'a> {
    pub fn new(function: &'a ptx::Function) -> Self {
        Self { instructions: &function.instructions }
    }

    /// The instructions that can run next. The function's end has none.
    pub fn successors(&self, index: InstructionIndex) -> impl Iterator<Item = InstructionIndex> + use<'a> {
        self.instructions.get(index as usize).into_iter().flat_map(move |instruction| {
            let opcode = instruction.opcode();
            let is_branch = matches!(opcode, "bra" | "brx");
            let targets = instruction.operands.iter().filter(move |_| is_branch).flat_map(|operand| match operand {
                Operand::Label(target) => std::slice::from_ref(target),
                Operand::Labels(targets) => targets,
                _ => &[],
            });
            let goes_on = instruction.guard.is_some() || !(is_branch || matches!(opcode, "ret" | "exit" | "trap"));
            targets.copied().chain(goes_on.then_some(index + 1))
        })
    }

    /// Whether every instruction before `target` only leads to the next.
    pub fn runs_straight_to(&self, target: InstructionIndex) -> bool {
        let is_guarded_exit = |index: InstructionIndex| {
            self.instructions.get(index as usize).is_some_and(|it| matches!(it.opcode(), "ret" | "exit"))
        };
        (0..target).all(|index| self.successors(index).eq([index + 1]) && !is_guarded_exit(index))
    }

    /// Whether a thread can get from the entry to `target` without passing any of `avoided`.
    pub fn reaches(&self, target: InstructionIndex, avoided: &[InstructionIndex]) -> bool {
        let mut is_seen = vec![false; self.instructions.len() + 1];
        let mut pending = vec![0];
        while let Some(index) = pending.pop() {
            let is_new = is_seen.get_mut(index as usize).is_some_and(|seen| !std::mem::replace(seen, true));
            if is_new && !avoided.contains(&index) {
                if index == target {
                    return true;
                }
                pending.extend(self.successors(index));
            }
        }
        false
    }
}
