//! Questions about C++ source text, for where the debug information is silent.

/// A word or a punctuation mark, with the index of its line. Comments, strings and directives are left out.
fn tokens(lines: &[String]) -> Vec<(&str, usize)> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut found = Vec::new();
    let mut in_comment = false;
    for (index, line) in lines.iter().enumerate() {
        let mut rest = line.trim_start();
        if rest.starts_with('#') && !in_comment {
            continue;
        }
        while let Some(first) = rest.chars().next() {
            let length = if in_comment {
                let end = rest.find("*/");
                in_comment = end.is_none();
                end.map_or(rest.len(), |end| end + 2)
            } else if rest.starts_with("//") {
                rest.len()
            } else if rest.starts_with("/*") {
                in_comment = true;
                2
            } else if first == '"' || first == '\'' {
                literal_length(rest, first)
            } else {
                let length =
                    if is_word(first) { rest.find(|c| !is_word(c)).unwrap_or(rest.len()) } else { first.len_utf8() };
                found.push((&rest[..length], index));
                length
            };
            rest = rest[length..].trim_start();
        }
    }
    found
}

fn literal_length(text: &str, quote: char) -> usize {
    let mut is_escaped = false;
    for (at, c) in text.char_indices().skip(1) {
        if c == quote && !is_escaped {
            return at + 1;
        }
        is_escaped = c == '\\' && !is_escaped;
    }
    text.len()
}

/// Whether a statement or a body ends in these lines, so that they are more than a heading or a comment.
pub fn has_statements(lines: &[String]) -> bool {
    tokens(lines).iter().any(|(token, _)| matches!(*token, ";" | "}"))
}

/// The index of the line that declares a local `name` which is still in scope at the end of `lines`.
pub fn declaration_of(name: &str, lines: &[String]) -> Option<usize> {
    let tokens = tokens(lines);
    let mut scopes = vec![None];
    let mut statement_start = 0;
    for (at, &(token, line)) in tokens.iter().enumerate() {
        match token {
            "{" => scopes.push(None),
            // A stop on a closing brace is still inside its scope.
            "}" if scopes.len() > 1 && line + 1 < lines.len() => drop(scopes.pop()),
            _ if token == name => {
                let before: Vec<_> = tokens[statement_start..at].iter().map(|(token, _)| *token).collect();
                let after = tokens.get(at + 1).map_or("", |(token, _)| *token);
                if matches!(after, ";" | "," | "=" | "[" | "(" | "{" | ":") && leads_to_declarator(&before) {
                    *scopes.last_mut()? = Some(line);
                }
            }
            _ => {}
        }
        let opens_header = token == "(" && at > 0 && matches!(tokens[at - 1].0, "for" | "if" | "while");
        if matches!(token, ";" | "{" | "}") || opens_header {
            statement_start = at + 1;
        }
    }
    scopes.into_iter().rev().flatten().next()
}

/// The names of the parameters in the last heading of a kernel `name` in these lines. `None` for one that has no name.
pub fn parameter_names<'a>(name: &str, lines: &'a [String]) -> Option<Vec<Option<&'a str>>> {
    let tokens: Vec<_> = tokens(lines).into_iter().map(|(token, _)| token).collect();
    let heading = &tokens[tokens.iter().rposition(|&token| token == "__global__")?..];
    let list = &heading[heading.windows(2).position(|pair| pair == [name, "("])? + 2..];
    let (mut names, mut words, mut depth, mut in_default) = (Vec::new(), Vec::new(), 0, false);
    for &token in list {
        match token {
            "," | ")" if depth == 0 => {
                names.push(words.pop().filter(|_| !words.is_empty()));
                (words, in_default) = (Vec::new(), false);
                if token == ")" {
                    return Some(names);
                }
            }
            "(" | "<" | "[" | "{" => depth += 1,
            ")" | ">" | "]" | "}" => depth -= 1,
            "=" => in_default = true,
            "const" | "volatile" | "__restrict__" => {}
            // What came before names a namespace or a class.
            ":" if depth == 0 && !in_default => words.clear(),
            _ if depth == 0 && !in_default && token.starts_with(|c: char| c.is_alphabetic() || c == '_') => {
                words.push(token)
            }
            _ => {}
        }
    }
    None
}

/// Whether a name that follows the start of a statement is being declared by it.
fn leads_to_declarator(start: &[&str]) -> bool {
    let is_word = |token: &str| token.starts_with(|c: char| c.is_alphabetic() || c == '_');
    let is_type = |tokens: &[&str]| {
        let mut angles = 0;
        let fits = tokens.iter().all(|&token| {
            angles += i32::from(token == "<") - i32::from(token == ">");
            angles > 0 || is_word(token) || matches!(token, ":" | "*" | "&" | ">")
        });
        let is_keyword = |word| matches!(word, "return" | "else" | "goto" | "case" | "delete" | "throw" | "do");
        fits && angles == 0
            && tokens.first().is_some_and(|&first| is_word(first) && !is_keyword(first))
            && tokens.last() != Some(&":")
    };
    if is_type(start) {
        return true;
    }
    // A later declarator: `float a = f(1, 2), *name`.
    let depth: i32 =
        start.iter().map(|&token| i32::from(matches!(token, "(" | "[")) - i32::from(matches!(token, ")" | "]"))).sum();
    let follows_comma = start.iter().rfind(|&&token| !matches!(token, "*" | "&")) == Some(&",");
    let has_first_declarator =
        (1..start.len() - usize::from(!start.is_empty())).any(|at| is_word(start[at]) && is_type(&start[..at]));
    depth == 0 && follows_comma && has_first_declarator
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(text: &str) -> Vec<String> {
        text.lines().map(String::from).collect()
    }

    #[test]
    fn finds_declarations_in_scope() {
        for text in [
            "float t0;",
            "float a, t0;",
            "const unsigned *a = f(1, 2), *t0;",
            "std::array<int, 3> t0;",
            "int t0[4];",
            "for (int t0 = 0; ;) {",
        ] {
            assert_eq!(declaration_of("t0", &lines(&format!("void f() {{\n{text}\ng();"))), Some(1), "{text}");
        }
    }

    #[test]
    fn ignores_uses_comments_and_closed_scopes() {
        for text in [
            "t0 = 1;",
            "return t0;",
            "x = a * t0;",
            "g(a, t0, b);",
            "int a = g(b, t0, c);",
            "// float t0;",
            "/* float t0; */",
            "puts(\"float t0;\");",
            "{ float t0; }",
            "ns::t0 = 1;",
        ] {
            assert_eq!(declaration_of("t0", &lines(&format!("void f() {{\n{text}\ng();"))), None, "{text}");
        }
    }

    #[test]
    fn reads_the_names_in_a_kernels_heading() {
        let source = lines(
            "__global__ void __launch_bounds__(64) k(const float *__restrict__ in,\n ns::A<int, 2>, int n = f(1, 2), int a[3]) {",
        );
        assert_eq!(parameter_names("k", &source), Some(vec![Some("in"), None, Some("n"), Some("a")]));
        assert_eq!(parameter_names("other", &source), None);
    }

    #[test]
    fn a_heading_has_no_statements() {
        assert!(!has_statements(&lines("// scales; quickly\n\ntemplate <class T>")));
        assert!(has_statements(&lines("  return x;")));
    }
}
