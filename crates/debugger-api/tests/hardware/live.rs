//! Running a program on a real GPU, and the trials that need its host side.

use crate::bench::Bench;
use crate::scenarios::{DIVERGE, DIVERGE_OUTPUT, lane, stop_at};
use debugger_api::{DriverLibrary, Gpu, LaunchStacks};
use host::Tracer;
use object::{Object, ObjectSymbol};
use std::io::{PipeReader, Read};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use target::{Arguments, Host, HostControl, HostEventKind, ProgramCommand};
use target::{Device, Pid};

const PATIENCE: Duration = Duration::from_secs(15);
const SLOW: &str = "host_kernels/kernels slow";
const SLOW_OUTPUT: &str = "160 cudaSuccess\n";

pub const ALL: &[(&str, fn())] = &[
    ("attach", attach),
    ("detach_started", detach_started),
    ("cancel", cancel),
];

pub struct Program {
    // The worker goes first, while its program is still there.
    pub gpu: Option<Gpu>,
    tracer: Tracer,
    pid: Pid,
    output: PipeReader,
}

fn parse(command: &str) -> (PathBuf, &str) {
    let (path, arguments) = command.split_once(' ').unwrap();
    let (folder, name) = path.split_once('/').unwrap();
    (testkit::built(folder).join(name), arguments)
}

fn driver_of(tracer: &Tracer, pid: Pid) -> Option<DriverLibrary> {
    let object = tracer
        .objects(pid)
        .iter()
        .find(|object| cuda_api::is_driver_library(&object.name))?;
    Some(DriverLibrary {
        path: object.path.clone()?,
        bias: object.bias,
    })
}

/// Lets the host go on from its events up to a breakpoint or the end, or until it has none for the
/// moment.
fn serve(tracer: &mut Tracer, pid: Pid) -> Option<HostEventKind> {
    tracer.resume_all().unwrap();
    tracer.wait(Some(Duration::from_millis(100)));
    let event = tracer.next_event().unwrap()?;
    match event.kind {
        HostEventKind::Signal(signal) => tracer.set_signal(event.tid, Some(signal)),
        HostEventKind::Forked { .. } => tracer.detach(event.pid),
        _ => {}
    }
    (event.pid == pid).then_some(event.kind)
}

impl Program {
    pub fn start(command: &str) -> Self {
        Self::try_start(command).unwrap()
    }

    pub fn try_start(command: &str) -> target::Result<Self> {
        let (program, arguments) = parse(command);
        let (output, writer) = std::io::pipe().unwrap();
        let mut tracer = Tracer::new().unwrap();
        let arguments = Arguments::Shell(arguments.into());
        let environment = std::env::vars_os().collect();
        let launch = ProgramCommand {
            program,
            arguments,
            environment,
            stdio: [None, Some(writer.into()), None],
            ..ProgramCommand::default()
        };
        let pid = tracer.spawn(launch).unwrap();
        let driver = loop {
            assert!(!matches!(
                serve(&mut tracer, pid),
                Some(HostEventKind::Ended(_))
            ));
            if let Some(driver) = driver_of(&tracer, pid) {
                break driver;
            }
        };
        let file = object::ReadCache::new(std::fs::File::open(&driver.path).unwrap());
        let elf = object::File::parse(&file).unwrap();
        let init = elf
            .dynamic_symbols()
            .find(|symbol| symbol.name() == Ok("cuInit"))
            .unwrap()
            .address()
            + driver.bias;
        tracer.set_breakpoint(pid, init).unwrap();
        while serve(&mut tracer, pid) != Some(HostEventKind::Breakpoint(init)) {}
        tracer.remove_breakpoint(pid, init).unwrap();
        let waker = tracer.waker();
        let gpu = Gpu::start(
            &mut *tracer.lend(pid).unwrap(),
            &driver,
            LaunchStacks::Wanted,
            None,
            waker,
        )?;
        Ok(Self {
            gpu: Some(gpu),
            tracer,
            pid,
            output,
        })
    }

