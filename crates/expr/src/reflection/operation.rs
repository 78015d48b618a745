//! One operation on values, and whether its answer holds for other values of the same types.

use super::word_signedness;
use crate::ast::{Cast, Node, NodeKind, Unary};
use crate::evaluate::SyntaxEvaluator;
use crate::lookup::{FoundMember, PathStep, find_base, find_member, fixed_offset};
use crate::types::{self, Scalar, pointee_of, record_of};
use crate::{Context, Error, Result, Value, type_name};
use debuginfo::{Type, TypeKind};
use target::{Bytes, Operator};

/// What a script does to a value, which is the first of the operands.
pub enum Operation {
    /// `value.name` or `value->name`.
    Member(String),
    /// The part at this position among this class's bases, members, static members and
    /// [omitted bases](super::omitted_bases).
    Field(Type, usize),
    /// `value[second]`.
    Index,
    /// `*value`.
    Dereference,
    /// What a pointer or a reference leads to.
    Referent,
    /// `&value`.
    AddressOf,
    /// A reference to the value.
    Reference,
    /// `(type) value`.
    Cast(Type),
    /// `reinterpret_cast<type>(value)`.
    Reinterpret(Type),
    /// `dynamic_cast<type>(value)`.
    DynamicCast(Type),
    /// `-value`.
    Negate,
    /// `~value`.
    Complement,
    /// `value OPERATOR second`.
    Binary(Operator),
    /// See [`Value::characters`].
    Characters(Option<u64>),
    /// `value(the others)`.
    Call,
}

/// Says that an operation gives a result of the same type for all operands of the same types.
///
/// Let the first operand's start be its number if it is an integer, a pointer or a reference, and
/// otherwise its address. [`Operation::AddressOf`] starts from the address unless it is given a
/// reference. The result's address or number is then `start + offset + second * stride`, where
/// `start` is positive. A binary operator gives what it does for unbounded integers, where those
/// are not negative and the result fits, with `stride` bytes to each unit of a pointer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shortcut {
    /// In bytes.
    pub offset: i64,
    /// In bytes.
    pub stride: u64,
}

impl Shortcut {
    fn at(offset: u64) -> Self {
        Self {
            offset: offset as i64,
            stride: 0,
        }
    }

    fn by(stride: u64) -> Self {
        Self { offset: 0, stride }
    }
}

fn literal(value: &Value) -> Result<Box<Node>> {
    Node::new(NodeKind::Literal(value.clone())).map(Box::new)
}

fn evaluate(kind: NodeKind, context: &dyn Context) -> Result<Value> {
    SyntaxEvaluator::new(context).evaluate(&Node::new(kind)?)
}

fn cast(value: &Value, ty: &Type, how: Cast, context: &dyn Context) -> Result<Value> {
    evaluate(NodeKind::Cast(how, ty.clone(), literal(value)?), context)
}

/// What a pointer or a reference leads to, or else the type itself.
fn behind(ty: &Type) -> &Type {
    match ty.plain() {
        TypeKind::Pointer(target) | TypeKind::Reference { target, .. } => target,
        _ => ty,
    }
}

/// How far an object of class `to` lies from the `from` that it contains or is part of. `None` if
/// only the object can tell.
fn class_distance(from: &Type, to: &Type) -> Option<u64> {
    match (find_base(from, to), find_base(to, from)) {
        (Some(path), _) => fixed_offset(&path),
        (None, Some(path)) => fixed_offset(&path).map(u64::wrapping_neg),
        (None, None) => Some(0),
    }
}

impl Operation {
    /// Does the operation to `value`, and to the `others` if it takes more operands.
    pub fn apply(&self, value: &Value, others: &[Value], context: &dyn Context) -> Result<Value> {
        let second = || others.first().ok_or_else(Error::not_a_number);
        let unary = |operator| evaluate(NodeKind::Unary(operator, literal(value)?), context);
        let is_class = record_of(value.referent(context)?.ty()).is_some();
        match self {
            Self::Member(name) => member(value, name, context),
            Self::Field(class, index) => field(value, class, *index, context),
            Self::Index if is_class => Err(Error::invalid("Cannot subscript requested type.")),
            Self::Index => evaluate(
                NodeKind::Index(literal(value)?, literal(second()?)?),
                context,
            ),
            Self::Dereference if is_class => value.pointee(0, context),
            Self::Dereference => unary(Unary::Dereference),
            Self::Referent => match value.ty().plain() {
                TypeKind::Pointer(_) => value.pointee(0, context),
                TypeKind::Reference { .. } => value.referent(context),
                _ => Err(Error::invalid(
                    "Trying to get the referenced value from a value which is neither a pointer \
                     nor a reference.",
                )),
            },
            Self::AddressOf => address_of(value, context),
            Self::Reference => {
                let pointer = address_of(value, context)?;
                let reference = Type::new(TypeKind::Reference {
                    target: behind(pointer.ty()).clone(),
                    is_rvalue: false,
                });
                Ok(pointer.part(&reference, 0))
            }
            Self::Cast(ty) if is_class && record_of(ty).is_some() => cast_class(value, ty, context),
            Self::Cast(ty) if is_class && Scalar::of(behind(value.ty())).is_none() => {
                reinterpret_object(value, ty, context)
            }
            Self::Cast(ty) => cast(value, ty, Cast::Convert, context),
            Self::Reinterpret(ty) => cast(value, ty, Cast::Reinterpret, context),
            Self::DynamicCast(ty) => dynamic_cast(value, ty, context),
            Self::Negate => unary(Unary::Negate),
            Self::Complement => unary(Unary::Complement),
            Self::Binary(operator) => binary(*operator, value, second()?, context),
            Self::Characters(length) => value.characters(*length, context),
            Self::Call => {
                let arguments = others.iter().map(|argument| Ok(*literal(argument)?));
                let arguments = arguments.collect::<Result<_>>()?;
                evaluate(NodeKind::Call(literal(value)?, arguments), context)
            }
        }
    }

