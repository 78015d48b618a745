//! What an [`Image`](crate::Image) answers with. Addresses are those of the running program.

use crate::dwarf::DieId;
use crate::{Location, Type};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use target::{HostRegisters, Register};

/// Which text of device code to treat as its source.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum View {
    /// C++, and PTX in a function that has no C++ lines.
    #[default]
    Source,
    /// PTX everywhere.
    Ptx,
}

/// A file that code was compiled from.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct SourceFile {
    /// As the compiler was given it, which is how GDB shows it.
    pub name: String,
    /// `name` under the folder of the compilation.
    pub path: PathBuf,
    /// The text, if it need not be in a file: PTX, and what the program gave to NVRTC.
    pub text: Option<Arc<str>>,
    /// Whether it is PTX, and not what that was compiled from.
    pub is_ptx: bool,
}

/// A line of a source file.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Line {
    /// Shared by all the lines of a translation unit's file.
    pub file: Arc<SourceFile>,
    /// Counts from 1.
    pub number: u32,
}

/// A stretch of code that belongs to one line.
#[derive(Debug, Clone)]
pub struct LineRow {
    /// The line that the code was compiled from.
    pub line: Line,
    /// Its addresses. Neighbouring rows of the same line are merged.
    pub range: Range<u64>,
    /// A step may stop at the start of `range`.
    pub is_statement: bool,
}

/// Where to break for a line in one function, or one inlined copy of it.
#[derive(Debug, Clone)]
pub struct LineMatch {
    /// The start of a statement, past the function's prologue.
    pub address: u64,
    /// The line asked for or, if that has no code, the next in the same function that has.
    pub line: Line,
    /// The function that the line belongs to.
    pub function: Function,
}

/// A function's body, or one inlined copy of it.
#[derive(Debug, Clone)]
pub struct Function {
    /// Qualified and with template arguments, without parameters or result: `ns::scale<float>`.
    pub name: String,
    /// The name in the symbol table, which is mangled for C++.
    pub linkage_name: Option<String>,
    /// The address at which it is entered, which need not be its lowest.
    pub entry: u64,
    /// Where a breakpoint on the function goes: the first address at which its arguments read
    /// right.
    pub after_prologue: u64,
    /// The addresses of all its code.
    pub ranges: Vec<Range<u64>>,
    /// A function type. `None` without debug information.
    pub ty: Option<Type>,
    /// The line that has its name. `None` without debug information.
    pub declared_at: Option<Line>,
    /// It is a copy inside another function, and has no frame of its own.
    pub is_inlined: bool,
    /// It is a `__global__` function, or the host stub of one.
    pub is_kernel: bool,
    /// It is the host stub that nvcc emits for a kernel or a `__device__` function, with the same
    /// name and lines.
    pub is_host_stub: bool,
}

/// One of the functions that an address is in. Inlining makes them several.
#[derive(Debug, Clone)]
pub struct Scope {
    /// The body or the inlined copy.
    pub function: Function,
    /// The line of its call, if it is inlined.
    pub called_at: Option<Line>,
}

/// A function's body, or a block in it that declares variables.
#[derive(Debug, Clone)]
pub struct Block {
    /// The addresses of its code.
    pub ranges: Vec<Range<u64>>,
    /// `None` for an inner block.
    pub function: Option<Function>,
    /// Those that it declares itself, any parameters first.
    pub variables: Vec<Variable>,
}

/// A parameter, local or global, as seen from one pc.
#[derive(Debug, Clone)]
pub struct Variable {
    /// Qualified for a global.
    pub name: String,
    /// The length of a variable-length array is unknown until [`Type::sized_in`].
    pub ty: Type,
    /// Where its value is at that pc.
    pub location: Location,
    /// It is a parameter of the function that it was looked up in.
    pub is_parameter: bool,
    /// It belongs to device code, so its plain pointers are generic addresses.
    pub is_on_device: bool,
    /// `None` unless the debug information describes it.
    pub declaration: Option<Declaration>,
}

/// Tells a variable from the others of its name in one image, wherever the pc is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Declaration {
    pub(crate) entry: DieId,
    /// The number of the line that declares it.
    pub line: Option<u32>,
}

impl Declaration {
    /// A number that no other declaration in its image has.
    pub fn number(self) -> u64 {
        self.entry.number()
    }
}

/// A function or variable that a symbol table defines.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Symbol {
    /// As in the symbol table, so mangled, without a version suffix.
    pub name: String,
    /// Where it starts.
    pub address: u64,
    /// In bytes. It is 0 for a label, or where the table does not tell.
    pub size: u64,
    /// False for a variable or a plain label.
    pub is_function: bool,
    /// `address` is that of a resolver that picks the function at load time.
    pub is_indirect: bool,
}

/// One step up a host stack.
#[derive(Debug, Clone)]
pub struct Unwound {
    /// The canonical frame address of the frame that was unwound.
    pub cfa: u64,
    /// `None` for the outermost frame.
    pub caller: Option<HostRegisters>,
    /// Where the caller's registers are saved, by DWARF number.
    pub saved_at: Vec<(u16, u64)>,
    /// The frame is a signal trampoline, so its caller was interrupted and has made no call.
    pub is_signal_frame: bool,
}

/// How to leave a host frame, where that takes only its stack pointer and its frame pointer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FrameShape {
    /// The return address is the word below the canonical frame address (CFA).
    Plain {
        /// The CFA counts from the frame pointer, and otherwise from the stack pointer.
        uses_frame_pointer: bool,
        /// What is added to that register.
        cfa_offset: i64,
        /// Where the caller's frame pointer is saved, from the CFA. `None` if it is unchanged.
        saved_frame_pointer: Option<i64>,
    },
    /// It has no caller.
    Outermost,
}

/// One step up a SASS stack.
#[derive(Debug, Clone)]
pub struct DeviceUnwind {
    /// The caller's stack pointer is this register of the callee plus this many bytes.
    pub cfa: (Register, i64),
    /// Where the callee keeps those of the caller's registers that it has moved or lost. The others
    /// are unchanged.
    pub saved: Vec<(Register, Location)>,
}
