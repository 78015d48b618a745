//! Typed values, and where their bytes come from.

mod contents;
mod operand;
mod synthetic;

use crate::evaluate::SyntaxEvaluator;
use crate::number::{WideNumber, bits_of, extend};
use crate::printers::StridedArray;
use crate::types::{self, Scalar};
use crate::{Context, Error, MAX_VALUE_SIZE, Result, storage};
use debuginfo::{Location, Member, Place, Type, Variable};
use std::sync::Arc;
use target::{Address, Bytes, Missing, Space};

/// A typed value. One that is in the program is read only when its bytes are needed.
#[derive(Debug, Clone)]
pub struct Value {
    ty: Type,
    place: Arc<Place>,
    /// Where the value starts in `place`, in bytes.
    offset: u64,
    bit_field: Option<BitField>,
    /// A copy of `place` from the given offset on, which is read instead of the program.
    snapshot: Option<(u64, Arc<Bytes>)>,
    owner: Owner,
    pointer_space: Space,
    /// Whether it is part of a const object, whatever its own type says.
    is_in_constant: bool,
    /// For a row of a strided array, which no C type describes and which has no bytes of its own.
    slice: Option<Arc<StridedArray>>,
}

/// What an assignment changes.
#[derive(Debug, Clone)]
enum Owner {
    Nothing,
    Program,
    /// A variable of the program, of which the compiler may keep several copies.
    Variable(Arc<Variable>),
    History,
    Convenience {
        name: Arc<str>,
        is_whole: bool,
    },
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct BitField {
    /// The position of its lowest bit in its first byte.
    pub shift: usize,
    pub width: usize,
}

impl BitField {
    pub fn of(member: &Member) -> Option<Self> {
        member.bit_size.map(|width| Self {
            shift: (member.bit_offset % 8) as usize,
            width: width.clamp(1, 128) as usize,
        })
    }

    /// How many bytes it touches.
    pub fn span(self) -> usize {
        (self.shift + self.width).div_ceil(8)
    }
}

impl Value {
    fn new(ty: Type, place: Place, owner: Owner, pointer_space: Space) -> Self {
        let place = Arc::new(place);
        Self {
            ty,
            place,
            offset: 0,
            bit_field: None,
            snapshot: None,
            owner,
            pointer_space,
            is_in_constant: false,
            slice: None,
        }
    }

    /// A variable where the frame keeps it. Assigning to it changes every copy that the compiler
    /// has made.
    pub fn of_variable(variable: &Variable, context: &dyn Context) -> Result<Self> {
        let pointer_space = if variable.is_on_device {
            Space::Generic
        } else {
            Space::Host
        };
        let mut variable = variable.clone();
        if let Location::Memory {
            space: Space::Host,
            base: None,
            offset,
        } = &mut variable.location
        {
            *offset = context.bound_address(*offset as u64) as i64;
        }
        let ty = variable.ty.sized_in(context);
        let place = variable.location.resolve(context)?;
        Ok(Self::new(
            ty,
            place,
            Owner::Variable(Arc::new(variable)),
            pointer_space,
        ))
    }

    /// A value that is stored nowhere. `pointer_space` is what the plain pointers in it point into.
    pub fn from_bytes(ty: Type, bytes: Bytes, pointer_space: Space) -> Self {
        Self::new(ty, Place::Value(bytes), Owner::Nothing, pointer_space)
    }

    /// The object of type `ty` at an address in the program.
    pub fn at(ty: Type, address: Address) -> Self {
        Self::new(
            ty,
            Place::Memory(address),
            Owner::Program,
            types::pointer_space_in(address.space),
        )
    }

    /// A number as an `int` if it fits, and otherwise as a `long`.
    pub fn integer(value: i64) -> Self {
        Self::of_scalar(
            if i32::try_from(value).is_ok() {
                Scalar::INT
            } else {
                Scalar::LONG
            },
            WideNumber::Signed(value.into()),
        )
    }

    /// What an unset convenience variable holds.
    pub fn void() -> Self {
        Self::from_bytes(types::void(), Bytes::default(), Space::Host)
    }

    /// A pointer to the `target` at `address`.
    pub fn pointer_to(target: &Type, address: Address) -> Self {
        let ty = types::pointer_into(address.space, target);
        Self::from_bytes(
            ty,
            Bytes::known(address.offset.to_le_bytes()),
            types::pointer_space_in(address.space),
        )
    }

    pub(crate) fn missing(ty: Type, why: Missing) -> Self {
        Self::new(ty, Place::Missing(why), Owner::Program, Space::Host)
    }

    pub(crate) fn boolean(truth: bool) -> Self {
        Self::of_scalar(Scalar::Bool, WideNumber::Unsigned(truth.into()))
    }

    /// A count as a `size_t`.
    pub(crate) fn size(count: u64) -> Self {
        Self::of_scalar(Scalar::SIZE, WideNumber::Unsigned(count.into()))
    }

