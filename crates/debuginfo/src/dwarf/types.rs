//! From entries to [`Type`]s.

use super::index::NameKind;
use super::{Die, DieId, Dwarf, lowered};
use crate::names::{self, NameQuery};
use crate::{
    BaseClass, BaseOffset, Deferred, Encoding, Enum, Member, Method, Qualifier, Record, RecordKind,
    Type, TypeKind,
};
use gimli::AttributeValue;
use gimli::Reader as _;
use gimli::constants::*;
use std::sync::Arc;
use target::Space;

impl Dwarf {
    /// Types are not cached: they hold on to the debug information, which would then never be
    /// freed.
    pub(super) fn type_from(self: &Arc<Self>, id: DieId) -> Type {
        let dwarf = self.clone();
        let mut ty = Type::lazy(move || {
            dwarf
                .die(id)
                .map_or(TypeKind::Void, |die| dwarf.decode_type(die))
        });
        ty.origin = Some(crate::TypeOrigin {
            file: self.serial,
            entry: id,
        });
        ty
    }

    /// The type that an entry has, points to or returns.
    pub(super) fn type_of(self: &Arc<Self>, die: Die) -> Type {
        die.type_entry().map_or_else(
            || Type::new(TypeKind::Void),
            |entry| self.type_from(entry.id),
        )
    }

    pub fn type_named(self: &Arc<Self>, query: &NameQuery, near: Option<u64>) -> Option<Type> {
        Some(self.type_from(self.visible(query, NameKind::Type, near).next()?.id))
    }

    fn decode_type(self: &Arc<Self>, die: Die) -> TypeKind {
        let die = die.reference(DW_AT_signature).unwrap_or(die);
        let target = || self.type_of(die);
        let pointee = || match die.space() {
            Some(space) if space != Space::Generic => {
                Type::new(TypeKind::Qualified(Qualifier::Space(space), target()))
            }
            _ => target(),
        };
        match die.tag() {
            DW_TAG_base_type => base_type(die),
            DW_TAG_pointer_type => TypeKind::Pointer(pointee()),
            DW_TAG_reference_type => TypeKind::Reference {
                target: pointee(),
                is_rvalue: false,
            },
            DW_TAG_rvalue_reference_type => TypeKind::Reference {
                target: pointee(),
                is_rvalue: true,
            },
            DW_TAG_const_type => TypeKind::Qualified(Qualifier::Const, target()),
            DW_TAG_volatile_type => TypeKind::Qualified(Qualifier::Volatile, target()),
            DW_TAG_restrict_type => TypeKind::Qualified(Qualifier::Restrict, target()),
            DW_TAG_atomic_type => TypeKind::Qualified(Qualifier::Atomic, target()),
            DW_TAG_typedef | DW_TAG_template_alias => TypeKind::Typedef {
                name: die.qualified_name().unwrap_or_default(),
                target: target(),
            },
            DW_TAG_array_type => {
                let counts: Vec<_> = die
                    .children_tagged(DW_TAG_subrange_type)
                    .map(Die::constant_length)
                    .collect();
                let inner = counts.iter().skip(1).take(crate::MAX_TYPE_DEPTH).rev();
                let element = inner.fold(target(), |element, &count| element.array(count));
                let array = TypeKind::Array {
                    element,
                    count: counts.first().copied().flatten(),
                };
                if die.flag(DW_AT_GNU_vector) {
                    TypeKind::Qualified(Qualifier::Vector, Type::new(array))
                } else {
                    array
                }
            }
            DW_TAG_structure_type | DW_TAG_class_type | DW_TAG_union_type => {
                TypeKind::Record(self.record(self.defined(die)))
            }
            DW_TAG_enumeration_type => TypeKind::Enum(enumeration(self.defined(die))),
            DW_TAG_subroutine_type | DW_TAG_subprogram | DW_TAG_inlined_subroutine => {
                self.function_type(die, true)
            }
            DW_TAG_ptr_to_member_type => {
                let class = die
                    .reference(DW_AT_containing_type)
                    .map_or_else(target, |class| self.type_from(class.id));
                let is_method = die
                    .type_entry()
                    .is_some_and(|member| member.tag() == DW_TAG_subroutine_type);
                TypeKind::MemberPointer {
                    class,
                    target: target(),
                    size: if is_method { 16 } else { 8 },
                }
            }
            DW_TAG_unspecified_type
                if let Some(name) = die.name().filter(|name| name.contains("nullptr")) =>
            {
                TypeKind::Typedef {
                    name,
                    target: Type::new(TypeKind::Void).pointer(),
                }
            }
            _ => TypeKind::Void,
        }
    }

