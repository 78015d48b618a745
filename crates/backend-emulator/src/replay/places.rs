//! Naming an address in a capture by the parameter or the variable that leads to it.

use capture::Capture;
use debuginfo::{Image, View, demangle};
use emulator::Kernel;

const POINTER_SIZE: usize = size_of::<u64>();

pub struct Places<'a> {
    capture: &'a Capture,
    /// Each address that has a name.
    roots: Vec<(u64, String)>,
}

/// The source's names for a kernel's parameters, if it was built with `-G`.
fn parameter_names(kernel: &Kernel) -> Option<Vec<String>> {
    let image = Some(Image::from_ptx(kernel.text(), 0, &[])).filter(Image::has_variables)?;
    let entry = kernel.syntax().1.offset_of(0);
    let scope = image.scopes_at(entry, View::Source).len().checked_sub(1)?;
    let variables = image.variables_at(entry, scope, View::Source).into_iter();
    let names = Vec::from_iter(variables.filter(|it| it.is_parameter).map(|it| it.name));
    (names.len() == kernel.parameters().len()).then_some(names)
}

impl<'a> Places<'a> {
    pub fn new(capture: &'a Capture, kernel: &Kernel) -> Self {
        let launch = capture.launch();
        let mut roots = Vec::new();
        for variable in &launch.variables {
            let name = demangle(&launch.texts[variable.text].variables[variable.index].name);
            roots.push((variable.address, format!("variable {name}")));
        }
        let names = parameter_names(kernel);
        for (number, bytes) in kernel.parameters().iter().enumerate() {
            let parameter = match &names {
                Some(names) => format!("parameter {number} ({})", names[number]),
                None => format!("parameter {number}"),
            };
            let words = launch.parameters[bytes.clone()].as_chunks().0.iter();
            for (offset, &word) in (0..).step_by(POINTER_SIZE).zip(words) {
                let name = match bytes.len() {
                    POINTER_SIZE => parameter.clone(),
                    _ => format!("the pointer at byte {offset} of {parameter}"),
                };
                roots.push((u64::from_le_bytes(word), name));
            }
        }
        Self { capture, roots }
    }

    /// Goes by the nearest root in the same object, and prefers one below the address.
    pub fn name(&self, address: u64) -> String {
        let mut objects = self.capture.objects().iter();
        let object = objects.find(|it| it.contains(&address));
        let object = object.cloned().unwrap_or(address..address);
        let roots = self.roots.iter().filter(|it| object.contains(&it.0));
        match roots.min_by_key(|it| address.wrapping_sub(it.0)) {
            Some((root, name)) => format!("{name}, offset {}", address.wrapping_sub(*root) as i64),
            None => format!(
                "the {}-byte allocation at {:#x}, offset {}",
                object.end - object.start,
                object.start,
                address - object.start
            ),
        }
    }
}
