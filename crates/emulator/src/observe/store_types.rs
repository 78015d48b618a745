//! Which bytes of global memory a launch has left floating-point numbers in.
//!
//! Compilers store floats as plain bits, so a store's type is that of the instructions which may
//! have computed its value. That search is lost where a value has been copied through memory, as
//! `-G` code does with structs. Such a value is a float if its very bits have lately been computed
//! as one.

use super::{MemoryRequests, with_access_log};
use crate::execute::{Flow, WarpContext};
use crate::instructions::{AccessOperation, Effect, EffectClass};
use crate::memory::AccessKind;
use crate::program::{FunctionId, LoweredOp, Program};
use crate::vector::Row;
use ptx::decode::{
    DataType, LaneFunction, OperandSpace, Operation, TransferDirection, WarpFunction,
};
use ptx::{Operand, Parameter, RegisterIndex, VariableIndex};
use rustc_hash::{FxHashMap, FxHashSet};
use std::slice;
use target::{Address, LaneMask, Space, lanes_of};

const PAGE_SIZE: usize = 4096;
/// Up to twice this many are remembered, so a random word passes for one once in 2^16 times.
const RECENT_FLOATS: usize = 1 << 15;

/// The type of the floats that start at each address, by the last store there.
#[derive(Default)]
pub struct StoreTypes {
    pages: FxHashMap<u64, Box<[Option<DataType>; PAGE_SIZE]>>,
    /// The type of each of an instruction's values.
    instructions: FxHashMap<(FunctionId, u32), Vec<Option<DataType>>>,
    /// The bits of normal floats and doubles that have been computed, latest and earlier.
    recent: [FxHashSet<u64>; 2],
}

impl StoreTypes {
    /// The type of the floating-point number that starts at `address`, if one is known to.
    pub fn float_at(&self, address: u64) -> Option<DataType> {
        self.pages.get(&(address / PAGE_SIZE as u64))?[address as usize % PAGE_SIZE]
    }

    /// Runs an instruction, and notes what it stores.
    pub(super) fn run(
        &mut self,
        context: &mut WarpContext,
        op: &LoweredOp,
        effect: &Effect,
        pc: u32,
        lanes: LaneMask,
    ) -> Flow {
        let mut stores = Vec::new();
        let flow = match &effect.class {
            EffectClass::Access(access) if access.operation != AccessOperation::Load => {
                let mut requests = MemoryRequests::default();
                requests.fill(context, effect, &access.transfer, lanes);
                while let Some(request) = requests.advance() {
                    let store = |lane| (request.address(lane as usize), request.size);
                    stores.extend(lanes_of(request.lanes).map(store));
                }
                (op.action)(context, lanes)
            }
            EffectClass::Service(..) => {
                let (flow, accesses) = with_access_log(context, op, lanes);
                let writes = accesses.iter().filter(|it| it.kind != AccessKind::Read);
                stores.extend(writes.map(|it| (it.address, it.size)));
                flow
            }
            _ => (op.action)(context, lanes),
        };
        let operation = context.launch.program().operation(context.function, pc);
        if let Some(ty) = operation.and_then(computed_type) {
            self.remember(ty, context, effect, lanes);
        }
        if stores.is_empty() {
            return flow;
        }
        let find = || stored_types(context.launch.program(), context.function, pc);
        let types = self.instructions.entry((context.function, pc));
        let types = types.or_insert_with(find).clone();
        for (start, size) in stores.iter().filter(|it| it.0.space == Space::Global) {
            let value_size = (*size as usize).div_ceil(types.len());
            for offset in 0..*size as usize {
                let address = start.offset.wrapping_add(offset as u64);
                let starts_here = |ty: &DataType| {
                    let width = ty.bits() as usize / 8;
                    width <= value_size && offset.is_multiple_of(width)
                };
                *self.entry(address) = types[offset / value_size].filter(starts_here);
            }
            if types.contains(&None) {
                self.recognize(context, start.offset, *size);
            }
        }
        flow
    }

    fn entry(&mut self, address: u64) -> &mut Option<DataType> {
        let page = self.pages.entry(address / PAGE_SIZE as u64);
        &mut page.or_insert_with(|| Box::new([None; PAGE_SIZE]))[address as usize % PAGE_SIZE]
    }

