//! The interface between the engine and a CUDA back end, and the plumbing that back ends share.
//!
//! A [`target::Device`] covers what happens to a suspended kernel. A back end does the rest: it
//! prepares the program, hooks its CUDA calls, connects its devices and lets them go again. It
//! reaches the program only through a [`HookContext`], and tells the engine what it has learnt as
//! [`CudaEvent`]s.

#![warn(missing_docs)]

mod caches;
mod captures;
mod compilers;
mod context;
mod detours;
mod events;
mod globs;
mod initial_stack;
mod nvrtc;
mod object;
pub mod pools;
mod returns;

pub use caches::PrivateCaches;
pub use captures::*;
pub use compilers::Compilers;
pub use context::*;
pub use detours::{DetourRoom, shim_symbol};
pub use events::*;
pub use globs::{names_kernel, names_kernel_symbol};
pub use initial_stack::{InitialStack, Preload};
pub use nvrtc::NvrtcHooks;
pub use object::{Object, ObjectRole, Shim};
pub use returns::{CallEnding, PendingReturns};

use debuginfo::SourceFile;
use std::any::Any;
use std::path::Path;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;
use target::{
    DeviceObstacle, ExceptionKind, GridId, LaunchId, Ledger, LoadedObject, Origin, Result, Tid,
};

/// A back end, for one run of a program.
pub trait CudaBackend {
    /// Takes on a process that has been started or attached to, or has called exec. Its objects are
    /// not known yet.
    fn follow(&self, context: &mut HookContext) -> Box<dyn CudaProcess>;

    /// Tells the back end's own libraries from the program's.
    fn role_of(&self, _object: &LoadedObject) -> ObjectRole {
        ObjectRole::Ordinary
    }

    /// Whether kernels would be missed in a copy of the CUDA runtime whose functions cannot be
    /// found.
    fn needs_runtime_symbols(&self) -> bool;

    /// Whether a call of this CUDA function goes on to the entry of another, where it is seen
    /// again.
    fn forwards(&self, symbol: &str) -> bool;

    /// Fails, with the reason as a whole sentence, if its devices cannot stop at a NaN.
    fn check_nan_catch(&self) -> Result<()>;
}

/// A back end's state in one process. Unless a method says otherwise, the thread that it names is
/// stopped and the others may be running.
pub trait CudaProcess {
    /// The process stands on the first instruction of a new program.
    fn executed(&mut self, context: &mut HookContext) -> Result<()>;

    /// The process was running before the debugger came, and is stopped now.
    fn attached(&mut self, _context: &mut HookContext) -> Result<()> {
        Ok(())
    }

    /// The state for a new child, which `child` is the context of. `None` if CUDA made the child
    /// for itself, so that it is not to be debugged.
    fn fork(&self, child: &mut HookContext, shares_memory: bool) -> Option<Box<dyn CudaProcess>>;

    /// The loader's list has changed, and no code of an `added` object has run.
    fn objects_changed(
        &mut self,
        context: &mut HookContext,
        added: &[Object],
        removed: &[Object],
    ) -> Result<()>;

    /// The host addresses at which [`Self::serve_hook`] is to be called. The engine asks again
    /// after [`CudaEvent::HooksChanged`], and whenever objects or [`Interests`] may have changed.
    fn hooks(&self, objects: &[Object], interests: &Interests) -> Vec<u64>;

    /// A thread has stopped at `address`, which need not be a hook. The user's breakpoints there
    /// come afterwards.
    fn serve_hook(&mut self, context: &mut HookContext, tid: Tid, address: u64) -> Result<()>;

    /// Reports calls that did not need a hook to be seen, and gives the one that waits for that. It
    /// never blocks.
    fn poll(&mut self, _context: &mut HookContext) -> Option<HeldCall> {
        None
    }

    /// Reports every call that is still to be reported, since the process has been stopped, or it
    /// or one of its threads has ended.
    fn report_calls(&mut self, _context: &mut HookContext) {}

    /// Connects to devices that have been left alone, if a launch may have been in flight for
    /// `patience`. The whole process is stopped, and may run for a moment.
    fn connect_if_stalled(&mut self, _: &mut HookContext, _patience: Duration) -> Result<()> {
        Ok(())
    }

    /// Connects to devices that have been left alone, since the user is about to be given a stop.
    /// The whole process is stopped, and may run for a moment, except for the `standing` thread.
    fn connect_for_stop(&mut self, _: &mut HookContext, _standing: Option<Tid>) -> Result<()> {
        Ok(())
    }

