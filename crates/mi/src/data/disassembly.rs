//! Disassembly of a range, of a function, or from a line on.

use super::address;
use crate::Server;
use crate::frames::context_of;
use crate::record::{Fields, Item, fields};
use crate::request::{Request, Words, unknown_option};
use commands::describe;
use debuginfo::LineRow;
use engine::{Code, Engine, FrameContext, Instruction, Result, SiteKind, Spec, refusal, refuse};
use std::collections::HashMap;
use std::ops::Range;

/// The most instructions in one answer.
const MAX_INSTRUCTIONS: usize = 1 << 20;

#[derive(Default)]
struct DisassemblyOptions {
    start: Option<String>,
    end: Option<String>,
    around: Option<String>,
    file: Option<String>,
    line: Option<u32>,
    count: Option<usize>,
    has_source: bool,
    is_in_source_order: bool,
    has_opcodes: bool,
}

impl DisassemblyOptions {
    fn read(mut words: Words) -> Result<Self> {
        let mut options = Self::default();
        while let Some(option) = words.option() {
            match &*option {
                "-s" => options.start = Some(words.required("an address")?),
                "-e" => options.end = Some(words.required("an address")?),
                "-a" => options.around = Some(words.required("an address")?),
                "-f" => options.file = Some(words.required("a file")?),
                "-l" => options.line = Some(words.number("-l")?),
                "-n" => options.count = words.number::<i64>("-n")?.try_into().ok(),
                "--source" => options.has_source = true,
                "--opcodes" => options.has_opcodes = words.required("--opcodes")? != "none",
                _ => return Err(unknown_option(&option)),
            }
        }
        let mode = words.optional_number::<u8>("the mode")?.unwrap_or(0);
        if mode > 5 {
            refuse!("The mode is a number from 0 to 5.");
        }
        options.has_source |= matches!(mode, 1 | 3 | 4 | 5);
        options.is_in_source_order = matches!(mode, 1 | 3);
        options.has_opcodes |= matches!(mode, 2 | 3 | 5);
        words.finish().map(|()| options)
    }

    fn ranges(&self, engine: &Engine, context: &FrameContext) -> Result<Vec<Range<u64>>> {
        let process = engine.focused_process();
        let inside = match (&self.start, &self.end, &self.around, &self.file, self.line) {
            (Some(start), Some(end), None, None, None) => {
                let range = address(context, start)?.offset..address(context, end)?.offset;
                return Ok(vec![range]);
            }
            (None, None, Some(around), None, None) => address(context, around)?.offset,
            (None, None, None, Some(file), Some(line)) => {
                let file = file.clone();
                let sites = engine.sites_of(process, &Spec::Line { file, line });
                let mut loaded = sites.iter().filter(|it| it.kind != SiteKind::Embedded);
                let frame = context.frame();
                // A line may have code in several functions, of which the frame's is meant.
                let own = frame.filter(|it| it.line.as_ref().is_some_and(|it| it.number == line));
                let own = own.filter(|it| sites.iter().any(|site| site.line == it.line));
                let found = own
                    .map(|it| it.pc())
                    .or_else(|| Some(loaded.next()?.address));
                found.ok_or_else(|| refusal!("No code is loaded for line {line}."))?
            }
            _ => refuse!("Give -s and -e, or -a, or -f and -l."),
        };
        let function = engine.code(process).locate(inside).function;
        let function = function.ok_or_else(|| refusal!("No function contains that address."))?;
        Ok(function.ranges)
    }
}

fn decode(code: Code, ranges: Vec<Range<u64>>, count: usize) -> Result<Vec<Instruction>> {
    let mut instructions = Vec::new();
    for range in ranges {
        for instruction in code.instructions_in(range).take(count - instructions.len()) {
            target::cancellation::check()?;
            if instructions.len() == MAX_INSTRUCTIONS {
                refuse!("That is over the limit of {MAX_INSTRUCTIONS} instructions.");
            }
            match instruction {
                Ok(instruction) => instructions.push(instruction),
                // Clients ask for a fixed length, which may pass the end of a device's code.
                Err(_) if !instructions.is_empty() => {}
                Err(error) => return Err(error),
            }
        }
    }
    Ok(instructions)
}

