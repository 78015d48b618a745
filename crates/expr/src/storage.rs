//! Reading and writing a part of a variable, wherever it is kept.

use crate::types::Scalar;
use crate::value::check_size;
use crate::{Context, Error, Result};
use debuginfo::{FrameState, Place, Type};
use std::ops::Range;
use target::{Address, Bytes, Missing, Register};

/// The `part` of a variable's piece that a range covers. `size` is that of the whole piece.
struct PieceOverlap<'a> {
    piece: &'a Place,
    size: usize,
    part: Range<usize>,
}

fn overlaps(
    pieces: &[(Place, u64)],
    range: Range<usize>,
) -> impl Iterator<Item = PieceOverlap<'_>> {
    let mut end = 0usize;
    pieces.iter().filter_map(move |(piece, size)| {
        let start = end;
        end = start.saturating_add(*size as usize);
        let low = range.start.max(start);
        let high = range.end.min(end);
        (low < high).then(|| PieceOverlap {
            piece,
            size: *size as usize,
            part: low - start..high - start,
        })
    })
}

pub fn read(place: &Place, range: Range<usize>, context: &dyn Context) -> Result<Bytes> {
    Ok(match place {
        _ if range.is_empty() => Bytes::default(),
        Place::Missing(why) => Bytes::missing(range.len(), *why),
        Place::ImplicitPointer(_) => Bytes::missing(range.len(), Missing::SyntheticPointer),
        Place::Value(bytes) => bytes.slice(range),
        Place::Register(register) => FrameState::register(context, *register)?.slice(range),
        Place::Memory(address) => context.read(address.plus(range.start as i64), range.len())?,
        Place::Pieces(pieces) => {
            let mut bytes = Bytes::default();
            for PieceOverlap { piece, part, .. } in overlaps(pieces, range.clone()) {
                bytes.append(read(piece, part, context)?);
            }
            if bytes.data.len() < range.len() {
                bytes.append(Bytes::missing(
                    range.len() - bytes.data.len(),
                    Missing::OptimizedOut,
                ));
            }
            bytes
        }
    })
}

/// The error for assigning to part of a register or a byte whose other part is missing, which would
/// then seem to have a value.
pub fn rest_is_missing(why: Missing) -> Error {
    Error::Invalid(format!(
        "That shares its storage with a part that is {why}. Assign the whole value."
    ))
}

enum PlannedWrite {
    Register(Register, Vec<u8>),
    Memory(Address, Vec<u8>),
}

/// Writes `data` at `offset` into each copy of a value of type `whole`. Nothing is written if a
/// part has nowhere to go.
pub fn write(
    copies: &[Place],
    offset: u64,
    data: &[u8],
    whole: &Type,
    context: &dyn Context,
) -> Result<()> {
    let mut plan = WritePlan {
        writes: Vec::new(),
        context,
    };
    let size = whole.size().unwrap_or(0) as usize;
    for place in copies {
        match place {
            Place::Memory(address) => plan.writes.push(PlannedWrite::Memory(
                address.plus(offset as i64),
                data.into(),
            )),
            Place::Pieces(pieces) if offset == 0 && data.len() == size => {
                let width = pieces
                    .iter()
                    .fold(0u64, |sum, (_, size)| sum.saturating_add(*size));
                let data = extended(data, whole, width);
                plan.add(place, 0, &data, data.len())?;
            }
            _ => plan.add(place, check_size(offset)?, data, size)?,
        }
    }
    plan.writes.into_iter().try_for_each(|write| match write {
        PlannedWrite::Register(register, data) => Ok(context.write_register(register, &data)?),
        PlannedWrite::Memory(address, data) => Ok(context.write_memory(address, &data)?),
    })
}

/// An integer as a register of `width` bytes holds it.
fn extended(data: &[u8], ty: &Type, width: u64) -> Vec<u8> {
    let mut data = data.to_vec();
    if let Some(scalar) = Scalar::of(ty).filter(|scalar| scalar.is_integer() && width <= 16) {
        let is_negative = scalar.is_signed() && data.last().is_some_and(|&top| top >= 0x80);
        data.resize(
            data.len().max(width as usize),
            if is_negative { 0xff } else { 0 },
        );
    }
    data
}

struct WritePlan<'a> {
    writes: Vec<PlannedWrite>,
    context: &'a dyn Context,
}

impl WritePlan<'_> {
    /// The first `size` bytes of `place` belong to the value.
    fn add(&mut self, place: &Place, offset: usize, data: &[u8], size: usize) -> Result<()> {
        let range = offset..offset + data.len();
        match place {
            Place::Missing(why) => return Err(Error::Missing(*why)),
            Place::Value(_) | Place::ImplicitPointer(_) => return Err(Error::not_modifiable()),
            Place::Memory(address) => self.writes.push(PlannedWrite::Memory(
                address.plus(offset as i64),
                data.into(),
            )),
            Place::Register(register) => {
                let mut whole = FrameState::register(self.context, *register)?;
                // The storage of a register that has been lost may be another's by now.
                if whole.gap_in(range.clone()) == Some(Missing::OptimizedOut)
                    || range.end > whole.data.len()
                {
                    return Err(Error::Missing(Missing::OptimizedOut));
                }
                let mut others = [0..range.start, range.end..size]
                    .into_iter()
                    .filter(|other| !other.is_empty());
                if let Some(why) = others.find_map(|other| whole.gap_in(other)) {
                    return Err(rest_is_missing(why));
                }
                whole.data[range].copy_from_slice(data);
                self.writes
                    .push(PlannedWrite::Register(*register, whole.data));
            }
            Place::Pieces(pieces) => {
                let mut rest = data;
                for PieceOverlap { piece, size, part } in overlaps(pieces, range) {
                    let own;
                    (own, rest) = rest.split_at(part.len());
                    self.add(piece, part.start, own, size)?;
                }
                if !rest.is_empty() {
                    return Err(Error::Missing(Missing::OptimizedOut));
                }
            }
        }
        Ok(())
    }
}
