//! Which functions get a probe, and putting those in place.

use backend::{DetourRoom, HookContext, Interests, Object, shim_symbol};
use cuda_api::{Api, EntryPoint, Parameter, Role};
use debuginfo::Symbol;
use shim::recorder::CHANGE_POOL_SYMBOL;
use shim::recorder::calls::{Content, Probe, Watch};
use shim::recorder::launches::LaunchForm;
use std::collections::HashSet;

/// `c10::reportMemoryUsageToProfiler`, to which PyTorch's allocators report each block.
const TORCH_REPORT: &str = "_ZN3c1027reportMemoryUsageToProfilerEPv";
/// `DeviceCachingAllocator::malloc`, which alone knows the size that was asked for.
const TORCH_MALLOC: &str =
    "_ZN3c104cuda20CUDACachingAllocator6Native22DeviceCachingAllocator6mallocE";
/// Its last parameters: the size and the stream. Older versions take the device before them.
const TORCH_MALLOC_END: &str = "mP11CUstream_st";

/// PyTorch calls these many times for each launch. They fail only without a device or a context,
/// and then so does whatever needs one.
const DEVICE_QUERIES: [&str; 2] = ["cudaGetDevice", "cuCtxGetDevice"];

/// What the calls of a probed function mean.
#[derive(Clone, Copy)]
pub enum Meaning {
    Cuda(EntryPoint),
    Tensor,
    PoolChange,
}

/// A function with a probe.
#[derive(Clone, Copy)]
pub struct Site {
    pub address: u64,
    pub meaning: Meaning,
    pub watch: Option<Watch>,
}

/// The probes of one process.
#[derive(Clone, Default)]
pub struct Probes {
    pub room: DetourRoom,
    sites: Vec<Site>,
    /// The addresses of the functions whose calls the recorder times.
    pub timed: HashSet<u64>,
}

fn content_for(entry_point: EntryPoint) -> Option<Content> {
    let function = entry_point.function;
    let has = |parameter| function.position(parameter).is_some();
    Some(match function.role {
        Role::EndContext if function.api == Api::Runtime => Content::Reset,
        _ if function.api == Api::Runtime || entry_point.is_32_bit() => return None,
        Role::LaunchKernel if has(Parameter::DriverConfig) => {
            Content::Launch(LaunchForm::Configured)
        }
        Role::LaunchKernel if function.name == "cuLaunchKernel" => {
            Content::Launch(LaunchForm::Plain)
        }
        Role::LaunchKernel if has(Parameter::Kernel) => Content::Launch(LaunchForm::Cooperative),
        // A free counts at once, since another thread may get the address before it has returned.
        Role::Free => Content::Call,
        Role::LaunchGraph => Content::GraphLaunch,
        Role::InstantiateGraph => Content::GraphClone(true),
        Role::UpdateGraph => Content::GraphClone(false),
        Role::ChangeGraphNode => Content::Brief,
        Role::DestroyGraph => Content::GraphEnd,
        Role::Map | Role::BeginCapture => Content::Success(0),
        Role::Allocate => Content::Success(1),
        Role::AllocatePitched => Content::Success(2),
        Role::SynchronizeDevice | Role::SynchronizeStream | Role::CopyToHost | Role::EndCapture => {
            Content::Brief
        }
        // The record only shows that the thread is not stuck in an earlier call.
        _ if function.blocks && has(Parameter::Event) => Content::Brief,
        _ => return None,
    })
}

fn watch_for(entry_point: EntryPoint, symbol: &str, interests: &Interests) -> Option<Watch> {
    let function = entry_point.function;
    // A call that is forwarded is seen where it arrives. EGL's frames are too large to pass on.
    if function.forwards || function.name.contains("EGL") {
        return None;
    }
    if interests.traced_calls.is_some() {
        return interests.traces(symbol).then_some(Watch::Time);
    }
    // The driver announces failures itself, but only to its Debugger API. A failure inside the
    // look-up of a kernel comes again from its launch.
    let is_outer = function.can_fail() || function.role == Role::GetKernelByHostStub;
    let is_passed = super::QUERIES.contains(&symbol) || DEVICE_QUERIES.contains(&function.name);
    (is_outer && !is_passed).then_some(Watch::Failure)
}

