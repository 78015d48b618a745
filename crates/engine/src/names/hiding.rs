//! Whether a name may belong to a local that the debug information does not give, and so not to what was found.

use super::{CodeScope, Place, enclosing_scopes};
use crate::declarations::{self, InScope};
use crate::frames::Toolchain;
use debuginfo::{Line, Location, TypeKind, Variable};
use expr::{Names, Usage};
use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

/// What the source declares at each line that a name has been looked up at. A condition asks for every thread.
pub(crate) type SourceScopes = RefCell<HashMap<(PathBuf, u32), Option<Rc<InScope>>>>;

/// A sentence that says why `name` has no value here, where the source declares it.
fn declared_but_unknown(place: &Place, name: &str, line: u32) -> String {
    match place.toolchain().filter(|_| !place.describes_variables()) {
        Some(toolchain) => {
            format!("\"{name}\" is a local, which line {line} declares. {}", toolchain.lack_of_variables())
        }
        None => {
            format!("The compiler dropped \"{name}\", which line {line} declares, so it has no value: <optimized out>.")
        }
    }
}

impl CodeScope<'_> {
    /// Why `name` may not mean `found`, as whole sentences.
    pub(super) fn objection(&self, name: &str, found: &Variable, usage: Usage) -> Option<String> {
        if name.contains("::") {
            return None;
        }
        let is_local = self.local(name).is_some();
        let reason =
            if is_local { self.doubt_of_local(name, found) } else { self.doubt_of_global(name, found, usage) }?;
        let way_out = match self.global(&format!("::{name}")).or_else(|| self.global(name)) {
            Some(global) if global.name.contains("::") => format!(" The global is \"{}\".", global.name),
            Some(_) => format!(" The global is \"::{name}\"."),
            None => String::new(),
        };
        Some(reason + &way_out)
    }

    /// Why a name that means nothing here may still be a variable, as whole sentences.
    pub fn why_unknown(&self, name: &str) -> Option<String> {
        let unknown = expr::Error::UnknownSymbol(name.into());
        if self.is_python {
            return Some(format!("{unknown} {PYTHON_FRAME}"));
        }
        let place = self.place.as_ref()?;
        match place.toolchain().filter(|_| !place.describes_variables() && !place.is_ptx()) {
            Some(toolchain) => Some(format!("{unknown} {}", toolchain.lack_of_variables())),
            None => Some(declared_but_unknown(place, name, self.declaration_line(name)?)),
        }
    }

    fn doubt_of_local(&self, name: &str, found: &Variable) -> Option<String> {
        let place = self.place.as_ref()?;
        if let Some(call) = self.launching_call.as_ref().filter(|_| matches!(found.location, Location::Missing(_))) {
            return call.why_unknown().map(|why| format!("\"{name}\" is a local of this frame. {why}"));
        }
        // nvcc leaves no trace of a variable that nothing uses, which may hide one of an outer block.
        let own = found.declaration.filter(|_| place.image.is_device())?.line?;
        let (source, here) = (self.source_scope()?, place.line()?.number);
        let mut lines = source.locals.iter().filter(|local| local.name == name).map(|local| local.line);
        let inner = lines.any(|line| line == own).then(|| lines.rfind(|&line| own < line && line < here))??;
        let is_at_brace = self.source_text(place.line()?)?.trim_start().starts_with('}');
        (!is_at_brace).then(|| declared_but_unknown(place, name, inner))
    }

    fn doubt_of_global(&self, name: &str, found: &Variable, usage: Usage) -> Option<String> {
        let may_be_local = |lack: &str| Some(format!("\"{name}\" may be a local. {lack}"));
        if self.is_python {
            return may_be_local(PYTHON_FRAME).filter(|_| usage == Usage::Operand);
        }
        let place = self.place.as_ref().filter(|place| place.has_users_locals)?;
        let toolchain = place.toolchain();
        if place.is_ptx() || toolchain.is_some_and(Toolchain::is_python) {
            return (!found.is_on_device)
                .then(|| format!("This device code has no variable \"{name}\" that is known."));
        }
        if let Some(line) = self.declaration_line(name) {
            // A static local is found among the globals.
            let is_that_one = found.declaration.is_some_and(|declaration| declaration.line == Some(line));
            return (!is_that_one).then(|| declared_but_unknown(place, name, line));
        }
        let is_function = matches!(found.ty.plain(), TypeKind::Function { .. });
        let is_own_function = is_function && !place.image.functions_named(name).is_empty();
        if place.describes_variables() || usage == Usage::Callee || is_own_function || self.source_rules_out_locals() {
            return None;
        }
        may_be_local(toolchain.map_or("This code has no debug information.", Toolchain::lack_of_variables))
    }

    /// Whether the source shows all that can hide a global. In a method, a member that is declared elsewhere can.
    fn source_rules_out_locals(&self) -> bool {
        let Some((source, function)) = self.source_scope().zip(self.place.as_ref().and_then(Place::function)) else {
            return false;
        };
        let innermost = enclosing_scopes(&function.name).last().and_then(|scope| scope.rsplit("::").next());
        let is_namespace = |scope: &str| scope.starts_with('(') || source.namespaces.iter().any(|open| open == scope);
        function.is_kernel || innermost.is_none_or(is_namespace)
    }

    /// The line on which the source declares the local `name` that is in scope.
    pub(super) fn declaration_line(&self, name: &str) -> Option<u32> {
        let place = self.place.as_ref()?;
        let start = match place.function()?.declared_at.as_ref().filter(|_| place.describes_variables()) {
            Some(start) if start.file.path != place.line()?.file.path => return None,
            start => start.map_or(0, |start| start.number),
        };
        let source = self.source_scope()?;
        source.locals.iter().rfind(|local| local.name == name && local.line >= start).map(|local| local.line)
    }

    fn source_text(&self, line: &Line) -> Option<String> {
        self.engine.sources.lines(&line.file).ok()?.get((line.number as usize).checked_sub(1)?).cloned()
    }

    /// `None` unless this is C or C++ whose source is at hand.
    fn source_scope(&self) -> Option<Rc<InScope>> {
        let place = self.place.as_ref().filter(|place| !place.is_ptx())?;
        let line = place.line().filter(|line| is_c_or_cpp(line))?;
        let read = || {
            let lines = self.engine.sources.lines(&line.file).ok()?;
            Some(Rc::new(declarations::in_scope(lines.get(..line.number as usize)?)))
        };
        let Some(process) = self.pid.and_then(|pid| self.engine.processes.get(&pid)) else { return read() };
        let key = (line.file.path.clone(), line.number);
        let mut known = process.source_scopes.borrow_mut();
        let scope = known.entry(key).or_default();
        // The user may yet say where the source is.
        *scope = scope.take().or_else(read);
        scope.clone()
    }
}

const PYTHON_FRAME: &str = "The variables of a Python frame cannot be read.";

/// The standard library's headers, and programs that NVRTC is given, may have no extension.
fn is_c_or_cpp(line: &Line) -> bool {
    const EXTENSIONS: [&str; 15] =
        ["c", "cc", "cpp", "cxx", "c++", "cu", "cuh", "h", "hh", "hpp", "hxx", "inc", "inl", "ipp", "tcc"];
    line.file.path.extension().is_none_or(|extension| EXTENSIONS.iter().any(|it| extension.eq_ignore_ascii_case(it)))
}
