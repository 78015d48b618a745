//! The hardware's exceptions: their kinds, and which lanes accessed which address.
//!
//! The driver reports only a number, a warp and perhaps the faulting instruction. The rest is
//! worked out from the code and the registers, in the same way for a live GPU and a core file.

use crate::{AccessKind, Flow, Instruction, MemoryOperand};
use target::{
    Address, Dim3, Exception, ExceptionKind, LaneId, LaneMask, Register, Space, WARP_SIZE, Warp,
    WarpId, lanes_of,
};

/// How many instructions a warp may have run past its fault for the address to be recovered.
const MAX_OVERRUN: usize = 256;

/// The driver's number for a failed assertion.
const ASSERTION: u32 = 12;
/// The driver's number for an exception that it cannot name.
pub const UNKNOWN: u32 = u32::MAX;
/// A GPU maps no smaller unit of memory.
const SMALLEST_PAGE: u64 = 4096;
/// The driver's number for a bad operation on an mbarrier.
const INVALID_ARRIVAL: u32 = 31;

/// An exception as the driver reports it.
#[derive(Debug, Clone, Copy)]
pub struct RawException {
    /// A `CUDBGException_t`.
    pub code: u32,
    /// The faulting instruction, if the hardware knows it. The warp is usually past it.
    pub pc: Option<u64>,
}

impl RawException {
    /// `None` for the code 0, which means that there is no exception.
    pub fn new(code: u32, pc: Option<u64>) -> Option<Self> {
        (code != 0).then_some(Self { code, pc })
    }

    /// Whether an `assert` failed. The thread is then in the driver's handler, which has
    /// overwritten its registers.
    pub fn is_assertion(self) -> bool {
        self.code == ASSERTION
    }
}

/// The lanes of a faulted warp that were running, and where they stand now.
#[derive(Debug, Clone, Copy)]
pub struct ActiveLanes {
    /// The warp that they belong to.
    pub warp: WarpId,
    /// Only live lanes are set.
    pub lanes: LaneMask,
    /// Their next instruction.
    pub pc: u64,
}

/// A warp with no lanes, to carry the exception of one that exited before its last store faulted.
/// Only its SM is known.
pub fn exited_warp(device: u32, sm: u32) -> Warp {
    Warp {
        id: WarpId {
            device,
            sm,
            warp: u32::MAX,
        },
        grid: 0,
        block: Dim3::default(),
        first_thread: 0,
        live_lanes: 0,
        active_lanes: 0,
        hit_lanes: 0,
        waiting_lanes: 0,
        pcs: [0; WARP_SIZE],
        exception: None,
    }
}

/// What a live device or a core file knows about the moment of an exception.
pub trait Evidence {
    /// The instruction at `pc`, without any breakpoint.
    fn instruction(&self, pc: u64) -> Option<Instruction>;

    /// The value that a lane's register has now.
    fn register(&self, lane: LaneId, register: Register) -> Option<u32>;

    /// Whether a lane can access these bytes. True when unsure.
    fn is_mapped(&self, lane: LaneId, address: Address, size: usize) -> bool;

    /// The same, but false when unsure.
    fn is_surely_mapped(&self, lane: LaneId, address: Address, size: usize) -> bool {
        self.is_mapped(lane, address, size)
    }
}

/// The kind of exception for one of the driver's numbers, and what else the number says.
fn classify(code: u32) -> (ExceptionKind, Option<&'static str>) {
    use ExceptionKind::*;
    match code {
        4 | 25..=28 => (IllegalInstruction, None),
        5 | 29 => (OutOfRangeAddress, None),
        6 | 11 => (MisalignedAddress, None),
        7 => (InvalidAddressSpace, None),
        8 | 23 | 24 => (InvalidPc, None),
        2 | 3 | 9 | 33 | 35 => (StackOverflow, None),
        1 | 10 | 14 | 30 => (IllegalAddress, None),
        ASSERTION => (Assert, None),
        17 => (
            OutOfRangeAddress,
            Some("outside the shared memory of a block in the cluster"),
        ),
        19 => (StackOverflow, Some("a stack canary was overwritten")),
        UNKNOWN => (Other, None),
        _ => (Hardware(code), None),
    }
}

/// The driver's number for a kind of exception.
pub fn code_of(kind: ExceptionKind) -> u32 {
    match kind {
        ExceptionKind::IllegalInstruction
        | ExceptionKind::UnsupportedInstruction
        | ExceptionKind::Trap => 4,
        ExceptionKind::OutOfRangeAddress => 5,
        ExceptionKind::MisalignedAddress => 6,
        ExceptionKind::InvalidAddressSpace => 7,
        ExceptionKind::InvalidPc => 8,
        ExceptionKind::StackOverflow => 9,
        ExceptionKind::Assert => ASSERTION,
        ExceptionKind::IllegalAddress => 14,
        ExceptionKind::Hardware(number) => number,
        ExceptionKind::Deadlock | ExceptionKind::Other => UNKNOWN,
    }
}

