//! Instructions, registers, symbols and libraries.

use crate::arguments::required;
use crate::data::split_format;
use crate::table::{Command, Complete, command};
use crate::{Session, describe};
use arch::RegisterContents;
use debuginfo::TypeKind;
use engine::{Instruction, RegisterGroup, Result, SiteKind, Spec, refusal, refuse};
use expr::{Names as _, PrintOptions, Style};
use std::ops::Range;

const HOST_GROUPS: [(&str, RegisterGroup); 5] = [
    ("general", RegisterGroup::General),
    ("float", RegisterGroup::Float),
    ("vector", RegisterGroup::Vector),
    ("sse", RegisterGroup::Sse),
    ("system", RegisterGroup::System),
];

pub fn commands() -> Vec<Command> {
    vec![
        command(
            "disassemble  [/s] [FUNCTION | ADDRESS | START,END | START,+LENGTH]",
            disassemble,
        )
        .completes(Complete::Location),
        command("info registers  [GROUP | NAME...]", info_registers).aliases(&["r"]),
        command(
            "info all-registers  [NAME...]",
            |session, text| match text {
                "" => print_registers(session, engine::FrameContext::all_register_names),
                _ => info_registers(session, text),
            },
        ),
        command("maintenance print register-groups", print_register_groups),
        command("info symbol  ADDRESS", info_symbol).completes(Complete::Expression),
        command("info sharedlibrary  [REGEX]", info_libraries),
    ]
}

impl Session {
    pub(crate) fn pc_marker(&self, address: u64) -> &'static str {
        if self
            .engine
            .selected_frame()
            .is_ok_and(|frame| frame.pc() == address)
        {
            "=> "
        } else {
            "   "
        }
    }

    /// An instruction, with the symbol of the address that it goes to.
    pub fn instruction_text(&self, instruction: &Instruction) -> String {
        instruction.text.clone()
            + &instruction.target.map_or(String::new(), |target| {
                describe::symbol(&self.engine, target)
            })
    }

    fn address(&self, text: &str) -> Result<u64> {
        let context = self.engine.context();
        Ok(context.evaluate(text)?.to_address(&context)?.offset)
    }
}

/// The address of a function by any name that `break` takes, or of an expression.
fn code_address(session: &Session, text: &str) -> Result<u64> {
    let named = session.engine.sites_of(
        session.engine.focused_process(),
        &Spec::Function {
            file: None,
            name: text.trim_matches('\'').into(),
        },
    );
    match named.first() {
        Some(site) if site.kind == SiteKind::Embedded => {
            refuse!("The device code of {text} is not loaded yet. \"list\" shows its source.")
        }
        Some(site) => Ok(site.address),
        None => session.address(text),
    }
}

fn disassemble(session: &mut Session, text: &str) -> Result<()> {
    let (flags, text) = split_format(text);
    let ranges = if let [start, end] = expr::split_list(text)[..] {
        let start = code_address(session, start.trim())?;
        let end = match end.trim().strip_prefix('+') {
            Some(length) => start.saturating_add(session.count(length)?),
            None => session.address(end)?,
        };
        say!(
            session,
            "Dump of assembler code from {start:#x} to {end:#x}:"
        );
        vec![(start..end, None)]
    } else {
        let selected = || {
            session
                .engine
                .selected_frame()
                .map(|frame| frame.pc())
                .map_err(|_| refusal!("No frame selected."))
        };
        let address = if text.is_empty() {
            selected()
        } else {
            code_address(session, text)
        }?;
        let function = session
            .code()
            .locate(address)
            .function
            .ok_or_else(|| refusal!("No function contains specified address."))?;
        say!(
            session,
            "Dump of assembler code for function {}:",
            function.name
        );
        function
            .ranges
            .into_iter()
            .map(|range| (range, Some(function.entry)))
            .collect()
    };
    for (range, entry) in ranges {
        print_instructions(session, range, entry, flags.contains(['s', 'm']))?;
    }
    say!(session, "End of assembler dump.");
    Ok(())
}

fn print_instructions(
    session: &Session,
    range: Range<u64>,
    entry: Option<u64>,
    shows_source: bool,
) -> Result<()> {
    let mut address = range.start;
    let mut shown_line = None;
    while address < range.end {
        session.check_interrupt()?;
        if shows_source
            && let Some(row) = session.code().locate(address).row
            && shown_line.replace(row.line.clone()).as_ref() != Some(&row.line)
        {
            say!(
                session,
                "{}",
                describe::source_line(&session.engine, &row.line)
                    .unwrap_or_else(|_| describe::line(&row.line))
            );
        }
        let instruction = session.code().instruction_at(address)?;
        let offset = entry.map_or_else(
            || describe::symbol(&session.engine, address),
            |entry| format!(" <{:+}>", address.wrapping_sub(entry) as i64),
        );
        say!(
            session,
            "{}{address:#018x}{offset}:\t{}",
            session.pc_marker(address),
            session.instruction_text(&instruction)
        );
        address = address.saturating_add(instruction.length);
    }
    Ok(())
}

