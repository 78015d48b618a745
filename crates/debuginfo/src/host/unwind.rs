//! Unwinding host frames by `.eh_frame` and `.debug_frame`.

use super::HostObject;
use crate::bytes::{self, SharedBytes};
use crate::elf::Elf;
use crate::expression::{self, ExpressionContext, HostMachine};
use crate::{FrameShape, FrameState, Location, Place, Unwound};
use gimli::{BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, RegisterRule, UnwindSection};
use object::read::elf::ProgramHeader as _;
use object::{LittleEndian as LE, elf};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::sync::{Arc, OnceLock};
use target::{Address, Bytes, HostRegisters, Memory, Missing, Register};

type Fde = gimli::FrameDescriptionEntry<SharedBytes>;

/// An object's call frame information, with the rows that have been worked out from it.
pub struct UnwindTables {
    bases: BaseAddresses,
    search_table: Option<gimli::ParsedEhFrameHdr<SharedBytes>>,
    eh_frame: FrameSection<EhFrame<SharedBytes>>,
    debug_frame: OnceLock<FrameSection<DebugFrame<SharedBytes>>>,
    rows: Mutex<FxHashMap<u64, Option<Arc<UnwindRow>>>>,
}

struct FrameSection<S> {
    section: S,
    /// By address.
    entries: OnceLock<Vec<Fde>>,
}

/// How to unwind at one address.
struct UnwindRow {
    cfa: UnwindRule,
    registers: Vec<(u16, UnwindRule)>,
    is_signal_frame: bool,
}

/// How to find the canonical frame address (CFA), or one of the caller's registers.
enum UnwindRule {
    Undefined,
    RegisterPlus(u16, i64),
    CfaPlus(i64),
    SavedAtCfaPlus(i64),
    Expression { code: Vec<u8>, is_value: bool },
}

impl<S: UnwindSection<SharedBytes>> FrameSection<S> {
    fn new(section: S) -> Self {
        Self {
            section,
            entries: OnceLock::new(),
        }
    }

    fn entry_at(&self, bases: &BaseAddresses, address: u64) -> Option<Fde> {
        let entries = self.entries.get_or_init(|| {
            let mut all = Vec::new();
            let mut entries = self.section.entries(bases);
            while let Ok(Some(entry)) = entries.next() {
                if let CieOrFde::Fde(partial) = entry {
                    all.extend(
                        partial
                            .parse(S::cie_from_offset)
                            .ok()
                            .filter(|fde| fde.initial_address() != 0),
                    );
                }
            }
            all.sort_by_key(Fde::initial_address);
            all
        });
        let before = &entries[..entries.partition_point(|fde| fde.initial_address() <= address)];
        before.last().filter(|fde| fde.contains(address)).cloned()
    }

    fn row(&self, bases: &BaseAddresses, fde: &Fde, address: u64) -> Option<UnwindRow> {
        let mut context = gimli::UnwindContext::new();
        let row = fde
            .unwind_info_for_address(&self.section, bases, &mut context, address)
            .ok()?;
        let expression = |code: &gimli::UnwindExpression<usize>, prefix: &[u8], is_value| {
            let code = code
                .get(&self.section)
                .map(|code| [prefix, code.0.bytes()].concat());
            code.map_or(UnwindRule::Undefined, |code| UnwindRule::Expression {
                code,
                is_value,
            })
        };
        let cfa = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                UnwindRule::RegisterPlus(register.0, *offset)
            }
            CfaRule::Expression(code) => expression(code, &[], true),
        };
        // A register's expression starts with the CFA on its stack.
        let push_cfa = [gimli::DW_OP_call_frame_cfa.0];
        let registers = row.registers().map(|(register, rule)| {
            let rule = match rule {
                RegisterRule::SameValue => UnwindRule::RegisterPlus(register.0, 0),
                RegisterRule::Register(other) => UnwindRule::RegisterPlus(other.0, 0),
                RegisterRule::Offset(offset) => UnwindRule::SavedAtCfaPlus(*offset),
                RegisterRule::ValOffset(offset) => UnwindRule::CfaPlus(*offset),
                RegisterRule::Expression(code) => expression(code, &push_cfa, false),
                RegisterRule::ValExpression(code) => expression(code, &push_cfa, true),
                _ => UnwindRule::Undefined,
            };
            (register.0, rule)
        });
        Some(UnwindRow {
            cfa,
            registers: registers.collect(),
            is_signal_frame: fde.is_signal_trampoline(),
        })
    }
}

