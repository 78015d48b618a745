//! Whether a name may belong to a local that the debug information does not give, and so not to
//! what was found.

use super::{CodePoint, CodeScope, enclosing_scopes};
use crate::declarations::{self, DeclaredKind, InScope, Local};
use crate::stacks::Toolchain;
use debuginfo::{Declared, Line, Location, TypeKind, Variable};
use expr::{Names, Usage};
use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

type ByLine<T> = RefCell<HashMap<(PathBuf, u32), T>>;

/// What the source declares at each line that a name has been looked up at. A condition asks for
/// every thread.
#[derive(Default)]
pub(crate) struct SourceScopes {
    scopes: ByLine<Option<Rc<InScope>>>,
    /// Whether the line's function declares nothing but variables up to there.
    has_only_variables: ByLine<bool>,
}

/// A sentence that says why `name` has no value here, where the source declares it.
fn declared_but_unknown(point: &CodePoint, name: &str, line: u32) -> String {
    match point.toolchain().filter(|_| !point.describes_variables()) {
        Some(toolchain) => {
            format!(
                "\"{name}\" is a local, which line {line} declares. {}",
                toolchain.lack_of_variables()
            )
        }
        None => {
            format!(
                "The compiler dropped \"{name}\", which line {line} declares, so it has no \
                 value: <optimized out>."
            )
        }
    }
}

fn lack_of_debug_file(file: &Path) -> String {
    format!(
        "This code's variables are described in {}, which is missing or from another build.",
        file.display()
    )
}

fn lack_of_alias(name: &str, target: &str) -> String {
    format!("\"{name}\" means \"{target}\" here, which the debug information does not describe.")
}

