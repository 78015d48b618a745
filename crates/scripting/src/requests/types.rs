//! Requests about types.

use super::{Answer, Server, answer};
use crate::catalog::{HeldNumber, TypeNumber};
use debuginfo::{BaseOffset, Encoding, Enum, Qualifier, Record, RecordKind, Type, TypeKind};
use engine::{Result, refuse};
use expr::reflection::{self, TemplateArgument};
use expr::{Scalar, type_name};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TypeRequest {
    LookUp {
        name: String,
        frame: Option<HeldNumber>,
    },
    Derive {
        ty: TypeNumber,
        how: Derivation,
    },
    Array {
        ty: TypeNumber,
        count: u64,
    },
    /// Answers with nothing for a type that cannot have any.
    Fields {
        ty: TypeNumber,
    },
    /// Answers with a type's number, or with a value.
    TemplateArgument {
        ty: TypeNumber,
        index: usize,
    },
}

#[derive(Deserialize, Clone, Copy)]
#[serde(rename_all = "snake_case")]
pub enum Derivation {
    Target,
    WithoutTypedefs,
    Unqualified,
    Pointer,
    Reference,
    Const,
    Volatile,
    Vector,
}

/// What Python is told of each type when it first meets it.
#[derive(Serialize)]
pub struct TypeDescription {
    number: TypeNumber,
    text: String,
    /// The end of the name of its `TYPE_CODE_` constant.
    code: &'static str,
    /// The code of what its typedefs stand for.
    plain_code: &'static str,
    name: Option<String>,
    tag: Option<String>,
    size: u64,
    alignment: u64,
    /// The elements of an array.
    length: Option<u64>,
    is_signed: bool,
    /// The greatest value of an integer or an address of at most 8 bytes.
    largest: Option<u64>,
}

impl TypeDescription {
    pub fn of(number: TypeNumber, ty: &Type) -> Self {
        let bare = reflection::unqualified(ty);
        let tag = match bare.kind() {
            TypeKind::Record(class) => reflection::class_name(class).map(String::from),
            TypeKind::Enum(Enum { name, .. }) => name.clone(),
            _ => None,
        };
        let has_own_name = matches!(
            bare.kind(),
            TypeKind::Base { .. } | TypeKind::Typedef { .. } | TypeKind::Void
        );
        let size = match ty.plain() {
            TypeKind::Void | TypeKind::Function { .. } => 1,
            _ => ty.size().unwrap_or(0),
        };
        let scalar = Scalar::of(ty);
        let largest = reflection::word_signedness(ty).map(|is_signed| match scalar {
            Some(Scalar::Bool) => 1,
            _ => u64::MAX >> (64 - 8 * size + u64::from(is_signed)),
        });
        Self {
            number,
            text: reflection::full_type_name(ty),
            code: match bare.kind() {
                TypeKind::Typedef { .. } => "TYPEDEF",
                _ => code_of(ty),
            },
            plain_code: code_of(ty),
            name: tag.clone().or(has_own_name.then(|| type_name(&bare))),
            tag,
            size,
            alignment: reflection::alignment(ty),
            length: match ty.plain() {
                TypeKind::Array { count, .. } => Some(count.unwrap_or(0)),
                _ => None,
            },
            is_signed: scalar.is_some_and(|it| it.is_signed() || it.is_float()),
            largest,
        }
    }
}

fn code_of(ty: &Type) -> &'static str {
    match ty.plain() {
        TypeKind::Base { name, encoding, .. } => match encoding {
            Encoding::Bool => "BOOL",
            Encoding::Float | Encoding::Bfloat16 => "FLT",
            Encoding::Complex => "COMPLEX",
            _ if matches!(&**name, "char8_t" | "char16_t" | "char32_t") => "CHAR",
            _ => "INT",
        },
        TypeKind::Pointer(_) => "PTR",
        TypeKind::Reference { is_rvalue, .. } if *is_rvalue => "RVALUE_REF",
        TypeKind::Reference { .. } => "REF",
        TypeKind::MemberPointer { size: 16, .. } => "METHODPTR",
        TypeKind::MemberPointer { .. } => "MEMBERPTR",
        TypeKind::Array { .. } => "ARRAY",
        TypeKind::Record(record) if record.kind == RecordKind::Union => "UNION",
        TypeKind::Record(_) => "STRUCT",
        TypeKind::Enum(_) => "ENUM",
        TypeKind::Function { .. } => "FUNC",
        _ => "VOID",
    }
}

#[derive(Serialize, Default)]
struct FieldDescription {
    name: Option<String>,
    ty: Option<TypeNumber>,
    is_base: bool,
    is_artificial: bool,
    /// `None` for a static member, a virtual base and an enumerator.
    bit_offset: Option<u64>,
    bit_size: u32,
    /// An enumerator's value.
    number: Option<i64>,
}

