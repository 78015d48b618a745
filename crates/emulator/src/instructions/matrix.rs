//! Matrices that are spread over a warp's registers: `mma`, `wmma`, `ldmatrix`, `stmatrix` and `movmatrix`.
//!
//! B is held transposed.

use super::convert::TF32_PADDING;
use super::lowering::{Lowering, sized};
use super::modifiers::Ty;
use super::{Decoded, Lowered, unsupported};
use crate::execute::{Action, Context, Fault, Flow, Registers, Value, fault};
use crate::memory::Direction;
use crate::numbers::{Format, Rounding};
use crate::vector::ALL_LANES;
use ptx::Operand;
use target::{ExceptionKind, WARP_SIZE};

const TILE_ROWS: usize = 8;
const LANES_PER_ROW: usize = 4;
const MAX_SIDE: usize = 256;
const NO_SUCH_SHAPE: &str = "the emulator does not have that shape for these types";

#[derive(Clone, Copy, PartialEq)]
enum Role {
    A,
    B,
    Accumulator,
}

#[derive(Clone, Copy)]
struct Shape {
    m: usize,
    n: usize,
    k: usize,
}

impl Shape {
    fn take(l: &mut Lowering) -> Decoded<Self> {
        let shape = l.modifiers.take_with(|name| {
            let (m, rest) = name.strip_prefix('m')?.split_once('n')?;
            let (n, k) = rest.split_once('k')?;
            let side = |digits: &str| digits.parse().ok().filter(|side| (1..=MAX_SIDE).contains(side));
            Some(Self { m: side(m)?, n: side(n)?, k: side(k)? })
        });
        shape.map_or_else(|| unsupported("it lacks a shape"), Ok)
    }
}

/// Which elements each lane holds.
#[derive(Clone, Copy)]
enum Layout {
    /// Tiles of eight rows, taken down a band of `band` tiles, then across, then band after band. Four lanes share a
    /// row of a tile, each with a run of adjacent elements.
    Tiled { run: usize, band: usize, is_transposed: bool },
    /// In `mma.m8n8k4` on halves, pairs of quads of lanes make four separate products. Their matrices are stacked.
    QuadPairs(Spread),
}

/// How the lanes of a quad share four rows.
#[derive(Clone, Copy)]
enum Spread {
    ByRow,
    ByColumn,
    /// That of `f32` sums.
    Interleaved,
}

struct Fragment {
    registers: Vec<Value>,
    /// As many elements as a register holds.
    packed: Ty,
    rows: usize,
    columns: usize,
    layout: Layout,
}

impl Fragment {
    fn new(l: &mut Lowering, index: usize, role: Role, shape: Shape, ty: Ty) -> Decoded<Self> {
        let per_register = (32 / ty.bits).max(1) as usize;
        // A wide product is made as its transpose, with A and B in each other's place.
        let is_wide = shape.n > shape.m;
        let (rows, columns, run) = match role {
            Role::A => (shape.m, shape.k, per_register),
            Role::B => (shape.n, shape.k, per_register),
            Role::Accumulator => (shape.m, shape.n, 2),
        };
        let is_transposed = is_wide && role == Role::Accumulator;
        let (down, across) = if is_transposed { (columns, rows) } else { (rows, columns) };
        let band = if role == Role::B && !is_wide { 1 } else { (down / TILE_ROWS).clamp(1, 2) };
        if !down.is_multiple_of(TILE_ROWS * band) || !across.is_multiple_of(LANES_PER_ROW * run) {
            return unsupported(NO_SUCH_SHAPE);
        }
        Self::with_layout(l, index, ty, (rows, columns), Layout::Tiled { run, band, is_transposed })
    }

