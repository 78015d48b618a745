//! Attributes and subscripts.

use super::{PyObject, PyReference, constant, int_type, tensor, unreadable, value_of};
use crate::types::{self, Scalar};
use crate::{Context, Error, Result, Value};
use cpython::{Attribute, ClassKind, PyNumber};
use debuginfo::TypeKind;
use target::cancellation;

/// The attribute that `len` reads.
pub const LENGTH: &str = "__len__";
/// The most items of a tuple that is a subscript.
const MAX_KEY_LENGTH: u64 = 64;

/// What stands between the brackets.
#[derive(PartialEq)]
enum Key {
    Int(i64),
    Text(String),
    Tuple(Vec<i64>),
    /// Any other object, which is found only as itself.
    Identity(u64),
}

impl Key {
    fn of_values(values: &[Value], context: &dyn Context) -> Result<Self> {
        let integer = |value: &Value| {
            let number = value.clone().converted_implicitly(context)?;
            match Scalar::of(number.ty()) {
                Some(scalar) if scalar.is_integer() => number.to_i64(context),
                _ => Err(Error::invalid(
                    "A subscript must be an integer, a string or a variable.",
                )),
            }
        };
        let [value] = values else {
            return values
                .iter()
                .map(integer)
                .collect::<Result<_>>()
                .map(Self::Tuple);
        };
        match (PyReference::of(value, context), value.ty().plain()) {
            _ if let Ok(number) = integer(value) => Ok(Self::Int(number)),
            (Some(reference), _) => reference.read(context, |object| Ok(Self::of_object(&object))),
            (_, TypeKind::Array { element, .. }) if types::is_character(element) => {
                let bytes = value.known_bytes(context)?;
                let text = bytes.strip_suffix(&[0]).unwrap_or(&bytes);
                Ok(Self::Text(String::from_utf8_lossy(text).into()))
            }
            _ => integer(value).map(Self::Int),
        }
    }

    fn of_object(object: &PyObject) -> Self {
        let PyObject {
            objects, address, ..
        } = *object;
        let integer = |object: &PyObject| match object.number()? {
            PyNumber::Int(number) => Some(number),
            PyNumber::Bool(truth) => Some(truth.into()),
            _ => None,
        };
        let integers = || {
            let items = objects.items(address, MAX_KEY_LENGTH)?.into_iter();
            items
                .map(|item| integer(&PyObject::at(objects, item)?))
                .collect::<Option<_>>()
        };
        let key = match object.class.kind {
            ClassKind::Text => objects.name(address).map(Self::Text),
            ClassKind::Tuple => integers().map(Self::Tuple),
            _ => integer(object).map(Self::Int),
        };
        key.unwrap_or(Self::Identity(address))
    }
}

impl PyReference {
    /// Evaluates `object.name`.
    pub fn attribute(self, name: &str, context: &dyn Context) -> Result<Value> {
        self.read(context, |object| {
            let PyObject {
                objects,
                address,
                class,
            } = &object;
            let tensor = objects.tensor(*address, class);
            if name == LENGTH {
                object.require_stored(LENGTH)?;
                let length = object.length().or_else(|| tensor?.shape.first().copied());
                let length = length.ok_or_else(|| object.needs_code("The length"))?;
                return Ok(constant(int_type(), length.to_le_bytes()));
            }
            if let Some(found) = tensor.and_then(|tensor| tensor::attribute(&tensor, name)) {
                return found;
            }
            match objects.attribute(*address, class, name) {
                Attribute::Stored(found) => Ok(value_of(*objects, found)),
                Attribute::Computed => Err(object.needs_code(&format!("The attribute \"{name}\""))),
                Attribute::Absent => Err(Error::Invalid(format!(
                    "This {} stores no attribute \"{name}\".",
                    class.name
                ))),
            }
        })
    }

    /// Evaluates `object[keys]`.
    pub fn subscript(self, keys: &[Value], context: &dyn Context) -> Result<Value> {
        let key = Key::of_values(keys, context)?;
        self.read(context, |object| {
            let PyObject {
                objects,
                address,
                class,
            } = &object;
            object.require_stored("__getitem__")?;
            let tensor = objects.tensor(*address, class);
            let length = || object.length().ok_or_else(unreadable);
            match (class.kind, &key, tensor) {
                (_, Key::Int(index), Some(tensor)) => tensor::elements(&tensor, &[*index]),
                (_, Key::Tuple(indices), Some(tensor)) => tensor::elements(&tensor, indices),
                (ClassKind::Tuple | ClassKind::List, Key::Int(index), _) => {
                    let item = objects.item(*address, class, position(*index, length()?)?);
                    Ok(value_of(*objects, item.ok_or_else(unreadable)?))
                }
                (ClassKind::Text | ClassKind::Bytes, ..) => {
                    Err(Error::invalid("A Python string can only be printed whole."))
                }
                (ClassKind::Dict | ClassKind::OrderedDict, ..) => {
                    let entries = objects.entries(*address, class, u64::MAX);
                    let entries = entries.ok_or_else(unreadable)?.items;
                    let found = cancellation::until_requested(entries).find(|(other, _)| {
                        PyObject::at(*objects, *other).is_some_and(|it| Key::of_object(&it) == key)
                    });
                    cancellation::check()?;
                    let absent = || match key {
                        Key::Identity(_) => object.needs_code("That item"),
                        _ => Error::invalid("The dictionary has no such key."),
                    };
                    Ok(value_of(*objects, found.ok_or_else(absent)?.1))
                }
                _ => Err(object.needs_code("That item")),
            }
        })
    }
}

impl PyObject<'_> {
    pub(super) fn needs_code(&self, what: &str) -> Error {
        Error::Invalid(format!(
            "{what} of this {} cannot be found without running the program's code.",
            self.class.name
        ))
    }

    /// Fails if Python code has redefined a special method.
    pub(super) fn require_stored(&self, method: &str) -> Result<()> {
        let is_tensor = self.class.kind == ClassKind::TorchTensor;
        match !is_tensor && self.objects.has_python_method(&self.class, method) {
            true => Err(self.needs_code(method)),
            false => Ok(()),
        }
    }
}

/// A negative index counts from the end.
pub fn position(index: i64, length: u64) -> Result<u64> {
    let from_start = u64::try_from(index)
        .ok()
        .or(length.checked_add_signed(index));
    from_start
        .filter(|&at| at < length)
        .ok_or_else(|| Error::out_of_range(index, length))
}
