//! Integer arithmetic.

use super::lowering::{Lowering, sized};
use super::maps::{binary, on_halves, per_lane, ternary, unary};
use super::modifiers::Ty;
use super::{Decoded, Lowered, unsupported};
use crate::execute::{Action, Flag, Value};
use smallvec::smallvec;

/// Which part of a product is kept.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Low,
    High,
    Whole,
}

impl Part {
    fn take(l: &mut Lowering) -> Self {
        match l.modifiers.take_any(&["lo", "hi", "wide"]) {
            Some("hi") => Self::High,
            Some("wide") => Self::Whole,
            _ => Self::Low,
        }
    }

    /// The product of two 64-bit unsigned numbers may wrap, which leaves its bits right.
    fn of(self, ty: Ty, a: i128, b: i128) -> i128 {
        if self == Self::High { a.wrapping_mul(b) >> ty.bits } else { a.wrapping_mul(b) }
    }
}

/// The exact result, before it is cut or saturated.
type Formula = fn(Part, Ty, [i128; 3]) -> i128;

pub fn arithmetic(l: &mut Lowering) -> Lowered {
    if l.modifiers.0.contains(&"cc") {
        return with_carry(l);
    }
    let (part, ty) = (Part::take(l), l.modifiers.ty()?);
    let (saturates, is_rectified) = (l.modifiers.take("sat"), l.modifiers.take("relu"));
    if !saturates
        && !is_rectified
        && ty.count == 1
        && let Some(action) = vectorized_form(l, part, ty)?
    {
        return Ok(action);
    }
    let result = if part == Part::Whole && ty.bits <= 32 { Ty { bits: ty.bits * 2, ..ty } } else { ty };
    let (inputs, compute): (usize, Formula) = match l.opcode {
        "add" => (2, |_, _, [a, b, _]| a + b),
        "sub" => (2, |_, _, [a, b, _]| a - b),
        "mul" => (2, |part, ty, [a, b, _]| part.of(ty, a, b)),
        "mad" => (3, |part, ty, [a, b, c]| part.of(ty, a, b).wrapping_add(c)),
        "div" => (2, |_, _, [a, b, _]| a.checked_div(b).unwrap_or(-1)),
        "rem" => (2, |_, _, [a, b, _]| a.checked_rem(b).unwrap_or(-1)),
        "abs" => (1, |_, _, [a, ..]| a.abs()),
        "neg" => (1, |_, _, [a, ..]| -a),
        "min" => (2, |_, _, [a, b, _]| a.min(b)),
        _ => (2, |_, _, [a, b, _]| a.max(b)),
    };
    l.scalar(result, &[ty, ty, result][..inputs], move |[a, b, c, _]| {
        result.pack(|index| {
            let number = |ty: Ty, packed| ty.number(ty.element(packed, index));
            let exact = compute(part, ty, [number(ty, a), number(ty, b), number(result, c)]);
            let limited = if saturates { result.saturate(exact) } else { exact };
            (if is_rectified { limited.max(0) } else { limited }) as u64
        })
    })
}

fn vectorized_form(l: &mut Lowering, part: Part, ty: Ty) -> Decoded<Option<Action>> {
    let (two, three, wide) = ([ty; 2], [ty; 3], Ty::U64);
    Ok(Some(match (l.opcode, part, ty.bits, ty.is_signed()) {
        ("add", _, ..=32, _) => binary(l.slots(ty, two)?, u32::wrapping_add),
        ("sub", _, ..=32, _) => binary(l.slots(ty, two)?, u32::wrapping_sub),
        ("neg", _, ..=32, _) => unary(l.slots(ty, [ty])?, u32::wrapping_neg),
        ("mul", Part::Low, ..=32, _) => binary(l.slots(ty, two)?, u32::wrapping_mul),
        ("mad", Part::Low, ..=32, _) => ternary(l.slots(ty, three)?, |a: u32, b, c| a.wrapping_mul(b).wrapping_add(c)),
        ("mul", Part::Whole, 32, true) => binary(l.slots(wide, two)?, signed_product),
        ("mul", Part::Whole, 32, false) => binary(l.slots(wide, two)?, unsigned_product),
        ("mul", Part::High, 32, true) => binary(l.slots(ty, two)?, |a, b| (signed_product(a, b) >> 32) as u32),
        ("mul", Part::High, 32, false) => binary(l.slots(ty, two)?, |a, b| (unsigned_product(a, b) >> 32) as u32),
        ("mad", Part::Whole, 32, true) => {
            ternary(l.slots(wide, [ty, ty, wide])?, |a, b, c| signed_product(a, b).wrapping_add(c))
        }
        ("mad", Part::Whole, 32, false) => {
            ternary(l.slots(wide, [ty, ty, wide])?, |a, b, c| unsigned_product(a, b).wrapping_add(c))
        }
        ("abs", _, 32, true) => unary(l.slots(ty, [ty])?, i32::wrapping_abs),
        ("min", _, 32, true) => binary(l.slots(ty, two)?, i32::min),
        ("min", _, 32, false) => binary(l.slots(ty, two)?, u32::min),
        ("max", _, 32, true) => binary(l.slots(ty, two)?, i32::max),
        ("max", _, 32, false) => binary(l.slots(ty, two)?, u32::max),
        ("div", _, 32, true) => binary(l.slots(ty, two)?, |a: i32, b: i32| divide(a.into(), b.into()).0),
        ("rem", _, 32, true) => binary(l.slots(ty, two)?, |a: i32, b: i32| divide(a.into(), b.into()).1),
        ("div", _, 32, false) => binary(l.slots(ty, two)?, |a: u32, b: u32| divide(a.into(), b.into()).0),
        ("rem", _, 32, false) => binary(l.slots(ty, two)?, |a: u32, b: u32| divide(a.into(), b.into()).1),
        ("min", _, 64, false) => binary(l.slots(ty, two)?, u64::min),
        ("max", _, 64, false) => binary(l.slots(ty, two)?, u64::max),
        ("neg", _, 64, _) => unary(l.slots(ty, [ty])?, u64::wrapping_neg),
        ("add", _, 64, _) => on_halves(l.slots(ty, two)?, add_halves),
        ("sub", _, 64, _) => on_halves(l.slots(ty, two)?, |a, b| {
            (a.0.wrapping_sub(b.0), a.1.wrapping_sub(b.1).wrapping_sub((a.0 < b.0).into()))
        }),
        ("mul", Part::Low, 64, _) => binary(l.slots(ty, two)?, u64::wrapping_mul),
        ("mad", Part::Low, 64, _) => ternary(l.slots(ty, three)?, |a: u64, b, c| a.wrapping_mul(b).wrapping_add(c)),
        _ => return Ok(None),
    }))
}

