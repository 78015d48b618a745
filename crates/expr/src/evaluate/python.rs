//! The operators of a Python frame, which have Python's meaning or are refused.

use super::SyntaxEvaluator;
use crate::ast::{Node, PythonOperator};
use crate::number::WideNumber;
use crate::python::{self, PyReference};
use crate::types::{self, Scalar, pointee_of};
use crate::{Error, Result, Value};
use debuginfo::TypeKind;
use target::Operator;

impl SyntaxEvaluator<'_> {
    /// Several operations are a chain of comparisons, which ends at the first that fails.
    pub(super) fn python(self, first: &Node, rest: &[(PythonOperator, Node)]) -> Result<Value> {
        let mut left = self.evaluate(first)?;
        let mut result = Value::boolean(true);
        for (operator, right) in rest {
            if !self.truth(&result)? {
                break;
            }
            if let PythonOperator::And | PythonOperator::Or = operator {
                let is_settled = self.truth(&left)? == (*operator == PythonOperator::Or);
                return if is_settled {
                    Ok(left)
                } else {
                    self.evaluate(right)
                };
            }
            let right = self.evaluate(right)?;
            result = match *operator {
                PythonOperator::Binary(operator) => self.python_binary(operator, &left, &right)?,
                PythonOperator::FloorDivide => {
                    let [left, right] = self.python_operands(Operator::Divide, [&left, &right])?;
                    self.on_integers(Operator::Divide, &left, &right)?
                }
                test => {
                    let is_same = python::is_same([&left, &right], self.frame)?;
                    Value::boolean(is_same == (test == PythonOperator::Is))
                }
            };
            left = right;
        }
        Ok(result)
    }

    fn python_binary(self, operator: Operator, left: &Value, right: &Value) -> Result<Value> {
        if let Some(result) = python::equality(operator, [left, right], self.frame)? {
            return Ok(result);
        }
        let [left, right] = self.python_operands(operator, [left, right])?;
        if [&left, &right]
            .iter()
            .any(|it| pointee_of(it.ty()).is_some())
        {
            return self.binary(operator, &left, &right);
        }
        let ((a_type, a), (b_type, b)) = (left.number(self.context)?, right.number(self.context)?);
        match operator {
            _ if types::is_comparison(operator) => {
                Ok(Value::boolean(a.apply(operator, b)?.is_true()))
            }
            Operator::Divide if !b.is_true() && !self.is_dry => Err(division_by_zero()),
            Operator::Divide => {
                let quotient = WideNumber::Float(a.to_quad()).apply(operator, b)?;
                Ok(Value::of_scalar(Scalar::DOUBLE, quotient))
            }
            _ if a_type.is_float() || b_type.is_float() => self.binary(operator, &left, &right),
            _ => self.on_integers(operator, &left, &right),
        }
    }

    /// The C values that the operands stand for, if `operator` means the same for those.
    fn python_operands(self, operator: Operator, operands: [&Value; 2]) -> Result<[Value; 2]> {
        let [left, right] = operands.map(|value| {
            // C would take a row of a tensor for its address.
            if matches!(value.ty().plain(), TypeKind::Array { .. }) {
                return Err(Error::not_a_number());
            }
            if let Some(object) = PyReference::of(value, self.frame) {
                object.require_built_in(operator, self.frame)?;
            }
            value.decayed(self.frame)
        });
        Ok([left?, right?])
    }

    /// Division rounds down, and nothing wraps.
    fn on_integers(self, operator: Operator, left: &Value, right: &Value) -> Result<Value> {
        use Operator::*;
        let too_large = || Error::invalid("The integer does not fit in 64 bits.");
        let [a, b] = [left, right].map(|value| match value.number(self.context)?.1 {
            WideNumber::Signed(number) => Ok(number),
            WideNumber::Unsigned(number) => i128::try_from(number).map_err(|_| too_large()),
            WideNumber::Float(_) => Err(Error::invalid("Python's // is supported for integers.")),
        });
        let (a, b) = (a?, b?);
        let quotient = || Some(a.checked_div(b)? - i128::from(a % b != 0 && (a < 0) != (b < 0)));
        let result = match operator {
            Divide | Remainder if b == 0 && self.is_dry => Some(0),
            Divide | Remainder if b == 0 => return Err(division_by_zero()),
            Divide => quotient(),
            Remainder => quotient().and_then(|it| a.checked_sub(it.checked_mul(b)?)),
            Add => a.checked_add(b),
            Subtract => a.checked_sub(b),
            Multiply => a.checked_mul(b),
            ShiftLeft if b >= 0 => a.checked_mul(1 << b.min(64)),
            _ => {
                let bits = WideNumber::Signed(a).apply(operator, WideNumber::Signed(b))?;
                let is_bool = |value: &Value| Scalar::of(value.ty()) == Some(Scalar::Bool);
                match bits {
                    _ if operator != ShiftRight && is_bool(left) && is_bool(right) => {
                        return Ok(Value::boolean(bits.is_true()));
                    }
                    WideNumber::Signed(bits) => Some(bits),
                    _ => None,
                }
            }
        };
        let result = result.filter(|&it| i64::try_from(it).is_ok());
        let result = WideNumber::Signed(result.ok_or_else(too_large)?);
        Ok(Value::of_scalar(Scalar::LONG, result))
    }
}

fn division_by_zero() -> Error {
    Error::invalid("Division by zero")
}
