//! The macros that a source file defines, for code whose debug information has none.

use super::conditionals::{Presence, branches, directive};
use debuginfo::{Line, Macro, SourceFile};
use std::collections::HashMap;
use std::sync::Arc;

/// What one line does to the macros.
pub enum MacroChange {
    /// A `#define` that was certainly compiled.
    Define(Macro),
    /// An `#undef`, a `#pragma pop_macro`, or a `#define` that the preprocessor may have left out.
    Forget(String),
    /// `#include "name"`, and whether it was certainly compiled.
    Include { name: String, is_certain: bool },
    /// An include guard or `#pragma once`, after which the file is not read again.
    Once,
}

/// The macros whose definitions are certain, by name.
pub type SourceMacros = HashMap<String, Macro>;

/// The changes that `lines` make, given that the last was compiled. A whole header is taken to be
/// included for the first time, so its guard does not count as a condition.
pub fn macro_changes(lines: &[String], file: &Arc<SourceFile>) -> Vec<MacroChange> {
    let lines = without_comments(lines);
    let mut presence = branches(&lines);
    let mut changes = Vec::new();
    if let Some(guard_end) = guard_end(&lines) {
        presence = branches(&lines[..guard_end]);
        changes.push(MacroChange::Once);
    }
    let mut numbered = lines.iter().zip(presence).zip(1..);
    while let Some(((line, presence), number)) = numbered.next() {
        let mut whole = line.clone();
        while let Some(start) = whole.trim_end().strip_suffix('\\')
            && let Some(((next, _), _)) = numbered.next()
        {
            whole = format!("{start}{next}");
        }
        let Some(text) = directive(&whole).filter(|_| presence != Presence::Excluded) else {
            continue;
        };
        let keyword = Macro::name_in(text);
        let operand = text[keyword.len()..].trim_start();
        let quoted = operand.split('"').nth(1);
        let is_certain = presence == Presence::Certain;
        let file = file.clone();
        changes.extend(match keyword {
            "define" if is_certain => {
                Macro::parse(operand, Some(Line { file, number })).map(MacroChange::Define)
            }
            "define" | "undef" => Some(MacroChange::Forget(Macro::name_in(operand).into())),
            "include" => quoted.map(|name| MacroChange::Include {
                name: name.into(),
                is_certain,
            }),
            "pragma" => match Macro::name_in(operand) {
                "once" => Some(MacroChange::Once),
                "pop_macro" => quoted.map(|name| MacroChange::Forget(name.into())),
                _ => None,
            },
            _ => None,
        });
    }
    changes
}

/// The index of the `#endif` of an include guard that spans the whole file.
fn guard_end(lines: &[String]) -> Option<usize> {
    let mut filled = lines
        .iter()
        .enumerate()
        .filter(|(_, it)| !it.trim().is_empty());
    let mut next_directive = || directive(filled.next()?.1).map(str::trim_end);
    let tested = next_directive()?.strip_prefix("ifndef")?.trim_start();
    let defined = next_directive()?.strip_prefix("define")?.trim_start();
    let (end, last) = filled.next_back()?;
    let is_closed = directive(last)?.starts_with("endif");
    // A default, such as `#define TILE 16`, gives way to the compiler's -D.
    (is_closed && tested == defined).then_some(end)
}

/// The lines with a blank in place of each comment.
fn without_comments(lines: &[String]) -> Vec<String> {
    let mut is_in_comment = false;
    let strip = |line: &String| {
        let mut code = String::new();
        let mut rest = &**line;
        while let Some(first) = rest.chars().next() {
            let length = if is_in_comment {
                let end = rest.find("*/");
                is_in_comment = end.is_none();
                end.map_or(rest.len(), |end| end + 2)
            } else if rest.starts_with("//") {
                rest.len()
            } else if rest.starts_with("/*") {
                is_in_comment = true;
                code.push(' ');
                2
            } else {
                let length = match first {
                    '"' | '\'' => super::tokens::literal_length(rest, first),
                    '/' => 1,
                    _ => rest.find(['/', '"', '\'']).unwrap_or(rest.len()),
                };
                code += &rest[..length];
                length
            };
            rest = &rest[length..];
        }
        code
    };
    lines.iter().map(strip).collect()
}
