//! What names mean at one place in the code.

mod bindings;
mod declared;
mod hiding;
mod macros;

pub(crate) use bindings::Bindings;
pub use bindings::BoundExpression;
pub(crate) use hiding::SourceScopes;

use super::{Evaluator, registers};
use crate::Frame;
use crate::FrameAuthor;
use crate::code::is_api_name;
use crate::inferior::is_system;
use crate::stacks::{LaunchingCall, Toolchain, with_signature};
use debuginfo::{Declared, Function, Image, Line, Location, Type, TypeKind, Variable, View};
use expr::{Names, Usage};
use std::cell::OnceCell;
use std::rc::Rc;
use target::{Missing, ProcessId, Space};

/// The names that are visible at one point in the code, or else the global ones.
pub(crate) struct CodeScope<'a> {
    evaluator: Evaluator<'a>,
    process: Option<ProcessId>,
    point: Option<CodePoint>,
    is_python: bool,
    /// For a frame that launched a kernel.
    launching_call: Option<LaunchingCall>,
    variables: OnceCell<Vec<Variable>>,
    fixes_convenience_variables: bool,
    pub bindings: Option<Rc<Bindings>>,
}

/// An address, and one of the functions that are inlined into each other there.
struct CodePoint {
    image: Image,
    address: u64,
    scope: usize,
    view: View,
    /// The user may mean its locals, which nobody does in the host code of CUDA or of the system.
    has_users_locals: bool,
    function_and_line: OnceCell<(Option<Function>, Option<Line>)>,
}

impl CodePoint {
    fn function_and_line(&self) -> &(Option<Function>, Option<Line>) {
        self.function_and_line.get_or_init(|| {
            let scopes = self.image.scopes_at(self.address, self.view);
            let line = match self.scope.checked_sub(1) {
                Some(inner) => scopes
                    .get(inner)
                    .and_then(|callee| callee.called_at.clone()),
                None => self
                    .image
                    .line_at(self.address, self.view)
                    .map(|row| row.line),
            };
            (
                scopes
                    .into_iter()
                    .nth(self.scope)
                    .map(|scope| scope.function),
                line,
            )
        })
    }

    fn function(&self) -> Option<&Function> {
        self.function_and_line().0.as_ref()
    }

    fn line(&self) -> Option<&Line> {
        self.function_and_line().1.as_ref()
    }

    fn is_ptx(&self) -> bool {
        self.image.is_device() && self.line().is_some_and(|line| line.file.is_ptx)
    }

    fn describes_variables(&self) -> bool {
        self.function()
            .is_some_and(|function| function.ty.is_some())
            && self.image.has_variables()
    }

    /// `None` in host code.
    fn toolchain(&self) -> Option<Toolchain> {
        self.image
            .is_device()
            .then(|| Toolchain::of(&self.image, self.function(), self.line()))
    }
}

/// The namespaces and classes in a qualified name, each with those around it, outermost first.
fn enclosing_scopes(name: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    name.char_indices().filter_map(move |(at, c)| {
        depth += i32::from(matches!(c, '<' | '(')) - i32::from(matches!(c, '>' | ')'));
        (depth == 0 && name[at..].starts_with("::")).then(|| &name[..at])
    })
}

/// A value of device code that is stored nowhere.
fn constant(name: &str, ty: &Type, data: Vec<u8>) -> Variable {
    let location = Location::Constant(data);
    Variable {
        name: name.into(),
        ty: ty.clone(),
        location,
        is_parameter: false,
        is_on_device: true,
        declaration: None,
    }
}

impl<'a> CodeScope<'a> {
    pub fn global(evaluator: Evaluator<'a>) -> Self {
        Self {
            evaluator,
            process: None,
            point: None,
            is_python: false,
            launching_call: None,
            variables: OnceCell::new(),
            fixes_convenience_variables: false,
            bindings: None,
        }
    }

    /// The globals at the addresses where a process has them.
    pub fn of_process(evaluator: Evaluator<'a>, process: ProcessId) -> Self {
        Self {
            process: Some(process),
            ..Self::global(evaluator)
        }
    }

    /// `scope` indexes the functions that `address` is in.
    pub fn at(
        evaluator: Evaluator<'a>,
        process: Option<ProcessId>,
        image: Image,
        address: u64,
        scope: usize,
    ) -> Self {
        let view = evaluator.stacks.settings.view;
        let mut point = CodePoint {
            image,
            address,
            scope,
            view,
            has_users_locals: true,
            function_and_line: OnceCell::new(),
        };
        if !point.image.is_device() {
            let is_cuda = point
                .function()
                .is_some_and(|function| is_api_name(&function.name));
            point.has_users_locals = !is_system(&point.image) && !is_cuda;
        }
        Self {
            process,
            point: Some(point),
            ..Self::global(evaluator)
        }
    }

