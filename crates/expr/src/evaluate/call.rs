//! Calls: of the program's host functions, and of the few that the debugger answers itself.

use super::SyntaxEvaluator;
use super::classes::is_object;
use super::overloads::{are_same, choose, is_alike, parameters_of};
use crate::ast::{Node, NodeKind};
use crate::convenience::BUILT_IN_FUNCTIONS;
use crate::lookup::{self, FoundMember};
use crate::types::{self, Scalar};
use crate::{Error, MethodCall, Registrants, Result, Usage, Value, printers, undescribed};
use debuginfo::{Method, Type, TypeKind};
use rustc_apfloat::Float;
use target::{Operator, Space};

const NEEDS_CAST: &str = "The function's type is unknown. Cast the call to its result's type, and \
                          give each argument the type of its parameter, as in (float) sqrtf(2.0f).";

/// Pure functions that work anywhere, in device code too.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Builtin {
    IsNan,
    IsInf,
    IsFinite,
    Abs,
    Min,
    Max,
}

impl Builtin {
    /// The builtin that `callee` stands for. A host function of the same name wins in host code, if
    /// its type is known.
    pub fn called_by(callee: &Node, names: &dyn crate::Names) -> Option<Self> {
        let NodeKind::Name(name) = &callee.kind else {
            return None;
        };
        // C's macros of these names expand to the compiler's builtins.
        let builtin = match name.strip_prefix("std::").unwrap_or(name) {
            "isnan" | "__builtin_isnan" => Self::IsNan,
            "isinf" | "__builtin_isinf_sign" => Self::IsInf,
            "isfinite" | "__builtin_isfinite" => Self::IsFinite,
            "abs" | "fabs" | "fabsf" => Self::Abs,
            "min" => Self::Min,
            "max" => Self::Max,
            _ => return None,
        };
        let is_hidden = names.pointer_space() == Space::Host
            && !name.starts_with("std::")
            && lookup::resolve_for(Usage::Callee, name, names).is_ok_and(|(variable, _)| {
                !variable.is_on_device && !parameters_of(&variable.ty).is_empty()
            });
        (!is_hidden).then_some(builtin)
    }
}

