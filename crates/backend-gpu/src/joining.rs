//! What decides whether a program's GPU can be joined later than its start.

use crate::call::HookedCall;
use crate::driver;
use backend::{HookContext, NativeFrame, Object, StackTop};
use cuda_api::{Function, Parameter};
use ptx::fatbin::{CONTAINER_MAGIC, WRAPPER_MAGIC};
use std::time::{Duration, Instant};
use target::{LendingTerms, Result, Tid};

const OPERATOR_NEW: &str = "_Znwm";
/// The driver's queue holds about a thousand launches, and fewer beside other work.
const SMALLEST_FULL_QUEUE: u64 = 200;
const LOOK_INTERVAL: Duration = Duration::from_millis(5);

/// Whether `free` may not take what the program's `operator new` returns. The driver's agent then
/// needs [`driver::bind_agent_to_itself`], whose hook a late join would pass.
pub fn has_own_operator_new(context: &HookContext) -> bool {
    let has_name = |object: &Object, part: &str| {
        let file = object.loaded.name.file_name();
        file.is_some_and(|it| it.to_string_lossy().contains(part))
    };
    let early = context.objects.iter();
    early
        .take_while(|object| !has_name(object, "libc.so"))
        .filter(|object| !has_name(object, "libstdc++") && !has_name(object, "malloc"))
        .any(|object| object.image.symbol(OPERATOR_NEW).is_some())
}

/// Whether a call loads a module that the engine has not searched for the user's breakpoints.
pub fn loads_unseen_code(context: &HookContext, call: HookedCall) -> bool {
    let image = call.argument(Parameter::Image);
    let embedded = image.filter(|&address| context.object_at(address).is_some());
    let magic = embedded.and_then(|address| context.read_word(address));
    !magic.is_some_and(|word| [WRAPPER_MAGIC, CONTAINER_MAGIC].contains(&(word as u32)))
}

/// Whether a stopped thread may hold a lock that joining needs.
pub fn is_in_the_way(context: &HookContext, tid: Tid) -> bool {
    let allocates = |frame: NativeFrame| {
        let symbol = frame.image.and_then(|it| it.symbol_at(frame.code_address));
        symbol.is_some_and(|it| target::is_allocator(&it.name) && it.address != frame.code_address)
    };
    let Ok(registers) = context.host.registers(tid) else {
        return true;
    };
    let frames = context.unwind(StackTop::live(tid, registers));
    frames.take(driver::MAX_NESTING).any(allocates) || driver::is_running_on(context, tid)
}

/// Whether a thread is in a call of the driver that waits only if the GPU's queue is full.
pub fn is_queueing(context: &mut HookContext, tid: Tid) -> bool {
    let (Ok(registers), Some(driver)) =
        (context.host.sample_registers(tid), driver::object(context))
    else {
        return false;
    };
    let frames = context.unwind(StackTop::live(tid, registers));
    let symbols = frames
        .take(driver::MAX_NESTING)
        .filter(|frame| driver.image.contains(frame.code_address))
        .filter_map(|frame| driver.image.symbol_at(frame.code_address));
    let outermost = symbols.filter_map(|it| Function::find(&it.name)).last();
    outermost.is_some_and(|function| !function.blocks)
}

/// Lets the program run until no thread is queueing work, and says whether that has failed within
/// `patience`. Such a thread holds a lock for want of which a join would never end. The recorder
/// has to hold the calls that return.
pub fn has_full_queue(
    context: &mut HookContext,
    backlog: u64,
    standing: Option<Tid>,
    patience: Duration,
) -> Result<bool> {
    let terms = terms(context, standing.is_some());
    let start = Instant::now();
    while backlog >= SMALLEST_FULL_QUEUE
        && let Some(&tid) =
            (terms.attentive.iter()).find(|&&it| Some(it) != standing && is_queueing(context, it))
    {
        if start.elapsed() > patience {
            return Ok(true);
        }
        let look = Instant::now() + LOOK_INTERVAL;
        let mut process = context
            .host
            .lend_on(standing.unwrap_or(tid), terms.clone())?;
        process.run_until(&mut |_| Instant::now() > look)?;
    }
    Ok(false)
}

/// The driver names the threads that it starts.
pub fn is_drivers_thread(tid: Tid) -> bool {
    let name = procfs::thread_name(tid);
    name.starts_with("cuda-") || name.starts_with("cuda0")
}

/// The program's own threads stop at breakpoints, and at the recorder's requests.
pub fn terms(context: &HookContext, keeps_place: bool) -> LendingTerms {
    let mut attentive = context.host.threads(context.pid);
    attentive.retain(|&tid| !is_drivers_thread(tid));
    LendingTerms {
        keeps_place,
        attentive,
    }
}
