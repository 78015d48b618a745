//! Checks what LLVM has recorded of a call's argument against the code before the call.
//!
//! LLVM follows the argument's register backwards, and records where its value came from: a
//! constant, a register that the callee preserves, or a stack slot. It overlooks that the source
//! is overwritten before the call, that an instruction adds to what it loads, and that a copy of
//! 32 bits clears the rest. This walks the same way, and accepts only the steps that it knows.

use super::registers::{CALLEE_SAVED, RSP, WORD_SIZE, XMM0, XMM16};
use crate::{ControlTransfer, HostInstruction};
use iced_x86::{
    Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register, UsedMemory,
};

/// How many low bytes of the record hold for the argument in `register`. The others are zero.
/// `None` if the record may be wrong. `code` leads up to the call, from its function's start.
pub fn reliable_argument_size(code: &[HostInstruction], register: u16) -> Option<u64> {
    let mut trace = ArgumentTrace {
        wanted: vec![register],
        overwritten: Vec::new(),
        stores: Vec::new(),
        is_copy: true,
        is_narrowed: false,
        size: WORD_SIZE,
    };
    let mut facts = InstructionInfoFactory::new();
    for instruction in code.iter().rev() {
        if trace.wanted.is_empty() {
            break;
        }
        if instruction.transfer() != ControlTransfer::Next {
            return None;
        }
        trace.step_back(&instruction.0, &mut facts)?;
    }
    Some(trace.size)
}

/// What is known of the instructions between the one that the walk is at and the call.
struct ArgumentTrace {
    /// The scratch registers that the argument is made from, by their DWARF numbers.
    wanted: Vec<u16>,
    overwritten: Vec<u16>,
    stores: Vec<UsedMemory>,
    /// The argument is a wanted register as it stands.
    is_copy: bool,
    /// Only the low 32 bits of the wanted registers matter.
    is_narrowed: bool,
    size: u64,
}

impl ArgumentTrace {
    fn step_back(
        &mut self,
        instruction: &Instruction,
        facts: &mut InstructionInfoFactory,
    ) -> Option<()> {
        // It leaves the part of each vector register that a scalar is in.
        if instruction.mnemonic() == Mnemonic::Vzeroupper {
            return Some(());
        }
        let used = facts.info(instruction);
        let written = (used.used_registers().iter()).filter(|it| is_write(it.access()));
        let written = Vec::from_iter(written.filter_map(|it| dwarf_number(it.register())));
        self.overwritten.extend(&written);
        if !written.iter().any(|it| self.wanted.contains(it)) {
            let stores = used.used_memory().iter().filter(|it| is_write(it.access()));
            self.stores.extend(stores);
            return Some(());
        }
        self.wanted.retain(|it| !written.contains(it));
        self.follow(instruction)?;
        for load in used.used_memory() {
            if self.stores.iter().any(|store| overlap(load, store)) {
                return None;
            }
        }
        let read = (used.used_registers().iter()).filter(|it| it.access() == OpAccess::Read);
        for source in read.filter_map(|it| dwarf_number(it.register())) {
            if source != RSP && !CALLEE_SAVED.contains(&source) {
                self.wanted.push(source);
            } else if self.overwritten.contains(&source) {
                return None;
            }
        }
        Some(())
    }

    /// Takes in an instruction that sets a wanted register, if LLVM describes its kind rightly.
    fn follow(&mut self, instruction: &Instruction) -> Option<()> {
        use Mnemonic::*;
        match instruction.op0_register().size() {
            0..4 => return None,
            4 if self.is_narrowed => {}
            4 if self.is_copy => (self.size, self.is_narrowed) = (4, true),
            4 => return None,
            _ => {}
        }
        let is_load = instruction.op1_kind() == OpKind::Memory;
        let is_known = match instruction.mnemonic() {
            Mov | Movaps | Movapd | Vmovaps | Vmovapd => true,
            Movzx | Movss | Movsd | Movd | Movq | Vmovss | Vmovsd | Vmovd | Vmovq => is_load,
            Xor => instruction.op0_register() == instruction.op1_register(),
            Lea => {
                self.is_copy = false;
                true
            }
            // The record of a load says nothing of its sign.
            Movsxd => {
                self.is_narrowed = true;
                !is_load
            }
            _ => false,
        };
        is_known.then_some(())
    }
}