/// `48 89 e5`.
fn opcodes(instruction: &Instruction) -> String {
    let digits = hex::encode(&instruction.bytes);
    let mut spaced = String::with_capacity(3 * instruction.bytes.len());
    for start in (0..digits.len()).step_by(2) {
        spaced.extend([&digits[start..start + 2], " "]);
    }
    spaced.pop();
    spaced
}

/// The symbols of a listing, each demangled once.
struct SymbolNames<'a> {
    code: Code<'a>,
    by_start: HashMap<u64, String>,
}

impl SymbolNames<'_> {
    /// The symbol that covers `address`, and how far into it that is.
    fn at(&mut self, address: u64) -> Option<(&str, u64)> {
        let symbol = self.code.mangled_symbol_at(address)?;
        let demangle = || debuginfo::demangle(&symbol.name);
        let name = self.by_start.entry(symbol.address).or_insert_with(demangle);
        Some((name, address - symbol.address))
    }
}

pub fn disassemble(server: &mut Server, request: &Request) -> Result<Fields> {
    let mut options = DisassemblyOptions::read(request.words()?)?;
    options.file = options.file.map(|name| server.file_at_build(&name));
    let frame = server.optional_frame(request)?;
    let engine = &server.session.engine;
    let context = context_of(engine, frame.as_ref());
    let code = server.session.code();
    let ranges = options.ranges(engine, &context)?;
    let instructions = decode(code, ranges, options.count.unwrap_or(usize::MAX))?;
    let by_start = HashMap::new();
    let mut names = SymbolNames { code, by_start };
    let mut describe_instruction = |instruction: &Instruction| {
        let target = describe::in_symbol(instruction.target.and_then(|it| names.at(it)));
        let (function, offset) = names.at(instruction.address).unzip();
        fields! {
            "address" => Item::address(instruction.address),
            "func-name" => function,
            "offset" => offset,
            "opcodes" => options.has_opcodes.then(|| opcodes(instruction)),
            "inst" => [&*instruction.text, &target].concat(),
        }
    };
    let mut row: Option<LineRow> = None;
    let mut previous = None;
    let line_of = |&Instruction { address, .. }: &Instruction| {
        let look_up = || {
            code.image_at(address)?
                .line_at(address, engine.settings.view)
        };
        row = row
            .take()
            .filter(|it| it.range.contains(&address))
            .or_else(look_up);
        // clang gives some instructions no line. As in GDB, they count with the one before.
        let own = row.as_ref().map(|it| &it.line).filter(|it| it.number != 0);
        if own.is_some() || !matches!(code.symbol_at(address), Some((_, 1..))) {
            previous = own.cloned();
        }
        previous.clone()
    };
    let lines = Vec::from_iter(
        instructions
            .iter()
            .filter(|_| options.has_source)
            .map(line_of),
    );
    if lines.iter().all(Option::is_none) {
        let described = instructions.iter().map(describe_instruction);
        return Ok(fields! { "asm_insns" => Item::list(described) });
    }
    let mut placed = Vec::from_iter(lines.iter().zip(&instructions));
    if options.is_in_source_order {
        let first_file = lines.iter().flatten().next().map(|it| &it.file.path);
        placed.sort_by_key(|&(line, _)| {
            line.as_ref()
                .map(|it| (Some(&it.file.path) != first_file, &it.file.path, it.number))
        });
    }
    let by_line = placed.chunk_by(|left, right| left.0 == right.0).map(|run| {
        let place = run[0]
            .0
            .as_ref()
            .map(|it| server.sources.describe_line(engine, it));
        let described = run.iter().map(|(_, it)| describe_instruction(it));
        place
            .unwrap_or_default()
            .with("line_asm_insn", Item::list(described))
    });
    Ok(fields! { "asm_insns" => Item::named_list("src_and_asm_line", by_line) })
}
