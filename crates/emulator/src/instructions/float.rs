//! Floating-point arithmetic in every format.

use super::lowering::Lowering;
use super::maps::{binary, costly, ternary, unary};
use super::modifiers::{Modifiers, Ty};
use super::{Decoded, Lowered, unsupported};
use crate::execute::Action;
use crate::numbers::{Format, Rounding, or_nan};

/// What an instruction's modifiers say about reading and writing its numbers.
#[derive(Clone, Copy)]
pub struct Rules {
    pub format: Format,
    pub rounding: Rounding,
    pub flushes: bool,
    /// Results are held between 0 and 1.
    pub saturates: bool,
    /// Negative results become 0.
    pub rectifies: bool,
}

impl Rules {
    pub fn plain(format: Format) -> Self {
        Self { format, rounding: Rounding::NearestEven, flushes: false, saturates: false, rectifies: false }
    }

    pub fn take(modifiers: &mut Modifiers, format: Format) -> Self {
        Self {
            format,
            rounding: modifiers.rounding("").unwrap_or(Rounding::NearestEven),
            flushes: modifiers.take("ftz"),
            saturates: modifiers.take("sat"),
            rectifies: modifiers.take("relu"),
        }
    }

    fn flushed(self, bits: u64) -> u64 {
        if self.flushes { self.format.flush(bits) } else { bits }
    }

    #[inline]
    pub fn read(self, bits: u64) -> f64 {
        self.format.decode(self.flushed(bits & self.format.mask()))
    }

    #[inline]
    pub fn write(self, value: f64) -> u64 {
        let value = match value {
            _ if self.saturates && value > 0.0 => value.min(1.0),
            _ if self.saturates || self.rectifies && value <= 0.0 => 0.0,
            _ => or_nan(value, value),
        };
        let bits = self.format.encode(value, self.rounding);
        if self.flushes && self.is_tiny(value) { bits & self.format.sign() } else { bits }
    }

    /// Whether `value` rounds to less than the least normal number, when it keeps all of its precision.
    fn is_tiny(self, value: f64) -> bool {
        let least = self.format.least_normal();
        value.abs() < least && self.format.decode(self.format.encode(2.0 * value, self.rounding)).abs() < 2.0 * least
    }

    pub fn add(self, a: f64, b: f64) -> f64 {
        self.format.multiply_add(a, 1.0, b, self.rounding)
    }
}

pub fn format_of(ty: Ty) -> Decoded<Format> {
    ty.format().map_or_else(|| unsupported("it needs a floating-point type"), Ok)
}

/// The GPU's NaN in place of any other.
#[inline(always)]
pub fn canonical(value: f32) -> f32 {
    if value.is_nan() { f32::from_bits(0x7fff_ffff) } else { value }
}

/// A NaN loses to a number, and -0 is less than +0.
pub fn extreme(a: f64, b: f64, is_maximum: bool) -> f64 {
    if a.is_nan() || !b.is_nan() && a.total_cmp(&b).is_lt() == is_maximum { b } else { a }
}

type Formula = fn(Rules, [f64; 3]) -> f64;

pub fn arithmetic(l: &mut Lowering) -> Lowered {
    let ty = l.modifiers.ty()?;
    let rules = Rules::take(&mut l.modifiers, format_of(ty)?);
    let is_approximate = l.modifiers.take_any(&["approx", "full"]) == Some("approx");
    if matches!(l.opcode, "min" | "max") && (!l.modifiers.0.is_empty() || l.operands.len() > 3) {
        return min_max(l, ty, rules);
    }
    if let Some(action) = vectorized_form(l, ty, rules, is_approximate)? {
        return Ok(action);
    }
    if let (Some(compute), Ty::F32, false) = (transcendental(l.opcode), ty, rules.saturates || rules.rectifies) {
        let rules = move || Rules { flushes: rules.flushes, rounding: rules.rounding, ..Rules::plain(Format::F32) };
        return Ok(costly(l.slots(ty, [ty])?, move |a| rules().write(compute(rules().read(a.into()))) as u32));
    }
    let (inputs, compute): (usize, Formula) = match l.opcode {
        "add" => (2, |rules, [a, b, _]| rules.add(a, b)),
        "sub" => (2, |rules, [a, b, _]| rules.add(a, if b.is_nan() { b } else { -b })),
        "mul" => (2, |rules, [a, b, _]| rules.format.multiply(a, b, rules.rounding)),
        "fma" | "mad" => (3, |rules, [a, b, c]| rules.format.multiply_add(a, b, c, rules.rounding)),
        "div" => (2, |rules, [a, b, _]| rules.format.divide(a, b, rules.rounding)),
        "rcp" if is_approximate && ty == Ty::F64 => (1, |_, [a, ..]| on_high_word(a, f64::recip)),
        "rcp" => (1, |rules, [a, ..]| rules.format.divide(1.0, a, rules.rounding)),
        "sqrt" => (1, |rules, [a, ..]| rules.format.square_root(a, rules.rounding)),
        "rsqrt" if rules.flushes && ty == Ty::F64 => (1, |_, [a, ..]| on_high_word(a, |a| a.sqrt().recip())),
        "rsqrt" => (1, |_, [a, ..]| a.sqrt().recip()),
        "ex2" => (1, |_, [a, ..]| a.exp2()),
        "tanh" => (1, |_, [a, ..]| a.tanh()),
        "sin" | "cos" | "lg2" => return unsupported("it has only a plain 32-bit form"),
        "abs" => (1, |_, [a, ..]| if a.is_nan() { a } else { a.abs() }),
        "neg" => (1, |_, [a, ..]| if a.is_nan() { a } else { -a }),
        "min" => (2, |_, [a, b, _]| extreme(a, b, false)),
        "max" => (2, |_, [a, b, _]| extreme(a, b, true)),
        _ => return unsupported("it has only 32-bit and 64-bit forms"),
    };
    l.scalar(ty, &[ty; 3][..inputs], move |[a, b, c, _]| {
        ty.pack(|index| rules.write(compute(rules, [a, b, c].map(|packed| rules.read(ty.element(packed, index))))))
    })
}

