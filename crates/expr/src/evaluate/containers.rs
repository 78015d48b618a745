//! Subscripts, and the methods of containers that the debugger answers itself.

use super::SyntaxEvaluator;
use super::classes::is_object;
use crate::ast::{Node, NodeKind};
use crate::types::{self, Scalar};
use crate::{DisplayHint, Error, Presentation, Result, Value};
use debuginfo::TypeKind;

impl SyntaxEvaluator<'_> {
    /// Evaluates `base[index]`. As in C++23, an object may take several subscripts.
    pub(super) fn index_node(self, base: &Node, mut index: &Node) -> Result<Value> {
        let base = self.evaluate(base)?.referent(self.context)?;
        let mut nodes = Vec::new();
        while let NodeKind::Comma(earlier, last) = &index.kind {
            nodes.push(&**last);
            index = earlier;
        }
        nodes.push(index);
        let indices = nodes.iter().rev().map(|node| self.evaluate(node));
        let indices = indices.collect::<Result<Vec<_>>>()?;
        match &indices[..] {
            _ if let Some(object) = crate::python::PyReference::of(&base, self.frame) => {
                object.subscript(&indices, self.frame)
            }
            _ if let Some(element) = self.answer(&base, "operator[]", &indices)? => Ok(element),
            [index] => self.index(&base, index),
            [.., last] if !is_object(&base) => self.index(&base, last),
            _ => self.overloaded_index(&base, &indices),
        }
    }

    fn index(self, base: &Value, index: &Value) -> Result<Value> {
        let context = self.context;
        let base = base.referent(context)?;
        let is_integer = |value: &Value| Scalar::of(value.ty()).is_some_and(Scalar::is_integer);
        match base.ty().plain() {
            TypeKind::Pointer(_) => base.pointee(self.subscript(index)?, context),
            TypeKind::Array { element, count } => {
                let index = self.subscript(index)?;
                let is_inside =
                    u64::try_from(index).is_ok_and(|index| index < count.unwrap_or(u64::MAX));
                if !is_inside && base.address().is_none() {
                    return Err(Error::invalid("no such vector element"));
                }
                Ok(base.part(
                    element,
                    (index as u64).wrapping_mul(types::size_of(element)?),
                ))
            }
            _ => match base.presentation(context)?.as_deref_mut() {
                Some(container) if container.takes_subscripts() => {
                    self.element(container, self.subscript(index)?)
                }
                Some(map) if map.hint() == DisplayHint::Map => self.mapped(&base, map, index),
                Some(smart) if let Some(pointer) = smart.pointer() => {
                    let stride = smart.stride().ok_or_else(|| cannot_subscript(&base))?;
                    pointer.pointee(self.subscript(index)?.wrapping_mul(stride), context)
                }
                Some(wrapper) if let Some(inner) = wrapper.operand() => self.index(&inner?, index),
                // A script's array may be numbered otherwise, so the class's own operator is first.
                _ if is_object(&base) && is_integer(&index.referent(context)?) => {
                    let own = self.overloaded_index(&base, std::slice::from_ref(index));
                    own.or_else(|error| {
                        let element = base.scripted_element(self.subscript(index)?, self.frame)?;
                        element.ok_or(error)
                    })
                }
                _ if is_integer(&base)
                    && matches!(
                        index.ty().plain(),
                        TypeKind::Pointer(_) | TypeKind::Array { .. }
                    ) =>
                {
                    self.index(index, &base)
                }
                _ => self.overloaded_index(&base, std::slice::from_ref(index)),
            },
        }
    }

    fn overloaded_index(self, base: &Value, indices: &[Value]) -> Result<Value> {
        let operands = [std::slice::from_ref(base), indices].concat();
        let element = self.overloaded("[]", &operands)?;
        element.ok_or_else(|| cannot_subscript(base))
    }

    fn element(self, container: &mut dyn Presentation, index: i64) -> Result<Value> {
        let count = container.child_count();
        if !self.is_dry && !u64::try_from(index).is_ok_and(|index| index < count) {
            return Err(Error::out_of_range(index, count));
        }
        Ok(container.child(index as u64, self.context)?.value)
    }

    /// Answers a container's common methods without calling them, since most are inlined away.
    pub(super) fn container_method(
        self,
        container: &mut dyn Presentation,
        name: &str,
        arguments: &[Value],
    ) -> Option<Result<Value>> {
        let length = container.child_count();
        Some(match (name, arguments) {
            ("top", []) => {
                let index = container.top()?;
                self.element(container, index)
            }
            ("size", []) => Ok(Value::size(length)),
            ("empty", []) => Ok(Value::boolean(length == 0)),
            ("capacity", []) => Ok(Value::size(container.contiguous()?.capacity())),
            ("data" | "c_str", []) => container.contiguous()?.data(),
            _ if !container.takes_subscripts() => return None,
            ("length", []) => Ok(Value::size(length)),
            ("front", []) => self.element(container, 0),
            ("back", []) => self.element(container, (length as i64).wrapping_sub(1)),
            ("at", [index]) => self
                .subscript(index)
                .and_then(|index| self.element(container, index)),
            _ => return None,
        })
    }
}

fn cannot_subscript(base: &Value) -> Error {
    Error::Invalid(format!(
        "cannot subscript something of type `{}'",
        crate::type_name(base.ty())
    ))
}
