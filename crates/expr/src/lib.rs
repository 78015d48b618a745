//! C and C++ expressions: parsing, evaluation and printing.
#![allow(unused_variables)]

use debuginfo::{FrameState, Type, Variable};
use std::cell::RefCell;
use target::{Address, Bytes, Predicate, Register, Space};

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("A syntax error in expression, near `{0}'.")]
    Syntax(String),
    #[error("No symbol \"{0}\" in current context.")]
    UnknownSymbol(String),
    /// An operand that is needed has no value.
    #[error("value is {0}")]
    Missing(target::Missing),
    #[error(transparent)]
    Target(#[from] target::Error),
    #[error("{0}")]
    Invalid(String),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What names mean at one place in the code, in any thread.
pub trait Names {
    /// A variable, enumerator or function. A function has a function type and its address as a memory location.
    /// Members of `this` and of a lambda's closure are the evaluator's to find, through the variable `this`.
    fn local(&self, name: &str) -> Option<Variable>;

    /// The same outside the function, tried after locals and members. `name` may be qualified.
    fn global(&self, name: &str) -> Option<Variable>;

    /// `$name` or `%name`, without its sigil. A special register is asked for whole: `tid`, then the member `x`.
    fn register(&self, name: &str) -> Option<Variable>;

    fn type_named(&self, name: &str) -> Option<Type>;

    /// What a number cast to a pointer points into: [`Space::Host`] or [`Space::Generic`].
    fn pointer_space(&self) -> Space;
}

/// One frame of the stopped program, or no frame at all.
pub trait Context: Names + FrameState {
    fn write_memory(&self, address: Address, data: &[u8]) -> target::Result<()>;

    /// `data` is the whole register.
    fn write_register(&self, register: Register, data: &[u8]) -> target::Result<()>;

    /// The generic address of a byte in a device space.
    fn generic_address(&self, address: Address) -> target::Result<u64>;

    /// The demangled symbol that covers `address`, and how far into it the address is.
    fn symbol_at(&self, address: Address) -> Option<(String, u64)>;

    /// Calls a host function. The arguments are already converted to its parameter types.
    fn call(&self, function: u64, arguments: &[Value], result: &Type) -> Result<Bytes>;

    fn store(&self) -> &RefCell<Store>;
}

/// The value history and the convenience variables.
#[derive(Default)]
pub struct Store {}

impl Store {
    /// Adds a value that was [`Value::fetched`] and returns its number.
    pub fn record(&mut self, value: Value) -> usize {
        todo!()
    }

    /// Sets `$name`.
    pub fn set(&mut self, name: &str, value: Value) {
        todo!()
    }

    pub fn variables(&self) -> Vec<(String, Value)> {
        todo!()
    }
}

/// A typed value. One in the program is read only when its bytes are needed.
#[derive(Debug, Clone)]
pub struct Value {}

impl Value {
    pub fn of_variable(variable: &Variable, context: &dyn Context) -> Result<Self> {
        todo!()
    }

    /// `pointer_space` is what the plain pointers in it point into.
    pub fn from_bytes(ty: Type, bytes: Bytes, pointer_space: Space) -> Self {
        todo!()
    }

    pub fn at(ty: Type, address: Address) -> Self {
        todo!()
    }

    pub fn integer(value: i64) -> Self {
        todo!()
    }

    pub fn ty(&self) -> &Type {
        todo!()
    }

    pub fn address(&self) -> Option<Address> {
        todo!()
    }

    pub fn bytes(&self, context: &dyn Context) -> Result<Bytes> {
        todo!()
    }

    /// A copy that keeps its present contents whatever the program does next.
    pub fn fetched(&self, context: &dyn Context) -> Result<Self> {
        todo!()
    }

    pub fn is_true(&self, context: &dyn Context) -> Result<bool> {
        todo!()
    }

    pub fn to_i64(&self, context: &dyn Context) -> Result<i64> {
        todo!()
    }

    pub fn to_f64(&self, context: &dyn Context) -> Result<f64> {
        todo!()
    }

    /// The address that `x` and `break *` mean by it: a pointer's target, an array's or function's place, or a number.
    pub fn to_address(&self, context: &dyn Context) -> Result<Address> {
        todo!()
    }

    /// How many members, elements or pointees it has for a tree view. Containers show their elements.
    pub fn child_count(&self, context: &dyn Context) -> u64 {
        todo!()
    }

    /// One of those, with its label: a member's name or `[3]`.
    pub fn child(&self, index: u64, context: &dyn Context) -> Result<(String, Value)> {
        todo!()
    }
}

#[derive(Debug, Clone)]
pub struct Expression {}

impl Expression {
    /// `names` tells types and templates from variables.
    pub fn parse(text: &str, names: &dyn Names) -> Result<Self> {
        todo!()
    }

    /// Finds the syntax errors that do not depend on what the names mean, for a pending breakpoint's condition.
    pub fn check_syntax(text: &str) -> Result<()> {
        todo!()
    }

    /// Fails with the first name that means nothing here.
    pub fn check_names(&self, names: &dyn Names) -> Result<()> {
        todo!()
    }

    pub fn evaluate(&self, context: &dyn Context) -> Result<Value> {
        todo!()
    }

    /// The expression as a condition that a device can evaluate, with the same answers, if it is simple enough.
    pub fn compile(&self, names: &dyn Names) -> Option<Predicate> {
        todo!()
    }
}

/// Splits `a, f(b, c), "d,e"` at its outermost commas.
pub fn split_list(text: &str) -> Vec<&str> {
    todo!()
}

#[derive(Debug, Clone)]
pub struct PrintOptions {
    /// One of GDB's format letters: x d u o t c f a s z r.
    pub format: Option<char>,
    pub style: Style,
    pub pretty: bool,
    /// `None` is unlimited.
    pub max_elements: Option<usize>,
    pub repeat_threshold: Option<usize>,
}

impl Default for PrintOptions {
    fn default() -> Self {
        Self { format: None, style: Style::Nested, pretty: false, max_elements: Some(200), repeat_threshold: Some(10) }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// As `print` does: a pointer has its type in front.
    Print,
    /// As `info locals` does.
    Nested,
    /// As the arguments in a frame's line: `...` for what is not a scalar.
    Summary,
}

/// A value as GDB prints it, free of control codes. What cannot be read inside it becomes `<error: …>`.
pub fn format_value(value: &Value, context: &dyn Context, options: &PrintOptions) -> Result<String> {
    todo!()
}

/// The text of GDB's `printf`, from its arguments as typed: `"%d\n", x`.
pub fn printf(arguments: &str, context: &dyn Context) -> Result<String> {
    todo!()
}

/// Replaces C's backslash escapes, for `echo`.
pub fn unescape(text: &str) -> String {
    todo!()
}

/// The answer to `whatis`, after `type = `. `text` is an expression or a type; it has no side effects.
pub fn whatis(text: &str, context: &dyn Context) -> Result<String> {
    todo!()
}

/// The answer to `ptype`, after `type = `.
pub fn ptype(text: &str, context: &dyn Context) -> Result<String> {
    todo!()
}

/// A type as C declares it: `const float *`, `int (*)[3]`.
pub fn type_name(ty: &Type) -> String {
    todo!()
}
