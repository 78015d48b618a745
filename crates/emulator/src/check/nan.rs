//! Finds the instruction that makes a NaN from numbers.

use super::Checking;
use super::findings::Draft;
use crate::execute::{Context, Registers, Slot, Value};
use crate::instructions::{Floats, Ty};
use crate::vector::{each_lane, lanes_where};
use smallvec::SmallVec;
use target::{FindingKind, LaneMask, WARP_SIZE};

fn bits_of(registers: &Registers, (slot, ty): (Slot, Ty)) -> [u64; WARP_SIZE] {
    registers.get_all(if ty.width() > 32 { Value::Wide(slot) } else { Value::Narrow(slot) })
}

fn number(ty: Ty, bits: u64, element: u32) -> f64 {
    ty.format().map_or(0.0, |format| format.decode(ty.element(bits, element)))
}

/// The inputs of an instruction that is about to run.
pub struct Inputs(SmallVec<[[u64; WARP_SIZE]; 3]>);

impl Inputs {
    pub fn of(registers: &Registers, floats: &Floats) -> Self {
        Self(floats.inputs.iter().map(|&input| bits_of(registers, input)).collect())
    }
}

impl Checking<'_> {
    pub(super) fn check_for_nan(&mut self, context: &Context, floats: &Floats, inputs: &Inputs, lanes: LaneMask) {
        let (results, ty) = (bits_of(&context.registers, floats.result), floats.result.1);
        for element in 0..ty.count {
            let inputs_of = |lane: usize| inputs.0.iter().map(move |input| number(ty, input[lane], element));
            let nans = match ty {
                Ty::F32 => lanes_where(|lane| f32::from_bits(results[lane] as u32).is_nan()),
                _ => lanes_where(|lane| number(ty, results[lane], element).is_nan()),
            };
            let made = each_lane(lanes & nans).filter(|&lane| !inputs_of(lane).any(f64::is_nan));
            let made = made.fold(0, |made, lane| made | 1 << lane);
            if made == 0 {
                continue;
            }
            self.report(context, (FindingKind::Nan, self.place(), None), made, |checking, lane| {
                let instruction = &context.launch.program().syntax(context.function).instructions[checking.pc as usize];
                let shown = |number: f64| if ty.bits > 32 { number.to_string() } else { (number as f32).to_string() };
                let numbers: Vec<_> = inputs_of(lane).map(shown).collect();
                let numbers = if numbers.is_empty() { "constants".into() } else { numbers.join(" and ") };
                Draft::new(format!("{} makes a NaN from {numbers}", instruction.mnemonic), "compute")
            });
        }
    }
}