fn derived(ty: &Type, how: Derivation) -> Result<Type> {
    let qualified = |qualifier| Type::new(TypeKind::Qualified(qualifier, ty.clone()));
    Ok(match how {
        Derivation::Target => target_of(ty)?,
        Derivation::WithoutTypedefs => reflection::without_typedefs(ty),
        Derivation::Unqualified => reflection::unqualified(ty),
        Derivation::Pointer => ty.pointer(),
        Derivation::Reference => Type::new(TypeKind::Reference {
            target: ty.clone(),
            is_rvalue: false,
        }),
        Derivation::Const => qualified(Qualifier::Const),
        Derivation::Volatile => qualified(Qualifier::Volatile),
        Derivation::Vector => qualified(Qualifier::Vector),
    })
}

fn target_of(ty: &Type) -> Result<Type> {
    if let TypeKind::Typedef { target, .. } = reflection::unqualified(ty).kind() {
        return Ok(target.clone());
    }
    Ok(match ty.plain() {
        TypeKind::Pointer(target)
        | TypeKind::Reference { target, .. }
        | TypeKind::MemberPointer { target, .. }
        | TypeKind::Array {
            element: target, ..
        }
        | TypeKind::Function { result: target, .. } => target.clone(),
        TypeKind::Enum(_) if let Some(underlying) = Scalar::of(ty) => underlying.ty(),
        TypeKind::Base {
            name,
            size,
            encoding: Encoding::Complex,
        } => Type::base(
            name.trim_start_matches("complex "),
            size / 2,
            Encoding::Float,
        ),
        _ => refuse!("Type does not have a target."),
    })
}

impl Server<'_, '_> {
    pub(super) fn serve_type(&mut self, request: &TypeRequest) -> Answer {
        let known = |number: &TypeNumber| self.catalog().ty(*number);
        let ty = match request {
            TypeRequest::LookUp { name, frame } => {
                self.in_frame(*frame, |context| Ok(reflection::type_named(name, context)?))?
            }
            TypeRequest::Derive { ty, how } => derived(&known(ty)?, *how)?,
            TypeRequest::Array { ty, count } => known(ty)?.array(Some(*count)),
            TypeRequest::Fields { ty } => return answer(self.fields(&known(ty)?)),
            TypeRequest::TemplateArgument { ty, index } => {
                let ty = known(ty)?;
                return self.in_context(|context| {
                    match reflection::template_argument(&ty, *index, context)? {
                        TemplateArgument::Type(ty) => answer(self.catalog().number_of(&ty)),
                        TemplateArgument::Value(value) => answer(self.export(&value, context)),
                    }
                });
            }
        };
        answer(self.catalog().number_of(&ty))
    }

    fn fields(&self, ty: &Type) -> Option<Vec<FieldDescription>> {
        let typed = |ty: &Type| FieldDescription {
            ty: Some(self.catalog().number_of(ty)),
            ..FieldDescription::default()
        };
        Some(match ty.plain() {
            TypeKind::Record(record) => fields_of_record(record, typed),
            TypeKind::Enum(enumeration) => {
                let scope = reflection::enumerator_scope(enumeration);
                let describe = |(name, number): &(String, i64)| FieldDescription {
                    name: Some(format!("{scope}{name}")),
                    number: Some(*number),
                    ..FieldDescription::default()
                };
                enumeration.enumerators.iter().map(describe).collect()
            }
            TypeKind::Function { parameters, .. } => parameters.iter().map(typed).collect(),
            _ => return None,
        })
    }
}

/// In the order that [`reflection::Operation::Field`] counts them.
fn fields_of_record(
    record: &Record,
    typed: impl Fn(&Type) -> FieldDescription,
) -> Vec<FieldDescription> {
    let bases = record.bases.iter().map(|base| FieldDescription {
        name: Some(reflection::full_type_name(&base.ty)),
        is_base: true,
        bit_offset: match base.offset {
            BaseOffset::Fixed(bytes) => Some(bytes.wrapping_mul(8)),
            _ => None,
        },
        ..typed(&base.ty)
    });
    let members = record.members.iter().map(|member| FieldDescription {
        name: member.name.clone(),
        is_artificial: member
            .name
            .as_ref()
            .is_some_and(|it| it.starts_with("_vptr")),
        bit_offset: Some(member.bit_offset),
        bit_size: member.bit_size.unwrap_or(0),
        ..typed(&member.ty)
    });
    let statics = record.static_members.iter();
    let statics = statics.map(|(name, ty)| FieldDescription {
        name: Some(name.clone()),
        ..typed(ty)
    });
    let omitted = reflection::omitted_bases(record);
    let omitted = omitted.iter().map(|base| FieldDescription {
        name: Some(type_name(base)),
        is_base: true,
        bit_offset: Some(0),
        ..typed(base)
    });
    bases.chain(members).chain(statics).chain(omitted).collect()
}
