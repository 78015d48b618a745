//! The syntax tree of an expression.

use crate::{Error, MAX_NESTING, Result, Value};
use debuginfo::Type;
use target::Operator;

#[derive(Debug, Clone)]
pub struct Node {
    pub kind: NodeKind,
    height: usize,
}

#[derive(Debug, Clone)]
pub enum NodeKind {
    Literal(Value),
    Name(String),
    /// `::name`, with its colons.
    Global(String),
    /// `name@entry`
    AtEntry(String),
    /// `%name`
    Register(String),
    /// `$name`: a register if there is one of that name, else a convenience variable.
    Dollar(String),
    History(History),
    Unary(Unary, Box<Node>),
    Binary(Operator, Box<Node>, Box<Node>),
    And(Box<Node>, Box<Node>),
    Or(Box<Node>, Box<Node>),
    Comma(Box<Node>, Box<Node>),
    /// In a Python frame: an operand and one operation on it, or a chain of comparisons.
    Python(Box<Node>, Vec<(PythonOperator, Node)>),
    /// `first@count`
    Repeat(Box<Node>, Box<Node>),
    Index(Box<Node>, Box<Node>),
    Assign(Option<Operator>, Box<Node>, Box<Node>),
    /// `++` or `--`
    Step {
        operator: Operator,
        operand: Box<Node>,
        is_postfix: bool,
    },
    Conditional(Box<Node>, Box<Node>, Box<Node>),
    Member(Box<Node>, String),
    Call(Box<Node>, Vec<Node>),
    Cast(Cast, Type, Box<Node>),
    Array(Vec<Node>),
    /// Only as the operand of `sizeof` or `alignof`.
    Type(Type),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PythonOperator {
    Binary(Operator),
    FloorDivide,
    Is,
    IsNot,
    And,
    Or,
}

#[derive(Debug, Clone, Copy)]
pub enum History {
    Numbered(usize),
    /// So many before the latest.
    Back(usize),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unary {
    Plus,
    Negate,
    Complement,
    Not,
    Dereference,
    AddressOf,
    SizeOf,
    AlignOf,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cast {
    Convert,
    /// Leaves a pointer to a class where it is, even if the new type is a base.
    Reinterpret,
    /// `{type} address`
    At,
}

impl Node {
    pub fn new(kind: NodeKind) -> Result<Self> {
        let mut node = Self { kind, height: 0 };
        node.height = node
            .children()
            .iter()
            .map(|child| child.height + 1)
            .max()
            .unwrap_or(0);
        if node.height > MAX_NESTING {
            Err(Error::too_deep())
        } else {
            Ok(node)
        }
    }

    /// Whether this node or any below it is of a kind that `is_wanted`.
    pub fn contains(&self, is_wanted: fn(&NodeKind) -> bool) -> bool {
        let mut children = self.children().into_iter();
        is_wanted(&self.kind) || children.any(|child| child.contains(is_wanted))
    }

    pub fn children(&self) -> Vec<&Node> {
        use NodeKind::*;
        match &self.kind {
            Literal(_) | Name(_) | Global(_) | AtEntry(_) | Register(_) | Dollar(_)
            | History(_) | Type(_) => Vec::new(),
            Unary(_, a) | Step { operand: a, .. } | Member(a, _) | Cast(_, _, a) => vec![a],
            Binary(_, a, b)
            | Assign(_, a, b)
            | And(a, b)
            | Or(a, b)
            | Comma(a, b)
            | Repeat(a, b)
            | Index(a, b) => {
                vec![a, b]
            }
            Conditional(a, b, c) => vec![a, b, c],
            Call(callee, arguments) => std::iter::once(&**callee).chain(arguments).collect(),
            Python(first, rest) => {
                let rest = rest.iter().map(|(_, operand)| operand);
                std::iter::once(&**first).chain(rest).collect()
            }
            Array(elements) => elements.iter().collect(),
        }
    }
}
