//! The calls that optimised host code records, from which a callee's lost arguments and the frames
//! of tail calls are recovered.

use crate::Location;
use crate::dwarf::DieId;

/// One call instruction, or the jump of a tail call.
#[derive(Debug, Clone)]
pub struct CallSite {
    /// `None` for a call through a pointer that is lost.
    pub target: Option<CallTarget>,
    /// Those that can still be worked out in the caller's frame while the call lasts.
    pub arguments: Vec<(CallParameter, Location)>,
    /// Where the caller's code starts, if the compiler is one whose records of arguments have to be
    /// checked against that code.
    pub code_to_check: Option<u64>,
}

/// The function that a call enters.
#[derive(Debug, Clone)]
pub enum CallTarget {
    /// The one that starts here, in the running program.
    Address(u64),
    /// The one with this mangled name, which may be in another object.
    Symbol(String),
    /// The one whose address is this value in the caller's frame.
    Computed(Location),
}

/// How a callee and its call site both name an argument.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CallParameter {
    /// By the DWARF number of the register that it is passed in.
    Register(u16),
    /// By its declaration, where the compiler has stopped passing it.
    Removed(ParameterId),
}

/// A parameter's declaration in one image.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ParameterId(pub(crate) DieId);
