//! Reading and writing a part of a variable, wherever it is kept.

use crate::{Context, Error, Result};
use debuginfo::{FrameState, Place};
use std::ops::Range;
use target::{Bytes, Missing};

/// Each piece that `range` touches, with the part of the piece that it covers.
fn overlaps(pieces: &[(Place, u64)], range: Range<usize>) -> impl Iterator<Item = (&Place, Range<usize>)> {
    let mut end = 0usize;
    pieces.iter().filter_map(move |(piece, size)| {
        let start = end;
        end = start.saturating_add(*size as usize);
        let (low, high) = (range.start.max(start), range.end.min(end));
        (low < high).then(|| (piece, low - start..high - start))
    })
}

pub fn read(place: &Place, range: Range<usize>, context: &dyn Context) -> Result<Bytes> {
    Ok(match place {
        _ if range.is_empty() => Bytes::default(),
        Place::Missing(why) => Bytes::missing(range.len(), *why),
        Place::Value(bytes) => bytes.slice(range),
        Place::Register(register) => FrameState::register(context, *register)?.slice(range),
        Place::Memory(address) => context.read(address.plus(range.start as i64), range.len())?,
        Place::Pieces(pieces) => {
            let mut bytes = Bytes::default();
            for (piece, part) in overlaps(pieces, range.clone()) {
                bytes.append(read(piece, part, context)?);
            }
            if bytes.data.len() < range.len() {
                bytes.append(Bytes::missing(range.len() - bytes.data.len(), Missing::OptimizedOut));
            }
            bytes
        }
    })
}

/// Writes all of `data`, or none of it if a part has nowhere to go.
pub fn write(place: &Place, offset: usize, data: &[u8], context: &dyn Context) -> Result<()> {
    let mut parts = Vec::new();
    collect_writable(place, offset..offset.saturating_add(data.len()), &mut parts)?;
    if parts.iter().map(|(_, range)| range.len()).sum::<usize>() != data.len() {
        return Err(Error::Missing(Missing::OptimizedOut));
    }
    let mut rest = data;
    for (place, range) in parts {
        let part;
        (part, rest) = rest.split_at(range.len());
        match place {
            Place::Register(register) => {
                let mut whole = FrameState::register(context, *register)?.data;
                whole.get_mut(range).ok_or(Error::Missing(Missing::OptimizedOut))?.copy_from_slice(part);
                context.write_register(*register, &whole)?;
            }
            Place::Memory(address) => context.write_memory(address.plus(range.start as i64), part)?,
            _ => return Err(Error::not_modifiable()),
        }
    }
    Ok(())
}

fn collect_writable<'a>(
    place: &'a Place,
    range: Range<usize>,
    parts: &mut Vec<(&'a Place, Range<usize>)>,
) -> Result<()> {
    match place {
        Place::Missing(why) => return Err(Error::Missing(*why)),
        Place::Value(_) => return Err(Error::not_modifiable()),
        Place::Register(_) | Place::Memory(_) => parts.push((place, range)),
        Place::Pieces(pieces) => {
            for (piece, part) in overlaps(pieces, range) {
                collect_writable(piece, part, parts)?;
            }
        }
    }
    Ok(())
}
