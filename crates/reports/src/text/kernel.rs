//! A launch and its parameters as text.

use super::frame::{ForeignFrames, write_stack};
use super::{INDENT, shortened};
use crate::data::{BriefLaunch, KernelRecord, NamedValue};
use std::fmt;

impl KernelRecord {
    pub(super) fn short_name(&self) -> String {
        shortened(self.name.as_deref().unwrap_or("??"))
    }
}

impl fmt::Display for KernelRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "Kernel {}<<<{},{}>>> on device {}",
            self.short_name(),
            self.grid_dim,
            self.block_dim,
            self.device
        )?;
        match &self.parameters {
            Some(parameters) => parameters
                .iter()
                .try_for_each(|parameter| writeln!(f, "{INDENT}{parameter}"))?,
            None => writeln!(f, "{INDENT}Its parameters are unknown.")?,
        }
        if !self.launch_stack.0.is_empty() {
            writeln!(f, "\nLaunched from")?;
            write_stack(f, &self.launch_stack.0, INDENT, ForeignFrames::Folded)?;
            write!(f, "{}", self.launch_source)?;
        }
        Ok(())
    }
}

impl fmt::Display for BriefLaunch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.grid_dim.zip(self.block_dim) {
            Some((grid, block)) => {
                let name = shortened(self.name.as_deref().unwrap_or("??"));
                write!(f, "{name}<<<{grid},{block}>>>")?
            }
            None => write!(f, "a graph")?,
        }
        let frame = self.launched_at.as_ref();
        frame.map_or(Ok(()), |frame| write!(f, " {}", frame.briefly()))
    }
}

impl fmt::Display for NamedValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // In PTX, a parameter's name starts with the whole mangled name of its kernel.
        let name = match self.name.rfind("_param_") {
            Some(at) if self.name.starts_with("_Z") => &self.name[at + 1..],
            _ => &self.name,
        };
        write!(f, "{name} = {}", self.value)
    }
}
