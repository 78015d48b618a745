//! Contexts. Each owns what was made in it, but all share the device's memory, limits, legacy
//! stream and fault.

use super::{DeviceOrdinal, accept, answer};
use crate::call::{Call, Ptr};
use crate::error::{Error, Result, require, valid};
use crate::handles::{Handle, PRIMARY_CONTEXT};
use crate::table::{Handlers, Needs};
use emulator::{Limit, chip};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::sync::Arc;

#[derive(Default)]
pub struct ContextObject(Mutex<ContextState>);

#[derive(Default)]
struct ContextState {
    retains: u32,
    is_retained_by_runtime: bool,
    flags: u32,
    cache_configuration: u32,
    /// The limits that mean nothing to the emulator, to be read back.
    limits: FxHashMap<u32, u64>,
}

impl ContextObject {
    pub fn is_active(&self) -> bool {
        let settings = self.0.lock();
        settings.retains > 0 || settings.is_retained_by_runtime
    }

    pub fn retain_for_runtime(&self) {
        self.0.lock().is_retained_by_runtime = true;
    }
}

pub fn add(handlers: &mut Handlers) {
    handlers.add(Needs::Driver, "cudaSetDevice", set_device);
    handlers.add(
        Needs::Driver,
        "cudaInitDevice",
        |call: &mut Call, _: DeviceOrdinal| call.enter_context(),
    );
    handlers.add(
        Needs::Driver,
        "cudaDeviceReset cudaThreadExit",
        |call: &mut Call| clear(call, PRIMARY_CONTEXT),
    );
    handlers.add(
        Needs::Driver,
        "cuDevicePrimaryCtxReset",
        |call: &mut Call, _: DeviceOrdinal| clear(call, PRIMARY_CONTEXT),
    );
    handlers.add(Needs::Driver, "cuDevicePrimaryCtxRetain", retain_primary);
    handlers.add(Needs::Driver, "cuDevicePrimaryCtxRelease", release_primary);
    handlers.add(Needs::Driver, "cuDevicePrimaryCtxGetState", primary_state);
    handlers.add(
        Needs::Driver,
        "cuDevicePrimaryCtxSetFlags",
        |call: &mut Call, _: DeviceOrdinal, flags| set_flags(&*primary(call)?, flags),
    );
    handlers.add(Needs::Driver, "cuCtxCreate", create);
    handlers.add(Needs::Driver, "cuCtxDestroy", destroy);
    handlers.add(Needs::Driver, "cuCtxPushCurrent", push);
    handlers.add(Needs::Driver, "cuCtxPopCurrent", pop);
    handlers.add(Needs::Driver, "cuCtxSetCurrent", set_current);
    handlers.add(Needs::Driver, "cuCtxGetCurrent", |call: &mut Call, out| {
        call.put(out, call.thread.contexts.last().copied().unwrap_or(0))
    });
    handlers.add(Needs::Driver, "cuCtxGetDevice", device);
    handlers.add(
        Needs::Driver,
        "cuCtxGetId",
        |call: &mut Call, context, out| call.put(out, named(call, context)?),
    );
    handlers.add(
        Needs::Driver,
        "cuCtxGetApiVersion",
        |call: &mut Call, context, out| named(call, context).and_then(|_| call.put(out, 3020u32)),
    );
    handlers.add(
        Needs::Context,
        "cudaDeviceSynchronize cudaThreadSynchronize cuCtxSynchronize",
        synchronize,
    );
    handlers.add(
        Needs::Context,
        "cudaSetDeviceFlags cuCtxSetFlags",
        |call: &mut Call, flags| set_flags(&*current(call)?, flags),
    );
    handlers.add(Needs::Context, "cudaGetDeviceFlags cuCtxGetFlags", flags);
    handlers.add(
        Needs::Context,
        "cudaDeviceGetLimit cudaThreadGetLimit cuCtxGetLimit",
        limit,
    );
    handlers.add(
        Needs::Context,
        "cudaDeviceSetLimit cudaThreadSetLimit cuCtxSetLimit",
        set_limit,
    );
    handlers.add(
        Needs::Context,
        "cudaDeviceGetCacheConfig cudaThreadGetCacheConfig cuCtxGetCacheConfig",
        cache,
    );
    handlers.add(
        Needs::Context,
        "cudaDeviceSetCacheConfig cudaThreadSetCacheConfig cuCtxSetCacheConfig",
        set_cache,
    );
    handlers.add(
        Needs::Context,
        "cudaDeviceGetSharedMemConfig cuCtxGetSharedMemConfig",
        answer(1u32),
    );
    handlers.add(
        Needs::Context,
        "cudaDeviceSetSharedMemConfig cuCtxSetSharedMemConfig",
        accept,
    );
    handlers.add(
        Needs::Context,
        "cudaCtxResetPersistingL2Cache cuCtxResetPersistingL2Cache",
        accept,
    );
}

