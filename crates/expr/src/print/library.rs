//! Library types by their contents, in the words of libstdc++'s printers for GDB.

use super::{Printer, Style, text};
use crate::containers::{Container, Shape, template_name};
use crate::{Context, MAX_VALUE_SIZE, Result, Value, type_name, types};

pub fn has_printer(value: &Value, context: &dyn Context) -> bool {
    !matches!(Container::of(value, context), Ok(None | Some(Container { shape: Shape::Array, .. })))
}

impl Printer<'_> {
    /// Says whether `value` is of such a type.
    pub(super) fn library_type(&mut self, value: &Value) -> Result<bool> {
        let Some(template) = template_name(value.ty()) else { return Ok(false) };
        let context = self.context;
        match Container::of(value, context) {
            Ok(Some(container)) => return self.container(&container).map(|()| true),
            Ok(None) => {}
            Err(error) => {
                self.error(&error);
                return Ok(true);
            }
        }
        let field = |name| value.data_member(name, context);
        if let ("std::pair" | "cuda::std::pair", Some(first), Some(second)) =
            (&*template, field("first"), field("second"))
        {
            self.labelled([("first", first), ("second", second)]);
            return Ok(true);
        }
        let Some(pointer) =
            value.smart_pointer(context).filter(|_| template.starts_with("std::") && template.ends_with("_ptr"))
        else {
            return Ok(false);
        };
        let argument = types::record_of(value.ty()).and_then(|record| record.template_types.first());
        let target = argument.or(types::pointee_of(pointer.ty())).map(type_name).unwrap_or_default();
        let owners = field("_M_refcount").and_then(|count| count.data_member("_M_pi", context));
        let counts = owners.map(|owners| self.owner_counts(&owners)).transpose()?.unwrap_or_default();
        self.out += &format!("{template}<{target}>{counts} = ");
        self.labelled([("get()", pointer)]);
        Ok(true)
    }

    fn owner_counts(&self, owners: &Value) -> Result<String> {
        if !owners.is_true(self.context)? {
            return Ok(" (empty)".into());
        }
        let count = |name| owners.member(name, self.context)?.to_i64(self.context);
        Ok(match (count("_M_use_count")?, count("_M_weak_count")?) {
            (0, weak) => format!(" (expired, weak count {weak})"),
            (uses, weak) => format!(" (use count {uses}, weak count {})", weak.wrapping_sub(1)),
        })
    }

    fn labelled<const N: usize>(&mut self, parts: [(&str, Value); N]) {
        self.braces(|printer, is_first| {
            for (label, value) in parts {
                printer.item(is_first);
                printer.out += &format!("{label} = ");
                printer.part(Ok(value));
            }
        });
    }

    fn container(&mut self, container: &Container) -> Result<()> {
        let Container { length, capacity, .. } = *container;
        match container.shape {
            Shape::Array => return self.value(&container.prefix(length)),
            Shape::String => {
                let shown = length.min(self.element_limit().min(MAX_VALUE_SIZE) as u64);
                let text = container.prefix(shown).known_bytes(self.context)?;
                self.out += &text::string(&text, shown < length, self.options);
                return Ok(());
            }
            Shape::Vector(name) => self.out += &format!("{name} of length {length}, capacity {capacity}"),
            Shape::Bits => self.out += &format!("std::vector<bool> of length {length}, capacity {capacity}"),
        }
        if length == 0 {
            return Ok(());
        }
        if self.options.style == Style::Summary {
            self.out += " = {...}";
            return Ok(());
        }
        self.out += " = {";
        let shown = length.min(self.element_limit() as u64);
        for index in 0..shown {
            if index > 0 {
                self.out += ", ";
            }
            let result = container.element(index, self.context).and_then(|element| self.value(&element));
            if let Err(error) = &result {
                self.error(error);
            }
            if result.is_err() || self.is_full() {
                break;
            }
        }
        self.out += if shown < length { "...}" } else { "}" };
        Ok(())
    }
}
