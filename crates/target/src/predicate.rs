//! A breakpoint's condition in a form that a device can evaluate for a whole warp, without
//! stopping.
//!
//! It is a program for a stack machine whose words have a value for each lane. A lane's value may
//! be unknown, as after a read of unmapped memory. A predicate only rules lanes out: a lane whose
//! result is true or unknown stops, and the engine then evaluates the real condition.

use crate::{LaneMask, Register, Space, WARP_SIZE, lanes_of};
use serde::{Deserialize, Serialize};

/// Operations on a stack of 64-bit words, in postfix order. A thread stops unless they leave zero.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Predicate(pub Vec<Op>);

/// One operation of a [`Predicate`].
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Op {
    /// Pushes the same word in every lane.
    Constant(u64),
    /// Pushes a register of the innermost frame, zero-extended.
    Register(Register),
    /// Replaces an address with the `size` bytes there, zero-extended.
    Load {
        /// The space that the address is in.
        space: Space,
        /// From 1 to 8.
        size: u8,
    },
    /// Keeps the low `bits` bits and extends them.
    Truncate {
        /// From 1 to 64.
        bits: u8,
        /// Whether to extend the sign, and not zeros.
        signed: bool,
    },
    /// Converts the top word, as a cast in C does.
    Convert {
        /// How the word is read.
        from: Number,
        /// How the result is written.
        to: Number,
    },
    /// Pops the right operand and then the left, and pushes the result.
    Binary(Operator, Number),
    /// `&&` on two integers. A false left operand hides an unknown right one.
    And,
    /// `||` on two integers. A true left operand hides an unknown right one.
    Or,
}

/// How an operation reads a word. A float is its bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Number {
    /// As an `i64`.
    Signed,
    /// As a `u64`.
    Unsigned,
    /// Its low half as a `float`.
    F32,
    /// As a `double`.
    F64,
}

/// A binary operator of C. Integer arithmetic wraps, and a comparison gives 0 or 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operator {
    /// `+`
    Add,
    /// `-`
    Subtract,
    /// `*`
    Multiply,
    /// `/`, which truncates integers towards zero.
    Divide,
    /// `%`, for integers only.
    Remainder,
    /// `<<`, by less than 64.
    ShiftLeft,
    /// `>>`, which is arithmetic for a signed operand.
    ShiftRight,
    /// `&`
    BitAnd,
    /// `|`
    BitOr,
    /// `^`
    BitXor,
    /// `==`
    Equal,
    /// `!=`, the only comparison that is true of a NaN.
    NotEqual,
    /// `<`
    Less,
    /// `<=`
    LessOrEqual,
    /// `>`
    Greater,
    /// `>=`
    GreaterOrEqual,
}

/// One word for each lane of a warp.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct LaneWords {
    /// Indexed by lane.
    pub words: [u64; WARP_SIZE],
    /// The lanes whose word is known. The others' words are arbitrary.
    pub known: LaneMask,
}

impl LaneWords {
    /// The same known word in every lane.
    pub fn splat(word: u64) -> Self {
        Self {
            words: [word; WARP_SIZE],
            known: !0,
        }
    }

    /// Calls `word` for each of `lanes`. The other lanes are unknown, as are those for which it
    /// gives `None`.
    pub fn from_fn(lanes: LaneMask, mut word: impl FnMut(u8) -> Option<u64>) -> Self {
        let mut all = Self::default();
        for lane in lanes_of(lanes) {
            if let Some(word) = word(lane) {
                all.words[usize::from(lane)] = word;
                all.known |= 1 << lane;
            }
        }
        all
    }

    fn nonzero(&self) -> LaneMask {
        self.words
            .iter()
            .enumerate()
            .fold(0, |mask, (lane, &word)| {
                mask | LaneMask::from(word != 0) << lane
            })
    }
}

/// The warp that a [`Predicate`] is evaluated for.
pub trait WarpReader {
    /// A register of the innermost frame, zero-extended. Only `lanes` are needed.
    fn register(&mut self, register: Register, lanes: LaneMask) -> LaneWords;

    /// `size` bytes of memory as one lane sees it, zero-extended. `None` if they cannot be read.
    fn load(&mut self, lane: u8, space: Space, address: u64, size: u8) -> Option<u64>;
}

impl Predicate {
    /// Those of `lanes` in which the condition is true or cannot be evaluated.
    pub fn candidates(&self, warp: &mut dyn WarpReader, lanes: LaneMask) -> LaneMask {
        self.true_or_unknown(warp, lanes, false)
    }

    /// The lanes in which the condition could be true, whatever the values that cannot be read.
    pub fn possible(&self, warp: &mut dyn WarpReader) -> LaneMask {
        self.true_or_unknown(warp, LaneMask::MAX, true)
    }

    fn true_or_unknown(
        &self,
        warp: &mut dyn WarpReader,
        lanes: LaneMask,
        is_symmetric: bool,
    ) -> LaneMask {
        let result = self.evaluate(warp, lanes, is_symmetric);
        result.map_or(lanes, |result| lanes & (result.nonzero() | !result.known))
    }

