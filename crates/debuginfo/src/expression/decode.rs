//! From the bytes of an expression to a [`Location`].

use super::{Computation, Machine, OPTIMIZED_OUT, StackOp, simplified};
use crate::{CallParameter, ImplicitPointer, Location, ParameterId};
use gimli::{EndianSlice, LittleEndian, Reader as _, UnitOffset, ValueType};
use target::Register;

type ExpressionBytes<'a> = EndianSlice<'a, LittleEndian>;

/// Gives the location and the size of the variable at an offset of `.debug_info`.
type FindPointee<'a> = dyn Fn(usize) -> Option<(Location, u64)> + 'a;

/// The entries of its unit that an expression may refer to.
pub trait UnitEntries {
    /// `None` for a type that is wider than a word.
    fn base_type(&self, offset: UnitOffset) -> Option<ValueType>;

    fn parameter(&self, offset: UnitOffset) -> Option<ParameterId>;
}

/// What an expression takes from the debug information around it.
#[derive(Clone, Copy, Default)]
pub struct ExpressionContext<'a> {
    pub frame_base: Option<&'a Location>,
    /// Reads an entry of `.debug_addr`.
    pub indexed_address: Option<&'a dyn Fn(u64) -> Option<u64>>,
    pub entries: Option<&'a dyn UnitEntries>,
    pub pointee: Option<&'a FindPointee<'a>>,
    /// The expression gives a value even without `DW_OP_stack_value`.
    pub is_value: bool,
}

/// Decodes a location expression. One that cannot be carried out gives `<optimized out>`.
pub fn decode(code: &[u8], machine: &dyn Machine, context: ExpressionContext) -> Location {
    let mut decoder = ExpressionDecoder {
        input: ExpressionBytes::new(code, LittleEndian),
        size: code.len(),
        machine,
        context,
    };
    decoder.pieces().unwrap_or(OPTIMIZED_OUT)
}

struct ExpressionDecoder<'a> {
    input: ExpressionBytes<'a>,
    size: usize,
    machine: &'a dyn Machine,
    context: ExpressionContext<'a>,
}

/// The expression up to the next `DW_OP_piece`.
#[derive(Default)]
struct PendingPiece {
    ops: Vec<StackOp>,
    /// The offset in the expression of each of `ops`.
    offsets: Vec<usize>,
    /// Set by an operation that is a whole location.
    whole: Option<Location>,
    is_value: bool,
    is_unavailable: bool,
}

