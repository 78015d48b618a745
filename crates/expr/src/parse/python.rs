//! What a Python frame spells or groups otherwise than C. The rest of C's syntax stays, for casts
//! and convenience variables.

use super::{ExpressionParser, TextCursor, literal, quoted_length, unescape_bytes};
use crate::ast::{Node, NodeKind, PythonOperator, Unary};
use crate::number::WideNumber;
use crate::python::{LENGTH, none_literal};
use crate::types::{self, Scalar};
use crate::{Error, Result, Value};
use target::Operator;

// These lie among the precedences that `super::infix` gives.
const NOT: u8 = 6;
const COMPARISON: u8 = 7;

/// Takes an operator that has a meaning of Python's, and gives its precedence too.
fn take_infix(cursor: &mut TextCursor) -> Result<Option<(PythonOperator, u8)>> {
    use Operator::{BitAnd, BitOr, BitXor};
    if cursor.rest().starts_with("**") {
        return Err(Error::invalid("Python's ** is not supported."));
    }
    if cursor.rest().starts_with("//") {
        cursor.take(2);
        return Ok(Some((PythonOperator::FloorDivide, 14)));
    }
    Ok(Some(match cursor.advance() {
        "or" => (PythonOperator::Or, 4),
        "and" => (PythonOperator::And, 5),
        "is" if cursor.eat("not") => (PythonOperator::IsNot, COMPARISON),
        "is" => (PythonOperator::Is, COMPARISON),
        token => {
            let Some((super::Infix::Binary(operator), in_c)) = super::infix(token) else {
                return Ok(None);
            };
            let precedence = match operator {
                _ if types::is_comparison(operator) => COMPARISON,
                BitOr | BitXor | BitAnd => in_c + 2,
                _ => in_c,
            };
            (PythonOperator::Binary(operator), precedence)
        }
    }))
}

fn long(number: i128) -> Value {
    Value::of_scalar(Scalar::LONG, WideNumber::Signed(number))
}

fn string(cursor: &mut TextCursor) -> Result<Value> {
    let unterminated = || Error::invalid("Unterminated string in expression.");
    let mut bytes = Vec::new();
    while cursor.rest().starts_with(['\'', '"']) {
        let length = quoted_length(cursor.rest()).ok_or_else(unterminated)?;
        let text = &cursor.take(length)[1..length - 1];
        // C reads the other escapes as bytes, or as more digits than Python does.
        let unpaired = text.replace("\\\\", "");
        let mut escapes = unpaired.split('\\').skip(1);
        if !escapes.all(|it| it.starts_with(['\'', '"', 'n', 'r', 't'])) {
            return Err(Error::invalid(
                "The escapes in a Python string are \\\\, \\', \\\", \\n, \\r and \\t.",
            ));
        }
        bytes.extend(unescape_bytes(text));
    }
    Ok(Value::string(&bytes))
}

impl ExpressionParser<'_> {
    /// The first operand among operators whose precedence is at least `lowest`.
    pub(super) fn python_operand(&mut self, lowest: u8) -> Result<Node> {
        if lowest > NOT || !self.cursor.eat("not") {
            return Ok(*self.operand()?);
        }
        let operand = self.nested(|parser| parser.expression(NOT))?;
        Node::new(NodeKind::Unary(Unary::Not, Box::new(operand)))
    }

    /// Takes the next operator with its right operand, or a whole chain of comparisons.
    pub(super) fn python_operations(&mut self, lowest: u8) -> Result<Vec<(PythonOperator, Node)>> {
        let mut operations = Vec::new();
        loop {
            let mut ahead = self.cursor;
            let fits = |&(_, own): &(_, u8)| match operations.is_empty() {
                true => own >= lowest,
                false => own == COMPARISON,
            };
            let Some((operator, precedence)) = take_infix(&mut ahead)?.filter(fits) else {
                return Ok(operations);
            };
            self.cursor = ahead;
            let right = self.nested(|parser| parser.expression(precedence + 1))?;
            operations.push((operator, right));
            if precedence != COMPARISON {
                return Ok(operations);
            }
        }
    }

    /// `+x`, `-x` or `~x`, as an operation with `unit`, since Python's integers do not wrap.
    pub(super) fn python_sign(&mut self, operator: Operator, unit: i128) -> Result<Node> {
        let unit = Node::new(NodeKind::Literal(long(unit)))?;
        let operation = (PythonOperator::Binary(operator), unit);
        Node::new(NodeKind::Python(self.operand()?, vec![operation]))
    }

    /// Takes a literal or a call of `len`, if one is next.
    pub(super) fn python_primary(&mut self) -> Result<Option<NodeKind>> {
        let mut ahead = self.cursor;
        let value = match ahead.advance() {
            "'" | "\"" => return Ok(Some(NodeKind::Literal(string(&mut self.cursor)?))),
            "True" => Value::boolean(true),
            "False" => Value::boolean(false),
            "None" => none_literal(),
            "not" => return Err(self.cursor.error()),
            "len" if ahead.eat("(") => {
                self.cursor = ahead;
                return Ok(Some(NodeKind::Member(self.closed_by(")")?, LENGTH.into())));
            }
            // As C's conversions they would have other widths.
            name @ ("bool" | "float" | "int") if ahead.eat("(") => {
                return Err(Error::Invalid(format!(
                    "Python's {name}() is not supported."
                )));
            }
            digits
                if let Some(number) = literal::count(digits)
                    && literal::number_length(self.cursor.rest()) == digits.len()
                    && i64::try_from(number).is_ok() =>
            {
                long(number.into())
            }
            _ => return Ok(None),
        };
        self.cursor = ahead;
        Ok(Some(NodeKind::Literal(value)))
    }
}
