//! `cvt`.

use super::Lowered;
use super::float::{Rules, canonical};
use super::lowering::{Lowering, sized};
use super::maps::{self, per_lane, unary};
use super::modifiers::{Kind, Ty};
use crate::execute::{Action, Slot};
use crate::numbers::{Format, Rounding};
use crate::vector::truncate;

/// How many zeros follow a tf32 value in its register.
pub const TF32_PADDING: u32 = 13;

#[derive(Clone, Copy)]
struct Conversion {
    to: Ty,
    from: Ty,
    /// About the result. Its format means nothing if that is an integer.
    rules: Rules,
    /// Rounding to a whole number.
    integral: Option<Rounding>,
    stays_finite: bool,
}

pub fn convert(l: &mut Lowering) -> Lowered {
    if l.modifiers.take("pack") {
        return pack(l);
    }
    let (to, from) = (l.modifiers.ty()?, l.modifiers.ty()?);
    let rules = Rules::take(&mut l.modifiers, to.format().unwrap_or(Format::F64));
    let conversion = Conversion {
        to,
        from,
        rules,
        integral: l.modifiers.rounding("i"),
        stays_finite: l.modifiers.take("satfinite"),
    };
    let (target, source) = (l.extending_target(l.operand(0)?, to)?, l.source_at(1, from)?);
    if let Some(action) = conversion.vectorized_form(target, source) {
        return Ok(action);
    }
    let mut sources = smallvec::smallvec![sized(source, from)];
    if to.count > from.count {
        sources.push(l.value_at(2, from)?);
    }
    let compute = move |[a, b, ..]: [u64; 4]| match (to.count, from.count) {
        (1, _) => conversion.apply(a),
        (_, 1) => to.pack(|index| conversion.apply(if index == 0 { b } else { a })),
        _ => to.pack(|index| conversion.apply(from.element(a, index))),
    };
    Ok(per_lane(sized(target, to), sources, Box::new(compute)))
}

impl Conversion {
    fn vectorized_form(self, target: Slot, source: Slot) -> Option<Action> {
        let Self { to, from, rules, integral, stays_finite } = self;
        if (to, from, integral, rules.saturates, rules.flushes) == (Ty::F32, Ty::F32, None, true, false) {
            return Some(unary((target, [source]), |a: f32| if a > 0.0 { a.min(1.0) } else { 0.0 }));
        }
        if rules.saturates
            || rules.rectifies
            || rules.flushes
            || stays_finite
            || rules.rounding != Rounding::NearestEven
        {
            return None;
        }
        let slots = (target, [source]);
        Some(match (to, from, integral) {
            _ if to.format().is_none() && from.format().is_none() => return resize(target, source, to, from),
            (Ty::F32, Ty::F32, None) | (Ty::F64, Ty::F64, None) => maps::copy(target, source, to == Ty::F64),
            (Ty::F32, Ty::S32, _) => unary(slots, |a: i32| a as f32),
            (Ty::F32, Ty::U32, _) => unary(slots, |a: u32| a as f32),
            (Ty::F64, Ty::S32, _) => unary(slots, |a: i32| f64::from(a)),
            (Ty::F64, Ty::F32, None) => unary(slots, |a: f32| f64::from(a)),
            (Ty::F32, Ty::F64, None) => unary(slots, |a: f64| a as f32),
            (Ty::S32, Ty::F32, Some(Rounding::TowardZero)) => unary(slots, truncate),
            (Ty::S32, Ty::F32, Some(Rounding::NearestEven)) => unary(slots, |a: f32| truncate(a.round_ties_even())),
            (Ty::S32, Ty::F32, Some(Rounding::Down)) => unary(slots, |a: f32| truncate(a.floor())),
            (Ty::U32, Ty::F32, Some(Rounding::TowardZero)) => unary(slots, |a: f32| a as u32),
            (Ty::F32, Ty::F32, Some(Rounding::TowardZero)) => unary(slots, |a: f32| canonical(a.trunc())),
            (Ty::F32, Ty::F32, Some(Rounding::NearestEven)) => unary(slots, |a: f32| canonical(a.round_ties_even())),
            (Ty::F32, Ty::F32, Some(Rounding::Down)) => unary(slots, |a: f32| canonical(a.floor())),
            _ => return None,
        })
    }

