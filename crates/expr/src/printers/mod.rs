//! Pretty-printers, which show a value by its contents in place of its members.
//!
//! A [`Printer`] recognises types, and gives a [`Presentation`] of each value of them: a summary,
//! children and a display hint, as in GDB. `print`, variable trees, subscripts and methods such as
//! `size()` all go through [`Value::presentation`], so they cannot disagree about a type.

mod composite;
mod contiguous;
mod cute;
mod library;
mod linked;
mod mdspan;
mod numba;
mod object;
mod pointers;
mod scripted;
mod strided;
mod variant;
mod wrappers;

pub use contiguous::Contiguous;
pub use object::instance;
pub(crate) use object::{instance_of, integer_argument, type_argument};
pub use scripted::{Extent, MethodCall, Printed, Printout, Registrants, Scripts};
pub(crate) use strided::{Axis, ElementStore, IndexMap, StridedArray};

use crate::children::Child;
use crate::value::check_size;
use crate::{Context, Error, Result, Value, type_name, types};
use target::{Bytes, cancellation};

/// The printers that every [`Context`] has: those for libstdc++, libcu++, Thrust, CuTe and
/// Numba.
pub const BUILT_IN_PRINTERS: &[&dyn Printer] = &[&library::LibraryPrinter];

/// Recognises the values of some types. [`Context::printers`] lists the printers in use.
pub trait Printer {
    /// Returns `None` if the type is not this printer's, or has a layout that it does not know.
    /// Fails if the type is recognised but the value is unreadable or damaged.
    fn present(&self, value: &Value, context: &dyn Context) -> Presented;
}

/// What a [`Printer`] makes of a value.
pub type Presented = Option<Result<Box<dyn Presentation>>>;

/// One value as its printer shows it. It is valid until the program runs or is changed.
pub trait Presentation {
    /// How the summary and the children are laid out.
    fn hint(&self) -> DisplayHint;

    /// What `print` shows before the children, or in their place.
    fn summary(&self, context: &dyn Context) -> Result<Summary>;

    /// The number of children, which for a string are its characters.
    fn child_count(&self) -> u64;

    /// How many elements each child counts for against `set print elements`, if it is a row.
    fn elements_per_child(&self) -> u64 {
        1
    }

    /// The child at `index`. Asking for the children in order must take linear time in all, so a
    /// linked structure remembers where the last call ended.
    fn child(&mut self, index: u64, context: &dyn Context) -> Result<Child>;

    /// Whether `value[i]` means child `i`.
    fn takes_subscripts(&self) -> bool {
        false
    }

    /// The index of the child that `top()` gives, in a stack or a priority queue.
    fn top(&self) -> Option<i64> {
        None
    }

    /// The children as one block of memory, if they are stored so. Such a value answers
    /// `data()` and `capacity()`.
    fn contiguous(&self) -> Option<&Contiguous> {
        None
    }

    /// All the elements as one array, to plot or save. `None` if the children are no elements.
    fn to_array(&mut self, context: &dyn Context) -> Option<Result<Value>> {
        if let Some(elements) = self.contiguous() {
            return Some(elements.to_array(context));
        }
        let is_sequence = self.takes_subscripts() || self.hint() == DisplayHint::List;
        (is_sequence && self.child_count() > 0).then(|| copy_children(self, context))
    }

    /// The plain pointer inside a smart pointer or an iterator, which `*` and `->` follow.
    fn pointer(&self) -> Option<Value> {
        None
    }

    /// The pointer by which it is compared with another of its type.
    fn position(&self) -> Option<Value> {
        self.pointer()
    }

    /// Whether it points to an element without owning it, so that it can be moved to another.
    fn is_iterator(&self) -> bool {
        false
    }

    /// How many elements past [`Self::pointer`] the next one lies. `None` if they lie apart.
    fn stride(&self) -> Option<i64> {
        Some(1)
    }

    /// What `*value` gives for a wrapper that is no pointer, such as an optional.
    fn contained(&self) -> Option<Result<Value>> {
        None
    }

