//! A launch's configuration and parameters, and the values of variables.

use super::Inspector;
use super::stack::outside_cuda;
use crate::data::{KernelRecord, NamedValue};
use debuginfo::{Encoding, TypeKind, Variable};
use engine::{DeviceThread, Engine, Focus, Frame, FrameContext, StackEntry};
use expr::{PrintOptions, Value};
use target::Grid;

const DEEPEST_STACK: usize = 4096;
const MOST_VARIABLES: usize = 64;
/// Of an array, as `set print elements` limits them.
const MOST_ELEMENTS: usize = 16;
/// In characters.
const LONGEST_VALUE: usize = 100;
/// A 64-bit integer of PTX in this range is taken for a pointer, which PTX has no type for.
const LIKELY_POINTERS: std::ops::Range<u64> = 1 << 40..1 << 47;

/// A launch's record, and the pointers among its parameters as numbers.
pub struct InspectedKernel {
    pub record: KernelRecord,
    /// The name and value of each pointer parameter that is not null.
    pub pointers: Vec<(String, u64)>,
}

impl InspectedKernel {
    /// Adds the parameters to `record`, if they are known, as they are read in that context.
    pub fn new(record: KernelRecord, parameters: Option<(Vec<Variable>, FrameContext)>) -> Self {
        let parameters = parameters.map(|(variables, context)| {
            let parameters = variables.iter().filter(|it| it.is_parameter);
            parameters.map(|it| read(it, &context)).collect::<Vec<_>>()
        });
        let pointers = parameters.iter().flatten().filter_map(|(named, pointer)| {
            Some((named.name.clone(), pointer.filter(|address| *address != 0)?))
        });
        Self {
            pointers: pointers.collect(),
            record: KernelRecord {
                parameters: parameters.map(|all| all.into_iter().map(|(named, _)| named).collect()),
                ..record
            },
        }
    }
}

/// A record that says only who has launched its kernel.
pub fn launched_from(inspector: &Inspector, stack: &[StackEntry]) -> KernelRecord {
    let stack = outside_cuda(stack);
    KernelRecord {
        launch_stack: stack.into(),
        launch_source: inspector.excerpt(stack, 0),
        ..KernelRecord::default()
    }
}

/// Reads the parameters from `thread`, which may be any live thread of `grid`.
pub fn inspect(
    inspector: &Inspector,
    grid: &Grid,
    thread: Option<DeviceThread>,
) -> InspectedKernel {
    let engine = inspector.engine;
    let kernel_frame = thread
        .and_then(|thread| device_frames(engine, thread).pop())
        .filter(Frame::is_kernel);
    let parameters =
        kernel_frame.map(|frame| (frame.variables(), engine.evaluator().context_of(&frame)));
    let record = KernelRecord {
        name: inspector.function_at(grid.entry).map(|it| it.name),
        device: grid.device,
        grid_dim: grid.grid_dim,
        block_dim: grid.block_dim,
        ..launched_from(inspector, &inspector.launch_stack(grid.launch()))
    };
    InspectedKernel::new(record, parameters)
}

/// The C++ variables of a thread's innermost frame of the user's, but for the kernel's parameters.
pub fn variables(engine: &Engine, thread: DeviceThread) -> Vec<NamedValue> {
    let own = device_frames(engine, thread)
        .into_iter()
        .find(|frame| frame.is_users() && frame.line.is_some());
    own.map_or(Vec::new(), |frame| variables_of(engine, &frame))
}

/// The variables of a frame's source, but for a kernel's parameters.
pub fn variables_of(engine: &Engine, frame: &Frame) -> Vec<NamedValue> {
    if !has_source_variables(frame) {
        return Vec::new();
    }
    let context = engine.evaluator().context_of(frame);
    frame
        .variables()
        .into_iter()
        .filter(|variable| !(variable.is_parameter && frame.is_kernel()))
        .filter(|variable| !(frame.is_python() && is_definition(variable)))
        .take(MOST_VARIABLES)
        .map(|variable| read(&variable, &context).0)
        .collect()
}

/// Whether a Python variable only names an import, a function or a class.
fn is_definition(variable: &Variable) -> bool {
    matches!(
        &*expr::type_name(&variable.ty),
        "module" | "function" | "type"
    )
}

/// A variable as text and, if it is a pointer, as an address.
fn read(variable: &Variable, context: &FrameContext) -> (NamedValue, Option<u64>) {
    let word = || {
        let value = Value::of_variable(variable, context).ok()?;
        value.bytes(context).ok()?.to_u64().ok()
    };
    let options = PrintOptions {
        max_elements: Some(MOST_ELEMENTS),
        ..PrintOptions::default()
    };
    let mut value = expr::format_variable(variable, context, &options);
    let pointer = match variable.ty.plain() {
        TypeKind::Pointer(_) => word(),
        TypeKind::Base {
            size: 8,
            encoding: Encoding::Unsigned | Encoding::Bits,
            ..
        } if !context.frame().is_some_and(has_source_variables) => word()
            .filter(|word| LIKELY_POINTERS.contains(word))
            .inspect(|word| value = format!("{word:#x}")),
        _ => None,
    };
    if let Some((end, _)) = value.char_indices().nth(LONGEST_VALUE) {
        value.replace_range(end.., "...");
    }
    let name = variable.name.clone();
    (NamedValue { name, value }, pointer)
}

/// Whether a frame's variables are those of C++ source, and not PTX's registers and parameters.
fn has_source_variables(frame: &Frame) -> bool {
    let is_in_source = |line: &debuginfo::Line| !line.file.is_ptx;
    !frame.lacks_device_variables() && frame.line.as_ref().is_some_and(is_in_source)
}

/// The frames of a device thread, without those of the host that launched it.
fn device_frames(engine: &Engine, thread: DeviceThread) -> Vec<Frame> {
    let mut frames = engine
        .stacks()
        .frames(Focus::Device(thread), DEEPEST_STACK)
        .unwrap_or_default();
    frames.retain(|frame| !frame.is_launcher());
    frames
}
