//! Calls into the program, and the values that its functions return.

use crate::{Focus, FrameContext, HostThread, Result, refusal};
use arch::{CallArgument, CallArguments, ReturnedValue};
use debuginfo::{CallConvention, FrameState, Type, TypeKind};
use expr::{Names, Scalar, Value, type_name};
use target::{Address, Bytes, Host, Space, Tid};

fn unsupported(what: impl std::fmt::Display) -> expr::Error {
    expr::Error::Invalid(format!("Cannot call a function that {what}."))
}

fn add_argument(
    arguments: &mut CallArguments,
    value: &Value,
    context: &FrameContext,
) -> expr::Result<()> {
    let ty = value.ty();
    let word = match (ty.plain(), value.address(), Scalar::of(ty)) {
        (TypeKind::Reference { .. }, Some(address), _) => context
            .read(address, arch::WORD_SIZE as usize)?
            .to_u64()
            .map_err(expr::Error::Missing)?,
        // clang's code counts on the caller to extend a narrow integer.
        (
            TypeKind::Base { .. } | TypeKind::Enum(_),
            _,
            Some(Scalar::Integer { size: ..=8, .. }),
        ) => value.to_i64(context)? as u64,
        _ => return add_by_value(arguments, value, context),
    };
    arguments.push_word(word);
    Ok(())
}

fn add_by_value(
    arguments: &mut CallArguments,
    value: &Value,
    context: &FrameContext,
) -> expr::Result<()> {
    let ty = value.ty();
    let convention = ty.call_convention().map_err(|why| {
        unsupported(format!(
            "takes a {} by value: how it is passed is unknown, since {why}",
            type_name(ty)
        ))
    })?;
    let bytes = value.bytes(context)?;
    if let Some((_, why)) = bytes.gaps.first() {
        return Err(expr::Error::Missing(*why));
    }
    if convention.needs_constructor {
        return Err(unsupported(format!(
            "takes a {} by value, which only its constructor may copy",
            type_name(ty)
        )));
    }
    let is_in_registers = arguments.push_value(&convention.passing, bytes.data);
    if !is_in_registers && matches!(Scalar::of(ty), Some(Scalar::Integer { .. })) {
        return Err(unsupported(
            "takes an __int128 on the stack, where compilers disagree about its place",
        ));
    }
    Ok(())
}

/// What a function of this result type has just returned.
pub fn return_value(host: &dyn Host, tid: Tid, ty: &Type) -> Result<Value> {
    let convention = ty.call_convention().map_err(|why| {
        refusal!(
            "How a {} is returned is unknown, since {why}.",
            type_name(ty)
        )
    })?;
    Ok(match host.returned(tid)?.value(&convention.passing) {
        ReturnedValue::Bytes(bytes) => {
            Value::from_bytes(ty.clone(), Bytes::known(bytes), Space::Host)
        }
        ReturnedValue::At(address) => Value::at(ty.clone(), Address::new(Space::Host, address)),
    })
}

/// The functions with which libraries' printers copy device memory to the host.
pub const STAGING: [&str; 3] = ["malloc", "free", "cudaMemcpy"];

/// The host thread that calls one of [`STAGING`] in place of a device thread.
pub fn staging_thread(function: u64, context: &FrameContext) -> Option<HostThread> {
    let process = context.thread()?.device_thread()?.process;
    let image = context.evaluator.stacks.code(process).image_at(function)?;
    let is_it = |name: &str| image.symbol(name).is_some_and(|it| it.address == function);
    let is_staging = !image.is_device() && STAGING.into_iter().any(is_it);
    let can_call = |thread: &HostThread| {
        // The host runs on while a hit in a kernel is being judged.
        let host = &context.evaluator.inferior().host;
        let is_stopped = host.borrow().is_stopped(thread.tid);
        is_stopped && process == thread.pid.into() && !is_allocating(*thread, context)
    };
    let threads = context.evaluator.host_threads().iter().copied();
    threads.filter(|_| is_staging).find(can_call)
}

/// Whether a thread has been stopped in the allocator, which it must not enter again.
fn is_allocating(thread: HostThread, context: &FrameContext) -> bool {
    const DEPTH: usize = 8;
    let frames = context.evaluator.stacks.frames(Focus::Host(thread), DEPTH);
    let mut functions = frames.into_iter().flatten().filter_map(|it| it.function);
    functions.any(|function| target::is_allocator(&function.name))
}

