//! Decoding host code: what an instruction does, and its text.

use crate::{ControlTransfer, DataReference};
use iced_x86::{
    Code, Decoder, DecoderOptions, FlowControl, Formatter, GasFormatter, IntelFormatter,
    MemorySizeOptions, Mnemonic, OpKind, Register,
};
use std::cell::RefCell;
use std::ops::Range;

/// No instruction has more bytes.
pub const MAX_INSTRUCTION_LENGTH: usize = 15;

/// The syntax of a disassembly.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Flavor {
    /// `sub $0x10,%rsp`
    #[default]
    Att,
    /// `sub rsp,0x10`
    Intel,
}

impl Flavor {
    /// Builds the tables that the first [`HostInstruction::text`] of any thread would have to,
    /// which takes over a millisecond.
    pub fn prepare(self) {
        HostInstruction::decode(&super::system_calls::INSTRUCTION, 0).text(self);
    }
}

thread_local! {
    /// By flavour.
    static FORMATTERS: RefCell<[Option<Box<dyn Formatter>>; 2]> = RefCell::default();
}

/// One decoded instruction, at its address.
#[derive(Clone, Copy)]
pub struct HostInstruction(pub(super) iced_x86::Instruction);

impl HostInstruction {
    /// The instruction at the start of `code`, which is at `address`. It may be invalid.
    pub fn decode(code: &[u8], address: u64) -> Self {
        Self(decoder(code, address).decode())
    }

    /// Every instruction of `code`, in order.
    pub fn decode_all(code: &[u8], address: u64) -> impl Iterator<Item = Self> {
        decoder(code, address).into_iter().map(Self)
    }

    /// False if the bytes are no instruction, or end too soon.
    pub fn is_valid(&self) -> bool {
        !self.0.is_invalid()
    }

    /// In bytes. For an invalid instruction, it is how far on another may start.
    pub fn length(&self) -> u64 {
        if self.is_valid() {
            self.0.len() as u64
        } else {
            1
        }
    }

    /// The addresses of its bytes.
    pub fn range(&self) -> Range<u64> {
        self.0.ip()..self.0.ip().wrapping_add(self.length())
    }

    /// Where a thread goes after it.
    pub fn transfer(&self) -> ControlTransfer {
        let target = self.0.near_branch_target();
        match self.0.flow_control() {
            FlowControl::Next | FlowControl::XbeginXabortXend => ControlTransfer::Next,
            FlowControl::UnconditionalBranch => ControlTransfer::Jump(target),
            FlowControl::ConditionalBranch => ControlTransfer::Branch(target),
            FlowControl::IndirectBranch => ControlTransfer::IndirectJump,
            FlowControl::Call if self.0.is_call_near() => ControlTransfer::Call(target),
            FlowControl::Call | FlowControl::IndirectCall => ControlTransfer::IndirectCall,
            FlowControl::Return => ControlTransfer::Return,
            FlowControl::Exception | FlowControl::Interrupt => ControlTransfer::Trap,
        }
    }

    /// Whether it calls a function, directly or not.
    pub fn is_call(&self) -> bool {
        self.0.mnemonic() == Mnemonic::Call
    }

    /// Whether it enters the kernel, where it may wait for other threads.
    pub fn is_system_call(&self) -> bool {
        self.0.mnemonic() == Mnemonic::Syscall
    }

    /// The global data that it refers to.
    pub fn data_reference(&self) -> Option<DataReference> {
        let address = self.relative_address()?;
        Some(match self.0.mnemonic() {
            Mnemonic::Lea => DataReference::Address(address),
            _ => DataReference::Access(address),
        })
    }

    /// The constant that it writes, if it is `*pointer = constant` for 32 bits.
    pub fn constant_stored_through_pointer(&self) -> Option<u32> {
        let is_such_a_store = self.0.code() == Code::Mov_rm32_imm32
            && self.0.memory_base() != Register::None
            && self.0.memory_displ_size() == 0;
        is_such_a_store.then(|| self.0.immediate32())
    }

