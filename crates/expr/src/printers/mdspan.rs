//! The printer for mdspans. Their members differ from one version to the next, but each holds a
//! pointer, its dynamic extents and perhaps its strides, and its type gives the rest.

use super::not_constructed;
use super::object::{
    LibraryObject, StandardLibrary, instance, instance_of, integer_argument, parts_of, scalars_of,
};
use super::strided::{Axis, ElementStore, IndexMap, StridedArray};
use crate::types::{Scalar, pointee_of, record_of};
use crate::{Result, Value};

const DYNAMIC_EXTENT: i128 = u64::MAX as i128;

#[derive(Clone, Copy, PartialEq)]
enum LayoutPolicy {
    Right,
    Left,
    Stride,
}

/// What the type of an mdspan says.
struct Policies {
    /// `None` for each extent that is dynamic.
    extents: Vec<Option<u64>>,
    layout: LayoutPolicy,
}

impl Policies {
    /// `stored_extents` is the mdspan's own object of the class `extents`.
    fn of(object: &LibraryObject, stored_extents: Option<&Value>) -> Option<Self> {
        let [_, extents, layout, accessor] = object.arguments()[..] else {
            return None;
        };
        // In CCCL 3 a base class has the same arguments, with no typedef in them.
        let base = record_of(object.value.ty())?.bases.first();
        let base = base.and_then(|base| base.full_name());
        let base = base.as_deref().and_then(instance);
        let (extents, layout, accessor) = match base.as_ref().map(|it| &it.arguments[..]) {
            Some(&[_, mapping, accessor]) => {
                let (layout, _) = mapping.split_once("::mapping<")?;
                (*instance(mapping)?.arguments.first()?, layout, accessor)
            }
            _ => (extents, layout, accessor),
        };
        let extents = match stored_extents {
            Some(stored) => instance_of(stored.ty())?,
            None => instance(extents).filter(|it| it.template == "extents")?,
        };
        let extent = |text: &&str| match integer_argument(text)? {
            DYNAMIC_EXTENT | -1 => Some(None),
            fixed => u64::try_from(fixed).ok().map(Some),
        };
        let extents = extents.arguments.iter().skip(1).map(extent);
        let layout = match layout.rsplit("::").next()? {
            "layout_right" => LayoutPolicy::Right,
            "layout_left" => LayoutPolicy::Left,
            "layout_stride" => LayoutPolicy::Stride,
            _ => return None,
        };
        is_plain_accessor(accessor).then_some(Self {
            extents: extents.collect::<Option<_>>()?,
            layout,
        })
    }
}

/// Whether an accessor does no more than subscript its pointer.
fn is_plain_accessor(mut name: &str) -> bool {
    while let Some(accessor) = instance(name) {
        match (
            accessor.template.trim_start_matches('_'),
            &accessor.arguments[..],
        ) {
            ("default_accessor" | "aligned_accessor", _) => return true,
            (
                "host_accessor"
                | "device_accessor"
                | "managed_accessor"
                | "restrict_accessor"
                | "host_device_accessor",
                [inner, ..],
            ) => name = inner,
            _ => break,
        }
    }
    false
}

pub fn mdspan(object: &LibraryObject) -> Option<Result<StridedArray>> {
    let context = object.context;
    let is_extents = |it: &Value| instance_of(it.ty()).is_some_and(|it| it.template == "extents");
    let parts = parts_of(object.value, context, is_extents)?;
    let stored_extents = parts.iter().find(|part| is_extents(part));
    let Policies { extents, layout } = Policies::of(object, stored_extents)?;
    let dynamic = stored_extents.map_or(Some(Vec::new()), |it| scalars_of(it, context))?;
    // CCCL 2 ends its dynamic extents with an empty member. nvcc 13's code gives that room, though
    // its debug information and `sizeof` do not, and so misplaces what follows.
    let is_miscompiled = object.is_unqualified() && object.field("__members").is_some();
    if layout == LayoutPolicy::Stride && is_miscompiled && !dynamic.is_empty() {
        return None;
    }
    let (pointers, mut strides): (Vec<_>, Vec<_>) = scalars_of(object.value, context)?
        .into_iter()
        .partition(|scalar| pointee_of(scalar.ty()).is_some());
    strides.retain(|scalar| !dynamic.iter().any(|extent| extent.has_same_start(scalar)));
    let [pointer] = &pointers[..] else {
        return None;
    };
    let stride_count = match layout {
        LayoutPolicy::Stride => extents.len(),
        _ => 0,
    };
    let is_integer = |it: &Value| Scalar::of(it.ty()).is_some_and(Scalar::is_integer);
    if dynamic.len() != extents.iter().filter(|it| it.is_none()).count()
        || strides.len() != stride_count
        || !dynamic.iter().chain(&strides).all(is_integer)
    {
        return None;
    }
    let read = || {
        let mut dynamic = dynamic.iter();
        let mut axes = Vec::new();
        for extent in extents {
            let extent = match extent {
                Some(fixed) => fixed,
                None => dynamic
                    .next()
                    .ok_or_else(not_constructed)?
                    .to_i64(context)? as u64,
            };
            let stride = strides.get(axes.len());
            let stride = stride.map_or(Ok(0), |stride| stride.to_i64(context))?;
            axes.push(Axis { extent, stride });
        }
        match layout {
            LayoutPolicy::Left => pack(axes.iter_mut()),
            LayoutPolicy::Right => pack(axes.iter_mut().rev()),
            LayoutPolicy::Stride => {}
        }
        let map = IndexMap::of_axes(axes);
        let title = object.title(StandardLibrary::Cuda);
        let heading = match map.dimensions.len() {
            0 => format!("{title} of rank 0"),
            _ => format!("{title} of shape {}", map.shape()),
        };
        StridedArray::checked(
            heading,
            map,
            ElementStore::from(pointer.pointee(0, context)?)?,
        )
    };
    Some(read())
}

/// Gives the axes the strides that leave no gaps, with the first running fastest.
fn pack<'a>(axes: impl Iterator<Item = &'a mut Axis>) {
    let mut stride = 1i64;
    for axis in axes {
        axis.stride = stride;
        stride = stride.wrapping_mul(axis.extent as i64);
    }
}
