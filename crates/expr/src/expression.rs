//! A parsed expression, and what can be done with it.

use crate::ast::{Kind, Node};
use crate::evaluate::{Builtin, Evaluator};
use crate::{Context, Names, Result, Value, compile, lookup, parse};
use target::Predicate;

#[derive(Debug, Clone)]
pub struct Expression {
    root: Node,
}

impl Expression {
    /// `names` tells types and templates from variables.
    pub fn parse(text: &str, names: &dyn Names) -> Result<Self> {
        Ok(Self { root: parse::expression(text, Some(names))? })
    }

    /// Finds the syntax errors that do not depend on what the names mean, for a pending breakpoint's condition.
    pub fn check_syntax(text: &str) -> Result<()> {
        parse::expression(text, None).map(drop)
    }

    /// Fails with the first name that means nothing here.
    pub fn check_names(&self, names: &dyn Names) -> Result<()> {
        let mut pending = vec![&self.root];
        while let Some(node) = pending.pop() {
            let mut children = node.children();
            match &node.kind {
                Kind::Name(name) => drop(lookup::resolve(name, names)?),
                Kind::Global(name) => drop(lookup::global(name, names)?),
                Kind::Register(name) => drop(lookup::register(name, names)?),
                Kind::Call(callee, _) if Builtin::called_by(callee, names).is_some() => _ = children.remove(0),
                _ => {}
            }
            pending.extend(children.into_iter().rev());
        }
        Ok(())
    }

    pub fn evaluate(&self, context: &dyn Context) -> Result<Value> {
        Evaluator::new(context).evaluate(&self.root)
    }

    /// Whether the outermost operator changes something, as `set var` expects.
    pub fn is_assignment(&self) -> bool {
        matches!(self.root.kind, Kind::Assign(..) | Kind::Step { .. })
    }

    /// Whether any operator in it changes something.
    pub fn contains_assignment(&self) -> bool {
        fn assigns(node: &Node) -> bool {
            matches!(node.kind, Kind::Assign(..) | Kind::Step { .. }) || node.children().into_iter().any(assigns)
        }
        assigns(&self.root)
    }

    /// The expression as a condition that a device can evaluate, with the same answers, if it is simple enough.
    pub fn compile(&self, names: &dyn Names) -> Option<Predicate> {
        compile::condition(&self.root, names)
    }
}
