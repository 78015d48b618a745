//! The GPU as the hooks need it, so that they can be tested without one.

use debugger_api::{DriverLibrary, Gpu, LaunchStacks, Standby, Visibility};
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::task::Waker;
use target::{Device, ExceptionKind, HostProcess, Result};

/// A GPU, of which the engine has a handle too.
pub type SharedGpu = Rc<RefCell<dyn LiveGpu>>;

/// What a process's GPUs can do beyond [`Device`]. [`Gpu`] describes each method.
pub trait LiveGpu: Device {
    /// See [`Gpu::set_defers_modules`].
    fn set_defers_modules(&mut self, defers: bool) -> Result<()>;

    /// See [`Gpu::expect_graphs`].
    fn expect_graphs(&mut self) -> Result<()>;

    /// See [`Gpu::allow_brkpt`].
    fn allow_brkpt(&mut self, address: u64) -> Result<()>;

    /// See [`Gpu::detach`].
    fn detach(&mut self, host: &mut dyn HostProcess) -> Result<Option<ExceptionKind>>;
}

/// Makes the connection to a process's GPUs.
pub trait Connector {
    /// See [`Gpu::start`].
    fn start(
        &self,
        host: &mut dyn HostProcess,
        driver: &DriverLibrary,
        stacks: LaunchStacks,
    ) -> Result<SharedGpu>;

    /// See [`Gpu::attach`].
    fn attach(
        &self,
        host: &mut dyn HostProcess,
        driver: &DriverLibrary,
        stacks: LaunchStacks,
    ) -> Result<Option<SharedGpu>>;
}

/// Connects through NVIDIA's Debugger API.
pub struct DebuggerApi {
    waker: Waker,
    /// For the first process that uses the GPU.
    standby: Cell<Option<Standby>>,
}

impl DebuggerApi {
    pub fn new(waker: Waker) -> Self {
        Self {
            waker,
            standby: Cell::new(None),
        }
    }

    /// Has a worker open the API while the program starts, which saves the program that wait.
    pub fn open_early(&mut self, visibility: Visibility) {
        self.standby
            .set(Standby::new(self.waker.clone(), visibility).ok());
    }
}

fn share(gpu: Gpu) -> SharedGpu {
    Rc::new(RefCell::new(gpu))
}

impl Connector for DebuggerApi {
    fn start(
        &self,
        host: &mut dyn HostProcess,
        driver: &DriverLibrary,
        stacks: LaunchStacks,
    ) -> Result<SharedGpu> {
        Gpu::start(
            host,
            driver,
            stacks,
            self.standby.take(),
            self.waker.clone(),
        )
        .map(share)
    }

    fn attach(
        &self,
        host: &mut dyn HostProcess,
        driver: &DriverLibrary,
        stacks: LaunchStacks,
    ) -> Result<Option<SharedGpu>> {
        Ok(Gpu::attach(host, driver, stacks, self.waker.clone())?.map(share))
    }
}

impl LiveGpu for Gpu {
    fn set_defers_modules(&mut self, defers: bool) -> Result<()> {
        self.set_defers_modules(defers)
    }

    fn expect_graphs(&mut self) -> Result<()> {
        self.expect_graphs()
    }

    fn allow_brkpt(&mut self, address: u64) -> Result<()> {
        self.allow_brkpt(address)
    }

    fn detach(&mut self, host: &mut dyn HostProcess) -> Result<Option<ExceptionKind>> {
        self.detach(host)
    }
}

/// A process's connected GPUs, with what they have been told so far.
pub struct Connection {
    pub gpu: SharedGpu,
    defers_modules: bool,
    announces_launches: bool,
}

impl Connection {
    pub fn new(gpu: SharedGpu) -> Self {
        Self {
            gpu,
            defers_modules: false,
            announces_launches: false,
        }
    }

    /// Passes on only what has changed, since each request is a round trip to the worker.
    pub fn configure(&mut self, defers_modules: bool, announces_launches: bool) -> Result<()> {
        let mut gpu = self.gpu.borrow_mut();
        if std::mem::replace(&mut self.defers_modules, defers_modules) != defers_modules {
            gpu.set_defers_modules(defers_modules)?;
        }
        if std::mem::replace(&mut self.announces_launches, announces_launches) != announces_launches
        {
            gpu.set_announces_launches(announces_launches)?;
        }
        Ok(())
    }
}
