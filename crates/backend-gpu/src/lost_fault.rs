//! A fault of which the driver has failed to write a core, as it now and then does.

use crate::sticky_error;
use coredump::PrintedAssertion;
use target::{
    Address, Bytes, Chip, Device, DeviceEvent, Dim3, Error, Exception, ExceptionKind, Grid, GridId,
    LaneId, Motion, Predicate, Register, Result, Warp, WarpId,
};

/// A device that has nothing but an exception, in no known thread.
pub struct LostFault(pub Exception);

impl LostFault {
    /// `printed` is what the driver has said of failed assertions, and `error` is what a call has
    /// failed with, if one has yet.
    pub fn new(printed: &str, error: Option<u32>) -> Self {
        use ExceptionKind::*;
        let mut kinds = [
            IllegalAddress,
            MisalignedAddress,
            InvalidAddressSpace,
            InvalidPc,
        ]
        .into_iter();
        let kind = kinds.find(|&kind| Some(sticky_error::error_for(kind)) == error);
        let assertion = PrintedAssertion::all_in(printed).next();
        let detail = assertion.as_ref().map(|it| {
            let PrintedAssertion { block, thread, .. } = it;
            format!("{}, first in block {block}, thread {thread}", it.text)
        });
        Self(Exception {
            kind: assertion.as_ref().map(|_| Assert).or(kind).unwrap_or(Other),
            lanes: 0,
            pc: None,
            address: None,
            detail,
            function: assertion.map(|it| it.function.into()),
        })
    }
}

/// Implements methods that need the state.
macro_rules! without_state {
    ($(fn $name:ident($($parameter:tt)*) -> $result:ty;)*) => {
        $(fn $name($($parameter)*) -> $result {
            Err(Error::Failed("The GPU's state is lost.".into()))
        })*
    };
}

impl Device for LostFault {
    fn warps(&self) -> Result<Vec<Warp>> {
        Ok(vec![Warp {
            exception: Some(self.0.clone()),
            ..sass::exception::exited_warp(0, 0)
        }])
    }

    fn grids(&self) -> Result<Vec<Grid>> {
        Ok(Vec::new())
    }

    fn next_event(&mut self) -> Result<Option<DeviceEvent>> {
        Ok(None)
    }

    fn suspend(&mut self) -> Result<()> {
        Ok(())
    }

    fn set_break_on_launch(&mut self, _: bool) -> Result<()> {
        Ok(())
    }

    without_state! {
        fn chips(&self) -> Result<Vec<Chip>>;
        fn resume(&mut self) -> Result<()>;
        fn advance(&mut self, _: LaneId, _: Motion) -> Result<()>;
        fn set_breakpoint(&mut self, _: u64, _: Option<Predicate>) -> Result<()>;
        fn remove_breakpoint(&mut self, _: u64) -> Result<()>;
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
