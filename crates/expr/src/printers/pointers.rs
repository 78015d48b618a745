//! Printers for smart pointers and iterators, which wrap a plain pointer.

use super::object::{LibraryObject, data_member, type_argument};
use super::{DisplayHint, Presentation, Summary, composite};
use crate::children::{Child, ChildLabel};
use crate::number::WideNumber;
use crate::types::{Scalar, pointee_of};
use crate::{Context, Result, Value, type_name};
use target::{Address, Space};

/// How many iterator classes Thrust may wrap around a pointer.
const MAX_WRAPPERS: usize = 8;

pub struct SmartPointer {
    pointer: Value,
    /// The short name of its type, as in `std::unique_ptr<T>`. An iterator has none, and prints as
    /// its members.
    title: Option<String>,
    /// The pointer to the block that counts the owners of a shared object.
    control_block: Option<Value>,
    stride: Option<i64>,
    /// What comparisons go by, where that is not `pointer`.
    position: Option<Value>,
}

impl SmartPointer {
    /// An iterator of a container whose elements lie apart.
    pub fn scattered(pointer: Value) -> Option<Self> {
        Some(Self {
            stride: None,
            ..Self::untitled(pointer)?
        })
    }

    /// The reverse iterator with this base, given the address of the element before the base's.
    pub fn reversed(self, previous: u64) -> Option<Self> {
        let element = pointee_of(self.pointer.ty())?;
        Some(Self {
            pointer: Value::pointer_to(element, Address::new(Space::Host, previous)),
            position: Some(self.pointer.clone()),
            ..self
        })
    }

    fn untitled(pointer: Value) -> Option<Self> {
        pointee_of(pointer.ty())?;
        Some(Self {
            pointer,
            title: None,
            control_block: None,
            stride: Some(1),
            position: None,
        })
    }

    fn titled(object: &LibraryObject, pointer: Value) -> Option<Self> {
        let pointee = pointee_of(pointer.ty())?.clone();
        let argument = type_argument(object.value, 0).unwrap_or(pointee);
        Some(Self {
            pointer,
            title: Some(format!("{}<{}>", object.template, type_name(&argument))),
            control_block: object.field("_M_refcount._M_pi"),
            stride: Some(1),
            position: None,
        })
    }
}

pub fn unique(object: &LibraryObject) -> Option<SmartPointer> {
    let pointer = composite::tuple_element(&object.field("_M_t._M_t")?, 0, object.context)?;
    SmartPointer::titled(object, pointer)
}

pub fn shared(object: &LibraryObject) -> Option<SmartPointer> {
    SmartPointer::titled(object, object.field("_M_ptr")?)
}

pub fn thrust_pointer(object: &LibraryObject) -> Option<SmartPointer> {
    SmartPointer::untitled(inside_thrust_iterator(
        object.value.clone(),
        object.context,
    )?)
}

/// An iterator of one of libstdc++'s contiguous containers.
pub fn iterator(object: &LibraryObject) -> Option<SmartPointer> {
    SmartPointer::untitled(object.field("_M_current")?)
}

/// A reverse iterator over contiguous elements, which stands one past its own.
pub fn reverse_iterator(object: &LibraryObject) -> Option<SmartPointer> {
    let current = object.field("current")?;
    let pointer = data_member(&current, "_M_current", object.context).unwrap_or(current);
    pointee_of(pointer.ty())?;
    let element = pointer.pointee(-1, object.context).ok()?;
    Some(SmartPointer {
        stride: Some(-1),
        ..SmartPointer::untitled(Value::pointer_to(element.ty(), element.address()?))?
    })
}

/// The plain pointer under the layers of one of Thrust's iterators.
pub fn inside_thrust_iterator(iterator: Value, context: &dyn Context) -> Option<Value> {
    let inner = |wrapper: &Value| data_member(wrapper, "m_iterator", context);
    std::iter::successors(Some(iterator), inner)
        .take(MAX_WRAPPERS)
        .find(|value| pointee_of(value.ty()).is_some())
}

impl Presentation for SmartPointer {
    fn hint(&self) -> DisplayHint {
        DisplayHint::Fields
    }

    fn summary(&self, context: &dyn Context) -> Result<Summary> {
        Ok(match (&self.title, &self.control_block) {
            (None, _) => Summary::Members,
            (Some(title), None) => Summary::Heading(title.clone()),
            (Some(title), Some(block)) => {
                Summary::Heading(format!("{title} ({})", owner_counts(block, context)?))
            }
        })
    }

    fn child_count(&self) -> u64 {
        1
    }

    fn child(&mut self, _: u64, _: &dyn Context) -> Result<Child> {
        let label = ChildLabel::Member("get()".into());
        Ok(Child::new(label, self.pointer.clone()))
    }

    fn pointer(&self) -> Option<Value> {
        Some(self.pointer.clone())
    }

    fn position(&self) -> Option<Value> {
        self.position.clone().or_else(|| self.pointer())
    }

    fn is_iterator(&self) -> bool {
        self.title.is_none()
    }

    fn stride(&self) -> Option<i64> {
        self.stride
    }

    fn answer(&self, method: &str, _: &[i64], context: &dyn Context) -> Option<Result<Value>> {
        let uses = || Some(use_count(self.control_block.as_ref()?, context));
        let long = |count: i64| Value::of_scalar(Scalar::LONG, WideNumber::Signed(count.into()));
        match method {
            "operator bool" if self.title.is_some() => {
                Some(self.pointer.is_true(context).map(Value::boolean))
            }
            "use_count" => Some(uses()?.map(long)),
            "expired" => Some(uses()?.map(|count| Value::boolean(count == 0))),
            _ => None,
        }
    }
}

fn use_count(control_block: &Value, context: &dyn Context) -> Result<i64> {
    match control_block.is_true(context)? {
        true => control_block
            .member("_M_use_count", context)?
            .to_i64(context),
        false => Ok(0),
    }
}

fn owner_counts(control_block: &Value, context: &dyn Context) -> Result<String> {
    if !control_block.is_true(context)? {
        return Ok("empty".into());
    }
    let count = |name| control_block.member(name, context)?.to_i64(context);
    Ok(match (count("_M_use_count")?, count("_M_weak_count")?) {
        (0, weak) => format!("expired, weak count {weak}"),
        // The owners together hold one weak reference.
        (uses, weak) => format!("use count {uses}, weak count {}", weak.wrapping_sub(1)),
    })
}
