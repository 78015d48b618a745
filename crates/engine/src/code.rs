//! The code of one process: its functions, lines, instructions and files.

use crate::inferior::{Inferior, is_system};
use crate::{Focus, Result, Settings, refusal};
use backend::{Object, ObjectRole};
use debuginfo::{Function, Image, Line, LineRow, SourceFile, View};
use std::ops::Range;
use std::sync::Arc;
use target::{Address, ProcessId, Space};

/// What is at a code address.
#[derive(Debug, Clone, Default)]
pub struct CodeLocation {
    /// The function that has the frame, never an inlined one.
    pub function: Option<Function>,
    /// The row of the line table that covers the address.
    pub row: Option<LineRow>,
    /// It is device code.
    pub is_device: bool,
}

/// One instruction of the host, of PTX or of SASS.
#[derive(Debug, Clone)]
pub struct Instruction {
    /// Where it starts.
    pub address: u64,
    /// How far on the next one starts.
    pub length: u64,
    /// Its assembly.
    pub text: String,
    /// The address that it refers to.
    pub target: Option<u64>,
    /// Its encoding. PTX has none.
    pub bytes: Vec<u8>,
}

/// How many bytes of host code are read at once for a run of instructions.
const READ_AHEAD: usize = 512;

/// A shared library.
#[derive(Debug, Clone)]
pub struct Library {
    /// Its path, as the loader has it.
    pub name: String,
    /// Where its `.text` section is loaded.
    pub text: Option<Range<u64>>,
    /// It has line information.
    pub has_lines: bool,
}

/// Answers questions about the code of one process, or of the program's file.
#[derive(Clone, Copy)]
pub struct Code<'a> {
    pub(crate) inferior: &'a Inferior,
    pub(crate) settings: &'a Settings,
    /// `None` for the program's file.
    pub(crate) process: Option<ProcessId>,
}

