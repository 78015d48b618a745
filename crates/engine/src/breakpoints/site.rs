//! One address in the code that a breakpoint has been resolved to.

use crate::Evaluator;
use crate::evaluation::CodeScope;
use debuginfo::{Function, Image, Line};
use expr::Expression;
use std::collections::HashSet;
use std::hash::Hash;
use std::rc::Rc;
use target::ProcessId;

/// Which side a [`Site`] is on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum SiteKind {
    /// In the executable or a library.
    Host,
    /// In a module that a device has loaded.
    Device,
    /// In device code that the program embeds and has not loaded. The address is made up.
    Embedded,
}

/// What GDB calls a location of a breakpoint.
#[derive(Clone)]
pub struct Site {
    /// Which side it is on.
    pub kind: SiteKind,
    /// The instruction that stops.
    pub address: u64,
    /// The function that the user meant, which may be inlined.
    pub function: Option<Function>,
    /// The line that a stop there shows.
    pub line: Option<Line>,
    /// The user can disable one site of a breakpoint.
    pub is_enabled: bool,
    /// `None` in the program's file.
    pub(super) process: Option<ProcessId>,
    pub(super) image: Image,
    /// The host object that embeds `image`.
    pub(super) container: Option<Image>,
    /// The breakpoint's condition as it reads here.
    pub(super) condition: Option<Result<Rc<Expression>, expr::Error>>,
}

impl Site {
    /// The parameters and locals of its function there.
    pub fn variables(&self, view: debuginfo::View) -> Vec<debuginfo::Variable> {
        self.image
            .variables_at(self.address, self.scope(view), view)
    }

    /// How many inlined calls at its address lie inside its own function.
    pub(super) fn scope(&self, view: debuginfo::View) -> usize {
        let Some(function) = &self.function else {
            return 0;
        };
        let scopes = self.image.scopes_at(self.address, view);
        scopes
            .iter()
            .position(|scope| {
                (scope.function.entry, &scope.function.name) == (function.entry, &function.name)
            })
            .unwrap_or(0)
    }

    /// Whether only the emulator runs its code, if that runs the kernels which fit `globs`. See
    /// [`backend::CudaEvent::NotEmulated`] for the `exceptions`.
    pub(super) fn is_emulated(
        &self,
        globs: &[String],
        exceptions: &HashSet<Option<String>>,
    ) -> bool {
        if globs.is_empty() || exceptions.contains(&None) {
            return false;
        }
        let owner = self
            .image
            .scopes_at(self.address, debuginfo::View::Source)
            .pop();
        let Some(kernel) = owner.map(|scope| scope.function).filter(|it| it.is_kernel) else {
            // Any kernel may call a device function.
            return exceptions.is_empty() && globs.iter().any(|glob| glob == "*");
        };
        let symbol = self.image.symbol_at(kernel.entry).map(|symbol| symbol.name);
        let symbol = symbol.or(kernel.linkage_name).unwrap_or(kernel.name);
        globs
            .iter()
            .any(|glob| backend::names_kernel_symbol(glob, &symbol))
            && !exceptions.contains(&Some(symbol))
    }

    pub(super) fn linkage(&self) -> Option<(&str, Option<&str>)> {
        self.function
            .as_ref()
            .map(|function| (function.name.as_str(), function.linkage_name.as_deref()))
    }

    /// Equal for the sites of one instruction in several processes.
    pub(super) fn identity(&self) -> impl Hash + Eq {
        (self.kind, self.address, self.image.name(), self.linkage())
    }

    pub(super) fn is_same_code(&self, other: &Self) -> bool {
        match (self.kind, other.kind) {
            (SiteKind::Embedded, SiteKind::Device) => self.linkage() == other.linkage(),
            _ => self.identity() == other.identity(),
        }
    }

    pub(super) fn names<'a>(&self, evaluator: Evaluator<'a>) -> CodeScope<'a> {
        CodeScope::at(
            evaluator,
            self.process,
            self.image.clone(),
            self.address,
            self.scope(evaluator.stacks.settings.view),
        )
    }

    pub(super) fn parse_condition(
        &self,
        text: &str,
        evaluator: Evaluator,
    ) -> Result<Rc<Expression>, expr::Error> {
        let names = self.names(evaluator);
        let expression = Expression::parse(text, &names)?;
        expression.check_names(&names)?;
        Ok(Rc::new(expression))
    }
}
