//! The one table of CUDA's functions: every one of CUDA 11.8 to 13, with its symbols, its role and
//! its parameters. The rows are in `driver` and `runtime`.
//!
//! The table is constant data, so it costs nothing at start-up. This module uses nothing outside
//! itself, because the build script that makes the shim's stubs compiles it too.

/// Makes a table of [`Function`]s from rows, which must be sorted by name:
///
/// ```text
/// NAME VERSION... SUFFIX (PARAMETER, ...) [FLAG ...] => ROLE;
/// ```
///
/// All but the name may be left out. There is one CUDA version for each revision, the one that
/// brought it; runtime functions have zeros there. The suffix, `ptds` or `ptsz`, is that of the
/// symbols that use the per-thread default stream. A flag is a `bool` field of [`Function`].
macro_rules! functions {
    ($api:expr; $(
        $name:ident $($since:literal)* $($suffix:ident)?
        $(($($parameter:ident),*))? $([$($flag:ident)*])? $(=> $role:expr)?;
    )*) => {
        &[$(Function {
            revisions: &[$($since),*],
            $(per_thread_suffix: Some(stringify!($suffix)),)?
            $(parameters: &[$(Parameter::$parameter),*],)?
            $($($flag: true,)*)?
            $(role: $role,)?
            ..Function::new(stringify!($name), $api)
        }),*]
    };
}

mod driver;
mod entry_point;
mod parameters;
mod runtime;

pub use entry_point::{EntryPoint, canonical};
pub(crate) use parameters::ArgumentForm;
pub use parameters::Parameter;

/// One of CUDA's two APIs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Api {
    /// The `cuda` functions of libcudart, and the `__cuda` ones that nvcc's generated code calls.
    Runtime,
    /// The `cu` functions of libcuda.
    Driver,
}

impl Api {
    /// What the symbols of this API start with.
    pub fn prefixes(self) -> &'static [&'static str] {
        match self {
            Self::Runtime => &["cuda", "__cuda"],
            Self::Driver => &["cu"],
        }
    }

    /// The functions of this API, sorted by name.
    pub fn functions(self) -> &'static [Function] {
        match self {
            Self::Runtime => runtime::FUNCTIONS,
            Self::Driver => driver::FUNCTIONS,
        }
    }
}

/// What a function does, as far as a debugger cares. A role promises the [`Parameter`]s that its
/// description names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// None of the roles below.
    Other,
    /// Starts the driver.
    Initialize,
    /// Takes the shape of a `<<<>>>` launch, before its arguments are evaluated.
    ConfigureLaunch,
    /// Starts a kernel.
    LaunchKernel,
    /// Starts a graph in `Stream`.
    LaunchGraph,
    /// Waits for all the work of a context.
    SynchronizeDevice,
    /// Waits for the work of `Stream`.
    SynchronizeStream,
    /// Copies device memory to the host, and so waits for the work of the default stream.
    CopyToHost,
    /// Has the work that `Stream` is given go into a graph.
    BeginCapture,
    /// Lets `Stream` run its work again.
    EndCapture,
    /// Allocates `Size` bytes of device or managed memory, and stores their address through
    /// `DevicePointer`.
    Allocate,
    /// Allocates `Height` rows, and stores through `DevicePointer` and `PitchOut`.
    AllocatePitched,
    /// Makes `Size` bytes at the reserved address `DevicePointer` accessible.
    Map,
    /// Frees or unmaps the device memory at `DevicePointer`.
    Free,
    /// Loads the code at `Image` or in the file `Path`. It has all or none of `OptionCount`,
    /// `OptionKeys` and `OptionValues`.
    LoadModule,
    /// Makes an instance of the graph in its second argument, and stores that through its first.
    InstantiateGraph,
    /// Gives the instance in its first argument the nodes of the graph in its second.
    UpdateGraph,
    /// Changes one node of the instance in its first argument.
    ChangeGraphNode,
    /// Frees the instance in its first argument.
    DestroyGraph,
    /// Unloads code, so that the handles of its kernels may come to stand for others.
    UnloadModule,
    /// Makes a linker with `OptionCount`, `OptionKeys` and `OptionValues`, and stores its handle
    /// through `HandleOut`.
    CreateLinker,
    /// Gives `Linker` an input of `InputType`: the file `Path`, or `Size` bytes at `Image` that are
    /// called `Name`.
    AddToLinker,
    /// Has `Linker` make its cubin.
    CompleteLink,
    /// Frees `Linker`.
    DestroyLinker,
    /// Stores the handle of the kernel called `Name` through `HandleOut`.
    GetKernelByName,
    /// Stores the handle of the kernel whose host stub is `Kernel` through `HandleOut`.
    GetKernelByHostStub,
    /// Stores another handle for the kernel whose handle is `Kernel` through `HandleOut`.
    GetKernelByHandle,
    /// May destroy a context, and with it a sticky error.
    EndContext,
    /// Gives out one of the driver's private tables of functions.
    GetExportTable,
    /// Returns the status of an earlier call, and has none of its own.
    GetLastError,
    /// Returns the name or the description of an error as a C string.
    DescribeError,
    /// Returns a `cudaChannelFormatDesc` by value.
    DescribeChannel,
}

