//! Plays the program's part, and the engine's: it makes calls, and serves the hooks that they meet.

use crate::fake_gpu::{FakeConnector, FakeGpu};
use crate::fake_host::{FakeHost, PID};
use arch::WORD_SIZE;
use backend::{
    CallEvent, CudaBackend, CudaEvent, CudaProcess, HookContext, HostStacks, Interests,
    NativeFrame, Object, ObjectRole, RecordedStack, StackTop,
};
use backend_gpu::GpuBackend;
use debuginfo::Image;
use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;
use target::{Host, HostControl, HostRegisters, LoadedObject, Memory};

const STACK: u64 = 0x7fff_0000;

pub fn object(path: PathBuf, bias: u64) -> Object {
    let image = Image::open(&path).unwrap().loaded_at(bias);
    Object::new(
        LoadedObject {
            name: path.clone(),
            path: Some(path),
            is_lost: false,
            bias,
        },
        image,
        ObjectRole::Ordinary,
    )
}

/// Every function has its return address on top of the stack, and nothing else.
#[derive(Default)]
struct FlatStacks {
    images: Vec<Image>,
    recorded: RefCell<HashMap<Vec<u64>, RecordedStack>>,
}

impl HostStacks for FlatStacks {
    fn unwind<'a>(
        &'a self,
        host: &'a dyn Host,
        top: StackTop,
    ) -> Box<dyn Iterator<Item = NativeFrame> + 'a> {
        let caller = move |callee: &HostRegisters| {
            let site = callee.return_site(|slot| host.memory(PID).ok()?.read_u64(slot).ok())?;
            let mut registers = *callee;
            registers.set_pc(site.pc);
            registers.0[usize::from(HostRegisters::SP)] = Some(site.sp);
            (site.pc != 0).then_some(registers)
        };
        Box::new(
            std::iter::successors(Some(top.registers), caller).map(|registers| NativeFrame {
                registers,
                code_address: registers.pc(),
                image: self
                    .images
                    .iter()
                    .find(|it| it.contains(registers.pc()))
                    .cloned(),
            }),
        )
    }

    fn record(&self, host: &dyn Host, top: StackTop, _: Option<&str>) -> RecordedStack {
        let pcs: Vec<_> = self
            .unwind(host, top)
            .map(|frame| frame.code_address)
            .collect();
        let mut recorded = self.recorded.borrow_mut();
        recorded
            .entry(pcs.clone())
            .or_insert_with(|| RecordedStack(Rc::new(pcs)))
            .clone()
    }

    fn empty(&self) -> RecordedStack {
        RecordedStack(Rc::new(Vec::<u64>::new()))
    }
}

/// The pcs that [`FlatStacks`] has recorded.
pub fn pcs_of(stack: &RecordedStack) -> &[u64] {
    stack.0.downcast_ref::<Vec<u64>>().unwrap()
}

/// One thread of one process, which starts out in `main`.
pub struct Program {
    pub host: FakeHost,
    pub gpu: Rc<RefCell<FakeGpu>>,
    pub objects: Vec<Object>,
    pub interests: Interests<'static>,
    pub backend: Box<dyn CudaProcess>,
    events: Vec<CudaEvent>,
    stacks: FlatStacks,
    /// As the back end gave them when it last said that they had changed.
    hooks: Vec<u64>,
}

impl Program {
    pub fn before_init(interests: Interests<'static>) -> Self {
        let folder = testkit::built("fake_driver");
        let objects = vec![
            object(folder.join("program"), 0x1000_0000),
            object(folder.join("libcuda.so.1"), 0x2000_0000),
        ];
        let gpu = Rc::new(RefCell::new(FakeGpu::default()));
        let mut host = FakeHost::default();
        let stacks = FlatStacks {
            images: objects.iter().map(|object| object.image.clone()).collect(),
            ..FlatStacks::default()
        };
        let mut events = Vec::new();
        let backend = GpuBackend::with_connector(Box::new(FakeConnector(gpu.clone()))).follow(
            &mut HookContext {
                pid: PID,
                host: &mut host,
                objects: &objects,
                stacks: &stacks,
                interests,
                events: &mut events,
            },
        );
        let hooks = backend.hooks(&objects, &interests);
        let mut program = Self {
            host,
            gpu,
            objects,
            interests,
            backend,
            events,
            stacks,
            hooks,
        };
        program.set(HostRegisters::SP, STACK);
        program.jump("main");
        program
    }

