//! The stack machine that evaluates DWARF expressions.

use super::{Computation, StackOp};
use crate::{FrameState, Location, Place};
use gimli::{Value as Operand, ValueType};
use target::{Address, Bytes, Missing, Result};

/// Ends an expression that loops.
const MAX_STEPS: usize = 10_000;

/// The bits of an operand that has no type, which are those of an address.
const WORD: u64 = u64::MAX;

enum EvaluationError {
    Missing(Missing),
    Failed(target::Error),
}

const MALFORMED: EvaluationError = EvaluationError::Missing(Missing::OptimizedOut);

impl From<target::Error> for EvaluationError {
    fn from(error: target::Error) -> Self {
        Self::Failed(error)
    }
}

impl From<Missing> for EvaluationError {
    fn from(why: Missing) -> Self {
        Self::Missing(why)
    }
}

impl From<gimli::Error> for EvaluationError {
    fn from(_: gimli::Error) -> Self {
        MALFORMED
    }
}

fn size_of(ty: ValueType) -> usize {
    ty.bit_size(WORD) as usize / 8
}

/// The operand of type `ty` that has the low bits of `bits`.
fn from_bits(bits: u64, ty: ValueType) -> gimli::Result<Operand> {
    match ty {
        ValueType::F32 => Ok(Operand::F32(f32::from_bits(bits as u32))),
        ValueType::F64 => Ok(Operand::F64(f64::from_bits(bits))),
        _ => Operand::from_u64(ty, bits),
    }
}

fn to_bits(operand: Operand) -> gimli::Result<u64> {
    match operand {
        Operand::F32(number) => Ok(number.to_bits().into()),
        Operand::F64(number) => Ok(number.to_bits()),
        integer => integer.to_u64(WORD),
    }
}

/// Converts as C does. gimli takes every integer on its way to or from a float for unsigned.
fn converted(operand: Operand, ty: ValueType) -> gimli::Result<Operand> {
    use ValueType::*;
    let is_signed = |ty| matches!(ty, I8 | I16 | I32 | I64);
    match (operand, ty) {
        (Operand::F32(number), _) if is_signed(ty) => from_bits(number as i64 as u64, ty),
        (Operand::F64(number), _) if is_signed(ty) => from_bits(number as i64 as u64, ty),
        (_, F32) if is_signed(operand.value_type()) => {
            Ok(Operand::F32(to_bits(operand)? as i64 as f32))
        }
        (_, F64) if is_signed(operand.value_type()) => {
            Ok(Operand::F64(to_bits(operand)? as i64 as f64))
        }
        _ => operand.convert(ty, WORD),
    }
}

impl Computation {
    pub(crate) fn resolve(&self, frame: &dyn FrameState) -> Result<Place> {
        let place = self.run(frame).and_then(|result| {
            Ok(if self.is_value {
                let bytes = to_bits(result)?.to_le_bytes();
                Place::Value(Bytes::known(&bytes[..size_of(result.value_type())]))
            } else {
                Place::Memory(Address::new(self.space, result.to_u64(WORD)?))
            })
        });
        match place {
            Ok(place) => Ok(place),
            Err(EvaluationError::Missing(why)) => Ok(Place::Missing(why)),
            Err(EvaluationError::Failed(error)) => Err(error),
        }
    }

