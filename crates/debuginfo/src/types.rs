//! C and C++ types. A type's parts are decoded when they are first asked for, which is what lets
//! types refer to themselves.

use crate::{FrameState, Location};
use std::sync::{Arc, LazyLock};
use target::Space;

type Decode<T> = Box<dyn FnOnce() -> T + Send>;

/// A part of a type that is decoded when it is first asked for. Clones share it.
#[derive(Debug, Clone)]
pub struct Deferred<T>(Arc<LazyLock<T, Decode<T>>>);

impl<T> Deferred<T> {
    pub(crate) fn new(decode: impl FnOnce() -> T + Send + 'static) -> Self {
        Self(Arc::new(LazyLock::new(Box::new(decode))))
    }
}

impl<T: Default + 'static> Default for Deferred<T> {
    fn default() -> Self {
        Self::new(T::default)
    }
}

impl<T> std::ops::Deref for Deferred<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// A C or C++ type. Clones are cheap and share what is decoded.
#[derive(Clone)]
pub struct Type {
    kind: Deferred<TypeKind>,
    bound: Option<Arc<Bound>>,
    pub(crate) origin: Option<TypeOrigin>,
}

/// The entry that describes a type. No two entries have the same, even in different files.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct TypeOrigin {
    pub(crate) file: u32,
    pub(crate) entry: crate::dwarf::DieId,
}

/// Where a frame keeps the length of a variable-length array.
pub(crate) struct Bound {
    pub location: Location,
    pub size: usize,
    /// It is the last index, one less than the length.
    pub is_last_index: bool,
}

impl Type {
    /// A type that no debug information describes.
    pub fn new(kind: TypeKind) -> Self {
        Self::lazy(move || kind)
    }

    /// A type whose kind is decoded when it is first asked for, and so may refer to the type
    /// itself.
    pub fn lazy(decode: impl FnOnce() -> TypeKind + Send + 'static) -> Self {
        Self {
            kind: Deferred::new(decode),
            bound: None,
            origin: None,
        }
    }

    /// `None` for a type that no debug information describes.
    pub fn origin(&self) -> Option<TypeOrigin> {
        self.origin
    }

    /// A number type of `size` bytes.
    pub fn base(name: &str, size: u64, encoding: Encoding) -> Self {
        Self::new(TypeKind::Base {
            name: name.into(),
            size,
            encoding,
        })
    }

    /// A pointer to this type.
    pub fn pointer(&self) -> Self {
        Self::new(TypeKind::Pointer(self.clone()))
    }

    /// An array of this type. `None` leaves its length unknown.
    pub fn array(&self, count: Option<u64>) -> Self {
        Self::new(TypeKind::Array {
            element: self.clone(),
            count,
        })
    }

    pub(crate) fn variable_length_array(&self, bound: Bound) -> Self {
        Self {
            bound: Some(Arc::new(bound)),
            ..self.array(None)
        }
    }

    /// This type with the lengths that its variable-length arrays have in `frame`. Any other type
    /// stays as it is.
    pub fn sized_in(&self, frame: &dyn FrameState) -> Self {
        self.resized(frame, MAX_TYPE_DEPTH)
            .unwrap_or_else(|| self.clone())
    }

    fn resized(&self, frame: &dyn FrameState, depth: usize) -> Option<Self> {
        let depth = depth.checked_sub(1)?;
        match (self.kind(), &self.bound) {
            (TypeKind::Array { element, .. }, Some(bound)) => {
                let value = bound
                    .location
                    .read(frame, bound.size)
                    .ok()
                    .and_then(|bytes| bytes.to_u64().ok());
                let count = value.map(|value| value.wrapping_add(bound.is_last_index.into()));
                Some(
                    element
                        .resized(frame, depth)
                        .as_ref()
                        .unwrap_or(element)
                        .array(count),
                )
            }
            (TypeKind::Array { element, count }, None) => {
                Some(element.resized(frame, depth)?.array(*count))
            }
            (TypeKind::Pointer(target), _) => Some(target.resized(frame, depth)?.pointer()),
            _ => None,
        }
    }

    /// The outermost layer of the type, which may be a typedef or a qualifier.
    pub fn kind(&self) -> &TypeKind {
        &self.kind
    }

    /// The type under its typedefs and qualifiers.
    pub fn plain(&self) -> &TypeKind {
        let mut ty = self;
        for _ in 0..MAX_TYPE_DEPTH {
            match ty.kind() {
                TypeKind::Typedef { target, .. } | TypeKind::Qualified(_, target) => ty = target,
                kind => return kind,
            }
        }
        &TypeKind::Void
    }

