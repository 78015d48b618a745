//! What names mean at one place in the code.

use crate::process::is_system;
use crate::{Engine, Frame, registers};
use debuginfo::{Encoding, Function, Image, Location, Type, TypeKind, Variable, View};
use expr::Names;
use std::cell::OnceCell;
use target::{Missing, Pid, Space};

pub(crate) struct CodeScope<'a> {
    engine: &'a Engine,
    pid: Option<Pid>,
    place: Option<Place>,
    variables: OnceCell<Vec<Variable>>,
    fixes_convenience_variables: bool,
}

struct Place {
    image: Image,
    address: u64,
    scope: usize,
    view: View,
}

impl<'a> CodeScope<'a> {
    pub fn global(engine: &'a Engine) -> Self {
        Self { engine, pid: None, place: None, variables: OnceCell::new(), fixes_convenience_variables: false }
    }

    /// `scope` indexes the functions that `address` is in.
    pub fn at(engine: &'a Engine, pid: Option<Pid>, image: Image, address: u64, scope: usize) -> Self {
        Self { pid, place: Some(Place { image, address, scope, view: engine.settings.view }), ..Self::global(engine) }
    }

    pub fn of_frame(engine: &'a Engine, frame: &Frame) -> Self {
        let pid = Some(frame.thread().pid());
        match frame.activation.image.clone().filter(|_| frame.is_live()) {
            Some(image) => Self::at(engine, pid, image, frame.activation.code_address, frame.scope),
            None => Self { pid, ..Self::global(engine) },
        }
    }

    /// Makes convenience variables constants of their present values, for a condition that is compiled at each resume.
    pub fn with_convenience_values(self) -> Self {
        Self { fixes_convenience_variables: true, ..self }
    }

    fn convenience_value(&self, name: &str) -> Option<Variable> {
        let value = self.fixes_convenience_variables.then(|| self.engine.store().borrow().get(name))?;
        let bytes =
            value.bytes(&self.engine.context_of_process(self.pid?)).ok().filter(|bytes| bytes.gaps.is_empty())?;
        let is_number = matches!(value.ty().plain(), TypeKind::Base { .. });
        is_number.then(|| Variable {
            name: name.into(),
            ty: value.ty().clone(),
            location: Location::Constant(bytes.data),
            is_parameter: false,
            is_on_device: true,
        })
    }

    fn device_place(&self) -> Option<&Place> {
        self.place.as_ref().filter(|place| place.image.is_device())
    }

    /// Nearest first. The system's libraries are costly to search, so `is_wanted` says whether one is worth it.
    fn images(&self, is_wanted: impl Fn(&Image) -> bool) -> Vec<&Image> {
        let own = self.place.as_ref().map(|place| &place.image);
        let others = self.engine.images_of(self.pid).into_iter().filter(|image| !is_system(image) || is_wanted(image));
        own.into_iter().chain(others).collect()
    }

    /// `name` in each namespace and class around the function, from the innermost outwards, and then as it is.
    fn qualifications(&self, name: &str) -> Vec<String> {
        if let Some(global) = name.strip_prefix("::") {
            return vec![global.into()];
        }
        let scopes = self
            .place
            .iter()
            .flat_map(|place| place.image.scopes_at(place.address, place.view).into_iter().nth(place.scope));
        let function = scopes.map(|scope| scope.function.name).next().unwrap_or_default();
        let mut names = vec![name.to_string()];
        let mut depth = 0;
        for (at, c) in function.char_indices() {
            depth += i32::from(matches!(c, '<' | '(')) - i32::from(matches!(c, '>' | ')'));
            if depth == 0 && function[at..].starts_with("::") {
                names.push(format!("{}::{name}", &function[..at]));
            }
        }
        names.reverse();
        names
    }

    fn near(&self) -> Option<u64> {
        self.place.as_ref().map(|place| place.address)
    }

    fn global_variable(&self, name: &str) -> Option<Variable> {
        let images = self.images(|library| library.symbol(name).is_some());
        let (image, variable) = images.iter().find_map(|image| Some((*image, image.global(name, self.near())?)))?;
        if image.is_device() || !matches!(variable.location, Location::Memory { .. }) {
            return Some(variable);
        }
        // What the host has of a device variable is a shadow that holds nothing.
        let on_device =
            |image: &Image| image.global(name, None).filter(|other| matches!(other.location, Location::Memory { .. }));
        let word = name.rsplit("::").next();
        if !image.embedded(word).iter().flatten().any(|unit| on_device(unit).is_some()) {
            return Some(variable);
        }
        let loaded = images.into_iter().filter(|image| image.is_device()).find_map(on_device);
        loaded.or(Some(Variable { location: Location::Missing(Missing::NotYetAssigned), ..variable }))
    }

    /// Those on this side, host or device, if there are any.
    fn functions(&self, name: &str) -> Vec<Variable> {
        // A kernel's `index` or `time` that is not described must not turn into the C library's.
        let images = self.images(|library| self.device_place().is_none() && library.symbol(name).is_some());
        let mut found: Vec<_> = images
            .into_iter()
            .flat_map(|image| image.functions_named(name).into_iter().map(|function| (function, image.is_device())))
            .filter(|(function, _)| !function.is_inlined)
            .collect();
        let distance = |(function, is_device): &(Function, bool)| {
            (function.is_device_twin, *is_device != self.device_place().is_some())
        };
        let least = found.iter().map(distance).min();
        found.retain(|other| Some(distance(other)) == least);
        found.into_iter().map(|(function, is_on_device)| self.function_variable(name, function, is_on_device)).collect()
    }

