//! Requests about values and memory.

use super::{Answer, DONE, Server, answer};
use crate::catalog::{OWN_VIEW, TypeNumber, ViewNumber, WireValue};
use debuginfo::{FrameState as _, TypeKind};
use engine::{FrameContext, Result, refusal, refuse};
use expr::reflection::{self, Operation};
use expr::{Context as _, Names as _, PrintOptions, Value};
use serde::Deserialize;
use target::{Address, Bytes, Operator};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ValueRequest {
    Evaluate {
        text: String,
        is_global: bool,
    },
    /// Answers with the result, and the offset and the stride of its shortcut if it has one.
    Operate {
        operation: WireOperation,
        operands: Vec<WireValue>,
    },
    /// Answers with nothing unless every byte is known.
    Block {
        view: ViewNumber,
        address: u64,
        size: u16,
    },
    FromBytes {
        ty: TypeNumber,
        #[serde(with = "hex")]
        hex: Vec<u8>,
    },
    OptimizedOut {
        ty: TypeNumber,
    },
    Inspect {
        value: WireValue,
        question: Question,
    },
    Variable {
        name: String,
    },
    SetVariable {
        name: String,
        value: Option<WireValue>,
    },
    Write {
        start: WireValue,
        #[serde(with = "hex")]
        hex: Vec<u8>,
    },
}

/// What is asked about one value.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    Integer,
    Real,
    Bytes,
    IsMissing,
    DynamicType,
    Copy,
    /// Adds it to the history.
    Record,
    /// Its characters and their width, up to a NUL or with this length.
    String(Option<u64>),
    /// So many bytes of the memory that it points to.
    Memory(u64),
    Text(FormatOptions),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WireOperation {
    Member(String),
    Field(TypeNumber, usize),
    Index,
    Dereference,
    Referent,
    AddressOf,
    Reference,
    Cast(TypeNumber),
    Reinterpret(TypeNumber),
    DynamicCast(TypeNumber),
    Negate,
    Complement,
    Binary(Operator),
    Characters(Option<u64>),
    Call,
}

/// The keywords of `Value.format_string`. One that is left out goes by the session's settings.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FormatOptions {
    raw: Option<bool>,
    summary: Option<bool>,
    format: Option<char>,
    pretty_structs: Option<bool>,
    actual_objects: Option<bool>,
    max_elements: Option<usize>,
    repeat_threshold: Option<usize>,
    max_depth: Option<i64>,
    pretty_arrays: Option<bool>,
    array_indexes: Option<bool>,
    symbols: Option<bool>,
    unions: Option<bool>,
    address: Option<bool>,
    static_members: Option<bool>,
    deref_refs: Option<bool>,
    /// Values have no styles, as in GDB with `set style enabled off`.
    #[serde(rename = "styling")]
    _styling: Option<bool>,
}

impl FormatOptions {
    fn applied_to(&self, mut options: PrintOptions) -> Result<PrintOptions> {
        let limit = |count: usize| (count > 0).then_some(count);
        if self.deref_refs == Some(false) {
            refuse!("format_string always shows what a reference refers to.");
        }
        let switches = [
            (self.pretty_structs, &mut options.pretty),
            (self.pretty_arrays, &mut options.pretty_arrays),
            (self.actual_objects, &mut options.shows_true_class),
            (self.array_indexes, &mut options.shows_indexes),
            (self.symbols, &mut options.shows_symbols),
            (self.unions, &mut options.shows_unions),
            (self.address, &mut options.shows_addresses),
            (self.static_members, &mut options.shows_static_members),
        ];
        for (wanted, switch) in switches {
            *switch = wanted.unwrap_or(*switch);
        }
        if let Some(depth) = self.max_depth {
            options.max_depth = depth.try_into().ok();
        }
        options.format = self.format.or((self.raw == Some(true)).then_some('r'));
        options.style = match self.summary {
            Some(true) => expr::Style::Summary,
            _ => expr::Style::Nested,
        };
        options.max_elements = self.max_elements.map_or(options.max_elements, limit);
        options.repeat_threshold = self
            .repeat_threshold
            .map_or(options.repeat_threshold, limit);
        Ok(options)
    }
}

/// The bytes in hexadecimal, all of which must be known.
fn known_hex(bytes: Bytes) -> Result<String> {
    match bytes.gap_in(0..bytes.data.len()) {
        Some(why) => Err(expr::Error::Missing(why).into()),
        None => Ok(hex::encode(bytes.data)),
    }
}

/// `size` bytes of memory, in hexadecimal.
pub fn read_hex(start: Address, size: u64, context: &FrameContext) -> Result<String> {
    if size > expr::MAX_VALUE_SIZE as u64 {
        refuse!("At most {} bytes are read at once.", expr::MAX_VALUE_SIZE);
    }
    known_hex(context.read(start, size as usize)?)
}