    /// How to find the result for other operands of these types, given that this one is `result`.
    pub fn shortcut(&self, value: &Value, others: &[Value], result: &Value) -> Option<Shortcut> {
        let ty = value.ty();
        let is_word = word_signedness(ty).is_some();
        let is_reference = matches!(ty.plain(), TypeKind::Reference { .. });
        if !is_word && value.address().is_none() {
            return None;
        }
        let is_in_memory = result.address().is_some();
        match self {
            Self::Member(name) if is_in_memory => match find_member(behind(ty), name)? {
                FoundMember::Field(path) => fixed_offset(&path).map(Shortcut::at),
                _ => None,
            },
            Self::Field(class, index) if is_in_memory => {
                let own = fixed_offset(&[step_to(class, *index)?])?;
                let path = find_base(behind(ty), class)?;
                Some(Shortcut::at(fixed_offset(&path)? + own))
            }
            Self::Index if is_in_memory && !is_reference => match ty.plain() {
                TypeKind::Pointer(element) | TypeKind::Array { element, .. } => {
                    element.size().map(Shortcut::by)
                }
                _ => None,
            },
            Self::Dereference if pointee_of(ty).is_some() => Some(Shortcut::at(0)),
            Self::Referent | Self::AddressOf => Some(Shortcut::at(0)),
            Self::Cast(to) if record_of(to).is_some() => {
                let is_class = record_of(behind(ty)).is_some() && pointee_of(ty).is_none();
                let distance = class_distance(behind(ty), to);
                distance
                    .filter(|_| is_class && is_in_memory)
                    .map(Shortcut::at)
            }
            Self::Cast(to) | Self::Reinterpret(to) if is_word && !is_reference => {
                self.cast_shortcut(ty, to)
            }
            Self::Binary(operator) if is_word && !is_reference => {
                binary_shortcut(*operator, value, others.first()?)
            }
            _ => None,
        }
    }

    fn cast_shortcut(&self, from: &Type, to: &Type) -> Option<Shortcut> {
        Scalar::of(to).filter(|_| word_signedness(to).is_some())?;
        match (pointee_of(from), pointee_of(to)) {
            (_, Some(target)) if types::space_of(target).is_some() => None,
            (Some(from), Some(to)) if matches!(self, Self::Cast(_)) => {
                class_distance(from, to).map(Shortcut::at)
            }
            _ => Some(Shortcut::at(0)),
        }
    }
}

fn binary_shortcut(operator: Operator, left: &Value, right: &Value) -> Option<Shortcut> {
    Scalar::of(right.ty()).filter(|_| word_signedness(right.ty()).is_some())?;
    // A bit field is promoted by its width, which its type does not tell.
    if left.bit_field().is_some() || right.bit_field().is_some() {
        return None;
    }
    let stride = |target| types::size_of(target).ok().filter(|&size| size > 0);
    match (pointee_of(left.ty()), pointee_of(right.ty())) {
        (Some(a), Some(b)) => {
            let is_same_space = types::space_of(a) == types::space_of(b)
                && (left.pointer_space() == right.pointer_space() || types::space_of(a).is_none());
            if !is_same_space || class_distance(a, b) != Some(0) {
                return None;
            }
            match operator {
                Operator::Subtract => stride(a).map(Shortcut::by),
                _ => Some(Shortcut::by(1)),
            }
        }
        _ if types::is_comparison(operator) => Some(Shortcut::by(1)),
        (Some(target), None) => stride(target).map(Shortcut::by),
        (None, Some(_)) => None,
        (None, None) => Some(Shortcut::by(1)),
    }
}

