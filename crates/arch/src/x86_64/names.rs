//! The names that GDB gives the registers.

use super::registers::*;
use crate::{NamedRegister, RegisterContents, RegisterGroup};

/// By DWARF number.
const GENERAL: [&str; FRAME_REGISTERS] = [
    "rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8", "r9", "r10", "r11", "r12", "r13",
    "r14", "r15", "rip",
];
/// The low 16 bits of the first of those. As in GDB, `sp` is the whole of rsp.
const WORDS: [&str; 7] = ["ax", "dx", "cx", "bx", "si", "di", "bp"];
const LOW_BYTES: [&str; 8] = ["al", "dl", "cl", "bl", "sil", "dil", "bpl", "spl"];
const HIGH_BYTES: [&str; 4] = ["ah", "dh", "ch", "bh"];
/// From the DWARF number after [`EFLAGS`] on.
const SEGMENTS: [&str; 6] = ["es", "cs", "ss", "ds", "fs", "gs"];
/// The vector registers, with the bytes of each that their names cover.
const VECTORS: [(&str, u8); 3] = [("xmm", 16), ("ymm", 32), ("zmm", 64)];
/// The state of the x87 besides its stack.
const X87_STATE: [(&str, u16); 8] = [
    ("fctrl", FCTRL),
    ("fstat", FSTAT),
    ("ftag", FTAG),
    ("fiseg", FISEG),
    ("fioff", FIOFF),
    ("foseg", FOSEG),
    ("fooff", FOOFF),
    ("fop", FOP),
];
/// The registers that consist of flags, with the name of each bit from the lowest on.
const FLAGS: [(&str, &str); 2] = [
    (
        "eflags",
        "CF - PF - AF - ZF SF TF IF DF OF - - NT - RF VM AC VIF VIP ID",
    ),
    ("mxcsr", "IE DE ZE OE UE PE DAZ IM DM ZM OM UM PM - - FZ"),
];

/// The integer registers, in GDB's order.
const LISTED: [&str; 24] = [
    "rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp", "rsp", "r8", "r9", "r10", "r11", "r12", "r13",
    "r14", "r15", "rip", "eflags", "cs", "ss", "ds", "es", "fs", "gs",
];
const SEGMENT_BASES: [&str; 2] = ["fs_base", "gs_base"];

impl RegisterGroup {
    /// The names of its registers, where a vector register has `vector_size` bytes. Every processor
    /// has the narrowest ones.
    pub fn names(self, vector_size: usize) -> Vec<String> {
        let fixed = |names: &[&str]| Vec::from_iter(names.iter().map(|&name| name.into()));
        let row = |prefix, count| Vec::from_iter((0..count).map(|it| format!("{prefix}{it}")));
        let vectors = |(prefix, size)| row(prefix, if size == 64 { 32 } else { 16 });
        let wider = VECTORS[1..].iter().copied();
        let mut wider = wider.filter(|&(_, size)| usize::from(size) <= vector_size);
        let parts = match self {
            Self::General => vec![fixed(&LISTED), fixed(&SEGMENT_BASES)],
            Self::Float => vec![row("st", 8), fixed(&X87_STATE.map(|(name, _)| name))],
            Self::Vector => vec![
                fixed(&["mxcsr"]),
                vectors(wider.next_back().unwrap_or(VECTORS[0])),
            ],
            Self::Sse => vec![vectors(VECTORS[0]), fixed(&["mxcsr"])],
            Self::System => vec![fixed(&SEGMENT_BASES), fixed(&["orig_rax"])],
            Self::All => [Self::General, Self::Float, Self::Vector]
                .map(|it| it.names(vector_size))
                .into(),
            Self::Numbered => vec![
                fixed(&LISTED),
                Self::Float.names(vector_size),
                vectors(VECTORS[0]),
                fixed(&["mxcsr"]),
                fixed(&SEGMENT_BASES),
                wider.flat_map(vectors).collect(),
            ],
        };
        parts.into_iter().flatten().collect()
    }
}

