//! Values as text, the way GDB prints them.

mod aggregate;
mod float;
mod options;
mod presented;
mod printf;
mod scalar;
mod scripted;
mod text;

pub use options::{PrintOptions, Radix, Style};
pub use printf::printf;
pub use text::{Charset, printable, printable_lines};

use crate::types::{self, Scalar};
use crate::{Context, Error, MAX_OUTPUT_SIZE, Result, Value, type_name};
use debuginfo::{Type, TypeKind};
use target::{Missing, cancellation};

/// Values nested deeper than this print as `{...}`, whatever `set print max-depth` says.
const MAX_PRINT_NESTING: usize = 100;

/// The value of a variable, or in angle brackets the reason that it cannot be read.
pub fn format_variable(
    variable: &debuginfo::Variable,
    context: &dyn Context,
    options: &PrintOptions,
) -> String {
    Value::of_variable(variable, context)
        .and_then(|value| format_value(&value, context, options))
        .unwrap_or_else(|error| format!("<error reading variable: {error}>"))
}

/// A value as GDB prints it, free of control codes. What cannot be read inside it becomes
/// `<error: …>`.
pub fn format_value(
    value: &Value,
    context: &dyn Context,
    options: &PrintOptions,
) -> Result<String> {
    Ok(write_value(value, context, options)?.out)
}

/// Like [`format_value`], but fails where that would give nothing but the reason for having no
/// value, such as `<optimized out>`.
pub fn format_present_value(
    value: &Value,
    context: &dyn Context,
    options: &PrintOptions,
) -> Result<String> {
    let writer = write_value(value, context, options)?;
    writer.sole_error.map_or(Ok(writer.out), Err)
}

fn write_value<'a>(
    value: &Value,
    context: &'a dyn Context,
    options: &'a PrintOptions,
) -> Result<ValueWriter<'a>> {
    let format = options.format.filter(|letter| !matches!(letter, 'r' | 's'));
    if let Some(letter) = format.filter(|letter| !"xduotcfaz".contains(*letter)) {
        return Err(Error::Invalid(format!(
            "Undefined output format \"{}\".",
            letter.escape_default()
        )));
    }
    let mut writer = ValueWriter {
        context,
        options,
        format,
        out: String::new(),
        sole_error: None,
        depth: 0,
        nesting: 0,
        indent: 0,
        open_statics: Vec::new(),
    };
    let derived = options
        .shows_true_class
        .then(|| value.with_true_class(context))
        .flatten();
    let value = derived.as_ref().unwrap_or(value);
    let shows_type = options.style == Style::Print
        && (format.is_none() || types::pointee_of(value.ty()).is_none())
        && value.absence().is_none();
    let is_missing = || {
        value
            .bytes(context)
            .is_ok_and(|bytes| !bytes.gaps.is_empty())
    };
    if shows_type
        && (derived.is_some() || needs_type_prefix(value, context))
        && (value.synthetic().is_some() || !is_missing())
        && (writer.is_raw() || !scripted::is_scripted(value, context))
    {
        writer.out = format!("({}) ", type_name(value.ty()));
    }
    writer.value(value)?;
    cancellation::check()?;
    if writer.is_full() {
        return Err(Error::Invalid(format!(
            "The value prints as more than {MAX_OUTPUT_SIZE} bytes; ask for a part."
        )));
    }
    Ok(writer)
}

fn needs_type_prefix(value: &Value, context: &dyn Context) -> bool {
    let bare = |mut ty: &'_ Type| {
        for _ in 0..debuginfo::MAX_TYPE_DEPTH {
            let TypeKind::Qualified(_, target) = ty.kind() else {
                break;
            };
            ty = target;
        }
        ty.clone()
    };
    match value.ty().plain() {
        TypeKind::Pointer(target) => {
            let is_plain_string = matches!(bare(value.ty()).kind(), TypeKind::Pointer(_))
                && matches!(bare(target).kind(), TypeKind::Base { name, .. }
                    if matches!(&**name, "char" | "wchar_t" | "char16_t" | "char32_t"));
            !is_plain_string
        }
        TypeKind::Reference { .. } => !value
            .referent(context)
            .is_ok_and(|value| presented::is_summarized(&value, context)),
        _ => false,
    }
}

/// Builds the text of one value.
struct ValueWriter<'a> {
    context: &'a dyn Context,
    options: &'a PrintOptions,
    /// The letter that applies to each scalar.
    format: Option<char>,
    out: String,
    /// The error that was written in place of the whole value.
    sole_error: Option<Error>,
    /// The levels that count against `set print max-depth`.
    depth: usize,
    /// All the levels, with references and anonymous members.
    nesting: usize,
    indent: usize,
    /// The static members being printed, which may be of their own class.
    open_statics: Vec<String>,
}