impl ExpressionDecoder<'_> {
    fn position(&self) -> usize {
        self.size - self.input.len()
    }

    fn pieces(&mut self) -> gimli::Result<Location> {
        let mut pieces = Vec::new();
        let mut piece = PendingPiece::default();
        while !self.input.is_empty() {
            let start = self.position();
            match gimli::DwOp(self.input.read_u8()?) {
                gimli::DW_OP_piece => pieces.push((
                    self.finish(std::mem::take(&mut piece)),
                    self.input.read_uleb128()?,
                )),
                gimli::DW_OP_bit_piece => {
                    let bits = self.input.read_uleb128()?;
                    let shift = self.input.read_uleb128()?;
                    if bits % 8 != 0 {
                        return Ok(OPTIMIZED_OUT);
                    }
                    piece.is_unavailable |= shift != 0;
                    pieces.push((self.finish(std::mem::take(&mut piece)), bits / 8));
                }
                opcode => {
                    self.operation(opcode, &mut piece)?;
                    piece.offsets.resize(piece.ops.len(), start);
                }
            }
        }
        Ok(if pieces.is_empty() {
            self.finish(piece)
        } else {
            Location::Pieces(pieces)
        })
    }

    fn finish(&self, mut piece: PendingPiece) -> Location {
        if piece.is_unavailable || piece.whole.is_some() && !piece.ops.is_empty() {
            return OPTIMIZED_OUT;
        }
        for op in &mut piece.ops {
            if let StackOp::Jump { to, .. } = op {
                *to = piece.offsets.partition_point(|offset| offset < to);
            }
        }
        let is_value = piece.is_value || self.context.is_value;
        piece
            .whole
            .unwrap_or_else(|| simplified(piece.ops, self.machine.space(), is_value))
    }

    fn indexed(&mut self) -> gimli::Result<u64> {
        let index = self.input.read_uleb128()?;
        self.context
            .indexed_address
            .and_then(|read| read(index))
            .ok_or(gimli::Error::UnsupportedOffset)
    }

    fn block(&mut self) -> gimli::Result<Vec<u8>> {
        let size = self.input.read_uleb128()?;
        Ok(self.input.split(size as usize)?.to_vec())
    }

    fn implicit_pointer(&mut self) -> gimli::Result<Location> {
        let entry = self.input.read_u32()? as usize;
        let offset = self.input.read_sleb128()?;
        let pointee = self.context.pointee.and_then(|find| find(entry));
        Ok(pointee.map_or(OPTIMIZED_OUT, |(target, size)| {
            Location::ImplicitPointer(Box::new(ImplicitPointer {
                target,
                size,
                offset,
            }))
        }))
    }

    fn operation(&mut self, opcode: gimli::DwOp, piece: &mut PendingPiece) -> gimli::Result<()> {
        use gimli::constants::*;
        let number_in = |first: DwOp| {
            opcode
                .0
                .checked_sub(first.0)
                .filter(|&number| number < 32)
                .map(u64::from)
        };
        match opcode {
            DW_OP_nop => {}
            DW_OP_stack_value => piece.is_value = true,
            DW_OP_regx => piece.whole = Some(self.machine.register(self.input.read_uleb128()?)),
            _ if let Some(number) = number_in(DW_OP_reg0) => {
                piece.whole = Some(self.machine.register(number))
            }
            DW_OP_implicit_pointer | DW_OP_GNU_implicit_pointer => {
                piece.whole = Some(self.implicit_pointer()?)
            }
            DW_OP_implicit_value => piece.whole = Some(Location::Constant(self.block()?)),
            _ if let Some(number) = number_in(DW_OP_lit0) => {
                piece.ops.push(StackOp::Constant(number))
            }
            _ if opcode == DW_OP_bregx || number_in(DW_OP_breg0).is_some() => {
                let number =
                    number_in(DW_OP_breg0).map_or_else(|| self.input.read_uleb128(), Ok)?;
                piece.ops.extend([
                    StackOp::Value(self.machine.register(number)),
                    StackOp::Add(self.input.read_sleb128()?),
                ]);
            }
            DW_OP_fbreg => {
                let base = match self.context.frame_base.cloned().unwrap_or(OPTIMIZED_OUT) {
                    register @ Location::Register(_) => StackOp::Value(register),
                    Location::Computed(base) => StackOp::Computed(Computation {
                        is_value: true,
                        ..base
                    }),
                    memory => StackOp::Address(memory),
                };
                piece
                    .ops
                    .extend([base, StackOp::Add(self.input.read_sleb128()?)]);
            }
            _ => match self.stack_operation(opcode)? {
                Some(op) => piece.ops.push(op),
                None => piece.is_unavailable = true,
            },
        }
        Ok(())
    }

    /// `None` for an operation that can be passed over but not carried out.
    fn stack_operation(&mut self, opcode: gimli::DwOp) -> gimli::Result<Option<StackOp>> {
        use gimli::constants::*;
        let input = &mut self.input;
        Ok(Some(match opcode {
            DW_OP_addr => StackOp::Address(self.machine.address(input.read_u64()?)),
            DW_OP_addrx | DW_OP_GNU_addr_index => {
                StackOp::Address(self.machine.address(self.indexed()?))
            }
            DW_OP_constx | DW_OP_GNU_const_index => {
                StackOp::Constant(self.machine.thread_local_offset(self.indexed()?))
            }
            DW_OP_const1u => StackOp::Constant(input.read_u8()?.into()),
            DW_OP_const2u => StackOp::Constant(input.read_u16()?.into()),
            DW_OP_const4u => StackOp::Constant(input.read_u32()?.into()),
            DW_OP_const8u | DW_OP_const8s => StackOp::Constant(input.read_u64()?),
            DW_OP_const1s => StackOp::Constant(input.read_i8()? as u64),
            DW_OP_const2s => StackOp::Constant(input.read_i16()? as u64),
            DW_OP_const4s => StackOp::Constant(input.read_i32()? as u64),
            DW_OP_constu => StackOp::Constant(input.read_uleb128()?),
            DW_OP_consts => StackOp::Constant(input.read_sleb128()? as u64),
            DW_OP_plus_uconst => StackOp::Add(input.read_uleb128()? as i64),
            DW_OP_deref => StackOp::Load {
                size: 8,
                ty: ValueType::Generic,
            },
            DW_OP_deref_size => StackOp::Load {
                size: input.read_u8()?.min(8),
                ty: ValueType::Generic,
            },
            DW_OP_dup => StackOp::Pick(0),
            DW_OP_over => StackOp::Pick(1),
            DW_OP_pick => StackOp::Pick(input.read_u8()?),
            DW_OP_call_frame_cfa => self
                .machine
                .frame_address()
                .map_or(StackOp::FrameAddress, StackOp::Address),
            DW_OP_form_tls_address | DW_OP_GNU_push_tls_address => StackOp::ThreadLocal {
                bias: self.machine.bias(),
            },
            DW_OP_skip | DW_OP_bra => {
                let distance = input.read_i16()?;
                StackOp::Jump {
                    to: self.position().saturating_add_signed(distance.into()),
                    is_conditional: opcode == DW_OP_bra,
                }
            }
            DW_OP_xderef => return Ok(None),
            _ if (DW_OP_drop..=DW_OP_ne).contains(&opcode) => StackOp::Stack(opcode),
            _ => return self.referring_operation(opcode),
        }))
    }

    /// Reads a reference to a base type. Offset 0 means an operand that has no type.
    fn base_type(&mut self) -> gimli::Result<Option<ValueType>> {
        Ok(match self.input.read_uleb128()? as usize {
            0 => Some(ValueType::Generic),
            offset => (self.context.entries).and_then(|it| it.base_type(UnitOffset(offset))),
        })
    }

    /// As [`Self::stack_operation`], for one that refers to other entries or to the caller.
    fn referring_operation(&mut self, opcode: gimli::DwOp) -> gimli::Result<Option<StackOp>> {
        use gimli::constants::*;
        Ok(match opcode {
            DW_OP_entry_value | DW_OP_GNU_entry_value => {
                let code = self.block()?;
                self.entry_value(&code)?
            }
            DW_OP_GNU_parameter_ref => {
                let offset = UnitOffset(self.input.read_u32()? as usize);
                let parameter = self.context.entries.and_then(|it| it.parameter(offset));
                let parameter = parameter.map(CallParameter::Removed);
                parameter.map(|parameter| StackOp::EntryValue(parameter, ValueType::Generic))
            }
            DW_OP_const_type | DW_OP_GNU_const_type => {
                let ty = self.base_type()?;
                let size = self.input.read_u8()?;
                let constant = Location::Constant(self.input.split(size.into())?.to_vec());
                ty.map(|ty| StackOp::Typed(constant, ty))
            }
            DW_OP_regval_type | DW_OP_GNU_regval_type => {
                let register = self.machine.register(self.input.read_uleb128()?);
                self.base_type()?.map(|ty| StackOp::Typed(register, ty))
            }
            DW_OP_deref_type | DW_OP_GNU_deref_type => {
                let size = self.input.read_u8()?.min(8);
                self.base_type()?.map(|ty| StackOp::Load { size, ty })
            }
            DW_OP_convert | DW_OP_GNU_convert => self.base_type()?.map(StackOp::Convert),
            DW_OP_reinterpret | DW_OP_GNU_reinterpret => {
                self.base_type()?.map(StackOp::Reinterpret)
            }
            DW_OP_GNU_variable_value => self.input.skip(4).map(|()| None)?,
            DW_OP_GNU_uninit => None,
            _ => return Err(gimli::Error::InvalidExpression(opcode)),
        })
    }

    /// `code` is the operand of `DW_OP_entry_value`. Only a register's value can be recovered.
    fn entry_value(&self, code: &[u8]) -> gimli::Result<Option<StackOp>> {
        let mut inner = ExpressionDecoder {
            input: ExpressionBytes::new(code, LittleEndian),
            size: code.len(),
            machine: self.machine,
            context: self.context,
        };
        let opcode = gimli::DwOp(inner.input.read_u8()?);
        if matches!(
            opcode,
            gimli::DW_OP_entry_value | gimli::DW_OP_GNU_entry_value
        ) {
            return Ok(None);
        }
        let mut piece = PendingPiece::default();
        inner.operation(opcode, &mut piece)?;
        let (register, ty) = match (&piece.whole, &piece.ops[..]) {
            (Some(register), []) => (register, ValueType::Generic),
            (None, [StackOp::Typed(register, ty)]) => (register, *ty),
            _ => return Ok(None),
        };
        Ok(match register {
            Location::Register(Register::Host(number)) if inner.input.is_empty() => {
                Some(StackOp::EntryValue(CallParameter::Register(*number), ty))
            }
            _ => None,
        })
    }
}