fn info_registers(session: &mut Session, text: &str) -> Result<()> {
    let with_sigil = |name: &str| {
        if name.starts_with(['$', '%']) {
            name.into()
        } else {
            format!("${name}")
        }
    };
    print_registers(session, |context| match text {
        "" => context.register_names(),
        _ if let Some(&(_, group)) = HOST_GROUPS.iter().find(|it| it.0 == text) => {
            context.registers_in(group)
        }
        "all" => context.all_register_names(),
        _ => text.split_whitespace().map(with_sigil).collect(),
    })
}

fn print_registers<'a>(
    session: &'a Session,
    names: impl FnOnce(&engine::FrameContext<'a>) -> Vec<String>,
) -> Result<()> {
    let frame = session
        .engine
        .selected_frame()
        .map_err(|_| refusal!("The program has no registers now."))?;
    let context = session.engine.evaluator().context_of(&frame);
    for name in names(&context) {
        say!(session, "{}", register_line(&context, &name)?);
    }
    Ok(())
}

/// Scripts split each row at its spaces, and expect GDB's seven columns.
fn print_register_groups(session: &mut Session, _: &str) -> Result<()> {
    let context = session.engine.context();
    let all = context.all_register_names();
    let mut groups = vec![("general", context.register_names())];
    // Only the host's registers are in several groups.
    if groups[0].1 != all {
        groups.extend(
            HOST_GROUPS[1..]
                .iter()
                .map(|&(name, it)| (name, context.registers_in(it))),
        );
    }
    groups.push(("all", all));
    say!(
        session,
        " Name         Nr  Rel Offset  Size  Type        Groups"
    );
    let mut offset = 0;
    for (number, name) in context
        .registers_in(RegisterGroup::Numbered)
        .iter()
        .enumerate()
    {
        let own = groups.iter().filter(|(_, members)| members.contains(name));
        let own = Vec::from_iter(own.map(|&(group, _)| group)).join(",");
        let name = name.trim_start_matches('$');
        let Some(register) = context.register(name.trim_start_matches('%')) else {
            continue;
        };
        let size = register.ty.size().unwrap_or(0);
        let ty = expr::type_name(&register.ty).replace(' ', "");
        say!(
            session,
            " {name:<10} {number:4} {number:4} {offset:6} {size:5}  {ty:<11} {own}"
        );
        offset += size;
    }
    Ok(())
}

/// A register as `info registers` shows it. `name` is as an expression has it.
pub fn register_line(context: &engine::FrameContext, name: &str) -> Result<String> {
    let label = name.trim_start_matches('$');
    let value = context
        .evaluate(name)
        .ok()
        .filter(|value| !matches!(value.ty().plain(), TypeKind::Void));
    let value = value.ok_or_else(|| refusal!("Invalid register `{label}'"))?;
    let contents = arch::NamedRegister::find(label).map(|it| it.contents);
    let options = PrintOptions {
        style: Style::Nested,
        format: matches!(contents, Some(RegisterContents::Vector(_))).then_some('x'),
        ..PrintOptions::default()
    };
    let natural = expr::format_value(&value, context, &options)?;
    let bytes = value.bytes(context)?;
    Ok(match bytes.to_u64() {
        Ok(_) if contents == Some(RegisterContents::LongDouble) => {
            let raw = bytes.data.iter().take(10).rev();
            let raw = String::from_iter(raw.map(|byte| format!("{byte:02x}")));
            format!("{label:<14} {natural:<19} (raw 0x{raw})")
        }
        Ok(word) if bytes.data.len() <= 8 => format!("{label:<14} {word:<#19x} {natural}"),
        _ => format!("{label:<14} {natural}"),
    })
}

fn info_symbol(session: &mut Session, text: &str) -> Result<()> {
    match session
        .code()
        .symbol_at(session.address(required(text, "address")?)?)
    {
        Some((name, 0)) => say!(session, "{name}"),
        Some((name, offset)) => say!(session, "{name} + {offset}"),
        None => say!(session, "No symbol matches {text}."),
    }
    Ok(())
}

fn info_libraries(session: &mut Session, pattern: &str) -> Result<()> {
    let libraries = session.libraries_matching(pattern)?;
    if libraries.is_empty() {
        say!(session, "No shared libraries loaded at this time.");
        return Ok(());
    }
    say!(
        session,
        "From                To                  Syms Read   Shared Object Library"
    );
    for library in &libraries {
        let text = library.text.clone().unwrap_or_default();
        say!(
            session,
            "{:#018x}  {:#018x}  {:<11} {}",
            text.start,
            text.end,
            if library.has_lines { "Yes" } else { "Yes (*)" },
            library.name
        );
    }
    if libraries.iter().any(|library| !library.has_lines) {
        say!(
            session,
            "(*): Shared library is missing debugging information."
        );
    }
    Ok(())
}
