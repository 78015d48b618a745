//! Operators on objects of classes. A printer answers for a library's type, which also works in
//! device code and in a core. Otherwise the program's overloaded operator is called.

use super::overloads::{Overload, best_viable};
use super::{SyntaxEvaluator, iterators};
use crate::lookup::{self, FoundMember};
use crate::types::{self, Scalar, record_of};
use crate::{DisplayHint, Error, Registrants, Result, Value};
use debuginfo::{Qualifier, Type, TypeKind, Variable};
use target::Operator;

/// How many times one `->` may call an `operator->`.
const MAX_ARROWS: usize = 8;

/// How C++ writes an operator.
pub fn symbol(operator: Operator) -> &'static str {
    use Operator::*;
    match operator {
        Add => "+",
        Subtract => "-",
        Multiply => "*",
        Divide => "/",
        Remainder => "%",
        BitAnd => "&",
        BitOr => "|",
        BitXor => "^",
        ShiftLeft => "<<",
        ShiftRight => ">>",
        Equal => "==",
        NotEqual => "!=",
        Less => "<",
        LessOrEqual => "<=",
        Greater => ">",
        GreaterOrEqual => ">=",
    }
}

/// Whether it is, or refers to, an object of a class that is not a number as `__half` is.
pub fn is_object(value: &Value) -> bool {
    let ty = super::overloads::referred(value.ty());
    record_of(ty).is_some() && Scalar::of(ty).is_none()
}

/// One of the functions that an operator may mean.
struct OperatorCandidate {
    name: String,
    /// That of a method has the object as its first parameter.
    ty: Type,
    /// `None` for a method.
    function: Option<Variable>,
}

