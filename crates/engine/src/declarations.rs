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

/// A longer run of tokens is a table or an expression, and declares nothing.
const MAX_STATEMENT_TOKENS: usize = 256;

/// A local variable, a parameter or a member that the source declares.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Local {
    pub name: String,
    /// Counted from 1.
    pub line: u32,
}

/// What is in scope at one line of a source file.
#[derive(Debug, Default)]
pub struct InScope {
    /// Outermost first.
    pub locals: Vec<Local>,
    /// The namespaces that are open.
    pub namespaces: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Bracket {
    Namespace,
    Block,
    /// The first clause in the parentheses of a `for`, an `if` or their kin.
    Header,
    LaterClause,
    /// Parameters if a body follows, and otherwise arguments or an operand.
    Parentheses,
}

/// What has been read since an opening bracket.
struct Scope<'a> {
    bracket: Bracket,
    locals: Vec<Local>,
    /// The statement so far, without what is inside its brackets.
    statement: Vec<&'a str>,
    /// What the parentheses of that statement declare for its body.
    heading: Vec<Local>,
}

fn is_word(token: &str) -> bool {
    token.starts_with(|c: char| c.is_alphabetic() || c == '_')
}

fn is_control(token: &&str) -> bool {
    matches!(*token, "for" | "if" | "while" | "switch")
}

impl Scope<'_> {
    fn new(bracket: Bracket, locals: Vec<Local>) -> Self {
        Self { bracket, locals, statement: Vec::new(), heading: Vec::new() }
    }

    /// Whether the statement so far declares a word that comes next, and has these two tokens after it.
    fn declares_next(&self, after: [&str; 2]) -> bool {
        let endings: &[&str] = match self.bracket {
            Bracket::Block => &[";", ",", "=", "[", "(", "{", ":"],
            Bracket::Header => &[";", ",", "=", "{", ":"],
            Bracket::Parentheses => &[",", ")", "=", "["],
            Bracket::Namespace | Bracket::LaterClause => return false,
        };
        let start = &self.statement[..];
        let is_binding = start.contains(&"auto") && !start.contains(&"=") && start.contains(&"[");
        let is_declarator = || {
            endings.contains(&after[0])
                && !matches!(after, ["=", "="] | [":", ":"])
                && start.first() != Some(&"extern")
                && leads_to_declarator(start)
        };
        start.len() < MAX_STATEMENT_TOKENS && (is_binding && matches!(after[0], "," | "]") || is_declarator())
    }

    fn is_inside_angles(&self) -> bool {
        let count = |angle| self.statement.iter().filter(|&&token| token == angle).count();
        self.statement.len() < MAX_STATEMENT_TOKENS && count("<") > count(">")
    }
}

