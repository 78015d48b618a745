//! Text to a syntax tree. There is no separate lexer, since what `%`, `<` and `@` mean depends on
//! where they stand.

mod cursor;
mod literal;
mod names;
mod python;
mod type_id;

pub use cursor::TextCursor;
pub use literal::{number_length, quoted_length, unescape, unescape_bytes};

use crate::ast::{Cast, History, Node, NodeKind, Unary};
use crate::{Error, MAX_EXPRESSION_LENGTH, MAX_NESTING, Names, Result, expand_macros};
use debuginfo::Type;
use target::Operator;

#[derive(Clone, Copy)]
enum Infix {
    Comma,
    Assign(Option<Operator>),
    Conditional,
    Or,
    And,
    Repeat,
    Binary(Operator),
}

/// The precedence of what may stand between two commas.
const ASSIGNMENT: u8 = 2;

/// The operator that `token` is between two operands, with its precedence.
fn infix(token: &str) -> Option<(Infix, u8)> {
    use Operator::*;
    let (operator, precedence) = match token {
        "," => return Some((Infix::Comma, 1)),
        "=" => return Some((Infix::Assign(None), ASSIGNMENT)),
        "?" => return Some((Infix::Conditional, 3)),
        "||" => return Some((Infix::Or, 4)),
        "&&" => return Some((Infix::And, 5)),
        "@" => return Some((Infix::Repeat, 12)),
        "|" => (BitOr, 6),
        "^" => (BitXor, 7),
        "&" => (BitAnd, 8),
        "==" => (Equal, 9),
        "!=" => (NotEqual, 9),
        "<" => (Less, 10),
        "<=" => (LessOrEqual, 10),
        ">" => (Greater, 10),
        ">=" => (GreaterOrEqual, 10),
        "<<" => (ShiftLeft, 11),
        ">>" => (ShiftRight, 11),
        "+" => (Add, 13),
        "-" => (Subtract, 13),
        "*" => (Multiply, 14),
        "/" => (Divide, 14),
        "%" => (Remainder, 14),
        _ => {
            let (Infix::Binary(operator), _) = infix(token.strip_suffix('=')?)? else {
                return None;
            };
            return Some((Infix::Assign(Some(operator)), ASSIGNMENT));
        }
    };
    Some((Infix::Binary(operator), precedence))
}

struct ExpressionParser<'a> {
    cursor: TextCursor<'a>,
    /// Without this only the syntax is checked, and any name may be a type or a template.
    names: Option<&'a dyn Names>,
    is_python: bool,
    depth: usize,
}

pub fn expression(text: &str, names: Option<&dyn Names>) -> Result<Node> {
    let text = preprocessed(text, names)?;
    let mut parser = ExpressionParser::new(&text, names);
    let node = parser.expression(0)?;
    if parser.cursor.rest().is_empty() {
        Ok(node)
    } else {
        Err(parser.cursor.error())
    }
}

/// The type that all of `text` names, if it does.
pub fn type_id(text: &str, names: &dyn Names) -> Result<Option<Type>> {
    let text = preprocessed(text, Some(names))?;
    let mut parser = ExpressionParser::new(&text, Some(names));
    Ok(parser
        .type_id()?
        .filter(|_| parser.cursor.rest().is_empty()))
}

/// `text` with its macros expanded, if it is short enough both before and after.
fn preprocessed(text: &str, names: Option<&dyn Names>) -> Result<String> {
    let text = match names.filter(|_| text.len() <= MAX_EXPRESSION_LENGTH) {
        Some(names) => expand_macros(text, names)?,
        None => text.into(),
    };
    match text.len() {
        ..=MAX_EXPRESSION_LENGTH => Ok(text),
        _ => Err(Error::too_long()),
    }
}

/// Splits `a, f(b, c), "d,e"` at its outermost commas.
pub fn split_list(text: &str) -> Vec<&str> {
    let mut items = Vec::new();
    let mut start = 0;
    let mut at = 0;
    let mut depth = 0usize;
    while let Some(character) = text[at..].chars().next() {
        let rest = &text[at..];
        at += match character {
            '"' | '\'' => literal::quoted_length(rest).unwrap_or(rest.len()),
            '<' => names::likely_template_length(rest).unwrap_or(1),
            _ => character.len_utf8(),
        };
        match character {
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth = depth.saturating_sub(1),
            ',' if depth == 0 => {
                items.push(text[start..at - 1].trim());
                start = at;
            }
            _ => {}
        }
    }
    if !text.trim().is_empty() {
        items.push(text[start..].trim());
    }
    items
}