/// One function of the runtime or driver API. It may have several symbols: see [`EntryPoint`].
#[derive(Debug, PartialEq, Eq)]
pub struct Function {
    /// Its symbol without suffixes.
    pub name: &'static str,
    /// The API that it belongs to.
    pub api: Api,
    /// What it does.
    pub role: Role,
    /// Its leading parameters, which every revision has. Empty for the rarer functions.
    pub parameters: &'static [Parameter],
    /// The host may wait in it until the device has finished earlier work.
    pub blocks: bool,
    /// A driver function that is known to fail once a kernel of the current context has faulted.
    pub needs_context: bool,
    /// NVIDIA's code for it only jumps to the public function of the same name without the leading
    /// underscores, so breakpoints on both would see each call twice.
    pub forwards: bool,
    /// The CUDA version that brought each revision. It may be empty if there is only one.
    revisions: &'static [u32],
    per_thread_suffix: Option<&'static str>,
}

impl Function {
    /// A function with one symbol, of which nothing more is known.
    pub const fn new(name: &'static str, api: Api) -> Self {
        Self {
            name,
            api,
            role: Role::Other,
            parameters: &[],
            blocks: false,
            needs_context: false,
            forwards: false,
            revisions: &[],
            per_thread_suffix: None,
        }
    }

    /// The function that `symbol` belongs to, whatever its suffixes.
    pub fn find(symbol: &str) -> Option<&'static Self> {
        EntryPoint::find(symbol).map(|entry_point| entry_point.function)
    }

    /// The function with exactly this name.
    pub fn named(name: &str) -> Option<&'static Self> {
        let is_in = |api: &Api| api.prefixes().iter().any(|prefix| name.starts_with(prefix));
        let functions = [Api::Runtime, Api::Driver]
            .into_iter()
            .find(is_in)?
            .functions();
        let index = functions.binary_search_by_key(&name, |function| function.name);
        Some(&functions[index.ok()?])
    }

    /// The name that users know it by: `cudaLaunchKernel` for `__cudaLaunchKernel`.
    pub fn documented_name(&self) -> &'static str {
        if self.forwards {
            self.name.trim_start_matches('_')
        } else {
            self.name
        }
    }

    /// Whether NVIDIA documents it. The others are called only by nvcc's generated code.
    pub fn is_public(&self) -> bool {
        !self.documented_name().starts_with('_')
    }

    /// Whether it starts a kernel or a graph.
    pub fn is_launch(&self) -> bool {
        matches!(self.role, Role::LaunchKernel | Role::LaunchGraph)
    }

    /// Whether it is public, and its result is a status of its own.
    pub fn can_fail(&self) -> bool {
        let returns_value = matches!(
            self.role,
            Role::GetLastError | Role::DescribeError | Role::DescribeChannel
        );
        self.is_public() && !returns_value
    }

    /// The index of `parameter` among the integer arguments of a call, where a `dim3` counts twice.
    pub fn position(&self, parameter: Parameter) -> Option<usize> {
        let index = self.parameters.iter().position(|it| *it == parameter)?;
        let earlier = &self.parameters[..index];
        Some(earlier.iter().map(|it| it.form().words()).sum())
    }
}
