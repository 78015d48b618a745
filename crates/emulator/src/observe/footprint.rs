//! The addresses that a warp is about to access.

use crate::execute::Context;
use crate::instructions::{Effect, Transfer};
use crate::memory::space_of_page;
use crate::vector::{Row, lanes_where};
use std::ops::Range;
use target::{Address, LaneMask, Space};

/// The accesses of lanes whose addresses have the same high word.
#[derive(Clone, Copy)]
pub struct Span {
    /// Never generic or constant.
    pub space: Space,
    /// The high word, which is 0 outside global memory.
    pub page: u32,
    pub low: Row,
    pub lanes: LaneMask,
    pub size: u32,
}

impl Span {
    pub fn of_lane(lane: usize, address: Address, size: u32) -> Self {
        let (page, low) = ((address.offset >> 32) as u32, Row::splat(address.offset as u32));
        Self { space: address.space, page, low, lanes: 1 << lane, size }
    }

    #[inline]
    pub fn offset(&self, lane: usize) -> u64 {
        u64::from(self.page) << 32 | u64::from(self.low.0[lane])
    }

    pub fn address(&self, lane: usize) -> Address {
        Address::new(self.space, self.offset(lane))
    }

    pub fn first_lane(&self) -> usize {
        self.lanes.trailing_zeros() as usize
    }

    /// The lanes that have a byte in `range`.
    #[inline(always)]
    pub fn touching(&self, range: &Range<u64>) -> LaneMask {
        let margin = u64::from(self.size) - 1;
        self.within(&(range.start.saturating_sub(margin)..range.end.saturating_add(margin)))
    }

    /// The lanes whose bytes all lie in `range`.
    #[inline(always)]
    pub fn within(&self, range: &Range<u64>) -> LaneMask {
        let base = u64::from(self.page) << 32;
        let Some(last) = range.end.checked_sub(base.saturating_add(self.size.into())) else { return 0 };
        let (Ok(first), last) = (u32::try_from(range.start.saturating_sub(base)), last.min(u32::MAX.into())) else {
            return 0;
        };
        let Some(width) = (last as u32).checked_sub(first) else { return 0 };
        self.lanes & lanes_where(|lane| self.low.0[lane].wrapping_sub(first) <= width)
    }
}

/// Divides the accesses of `lanes` into spans, of which there is nearly always one.
#[inline(always)]
pub fn spans(
    context: &mut Context,
    effect: &Effect,
    transfer: &Transfer,
    mut lanes: LaneMask,
) -> impl Iterator<Item = Span> + use<> {
    for action in &effect.prepare {
        action(context, lanes);
    }
    let (pointer, size) = (transfer.pointer, transfer.size);
    let (low, high) = match (transfer.frame_offset, pointer.page) {
        (Some(offset), _) => (Row::splat(context.local_base + offset), None),
        (None, Some(_)) => {
            let base = context.registers.row(pointer.base);
            (Row::from_fn(|lane| base.0[lane].wrapping_add(pointer.offset as u32)), None)
        }
        (None, None) => {
            let base = context.registers.reader::<u64>(pointer.base);
            let [low, high] = Row::split(|lane| base(lane).wrapping_add_signed(pointer.offset));
            (low, Some(high))
        }
    };
    std::iter::from_fn(
        #[inline(always)]
        move || {
            if lanes == 0 {
                return None;
            }
            let page = high.as_ref().map_or(pointer.page.unwrap_or(0), |high| high.first(lanes));
            let group = high.as_ref().map_or(lanes, |high| lanes & lanes_where(|lane| high.0[lane] == page));
            lanes &= !group;
            let space = match pointer.space {
                Space::Generic => space_of_page(page),
                Space::Constant => Space::Global,
                space => space,
            };
            Some(Span { space, page: if space == Space::Global { page } else { 0 }, low, lanes: group, size })
        },
    )
}