    /// Keeps the results of an instruction that has just run. Small integers are not normal floats.
    fn remember(&mut self, ty: DataType, context: &WarpContext, effect: &Effect, lanes: LaneMask) {
        let rows = Vec::from_iter(effect.targets.iter().map(|it| it.get(&context.registers)));
        for lane in lanes_of(lanes) {
            let word = |row: &Row| u64::from(row.0[lane as usize]);
            match (ty, &rows[..]) {
                (DataType::F64, [low, high]) if f64::from_bits(word(high) << 32).is_normal() => {
                    self.recent[0].insert(word(high) << 32 | word(low));
                }
                (DataType::F32, _) => {
                    let is_normal = |bits: &u64| f32::from_bits(*bits as u32).is_normal();
                    self.recent[0].extend(rows.iter().map(word).filter(is_normal));
                }
                _ => {}
            }
        }
        if self.recent[0].len() > RECENT_FLOATS {
            self.recent[1] = std::mem::take(&mut self.recent[0]);
        }
    }

    /// Looks for recent results among the aligned words that a store has touched.
    fn recognize(&mut self, context: &WarpContext, start: u64, size: u32) {
        for (ty, width) in [(DataType::F32, 4), (DataType::F64, 8)] {
            let words = start / width * width..start.saturating_add(size.into());
            for address in words.step_by(width as usize) {
                let mut bytes = [0; 8];
                let word = &mut bytes[..width as usize];
                let read = context
                    .memory
                    .peek(Address::new(Space::Global, address), word);
                let bits = u64::from_le_bytes(bytes);
                if read.is_ok()
                    && (bits >> 32 != 0) == (ty == DataType::F64)
                    && self.recent.iter().any(|it| it.contains(&bits))
                {
                    *self.entry(address) = Some(ty);
                }
            }
        }
    }
}

/// The type of an instruction's result, if it is one that may round.
fn computed_type(operation: &Operation) -> Option<DataType> {
    match operation {
        Operation::Compute(it) => match &it.function {
            LaneFunction::Float(arithmetic) => Some(arithmetic.ty),
            LaneFunction::Convert(conversion) => Some(conversion.to),
            _ => None,
        },
        Operation::MatrixMultiply(product) => Some(product.result.ty),
        Operation::TextureFetch(fetch) => Some(fetch.ty),
        _ => None,
    }
}

/// One for each value that the instruction stores, or one for them all.
fn stored_types(program: &Program, function: FunctionId, pc: u32) -> Vec<Option<DataType>> {
    let of_values = |ty: DataType, values: &[Operand]| match ty.is_float() {
        true => vec![Some(ty.element())],
        false => Vec::from_iter(values.iter().map(|it| Search::run(program, function, it))),
    };
    match program.operation(function, pc) {
        Some(Operation::Store(store)) => of_values(store.ty, &store.values),
        Some(Operation::SurfaceTransfer(store)) => of_values(store.ty, &store.values),
        Some(Operation::Atomic(update)) => of_values(update.reduction.ty, &update.values),
        Some(Operation::MatrixTransfer(store)) if store.fragment.ty.is_float() => {
            vec![Some(store.fragment.ty.element())]
        }
        _ => vec![None],
    }
}

/// Something that holds a value on its way to a store.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Holder {
    Register(RegisterIndex),
    /// A `.param` variable for the result of a call.
    Result(VariableIndex),
}

/// A search backwards from a value, through copies, for the instructions that compute it. Its
/// steps give `None` once the type cannot be known.
struct Search<'a> {
    program: &'a Program,
    pending: Vec<(FunctionId, Holder)>,
    seen: FxHashSet<(FunctionId, Holder)>,
    found: Option<DataType>,
}

impl<'a> Search<'a> {
    fn run(program: &'a Program, function: FunctionId, value: &Operand) -> Option<DataType> {
        let mut search = Self {
            program,
            pending: Vec::new(),
            seen: FxHashSet::default(),
            found: None,
        };
        search.follow(function, slice::from_ref(value))?;
        while let Some((function, holder)) = search.pending.pop() {
            match holder {
                Holder::Register(register) => search.visit_register(function, register)?,
                Holder::Result(variable) => search.visit_result(function, variable)?,
            }
        }
        search.found
    }