    pub fn of_frame(evaluator: Evaluator<'a>, frame: &Frame) -> Self {
        let process = Some(frame.thread().process());
        let Some(image) = frame.activation.image.clone() else {
            return Self {
                process,
                is_python: frame.is_python(),
                launching_call: frame.launching_call.clone(),
                ..Self::global(evaluator)
            };
        };
        let has_users_locals =
            image.is_device() || frame.author() != FrameAuthor::Cuda && !is_system(&image);
        let address = frame.activation.code_address;
        let scope = frame.scope;
        let view = evaluator.stacks.settings.view;
        let point = CodePoint {
            image,
            address,
            scope,
            view,
            has_users_locals,
            function_and_line: OnceCell::new(),
        };
        let variables = frame
            .launching_call
            .as_ref()
            .map_or_else(OnceCell::new, |call| call.variables(frame).into());
        Self {
            process,
            point: Some(point),
            launching_call: frame.launching_call.clone(),
            variables,
            ..Self::global(evaluator)
        }
    }

    /// Makes convenience variables constants of their present values, for a condition that is
    /// compiled at each resume.
    pub fn with_convenience_values(self) -> Self {
        Self {
            fixes_convenience_variables: true,
            ..self
        }
    }

    fn convenience_value(&self, name: &str) -> Option<Variable> {
        let value = self
            .fixes_convenience_variables
            .then(|| self.evaluator.store.borrow().get(name))?;
        let bytes = value
            .bytes(&self.evaluator.context_of_process(self.process?))
            .ok()
            .filter(|bytes| bytes.gaps.is_empty())?;
        let is_number = matches!(value.ty().plain(), TypeKind::Base { .. });
        is_number.then(|| constant(name, value.ty(), bytes.data))
    }

    /// The variables that the function has in scope.
    fn variables(&self) -> &[Variable] {
        let Some(point) = &self.point else {
            return &[];
        };
        self.variables.get_or_init(|| {
            let function = self.device_point().and_then(CodePoint::function);
            let signature = function.and_then(|function| {
                self.evaluator
                    .stacks
                    .signature(self.process, &point.image, function, point.view)
            });
            let described = point
                .image
                .variables_at(point.address, point.scope, point.view);
            with_signature(described, signature.as_ref())
        })
    }

    fn device_point(&self) -> Option<&CodePoint> {
        self.point.as_ref().filter(|point| point.image.is_device())
    }

    /// Nearest first. The system's libraries are costly to search, so `is_wanted` says whether one
    /// is worth it.
    fn images(&self, is_wanted: impl Fn(&Image) -> bool) -> Vec<&Image> {
        let own = self.point.as_ref().map(|point| &point.image);
        let others = self
            .evaluator
            .inferior()
            .images_of(self.process)
            .into_iter()
            .filter(|image| !is_system(image) || is_wanted(image));
        own.into_iter().chain(others).collect()
    }

    fn own_scopes(&self) -> impl Iterator<Item = &str> {
        enclosing_scopes(
            self.point
                .as_ref()
                .and_then(CodePoint::function)
                .map_or("", |function| &function.name),
        )
    }

    fn near(&self) -> Option<u64> {
        self.point.as_ref().map(|point| point.address)
    }

    fn unbound_global(&self, name: &str) -> Option<Variable> {
        match self.declared_outside(name) {
            Some(Declared::Value(variable)) => return Some(variable),
            Some(Declared::Aliases(targets)) => return self.aliased(&targets),
            Some(Declared::Type(_)) => return None,
            None => {}
        }
        let variable = self
            .qualifications(name)
            .iter()
            .find_map(|name| self.global_variable(name));
        variable
            .or_else(|| self.functions(name).into_iter().next())
            .or_else(|| {
                let point = self.device_point()?;
                let variable = point
                    .image
                    .ptx_variable(point.address, name.trim_start_matches("::"))?;
                matches!(variable.location, Location::Memory { .. }).then_some(variable)
            })
    }

