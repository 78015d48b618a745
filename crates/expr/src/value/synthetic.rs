//! Pointers and references that the compiler has removed, and whose targets it still describes.

use super::{Owner, Value};
use debuginfo::{ImplicitPointer, Place, Type};
use target::{Missing, Space};

impl Value {
    /// `None` unless it is such a pointer or reference.
    pub(crate) fn synthetic(&self) -> Option<&ImplicitPointer<Place>> {
        let place = match &*self.place {
            Place::Pieces(pieces) => {
                let mut end = 0u64;
                let (piece, _) = pieces.iter().find(|(_, size)| {
                    let start = end;
                    end = end.saturating_add(*size);
                    start == self.offset
                })?;
                piece
            }
            whole => Some(whole).filter(|_| self.offset == 0)?,
        };
        match place {
            Place::ImplicitPointer(pointer) => Some(pointer),
            _ => None,
        }
    }

    /// Such a pointer, moved on by `distance` bytes.
    pub(crate) fn synthetic_plus(&self, distance: i64) -> Option<Self> {
        let mut pointer = Box::new(self.synthetic()?.clone());
        pointer.offset = pointer.offset.wrapping_add(distance);
        let place = Place::ImplicitPointer(pointer);
        Some(Self::new(
            self.ty.clone(),
            place,
            Owner::Nothing,
            Space::Host,
        ))
    }

    /// The `ty` that is `distance` bytes past where such a pointer points.
    pub(crate) fn synthetic_target(&self, ty: &Type, distance: i64) -> Option<Self> {
        let pointer = self.synthetic()?;
        let offset = pointer.offset.wrapping_add(distance);
        let end = u64::try_from(offset).ok().zip(ty.size());
        let is_inside = end.is_some_and(|(start, size)| start.saturating_add(size) <= pointer.size);
        Some(match &pointer.target {
            Place::Memory(address) => Self::at(ty.clone(), address.plus(offset)),
            place if is_inside => Self {
                offset: offset as u64,
                ..Self::new(ty.clone(), place.clone(), Owner::Program, Space::Host)
            },
            _ => Self::missing(ty.clone(), Missing::OptimizedOut),
        })
    }
}