fn transcendental(opcode: &str) -> Option<fn(f64) -> f64> {
    Some(match opcode {
        "sin" => f64::sin,
        "cos" => f64::cos,
        "lg2" => f64::log2,
        "ex2" => f64::exp2,
        "tanh" => f64::tanh,
        _ => return None,
    })
}

/// The hardware multiplies by a reciprocal, which is zero when it would be subnormal.
#[inline(always)]
fn approximate_quotient(a: f64, b: f64) -> f64 {
    if b.abs() > (1u128 << 126) as f64 { a * 0f64.copysign(b) } else { a / b }
}

#[inline(always)]
fn round_down(value: f64) -> f32 {
    if f64::from(value as f32) > value { (value as f32).next_down() } else { value as f32 }
}

/// The fast 64-bit approximations read and write only the high word.
fn on_high_word(value: f64, compute: fn(f64) -> f64) -> f64 {
    let high_word = |value: f64| f64::from_bits(value.to_bits() & !0xffff_ffff);
    let result = compute(high_word(value));
    high_word(if result.is_nan() { f64::from_bits(u64::MAX >> 1) } else { result })
}

/// Zero for a value whose magnitude, as bits, is below `threshold`.
#[inline(always)]
pub fn flush(value: f32, threshold: u32) -> f32 {
    let bits = value.to_bits();
    f32::from_bits(if bits & 0x7fff_ffff < threshold { bits & 0x8000_0000 } else { bits })
}

/// Zero for a result that only reached the least normal number by being rounded as a subnormal one.
#[inline(always)]
fn unless_tiny(result: f32, doubled: f32) -> f32 {
    if doubled.abs() < 2.0 * f32::MIN_POSITIVE { 0f32.copysign(result) } else { result }
}

#[inline(always)]
fn single_extreme(a: f32, b: f32, is_maximum: bool) -> f32 {
    let key = |value: f32| value.to_bits() as i32 ^ (value.to_bits() as i32 >> 31 & 0x7fff_ffff);
    if a.is_nan() | !b.is_nan() & ((key(a) < key(b)) == is_maximum) { b } else { a }
}