fn primary(call: &Call) -> Result<Arc<ContextObject>> {
    call.process.contexts.get(PRIMARY_CONTEXT)
}

fn current(call: &Call) -> Result<Arc<ContextObject>> {
    call.process.contexts.get(call.context())
}

/// The context given, or the current one for null.
fn named(call: &Call, context: Handle) -> Result<Handle> {
    let context = if context == 0 {
        call.thread.contexts.last().copied()
    } else {
        Some(context)
    };
    context
        .filter(|&context| call.process.contexts.get(context).is_ok())
        .ok_or(Error::DeviceUninitialized)
}

fn set_device(call: &mut Call, _: DeviceOrdinal) -> Result {
    set_current(call, PRIMARY_CONTEXT)?;
    call.enter_context()
}

fn device(call: &mut Call, out: Ptr<i32>, context: Handle) -> Result {
    named(
        call,
        if call.entry_point.revision > 1 {
            context
        } else {
            0
        },
    )?;
    call.put(out, 0)
}

fn synchronize(call: &mut Call) -> Result {
    call.forbid_strict_captures()?;
    call.synchronize_device()
}

/// Waits for the device, and destroys all that `context` owns.
fn clear(call: &mut Call, context: Handle) -> Result {
    let process = call.process;
    // A fault is no reason not to start afresh.
    let _ = call.synchronize_device();
    process.executor.clear_fault();
    call.thread.last_error = None;
    for (texture, _) in process.textures.remove_owned(context) {
        process.emulator().destroy_texture(texture);
    }
    process.arrays.remove_owned(context);
    process.mipmapped_arrays.remove_owned(context);
    process.events.remove_owned(context);
    process.streams.remove_owned(context);
    process
        .modules
        .remove_owned(context)
        .into_iter()
        .try_for_each(|(module, _)| call.unload(module))?;
    if context == PRIMARY_CONTEXT {
        let kept = process.registry.lock().modules();
        let kept = kept
            .into_iter()
            .filter_map(|module| process.modules.get(module).ok());
        kept.for_each(|module| process.emulator().reset_variables(&module.code));
    }
    call.release_memory_of(context)
}

fn retain_primary(call: &mut Call, out: Ptr<Handle>, _: DeviceOrdinal) -> Result {
    call.put(out, PRIMARY_CONTEXT)?;
    let context = primary(call)?;
    let retains = &mut context.0.lock().retains;
    *retains = retains.saturating_add(1);
    Ok(())
}

fn release_primary(call: &mut Call, _: DeviceOrdinal) -> Result {
    let context = primary(call)?;
    let mut settings = context.0.lock();
    settings.retains = settings
        .retains
        .checked_sub(1)
        .ok_or(Error::DeviceUninitialized)?;
    drop(settings);
    if context.is_active() {
        Ok(())
    } else {
        clear(call, PRIMARY_CONTEXT)
    }
}