    /// Whether it is a SIMD vector, under any typedefs and qualifiers.
    pub fn is_vector(&self) -> bool {
        self.has(Qualifier::Vector)
    }

    /// Whether any of its typedefs and qualifiers makes it `const`.
    pub fn is_const(&self) -> bool {
        self.has(Qualifier::Const)
    }

    fn has(&self, wanted: Qualifier) -> bool {
        let mut ty = self;
        for _ in 0..MAX_TYPE_DEPTH {
            match ty.kind() {
                TypeKind::Qualified(qualifier, _) if *qualifier == wanted => return true,
                TypeKind::Typedef { target, .. } | TypeKind::Qualified(_, target) => ty = target,
                _ => break,
            }
        }
        false
    }

    /// In bytes. `None` for void, functions and incomplete types.
    pub fn size(&self) -> Option<u64> {
        let mut ty = self;
        let mut count = 1u64;
        for _ in 0..MAX_TYPE_DEPTH {
            let size = match ty.plain() {
                TypeKind::Array {
                    element,
                    count: length,
                } => {
                    ty = element;
                    count = count.checked_mul((*length)?)?;
                    continue;
                }
                TypeKind::Base { size, .. } | TypeKind::MemberPointer { size, .. } => *size,
                TypeKind::Enum(enumeration) => enumeration.size,
                TypeKind::Record(record) => record.size?,
                TypeKind::Pointer(_) | TypeKind::Reference { .. } => 8,
                _ => return None,
            };
            return size.checked_mul(count);
        }
        None
    }
}

/// How deep a walk over a type may go. Damaged debug information can make a type contain itself.
pub const MAX_TYPE_DEPTH: usize = 128;

impl std::fmt::Debug for Type {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Type")
    }
}

/// What a type is made of. Names are qualified, with their template arguments:
/// `std::vector<int, std::allocator<int> >`.
#[derive(Debug, Clone)]
pub enum TypeKind {
    /// `void`, or a type that cannot be decoded.
    Void,
    /// A number, a character or `bool`.
    Base {
        /// As GDB spells it: `unsigned long`.
        name: String,
        /// In bytes.
        size: u64,
        /// What its bits mean.
        encoding: Encoding,
    },
    /// A pointer to this type.
    Pointer(Type),
    /// A reference, which is stored as a pointer is.
    Reference {
        /// The type that it refers to.
        target: Type,
        /// `T &&`, and not `T &`.
        is_rvalue: bool,
    },
    /// `target class::*`.
    MemberPointer {
        /// The class that has the member.
        class: Type,
        /// The member's type.
        target: Type,
        /// In bytes: 16 for a method, and 8 for data.
        size: u64,
    },
    /// One dimension of an array.
    Array {
        /// Another array, where there are more dimensions.
        element: Type,
        /// `None` if the length is unknown.
        count: Option<u64>,
    },
    /// A struct, class or union.
    Record(Record),
    /// An enumeration, scoped or not.
    Enum(Enum),
    /// The type of a function, and not of a pointer to one.
    Function {
        /// [`Self::Void`] if it returns nothing.
        result: Type,
        /// In the order of the declaration.
        parameters: Vec<Type>,
        /// Its parameters end with `...`.
        is_variadic: bool,
    },
    /// Another name for a type.
    Typedef {
        /// The new name.
        name: String,
        /// The type that it stands for.
        target: Type,
    },
    /// A type under one qualifier.
    Qualified(Qualifier, Type),
}

/// What the bits of a [`TypeKind::Base`] mean.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    /// Zero is false.
    Bool,
    /// An integer in two's complement.
    Signed,
    /// An integer with no sign.
    Unsigned,
    /// A signed integer that is also shown as a character.
    SignedChar,
    /// An unsigned integer that is also shown as a character.
    UnsignedChar,
    /// IEEE 754 of 2, 4 or 8 bytes. At 16 bytes it is the host's extended format if it is called
    /// `long double`.
    Float,
    /// The upper half of a `float`.
    Bfloat16,
    /// Two floating-point numbers, the real part first.
    Complex,
    /// Of no known type. It counts as unsigned, and is shown in hexadecimal.
    Bits,
}

/// A mark on a type that leaves its size alone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Qualifier {
    /// `const`.
    Const,
    /// `volatile`.
    Volatile,
    /// `restrict` or `__restrict__`.
    Restrict,
    /// C's `_Atomic`.
    Atomic,
    /// `@shared` and its kin: a pointer to this type holds an offset in that space.
    Space(Space),
    /// The array under it is a SIMD vector, such as `__m128`.
    Vector,
}

