//! Gives the PTX that a cubin carries its debug information back, which ptxas leaves out of that copy.

mod lines;
mod variables;

use super::Device;
use std::sync::Arc;

impl Device {
    /// Each of the cubin's texts that can be parsed, and the reason for each that cannot.
    pub fn recover_ptx(&self) -> Vec<Result<ptx::Module, ptx::SyntaxError>> {
        let texts = || self.form.ptx_lines().files.iter().flatten().filter_map(|file| file.text.as_ref());
        let recover = |(number, text): (u32, &Arc<str>)| {
            let mut module = ptx::parse(text.as_bytes(), None)?;
            self.restore_lines(number, &mut module);
            // Linked texts share their DWARF, in which each numbers the files in its own way.
            if texts().count() == 1 {
                module.sections = self.dwarf_for(&module).unwrap_or_default();
            }
            Ok(module)
        };
        (0..).zip(texts()).map(recover).collect()
    }
}
