//! `+` and `-` on the iterators of contiguous containers, whose own are seldom in the program.

use crate::number::WideNumber;
use crate::types::{Scalar, pointee_of};
use crate::{Context, Result, Value};
use target::{Bytes, Operator};

/// An iterator that holds nothing but an address.
struct AddressIterator {
    address: i64,
    /// The bytes from an element to the next. It is negative for a reverse iterator.
    step: i64,
}

impl AddressIterator {
    fn of(value: &Value, context: &dyn Context) -> Result<Option<Self>> {
        let shown = value.presentation(context)?.filter(|it| it.is_iterator());
        if let Some(shown) = shown
            && let (Some(pointer), Some(stride)) = (shown.pointer(), shown.stride())
            && let Some(element) = pointee_of(pointer.ty())
            && let Some(size @ 1..) = element.size()
            && let Ok(word) = value.known_bytes(context)?.try_into()
        {
            return Ok(Some(Self {
                address: i64::from_le_bytes(word),
                step: stride.wrapping_mul(size as i64),
            }));
        }
        Ok(None)
    }
}

/// An iterator moved by an integer, or the distance between two. `None` for anything else.
pub fn arithmetic(
    operator: Operator,
    left: &Value,
    right: &Value,
    context: &dyn Context,
) -> Result<Option<Value>> {
    let is_integer = |value: &Value| matches!(Scalar::of(value.ty()), Some(Scalar::Integer { .. }));
    let (moved, other, sign) = match operator {
        Operator::Add if is_integer(left) => (right, left, 1),
        Operator::Add => (left, right, 1),
        Operator::Subtract => (left, right, -1),
        _ => return Ok(None),
    };
    let Some(own) = AddressIterator::of(moved, context)? else {
        return Ok(None);
    };
    if is_integer(other) {
        let distance = other.to_i64(context)?.wrapping_mul(sign);
        let address = own.address.wrapping_add(distance.wrapping_mul(own.step));
        let bytes = Bytes::known(address.to_le_bytes());
        let ty = moved.ty().clone();
        return Ok(Some(Value::from_bytes(ty, bytes, moved.pointer_space())));
    }
    let start = AddressIterator::of(other, context)?
        .filter(|start| operator == Operator::Subtract && start.step == own.step);
    Ok(start.map(|start| {
        let bytes = own.address.wrapping_sub(start.address);
        let distance = WideNumber::Signed(i128::from(bytes) / i128::from(own.step));
        Value::of_scalar(Scalar::LONG, distance)
    }))
}