    fn with_layout(l: &mut Lowering, index: usize, ty: Ty, size: (usize, usize), layout: Layout) -> Decoded<Self> {
        let (packed, (rows, columns)) = (Ty { count: (32 / ty.bits).max(1), ..ty }, size);
        let operands = match l.operand(index)? {
            Operand::Vector(operands) => &operands[..],
            single => std::slice::from_ref(single),
        };
        let slots = operands
            .iter()
            .map(|operand| if index == 0 { l.target(operand, packed) } else { l.source(operand, packed) });
        let registers = slots.map(|slot| Ok(sized(slot?, packed))).collect::<Decoded<Vec<_>>>()?;
        if registers.is_empty() || !(registers.len() * packed.count as usize * WARP_SIZE).is_multiple_of(rows * columns)
        {
            return unsupported(NO_SUCH_SHAPE);
        }
        Ok(Self { registers, packed, rows, columns, layout })
    }

    /// The row and column of one of the elements in a lane's register. Spare registers repeat the matrix.
    fn position(&self, lane: usize, register: usize, element: u32) -> (usize, usize) {
        let index = (register * self.packed.count as usize + element as usize) % (self.rows * self.columns / WARP_SIZE);
        let (quad, member) = (lane / LANES_PER_ROW, lane % LANES_PER_ROW);
        match self.layout {
            Layout::Tiled { run, band, is_transposed } => {
                let across = if is_transposed { self.rows } else { self.columns } / (LANES_PER_ROW * run);
                let tile = index / run;
                let row = (tile / (band * across) * band + tile % band) * TILE_ROWS + quad;
                let column = (tile / band % across * LANES_PER_ROW + member) * run + index % run;
                if is_transposed { (column, row) } else { (row, column) }
            }
            Layout::QuadPairs(spread) => {
                let (row, column) = match spread {
                    Spread::ByRow => (member, index),
                    Spread::ByColumn => (index, member),
                    Spread::Interleaved => (member & 1 | index & 2, index & 5 | member & 2),
                };
                (quad % 4 * TILE_ROWS + quad / 4 * 4 + row, column)
            }
        }
    }

    /// The bits of each element, row by row.
    fn read(&self, registers: &Registers) -> Vec<u64> {
        let mut matrix = vec![0; self.rows * self.columns];
        for (register, &value) in self.registers.iter().enumerate().rev() {
            for (lane, bits) in registers.get_all(value).into_iter().enumerate() {
                for element in 0..self.packed.count {
                    let (row, column) = self.position(lane, register, element);
                    matrix[row * self.columns + column] = self.packed.element(bits, element);
                }
            }
        }
        matrix
    }

    fn write(&self, registers: &mut Registers, element_at: impl Fn(usize, usize) -> u64) {
        for (register, &value) in self.registers.iter().enumerate() {
            let of_lane = |lane| {
                self.packed.pack(|element| {
                    let (row, column) = self.position(lane, register, element);
                    element_at(row, column)
                })
            };
            registers.set_all(value, ALL_LANES, &std::array::from_fn(of_lane));
        }
    }

    /// Each of the integers involved, and each sum of them, is exact as an `f64`.
    fn numbers(&self, registers: &Registers) -> Vec<f64> {
        let decode = |bits: u64| match self.packed.format() {
            Some(Format::TF32) => Format::TF32.decode(bits >> TF32_PADDING),
            Some(format) => format.decode(bits),
            None => self.packed.number(bits) as f64,
        };
        self.read(registers).into_iter().map(decode).collect()
    }
}

/// An instruction that all 32 lanes must carry out together.
fn whole_warp(l: &mut Lowering, run: impl Fn(&mut Context) -> Result<(), Fault> + Send + Sync + 'static) -> Action {
    l.modifiers.0.retain(|name| !["sync", "aligned"].contains(name));
    Box::new(move |context, lanes| {
        let partial =
            || fault(ExceptionKind::IllegalInstruction, format!("a matrix instruction in only the lanes {lanes:#x}"));
        let result = if lanes == ALL_LANES { run(context) } else { Err(partial()) };
        result.map_or_else(|fault| context.fail(fault), |()| Flow::Next)
    })
}

