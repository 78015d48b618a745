//! Catchpoints that stand on functions: those on CUDA calls, launches and C++ exceptions.

use super::{HostTrigger, Trigger};
use crate::inferior::Process;
use crate::{CaughtCall, Code, Focus, HostThread, Stacks, without_signature};
use backend::names_kernel;
use debuginfo::Image;

/// How far below a driver call the runtime call that made it can be.
const MAX_NESTING: usize = 32;

impl Trigger {
    fn concerns(&self, symbol: &str) -> bool {
        match self {
            Self::Api(glob) => cuda_api::is_public(symbol) && cuda_api::matches(glob, symbol),
            Self::Launch(_) => cuda_api::Function::find(symbol).is_some_and(|it| it.is_launch()),
            _ => false,
        }
    }
}

/// The entries of the functions in a host image that a catchpoint has to see.
pub fn addresses(code: Code, trigger: &Trigger, image: &Image) -> Vec<u64> {
    if let Trigger::Host(HostTrigger::Exception(stage, _)) = trigger {
        return Vec::from_iter(image.symbol(stage.symbol()).map(|entry| entry.address));
    }
    let objects = code
        .objects()
        .iter()
        .filter(|object| object.image.bias() == image.bias());
    let is_seen_again = |name| {
        code.inferior
            .run
            .backend
            .as_ref()
            .is_some_and(|backend| backend.forwards(name))
    };
    let functions = objects.flat_map(|object| object.cuda_functions());
    functions
        .filter(|symbol| trigger.concerns(&symbol.name) && !is_seen_again(&symbol.name))
        .map(|symbol| symbol.address)
        .collect()
}

/// The call that a thread is about to make, if the catchpoint is for it.
pub fn caught_call(stacks: Stacks, trigger: &Trigger, thread: HostThread) -> Option<CaughtCall> {
    let host = stacks.inferior.host.borrow();
    let process = stacks.inferior.process(thread.pid).ok()?;
    let registers = host.registers(thread.tid).ok()?;
    let symbol = &process
        .code
        .object_at(registers.pc())?
        .cuda_function_at(registers.pc())?
        .name;
    let mut callers = stacks
        .activations(Focus::Host(thread))
        .ok()?
        .skip(1)
        .take(MAX_NESTING);
    let is_nested = callers.any(|caller| {
        let outer = caller
            .image
            .and_then(|image| image.symbol_at(caller.code_address));
        outer.is_some_and(|outer| trigger.concerns(&outer.name))
    });
    if is_nested {
        return None;
    }
    let call = cuda_api::DecodedCall::read(symbol, &registers, &*host.memory(thread.pid).ok()?);
    let kernel = call
        .launch
        .as_ref()
        .and_then(|launch| kernel_name(process, launch.kernel));
    if let Trigger::Launch(Some(glob)) = trigger
        && !kernel.as_ref().is_some_and(|name| names_kernel(glob, name))
    {
        return None;
    }
    let show = |(name, argument): &(&'static str, cuda_api::ArgumentValue)| match argument {
        cuda_api::ArgumentValue::Kernel(handle) => (
            *name,
            kernel_name(process, *handle).unwrap_or_else(|| argument.to_string()),
        ),
        _ => (*name, argument.to_string()),
    };
    Some(CaughtCall {
        name: cuda_api::canonical(symbol).into(),
        arguments: call.arguments.iter().map(show).collect(),
    })
}

/// The kernel that a host stub or a handle stands for, without its parameters.
fn kernel_name(process: &Process, handle: u64) -> Option<String> {
    let of_stub = || {
        Some(
            process
                .code
                .object_at(handle)?
                .image
                .symbol_at(handle)?
                .name,
        )
    };
    let mangled = process
        .backend
        .as_ref()?
        .kernel_name(handle)
        .or_else(of_stub)?;
    Some(without_signature(&debuginfo::demangle(&mangled)).into())
}
