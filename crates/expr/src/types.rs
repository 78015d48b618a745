//! The built-in types, and C's rules about types.

use crate::number::{FloatFormat, WideNumber, bits_of};
use crate::print::Charset;
use crate::value::BitField;
use crate::{Error, Result, type_name};
use debuginfo::{Encoding, Enum, MAX_TYPE_DEPTH, Qualifier, Record, RecordKind, Type, TypeKind};
use target::{Operator, Space};

pub const SPACE_NAMES: [(&str, Space); 7] = [
    ("global", Space::Global),
    ("shared", Space::Shared),
    ("local", Space::Local),
    ("constant", Space::Constant),
    ("parameter", Space::Parameter),
    ("generic", Space::Generic),
    ("host", Space::Host),
];

/// How the bytes of a type make one number.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scalar {
    /// One byte that is 0 or 1.
    Bool,
    /// An integer, a character or an enumeration.
    Integer {
        /// In bytes, from 1 to 16.
        size: u8,
        /// Whether it is in two's complement.
        is_signed: bool,
    },
    /// A built-in floating-point type, or a class that wraps one.
    Float(FloatFormat),
    /// An address of 8 bytes.
    Pointer,
}

impl Scalar {
    /// C's `int`.
    pub const INT: Self = Self::Integer {
        size: 4,
        is_signed: true,
    };
    /// C's `long`, of 8 bytes.
    pub const LONG: Self = Self::Integer {
        size: 8,
        is_signed: true,
    };
    /// C's `size_t`.
    pub const SIZE: Self = Self::Integer {
        size: 8,
        is_signed: false,
    };
    /// C's `float`.
    pub const FLOAT: Self = Self::Float(FloatFormat::Single);
    /// C's `double`.
    pub const DOUBLE: Self = Self::Float(FloatFormat::Double);

    /// The kind of number that a type is, if it is one. CUDA's classes for small floats count.
    pub fn of(ty: &Type) -> Option<Self> {
        let integer = |size: u64, is_signed| {
            (1..=16).contains(&size).then_some(Self::Integer {
                size: size as u8,
                is_signed,
            })
        };
        match ty.plain() {
            TypeKind::Base {
                name,
                size,
                encoding,
            } => match encoding {
                Encoding::Bool if *size == 1 => Some(Self::Bool),
                Encoding::Signed | Encoding::SignedChar => integer(*size, true),
                Encoding::Bool | Encoding::Unsigned | Encoding::UnsignedChar | Encoding::Bits => {
                    integer(*size, false)
                }
                Encoding::Float => FloatFormat::of_size(*size, name).map(Self::Float),
                Encoding::Bfloat16 => (*size == 2).then_some(Self::Float(FloatFormat::Bfloat)),
                Encoding::Complex => None,
            },
            TypeKind::Enum(enumeration) => integer(enumeration.size, enumeration.is_signed),
            TypeKind::Pointer(_) => Some(Self::Pointer),
            TypeKind::Record(record) => FloatFormat::of_class(record.name.as_deref()?)
                .filter(|format| record.size == Some(format.size() as u64))
                .map(Self::Float),
            _ => None,
        }
    }

    /// The bytes that it takes in memory.
    pub fn size(self) -> usize {
        match self {
            Self::Bool => 1,
            Self::Integer { size, .. } => size.into(),
            Self::Float(format) => format.size(),
            Self::Pointer => 8,
        }
    }

    /// The nearest double to the number in these bytes.
    pub fn to_f64(self, data: &[u8]) -> f64 {
        WideNumber::decode(bits_of(data), self).to_f64()
    }

    /// Whether it is a signed integer. Floats are not.
    pub fn is_signed(self) -> bool {
        matches!(
            self,
            Self::Integer {
                is_signed: true,
                ..
            }
        )
    }

    /// Whether it is an integer or a `bool`. Pointers are not.
    pub fn is_integer(self) -> bool {
        matches!(self, Self::Bool | Self::Integer { .. })
    }

    /// Whether it is a floating-point number of any format.
    pub fn is_float(self) -> bool {
        matches!(self, Self::Float(_))
    }

    /// Its type after C's integer promotions. Small floats become `float`.
    pub fn promoted(self) -> Self {
        match self {
            Self::Bool | Self::Integer { size: ..4, .. } => Self::INT,
            Self::Float(format) => Self::Float(format.max(FloatFormat::Single)),
            Self::Pointer => Self::SIZE,
            wide => wide,
        }
    }