    /// If it `is_symmetric`, either side can decide `&&` and `||`. `None` if the operations
    /// underflow the stack.
    fn evaluate(
        &self,
        warp: &mut dyn WarpReader,
        lanes: LaneMask,
        is_symmetric: bool,
    ) -> Option<LaneWords> {
        let mut stack: Vec<LaneWords> = Vec::with_capacity(4);
        for &op in &self.0 {
            match op {
                Op::Constant(word) => stack.push(LaneWords::splat(word)),
                Op::Register(register) => stack.push(warp.register(register, lanes)),
                Op::Load { space, size } => {
                    let top = stack.last_mut()?;
                    *top = LaneWords::from_fn(lanes & top.known, |lane| {
                        warp.load(lane, space, top.words[usize::from(lane)], size)
                    });
                }
                Op::Truncate { bits, signed } => {
                    let spare = 64 - u32::from(bits.clamp(1, 64));
                    for word in &mut stack.last_mut()?.words {
                        let high = *word << spare;
                        *word = if signed {
                            (high as i64 >> spare) as u64
                        } else {
                            high >> spare
                        };
                    }
                }
                Op::Convert { from, to } => {
                    for word in &mut stack.last_mut()?.words {
                        *word = convert(*word, from, to);
                    }
                }
                Op::Binary(operator, number) => {
                    let right = stack.pop()?;
                    let left = stack.last_mut()?;
                    *left = LaneWords::from_fn(lanes & left.known & right.known, |lane| {
                        operator.apply(
                            number,
                            left.words[usize::from(lane)],
                            right.words[usize::from(lane)],
                        )
                    });
                }
                Op::And | Op::Or => {
                    let right = stack.pop()?;
                    let left = stack.last_mut()?;
                    let a = left.nonzero();
                    let b = right.nonzero();
                    let (decided, decided_by_right, truth) = if op == Op::And {
                        (!a, !b, a & b)
                    } else {
                        (a, b, a | b)
                    };
                    left.known &= decided | right.known;
                    if is_symmetric {
                        left.known |= decided_by_right & right.known;
                    }
                    left.words = std::array::from_fn(|lane| u64::from(truth >> lane & 1));
                }
            }
        }
        stack.pop()
    }
}

fn convert(word: u64, from: Number, to: Number) -> u64 {
    macro_rules! cast {
        ($value:expr) => {
            match to {
                Number::Signed => $value as i64 as u64,
                Number::Unsigned => $value as u64,
                Number::F32 => ($value as f32).to_bits().into(),
                Number::F64 => ($value as f64).to_bits(),
            }
        };
    }
    match from {
        Number::Signed => cast!(word as i64),
        Number::Unsigned => cast!(word),
        Number::F32 => cast!(f32::from_bits(word as u32)),
        Number::F64 => cast!(f64::from_bits(word)),
    }
}

impl Operator {
    /// Applies the operator to two words. `None` where C gives no result, as for a division by
    /// zero.
    pub fn apply(self, number: Number, left: u64, right: u64) -> Option<u64> {
        macro_rules! integer {
            ($a:expr, $b:expr) => {
                match self {
                    Self::Add => $a.wrapping_add($b) as u64,
                    Self::Subtract => $a.wrapping_sub($b) as u64,
                    Self::Multiply => $a.wrapping_mul($b) as u64,
                    Self::Divide => $a.checked_div($b)? as u64,
                    Self::Remainder => $a.checked_rem($b)? as u64,
                    Self::ShiftLeft => $a.checked_shl(right.try_into().ok()?)? as u64,
                    Self::ShiftRight => $a.checked_shr(right.try_into().ok()?)? as u64,
                    Self::BitAnd => left & right,
                    Self::BitOr => left | right,
                    Self::BitXor => left ^ right,
                    _ => self.compare($a, $b)?,
                }
            };
        }
        macro_rules! float {
            ($a:expr, $b:expr) => {
                match self {
                    Self::Add => ($a + $b).to_bits().into(),
                    Self::Subtract => ($a - $b).to_bits().into(),
                    Self::Multiply => ($a * $b).to_bits().into(),
                    Self::Divide => ($a / $b).to_bits().into(),
                    _ => self.compare($a, $b)?,
                }
            };
        }
        Some(match number {
            Number::Signed => integer!(left as i64, right as i64),
            Number::Unsigned => integer!(left, right),
            Number::F32 => float!(f32::from_bits(left as u32), f32::from_bits(right as u32)),
            Number::F64 => float!(f64::from_bits(left), f64::from_bits(right)),
        })
    }

    fn compare<T: PartialOrd>(self, left: T, right: T) -> Option<u64> {
        Some(u64::from(match self {
            Self::Equal => left == right,
            Self::NotEqual => left != right,
            Self::Less => left < right,
            Self::LessOrEqual => left <= right,
            Self::Greater => left > right,
            Self::GreaterOrEqual => left >= right,
            _ => return None,
        }))
    }
}
