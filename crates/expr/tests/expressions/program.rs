//! The variables and types that the tests speak of.

use crate::frame::{ADD, Frame, HEAP, MALLOC, STRLEN};
use debuginfo::{
    BaseClass, BaseOffset, Encoding, Enum, Location, Member, Record, RecordKind, Type, TypeKind,
};
use target::{Address, Missing, Register, Space, Special};

pub fn host(offset: u64) -> Address {
    Address::new(Space::Host, offset)
}

pub fn ints(values: &[i32]) -> Vec<u8> {
    values
        .iter()
        .flat_map(|value| value.to_le_bytes())
        .collect()
}

pub fn words(values: &[u64]) -> Vec<u8> {
    values
        .iter()
        .flat_map(|value| value.to_le_bytes())
        .collect()
}

pub fn int() -> Type {
    Type::base("int", 4, Encoding::Signed)
}

fn unsigned(name: &str, size: u64) -> Type {
    Type::base(name, size, Encoding::Unsigned)
}

fn float() -> Type {
    Type::base("float", 4, Encoding::Float)
}

fn double() -> Type {
    Type::base("double", 8, Encoding::Float)
}

fn character() -> Type {
    Type::base("char", 1, Encoding::SignedChar)
}

pub fn record(name: &str, size: u64, fields: &[(&str, &Type, u64)]) -> Record {
    let named = |name: &str| (!name.is_empty()).then(|| name.to_owned());
    let member = |&(name, ty, at): &(&str, &Type, u64)| Member {
        name: named(name),
        ty: ty.clone(),
        bit_offset: at * 8,
        bit_size: None,
    };
    Record {
        kind: RecordKind::Struct,
        name: named(name),
        size: Some(size),
        bases: Vec::new(),
        members: fields.iter().map(member).collect(),
        static_members: Vec::new(),
        methods: Default::default(),
        template_types: Vec::new(),
        full_name: Default::default(),
        passing: Default::default(),
    }
}

pub fn structure(name: &str, size: u64, fields: &[(&str, &Type, u64)]) -> Type {
    Type::new(TypeKind::Record(record(name, size, fields)))
}

fn enumeration(name: &str, is_scoped: bool, values: &[(&str, i64)]) -> Type {
    let enumerators = values
        .iter()
        .map(|&(name, value)| (name.into(), value))
        .collect();
    Type::new(TypeKind::Enum(Enum {
        name: Some(name.into()),
        size: 4,
        is_signed: is_scoped,
        is_scoped,
        promotes_to_int: !is_scoped,
        is_flag_register: false,
        enumerators,
    }))
}

fn function(result: Type, parameters: &[Type]) -> Type {
    Type::new(TypeKind::Function {
        result,
        parameters: parameters.into(),
        is_variadic: false,
    })
}

pub fn program() -> Frame {
    let mut frame = Frame::default();
    scalars(&mut frame);
    classes(&mut frame);
    library(&mut frame);
    wrappers(&mut frame);
    device(&mut frame);
    frame
}

fn scalars(frame: &mut Frame) {
    frame.define("n", &int(), host(0x1000), &ints(&[5]));
    frame.define("::n", &int(), host(0x1004), &ints(&[-7]));
    frame.define("::ns::limit<int, 2>", &int(), host(0x1008), &ints(&[99]));
    frame.define("f", &float(), host(0x100c), &1.5f32.to_le_bytes());
    frame.define(
        "arr",
        &int().array(Some(30)),
        host(0x1100),
        &ints(&[1, 2, 3]),
    );
    frame.define(
        "grid",
        &int().array(Some(3)).array(Some(2)),
        host(0x1200),
        &ints(&[1, 2, 3, 4, 5, 6]),
    );
    frame.define("p", &int().pointer(), host(0x1010), &words(&[0x1100]));
    frame.define(
        "r",
        &Type::new(TypeKind::Reference {
            target: int(),
            is_rvalue: false,
        }),
        host(0x1018),
        &words(&[0x1000]),
    );
    frame.define("buf", &character().array(Some(16)), host(0x1300), b"ab");
    frame.define(
        "big",
        &character().array(Some(300)),
        host(0x1400),
        &[b'x'; 250],
    );
    frame.fill(host(0x1320), b"h\xc3\xa9\x1b\n\xff\xc2\x9b\0");
    frame.define("s", &character().pointer(), host(0x1020), &words(&[0x1320]));
    frame.define(
        "flags",
        &enumeration("F", false, &[("A", 1), ("B", 2), ("C", 4)]),
        host(0x1028),
        &ints(&[11]),
    );
    let kind = enumeration("K", true, &[("P", 0), ("Q", 5)]);
    frame.define("k", &kind, host(0x102c), &ints(&[5]));
    frame.types.insert("K".into(), kind);
    frame.define(
        "::add",
        &function(double(), &[int(), double()]),
        host(ADD),
        &[],
    );
    frame.define(
        "::strlen",
        &function(unsigned("unsigned long", 8), &[character().pointer()]),
        host(STRLEN),
        &[],
    );
    frame.define("::malloc", &function(int(), &[]), host(MALLOC), &[]);
    frame.fill(host(HEAP), &[0xff; 64]);
}