/// Calls a function in a stopped thread, and gives the bytes of its result.
pub fn call(
    thread: HostThread,
    function: u64,
    values: &[Value],
    result: &Type,
    context: &FrameContext,
) -> expr::Result<Bytes> {
    let inferior = context.evaluator.inferior();
    let object = inferior
        .process(thread.pid)
        .ok()
        .and_then(|process| process.code.object_at(function));
    let object = object.ok_or_else(|| unsupported("is not host code"))?;
    let is_copy = |symbol: debuginfo::Symbol| symbol.name.trim_end_matches("@plt") == "cudaMemcpy";
    if let [destination, source, count, _] = values
        && object.image.symbol_at(function).is_some_and(is_copy)
    {
        let status = copy_in_place_of_cuda(destination, source, count, context)?;
        let size = result.size().unwrap_or(0).min(8) as usize;
        return Ok(Bytes::known(&status.to_le_bytes()[..size]));
    }
    if object.image.has_own_convention(function) {
        return Err(unsupported(
            "the compiler has given a calling convention of its own",
        ));
    }
    let CallConvention {
        passing,
        needs_constructor,
    } = result.call_convention().map_err(|why| {
        unsupported(format!(
            "returns a {}: how it is returned is unknown, since {why}",
            type_name(result)
        ))
    })?;
    let arch::ValuePassing {
        size, alignment, ..
    } = passing;
    if size > expr::MAX_VALUE_SIZE as u64 || alignment > CallArgument::BUFFER_ALIGNMENT {
        return Err(unsupported(
            "returns so large or so strictly aligned a value",
        ));
    }
    let mut arguments = CallArguments::new(&passing);
    for value in values {
        add_argument(&mut arguments, value, context)?;
    }

    let process = inferior
        .process(thread.pid)
        .map_err(|_| unsupported("has no process"))?;
    let call = |function, arguments: &[CallArgument]| {
        inferior
            .host
            .borrow_mut()
            .call(thread.tid, function, arguments, &|| {
                if let Some(backend) = &process.backend {
                    backend.release_call(thread.tid);
                }
                inferior.take_interrupt()
            })
    };
    // An object with a copy constructor can point into itself, as a short string does. It is put on
    // the heap, since the next call would overwrite the stack.
    if needs_constructor
        && let Some(debuginfo::Location::Memory { offset, .. }) =
            context.global("malloc").map(|it| it.location)
        && let block @ 1.. = call(offset as u64, &[CallArgument::Integer(size + alignment)])?.word()
    {
        arguments.set_result_address(block.next_multiple_of(alignment));
    }
    let is_indirect = object
        .image
        .symbol_at(function)
        .is_some_and(|symbol| symbol.is_indirect);
    let function = if is_indirect {
        call(function, &[])?.word()
    } else {
        function
    };
    let address = match call(function, arguments.as_slice())?.value(&passing) {
        ReturnedValue::Bytes(bytes) => return Ok(Bytes::known(bytes)),
        ReturnedValue::At(address) => address,
    };
    let mut data = vec![0; size as usize];
    inferior
        .host
        .borrow()
        .memory(thread.pid)?
        .read(address, &mut data)?;
    Ok(Bytes::known(data))
}

/// Does what `cudaMemcpy` would, and gives its status. The real one would wait for ever for the
/// suspended device, and libraries' printers call it to fetch device memory.
fn copy_in_place_of_cuda(
    destination: &Value,
    source: &Value,
    count: &Value,
    context: &FrameContext,
) -> expr::Result<u64> {
    use debuginfo::FrameState as _;
    use expr::Context as _;
    const INVALID_VALUE: u64 = 1;
    let count = usize::try_from(count.to_i64(context)?).ok();
    let count = count.filter(|&count| count <= expr::MAX_VALUE_SIZE);
    let count = count.ok_or_else(|| unsupported("copies so many bytes"))?;
    // A pointer of the host's leads to either side.
    let destination = Address::new(Space::Host, destination.to_address(context)?.offset);
    let Ok(bytes) = context.read(source.to_address(context)?, count) else {
        return Ok(INVALID_VALUE);
    };
    let written = context.write_memory(destination, &bytes.data);
    Ok(written.map_or(INVALID_VALUE, |()| 0))
}