    /// The definition, from any unit, of a type that `die` may only declare.
    pub(super) fn defined<'a>(&'a self, die: Die<'a>) -> Die<'a> {
        let Some(name) = die
            .flag(DW_AT_declaration)
            .then(|| die.qualified_name())
            .flatten()
        else {
            return die;
        };
        let query = NameQuery::new(&name);
        self.visible(&query, NameKind::Type, None)
            .find(|found| found.tag() != DW_TAG_typedef)
            .unwrap_or(die)
    }

    fn function_type(self: &Arc<Self>, die: Die, with_this: bool) -> TypeKind {
        let listing = die
            .origins()
            .find(|origin| !origin.has_any(&[DW_AT_abstract_origin]))
            .unwrap_or(die);
        let parameters = listing
            .parameters()
            .filter(|parameter| with_this || !parameter.flag(DW_AT_artificial));
        TypeKind::Function {
            result: self.type_of(die),
            parameters: parameters
                .map(|parameter| self.type_of(parameter))
                .collect(),
            is_variadic: listing
                .children_tagged(DW_TAG_unspecified_parameters)
                .next()
                .is_some(),
        }
    }

    fn record(self: &Arc<Self>, die: Die) -> Record {
        let mut record = Record {
            kind: match die.tag() {
                DW_TAG_class_type => RecordKind::Class,
                DW_TAG_union_type => RecordKind::Union,
                _ => RecordKind::Struct,
            },
            name: die.qualified_name(),
            full_name: Deferred::default(),
            size: die
                .number(DW_AT_byte_size)
                .filter(|_| !die.flag(DW_AT_declaration)),
            bases: Vec::new(),
            members: Vec::new(),
            static_members: Vec::new(),
            methods: self.deferred(die, Self::methods),
            template_types: Vec::new(),
            passing: self.deferred(die, |_, die| die.passing()),
        };
        for child in die.children() {
            match child.tag() {
                DW_TAG_member if !child.flag(DW_AT_declaration) => {
                    record.members.extend(self.member(child))
                }
                DW_TAG_member | DW_TAG_variable => {
                    record
                        .static_members
                        .extend(child.name().map(|name| (name, self.type_of(child))));
                }
                DW_TAG_inheritance => {
                    record
                        .bases
                        .extend(offset_in_record(child).map(|offset| BaseClass {
                            ty: self.type_of(child),
                            offset,
                            mangled_name: None,
                        }));
                }
                DW_TAG_variant_part if self.is_device => {
                    record.members.extend(self.alternatives(child))
                }
                DW_TAG_template_type_parameter => record.template_types.push(self.type_of(child)),
                DW_TAG_GNU_template_parameter_pack => {
                    let types = child.children_tagged(DW_TAG_template_type_parameter);
                    record
                        .template_types
                        .extend(types.map(|parameter| self.type_of(parameter)));
                }
                _ => {}
            }
        }
        if self.is_device {
            record.full_name = self.deferred(die, |_, die| die.full_class_name());
            restore_bases(&mut record);
            name_captured_this(&mut record);
        }
        record
    }

    /// Reading a class's methods costs far more than its members, and showing a value needs none.
    fn deferred<T: Default + 'static>(
        self: &Arc<Self>,
        die: Die,
        decode: fn(&Arc<Self>, Die) -> T,
    ) -> Deferred<T> {
        let (dwarf, id) = (self.clone(), die.id);
        Deferred::new(move || {
            dwarf
                .die(id)
                .map_or_else(T::default, |die| decode(&dwarf, die))
        })
    }

    fn methods(self: &Arc<Self>, class: Die) -> Vec<Method> {
        let describe = |method: Die| {
            let (dwarf, id) = (self.clone(), method.id);
            Some(Method {
                name: method.name()?,
                ty: Type::lazy(move || {
                    dwarf
                        .die(id)
                        .map_or(TypeKind::Void, |die| dwarf.function_type(die, false))
                }),
                is_const: is_const_method(method),
                vtable_slot: vtable_slot(method),
            })
        };
        let all = class.children_tagged(DW_TAG_subprogram);
        let declared = all.filter(|method| !method.flag(DW_AT_artificial));
        declared.filter_map(describe).collect()
    }

    /// The member of each variant, as Numba describes a variable that changes its type. They end
    /// where the discriminant's values stop counting from 0.
    fn alternatives(self: &Arc<Self>, part: Die) -> Vec<Member> {
        let variants = (0..).zip(part.children_tagged(DW_TAG_variant));
        let members = variants.map_while(|(index, variant)| {
            let member = variant.children_tagged(DW_TAG_member).next()?;
            (variant.number(DW_AT_discr_value)? == index).then(|| self.member(member))?
        });
        members.collect()
    }

    fn member(self: &Arc<Self>, die: Die) -> Option<Member> {
        let BaseOffset::Fixed(bytes) = offset_in_record(die)? else {
            return None;
        };
        let bit_size = die.number(DW_AT_bit_size);
        let mut bit_offset = bytes
            .wrapping_mul(8)
            .wrapping_add(die.number(DW_AT_data_bit_offset).unwrap_or(0));
        // The older encoding counts from the most significant bit of the field's storage unit.
        if let Some(from_top) = die.number(DW_AT_bit_offset) {
            let storage = die
                .number(DW_AT_byte_size)
                .or_else(|| die.type_entry()?.underlying().number(DW_AT_byte_size))?;
            bit_offset = bit_offset
                .wrapping_add(storage.wrapping_mul(8))
                .wrapping_sub(from_top)
                .wrapping_sub(bit_size?);
        }
        Some(Member {
            name: die.name(),
            ty: match die.argument_behind_typedef() {
                Some(argument) => self.type_from(argument.id),
                None => self.type_of(die),
            },
            bit_offset,
            bit_size: bit_size.map(|bits| bits as u32),
        })
    }
}