/// The keyword that declared a [`Record`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RecordKind {
    /// `struct`.
    Struct,
    /// `class`.
    Class,
    /// `union`, whose members overlap.
    Union,
}

/// A struct, class or union.
#[derive(Debug, Clone)]
pub struct Record {
    /// The keyword that declared it.
    pub kind: RecordKind,
    /// `None` for an anonymous one.
    pub name: Option<String>,
    /// In device code, the name with the namespaces that nvcc leaves out and without its typedefs,
    /// where a mangled name tells.
    pub full_name: Deferred<Option<String>>,
    /// In bytes. `None` if the image only declares the type.
    pub size: Option<u64>,
    /// Its direct base classes.
    pub bases: Vec<BaseClass>,
    /// Its own data members that are not static, in the order of their declaration.
    pub members: Vec<Member>,
    /// A static member's value is the variable `Name::member`.
    pub static_members: Vec<(String, Type)>,
    /// Those that the source declares, without the implicit ones.
    pub methods: Deferred<Vec<Method>>,
    /// Those of its template arguments that are types, in order.
    pub template_types: Vec<Type>,
    /// What a host call needs to know of it.
    pub passing: Deferred<Passing>,
}

/// What a host call needs to know of a class, beyond its members.
#[derive(Debug, Clone, Copy, Default)]
pub struct Passing {
    /// Decides whether it may travel in registers.
    pub copying: Copying,
    /// In bytes, where the source asks for an alignment.
    pub alignment: Option<u64>,
}

/// Whether a class is trivial for the purposes of calls.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Copying {
    /// The compiler says that copying its bytes copies it.
    Bitwise,
    /// It has virtual parts, a destructor or a copy or move constructor of its own, or it cannot be
    /// copied.
    ByCode,
    /// Bitwise, unless a base or a member is not.
    #[default]
    LikeItsParts,
    /// It has a constructor that is a copy constructor if its further parameters have defaults.
    Unknown,
}

/// A member function, as its class declares it.
#[derive(Debug, Clone)]
pub struct Method {
    /// Without the name of its class.
    pub name: String,
    /// A function type, without `this`.
    pub ty: Type,
    /// Its `this` points to a constant.
    pub is_const: bool,
    /// The index of a virtual method in the vtable.
    pub vtable_slot: Option<u64>,
}

/// A direct base of a class.
#[derive(Debug, Clone)]
pub struct BaseClass {
    /// The base class itself.
    pub ty: Type,
    /// Where it lies in an object of the derived class.
    pub offset: BaseOffset,
    /// In device code, the class as a mangled name.
    pub mangled_name: Option<String>,
}

impl BaseClass {
    /// The name with all its namespaces and without typedefs. That of [`Self::ty`] in device code
    /// lacks the first and has the second.
    pub fn full_name(&self) -> Option<String> {
        match (&self.mangled_name, self.ty.plain()) {
            (Some(mangled), _) => crate::names::try_plain_name(mangled),
            (None, TypeKind::Record(record)) => record.name.clone(),
            (None, _) => None,
        }
    }
}

/// Where a base class lies in an object.
#[derive(Debug, Clone, Copy)]
pub enum BaseOffset {
    /// This many bytes from the object's start.
    Fixed(u64),
    /// The offset is stored this many bytes before where the object's vtable pointer points.
    Virtual(u64),
    /// A virtual base in device code, of which nvcc gives only the offset in a complete object.
    VirtualInComplete(u64),
}

/// A data member that is not static.
#[derive(Debug, Clone)]
pub struct Member {
    /// `None` for an anonymous struct or union.
    pub name: Option<String>,
    /// For a bit field, the type that it was declared with.
    pub ty: Type,
    /// From the least significant bit of the record's first byte.
    pub bit_offset: u64,
    /// The width of a bit field. `None` for any other member.
    pub bit_size: Option<u32>,
}

/// An enumeration.
#[derive(Debug, Clone)]
pub struct Enum {
    /// `None` for an anonymous one.
    pub name: Option<String>,
    /// In bytes.
    pub size: u64,
    /// Its underlying type is signed.
    pub is_signed: bool,
    /// It is an `enum class`.
    pub is_scoped: bool,
    /// As an operand it is an `int`, though the compiler may store it as an `unsigned`.
    pub promotes_to_int: bool,
    /// It is the type of a register whose enumerators are its flags.
    pub is_flag_register: bool,
    /// Their unqualified names, with their values.
    pub enumerators: Vec<(String, i64)>,
}
