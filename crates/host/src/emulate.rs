//! Carries out the instructions that breakpoints usually stand on, so that the trap can stay in place and the other
//! threads need not stop.

use crate::ptrace::{self, Registers};
use crate::registers;
use iced_x86::{Instruction, Mnemonic, OpKind, Register};
use target::Tid;

/// The registers after `instruction`. With `None`, nothing has changed and the processor must do it.
pub fn execute(tid: Tid, before: &Registers, instruction: &Instruction, may_access_memory: bool) -> Option<Registers> {
    let mut machine = Machine { tid, registers: *before, instruction, may_access_memory };
    machine.registers.rip = instruction.next_ip();
    machine.execute()?;
    Some(machine.registers)
}

struct Machine<'a> {
    tid: Tid,
    registers: Registers,
    instruction: &'a Instruction,
    may_access_memory: bool,
}

impl Machine<'_> {
    fn execute(&mut self) -> Option<()> {
        match self.instruction.mnemonic() {
            Mnemonic::Endbr64 | Mnemonic::Nop => {}
            Mnemonic::Push if self.instruction.stack_pointer_increment() == -8 => {
                let value = self.operand(0)?;
                self.registers.rsp = self.registers.rsp.wrapping_sub(8);
                self.store(self.registers.rsp, &value.to_le_bytes())?;
            }
            Mnemonic::Mov => {
                let value = self.operand(1)?;
                self.set_destination(value)?;
            }
            Mnemonic::Lea => {
                let address = self.address()?;
                self.set_destination(address)?;
            }
            Mnemonic::Sub if self.instruction.op0_register().is_gpr64() => {
                let (left, right) = (self.operand(0)?, self.operand(1)?);
                self.set_destination(left.wrapping_sub(right))?;
                self.registers.eflags = flags_after_subtraction(self.registers.eflags, left, right);
            }
            Mnemonic::Jmp if self.instruction.is_jmp_short_or_near() || self.instruction.is_jmp_near_indirect() => {
                self.registers.rip = self.operand(0)?;
            }
            _ => return None,
        }
        Some(())
    }

    /// Only the 32-bit and 64-bit general registers, whose writes replace the whole register.
    fn register(&mut self, register: Register) -> Option<&mut u64> {
        const DWARF_NUMBERS: [u16; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
        let number = (register.is_gpr32() || register.is_gpr64()).then(|| register.number())?;
        registers::word(&mut self.registers, *DWARF_NUMBERS.get(number)?)
    }

    fn address(&mut self) -> Option<u64> {
        let instruction = self.instruction;
        let operand = (0..instruction.op_count()).find(|&operand| instruction.op_kind(operand) == OpKind::Memory)?;
        instruction.virtual_address(operand, 0, |register, _, _| match register {
            Register::CS | Register::DS | Register::ES | Register::SS => Some(0),
            _ => self.register(register).copied(),
        })
    }

    /// The memory operand, if it is on the stack or a jump's destination. Other threads may race for anything else,
    /// and our accesses are not atomic.
    fn private_memory(&mut self) -> Option<(u64, usize)> {
        const STACK_REACH: u64 = 64 << 10;
        let (address, size) = (self.address()?, self.instruction.memory_size().size());
        let private = address.abs_diff(self.registers.rsp) < STACK_REACH || address == self.instruction.next_ip();
        (private && self.may_access_memory && size <= 8).then_some((address, size))
    }

    fn operand(&mut self, operand: u32) -> Option<u64> {
        match self.instruction.op_kind(operand) {
            OpKind::Register => self.register(self.instruction.op_register(operand)).copied(),
            OpKind::NearBranch64 => Some(self.instruction.near_branch64()),
            OpKind::Memory => {
                let (address, size) = self.private_memory()?;
                let mut word = [0; 8];
                (ptrace::load(self.tid, address, &mut word[..size])? == size).then(|| u64::from_le_bytes(word))
            }
            _ => self.instruction.try_immediate(operand).ok(),
        }
    }

    fn set_destination(&mut self, value: u64) -> Option<()> {
        if self.instruction.op0_kind() == OpKind::Memory {
            let (address, size) = self.private_memory()?;
            return self.store(address, &value.to_le_bytes()[..size]);
        }
        let register = self.instruction.op0_register();
        *self.register(register)? = if register.is_gpr32() { value & 0xffff_ffff } else { value };
        Some(())
    }

    fn store(&self, address: u64, data: &[u8]) -> Option<()> {
        (self.may_access_memory && ptrace::store(self.tid, address, data)).then_some(())
    }
}

fn flags_after_subtraction(flags: u64, left: u64, right: u64) -> u64 {
    let (result, carry) = left.overflowing_sub(right);
    let parity = (result as u8).count_ones().is_multiple_of(2);
    let adjust = (left ^ right ^ result) & 0x10 != 0;
    let overflow = (left as i64).overflowing_sub(right as i64).1;
    let bits = [(0, carry), (2, parity), (4, adjust), (6, result == 0), (7, (result as i64) < 0), (11, overflow)];
    bits.iter().fold(flags, |flags, &(bit, set)| flags & !(1 << bit) | u64::from(set) << bit)
}
