//! C and C++ expressions: parsing, evaluation and printing.
//!
//! Everything here works against the [`Context`] trait, and knows no process or back end.

#![warn(missing_docs)]

mod ast;
mod children;
mod compile;
mod convenience;
mod describe;
mod evaluate;
mod expression;
mod lookup;
mod macros;
mod number;
mod offsets;
mod parse;
mod print;
mod printers;
mod python;
pub mod reflection;
mod storage;
mod store;
mod type_name;
mod types;
mod undescribed;
mod value;
mod vtables;

pub use children::{Child, ChildLabel, Children, Indirection};
pub use convenience::ConvenienceFunction;
pub use describe::{ptype, ptype_with_offsets, whatis};
pub use expression::{Expression, Meaning};
pub use macros::expand_macros;
pub use number::FloatFormat;
pub use parse::{split_list, unescape};
pub use print::printable_lines;
pub use print::{
    PrintOptions, Radix, Style, format_present_value, format_value, format_variable, printf,
};
pub use printers::{
    BUILT_IN_PRINTERS, Contiguous, DisplayHint, Presentation, Presented, Printer, Summary,
};
pub use printers::{Extent, MethodCall, Printed, Printout, Registrants, Scripts};
pub use python::python_variable;
pub use store::Store;
pub use type_name::{declaration, type_name};
pub use types::Scalar;
pub use undescribed::{KnownResult, undescribed_function};
pub use value::Value;

use debuginfo::{FrameState, Location, Macro, Place, Type, Variable};
use std::cell::RefCell;
use target::{Address, Bytes, Register, Space};

/// The longest expression, in bytes.
pub const MAX_EXPRESSION_LENGTH: usize = 1 << 16;

/// How deep operators, parentheses and types may nest.
pub const MAX_NESTING: usize = 200;

/// The most bytes that are read as one value. Parts of a larger one can still be printed.
pub const MAX_VALUE_SIZE: usize = 64 << 20;

/// The longest text of one value, in bytes.
pub const MAX_OUTPUT_SIZE: usize = 64 << 20;

/// How many bases and members a walk through one type visits.
const MAX_TYPE_PARTS: usize = 4096;

/// Why an expression cannot be parsed, evaluated or printed. It displays in GDB's words.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    /// With the text from where parsing failed.
    #[error("A syntax error in expression, near `{0}'.")]
    Syntax(String),
    /// With the name that means nothing here.
    #[error("No symbol \"{0}\" in current context.")]
    UnknownSymbol(String),
    /// The name may be that of a local whose value cannot be known. The text is a whole sentence.
    #[error("{0}")]
    Hidden(String),
    /// An operand that is needed has no value.
    #[error("value is {0}")]
    Missing(target::Missing),
    /// The program cannot be read or written.
    #[error(transparent)]
    Target(#[from] target::Error),
    /// Any other mistake, as a whole sentence.
    #[error("{0}")]
    Invalid(String),
}

impl Error {
    fn invalid(message: &str) -> Self {
        Self::Invalid(message.into())
    }

    fn too_deep() -> Self {
        Self::Invalid(format!(
            "The expression is nested more than {MAX_NESTING} deep; \
             split it with convenience variables."
        ))
    }

    fn too_long() -> Self {
        Self::Invalid(format!(
            "The expression is longer than {MAX_EXPRESSION_LENGTH} bytes."
        ))
    }

    fn not_a_number() -> Self {
        Self::invalid("Argument to arithmetic operation not a number or boolean.")
    }

    fn out_of_range(index: i64, size: u64) -> Self {
        Self::Invalid(format!(
            "Index {index} is out of range: the size is {size}."
        ))
    }

    fn not_modifiable() -> Self {
        Self::invalid("Left operand of assignment is not a modifiable lvalue.")
    }
}

/// The result of anything that parses, evaluates or prints.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What an expression does with a name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Usage {
    /// It takes its value or its address.
    Operand,
    /// It calls it.
    Callee,
}