fn classes(frame: &mut Frame) {
    let base = structure("Base", 4, &[("x", &int(), 0)]);
    let shared = structure("V", 4, &[("v", &int(), 0)]);
    let either = Record {
        kind: RecordKind::Union,
        ..record("", 4, &[("i", &int(), 0), ("j", &int(), 0)])
    };
    let mut derived = record(
        "D",
        32,
        &[
            ("y", &int(), 12),
            ("", &Type::new(TypeKind::Record(either)), 20),
        ],
    );
    for (name, ty, bit_offset, width) in [
        ("a", unsigned("unsigned int", 4), 128, 3),
        ("b", int(), 131, 7),
    ] {
        derived.members.push(Member {
            name: Some(name.into()),
            ty,
            bit_offset,
            bit_size: Some(width),
        });
    }
    derived.bases = vec![
        BaseClass {
            ty: base.clone(),
            offset: BaseOffset::Fixed(8),
            mangled_name: None,
        },
        BaseClass {
            ty: shared.clone(),
            offset: BaseOffset::Virtual(24),
            mangled_name: None,
        },
    ];
    derived.static_members.push(("count".into(), int()));
    let derived = Type::new(TypeKind::Record(derived));
    frame.fill(host(0x2100), &words(&[24]));
    frame.define(
        "d",
        &derived,
        host(0x2000),
        &[words(&[0x2118]), ints(&[1, 2, 0x7e << 3 | 5, 3, 4])].concat(),
    );
    frame.define("::D::count", &int(), host(0x2080), &ints(&[8]));
    frame.define("pd", &derived.pointer(), host(0x2088), &words(&[0x2000]));
    let closure = structure(
        "",
        16,
        &[("__scale", &int(), 0), ("__this", &derived.pointer(), 8)],
    );
    frame.fill(host(0x2200), &words(&[6, 0x2000]));
    frame.define(
        "__closure",
        &closure.pointer(),
        host(0x2090),
        &words(&[0x2200]),
    );
    frame.types.extend([
        ("Base".into(), base),
        ("V".into(), shared),
        ("D".into(), derived),
    ]);
}

fn library(frame: &mut Frame) {
    let pointer = int().pointer();
    let fields = structure(
        "impl",
        24,
        &[
            ("_M_start", &pointer, 0),
            ("_M_finish", &pointer, 8),
            ("_M_end_of_storage", &pointer, 16),
        ],
    );
    let vector = structure(
        "std::vector<int, std::allocator<int> >",
        24,
        &[("_M_impl", &fields, 0)],
    );
    frame.define(
        "vec",
        &vector,
        host(0x3000),
        &words(&[0x1100, 0x110c, 0x1110]),
    );
    frame.define("junk", &vector, host(0x3020), &words(&[0x1100, 3, 77]));
    frame
        .types
        .insert("std::vector<int, std::allocator<int> >".into(), vector);
    let size = unsigned("size_t", 8);
    let text = structure("hider", 8, &[("_M_p", &character().pointer(), 0)]);
    let room = structure(
        "",
        16,
        &[
            ("_M_local_buf", &character().array(Some(16)), 0),
            ("_M_allocated_capacity", &size, 0),
        ],
    );
    let fields = [
        ("_M_dataplus", &text, 0),
        ("_M_string_length", &size, 8),
        ("", &room, 16),
    ];
    let string = structure("std::__cxx11::basic_string<char>", 32, &fields);
    frame.define(
        "name",
        &string,
        host(0x3040),
        &[&words(&[0x3050, 3])[..], b"abc"].concat(),
    );
    let array = structure(
        "std::array<int, 2>",
        8,
        &[("_M_elems", &int().array(Some(2)), 0)],
    );
    frame.define("two", &array, host(0x3080), &ints(&[7, 8]));
    let small =
        |name, size| structure(name, size, &[("__x", &unsigned("unsigned short", size), 0)]);
    frame.define(
        "h",
        &small("__half", 2),
        host(0x3090),
        &0x3555u16.to_le_bytes(),
    );
    frame.define(
        "bf",
        &small("__nv_bfloat16", 2),
        host(0x3092),
        &0xc020u16.to_le_bytes(),
    );
    frame.define("e4", &small("__nv_fp8_e4m3", 1), host(0x3094), &[0x7e]);
}

