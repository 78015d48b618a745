//! A GPU that only notes what it is asked.

use backend_gpu::{Connector, LiveGpu, SharedGpu};
use debugger_api::{DriverLibrary, LaunchStacks};
use std::cell::RefCell;
use std::rc::Rc;
use target::{
    Address, Bytes, Chip, Device, DeviceEvent, Dim3, Error, ExceptionKind, Grid, GridId,
    HostProcess, LaneId, Motion, Predicate, Register, Result, Warp, WarpId,
};

#[derive(Default)]
pub struct FakeGpu {
    pub cannot_be_debugged: bool,
    /// An exception that nobody has been told of.
    pub exception: Option<ExceptionKind>,
    pub announces_launches: bool,
    pub defers_modules: bool,
    pub expects_graphs: bool,
    pub is_detached: bool,
}

pub struct FakeConnector(pub Rc<RefCell<FakeGpu>>);

impl Connector for FakeConnector {
    fn start(
        &self,
        _: &mut dyn HostProcess,
        driver: &DriverLibrary,
        _: LaunchStacks,
    ) -> Result<SharedGpu> {
        assert!(driver.path.ends_with("libcuda.so.1"));
        if self.0.borrow().cannot_be_debugged {
            return Err(Error::Failed("The GPU is busy.".into()));
        }
        Ok(self.0.clone())
    }

    fn attach(
        &self,
        host: &mut dyn HostProcess,
        driver: &DriverLibrary,
        stacks: LaunchStacks,
    ) -> Result<Option<SharedGpu>> {
        self.start(host, driver, stacks).map(Some)
    }
}

impl LiveGpu for FakeGpu {
    fn set_defers_modules(&mut self, defers: bool) -> Result<()> {
        self.defers_modules = defers;
        Ok(())
    }

    fn expect_graphs(&mut self) -> Result<()> {
        self.expects_graphs = true;
        Ok(())
    }

    fn detach(&mut self, _: &mut dyn HostProcess) -> Result<Option<ExceptionKind>> {
        self.is_detached = true;
        Ok(self.exception)
    }

    never_called! {
        fn allow_brkpt(&mut self, _: u64) -> Result<()>;
    }
}

impl Device for FakeGpu {
    fn chips(&self) -> Result<Vec<Chip>> {
        Ok(vec![Chip {
            name: "fake".into(),
            description: String::new(),
            pci_id: String::new(),
            architecture: 90,
            sms: 1,
            warps_per_sm: 1,
            registers_per_lane: 1,
        }])
    }

    fn set_announces_launches(&mut self, enabled: bool) -> Result<()> {
        self.announces_launches = enabled;
        Ok(())
    }

    never_called! {
        fn next_event(&mut self) -> Result<Option<DeviceEvent>>;
        fn suspend(&mut self) -> Result<()>;
        fn resume(&mut self) -> Result<()>;
        fn advance(&mut self, _: LaneId, _: Motion) -> Result<()>;
        fn set_breakpoint(&mut self, _: u64, _: Option<Predicate>) -> Result<()>;
        fn remove_breakpoint(&mut self, _: u64) -> Result<()>;
        fn set_break_on_launch(&mut self, _: bool) -> Result<()>;
        fn grids(&self) -> Result<Vec<Grid>>;
        fn warps(&self) -> Result<Vec<Warp>>;
        fn warp(&self, _: WarpId) -> Result<Option<Warp>>;
        fn start_block(&mut self, _: GridId, _: Dim3) -> Result<()>;
        fn call_stack(&self, _: LaneId) -> Result<Vec<u64>>;
        fn read_register(&self, _: LaneId, _: usize, _: Register) -> Result<Bytes>;
        fn write_register(&mut self, _: LaneId, _: usize, _: Register, _: &[u8]) -> Result<()>;
        fn read_memory(&self, _: Option<LaneId>, _: Address, _: usize) -> Result<Bytes>;
        fn write_memory(&mut self, _: Option<LaneId>, _: Address, _: &[u8]) -> Result<()>;
        fn generic_address(&self, _: LaneId, _: Address) -> Result<u64>;
        fn return_value(&self, _: LaneId, _: usize) -> Result<Bytes>;
    }
}
