//! The sizes past which input is refused. Each is far above what compilers produce.

/// Bytes in one PTX text, or in one decompressed fatbin entry.
pub const MAX_INPUT_SIZE: usize = 1 << 30;
/// Depth of blocks, brackets and constant expressions, and the number of an array's dimensions.
pub const MAX_NESTING: u32 = 100;
/// Depth of inlining. Callers beyond it are forgotten.
pub const MAX_INLINING: u32 = 500;
/// Registers in one function.
pub const MAX_REGISTERS: u32 = 1 << 20;
/// Variables in one module.
pub const MAX_VARIABLES: usize = 1 << 22;
/// Variables or labels that one `name<count>` stands for.
pub const MAX_NAME_RANGE: u32 = 1 << 12;
/// Bytes in one variable.
pub const MAX_VARIABLE_SIZE: u64 = 1 << 40;
/// Bytes that the initialisers of one module cover together.
pub const MAX_INITIALIZED_SIZE: u64 = 1 << 30;
/// Bytes in one fatbin container.
pub const MAX_CONTAINER_SIZE: usize = 1 << 32;
