//! Comparing what a replay has computed with a capture's results.
//!
//! A GPU fuses, approximates and orders arithmetic in ways of its own, so floats may differ a
//! little. Whatever is not known to be a float must be equal.

use super::places::Places;
use capture::{Capture, ResultSource};
use emulator::{Emulator, StoreTypes};
use ptx::decode::DataType;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use target::{Error, Result};

const LISTED_DIFFERENCES: usize = 8;
const STEP: u64 = 1 << 20;
/// Bytes of unknown type are shown in aligned groups of this size.
const WORD: u64 = 4;

/// A floating-point number in memory.
#[derive(Clone, Copy)]
struct Float {
    value: f64,
    ty: DataType,
    /// How much of its magnitude rounding may explain.
    tolerance: f64,
}

impl Float {
    fn read(ty: DataType, bytes: &[u8]) -> Option<Self> {
        let (value, tolerance) = match ty {
            DataType::F64 => (f64::from_le_bytes(*bytes.first_chunk()?), 1e-11),
            DataType::F32 => (f32::from_le_bytes(*bytes.first_chunk()?).into(), 1e-4),
            DataType::F16 => (half::f16::from_le_bytes(*bytes.first_chunk()?).into(), 2e-3),
            DataType::Bf16 => (
                half::bf16::from_le_bytes(*bytes.first_chunk()?).into(),
                1.6e-2,
            ),
            _ => return None,
        };
        Some(Self {
            value,
            ty,
            tolerance,
        })
    }

    /// A sum that cancels has the error of its terms, for which `typical` stands.
    fn is_close_to(self, other: Self, typical: f64) -> bool {
        let (one, other) = (self.value, other.value);
        // The narrow types' tolerances are only two units in the last place.
        let typical = if self.ty.bits() > 16 {
            typical / 10.0
        } else {
            typical
        };
        let scale = one.abs().max(other.abs()).max(typical);
        one.is_nan() && other.is_nan()
            || scale.is_finite() && (one - other).abs() <= self.tolerance * scale
    }

    fn text(self) -> String {
        match self.ty {
            DataType::F64 => format!("{:?}", self.value),
            _ => format!("{:?}", self.value as f32),
        }
    }
}

struct Comparison<'a> {
    capture: &'a Capture,
    replayed: &'a Emulator,
}

/// What the floats and the words that are not equal come to.
#[derive(Default)]
struct Tally {
    rounded: u64,
    /// The two that rounding has set furthest apart.
    widest: Option<[Float; 2]>,
    different: u64,
    /// The address of each of the first, with the replay's value and the capture's.
    listed: Vec<(u64, [String; 2])>,
}

impl Tally {
    fn add_rounded(&mut self, floats: [Float; 2]) {
        let gap = |[one, other]: [Float; 2]| (one.value - other.value).abs();
        self.rounded += 1;
        if gap(floats) > self.widest.map_or(0.0, gap) {
            self.widest = Some(floats);
        }
    }

    fn add(&mut self, address: u64, values: impl FnOnce() -> [String; 2]) {
        self.different += 1;
        if self.listed.len() < LISTED_DIFFERENCES {
            self.listed.push((address, values()));
        }
    }
}

