//! Having the shim told of what the program's own allocators hand out.

use crate::{DetourRoom, HookContext, Object, shim_symbol};
use debuginfo::Symbol;
use memchr::memmem;
use shim::pools::{CUPY_FREE_SYMBOL, CUPY_MALLOC_SYMBOL};

/// Cython's names for the two methods, each with the shim's wrapper. An argument follows each name.
const CUPY_METHODS: [(&str, &str); 2] = [
    (
        "__pyx_f_4cupy_4cuda_6memory_22SingleDeviceMemoryPool_mallocP",
        CUPY_MALLOC_SYMBOL,
    ),
    (
        "__pyx_f_4cupy_4cuda_6memory_12PooledMemory_freeP",
        CUPY_FREE_SYMBOL,
    ),
];

/// What NVTX looks for in the library that [`NVTX_TOOL_VARIABLE`] names. The shim exports it.
const NVTX_TOOL_ENTRY: &str = "InitializeInjectionNvtxExtension";
const NVTX_TOOL_VARIABLE: &str = "NVTX_INJECTION64_PATH";
/// Each object has its own copy of NVTX, which calls through this if the variable is not set.
const NVTX_TOOL_POINTER: &str = "InitializeInjectionNvtxExtension_fnptr";

/// Makes the shim the tool of the copy of NVTX in `object`, if it has one.
pub fn offer_to_nvtx(context: &mut HookContext, object: &Object) -> Option<()> {
    let image = &object.image;
    if let Some(pointer) = image.symbol(NVTX_TOOL_POINTER) {
        let entry = shim_symbol(context, NVTX_TOOL_ENTRY)?;
        // A program that links a tool of its own has set the pointer.
        let is_unset = image.section_range(".bss")?.contains(&pointer.address);
        return is_unset
            .then(|| context.write(pointer.address, &entry.to_le_bytes()))?
            .ok();
    }
    let may_hide_pools = context.interests.checks
        && image.section_data(".symtab").is_none()
        && procfs::initial_variable(context.pid, NVTX_TOOL_VARIABLE).is_none()
        && memmem::find(image.section_data(".rodata")?, NVTX_TOOL_ENTRY.as_bytes()).is_some();
    may_hide_pools.then(|| {
        context.warn(format!(
            "{} is stripped, so any pool that it describes with NVTX is not followed. Set \
             {NVTX_TOOL_VARIABLE}=libcuda.so.1 to follow it.",
            image.name()
        ));
    })
}

/// Follows CuPy's pool, if `object` is the module that has it. None of its code has run.
pub fn follow_cupy(context: &mut HookContext, room: &mut DetourRoom, object: &Object) {
    let Some(tags) = cupy_memory_tags(object) else {
        return;
    };
    let is_free_threaded = tags.split('-').nth(1).is_some_and(|it| it.ends_with('t'));
    let followed = match is_free_threaded {
        true => Err("is built for free-threaded Python"),
        false => detour_cupy(context, room, object),
    };
    if let Err(reason) = followed {
        context.warn(format!(
            "CuPy's memory pool cannot be followed, since {} {reason}. So an overrun from one \
             array into the next may go unseen. cupy.cuda.set_allocator(None) gives each array \
             its own allocation.",
            object.image.name()
        ));
    }
}

/// It detours all or nothing: unseen allocations would look like uses of freed memory.
fn detour_cupy(
    context: &mut HookContext,
    room: &mut DetourRoom,
    module: &Object,
) -> Result<(), &'static str> {
    let statics = module.image.symbols_with_prefix("_ZL");
    let mut jumps = Vec::new();
    for (method, wrapper) in CUPY_METHODS {
        let is_copy = |it: &&Symbol| it.name.contains(method) && !it.name.contains(".cold");
        let copies: Vec<_> = statics.iter().filter(is_copy).collect();
        if copies.is_empty() {
            return Err("lacks the symbols of its functions");
        }
        let wrapper = shim_symbol(context, wrapper);
        for function in copies {
            let make = |body: &[u8], home| {
                let wrapper = wrapper.filter(|_| keeps_its_arguments(function))?;
                arch::detour(body, function.address, wrapper, home)
            };
            let jump = room.write(context, module, function, make);
            jumps.push(jump.ok_or("has code that simtdbg cannot wrap")?);
        }
    }
    context
        .host
        .redirect(context.pid, &jumps)
        .or(Err("cannot be patched"))
}

/// GCC's copy for a constant drops only the last argument. Its other copies may change any.
fn keeps_its_arguments(function: &Symbol) -> bool {
    let mut suffixes = function.name.split('.').skip(1);
    let is_number = |suffix: &str| suffix.bytes().all(|byte| byte.is_ascii_digit());
    suffixes.all(|it| matches!(it, "constprop" | "lto_priv") || is_number(it))
}

/// If `object` is the module `cupy.cuda.memory`, the rest of its file's name, such as
/// `cpython-312-x86_64-linux-gnu.so`.
fn cupy_memory_tags(object: &Object) -> Option<&str> {
    let path = &object.loaded.name;
    path.parent()?.ends_with("cupy/cuda").then_some(())?;
    path.file_name()?.to_str()?.strip_prefix("memory.")
}