#[inline(always)]
pub fn add_halves(a: (u32, u32), b: (u32, u32)) -> (u32, u32) {
    let low = a.0.wrapping_add(b.0);
    (low, a.1.wrapping_add(b.1).wrapping_add((low < a.0).into()))
}

/// The quotient and the remainder of 32-bit integers, which are exact in `f64`. Unlike integer division, that becomes
/// vector code.
#[inline(always)]
fn divide(a: f64, b: f64) -> (u32, u32) {
    // Adding this leaves a whole number's low bits in those of the sum.
    const SHIFTER: f64 = (3u64 << 51) as f64;
    let word = |whole: f64| if b == 0.0 { !0 } else { (whole + SHIFTER).to_bits() as u32 };
    let quotient = (a / b).trunc();
    (word(quotient), word(a - quotient * b))
}

#[inline(always)]
fn signed_product(a: i32, b: i32) -> i64 {
    i64::from(a).wrapping_mul(b.into())
}

#[inline(always)]
fn unsigned_product(a: u32, b: u32) -> u64 {
    u64::from(a).wrapping_mul(b.into())
}

/// `add`, `sub` and `mad` with a carry in, a carry out or both.
pub fn with_carry(l: &mut Lowering) -> Lowered {
    let (part, ty, carries_out) = (Part::take(l), l.modifiers.ty()?, l.modifiers.take("cc"));
    let (opcode, carries_in) = l.opcode.strip_suffix('c').map_or((l.opcode, false), |opcode| (opcode, true));
    let (multiplies, subtracts) = (opcode == "mad", opcode == "sub");
    if !multiplies && !subtracts && opcode != "add" {
        return unsupported("it has no carry");
    }
    let third = if multiplies { l.value_at(3, ty)? } else { Value::Flag(Flag::FALSE) };
    // As on the hardware, subtraction adds the complement, so its carry means that it did not borrow. nvcc's own
    // 128-bit division reads that carry with `addc`.
    let first_carry = if subtracts { Flag::TRUE } else { Flag::FALSE };
    let carry = Value::Flag(if carries_in { Flag::CARRY } else { first_carry });
    let sources = smallvec![l.value_at(1, ty)?, l.value_at(2, ty)?, third, carry];
    let exact = move |[a, b, c, carry]: [u64; 4]| {
        let (a, b) = if multiplies { (part.of(ty, ty.number(a), ty.number(b)) as u64, c) } else { (a, b) };
        u128::from(a & ty.mask()) + u128::from(if subtracts { !b } else { b } & ty.mask()) + u128::from(carry)
    };
    let target = l.target(l.operand(0)?, ty)?;
    if !carries_out {
        return Ok(per_lane(sized(target, ty), sources, Box::new(move |inputs| exact(inputs) as u64)));
    }
    // The sum waits in a temporary, since its register may be an input of the carry too.
    let sum = l.temporary(2);
    l.before.push(per_lane(sized(sum, ty), sources.clone(), Box::new(move |inputs| exact(inputs) as u64)));
    l.after.push(super::maps::copy(target, sum, ty.bits == 64));
    Ok(per_lane(Value::Flag(Flag::CARRY), sources, Box::new(move |inputs| (exact(inputs) >> ty.bits != 0).into())))
}

pub fn multiply_24(l: &mut Lowering) -> Lowered {
    let (part, ty, saturates) = (Part::take(l), l.modifiers.ty()?, l.modifiers.take("sat"));
    let factor = Ty { bits: 24, ..ty };
    l.scalar(ty, &[ty; 3][..if l.opcode == "mad24" { 3 } else { 2 }], move |[a, b, c, _]| {
        let product = (factor.number(a) * factor.number(b)) >> if part == Part::High { 16 } else { 0 };
        let sum = product + ty.number(c);
        (if saturates { ty.saturate(sum) } else { sum }) as u64
    })
}

pub fn absolute_difference(l: &mut Lowering) -> Lowered {
    let ty = l.modifiers.ty()?;
    l.scalar(ty, &[ty; 3], move |[a, b, c, _]| c.wrapping_add(ty.number(a).abs_diff(ty.number(b)) as u64))
}

pub fn dot_product(l: &mut Lowering) -> Lowered {
    let count = if l.opcode == "dp4a" { 4 } else { 2 };
    let first_byte = if Part::take(l) == Part::High { 2 } else { 0 };
    let (left, right) = (Ty { bits: 32 / count, ..l.modifiers.ty()? }, Ty { bits: 8, ..l.modifiers.ty()? });
    l.scalar(Ty::U32, &[Ty::U32; 3], move |[a, b, c, _]| {
        let term = |index| left.number(left.element(a, index)) * right.number(right.element(b, first_byte + index));
        c.wrapping_add((0..count).map(term).sum::<i128>() as u64)
    })
}
