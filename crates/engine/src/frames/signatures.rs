//! The parameters of kernels that were built without `-G`, whose device code has only their sizes.

use crate::{Engine, declarations};
use debuginfo::{Function, Image, Type, TypeKind, Variable, View};
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use target::Pid;

/// What is known of each parameter from elsewhere: its name and its type.
pub(crate) type Signature = Rc<[(Option<String>, Option<Type>)]>;

/// By mangled name.
pub(crate) type Signatures = RefCell<HashMap<String, Signature>>;

impl Engine {
    /// The names come from the source. The types come from the kernel's stand-in in host code if that was built with
    /// `-g`, and otherwise from its mangled name.
    pub(crate) fn signature(
        &self,
        pid: Option<Pid>,
        image: &Image,
        function: &Function,
        view: View,
    ) -> Option<Signature> {
        let is_cpp = || image.line_at(function.entry, view).is_none_or(|row| row.line.file.text.is_none());
        if !function.is_kernel || function.is_inlined || !image.is_device() || image.has_variables() || !is_cpp() {
            return None;
        }
        let mangled = function.linkage_name.as_ref().unwrap_or(&function.name);
        let cache = pid.and_then(|pid| self.processes.get(&pid)).map(|process| &process.signatures);
        if let Some(known) = cache.and_then(|cache| cache.borrow().get(mangled).cloned()) {
            return Some(known);
        }
        let mut hosts = self.images_of(pid).into_iter().filter(|host| host.section_range(".nv_fatbin").is_some());
        let types = hosts.find_map(|host| of_twin(host, mangled)).unwrap_or_else(|| self.of_mangled_name(mangled));
        let names = self.names_in_source(image, function).unwrap_or_default();
        let count = if types.is_empty() { names.len() } else { types.len() };
        let name = |index: usize| names.get(index).filter(|_| names.len() == count).cloned().flatten();
        let signature: Signature = (0..count).map(|index| (name(index), types.get(index).cloned().flatten())).collect();
        cache.map(|cache| cache.borrow_mut().insert(mangled.clone(), signature.clone()));
        Some(signature)
    }

    fn names_in_source(&self, image: &Image, function: &Function) -> Option<Vec<Option<String>>> {
        let start = image.line_at(function.entry, View::Source)?.line;
        let lines = self.sources.lines(&start.file).ok()?;
        let bare_name = function.name.split('<').next()?.rsplit("::").next()?;
        // The first line with code may be the heading's own first.
        let body =
            lines.iter().skip((start.number as usize).saturating_sub(1)).position(|line| line.contains(['{', ';']))?;
        let names = declarations::parameter_names(bare_name, lines.get(..start.number as usize + body)?)?;
        Some(names.into_iter().map(|name| name.map(String::from)).collect())
    }

    fn of_mangled_name(&self, mangled: &str) -> Vec<Option<Type>> {
        let (demangled, context) = (debuginfo::demangle(mangled), self.context_of_process(crate::process::NO_HOST));
        let name = crate::calls::without_signature(&demangled);
        let list = demangled
            .split_once(name)
            .and_then(|(_, rest)| rest.strip_prefix('(')?.strip_suffix(')'))
            .unwrap_or_default();
        let of_text = |text: &str| {
            let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" *_".contains(&byte));
            let named = is_plain
                .then(|| context.evaluate(&format!("({text})0")).ok())
                .flatten()
                .map(|value| value.ty().clone());
            named.or_else(|| text.ends_with('*').then(|| Type::new(TypeKind::Void).pointer()))
        };
        split_parameters(list).map(|text| of_text(text.trim())).collect()
    }
}

fn split_parameters(list: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    list.split_terminator(move |c| {
        depth += i32::from(matches!(c, '<' | '(')) - i32::from(matches!(c, '>' | ')'));
        c == ',' && depth == 0
    })
}

fn of_twin(host: &Image, mangled: &str) -> Option<Vec<Option<Type>>> {
    let symbol = host.symbol(mangled).filter(|_| host.has_variables())?;
    let twin = host.scopes_at(symbol.address, View::Source).pop()?.function;
    let parameters =
        host.variables_at(twin.after_prologue, 0, View::Source).into_iter().filter(|variable| variable.is_parameter);
    twin.ty.map(|_| parameters.map(|parameter| Some(parameter.ty)).collect())
}

/// Names and types the parameters among `variables`, if the signature agrees with them in number and size.
pub(crate) fn with_signature(mut variables: Vec<Variable>, signature: Option<&Signature>) -> Vec<Variable> {
    let mut parameters: Vec<_> = variables.iter_mut().filter(|variable| variable.is_parameter).collect();
    let fits = |signature: &&Signature| {
        let same_size = |(parameter, (_, ty)): (&&mut Variable, &(_, Option<Type>))| {
            ty.as_ref().is_none_or(|ty| ty.size() == parameter.ty.size())
        };
        signature.len() == parameters.len() && parameters.iter().zip(signature.iter()).all(same_size)
    };
    if let Some(signature) = signature.filter(fits) {
        for (parameter, (name, ty)) in parameters.iter_mut().zip(signature.iter().cloned()) {
            parameter.name = name.unwrap_or_else(|| parameter.name.clone());
            parameter.ty = ty.unwrap_or_else(|| parameter.ty.clone());
        }
    }
    variables
}
