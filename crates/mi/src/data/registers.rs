//! Registers, which clients know by number.

use crate::Server;
use crate::record::{Fields, Item, fields};
use crate::request::{self, Request, Words};
use engine::{Focus, Frame, FrameContext, RegisterGroup, Result, refuse};
use expr::{Names, PrintOptions, Value};
use std::collections::{BTreeMap, HashMap};

/// Gives each register one number for the whole session. The host and each device function have
/// different registers, and a client that asks for the names only once must not mislabel a value.
#[derive(Default)]
pub struct RegisterNumbers {
    /// The host's registers have fixed numbers, which these follow.
    of_devices: HashMap<String, usize>,
    /// The values when the client last asked what had changed.
    last_values: HashMap<usize, String>,
}

/// The registers of a frame by number, with the names that expressions have for them.
fn registers_of(server: &mut Server, frame: Option<&Frame>) -> BTreeMap<usize, String> {
    let of_host = |vector_size| engine::host_register_names(RegisterGroup::Numbered, vector_size);
    let Some(frame) = frame else {
        return of_host(0).into_iter().enumerate().collect();
    };
    let context = server.session.engine.evaluator().context_of(frame);
    let names = context.registers_in(RegisterGroup::Numbered).into_iter();
    if !matches!(context.thread(), Some(Focus::Device(_))) {
        return names.enumerate().collect();
    }
    let first = of_host(usize::MAX).len();
    let numbers = &mut server.registers.of_devices;
    let number = |name: String| {
        let next = first + numbers.len();
        (*numbers.entry(name.clone()).or_insert(next), name)
    };
    names.map(number).collect()
}

/// The registers whose numbers are in `words`, or with none all that the frame has.
fn chosen(registers: &BTreeMap<usize, String>, words: Words) -> Result<Vec<(usize, &str)>> {
    let mut chosen = Vec::new();
    for word in words {
        let number = request::number(&word, "a register")?;
        match registers.get(&number) {
            Some(name) => chosen.push((number, name.as_str())),
            None => refuse!("This frame has no register number {number}."),
        }
    }
    if chosen.is_empty() {
        chosen.extend(
            registers
                .iter()
                .map(|(&number, name)| (number, name.as_str())),
        );
    }
    Ok(chosen)
}

/// Parsing a name as an expression would take longer than reading its register.
fn value_of(context: &FrameContext, name: &str) -> Result<Value> {
    match name
        .strip_prefix('$')
        .and_then(|it| Names::register(context, it))
    {
        Some(register) => Ok(Value::of_variable(&register, context)?),
        None => context.evaluate(name),
    }
}

fn value_text(context: &FrameContext, name: &str, format: Option<char>) -> String {
    let options = PrintOptions {
        format,
        ..PrintOptions::default()
    };
    let value = value_of(context, name);
    let text = value.and_then(|value| Ok(expr::format_value(&value, context, &options)?));
    text.unwrap_or_else(|error| format!("<error: {error}>"))
}

pub fn list_names(server: &mut Server, request: &Request) -> Result<Fields> {
    let frame = server.optional_frame(request)?;
    let registers = registers_of(server, frame.as_ref());
    let mut numbers = Vec::from_iter(chosen(&registers, request.words()?)?.iter().map(|it| it.0));
    if request.text.is_empty() {
        // A name's position is its number, so those of other frames leave gaps.
        numbers = Vec::from_iter(0..numbers.last().map_or(0, |last| last + 1));
    }
    let name = |number| {
        registers
            .get(number)
            .map_or("", |it| it.trim_start_matches('$'))
    };
    Ok(fields! { "register-names" => Item::list(numbers.iter().map(name)) })
}

pub fn list_values(server: &mut Server, request: &Request) -> Result<Fields> {
    let mut words = request.words()?;
    let skips_unavailable = words.takes("--skip-unavailable");
    let format = match &*words.required("a format")? {
        "N" => None,
        "r" => Some('z'),
        letter @ ("x" | "o" | "t" | "d" | "u" | "z") => letter.chars().next(),
        other => refuse!("Unknown register format \"{other}\"."),
    };
    let frame = server.frame(request)?;
    let registers = registers_of(server, Some(&frame));
    let context = server.session.engine.evaluator().context_of(&frame);
    let is_available = |name| {
        let bytes = value_of(&context, name).and_then(|it| Ok(it.bytes(&context)?));
        bytes.is_ok_and(|bytes| bytes.gaps.is_empty())
    };
    let mut chosen = chosen(&registers, words)?;
    chosen.retain(|(_, name)| !skips_unavailable || is_available(name));
    let values = chosen.into_iter().map(|(number, name)| {
        fields! { "number" => number, "value" => value_text(&context, name, format) }
    });
    Ok(fields! { "register-values" => Item::list(values) })
}

pub fn list_changed(server: &mut Server, request: &Request) -> Result<Fields> {
    let frame = server.frame(request)?;
    let registers = registers_of(server, Some(&frame));
    let context = server.session.engine.evaluator().context_of(&frame);
    let mut changed = Vec::new();
    for (number, name) in chosen(&registers, request.words()?)? {
        let value = value_text(&context, name, Some('x'));
        if server.registers.last_values.insert(number, value.clone()) != Some(value) {
            changed.push(number);
        }
    }
    Ok(fields! { "changed-registers" => Item::list(changed) })
}
