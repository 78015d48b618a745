//! The Python stacks and objects of another process, read from its memory.
//!
//! From the symbol `_PyRuntime`, lists lead to each interpreter, each of its threads and each of
//! their frames. A frame's code object has its function, file and line table. The interpreter needs
//! no debug information, since `layout` knows the offsets of all those fields.

#![warn(missing_docs)]

mod attributes;
mod class;
mod code;
mod layout;
mod lines;
mod objects;
mod record;
mod tables;
mod tensor;
mod variables;

pub use attributes::Attribute;
pub use class::{Class, ClassKind};
pub use layout::Dialect;
pub use objects::{Objects, Prefix, PyNumber};
pub use tensor::{ElementKind, Tensor};
pub use variables::PyVariable;

use code::CodeCache;
use debuginfo::Image;
use layout::{ActivationBoundary, BytecodePosition, InterpreterLayout};
use record::StructBytes;
use shim::recorder::python::FrameChain;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};
use target::{Memory, Tid};

/// The C function that runs Python code.
pub const EVALUATOR: &str = "_PyEval_EvalFrameDefault";
/// The versions whose stacks can be read.
pub const VERSIONS: &str = "3.9 to 3.15";
/// The most frames that are read. A deeper stack loses its outer ones.
pub const MAX_FRAMES: usize = 100_000;
/// How many interpreters, and threads of each, are searched.
const MAX_THREADS: usize = 1 << 14;

/// One call of a Python function.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Frame {
    /// The function's unqualified name, or `<module>` for the top level of a file.
    pub function: String,
    /// The file name that the code was compiled with: a path, or a name such as `<string>`.
    pub file: String,
    /// The line that is running, from 1.
    pub line: u32,
    /// Where the interpreter keeps the call. A later one may get the same place.
    pub address: u64,
    /// A hash of the addresses of its arguments, which tells most calls at one place apart.
    pub arguments_hash: u64,
}

/// One native call of [`EVALUATOR`], which may run many Python calls.
#[derive(Debug, Clone, PartialEq, Eq, Default)]
pub struct Activation {
    /// The Python calls that it is running, innermost first.
    pub frames: Vec<Frame>,
    /// An address in the call's native frame, from Python 3.10 on. It finds the call where symbols
    /// cannot: optimised builds move parts of the function out of its symbol.
    pub stack_address: Option<u64>,
}

/// The CPython in one process, with a cache of the code objects that have been read from it.
pub struct Interpreter {
    image: Image,
    /// The address of `_PyRuntime`.
    runtime: u64,
    evaluator: Range<u64>,
    /// The error says why this version cannot be read.
    layout: Result<InterpreterLayout, String>,
    codes: Mutex<CodeCache>,
}

impl Interpreter {
    /// Looks for CPython among a process's executable and libraries.
    pub fn find(images: &[&Image]) -> Option<Self> {
        images.iter().find_map(|&image| {
            let evaluator = image.symbol(EVALUATOR)?;
            let runtime = image.symbol("_PyRuntime")?.address;
            Some(Self {
                image: image.clone(),
                runtime,
                evaluator: evaluator.address..evaluator.address.saturating_add(evaluator.size),
                layout: InterpreterLayout::of(image, runtime),
                codes: Mutex::default(),
            })
        })
    }

    /// Why the interpreter's stacks cannot be read, as a clause. They are all empty then.
    pub fn obstacle(&self) -> Option<&str> {
        self.layout.as_ref().err().map(String::as_str)
    }

    /// Whether `address` is in the interpreter's own executable or library.
    pub fn contains(&self, address: u64) -> bool {
        self.image.contains(address)
    }

    /// Whether `image` is that executable or library.
    pub fn is_in(&self, image: &Image) -> bool {
        let text = image.section_range(".text");
        text.is_some_and(|text| self.contains(text.start))
    }

    /// Whether `address` is in [`EVALUATOR`], as far as its symbol tells.
    pub fn evaluates_at(&self, address: u64) -> bool {
        self.evaluator.contains(&address)
    }

    /// What code in the program needs to walk its own thread's frames.
    pub fn frame_chain(&self) -> Option<FrameChain> {
        let layout = self.layout.as_ref().ok()?;
        let address = |name| Some(self.image.symbol(name)?.address);
        let (BytecodePosition::Index { field, .. }
        | BytecodePosition::Pointer { field, .. }
        | BytecodePosition::PerThread { field, .. }) = layout.frame.position;
        Some(FrameChain {
            get_thread: address("PyGILState_GetThisThreadState")?,
            is_finalizing: address("Py_IsFinalizing").or_else(|| address("_Py_IsFinalizing"))?,
            code_type: address("PyCode_Type")?,
            object_size: layout.dialect.header(),
            characters: layout.dialect.text().ascii,
            innermost: layout.thread.frame,
            indirection: layout.thread.frame_indirection.unwrap_or(u64::MAX),
            previous: layout.frame.previous,
            code: layout.frame.code,
            position: field,
            flags: layout.code.flags,
            first_line: layout.code.first_line,
            name: layout.code.name,
            file: layout.code.file,
            lines: layout.code.lines,
        })
    }

    /// Like [`Self::activations`], with only the frames of each.
    pub fn stack(&self, memory: &dyn Memory, tid: Tid, pthread: u64) -> Vec<Vec<Frame>> {
        self.activations(memory, tid, pthread)
            .into_iter()
            .map(|activation| activation.frames)
            .collect()
    }

