//! Choosing among functions of one name, by the main rules of C++.

use crate::lookup::find_base;
use crate::types::{Scalar, pointee_of, record_of};
use crate::{Error, Result, Value, type_name};
use debuginfo::{Type, TypeKind};

/// How well an argument suits a parameter, best first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Exact,
    Promotion,
    Conversion,
    Ellipsis,
}

pub fn parameters_of(function: &Type) -> &[Type] {
    if let TypeKind::Function { parameters, .. } = function.plain() { parameters } else { &[] }
}

pub fn are_alike(ours: &[Type], theirs: &[Type]) -> bool {
    ours.iter().map(bare_name).eq(theirs.iter().map(bare_name))
}

/// Without typedefs and qualifiers, at any level.
fn bare_name(ty: &Type) -> String {
    let inner = |ty: &Type| match ty.plain() {
        TypeKind::Pointer(target) | TypeKind::Reference { target, .. } => Some(target.clone()),
        _ => None,
    };
    let level = |ty: Type| match ty.plain() {
        TypeKind::Pointer(_) => "*".into(),
        TypeKind::Reference { .. } => "&".into(),
        // Compilers and literals spell these in several ways.
        TypeKind::Base { size, encoding, .. } => format!("{encoding:?}{size}"),
        plain => type_name(&Type::new(plain.clone())),
    };
    std::iter::successors(Some(ty.clone()), inner).take(debuginfo::MAX_TYPE_DEPTH).map(level).collect()
}

fn referred(ty: &Type) -> &Type {
    if let TypeKind::Reference { target, .. } = ty.plain() { target } else { ty }
}

fn fit(argument: &Type, parameter: &Type) -> Option<Fit> {
    let (argument, parameter) = (referred(argument), referred(parameter));
    let argument = match argument.plain() {
        TypeKind::Array { element, .. } if !(argument.is_vector() && parameter.is_vector()) => &element.pointer(),
        TypeKind::Function { .. } => &argument.pointer(),
        _ => argument,
    };
    if bare_name(argument) == bare_name(parameter) {
        return Some(Fit::Exact);
    }
    if let (Some(source), Some(target)) = (pointee_of(argument), pointee_of(parameter)) {
        let converts = matches!(target.plain(), TypeKind::Void) || find_base(source, target).is_some();
        return converts.then_some(Fit::Conversion);
    }
    if record_of(parameter).is_some() {
        return find_base(argument, parameter).map(|_| Fit::Conversion);
    }
    match (Scalar::of(argument)?, Scalar::of(parameter)?) {
        (Scalar::Pointer, to) => (to == Scalar::Bool).then_some(Fit::Conversion),
        // Zero is a pointer too, where nothing else will do.
        (from, Scalar::Pointer) => from.is_integer().then_some(Fit::Ellipsis),
        _ if matches!(parameter.plain(), TypeKind::Enum(_)) => None,
        (Scalar::FLOAT, Scalar::DOUBLE) => Some(Fit::Promotion),
        (from, to) if from.is_integer() && from.promoted() == to || (from, to) == (Scalar::Bool, Scalar::INT) => {
            Some(Fit::Promotion)
        }
        _ => Some(Fit::Conversion),
    }
}

fn fits(arguments: &[Value], function: &Type) -> Option<Vec<Fit>> {
    let TypeKind::Function { parameters, is_variadic, .. } = function.plain() else { return None };
    let of_argument = |(index, argument): (usize, &Value)| match parameters.get(index) {
        Some(parameter) => fit(argument.ty(), parameter),
        None => is_variadic.then_some(Fit::Ellipsis),
    };
    arguments.iter().enumerate().map(of_argument).collect::<Option<_>>().filter(|_| arguments.len() >= parameters.len())
}

/// The candidate that suits every argument at least as well as any other does. A sole one is taken as it is.
pub fn choose<T>(name: &str, mut candidates: Vec<T>, type_of: fn(&T) -> &Type, arguments: &[Value]) -> Result<T> {
    if candidates.len() == 1 {
        return Ok(candidates.remove(0));
    }
    let viable: Vec<_> = candidates.into_iter().filter_map(|it| Some((fits(arguments, type_of(&it))?, it))).collect();
    let beats = |(ours, own): &(Vec<Fit>, T), (theirs, other): &(Vec<Fit>, T)| match ours == theirs {
        true => are_alike(parameters_of(type_of(own)), parameters_of(type_of(other))),
        false => ours.iter().zip(theirs).all(|(ours, theirs)| ours <= theirs),
    };
    let best = viable.iter().position(|own| viable.iter().all(|other| beats(own, other)));
    let complaint = if viable.is_empty() { "No overload of" } else { "More than one overload of" };
    let refusal =
        || Error::Invalid(format!("{complaint} {name} suits those arguments. Cast them to its parameters' types."));
    best.and_then(|index| viable.into_iter().nth(index)).map(|(_, chosen)| chosen).ok_or_else(refusal)
}
