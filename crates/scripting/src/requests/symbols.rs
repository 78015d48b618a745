//! Requests about symbols and source lines.

use super::{Answer, Server, answer};
use crate::catalog::{HeldNumber, TypeNumber, WireValue};
use debuginfo::{Block, Declaration, Function, Line, Location, TypeKind, Variable, View};
use engine::{Code, FrameContext};
use expr::{Names as _, Value, reflection};
use serde::{Deserialize, Serialize};
use target::{Address, Space};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SymbolRequest {
    LookUp {
        name: String,
        frame: Option<HeldNumber>,
        is_global: bool,
        is_type: bool,
    },
    /// From the innermost to the body of the frame's own function.
    BlocksOf {
        frame: HeldNumber,
    },
    /// From the innermost to the body of the function that is not inlined.
    BlocksAt {
        address: u64,
    },
    GlobalNames {},
    FunctionOf {
        frame: HeldNumber,
    },
    LineOf {
        frame: HeldNumber,
    },
    LineAt {
        address: u64,
    },
}

/// A source file's name and its path.
type FileDescription = (String, String);

fn file_of(line: &Line) -> FileDescription {
    (line.file.name.clone(), line.file.path.display().to_string())
}

#[derive(Serialize, Default)]
struct SymbolDescription {
    name: String,
    linkage_name: Option<String>,
    kind: &'static str,
    ty: Option<TypeNumber>,
    file: Option<FileDescription>,
    line: Option<u32>,
    /// For one that needs no frame.
    value: Option<WireValue>,
    /// Tells a local from the others of its name.
    declaration: Option<u64>,
}

#[derive(Serialize)]
struct BlockDescription {
    start: u64,
    end: u64,
    function: Option<SymbolDescription>,
    symbols: Vec<SymbolDescription>,
}

#[derive(Serialize)]
pub struct LineDescription {
    file: Option<FileDescription>,
    line: u32,
    pc: u64,
    last: Option<u64>,
}

impl LineDescription {
    /// `line` and the address of its code.
    pub fn new(line: Option<&Line>, pc: u64) -> Self {
        Self {
            file: line.map(file_of),
            line: line.map_or(0, |line| line.number),
            pc,
            last: None,
        }
    }

    fn at(address: u64, code: Code) -> Self {
        match code.locate(address).row {
            Some(row) => Self {
                last: row.range.end.checked_sub(1),
                ..Self::new(Some(&row.line), row.range.start)
            },
            None => Self::new(None, address),
        }
    }
}

/// As in GDB, code without debug information has no symbol and no block.
fn has_symbol(function: &Function) -> bool {
    function.ty.is_some() || function.declared_at.is_some()
}

fn blocks_at(address: u64, code: Code) -> Vec<Block> {
    let Some(image) = code.image_at(address) else {
        return Vec::new();
    };
    let scopes = image.scopes_at(address, View::Source).into_iter();
    let blocks = scopes.enumerate().flat_map(|(index, scope)| {
        let variables = image.variables_at(address, index, View::Source);
        image.blocks_at(address, index, scope.function, variables)
    });
    blocks.collect()
}

/// A function's name with its parameters, as GDB has it.
fn signature_of(function: &Function) -> String {
    let Some(whole) = function.linkage_name.as_deref().map(debuginfo::demangle) else {
        return function.name.clone();
    };
    // A template's mangled name starts with its result.
    whole[whole.find(&function.name).unwrap_or(0)..].into()
}