    fn add(&mut self, function: FunctionId, holder: Holder) {
        if self.seen.insert((function, holder)) {
            self.pending.push((function, holder));
        }
    }

    fn follow(&mut self, function: FunctionId, values: &[Operand]) -> Option<()> {
        for element in values.iter().flat_map(Operand::elements) {
            match *element {
                Operand::Register(register) => self.add(function, Holder::Register(register)),
                Operand::Integer(_) | Operand::F32(_) | Operand::F64(_) => {}
                _ => return None,
            }
        }
        Some(())
    }

    fn meet(&mut self, ty: DataType) -> Option<()> {
        (ty.is_float() && *self.found.get_or_insert(ty.element()) == ty.element()).then_some(())
    }

    fn visit_register(&mut self, function: FunctionId, register: RegisterIndex) -> Option<()> {
        let instructions = self.program.syntax(function).decoded();
        let writers = instructions.iter().enumerate();
        for (at, writer) in writers.filter(|(_, it)| it.writes(register)) {
            match &writer.operation {
                other if let Some(ty) = computed_type(other) => self.meet(ty)?,
                Operation::Compute(it) => match &it.function {
                    LaneFunction::Move(_, ty) | LaneFunction::Select(ty) if ty.is_float() => {
                        self.meet(*ty)?
                    }
                    LaneFunction::Move(..) => self.follow(function, &it.sources)?,
                    LaneFunction::Select(_) => self.follow(function, it.sources.get(..2)?)?,
                    _ => return None,
                },
                Operation::Collective(it) => match &it.function {
                    WarpFunction::Shuffle { value, .. } => {
                        self.follow(function, slice::from_ref(value))?
                    }
                    _ => return None,
                },
                Operation::TileTransfer(_) => self.visit_shared(function, at)?,
                Operation::Load(load) => match (load.address.space, &load.address.base) {
                    _ if load.ty.is_float() => self.meet(load.ty)?,
                    (OperandSpace::Shared, _) => self.visit_shared(function, at)?,
                    (OperandSpace::Param, &Operand::Variable(variable, _)) => {
                        self.add(function, Holder::Result(variable))
                    }
                    _ => return None,
                },
                _ => return None,
            }
        }
        Some(())
    }

    /// Threads pass values through shared memory with stores, a barrier and loads.
    fn visit_shared(&mut self, function: FunctionId, load: usize) -> Option<()> {
        let mut has_store = false;
        for earlier in self.program.syntax(function).decoded()[..load].iter().rev() {
            let values = match &earlier.operation {
                Operation::Barrier(_) if has_store => break,
                Operation::Store(it) if it.address.space == OperandSpace::Shared => &it.values[..],
                Operation::TileTransfer(it) if it.direction == TransferDirection::Store => {
                    &it.fragment.registers
                }
                _ => continue,
            };
            has_store = true;
            self.follow(function, values)?;
        }
        has_store.then_some(())
    }

    fn visit_result(&mut self, function: FunctionId, variable: VariableIndex) -> Option<()> {
        let is_it = |it: &Operand| matches!(it, Operand::Variable(own, _) if *own == variable);
        let mut is_written = false;
        for instruction in self.program.syntax(function).decoded() {
            match &instruction.operation {
                Operation::Store(store) if is_it(&store.address.base) => {
                    match store.ty.is_float() {
                        true => self.meet(store.ty)?,
                        false => self.follow(function, &store.values)?,
                    }
                }
                Operation::Call(call) if call.results.iter().any(is_it) => {
                    let Operand::Function(callee) = call.callee else {
                        return None;
                    };
                    let callee = self.program.text_of(function).functions[callee as usize];
                    match self.program.syntax(callee).results[..] {
                        [Parameter::Variable(result)] => self.add(callee, Holder::Result(result)),
                        _ => return None,
                    }
                }
                _ => continue,
            }
            is_written = true;
        }
        is_written.then_some(())
    }
}