    fn global_variable(&self, name: &str) -> Option<Variable> {
        let images = self.images(|library| library.symbol(name).is_some());
        let (image, variable) = images
            .iter()
            .find_map(|image| Some((*image, image.global(name, self.near())?)))?;
        if image.is_device() && !matches!(variable.location, Location::Missing(_))
            || matches!(variable.location, Location::Constant(_))
        {
            return Some(variable);
        }
        // The host's namesake of a device variable holds nothing, and may have no place.
        let on_device = |image: &Image| {
            image
                .global(name, None)
                .filter(|other| matches!(other.location, Location::Memory { .. }))
        };
        let loaded = || {
            images
                .iter()
                .filter(|image| image.is_device())
                .find_map(|image| on_device(image))
        };
        if image.is_device() {
            return loaded().or(Some(variable));
        }
        let word = name.rsplit("::").next();
        if !image
            .embedded(word)
            .iter()
            .flatten()
            .any(|unit| on_device(unit).is_some())
        {
            return Some(variable);
        }
        loaded().or(Some(Variable {
            location: Location::Missing(Missing::NotYetAssigned),
            ..variable
        }))
    }

    /// A type of a namespace or a class.
    fn outer_type(&self, name: &str) -> Option<Type> {
        let mut images = self.images(|_| false);
        // nvcc describes a function's typedefs as if they were global.
        if self.is_declared_in_a_block(name.trim_start_matches("::")) {
            images.retain(|image| !image.is_device());
        }
        self.qualifications(name).iter().find_map(|name| {
            images
                .iter()
                .find_map(|image| image.type_named(name, self.near()))
        })
    }

    /// Those on this side, host or device, if there are any.
    fn functions(&self, written: &str) -> Vec<Variable> {
        let name = written.trim_start_matches("::");
        // A kernel's `index` or `time` that is not described must not turn into the C library's.
        let images =
            self.images(|library| self.device_point().is_none() && library.symbol(name).is_some());
        let mut found: Vec<_> = images
            .into_iter()
            .flat_map(|image| {
                image
                    .functions_named(name)
                    .into_iter()
                    .map(|function| (function, image.is_device()))
            })
            .filter(|(function, _)| !function.is_inlined)
            .collect();
        let imported = if found.is_empty() {
            Vec::new()
        } else {
            self.imported(written)
        };
        let distance_of = |function: &Function| {
            let is_this =
                |it: &&declared::Imported| function.name.split('<').next() == Some(&it.name);
            let through_import = imported.iter().filter(is_this).map(|it| it.distance);
            through_import
                .chain(self.distance_of(written, function))
                .min()
        };
        found.retain(|(function, _)| distance_of(function).is_some());
        let distance = |(function, is_device): &(Function, bool)| {
            (
                function.is_host_stub,
                *is_device != self.device_point().is_some(),
                distance_of(function),
            )
        };
        let least = found.iter().map(distance).min();
        found.retain(|other| Some(distance(other)) == least);
        found
            .into_iter()
            .map(|(function, is_on_device)| self.function_variable(name, function, is_on_device))
            .collect()
    }

    /// How many scopes lie between here and a function that `written` may name. `None` if it cannot
    /// mean that one.
    fn distance_of(&self, written: &str, function: &Function) -> Option<usize> {
        let is_absolute = written.starts_with("::");
        let qualifiers = enclosing_scopes(written.trim_start_matches("::")).count();
        let scopes: Vec<_> = enclosing_scopes(&function.name).collect();
        let scopes = &scopes[..scopes.len().saturating_sub(qualifiers)];
        let Some(scope) = scopes
            .iter()
            .rfind(|scope| !scope.ends_with("(anonymous namespace)"))
        else {
            return Some(self.own_scopes().count());
        };
        if let Some(inner) = self
            .own_scopes()
            .position(|own| own == *scope)
            .filter(|_| !is_absolute)
        {
            return Some(self.own_scopes().count() - inner - 1);
        }
        // A using-directive may bring in the user's own function, but never a method.
        let may_be_used =
            qualifiers > 0 || function.ty.is_some() && self.type_named(scope).is_none();
        (may_be_used || function.linkage_name.as_deref() == Some(written)).then_some(usize::MAX)
    }

    /// A `__shared__` or static variable of a device function that describes no variables.
    fn undescribed_static(&self, point: &CodePoint, name: &str) -> Option<Variable> {
        let is_local = |variable: &Variable| {
            variable.name.starts_with("_ZZ") && self.source_declaration(name).is_some()
        };
        (!point.describes_variables()).then(|| {
            point
                .image
                .ptx_variable(point.address, name)
                .filter(is_local)
        })?
    }

