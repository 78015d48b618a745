//! Short pieces of machine code that are written into a program, or recognised in one.

pub(super) const MOVE_TO_EAX: u8 = 0xb8;
const RETURN: u8 = 0xc3;
const NEAR_CALL: u8 = 0xe8;
/// `jmp *distance(%rip)`, without the distance.
pub(super) const INDIRECT_JUMP: [u8; 2] = [0xff, 0x25];
const DISTANCE_SIZE: usize = 4;

/// The breakpoint instruction, `int3`.
pub const TRAP: [u8; 1] = [0xcc];
/// The `si_code` of the SIGTRAP that a [`TRAP`] raises.
pub const TRAP_SIGNAL_CODE: i32 = libc::SI_KERNEL;
/// How far past a [`TRAP`] the pc is when that signal arrives.
pub const PC_AFTER_TRAP: u64 = 1;

/// The size of a [`jump`].
pub const JUMP_SIZE: usize = 14;

/// `mov $PR_SET_PTRACER, %edi`, which loads a call's first argument. LeakSanitizer executes it
/// when its helper process exists and has not yet begun the check.
pub const LEAK_CHECK: [u8; 5] = {
    let [a, b, c, d] = libc::PR_SET_PTRACER.to_le_bytes();
    [0xbf, a, b, c, d]
};

/// A jump that reaches any address from any other, and changes no register.
pub fn jump(destination: u64) -> [u8; JUMP_SIZE] {
    // The distance is 0, so the destination is read from just after the instruction.
    let mut code = [0; JUMP_SIZE];
    code[..INDIRECT_JUMP.len()].copy_from_slice(&INDIRECT_JUMP);
    code[INDIRECT_JUMP.len() + DISTANCE_SIZE..].copy_from_slice(&destination.to_le_bytes());
    code
}

/// A whole function that returns `result`.
pub fn constant_function(result: u32) -> Vec<u8> {
    [&[MOVE_TO_EAX][..], &result.to_le_bytes(), &[RETURN]].concat()
}

/// Code for a call to return through, which replaces its result and goes on to `destination`.
pub fn replace_result(result: u32, destination: u64) -> Vec<u8> {
    [
        &[MOVE_TO_EAX][..],
        &result.to_le_bytes(),
        &jump(destination),
    ]
    .concat()
}

/// How many bytes at the start of a function set up its frame pointer. 0 if it has none.
pub fn frame_setup_size(function: &[u8]) -> u64 {
    const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
    /// `push %rbp; mov %rsp,%rbp`, in its two encodings.
    const SETUPS: [&[u8]; 2] = [&[0x55, 0x48, 0x89, 0xe5], &[0x55, 0x48, 0x8b, 0xec]];
    let unmarked = function.strip_prefix(ENDBR64).unwrap_or(function);
    let body = SETUPS
        .iter()
        .find_map(|setup| unmarked.strip_prefix(*setup));
    body.map_or(0, |body| (function.len() - body.len()) as u64)
}

/// Recognises a function at `address` that ends with `volatile int x = 1; f(x);` and calls nothing
/// else, and returns `f`. `function_at` gives the function that starts at an address.
pub fn only_callee_given_one<F>(
    function: &[u8],
    address: u64,
    function_at: impl Fn(u64) -> Option<F>,
) -> Option<F> {
    const MOVE_EAX_TO_EDI: [u8; 2] = [0x89, 0xc7];
    const STORE_CONSTANT: u8 = 0xc7;
    const ONE: [u8; 4] = 1u32.to_le_bytes();
    let mut calls = (0..function.len()).filter(|&at| function[at] == NEAR_CALL);
    let (call, callee) = calls.find_map(|at| {
        let callee = function_at(relative_target(function, address, at + 1)?)?;
        Some((at, callee))
    })?;
    let before = &function[..call];
    let load = before.strip_suffix(&MOVE_EAX_TO_EDI).unwrap_or(before);
    // `movl $1, SLOT`, and then a load from the same slot, whose offset ends both operands.
    let constant = load[..load.len().checked_sub(3)?]
        .array_windows()
        .rposition(|bytes| *bytes == ONE)?;
    let store = load[..constant]
        .iter()
        .rposition(|&byte| byte == STORE_CONSTANT)?;
    let slot = &load[store + 1..constant];
    let is_reloaded = slot.len() >= 2
        && load.len() == constant + ONE.len() + 1 + slot.len()
        && load.ends_with(&slot[1..]);
    (is_reloaded && call + 1 + DISTANCE_SIZE == function.len()).then_some(callee)
}

/// Where an instruction in `code` at `address` leads, if it ends with a distance at `offset`.
pub(super) fn relative_target(code: &[u8], address: u64, offset: usize) -> Option<u64> {
    let distance = i32::from_le_bytes(*code.get(offset..)?.first_chunk()?);
    let next = address.wrapping_add((offset + DISTANCE_SIZE) as u64);
    Some(next.wrapping_add_signed(distance.into()))
}