    /// The promoted type of an operand. A narrow bit field and an enumeration are promoted by the
    /// range of their values, and not by their storage.
    pub(crate) fn of_operand(ty: &Type, bit_field: Option<BitField>) -> Option<Self> {
        let scalar = Self::of(ty)?;
        Some(match (ty.plain(), bit_field.map(|field| field.width)) {
            (TypeKind::Enum(enumeration), _) if enumeration.promotes_to_int => Self::INT,
            (TypeKind::Base { .. }, Some(..32)) => Self::INT,
            (TypeKind::Base { .. }, Some(32)) => Self::Integer {
                size: 4,
                is_signed: scalar.is_signed(),
            },
            _ => scalar.promoted(),
        })
    }

    /// C's usual arithmetic conversions.
    pub fn common(self, other: Self) -> Self {
        match (self.promoted(), other.promoted()) {
            (Self::Float(a), Self::Float(b)) => Self::Float(a.max(b)),
            (float @ Self::Float(_), _) | (_, float @ Self::Float(_)) => float,
            (a, b) => std::cmp::max_by_key(a, b, |scalar| (scalar.size(), !scalar.is_signed())),
        }
    }

    /// The type that `operator` works in.
    pub fn for_operator(self, operator: Operator, right: Self) -> Self {
        if is_shift(operator) && !right.is_float() {
            self.promoted()
        } else {
            self.common(right)
        }
    }

    /// The C type for a result of this kind. Floats narrower than `float` have none of their own.
    pub fn ty(self) -> Type {
        match self {
            Self::Bool => Type::base("bool", 1, Encoding::Bool),
            Self::Pointer => void().pointer(),
            Self::Float(format) => {
                let name = match format {
                    FloatFormat::Double => "double",
                    FloatFormat::Extended => "long double",
                    FloatFormat::Quad => "__float128",
                    _ => return Type::base("float", 4, Encoding::Float),
                };
                Type::base(name, format.size() as u64, Encoding::Float)
            }
            Self::Integer { size, is_signed } => {
                let name = match size {
                    ..=1 => "char",
                    2 => "short",
                    3..=4 => "int",
                    5..=8 => "long",
                    _ => "__int128",
                };
                integer(name, size.into(), is_signed)
            }
        }
    }
}

pub fn is_shift(operator: Operator) -> bool {
    matches!(operator, Operator::ShiftLeft | Operator::ShiftRight)
}

pub fn is_comparison(operator: Operator) -> bool {
    use Operator::*;
    matches!(
        operator,
        Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual
    )
}

pub fn integer(name: &str, size: u64, is_signed: bool) -> Type {
    if is_signed {
        Type::base(name, size, Encoding::Signed)
    } else {
        Type::base(&format!("unsigned {name}"), size, Encoding::Unsigned)
    }
}

pub fn void() -> Type {
    Type::new(TypeKind::Void)
}

pub fn character() -> Type {
    Type::base("char", 1, Encoding::SignedChar)
}

/// A class that takes no room.
pub fn empty_class(name: &str) -> Type {
    opaque_class(name, Some(0))
}

/// A class with no members, which is incomplete if it has no size.
pub fn opaque_class(name: &str, size: Option<u64>) -> Type {
    Type::new(TypeKind::Record(Record {
        kind: RecordKind::Struct,
        name: Some(name.into()),
        size,
        bases: Vec::new(),
        members: Vec::new(),
        static_members: Vec::new(),
        methods: Default::default(),
        template_types: Vec::new(),
        full_name: Default::default(),
        passing: Default::default(),
    }))
}

/// Whether a library's string of this type is text, be it of bytes or of wide characters.
pub fn is_code_unit(ty: &Type) -> bool {
    ty.size() == Some(1) || Charset::of(ty).is_some()
}

pub fn is_character(ty: &Type) -> bool {
    matches!(
        ty.plain(),
        TypeKind::Base {
            size: 1,
            encoding: Encoding::SignedChar | Encoding::UnsignedChar,
            ..
        }
    )
}

pub fn record_of(ty: &Type) -> Option<&Record> {
    match ty.plain() {
        TypeKind::Record(record) => Some(record),
        _ => None,
    }
}

pub fn pointee_of(ty: &Type) -> Option<&Type> {
    match ty.plain() {
        TypeKind::Pointer(target) => Some(target),
        _ => None,
    }
}

