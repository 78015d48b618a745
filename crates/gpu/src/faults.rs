//! Exceptions: their kinds, and which lanes accessed which address.

use crate::sass::{Flow, Instruction, MemoryOperand};
use target::{Address, Exception, ExceptionKind, LaneId, LaneMask, Space, WarpId, lanes_of};

/// How many instructions a warp may have run past its fault for the address to be recovered.
const MAX_OVERRUN: usize = 256;

/// The driver's number for a failed assertion.
pub const ASSERTION: u32 = 12;

/// What a live device or a core file knows about the moment of an exception.
pub trait Evidence {
    fn instruction(&self, pc: u64) -> Option<Instruction>;

    /// A general register.
    fn register(&self, lane: LaneId, number: u16) -> Option<u32>;

    /// True when unsure.
    fn is_mapped(&self, lane: LaneId, address: Address, size: usize) -> bool;
}

fn classify(code: u32) -> (ExceptionKind, Option<&'static str>) {
    use ExceptionKind::*;
    match code {
        4 | 25..=28 => (IllegalInstruction, None),
        5 | 29 => (OutOfRangeAddress, None),
        6 => (MisalignedAddress, None),
        7 => (InvalidAddressSpace, None),
        8 | 23 | 24 => (InvalidPc, None),
        9 | 33 | 35 => (StackOverflow, None),
        10 | 14 | 30 => (IllegalAddress, None),
        ASSERTION => (Assert, None),
        17 => (OutOfRangeAddress, Some("outside the shared memory of a block in the cluster")),
        18 | 34 => (Other, Some("an access to a block of the cluster that is not running")),
        19 => (StackOverflow, Some("a stack canary was overwritten")),
        20 => (Other, Some("an access to tensor memory that is not allocated")),
        21 => (Other, Some("tensor memory was not freed before the exit")),
        _ => (Other, None),
    }
}

/// `code` is the driver's number for the exception, and `pc` the faulting instruction. `warp` has the active lanes and
/// their pc, unless it has exited.
pub fn diagnose(
    code: u32,
    pc: Option<u64>,
    warp: Option<(WarpId, LaneMask, u64)>,
    evidence: &dyn Evidence,
) -> Exception {
    let (mut kind, detail) = classify(code);
    let culprit = pc.and_then(|pc| evidence.instruction(pc));
    if kind != ExceptionKind::Assert && culprit.is_some_and(|instruction| instruction.flow() == Flow::Trap) {
        kind = ExceptionKind::Trap;
    }
    let mut exception = Exception { kind, lanes: 0, pc, address: None, detail: detail.map(String::from) };
    match (kind, warp) {
        (ExceptionKind::Assert, Some((_, lanes, _))) => exception.lanes = lanes,
        (ExceptionKind::IllegalAddress | ExceptionKind::MisalignedAddress, Some(warp)) => {
            culprit.and_then(|culprit| find_access(&mut exception, warp, culprit, evidence));
        }
        (ExceptionKind::Other, _) => _ = exception.detail.get_or_insert(format!("the driver's exception {code}")),
        (_, None) => exception.detail = Some("in a warp that has exited since".into()),
        _ => {}
    }
    exception
}

/// The hardware names only the warp. The lanes and the address follow from the registers, if those are as they were.
fn find_access(
    exception: &mut Exception,
    (warp, lanes, pc): (WarpId, LaneMask, u64),
    culprit: Instruction,
    evidence: &dyn Evidence,
) -> Option<()> {
    let operand = culprit.memory_operand().filter(|_| !culprit.is_guarded())?;
    check_unchanged(culprit, operand, pc, evidence).filter(|()| !may_be_in_loop(culprit, evidence))?;
    for lane in lanes_of(lanes).map(|lane| LaneId { warp, lane }) {
        let half = |number| evidence.register(lane, number).map(u64::from);
        let offset = (half(operand.register + 1)? << 32 | half(operand.register)?).wrapping_add_signed(operand.offset);
        let address = Address::new(Space::Generic, offset);
        let is_at_fault = match exception.kind {
            ExceptionKind::MisalignedAddress => !offset.is_multiple_of(operand.size as u64),
            _ => !evidence.is_mapped(lane, address, operand.size),
        };
        if is_at_fault {
            exception.lanes |= 1 << lane.lane;
            exception.address.get_or_insert(address);
            exception.detail =
                Some(format!("a {}-byte {}", operand.size, if operand.is_store { "write" } else { "read" }));
        }
    }
    Some(())
}

/// Succeeds if the only way from `culprit` leads to `pc`, and leaves the operand's registers alone.
fn check_unchanged(culprit: Instruction, operand: MemoryOperand, pc: u64, evidence: &dyn Evidence) -> Option<()> {
    let mut instruction = culprit;
    for _ in 0..MAX_OVERRUN {
        if instruction.address == pc {
            return Some(());
        }
        instruction = evidence.instruction(match instruction.flow() {
            _ if instruction.may_write(operand.register) => return None,
            Flow::Straight => instruction.next(),
            Flow::Branch { target, is_conditional: false } => target,
            _ => return None,
        })?;
    }
    None
}

/// If so, the warp may have gone round again, and the registers be those of a later access.
fn may_be_in_loop(culprit: Instruction, evidence: &dyn Evidence) -> bool {
    for instruction in std::iter::successors(Some(culprit), |instruction| evidence.instruction(instruction.next())) {
        match instruction.flow() {
            // Every function ends in a branch to itself.
            Flow::Branch { target, .. } if target == instruction.address => return false,
            Flow::Branch { target, .. } if target <= culprit.address => return true,
            _ => {}
        }
    }
    true
}