    fn function_variable(&self, name: &str, function: Function, is_on_device: bool) -> Variable {
        // What describes an indirect function is its resolver.
        let is_indirect = self.images(|_| true).iter().any(|image| {
            image.symbol(name).is_some_and(|symbol| symbol.is_indirect && symbol.address == function.entry)
        });
        let untyped = || {
            let result = Type::base("int", 4, Encoding::Signed);
            Type::new(TypeKind::Function { result, parameters: Vec::new(), is_variadic: true })
        };
        let space = if is_on_device { Space::Generic } else { Space::Host };
        Variable {
            name: function.name,
            ty: function.ty.filter(|_| !is_indirect).unwrap_or_else(untyped),
            location: Location::Memory { space, base: None, offset: function.entry as i64 },
            is_parameter: false,
            is_on_device,
        }
    }
}

impl Names for CodeScope<'_> {
    fn local(&self, name: &str) -> Option<Variable> {
        let Place { image, address, scope, view } = self.place.as_ref()?;
        let variables = self.variables.get_or_init(|| {
            let function = self.device_place().and_then(|_| image.scopes_at(*address, *view).into_iter().nth(*scope));
            let signature = function.and_then(|scope| self.engine.signature(self.pid, image, &scope.function, *view));
            crate::frames::with_signature(image.variables_at(*address, *scope, *view), signature.as_ref())
        });
        // A local hides a parameter.
        let declared =
            variables.iter().filter(|variable| variable.name == name).min_by_key(|variable| variable.is_parameter);
        declared.cloned().or_else(|| {
            self.device_place()?;
            let is_ptx = || image.line_at(*address, *view).is_none_or(|row| row.line.file.text.is_some());
            registers::builtin_variable(name).or_else(|| is_ptx().then(|| image.ptx_variable(*address, name))?)
        })
    }

    fn global(&self, name: &str) -> Option<Variable> {
        let names = self.qualifications(name);
        let variable = names.iter().find_map(|name| self.global_variable(name));
        variable.or_else(|| self.functions(names.last()?).into_iter().next()).or_else(|| {
            let place = self.device_place()?;
            place
                .image
                .ptx_variable(place.address, name)
                .filter(|variable| matches!(variable.location, Location::Memory { .. }))
        })
    }

    fn overloads(&self, name: &str) -> Vec<Variable> {
        self.functions(name.trim_start_matches("::"))
    }

    fn register(&self, name: &str) -> Option<Variable> {
        let Place { image, address, .. } = self.place.as_ref()?;
        if !image.is_device() {
            return registers::host_register(name);
        }
        image.ptx_variable(*address, &format!("%{name}")).or_else(|| registers::device_register(name)).or_else(|| {
            let is_register = |variable: &Variable| matches!(variable.location, Location::Register(_));
            image.ptx_variable(*address, name).filter(is_register).or_else(|| self.convenience_value(name))
        })
    }

    fn type_named(&self, name: &str) -> Option<Type> {
        let images = self.images(|_| false);
        self.qualifications(name)
            .iter()
            .find_map(|name| images.iter().find_map(|image| image.type_named(name, self.near())))
    }

    fn pointer_space(&self) -> Space {
        if self.device_place().is_some() { Space::Generic } else { Space::Host }
    }
}

impl Engine {
    /// The images of a process, or the program's file without one.
    pub(crate) fn images_of(&self, pid: Option<Pid>) -> Vec<&Image> {
        match pid.and_then(|pid| self.processes.get(&pid)) {
            Some(process) => process.images().collect(),
            None => self.program_image().into_iter().collect(),
        }
    }

    /// The images that the user's names and files are looked for in.
    pub(crate) fn current_images(&self) -> Vec<&Image> {
        self.images_of(self.selection.focus.map(|focus| focus.pid()))
    }

    /// The names of the user's own functions, on the host and the device, sorted.
    pub fn function_names(&self) -> Vec<String> {
        function_names(self.current_images())
    }

    /// The names of the user's own global variables, sorted.
    pub fn global_names(&self) -> Vec<String> {
        sorted(self.current_images().into_iter().filter(|image| !is_system(image)).flat_map(Image::global_names))
    }
}

pub(crate) fn function_names<'a>(images: impl IntoIterator<Item = &'a Image>) -> Vec<String> {
    let own = images.into_iter().filter(|image| !is_system(image));
    sorted(own.flat_map(with_embedded).flat_map(|image| image.function_names()))
}

/// An image and the device code in it.
pub(crate) fn with_embedded(image: &Image) -> Vec<Image> {
    let embedded = if image.is_device() { Vec::new() } else { image.embedded(None) };
    std::iter::once(image.clone()).chain(embedded.into_iter().flatten()).collect()
}

fn sorted(names: impl Iterator<Item = String>) -> Vec<String> {
    names.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}
