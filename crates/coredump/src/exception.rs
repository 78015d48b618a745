//! The driver's numbers for exceptions.

use target::ExceptionKind::{self, *};
use target::{Exception, LaneMask};

/// The first of each kind is its plain case; the others add a detail.
const CODES: [(u32, ExceptionKind, Option<&str>); 27] = [
    (14, IllegalAddress, None),
    (10, IllegalAddress, Some("the GPU cannot tell which warp caused it")),
    (30, IllegalAddress, Some("a fault in address translation")),
    (29, IllegalAddress, Some("a read outside constant memory")),
    (18, IllegalAddress, Some("the shared memory of a block that is not in the cluster")),
    (34, IllegalAddress, Some("the shared memory of a block that has exited")),
    (20, IllegalAddress, Some("tensor memory that is not allocated")),
    (6, MisalignedAddress, None),
    (5, OutOfRangeAddress, None),
    (17, OutOfRangeAddress, Some("outside the shared memory of the cluster")),
    (7, InvalidAddressSpace, None),
    (4, IllegalInstruction, None),
    (22, IllegalInstruction, Some("a call that needs a newer driver")),
    (25, IllegalInstruction, Some("a misaligned register")),
    (26, IllegalInstruction, Some("an invalid encoding")),
    (27, IllegalInstruction, Some("an invalid operand")),
    (28, IllegalInstruction, Some("a register out of range")),
    (31, IllegalInstruction, Some("an invalid arrival at a barrier")),
    (8, InvalidPc, None),
    (23, InvalidPc, Some("a misaligned pc")),
    (24, InvalidPc, Some("a pc that overflowed")),
    (9, StackOverflow, None),
    (35, StackOverflow, None),
    (19, StackOverflow, Some("the stack's canary was overwritten")),
    (12, Assert, None),
    (21, Other, Some("tensor memory was not freed")),
    (32, Other, Some("poisoned data from another block of the cluster")),
];

const NONE: u32 = 0;
const UNKNOWN: u32 = u32::MAX;

/// `flagged` has the lanes that carry `code`.
pub fn decode(code: u32, flagged: LaneMask, pc: Option<u64>) -> Option<Exception> {
    let (kind, detail) = match CODES.iter().find(|(other, ..)| *other == code) {
        _ if code == NONE => return None,
        Some((_, kind, detail)) => (*kind, detail.map(String::from)),
        None => (Other, (code != UNKNOWN).then(|| format!("the driver's exception {code}"))),
    };
    // But for an assertion, the GPU flags every active lane of the warp, whichever of them is at fault.
    let lanes = if kind == Assert { flagged } else { 0 };
    Some(Exception { kind, lanes, pc, address: None, detail })
}

pub fn encode(kind: ExceptionKind) -> u32 {
    CODES.iter().find(|(_, other, detail)| *other == kind && detail.is_none()).map_or(UNKNOWN, |(code, ..)| *code)
}
