//! The fault report as text.

use super::frame::{ForeignFrames, write_stack};
use super::threads::IndexStyle;
use super::words::{counted, listed};
use super::{INDENT, shortened};
use crate::data::{
    FaultAddress, FaultRecord, FaultSite, FrameRecord, NamedValue, NearestAllocation,
};
use std::fmt;
use target::{ExceptionKind, Space};

/// Further sites are only counted.
const MOST_SITES_SHOWN: usize = 4;
const MOST_LAUNCHES_SHOWN: usize = 8;
const MOST_VARIABLES_SHOWN: usize = 12;

/// An exception in plain words, as opposed to the name that cuda-gdb gives it.
pub fn exception_words(kind: ExceptionKind) -> &'static str {
    match kind {
        ExceptionKind::IllegalAddress => "illegal memory access",
        ExceptionKind::MisalignedAddress => "misaligned memory access",
        ExceptionKind::OutOfRangeAddress => "access outside shared or local memory",
        ExceptionKind::InvalidAddressSpace => {
            "access to a kind of memory that the instruction cannot use"
        }
        ExceptionKind::IllegalInstruction => "illegal instruction",
        ExceptionKind::UnsupportedInstruction => "instruction that the emulator lacks",
        ExceptionKind::InvalidPc => "jump to an invalid address",
        ExceptionKind::StackOverflow => "stack overflow",
        ExceptionKind::Assert => "failed assertion",
        ExceptionKind::Trap => "trap",
        ExceptionKind::Deadlock => "deadlock",
        ExceptionKind::Hardware(number) => target::hardware_exception_names(number).1,
        ExceptionKind::Other => "device exception",
    }
}

/// `trap in kernel scan at scan.cu:9, launched at main.cu:35`.
pub fn summary(
    site: &FaultSite,
    kernel_name: Option<&str>,
    launcher: Option<&FrameRecord>,
) -> String {
    let kernel = kernel_name.map_or("an unknown kernel".into(), |name| {
        format!("kernel {}", shortened(name))
    });
    let launched = launcher.map_or(String::new(), |frame| {
        format!(", launched {}", frame.briefly())
    });
    let line = site.stack.at_line();
    format!("{} in {kernel}{line}{launched}", site.kind)
}

impl fmt::Display for FaultRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "simtdbg: {}{}\n", self.placement.prefix(), self.summary)?;
        self.write_details(f)
    }
}

impl FaultRecord {
    /// All but the headline.
    pub(super) fn write_details(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let style = self.kernel.as_ref().map(IndexStyle::of).unwrap_or_default();
        for (index, site) in self.sites.iter().take(MOST_SITES_SHOWN).enumerate() {
            if index > 0 {
                writeln!(f, "Also: {}", site.kind)?;
            }
            write_site(f, site, style)?;
            writeln!(f)?;
        }
        if self.sites.len() > MOST_SITES_SHOWN {
            let places = counted(self.sites.len(), "place");
            writeln!(f, "There are faults in {places}; --json lists them all.\n")?;
        }
        match &self.kernel {
            Some(kernel) => writeln!(f, "{kernel}")?,
            None => writeln!(f, "The kernel's grid and parameters are unknown.\n")?,
        }
        let lists = [
            (
                "The launch is one of these, the latest first",
                &self.possible_launches,
            ),
            ("Earlier launches, the latest first", &self.earlier_launches),
        ];
        for (title, launches) in lists.into_iter().filter(|(_, it)| !it.is_empty()) {
            writeln!(f, "{title}")?;
            let launches = launches.iter().map(ToString::to_string);
            let list = listed(launches, MOST_LAUNCHES_SHOWN, &format!("\n{INDENT}"));
            writeln!(f, "{INDENT}{list}\n")?;
        }
        for note in &self.notes {
            writeln!(f, "Note: {note}")?;
        }
        if let Some(pid) = self.pid {
            writeln!(f, "This is process {pid}{}.", self.placement.aside())?;
        }
        Ok(())
    }
}

fn write_site(f: &mut fmt::Formatter<'_>, site: &FaultSite, style: IndexStyle) -> fmt::Result {
    if !site.source.is_empty() {
        writeln!(f, "{}", site.source)?;
    }
    let threads = style.in_full(&site.threads);
    match site.threads.count {
        0 => writeln!(
            f,
            "Threads  unknown: their warps had exited, or are missing"
        )?,
        1 => writeln!(f, "Thread   {threads}")?,
        count if site.are_threads_exact => writeln!(f, "Threads  {count} threads: {threads}")?,
        _ => writeln!(f, "Threads  one or more of {threads}")?,
    }
    if let Some(first) = &site.first_thread
        && site.threads.count > 1
        && (site.address.is_some() || !site.variables.is_empty())
    {
        writeln!(f, "First    {}", style.in_full(first))?;
    }
    if let Some(detail) = &site.detail {
        writeln!(f, "Cause    {detail}")?;
    }
    if let Some(address) = &site.address {
        write!(f, "{address}")?;
    }
    write_values(f, &site.variables)?;
    let Some(pc) = &site.pc else {
        return writeln!(f, "\nThe faulting instruction is unknown.");
    };
    writeln!(f, "\nDevice stack at pc {pc}")?;
    write_stack(f, &site.stack.0, INDENT, ForeignFrames::Shown)
}

pub(super) fn write_values(f: &mut fmt::Formatter<'_>, variables: &[NamedValue]) -> fmt::Result {
    if variables.is_empty() {
        return Ok(());
    }
    let variables = variables.iter().map(NamedValue::to_string);
    let list = listed(variables, MOST_VARIABLES_SHOWN, "\n         ");
    writeln!(f, "Values   {list}")
}

impl fmt::Display for FaultAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let space = match self.space {
            Space::Shared => " in shared memory",
            Space::Local => " in local memory",
            Space::Constant => " in constant memory",
            Space::Parameter => " in the parameters",
            Space::Host | Space::Generic | Space::Global => "",
        };
        writeln!(f, "Address  {}{space}", self.address)?;
        if let Some(allocation) = &self.nearest_allocation {
            writeln!(f, "         {allocation}")?;
        }
        if let Some(parameter) = &self.nearest_parameter {
            let sign = if parameter.offset < 0 { '-' } else { '+' };
            let distance = counted(parameter.offset.unsigned_abs(), "byte");
            writeln!(
                f,
                "         {} {sign} {distance}, by the nearest pointer parameter",
                parameter.name
            )?;
        }
        Ok(())
    }
}

impl fmt::Display for NearestAllocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (distance, relation) = match self.offset {
            ..0 => (self.offset, "before"),
            offset if offset < self.size.into() => (offset, "into"),
            offset => (offset - i128::from(self.size), "after"),
        };
        let which = match self.is_freed {
            true => "a freed allocation",
            false => "the nearest allocation",
        };
        let distance = counted(distance.unsigned_abs(), "byte");
        let size = counted(self.size, "byte");
        write!(f, "{distance} {relation} {which}: {size} at {}", self.start)?;
        if let Some(frame) = &self.allocated_at {
            write!(f, ", allocated {}", frame.briefly())?;
        }
        if let Some(frame) = &self.freed_at {
            write!(f, ", freed {}", frame.briefly())?;
        }
        Ok(())
    }
}