/// `mma` and `wmma`.
pub fn multiply(l: &mut Lowering) -> Lowered {
    let shape = Shape::take(l)?;
    if let Some(direction) = l.modifiers.take_any(&["load", "store"]) {
        return transfer(l, shape, if direction == "load" { Direction::Read } else { Direction::Write });
    }
    let orders = [(); 2].map(|()| l.modifiers.take_any(&["row", "col"]));
    l.modifiers.0.retain(|name| !["mma", "popc"].contains(name));
    let (saturates, differs) = (l.modifiers.take("satfinite"), l.modifiers.take_any(&["xor", "and"]) == Some("xor"));
    let rounding = l.modifiers.rounding("");
    let half = Ty::float(Format::F16);
    let [d, a, b, c] = match std::iter::from_fn(|| l.modifiers.ty().ok()).collect::<Vec<_>>()[..] {
        [d, c] => [d, half, half, c],
        [d, a, b, c] => [d, a, b, c],
        _ => return unsupported("it lacks its types"),
    };
    // Tensor cores cut their 32-bit sums instead of rounding them.
    let rounding = rounding.unwrap_or(if d == Ty::F32 { Rounding::TowardZero } else { Rounding::NearestEven });
    let is_stacked = (shape.m, shape.n, shape.k, a) == (8, 8, 4, half);
    let mut fragment = |index: usize, role: Role, ty: Ty| {
        if !is_stacked {
            return Fragment::new(l, index, role, shape, ty);
        }
        let (columns, spread) = match (role, orders) {
            (Role::A, [Some("col"), _]) | (Role::B, [_, Some("row")]) => (shape.k, Spread::ByColumn),
            (Role::A | Role::B, _) => (shape.k, Spread::ByRow),
            (Role::Accumulator, _) => (shape.n, if ty == half { Spread::ByRow } else { Spread::Interleaved }),
        };
        Fragment::with_layout(l, index, ty, (4 * TILE_ROWS, columns), Layout::QuadPairs(spread))
    };
    let result = fragment(0, Role::Accumulator, d)?;
    let inputs = [fragment(1, Role::A, a)?, fragment(2, Role::B, b)?, fragment(3, Role::Accumulator, c)?];
    Ok(whole_warp(l, move |context| {
        let [a, b, c] = inputs.each_ref().map(|input| input.numbers(&context.registers));
        result.write(&mut context.registers, |row, column| {
            let first_of_product = row - row % shape.m;
            let pairs = a[row * shape.k..][..shape.k].iter().zip(&b[(first_of_product + column) * shape.k..]);
            let sum = pairs.fold(c[row * shape.n + column], |sum, (&a, &b)| match d {
                Ty::F64 => Format::F64.multiply_add(a, b, sum, rounding),
                _ if differs => sum + (a - b).abs(),
                _ => sum + a * b,
            });
            match d.format() {
                Some(format) if saturates => {
                    format.keep_finite(format.encode(if sum.is_nan() { 0.0 } else { sum }, rounding))
                }
                Some(format) => format.encode(sum, rounding),
                None if saturates => d.saturate(sum as i128) as u64,
                None => sum as i64 as u64,
            }
        });
        Ok(())
    }))
}

