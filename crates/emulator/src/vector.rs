//! One 32-bit word for each lane of a warp, and the choice of vector instructions at run time.

use crate::execute::{Action, Context, Flow};
use target::{LaneMask, WARP_SIZE};

pub const ALL_LANES: LaneMask = !0;

/// A 64-bit register is two rows, the low words and the high ones, so narrowing and address checks need no shuffle.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[repr(align(32))]
pub struct Row(pub [u32; WARP_SIZE]);

const LANE_BITS: Row = {
    let (mut row, mut lane) = (Row([0; WARP_SIZE]), 0);
    while lane < WARP_SIZE {
        row.0[lane] = 1 << lane;
        lane += 1;
    }
    row
};

impl Row {
    #[inline(always)]
    pub const fn splat(word: u32) -> Self {
        Self([word; WARP_SIZE])
    }

    #[inline(always)]
    pub fn from_fn(mut word: impl FnMut(usize) -> u32) -> Self {
        let mut row = Self::splat(0);
        let mut lane = 0;
        while lane < WARP_SIZE {
            row.0[lane] = word(lane);
            lane += 1;
        }
        row
    }

    /// `chosen` in `lanes`, and `other` elsewhere.
    #[inline(always)]
    pub fn select(lanes: LaneMask, chosen: &Self, other: &Self) -> Self {
        Self::from_fn(
            #[inline(always)]
            |lane| {
                let keep = u32::from(lanes & LANE_BITS.0[lane] == 0).wrapping_neg();
                other.0[lane] & keep | chosen.0[lane] & !keep
            },
        )
    }

    #[inline(always)]
    pub fn assign(&mut self, lanes: LaneMask, value: &Self) {
        *self = if lanes == ALL_LANES { *value } else { Self::select(lanes, value, self) };
    }

    /// The same row, for reading single words. If the optimiser sees that vector code and scalar code share a row, it
    /// takes the vectors apart word by word, which made loads three times slower.
    #[inline(always)]
    pub fn opaque(&self) -> &Self {
        std::hint::black_box(self)
    }

    /// The word of the lowest of `lanes`.
    #[inline(always)]
    pub fn first(&self, lanes: LaneMask) -> u32 {
        self.opaque().0[lanes.trailing_zeros() as usize % WARP_SIZE]
    }

    /// The word that all of `lanes` have, if they agree.
    #[inline(always)]
    pub fn uniform(&self, lanes: LaneMask) -> Option<u32> {
        let first = self.first(lanes);
        let differing = if lanes == ALL_LANES {
            union(|lane| self.0[lane] ^ first)
        } else {
            lanes & lanes_where(|lane| self.0[lane] != first)
        };
        (differing == 0).then_some(first)
    }
}

/// The bitwise or over all lanes.
#[inline(always)]
pub fn union(word: impl Fn(usize) -> u32) -> u32 {
    let (mut all, mut lane) = (0, 0);
    while lane < WARP_SIZE {
        all |= word(lane);
        lane += 1;
    }
    all
}

#[inline(always)]
pub fn lanes_where(holds: impl Fn(usize) -> bool) -> LaneMask {
    union(
        #[inline(always)]
        |lane| LANE_BITS.0[lane] & u32::from(holds(lane)).wrapping_neg(),
    )
}

/// The lanes in `mask` as indices, lowest first.
#[inline(always)]
pub fn each_lane(mask: LaneMask) -> impl Iterator<Item = usize> {
    target::lanes_of(mask).map(|lane| usize::from(lane) % WARP_SIZE)
}

#[cfg(target_arch = "x86_64")]
fn has_avx2() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("bmi1")
}

/// Like [`vectorized`], for code that runs at once.
#[inline(always)]
pub fn widely<T>(run: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,fma,bmi1")]
        fn with_avx2<T>(run: impl FnOnce() -> T) -> T {
            run()
        }
        if has_avx2() {
            // SAFETY: the processor has the features that `with_avx2` is compiled for.
            return unsafe { with_avx2(run) };
        }
    }
    run()
}

/// Compiles `action` twice and picks the copy that suits this processor. Mark the closure `#[inline(always)]`.
pub fn vectorized(action: impl Fn(&mut Context, LaneMask) -> Flow + Send + Sync + 'static) -> Action {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,fma,bmi1")]
        fn with_avx2(action: impl Fn(&mut Context, LaneMask) -> Flow + Send + Sync + 'static) -> Action {
            Box::new(move |context, lanes| action(context, lanes))
        }
        if has_avx2() {
            // SAFETY: the processor has the features that `with_avx2` and its closure are compiled for.
            return unsafe { with_avx2(action) };
        }
    }
    Box::new(action)
}