impl Die<'_> {
    pub(super) fn type_entry(self) -> Option<Self> {
        self.origins().find_map(|die| die.reference(DW_AT_type))
    }

    /// The type of a member, if that is an argument of its class's template which nvcc has spelled
    /// by a typedef. Such an argument has none in C++, and scripts count on that.
    fn argument_behind_typedef(self) -> Option<Self> {
        let is_typedef = |ty: &Self| ty.tag() == DW_TAG_typedef;
        let typedef = self.dwarf.is_device.then(|| self.type_entry())??;
        let name = Some(typedef).filter(is_typedef)?.name()?;
        names::tokens(&self.parent()?.name()?).find(|word| *word == names::bare(&name))?;
        let layers = std::iter::successors(Some(typedef), |ty| ty.type_entry());
        layers
            .take(crate::MAX_TYPE_DEPTH)
            .find(|ty| !is_typedef(ty))
    }

    /// The type under its typedefs and qualifiers.
    pub(super) fn underlying(self) -> Self {
        let inner = |die: &Self| {
            matches!(
                die.tag(),
                DW_TAG_typedef | DW_TAG_const_type | DW_TAG_volatile_type
            )
            .then(|| die.type_entry())?
        };
        std::iter::successors(Some(self), inner)
            .take(crate::MAX_TYPE_DEPTH)
            .last()
            .unwrap_or(self)
    }

    pub(super) fn parameters(self) -> impl Iterator<Item = Self> {
        let unpacked = self.children().flat_map(|child| {
            let pack = (child.tag() == DW_TAG_GNU_formal_parameter_pack).then(|| child.children());
            pack.into_iter().flatten().chain([child])
        });
        unpacked.filter(|child| child.tag() == DW_TAG_formal_parameter)
    }

    /// The space that NVIDIA's `DW_AT_address_class` names.
    pub(super) fn space(self) -> Option<Space> {
        match self
            .origins()
            .find_map(|die| die.number(DW_AT_address_class))
            .filter(|_| self.dwarf.is_device)?
        {
            4 => Some(Space::Constant),
            5 => Some(Space::Global),
            6 => Some(Space::Local),
            7 => Some(Space::Parameter),
            8 => Some(Space::Shared),
            12 => Some(Space::Generic),
            _ => None,
        }
    }

    /// The length that a subrange gives its array. nvcc gives `extern __shared__` arrays 0.
    pub(super) fn constant_length(self) -> Option<u64> {
        let count = self
            .number(DW_AT_count)
            .or_else(|| Some(self.number(DW_AT_upper_bound)?.wrapping_add(1)));
        count.filter(|&count| count as i64 > 0 || count == 0 && !self.dwarf.is_device)
    }
}

/// Makes base classes of the members that nvcc turned them into.
fn restore_bases(record: &mut Record) {
    let is_base = |member: &Member, prefix| {
        member
            .name
            .as_ref()
            .is_some_and(|name| lowered::is_base(name, prefix))
    };
    let bases = record.members.extract_if(.., |member| {
        is_base(member, lowered::BASE) || is_base(member, lowered::VIRTUAL_BASE)
    });
    record.bases.extend(bases.map(|member| {
        let kind = if is_base(&member, lowered::BASE) {
            BaseOffset::Fixed
        } else {
            BaseOffset::VirtualInComplete
        };
        let offset = kind(member.bit_offset / 8);
        let mangled = member
            .name
            .as_ref()
            .map(|name| &name[lowered::BASE.len()..]);
        BaseClass {
            mangled_name: mangled.map(|class| format!("_Z{class}")),
            ty: member.ty,
            offset,
        }
    }));
}

/// nvcc gives no name to the `this` that a lambda has captured.
fn name_captured_this(record: &mut Record) {
    if record
        .name
        .as_deref()
        .is_some_and(|name| names::bare(name).starts_with("{lambda"))
    {
        let is_this = |member: &&mut Member| {
            member.name.is_none() && matches!(member.ty.plain(), TypeKind::Pointer(_))
        };
        if let Some(member) = record.members.iter_mut().find(is_this) {
            member.name = Some("this".into());
        }
    }
}

