//! The little of Python's syntax that C spells otherwise.

use super::equality::NONE_ITSELF;
use super::lookup::LENGTH;

/// Rewrites `'text'` as `"text"`, `len(a)` as an attribute of `a`, `True`, `False`, `is None`,
/// integers as ones of 64 bits, and `/`, which never rounds to an integer in Python.
pub fn as_c_expression(text: &str) -> String {
    let mut out = String::new();
    // For each open parenthesis, whether it is that of `len`.
    let mut open = Vec::new();
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let is_word = |it: char| it.is_alphanumeric() || matches!(it, '_' | '$');
        let length = match first.is_ascii_digit() {
            true => number_length(rest),
            false => rest.find(|it| !is_word(it)).unwrap_or(rest.len()),
        };
        let token;
        (token, rest) = rest.split_at(length.max(first.len_utf8()));
        let is_attribute = out.ends_with('.');
        match token {
            "'" | "\"" => rest = copy_string(rest, first, &mut out),
            "True" | "False" if !is_attribute => out += &token.to_lowercase(),
            "is" if let Some((operator, after)) = test_for_none(rest) => {
                rest = after;
                out += &format!("{operator} {NONE_ITSELF}");
            }
            "len" if !is_attribute && let Some(inside) = rest.strip_prefix('(') => {
                rest = inside;
                open.push(true);
                out.push('(');
            }
            _ if !is_attribute && is_integer(token) => out += &format!("{token}L"),
            "/" => out += "* 1.0 /",
            "(" => {
                open.push(false);
                out.push('(');
            }
            ")" if open.pop() == Some(true) => out += &format!(").{LENGTH}"),
            _ => out += token,
        }
    }
    out
}

/// The C operator for an `is` that `None` or `not None` follows, and the text after those.
fn test_for_none(text: &str) -> Option<(&'static str, &str)> {
    let negated = text.trim_start().strip_prefix("not ");
    let after = negated.unwrap_or(text).trim_start().strip_prefix("None")?;
    Some((if negated.is_some() { "!=" } else { "==" }, after))
}

/// The bytes of the number that starts `text`, with any fraction and exponent.
fn number_length(text: &str) -> usize {
    let is_past = |&(at, it): &(usize, char)| match it {
        '+' | '-' => text.starts_with("0x") || !text[..at].ends_with(['e', 'E']),
        _ => !it.is_ascii_alphanumeric() && it != '.',
    };
    text.char_indices()
        .find(is_past)
        .map_or(text.len(), |(at, _)| at)
}

fn is_integer(token: &str) -> bool {
    match token.strip_prefix("0x") {
        Some(digits) => digits.chars().all(|it| it.is_ascii_hexdigit()),
        None => token.chars().all(|it| it.is_ascii_digit()),
    }
}

/// `text` starts after the opening `quote`. Returns what follows the closing one.
fn copy_string<'a>(text: &'a str, quote: char, out: &mut String) -> &'a str {
    out.push('"');
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match character {
            _ if character == quote => {
                out.push('"');
                break;
            }
            '"' => *out += "\\\"",
            '\\' => out.extend(['\\'].into_iter().chain(characters.next())),
            _ => out.push(character),
        }
    }
    characters.as_str()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_and_len_become_c() {
        assert_eq!(
            as_c_expression(r#"d['a,"]'][1, f(2, 3), 4]"#),
            r#"d["a,\"]"][1L, f(2L, 3L), 4L]"#
        );
        assert_eq!(
            as_c_expression("len(a[len(b) - 1]) + x.len"),
            "(a[(b).__len__ - 1L]).__len__ + x.len"
        );
    }

    #[test]
    fn only_integers_are_widened() {
        assert_eq!(
            as_c_expression("1<<40 + 0x1e-2 + 1.5e-3 + .5 + x1 + $2"),
            "1L<<40L + 0x1eL-2L + 1.5e-3 + .5 + x1 + $2"
        );
    }
}
