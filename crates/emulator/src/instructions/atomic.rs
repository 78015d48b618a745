//! `atom` and `red`.

use super::float::{Rules, extreme};
use super::lowering::{Lowering, elements, sized};
use super::modifiers::Ty;
use super::{Decoded, Lowered, unsupported};
use crate::execute::{Flow, Registers, Slot, Value};
use crate::memory::{Direction, space_of_page};
use ptx::Operand;
use target::{Address, Space};

/// How the value in memory is joined with the instruction's own.
#[derive(Clone, Copy)]
pub struct Reduction {
    ty: Ty,
    operation: Operation,
}

#[derive(Clone, Copy, PartialEq)]
enum Operation {
    Add,
    And,
    Or,
    Xor,
    Increment,
    Decrement,
    Minimum,
    Maximum,
    Exchange,
    CompareAndSwap,
}

impl Reduction {
    pub fn take(l: &mut Lowering) -> Decoded<Self> {
        l.modifiers.take("noftz");
        let operation = l.modifiers.take_with(|name| {
            Some(match name {
                "add" => Operation::Add,
                "and" => Operation::And,
                "or" => Operation::Or,
                "xor" => Operation::Xor,
                "inc" => Operation::Increment,
                "dec" => Operation::Decrement,
                "min" => Operation::Minimum,
                "max" => Operation::Maximum,
                "exch" => Operation::Exchange,
                "cas" => Operation::CompareAndSwap,
                _ => return None,
            })
        });
        match (operation, l.modifiers.any_ty()?) {
            (Some(operation), ty) if ty.width() >= 16 => Ok(Self { ty, operation }),
            _ => unsupported("it lacks an operation or a type of at least 16 bits"),
        }
    }

    pub fn size(self) -> usize {
        self.ty.width() as usize / 8
    }

    /// Only in global memory are `f32` sums flushed, and `f64` NaNs passed on as they are.
    #[inline]
    pub fn apply(self, old: u128, operand: u128, is_global: bool) -> u128 {
        let Self { ty, operation } = self;
        let (a, b) = (old as u64, operand as u64);
        if let Some(format) = ty.format() {
            if is_global
                && ty == Ty::F64
                && let Some(nan) = [b, a].into_iter().find(|&bits| format.is_nan(bits))
            {
                return nan.into();
            }
            let rules = Rules { flushes: is_global && ty == Ty::F32, ..Rules::plain(format) };
            let join = |a, b| {
                if operation == Operation::Add {
                    rules.add(b, a)
                } else {
                    extreme(a, b, operation == Operation::Maximum)
                }
            };
            return ty.pack(|i| rules.write(join(rules.read(ty.element(a, i)), rules.read(ty.element(b, i))))).into();
        }
        u128::from(match operation {
            Operation::Add => a.wrapping_add(b),
            Operation::And => a & b,
            Operation::Or => a | b,
            Operation::Xor => a ^ b,
            Operation::Increment => {
                if a >= b {
                    0
                } else {
                    a + 1
                }
            }
            Operation::Decrement => {
                if a == 0 || a > b {
                    b
                } else {
                    a - 1
                }
            }
            Operation::Minimum => ty.number(a).min(ty.number(b)) as u64,
            Operation::Maximum => ty.number(a).max(ty.number(b)) as u64,
            Operation::Exchange | Operation::CompareAndSwap => return operand,
        })
    }
}

#[inline]
fn read(registers: &Registers, slot: Slot, ty: Ty, lane: usize) -> u128 {
    let low = u128::from(registers.get(sized(slot, ty), lane) & (u64::MAX >> 64u32.saturating_sub(ty.width())));
    if ty.bits > 64 { low | u128::from(registers.get(Value::Wide(slot.plus(2)), lane)) << 64 } else { low }
}

fn is_global(address: Address) -> bool {
    address.space == Space::Global
        || address.space == Space::Generic && space_of_page((address.offset >> 32) as u32) == Space::Global
}

pub fn atomic(l: &mut Lowering) -> Lowered {
    l.modifiers.memory_order();
    let (space, count, reduction) = (l.modifiers.space(), l.modifiers.vector(), Reduction::take(l)?);
    let Reduction { ty, operation } = reduction;
    let (first, swaps) = (usize::from(l.opcode == "atom"), operation == Operation::CompareAndSwap);
    let pointer = l.pointer_at(first, space)?;
    let expected = if swaps { Some(l.source_at(first + 1, ty)?) } else { None };
    let mut parts = Vec::new();
    for (index, operand) in elements(l.operand(first + 1 + usize::from(swaps))?, count)?.iter().enumerate() {
        let result = match l.operand(0)? {
            Operand::Address(..) | Operand::Sink => None,
            result => Some(l.target(&elements(result, count)?[index], ty)?),
        };
        parts.push((l.source(operand, ty)?, result));
    }
    let size = reduction.size();
    Ok(Box::new(move |context, lanes| {
        let mut is_polling = false;
        let flow = pointer.each(context, lanes, (size * count, Direction::Write), &mut |context, lane, address| {
            let expected = expected.map(|slot| read(&context.registers, slot, ty, lane));
            for (index, &(source, result)) in parts.iter().enumerate() {
                let operand = read(&context.registers, source, ty, lane);
                let change = |old| match expected {
                    Some(expected) if expected != old => old,
                    _ => reduction.apply(old, operand, is_global(address)),
                };
                let old = context.memory.update(lane, address.plus((index * size) as i64), size, &change)?;
                let Some(result) = result else { continue };
                // A loop that waits for another thread leaves the value as it was.
                is_polling |= if swaps || operation == Operation::Exchange { change(old) == old } else { operand == 0 };
                context.registers.set(sized(result, ty), lane, old as u64);
                if ty.bits > 64 {
                    context.registers.set(Value::Wide(result.plus(2)), lane, (old >> 64) as u64);
                }
            }
            Ok(())
        });
        if is_polling && flow == Flow::Next { Flow::Poll } else { flow }
    }))
}