impl<'a> ExpressionParser<'a> {
    fn new(text: &'a str, names: Option<&'a dyn Names>) -> Self {
        Self {
            cursor: TextCursor::new(text),
            names,
            is_python: names.is_some_and(Names::is_python),
            depth: 0,
        }
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth >= MAX_NESTING {
            return Err(Error::too_deep());
        }
        self.depth += 1;
        let result = parse(self);
        self.depth -= 1;
        result
    }

    /// Takes the operators whose precedence is at least `lowest`.
    fn expression(&mut self, lowest: u8) -> Result<Node> {
        let mut node = match self.is_python {
            true => self.python_operand(lowest)?,
            false => *self.operand()?,
        };
        loop {
            if self.is_python {
                let operations = self.python_operations(lowest)?;
                if !operations.is_empty() {
                    node = Node::new(NodeKind::Python(Box::new(node), operations))?;
                    continue;
                }
            }
            let fits = |&(operator, own): &(Infix, u8)| {
                own >= lowest && !(self.is_python && matches!(operator, Infix::Binary(_)))
            };
            let Some((operator, precedence)) = infix(self.cursor.peek()).filter(fits) else {
                return Ok(node);
            };
            self.cursor.advance();
            node = self.nested(|parser| parser.infix(operator, precedence, Box::new(node)))?;
        }
    }

    fn infix(&mut self, operator: Infix, precedence: u8, left: Box<Node>) -> Result<Node> {
        let right = Box::new(self.expression(match operator {
            Infix::Conditional => 0,
            Infix::Assign(_) => precedence,
            _ => precedence + 1,
        })?);
        Node::new(match operator {
            Infix::Comma => NodeKind::Comma(left, right),
            Infix::Assign(operator) => NodeKind::Assign(operator, left, right),
            Infix::Or => NodeKind::Or(left, right),
            Infix::And => NodeKind::And(left, right),
            Infix::Repeat => NodeKind::Repeat(left, right),
            Infix::Binary(operator) => NodeKind::Binary(operator, left, right),
            Infix::Conditional => {
                self.cursor.expect(":")?;
                NodeKind::Conditional(left, right, Box::new(self.expression(ASSIGNMENT)?))
            }
        })
    }

    fn operand(&mut self) -> Result<Box<Node>> {
        self.nested(Self::prefixed).map(Box::new)
    }

    fn step_operator(&mut self) -> Option<Operator> {
        self.cursor
            .eat("++")
            .then_some(Operator::Add)
            .or_else(|| self.cursor.eat("--").then_some(Operator::Subtract))
    }

    fn prefixed(&mut self) -> Result<Node> {
        if let Some(operator) = self.step_operator() {
            return Node::new(NodeKind::Step {
                operator,
                operand: self.operand()?,
                is_postfix: false,
            });
        }
        for (open, close, cast) in [("(", ")", Cast::Convert), ("{", "}", Cast::At)] {
            if let Some(ty) = self.enclosed_type(open, close)? {
                return Node::new(NodeKind::Cast(cast, ty, self.operand()?));
            }
        }
        let operator = match self.cursor.peek() {
            "+" => Unary::Plus,
            "-" => Unary::Negate,
            "~" => Unary::Complement,
            "!" => Unary::Not,
            "*" => Unary::Dereference,
            "&" => Unary::AddressOf,
            "sizeof" => Unary::SizeOf,
            "alignof" | "_Alignof" | "__alignof__" => Unary::AlignOf,
            _ => return self.primary().and_then(|node| self.suffixes(node)),
        };
        self.cursor.advance();
        match operator {
            Unary::Negate if self.is_python => return self.python_sign(Operator::Multiply, -1),
            Unary::Plus if self.is_python => return self.python_sign(Operator::Multiply, 1),
            Unary::Complement if self.is_python => return self.python_sign(Operator::BitXor, -1),
            _ => {}
        }
        if matches!(operator, Unary::SizeOf | Unary::AlignOf)
            && let Some(ty) = self.enclosed_type("(", ")")?
        {
            return Node::new(NodeKind::Unary(
                operator,
                Box::new(Node::new(NodeKind::Type(ty))?),
            ));
        }
        Node::new(NodeKind::Unary(operator, self.operand()?))
    }