impl NamedRegister {
    /// The register that an expression means by `$name`.
    pub fn find(name: &str) -> Option<Self> {
        use RegisterContents::*;
        let (number, contents) = match name {
            "pc" | "rip" => (RIP, CodePointer),
            "sp" | "rsp" => (RSP, DataPointer),
            "fp" | "rbp" => (RBP, DataPointer),
            "eflags" => (EFLAGS, Int),
            "mxcsr" => (MXCSR, Int),
            "fs_base" => (FS_BASE, Long),
            "gs_base" => (FS_BASE + 1, Long),
            _ if let Some(number) = position(&GENERAL, name) => (number, Long),
            "orig_rax" => (ORIG_RAX, Long),
            _ if let Some(number) = low_half(name) => (number, Int),
            _ if let Some(number) = position(&WORDS, name).or(suffixed(name, 'w')) => {
                (number, Short)
            }
            _ if let Some(number) = position(&LOW_BYTES, name).or(suffixed(name, 'l')) => {
                (number, Byte)
            }
            _ if let Some(index) = position(&HIGH_BYTES, name) => (AH + index, Byte),
            _ if let Some(index) = position(&SEGMENTS, name) => (EFLAGS + 1 + index, Short),
            _ if let Some(state) = X87_STATE.iter().find(|it| it.0 == name) => (state.1, Int),
            _ if let [b's', b't', digit @ b'0'..=b'7'] = *name.as_bytes() => {
                (ST0 + u16::from(digit - b'0'), LongDouble)
            }
            _ => {
                let (prefix, size) = VECTORS.into_iter().find(|it| name.starts_with(it.0))?;
                match name[prefix.len()..].parse::<u16>().ok()? {
                    index @ 0..16 => (XMM0 + index, Vector(size)),
                    index @ 16..32 => (XMM16 + index - 16, Vector(size)),
                    _ => return None,
                }
            }
        };
        Some(Self { number, contents })
    }

    /// If `number` stands for a byte inside another register, that register and the byte's index.
    pub fn holder_of_byte(number: u16) -> Option<(u16, usize)> {
        let holder = number.checked_sub(AH)?;
        (usize::from(holder) < HIGH_BYTES.len()).then_some((holder, 1))
    }
}

/// The name and the mask of each flag, if the register called `name` consists of flags.
pub fn register_flags(name: &str) -> Option<impl Iterator<Item = (&'static str, u32)> + use<>> {
    let (_, flags) = FLAGS.into_iter().find(|&(own, _)| own == name)?;
    let named = flags.split(' ').zip(0..).filter(|&(flag, _)| flag != "-");
    Some(named.map(|(flag, bit)| (flag, 1 << bit)))
}

fn position(names: &[&str], name: &str) -> Option<u16> {
    Some(names.iter().position(|&other| other == name)? as u16)
}

/// The general register whose low 32 bits are called `name`, such as `eax` or `r8d`.
fn low_half(name: &str) -> Option<u16> {
    match name.strip_prefix('e') {
        Some(rest) => position(&GENERAL, &format!("r{rest}")),
        None => suffixed(name, 'd'),
    }
}

/// The register from r8 to r15 whose name with `suffix` after it is `name`.
fn suffixed(name: &str, suffix: char) -> Option<u16> {
    position(&GENERAL, name.strip_suffix(suffix)?).filter(|number| (8..16).contains(number))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_have_their_dwarf_numbers() {
        let number = |name| NamedRegister::find(name).map(|register| register.number);
        let names = ["rdx", "esi", "r9d", "cs", "es", "ymm15", "xmm32", "r16"];
        let numbers = [1, 4, 9, 51, 50, 32].map(Some);
        assert_eq!(
            names.map(number),
            [&numbers[..], &[None, None]].concat()[..]
        );
    }

    #[test]
    fn groups_follow_the_width_of_the_vectors() {
        let widest = RegisterGroup::Numbered.names(64);
        assert!(
            widest
                .iter()
                .all(|name| NamedRegister::find(name).is_some())
        );
        for (size, last) in [(16, "xmm15"), (32, "ymm15"), (64, "zmm31")] {
            assert_eq!(RegisterGroup::All.names(size).last().unwrap(), last);
            assert!(widest.starts_with(&RegisterGroup::Numbered.names(size)));
        }
    }
}
