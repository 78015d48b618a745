//! Registers and CUDA's built-in variables, as variables for expressions.

use crate::Frame;
use crate::inferior::Inferior;
use crate::stacks::State;
use arch::{NamedRegister, RegisterContents, RegisterGroup};
use debuginfo::{Encoding, Enum, Location, Member, Record, RecordKind, Type, TypeKind, Variable};
use target::{Register, Special, WARP_SIZE};

const SASS_REGISTERS: u16 = 255;
const SASS_UNIFORM_REGISTERS: u16 = 63;
const SASS_PREDICATES: u8 = 7;

pub(super) fn variable(name: &str, ty: Type, location: Location, is_on_device: bool) -> Variable {
    Variable {
        name: name.into(),
        ty,
        location,
        is_parameter: false,
        is_on_device,
        declaration: None,
    }
}

pub(super) fn int() -> Type {
    Type::base("int", 4, Encoding::Signed)
}

pub(super) fn unsigned() -> Type {
    Type::base("unsigned int", 4, Encoding::Unsigned)
}

fn code_pointer() -> Type {
    Type::new(TypeKind::Function {
        result: Type::new(TypeKind::Void),
        parameters: Vec::new(),
        is_variadic: true,
    })
    .pointer()
}

pub(super) fn record(
    kind: RecordKind,
    name: &str,
    size: u64,
    members: impl Iterator<Item = (impl Into<String>, Type, u64)>,
) -> Type {
    let members = members.map(|(name, ty, offset)| Member {
        name: Some(name.into()),
        ty,
        bit_offset: offset * 8,
        bit_size: None,
    });
    Type::new(TypeKind::Record(Record {
        kind,
        name: Some(name.into()),
        size: Some(size),
        bases: Vec::new(),
        members: members.collect(),
        static_members: Vec::new(),
        methods: Default::default(),
        template_types: Vec::new(),
        full_name: Default::default(),
        passing: Default::default(),
    }))
}

fn triple(name: &str, type_name: &str, special: fn(u8) -> Special) -> Variable {
    let axes = ["x", "y", "z"]
        .into_iter()
        .zip(0..)
        .map(|(axis, index)| (axis, unsigned(), index * 4));
    let pieces = (0..3).map(|axis| (Location::Register(Register::Special(special(axis))), 4));
    variable(
        name,
        record(RecordKind::Struct, type_name, 12, axes),
        Location::Pieces(pieces.collect()),
        true,
    )
}

pub fn builtin_variable(name: &str) -> Option<Variable> {
    Some(match name {
        "threadIdx" => triple(name, "uint3", Special::ThreadIdx),
        "blockIdx" => triple(name, "uint3", Special::BlockIdx),
        "blockDim" => triple(name, "dim3", Special::BlockDim),
        "gridDim" => triple(name, "dim3", Special::GridDim),
        "warpSize" => variable(
            name,
            int(),
            Location::Constant((WARP_SIZE as u32).to_le_bytes().into()),
            true,
        ),
        _ => return None,
    })
}

/// PTX's special registers, and SASS registers.
pub fn device_register(name: &str) -> Option<Variable> {
    let numbered = |prefix: &str, count: u16| {
        name.strip_prefix(prefix)?
            .parse()
            .ok()
            .filter(|&number: &u16| number < count)
    };
    let predicate = |prefix| numbered(prefix, SASS_PREDICATES.into()).map(|number| number as u8);
    let (register, ty) = match name {
        "tid" => return builtin_variable("threadIdx"),
        "ctaid" => return builtin_variable("blockIdx"),
        "ntid" => return builtin_variable("blockDim"),
        "nctaid" => return builtin_variable("gridDim"),
        "laneid" => (Register::Special(Special::Lane), unsigned()),
        "warpid" => (Register::Special(Special::Warp), unsigned()),
        "smid" => (Register::Special(Special::Sm), unsigned()),
        _ => {
            let word = numbered("R", SASS_REGISTERS)
                .map(Register::General)
                .or(numbered("UR", SASS_UNIFORM_REGISTERS).map(Register::Uniform));
            let flag = predicate("P")
                .map(Register::Predicate)
                .or(predicate("UP").map(Register::UniformPredicate));
            word.map(|word| (word, int()))
                .or(flag.map(|flag| (flag, Type::base("bool", 1, Encoding::Bool))))?
        }
    };
    Some(variable(name, ty, Location::Register(register), true))
}

