//! Where ptxas put each PTX register: `.nv_debug_info_reg_sass`.

use crate::Location;
use crate::expression::OPTIMIZED_OUT;
use crate::memory::{self, Data};
use gimli::Reader as _;
use rustc_hash::FxHashMap;
use target::{Register, Space};

pub const STACK_POINTER: Register = Register::General(1);
const PART_SIZE: u64 = 4;

/// One word of a PTX register, for a stretch of its function.
struct Assignment {
    part: u32,
    place: u32,
    /// The offsets of the instruction that sets it and of the last that can read it.
    defined: u64,
    last_use: u64,
}

/// By function and then by register.
#[derive(Default)]
pub struct RegisterMap(FxHashMap<String, FxHashMap<String, Vec<Assignment>>>);

impl RegisterMap {
    /// Keeps the functions that come before any damage.
    pub fn read(mut section: Data) -> Self {
        Self(std::iter::from_fn(|| read_function(&mut section).ok()).collect())
    }

    /// Where a register of `size` bytes is when the instruction at `offset` is about to run.
    pub fn locate(&self, function: &str, register: &str, size: u64, offset: u64) -> Location {
        let assignments = self.0.get(function).and_then(|registers| registers.get(register));
        let part = |part| {
            let all = assignments?.iter();
            let live = all.filter(|it| u64::from(it.part) == part && it.defined < offset && offset <= it.last_use);
            Some((place(live.max_by_key(|it| it.defined)?.place)?, size.min(PART_SIZE)))
        };
        match (0..size.div_ceil(PART_SIZE)).map(part).collect::<Option<Vec<_>>>() {
            Some(mut parts) if parts.len() == 1 => parts.remove(0).0,
            Some(parts) => Location::Pieces(parts),
            None => OPTIMIZED_OUT,
        }
    }
}

fn read_function(input: &mut Data) -> gimli::Result<(String, FxHashMap<String, Vec<Assignment>>)> {
    let name = memory::text(&input.read_null_terminated_slice()?);
    let mut registers = FxHashMap::<_, Vec<_>>::default();
    for _ in 0..input.read_u32()? {
        let (part, register) = (input.read_u32()?, memory::text(&input.read_null_terminated_slice()?));
        let (place, defined, last_use) = (input.read_u32()?, input.read_u32()?.into(), input.read_u32()?.into());
        registers.entry(register).or_default().push(Assignment { part, place, defined, last_use });
    }
    Ok((name, registers))
}

/// The classes in the top byte of NVIDIA's register numbers.
mod class {
    pub const PREDICATE: u32 = 2;
    pub const HALF: u32 = 4;
    pub const GENERAL: u32 = 5;
    pub const SPILL: u32 = 7;
    pub const UNIFORM_PREDICATE: u32 = 9;
    pub const UNIFORM_HALF: u32 = 0xa;
    pub const UNIFORM: u32 = 0xb;
}

/// The register with this number, here and in `.debug_frame`.
pub fn sass_register(number: u32) -> Option<Register> {
    let index = u8::try_from(number & 0xff_ffff).ok()?;
    match number >> 24 {
        class::PREDICATE => Some(Register::Predicate(index)),
        class::GENERAL => Some(Register::General(index.into())),
        class::UNIFORM_PREDICATE => Some(Register::UniformPredicate(index)),
        class::UNIFORM => Some(Register::Uniform(index.into())),
        _ => None,
    }
}

fn place(number: u32) -> Option<Location> {
    let index = number as u16;
    match number >> 24 {
        class::SPILL => {
            let base = Register::General((number >> 16 & 0xff) as u16);
            Some(Location::Memory { space: Space::Local, base: Some(base), offset: index.into() })
        }
        // Halves are counted two to a register.
        class::HALF => Some(half(Register::General(index / 2), index % 2 == 1)),
        class::UNIFORM_HALF => Some(half(Register::Uniform(index / 2), index % 2 == 1)),
        _ => sass_register(number).map(Location::Register),
    }
}

fn half(register: Register, is_high: bool) -> Location {
    let whole = Location::Register(register);
    if is_high { whole.shifted_right(16) } else { whole }
}