    /// A row of a strided array of `element`s.
    pub(crate) fn of_slice(row: StridedArray, element: &Type) -> Self {
        let ty = types::empty_class(&format!("<row of {}>", crate::type_name(element)));
        Self {
            slice: Some(Arc::new(row)),
            ..Self::from_bytes(ty, Bytes::default(), Space::Host)
        }
    }

    pub(crate) fn as_slice(&self) -> Option<&StridedArray> {
        self.slice.as_deref()
    }

    pub(crate) fn of_scalar(scalar: Scalar, number: WideNumber) -> Self {
        Self::of_number(scalar.ty(), scalar, number, Space::Host)
    }

    /// `scalar` has to be the kind of number that `ty` is.
    pub(crate) fn of_number(
        ty: Type,
        scalar: Scalar,
        number: WideNumber,
        pointer_space: Space,
    ) -> Self {
        Self::from_bytes(
            ty,
            Bytes::known(&number.encode(scalar).to_le_bytes()[..scalar.size()]),
            pointer_space,
        )
    }

    pub(crate) fn read_only(self) -> Self {
        Self {
            owner: Owner::History,
            ..self
        }
    }

    pub(crate) fn held_by(self, name: &str) -> Self {
        Self {
            owner: Owner::Convenience {
                name: name.into(),
                is_whole: true,
            },
            ..self
        }
    }

    /// Its static type, with typedefs and qualifiers.
    pub fn ty(&self) -> &Type {
        &self.ty
    }

    /// Where it is in memory. A bit field, a register and a temporary have no address.
    pub fn address(&self) -> Option<Address> {
        match *self.place {
            Place::Memory(address) if self.bit_field.is_none() => {
                Some(address.plus(self.offset as i64))
            }
            _ => None,
        }
    }

    /// Whether two parts of one object start at the same bit, in memory or in registers.
    pub fn has_same_start(&self, other: &Self) -> bool {
        let start = |part: &Self| {
            let byte = part
                .storage()
                .map(|(address, _)| address)
                .ok_or(part.offset);
            (byte, part.bit_field.map(|field| field.shift))
        };
        start(self) == start(other)
    }

    /// The address and the number of the bytes that hold it, which a bit field shares with its
    /// neighbours.
    pub fn storage(&self) -> Option<(Address, u64)> {
        let Place::Memory(address) = *self.place else {
            return None;
        };
        let size = self
            .bit_field
            .map(|field| field.span() as u64)
            .or(self.ty.size())?;
        Some((address.plus(self.offset as i64), size))
    }

    /// The value as it would be if its [`Self::storage`] held `bytes`.
    pub fn holding(&self, bytes: Bytes) -> Self {
        Self {
            snapshot: Some((self.offset, Arc::new(bytes))),
            ..self.clone()
        }
    }

    pub(crate) fn pointer_space(&self) -> Space {
        self.pointer_space
    }

    pub(crate) fn literal_bytes(&self) -> Option<&[u8]> {
        match &*self.place {
            Place::Value(bytes) => Some(&bytes.data),
            _ => None,
        }
    }

    pub(crate) fn bit_field(&self) -> Option<BitField> {
        self.bit_field
    }

    pub(crate) fn is_const(&self) -> bool {
        self.is_in_constant || self.ty.is_const()
    }

    /// Whether it is a literal or a result, and so no lvalue.
    pub(crate) fn is_temporary(&self) -> bool {
        matches!(self.owner, Owner::Nothing)
    }

    /// Why the whole value is missing, if it is kept nowhere.
    pub fn absence(&self) -> Option<Missing> {
        match *self.place {
            Place::Missing(why) => Some(why),
            _ => None,
        }
    }

    /// The name of the convenience variable that it is the whole of.
    pub(crate) fn whole_convenience_variable(&self) -> Option<&str> {
        match &self.owner {
            Owner::Convenience {
                name,
                is_whole: true,
            } => Some(name),
            _ => None,
        }
    }

    /// The `ty` that starts `offset` bytes into it.
    pub(crate) fn part(&self, ty: &Type, offset: u64) -> Self {
        let owner = match &self.owner {
            Owner::Convenience { name, .. } => Owner::Convenience {
                name: name.clone(),
                is_whole: false,
            },
            owner => owner.clone(),
        };
        let offset = self.offset.wrapping_add(offset);
        let is_in_constant = self.is_const();
        Self {
            ty: ty.clone(),
            offset,
            bit_field: None,
            owner,
            is_in_constant,
            slice: None,
            ..self.clone()
        }
    }

    pub(crate) fn field(&self, member: &Member) -> Self {
        Self {
            bit_field: BitField::of(member),
            ..self.part(&member.ty, member.bit_offset / 8)
        }
    }

