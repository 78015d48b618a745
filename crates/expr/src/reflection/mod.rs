//! Values and types as scripts take them apart: one operation at a time, with no printer or
//! overloaded operator in the way.

mod empty_bases;
mod operation;

pub use crate::types::enumerator_scope;
pub use empty_bases::omitted_bases;
pub use operation::{Operation, Shortcut};

use crate::types::{self, Scalar, record_of};
use crate::{Context, Error, Expression, Names, Result, Value, lookup, parse, printers, type_name};
use debuginfo::{MAX_TYPE_DEPTH, Qualifier, Record, Type, TypeKind};
use target::Missing;

/// An argument of a class template.
pub enum TemplateArgument {
    /// That of a type parameter.
    Type(Type),
    /// That of any other parameter.
    Value(Value),
}

/// A class's name as scripts match it, which is the same on the host and the device.
pub fn class_name(class: &Record) -> Option<&str> {
    class.full_name.as_deref().or(class.name.as_deref())
}

/// Like [`type_name`], with its class named by [`class_name`].
pub fn full_type_name(ty: &Type) -> String {
    let core = |ty: &Type| match ty.kind() {
        TypeKind::Record(class) if let Some(name) = class.full_name.as_deref() => name.into(),
        _ => type_name::core_name(ty),
    };
    crate::print::printable(&type_name::declaration_with(ty, "", false, &core))
}

/// The type that `name` spells, where `names` gives the names their meaning.
pub fn type_named(name: &str, names: &dyn Names) -> Result<Type> {
    let parsed = || parse::type_id(name, names).ok().flatten();
    let ty = match name.contains('<') {
        true => names.type_named(name).or_else(parsed),
        false => parsed().or_else(|| names.type_named(name)),
    };
    let ty = ty.or_else(|| inherited_type(name, names));
    ty.ok_or_else(|| Error::Invalid(format!("No type named {name}.")))
}

/// `Class::name`, where a base of the class declares the name.
fn inherited_type(name: &str, names: &dyn Names) -> Option<Type> {
    let (class, member) = name.rsplit_once("::").filter(|_| !name.ends_with('>'))?;
    let class = names.type_named(class)?;
    let declared = |base: &Record| names.type_named(&format!("{}::{member}", base.name.as_ref()?));
    Some(lookup::search(&class, declared)?.1)
}

/// Whether an integer, a pointer or a reference of at most 8 bytes is signed. `None` for any
/// other type.
pub fn word_signedness(ty: &Type) -> Option<bool> {
    if matches!(ty.plain(), TypeKind::Reference { .. }) {
        return Some(false);
    }
    let scalar = Scalar::of(ty).filter(|scalar| !scalar.is_float() && scalar.size() <= 8)?;
    Some(scalar.is_signed())
}

/// The alignment of a type in bytes.
pub fn alignment(ty: &Type) -> u64 {
    types::align_of(ty)
}

/// The outermost qualifiers, and the type under them and, if `sees_through`, under its typedefs.
fn peel(mut ty: &Type, sees_through: bool) -> (Vec<Qualifier>, &Type) {
    let mut qualifiers = Vec::new();
    for _ in 0..MAX_TYPE_DEPTH {
        ty = match ty.kind() {
            TypeKind::Typedef { target, .. } if sees_through => target,
            TypeKind::Qualified(Qualifier::Vector, _) => break,
            TypeKind::Qualified(qualifier, target) => {
                qualifiers.push(*qualifier);
                target
            }
            _ => break,
        };
    }
    (qualifiers, ty)
}

/// The type without its outermost qualifiers, that of an address space included.
pub fn unqualified(ty: &Type) -> Type {
    peel(ty, false).1.clone()
}

/// The type that its outermost typedefs stand for, with the qualifiers of them all.
pub fn without_typedefs(ty: &Type) -> Type {
    let (qualifiers, core) = peel(ty, true);
    let inside_out = qualifiers.into_iter().rev();
    inside_out.fold(core.clone(), |ty, it| types::qualified(it, ty))
}

/// Argument `index` of a class template's instance, counting each of a parameter pack.
pub fn template_argument(
    ty: &Type,
    index: usize,
    context: &dyn Context,
) -> Result<TemplateArgument> {
    let class = match ty.plain() {
        TypeKind::Reference { target, .. } => record_of(target),
        _ => record_of(ty),
    };
    let not_a_template = || Error::invalid("Type is not a template.");
    let class = class.ok_or_else(not_a_template)?;
    let instance = class_name(class).and_then(printers::instance);
    let spellings = instance.ok_or_else(not_a_template)?.arguments;
    let Some(&spelling) = spellings.get(index) else {
        return Err(Error::Invalid(format!("No argument {index} in template.")));
    };
    // Compilers describe some arguments or none, and the name tells the rest.
    let type_count = |end: usize| spellings[..end].iter().filter(|it| !is_literal(it)).count();
    if !is_literal(spelling) {
        if type_count(spellings.len()) == class.template_types.len() {
            let described = class.template_types[type_count(index)].clone();
            return Ok(TemplateArgument::Type(described));
        }
        let mut described = class.template_types.iter();
        let found = described.find(|ty| type_name(ty) == spelling).cloned();
        if let Some(ty) = found.or_else(|| type_named(spelling, context).ok()) {
            return Ok(TemplateArgument::Type(ty));
        }
    }
    let value = Expression::parse(spelling, context).and_then(|it| it.evaluate(context));
    // nvcc does not describe the enumerations and the tag classes that no variable has.
    let number = printers::integer_argument(spelling).and_then(|it| it.try_into().ok());
    match value.ok().or(number.map(Value::integer)) {
        Some(value) => Ok(TemplateArgument::Value(value)),
        None if class.full_name.is_some() && !is_literal(spelling) => {
            Ok(TemplateArgument::Type(types::opaque_class(spelling, None)))
        }
        None => Err(Error::Invalid(format!("No type named {spelling}."))),
    }
}

fn is_literal(spelling: &str) -> bool {
    let is_cast = spelling.starts_with('(') && !spelling.starts_with("(anonymous namespace)");
    is_cast
        || spelling.starts_with(|c: char| c.is_ascii_digit() || "-'&".contains(c))
        || matches!(spelling, "true" | "false" | "nullptr")
}

/// A value of this type that the compiler has kept nowhere.
pub fn optimized_out(ty: Type) -> Value {
    Value::missing(ty, Missing::OptimizedOut)
}

/// The type of a polymorphic object, or of a pointer or a reference to one, with its true class.
pub fn dynamic_type(value: &Value, context: &dyn Context) -> Type {
    let true_class =
        |object: Result<Value>| Some(object.ok()?.complete_object(context)?.ty().clone());
    let dynamic = match value.ty().plain() {
        TypeKind::Pointer(_) => true_class(value.pointee(0, context)).map(|ty| ty.pointer()),
        &TypeKind::Reference { is_rvalue, .. } => true_class(value.referent(context))
            .map(|target| Type::new(TypeKind::Reference { target, is_rvalue })),
        _ => true_class(Ok(value.clone())),
    };
    dynamic.unwrap_or_else(|| value.ty().clone())
}
