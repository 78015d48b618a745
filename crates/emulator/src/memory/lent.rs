//! The part of global memory that a [`Lender`] has.

use super::borrowed::{BorrowedMemory, Loan};
use super::{Backing, HEAP, Lender, Region, RegionKind};
use crate::Texture;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

/// A module's variable whose value the lender has.
pub struct LentVariable {
    pub name: String,
    pub size: u64,
    /// The lender's address. A constant has another here, since 32 bits have to find it.
    pub source: u64,
}

/// What is known of a lender's memory.
#[derive(Default)]
pub struct LentMemory {
    pub loan: Option<Arc<Loan>>,
    /// By their addresses here.
    pub variables: BTreeMap<u64, LentVariable>,
    /// See [`Lender::extents`].
    pub extents: Vec<Range<u64>>,
    /// Addresses at which the lender has nothing.
    holes: FxHashSet<u64>,
    textures: FxHashMap<u64, Option<Texture>>,
}

impl LentMemory {
    pub fn replace_lender(&mut self, lender: Option<Arc<dyn Lender>>) {
        self.extents = lender.as_ref().map_or(Vec::new(), |it| it.extents());
        self.loan = lender.map(|lender| Loan::new(lender).into());
        self.holes.clear();
        self.textures.clear();
    }

    /// A new region for what the lender has at `address`.
    pub fn region_at(&mut self, address: u64) -> Option<Region> {
        let loan = self.loan.clone()?;
        let below = self.variables.range(..=address).next_back();
        let (bytes, source, kind) = match below.filter(|(start, it)| address - *start < it.size) {
            Some((&start, LentVariable { name, size, source })) => (
                start..start + size,
                *source,
                RegionKind::Variable(name.clone()),
            ),
            None => {
                let bytes = self.allocation_at(&loan, address)?;
                (bytes.clone(), bytes.start, RegionKind::Allocation)
            }
        };
        Some(Region {
            start: bytes.start,
            size: bytes.end - bytes.start,
            kind,
            backing: Backing::Borrowed(BorrowedMemory::new(loan, bytes, source)),
        })
    }

    fn allocation_at(&mut self, loan: &Loan, address: u64) -> Option<Range<u64>> {
        let next = self.extents.partition_point(|it| it.end <= address);
        if !self.extents.get(next)?.contains(&address)
            // A kernel may free these, so they have been copied.
            || HEAP.contains(&address)
            || self.holes.contains(&address)
        {
            return None;
        }
        let bytes = loan.ask(|lender| lender.allocation_at(address)).ok()?;
        self.holes.extend(bytes.is_none().then_some(address));
        bytes.filter(|bytes| bytes.contains(&address))
    }

    pub fn texture(&mut self, handle: u64) -> Option<Texture> {
        let loan = self.loan.as_ref()?;
        let ask = || loan.ask(|lender| lender.texture(handle)).ok().flatten();
        self.textures.entry(handle).or_insert_with(ask).clone()
    }
}
