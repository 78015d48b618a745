//! A library's references that the loader binds: to other objects, and to its own definitions.

use super::HostObject;
use crate::bytes;
use crate::elf::ElfSection;
use crate::symbols::RawSymbol;
use object::{LittleEndian as LE, elf};
use rustc_hash::FxHashMap;

/// A library's use of a function or a variable of its own, which the loader binds to any earlier
/// object that defines the same name.
pub struct PreemptibleUse {
    /// The address of the entry of the global offset table.
    pub slot: u64,
    /// The address of the library's own definition.
    pub definition: u64,
}

impl HostObject {
    /// Each entry of the global offset table that the loader fills, with its symbol.
    fn symbol_slots(&self, bias: u64) -> impl Iterator<Item = (u64, &RawSymbol)> {
        let table = self.elf.sections_of_kind(elf::SHT_DYNSYM).next();
        let symbols = table
            .map(ElfSection::items::<RawSymbol>)
            .unwrap_or_default();
        let tables = self.elf.sections_of_kind(elf::SHT_RELA);
        let slots = tables
            .flat_map(ElfSection::items::<elf::Rela64<LE>>)
            .filter(|it| arch::elf::SYMBOL_RELOCATIONS.contains(&it.r_type(LE, false).0));
        slots.filter_map(move |slot| {
            let symbol = symbols.get(slot.r_sym(LE, false) as usize)?;
            Some((slot.r_offset.get(LE).wrapping_add(bias), symbol))
        })
    }

    /// The uses of the symbols of one type.
    pub fn preemptible_uses(
        &self,
        kind: elf::SymbolType,
        bias: u64,
    ) -> impl Iterator<Item = PreemptibleUse> {
        self.symbol_slots(bias).filter_map(move |(slot, symbol)| {
            let is_own = symbol.st_type() == kind && symbol.st_shndx.get(LE) != elf::SHN_UNDEF;
            is_own.then(|| PreemptibleUse {
                slot,
                definition: symbol.st_value.get(LE).wrapping_add(bias),
            })
        })
    }

    pub fn import_slots(&self, name: &str, bias: u64) -> impl Iterator<Item = u64> {
        let names = self.elf.section(".dynstr").map(|it| it.data.bytes());
        let is_wanted = move |symbol: &RawSymbol| {
            let text = bytes::c_string(names?, symbol.st_name.get(LE) as usize);
            Some(text == name.as_bytes() && symbol.st_shndx.get(LE) == elf::SHN_UNDEF)
        };
        self.symbol_slots(bias)
            .filter_map(move |(slot, symbol)| is_wanted(symbol)?.then_some(slot))
    }

    /// Every read of a global asks, so the relocations are read once and indexed.
    pub fn variable_slot(&self, address: u64) -> Option<u64> {
        let slots = self.read.variable_slots.get_or_init(|| {
            let mut slots = FxHashMap::default();
            for used in self.preemptible_uses(elf::STT_OBJECT, 0) {
                slots.entry(used.definition).or_insert(used.slot);
            }
            slots
        });
        slots.get(&address).copied()
    }
}
