//! The state spaces, and where they lie among generic addresses.
//!
//! A kernel's access goes through [`WarpMemory`], which finds the [`Region`] and its [`Buffer`].
//! There are three paths, fastest first: [`CoalescedAccess`] moves a whole warp's data as vectors,
//! [`ScatteredAccess`] checks the bounds once and moves each lane's, and `WarpMemory`'s own methods
//! serve one lane and explain its faults.
//!
//! A page, in these modules, is the 4 GiB of addresses that share a high word, except in the undo
//! log. Shared, local and parameter memory each have one page as their window among generic
//! addresses.

mod bitmap;
mod borrowed;
mod buffer;
mod coalesced;
mod global;
mod lent;
mod local;
mod machine;
mod region;
mod remote;
mod scattered;
mod sub_allocations;
mod undo;
mod view;
mod warp_memory;

pub use borrowed::{Change, Lender, any_gpus_extents, borrowed_around};
pub use buffer::Buffer;
pub use coalesced::{AccessUnit, CoalescedAccess};
pub use global::{GlobalMemory, HeapSnapshot};
pub use local::{LocalMemory, LocalWord};
pub use machine::MAX_ATOMIC_SIZE;
pub use region::{Backing, Region, RegionKind};
pub use remote::RemoteMemory;
pub use scattered::ScatteredAccess;
pub use sub_allocations::{PoolUse, SubAllocations};
pub use undo::{UndoLog, UndoWriter};
pub use view::GlobalView;
pub use warp_memory::{
    AccessDirection, AccessKind, AccessTarget, LaneAccess, MappedBuffer, WarpMemory,
    resolve_generic,
};

use crate::ARENA;
use std::ops::Range;
use target::{Bytes, Missing, Space};

/// The high word of the addresses of module variables. Having just one lets a 32-bit `.const`
/// address find them.
pub const VARIABLE_PAGE: u32 = (ARENA.start >> 32) as u32;
/// Where module variables go.
pub const VARIABLES: Range<u64> = ARENA.start + 0x1000..ARENA.start + (1 << 32);
/// Where instructions have their addresses. No memory is behind them.
pub const CODE: Range<u64> = ARENA.start + (0x10 << 32)..ALLOCATIONS.start;
/// Where the host's allocations go, and variables that are too large for their own zone.
pub const ALLOCATIONS: Range<u64> = ARENA.start + (0x20 << 32)..HEAP.start;
/// Where `malloc` in a kernel allocates. It is apart from the host's allocations, so that a replay
/// gets the same addresses.
pub const HEAP: Range<u64> = ARENA.start + (0xe0 << 32)..ARENA.end;

/// Shared memory below this offset belongs to the system, as on sm_90.
pub const RESERVED_SHARED: u32 = 0x400;

const WINDOWS: [Space; 3] = [Space::Shared, Space::Local, Space::Parameter];

/// The high word of the generic addresses of `space`, if it has a window. The low word is the
/// offset in the space.
pub fn window_page(space: Space) -> Option<u32> {
    WINDOWS
        .iter()
        .position(|&window| window == space)
        .map(|index| VARIABLE_PAGE + 1 + index as u32)
}

/// The space of the generic addresses with this high word.
#[inline(always)]
pub fn space_of_page(page: u32) -> Space {
    WINDOWS
        .get(page.wrapping_sub(VARIABLE_PAGE + 1) as usize)
        .copied()
        .unwrap_or(Space::Global)
}

/// The generic address of an offset in a state space, as `cvta` gives it.
pub fn generic_address(space: Space, offset: u64) -> u64 {
    window_page(space).map_or(offset, |page| u64::from(page) << 32 | offset & 0xffff_ffff)
}

/// A mask of the low `count` bytes of a word, where `count` is from 1 to 4.
#[inline(always)]
pub fn low_bytes(count: usize) -> u32 {
    u32::MAX >> (32 - 8 * count)
}

/// "a 4-byte write", for faults and findings.
pub fn describe_access(size: impl Into<u64>, verb: &str) -> String {
    let size = size.into();
    let article = if size == 8 { "an" } else { "a" };
    format!("{article} {size}-byte {verb}")
}

/// `data`, with a gap wherever a byte was never written.
pub fn with_gaps(data: Vec<u8>, is_assigned: impl Fn(usize) -> bool) -> Bytes {
    let mut gaps: Vec<(Range<usize>, Missing)> = Vec::new();
    for index in (0..data.len()).filter(|&index| !is_assigned(index)) {
        match gaps.last_mut() {
            Some((gap, _)) if gap.end == index => gap.end += 1,
            _ => gaps.push((index..index + 1, Missing::NotYetAssigned)),
        }
    }
    Bytes { data, gaps }
}