fn wrappers(frame: &mut Frame) {
    let size = unsigned("size_t", 8);
    let word = unsigned("unsigned long", 8).pointer();
    let position = structure(
        "iterator",
        16,
        &[
            ("_M_p", &word, 0),
            ("_M_offset", &unsigned("unsigned int", 4), 8),
        ],
    );
    let fields = [
        ("_M_start", &position, 0),
        ("_M_finish", &position, 16),
        ("_M_end_of_storage", &word, 32),
    ];
    let bits = structure(
        "std::vector<bool, A>",
        40,
        &[("_M_impl", &structure("impl", 40, &fields), 0)],
    );
    frame.define(
        "bits",
        &bits,
        host(0x3100),
        &words(&[0x1000, 0, 0x1000, 3, 0x1008]),
    );
    let wrap = |name, member, inner: &Type| structure(name, 8, &[(member, inner, 0)]);
    let base = frame.types["Base"].pointer();
    let tuple = wrap(
        "tuple",
        "",
        &wrap("std::_Head_base<0, Base*, false>", "_M_head_impl", &base),
    );
    let unique = wrap(
        "std::unique_ptr<Base, X>",
        "_M_t",
        &wrap("impl", "_M_t", &tuple),
    );
    frame.define("owned", &unique, host(0x3140), &words(&[0x2008]));
    let counts = structure(
        "counts",
        8,
        &[("_M_use_count", &int(), 0), ("_M_weak_count", &int(), 4)],
    );
    let fields = [
        ("_M_ptr", &base, 0),
        ("_M_refcount", &wrap("count", "_M_pi", &counts.pointer()), 8),
    ];
    frame.define(
        "common",
        &structure("std::shared_ptr<Base>", 16, &fields),
        host(0x3150),
        &words(&[0x2008, 0x1104]),
    );
    let begin = wrap(
        "iterator",
        "m_iterator",
        &wrap("pointer", "m_iterator", &int().pointer()),
    );
    let storage = structure(
        "storage",
        16,
        &[("m_begin", &begin, 0), ("m_size", &size, 8)],
    );
    let fields = [("m_storage", &storage, 0), ("m_size", &size, 16)];
    let vector = structure(
        "thrust::THRUST_300001_SM_900_NS::device_vector<int>",
        24,
        &fields,
    );
    frame.define("remote", &vector, host(0x3160), &words(&[0x1100, 4, 2]));
}

fn device(frame: &mut Frame) {
    let mut register = |register, data: Vec<u8>| {
        frame.registers.get_mut().insert(register, data);
        Location::Register(register)
    };
    let index = (0..3).map(|axis| {
        (
            register(
                Register::Special(Special::ThreadIdx(axis)),
                ints(&[10 >> (2 * axis)]),
            ),
            4,
        )
    });
    let index = Location::Pieces(index.collect());
    let pair = [(0, -2), (1, 1)]
        .map(|(number, value)| (register(Register::General(number), ints(&[value])), 4));
    let narrow = register(Register::General(2), ints(&[0x1234_fffe]));
    let uint = unsigned("unsigned int", 4);
    let uint3 = structure(
        "uint3",
        12,
        &[("x", &uint, 0), ("y", &uint, 4), ("z", &uint, 8)],
    );
    frame.declare("threadIdx", &uint3, index.clone());
    frame.declare("%tid", &uint3, index);
    frame.declare(
        "wide",
        &Type::base("long", 8, Encoding::Signed),
        Location::Pieces(pair.into()),
    );
    frame.declare(
        "narrow",
        &Type::base("short", 2, Encoding::Signed),
        narrow.clone(),
    );
    frame.declare("%r$2", &uint, narrow.clone());
    frame.declare("gone", &uint3, Location::Missing(Missing::OptimizedOut));
    frame.declare(
        "part",
        &uint3,
        Location::Pieces(vec![
            (narrow, 4),
            (Location::Missing(Missing::OptimizedOut), 4),
        ]),
    );
    frame.define(
        "tile",
        &int().array(Some(16)),
        Address::new(Space::Shared, 0),
        &ints(&[11, 12]),
    );
    frame
        .memory
        .get_mut()
        .extend((10..64).map(|at| (crate::frame::SHARED_WINDOW + at, None)));
    frame.define(
        "gp",
        &int().pointer(),
        Address::new(Space::Generic, 0x4000),
        &words(&[crate::frame::SHARED_WINDOW + 4]),
    );
}