impl Comparison<'_> {
    /// Gives `visit` each part's address, with the replay's bytes and the capture's. It passes over
    /// what the kernel has freed or the capture has left out.
    fn in_parts(&self, object: &Range<u64>, mut visit: impl FnMut(u64, [&[u8]; 2])) -> Result<()> {
        let mut start = object.start;
        while start < object.end
            && let Some(allocation) = self.replayed.allocation_at(start)
        {
            let end = (start + 1).next_multiple_of(STEP);
            let end = end.min(object.end).min(allocation.end);
            let (mut ours, mut theirs) = (Vec::new(), vec![0; (end - start) as usize]);
            let read = self.capture.read_result(start, &mut theirs).and_then(|()| {
                self.replayed
                    .read_with(start, end - start, &mut |_, bytes| {
                        ours.extend_from_slice(bytes);
                        Ok(())
                    })
            });
            match read {
                Ok(()) => visit(start, [&ours, &theirs]),
                Err(Error::NotCaptured(_)) => {}
                Err(error) => return Err(error),
            }
            start = end;
        }
        Ok(())
    }

    /// The power of two below the median magnitude of the floats that were stored in an object.
    fn typical_magnitude(&self, object: &Range<u64>, types: &StoreTypes) -> Result<f64> {
        let exponent_bits = f64::INFINITY.to_bits();
        let mut counts = BTreeMap::<u64, u64>::new();
        self.in_parts(object, |start, [_, theirs]| {
            let float = |at| Float::read(types.float_at(start + at as u64)?, &theirs[at..]);
            let floats = (0..theirs.len()).filter_map(float);
            for float in floats.filter(|it| it.value.is_finite()) {
                let power = float.value.to_bits() & exponent_bits;
                *counts.entry(power).or_default() += 1;
            }
        })?;
        let total: u64 = counts.values().sum();
        let mut below = 0;
        let median = counts.into_iter().find(|(_, count)| {
            below += count;
            below * 2 >= total
        });
        Ok(median.map_or(0.0, |(power, _)| f64::from_bits(power)))
    }

    fn judge(&self, object: &Range<u64>, types: &StoreTypes, tally: &mut Tally) -> Result<()> {
        let typical = self.typical_magnitude(object, types)?;
        self.in_parts(object, |start, both| {
            let floats_at = |at: usize| {
                let ty = types.float_at(start + at as u64)?;
                Some([
                    Float::read(ty, &both[0][at..])?,
                    Float::read(ty, &both[1][at..])?,
                ])
            };
            let mut at = 0;
            while at < both[0].len() {
                let (address, floats) = (start + at as u64, floats_at(at));
                let word_end = both[0].len().min(at + (WORD - address % WORD) as usize);
                let end = match floats {
                    Some([float, _]) => at + float.ty.bits() as usize / 8,
                    None => (at + 1..word_end)
                        .find(|&it| floats_at(it).is_some())
                        .unwrap_or(word_end),
                };
                let bytes = both.map(|it| &it[at..end]);
                match floats {
                    _ if bytes[0] == bytes[1] => {}
                    Some([ours, theirs]) if ours.is_close_to(theirs, typical) => {
                        tally.add_rounded([ours, theirs])
                    }
                    Some(floats) => tally.add(address, || floats.map(Float::text)),
                    None => tally.add(address, || bytes.map(hexadecimal)),
                }
                at = end;
            }
        })
    }
}

fn hexadecimal(bytes: &[u8]) -> String {
    let digits = bytes.iter().rev().map(|byte| format!("{byte:02x}"));
    format!("0x{}", String::from_iter(digits))
}

fn values(count: u64) -> String {
    format!("{count} value{}", if count == 1 { "" } else { "s" })
}

/// A clause if the results agree, and otherwise an error that lists the first differences.
pub fn compare(capture: &Arc<Capture>, replayed: &Emulator) -> Result<String> {
    let source = match capture.result_source() {
        Some(ResultSource::Gpu) => "the GPU's",
        Some(ResultSource::Emulator) => "the captured run's",
        None => {
            let verdict = "the replay has not faulted. The capture has no results, since its \
                           launch did not end well or was saved at the prompt";
            return Ok(verdict.into());
        }
    };
    let comparison = Comparison { capture, replayed };
    let mut unequal = Vec::new();
    for object in capture.objects() {
        let mut is_equal = true;
        comparison.in_parts(object, |_, [ours, theirs]| is_equal &= ours == theirs)?;
        unequal.extend((!is_equal).then_some(object));
    }
    if unequal.is_empty() {
        return Ok(format!("the results are the same as {source}"));
    }
    let emulator = Emulator::default();
    let launch = super::prepare(&emulator, capture)?;
    let places = Places::new(capture, &launch.kernel);
    let types = emulator.run_for_types(launch);
    let mut tally = Tally::default();
    for object in unequal {
        comparison.judge(object, &types, &mut tally)?;
    }
    if tally.different == 0 {
        let count = values(tally.rounded);
        let widest = tally.widest.map_or(String::new(), |[ours, theirs]| {
            format!(" (at most {} for {})", ours.text(), theirs.text())
        });
        return Ok(format!(
            "the results agree with {source}, but for rounding in {count}{widest}"
        ));
    }
    let count = values(tally.different);
    let mut text = format!("The results differ from {source} in {count}, beyond rounding:");
    for (address, [ours, theirs]) in &tally.listed {
        text += &format!("\n  {}: {ours}, not {theirs}", places.name(*address));
    }
    if let more @ 1.. = tally.different - tally.listed.len() as u64 {
        text += &format!("\n  and {more} more");
    }
    Err(Error::Failed(text))
}