impl Server<'_, '_> {
    pub(super) fn serve_symbol(&mut self, request: &SymbolRequest) -> Answer {
        let code = self.code();
        match request {
            SymbolRequest::LookUp {
                name,
                frame,
                is_global,
                is_type,
            } => self.in_frame(*frame, |context| {
                let local = context.local(name).filter(|_| !is_global && !is_type);
                let local = local.map(|it| self.local_symbol(&it));
                let global = || {
                    let variable = context.global(name).filter(|_| !is_type)?;
                    Some(self.global_symbol(&variable, context))
                };
                answer(
                    local
                        .or_else(global)
                        .or_else(|| self.type_symbol(name, context)),
                )
            }),
            SymbolRequest::BlocksOf { frame } => self.describe_blocks(self.frame(*frame)?.blocks()),
            SymbolRequest::BlocksAt { address } => self.describe_blocks(blocks_at(*address, code)),
            SymbolRequest::GlobalNames {} => {
                answer([code.global_names(), code.function_names()].concat())
            }
            SymbolRequest::FunctionOf { frame } => self.describe(self.frame(*frame)?.function),
            SymbolRequest::LineOf { frame } => {
                let frame = self.frame(*frame)?;
                let call = frame.pc().wrapping_sub(u64::from(frame.level > 0));
                let row = LineDescription::at(call, code);
                let own = LineDescription::new(frame.line.as_ref(), frame.pc());
                answer(if row.line == own.line { row } else { own })
            }
            SymbolRequest::LineAt { address } => answer(LineDescription::at(*address, code)),
        }
    }

    fn code(&self) -> Code<'_> {
        self.access.evaluator().code(self.access.thread())
    }

    fn local_symbol(&self, variable: &Variable) -> SymbolDescription {
        SymbolDescription {
            name: variable.name.clone(),
            kind: match variable.is_parameter {
                true => "argument",
                false => "local",
            },
            ty: Some(self.catalog().number_of(&variable.ty)),
            line: variable.declaration.and_then(|it| it.line),
            declaration: variable.declaration.map(Declaration::number),
            ..SymbolDescription::default()
        }
    }

    fn global_symbol(&self, variable: &Variable, context: &FrameContext) -> SymbolDescription {
        let value = Value::of_variable(variable, context).ok();
        if matches!(variable.ty.plain(), TypeKind::Function { .. })
            && let Some(entry) = value.as_ref().and_then(Value::address)
            && let Some(function) = self.code().locate(entry.offset).function
        {
            return self.function_symbol(&function, context);
        }
        let value = value.map(|value| self.export(&value, context));
        SymbolDescription {
            kind: match variable.location {
                Location::Constant(_) => "constant",
                _ => "global",
            },
            value,
            ..self.local_symbol(variable)
        }
    }

    fn type_symbol(&self, name: &str, context: &FrameContext) -> Option<SymbolDescription> {
        let ty = reflection::type_named(name, context).ok()?;
        Some(SymbolDescription {
            name: name.into(),
            kind: "type",
            ty: Some(self.catalog().number_of(&ty)),
            ..SymbolDescription::default()
        })
    }

    fn describe_blocks(&self, mut blocks: Vec<Block>) -> Answer {
        blocks.retain(|block| block.function.as_ref().is_none_or(has_symbol));
        self.in_context(|context| {
            let describe = |block: Block| BlockDescription {
                start: block.ranges.iter().map(|it| it.start).min().unwrap_or(0),
                end: block.ranges.iter().map(|it| it.end).max().unwrap_or(0),
                function: block.function.map(|it| self.function_symbol(&it, context)),
                symbols: Vec::from_iter(block.variables.iter().map(|it| self.local_symbol(it))),
            };
            answer(Vec::from_iter(blocks.into_iter().map(describe)))
        })
    }

    fn describe(&self, function: Option<Function>) -> Answer {
        let function = function.filter(has_symbol);
        self.in_context(|context| answer(function.map(|it| self.function_symbol(&it, context))))
    }

    fn function_symbol(&self, function: &Function, context: &FrameContext) -> SymbolDescription {
        let space = match self.code().locate(function.entry).is_device {
            true => Space::Generic,
            false => Space::Host,
        };
        let entry = Address::new(space, function.entry);
        let value = function.ty.clone().map(|ty| Value::at(ty, entry));
        let value = value.map(|value| self.export(&value, context));
        SymbolDescription {
            name: signature_of(function),
            linkage_name: function.linkage_name.clone(),
            kind: "function",
            ty: value.map(|value| value.ty),
            file: function.declared_at.as_ref().map(file_of),
            line: function.declared_at.as_ref().map(|line| line.number),
            value,
            declaration: None,
        }
    }
}