fn is_write(access: OpAccess) -> bool {
    use OpAccess::*;
    matches!(access, Write | CondWrite | ReadWrite | ReadCondWrite)
}

/// Whether two accesses meet. LLVM records only loads from slots that no pointer leads to.
fn overlap(load: &UsedMemory, store: &UsedMemory) -> bool {
    let distance = store.displacement().wrapping_sub(load.displacement()) as i64;
    let size = |it: &UsedMemory| it.memory_size().size() as i64;
    load.base() == store.base() && -size(store) < distance && distance < size(load)
}

/// That of the general or vector register which `register` is a part of.
fn dwarf_number(register: Register) -> Option<u16> {
    /// In the order of their encodings. From r8 on the two orders agree.
    const FIRST_GENERAL: [u16; 8] = [0, 2, 1, 3, 7, 6, 4, 5];
    let whole = register.full_register();
    let index = whole.number();
    if whole.is_gpr() {
        Some(FIRST_GENERAL.get(index).copied().unwrap_or(index as u16))
    } else if whole.is_vector_register() {
        let first = if index < 16 { XMM0 } else { XMM16 - 16 };
        Some(first + index as u16)
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RDI: u16 = 5;

    const RDI_FROM_RBX: &[u8] = &[0x48, 0x89, 0xdf];
    const RDI_FROM_RAX: &[u8] = &[0x48, 0x89, 0xc7];
    const RAX_FROM_RBX: &[u8] = &[0x48, 0x89, 0xd8];
    const RBX_FROM_RBP: &[u8] = &[0x48, 0x89, 0xeb];
    const EAX_FROM_EBX: &[u8] = &[0x89, 0xd8];
    const RDI_FROM_SLOT_8: &[u8] = &[0x48, 0x8b, 0x7c, 0x24, 8];

    fn size(instructions: &[&[u8]]) -> Option<u64> {
        let code = Vec::from_iter(HostInstruction::decode_all(&instructions.concat(), 0));
        reliable_argument_size(&code, RDI)
    }

    #[test]
    fn a_source_must_last_until_the_call() {
        assert_eq!(size(&[RBX_FROM_RBP, RDI_FROM_RBX]), Some(8));
        assert_eq!(size(&[RDI_FROM_RBX, RBX_FROM_RBP]), None);
        assert_eq!(size(&[RAX_FROM_RBX, RBX_FROM_RBP, RDI_FROM_RAX]), None);
        let store_in_slot = |offset| [0x89, 0x44, 0x24, offset];
        assert_eq!(size(&[RDI_FROM_SLOT_8, &store_in_slot(4)]), Some(8));
        assert_eq!(size(&[RDI_FROM_SLOT_8, &store_in_slot(12)]), None);
        assert_eq!(size(&[RDI_FROM_SLOT_8, &store_in_slot(16)]), Some(8));
        let push_rax = &[0x50];
        assert_eq!(size(&[RDI_FROM_SLOT_8, push_rax]), None);
    }

    #[test]
    fn a_load_must_leave_its_value_as_it_is() {
        let add_slot_to_rdi = &[0x48, 0x03, 0x7c, 0x24, 8];
        let sign_extend_slot_to_rdi = &[0x48, 0x63, 0x7c, 0x24, 8];
        assert_eq!(size(&[add_slot_to_rdi]), None);
        assert_eq!(size(&[sign_extend_slot_to_rdi]), None);
    }

    #[test]
    fn a_copy_of_32_bits_clears_the_rest() {
        let rdi_from_rax_plus_1 = &[0x48, 0x8d, 0x78, 1];
        let sign_extend_eax_to_rdi = &[0x48, 0x63, 0xf8];
        assert_eq!(size(&[EAX_FROM_EBX, RDI_FROM_RAX]), Some(4));
        assert_eq!(size(&[EAX_FROM_EBX, rdi_from_rax_plus_1]), None);
        assert_eq!(size(&[EAX_FROM_EBX, sign_extend_eax_to_rdi]), Some(8));
    }

    #[test]
    fn an_argument_is_passed_on_only_from_the_start_of_its_function() {
        let (clear_esi, call_rax) = (&[0x31, 0xf6], &[0xff, 0xd0]);
        assert_eq!(size(&[clear_esi]), Some(8));
        assert_eq!(size(&[call_rax, clear_esi]), None);
    }
}