    /// Whether a [stand-in](CudaEvent::StandInAdded) is at work on the memory of the other devices,
    /// which therefore must not be suspended.
    fn needs_running_devices(&self) -> bool {
        false
    }

    /// Lets go of a call that would wait for [`Self::poll`], while the debugger itself is running
    /// a function on its thread. Such a call is not reported.
    fn release_call(&self, _tid: Tid) {}

    /// Sets the devices up for `interests`, which may be the same as before.
    fn configure_devices(&mut self, _interests: &Interests) -> Result<()> {
        Ok(())
    }

    /// A device has given [`target::DeviceEvent::Launching`]. The thread waits in the driver, and
    /// is not stopped.
    fn launch_announced(&mut self, _context: &mut HookContext, _tid: Tid, _origin: Origin) {}

    /// The user has been told of an exception, at which a device now stands.
    fn exception_reported(&mut self, _kind: ExceptionKind) {}

    /// Makes the trap at `address` act as a breakpoint, for a device that took it for an exception.
    /// Says whether it did.
    fn allow_brkpt(&mut self, _address: u64) -> Result<bool> {
        Ok(false)
    }

    /// Comes before any host thread of the process goes on.
    fn before_resume(&mut self, _context: &mut HookContext) -> Result<()> {
        Ok(())
    }

    /// Answers [`CudaEvent::DevicesLost`], once the engine has forgotten the devices and planted
    /// the hooks.
    fn release_devices(&mut self, _context: &mut HookContext) -> Result<()> {
        Ok(())
    }

    /// Fails, with the reason as a whole sentence, if the process needs the debugger to go on.
    fn check_detach(&self) -> Result<()>;

    /// Leaves the devices and the program's calls as they would be without a debugger. The whole
    /// process is stopped.
    fn detach(&mut self, _context: &mut HookContext) -> Result<()> {
        Ok(())
    }

    /// The process has ended, called exec or is about to be killed.
    fn close(&mut self, _context: &mut HookContext) {}

    /// Whether the process has called CUDA. It may have a device before then, or none afterwards.
    fn has_called_cuda(&self) -> bool;

    /// What has kept its devices from being connected, when that was last tried.
    fn obstacle(&self) -> Option<DeviceObstacle> {
        None
    }

    /// What has become of the process's launches, where the back end sees them all.
    fn ledger(&self) -> Option<Ledger> {
        None
    }

    /// Saves a suspended launch as it was when it began. Gives sentences about what the file lacks.
    fn capture(&self, _: LaunchId, _: ContextFinder, _: &Path) -> Result<Vec<String>> {
        Err(not_emulated())
    }

    /// The mangled name of the kernel that a handle stands for.
    fn kernel_name(&self, handle: u64) -> Option<String>;

    /// The PTX that the program has had compiled, oldest first, which is the source of the
    /// resulting cubins.
    fn compiled_texts(&self) -> Vec<Arc<SourceFile>> {
        Vec::new()
    }
}

/// Keeps a CUDA call from returning until it is dropped, so that the debugger's words come before
/// the program's.
pub struct HeldCall {
    _hold: Box<dyn Any>,
}

impl HeldCall {
    /// `hold` releases the call when it is dropped.
    pub fn new(hold: impl Any) -> Self {
        Self {
            _hold: Box::new(hold),
        }
    }
}

/// A program that is one kernel launch, with no host process.
pub trait StandaloneKernel {
    /// The file that it comes from.
    fn path(&self) -> &Path;

    /// The kernel's name, unless the file has only one.
    fn kernel(&self) -> Option<&str>;

    /// Reads the file, and checks the launch against it. Gives the text that has the kernel.
    fn load(&self) -> Result<Arc<ptx::Module>>;

    /// The sources and the launching stack that the file has.
    fn context(&self) -> LaunchContext {
        LaunchContext::default()
    }

    /// Starts the launch. Dropping the device ends it, and its end wakes `waker`.
    fn start(
        &self,
        waker: Waker,
        interests: &Interests,
    ) -> Result<(Box<dyn StandaloneLaunch>, SharedDevice)>;
}

/// A run of a [`StandaloneKernel`].
pub trait StandaloneLaunch {
    /// What has become of the launch so far.
    fn ledger(&self) -> Ledger;

    /// Fails, with the reason as a whole sentence, if the launch needs the debugger to go on.
    fn check_detach(&self) -> Result<()>;

    /// See [`CudaProcess::capture`].
    fn capture(&self, grid: GridId, context: ContextFinder, path: &Path) -> Result<Vec<String>>;

    /// Delivers the results and says whether the kernel succeeded, once it has ended.
    fn finish(&mut self) -> Option<Result<()>>;
}
