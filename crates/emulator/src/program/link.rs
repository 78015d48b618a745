//! Joins texts into a program and gives its variables their memory.

use super::{FunctionId, Keep, Kernel, LinkedFunction, LinkedText, Program, VariableHome};
use crate::chip;
use crate::memory::{GlobalMemory, RegionKind};
use ptx::{Linkage, StateSpace, Symbol};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use std::sync::Arc;
use target::ModuleId;

/// Why PTX texts cannot be loaded together, as a clause.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct LinkError(pub String);

/// Where a `.global` or `.const` variable is to be.
#[derive(Debug, Clone, Copy)]
pub enum Placement {
    /// In the emulator's own memory.
    Own,
    /// At this address, which the caller has mapped.
    Mapped(u64),
    /// A [`Lender`](crate::Lender) has it at this address, with its value.
    Lent(u64),
}

/// Chooses the place of each variable. `None` if there is no room.
pub type PlaceVariable<'a> = &'a mut dyn FnMut(&ptx::Variable) -> Option<Placement>;

/// PTX texts that are linked and loaded together.
pub struct Module {
    pub(crate) program: Arc<Program>,
    kernels: FxHashMap<String, FunctionId>,
    variables: FxHashMap<String, Range<u64>>,
}

impl Module {
    /// Finds a kernel by its name in the PTX, which for C++ is mangled.
    pub fn kernel(&self, name: &str) -> Option<Kernel> {
        self.kernels.get(name).map(|&function| Kernel {
            program: self.program.clone(),
            function,
        })
    }

    /// Every kernel, in the order of their definitions.
    pub fn kernels(&self) -> Vec<Kernel> {
        let mut kernels: Vec<Kernel> = self
            .kernels
            .keys()
            .filter_map(|name| self.kernel(name))
            .collect();
        kernels.sort_by_key(|kernel| kernel.function);
        kernels
    }

    /// Names each instruction that would fail if it ran, with its line and the reason.
    pub fn unsupported_instructions(&self) -> Vec<&str> {
        let functions = 0..self.program.functions.len() as FunctionId;
        functions
            .flat_map(|function| &self.program.code(function).unsupported)
            .map(String::as_str)
            .collect()
    }

    /// The global addresses of a `.global` or `.const` variable.
    pub fn variable(&self, name: &str) -> Option<Range<u64>> {
        self.variables.get(name).cloned()
    }
}

impl Program {
    /// Gives the variables their first values again. Managed ones are left as they are.
    pub fn reset_variables(&self, memory: &GlobalMemory) {
        for text in &self.texts {
            for (variable, place) in text.syntax.variables.iter().zip(&text.places) {
                let VariableHome::Global(address) = *place else {
                    continue;
                };
                if variable.linkage == Linkage::Extern || variable.is_managed {
                    continue;
                }
                _ = memory.write_with(address, variable.size, &mut |_, bytes| {
                    bytes.fill(0);
                    Ok(())
                });
                variable
                    .initializer
                    .as_ref()
                    .and_then(|data| initialize(self, text, address, data, memory));
            }
        }
    }

    pub fn free_variables(&self, memory: &GlobalMemory) {
        for place in self.texts.iter().flat_map(|text| &text.places) {
            if let VariableHome::Global(address) = *place {
                memory.free(address, |kind| matches!(kind, RegionKind::Variable(_)));
                memory.remove_lent_variable(address);
            }
        }
    }
}

/// The definition that each exported name stands for.
struct Exports<'a, T>(FxHashMap<&'a str, (Linkage, T)>);

