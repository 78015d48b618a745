//! The program's copy of the driver, and its frames on a stack.

use arch::ReturnSite;
use backend::{HookContext, NativeFrame, Object, StackTop, shim_symbol};
use debugger_api::DriverLibrary;
use shim::recorder::cores::AGENT;
use target::{HostRegisters, Result, Tid};

pub const INITIALIZE: &str = "cuInit";
/// Far above the depth of the driver's own calls.
pub const MAX_NESTING: usize = 64;
/// How many frames lie between a `fork` and the driver's code that asked for it, at most.
const FORK_DEPTH: usize = 8;

/// Whether it is the part of the driver that has its API.
pub fn defines_api(object: &Object) -> bool {
    let is_first = |function: &debuginfo::Symbol| function.name == INITIALIZE;
    object.is_driver() && object.cuda_functions().iter().any(is_first)
}

/// The object that defines the driver's API.
pub fn object<'a>(context: &HookContext<'a>) -> Option<&'a Object> {
    context.objects.iter().find(|object| defines_api(object))
}

pub fn symbol(context: &HookContext, name: &str) -> Option<u64> {
    Some(object(context)?.image.symbol(name)?.address)
}

/// Has `object` call the recorder's functions in the place of those of the C library.
pub fn replace_imports(
    context: &HookContext,
    object: &Object,
    replacements: &[(&str, &str)],
) -> Result<()> {
    for (function, replacement) in replacements {
        if let Some(address) = shim_symbol(context, replacement) {
            let mut slots = object.image.import_slots(function).into_iter();
            slots.try_for_each(|slot| context.write(slot, &address.to_le_bytes()))?;
        }
    }
    Ok(())
}

pub fn library(context: &HookContext) -> Option<DriverLibrary> {
    let loaded = &object(context)?.loaded;
    Some(DriverLibrary {
        path: loaded.path.clone()?,
        bias: loaded.bias,
    })
}

/// The recorder's frames count too.
fn is_in_driver(context: &HookContext, frame: &NativeFrame) -> bool {
    let object = context.object_at(frame.code_address);
    object.is_some_and(Object::is_driver)
}

/// The registers with which a thread will come out of the driver, if the program has called it.
pub fn exit_of(context: &HookContext, tid: Tid, registers: HostRegisters) -> Option<HostRegisters> {
    let driver = &object(context)?.image;
    let stack = context
        .unwind(StackTop::live(tid, registers))
        .take(MAX_NESTING);
    let caller = stack
        .skip_while(|frame| !driver.contains(frame.code_address))
        .find(|frame| !is_in_driver(context, frame))?;
    // The driver's own threads are started by the C library.
    let is_own_thread = caller.image?.name().contains("/libc.so");
    (!is_own_thread).then_some(caller.registers)
}

/// Where a thread that is in the driver's agent will come out of it.
pub fn exit_of_agent(
    context: &HookContext,
    tid: Tid,
    registers: HostRegisters,
) -> Option<ReturnSite> {
    let is_in_agent = |frame: &NativeFrame| {
        let object = context.object_at(frame.code_address);
        object.is_some_and(|object| agent_start(object).is_some())
    };
    let frames = context.unwind(StackTop::live(tid, registers));
    let frames: Vec<_> = frames.take(MAX_NESTING).collect();
    let caller = &frames
        .get(frames.iter().rposition(is_in_agent)? + 1)?
        .registers;
    Some(site_of(*caller))
}

/// For the registers with which a call will return.
pub fn site_of(exit: HostRegisters) -> ReturnSite {
    ReturnSite {
        pc: exit.pc(),
        sp: exit.sp(),
    }
}

/// Whether a stopped thread is in the driver or in the recorder. True when unsure.
pub fn is_running_on(context: &HookContext, tid: Tid) -> bool {
    let is_inside = |registers| {
        let mut frames = context
            .unwind(StackTop::live(tid, registers))
            .take(MAX_NESTING);
        frames.any(|frame| is_in_driver(context, &frame))
    };
    context.host.threads(context.pid).contains(&tid)
        && context.host.registers(tid).map_or(true, is_inside)
}

/// Whether a stopped thread has the function with this symbol among its inner frames.
pub fn is_inside(context: &HookContext, tid: Tid, function: &str) -> bool {
    let symbol = |frame: NativeFrame| frame.image?.symbol_at(frame.code_address);
    context.host.registers(tid).is_ok_and(|registers| {
        let frames = context.unwind(StackTop::live(tid, registers));
        (frames.take(MAX_NESTING).filter_map(symbol)).any(|symbol| symbol.name == function)
    })
}

/// Whether a new child is one that the driver forks for itself.
pub fn has_forked(child: &HookContext) -> bool {
    child.host.registers(child.pid).is_ok_and(|registers| {
        child
            .unwind(StackTop::live(child.pid, registers))
            .take(FORK_DEPTH)
            .any(|frame| is_in_driver(child, &frame))
    })
}

/// If the object is the driver's agent, the address that runs after its relocation and before its
/// constructors.
pub fn agent_start(object: &Object) -> Option<u64> {
    let file = object.image.name().rsplit('/').next()?;
    Some(
        file.starts_with(AGENT)
            .then(|| object.image.section_range(".init"))??
            .start,
    )
}

/// Makes the agent call its own functions. It has its own `operator delete`, but the loader gives
/// it the program's `std::string`. It would then pass `free` what the program's `operator new`
/// returned, which AddressSanitizer or a custom allocator cannot take.
pub fn bind_agent_to_itself(context: &HookContext, agent: &Object) -> Result<()> {
    for call in agent.image.preemptible_calls() {
        context.write(call.slot, &call.definition.to_le_bytes())?;
    }
    Ok(())
}
