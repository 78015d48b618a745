//! CUDA's runtime and driver APIs, served to a program from the emulator.
#![allow(unused_variables)]

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::task::Waker;
use target::{Device, Dim3, HostRegisters, Pid, Result, Tid};

/// Serves the shim in every process of one debugging session.
pub struct Server {}

impl Server {
    /// `waker` is woken for each [`Notice`] and device event.
    pub fn start(waker: Waker) -> Result<Self> {
        todo!()
    }

    /// Adds to a program's environment what makes it and its children load the shim.
    pub fn prepare_environment(&self, environment: &mut Vec<(OsString, OsString)>) {
        todo!()
    }

    /// Whether the loader's name for an object is the shim's.
    pub fn is_shim(&self, name: &Path) -> bool {
        todo!()
    }

    /// The runtime for a process that has just been started or has called exec. It costs next to nothing until the
    /// process calls CUDA. The one before, if any, has been dropped.
    pub fn serve(&self, pid: Pid) -> (Runtime, Box<dyn Device>) {
        todo!()
    }

    /// The runtime for a forked child, which inherits what its parent had registered.
    pub fn serve_fork(&self, pid: Pid, parent: &Runtime) -> (Runtime, Box<dyn Device>) {
        todo!()
    }

    /// Where, from the start of the shim, the stub for a function of the runtime API is. `None` for a name that is not
    /// to be patched. Every such name starts with `cuda` or `__cuda`.
    pub fn stub_offset(&self, function: &str) -> Option<u64> {
        todo!()
    }

    /// The runtime or driver function whose stub covers this offset in the shim.
    pub fn stub_name(&self, offset: u64) -> Option<String> {
        todo!()
    }
}

/// The CUDA state of one process. Dropping it ends its kernels and threads.
pub struct Runtime {}

impl Runtime {
    pub fn next_notice(&self) -> Option<Notice> {
        todo!()
    }
}

/// Something for the user to know. The call that caused it returns only when the notice is dropped, so the caller's
/// stack can be unwound meanwhile, and our words come before the program's.
pub struct Notice {
    pub kind: NoticeKind,
    pub call: String,
    pub tid: Tid,
    /// As they will be when the call returns: the pc, the stack pointer and the callee-saved registers.
    pub caller: HostRegisters,
}

#[derive(Debug, Clone)]
pub enum NoticeKind {
    /// The program's first CUDA call, not counting the registrations that nvcc generates.
    FirstCall,
    /// A call failed with this error, by name. "Not ready" is no failure.
    Failed { error: &'static str },
    /// A whole sentence with the way out: a function that we lack, code without PTX, a syntax error. Each is given once.
    Warning(String),
}

/// One kernel of a PTX file, run with no host program.
#[derive(Debug, Clone)]
pub struct KernelSpec {
    pub file: PathBuf,
    /// May be left out if the file has only one.
    pub kernel: Option<String>,
    pub grid: Dim3,
    pub block: Dim3,
    pub shared_size: u32,
    /// `u32:7`, `f32:2.5`, `f32[128]:zero`, `f32[128]:iota`, `f32[]:@in.npy`.
    pub arguments: Vec<String>,
    /// The arguments, counted from 0, to write as NumPy files afterwards.
    pub saves: Vec<(usize, PathBuf)>,
}

impl KernelSpec {
    /// Reads the file and checks the launch against it.
    pub fn load(&self) -> Result<std::sync::Arc<ptx::Module>> {
        todo!()
    }

    /// Starts the launch on a thread of its own. Dropping the device ends it.
    pub fn start(&self, waker: Waker) -> Result<(KernelRun, Box<dyn Device>)> {
        todo!()
    }
}

pub struct KernelRun {}

impl KernelRun {
    /// Once the kernel has ended, which wakes the waker: prints its output, writes the files, and says if it succeeded.
    pub fn finish(&mut self) -> Option<Result<()>> {
        todo!()
    }
}
