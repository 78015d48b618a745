//! The table of the library types that have printers.

use super::object::LibraryObject;
use super::{
    DisplayHint, Presentation, Presented, Printer, composite, contiguous, cute, linked, mdspan,
    numba, pointers, variant, wrappers,
};
use crate::types::record_of;
use crate::{Context, Result, Value};
use target::Space;

/// Recognises library types by the names of their templates. The summaries are worded like those
/// of libstdc++'s own printers for GDB.
pub struct LibraryPrinter;

impl Printer for LibraryPrinter {
    fn present(&self, value: &Value, context: &dyn Context) -> Presented {
        if let Some(slice) = value.as_slice() {
            return Some(Ok(Box::new(slice.clone())));
        }
        let name = record_of(value.ty())?.name.as_deref()?;
        let Some(template) = template_name(name) else {
            return numba::present(&LibraryObject {
                template: name,
                value,
                context,
            });
        };
        let object = &LibraryObject {
            template: &template,
            value,
            context,
        };
        // nvcc leaves out the namespaces of most types in device code. Their members tell those
        // from the user's own types of the same names.
        match template.rsplit_once("::") {
            None => on_both_sides(&template, object).or_else(|| cute::present(&template, object)),
            Some(("std", name)) => {
                on_the_host(name, object).or_else(|| on_both_sides(name, object))
            }
            Some(("cuda::std" | "cuda" | "std::experimental", name)) => on_both_sides(name, object),
            Some(("cute", name)) => cute::present(name, object),
            Some(("thrust", name)) => of_thrust(name, object),
            Some(_) => None,
        }
        .or_else(|| boxed(pointers::iterator(object).map(Ok)))
    }
}

/// The templates that libcu++ has too, and those of libstdc++ that device code can use.
fn on_both_sides(name: &str, object: &LibraryObject) -> Presented {
    match name {
        "array" => boxed(contiguous::array(object).map(Ok)),
        "atomic" | "atomic_ref" => boxed(wrappers::atomic(object).map(Ok)),
        "basic_string_view" => boxed(contiguous::string_view(object)),
        "complex" => boxed(wrappers::complex(object).map(Ok)),
        "initializer_list" | "span" => boxed(contiguous::view(object)),
        "mdspan" => boxed(mdspan::mdspan(object)),
        "optional" => boxed(composite::optional(object).map(Ok)),
        "pair" => boxed(composite::pair(object).map(Ok)),
        "reference_wrapper" => boxed(wrappers::reference(object).map(Ok)),
        // A class of the user's own may well have a `current`, but not this.
        "reverse_iterator" if object.template.contains("::") || object.field("__t_").is_some() => {
            boxed(pointers::reverse_iterator(object).map(Ok))
        }
        "tuple" => boxed(composite::tuple(object).map(Ok)),
        "variant" => boxed(variant::variant(object)),
        _ => None,
    }
}

/// The templates of libstdc++ that only host code can use.
fn on_the_host(name: &str, object: &LibraryObject) -> Presented {
    match name {
        "vector" => boxed(contiguous::vector(object)),
        "valarray" => boxed(contiguous::valarray(object)),
        "basic_string" => boxed(contiguous::string(object)),
        "bitset" => boxed(contiguous::bitset(object).map(Ok)),

        "map" | "multimap" => boxed(linked::tree(object, DisplayHint::Map)),
        "set" | "multiset" => boxed(linked::tree(object, DisplayHint::List)),
        "unordered_map" | "unordered_multimap" => {
            boxed(linked::hash_table(object, DisplayHint::Map))
        }
        "unordered_set" | "unordered_multiset" => {
            boxed(linked::hash_table(object, DisplayHint::List))
        }
        "list" => boxed(linked::list(object)),
        "forward_list" => boxed(linked::forward_list(object)),
        "deque" => boxed(linked::deque(object)),
        "stack" | "queue" | "priority_queue" => boxed(wrappers::adaptor(object)),

        "reverse_iterator" => boxed(reverse_of_linked(object).map(Ok)),
        "unique_ptr" => boxed(pointers::unique(object).map(Ok)),
        "shared_ptr" | "weak_ptr" => boxed(pointers::shared(object).map(Ok)),
        _ => boxed(linked::iterator(name, object).map(Ok)),
    }
}

fn reverse_of_linked(object: &LibraryObject) -> Option<pointers::SmartPointer> {
    let value = &object.field("current")?;
    let template = &template_name(record_of(value.ty())?.name.as_deref()?)?;
    let base = LibraryObject {
        template,
        value,
        context: object.context,
    };
    linked::reverse_iterator(template.strip_prefix("std::")?, &base)
}

fn of_thrust(name: &str, object: &LibraryObject) -> Presented {
    match name {
        "device_vector" => boxed(contiguous::thrust_vector(object, Space::Generic)),
        "host_vector" => boxed(contiguous::thrust_vector(object, Space::Host)),
        "device_ptr" => boxed(pointers::thrust_pointer(object).map(Ok)),
        _ => None,
    }
}

pub fn boxed(presentation: Option<Result<impl Presentation + 'static>>) -> Presented {
    presentation.map(|result| Ok(Box::new(result?) as _))
}

/// The name of a class template without its arguments and its library's inner namespaces.
fn template_name(name: &str) -> Option<String> {
    let (template, _) = name.split_once('<')?;
    // A nested class, such as `vector<int>::iterator`, is not the template.
    let mut depth = 0usize;
    let end = name.bytes().position(|byte| {
        depth = depth.saturating_add_signed(isize::from(byte == b'<') - isize::from(byte == b'>'));
        byte == b'>' && depth == 0
    })?;
    let mut scopes: Vec<_> = template.split("::").collect();
    let own = scopes.pop();
    scopes.retain(|scope| !scope.starts_with('_') && !scope.starts_with("THRUST_"));
    scopes.extend(own);
    (end + 1 == name.len()).then(|| scopes.join("::"))
}