/// Works out what happened. `active` is `None` if the warp has exited.
pub fn diagnose(
    raw: RawException,
    active: Option<ActiveLanes>,
    evidence: &dyn Evidence,
) -> Exception {
    let RawException { code, pc } = raw;
    let (mut kind, detail) = classify(code);
    let culprit = pc.and_then(|pc| evidence.instruction(pc));
    if kind != ExceptionKind::Assert
        && culprit.is_some_and(|instruction| instruction.flow() == Flow::Trap)
    {
        kind = ExceptionKind::Trap;
    }
    // Drivers before 590 have no separate number for a bad mbarrier operation.
    if kind == ExceptionKind::IllegalInstruction
        && culprit.is_some_and(|it| it.is_mbarrier_operation())
    {
        kind = ExceptionKind::Hardware(INVALID_ARRIVAL);
    }
    let mut exception = Exception {
        kind,
        lanes: 0,
        pc,
        address: None,
        detail: detail.map(String::from),
        function: None,
    };
    match (kind, active) {
        (ExceptionKind::Assert, Some(active)) => exception.lanes = active.lanes,
        (ExceptionKind::IllegalAddress | ExceptionKind::MisalignedAddress, Some(active)) => {
            if let Some(culprit) = culprit {
                find_access(&mut exception, active, culprit, evidence);
            }
        }
        (ExceptionKind::Hardware(number), _) => {
            exception.detail = Some(format!("the driver's exception {number}"));
        }
        (_, None) => exception.detail = Some("in a warp that has exited since".into()),
        _ => {}
    }
    exception
}

/// The hardware names only the warp. The lanes and the address follow from the registers, if those
/// are as they were.
fn find_access(
    exception: &mut Exception,
    ActiveLanes { warp, lanes, pc }: ActiveLanes,
    culprit: Instruction,
    evidence: &dyn Evidence,
) -> Option<()> {
    let operand = culprit.memory_operand().filter(|_| !culprit.is_guarded())?;
    check_unchanged(culprit, operand, pc, evidence)
        .filter(|()| !may_be_in_loop(culprit, evidence))?;
    let access = |lane| {
        let lane = LaneId { warp, lane };
        let offset = address_in(lane, operand, evidence)?;
        Some((lane, Address::new(Space::Generic, offset)))
    };
    let accesses = lanes_of(lanes).map(access).collect::<Option<Vec<_>>>()?;
    let select = |is_sound: &dyn Fn(LaneId, Address) -> bool| {
        let unsound = accesses.iter().filter(|(lane, at)| !is_sound(*lane, *at));
        unsound.collect::<Vec<_>>()
    };
    let size = operand.size;
    let mut culprits = match exception.kind {
        ExceptionKind::MisalignedAddress => select(&|_, at| at.offset.is_multiple_of(size as u64)),
        _ => select(&|lane, at| evidence.is_mapped(lane, at, size)),
    };
    // Some lane is at fault, and the addresses in one page share their fate.
    if culprits.is_empty() && exception.kind == ExceptionKind::IllegalAddress {
        culprits = select(&|lane, at| evidence.is_surely_mapped(lane, at, size));
        let page = |(_, at): &&(LaneId, Address)| at.offset / SMALLEST_PAGE;
        let first = culprits.first().map(page);
        (culprits.iter().all(|it| Some(page(it)) == first)).then_some(())?;
    }
    exception.address = Some(culprits.first()?.1);
    exception.lanes = culprits.iter().map(|(lane, _)| 1 << lane.lane).sum();
    let action = match operand.kind {
        AccessKind::Read => "read",
        AccessKind::Write => "write",
        AccessKind::Atomic => "atomic operation",
    };
    let article = if size == 8 { "an" } else { "a" };
    exception.detail = Some(format!("{article} {size}-byte {action}"));
    Some(())
}

fn address_in(lane: LaneId, operand: MemoryOperand, evidence: &dyn Evidence) -> Option<u64> {
    let read = |kind: fn(u16) -> Register, low: Option<u16>, is_pair: bool| {
        let Some(low) = low else { return Some(0) };
        let word = |number| evidence.register(lane, kind(number)).map(u64::from);
        Some(if is_pair { word(low + 1)? << 32 } else { 0 } | word(low)?)
    };
    let own = read(Register::General, operand.register, operand.is_pair)?;
    Some(
        own.wrapping_add(read(Register::Uniform, operand.uniform, true)?)
            .wrapping_add_signed(operand.offset),
    )
}

/// Adds what drivers from 580 on may have to say of an exception, which is often nothing.
pub fn add_driver_text(exception: &mut Exception, text: &str) {
    if !text.trim().is_empty() {
        let parts: Vec<_> = exception
            .detail
            .as_deref()
            .into_iter()
            .chain([text.trim()])
            .collect();
        exception.detail = Some(parts.join("; "));
    }
}

/// Succeeds if the only way from `culprit` leads to `pc`, and leaves the operand's registers alone.
fn check_unchanged(
    culprit: Instruction,
    operand: MemoryOperand,
    pc: u64,
    evidence: &dyn Evidence,
) -> Option<()> {
    let mut instruction = culprit;
    for _ in 0..MAX_OVERRUN {
        if instruction.address == pc {
            return Some(());
        }
        instruction = evidence.instruction(match instruction.flow() {
            _ if instruction.may_write(operand.register.unwrap_or(u16::MAX)) => return None,
            Flow::Straight => instruction.next(),
            Flow::Branch {
                target,
                is_conditional: false,
            } => target,
            _ => return None,
        })?;
    }
    None
}

/// Whether a later branch leads back to `culprit` or before it. If so, the warp may have gone round
/// again, and its registers may be those of a later access.
fn may_be_in_loop(culprit: Instruction, evidence: &dyn Evidence) -> bool {
    for instruction in std::iter::successors(Some(culprit), |instruction| {
        evidence.instruction(instruction.next())
    }) {
        match instruction.flow() {
            // Every function ends in a branch to itself.
            Flow::Branch { target, .. } if target == instruction.address => return false,
            Flow::Branch { target, .. } if target <= culprit.address => return true,
            _ => {}
        }
    }
    true
}