    pub fn with_bench(&mut self, run: impl FnOnce(&mut Bench)) {
        let start = Instant::now();
        let mut wait = || {
            assert!(start.elapsed() < PATIENCE, "the device never stopped");
            assert!(
                !matches!(
                    serve(&mut self.tracer, self.pid),
                    Some(HostEventKind::Ended(_))
                ),
                "the program ended"
            );
        };
        run(&mut Bench::new(self.gpu.as_mut().unwrap(), &mut wait));
    }

    /// Runs it to its end, and returns what it printed.
    pub fn finish(mut self) -> String {
        self.gpu.iter_mut().for_each(|gpu| gpu.resume().unwrap());
        let start = Instant::now();
        while !matches!(
            serve(&mut self.tracer, self.pid),
            Some(HostEventKind::Ended(_))
        ) {
            assert!(start.elapsed() < PATIENCE, "the program never ended");
            while self
                .gpu
                .as_mut()
                .is_some_and(|gpu| matches!(gpu.next_event(), Ok(Some(_))))
            {}
        }
        let mut output = String::new();
        self.output.read_to_string(&mut output).unwrap();
        output
    }

    pub fn detach_gpu(&mut self) {
        self.tracer.stop_all().unwrap();
        self.gpu
            .take()
            .unwrap()
            .detach(&mut *self.tracer.lend(self.pid).unwrap())
            .unwrap();
    }
}

fn attach() {
    let (program, mode) = parse(SLOW);
    let (mut output, writer) = std::io::pipe().unwrap();
    let mut child = Command::new(program)
        .arg(mode)
        .stdout(Stdio::null())
        .stderr(writer)
        .spawn()
        .unwrap();
    let pid = child.id() as Pid;
    output.read_exact(&mut [0; "launched\n".len()]).unwrap();
    for round in 0..3 {
        let mut tracer = Tracer::new().unwrap();
        tracer.attach(pid).unwrap();
        let driver = driver_of(&tracer, pid).unwrap();
        let waker = tracer.waker();
        let gpu = Gpu::attach(
            &mut *tracer.lend(pid).unwrap(),
            &driver,
            LaunchStacks::Wanted,
            waker,
        )
        .unwrap();
        let mut program = Program {
            gpu,
            tracer,
            pid,
            output: output.try_clone().unwrap(),
        };
        program.with_bench(|bench| {
            bench.wait(true);
            let warps = bench.device.warps().unwrap();
            assert_eq!(
                warps
                    .iter()
                    .map(|warp| warp.waiting_lanes)
                    .collect::<Vec<_>>(),
                [0, !0, 0, !0]
            );
            assert_eq!(
                bench.device.call_stack(lane(&warps[0], 0)).unwrap().len(),
                2
            );
            if round == 2 {
                stop_at(bench, "second");
            }
        });
        program.detach_gpu();
    }
    assert!(child.wait().unwrap().success());
}

fn detach_started() {
    assert_eq!(
        debugger_api::probe(&debugger_api::Visibility::of(&[])),
        Ok(())
    );
    let mut program = Program::start(DIVERGE);
    program.with_bench(|bench| _ = stop_at(bench, "branch"));
    program.detach_gpu();
    assert_eq!(Some(&*program.finish()), DIVERGE_OUTPUT);
}

fn cancel() {
    let mut program = Program::start(SLOW);
    program.with_bench(|bench| {
        let me = lane(&stop_at(bench, "wait"), 0);
        bench.device.advance(me, bench.leave(me, true)).unwrap();
        std::thread::sleep(Duration::from_millis(200));
        bench.device.suspend().unwrap();
        assert_eq!(bench.device.call_stack(me).unwrap().len(), 2);
        bench.delete_breakpoints();
    });
    assert_eq!(program.finish(), SLOW_OUTPUT);
}
