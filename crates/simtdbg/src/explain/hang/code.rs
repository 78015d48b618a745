//! What the code around a device thread says of it: which loop it is in, and what it waits at.

use debuginfo::Function;
use engine::Engine;
use gpu::sass::{self, Flow};
use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

/// Loops are looked for in this much of a function.
const MOST_INSTRUCTIONS: usize = 1 << 20;

/// Where an instruction can lead, within its function.
#[derive(Clone, Copy)]
struct Exits {
    jump: Option<u64>,
    next: Option<u64>,
}

struct Loop {
    /// From the target of a backward branch to the branch.
    code: RangeInclusive<u64>,
    /// An instruction of its condition: the branch, or the target if the branch is always taken.
    test: u64,
}

/// The device code of the focused process, with each answer kept.
pub struct Code<'a> {
    engine: &'a Engine,
    architecture: u32,
    /// By the function's entry.
    loops: HashMap<u64, Vec<Loop>>,
}

impl<'a> Code<'a> {
    pub fn new(engine: &'a Engine, architecture: u32) -> Self {
        Self { engine, architecture, loops: HashMap::new() }
    }

    fn sass(&self, address: u64) -> Option<sass::Instruction> {
        let bits = u128::from_le_bytes(*self.engine.image_at(address)?.bytes_at(address)?.first_chunk()?);
        Some(sass::Instruction { bits, address, architecture: self.architecture })
    }

    /// A GPU shows a waiting thread after the instruction that it waits at.
    pub fn waiting_place(&self, pc: u64) -> u64 {
        let previous = self.sass(pc.wrapping_sub(sass::INSTRUCTION_SIZE));
        let convergence = previous.filter(|it| it.flow() == Flow::Converge).map(|it| it.address);
        convergence.or_else(|| sass::barrier_before(pc, |address| self.sass(address))).unwrap_or(pc)
    }

    fn sass_exits(&self, function: &Function) -> HashMap<u64, Exits> {
        let end = function.ranges.iter().map(|range| range.end).max().unwrap_or(0);
        let addresses = (function.entry..end).step_by(sass::INSTRUCTION_SIZE as usize).take(MOST_INSTRUCTIONS);
        let exits = |instruction: sass::Instruction| {
            let (jump, goes_on) = match instruction.flow() {
                Flow::Branch { target, is_conditional } => (Some(target), is_conditional),
                flow => (None, instruction.is_guarded() || flow != Flow::Return),
            };
            (instruction.address, Exits { jump, next: goes_on.then(|| instruction.next()) })
        };
        addresses.map_while(|address| self.sass(address)).map(exits).collect()
    }

    fn ptx_exits(&self, function: &Function) -> Option<HashMap<u64, Exits>> {
        let module = self.engine.image_at(function.entry)?.ptx()?;
        let index = module.function_named(function.linkage_name.as_ref().unwrap_or(&function.name))?;
        let address = |index: u32| function.entry + u64::from(index) * ptx::INSTRUCTION_SIZE;
        let exits = |(instruction, index): (&ptx::Instruction, u32)| {
            let jump = match (instruction.opcode(), instruction.operands.first()) {
                ("bra", Some(ptx::Operand::Label(target))) => Some(address(*target)),
                _ => None,
            };
            let goes_on =
                instruction.guard.is_some() || !matches!(instruction.opcode(), "bra" | "ret" | "exit" | "trap");
            (address(index), Exits { jump, next: goes_on.then(|| address(index + 1)) })
        };
        Some(module.functions[index as usize].instructions.iter().zip(0..).map(exits).collect())
    }

    fn loops_of(&self, function: &Function) -> Vec<Loop> {
        let exits = match self.sass(function.entry) {
            Some(_) => self.sass_exits(function),
            None => self.ptx_exits(function).unwrap_or_default(),
        };
        let backward = exits.iter().filter_map(|(&from, exits)| {
            let to = exits.jump.filter(|to| *to <= from)?;
            Some(Loop { code: to..=from, test: if exits.next.is_some() { from } else { to } })
        });
        // Compilers also jump backwards from rarely run code that they have moved to the end.
        backward.filter(|candidate| leads_through(&exits, &candidate.code)).collect()
    }

    /// The condition of the smallest loop that holds all of `addresses`.
    pub fn loop_around(&mut self, addresses: &[u64]) -> Option<u64> {
        let function = self.engine.locate(*addresses.first()?).function?;
        if !self.loops.contains_key(&function.entry) {
            self.loops.insert(function.entry, self.loops_of(&function));
        }
        let around =
            self.loops[&function.entry].iter().filter(|it| addresses.iter().all(|address| it.code.contains(address)));
        around.min_by_key(|it| (it.code.end() - it.code.start(), it.test)).map(|it| it.test)
    }
}

/// Whether a thread can get from the start of `range` to its end without leaving it.
fn leads_through(exits: &HashMap<u64, Exits>, range: &RangeInclusive<u64>) -> bool {
    let (mut seen, mut pending) = (HashSet::new(), vec![*range.start()]);
    while let Some(address) = pending.pop() {
        if range.contains(&address) && seen.insert(address) {
            pending.extend(exits.get(&address).into_iter().flat_map(|exits| [exits.jump, exits.next]).flatten());
        }
    }
    seen.contains(range.end())
}
