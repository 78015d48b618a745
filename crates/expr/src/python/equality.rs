//! `==` and `!=` on strings and `None`, and `is`.

use super::{PyObject, PyReference, constant, unreadable};
use crate::types::{self, Scalar};
use crate::{Context, Error, MAX_VALUE_SIZE, Result, Value};
use cpython::{ClassKind, PyNumber};
use debuginfo::{Enum, Type, TypeKind};
use target::Operator;

const NONE_TYPE: &str = "NoneType";

#[derive(PartialEq)]
enum Comparand {
    None,
    Text(Vec<u32>),
    /// A number or a container, which equals neither of those.
    Other,
}

/// What `is` compares.
#[derive(PartialEq)]
enum Identity {
    None,
    Bool(bool),
    Object(u64),
    /// A literal or a result, or an `int`, whose address is not kept.
    Unknown,
}

pub fn none_literal() -> Value {
    let ty = Type::new(TypeKind::Enum(Enum {
        name: Some(NONE_TYPE.into()),
        size: 1,
        is_signed: false,
        is_scoped: false,
        promotes_to_int: false,
        is_flag_register: false,
        enumerators: vec![("None".into(), 0)],
    }));
    constant(ty, [0])
}

fn is_none_literal(value: &Value) -> bool {
    let is_named = |it: &Enum| it.name.as_deref() == Some(NONE_TYPE);
    matches!(value.ty().kind(), TypeKind::Enum(it) if is_named(it)) && value.is_temporary()
}

/// Evaluates `left is right`.
pub fn is_same(operands: [&Value; 2], context: &dyn Context) -> Result<bool> {
    let [left, right] = operands.map(|value| Identity::of(value, context));
    match (left?, right?) {
        (Identity::Unknown, Identity::Unknown | Identity::Object(_))
        | (Identity::Object(_), Identity::Unknown) => Err(Error::invalid(
            "Whether those are the same object is not known. Use == to compare their values.",
        )),
        (left, right) => Ok(left == right),
    }
}

impl Identity {
    fn of(value: &Value, context: &dyn Context) -> Result<Self> {
        if let Some(reference) = PyReference::of(value, context) {
            return reference.read(context, |object| {
                Ok(match object.number() {
                    _ if object.class.kind == ClassKind::None => Self::None,
                    Some(PyNumber::Bool(truth)) => Self::Bool(truth),
                    _ => Self::Object(object.address),
                })
            });
        }
        let bytes = value.known_bytes(context)?;
        Ok(match Scalar::of(value.ty()) {
            _ if is_none_literal(value) => Self::None,
            // An element of a tensor is an object of the library's.
            Some(Scalar::Bool) if value.address().is_none() => Self::Bool(bytes[..] != [0]),
            _ => Self::Unknown,
        })
    }
}

/// The result of an operator on a string or `None`. `None` if neither operand is one.
pub fn equality(
    operator: Operator,
    operands: [&Value; 2],
    context: &dyn Context,
) -> Result<Option<Value>> {
    let has_none = operands.into_iter().any(is_none_literal);
    let method = match operator {
        Operator::Equal => "__eq__",
        Operator::NotEqual => "__ne__",
        _ if has_none => return Err(Error::not_a_number()),
        _ => return Ok(None),
    };
    let is_object = |value: &&Value| PyReference::of(value, context).is_some();
    if !has_none && !operands.iter().any(is_object) {
        return Ok(None);
    }
    let [left, right] = operands.map(|value| Comparand::of(value, method, context));
    let is_known = |it: &Result<Comparand>| it.as_ref().is_ok_and(|it| *it != Comparand::Other);
    if !is_known(&left) && !is_known(&right) {
        return Ok(None);
    }
    let are_equal = left? == right?;
    Ok(Some(Value::boolean(
        are_equal == (operator == Operator::Equal),
    )))
}

impl Comparand {
    /// `method` is the one that Python would call.
    fn of(value: &Value, method: &str, context: &dyn Context) -> Result<Self> {
        if let Some(reference) = PyReference::of(value, context) {
            return reference.read(context, |object| Self::of_object(&object, method));
        }
        let bytes = value.known_bytes(context)?;
        match value.ty().plain() {
            _ if is_none_literal(value) => Ok(Self::None),
            TypeKind::Array { element, .. } if types::is_character(element) => {
                let text = str::from_utf8(bytes.strip_suffix(&[0]).unwrap_or(&bytes));
                let text = text.map_err(|_| Error::invalid("The string is not in UTF-8."))?;
                Ok(Self::Text(text.chars().map(u32::from).collect()))
            }
            _ if Scalar::of(value.ty()).is_some() => Ok(Self::Other),
            _ => Err(Error::not_a_number()),
        }
    }

    fn of_object(object: &PyObject, method: &str) -> Result<Self> {
        use ClassKind::{
            Bool, Bytes, Complex, Dict, Float, Int, List, OrderedDict, Set, Text, Tuple,
        };
        if object.class.kind == ClassKind::None {
            return Ok(Self::None);
        }
        object.require_stored("__eq__")?;
        object.require_stored(method)?;
        match object.class.kind {
            Text => {
                let text = object.objects.text(object.address, MAX_VALUE_SIZE as u64);
                let text = text.and_then(|text| text.whole());
                text.map(Self::Text).ok_or_else(unreadable)
            }
            Bool | Int | Float | Complex | Bytes | Tuple | List | Dict | OrderedDict | Set => {
                Ok(Self::Other)
            }
            _ => Err(object.needs_code(method)),
        }
    }
}
