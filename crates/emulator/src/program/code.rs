//! A function in the form in which it runs: one op for each instruction.

use super::{Cell, FunctionId};
use crate::execute::{Action, Context, Flag, Slot, Value};
use crate::vector::Row;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use target::{LaneMask, WARP_SIZE};

/// The gate of an op with a breakpoint, which is above every rank.
pub const BREAKPOINT: u32 = u32::MAX;

pub struct Code {
    /// One more than there are instructions: the last one returns.
    pub ops: Vec<Op>,
    pub constants: Vec<Row>,
    /// The rows that a frame needs, for registers and temporaries.
    pub rows: u32,
    pub sites: Sites,
    /// What each instruction that cannot run will say when it is reached.
    pub unsupported: Vec<String>,
}

pub struct Op {
    pub action: Action,
    pub guard: Flag,
    /// Of lanes that have diverged, those at the lowest rank run first.
    pub rank: u32,
    /// The rank or [`BREAKPOINT`], so that one comparison finds both breakpoints and the place to reconverge.
    gate: AtomicU32,
}

impl Op {
    pub fn new(action: Action, guard: Flag, rank: u32) -> Self {
        Self { action, guard, rank, gate: rank.into() }
    }

    #[inline(always)]
    pub fn gate(&self) -> u32 {
        self.gate.load(Relaxed)
    }

    pub(super) fn set_breakpoint(&self, is_set: bool) {
        self.gate.store(if is_set { BREAKPOINT } else { self.rank }, Relaxed);
    }
}

/// The operands of the instructions that the warp's scheduler carries out. A [`crate::execute::Flow`] has the index.
#[derive(Default)]
pub struct Sites {
    pub calls: Vec<Call>,
    pub switches: Vec<(Slot, Vec<ptx::InstructionIndex>)>,
    pub barriers: Vec<Barrier>,
    pub collectives: Vec<Collective>,
}

pub struct Call {
    pub callee: Callee,
    pub arguments: Vec<Cell>,
    pub results: Vec<Cell>,
}

#[derive(Clone, Copy)]
pub enum Callee {
    Direct(FunctionId),
    Indirect(Slot),
}

/// `bar` and `barrier`.
pub struct Barrier {
    pub number: Slot,
    /// How many threads take part, if not all.
    pub threads: Option<Slot>,
    pub waits: bool,
    /// The predicate that is reduced, where the result goes, and how it is counted.
    pub reduction: Option<(Flag, Value, Tally)>,
}

/// The result, given how many threads voted for and against.
type Tally = fn(u32, u32) -> u64;

/// Writes the results of some of the lanes that have met.
type Finish = Box<dyn Fn(&mut Context, LaneMask, &Exchange) + Send + Sync>;

/// An instruction for which some lanes of a warp wait for each other, even at different places in the code.
pub struct Collective {
    pub members: Slot,
    /// What each lane offers to the others.
    pub input: Option<Value>,
    pub finish: Finish,
}

/// What the lanes that met in a [`Collective`] have offered.
#[derive(Default)]
pub struct Exchange {
    pub lanes: LaneMask,
    pub members: Row,
    pub inputs: [u64; WARP_SIZE],
}
