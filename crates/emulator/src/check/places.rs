//! Instructions together with the calls that led to them.

use crate::execute::Running;
use crate::program::{FunctionId, Program};
use ptx::INSTRUCTION_SIZE;
use rustc_hash::FxHashMap;
use std::hash::Hash;
use std::sync::Arc;

/// Gives each distinct value a number from 1.
#[derive(Clone)]
pub struct Numbering<T> {
    values: Vec<T>,
    numbers: FxHashMap<T, u32>,
}

impl<T> Default for Numbering<T> {
    fn default() -> Self {
        Self { values: Vec::new(), numbers: FxHashMap::default() }
    }
}

impl<T: Clone + Eq + Hash> Numbering<T> {
    pub fn number(&mut self, value: T) -> u32 {
        *self.numbers.entry(value).or_insert_with_key(|value| {
            self.values.push(value.clone());
            self.values.len() as u32
        })
    }

    #[inline]
    pub fn get(&self, number: u32) -> Option<&T> {
        self.values.get((number as usize).wrapping_sub(1))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Place {
    pub pc: u64,
    /// The number of the place of the call that it is in, or 0 in a kernel.
    pub caller: u32,
}

/// A line of a source file or of a PTX text.
pub type Line = (Arc<str>, u32);

impl Numbering<Place> {
    /// It, and then each call that it is in.
    pub fn outwards(&self, place: Place) -> impl Iterator<Item = Place> {
        std::iter::successors(Some(place), |place| self.get(place.caller).copied())
    }

    /// As [`target::Device::call_stack`] gives it.
    pub fn stack(&self, place: Place) -> Vec<u64> {
        let pcs = self.outwards(place).enumerate();
        pcs.map(|(depth, place)| if depth == 0 { place.pc } else { place.pc + INSTRUCTION_SIZE }).collect()
    }

    /// The innermost line that is not in a library's header. Findings of one kind on one such line are one bug.
    pub fn line(&self, launch: &Running, place: Place) -> Line {
        let lines: Vec<_> = self.outwards(place).flat_map(|place| lines_at(launch.program(), place.pc)).collect();
        let own = lines.iter().find(|(file, line)| *line != 0 && !is_library_header(file));
        own.or(lines.first()).cloned().unwrap_or_default()
    }
}

/// Whether the function starts in a header of CUDA's or of the C++ library.
pub fn is_library_function(program: &Program, function: FunctionId) -> bool {
    let first = program.syntax(function).instructions.iter().position(|instruction| instruction.source.is_some());
    let lines = first.map_or(Vec::new(), |first| lines_at(program, program.address_of(function, first as u32)));
    lines.last().is_some_and(|(file, _)| is_library_header(file))
}

fn is_library_header(path: &str) -> bool {
    let Some((_, rest)) = path.rsplit_once("/include/") else { return false };
    let starts = ["cccl/", "cub/", "thrust/", "cuda", "crt/", "cooperative_groups", "sm_", "device_", "c++/"];
    starts.iter().any(|start| rest.starts_with(start))
}

/// The instruction's line, and those of the inlined calls that it is in.
fn lines_at(program: &Program, pc: u64) -> Vec<Line> {
    let Some((function, index)) = program.instruction_at(pc) else { return Vec::new() };
    let (module, syntax) = (&program.text_of(function).syntax, program.syntax(function));
    let Some(instruction) = syntax.instructions.get(index as usize) else { return Vec::new() };
    let Some(source) = &instruction.source else { return vec![(module.name.as_str().into(), instruction.line)] };
    let positions = std::iter::successors(Some(source), |position| position.inlined.as_ref().map(|(_, call)| call));
    let file = |number| module.files.iter().find(|(own, _)| *own == number).map_or("", |(_, path)| path);
    positions.map(|position| (file(position.file).into(), position.line)).collect()
}
