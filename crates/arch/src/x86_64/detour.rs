//! Detours: having a wrapper called in a function's place, which can still call the function.

use super::code::{JUMP_SIZE, MOVE_TO_EAX, jump};
use super::instruction::HostInstruction;
use iced_x86::{
    BlockEncoder, BlockEncoderOptions, Code, Instruction, InstructionBlock, InstructionInfoFactory,
    Register,
};

/// `movabs $constant, %r9`, without the constant.
const MOVE_TO_SIXTH_ARGUMENT: [u8; 2] = [0x49, 0xb9];
/// The same for r11, which carries nothing into a call.
const MOVE_TO_R11: [u8; 2] = [0x49, 0xbb];

/// The code for a [`jump`] over the start of a function to lead to, when it is put at `home`. It
/// goes on to `wrapper` with the function's arguments, of which there may be five, and with the
/// address of the original as the sixth.
///
/// `function` is all the code at `address`. `None` if its first instructions cannot run elsewhere.
pub fn detour(function: &[u8], address: u64, wrapper: u64, home: u64) -> Option<Vec<u8>> {
    divert(function, address, &MOVE_TO_SIXTH_ARGUMENT, wrapper, home)
}

/// Like [`detour`], but it leaves all the arguments alone. `handler` gets `number` in eax, and the
/// address of the original in r11.
pub fn probe(
    function: &[u8],
    address: u64,
    number: u32,
    handler: u64,
    home: u64,
) -> Option<Vec<u8>> {
    let start = [&[MOVE_TO_EAX][..], &number.to_le_bytes(), &MOVE_TO_R11].concat();
    divert(function, address, &start, handler, home)
}

/// `start` ends in an instruction that lacks its operand, which is the address of the original.
fn divert(function: &[u8], address: u64, start: &[u8], to: u64, home: u64) -> Option<Vec<u8>> {
    let all: Vec<_> = HostInstruction::decode_all(function, address).collect();
    let covered = all.partition_point(|it| it.range().start < address + JUMP_SIZE as u64);
    let (displaced, rest) = all.split_at(covered);
    let resume = rest.first()?.range().start;
    let enters_jump = |it: &HostInstruction| {
        it.target()
            .is_some_and(|target| (address..resume).contains(&target))
    };
    // A call would return to code that no unwinder knows.
    if rest.iter().any(enters_jump) || displaced.iter().any(|it| it.is_call() || !it.is_valid()) {
        return None;
    }

    let original = home + (start.len() + size_of::<u64>() + JUMP_SIZE) as u64;
    let mut moved = with_absolute_operands(displaced)?;
    moved.push(Instruction::with_branch(Code::Jmp_rel32_64, resume).ok()?);
    let block = InstructionBlock::new(&moved, original);
    let moved = BlockEncoder::encode(64, block, BlockEncoderOptions::NONE).ok()?;
    Some(
        [
            start,
            &original.to_le_bytes(),
            &jump(to),
            &moved.code_buffer,
        ]
        .concat(),
    )
}

/// The same instructions with r11 in the place of rip, since their new home may be more than 2 GiB
/// from their data. That register is free when a function begins.
fn with_absolute_operands(instructions: &[HostInstruction]) -> Option<Vec<Instruction>> {
    let mut facts = InstructionInfoFactory::new();
    let mut is_r11_free = true;
    let mut moved = Vec::new();
    for &HostInstruction(mut instruction) in instructions {
        let used = facts.info(&instruction).used_registers();
        is_r11_free &= (used.iter()).all(|it| it.register().full_register() != Register::R11);
        if instruction.is_ip_rel_memory_operand() && is_r11_free {
            let data = instruction.ip_rel_memory_address();
            let mut load = Instruction::with2(Code::Mov_r64_imm64, Register::R11, data).ok()?;
            // A branch to the instruction now leads to the load.
            load.set_ip(instruction.ip());
            moved.push(load);
            instruction.set_ip(0);
            instruction.set_memory_base(Register::R11);
            instruction.set_memory_displacement64(0);
            instruction.set_memory_displ_size(0);
        }
        moved.push(instruction);
    }
    Some(moved)
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOPS: [u8; 16] = [0x90; 16];

    #[test]
    fn displaced_code_reaches_what_it_reached() {
        // `mov 0x100(%rip), %rax`, then `je` past the jump.
        let function = [&[0x48, 0x8b, 0x05, 0, 1, 0, 0, 0x74, 0x0c][..], &NOPS].concat();
        let code = detour(&function, 0x1000, 0x7000, 0x9000).unwrap();
        let original = u64::from_le_bytes(code[2..10].try_into().unwrap());
        let moved = &code[(original - 0x9000) as usize..];
        // `movabs $0x1107, %r11`, then `mov (%r11), %rax`.
        let load = [
            &MOVE_TO_R11[..],
            &0x1107_u64.to_le_bytes(),
            &[0x49, 0x8b, 0x03],
        ];
        assert!(moved.starts_with(&load.concat()));
        let targets = HostInstruction::decode_all(moved, original).filter_map(|it| it.target());
        assert_eq!(Vec::from_iter(targets), [0x1015, 0x100e]);
        assert!(detour(&function, 0x1000, 0x7000, 1 << 40).is_some());
        assert_eq!(code[10..24], jump(0x7000));
    }

    #[test]
    fn unmovable_starts_are_refused() {
        let loops_back = [&NOPS[..], &[0xeb, 0xf2]].concat();
        let calls = [&[0xe8, 0, 1, 0, 0][..], &NOPS].concat();
        for function in [&NOPS[..8], &loops_back, &calls] {
            assert_eq!(detour(function, 0x1000, 0x7000, 0x9000), None);
        }
    }
}