fn base_type(die: Die) -> TypeKind {
    let mut name = die.name().unwrap_or_default();
    let size = die.number(DW_AT_byte_size).unwrap_or(0);
    // clang does not say what the parts of a complex number are.
    match (&*name, size) {
        ("complex", 8) => name += " float",
        ("complex", 16) => name += " double",
        ("complex", 32) => name += " long double",
        _ => {}
    }
    let encoding = match DwAte(die.number(DW_AT_encoding).unwrap_or(0) as u8) {
        _ if name == "void" => return TypeKind::Void,
        DW_ATE_boolean => Encoding::Bool,
        DW_ATE_signed => Encoding::Signed,
        DW_ATE_signed_char => Encoding::SignedChar,
        DW_ATE_unsigned_char => Encoding::UnsignedChar,
        DW_ATE_float if name == "__bf16" => Encoding::Bfloat16,
        DW_ATE_float => Encoding::Float,
        DW_ATE_complex_float => Encoding::Complex,
        _ => Encoding::Unsigned,
    };
    TypeKind::Base {
        name,
        size,
        encoding,
    }
}

fn enumeration(die: Die) -> Enum {
    let underlying = die.type_entry().map(Die::underlying);
    let size = die
        .number(DW_AT_byte_size)
        .or_else(|| underlying?.number(DW_AT_byte_size))
        .unwrap_or(4);
    let enumerators: Vec<_> = (die.children_tagged(DW_TAG_enumerator))
        .filter_map(|enumerator| {
            Some((
                names::bare(&enumerator.name()?).to_owned(),
                enumerator.number(DW_AT_const_value)? as i64,
            ))
        })
        .collect();
    let is_signed = match underlying.map(base_type) {
        Some(TypeKind::Base { encoding, .. }) => {
            matches!(encoding, Encoding::Signed | Encoding::SignedChar)
        }
        _ => enumerators.iter().any(|(_, value)| *value < 0),
    };
    let name = die.qualified_name();
    // nvcc shows that an enumeration is scoped only by qualifying the names of its enumerators.
    let is_inside = |enumerator: Die| {
        Some(
            enumerator
                .name()?
                .strip_prefix(name.as_ref()?)?
                .starts_with("::"),
        )
    };
    let is_scoped =
        die.flag(DW_AT_enum_class) || die.children().next().and_then(is_inside) == Some(true);
    // DWARF does not say whether the source chose the underlying type, but no compiler chooses a
    // typedef.
    let is_fixed = is_scoped
        || die
            .type_entry()
            .is_some_and(|ty| ty.tag() == DW_TAG_typedef);
    let promotes_to_int = !is_fixed
        && size == 4
        && enumerators
            .iter()
            .all(|&(_, value)| i32::try_from(value).is_ok());
    Enum {
        name,
        size,
        is_signed,
        is_scoped,
        promotes_to_int,
        is_flag_register: false,
        enumerators,
    }
}

fn is_const_method(method: Die) -> bool {
    let this = method
        .parameters()
        .next()
        .filter(|first| first.flag(DW_AT_artificial));
    let class = this.and_then(|this| this.type_entry()?.underlying().type_entry());
    let layers = std::iter::successors(class, |ty| ty.type_entry());
    layers.take(2).any(|ty| ty.tag() == DW_TAG_const_type)
}

fn vtable_slot(method: Die) -> Option<u64> {
    let mut code = method
        .attribute(DW_AT_vtable_elem_location)?
        .exprloc_value()?
        .0;
    match gimli::Operation::parse(&mut code, method.tree.unit.encoding()).ok()? {
        gimli::Operation::UnsignedConstant { value } => Some(value),
        _ => None,
    }
}

/// Where a member or base class is.
fn offset_in_record(die: Die) -> Option<BaseOffset> {
    let Some(attribute) = die.attribute(DW_AT_data_member_location) else {
        return Some(BaseOffset::Fixed(0));
    };
    let (AttributeValue::Block(mut code) | AttributeValue::Exprloc(gimli::Expression(mut code))) =
        attribute.raw_value()
    else {
        return die
            .number(DW_AT_data_member_location)
            .map(BaseOffset::Fixed);
    };
    if DwOp(code.read_u8().ok()?) == DW_OP_plus_uconst {
        return code.read_uleb128().ok().map(BaseOffset::Fixed);
    }
    // Compilers find a virtual base by `dup; deref; CONSTANT; minus; deref; plus`.
    code.skip(1).ok()?;
    match gimli::Operation::parse(&mut code, die.tree.unit.encoding()).ok()? {
        gimli::Operation::UnsignedConstant { value } => Some(BaseOffset::Virtual(value)),
        _ => None,
    }
}