impl<'a> Code<'a> {
    pub(crate) fn images(self) -> Vec<&'a Image> {
        self.inferior.images_of(self.process)
    }

    /// Empty for the program's file.
    pub(crate) fn objects(self) -> &'a [Object] {
        let process = self.process.and_then(|id| self.inferior.processes.get(&id));
        process.map_or(&[], |process| &process.code.objects)
    }

    /// The host object or device module that holds `address`.
    pub fn image_at(self, address: u64) -> Option<&'a Image> {
        self.images()
            .into_iter()
            .find(|image| image.contains(address))
    }

    /// The function and the line at `address`.
    pub fn locate(self, address: u64) -> CodeLocation {
        self.image_at(address)
            .map_or_else(CodeLocation::default, |image| CodeLocation {
                function: image
                    .scopes_at(address, self.settings.view)
                    .pop()
                    .map(|scope| scope.function),
                row: image.line_at(address, self.settings.view),
                is_device: image.is_device(),
            })
    }

    pub(crate) fn line_at(self, address: u64) -> Option<Line> {
        Some(
            self.image_at(address)?
                .line_at(address, self.settings.view)?
                .line,
        )
    }

    /// The demangled symbol that covers `address`, and how far into it the address is.
    pub fn symbol_at(self, address: u64) -> Option<(String, u64)> {
        let symbol = self.mangled_symbol_at(address)?;
        Some((debuginfo::demangle(&symbol.name), address - symbol.address))
    }

    /// The symbol that covers `address`, as its table has it.
    pub fn mangled_symbol_at(self, address: u64) -> Option<debuginfo::Symbol> {
        // A device's variables lie apart from its code.
        let mut images = self
            .images()
            .into_iter()
            .filter(|image| image.is_device() || image.contains(address));
        images.find_map(|image| image.symbol_at(address))
    }

    /// Disassembles the instruction that starts at `address`.
    pub fn instruction_at(self, address: u64) -> Result<Instruction> {
        self.next_instruction(address, &mut Vec::new())
    }

    /// Disassembles the instructions that start in `range`. An error is the last item.
    pub fn instructions_in(
        self,
        mut range: Range<u64>,
    ) -> impl Iterator<Item = Result<Instruction>> {
        let mut ahead = Vec::new();
        std::iter::from_fn(move || {
            let next =
                (!range.is_empty()).then(|| self.next_instruction(range.start, &mut ahead))?;
            let length = next.as_ref().map_or(u64::MAX, |it| it.length);
            range.start = range.start.saturating_add(length);
            Some(next)
        })
    }

    /// `ahead` holds the host code from `address` on that has been read already, and loses the
    /// instruction's bytes.
    fn next_instruction(self, address: u64, ahead: &mut Vec<u8>) -> Result<Instruction> {
        if ahead.len() < arch::MAX_INSTRUCTION_LENGTH {
            if let Some(image) = self.image_at(address).filter(|image| image.is_device()) {
                return self.device_instruction(image, address);
            }
            *ahead = self.host_code(address, READ_AHEAD)?;
        }
        let decoded = arch::HostInstruction::decode(ahead, address);
        Ok(Instruction {
            address,
            length: decoded.length(),
            text: decoded.text(self.settings.flavor),
            target: decoded.target(),
            bytes: ahead.drain(..decoded.length() as usize).collect(),
        })
    }

    fn device_instruction(self, image: &Image, address: u64) -> Result<Instruction> {
        let text = match image.is_cubin() {
            false => {
                // The slot after a function's last instruction stands for its closing brace.
                let text = image.ptx_instruction_at(address).unwrap_or("}");
                Some(text.split_whitespace().collect::<Vec<_>>().join(" "))
            }
            true => {
                let mut known = self.inferior.devices(self.process).disassembly.borrow_mut();
                if !known.contains_key(&address)
                    && let Some(cubin) = image.cubin_bytes()
                {
                    // Starting nvdisasm costs far more than the rest of the function does.
                    known.extend(
                        sass::disassemble(&cubin, address..u64::MAX)?
                            .into_iter()
                            .map(|it| (it.address, it.text)),
                    );
                }
                known.get(&address).cloned()
            }
        };
        let text = text.ok_or_else(|| refusal!("No instruction starts at {address:#x}."))?;
        let bytes = image.bytes_at(address);
        let bytes = bytes.and_then(|it| it.get(..ptx::INSTRUCTION_SIZE as usize));
        Ok(Instruction {
            address,
            length: ptx::INSTRUCTION_SIZE,
            text,
            target: None,
            bytes: bytes.map_or(Vec::new(), Vec::from),
        })
    }

    pub(crate) fn host_instruction(self, address: u64) -> Result<arch::HostInstruction> {
        let code = self.host_code(address, arch::MAX_INSTRUCTION_LENGTH)?;
        Ok(arch::HostInstruction::decode(&code, address))
    }

    /// `wanted` bytes from `address` on, or near the end of a mapping as many as one instruction
    /// can have there.
    fn host_code(self, address: u64, wanted: usize) -> Result<Vec<u8>> {
        let memory = self.inferior.memory(self.process.map(Focus::Process));
        let read = |size| memory.read(Address::new(Space::Host, address), size);
        let code = std::iter::once(wanted)
            .chain((2..=arch::MAX_INSTRUCTION_LENGTH).rev())
            .find_map(|size| read(size).ok())
            .map_or_else(|| read(1), Ok)?;
        Ok(code.data)
    }

    /// The shared libraries, in the loader's order.
    pub fn libraries(self) -> Vec<Library> {
        let library = |object: &Object| {
            let name = match &object.role {
                ObjectRole::Ordinary => object.loaded.name.display().to_string(),
                ObjectRole::Shim(shim) => shim.title().into(),
                ObjectRole::Placeholder => return None,
            };
            Some(Library {
                name,
                text: object.image.section_range(".text"),
                has_lines: object.image.has_lines(),
            })
        };
        self.objects()
            .iter()
            .skip(1)
            .filter(|object| object.loaded.path.is_some())
            .filter_map(library)
            .collect()
    }

    /// The source files whose path ends with `name`, those of the user's own code first.
    pub fn files_named(self, name: &str) -> Vec<Arc<SourceFile>> {
        let (system, own): (Vec<_>, Vec<_>) = self
            .images()
            .into_iter()
            .partition(|image| is_system(image));
        let mut files: Vec<_> = own
            .iter()
            .flat_map(|image| image.files_named(name))
            .collect();
        if files.is_empty() {
            files.extend(
                own.into_iter()
                    .flat_map(with_embedded)
                    .flat_map(|image| image.files_named(name)),
            );
        }
        if files.is_empty() {
            files.extend(system.into_iter().flat_map(|image| image.files_named(name)));
        }
        files
    }

    /// Where each statement of the files that `name` names starts, and its line, by address. Device
    /// code counts once it is loaded.
    pub fn statements(self, name: &str) -> Vec<(u64, Line)> {
        let is_own = |image: &&Image| !is_system(image);
        let (own, system): (Vec<_>, Vec<_>) = self.images().into_iter().partition(is_own);
        let search = |images: Vec<&Image>| {
            let of_image = |image: &Image| image.statements(name, self.settings.view);
            Vec::from_iter(images.into_iter().flat_map(of_image))
        };
        let mut found = search(own);
        if found.is_empty() {
            found = search(system);
        }
        found.sort_by_key(|&(address, _)| address);
        found
    }

    /// The names of the user's own functions, on the host and the device, sorted.
    pub fn function_names(self) -> Vec<String> {
        function_names(self.images())
    }

    /// The names of the user's own global variables, sorted.
    pub fn global_names(self) -> Vec<String> {
        sorted(
            self.images()
                .into_iter()
                .filter(|image| !is_system(image))
                .flat_map(Image::global_names),
        )
    }

    /// The names of the types in the user's own code, on the host and the device, sorted.
    pub fn type_names(self) -> Vec<String> {
        let own = self.images().into_iter().filter(|image| !is_system(image));
        sorted(own.flat_map(with_embedded).flat_map(|it| it.type_names()))
    }

    /// The program that the process runs.
    pub fn executable(self) -> Option<&'a std::path::Path> {
        Some(&self.objects().first()?.loaded.name)
    }

    /// Whether some of the user's device code was built without line information.
    pub fn lacks_device_lines(self) -> bool {
        lacks_device_lines(self.images())
    }
}