fn address_of(value: &Value, context: &dyn Context) -> Result<Value> {
    let object = value.referent(context)?;
    Ok(Value::pointer_to(object.ty(), object.require_address()?))
}

/// Unlike `value.name` in an expression, it never looks behind a smart pointer.
fn member(value: &Value, name: &str, context: &dyn Context) -> Result<Value> {
    let object = value.object(context)?;
    match find_member(object.ty(), name) {
        Some(_) => object.member(name, context),
        None => Err(Error::Invalid(format!("There is no member named {name}."))),
    }
}

/// The base or the data member at a position. Static members come after those.
fn step_to(class: &Type, index: usize) -> Option<PathStep<'_>> {
    let record = record_of(class)?;
    let bases = record.bases.iter().map(PathStep::Base);
    let members = record.members.iter().map(PathStep::Field);
    bases.chain(members).nth(index)
}

fn field(value: &Value, class: &Type, index: usize, context: &dyn Context) -> Result<Value> {
    let object = value.object(context)?;
    let foreign = || Error::invalid("Invalid lookup for a field not contained in the value.");
    let record = record_of(class).ok_or_else(foreign)?;
    let is_unnamed_twin =
        record.name.is_none() && record_of(object.ty()).is_some_and(|own| own.name.is_none());
    let part = match find_base(object.ty(), class) {
        _ if is_unnamed_twin && object.ty().size() == class.size() => object,
        Some(path) => object.follow(&path, context)?,
        None => return Err(foreign()),
    };
    match step_to(class, index) {
        Some(step) => part.follow(&[step], context),
        None => {
            let position = index - record.bases.len() - record.members.len();
            if let Some((name, _)) = record.static_members.get(position) {
                return part.member(name, context);
            }
            let omitted = super::omitted_bases(record);
            let base = omitted.get(position - record.static_members.len());
            Ok(part.part(base.ok_or_else(foreign)?, 0))
        }
    }
}

/// An object as one of its bases, or as the object that it is a base of.
fn cast_class(value: &Value, ty: &Type, context: &dyn Context) -> Result<Value> {
    let object = value.referent(context)?;
    match (find_base(object.ty(), ty), object.address()) {
        (Some(path), _) => Ok(object.follow(&path, context)?.part(ty, 0)),
        (None, Some(_)) => {
            let distance = class_distance(object.ty(), ty)
                .ok_or_else(|| Error::invalid("Cannot cast from a virtual base class."))?;
            Ok(object.part(ty, distance))
        }
        (None, None) if ty.size() == Some(0) => Ok(object.part(ty, 0)),
        (None, None) => cast(&object, ty, Cast::Convert, context),
    }
}

/// As in GDB, an object that is cast to a number or a pointer is read as one.
fn reinterpret_object(value: &Value, ty: &Type, context: &dyn Context) -> Result<Value> {
    let object = value.referent(context)?;
    let fits = object.address().is_some() || object.ty().size() == ty.size();
    match Scalar::of(ty) {
        Some(_) if fits => Ok(object.part(ty, 0)),
        _ => cast(&object, ty, Cast::Convert, context),
    }
}

fn dynamic_cast(value: &Value, ty: &Type, context: &dyn Context) -> Result<Value> {
    let class = behind(ty);
    if record_of(class).is_none() || record_of(ty).is_some() {
        return Err(Error::invalid(
            "Argument to dynamic_cast must be a pointer or reference to a class.",
        ));
    }
    let part = value.object(context)?.cross_cast(class, context)?;
    match (part, pointee_of(ty)) {
        (Some(part), Some(_)) => cast(&address_of(&part, context)?, ty, Cast::Convert, context),
        (Some(part), None) => Ok(part),
        (None, Some(_)) => {
            let null = Bytes::known([0; 8]);
            Ok(Value::from_bytes(ty.clone(), null, value.pointer_space()))
        }
        (None, None) => Err(Error::Invalid(format!(
            "dynamic_cast failed: the object is no {}.",
            type_name(class)
        ))),
    }
}

/// As in GDB, arrays and objects are equal if their bytes are.
fn binary(operator: Operator, left: &Value, right: &Value, context: &dyn Context) -> Result<Value> {
    let left = left.referent(context)?;
    let right = right.referent(context)?;
    let is_aggregate = |value: &Value| {
        let kind = value.ty().plain();
        matches!(kind, TypeKind::Array { .. } | TypeKind::Record(_))
            && Scalar::of(value.ty()).is_none()
    };
    let tests_equality = matches!(operator, Operator::Equal | Operator::NotEqual);
    if tests_equality && is_aggregate(&left) && is_aggregate(&right) {
        let are_equal = left.known_bytes(context)? == right.known_bytes(context)?;
        return Ok(Value::boolean(are_equal == (operator == Operator::Equal)));
    }
    let node = NodeKind::Binary(operator, literal(&left)?, literal(&right)?);
    evaluate(node, context)
}