pub fn host_register(name: &str) -> Option<Variable> {
    let NamedRegister { number, contents } = NamedRegister::find(name)?;
    let ty = match contents {
        RegisterContents::CodePointer => code_pointer(),
        RegisterContents::DataPointer => Type::new(TypeKind::Void).pointer(),
        RegisterContents::Long => Type::base("long", 8, Encoding::Signed),
        RegisterContents::Int => flags_type(name).unwrap_or_else(int),
        RegisterContents::Short => Type::base("short", 2, Encoding::Signed),
        RegisterContents::Byte => Type::base("int8_t", 1, Encoding::Signed),
        RegisterContents::LongDouble => Type::base("long double", 16, Encoding::Float),
        RegisterContents::Vector(size) => vector_type(size.into()),
    };
    Some(variable(
        name,
        ty,
        Location::Register(Register::Host(number)),
        false,
    ))
}

/// The type of a register that consists of flags, named as in GDB.
fn flags_type(register: &str) -> Option<Type> {
    let flags = arch::register_flags(register)?;
    Some(Type::new(TypeKind::Enum(Enum {
        name: Some(format!("i386_{register}")),
        size: 4,
        is_signed: true,
        is_scoped: false,
        promotes_to_int: true,
        is_flag_register: true,
        enumerators: Vec::from_iter(flags.map(|(name, mask)| (name.into(), mask.into()))),
    })))
}

/// A union of the ways to read `size` bytes, named as in GDB.
fn vector_type(size: u64) -> Type {
    let elements = [
        ("bfloat16", 2, Encoding::Bfloat16),
        ("half", 2, Encoding::Float),
        ("float", 4, Encoding::Float),
        ("double", 8, Encoding::Float),
        ("int8_t", 1, Encoding::Signed),
        ("int16_t", 2, Encoding::Signed),
        ("int32_t", 4, Encoding::Signed),
        ("int64_t", 8, Encoding::Signed),
        ("int128_t", 16, Encoding::Signed),
    ];
    let members = elements.into_iter().map(|(name, width, encoding)| {
        let (label, ty) = match size / width {
            1 => (
                "uint128".into(),
                Type::base("uint128_t", width, Encoding::Unsigned),
            ),
            count => (
                format!("v{count}_{}", name.trim_end_matches("_t")),
                Type::base(name, width, encoding).array(Some(count)),
            ),
        };
        (label, ty, 0)
    });
    record(
        RecordKind::Union,
        &format!("vec{}", size * 8),
        size,
        members,
    )
}

/// The registers that depend on the frame, and not only on its code.
pub fn of_frame(inferior: &Inferior, frame: &Frame, name: &str) -> Option<Variable> {
    let State::Device(state) = &frame.activation.state else {
        return host_register(name);
    };
    let address = match name {
        "pc" => frame.pc(),
        "errorpc" => {
            let warp = state.thread.lane.warp;
            inferior
                .devices(state.thread.process)
                .serving(warp.device)
                .ok()?
                .warp(warp)
                .ok()??
                .exception?
                .pc?
        }
        _ => return None,
    };
    Some(variable(
        name,
        code_pointer(),
        Location::Constant(address.to_le_bytes().into()),
        true,
    ))
}

/// A group of the host's registers, as expressions name them. See [`RegisterGroup::names`].
pub fn host_register_names(group: RegisterGroup, vector_size: usize) -> Vec<String> {
    let names = group.names(vector_size).into_iter();
    names.map(|name| ["$", &name].concat()).collect()
}

/// The registers worth listing for a frame, as expressions name them.
pub fn names_in(frame: &Frame) -> Vec<String> {
    if frame.activation.thread.device_thread().is_none() {
        return host_register_names(RegisterGroup::General, 0);
    }
    let image = frame.activation.image.as_ref();
    let address = frame.activation.code_address;
    let is_sass = image.is_none_or(|image| image.is_cubin());
    if is_sass {
        let used = image
            .and_then(|image| image.registers_used_at(address))
            .unwrap_or(SASS_REGISTERS);
        let families = [
            ("R", used.min(SASS_REGISTERS)),
            ("P", SASS_PREDICATES.into()),
            ("UR", SASS_UNIFORM_REGISTERS),
            ("UP", SASS_PREDICATES.into()),
        ];
        let numbered =
            |(prefix, count): (&'static str, u16)| (0..count).map(move |n| format!("${prefix}{n}"));
        return std::iter::once("$pc".into())
            .chain(families.into_iter().flat_map(numbered))
            .collect();
    }
    let ptx_frame = Frame {
        view: debuginfo::View::Ptx,
        scope: 0,
        ..frame.clone()
    };
    let registers = ptx_frame
        .variables()
        .into_iter()
        .filter(|variable| matches!(variable.location, Location::Register(Register::Ptx(_))));
    std::iter::once("$pc".into())
        .chain(registers.map(|register| format!("%{}", register.name.trim_start_matches('%'))))
        .collect()
}