    /// Its GPU is connected.
    pub fn new(interests: Interests<'static>) -> Self {
        let mut program = Self::before_init(interests);
        program.call("cuInit", &[0]);
        program.finish(0);
        program.backend.configure_devices(&interests).unwrap();
        program.take_events();
        program
    }

    /// Calls the back end as the engine does.
    pub fn ask<T>(
        &mut self,
        method: impl FnOnce(&mut dyn CudaProcess, &mut HookContext) -> T,
    ) -> T {
        let mut events = Vec::new();
        let mut context = HookContext {
            pid: PID,
            host: &mut self.host,
            objects: &self.objects,
            stacks: &self.stacks,
            interests: self.interests,
            events: &mut events,
        };
        let answer = method(&mut *self.backend, &mut context);
        let changes_hooks = |event: &CudaEvent| {
            matches!(
                event,
                CudaEvent::HooksChanged | CudaEvent::DeviceAdded { .. } | CudaEvent::DevicesLost
            )
        };
        if events.iter().any(changes_hooks) {
            self.hooks = self.backend.hooks(&self.objects, &self.interests);
        }
        self.events.append(&mut events);
        answer
    }

    pub fn load(&mut self, object: Object) {
        self.objects.push(object.clone());
        self.ask(|backend, context| backend.objects_changed(context, &[object], &[]))
            .unwrap();
        self.hooks = self.backend.hooks(&self.objects, &self.interests);
    }

    pub fn address_of(&self, name: &str) -> u64 {
        self.objects
            .iter()
            .find_map(|object| object.image.symbol(name))
            .unwrap()
            .address
    }

    pub fn is_hooked(&self, name: &str) -> bool {
        self.hooks.contains(&self.address_of(name))
    }

    pub fn registers(&self) -> HostRegisters {
        self.host.threads[&PID]
    }

    pub fn set(&mut self, register: u16, value: u64) {
        self.host
            .set_register(PID, register, &value.to_le_bytes())
            .unwrap();
    }

    pub fn word(&self, address: u64) -> u64 {
        (&self.host).read_u64(address).unwrap()
    }

    pub fn bytes(&self, address: u64, size: usize) -> Vec<u8> {
        let mut bytes = vec![0; size];
        (&self.host).read(address, &mut bytes).unwrap();
        bytes
    }

    pub fn store(&self, address: u64, bytes: impl AsRef<[u8]>) {
        (&self.host).write(address, bytes.as_ref()).unwrap();
    }

    /// Moves the thread into a function, past its entry.
    pub fn jump(&mut self, name: &str) {
        self.set(HostRegisters::PC, self.address_of(name) + 1);
    }

    /// Serves the hook at `address`, if there is one, and leaves the thread stopped there.
    pub fn arrive(&mut self, address: u64) {
        self.set(HostRegisters::PC, address);
        if self.hooks.contains(&address) {
            self.ask(|backend, context| backend.serve_hook(context, PID, address))
                .unwrap();
        }
    }

    pub fn resume(&mut self) {
        self.ask(|backend, context| backend.before_resume(context))
            .unwrap();
    }

    /// Stops on the first instruction of a call.
    pub fn stop_in(&mut self, name: &str, arguments: &[u64]) {
        let slot = self.registers().sp() - WORD_SIZE;
        self.store(slot, self.registers().pc().to_le_bytes());
        self.set(HostRegisters::SP, slot);
        for (register, &value) in HostRegisters::ARGUMENTS.into_iter().zip(arguments) {
            self.set(register, value);
        }
        self.arrive(self.address_of(name));
    }

    pub fn call(&mut self, name: &str, arguments: &[u64]) {
        self.stop_in(name, arguments);
        self.resume();
    }

    /// Returns from the innermost call.
    pub fn finish(&mut self, result: u64) {
        let slot = self.registers().sp();
        self.set(HostRegisters::RESULT, result);
        self.set(HostRegisters::SP, slot + WORD_SIZE);
        self.arrive(self.word(slot));
        self.resume();
    }

    pub fn take_events(&mut self) -> Vec<CudaEvent> {
        std::mem::take(&mut self.events)
    }

    pub fn take_calls(&mut self) -> Vec<CallEvent> {
        let call = |event| {
            if let CudaEvent::Call(call) = event {
                Some(call)
            } else {
                None
            }
        };
        self.take_events().into_iter().filter_map(call).collect()
    }
}
