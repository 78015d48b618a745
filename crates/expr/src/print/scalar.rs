//! Numbers, characters, enumerations and pointers.

use super::{Charset, Radix, ValueWriter, float, printable};
use crate::number::{FloatFormat, WideNumber, bits_of, extend};
use crate::types::{self, Scalar};
use crate::{Result, Value};
use debuginfo::{Encoding, Enum, Type, TypeKind};
use target::Address;

fn decimal(number: WideNumber) -> String {
    match number {
        WideNumber::Unsigned(value) => value.to_string(),
        number => (number.encode(Scalar::Integer {
            size: 16,
            is_signed: true,
        }) as i128)
            .to_string(),
    }
}

fn enumerator(enumeration: &Enum, number: WideNumber) -> String {
    let scope = types::enumerator_scope(enumeration);
    let own_bits = |value: i64| extend(value as u128, enumeration.size as usize * 8, false) as u64;
    let mut bits = own_bits(number.to_u64() as i64);
    if enumeration.is_flag_register {
        let set = (enumeration.enumerators.iter()).filter(|(_, flag)| bits & *flag as u64 != 0);
        let names = String::from_iter(set.map(|(name, _)| format!("{name} ")));
        return format!("[ {names}]");
    }
    if let Some((name, _)) = enumeration
        .enumerators
        .iter()
        .find(|(_, value)| own_bits(*value) == bits)
    {
        return format!("{scope}{name}");
    }
    let is_flag = |(_, value): &(String, i64)| *value >= 0 && value.count_ones() <= 1;
    if bits == 0
        || enumeration.enumerators.is_empty()
        || !enumeration.enumerators.iter().all(is_flag)
    {
        return decimal(number);
    }
    let mut flags = Vec::new();
    for (name, flag) in &enumeration.enumerators {
        if bits & *flag as u64 != 0 {
            bits &= !(*flag as u64);
            flags.push(format!("{scope}{name}"));
        }
    }
    flags.extend((bits != 0).then(|| format!("unknown: {bits:#x}")));
    format!("({})", flags.join(" | "))
}

impl ValueWriter<'_> {
    pub(super) fn scalar(&mut self, value: &Value, scalar: Scalar) -> Result<()> {
        let bits = bits_of(&value.known_bytes(self.context)?);
        let number = WideNumber::decode(bits, scalar);
        let is_integer = scalar.is_integer() && matches!(value.ty().plain(), TypeKind::Base { .. });
        let format = self.format.or(match self.options.radix {
            Radix::Octal if is_integer => Some('o'),
            Radix::Hexadecimal if is_integer => Some('x'),
            _ => None,
        });
        let text = match (value.ty().plain(), scalar, format) {
            (_, Scalar::Float(format), None | Some('f')) => float::shortest_safe(bits, format),
            (_, _, Some(letter)) => self.formatted(value, letter, bits, scalar)?,
            (TypeKind::Pointer(target), ..) => {
                self.pointer(target, value.to_address(self.context)?);
                return Ok(());
            }
            (
                TypeKind::Base {
                    encoding: Encoding::Bits,
                    ..
                },
                ..,
            ) => format!("{bits:#x}"),
            (TypeKind::Enum(enumeration), ..) => printable(&enumerator(enumeration, number)),
            (_, Scalar::Bool, _) if bits <= 1 => (bits == 1).to_string(),
            _ if let Some(charset) = Charset::of(value.ty()) => {
                format!("{} {}", decimal(number), charset.character(bits as u32))
            }
            _ => decimal(number),
        };
        self.out += &text;
        Ok(())
    }

    /// As in GDB, the integer formats show the bits of a float, and `f` reads an integer's bits as
    /// one.
    fn formatted(&self, value: &Value, letter: char, bits: u128, scalar: Scalar) -> Result<String> {
        let size = scalar.size();
        let number = WideNumber::decode(bits, scalar);
        Ok(match letter {
            'x' => format!("{bits:#x}"),
            'z' => format!("0x{bits:00$x}", size * 2),
            't' => format!("{bits:b}"),
            'o' if bits == 0 => "0".into(),
            'o' => format!("0{bits:o}"),
            'u' => bits.to_string(),
            'd' => (extend(bits, size * 8, true) as i128).to_string(),
            'c' => {
                let byte = Scalar::Integer {
                    size: 1,
                    is_signed: scalar.is_signed() || scalar.is_float(),
                };
                format!(
                    "{} {}",
                    decimal(number.converted(byte)),
                    Charset::BYTES.character(number.encode(byte) as u32)
                )
            }
            'f' if size == 4 => float::shortest_safe(bits, FloatFormat::Single),
            'f' if size == 8 => float::shortest_safe(bits, FloatFormat::Double),
            'a' if scalar == Scalar::Pointer => self.address(value.to_address(self.context)?, true),
            'a' => {
                let address = Address::new(self.context.pointer_space(), number.to_u64());
                self.address(address, true)
            }
            _ => decimal(number),
        })
    }

    /// Complex numbers, pointers to members, and sizes that no number has.
    pub(super) fn unusual_scalar(&mut self, value: &Value) -> Result<()> {
        let data = value.known_bytes(self.context)?;
        let parts = value.complex_parts(self.context)?;
        if let Some(parts) = parts.filter(|[real, _]| Scalar::of(real.ty()).is_some()) {
            return self.complex(&parts);
        }
        self.out += "0x";
        let digits = data.iter().rev().map(|byte| format!("{byte:02x}"));
        self.out.extend(digits);
        Ok(())
    }

    pub(super) fn complex(&mut self, [real, imaginary]: &[Value; 2]) -> Result<()> {
        self.value(real)?;
        self.out += " + ";
        self.value(imaginary)?;
        self.out.push('i');
        Ok(())
    }

    /// An address and the symbol that it is in, as far as the options show them. Code always
    /// `needs_symbol`.
    pub(super) fn address(&self, address: Address, needs_symbol: bool) -> String {
        let number = (self.options.shows_addresses).then(|| format!("{:#x}", address.offset));
        let shows_symbol = needs_symbol || self.options.shows_symbols;
        let symbol = shows_symbol.then(|| self.context.symbol_at(address));
        let symbol = symbol.flatten().map(|(name, offset)| match offset {
            0 => format!("<{}>", printable(&name)),
            _ => format!("<{}+{offset}>", printable(&name)),
        });
        let parts: Vec<_> = number.into_iter().chain(symbol).collect();
        parts.join(" ")
    }

    pub(super) fn pointer(&mut self, target: &Type, address: Address) {
        if address.offset == 0 && !address.space.is_window() {
            self.out
                .extend(self.options.shows_addresses.then_some("0x0"));
            return;
        }
        let is_code = matches!(target.plain(), TypeKind::Function { .. });
        let place = self.address(address, is_code);
        self.out += &place;
        if let Some(charset) = Charset::of(target) {
            let read = charset.read(address, self.element_limit(), self.context);
            self.out.extend((!place.is_empty()).then_some(' '));
            if !read.text.is_empty() || read.error.is_none() {
                self.out += &charset.string(&read.text, read.is_cut, self.options);
            }
            if let Some(error) = read.error {
                self.error(&error);
            }
        }
    }
}
