//! Which PTX registers hold a variable that is assigned more than once.
//!
//! nvcc's older front end lets each entry of a location list run on in the order of the text, so an `else` branch
//! inherits the register that the `then` branch assigned. Both front ends leave a variable in a loop's register after
//! that has moved on to another value. Only the starts of entries can be trusted, and this follows them along the control
//! flow.

use super::flow::Flow;
use ptx::{InstructionIndex, Operand, RegisterIndex};
use rustc_hash::FxHashMap;
use std::ops::Range;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Holder {
    Register(RegisterIndex),
    /// Whatever the entry with this index says, such as a constant.
    Entry(usize),
}

pub type Entries = [(Range<InstructionIndex>, Holder)];

/// `None` until the variable is assigned.
type State = Option<Vec<Holder>>;

/// What an entry says at one instruction.
#[derive(Clone, Copy)]
enum Change {
    Assigned(Holder),
    /// The front end has carried a register over from another block. It is used where nothing else is known.
    Inherited(Holder),
    Lost,
}

fn changes(function: &ptx::Function, entries: &Entries) -> FxHashMap<InstructionIndex, Change> {
    let flow = Flow::new(function);
    // An entry that stops inside a block says that the value is lost, unless its register was only overwritten.
    let stops = entries.iter().filter(|(range, holder)| {
        let last = range.end.checked_sub(1).filter(|&last| flow.only_goes_on(last));
        last.is_some_and(
            |last| !matches!(holder, Holder::Register(it) if function.instructions[last as usize].writes(*it)),
        )
    });
    let mut changes: FxHashMap<_, _> = stops.map(|(range, _)| (range.end, Change::Lost)).collect();
    for (range, holder) in entries {
        let mut definitions = (0..).zip(&function.instructions).filter_map(|(index, instruction)| {
            matches!(holder, Holder::Register(it) if instruction.writes(*it)).then_some(index + 1)
        });
        // A parameter's first entry starts before it is loaded.
        let start = if range.start == 0 { definitions.clone().next().unwrap_or(0) } else { range.start };
        let is_inherited = definitions.clone().nth(1).is_some() && !definitions.any(|after| after == start);
        changes.insert(start, if is_inherited { Change::Inherited(*holder) } else { Change::Assigned(*holder) });
    }
    changes
}

/// All that hold the variable when `target` is about to run. `None` if no path to there assigns it.
pub fn holders_at(function: &ptx::Function, entries: &Entries, target: InstructionIndex) -> State {
    let (flow, changes) = (Flow::new(function), changes(function, entries));
    let mut on_arrival: Vec<Option<State>> = vec![None; function.instructions.len() + 1];
    let before =
        |index: InstructionIndex, state: State| match (changes.get(&index), state.as_deref().unwrap_or_default()) {
            (Some(Change::Assigned(holder)), holders) if !holders.contains(holder) => Some(vec![*holder]),
            (Some(Change::Inherited(holder)), []) => Some(vec![*holder]),
            (Some(Change::Lost), _) => Some(Vec::new()),
            _ => state,
        };
    let mut pending = vec![(0, None)];
    while let Some((index, arriving)) = pending.pop() {
        let Some(known) = on_arrival.get_mut(index as usize) else { continue };
        let merged = match (known.clone().flatten(), arriving) {
            (Some(ours), Some::<Vec<_>>(theirs)) => Some(ours.into_iter().filter(|it| theirs.contains(it)).collect()),
            (ours, theirs) => ours.or(theirs),
        };
        if known.replace(merged.clone()).is_some_and(|old| old == merged) {
            continue;
        }
        let Some(instruction) = function.instructions.get(index as usize) else { continue };
        let state = before(index, merged).map(|holders| after(instruction, holders));
        pending.extend(flow.successors(index).map(|next| (next, state.clone())));
    }
    before(target, on_arrival.get(target as usize)?.clone()?)
}

fn after(instruction: &ptx::Instruction, mut holders: Vec<Holder>) -> Vec<Holder> {
    let copy = match instruction.operands[..] {
        [Operand::Register(to), Operand::Register(from)]
            if instruction.opcode() == "mov" && instruction.guard.is_none() =>
        {
            holders.contains(&Holder::Register(from)).then_some(Holder::Register(to))
        }
        _ => None,
    };
    holders.retain(|holder| !matches!(holder, Holder::Register(it) if instruction.writes(*it)));
    holders.extend(copy);
    holders
}