    /// What the value converts to where a number or a pointer is needed, as an atomic does.
    fn operand(&self) -> Option<Result<Value>> {
        None
    }

    /// The result of a method that changes nothing, such as `extent` or `operator()`. The
    /// program's own is mostly inlined away, and device code cannot be called at all.
    fn answer(
        &self,
        _method: &str,
        _arguments: &[i64],
        _context: &dyn Context,
    ) -> Option<Result<Value>> {
        None
    }
}

/// How the children of a [`Presentation`] are shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DisplayHint {
    /// The summary is an array of characters, shown in quotes. No children are listed.
    String,
    /// Elements without labels: `{1, 2}`.
    Array,
    /// Elements with their positions: `{[0] = 1, [1] = 2}`.
    List,
    /// Each child has a key in `first` and a value in `second`: `{[key] = value}`.
    Map,
    /// A few labelled parts, laid out like the members of a struct.
    Fields,
}

impl DisplayHint {
    /// Whether the children are a container's elements, which `size()` counts.
    pub fn is_container(self) -> bool {
        self != Self::Fields
    }
}

/// What `print` shows of a [`Presentation`] itself.
pub enum Summary {
    /// A heading such as `std::vector of length 3`, which the children follow. It may be empty.
    Heading(String),
    /// A text that says all, so that no children follow it.
    Text(String),
    /// The real and the imaginary part of a number, which no children follow.
    Complex([Value; 2]),
    /// Another value that is printed in place of this one and its children.
    Value(Value),
    /// The value's own members, as if it had no printer.
    Members,
}

impl Value {
    /// The value as the first printer that recognises it shows it.
    pub(crate) fn presentation(
        &self,
        context: &dyn Context,
    ) -> Result<Option<Box<dyn Presentation>>> {
        if let Some(object) = crate::python::PyReference::of(self, context) {
            return object.presentation(context).map(Some);
        }
        let mut printers = context.printers().iter();
        printers
            .find_map(|printer| printer.present(self, context))
            .transpose()
    }

    /// What `->` leads to, if the value is a smart pointer, an iterator or an optional.
    pub(crate) fn arrow_target(&self, context: &dyn Context) -> Result<Option<Self>> {
        let Ok(Some(presentation)) = self.presentation(context) else {
            return Ok(None);
        };
        let pointee = || Some(presentation.pointer()?.pointee(0, context));
        pointee().or_else(|| presentation.contained()).transpose()
    }

    /// The elements of a container as an array, or the value in a wrapper. Any other value is
    /// returned as it is, but for its reference.
    pub fn unwrapped(&self, context: &dyn Context) -> Result<Self> {
        let mut value = self.referent(context)?;
        for _ in 0..debuginfo::MAX_TYPE_DEPTH {
            let Some(mut presentation) = value.presentation(context)? else {
                break;
            };
            match presentation.contained().or_else(|| presentation.operand()) {
                Some(inner) => value = inner?,
                None => return presentation.to_array(context).unwrap_or(Ok(value)),
            }
        }
        Ok(value)
    }
}

/// A copy of children that lie apart, as one array. There must be at least one.
fn copy_children(
    container: &mut (impl Presentation + ?Sized),
    context: &dyn Context,
) -> Result<Value> {
    let count = container.child_count();
    let first = container.child(0, context)?.value;
    check_size(types::size_of(first.ty())?.saturating_mul(count))?;
    let name = type_name(first.ty());
    let mut bytes = Bytes::default();
    for index in 0..count {
        cancellation::check()?;
        let child = container.child(index, context)?.value;
        if !container.hint().is_container() && type_name(child.ty()) != name {
            return Err(Error::invalid("The elements are not all of one type."));
        }
        bytes.append(child.bytes(context)?);
    }
    let ty = first.ty().array(Some(count));
    Ok(Value::from_bytes(ty, bytes, first.pointer_space()))
}

fn not_constructed() -> Error {
    Error::invalid("The container holds garbage; it may not have been constructed yet.")
}
