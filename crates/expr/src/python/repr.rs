//! Python objects as text, which is that of `repr` for the built-in types.

use super::{PyObject, PyReference, tensor};
use crate::print::printable;
use crate::{Context, MAX_OUTPUT_SIZE, PrintOptions, Result, Style, format_value};
use cpython::{Attribute, ClassKind, Objects, Prefix, PyNumber, Tensor};
use std::fmt::Write;
use target::cancellation;

/// Containers that are nested deeper print as `...`.
const MAX_DEPTH: usize = 20;
/// How many characters of a string a frame's line shows.
const SUMMARY_LENGTH: usize = 40;

struct ReprWriter<'a> {
    objects: Objects<'a>,
    context: &'a dyn Context,
    options: &'a PrintOptions,
    /// How many more items may be written, in all containers together.
    budget: u64,
    /// The containers that are being written, any of which may hold itself.
    open: Vec<u64>,
    out: String,
}

impl PyReference {
    /// The text of the object. Only the outermost tensor shows its elements, and only `print` shows
    /// an instance's attributes.
    pub fn repr(self, context: &dyn Context, options: &PrintOptions) -> Result<String> {
        self.read(context, |object| Ok(written(&object, context, options)))
    }
}

/// The text of an object, with at most `limit` items or characters.
pub(super) fn brief(object: &PyObject, limit: usize, context: &dyn Context) -> String {
    let options = PrintOptions {
        max_elements: Some(limit),
        ..PrintOptions::default()
    };
    written(object, context, &options)
}

fn written(object: &PyObject, context: &dyn Context, options: &PrintOptions) -> String {
    let mut writer = ReprWriter {
        objects: object.objects,
        context,
        options,
        budget: options.max_elements.unwrap_or(MAX_OUTPUT_SIZE) as u64,
        open: Vec::new(),
        out: String::new(),
    };
    writer.object(object.address);
    writer.out
}

impl ReprWriter<'_> {
    fn object(&mut self, address: u64) {
        let start = self.out.len();
        let object = PyObject::at(self.objects, address);
        if object
            .as_ref()
            .and_then(|object| self.contents(object))
            .is_some()
        {
            return;
        }
        self.out.truncate(start);
        let Some(object) = object else {
            self.out += &format!("<object at {address:#x}>");
            return;
        };
        self.out += &format!("<{} object at {address:#x}>", printable(&object.class.name));
        if self.options.style == Style::Print && self.open.is_empty() {
            let items = self.objects.attributes(address, &object.class);
            let length = items.len() as u64;
            if length > 0 {
                self.list(
                    address,
                    [" = {", "}"],
                    Prefix { items, length },
                    |writer, (name, value)| {
                        writer.out += &format!("{} = ", printable(&name));
                        writer.object(value);
                    },
                );
            }
        }
    }

    /// `None` if only its type and its address are certain.
    fn contents(&mut self, object: &PyObject) -> Option<()> {
        let PyObject {
            objects,
            address,
            ref class,
        } = *object;
        let name = printable(&class.name);
        let stored_name = || match objects.attribute(address, class, "__name__") {
            Attribute::Stored(name) => objects.name(name),
            _ => None,
        };
        let whole = match class.kind {
            ClassKind::None => Some("None".into()),
            ClassKind::Type => Some(format!("<class '{}'>", objects.type_name(address)?)),
            ClassKind::Module => Some(format!("<module '{}'>", stored_name()?)),
            _ if let Some(tensor) = objects.tensor(address, class) => {
                return self.tensor(&tensor, &name, class.kind);
            }
            _ => None,
        };
        if let Some(text) = whole {
            self.out += &printable(&text);
            return Some(());
        }
        let is_empty_set = class.kind == ClassKind::Set && object.length() == Some(0);
        let is_named =
            class.is_subclass || class.kind == ClassKind::OrderedDict || name == "frozenset";
        if is_empty_set {
            self.out += &format!("{name}()");
        } else if is_named {
            self.out += &format!("{name}(");
            self.built_in(object)?;
            self.out.push(')');
        } else {
            self.built_in(object)?;
        }
        Some(())
    }

    fn built_in(&mut self, object: &PyObject) -> Option<()> {
        let PyObject {
            objects,
            address,
            ref class,
        } = *object;
        let is_summary = self.options.style == Style::Summary;
        let characters = match is_summary {
            true => SUMMARY_LENGTH,
            false => self.options.max_elements.unwrap_or(MAX_OUTPUT_SIZE),
        } as u64;
        match class.kind {
            ClassKind::Text => self.out += &quoted(objects.text(address, characters)?, false),
            ClassKind::Bytes => {
                let Prefix { items, length } = objects.bytes(address, characters)?;
                let items = items.into_iter().map(u32::from).collect();
                self.out += &format!("b{}", quoted(Prefix { items, length }, true));
            }
            _ if let Some(number) = object.number() => self.out += &number_text(number),
            _ => {
                let length = object.length()?;
                let limit = if is_summary { 0 } else { self.budget };
                self.container(object, length, limit)?;
            }
        }
        Some(())
    }

    fn container(&mut self, object: &PyObject, length: u64, limit: u64) -> Option<()> {
        let PyObject {
            objects,
            address,
            ref class,
        } = *object;
        let items = || {
            let items = (0..length.min(limit)).map(|index| objects.item(address, class, index));
            let items = cancellation::until_requested(items).collect::<Option<_>>()?;
            Some(Prefix { items, length })
        };
        match class.kind {
            ClassKind::List => self.list(address, ["[", "]"], items()?, Self::object),
            ClassKind::Tuple if length.min(limit) == 1 && length == 1 => {
                self.list(address, ["(", ",)"], items()?, Self::object);
            }
            ClassKind::Tuple => self.list(address, ["(", ")"], items()?, Self::object),
            ClassKind::Set => {
                self.list(
                    address,
                    ["{", "}"],
                    objects.members(address, class, limit)?,
                    Self::object,
                );
            }
            _ => {
                let entries = objects.entries(address, class, limit)?;
                self.list(address, ["{", "}"], entries, |writer, (key, value)| {
                    writer.object(key);
                    writer.out += ": ";
                    writer.object(value);
                });
            }
        }
        Some(())
    }

    /// Writes the items of the container at `address` between two brackets.
    fn list<T>(
        &mut self,
        address: u64,
        [opening, closing]: [&str; 2],
        all: Prefix<T>,
        write: impl Fn(&mut Self, T),
    ) {
        self.out += opening;
        let may_enter = self.open.len() < MAX_DEPTH && !self.open.contains(&address);
        self.open.push(address);
        let mut count = 0;
        for item in all.items {
            let is_full = self.out.len() > MAX_OUTPUT_SIZE || cancellation::is_requested();
            if !may_enter || is_full || self.budget == 0 {
                break;
            }
            self.out += if count > 0 { ", " } else { "" };
            self.budget -= 1;
            write(self, item);
            count += 1;
        }
        if count < all.length {
            self.out += if count > 0 { ", ..." } else { "..." };
        }
        self.open.pop();
        self.out += closing;
    }

    fn tensor(&mut self, tensor: &Tensor, name: &str, kind: ClassKind) -> Option<()> {
        let style = Style::Nested;
        let options = PrintOptions {
            style,
            ..self.options.clone()
        };
        let elements = || {
            let text = || {
                if tensor.shape.contains(&0) {
                    return Ok("{}".into());
                }
                self.context.read(tensor::start(tensor), 1)?;
                format_value(&tensor::elements(tensor, &[])?, self.context, &options)
            };
            text().unwrap_or_else(|error| format!("<error: {error}>"))
        };
        if kind == ClassKind::NumpyScalar {
            self.out += &format!("{name}({})", elements());
            return Some(());
        }
        let shape: Vec<_> = tensor.shape.iter().map(u64::to_string).collect();
        let shape = shape.join(", ") + if shape.len() == 1 { "," } else { "" };
        let name = match (kind, name) {
            (ClassKind::CupyArray, "ndarray") => "cupy.ndarray",
            (ClassKind::TorchTensor, "Tensor") => "torch.Tensor",
            _ => name,
        };
        let device = tensor::device_name(tensor);
        let mut text = format!(
            "{name}(shape=({shape}), dtype={}, device={device})",
            tensor.dtype
        );
        if self.open.is_empty() && self.options.style != Style::Summary {
            text += &format!(" = {}", elements());
        }
        self.out += &text;
        Some(())
    }
}

