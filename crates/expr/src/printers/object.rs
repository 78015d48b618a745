//! Reading a library's object: its members by name, and its template's arguments.

use crate::lookup::{self, PathStep};
use crate::types::record_of;
use crate::{Context, MAX_TYPE_PARTS, Value};
use debuginfo::{Instance, Type, TypeKind};

/// A value of a library's class, with shorthands for reading it.
#[derive(Clone, Copy)]
pub struct LibraryObject<'a> {
    /// The template's name, without its arguments and its library's inner namespaces.
    pub template: &'a str,
    pub value: &'a Value,
    pub context: &'a dyn Context,
}

/// The implementation of the standard library that an object's members show it to be from.
#[derive(Clone, Copy)]
pub enum StandardLibrary {
    Gnu,
    Cuda,
}

impl<'a> LibraryObject<'a> {
    /// The data member at a dotted path such as `_M_impl._M_start`. No pointer is followed.
    pub fn field(&self, path: &str) -> Option<Value> {
        path.split('.').try_fold(self.value.clone(), |value, name| {
            data_member(&value, name, self.context)
        })
    }

    /// The first of several alternative data members that the type has.
    pub fn any_field(&self, paths: &[&str]) -> Option<Value> {
        paths.iter().find_map(|path| self.field(path))
    }

    /// The first of several alternative data members, and the library that spells it so.
    pub fn library_field(&self, paths: &[&str]) -> Option<(Value, StandardLibrary)> {
        paths.iter().find_map(|path| {
            let library = match path.starts_with("_M_") {
                true => StandardLibrary::Gnu,
                false => StandardLibrary::Cuda,
            };
            Some((self.field(path)?, library))
        })
    }

    /// The integer or the address in the data member at `path`, if it can be read.
    pub fn number(&self, path: &str) -> Option<u64> {
        Some(self.field(path)?.to_i64(self.context).ok()? as u64)
    }

    /// Whether the debug information has left out the template's namespace, as nvcc's does.
    pub fn is_unqualified(&self) -> bool {
        !self.template.contains("::")
    }

    /// The template's name, with the namespace of `library` if it has lost its own.
    pub fn title(&self, library: StandardLibrary) -> String {
        match library {
            _ if !self.is_unqualified() => self.template.into(),
            StandardLibrary::Gnu => format!("std::{}", self.template),
            StandardLibrary::Cuda => format!("cuda::std::{}", self.template),
        }
    }

    /// The template's arguments as the type's name spells them. nvcc spells a type by whichever
    /// typedef it met first, but a number always as a number.
    pub fn arguments(&self) -> Vec<&'a str> {
        instance_of(self.value.ty()).map_or(Vec::new(), |instance| instance.arguments)
    }
}

/// A data member of a record or of one of its bases.
pub fn data_member(record: &Value, name: &str, context: &dyn Context) -> Option<Value> {
    let (mut path, member) = lookup::search(record.ty(), |class| {
        class
            .members
            .iter()
            .find(|it| it.name.as_deref() == Some(name))
    })?;
    path.push(PathStep::Field(member));
    record.follow(&path, context).ok()
}

/// A template's argument, counting only those that are types.
pub fn type_argument(value: &Value, index: usize) -> Option<Type> {
    record_of(value.ty())?.template_types.get(index).cloned()
}

/// The template and the arguments in a type's name, if it ends with some.
pub fn instance(name: &str) -> Option<Instance<'_>> {
    name.trim_end().strip_suffix('>')?;
    let mut instance = debuginfo::instances(name).pop()?;
    instance.arguments.retain(|argument| !argument.is_empty());
    Some(instance)
}

/// The template and the arguments of a class.
pub fn instance_of(ty: &Type) -> Option<Instance<'_>> {
    instance(record_of(ty)?.name.as_deref()?)
}

/// A template's argument as a number, however it is spelt: `3`, `3UL` or `(short)3`.
pub fn integer_argument(text: &str) -> Option<i128> {
    let number = match text.strip_prefix('(') {
        Some(cast) => cast.split_once(')')?.1,
        None => text,
    };
    number.trim_end_matches(['u', 'U', 'l', 'L']).parse().ok()
}

/// An object and all the bases, members and elements inside it, each before its own parts and in
/// the order of their declarations. A part that `is_opaque` is not entered. `None` if they are too
/// many.
pub fn parts_of(
    object: &Value,
    context: &dyn Context,
    is_opaque: impl Fn(&Value) -> bool,
) -> Option<Vec<Value>> {
    let mut found = Vec::new();
    let mut pending = vec![object.clone()];
    while let Some(value) = pending.pop() {
        let first_inner = pending.len();
        match value.ty().plain() {
            _ if is_opaque(&value) => {}
            TypeKind::Record(record) => {
                for base in &record.bases {
                    pending.push(value.base(base, context).ok()?);
                }
                pending.extend(record.members.iter().map(|member| value.field(member)));
            }
            TypeKind::Array { element, count } => {
                let count = count.filter(|&count| count <= MAX_TYPE_PARTS as u64)?;
                let size = element.size()?;
                let element = |index: u64| value.part(element, index.wrapping_mul(size));
                pending.extend((0..count).map(element));
            }
            _ => {}
        }
        pending[first_inner..].reverse();
        found.push(value);
        if found.len() + pending.len() > MAX_TYPE_PARTS {
            return None;
        }
    }
    Some(found)
}

/// The numbers and pointers among [`parts_of`] an object.
pub fn scalars_of(object: &Value, context: &dyn Context) -> Option<Vec<Value>> {
    let mut parts = parts_of(object, context, |_| false)?;
    parts.retain(|part| {
        !matches!(
            part.ty().plain(),
            TypeKind::Record(_) | TypeKind::Array { .. }
        )
    });
    Some(parts)
}
