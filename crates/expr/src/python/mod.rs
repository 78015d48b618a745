//! The objects of a Python frame as values.
//!
//! An `int` is a C integer, and any other object is a value that only refers to it. Its attributes,
//! items and text come from what the object stores, so none of the program's code runs.

mod equality;
mod lookup;
mod operand;
mod parts;
mod repr;
mod tensor;

pub(crate) use equality::{equality, is_same, none_literal};
pub(crate) use lookup::LENGTH;
pub(crate) use operand::truth;

use crate::{Context, Error, Result, Value};
use cpython::{Class, ClassKind, Dialect, Objects, PyNumber, PyVariable};
use debuginfo::{Encoding, Location, Type, TypeKind, Variable};
use target::{Address, Bytes, Memory, Missing, Pages, Space};

/// The name of the record under the type of every reference. No C++ class can have it.
const REFERENCE: &str = "<Python object>";

/// What a value holds of a Python object.
#[derive(Clone, Copy)]
pub(crate) struct PyReference {
    address: u64,
    dialect: Dialect,
}

/// A Python object while it is being read.
#[derive(Clone)]
struct PyObject<'a> {
    objects: Objects<'a>,
    address: u64,
    class: Class,
}

/// A variable of a Python frame, as expressions see it. It cannot be assigned to.
pub fn python_variable(variable: PyVariable, objects: Objects) -> Variable {
    let (ty, location) = match variable.object.map(|address| encode(objects, address)) {
        Some((ty, bytes)) => (ty, Location::Constant(bytes)),
        None => (
            reference_type("object"),
            Location::Missing(Missing::NotYetAssigned),
        ),
    };
    Variable {
        name: variable.name,
        ty,
        location,
        is_parameter: variable.is_parameter,
        is_on_device: false,
        declaration: None,
    }
}

fn int_type() -> Type {
    Type::base("int", 8, Encoding::Signed)
}

fn reference_type(class_name: &str) -> Type {
    Type::new(TypeKind::Typedef {
        name: crate::print::printable(class_name),
        target: crate::types::opaque_class(REFERENCE, Some(16)),
    })
}

/// The type and the bytes of the value that stands for an object.
fn encode(objects: Objects, address: u64) -> (Type, Vec<u8>) {
    let class = objects.class_of(address);
    let plain_int = class
        .as_ref()
        .filter(|it| it.kind == ClassKind::Int && !it.is_subclass);
    if let Some(PyNumber::Int(number)) = plain_int.and_then(|it| objects.number(address, it)) {
        return (int_type(), number.to_le_bytes().into());
    }
    let Dialect {
        minor,
        is_free_threaded,
    } = objects.dialect;
    let dialect = [minor, is_free_threaded.into(), 0, 0, 0, 0, 0, 0];
    let name = class.as_ref().map_or("object", |class| &class.name);
    (
        reference_type(name),
        [address.to_le_bytes(), dialect].concat(),
    )
}

fn value_of(objects: Objects, address: u64) -> Value {
    let (ty, bytes) = encode(objects, address);
    constant(ty, bytes)
}

fn constant(ty: Type, bytes: impl Into<Vec<u8>>) -> Value {
    Value::from_bytes(ty, Bytes::known(bytes), Space::Host)
}

impl PyReference {
    /// `None` for a value of any other kind.
    pub fn of(value: &Value, context: &dyn Context) -> Option<Self> {
        crate::types::record_of(value.ty()).filter(|it| it.name.as_deref() == Some(REFERENCE))?;
        let bytes = value.known_bytes(context).ok()?;
        let (address, &[minor, is_free_threaded, ..]) = bytes.split_first_chunk()? else {
            return None;
        };
        Some(Self {
            address: u64::from_le_bytes(*address),
            dialect: Dialect {
                minor,
                is_free_threaded: is_free_threaded != 0,
            },
        })
    }

    fn read<T>(self, context: &dyn Context, work: impl FnOnce(PyObject) -> Result<T>) -> Result<T> {
        let host = HostMemory(context);
        let pages = Pages::default();
        let memory = pages.of(&host);
        match PyObject::at(Objects::new(&memory, self.dialect), self.address) {
            Some(object) => work(object),
            None => {
                let start = context.read(Address::new(Space::Host, self.address), 1)?;
                Err(start.gap_in(0..1).map_or_else(unreadable, Error::Missing))
            }
        }
    }
}

impl<'a> PyObject<'a> {
    fn at(objects: Objects<'a>, address: u64) -> Option<Self> {
        Some(Self {
            objects,
            address,
            class: objects.class_of(address)?,
        })
    }

    fn number(&self) -> Option<PyNumber> {
        self.objects.number(self.address, &self.class)
    }

    fn length(&self) -> Option<u64> {
        self.objects.length(self.address, &self.class)
    }
}

fn unreadable() -> Error {
    Error::invalid("The Python object cannot be read.")
}

/// A frame's memory, in which an unknown byte is an error.
struct HostMemory<'a>(&'a dyn Context);

impl Memory for HostMemory<'_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> target::Result<()> {
        let bytes = self
            .0
            .read(Address::new(Space::Host, address), buffer.len())?;
        if !bytes.gaps.is_empty() || bytes.data.len() != buffer.len() {
            return Err(target::Error::Inaccessible(address));
        }
        buffer.copy_from_slice(&bytes.data);
        Ok(())
    }

    fn write(&self, address: u64, data: &[u8]) -> target::Result<()> {
        self.0
            .write_memory(Address::new(Space::Host, address), data)
    }
}