/// The class that `ty` is, or that its pointers and references lead to.
pub fn class_behind(mut ty: &Type) -> Option<&Type> {
    for _ in 0..MAX_TYPE_DEPTH {
        match ty.plain() {
            TypeKind::Pointer(target) | TypeKind::Reference { target, .. } => ty = target,
            TypeKind::Record(_) => return Some(ty),
            _ => break,
        }
    }
    None
}

/// The prefix that qualifies an enumeration's enumerators, such as `Color::` or `ns::`.
pub fn enumerator_scope(enumeration: &Enum) -> String {
    match &enumeration.name {
        Some(name) if enumeration.is_scoped => format!("{name}::"),
        // nvcc puts the function before the name of a local enumeration.
        Some(name) => match name.rsplit_once("::") {
            Some((outer, _)) if !outer.ends_with(')') || outer.ends_with("namespace)") => {
                format!("{outer}::")
            }
            _ => String::new(),
        },
        None => String::new(),
    }
}

/// The address space that `ty` is qualified with.
pub fn space_of(mut ty: &Type) -> Option<Space> {
    for _ in 0..MAX_TYPE_DEPTH {
        match ty.kind() {
            TypeKind::Qualified(Qualifier::Space(space), _) => return Some(*space),
            TypeKind::Qualified(_, target) | TypeKind::Typedef { target, .. } => ty = target,
            TypeKind::Array { element, .. } => ty = element,
            _ => break,
        }
    }
    None
}

pub fn qualified(qualifier: Qualifier, ty: Type) -> Type {
    Type::new(TypeKind::Qualified(qualifier, ty))
}

/// What the plain pointers that are stored in `space` point into.
pub fn pointer_space_in(space: Space) -> Space {
    if space == Space::Host {
        Space::Host
    } else {
        Space::Generic
    }
}

/// The type of a pointer to a `target` that lies in `space`.
pub fn pointer_into(space: Space, target: &Type) -> Type {
    match (space_of(target), target.kind()) {
        (Some(own), _) if own == space => target.pointer(),
        (None, _) if !space.is_window() => target.pointer(),
        (_, TypeKind::Qualified(Qualifier::Space(_), bare)) => {
            qualified(Qualifier::Space(space), bare.clone()).pointer()
        }
        _ => qualified(Qualifier::Space(space), target.clone()).pointer(),
    }
}

/// The size of a type in bytes. As in GNU C, void and functions take one.
pub fn size_of(ty: &Type) -> Result<u64> {
    match ty.plain() {
        TypeKind::Void | TypeKind::Function { .. } => Ok(1),
        _ => ty.size().ok_or_else(|| {
            Error::Invalid(format!(
                "The size of \"{}\" is unknown; try casting to a complete type.",
                type_name(ty)
            ))
        }),
    }
}

/// The largest alignment among the parts of `ty`.
pub fn align_of(ty: &Type) -> u64 {
    let mut pending = vec![ty];
    let mut alignment = 1;
    for _ in 0..crate::MAX_TYPE_PARTS {
        let Some(ty) = pending.pop() else { break };
        match ty.plain() {
            TypeKind::Array { element, .. } if !ty.is_vector() => pending.push(element),
            TypeKind::Record(record) => {
                let stated = record.passing.alignment.or(cuda_vector_alignment(record));
                alignment = alignment.max(stated.unwrap_or(1));
                pending.extend(record.bases.iter().map(|base| &base.ty));
                pending.extend(record.members.iter().map(|member| &member.ty));
            }
            TypeKind::Base {
                size,
                encoding: Encoding::Complex,
                ..
            } => alignment = alignment.max(size / 2),
            TypeKind::MemberPointer { .. } => alignment = alignment.max(8),
            _ => alignment = alignment.max(ty.size().unwrap_or(1)),
        }
    }
    alignment
}

/// CUDA aligns its vectors of two and four to their size, up to 16 bytes.
fn cuda_vector_alignment(record: &Record) -> Option<u64> {
    let element = record.name.as_deref()?.strip_suffix(['2', '4'])?;
    let element = element.strip_prefix('u').unwrap_or(element);
    [
        "char",
        "short",
        "int",
        "long",
        "longlong",
        "float",
        "double",
        "__half",
        "__nv_bfloat16",
    ]
    .contains(&element)
    .then_some(record.size?.min(16))
}
