//! The children of a value in a variable tree: its members, its elements or what it points to.

use crate::printers::{DisplayHint, Presentation};
use crate::types::{self, Scalar, pointee_of, record_of};
use crate::{Context, Error, Result, Value, type_name};
use debuginfo::{Record, TypeKind};
use std::fmt;

/// A part of a value.
#[derive(Clone)]
pub struct Child {
    /// How it belongs to its parent.
    pub label: ChildLabel,
    /// The part itself, which is read only when its bytes are needed.
    pub value: Value,
}

impl Child {
    /// Pairs a part with its label.
    pub fn new(label: ChildLabel, value: Value) -> Self {
        Self { label, value }
    }
}

/// How a child belongs to its parent. It displays as the child's name in a tree.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ChildLabel {
    /// What `parent.name` gives.
    Member(String),
    /// What `parent[index]` gives.
    Subscript(u64),
    /// What `parent[key]` gives in a Python dictionary, with the key as Python writes it.
    Key(String),
    /// An element of a container that takes no subscripts, by its position.
    Position(u64),
    /// A base class, with the name of its type. Its members are reached as the parent's own.
    Base(String),
    /// An anonymous struct or union. Its members are reached as the parent's own.
    Anonymous,
    /// What a pointer points to.
    Pointee,
    /// The value in an optional, which `*parent` gives.
    Contained,
    /// What a script's printer calls it. No expression gives it.
    Scripted(String),
}

impl fmt::Display for ChildLabel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Member(name) | Self::Scripted(name) => f.write_str(name),
            Self::Subscript(index) | Self::Position(index) => write!(f, "[{index}]"),
            Self::Key(key) => write!(f, "[{key}]"),
            Self::Base(name) => write!(f, "<{name}>"),
            Self::Anonymous => f.write_str("<anonymous>"),
            Self::Pointee => f.write_str("*"),
            Self::Contained => f.write_str("[contained value]"),
        }
    }
}

/// What stands between a value and the object whose parts are its children. A tree skips the
/// pointer to a class, and shows the members at once.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Indirection {
    /// The children are the value's own.
    None,
    /// The value is a plain pointer to the object.
    Pointer,
    /// The value is a smart pointer or an iterator.
    SmartPointer,
}

/// The children of one value, read on request. It is valid until the program runs or is changed.
pub struct Children {
    object: Value,
    indirection: Indirection,
    /// Without one, the children are those of the object's plain type.
    presentation: Option<Box<dyn Presentation>>,
}

impl Value {
    /// Finds the value's children. Fails for a null pointer, and for a damaged container.
    pub fn children(&self, context: &dyn Context) -> Result<Children> {
        let mut own = Children::of_object(self.referent(context)?, Indirection::None, context)?;
        let mut indirection = Indirection::Pointer;
        if let Some(pointer) = own.inner_pointer() {
            indirection = Indirection::SmartPointer;
            own.object = pointer;
            own.presentation = None;
        }
        if pointee_of(own.object.ty()).is_none() || own.presentation.is_some() {
            return Ok(own);
        }
        let pointee = own.object.pointee(0, context)?;
        if own.object.synthetic().is_none() {
            let address = pointee.require_address()?;
            if address.offset == 0 && !address.space.is_window() {
                return Err(target::Error::Inaccessible(0).into());
            }
        }
        if class_of(&pointee).is_none() {
            return Ok(own);
        }
        let behind = Children::of_object(pointee, indirection, context)?;
        // A pointer to a smart pointer keeps a level for each.
        Ok(match behind.inner_pointer() {
            Some(_) => own,
            None => behind,
        })
    }
}

/// The record of a value, unless that only wraps a number, as `__half` does.
fn class_of(value: &Value) -> Option<&Record> {
    record_of(value.ty()).filter(|_| Scalar::of(value.ty()).is_none())
}

impl Children {
    fn of_object(object: Value, indirection: Indirection, context: &dyn Context) -> Result<Self> {
        Ok(Self {
            presentation: object.listed_presentation(context)?,
            object,
            indirection,
        })
    }

    fn inner_pointer(&self) -> Option<Value> {
        self.presentation.as_ref()?.pointer()
    }

    /// The object whose parts the children are.
    pub fn object(&self) -> &Value {
        &self.object
    }

    /// How the value leads to [`Self::object`].
    pub fn indirection(&self) -> Indirection {
        self.indirection
    }

    /// How their printer lays them out. `None` if the object has no printer.
    pub fn hint(&self) -> Option<DisplayHint> {
        self.presentation.as_ref().map(|shown| shown.hint())
    }

    /// How many there are. A string has none.
    pub fn count(&self) -> u64 {
        match (&self.presentation, self.object.ty().plain()) {
            (Some(presentation), _) if presentation.hint() == DisplayHint::String => 0,
            (Some(presentation), _) => presentation.child_count(),
            (None, TypeKind::Array { count, .. }) => count.unwrap_or(0),
            (None, TypeKind::Pointer(target)) => target.size().is_some().into(),
            (None, _) => class_of(&self.object)
                .map_or(0, |class| (class.bases.len() + class.members.len()) as u64),
        }
    }

    /// Whether they are elements with numbers, and not parts with names.
    pub fn are_numbered(&self) -> bool {
        match &self.presentation {
            Some(shown) => shown.hint().is_container() || shown.takes_subscripts(),
            None => matches!(self.object.ty().plain(), TypeKind::Array { .. }),
        }
    }

    /// The child at `index`. Asking in increasing order takes constant time for each, even in a
    /// map or a list.
    pub fn get(&mut self, index: u64, context: &dyn Context) -> Result<Child> {
        if index >= self.count() {
            return Err(Error::Invalid(format!(
                "The value has no part number {index}."
            )));
        }
        if let Some(presentation) = &mut self.presentation {
            return presentation.child(index, context);
        }
        let object = &self.object;
        Ok(match object.ty().plain() {
            TypeKind::Array { element, .. } => {
                let offset = index.wrapping_mul(types::size_of(element)?);
                Child::new(ChildLabel::Subscript(index), object.part(element, offset))
            }
            TypeKind::Record(class) => match class.bases.get(index as usize) {
                Some(base) => Child::new(
                    ChildLabel::Base(type_name(&base.ty)),
                    object.base(base, context)?,
                ),
                None => {
                    let member = &class.members[index as usize - class.bases.len()];
                    let label = member
                        .name
                        .clone()
                        .map_or(ChildLabel::Anonymous, ChildLabel::Member);
                    Child::new(label, object.field(member))
                }
            },
            _ => Child::new(ChildLabel::Pointee, object.pointee(0, context)?),
        })
    }
}
