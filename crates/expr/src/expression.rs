//! A parsed expression, and what can be done with it.

use crate::ast::{Node, NodeKind};
use crate::evaluate::{Builtin, SyntaxEvaluator};
use crate::{Context, Names, Result, Usage, Value, compile, lookup, parse};
use debuginfo::Variable;
use target::Predicate;

/// A syntax tree, which can be evaluated in any context where its names mean the same kinds of
/// thing as where it was parsed.
#[derive(Debug, Clone)]
pub struct Expression {
    root: Node,
}

/// The variable that a name in an expression stands for.
#[derive(Debug, Clone)]
pub struct Meaning {
    /// The name as it was written. For a member that was named without its object, this is `this`
    /// or the closure.
    pub name: String,
    /// What the name resolves to.
    pub variable: Variable,
    /// Whether it belongs to the function, and so goes out of scope with its frame.
    pub is_local: bool,
}

impl Expression {
    /// Parses all of `text`. C++ cannot be parsed without `names`, which tells types and templates
    /// from variables.
    pub fn parse(text: &str, names: &dyn Names) -> Result<Self> {
        Ok(Self {
            root: parse::expression(text, Some(names))?,
        })
    }

    /// Finds the syntax errors that do not depend on what the names mean, for a pending
    /// breakpoint's condition.
    pub fn check_syntax(text: &str) -> Result<()> {
        parse::expression(text, None).map(drop)
    }

    /// Fails with the first name that means nothing here.
    pub fn check_names(&self, names: &dyn Names) -> Result<()> {
        self.meanings(names)
            .into_iter()
            .try_for_each(|meaning| meaning.map(drop))
    }

    /// What each of its names means here, from left to right. A register is listed only as the
    /// error of not existing.
    pub fn meanings(&self, names: &dyn Names) -> Vec<Result<Meaning>> {
        let meaning = |name: &str, usage| {
            let (variable, members) = lookup::resolve_for(usage, name, names)?;
            let name = if members.is_empty() {
                name
            } else {
                &variable.name
            }
            .to_owned();
            Ok(Meaning {
                is_local: names.local(&name).is_some(),
                name,
                variable,
            })
        };
        let mut meanings = Vec::new();
        let mut pending = vec![&self.root];
        while let Some(node) = pending.pop() {
            let mut children = node.children();
            match &node.kind {
                NodeKind::Name(name) | NodeKind::Global(name) | NodeKind::AtEntry(name) => {
                    meanings.push(meaning(name, Usage::Operand))
                }
                NodeKind::Register(name) => {
                    meanings.extend(lookup::register(name, names).err().map(Err))
                }
                NodeKind::Call(callee, _) if Builtin::called_by(callee, names).is_some() => {
                    _ = children.remove(0)
                }
                NodeKind::Call(callee, _) if let NodeKind::Name(name) = &callee.kind => {
                    meanings.push(meaning(name, Usage::Callee));
                    children.remove(0);
                }
                _ => {}
            }
            pending.extend(children.into_iter().rev());
        }
        meanings
    }

    /// Computes the value, and carries out any assignments and calls.
    pub fn evaluate(&self, context: &dyn Context) -> Result<Value> {
        SyntaxEvaluator::new(context).evaluate(&self.root)
    }

    /// Like [`Self::evaluate`], but fails where an overloaded operator would run the program.
    pub fn evaluate_without_operator_calls(&self, context: &dyn Context) -> Result<Value> {
        let evaluator = SyntaxEvaluator::new(context).without_operator_calls();
        evaluator.evaluate(&self.root)
    }

    /// Whether the outermost operator changes something, as `set var` expects.
    pub fn is_assignment(&self) -> bool {
        matches!(self.root.kind, NodeKind::Assign(..) | NodeKind::Step { .. })
    }

    /// Whether any operator in it changes something.
    pub fn contains_assignment(&self) -> bool {
        self.root
            .contains(|kind| matches!(kind, NodeKind::Assign(..) | NodeKind::Step { .. }))
    }

    /// Whether it calls a function or a method, which may change the program.
    pub fn contains_call(&self) -> bool {
        self.root
            .contains(|kind| matches!(kind, NodeKind::Call(..)))
    }

    /// Whether `.member` or `[index]` can follow its text without parentheses around that.
    pub fn binds_tightly(&self) -> bool {
        use NodeKind::*;
        let kind = &self.root.kind;
        matches!(
            kind,
            Name(_) | Global(_) | Register(_) | Dollar(_) | History(_)
        ) || matches!(kind, Member(..) | Index(..) | Call(..))
    }

    /// The expression as a condition that a device can evaluate, with the same answers, if it is
    /// simple enough.
    pub fn compile(&self, names: &dyn Names) -> Option<Predicate> {
        compile::condition(&self.root, names)
    }
}