    fn suffixes(&mut self, mut node: Node) -> Result<Node> {
        loop {
            node = Node::new(if self.cursor.eat("[") {
                NodeKind::Index(Box::new(node), self.closed_by("]")?)
            } else if self.cursor.eat("(") {
                NodeKind::Call(Box::new(node), self.list(")")?)
            } else if self.cursor.eat(".") || self.cursor.eat("->") {
                let name = self.cursor.name().ok_or_else(|| self.cursor.error())?;
                NodeKind::Member(Box::new(node), name)
            } else if let Some(operator) = self.step_operator() {
                NodeKind::Step {
                    operator,
                    operand: Box::new(node),
                    is_postfix: true,
                }
            } else {
                return Ok(node);
            })?;
        }
    }

    fn closed_by(&mut self, close: &str) -> Result<Box<Node>> {
        let node = self.expression(0)?;
        self.cursor.expect(close)?;
        Ok(Box::new(node))
    }

    fn list(&mut self, close: &str) -> Result<Vec<Node>> {
        let mut items = Vec::new();
        while !self.cursor.eat(close) {
            if !items.is_empty() {
                self.cursor.expect(",")?;
            }
            items.push(self.expression(ASSIGNMENT)?);
        }
        Ok(items)
    }

    fn primary(&mut self) -> Result<Node> {
        if self.is_python
            && let Some(kind) = self.python_primary()?
        {
            return Node::new(kind);
        }
        if self.cursor.eat("(") {
            return self.closed_by(")").map(|node| *node);
        }
        if self.cursor.eat("{") {
            return Node::new(NodeKind::Array(self.list("}")?));
        }
        match self.conversion()? {
            Some((cast, ty)) => Node::new(NodeKind::Cast(cast, ty, self.closed_by(")")?)),
            None => Node::new(self.leaf()?),
        }
    }

    /// Parses the start of `static_cast<T>(x)` and its kin, or of `T(x)`.
    fn conversion(&mut self) -> Result<Option<(Cast, Type)>> {
        let start = self.cursor;
        let cast = match self.cursor.advance() {
            "static_cast" | "const_cast" => Cast::Convert,
            "reinterpret_cast" => Cast::Reinterpret,
            _ => {
                self.cursor = start;
                if self.names.is_some() || type_id::is_builtin(self.cursor.peek()) {
                    if let Some(ty) = self.simple_type()?.filter(|_| self.cursor.eat("(")) {
                        return Ok(Some((Cast::Convert, ty)));
                    }
                    self.cursor = start;
                }
                return Ok(None);
            }
        };
        self.cursor.expect("<")?;
        let ty = self.type_id()?.ok_or_else(|| self.cursor.error())?;
        self.cursor.expect(">")?;
        self.cursor.expect("(")?;
        Ok(Some((cast, ty)))
    }

    fn leaf(&mut self) -> Result<NodeKind> {
        if let Some(kind) = literal::parse(&mut self.cursor)? {
            return Ok(kind);
        }
        if let Some(name) = self.cursor.peek().strip_prefix('$') {
            let start = self.cursor;
            self.cursor.advance();
            let count = |digits: &str| digits.parse().map_err(|_| start.error());
            let is_count = |digits: &str| digits.bytes().all(|byte| byte.is_ascii_digit());
            return Ok(match name.strip_prefix('$') {
                _ if name.is_empty() => NodeKind::History(History::Back(0)),
                Some("") => NodeKind::History(History::Back(1)),
                Some(digits) if is_count(digits) => {
                    NodeKind::History(History::Back(count(digits)?))
                }
                None if is_count(name) => NodeKind::History(History::Numbered(count(name)?)),
                _ => NodeKind::Dollar(name.into()),
            });
        }
        if self.cursor.eat("%") {
            return Ok(NodeKind::Register(
                self.cursor
                    .identifier()
                    .ok_or_else(|| self.cursor.error())?
                    .into(),
            ));
        }
        let is_global = self.cursor.eat("::");
        if type_id::is_builtin(self.cursor.peek()) {
            return Err(Error::invalid(
                "Attempt to use a type name as an expression",
            ));
        }
        let name = self.qualified_name().ok_or_else(|| self.cursor.error())?;
        let mut ahead = self.cursor;
        Ok(if is_global {
            NodeKind::Global(format!("::{name}"))
        } else if ahead.eat("@") && ahead.eat("entry") {
            self.cursor = ahead;
            NodeKind::AtEntry(name)
        } else {
            NodeKind::Name(name)
        })
    }
}
