//! Registers as expressions show them.

/// A register that the user can name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct NamedRegister {
    /// The DWARF number of the register, or of the one whose low bytes it is.
    pub number: u16,
    /// Decides its type in an expression.
    pub contents: RegisterContents,
}

/// Registers that are listed together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RegisterGroup {
    /// The integer registers.
    General,
    /// Those of the floating-point unit.
    Float,
    /// The vector registers at their whole width, and the register that controls them.
    Vector,
    /// The three groups above.
    All,
    /// The same with each width of the vector registers, in the order of GDB's numbers as far as
    /// those are the same on every processor. Wider vectors only add to the end.
    Numbered,
    /// The vector registers that every processor has, and the register that controls them.
    Sse,
    /// Those that the operating system sets.
    System,
}

/// What a register holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RegisterContents {
    /// The address of an instruction.
    CodePointer,
    /// An address on the stack.
    DataPointer,
    /// A signed integer of 8 bytes.
    Long,
    /// A signed integer of 4 bytes.
    Int,
    /// A signed integer of 2 bytes.
    Short,
    /// A signed integer of 1 byte.
    Byte,
    /// A `long double`.
    LongDouble,
    /// This many bytes of integers or floating-point numbers.
    Vector(u8),
}