impl<'a, T: Copy> Exports<'a, T> {
    fn collect(
        definitions: impl Iterator<Item = (&'a str, Linkage, T)>,
    ) -> Result<Self, LinkError> {
        let mut exports = FxHashMap::default();
        for (name, linkage, item) in
            definitions.filter(|(_, linkage, _)| *linkage != Linkage::Internal)
        {
            match (exports.get(name), linkage) {
                (Some((Linkage::Visible, _)), Linkage::Visible) => {
                    return Err(LinkError(format!("'{name}' is defined more than once")));
                }
                (None, _) | (_, Linkage::Visible) => drop(exports.insert(name, (linkage, item))),
                _ => {}
            }
        }
        Ok(Self(exports))
    }

    fn get(&self, name: &str) -> Option<T> {
        self.0.get(name).map(|&(_, item)| item)
    }
}

/// Links texts and loads their variables. Each text comes with its id and the address of its code.
pub fn link(
    sources: &[(ModuleId, u64, Arc<ptx::Module>)],
    memory: &GlobalMemory,
    keep: Keep,
    place: PlaceVariable,
) -> Result<Module, LinkError> {
    let mut program = Program {
        texts: Vec::new(),
        functions: Vec::new(),
        shared_variables: Vec::new(),
        address_taken: Default::default(),
        keep,
    };
    let all_functions = || (0..).zip(sources.iter().flat_map(|(.., syntax)| &syntax.functions));
    let defined = all_functions().filter(|(_, function)| function.is_defined);
    let exports = Exports::collect(
        defined.map(|(id, function)| (function.name.as_str(), function.linkage, id)),
    )?;
    let resolve = |id: FunctionId, function: &ptx::Function| match function.linkage {
        Linkage::Internal if function.is_defined => id,
        _ => exports.get(&function.name).unwrap_or(id),
    };
    for (text, (id, base, syntax)) in sources.iter().enumerate() {
        let numbered = (program.functions.len() as FunctionId..).zip(&syntax.functions);
        let functions = numbered
            .map(|(id, function)| resolve(id, function))
            .collect();
        let places = vec![VariableHome::Frame; syntax.variables.len()];
        program.texts.push(LinkedText {
            id: *id,
            syntax: syntax.clone(),
            base: *base,
            functions,
            places,
            local_layout: Default::default(),
        });
        program.functions.extend(
            (0..syntax.functions.len() as u32).map(|index| LinkedFunction {
                text,
                index,
                parameters: Default::default(),
                layout: Default::default(),
                code: Default::default(),
                effects: Default::default(),
                local_variables: Default::default(),
                footprint: Default::default(),
                breakpoints: Default::default(),
            }),
        );
    }
    let entries = all_functions().filter(|(_, function)| function.is_entry && function.is_defined);
    let kernels = entries
        .map(|(id, function)| (function.name.clone(), resolve(id, function)))
        .collect();
    let variables = load_variables(&mut program, sources, memory, place);
    let variables = variables.inspect_err(|_| program.free_variables(memory))?;
    Ok(Module {
        program: Arc::new(program),
        kernels,
        variables,
    })
}

fn load_variables(
    program: &mut Program,
    sources: &[(ModuleId, u64, Arc<ptx::Module>)],
    memory: &GlobalMemory,
    place: PlaceVariable,
) -> Result<FxHashMap<String, Range<u64>>, LinkError> {
    let mut variables = Vec::new();
    for (text, (.., syntax)) in sources.iter().enumerate() {
        let outside_frames = |(_, variable): &(usize, &ptx::Variable)| {
            !matches!(variable.space, StateSpace::Local | StateSpace::Param)
        };
        variables.extend(
            syntax
                .variables
                .iter()
                .enumerate()
                .filter(outside_frames)
                .map(|(i, v)| ((text, i), v)),
        );
    }
    let defined = variables
        .iter()
        .filter(|(_, variable)| variable.linkage != Linkage::Extern);
    let exports = Exports::collect(
        defined.map(|&(key, variable)| (variable.name.as_str(), variable.linkage, key)),
    )?;
    let home = |key, variable: &ptx::Variable| match variable.linkage {
        Linkage::Internal => key,
        _ => exports.get(&variable.name).unwrap_or(key),
    };

    let mut ranges = FxHashMap::default();
    let mut lent = FxHashSet::default();
    let homes = || {
        variables
            .iter()
            .copied()
            .filter(|&(key, variable)| home(key, variable) == key)
    };
    for ((text, index), variable) in homes() {
        let ptx::Variable {
            name,
            size,
            alignment,
            ..
        } = variable;
        program.texts[text].places[index] = if variable.space == StateSpace::Shared {
            program.shared_variables.push((text, index as u32));
            VariableHome::Shared(program.shared_variables.len() as u32 - 1)
        } else if variable.linkage == Linkage::Extern {
            return Err(LinkError(format!(
                "the variable '{name}' is declared extern, but no text defines it"
            )));
        } else {
            let address = place(variable).and_then(|placement| match placement {
                Placement::Own => {
                    let kind = RegionKind::Variable(name.clone());
                    Some(
                        memory
                            .allocate(*size, *alignment, kind, chip::MEMORY_SIZE)?
                            .start,
                    )
                }
                Placement::Mapped(address) => Some(address),
                Placement::Lent(source) => {
                    lent.insert((text, index));
                    memory.add_lent_variable(variable, source)
                }
            });
            let address = address
                .ok_or_else(|| LinkError(format!("no room for the {size} bytes of '{name}'")))?;
            ranges
                .entry(name.clone())
                .or_insert(address..address + size);
            VariableHome::Global(address)
        };
    }
    for &((text, index), variable) in &variables {
        let (home_text, home_index) = home((text, index), variable);
        program.texts[text].places[index] = program.texts[home_text].places[home_index];
    }
    for ((text, index), variable) in homes().filter(|(key, _)| !lent.contains(key)) {
        if let (VariableHome::Global(address), Some(data)) =
            (program.texts[text].places[index], &variable.initializer)
        {
            initialize(program, &program.texts[text], address, data, memory).ok_or_else(|| {
                LinkError(format!(
                    "the initialiser of '{}' cannot be loaded",
                    variable.name
                ))
            })?;
        }
    }
    Ok(ranges)
}

fn initialize(
    program: &Program,
    text: &LinkedText,
    address: u64,
    data: &ptx::Data,
    memory: &GlobalMemory,
) -> Option<()> {
    let write = |offset: u64, bytes: &[u8]| {
        let at = address.checked_add(offset)?;
        memory
            .region_holding(at, bytes.len() as u64)
            .and_then(|region| region.write(at, bytes))
            .ok()
    };
    if !data.bytes.is_empty() {
        write(0, &data.bytes)?;
    }
    data.relocations.iter().try_for_each(|relocation| {
        let symbol = match relocation.symbol {
            Symbol::Variable(variable) => match text.places[variable as usize] {
                VariableHome::Global(address) => address,
                _ => return None,
            },
            Symbol::Function(function) => program.address_of(text.functions[function as usize], 0),
            Symbol::Code(offset) => text.base + offset,
        };
        let value = symbol
            .wrapping_add_signed(relocation.addend)
            .checked_shr(relocation.shift.into())?;
        write(
            relocation.offset,
            value.to_le_bytes().get(..relocation.size.into())?,
        )
    })
}