fn primary_state(
    call: &mut Call,
    _: DeviceOrdinal,
    flags: Ptr<u32>,
    is_active: Ptr<u32>,
) -> Result {
    let context = primary(call)?;
    call.put(flags, context.0.lock().flags)?;
    call.put(is_active, context.is_active().into())
}

fn create(call: &mut Call, out: Ptr<Handle>) -> Result {
    // Later revisions put their execution affinities first.
    for _ in 0..[0, 0, 2, 1][usize::from(call.entry_point.revision - 1) % 4] {
        call.argument::<u64>()?;
    }
    let (flags, DeviceOrdinal) = call.argument()?;
    let context = ContextObject::default();
    set_flags(&context, flags)?;
    let handle = call.process.contexts.add(0, context);
    call.put(out, handle)?;
    push(call, handle)
}

fn destroy(call: &mut Call, context: Handle) -> Result {
    valid(context != 0)?;
    require(
        context != PRIMARY_CONTEXT && call.process.contexts.remove(context).is_ok(),
        Error::DeviceUninitialized,
    )?;
    call.thread.contexts.pop_if(|current| *current == context);
    clear(call, context)
}

fn push(call: &mut Call, context: Handle) -> Result {
    valid(context != 0)?;
    let context = named(call, context)?;
    call.thread.contexts.push(context);
    Ok(())
}

fn pop(call: &mut Call, out: Ptr<Handle>) -> Result {
    let context = call
        .thread
        .contexts
        .pop()
        .ok_or(Error::DeviceUninitialized)?;
    call.offer(out, context)
}

fn set_current(call: &mut Call, context: Handle) -> Result {
    let context = (context != 0).then(|| named(call, context)).transpose()?;
    call.thread.contexts.pop();
    call.thread.contexts.extend(context);
    Ok(())
}

fn set_flags(context: &ContextObject, flags: u32) -> Result {
    valid(flags <= 0xff)?;
    context.0.lock().flags = flags;
    Ok(())
}

fn flags(call: &mut Call, out: Ptr<u32>) -> Result {
    const MAPS_HOST: u32 = 8;
    call.put(
        out,
        current(call)?.0.lock().flags | if call.is_runtime() { MAPS_HOST } else { 0 },
    )
}

fn cache(call: &mut Call, out: Ptr<u32>) -> Result {
    call.put(out, current(call)?.0.lock().cache_configuration)
}

fn set_cache(call: &mut Call, configuration: u32) -> Result {
    valid(configuration <= 3)?;
    current(call)?.0.lock().cache_configuration = configuration;
    Ok(())
}

/// The limit with this `cudaLimit`, if the emulator enforces it, or else its default value.
fn limit_numbered(number: u32) -> Result<Result<Limit, u64>> {
    let limits = [
        Ok(Limit::StackSize),
        Ok(Limit::PrintfBufferSize),
        Ok(Limit::HeapSize),
        Err(2),
        Err(2048),
        Err(64),
        Err(0),
    ];
    limits
        .get(number as usize)
        .copied()
        .ok_or(Error::InvalidValue)
}

fn limit(call: &mut Call, out: Ptr<u64>, number: u32) -> Result {
    let value = match limit_numbered(number)? {
        Ok(limit) => call.process.emulator().limit(limit),
        Err(first) => current(call)?
            .0
            .lock()
            .limits
            .get(&number)
            .copied()
            .unwrap_or(first),
    };
    call.put(out, value)
}

fn set_limit(call: &mut Call, number: u32, value: u64) -> Result {
    if let Ok(limit) = limit_numbered(number)? {
        valid(limit != Limit::StackSize || value <= crate::MAX_STACK_SIZE)?;
        require(value <= chip::MEMORY_SIZE, Error::MemoryAllocation)?;
        let value = if limit == Limit::StackSize {
            value.next_multiple_of(16)
        } else {
            value
        };
        call.process.emulator().set_limit(limit, value);
    } else {
        current(call)?.0.lock().limits.insert(number, value);
    }
    Ok(())
}
