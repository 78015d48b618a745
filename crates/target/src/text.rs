//! Text that comes from the program.

use std::borrow::Cow;

/// Spells out control codes, so that text from the program cannot drive the terminal.
pub fn without_controls(text: &str) -> Cow<'_, str> {
    let is_control = |c: char| c.is_control() && !matches!(c, '\n' | '\t');
    if !text.contains(is_control) {
        return text.into();
    }
    text.chars()
        .map(|c| {
            if is_control(c) {
                format!("\\{:03o}", c as u32)
            } else {
                c.into()
            }
        })
        .collect::<String>()
        .into()
}
