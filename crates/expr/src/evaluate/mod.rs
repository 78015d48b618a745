//! The value of a syntax tree.

mod call;
mod classes;
mod containers;
mod convert;
mod dry;
mod iterators;
mod keys;
mod operators;
mod overloads;
mod python;

pub use call::Builtin;
pub use convert::pointer_after_cast;
pub use dry::type_of;

use crate::ast::{Cast, Node, NodeKind, Unary};
use crate::number::WideNumber;
use crate::types::{self, Scalar};
use crate::value::check_size;
use crate::{Context, Error, Names, Result, Value, lookup};
use debuginfo::{Location, Type, TypeKind, Variable};
use target::{Address, Bytes, Missing, Operator, Space};

#[derive(Clone, Copy)]
pub struct SyntaxEvaluator<'a> {
    context: &'a dyn Context,
    /// The real context, even in a dry run.
    frame: &'a dyn Context,
    /// Only types matter: the context reads zeros and changes nothing.
    is_dry: bool,
    /// The type of the cast around the current call, which is the result of a function of unknown
    /// type.
    stated_result: Option<&'a Type>,
    /// Whether an overloaded operator may run the program's code.
    calls_operators: bool,
}

impl<'a> SyntaxEvaluator<'a> {
    pub fn new(context: &'a dyn Context) -> Self {
        Self {
            context,
            frame: context,
            is_dry: false,
            stated_result: None,
            calls_operators: true,
        }
    }

    pub fn without_operator_calls(self) -> Self {
        Self {
            calls_operators: false,
            ..self
        }
    }

    // Each arm is one call, which keeps the frames of this recursion small.
    pub fn evaluate(self, node: &Node) -> Result<Value> {
        match &node.kind {
            NodeKind::Unary(operator, operand) => self.unary_node(*operator, operand),
            NodeKind::Binary(operator, left, right) => {
                self.both(left, right, &|a, b| self.binary(*operator, a, b))
            }
            NodeKind::And(left, right) => self.logical(left, right, false),
            NodeKind::Or(left, right) => self.logical(left, right, true),
            NodeKind::Python(first, rest) => self.python(first, rest),
            NodeKind::Comma(..) if self.frame.is_python() => Err(Error::invalid(
                "A tuple can only be written as a subscript.",
            )),
            NodeKind::Comma(left, right) => self.both(left, right, &|_, right| Ok(right.clone())),
            NodeKind::Repeat(first, count) => {
                self.both(first, count, &|first, count| self.repeat(first, count))
            }
            NodeKind::Index(base, index) => self.index_node(base, index),
            NodeKind::Assign(operator, left, right) => {
                self.both(left, right, &|left, right| match operator {
                    Some(operator) => self.compound_assign(*operator, left, right),
                    None => self.assign(left, right),
                })
            }
            NodeKind::Step {
                operator,
                operand,
                is_postfix,
            } => self.one(operand, &|operand| {
                self.step(*operator, operand, *is_postfix)
            }),
            NodeKind::Conditional(condition, yes, no) => self.conditional(condition, yes, no),
            NodeKind::Member(object, name) => self.one(object, &|object| self.member(object, name)),
            NodeKind::Call(callee, arguments) => self.call(callee, arguments),
            NodeKind::Cast(Cast::At, ty, address) => self.one(address, &|address| {
                let address = address.to_address(self.context)?;
                Ok(Value::at(
                    ty.clone(),
                    self.readdress(address, types::space_of(ty).unwrap_or(address.space)),
                ))
            }),
            NodeKind::Cast(cast, ty, operand) => self.cast_node(operand, ty, *cast),
            NodeKind::Array(elements) => self.array(elements),
            leaf => self.leaf(leaf),
        }
    }

    /// A Python object has no type but what it holds, so even a dry run reads it.
    fn member(self, object: &Value, name: &str) -> Result<Value> {
        match crate::python::PyReference::of(object, self.frame) {
            Some(object) => object.attribute(name, self.frame),
            None => self
                .holder_of(object.clone(), name)?
                .member(name, self.context),
        }
    }

    fn cast_node(self, operand: &Node, ty: &Type, cast: Cast) -> Result<Value> {
        let stated_result = matches!(operand.kind, NodeKind::Call(..)).then_some(ty);
        self.cast(
            &SyntaxEvaluator {
                stated_result,
                ..self
            }
            .evaluate(operand)?,
            ty,
            cast,
        )
    }

