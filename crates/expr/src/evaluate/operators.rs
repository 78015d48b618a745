//! The operators that change nothing.

use super::SyntaxEvaluator;
use crate::ast::{Cast, Unary};
use crate::lookup::points_to_derived;
use crate::number::WideNumber;
use crate::types::{self, Scalar, pointee_of};
use crate::{Error, Result, Value};
use debuginfo::TypeKind;
use target::{Operator, Space};

impl SyntaxEvaluator<'_> {
    pub(super) fn unary(self, operator: Unary, operand: &Value) -> Result<Value> {
        let context = self.context;
        let operand = operand.referent(context)?;
        let symbol = match operator {
            Unary::Plus => Some("+"),
            Unary::Negate => Some("-"),
            Unary::Complement => Some("~"),
            Unary::Not => Some("!"),
            Unary::Dereference => Some("*"),
            _ => None,
        };
        // A printer knows how to dereference or test its type without a call.
        let is_answered = || {
            matches!(operator, Unary::Not | Unary::Dereference)
                && operand.has_built_in_printer(context)
        };
        if let Some(symbol) = symbol.filter(|_| !is_answered())
            && let Some(result) = self.overloaded(symbol, std::slice::from_ref(&operand))?
        {
            return Ok(result);
        }
        match operator {
            Unary::Not => Ok(Value::boolean(!self.truth(&operand)?)),
            Unary::AddressOf => Ok(Value::pointer_to(operand.ty(), operand.require_address()?)),
            Unary::Dereference => self.dereference(&operand),
            _ => {
                let (scalar, number) = operand.promoted(context)?;
                let result = match operator {
                    Unary::Negate => number.negated(),
                    Unary::Complement => number.apply(Operator::BitXor, WideNumber::Signed(-1))?,
                    _ => number,
                };
                Ok(Value::of_scalar(scalar, result))
            }
        }
    }

    fn dereference(self, operand: &Value) -> Result<Value> {
        let context = self.context;
        match operand.ty().plain() {
            TypeKind::Array { element, .. } => Ok(operand.part(element, 0)),
            TypeKind::Function { .. } => Ok(operand.clone()),
            _ if Scalar::of(operand.ty()).is_some_and(Scalar::is_integer) => {
                Ok(Value::at(Scalar::LONG.ty(), operand.to_address(context)?))
            }
            _ => match operand.presentation(context)? {
                Some(wrapper) if let Some(contained) = wrapper.contained() => contained,
                Some(smart) if let Some(pointer) = smart.pointer() => pointer.pointee(0, context),
                Some(wrapper) if let Some(inner) = wrapper.operand() => inner?.pointee(0, context),
                _ => operand.pointee(0, context),
            },
        }
    }

    pub(super) fn binary(self, operator: Operator, left: &Value, right: &Value) -> Result<Value> {
        let context = self.context;
        if let Some(result) = self.binary_of_objects(operator, left, right)? {
            return Ok(result);
        }
        let left = left.decayed(context)?;
        let right = right.decayed(context)?;
        match (operator, pointee_of(left.ty()), pointee_of(right.ty())) {
            (_, None, None) => {}
            (Operator::Add, Some(_), None) => return self.advance(&left, self.subscript(&right)?),
            (Operator::Add, None, Some(_)) => return self.advance(&right, self.subscript(&left)?),
            (Operator::Subtract, Some(_), None) => {
                return self.advance(&left, self.subscript(&right)?.wrapping_neg());
            }
            (Operator::Subtract, Some(a), Some(b)) => {
                let size = types::size_of(a)?;
                if size != types::size_of(b)? {
                    return Err(Error::invalid(
                        "The pointers on the two sides of `-' point to types of different sizes.",
                    ));
                }
                let (left, right) = self.comparable(&left, &right)?;
                let distance =
                    i128::from(left.wrapping_sub(right) as i64) / i128::from(size.max(1));
                return Ok(Value::of_scalar(Scalar::LONG, WideNumber::Signed(distance)));
            }
            (_, Some(_), Some(_)) if types::is_comparison(operator) => {
                let (left, right) =
                    self.comparable(&self.upcast(&left, &right)?, &self.upcast(&right, &left)?)?;
                return Ok(Value::boolean(
                    operator.apply(target::Number::Unsigned, left, right) == Some(1),
                ));
            }
            _ if types::is_comparison(operator) => {}
            _ => return Err(Error::not_a_number()),
        }
        let ((left_type, left), (right_type, right)) =
            (left.promoted(context)?, right.promoted(context)?);
        let scalar = left_type.for_operator(operator, right_type);
        let right = match operator {
            _ if self.is_dry
                && !right.is_true()
                && matches!(operator, Operator::Divide | Operator::Remainder) =>
            {
                WideNumber::Signed(1)
            }
            _ if types::is_shift(operator) => right,
            _ => right.converted(scalar),
        };
        let result = left.converted(scalar).apply(operator, right)?;
        Ok(Value::of_scalar(
            if types::is_comparison(operator) {
                Scalar::Bool
            } else {
                scalar
            },
            result,
        ))
    }

    /// `pointer` with the type of `other`, if that points to a base of its class.
    pub(super) fn upcast(self, pointer: &Value, other: &Value) -> Result<Value> {
        let is_derived = points_to_derived(pointer.ty(), other.ty());
        if is_derived {
            self.cast(pointer, other.ty(), Cast::Convert)
        } else {
            Ok(pointer.clone())
        }
    }

    /// The addresses in two pointers, as offsets in one space.
    fn comparable(self, left: &Value, right: &Value) -> Result<(u64, u64)> {
        let left = left.to_address(self.context)?;
        let right = right.to_address(self.context)?;
        if left.space == right.space {
            return Ok((left.offset, right.offset));
        }
        Ok((self.flat(left)?, self.flat(right)?))
    }

    fn advance(self, pointer: &Value, count: i64) -> Result<Value> {
        let size = pointee_of(pointer.ty()).map_or(Ok(1), types::size_of)?;
        let distance = count.wrapping_mul(size as i64);
        if let Some(moved) = pointer.synthetic_plus(distance) {
            return Ok(moved);
        }
        let address = pointer.to_address(self.context)?.plus(distance);
        Ok(Self::pointer(
            pointer.ty(),
            address.offset,
            pointer.pointer_space(),
        ))
    }

    pub(super) fn pointer(ty: &debuginfo::Type, offset: u64, pointer_space: Space) -> Value {
        Value::of_number(
            ty.clone(),
            Scalar::Pointer,
            WideNumber::Unsigned(offset.into()),
            pointer_space,
        )
    }

    pub(super) fn subscript(self, index: &Value) -> Result<i64> {
        match index.number(self.context)? {
            (scalar, number) if scalar.is_integer() => Ok(number.to_u64() as i64),
            _ => Err(Error::invalid("An index or a count must be an integer.")),
        }
    }
}