    /// What a stopped thread is running, innermost first, up to the first frame that cannot be
    /// read. `pthread` is the thread pointer, or 0 if that is not known.
    pub fn activations(&self, memory: &dyn Memory, tid: Tid, pthread: u64) -> Vec<Activation> {
        let Ok(layout) = &self.layout else {
            return Vec::new();
        };
        let pages = target::Pages::default();
        let memory = &pages.of(memory);
        let first = memory
            .read_u64(self.runtime.wrapping_add(layout.first_interpreter))
            .unwrap_or(0);
        let interpreters = linked_list(first, |interpreter| {
            let field = |offset| memory.read_u64(interpreter.wrapping_add(offset)).ok();
            Some((field(layout.first_thread)?, field(layout.next_interpreter)?))
        });
        let threads = interpreters.flat_map(|first| {
            linked_list(first, |thread| {
                let thread = StructBytes::read(memory, thread, layout.thread.size())?;
                let next = thread.word(layout.thread.next)?;
                Some((thread, next))
            })
        });
        let is_wanted = |thread: &StructBytes| match layout.thread.tid {
            Some(field) if pthread == 0 => thread.word(field) == Some(tid as u64),
            _ => thread.word(layout.thread.pthread) == Some(pthread),
        };
        // The state of a thread that has not started bears its creator's id, and has no frames.
        let mut stacks = threads
            .take(MAX_THREADS)
            .filter(is_wanted)
            .filter_map(|thread| self.walk(layout, memory, &thread));
        stacks.find(|stack| !stack.is_empty()).unwrap_or_default()
    }

    /// Reads the frames of one `PyThreadState`, and divides them into activations.
    fn walk(
        &self,
        whole: &InterpreterLayout,
        memory: &dyn Memory,
        thread: &StructBytes,
    ) -> Option<Vec<Activation>> {
        let layout = &whole.thread;
        let fields = &whole.frame;
        let base = layout.base_frame.and_then(|field| thread.word(field));
        let mut innermost = thread.word(layout.frame)?;
        if let Some(offset) = layout.frame_indirection {
            innermost = memory.read_u64(innermost.wrapping_add(offset)).ok()?;
        }
        let mut c_frames = layout.c_frames.into_iter().flat_map(|(first, previous)| {
            linked_list(thread.word(first).unwrap_or(0), move |at| {
                Some((at, memory.read_u64(at.wrapping_add(previous)).ok()?))
            })
        });
        let records = linked_list(innermost, |address| {
            let record = StructBytes::read(memory, address, fields.size())?;
            let previous = record.word(fields.previous)?;
            Some(((address, record), previous))
        });
        let mut codes = self.codes.lock().unwrap_or_else(PoisonError::into_inner);
        let mut activations = Vec::new();
        let mut frames = Vec::new();
        for (address, record) in records.take_while(|(address, _)| Some(*address) != base) {
            let (is_marker, is_outermost) = match fields.boundary {
                ActivationBoundary::EveryFrame => (false, true),
                ActivationBoundary::Flag(flag) => (false, record.byte(flag)? != 0),
                ActivationBoundary::Marker(owner) => {
                    (record.byte(owner)? >= layout::OWNED_BY_EVALUATOR, false)
                }
            };
            if !is_marker {
                let Some(frame) = Self::frame(whole, memory, &mut codes, address, &record) else {
                    break;
                };
                // From 3.13 a frame with no source stands between a constructor and its caller.
                frames.extend(Some(frame).filter(|frame| frame.file != "__init__"));
            }
            if is_marker || is_outermost {
                let stack_address = if is_marker {
                    Some(address)
                } else {
                    c_frames.next()
                };
                activations.push(Activation {
                    frames: std::mem::take(&mut frames),
                    stack_address,
                });
            }
        }
        activations.extend((!frames.is_empty()).then_some(Activation {
            frames,
            stack_address: None,
        }));
        Some(activations)
    }

    /// Decodes one frame, whose bytes are `record`.
    fn frame(
        layout: &InterpreterLayout,
        memory: &dyn Memory,
        codes: &mut CodeCache,
        at: u64,
        record: &StructBytes,
    ) -> Option<Frame> {
        let address = record.word(layout.frame.code)? & !layout::REFERENCE_TAG;
        let offset = match layout.frame.position {
            BytecodePosition::Index { field, unit } => i64::from(record.int(field)?) * unit,
            BytecodePosition::Pointer { field, bytecode } => record
                .word(field)?
                .wrapping_sub(address)
                .wrapping_sub(bytecode)
                as i64,
            BytecodePosition::PerThread {
                field,
                copy,
                copies,
            } => {
                let copies = memory.read_u64(address.wrapping_add(copies)).ok()?;
                let start = memory
                    .read_u64(copies.wrapping_add_signed(8 + 8 * i64::from(record.int(copy)?)))
                    .ok()?;
                record.word(field)?.wrapping_sub(start) as i64
            }
        };
        let code = codes.get(memory, layout, address)?;
        let slots = at.wrapping_add(layout.frame.slots);
        let arguments = StructBytes::read(memory, slots, 8 * code.parameter_count);
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        Some(Frame {
            function: code.function.clone(),
            file: code.file.clone(),
            line: code.lines.at(offset),
            address: at,
            arguments_hash: hasher.hash_one(arguments.as_ref().map(|it| it.from(0))),
        })
    }
}

/// The items of a linked list, of which `read` gives one and the address of the next. Brent's
/// algorithm ends it at a cycle, which damaged memory may have.
fn linked_list<T>(
    first: u64,
    mut read: impl FnMut(u64) -> Option<(T, u64)>,
) -> impl Iterator<Item = T> {
    let mut address = first;
    let mut checkpoint = 0;
    (1..=MAX_FRAMES).map_while(move |count| {
        if address == 0 || address == checkpoint {
            return None;
        }
        if count.is_power_of_two() {
            checkpoint = address;
        }
        let (item, next) = read(address)?;
        address = next;
        Some(item)
    })
}
