//! A stopped process that is only registers and bytes.

use arch::{CallArgument, Returned};
use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::path::PathBuf;
use std::task::Waker;
use std::time::Duration;
use target::{
    Access, Host, HostControl, HostEvent, HostProcess, HostRegisters, LoadedObject, Memory, Pid,
    ProgramCommand, Result, Resume, Tid,
};

pub const PID: Pid = 100;
const FIRST_MAPPING: u64 = 0x7000_0000;

#[derive(Default)]
pub struct FakeHost {
    pub threads: BTreeMap<Tid, HostRegisters>,
    pub has_shadow_stack: bool,
    /// What the back end has mapped and not unmapped.
    pub mappings: Vec<Range<u64>>,
    /// Every other byte is zero.
    bytes: RefCell<HashMap<u64, u8>>,
}

impl Memory for &FakeHost {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        for (at, byte) in (address..).zip(buffer) {
            *byte = self.bytes.borrow().get(&at).copied().unwrap_or(0);
        }
        Ok(())
    }

    fn write(&self, address: u64, data: &[u8]) -> Result<()> {
        self.bytes
            .borrow_mut()
            .extend((address..).zip(data.iter().copied()));
        Ok(())
    }
}

impl HostProcess for &FakeHost {
    fn pid(&self) -> Pid {
        PID
    }

    never_called! {
        fn call(&mut self, _: u64, _: &[u64]) -> Result<u64>;
        fn run_until(&mut self, _: &mut dyn FnMut(&dyn Memory) -> bool) -> Result<()>;
        fn run_to(&mut self, _: u64, _: Duration) -> Result<bool>;
    }
}

impl Host for FakeHost {
    fn threads(&self, _: Pid) -> Vec<Tid> {
        self.threads.keys().copied().collect()
    }

    fn registers(&self, tid: Tid) -> Result<HostRegisters> {
        Ok(self.threads[&tid])
    }

    fn memory(&self, _: Pid) -> Result<Box<dyn Memory + '_>> {
        Ok(Box::new(self))
    }

    fn has_shadow_stack(&self, _: Tid) -> bool {
        self.has_shadow_stack
    }

    never_called! {
        fn thread_name(&self, _: Tid) -> String;
        fn register_sets(&self, _: Tid) -> Result<(arch::ThreadRegisters, arch::VectorRegisters)>;
        fn due_signal(&self, _: Tid) -> Option<target::SignalInfo>;
        fn register(&self, _: Tid, _: u16) -> Result<Vec<u8>>;
        fn returned(&self, _: Tid) -> Result<Returned>;
        fn objects(&self, _: Pid) -> &[LoadedObject];
        fn vdso(&self, _: Pid) -> Option<Vec<u8>>;
        fn thread_local_block(&self, _: Tid, _: u64) -> Result<u64>;
        fn working_directory(&self, _: Pid) -> Option<PathBuf>;
    }
}

impl HostControl for FakeHost {
    fn sample_registers(&mut self, tid: Tid) -> Result<HostRegisters> {
        self.registers(tid)
    }

    fn set_register(&mut self, tid: Tid, number: u16, data: &[u8]) -> Result<()> {
        let value = u64::from_le_bytes(data.try_into().unwrap());
        self.threads.entry(tid).or_default().0[usize::from(number)] = Some(value);
        Ok(())
    }

    fn map_memory(&mut self, _: Tid, size: u64) -> Result<Range<u64>> {
        let start = self.mappings.last().map_or(FIRST_MAPPING, |last| last.end);
        self.mappings.push(start..start + size);
        Ok(start..start + size)
    }

    fn unmap_memory(&mut self, _: Tid, range: Range<u64>) -> Result<()> {
        self.mappings.retain(|mapping| *mapping != range);
        Ok(())
    }

    fn lend_on(&mut self, _: Tid, _: target::LendingTerms) -> Result<Box<dyn HostProcess + '_>> {
        Ok(Box::new(&*self))
    }

    never_called! {
        fn spawn(&mut self, _: ProgramCommand) -> Result<Pid>;
        fn attach(&mut self, _: Pid) -> Result<()>;
        fn detach(&mut self, _: Pid);
        fn kill(&mut self, _: Pid);
        fn detach_all(&mut self);
        fn kill_all(&mut self);
        fn release_all(&mut self);
        fn waker(&self) -> Waker;
        fn wait(&mut self, _: Option<Duration>);
        fn next_event(&mut self) -> Result<Option<HostEvent>>;
        fn stop_all(&mut self) -> Result<()>;
        fn resume(&mut self, _: Tid, _: Resume) -> Result<()>;
        fn resume_all(&mut self) -> Result<()>;
        fn run_alone(&mut self, _: Option<Tid>);
        fn request_events(&mut self, _: target::OptionalEvents);
        fn move_thread(&mut self, _: Tid, _: &HostRegisters) -> Result<()>;
        fn is_stopped(&self, _: Tid) -> bool;
        fn set_foreground(&mut self, _: Option<Pid>) -> bool;
        fn set_signal(&mut self, _: Tid, _: Option<i32>);
        fn send_signal(&self, _: Pid, _: i32);
        fn set_breakpoint(&mut self, _: Pid, _: u64) -> Result<()>;
        fn remove_breakpoint(&mut self, _: Pid, _: u64) -> Result<()>;
        fn redirect(&mut self, _: Pid, _: &[(u64, u64)]) -> Result<()>;
        fn set_watchpoint(&mut self, _: Pid, _: u64, _: usize, _: Access) -> Result<usize>;
        fn remove_watchpoint(&mut self, _: Pid, _: usize) -> Result<()>;
        fn call(&mut self, _: Tid, _: u64, _: &[CallArgument], _: &dyn Fn() -> bool)
            -> Result<Returned>;
        fn write_stack(&mut self, _: Pid, _: u64, _: &[u8]) -> Result<()>;
        fn set_free(&mut self, _: Tid);
        fn serve_leak_check(&mut self, _: Tid);
    }
}