fn number_text(number: PyNumber) -> String {
    match number {
        PyNumber::Bool(true) => "True".into(),
        PyNumber::Bool(false) => "False".into(),
        PyNumber::Int(number) => number.to_string(),
        PyNumber::LargeInt(digits) => digits,
        PyNumber::Float(number) => float_text(number),
        PyNumber::Complex(real, imaginary) => {
            let part = |number| float_text(number).trim_end_matches(".0").to_owned();
            let sign = if part(imaginary).starts_with('-') {
                ""
            } else {
                "+"
            };
            match real.to_bits() {
                0 => format!("{}j", part(imaginary)),
                _ => format!("({}{sign}{}j)", part(real), part(imaginary)),
            }
        }
    }
}

/// Rust's shortest form changes to an exponent where Python's does, but spells that otherwise.
fn float_text(number: f64) -> String {
    let text = format!("{number:?}").to_lowercase();
    match text
        .split_once('e')
        .and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?)))
    {
        Some((digits, power)) => format!("{digits}e{power:+03}"),
        None => text,
    }
}

/// Code points or bytes in quotes, free of control codes.
fn quoted(text: Prefix<u32>, is_bytes: bool) -> String {
    let has = |character: char| text.items.contains(&character.into());
    let quote = if has('\'') && !has('"') { '"' } else { '\'' };
    let mut out = String::from(quote);
    for &point in &text.items {
        let is_plain = |it: char| {
            let is_visible = it.escape_debug().len() == 1 || matches!(it, '\'' | '"');
            is_visible && (it.is_ascii() || !is_bytes)
        };
        _ = match char::from_u32(point) {
            Some(it) if it == quote || it == '\\' => write!(out, "\\{it}"),
            Some(it @ ('\n' | '\r' | '\t')) => write!(out, "{}", it.escape_debug()),
            Some(it) if is_plain(it) => write!(out, "{it}"),
            _ if point < 0x100 => write!(out, "\\x{point:02x}"),
            _ if point < 0x1_0000 => write!(out, "\\u{point:04x}"),
            _ => write!(out, "\\U{point:08x}"),
        };
    }
    out.push(quote);
    if (text.items.len() as u64) < text.length {
        out += "...";
    }
    out
}
