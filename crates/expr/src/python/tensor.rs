//! The elements and the attributes of a tensor.

use super::lookup::position;
use super::{constant, int_type};
use crate::printers::{Axis, ElementStore, IndexMap, StridedArray};
use crate::types::opaque_class;
use crate::{Error, Result, Value, types};
use cpython::{ElementKind, Tensor};
use debuginfo::{Encoding, Type};
use target::{Address, Space};

/// The attributes that a variable tree lists.
pub const LISTED: [&str; 4] = ["shape", "dtype", "device", "data"];

fn element_type(tensor: &Tensor) -> Type {
    let encoding = match tensor.kind {
        ElementKind::Bool => Encoding::Bool,
        ElementKind::Signed => Encoding::Signed,
        ElementKind::Unsigned => Encoding::Unsigned,
        ElementKind::Float => Encoding::Float,
        ElementKind::Bfloat16 => Encoding::Bfloat16,
        ElementKind::Complex => Encoding::Complex,
        ElementKind::Float8E4m3 => return opaque_class("__nv_fp8_e4m3", Some(1)),
        ElementKind::Float8E5m2 => return opaque_class("__nv_fp8_e5m2", Some(1)),
    };
    Type::base(tensor.dtype, tensor.element_size, encoding)
}

pub fn start(tensor: &Tensor) -> Address {
    Address::new(
        tensor.device.map_or(Space::Host, |_| Space::Global),
        tensor.data,
    )
}

pub fn device_name(tensor: &Tensor) -> String {
    tensor
        .device
        .map_or("cpu".into(), |ordinal| format!("cuda:{ordinal}"))
}

/// The element with these subscripts or, with fewer than the rank, the rows that are left.
pub fn elements(tensor: &Tensor, indices: &[i64]) -> Result<Value> {
    let axes = tensor.shape.iter().zip(&tensor.strides);
    let mut axes = axes.map(|(&extent, &stride)| Axis { extent, stride });
    let mut address = start(tensor);
    for &index in indices {
        let too_many = || Error::Invalid(format!("The rank is only {}.", tensor.shape.len()));
        let axis = axes.next().ok_or_else(too_many)?;
        address = address.plus((position(index, axis.extent)? as i64).wrapping_mul(axis.stride));
    }
    let element = element_type(tensor);
    let origin = Value::at(element.clone(), address);
    if axes.len() == 0 {
        return Ok(origin);
    }
    let store = ElementStore {
        unit: 1,
        ..ElementStore::from(origin)?
    };
    let rows = StridedArray::checked(String::new(), IndexMap::of_axes(axes), store)?;
    Ok(Value::of_slice(rows, &element))
}

/// `None` for a name that is not one of those which all tensors have here.
pub fn attribute(tensor: &Tensor, name: &str) -> Option<Result<Value>> {
    let text = |text: &str| {
        let ty = types::character().array(Some(text.len() as u64 + 1));
        constant(ty, [text.as_bytes(), &[0]].concat())
    };
    let rank = tensor.shape.len() as u64;
    Some(Ok(match name {
        "shape" => {
            let bytes = tensor.shape.iter().flat_map(|extent| extent.to_le_bytes());
            constant(int_type().array(Some(rank)), Vec::from_iter(bytes))
        }
        "ndim" => constant(int_type(), rank.to_le_bytes()),
        "dtype" => text(tensor.dtype),
        "device" => text(&device_name(tensor)),
        "data_ptr" => Value::pointer_to(&element_type(tensor), start(tensor)),
        "data" => return Some(elements(tensor, &[])),
        _ => return None,
    }))
}