/// What names mean at one place in the code, in any thread.
pub trait Names {
    /// A variable, enumerator or function. A function has a function type and its address as a
    /// memory location. Members of `this` and of a lambda's closure are the evaluator's to find,
    /// through the variable `this`.
    fn local(&self, name: &str) -> Option<Variable>;

    /// A variable, enumerator or function outside the current function, which is tried after locals
    /// and members. `name` may be qualified, or start with `::`.
    fn global(&self, name: &str) -> Option<Variable>;

    /// Fails with [`Error::Hidden`] if a local that [`Names::local`] does not know may have this
    /// name, in which case `found` is the wrong variable.
    fn check_not_hidden(&self, _name: &str, _found: &Variable, _usage: Usage) -> Result<()> {
        Ok(())
    }

    /// Every function that [`Names::global`] could mean by a name.
    fn overloads(&self, name: &str) -> Vec<Variable> {
        self.global(name).into_iter().collect()
    }

    /// The register that is written `$name` or `%name`. A special register is asked for whole, so
    /// `%tid.x` is the member `x` of `tid`.
    fn register(&self, name: &str) -> Option<Variable>;

    /// The class, enumeration or typedef with this name, which may be qualified.
    fn type_named(&self, name: &str) -> Option<Type>;

    /// The preprocessor's macro with this name.
    fn macro_named(&self, _name: &str) -> Option<Macro> {
        None
    }

    /// Whether this is a Python frame, where literals, operators and subscripts are Python's.
    fn is_python(&self) -> bool {
        false
    }

    /// What a number cast to a pointer points into: [`Space::Host`] or [`Space::Generic`].
    fn pointer_space(&self) -> Space;
}

/// One frame of the stopped program, or no frame at all.
pub trait Context: Names + FrameState {
    /// Writes to the program, in any address space that the frame can see.
    fn write_memory(&self, address: Address, data: &[u8]) -> target::Result<()>;

    /// Replaces all the bytes of a register.
    fn write_register(&self, register: Register, data: &[u8]) -> target::Result<()>;

    /// Every place that an assignment to `variable` has to change. A place made of pieces may be
    /// wider than the variable, and then gets its value extended.
    fn places_to_assign(&self, variable: &Variable) -> Result<Vec<Place>>;

    /// Where the program keeps the host variable that an object defines at `address`. The loader
    /// may have bound its name to a definition in another object, or to the executable's copy.
    fn bound_address(&self, address: u64) -> u64 {
        address
    }

    /// How to find the value that a parameter had as its function was entered.
    fn at_entry(&self, _parameter: &Variable) -> Option<Location> {
        None
    }

    /// The generic address of a byte in a device space.
    fn generic_address(&self, address: Address) -> target::Result<u64>;

    /// The demangled symbol that covers `address`, and how far into it the address is.
    fn symbol_at(&self, address: Address) -> Option<(String, u64)>;

    /// Calls a host function. The arguments are already converted to its parameter types.
    fn call(&self, function: u64, arguments: &[Value], result: &Type) -> Result<Bytes>;

    /// Whether only types are asked for, so that all memory reads as zeros and nothing changes.
    fn is_dry(&self) -> bool {
        false
    }

    /// The names of the functions of this frame and then of its callers, at most `count` in all.
    fn function_names(&self, _count: usize) -> Result<Vec<Option<String>>> {
        Ok(Vec::new())
    }

    /// The value history and the convenience variables, which outlive the frame.
    fn store(&self) -> &RefCell<Store>;

    /// The pretty-printers in use. The first that recognises a value shows it, so a context with
    /// printers of its own lists those before [`BUILT_IN_PRINTERS`].
    fn printers(&self) -> &[&dyn Printer] {
        BUILT_IN_PRINTERS
    }

    /// The user's scripts, if there are any.
    fn scripts(&self) -> Option<Box<dyn Scripts + '_>> {
        None
    }
}