fn vectorized_form(l: &mut Lowering, ty: Ty, rules: Rules, is_approximate: bool) -> Decoded<Option<Action>> {
    let flushes = rules.flushes;
    let least = if flushes { f32::MIN_POSITIVE.to_bits() } else { 0 };
    // The commonest forms come twice, so that they pay nothing for `.ftz` without it.
    macro_rules! single {
        ($map:ident, |$($input:ident),+| $result:expr, flushed: $flushed:expr) => {
            match flushes {
                true => single!($map, |$($input),+| $flushed),
                false => $map(l.slots(ty, [$(single!(@ty $input)),+])?, |$($input: f32),+| canonical($result)),
            }
        };
        ($map:ident, |$($input:ident),+| $result:expr) => {
            $map(l.slots(ty, [$(single!(@ty $input)),+])?, #[inline(always)] move |$($input: f32),+| {
                $(let $input = flush($input, least);)+
                canonical(flush($result, least))
            })
        };
        (@ty $input:ident) => { ty };
    }
    let is_maximum = l.opcode == "max";
    let narrow =
        move |value: f64| if flushes { unless_tiny(value as f32, (value + value) as f32) } else { value as f32 };
    Ok(Some(match (l.opcode, ty) {
        _ if rules.saturates || rules.rectifies => return Ok(None),
        // `expf` starts with this.
        ("fma", Ty::F32) if rules.rounding == Rounding::Down && !flushes => single!(ternary, |a, b, c| {
            round_down(Format::F32.multiply_add(a.into(), b.into(), c.into(), Rounding::Down))
        }),
        _ if rules.rounding != Rounding::NearestEven => return Ok(None),
        ("div", Ty::F32) if is_approximate => single!(binary, |a, b| narrow(approximate_quotient(a.into(), b.into()))),
        ("rsqrt", Ty::F32) => single!(unary, |a| f64::from(a).sqrt().recip() as f32),
        ("copysign", Ty::F32) => binary(l.slots(ty, [ty; 2])?, |a: f32, b: f32| b.copysign(a)),
        ("add", Ty::F32) => single!(binary, |a, b| a + b, flushed: a + b),
        ("sub", Ty::F32) => single!(binary, |a, b| a - b),
        ("mul", Ty::F32) => single!(binary, |a, b| a * b, flushed: unless_tiny(a * b, (a + a) * b)),
        ("fma" | "mad", Ty::F32) => single!(
            ternary,
            |a, b, c| a.mul_add(b, c),
            flushed: unless_tiny(a.mul_add(b, c), (a + a).mul_add(b, c + c))
        ),
        ("div", Ty::F32) => single!(binary, |a, b| a / b, flushed: unless_tiny(a / b, (a + a) / b)),
        ("min" | "max", Ty::F32) => single!(binary, |a, b| single_extreme(a, b, is_maximum)),
        ("rcp", Ty::F32) => single!(unary, |a| 1.0 / a),
        ("sqrt", Ty::F32) => single!(unary, |a| a.sqrt()),
        ("abs", Ty::F32) => single!(unary, |a| a.abs()),
        ("neg", Ty::F32) => single!(unary, |a| -a),
        ("add", Ty::F64) => binary(l.slots(ty, [ty; 2])?, |a: f64, b: f64| or_nan(b, a + b)),
        ("sub", Ty::F64) => binary(l.slots(ty, [ty; 2])?, |a: f64, b: f64| or_nan(b, a - b)),
        ("mul", Ty::F64) => binary(l.slots(ty, [ty; 2])?, |a: f64, b: f64| or_nan(b, a * b)),
        ("div", Ty::F64) if !is_approximate => binary(l.slots(ty, [ty; 2])?, |a: f64, b: f64| a / b),
        ("copysign", Ty::F64) => binary(l.slots(ty, [ty; 2])?, |a: f64, b: f64| b.copysign(a)),
        ("neg", Ty::F64) if !flushes => unary(l.slots(ty, [ty])?, |a: f64| or_nan(a, -a)),
        ("abs", Ty::F64) if !flushes => unary(l.slots(ty, [ty])?, |a: f64| or_nan(a, a.abs())),
        ("sqrt", Ty::F64) if !flushes => unary(l.slots(ty, [ty])?, |a: f64| a.sqrt()),
        ("fma" | "mad", Ty::F64) => {
            ternary(l.slots(ty, [ty; 3])?, |a: f64, b, c| or_nan(b, or_nan(c, a.mul_add(b, c))))
        }
        _ => return Ok(None),
    }))
}

/// The forms with `.NaN`, `.abs`, `.xorsign` or three inputs.
fn min_max(l: &mut Lowering, ty: Ty, rules: Rules) -> Lowered {
    let [keeps_nan, is_absolute, joins_signs] = ["NaN", "abs", "xorsign"].map(|name| l.modifiers.take(name));
    let (inputs, is_maximum) = (if l.operands.len() > 3 { 3 } else { 2 }, l.opcode == "max");
    l.scalar(ty, &[ty; 3][..inputs], move |packed| {
        ty.pack(|index| {
            let values = packed.map(|packed| rules.read(ty.element(packed, index)));
            let mut compared = values[..inputs].iter().map(|&value| if is_absolute { value.abs() } else { value });
            let best = compared.clone().fold(f64::NAN, |best, value| extreme(best, value, is_maximum));
            let is_negated = joins_signs && values[0].is_sign_negative() != values[1].is_sign_negative();
            rules.write(if keeps_nan && compared.any(f64::is_nan) {
                f64::NAN
            } else if is_negated {
                -best
            } else {
                best
            })
        })
    })
}

/// `testp`.
pub fn test(l: &mut Lowering) -> Lowered {
    let ty = l.modifiers.ty()?;
    let format = format_of(ty)?;
    let holds: fn(f64, bool) -> bool =
        match l.modifiers.require(&["finite", "infinite", "number", "notanumber", "normal", "subnormal"])? {
            "finite" => |value, _| value.is_finite(),
            "infinite" => |value, _| value.is_infinite(),
            "number" => |value, _| !value.is_nan(),
            "notanumber" => |value, _| value.is_nan(),
            "normal" => |value, is_subnormal| value.is_finite() && !is_subnormal,
            _ => |_, is_subnormal| is_subnormal,
        };
    l.scalar(Ty::PRED, &[ty], move |[a, ..]| holds(format.decode(a), format.flush(a) != a).into())
}