    fn stored_size(&self) -> Result<usize> {
        let size = match (self.bit_field, self.ty.size()) {
            (Some(field), Some(..=16)) => return Ok(field.span()),
            (_, size) => size.unwrap_or(0),
        };
        check_size(size)
    }

    fn read_stored(&self, context: &dyn Context) -> Result<Bytes> {
        let size = self.stored_size()?;
        if let Some((start, bytes)) = &self.snapshot
            && let Ok(start) = usize::try_from(self.offset.wrapping_sub(*start))
            && start.saturating_add(size) <= bytes.data.len()
        {
            return Ok(bytes.slice(start..start + size));
        }
        if let Place::Memory(address) = *self.place {
            return storage::read(
                &Place::Memory(address.plus(self.offset as i64)),
                0..size,
                context,
            );
        }
        let start = check_size(self.offset)?;
        storage::read(&self.place, start..start + size, context)
    }

    /// Reads the value. A bit field is extended to the size of its type.
    pub fn bytes(&self, context: &dyn Context) -> Result<Bytes> {
        let stored = self.read_stored(context)?;
        let (Some(field), Some(size @ ..=16)) = (self.bit_field, self.ty.size()) else {
            return Ok(stored);
        };
        if let Some(why) = stored.gap_in(0..stored.data.len()) {
            return Ok(Bytes::missing(size as usize, why));
        }
        let is_signed = Scalar::of(&self.ty).is_some_and(Scalar::is_signed);
        let bits = extend(bits_of(&stored.data) >> field.shift, field.width, is_signed);
        Ok(Bytes::known(&bits.to_le_bytes()[..size as usize]))
    }

    /// Its bytes, all of which must be known.
    pub(crate) fn known_bytes(&self, context: &dyn Context) -> Result<Vec<u8>> {
        let bytes = self.bytes(context)?;
        bytes
            .gap_in(0..bytes.data.len())
            .map_or(Ok(bytes.data), |why| Err(Error::Missing(why)))
    }

    /// A copy that keeps its present contents whatever the program does next.
    pub fn fetched(&self, context: &dyn Context) -> Result<Self> {
        Ok(self.holding(self.read_stored(context)?))
    }

    /// What a C cast to `ty` makes of it.
    pub fn cast(&self, ty: &Type, context: &dyn Context) -> Result<Value> {
        SyntaxEvaluator::new(context).cast(self, ty, crate::ast::Cast::Convert)
    }

    /// Does what `self = new` does, and returns the value as it then is.
    pub fn assign(&self, new: &Value, context: &dyn Context) -> Result<Value> {
        SyntaxEvaluator::new(context).assign(self, new)
    }

    /// Replaces its contents with `data`, which is of its type, and returns it as it then is.
    pub(crate) fn store(&self, data: &[u8], context: &dyn Context) -> Result<Self> {
        let mut data = data.to_vec();
        if let Some(field) = self.bit_field {
            let mask = extend(!0, field.width, false) << field.shift;
            let stored = self.read_stored(context)?;
            if let Some(why) = stored
                .gap_in(0..stored.data.len())
                .filter(|_| field.width < 8 * field.span())
            {
                return Err(storage::rest_is_missing(why));
            }
            let merged = bits_of(&stored.data) & !mask | bits_of(&data) << field.shift & mask;
            data = merged
                .to_le_bytes()
                .into_iter()
                .take(field.span())
                .collect();
        }
        match (&self.owner, &*self.place) {
            (Owner::Nothing, _) => {
                return Err(Error::invalid(
                    "Left operand of assignment is not an lvalue.",
                ));
            }
            (Owner::History, _) => return Err(Error::not_modifiable()),
            (Owner::Program, place) => storage::write(
                std::slice::from_ref(place),
                self.offset,
                &data,
                &self.ty,
                context,
            )?,
            (Owner::Variable(variable), _) => storage::write(
                &context.places_to_assign(variable)?,
                self.offset,
                &data,
                &variable.ty,
                context,
            )?,
            (Owner::Convenience { name, .. }, _) => {
                let whole = context.store().borrow().get(name);
                let old = whole.bytes(context)?;
                let start = check_size(self.offset.wrapping_sub(whole.offset))?;
                let end = start + data.len();
                let mut new = old.slice(0..start);
                new.append(Bytes::known(data.clone()));
                new.append(old.slice(end..old.data.len().max(end)));
                context
                    .store()
                    .borrow_mut()
                    .set(name, Self::from_bytes(whole.ty, new, whole.pointer_space));
            }
        }
        Ok(self.holding(Bytes::known(data)))
    }
}

pub(crate) fn check_size(size: u64) -> Result<usize> {
    if size > MAX_VALUE_SIZE as u64 {
        return Err(Error::Invalid(format!(
            "value requires {size} bytes, which is more than the limit of {MAX_VALUE_SIZE}; \
             ask for a part, as in a[i]@n"
        )));
    }
    Ok(size as usize)
}