/// `wmma.load` and `wmma.store`.
fn transfer(l: &mut Lowering, shape: Shape, direction: Direction) -> Lowered {
    let role = match l.modifiers.require(&["a", "b", "c", "d"])? {
        "a" => Role::A,
        "b" => Role::B,
        _ => Role::Accumulator,
    };
    let rows_are_adjacent = (l.modifiers.require(&["row", "col"])? == "row") != (role == Role::B);
    let (space, ty, is_load) = (l.modifiers.space(), l.modifiers.ty()?, direction == Direction::Read);
    let (fragment, pointer) =
        (Fragment::new(l, usize::from(!is_load), role, shape, ty)?, l.pointer_at(is_load.into(), space)?);
    let (lines, length) =
        if rows_are_adjacent { (fragment.rows, fragment.columns) } else { (fragment.columns, fragment.rows) };
    let stride = l.value(l.operands.get(2).unwrap_or(&Operand::Integer(length as i64)), Ty::U32)?;
    let (bits, line_size) = (ty.bits as usize, (length * ty.bits as usize).div_ceil(8));
    if !is_load && bits < 8 {
        return unsupported("it stores only whole bytes");
    }
    Ok(whole_warp(l, move |context| {
        let (start, stride) = (pointer.of_lane(context, 0), context.registers.get(stride, 0) as i64 * bits as i64 / 8);
        let addresses = (0..lines as i64).map(|line| start.plus(line * stride));
        addresses
            .clone()
            .try_for_each(|address| context.memory.check(address, line_size, bits.div_ceil(8), direction))?;
        let bit_of = |row, column| if rows_are_adjacent { row * length + column } else { column * length + row } * bits;
        // The spare bytes let the last element be read as a whole word.
        let mut bytes = vec![0; lines * line_size + 8];
        if is_load {
            addresses.zip(bytes.chunks_mut(line_size)).try_for_each(|(at, line)| context.memory.read(0, at, line))?;
            fragment.write(&mut context.registers, |row, column| {
                let bit = bit_of(row, column);
                bytes[bit / 8..].first_chunk().map_or(0, |&word| u64::from_le_bytes(word) >> (bit % 8))
            });
            return Ok(());
        }
        for (index, element) in fragment.read(&context.registers).into_iter().enumerate() {
            let at = bit_of(index / fragment.columns, index % fragment.columns) / 8;
            bytes[at..at + bits / 8].copy_from_slice(&element.to_le_bytes()[..bits / 8]);
        }
        addresses.zip(bytes.chunks(line_size)).try_for_each(|(at, line)| context.memory.write(0, at, line))
    }))
}

/// `ldmatrix`, `stmatrix` and `movmatrix`, on tiles of 8 by 8 halves. Each lane gives the address of one row.
pub fn move_tiles(l: &mut Lowering) -> Lowered {
    l.modifiers.require(&["m8n8"])?;
    l.modifiers.require(&["b16"])?;
    let count =
        l.modifiers.take_with(|name| ["x1", "x2", "x4"].iter().position(|&x| x == name)).map_or(1, |log| 1 << log);
    let (is_transposed, space) = (l.modifiers.take("trans"), l.modifiers.space());
    let shape = Shape { m: TILE_ROWS * count, n: TILE_ROWS, k: TILE_ROWS };
    let ty = Ty { bits: 16, ..Ty::U32 };
    let index_of = move |row: usize, column: usize| match is_transposed {
        true => (row - row % TILE_ROWS + column) * TILE_ROWS + row % TILE_ROWS,
        false => row * TILE_ROWS + column,
    };
    let is_store = l.opcode == "stmatrix";
    let fragment = Fragment::new(l, is_store.into(), Role::A, shape, ty)?;
    if l.opcode == "movmatrix" {
        let source = Fragment::new(l, 1, Role::A, shape, ty)?;
        return Ok(whole_warp(l, move |context| {
            let matrix = source.read(&context.registers);
            fragment.write(&mut context.registers, |row, column| matrix[index_of(row, column)]);
            Ok(())
        }));
    }
    let (pointer, givers) = (l.pointer_at((!is_store).into(), space)?, ALL_LANES >> (WARP_SIZE - shape.m));
    Ok(whole_warp(l, move |context| {
        pointer.check(context, givers, 2 * TILE_ROWS, if is_store { Direction::Write } else { Direction::Read })?;
        let mut rows = [[0u16; TILE_ROWS]; WARP_SIZE];
        if is_store {
            for (index, element) in fragment.read(&context.registers).into_iter().enumerate() {
                rows.as_flattened_mut()[index_of(index / TILE_ROWS, index % TILE_ROWS)] = element as u16;
            }
        }
        for (lane, row) in rows[..shape.m].iter_mut().enumerate() {
            let (address, bytes) = (pointer.of_lane(context, lane), bytemuck::cast_slice_mut(row));
            if is_store {
                context.memory.write(lane, address, bytes)
            } else {
                context.memory.read(lane, address, bytes)
            }?;
        }
        if !is_store {
            fragment.write(&mut context.registers, |row, column| rows.as_flattened()[index_of(row, column)].into());
        }
        Ok(())
    }))
}