impl Overload for OperatorCandidate {
    fn ty(&self) -> &Type {
        &self.ty
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn is_const(&self) -> bool {
        false
    }
}

/// The methods called `name` of an object's class.
fn member_candidates(object: &Value, name: &str) -> Vec<OperatorCandidate> {
    let declaring = lookup::search(object.ty(), |record| {
        let declares = record.methods.iter().any(|method| method.name == name);
        declares.then_some(record)
    });
    let methods = declaring.into_iter().flat_map(|(_, class)| &*class.methods);
    let named = methods.filter(|method| method.name == name);
    let candidates = named.filter_map(|method| {
        let mut kind = method.ty.plain().clone();
        let TypeKind::Function { parameters, .. } = &mut kind else {
            return None;
        };
        let class = Type::new(object.ty().plain().clone());
        let this = TypeKind::Reference {
            target: match method.is_const {
                true => types::qualified(Qualifier::Const, class),
                false => class,
            },
            is_rvalue: object.is_temporary(),
        };
        parameters.insert(0, Type::new(this));
        Some(OperatorCandidate {
            name: name.into(),
            ty: Type::new(kind),
            function: None,
        })
    });
    candidates.collect()
}

impl SyntaxEvaluator<'_> {
    /// What the printer of `object` says that a method returns, if it knows.
    pub(super) fn answer(
        self,
        object: &Value,
        method: &str,
        arguments: &[Value],
    ) -> Result<Option<Value>> {
        let Some(presentation) = object.presentation(self.context)? else {
            return Ok(None);
        };
        match arguments
            .iter()
            .map(|it| self.subscript(it))
            .collect::<Result<Vec<_>>>()
        {
            Ok(numbers) => presentation
                .answer(method, &numbers, self.context)
                .transpose(),
            Err(Error::Invalid(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Calls the program's `operator{symbol}`. `None` if no operand is an object, or the program
    /// has no such operator.
    pub(super) fn overloaded(self, symbol: &str, operands: &[Value]) -> Result<Option<Value>> {
        if !operands.iter().any(is_object) {
            return Ok(None);
        }
        let operands = operands.iter().map(|it| it.referent(self.context));
        let operands = operands.collect::<Result<Vec<_>>>()?;
        let Some((first, rest)) = operands.split_first() else {
            return Ok(None);
        };
        let name = &format!("operator{symbol}");
        if is_object(first)
            && let Some(answer) = self.xmethod(first, name, rest, Registrants::All)?
        {
            return Ok(Some(answer));
        }
        let mut candidates = member_candidates(first, name);
        if !matches!(symbol, "[]" | "->" | " bool") {
            candidates.extend(self.free_candidates(name, &operands));
        }
        let Some(chosen) = best_viable(name, candidates, None, &operands)? else {
            return Ok(None);
        };
        if !self.calls_operators {
            return Err(Error::Invalid(format!(
                "That would call the program's {name}."
            )));
        }
        Ok(Some(match chosen.function {
            Some(function) => self.call_function(&self.variable(&function)?, None, &operands)?,
            None => self.call_own_method(first, name, rest)?,
        }))
    }

    /// The functions called `name` here, and in the namespaces of the operands' classes.
    fn free_candidates(self, name: &str, operands: &[Value]) -> Vec<OperatorCandidate> {
        let classes = operands
            .iter()
            .filter_map(|it| record_of(it.ty())?.name.as_deref());
        let namespaces = classes.filter_map(|class| class.split('<').next()?.rsplit_once("::"));
        let mut names: Vec<_> = namespaces
            .map(|(namespace, _)| format!("::{namespace}::{name}"))
            .collect();
        names.dedup();
        names.push(name.into());
        let functions = names.iter().flat_map(|name| self.context.overloads(name));
        let candidates = functions.map(|function| OperatorCandidate {
            name: function.name.clone(),
            ty: function.ty.clone(),
            function: Some(function),
        });
        candidates.collect()
    }

    /// A binary operator of which an operand is an object. `None` if the operands are to be taken
    /// for numbers or pointers.
    pub(super) fn binary_of_objects(
        self,
        operator: Operator,
        left: &Value,
        right: &Value,
    ) -> Result<Option<Value>> {
        if !is_object(left) && !is_object(right) {
            return Ok(None);
        }
        let context = self.context;
        let left = left.referent(context)?.converted_implicitly(context)?;
        let right = right.referent(context)?.converted_implicitly(context)?;
        if let Some(answer) = self.library_comparison(operator, &left, &right)? {
            return Ok(Some(answer));
        }
        if let Some(answer) = iterators::arithmetic(operator, &left, &right, context)? {
            return Ok(Some(answer));
        }
        let operands = [left, right];
        match self.overloaded(symbol(operator), &operands)? {
            // Since C++20, `==` gives a class its `!=` too.
            None if operator == Operator::NotEqual
                && let Some(are_equal) = self.overloaded("==", &operands)? =>
            {
                Ok(Some(Value::boolean(!self.truth(&are_equal)?)))
            }
            None if operands.iter().any(is_object) => Err(Error::not_a_number()),
            result => Ok(result),
        }
    }

    /// Compares a string with some text, or a smart pointer or an iterator with another pointer.
    fn library_comparison(
        self,
        operator: Operator,
        left: &Value,
        right: &Value,
    ) -> Result<Option<Value>> {
        let context = self.context;
        if !types::is_comparison(operator) {
            return Ok(None);
        }
        let shown = [left.presentation(context)?, right.presentation(context)?];
        let mut hints = shown.iter().flatten().map(|it| it.hint());
        if hints.any(|hint| hint == DisplayHint::String) {
            let order = || Ok(left.to_text(context)?.cmp(&right.to_text(context)?));
            return match order() {
                Ok(order) => {
                    let sign = Value::integer(order as i64);
                    self.binary(operator, &sign, &Value::integer(0)).map(Some)
                }
                // The other operand is no text, so it takes an operator of the program's.
                Err(Error::Invalid(_)) => Ok(None),
                Err(error) => Err(error),
            };
        }
        let strides = shown
            .each_ref()
            .map(|it| it.as_ref().map_or(Some(1), |it| it.stride()));
        let is_ordered = strides[0].is_some() && strides[0] == strides[1];
        if !is_ordered && !matches!(operator, Operator::Equal | Operator::NotEqual) {
            return Ok(None);
        }
        let [left_pointer, right_pointer] = shown.map(|it| it?.position());
        let left = left_pointer.as_ref().unwrap_or(left);
        let right = right_pointer.as_ref().unwrap_or(right);
        let are_plain = !is_object(left) && !is_object(right);
        let (left, right) = match strides[0] {
            Some(..0) => (right, left),
            _ => (left, right),
        };
        are_plain
            .then(|| self.binary(operator, left, right))
            .transpose()
    }

    /// Evaluates a condition, through an `operator bool` if need be.
    pub(super) fn truth(self, value: &Value) -> Result<bool> {
        if self.frame.is_python()
            && let Some(truth) = crate::python::truth(value, self.frame)?
        {
            return Ok(truth);
        }
        match value.is_true(self.context) {
            Err(error) if error == Error::not_a_number() => {
                let converted = self.overloaded(" bool", std::slice::from_ref(value))?;
                converted.ok_or(error)?.is_true(self.context)
            }
            truth => truth,
        }
    }

    /// The object that `->name` takes its member from, after any `operator->`.
    pub(super) fn holder_of(self, mut object: Value, name: &str) -> Result<Value> {
        let has = |object: &Value, name| {
            let class = types::class_behind(object.ty());
            class
                .and_then(|class| lookup::find_member(class, name))
                .is_some()
        };
        for _ in 0..MAX_ARROWS {
            let has_arrow = matches!(
                lookup::find_member(super::overloads::referred(object.ty()), "operator->"),
                Some(FoundMember::Method(..))
            );
            if !has_arrow || has(&object, name) || object.has_built_in_printer(self.context) {
                break;
            }
            match self.overloaded("->", std::slice::from_ref(&object))? {
                Some(inner) => object = inner,
                None => break,
            }
        }
        Ok(object)
    }
}