impl UnwindTables {
    /// Goes by the segments where it can, since a program runs without its section headers.
    fn new(file: &Elf) -> Self {
        let data_at = |address| Some(file.data.range(file.file_range_at(address)?));
        let header = file
            .segments
            .iter()
            .find(|segment| segment.p_type(LE) == elf::PT_GNU_EH_FRAME);
        let header = header.map(|segment| segment.p_vaddr(LE));
        let bases = BaseAddresses::default().set_eh_frame_hdr(header.unwrap_or(0));
        let search_table =
            header.and_then(|at| gimli::EhFrameHdr::from(data_at(at)?).parse(&bases, 8).ok());
        let start = search_table
            .as_ref()
            .and_then(|table| table.eh_frame_ptr().direct().ok());
        let section = file
            .section(".eh_frame")
            .map(|section| (section.range().start, section.data.clone()));
        let (start, data) = section
            .or_else(|| Some((start?, data_at(start?)?)))
            .unwrap_or_else(|| (0, bytes::empty()));
        Self {
            bases: bases.set_eh_frame(start),
            search_table,
            eh_frame: FrameSection::new(EhFrame::from(data)),
            debug_frame: OnceLock::new(),
            rows: Mutex::default(),
        }
    }

    fn read_row(&self, host: &HostObject, address: u64) -> Option<UnwindRow> {
        let Self {
            bases, eh_frame, ..
        } = self;
        let fde = match self.search_table.as_ref().and_then(|header| header.table()) {
            Some(table) => table
                .fde_for_address(&eh_frame.section, bases, address, EhFrame::cie_from_offset)
                .ok(),
            None => eh_frame.entry_at(bases, address),
        };
        if let Some(fde) = fde {
            return eh_frame.row(bases, &fde, address);
        }
        let table = self
            .debug_frame
            .get_or_init(|| FrameSection::new(host.described_in().contents(".debug_frame").into()));
        table.row(bases, &table.entry_at(bases, address)?, address)
    }
}

/// The frame that is being unwound, in which the rules are evaluated.
struct CalleeFrame<'a> {
    registers: &'a HostRegisters,
    memory: &'a dyn Memory,
    cfa: Option<u64>,
    bias: u64,
}

impl FrameState for CalleeFrame<'_> {
    fn register(&self, register: Register) -> target::Result<Bytes> {
        let value = if let Register::Host(number) = register {
            self.registers.get(number)
        } else {
            None
        };
        Ok(value.map_or_else(
            || Bytes::missing(8, Missing::OptimizedOut),
            |value| Bytes::known(value.to_le_bytes()),
        ))
    }

    fn read(&self, address: Address, size: usize) -> target::Result<Bytes> {
        let mut bytes = vec![0; size];
        self.memory.read(address.offset, &mut bytes)?;
        Ok(Bytes::known(bytes))
    }

    fn cfa(&self) -> Option<u64> {
        self.cfa
    }
}