    fn one(self, node: &Node, then: &dyn Fn(&Value) -> Result<Value>) -> Result<Value> {
        then(&self.evaluate(node)?)
    }

    fn both(
        self,
        left: &Node,
        right: &Node,
        then: &dyn Fn(&Value, &Value) -> Result<Value>,
    ) -> Result<Value> {
        then(&self.evaluate(left)?, &self.evaluate(right)?)
    }

    fn leaf(self, leaf: &NodeKind) -> Result<Value> {
        let context = self.context;
        match leaf {
            NodeKind::Literal(value) => Ok(value.clone()),
            NodeKind::Name(name) => {
                let (variable, members) = lookup::resolve(name, context)?;
                members
                    .iter()
                    .try_fold(self.variable(&variable)?, |value, name| {
                        value.member(name, context)
                    })
            }
            NodeKind::Global(name) => self.variable(&lookup::global(name, context)?),
            NodeKind::AtEntry(name) => self.at_entry(name),
            NodeKind::Register(name) => self.variable(&lookup::register(name, context)?),
            NodeKind::Dollar(name) => match Names::register(context, name) {
                Some(register) => self.variable(&register),
                None => Ok(context.store().borrow().read(name)?.held_by(name)),
            },
            NodeKind::History(which) => context.store().borrow().recall(*which),
            NodeKind::Type(ty) => Ok(Value::from_bytes(ty.clone(), Bytes::default(), Space::Host)),
            _ => Err(Error::Syntax(String::new())),
        }
    }

    fn at_entry(self, name: &str) -> Result<Value> {
        let (variable, members) = lookup::resolve(name, self.context)?;
        if !variable.is_parameter || !members.is_empty() {
            return Err(Error::Invalid(format!(
                "\"{name}\" is not a parameter, so it has no value at entry."
            )));
        }
        // What a reference refers to may have changed since.
        let is_reference = matches!(variable.ty.plain(), TypeKind::Reference { .. });
        let location = self.frame.at_entry(&variable).filter(|_| !is_reference);
        self.variable(&Variable {
            location: location.unwrap_or(Location::Missing(Missing::OptimizedOut)),
            ..variable
        })
    }

    fn variable(self, variable: &Variable) -> Result<Value> {
        let space = match variable.location {
            Location::Constant(_) => None,
            _ if !self.is_dry => None,
            Location::Memory { space, .. } => Some(space),
            _ => Some(if variable.is_on_device {
                Space::Generic
            } else {
                Space::Host
            }),
        };
        match space {
            Some(space) => Ok(Value::at(
                variable.ty.sized_in(self.frame),
                Address::new(space, 0),
            )),
            None => Value::of_variable(variable, self.context),
        }
    }

    fn type_of(self, node: &Node) -> Result<debuginfo::Type> {
        type_of(node, self.frame)
    }

    fn unary_node(self, operator: Unary, operand: &Node) -> Result<Value> {
        if !matches!(operator, Unary::SizeOf | Unary::AlignOf) {
            return self.one(operand, &|operand| self.unary(operator, operand));
        }
        let ty = self.type_of(operand)?;
        let ty = if let TypeKind::Reference { target, .. } = ty.plain() {
            target
        } else {
            &ty
        };
        let bytes = if operator == Unary::SizeOf {
            types::size_of(ty)?
        } else {
            types::align_of(ty)
        };
        Ok(Value::of_scalar(
            Scalar::SIZE,
            WideNumber::Unsigned(bytes.into()),
        ))
    }

    /// Evaluates `&&` or `||`. A left operand whose truth is `decisive` settles the answer.
    fn logical(self, left: &Node, right: &Node, decisive: bool) -> Result<Value> {
        let is_settled = self.truth(&self.evaluate(left)?)? == decisive;
        Ok(Value::boolean(if is_settled {
            decisive
        } else {
            self.truth(&self.evaluate(right)?)?
        }))
    }

    fn conditional(self, condition: &Node, yes: &Node, no: &Node) -> Result<Value> {
        let (taken, other) = if self.truth(&self.evaluate(condition)?)? {
            (yes, no)
        } else {
            (no, yes)
        };
        let value = self.evaluate(taken)?;
        let Ok(other) = dry::unread(other, self.frame) else {
            return Ok(value);
        };
        match (
            Scalar::of(value.ty()),
            Scalar::of(other.ty()),
            Scalar::of_operand(other.ty(), other.bit_field()),
        ) {
            (Some(Scalar::Pointer), ..) => self.upcast(&value, &other),
            (Some(a), Some(b), Some(other)) if a != b && b != Scalar::Pointer => {
                let (own, number) = value.promoted(self.context)?;
                Ok(Value::of_scalar(own.common(other), number))
            }
            _ => Ok(value),
        }
    }