impl SyntaxEvaluator<'_> {
    pub(super) fn call(self, callee: &Node, arguments: &[Node]) -> Result<Value> {
        let arguments = Self {
            stated_result: None,
            ..self
        }
        .all(arguments)?;
        if let Some(builtin) = Builtin::called_by(callee, self.context) {
            return self.builtin(builtin, &arguments);
        }
        match &callee.kind {
            NodeKind::Member(object, name) => self.one(object, &|object| {
                self.call_method(&self.holder_of(object.clone(), name)?, name, &arguments)
            }),
            NodeKind::Name(name) | NodeKind::Global(name) => self.call_named(name, &arguments),
            _ => self.one(callee, &|function| match function.convenience_function() {
                Some(name) => self.call_convenience(name, &arguments),
                None if let Some(name) = function.whole_convenience_variable()
                    && matches!(function.ty().plain(), TypeKind::Void) =>
                {
                    Err(Error::Invalid(format!(
                        "There is no convenience function ${name}."
                    )))
                }
                None => self.call_function(function, None, &arguments),
            }),
        }
    }

    fn call_convenience(self, name: &str, arguments: &[Value]) -> Result<Value> {
        let defined = self.context.store().borrow().defined_function(name);
        let built_in = BUILT_IN_FUNCTIONS.iter().find(|(own, _)| *own == name);
        match (defined, built_in) {
            (Some(function), _) if !self.is_dry => function.call(arguments, self.context),
            (None, Some((_, function))) => function(arguments, self.context),
            _ => Err(Error::Invalid(format!(
                "What ${name} returns is known only once it is called."
            ))),
        }
    }

    fn call_named(self, name: &str, arguments: &[Value]) -> Result<Value> {
        let (mut variable, mut members) = lookup::resolve_for(Usage::Callee, name, self.context)?;
        if members.is_empty() && matches!(variable.ty.plain(), TypeKind::Function { .. }) {
            variable = choose(name, self.context.overloads(name), None, arguments)?;
        }
        let method = members.pop();
        let value = members
            .iter()
            .try_fold(self.variable(&variable)?, |value, name| {
                value.member(name, self.context)
            })?;
        match method {
            Some(name) => self.call_method(&value, &name, arguments),
            None => self.call_function(&value, None, arguments),
        }
    }

    fn builtin(self, builtin: Builtin, arguments: &[Value]) -> Result<Value> {
        let numbers = arguments
            .iter()
            .map(|value| value.promoted(self.context))
            .collect::<Result<Vec<_>>>()?;
        Ok(match (builtin, &numbers[..]) {
            (Builtin::IsNan, [(_, number)]) => Value::boolean(number.to_quad().is_nan()),
            (Builtin::IsInf, [(_, number)]) => Value::boolean(number.to_quad().is_infinite()),
            (Builtin::IsFinite, [(_, number)]) => Value::boolean(number.to_quad().is_finite()),
            (Builtin::Abs, &[(scalar, number)]) => Value::of_scalar(
                scalar,
                if number.to_quad().is_negative() {
                    number.negated()
                } else {
                    number
                },
            ),
            (Builtin::Min | Builtin::Max, &[(a_type, a), (b_type, b)]) => {
                let scalar = a_type.common(b_type);
                let a = a.converted(scalar);
                let b = b.converted(scalar);
                let better = if builtin == Builtin::Min {
                    Operator::Less
                } else {
                    Operator::Greater
                };
                Value::of_scalar(
                    scalar,
                    if b.apply(better, a)?.is_true() || a.to_quad().is_nan() {
                        b
                    } else {
                        a
                    },
                )
            }
            _ => {
                return Err(Error::invalid(
                    "Wrong number of arguments in function call.",
                ));
            }
        })
    }

    fn call_method(self, object: &Value, name: &str, arguments: &[Value]) -> Result<Value> {
        let context = self.context;
        let object = object.object(context)?;
        if let Some(answer) = self.xmethod(&object, name, arguments, Registrants::User)? {
            return Ok(answer);
        }
        if let Some(answer) = self.answer(&object, name, arguments)? {
            return Ok(answer);
        }
        let mut presentation = object.presentation(context)?;
        if let Some(container) = presentation.as_deref_mut()
            && container.hint().is_container()
            && let Some(answer) = self.container_method(container, name, arguments)
        {
            return answer;
        }
        if let (Some(container), [key]) = (presentation.as_deref_mut(), arguments)
            && let Some(answer) = self.key_method(&object, container, name, key)
        {
            return answer;
        }
        if let ("value_or", [fallback], Some(optional)) = (name, arguments, &presentation)
            && let Some(is_engaged) = optional.answer("has_value", &[], context)
            && let Some(held) = optional.contained()
        {
            return match is_engaged?.is_true(context)? {
                true => held,
                false => match printers::type_argument(&object, 0) {
                    Some(ty) if types::record_of(&ty).is_none() => fallback.cast(&ty, context),
                    _ => Ok(fallback.clone()),
                },
            };
        }
        let object = match presentation.and_then(|smart| smart.pointer()) {
            Some(pointer) if name == "get" => return Ok(pointer),
            _ if lookup::find_member(object.ty(), name).is_none() => {
                object.arrow_target(context)?.unwrap_or(object)
            }
            _ => object,
        };
        if let Some(answer) = self.xmethod(&object, name, arguments, Registrants::All)? {
            return Ok(answer);
        }
        self.call_own_method(&object, name, arguments)
    }

    /// Calls the program's method, whatever a printer or a script could say.
    pub(super) fn call_own_method(
        self,
        object: &Value,
        name: &str,
        arguments: &[Value],
    ) -> Result<Value> {
        let context = self.context;
        let Some(FoundMember::Method(path, qualified, _)) = lookup::find_member(object.ty(), name)
        else {
            return self.call_function(&object.member(name, context)?, None, arguments);
        };
        // `this` has to point somewhere, even to the result of another call.
        let object = match object.is_temporary() && !self.is_dry {
            true => self.copy_to_heap(object)?.follow(&path, context)?,
            false => object.follow(&path, context)?,
        };
        let declared = types::record_of(object.ty())
            .into_iter()
            .flat_map(|class| &*class.methods);
        let declared = declared.filter(|method| method.name == name).collect();
        self.call_declared(
            &object,
            &qualified,
            choose(name, declared, Some(&object), arguments)?,
            arguments,
        )
    }

    /// The answer of the script that stands in for a method, if there is one.
    pub(super) fn xmethod(
        self,
        object: &Value,
        name: &str,
        arguments: &[Value],
        among: Registrants,
    ) -> Result<Option<Value>> {
        let call = MethodCall {
            object,
            name,
            arguments,
            is_dry: self.is_dry,
        };
        let scripts = self.frame.scripts();
        scripts.map_or(Ok(None), |scripts| scripts.call_method(call, among))
    }

    fn call_declared(
        self,
        object: &Value,
        qualified: &str,
        method: &Method,
        arguments: &[Value],
    ) -> Result<Value> {
        let not_there = || Error::invalid("Cannot evaluate function -- may be inlined");
        let TypeKind::Function {
            result,
            parameters,
            is_variadic,
        } = method.ty.plain()
        else {
            return Err(not_there());
        };
        if self.is_dry {
            return Ok(Value::at(
                result.clone(),
                target::Address::new(object.pointer_space(), 0),
            ));
        }
        let this = Value::pointer_to(object.ty(), object.require_address()?);
        if let Some(slot) = method.vtable_slot {
            let parameters = std::iter::once(this.ty())
                .chain(parameters)
                .cloned()
                .collect();
            let ty = Type::new(TypeKind::Function {
                result: result.clone(),
                parameters,
                is_variadic: *is_variadic,
            });
            return self.call_function(
                &object.vtable(self.context)?.function(slot, &ty),
                Some(this),
                arguments,
            );
        }
        // The class lists a method without `this`; its definition has it unless the method is
        // static.
        let is_this = |ty: &Type| {
            types::pointee_of(ty).is_some_and(|class| {
                is_alike(class, object.ty()) && class.is_const() == method.is_const
            })
        };
        let with_this = |ty: &Type| match parameters_of(ty) {
            [first, rest @ ..] if is_this(first) && are_same(rest, parameters) => Some(true),
            all => are_same(all, parameters).then_some(false),
        };
        let mut definitions = self.context.overloads(qualified).into_iter();
        let (takes_this, function) = definitions
            .find_map(|it| Some((with_this(&it.ty)?, it)))
            .ok_or_else(not_there)?;
        self.call_function(
            &self.variable(&function)?,
            takes_this.then_some(this),
            arguments,
        )
    }

    pub(super) fn call_function(
        self,
        function: &Value,
        this: Option<Value>,
        arguments: &[Value],
    ) -> Result<Value> {
        let context = self.context;
        if is_object(function) {
            return self.call_method(function, "operator()", arguments);
        }
        let pointer = function.decayed(context)?;
        let Some(TypeKind::Function {
            result,
            parameters,
            is_variadic,
        }) = types::pointee_of(pointer.ty()).map(|ty| ty.plain())
        else {
            return Err(Error::invalid(
                "Cannot perform a call on an expression that is not a function.",
            ));
        };
        let address = pointer.to_address(context)?;
        if address.space != Space::Host && !self.is_dry {
            return Err(Error::invalid(
                "Device functions cannot be called from the debugger.",
            ));
        }
        let arguments: Vec<_> = this.iter().chain(arguments).collect();
        if arguments.len() < parameters.len() {
            return Err(Error::invalid("Too few arguments in function call."));
        }
        if arguments.len() > parameters.len() && !is_variadic && !parameters.is_empty() {
            return Err(Error::invalid("Too many arguments in function call."));
        }
        let is_untyped = undescribed::is_unknown(result);
        // An untyped function that is given a float is taken to be like `sqrtf` and not like
        // `printf`, so its arguments are not promoted.
        let is_numeric = is_untyped
            && matches!(
                arguments.first().and_then(|it| Scalar::of(it.ty())),
                Some(Scalar::Float(_))
            );
        let result = if is_untyped {
            self.stated_result
                .ok_or_else(|| Error::invalid(NEEDS_CAST))?
        } else {
            result
        };
        let converted =
            arguments
                .iter()
                .enumerate()
                .map(|(index, argument)| match parameters.get(index) {
                    Some(ty) => self.pass(ty, argument),
                    None if is_numeric => argument.referent(context),
                    None => self.promote_argument(argument),
                });
        let returned = context.call(
            address.offset,
            &converted.collect::<Result<Vec<_>>>()?,
            result,
        )?;
        Ok(Value::from_bytes(result.clone(), returned, Space::Host))
    }

    /// C's default argument promotions, for an argument that has no declared parameter.
    fn promote_argument(self, argument: &Value) -> Result<Value> {
        if argument.ty().is_vector() {
            return Ok(argument.clone());
        }
        let argument = self.in_memory(argument)?.decayed(self.context)?;
        let scalar = match Scalar::of(argument.ty()) {
            Some(Scalar::Pointer) | None => return Ok(argument),
            Some(float @ Scalar::Float(_)) => float.common(Scalar::DOUBLE),
            Some(_) => argument.promoted(self.context)?.0,
        };
        Ok(Value::of_scalar(scalar, argument.number(self.context)?.1))
    }
}
