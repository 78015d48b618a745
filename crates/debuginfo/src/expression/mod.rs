//! DWARF expressions, for host and device. gimli cannot hold NVIDIA's register numbers, so they are
//! decoded here.

mod decode;
mod run;

use crate::{CallParameter, Location};
use gimli::ValueType;
use std::sync::Arc;
use target::{Missing, Register, Space};

pub use decode::{ExpressionContext, UnitEntries, decode};

pub const OPTIMIZED_OUT: Location = Location::Missing(Missing::OptimizedOut);

/// What the operands of an expression mean at one pc.
pub trait Machine {
    /// Where the register with this DWARF number is.
    fn register(&self, number: u64) -> Location;

    /// The memory that the operand of `DW_OP_addr` names.
    fn address(&self, address: u64) -> Location;

    /// The memory at the canonical frame address, if that is known without a frame.
    fn frame_address(&self) -> Option<Location> {
        None
    }

    /// The space of the addresses that an expression computes.
    fn space(&self) -> Space;

    fn bias(&self) -> u64 {
        0
    }

    /// The offset that an entry of `.debug_addr` gives for a thread-local variable.
    fn thread_local_offset(&self, entry: u64) -> u64 {
        entry
    }
}

/// Host code that is loaded `bias` bytes above its link-time addresses.
pub struct HostMachine {
    pub bias: u64,
    /// The link-time addresses of the initial values of thread-local variables.
    pub thread_local_image: std::ops::Range<u64>,
}

impl Machine for HostMachine {
    fn register(&self, number: u64) -> Location {
        u16::try_from(number).map_or(OPTIMIZED_OUT, |number| {
            Location::Register(Register::Host(number))
        })
    }

    fn address(&self, address: u64) -> Location {
        Location::Memory {
            space: Space::Host,
            base: None,
            offset: address.wrapping_add(self.bias) as i64,
        }
    }

    fn space(&self) -> Space {
        Space::Host
    }

    fn bias(&self) -> u64 {
        self.bias
    }

    /// gcc writes an address there, and clang an offset.
    fn thread_local_offset(&self, entry: u64) -> u64 {
        if self.thread_local_image.contains(&entry) {
            entry - self.thread_local_image.start
        } else {
            entry
        }
    }
}

#[derive(Debug, Clone)]
enum StackOp {
    Constant(u64),
    /// Pushes the value that is stored at a location.
    Value(Location),
    /// The same, as a number of a type.
    Typed(Location, ValueType),
    /// Pushes an argument as the function was entered with it.
    EntryValue(CallParameter, ValueType),
    /// Pushes the address of a location in memory.
    Address(Location),
    Computed(Computation),
    FrameAddress,
    ThreadLocal {
        bias: u64,
    },
    Add(i64),
    Load {
        size: u8,
        ty: ValueType,
    },
    Convert(ValueType),
    Reinterpret(ValueType),
    Pick(u8),
    /// An operation that has no operands and only uses the stack.
    Stack(gimli::DwOp),
    Jump {
        to: usize,
        is_conditional: bool,
    },
}

/// A DWARF expression that fits no simpler [`Location`].
#[derive(Debug, Clone)]
pub struct Computation {
    ops: Arc<[StackOp]>,
    space: Space,
    /// The result is the variable's value, not its address.
    is_value: bool,
}

/// The location of an expression's result, as simple as it can be made.
fn simplified(ops: Vec<StackOp>, space: Space, is_value: bool) -> Location {
    let added = |ops: &[StackOp]| {
        ops.iter().try_fold(0i64, |sum, op| {
            if let StackOp::Add(more) = op {
                Some(sum.wrapping_add(*more))
            } else {
                None
            }
        })
    };
    match (
        ops.split_first().map(|(first, rest)| (first, added(rest))),
        is_value,
    ) {
        (None, _)
        | (
            Some((
                StackOp::Value(Location::Missing(_)) | StackOp::Address(Location::Missing(_)),
                _,
            )),
            _,
        ) => OPTIMIZED_OUT,
        (Some((&StackOp::Constant(value), Some(0))), true) => {
            Location::Constant(value.to_le_bytes().into())
        }
        (Some((StackOp::Value(register), Some(0))), true) if space != Space::Host => {
            register.clone()
        }
        (Some((&StackOp::Value(Location::Register(register)), Some(offset))), false) => {
            Location::Memory {
                space,
                base: Some(register),
                offset,
            }
        }
        (
            Some((
                &StackOp::Address(Location::Memory {
                    space,
                    base,
                    offset,
                }),
                Some(more),
            )),
            false,
        ) => Location::Memory {
            space,
            base,
            offset: offset.wrapping_add(more),
        },
        _ => Location::Computed(Computation {
            ops: ops.into(),
            space,
            is_value,
        }),
    }
}

impl Location {
    /// Decodes an expression of host code that is at its link-time addresses, with no debug
    /// information around it.
    pub fn of_host_expression(code: &[u8]) -> Self {
        decode(
            code,
            &HostMachine {
                bias: 0,
                thread_local_image: 0..0,
            },
            ExpressionContext::default(),
        )
    }

    /// The memory `offset` bytes past where the pointer that is stored at `pointer` points.
    pub(crate) fn pointee(pointer: Self, space: Space, offset: u64) -> Self {
        let ops = vec![StackOp::Value(pointer), StackOp::Add(offset as i64)];
        simplified(ops, space, false)
    }

    /// An argument as the function was entered with it.
    pub(crate) fn entry_value(parameter: CallParameter) -> Self {
        let ops = vec![StackOp::EntryValue(parameter, ValueType::Generic)];
        simplified(ops, Space::Host, true)
    }

    /// The value here, without its low bits.
    pub(crate) fn shifted_right(self, bits: u64) -> Self {
        simplified(
            vec![
                StackOp::Value(self),
                StackOp::Constant(bits),
                StackOp::Stack(gimli::DW_OP_shr),
            ],
            Space::Generic,
            true,
        )
    }
}