    /// The address that a disassembly names beside it: that of its data, or where it branches to.
    pub fn target(&self) -> Option<u64> {
        let is_branch = self.0.op0_kind() == OpKind::NearBranch64;
        let branch = is_branch.then(|| self.0.near_branch_target());
        self.relative_address()
            .or(branch)
            .filter(|_| self.is_valid())
    }

    /// As GDB shows it, without the name of its [target](Self::target).
    pub fn text(&self, flavor: Flavor) -> String {
        if !self.is_valid() {
            return "(bad)".to_owned();
        }
        let mut text = String::new();
        FORMATTERS.with_borrow_mut(|formatters| {
            let kept = formatters[flavor as usize].get_or_insert_with(|| formatter(flavor));
            kept.format(&self.0, &mut text);
        });
        if let Some(address) = self.relative_address() {
            text += &format!("        # {address:#x}");
        }
        text
    }

    fn relative_address(&self) -> Option<u64> {
        let is_relative = self.0.is_ip_rel_memory_operand();
        is_relative.then(|| self.0.ip_rel_memory_address())
    }
}

/// Follows a call's result, which is known to be zero, to the branch that tests it. The default
/// knows nothing.
#[derive(Clone, Copy, Default)]
pub struct ZeroResult {
    is_in_register: bool,
    is_in_flags: bool,
}

impl ZeroResult {
    /// Just after the call.
    pub const RETURNED: Self = Self {
        is_in_register: true,
        is_in_flags: false,
    };

    /// What is still known after an instruction that goes on to the next.
    pub fn after(self, instruction: &HostInstruction) -> Self {
        let uses_result = matches!(instruction.0.op0_register(), Register::EAX | Register::RAX);
        let is_test = instruction.0.mnemonic() == Mnemonic::Test;
        Self {
            is_in_register: self.is_in_register && !uses_result,
            is_in_flags: self.is_in_register && uses_result && is_test,
        }
    }

    /// Whether a [`ControlTransfer::Branch`] is taken, if the result decides that.
    pub fn takes(self, branch: &HostInstruction) -> Option<bool> {
        match branch.0.mnemonic() {
            Mnemonic::Je if self.is_in_flags => Some(true),
            Mnemonic::Jne if self.is_in_flags => Some(false),
            _ => None,
        }
    }
}

fn decoder(code: &[u8], address: u64) -> Decoder<'_> {
    Decoder::with_ip(64, code, address, DecoderOptions::NONE)
}

fn formatter(flavor: Flavor) -> Box<dyn Formatter> {
    let mut formatter: Box<dyn Formatter> = match flavor {
        Flavor::Att => Box::new(GasFormatter::new()),
        Flavor::Intel => Box::new(IntelFormatter::new()),
    };
    let options = formatter.options_mut();
    options.set_first_operand_char_index(7);
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_small_hex_numbers_in_decimal(false);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_rip_relative_addresses(true);
    if flavor == Flavor::Intel {
        options.set_memory_size_options(MemorySizeOptions::Always);
        options.set_uppercase_keywords(true);
    }
    formatter
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_like_gdbs() {
        let text = |code: &[u8], flavor| HostInstruction::decode(code, 0x1000).text(flavor);
        assert_eq!(
            text(&[0x48, 0x83, 0xec, 0x10], Flavor::Att),
            "sub    $0x10,%rsp"
        );
        assert_eq!(
            text(&[0x89, 0x7d, 0xfc], Flavor::Intel),
            "mov    DWORD PTR [rbp-0x4],edi"
        );
        assert_eq!(
            text(&[0x8b, 0x05, 1, 0, 0, 0], Flavor::Att),
            "mov    0x1(%rip),%eax        # 0x1007"
        );
        assert_eq!(text(&[0xe8, 0, 0, 0, 0], Flavor::Att), "call   0x1005");
        assert_eq!(text(&[], Flavor::Att), "(bad)");
    }
}