impl CalleeFrame<'_> {
    /// The value that a rule gives, and the address that it is saved at.
    fn apply(&self, rule: &UnwindRule) -> Option<(u64, Option<u64>)> {
        let saved_at = |address| Some((self.memory.read_u64(address).ok()?, Some(address)));
        match rule {
            UnwindRule::Undefined => None,
            UnwindRule::RegisterPlus(register, offset) => Some((
                self.registers.get(*register)?.wrapping_add_signed(*offset),
                None,
            )),
            UnwindRule::CfaPlus(offset) => Some((self.cfa?.wrapping_add_signed(*offset), None)),
            UnwindRule::SavedAtCfaPlus(offset) => saved_at(self.cfa?.wrapping_add_signed(*offset)),
            UnwindRule::Expression { code, is_value } => {
                let context = ExpressionContext {
                    is_value: *is_value,
                    ..ExpressionContext::default()
                };
                let location: Location = expression::decode(
                    code,
                    &HostMachine {
                        bias: self.bias,
                        thread_local_image: 0..0,
                    },
                    context,
                );
                match location.resolve(self).ok()? {
                    Place::Value(value) => Some((value.to_u64().ok()?, None)),
                    Place::Memory(address) => saved_at(address.offset),
                    _ => None,
                }
            }
        }
    }
}

impl UnwindRow {
    fn shape(&self) -> Option<FrameShape> {
        const SP: u16 = HostRegisters::SP;
        const FRAME_POINTER: u16 = HostRegisters::FRAME_POINTER;
        let rule_for = |wanted| {
            let mut rules = self.registers.iter();
            rules.find_map(|(number, rule)| (*number == wanted).then_some(rule))
        };
        match rule_for(HostRegisters::PC) {
            _ if self.is_signal_frame => return None,
            Some(UnwindRule::SavedAtCfaPlus(-8)) => {}
            None | Some(UnwindRule::Undefined) => return Some(FrameShape::Outermost),
            _ => return None,
        }
        let UnwindRule::RegisterPlus(base @ (SP | FRAME_POINTER), cfa_offset) = self.cfa else {
            return None;
        };
        Some(FrameShape::Plain {
            uses_frame_pointer: base == FRAME_POINTER,
            cfa_offset,
            saved_frame_pointer: match rule_for(FRAME_POINTER) {
                None | Some(UnwindRule::RegisterPlus(FRAME_POINTER, 0)) => None,
                Some(UnwindRule::SavedAtCfaPlus(offset)) => Some(*offset),
                Some(_) => return None,
            },
        })
    }
}

impl HostObject {
    fn unwind_row(&self, address: u64) -> Option<Arc<UnwindRow>> {
        let frames = self
            .read
            .frames
            .get_or_init(|| UnwindTables::new(&self.elf));
        let mut rows = frames.rows.lock();
        rows.entry(address)
            .or_insert_with(|| frames.read_row(self, address).map(Arc::new))
            .clone()
    }

    pub fn frame_shape(&self, address: u64) -> Option<FrameShape> {
        self.unwind_row(address)?.shape()
    }

    pub fn unwind(
        &self,
        pc: u64,
        registers: &HostRegisters,
        memory: &dyn Memory,
        bias: u64,
    ) -> Option<Unwound> {
        let row = self.unwind_row(pc.wrapping_sub(bias))?;
        let mut callee = CalleeFrame {
            registers,
            memory,
            cfa: None,
            bias,
        };
        let (cfa, _) = callee.apply(&row.cfa)?;
        callee.cfa = Some(cfa);
        let mut caller = registers.preserved_for_caller(cfa);
        let mut saved_at = Vec::new();
        for (number, rule) in &row.registers {
            if HostRegisters::is_general(*number) {
                let found = callee.apply(rule);
                caller.set(*number, found.map(|(value, _)| value));
                saved_at.extend(found.and_then(|(_, address)| Some((*number, address?))));
            }
        }
        // A signal can arrive after a call through a null pointer.
        let has_caller = caller
            .get(HostRegisters::PC)
            .is_some_and(|pc| pc != 0 || row.is_signal_frame);
        Some(Unwound {
            cfa,
            caller: has_caller.then_some(caller),
            saved_at,
            is_signal_frame: row.is_signal_frame,
        })
    }
}