    fn apply(self, bits: u64) -> u64 {
        let Self { to, from, rules, .. } = self;
        let Some(format) = from.format() else { return self.convert_integer(from.number(bits)) };
        if format.is_nan(bits)
            && let Some(nan) = self.special_nan(format, bits)
        {
            return nan;
        }
        // The conversion to f16 has no flushing form.
        let flushes = rules.flushes && format == Format::F32 && to.format() != Some(Format::F16);
        let value = Rules { flushes, ..Rules::plain(format) }.read(bits);
        let value = self.integral.map_or(value, |rounding| rounding.to_integer(value));
        match to.kind {
            Kind::Float(format) => {
                let bits = Rules { flushes: rules.flushes && format == Format::F32, ..rules }.write(value);
                let bits = if self.stays_finite { format.keep_finite(bits) } else { bits };
                if format == Format::TF32 { bits << TF32_PADDING } else { bits }
            }
            _ if value.is_nan() && (from == Ty::F64 || to.bits == 64) => to.number(1 << (to.bits - 1)) as u64,
            _ => to.saturate(value as i128) as u64,
        }
    }

    /// What a NaN becomes, where that is not the usual NaN of the result's format.
    fn special_nan(self, from: Format, bits: u64) -> Option<u64> {
        let Rules { flushes, saturates, rounding, .. } = self.rules;
        Some(match (self.to.format().filter(|_| !saturates)?, from) {
            (Format::F64, Format::F32) if flushes => Format::F64.carry_nan(from, from.nan()),
            (to @ Format::F64, _) | (to, Format::F64) => to.carry_nan(from, bits),
            // ptxas does these two with integer instructions.
            (Format::F32, Format::BF16) if !flushes => (bits & from.mask()) << 16,
            (Format::TF32, _) if rounding == Rounding::NearestAway => {
                ((bits >> TF32_PADDING) - u64::from(self.stays_finite)) << TF32_PADDING
            }
            _ => return None,
        })
    }

    fn convert_integer(self, number: i128) -> u64 {
        let Self { to, rules, .. } = self;
        match to.format() {
            Some(_) if rules.saturates => rules.write(number.clamp(0, 1) as f64),
            Some(format) => format.round(number < 0, number.unsigned_abs() as u64, 0, rules.rounding),
            None if rules.saturates => to.saturate(number) as u64,
            None => to.number(number as u64) as u64,
        }
    }
}

/// Between integer types, without saturation.
fn resize(target: Slot, source: Slot, to: Ty, from: Ty) -> Option<Action> {
    let cut = |ty: Ty| {
        let (mask, sign) = (ty.mask() as u32, if ty.is_signed() { 1u32 << (ty.bits.min(32) - 1) } else { 0 });
        move |word: u32| ((word & mask) ^ sign).wrapping_sub(sign)
    };
    let (read, write) = (cut(from), cut(to));
    Some(match (to.bits, from.bits) {
        (64, 64) => maps::copy(target, source, true),
        (64, 32) => maps::extend(target, source, from.is_signed()),
        (64, _) => unary((target, [source]), move |a: u32| i64::from(read(a) as i32)),
        _ => unary((target, [source]), move |a: u32| write(read(a))),
    })
}

/// `cvt.pack`.
fn pack(l: &mut Lowering) -> Lowered {
    l.modifiers.require(&["sat"])?;
    let (to, from) = (l.modifiers.ty()?, l.modifiers.ty()?);
    let inputs = if to.bits < 16 && l.modifiers.take("b32") { 3 } else { 2 };
    let to = Ty { count: 2, bits: to.bits.min(16), ..to };
    l.scalar(Ty::U32, &[from; 3][..inputs], move |[a, b, c, _]| {
        c << to.width() | to.pack(|index| to.saturate(from.number(if index == 0 { b } else { a })) as u64)
    })
}