/// What is in scope on the last of `lines`, which start at the top of a file.
pub fn in_scope(lines: &[String]) -> InScope {
    let tokens = tokens(lines);
    let token_at = |at: usize| tokens.get(at).map_or("", |(token, _)| *token);
    let mut outer: Vec<Scope> = Vec::new();
    let mut scope = Scope::new(Bracket::Namespace, Vec::new());
    for (at, &(token, line)) in tokens.iter().enumerate() {
        // A stop on a line is still inside the scopes that end on it.
        let is_last_line = line + 1 == lines.len();
        match token {
            "(" => {
                let is_header = scope.statement.iter().rev().find(|&&it| it != "constexpr").is_some_and(is_control);
                let inner = Scope::new(if is_header { Bracket::Header } else { Bracket::Parentheses }, Vec::new());
                outer.push(std::mem::replace(&mut scope, inner));
            }
            "{" => {
                let is_namespace = scope.statement.contains(&"namespace") || scope.statement == ["extern"];
                let bracket = if is_namespace { Bracket::Namespace } else { Bracket::Block };
                let inner = Scope::new(bracket, std::mem::take(&mut scope.heading));
                outer.push(std::mem::replace(&mut scope, inner));
            }
            "}" if is_last_line => scope.statement.clear(),
            ")" | "}" => {
                let Some(parent) = outer.pop() else { continue };
                let inner = std::mem::replace(&mut scope, parent);
                if token == ")" {
                    scope.heading.extend(inner.locals);
                }
                if token == ")" || token_at(at + 1) == "," {
                    scope.statement.extend(["(", ")"]);
                } else {
                    scope.statement.clear();
                }
            }
            ";" => {
                if !(is_last_line && scope.statement.iter().any(is_control)) {
                    scope.heading.clear();
                }
                if scope.bracket == Bracket::Header {
                    scope.bracket = Bracket::LaterClause;
                }
                scope.statement.clear();
            }
            "," if scope.bracket == Bracket::Parentheses && !scope.is_inside_angles() => scope.statement.clear(),
            _ => {
                if is_word(token) && scope.declares_next([token_at(at + 1), token_at(at + 2)]) {
                    scope.locals.push(Local { name: token.into(), line: line as u32 + 1 });
                }
                scope.statement.push(token);
            }
        }
    }
    let mut found = InScope::default();
    for scope in outer.into_iter().chain([scope]).filter(|scope| scope.bracket != Bracket::Parentheses) {
        let names = scope.statement.iter().skip_while(|&&token| token != "namespace").skip(1);
        found.namespaces.extend(names.filter(|token| is_word(token)).map(|&name| name.into()));
        found.locals.extend(scope.locals.into_iter().chain(scope.heading));
    }
    found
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
            _ if depth == 0 && !in_default && is_word(token) => words.push(token),
            _ => {}
        }
    }
    None
}

/// Whether a name that follows the start of a statement is being declared by it.
fn leads_to_declarator(start: &[&str]) -> bool {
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
            // `a < b && c > d` is a condition.
            && !tokens.windows(3).any(|three| three[..2] == ["&", "&"] && is_word(three[2]))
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

    /// The line that declares the `t0` which is in scope after `body`.
    fn declared(body: &str) -> Option<u32> {
        let source = lines(&format!("int t0; namespace n {{ void t0(int t0) {{}} void f() {{\n{body}\ng();"));
        in_scope(&source).locals.iter().rfind(|local| local.name == "t0").map(|local| local.line)
    }

    #[test]
    fn finds_declarations_in_scope() {
        for text in [
            "float t0;",
            "float a, t0;",
            "float a{1}, t0;",
            "const unsigned *a = f(1, 2), *t0;",
            "std::array<int, 3> t0;",
            "int t0[4];",
            "auto &&t0 = a;",
            "auto [a, t0] = pair;",
            "for (int t0 = 0; ;) {",
            "for (auto &t0 : all)",
            "for (int t0 = 0; ;) if (a) {",
            "each(a, [=](std::pair<int, int> a, int t0) {",
        ] {
            assert_eq!(declared(text), Some(2), "{text}");
        }
    }

    #[test]
    fn ignores_uses_comments_and_closed_scopes() {
        for text in [
            "t0 = 1;",
            "return t0;",
            "x = a * t0;",
            "g(a, t0, b);",
            "g(a * t0, b);",
            "int a = g(b, t0, c);",
            "// float t0;",
            "/* float t0; */",
            "puts(\"float t0;\");",
            "{ float t0; }",
            "ns::t0 = 1;",
            "extern int t0;",
            "for (int t0 = 0; ;) {}",
            "for (int t0 = 0; ;) g();",
            "for (; a < b && c > t0; ) {",
            "if (a && t0 == 1) {",
            "if (a && t0(1)) {",
            "if (g(a * t0)) {",
        ] {
            assert_eq!(declared(text), None, "{text}");
        }
    }

    #[test]
    fn finds_parameters_and_open_namespaces() {
        let found = in_scope(&lines("namespace a {} namespace b::c {\nvoid f(const T *in,\nint n = 3) const {\ng();"));
        let names: Vec<_> = found.locals.iter().map(|local| (&*local.name, local.line)).collect();
        assert_eq!(names, [("in", 2), ("n", 3)]);
        assert_eq!(found.namespaces, ["b", "c"]);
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