    fn function_variable(&self, name: &str, function: Function, is_on_device: bool) -> Variable {
        // What describes an indirect function is its resolver.
        let is_indirect = self.images(|_| true).iter().any(|image| {
            image
                .symbol(name)
                .is_some_and(|symbol| symbol.is_indirect && symbol.address == function.entry)
        });
        let untyped = || expr::undescribed_function(name, result_of_cuda_function(name));
        let space = if is_on_device {
            Space::Generic
        } else {
            Space::Host
        };
        Variable {
            name: function.name,
            ty: function.ty.filter(|_| !is_indirect).unwrap_or_else(untyped),
            location: Location::Memory {
                space,
                base: None,
                offset: function.entry as i64,
            },
            is_parameter: false,
            is_on_device,
            declaration: None,
        }
    }
}

impl Names for CodeScope<'_> {
    fn local(&self, name: &str) -> Option<Variable> {
        let point @ CodePoint { image, address, .. } = self.point.as_ref()?;
        let is_admitted = |local: &Variable| {
            self.bindings
                .as_ref()
                .is_none_or(|bindings| bindings.admits(name, local))
        };
        if let Some(declared) = self.value_inside(name).filter(is_admitted) {
            return Some(declared);
        }
        let named = self
            .variables()
            .iter()
            .filter(|variable| variable.name == name && is_admitted(variable));
        // A local hides a parameter.
        named
            .min_by_key(|variable| variable.is_parameter)
            .cloned()
            .or_else(|| {
                self.device_point()?;
                let in_ptx = || match point.is_ptx() || point.line().is_none() {
                    true => image.ptx_variable(*address, name),
                    false => self.undescribed_static(point, name),
                };
                registers::builtin_variable(name)
                    .or_else(in_ptx)
                    .filter(is_admitted)
            })
    }

    fn global(&self, name: &str) -> Option<Variable> {
        let bound = self
            .bindings
            .as_ref()
            .and_then(|it| it.global(name, self.process, |whole| self.unbound_global(whole)));
        bound.or_else(|| self.unbound_global(name))
    }

    fn check_not_hidden(&self, name: &str, found: &Variable, usage: Usage) -> expr::Result<()> {
        if self
            .bindings
            .as_ref()
            .is_some_and(|bindings| bindings.has(name))
        {
            return Ok(());
        }
        self.objection(name, found, usage)
            .map_or(Ok(()), |objection| Err(expr::Error::Hidden(objection)))
    }

    fn overloads(&self, name: &str) -> Vec<Variable> {
        match self
            .declared_inside(name)
            .or_else(|| self.declared_outside(name))
        {
            Some(Declared::Aliases(targets))
                if let Some(found) = self.aliased_functions(&targets) =>
            {
                found
            }
            _ => self.functions(name),
        }
    }

    fn register(&self, name: &str) -> Option<Variable> {
        let CodePoint { image, address, .. } = self.point.as_ref()?;
        if !image.is_device() {
            return registers::host_register(name);
        }
        image
            .ptx_variable(*address, &format!("%{name}"))
            .or_else(|| registers::device_register(name))
            .or_else(|| {
                let is_register =
                    |variable: &Variable| matches!(variable.location, Location::Register(_));
                image
                    .ptx_variable(*address, name)
                    .filter(is_register)
                    .or_else(|| self.convenience_value(name))
            })
    }

    fn type_named(&self, name: &str) -> Option<Type> {
        match self
            .declared_inside(name)
            .or_else(|| self.declared_outside(name))
        {
            Some(Declared::Type(ty)) => Some(ty),
            Some(Declared::Aliases(targets)) => {
                targets.iter().find_map(|target| self.outer_type(target))
            }
            _ if self.has_undescribed_type(name) => None,
            _ => self.outer_type(name),
        }
    }

    fn macro_named(&self, name: &str) -> Option<debuginfo::Macro> {
        self.macro_in_force(name)
    }

    fn pointer_space(&self) -> Space {
        if self.device_point().is_some() {
            Space::Generic
        } else {
            Space::Host
        }
    }
}

/// What `name` returns, if it is one of CUDA's public functions and that is not a struct.
fn result_of_cuda_function(name: &str) -> Option<expr::KnownResult> {
    let function = cuda_api::Function::find(name).filter(|function| function.is_public())?;
    match function.role {
        cuda_api::Role::DescribeChannel => None,
        cuda_api::Role::DescribeError => Some(expr::KnownResult::Text),
        _ => Some(expr::KnownResult::Int),
    }
}
