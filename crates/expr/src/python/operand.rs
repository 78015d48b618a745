//! What Python's operators ask of an object: its truth, and whether its class redefines them.

use super::lookup::LENGTH;
use super::{PyReference, unreadable};
use crate::{Context, Error, Result, Value, types};
use cpython::{ClassKind, PyNumber};
use debuginfo::TypeKind;
use target::Operator;

const COMPARISONS: &str = "eq ne lt le gt ge";
const ARITHMETIC: &str = "add sub mul truediv floordiv mod lshift rshift and or xor neg invert";

/// The truth of an object or an array. `None` where it is that of a number.
pub fn truth(value: &Value, context: &dyn Context) -> Result<Option<bool>> {
    use ClassKind::{Bytes, Dict, List, OrderedDict, Set, Text, Tuple};
    let Some(reference) = PyReference::of(value, context) else {
        return match value.ty().plain() {
            TypeKind::Array { element, count } if types::is_character(element) => {
                let is_literal = value.is_temporary();
                let truth = is_literal.then_some(Some(*count > Some(1)));
                truth.ok_or_else(Error::not_a_number)
            }
            TypeKind::Array { .. } => Err(Error::not_a_number()),
            _ => Ok(None),
        };
    };
    reference.read(context, |object| {
        object.require_stored("__bool__")?;
        let is_tensor = || {
            object
                .objects
                .tensor(object.address, &object.class)
                .is_some()
        };
        match (object.class.kind, object.number()) {
            (ClassKind::None, _) => Ok(Some(false)),
            (_, Some(PyNumber::LargeInt(_))) => Ok(Some(true)),
            (_, Some(_)) => Ok(None),
            (Text | Bytes | Tuple | List | Dict | OrderedDict | Set, _) => {
                object.require_stored(LENGTH)?;
                Ok(Some(object.length().ok_or_else(unreadable)? > 0))
            }
            _ if is_tensor() => Ok(None),
            _ => Err(object.needs_code("The truth")),
        }
    })
}

impl PyReference {
    /// Fails for a number whose class redefines operators of the same family as `operator`.
    pub fn require_built_in(self, operator: Operator, context: &dyn Context) -> Result<()> {
        let family = match types::is_comparison(operator) {
            true => COMPARISONS,
            false => ARITHMETIC,
        };
        self.read(context, |object| {
            let names = family.split(' ').filter(|_| object.class.is_subclass);
            names
                .flat_map(|name| [format!("__{name}__"), format!("__r{name}__")])
                .try_for_each(|method| object.require_stored(&method))
        })
    }
}