impl CodeScope<'_> {
    /// Why `name` may not mean `found`, as whole sentences.
    pub(super) fn objection(&self, name: &str, found: &Variable, usage: Usage) -> Option<String> {
        if name.contains("::") {
            return None;
        }
        let is_local = self.local(name).is_some();
        let reason = if is_local {
            self.objection_to_local(name, found)
        } else {
            self.objection_to_global(name, found, usage)
        }?;
        let way_out = match self
            .global(&format!("::{name}"))
            .or_else(|| self.global(name))
        {
            Some(global) if global.name.contains("::") => {
                format!(" The global is \"{}\".", global.name)
            }
            Some(_) => format!(" The global is \"::{name}\"."),
            None => String::new(),
        };
        Some(reason + &way_out)
    }

    /// Why a name that means nothing here may still be a variable, as whole sentences.
    pub fn why_unknown(&self, name: &str) -> Option<String> {
        let unknown = expr::Error::UnknownSymbol(name.into());
        if self.is_python {
            return Some(format!(
                "{unknown} {}",
                self.launching_call.as_ref()?.why_unknown()?
            ));
        }
        let point = self.point.as_ref()?;
        if let Some(file) = point.image.missing_debug_file(point.address) {
            return Some(format!("{unknown} {}", lack_of_debug_file(&file)));
        }
        match point
            .toolchain()
            .filter(|_| !point.describes_variables() && !point.is_ptx())
        {
            Some(toolchain) => Some(format!("{unknown} {}", toolchain.lack_of_variables())),
            None => Some(self.lack_of(point, &self.source_declaration(name)?)),
        }
    }

    fn objection_to_local(&self, name: &str, found: &Variable) -> Option<String> {
        let point = self.point.as_ref()?;
        if let Some(call) = self
            .launching_call
            .as_ref()
            .filter(|_| matches!(found.location, Location::Missing(_)))
        {
            return call
                .why_unknown()
                .map(|why| format!("\"{name}\" is a local of this frame. {why}"));
        }
        if self.value_inside(name).is_some() {
            return None;
        }
        if let Some(line) = self.unseen_enumerator(name, found) {
            return Some(format!(
                "\"{name}\" may be the enumerator that line {line} declares. The debug \
                 information does not say where that is in scope."
            ));
        }
        if self.is_surely_variable(name) {
            return None;
        }
        let is_no_variable = |local: &Local| {
            matches!(
                local.kind,
                DeclaredKind::Alias(_) | DeclaredKind::Enumerator
            )
        };
        if let Some(local) = self
            .source_declaration(name)
            .filter(|it| is_no_variable(it) && self.is_in_function(it))
        {
            return Some(self.lack_of(point, &local));
        }
        // nvcc leaves no trace of a variable that nothing uses, which may hide one of an outer
        // block.
        let own = found
            .declaration
            .filter(|_| point.image.is_device())?
            .line?;
        let source = self.source_scope()?;
        let here = point.line()?.number;
        let mut lines = source
            .locals
            .iter()
            .filter(|local| local.name == name && !local.is_conditional)
            .map(|local| local.line);
        let inner = lines
            .any(|line| line == own)
            .then(|| lines.rfind(|&line| own < line && line < here))??;
        let is_at_brace = self
            .source_text(point.line()?)?
            .trim_start()
            .starts_with('}');
        (!is_at_brace).then(|| declared_but_unknown(point, name, inner))
    }

    fn objection_to_global(&self, name: &str, found: &Variable, usage: Usage) -> Option<String> {
        let may_be_local = |lack: &str| Some(format!("\"{name}\" may be a local. {lack}"));
        if self.is_python {
            let lack = self
                .launching_call
                .as_ref()
                .and_then(|call| call.why_unknown());
            let absent = || format!("This Python frame has no variable \"{name}\" that is known.");
            let objection = lack
                .and_then(|lack| may_be_local(&lack))
                .unwrap_or_else(absent);
            return (usage == Usage::Operand).then_some(objection);
        }
        let point = self.point.as_ref().filter(|point| point.has_users_locals)?;
        let toolchain = point.toolchain();
        if point.is_ptx() || toolchain.is_some_and(Toolchain::is_python) {
            return (!found.is_on_device)
                .then(|| format!("This device code has no variable \"{name}\" that is known."));
        }
        if let Some(local) = self.source_declaration(name) {
            return (!self.is_declared_by(&local, found, usage))
                .then(|| self.lack_of(point, &local));
        }
        if let Some(Declared::Aliases(targets)) = self
            .declared_inside(name)
            .filter(|_| usage == Usage::Operand)
        {
            return Some(lack_of_alias(name, targets.first()?));
        }
        let is_function = matches!(found.ty.plain(), TypeKind::Function { .. });
        let is_own_function = is_function && !point.image.functions_named(name).is_empty();
        if point.describes_variables()
            || usage == Usage::Callee
            || is_own_function
            || self.source_rules_out_locals()
        {
            return None;
        }
        may_be_local(toolchain.map_or(
            "This code has no debug information.",
            Toolchain::lack_of_variables,
        ))
    }

    /// Whether the source shows all that can hide a global. In a method, a member that is declared
    /// elsewhere can.
    fn source_rules_out_locals(&self) -> bool {
        let Some((source, function)) = self
            .source_scope()
            .zip(self.point.as_ref().and_then(CodePoint::function))
        else {
            return false;
        };
        let innermost = enclosing_scopes(&function.name)
            .last()
            .and_then(|scope| scope.rsplit("::").next());
        let is_namespace = |scope: &str| {
            scope.starts_with('(') || source.namespaces.iter().any(|open| open == scope)
        };
        function.is_kernel || innermost.is_none_or(is_namespace)
    }

    /// Whether `found`, which is none of the function's own variables, is what `local` declares.
    fn is_declared_by(&self, local: &Local, found: &Variable, usage: Usage) -> bool {
        // A static local is found among the globals.
        found
            .declaration
            .is_some_and(|declaration| declaration.line == Some(local.line))
            || self.declared_outside(&local.name).is_some()
                && !matches!(local.kind, DeclaredKind::Alias(_))
                && (local.kind != DeclaredKind::Variable || !self.is_in_function(local))
            || match &local.kind {
                DeclaredKind::Member(owner) => {
                    enclosing_scopes(&found.name).any(|scope| debuginfo::bare(scope) == owner)
                }
                // The standard library takes the C library's functions as they are.
                DeclaredKind::Alias(target) => {
                    usage == Usage::Callee && target.starts_with("std::")
                }
                _ => false,
            }
    }

    /// A sentence that says why what the source declares has no value here.
    fn lack_of(&self, point: &CodePoint, local: &Local) -> String {
        let Local {
            name, line, kind, ..
        } = local;
        match kind {
            _ if local.is_conditional => {
                format!(
                    "\"{name}\" may be what line {line} declares, unless the preprocessor left \
                     that out."
                )
            }
            DeclaredKind::Alias(target) => lack_of_alias(name, target),
            DeclaredKind::Type | DeclaredKind::TemplateParameter { .. } => {
                let what = if *kind == DeclaredKind::Type {
                    "type"
                } else {
                    "template parameter"
                };
                format!(
                    "\"{name}\" is a {what}, which line {line} declares. The debug \
                     information does not describe it."
                )
            }
            DeclaredKind::Member(owner) => {
                format!(
                    "\"{name}\" is a member of \"{owner}\", which line {line} declares. Its \
                     value is not known here."
                )
            }
            DeclaredKind::Variable
                if point.describes_variables() && !self.is_in_function(local) =>
            {
                format!(
                    "\"{name}\" is a local of an enclosing function, which line {line} \
                     declares, and is not captured."
                )
            }
            _ => declared_but_unknown(point, name, *line),
        }
    }

    /// Whether `name` is a described variable of a host function that declares nothing else that
    /// could hide it. That is so for most names, and saves parsing the whole file at each step.
    pub(super) fn is_surely_variable(&self, name: &str) -> bool {
        let has_only_variables = || {
            let point = self.point.as_ref()?;
            let (start, here) = (point.function()?.declared_at.as_ref()?, point.line()?);
            let process = self.evaluator.inferior().processes.get(&self.process?)?;
            let mut known = process.source_scopes.has_only_variables.borrow_mut();
            let key = (here.file.path.clone(), here.number);
            if let Some(&answer) = known.get(&key) {
                return Some(answer);
            }
            let lines = self.evaluator.stacks.sources.lines(&here.file).ok()?;
            let above = lines.get(start.number as usize - 1..here.number as usize)?;
            let answer =
                start.file.path == here.file.path && declarations::has_only_variables(above);
            known.insert(key, answer);
            Some(answer)
        };
        self.device_point().is_none()
            && self.variables().iter().any(|it| it.name == name)
            && has_only_variables() == Some(true)
    }

    /// Whether the function itself declares it, and not one around it.
    pub(super) fn is_in_function(&self, local: &Local) -> bool {
        let point = self
            .point
            .as_ref()
            .filter(|point| point.describes_variables());
        point
            .and_then(|point| point.function()?.declared_at.as_ref())
            .is_none_or(|start| local.line >= start.number)
    }

    /// The source's nearest declaration of `name` in a function, a class or a template.
    pub(super) fn source_declaration(&self, name: &str) -> Option<Local> {
        let point = self.point.as_ref()?;
        let function = point.function()?;
        let start = function
            .declared_at
            .as_ref()
            .filter(|_| point.describes_variables());
        if start
            .zip(point.line())
            .is_some_and(|(start, here)| start.file.path != here.file.path)
        {
            return None;
        }
        let source = self.source_scope()?;
        // Brackets that the preprocessor leaves out can make an earlier function seem open.
        let is_nested = function.name.contains(")::") || function.name.contains("operator()");
        let counts = |local: &Local| match local.kind {
            // One that was compiled, and that the code uses, is among those described.
            DeclaredKind::Variable if local.is_conditional && point.describes_variables() => false,
            DeclaredKind::Variable => is_nested || self.is_in_function(local),
            _ => true,
        };
        let member = || {
            let classes: Vec<_> = self.own_scopes().collect();
            classes
                .iter()
                .rev()
                .find_map(|class| source.member(debuginfo::bare(class), name))
        };
        source
            .locals
            .iter()
            .rfind(|local| local.name == name && counts(local))
            .or_else(member)
            .cloned()
    }

    fn source_text(&self, line: &Line) -> Option<String> {
        self.evaluator
            .stacks
            .sources
            .lines(&line.file)
            .ok()?
            .get((line.number as usize).checked_sub(1)?)
            .cloned()
    }

    /// `None` unless this is C or C++ whose source is at hand.
    pub(super) fn source_scope(&self) -> Option<Rc<InScope>> {
        let point = self.point.as_ref().filter(|point| !point.is_ptx())?;
        let line = point.line().filter(|line| is_c_or_cpp(line))?;
        let read = || {
            let lines = self.evaluator.stacks.sources.lines(&line.file).ok()?;
            declarations::in_scope(&lines, line.number).map(Rc::new)
        };
        let Some(process) = self
            .process
            .and_then(|process| self.evaluator.inferior().processes.get(&process))
        else {
            return read();
        };
        let key = (line.file.path.clone(), line.number);
        let mut known = process.source_scopes.scopes.borrow_mut();
        let scope = known.entry(key).or_default();
        // The user may yet say where the source is.
        *scope = scope.take().or_else(read);
        scope.clone()
    }
}

/// The standard library's headers, and programs that NVRTC is given, may have no extension.
pub(super) fn is_c_or_cpp(line: &Line) -> bool {
    const EXTENSIONS: [&str; 15] = [
        "c", "cc", "cpp", "cxx", "c++", "cu", "cuh", "h", "hh", "hpp", "hxx", "inc", "inl", "ipp",
        "tcc",
    ];
    line.file.path.extension().is_none_or(|extension| {
        EXTENSIONS
            .iter()
            .any(|it| extension.eq_ignore_ascii_case(it))
    })
}