pub(crate) fn function_names<'a>(images: impl IntoIterator<Item = &'a Image>) -> Vec<String> {
    let own = images.into_iter().filter(|image| !is_system(image));
    sorted(
        own.flat_map(with_embedded)
            .flat_map(|image| image.function_names()),
    )
}

/// An image and the device code in it.
pub(crate) fn with_embedded(image: &Image) -> Vec<Image> {
    let embedded = if image.is_device() {
        Vec::new()
    } else {
        image.embedded(None)
    };
    std::iter::once(image.clone())
        .chain(embedded.into_iter().flatten())
        .collect()
}

fn sorted(names: impl Iterator<Item = String>) -> Vec<String> {
    names
        .collect::<std::collections::BTreeSet<_>>()
        .into_iter()
        .collect()
}

pub(crate) fn lacks_device_lines<'a>(images: impl IntoIterator<Item = &'a Image>) -> bool {
    let mut own = images
        .into_iter()
        .filter(|image| !is_system(image))
        .flat_map(with_embedded);
    own.any(|image| image.is_device() && !image.has_lines() && image.name().ends_with(".ptx"))
}

/// Where a function is stopped in, whether by a breakpoint or by a step.
pub(crate) fn break_address(image: &Image, function: &Function, view: View) -> u64 {
    // The prologue of a CUDA function may be under a jump to a back end's shim.
    let is_api = !image.is_device() && function.ty.is_none() && is_api_name(&function.name);
    let is_ptx = image.is_device() && view == View::Ptx && !function.is_inlined;
    if is_api || is_ptx {
        function.entry
    } else {
        function.after_prologue
    }
}

/// Whether a function is one of CUDA's, or one that nvcc's own code calls.
pub(crate) fn is_api_name(name: &str) -> bool {
    cuda_api::is_public(name.split(['<', '(']).next().unwrap_or(name)) || name.starts_with("__cuda")
}