    fn run(&self, frame: &dyn FrameState) -> Result<Operand, EvaluationError> {
        let mut stack = Vec::<Operand>::new();
        let mut next = 0;
        for _ in 0..MAX_STEPS {
            let Some(op) = self.ops.get(next) else {
                return stack.pop().ok_or(MALFORMED);
            };
            next += 1;
            let mut pop = || stack.pop().ok_or(MALFORMED);
            let value = match op {
                StackOp::Constant(value) => Operand::Generic(*value),
                StackOp::Value(location) => Operand::Generic(location.read(frame, 8)?.to_u64()?),
                StackOp::Typed(location, ty) => {
                    from_bits(location.read(frame, size_of(*ty))?.to_u64()?, *ty)?
                }
                StackOp::Address(location) => match location.resolve(frame)? {
                    Place::Memory(address) => Operand::Generic(address.offset),
                    Place::Missing(why) => return Err(why.into()),
                    _ => return Err(MALFORMED),
                },
                StackOp::EntryValue(parameter, ty) => {
                    let bytes = frame.entry_value(*parameter).ok_or(MALFORMED)?;
                    from_bits(bytes.to_u64()?, *ty)?
                }
                StackOp::Computed(inner) => inner.run(frame)?,
                StackOp::FrameAddress => Operand::Generic(frame.cfa().ok_or(MALFORMED)?),
                StackOp::ThreadLocal { bias } => {
                    let offset = pop()?.to_u64(WORD)?;
                    Operand::Generic(offset.wrapping_add(frame.thread_local_block(*bias)?))
                }
                StackOp::Add(more) => {
                    let left = pop()?;
                    left.add(Operand::from_u64(left.value_type(), *more as u64)?, WORD)?
                }
                StackOp::Load { size, ty } => {
                    let address = Address::new(self.space, pop()?.to_u64(WORD)?);
                    from_bits(frame.read(address, usize::from(*size))?.to_u64()?, *ty)?
                }
                StackOp::Convert(ty) => converted(pop()?, *ty)?,
                StackOp::Reinterpret(ty) => from_bits(to_bits(pop()?)?, *ty)?,
                StackOp::Pick(depth) => *stack
                    .iter()
                    .rev()
                    .nth(usize::from(*depth))
                    .ok_or(MALFORMED)?,
                StackOp::Stack(opcode) => {
                    operate(*opcode, &mut stack)?;
                    continue;
                }
                StackOp::Jump { to, is_conditional } => {
                    if !is_conditional || pop()?.to_u64(WORD)? != 0 {
                        next = *to;
                    }
                    continue;
                }
            };
            stack.push(value);
        }
        Err(MALFORMED)
    }
}

fn operate(opcode: gimli::DwOp, stack: &mut Vec<Operand>) -> Result<(), EvaluationError> {
    use gimli::constants::*;
    let right = stack.pop().ok_or(MALFORMED)?;
    let result = match opcode {
        DW_OP_drop => return Ok(()),
        DW_OP_swap | DW_OP_rot => {
            let passed = if opcode == DW_OP_swap { 1 } else { 2 };
            stack.insert(stack.len().checked_sub(passed).ok_or(MALFORMED)?, right);
            return Ok(());
        }
        DW_OP_abs => right.abs(WORD)?,
        DW_OP_neg => right.neg(WORD)?,
        DW_OP_not => right.not(WORD)?,
        _ => {
            let binary = match opcode {
                DW_OP_and => Operand::and,
                DW_OP_or => Operand::or,
                DW_OP_xor => Operand::xor,
                DW_OP_plus => Operand::add,
                DW_OP_minus => Operand::sub,
                DW_OP_mul => Operand::mul,
                DW_OP_div => Operand::div,
                DW_OP_mod => Operand::rem,
                DW_OP_shl => Operand::shl,
                DW_OP_shr => Operand::shr,
                DW_OP_shra => Operand::shra,
                DW_OP_eq => Operand::eq,
                DW_OP_ne => Operand::ne,
                DW_OP_lt => Operand::lt,
                DW_OP_le => Operand::le,
                DW_OP_gt => Operand::gt,
                DW_OP_ge => Operand::ge,
                _ => return Err(MALFORMED),
            };
            binary(stack.pop().ok_or(MALFORMED)?, right, WORD)?
        }
    };
    stack.push(result);
    Ok(())
}

impl Location {
    /// At most `size` bytes of what is stored here: fewer if the location is narrower.
    pub fn read(&self, frame: &dyn FrameState, size: usize) -> Result<Bytes> {
        read_place(self.resolve(frame)?, frame, size)
    }
}

fn read_place(place: Place, frame: &dyn FrameState, size: usize) -> Result<Bytes> {
    let bytes = match place {
        Place::Missing(why) => Bytes::missing(size, why),
        Place::ImplicitPointer(_) => Bytes::missing(size, Missing::SyntheticPointer),
        Place::Value(bytes) => bytes,
        Place::Register(register) => frame.register(register)?,
        Place::Memory(address) => frame.read(address, size)?,
        Place::Pieces(pieces) => {
            let mut bytes = Bytes::default();
            for (piece, length) in pieces {
                let length = (length as usize).min(size - bytes.data.len());
                bytes.append(read_place(piece, frame, length)?.slice(0..length));
            }
            bytes
        }
    };
    Ok(bytes.slice(0..size.min(bytes.data.len())))
}
