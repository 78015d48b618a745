//! A value as an operand: as a number, a truth, an address or what it refers to.

use super::Value;
use crate::number::{WideNumber, bits_of};
use crate::types::{self, Scalar};
use crate::{Context, Error, Result, Summary};
use debuginfo::{Encoding, Type, TypeKind};
use target::Address;

impl Value {
    /// What a pointer or a reference holds, with the space that it points into.
    pub(crate) fn held_address(&self, target: &Type, context: &dyn Context) -> Result<Address> {
        let offset = bits_of(&self.known_bytes(context)?) as u64;
        Ok(Address::new(
            types::space_of(target).unwrap_or(self.pointer_space),
            offset,
        ))
    }

    /// The object that it refers to if it is a reference, and otherwise the value itself.
    pub fn referent(&self, context: &dyn Context) -> Result<Self> {
        match self.ty.plain() {
            TypeKind::Reference { target, .. }
                if let Some(referent) = self.synthetic_target(target, 0) =>
            {
                Ok(referent)
            }
            TypeKind::Reference { target, .. } => match self.held_address(target, context) {
                Err(Error::Missing(why)) => Ok(Self::missing(target.clone(), why)),
                address => Ok(Self::at(target.clone(), address?)),
            },
            _ => Ok(self.clone()),
        }
    }

    pub(crate) fn require_address(&self) -> Result<Address> {
        self.address().ok_or_else(|| match self.absence() {
            Some(why) => Error::Missing(why),
            None => Error::invalid("Attempt to take address of value not located in memory."),
        })
    }

    /// The value as an operand: without its reference, with an array or a function as a pointer,
    /// and with an atomic or its like as what that holds.
    pub(crate) fn decayed(&self, context: &dyn Context) -> Result<Self> {
        let value = self.referent(context)?;
        Ok(match value.ty.plain() {
            TypeKind::Array { element, .. } => Self::pointer_to(element, value.require_address()?),
            TypeKind::Function { .. } => Self::pointer_to(&value.ty, value.require_address()?),
            TypeKind::Record(_) => value.converted_implicitly(context)?,
            _ => value,
        })
    }

    /// What the value's printer says that it converts to, or else the value itself.
    pub(crate) fn converted_implicitly(self, context: &dyn Context) -> Result<Self> {
        let presentation = self.presentation(context).ok().flatten();
        presentation.and_then(|it| it.operand()).unwrap_or(Ok(self))
    }

    pub(crate) fn number(&self, context: &dyn Context) -> Result<(Scalar, WideNumber)> {
        let value = self.decayed(context)?;
        let scalar = Scalar::of(&value.ty).ok_or_else(Error::not_a_number)?;
        Ok((
            scalar,
            WideNumber::decode(bits_of(&value.known_bytes(context)?), scalar),
        ))
    }

    /// Its number, with the type that C's promotions give it.
    pub(crate) fn promoted(&self, context: &dyn Context) -> Result<(Scalar, WideNumber)> {
        let value = self.decayed(context)?;
        let scalar =
            Scalar::of_operand(&value.ty, value.bit_field).ok_or_else(Error::not_a_number)?;
        Ok((scalar, value.number(context)?.1.converted(scalar)))
    }

    /// Its truth as a condition. Void is false.
    pub fn is_true(&self, context: &dyn Context) -> Result<bool> {
        if matches!(self.ty.plain(), TypeKind::Void) {
            return Ok(false);
        }
        let value = self.referent(context)?;
        let presentation = value.presentation(context).ok().flatten();
        let truth = presentation.and_then(|it| it.answer("operator bool", &[], context));
        Ok(truth.unwrap_or(Ok(value))?.number(context)?.1.is_true())
    }

    /// Its number as a cast to `long` gives it.
    pub fn to_i64(&self, context: &dyn Context) -> Result<i64> {
        Ok(self.number(context)?.1.encode(Scalar::LONG) as i64)
    }

    /// Its number as the nearest double.
    pub fn to_f64(&self, context: &dyn Context) -> Result<f64> {
        Ok(self.number(context)?.1.to_f64())
    }

    /// The address that `x` and `break *` mean by it: a pointer's target, an array's or function's
    /// place, or a number.
    pub fn to_address(&self, context: &dyn Context) -> Result<Address> {
        let value = self.decayed(context)?;
        match types::pointee_of(&value.ty) {
            Some(target) => value.held_address(target, context),
            None if Scalar::of(&value.ty).is_none() => {
                Err(Error::invalid("Value can't be converted to integer."))
            }
            None => Ok(Address::new(
                context.pointer_space(),
                value.number(context)?.1.to_u64(),
            )),
        }
    }

    /// The real and the imaginary part, if it is a complex number of the language or a library.
    pub(crate) fn complex_parts(&self, context: &dyn Context) -> Result<Option<[Self; 2]>> {
        let value = self.referent(context)?;
        let TypeKind::Base {
            name,
            size,
            encoding: Encoding::Complex,
        } = value.ty.plain()
        else {
            let presentation = value.presentation(context)?;
            return Ok(match presentation.map(|it| it.summary(context)) {
                Some(Ok(Summary::Complex(parts))) => Some(parts),
                _ => None,
            });
        };
        let half = size / 2;
        let part = Type::base(name.trim_start_matches("complex "), half, Encoding::Float);
        Ok(Some([0, half].map(|offset| value.part(&part, offset))))
    }

    /// What a pointer points to, `index` elements on.
    pub(crate) fn pointee(&self, index: i64, context: &dyn Context) -> Result<Self> {
        let target = types::pointee_of(&self.ty)
            .ok_or_else(|| Error::invalid("Attempt to take contents of a non-pointer value."))?;
        if matches!(target.plain(), TypeKind::Void) {
            return Err(Error::invalid("Attempt to dereference a generic pointer."));
        }
        let distance = if index == 0 {
            0
        } else {
            index.wrapping_mul(types::size_of(target)? as i64)
        };
        if let Some(pointee) = self.synthetic_target(target, distance) {
            return Ok(pointee);
        }
        Ok(Self::at(
            target.clone(),
            self.held_address(target, context)?.plus(distance),
        ))
    }
}