    fn repeat(self, first: &Value, count: &Value) -> Result<Value> {
        let first = first.referent(self.context)?;
        if first.address().is_none() {
            let not_in_memory = Error::invalid("Only values in memory can be extended with '@'.");
            return Err(first.absence().map_or(not_in_memory, Error::Missing));
        }
        let count = self.subscript(count)?;
        if count < 1 && !self.is_dry {
            return Err(Error::Invalid(format!(
                "Invalid number {count} of repetitions."
            )));
        }
        // A dry run does not know a count that comes from the program.
        let ty = first
            .ty()
            .array(u64::try_from(count).ok().filter(|&count| count > 0));
        if ty.size().is_none() && count > 0 {
            check_size(types::size_of(first.ty())?.saturating_mul(count as u64))?;
        }
        Ok(first.part(&ty, 0))
    }

    fn compound_assign(self, operator: Operator, left: &Value, right: &Value) -> Result<Value> {
        let held = left
            .referent(self.context)?
            .converted_implicitly(self.context)?;
        let symbol = format!("{}=", classes::symbol(operator));
        if classes::is_object(&held) {
            let result = self.overloaded(&symbol, &[held, right.clone()])?;
            return result.ok_or_else(Error::not_a_number);
        }
        self.assign(left, &self.binary(operator, left, right)?)
    }

    fn step(self, operator: Operator, operand: &Value, is_postfix: bool) -> Result<Value> {
        let operand = operand
            .referent(self.context)?
            .converted_implicitly(self.context)?;
        if classes::is_object(&operand) {
            // The postfix form is the one that takes an `int`.
            let operands = [operand, Value::integer(0)];
            let operands = &operands[..1 + usize::from(is_postfix)];
            let result = self.overloaded(&classes::symbol(operator).repeat(2), operands)?;
            return result.ok_or_else(Error::not_a_number);
        }
        let old = operand.fetched(self.context)?;
        let new = self.assign(&old, &self.binary(operator, &old, &Value::integer(1))?)?;
        Ok(if is_postfix { old } else { new })
    }

    pub fn assign(self, left: &Value, right: &Value) -> Result<Value> {
        let context = self.context;
        if self.is_dry {
            return Ok(if left.whole_convenience_variable().is_some() {
                right
            } else {
                left
            }
            .clone());
        }
        if let Some(name) = left.whole_convenience_variable() {
            if left.convenience_function() == Some(name) {
                return Err(Error::Invalid(format!(
                    "Cannot overwrite convenience function {name}"
                )));
            }
            let value = right.referent(context)?;
            let copy = match value.ty().plain() {
                TypeKind::Function { .. } => value.decayed(context)?,
                _ if value.as_slice().is_some() => value,
                _ => Value::from_bytes(
                    value.ty().clone(),
                    value.bytes(context)?,
                    value.pointer_space(),
                ),
            };
            context.store().borrow_mut().set(name, copy.clone());
            return Ok(copy);
        }
        let mut left = left.referent(context)?;
        if !classes::is_object(right) {
            left = left.converted_implicitly(context)?;
        }
        left.store(
            &self
                .initialize(left.ty(), left.pointer_space(), right)?
                .known_bytes(context)?,
            context,
        )
    }

    /// The elements take the type of the first, or the common type if they are different kinds of
    /// number.
    fn array(self, elements: &[Node]) -> Result<Value> {
        let values = self.all(elements)?;
        let first = values.first().ok_or_else(|| Error::Syntax("}".into()))?;
        let scalars: Option<Vec<_>> = values.iter().map(|value| Scalar::of(value.ty())).collect();
        let common = scalars
            .filter(|all| all.iter().any(|scalar| *scalar != all[0]) && all[0] != Scalar::Pointer);
        let ty = common
            .and_then(|all| all.into_iter().reduce(Scalar::common))
            .map_or(first.ty().clone(), Scalar::ty);
        self.array_of(
            &ty,
            values.len() as u64,
            first.pointer_space(),
            values.into_iter(),
        )
    }

    fn all(self, nodes: &[Node]) -> Result<Vec<Value>> {
        nodes
            .iter()
            .map(|node| self.evaluate(node)?.referent(self.context))
            .collect()
    }
}
