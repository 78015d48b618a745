//! Giving a program the sticky error of a kernel that has faulted.
//!
//! The driver hands an exception to the debugger in place of the program, whose calls would all
//! succeed. So the GPU is let go, which ends its kernels, and the calls are made to fail as they
//! would have without a debugger. While the debugger stays, hooks do that. No hook outlasts
//! detaching, so the error is then written into the driver's code, and lasts until the process
//! ends, as CUDA documents such errors.

use crate::call::{Deferred, HookedCall, OnReturn};
use crate::driver::{self, site_of};
use arch::ReturnSite;
use arch::code::{constant_function, replace_result};
use backend::{HookContext, StackTop};
use cuda_api::{Function, Role};
use debuginfo::Symbol;
use target::{ExceptionKind, HostRegisters, Result, Tid};

/// The `CUresult` for an exception.
pub fn error_for(kind: ExceptionKind) -> u32 {
    cuda_api::Error::for_exception(kind) as u32
}

/// Has the calls that are inside the driver now return `error`, but for a reset on the `resetting`
/// thread, which succeeds in spite of a fault. The process is stopped.
pub fn fail_calls_in_progress(
    context: &mut HookContext,
    deferred: &mut Deferred,
    error: u32,
    resetting: Option<Tid>,
) {
    let threads = context.host.threads(context.pid).into_iter();
    for tid in threads.filter(|&tid| Some(tid) != resetting) {
        let registers = context.host.registers(tid).ok();
        if let Some(exit) = registers.and_then(|now| driver::exit_of(context, tid, now)) {
            deferred
                .returns
                .expect(context, tid, site_of(exit), OnReturn::Fail(error));
        }
    }
}

/// Makes a call return `status` without running.
pub fn skip_call(context: &mut HookContext, call: HookedCall, status: u32) -> Result<()> {
    let Ok(site) = context.return_site(&call.registers) else {
        return Ok(());
    };
    context.set_registers(
        call.tid,
        [
            (HostRegisters::RESULT, status.into()),
            (HostRegisters::PC, site.pc),
            (HostRegisters::SP, site.sp),
        ],
    )
}

/// Where the threads of a stopped process are.
#[derive(Default)]
struct Threads {
    pcs: Vec<u64>,
    /// The pcs and the return addresses.
    frames: Vec<u64>,
    /// The calls of the driver that are in progress, and whose return addresses may be changed.
    calls: Vec<ReturnSite>,
}

impl Threads {
    fn of(context: &HookContext) -> Self {
        let mut threads = Self::default();
        for tid in context.host.threads(context.pid) {
            let Ok(registers) = context.host.registers(tid) else {
                continue;
            };
            threads.pcs.push(registers.pc());
            let frames = context
                .unwind(StackTop::live(tid, registers))
                .take(driver::MAX_NESTING);
            threads
                .frames
                .extend(frames.map(|frame| frame.registers.pc()));
            // A shadow stack allows no other return address. Such a thread gets the error from its
            // next call.
            if !context.host.has_shadow_stack(tid) {
                threads
                    .calls
                    .extend(driver::exit_of(context, tid, registers).map(site_of));
            }
        }
        threads
    }
}

/// Rewrites each function of the driver that needs a context to return `error` at once. The process
/// is stopped.
pub fn write_into_driver(context: &HookContext, error: u32) -> Result<()> {
    let threads = Threads::of(context);
    let Some(driver) = driver::object(context) else {
        return Ok(());
    };
    let memory = context.host.memory(context.pid)?;
    let entry = constant_function(error);
    let has_any = |addresses: &[u64], start: u64, size: u64| {
        addresses
            .iter()
            .any(|it| (start..start + size).contains(it))
    };
    let can_replace = |function: &&Symbol| {
        Function::find(&function.name).is_some_and(|it| it.needs_context)
            && !has_any(&threads.pcs, function.address + 1, entry.len() as u64 - 1)
    };
    let replaced: Vec<_> = driver.cuda_functions().iter().filter(can_replace).collect();
    replaced
        .iter()
        .try_for_each(|function| memory.write(function.address, &entry))?;

    // The rest of a replaced function is never run again, unless a thread is in it. So it has room
    // for the code that a call in progress returns through. A thread in the recorder is about to
    // enter the middle of a function that has a role.
    let room = (entry.len() + replace_result(0, 0).len()) as u64;
    let dead = replaced
        .iter()
        .filter(|it| Function::find(&it.name).is_some_and(|it| it.role == Role::Other))
        .filter(|it| it.size >= room && !has_any(&threads.frames, it.address, it.size));
    for (call, function) in threads.calls.iter().zip(dead) {
        let detour = function.address + entry.len() as u64;
        memory.write(
            detour,
            &replace_result(error, memory.read_u64(call.slot())?),
        )?;
        memory.write(call.slot(), &detour.to_le_bytes())?;
    }
    Ok(())
}

/// Rewrites the functions of the driver that end a context, so that they succeed without doing so.
pub fn keep_contexts(context: &HookContext) -> Result<()> {
    let functions = driver::object(context).map(|driver| driver.cuda_functions());
    let ends_context = |name| Function::find(name).is_some_and(|it| it.role == Role::EndContext);
    let mut enders = (functions.into_iter().flatten()).filter(|it| ends_context(&it.name));
    enders.try_for_each(|function| context.write(function.address, &constant_function(0)))
}
