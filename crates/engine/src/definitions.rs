//! Listing the functions, global variables and types of the user's own code, with their lines.

use crate::code::with_embedded;
use crate::inferior::is_system;
use crate::{Code, NamePattern, Result};
use debuginfo::{Image, Line, Type};
use std::collections::HashSet;
use target::cancellation;

/// A function, a global variable or a type.
pub struct Definition {
    /// Its qualified name.
    pub name: String,
    /// Its type, and the line that declares it. `None` without debug information.
    pub described: Option<(Type, Line)>,
    /// Where a function starts.
    pub address: Option<u64>,
}

impl Code<'_> {
    /// The functions whose name fits, on the host and the device.
    pub fn functions(self, pattern: &NamePattern) -> Result<Vec<Definition>> {
        self.definitions(pattern, Image::function_names, |image, name| {
            let functions = image.functions_named(name).into_iter();
            let definitions = functions.filter(|it| it.name == name).map(|it| Definition {
                name: it.name,
                described: it.ty.zip(it.declared_at),
                address: Some(it.entry),
            });
            definitions.collect()
        })
    }

    /// The global variables whose name fits, on the host and the device.
    pub fn globals(self, pattern: &NamePattern) -> Result<Vec<Definition>> {
        self.definitions(pattern, Image::global_names, |image, name| {
            Vec::from_iter(image.global(name, None).map(|variable| Definition {
                name: name.into(),
                described: image.declared_at(&variable).map(|line| (variable.ty, line)),
                address: None,
            }))
        })
    }

    /// The types whose name fits, on the host and the device. Those that no line declares, such as
    /// `int`, are not described.
    pub fn types(self, pattern: &NamePattern) -> Result<Vec<Definition>> {
        self.definitions(pattern, Image::type_names, |image, name| {
            Vec::from_iter(image.type_named(name, None).map(|ty| Definition {
                name: name.into(),
                described: image.type_declared_at(&ty).map(|line| (ty, line)),
                address: None,
            }))
        })
    }

    fn definitions(
        self,
        pattern: &NamePattern,
        names_in: fn(&Image) -> Vec<String>,
        define: fn(&Image, &str) -> Vec<Definition>,
    ) -> Result<Vec<Definition>> {
        let own = self.images().into_iter().filter(|image| !is_system(image));
        let mut found = Vec::new();
        for image in own.flat_map(with_embedded) {
            for name in names_in(&image).iter().filter(|it| pattern.is_match(it)) {
                cancellation::check()?;
                found.extend(define(&image, name));
            }
        }
        // Device code is there as it is embedded, as it is loaded, and as a stub on the host.
        let mut seen = HashSet::new();
        found.retain(|it| {
            let line = it.described.as_ref().map(|(_, line)| line.clone());
            seen.insert((it.name.clone(), line))
        });
        Ok(found)
    }
}
