//! `==` and `!=` on strings and `None`, and `is None`.

use super::{PyObject, PyReference, constant, unreadable};
use crate::types::{self, Scalar};
use crate::{Context, Error, MAX_VALUE_SIZE, Result, Value};
use cpython::ClassKind;
use debuginfo::{Enum, Type, TypeKind};
use target::Operator;

/// What the `None` of `is None` is rewritten to. No `__eq__` has a say in a comparison with it.
pub const NONE_ITSELF: &str = "__None_itself__";

/// The names of the two literals, with those of their types.
const LITERALS: [(&str, &str); 2] = [("None", "NoneType"), (NONE_ITSELF, "<None itself>")];

#[derive(PartialEq)]
enum Comparand {
    None,
    Text(Vec<u32>),
    /// A number or a container, which equals neither of those.
    Other,
}

/// The value of `name`, if it is a spelling of `None`.
pub fn none_literal(name: &str) -> Option<Value> {
    let (_, ty) = LITERALS.iter().find(|(own, _)| *own == name)?;
    let ty = Type::new(TypeKind::Enum(Enum {
        name: Some(ty.to_string()),
        size: 1,
        is_signed: false,
        is_scoped: false,
        promotes_to_int: false,
        enumerators: vec![("None".into(), 0)],
    }));
    Some(constant(ty, [0]))
}

/// The name that [`none_literal`] has made the value of.
fn literal_name(value: &Value) -> Option<&'static str> {
    let TypeKind::Enum(Enum { name: Some(ty), .. }) = value.ty().kind() else {
        return None;
    };
    let (name, _) = LITERALS.iter().find(|(_, own)| own == ty)?;
    value.is_temporary().then_some(name)
}

/// The result of an operator on a string or `None`. `None` if neither operand is one.
pub fn equality(
    operator: Operator,
    operands: [&Value; 2],
    context: &dyn Context,
) -> Result<Option<Value>> {
    let literals = operands.map(literal_name);
    let has_none = literals != [None; 2];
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
    let method = Some(method).filter(|_| !literals.contains(&Some(NONE_ITSELF)));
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
    /// `method` is the one that Python would call, unless it goes by identity.
    fn of(value: &Value, method: Option<&str>, context: &dyn Context) -> Result<Self> {
        if let Some(reference) = PyReference::of(value, context) {
            return reference.read(context, |object| Self::of_object(&object, method));
        }
        let bytes = value.known_bytes(context)?;
        match value.ty().plain() {
            _ if literal_name(value).is_some() => Ok(Self::None),
            TypeKind::Array { element, .. } if types::is_character(element) => {
                let text = str::from_utf8(bytes.strip_suffix(&[0]).unwrap_or(&bytes));
                let text = text.map_err(|_| Error::invalid("The string is not in UTF-8."))?;
                Ok(Self::Text(text.chars().map(u32::from).collect()))
            }
            _ if method.is_none() || Scalar::of(value.ty()).is_some() => Ok(Self::Other),
            _ => Err(Error::not_a_number()),
        }
    }

    fn of_object(object: &PyObject, method: Option<&str>) -> Result<Self> {
        use ClassKind::{
            Bool, Bytes, Complex, Dict, Float, Int, List, OrderedDict, Set, Text, Tuple,
        };
        let is_none = object.class.kind == ClassKind::None;
        let Some(method) = method.filter(|_| !is_none) else {
            return Ok(if is_none { Self::None } else { Self::Other });
        };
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
