//! Where a variable's value is.

use crate::{CallParameter, Computation};
use target::{Address, Bytes, Missing, Register, Result, Space};

/// How to find a variable at one pc, in any thread.
#[derive(Debug, Clone)]
pub enum Location {
    /// It has no value here, for this reason.
    Missing(Missing),
    /// In a PTX register to which SASS gives no place here. It may have been seen while it had one.
    Dead(ptx::RegisterIndex),
    /// The debug information gives the value itself.
    Constant(Vec<u8>),
    /// The low bytes of a register.
    Register(Register),
    /// In memory, at `offset` plus the value of `base`.
    Memory {
        /// The address space.
        space: Space,
        /// `None` for a fixed address.
        base: Option<Register>,
        /// In bytes.
        offset: i64,
    },
    /// Parts with their sizes in bytes, lowest first.
    Pieces(Vec<(Location, u64)>),
    /// A DWARF expression has to be run in the frame.
    Computed(Computation),
    /// A pointer that the compiler has removed.
    ImplicitPointer(Box<ImplicitPointer<Location>>),
}

/// A pointer that has no address in it, into a variable that need not be in memory.
#[derive(Debug, Clone)]
pub struct ImplicitPointer<Target> {
    /// Where that variable is.
    pub target: Target,
    /// The variable's, in bytes.
    pub size: u64,
    /// How many bytes into the variable it points.
    pub offset: i64,
}

/// Where a variable is in one frame of one thread: a [`Location`] with its addresses worked out.
#[derive(Debug, Clone)]
pub enum Place {
    /// It has no value here, for this reason.
    Missing(Missing),
    /// Known, but stored nowhere.
    Value(Bytes),
    /// The low bytes of a register.
    Register(Register),
    /// In memory, from this address on.
    Memory(Address),
    /// Parts with their sizes in bytes, lowest first.
    Pieces(Vec<(Place, u64)>),
    /// A pointer that the compiler has removed.
    ImplicitPointer(Box<ImplicitPointer<Place>>),
}

impl Place {
    /// The same with its registers read, so that it outlasts the frame.
    fn detached(self, frame: &dyn FrameState) -> Result<Self> {
        Ok(match self {
            Self::Register(register) => Self::Value(frame.register(register)?),
            Self::Pieces(pieces) => {
                let detached = |(piece, size): (Self, u64)| Ok((piece.detached(frame)?, size));
                Self::Pieces(pieces.into_iter().map(detached).collect::<Result<_>>()?)
            }
            other => other,
        })
    }
}

/// One frame of a stopped thread, as a [`Location`] reads it.
pub trait FrameState {
    /// A register that the frame has lost comes back as [`Missing::OptimizedOut`] bytes.
    fn register(&self, register: Register) -> Result<Bytes>;

    /// Reads `size` bytes in any address space that the thread can see.
    fn read(&self, address: Address, size: usize) -> Result<Bytes>;

    /// The value of a dead PTX register, if it was read earlier and has certainly not been written
    /// since.
    fn recall(&self, _register: ptx::RegisterIndex) -> Option<Bytes> {
        None
    }

    /// The canonical frame address.
    fn cfa(&self) -> Option<u64> {
        None
    }

    /// The value that the function was entered with, if its caller can still tell.
    fn entry_value(&self, _parameter: CallParameter) -> Option<Bytes> {
        None
    }

    /// The start of this thread's thread-local block of the object that is loaded with `bias`.
    fn thread_local_block(&self, _bias: u64) -> Result<u64> {
        Err(target::Error::Failed(
            "Cannot find thread-local storage here.".into(),
        ))
    }
}

impl Location {
    /// Works out the addresses and the computed values in one frame.
    pub fn resolve(&self, frame: &dyn FrameState) -> Result<Place> {
        Ok(match self {
            Self::Missing(why) => Place::Missing(*why),
            Self::Dead(register) => frame
                .recall(*register)
                .map_or(Place::Missing(Missing::OptimizedOut), Place::Value),
            Self::Constant(data) => Place::Value(Bytes::known(data.clone())),
            Self::Register(register) => Place::Register(*register),
            Self::Memory {
                space,
                base,
                offset,
            } => {
                let base = match base {
                    Some(register) => frame.register(*register)?.to_u64(),
                    None => Ok(0),
                };
                base.map_or_else(Place::Missing, |base| {
                    Place::Memory(Address::new(*space, base).plus(*offset))
                })
            }
            Self::Pieces(pieces) => Place::Pieces(
                pieces
                    .iter()
                    .map(|(piece, size)| Ok((piece.resolve(frame)?, *size)))
                    .collect::<Result<_>>()?,
            ),
            Self::Computed(computation) => computation.resolve(frame)?,
            Self::ImplicitPointer(pointer) => Place::ImplicitPointer(Box::new(ImplicitPointer {
                target: pointer.target.resolve(frame)?.detached(frame)?,
                size: pointer.size,
                offset: pointer.offset,
            })),
        })
    }
}