impl ValueWriter<'_> {
    /// Whether to stop, because the text is too long or the user has cancelled.
    fn is_full(&self) -> bool {
        self.out.len() > MAX_OUTPUT_SIZE || cancellation::is_requested()
    }

    fn element_limit(&self) -> usize {
        self.options.max_elements.unwrap_or(usize::MAX)
    }

    fn is_raw(&self) -> bool {
        self.options.format == Some('r')
    }

    /// Prints a part of a larger value, which goes on whatever is wrong with this part.
    fn part(&mut self, value: Result<Value>) {
        if !self.is_full()
            && let Err(error) = value.and_then(|value| self.value(&value))
        {
            self.error(&error);
        }
    }

    fn error(&mut self, error: &Error) {
        if self.out.is_empty() {
            self.sole_error = Some(error.clone());
        }
        self.out += &match error {
            Error::Missing(why) => why.to_string(),
            error => format!("<error: {}>", printable(&error.to_string())),
        };
    }

    fn value(&mut self, value: &Value) -> Result<()> {
        match self.nested(|writer| writer.present_value(value)) {
            Err(error @ Error::Missing(_)) => self.error(&error),
            result => result?,
        }
        Ok(())
    }

    fn present_value(&mut self, value: &Value) -> Result<()> {
        if let Some(why) = value.absence() {
            return Err(Error::Missing(why));
        }
        if let Some(object) = crate::python::PyReference::of(value, self.context) {
            self.out += &object.repr(self.context, self.options)?;
            return Ok(());
        }
        if self.scripted(value) {
            return Ok(());
        }
        if let Some(name) = value.convenience_function() {
            self.out += &format!("<internal function {}>", printable(name));
            return Ok(());
        }
        let scalar = Scalar::of(value.ty())
            .filter(|_| !self.is_raw() || types::record_of(value.ty()).is_none());
        match (value.ty().plain(), scalar) {
            (_, Some(scalar)) => self.scalar(value, scalar)?,
            (TypeKind::Void, _) => self.out += "void",
            (TypeKind::Function { .. }, _) => {
                let address = value.require_address()?;
                let place = self.address(address, true);
                self.out += &format!("{{{}}} {place}", type_name(value.ty()));
            }
            (TypeKind::Reference { .. }, _) => self.reference(value)?,
            (TypeKind::Array { element, count }, _) => self.array(value, element, *count)?,
            (TypeKind::Record(record), _) => self.record(value, record)?,
            (TypeKind::MemberPointer { class, size: 8, .. }, _) => {
                self.member_pointer(value, class)?
            }
            _ => self.unusual_scalar(value)?,
        }
        Ok(())
    }

    /// A pointer to a data member is the member's offset, or -1 for none.
    fn member_pointer(&mut self, pointer: &Value, class: &Type) -> Result<()> {
        let offset = pointer.part(&Scalar::SIZE.ty(), 0).to_i64(self.context)?;
        let mut members = types::record_of(class)
            .into_iter()
            .flat_map(|it| &it.members);
        let member = members.find(|it| i128::from(it.bit_offset) == i128::from(offset) * 8);
        self.out += &match member.and_then(|it| it.name.as_deref()) {
            Some(name) => format!("&{}::{}", type_name(class), printable(name)),
            None if offset == -1 => "NULL".into(),
            None => format!("<the member at offset {offset}>"),
        };
        Ok(())
    }

    fn nested(&mut self, print: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if self.nesting >= MAX_PRINT_NESTING {
            self.out += "{...}";
            return Ok(());
        }
        self.nesting += 1;
        let result = print(self);
        self.nesting -= 1;
        result
    }

    /// How many more levels of braces are opened.
    fn depth_left(&self) -> usize {
        let limit = self.options.max_depth.unwrap_or(usize::MAX);
        limit.min(MAX_PRINT_NESTING).saturating_sub(self.depth)
    }

    /// Prints what goes between braces, or else `{...}`.
    fn deeper(&mut self, print: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if self.depth_left() == 0 {
            self.out += "{...}";
            return Ok(());
        }
        self.depth += 1;
        let result = print(self);
        self.depth -= 1;
        result
    }

    fn reference(&mut self, reference: &Value) -> Result<()> {
        let value = reference.referent(self.context)?;
        let is_summarized = !self.is_raw() && presented::is_summarized(&value, self.context);
        let is_elided = self.options.style == Style::Summary && Scalar::of(value.ty()).is_none();
        let is_bare = is_summarized || is_elided || !self.options.shows_addresses;
        if let Some(address) = value.address().filter(|_| !is_bare) {
            self.out += &format!("@{:#x}: ", address.offset);
        } else if reference.synthetic().is_some() && !is_bare {
            self.out += &format!("{}: ", Missing::SyntheticPointer);
        }
        self.part(Ok(value));
        Ok(())
    }
}
