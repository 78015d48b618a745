//! Taking a qualified C++ name apart.

use super::spelling::{is_word, tokens};

/// One of the parts of a name between `::`.
#[derive(Debug, Clone, Copy)]
pub struct Component<'a> {
    pub identifier: &'a str,
    /// The template arguments with their angle brackets, or empty.
    pub arguments: &'a str,
    /// The parameters with their parentheses and any qualifiers after them, or empty.
    pub parameters: &'a str,
}

/// The length of the bracketed text that `text` starts with.
pub fn bracketed(text: &str) -> usize {
    let mut depth = 0usize;
    let end = text.bytes().position(|byte| {
        match byte {
            b'<' | b'(' | b'[' | b'{' => depth += 1,
            b'>' | b')' | b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0
    });
    end.map_or(text.len(), |end| end + 1)
}

fn identifier_length(text: &str) -> usize {
    if text.starts_with(['(', '{', '<']) {
        return bracketed(text);
    }
    if let Some(rest) = text
        .strip_prefix("operator")
        .filter(|rest| !rest.starts_with(is_word))
    {
        let symbol = rest.trim_start();
        let known = ["()", "[]", "<=>", "<<=", "<<", "<=", "<"]
            .into_iter()
            .find(|known| symbol.starts_with(known));
        let stops: &[char] = if symbol.starts_with(is_word) {
            &['(']
        } else {
            &['(', '<']
        };
        return text.len() - symbol.len()
            + known.map_or_else(|| symbol.find(stops).unwrap_or(symbol.len()), str::len);
    }
    text.find([':', '<', '(', '[']).unwrap_or(text.len())
}

pub fn components(name: &str) -> Vec<Component<'_>> {
    let mut found = Vec::new();
    let mut rest = name.trim();
    loop {
        let identifier;
        (identifier, rest) = rest.split_at(identifier_length(rest));
        while rest.starts_with("[abi:") {
            rest = &rest[bracketed(rest)..];
        }
        rest = rest.trim_start();
        let arguments;
        (arguments, rest) = rest.split_at(if rest.starts_with('<') {
            bracketed(rest)
        } else {
            0
        });
        rest = rest.trim_start();
        let list = if rest.starts_with('(') {
            bracketed(rest)
        } else {
            0
        };
        let end = rest[list..].find("::").map(|end| list + end);
        found.push(Component {
            identifier: identifier.trim(),
            arguments,
            parameters: &rest[..end.unwrap_or(rest.len())],
        });
        match end {
            Some(end) => rest = rest[end + 2..].trim_start(),
            None => return found,
        }
    }
}

/// The last identifier of a name: `scale` for `ns::scale<float>`. For every operator it is
/// `operator`.
pub fn bare(name: &str) -> &str {
    if name
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    {
        return name;
    }
    let identifier = components(name).last().map_or(name, |last| last.identifier);
    if tokens(identifier).next() == Some("operator") {
        "operator"
    } else {
        identifier
    }
}

/// A qualified name without its last part. `None` if it has only one.
pub fn scope_of(name: &str) -> Option<&str> {
    let last = components(name).pop()?.identifier;
    let start = last.as_ptr().addr().checked_sub(name.as_ptr().addr())?;
    name.get(..start)?.strip_suffix("::")
}

/// A template with its arguments.
#[derive(Debug, PartialEq, Eq)]
pub struct Instance<'a> {
    /// The template's name, without its scopes.
    pub template: &'a str,
    /// Each argument as the name spells it.
    pub arguments: Vec<&'a str>,
}

/// The parts of a qualified name that have template arguments, outermost first.
pub fn instances(name: &str) -> Vec<Instance<'_>> {
    let instances = components(name).into_iter().filter_map(|part| {
        let arguments = split_list(part.arguments.strip_prefix('<')?.strip_suffix('>')?).collect();
        // The function around a lambda may come with its result.
        Some(Instance {
            template: part.identifier.rsplit([' ', '*', '&']).next()?,
            arguments,
        })
    });
    instances.collect()
}

/// The parts between the commas that are in no brackets.
pub fn split_list(list: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let is_separator = move |c| {
        depth += i32::from("<([{".contains(c)) - i32::from(">)]}".contains(c));
        c == ',' && depth == 0
    };
    list.split(is_separator).map(str::trim)
}