impl Probes {
    /// The site of the probe with this number.
    pub fn site(&self, number: u64) -> Option<Site> {
        self.sites.get(usize::from(number as u16)).copied()
    }

    pub fn watch_any(&self) -> bool {
        self.sites.iter().any(|site| site.watch.is_some())
    }

    fn add(
        &mut self,
        context: &mut HookContext,
        object: &Object,
        function: &Symbol,
        probe: Probe,
        meaning: Meaning,
    ) -> Option<()> {
        let address = function.address;
        let number = probe.number(self.sites.len().try_into().ok()?)?;
        let handler = shim_symbol(context, probe.entry_symbol())?;
        let make = |body: &[u8], home| arch::probe(body, address, number, handler, home);
        let jump = self.room.write(context, object, function, make)?;
        self.sites.push(Site {
            address,
            meaning,
            watch: probe.watch,
        });
        context.host.redirect(context.pid, &[jump]).ok()?;
        (self.timed).extend((probe.watch == Some(Watch::Time)).then_some(address));
        Some(())
    }

    pub fn add_to_shim(&mut self, context: &mut HookContext, shim: &Object) -> Option<()> {
        let function = shim.image.symbol(CHANGE_POOL_SYMBOL)?;
        let probe = unwatched(Content::Call);
        self.add(context, shim, &function, probe, Meaning::PoolChange)
    }

    /// Probes the functions of the driver or of a copy of the runtime. Says whether each launch and
    /// allocation will be recorded, since half a record would mislead.
    pub fn add_to_cuda(&mut self, context: &mut HookContext, object: &Object) -> bool {
        let interests = context.interests;
        let is_tracing = interests.traced_calls.is_some();
        let mut is_whole = true;
        for function in object.cuda_functions() {
            let Some(entry_point) = EntryPoint::find(&function.name) else {
                continue;
            };
            let content = content_for(entry_point).filter(|_| !is_tracing);
            let probe = Probe {
                content: content.unwrap_or(Content::Nothing),
                watch: watch_for(entry_point, &function.name, &interests),
            };
            if content.is_some() || probe.watch.is_some() {
                let added = self.add(context, object, function, probe, Meaning::Cuda(entry_point));
                is_whole &= added.is_some() || matches!(content, None | Some(Content::Reset));
            }
        }
        is_whole
    }

    /// Follows PyTorch's caching allocator, if `object` is the library that has it.
    pub fn add_to_pytorch(&mut self, context: &mut HookContext, object: &Object) {
        if !has_name(object, "libc10_cuda.so") {
            return;
        }
        if self.add_to_allocator(context, object).is_none() {
            context.warn(format!(
                "PyTorch's caching allocator cannot be followed, since {} lacks the functions that \
                 simtdbg knows. Reports give its blocks and not their tensors, unless \
                 PYTORCH_NO_CUDA_MEMORY_CACHING=1 is set.",
                object.image.name()
            ));
        }
    }

    fn add_to_allocator(&mut self, context: &mut HookContext, allocator: &Object) -> Option<()> {
        let whole_function = |object: &Object, prefix| {
            let mut all = object.image.symbols_with_prefix(prefix).into_iter();
            all.find(|symbol| symbol.is_function && !symbol.name.contains('.'))
        };
        let core = context
            .objects
            .iter()
            .find(|it| has_name(it, "libc10.so"))?;
        let report = whole_function(core, TORCH_REPORT)?;
        let malloc = whole_function(allocator, TORCH_MALLOC)?;
        let before_size = malloc.name[TORCH_MALLOC.len()..].strip_suffix(TORCH_MALLOC_END)?;
        let size = Content::TensorSize(1 + u8::try_from(before_size.len()).ok()?);
        let [size, block] = [size, Content::TensorBlock].map(unwatched);
        self.add(context, allocator, &malloc, size, Meaning::Tensor)?;
        self.add(context, core, &report, block, Meaning::Tensor)
    }
}

fn unwatched(content: Content) -> Probe {
    let watch = None;
    Probe { content, watch }
}

fn has_name(object: &Object, name: &str) -> bool {
    object.loaded.name.ends_with(name)
}
