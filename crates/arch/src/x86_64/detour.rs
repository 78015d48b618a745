//! Detours: having a wrapper called in a function's place, which can still call the function.

use super::code::{JUMP_SIZE, MOVE_TO_EAX, jump};
use super::instruction::HostInstruction;
use iced_x86::{BlockEncoder, BlockEncoderOptions, InstructionBlock};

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
    let mut moved: Vec<_> = displaced.iter().map(|it| it.0).collect();
    moved.push(iced_x86::Instruction::with_branch(iced_x86::Code::Jmp_rel32_64, resume).ok()?);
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
        let moved = HostInstruction::decode_all(&code[(original - 0x9000) as usize..], original);
        let targets: Vec<_> = moved.filter_map(|it| it.target()).collect();
        assert_eq!(targets, [0x1107, 0x1015, 0x100e]);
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