impl Server<'_, '_> {
    pub(super) fn serve_value(&mut self, request: &ValueRequest) -> Answer {
        match request {
            ValueRequest::Evaluate { text, is_global } => self.evaluate(text, *is_global),
            ValueRequest::Operate {
                operation,
                operands,
            } => self.operate(operation, operands),
            &ValueRequest::Block {
                view,
                address,
                size,
            } => {
                let space = self.catalog().view(view).map(|view| view.space);
                let space = space.ok_or_else(|| refusal!("That value is not in memory."))?;
                let start = Address::new(space, address);
                answer(
                    self.in_view(view, |it| read_hex(start, size.into(), it))
                        .ok(),
                )
            }
            ValueRequest::FromBytes { ty, hex } => self.in_context(|context| {
                let ty = self.catalog().ty(*ty)?;
                let bytes = Bytes::known(hex.clone());
                let value = Value::from_bytes(ty, bytes, context.pointer_space());
                answer(self.export(&value, context))
            }),
            ValueRequest::OptimizedOut { ty } => self.in_context(|context| {
                let value = reflection::optimized_out(self.catalog().ty(*ty)?);
                answer(self.export(&value, context))
            }),
            ValueRequest::Inspect { value, question } => self.in_view(value.view, |context| {
                self.inspect(&self.import(*value)?, question, context)
            }),
            ValueRequest::Variable { name } => self.in_context(|context| {
                let value = context.store().borrow().get(name);
                let is_set = !matches!(value.ty().plain(), TypeKind::Void);
                answer(is_set.then(|| self.export(&value, context)))
            }),
            ValueRequest::SetVariable { name, value } => {
                self.in_view(value.map_or(OWN_VIEW, |it| it.view), |context| {
                    let value = value.map_or(Ok(Value::void()), |it| self.import(it))?;
                    let copy = value.fetched(context)?;
                    context.store().borrow_mut().set(name, copy);
                    DONE
                })
            }
            ValueRequest::Write { start, hex } => self.in_view(start.view, |context| {
                self.interpreter.stacks.take();
                context.write_memory(self.import(*start)?.to_address(context)?, hex)?;
                DONE
            }),
        }
    }

    fn evaluate(&self, text: &str, is_global: bool) -> Answer {
        self.in_context(|own| {
            let evaluator = own.evaluator();
            let global = is_global.then(|| match own.thread() {
                Some(thread) => evaluator.context_of_process(thread.process()),
                None => evaluator.context_of_file(),
            });
            let only_reads = expr::Expression::parse(text, global.as_ref().unwrap_or(own))
                .is_ok_and(|it| !it.contains_assignment() && !it.contains_call());
            let value = match &global {
                Some(global) => global.evaluate(text),
                None => own.evaluate_for_script(text),
            };
            if !only_reads {
                self.interpreter.stacks.take();
            }
            answer(self.export(&value?, own))
        })
    }

    fn operate(&self, operation: &WireOperation, operands: &[WireValue]) -> Answer {
        let operation = self.operation(operation)?;
        let values = operands.iter().map(|wire| self.import(*wire));
        let values = values.collect::<Result<Vec<_>>>()?;
        let Some((value, others)) = values.split_first() else {
            refuse!("An operation needs an operand.");
        };
        let mut views = operands.iter().map(|wire| wire.view);
        let view = views.find(|&view| view != OWN_VIEW);
        self.in_view(view.unwrap_or(OWN_VIEW), |context| {
            if matches!(operation, Operation::Call) {
                self.interpreter.stacks.take();
            }
            let result = operation.apply(value, others, context)?;
            // What a script's own number points into depends on the frame that is selected.
            let shortcut = view.and(operation.shortcut(value, others, &result));
            let shortcut = shortcut.map(|it| (it.offset, it.stride));
            answer((self.export(&result, context), shortcut))
        })
    }

    fn operation(&self, wire: &WireOperation) -> Result<Operation> {
        let ty = |number: &TypeNumber| self.catalog().ty(*number);
        Ok(match wire {
            WireOperation::Member(name) => Operation::Member(name.clone()),
            WireOperation::Field(class, index) => Operation::Field(ty(class)?, *index),
            WireOperation::Index => Operation::Index,
            WireOperation::Dereference => Operation::Dereference,
            WireOperation::Referent => Operation::Referent,
            WireOperation::AddressOf => Operation::AddressOf,
            WireOperation::Reference => Operation::Reference,
            WireOperation::Cast(to) => Operation::Cast(ty(to)?),
            WireOperation::Reinterpret(to) => Operation::Reinterpret(ty(to)?),
            WireOperation::DynamicCast(to) => Operation::DynamicCast(ty(to)?),
            WireOperation::Negate => Operation::Negate,
            WireOperation::Complement => Operation::Complement,
            WireOperation::Binary(operator) => Operation::Binary(*operator),
            WireOperation::Characters(length) => Operation::Characters(*length),
            WireOperation::Call => Operation::Call,
        })
    }

    fn inspect(&self, value: &Value, question: &Question, context: &FrameContext) -> Answer {
        match question {
            Question::Integer => answer(value.to_decimal(context)?),
            // JSON has no NaN and no infinity.
            Question::Real => answer(value.to_f64(context)?.to_string()),
            Question::Bytes => answer(known_hex(value.bytes(context)?)?),
            Question::IsMissing => answer(value.bytes(context).is_ok_and(|it| !it.gaps.is_empty())),
            Question::DynamicType => {
                let ty = reflection::dynamic_type(value, context);
                answer(self.catalog().number_of(&ty))
            }
            Question::Copy => answer(self.catalog().export_copy(value, context)?),
            Question::Record => {
                let copy = value.fetched(context)?;
                answer(context.store().borrow_mut().record(copy))
            }
            Question::String(length) => {
                let characters = value.characters(*length, context)?;
                let width = match characters.ty().plain() {
                    TypeKind::Array { element, .. } => element.size(),
                    _ => None,
                };
                answer((known_hex(characters.bytes(context)?)?, width))
            }
            Question::Memory(size) => answer(read_hex(value.to_address(context)?, *size, context)?),
            Question::Text(options) => {
                let defaults = self.interpreter.settings.borrow().print.clone();
                let options = options.applied_to(defaults)?;
                answer(expr::format_value(value, context, &options)?)
            }
        }
    }
}
