//! The empty base classes that nvcc does not describe, where a class's name tells which they are.
//! libcu++'s printers look for each part of a tuple or an mdspan among those.

use crate::printers::{instance, instance_of, integer_argument};
use crate::types::empty_class;
use debuginfo::{BaseClass, BaseOffset, Record, Type, TypeKind};

/// The templates that have a base `PART<index, argument, …>` for each of their arguments: the name
/// of each, how many arguments come before those, and the name of its `PART`.
const COMPRESSED: [(&str, usize, &str); 2] = [
    ("__mdspan_ebco", 0, "__mdspan_ebco_impl"),
    ("__tuple_impl", 1, "__tuple_leaf"),
];

/// The bases of a class in device code that are not among its [`Record::bases`].
pub fn omitted_bases(class: &Record) -> Vec<Type> {
    let find = || {
        let name = super::class_name(class).filter(|_| class.size.is_some())?;
        let own = instance(name)?;
        let (_, skipped, part) = COMPRESSED.iter().find(|it| it.0 == own.template)?;
        let (namespace, _) = name.split_once(own.template)?;
        let index_of =
            |base: &BaseClass| integer_argument(instance_of(&base.ty)?.arguments.first()?);
        let described: Vec<_> = class.bases.iter().map(index_of).collect::<Option<_>>()?;
        let arguments = (0..).zip(own.arguments.get(*skipped..)?);
        let omitted = arguments.filter(|(index, _)| !described.contains(index));
        let bases = omitted.map(|(index, argument)| {
            let name = format!("{namespace}{part}<{index}, {argument}>");
            derived_from(empty_class(argument), &name)
        });
        Some(bases.collect())
    };
    find().unwrap_or_default()
}

fn derived_from(base: Type, name: &str) -> Type {
    let mut kind = empty_class(name).kind().clone();
    if let TypeKind::Record(class) = &mut kind {
        class.bases.push(BaseClass {
            ty: base,
            offset: BaseOffset::Fixed(0),
            mangled_name: None,
        });
    }
    Type::new(kind)
}
