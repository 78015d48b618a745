//! Names that are neither the function's variables nor plain globals: template parameters, local
//! enumerators and types, static members, and what `using` brings in. DWARF gives them on the host.
//! nvcc leaves most out of device code, where the source and the function's name stand in.

use super::{CodeScope, constant, enclosing_scopes};
use crate::declarations::{self, DeclaredKind, Local};
use debuginfo::{Declared, Import, Scopes, TypeKind, Variable};

/// A qualified name that `using` makes visible.
pub(super) struct Imported {
    pub name: String,
    /// How many scopes lie between the function and the one that it appears in.
    pub distance: usize,
}

fn qualified(scope: &str, name: &str) -> String {
    if scope.is_empty() {
        name.into()
    } else {
        format!("{scope}::{name}")
    }
}

impl CodeScope<'_> {
    fn scopes(&self) -> Option<Scopes<'_>> {
        let point = self.point.as_ref().filter(|point| !point.is_ptx())?;
        point.image.declaring_scopes(point.address, point.scope)
    }

    /// What the function declares `name` as, unless that is one of its variables.
    pub(super) fn declared_inside(&self, name: &str) -> Option<Declared> {
        if name.contains("::") {
            return None;
        }
        let described = |line| self.scopes()?.in_function(name, line);
        // A macro may have declared what the source does not show.
        if self.is_surely_variable(name) && described(None).is_none() {
            return None;
        }
        let Some(local) = self.source_declaration(name) else {
            let found = described(None).filter(|_| !self.is_declared_in_a_block(name))?;
            let lines = self.scopes()?.enumerator_lines(name);
            if lines.is_empty() {
                return Some(found);
            }
            let nearest = lines.into_iter().filter(|&it| self.may_see(it)).max()?;
            return described(Some(nearest));
        };
        let is_device = self.device_point().is_some();
        match local.kind {
            DeclaredKind::Variable | DeclaredKind::Member(_) => {
                described(None).filter(|_| !self.is_declared_in_a_block(name))
            }
            _ if local.is_conditional && is_device => None,
            DeclaredKind::Alias(target) if is_device => Some(Declared::Aliases(vec![target])),
            DeclaredKind::TemplateParameter { template, is_type } => {
                let described = described(None).filter(|_| !self.is_declared_in_a_block(name));
                described
                    .or_else(|| self.declared_outside(name))
                    .or_else(|| self.template_argument(name, template, is_type))
            }
            DeclaredKind::Type if is_device => described(Some(local.line)).or_else(|| {
                self.scopes()?
                    .type_declared_on(name, local.line)
                    .map(Declared::Type)
            }),
            _ => described(Some(local.line)),
        }
    }

    /// The line of an enumerator that the source does not show, as from a macro, and that may hide
    /// `variable`. Compilers describe it outside its block, which may also be the macro's own.
    pub(super) fn unseen_enumerator(&self, name: &str, variable: &Variable) -> Option<u32> {
        let own = variable.declaration?.line?;
        let here = self.point.as_ref()?.line()?.number;
        let is_shown = |line| {
            let is_it = |it: &Local| it.name == name && (line..=here).contains(&it.line);
            self.source_scope()
                .is_some_and(|source| source.in_any_block.iter().any(is_it))
        };
        let mut lines = self.scopes()?.enumerator_lines(name).into_iter();
        lines.rfind(|&line| own <= line && self.may_see(line) && !is_shown(line))
    }

    /// Whether what a line of the function declares may be in scope here.
    fn may_see(&self, line: u32) -> bool {
        let is_out_of_scope = || {
            let point = self.point.as_ref()?;
            let (start, here) = (point.function()?.declared_at.as_ref()?, point.line()?);
            (start.file.path == here.file.path && start.number <= line).then_some(())?;
            if here.number < line {
                return Some(true);
            }
            let lines = self.evaluator.stacks.sources.lines(&here.file).ok()?;
            let between = lines.get((line as usize).checked_sub(1)?..here.number as usize - 1)?;
            Some(declarations::leaves_block(between))
        };
        is_out_of_scope() != Some(true)
    }

    /// Whether some function of the source declares `name` as no variable. Compilers blur where
    /// that is in scope.
    pub(super) fn is_declared_in_a_block(&self, name: &str) -> bool {
        self.source_scope()
            .is_some_and(|source| source.in_any_block.iter().any(|local| local.name == name))
    }

    /// The same as [`Self::declared_inside`], if it has a value.
    pub(super) fn value_inside(&self, name: &str) -> Option<Variable> {
        match self.declared_inside(name)? {
            Declared::Value(variable) => Some(variable),
            Declared::Aliases(targets) => self.aliased(&targets),
            Declared::Type(_) => None,
        }
    }

    /// What the classes and functions around the function declare `name` as.
    pub(super) fn declared_outside(&self, name: &str) -> Option<Declared> {
        self.scopes()
            .filter(|_| !name.contains("::"))?
            .around_function(name)
    }

    /// Whether the source declares `name` as a type, which then hides any other that is described.
    pub(super) fn has_undescribed_type(&self, name: &str) -> bool {
        let is_type = |local: Local| match local.kind {
            DeclaredKind::Type => self.is_in_function(&local),
            kind => matches!(kind, DeclaredKind::TemplateParameter { .. }),
        };
        !self.is_surely_variable(name) && self.source_declaration(name).is_some_and(is_type)
    }

    /// `template` counts those around the place, from the outermost.
    fn template_argument(&self, name: &str, template: usize, is_type: bool) -> Option<Declared> {
        let source = self.source_scope()?;
        let instances = debuginfo::instances(&self.point.as_ref()?.function()?.name);
        // A generic lambda adds an instance at the end, and the class of a specialised method one
        // at the start.
        let instance = instances
            .iter()
            .skip(template)
            .find_map(|it| source.templates.get(template)?.argument(name, it))?;
        let context = self.process.map_or_else(
            || self.evaluator.context_of_file(),
            |process| self.evaluator.context_of_process(process),
        );
        if is_type {
            let pointer =
                expr::Expression::parse(&format!("({instance} *) 0"), &TypesOnly(self)).ok()?;
            let TypeKind::Pointer(ty) = pointer.evaluate(&context).ok()?.ty().kind().clone() else {
                return None;
            };
            return Some(Declared::Type(ty));
        }
        let value = expr::Expression::parse(instance, &TypesOnly(self))
            .ok()?
            .evaluate(&context)
            .ok()?;
        let is_number = matches!(
            value.ty().plain(),
            TypeKind::Base { .. } | TypeKind::Enum(_)
        );
        let bytes = value
            .bytes(&context)
            .ok()
            .filter(|_| is_number && value.address().is_none())?;
        Some(Declared::Value(constant(name, value.ty(), bytes.data)))
    }

    /// The variable or the function that one of these qualified names has.
    pub(super) fn aliased(&self, targets: &[String]) -> Option<Variable> {
        let mut names = targets
            .iter()
            .flat_map(|target| self.qualifications(target));
        names
            .find_map(|name| self.global_variable(&name))
            .or_else(|| self.aliased_functions(targets)?.pop())
    }

    /// `None` in place of no functions.
    pub(super) fn aliased_functions(&self, targets: &[String]) -> Option<Vec<Variable>> {
        Some(
            targets
                .iter()
                .flat_map(|target| self.functions(target))
                .collect::<Vec<_>>(),
        )
        .filter(|all| !all.is_empty())
    }

    /// The namespaces and classes around the function, from the innermost to the global namespace,
    /// whose name is empty.
    fn scopes_outwards(&self) -> Vec<&str> {
        let mut scopes: Vec<_> = std::iter::once("").chain(self.own_scopes()).collect();
        scopes.reverse();
        scopes
    }

    /// What using-directives, and the using-declarations of namespaces, may make `name` mean.
    pub(super) fn imported(&self, name: &str) -> Vec<Imported> {
        if name.starts_with("::") {
            return Vec::new();
        }
        let mut imports = self
            .scopes()
            .map(|scopes| scopes.imports(name))
            .unwrap_or_default();
        if let Some(source) = self.device_point().and_then(|_| self.source_scope()) {
            imports.extend(source.imports.iter().cloned());
        }
        let scopes = self.scopes_outwards();
        // The source's targets may be relative to any scope.
        let spellings = |target: &str, from: usize| match target.strip_prefix("::") {
            Some(absolute) => vec![absolute.to_owned()],
            None => scopes[from..]
                .iter()
                .map(|scope| qualified(scope, target))
                .collect(),
        };
        let mut found = Vec::new();
        for import in &imports {
            match import {
                // Its names appear in the nearest namespace that holds both it and the directive.
                Import::Namespace(target) => {
                    found.extend(spellings(target, 0).iter().map(|namespace| {
                        let name = qualified(namespace, name);
                        let holds =
                            |scope: &&str| enclosing_scopes(&name).any(|outer| outer == *scope);
                        Imported {
                            distance: scopes.iter().position(holds).unwrap_or(scopes.len() - 1),
                            name,
                        }
                    }))
                }
                Import::Name { into, target } if debuginfo::bare(target) == name => {
                    let Some(distance) = scopes.iter().position(|scope| scope == into) else {
                        continue;
                    };
                    found.extend(
                        spellings(target, distance)
                            .into_iter()
                            .map(|name| Imported { name, distance }),
                    );
                }
                Import::Name { .. } => {}
            }
        }
        found
    }

    /// The whole names that `name` may have in the namespaces and classes around the function,
    /// nearest first.
    pub(super) fn qualifications(&self, name: &str) -> Vec<String> {
        if let Some(global) = name.strip_prefix("::") {
            return vec![global.into()];
        }
        let own = self.scopes_outwards().into_iter().enumerate();
        let mut all: Vec<_> = own
            .map(|(distance, scope)| Imported {
                name: qualified(scope, name),
                distance,
            })
            .collect();
        all.extend(self.imported(name));
        all.sort_by_key(|it| it.distance);
        all.into_iter().map(|it| it.name).collect()
    }
}

/// The names in a template's arguments, which are whole, and so mean the same everywhere.
struct TypesOnly<'a>(&'a CodeScope<'a>);

impl expr::Names for TypesOnly<'_> {
    fn local(&self, _: &str) -> Option<Variable> {
        None
    }

    fn global(&self, _: &str) -> Option<Variable> {
        None
    }

    fn register(&self, _: &str) -> Option<Variable> {
        None
    }

    fn type_named(&self, name: &str) -> Option<debuginfo::Type> {
        self.0.outer_type(&format!("::{name}"))
    }

    fn pointer_space(&self) -> target::Space {
        self.0.pointer_space()
    }
}
