//! Emulating a GPU program's launches, with a driver that lends its memory and prints what its GPU
//! runs: tests/programs/recorded/lending.c.

mod always_gpu;

use backend::CapturePlan;
use capture::{Capture, ResultSource};
use commands::{Console, Session};
use emulator::Lender;
use engine::{Engine, Settings};
use libtest_mimic::{Arguments, Trial};
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

struct Log(File);

impl Console for Log {
    fn print(&mut self, text: &str) {
        self.0.write_all(text.as_bytes()).unwrap();
    }

    fn print_error(&mut self, text: &str) {
        self.print(text);
    }

    fn read_line(&mut self, _: &str) -> Option<String> {
        None
    }

    fn is_interactive(&self) -> bool {
        false
    }
}

/// All that the program and the debugger print for these commands. `@NAME` is a line of the PTX.
fn session(commands: &str, captures: Option<Arc<CapturePlan>>) -> String {
    let output = tempfile::NamedTempFile::new().unwrap();
    let append = || File::options().append(true).open(&output).unwrap();
    let folder = testkit::built("recorded").join("lending");
    let mut settings = Settings::default();
    settings.stdio = [None, Some(append().into()), Some(append().into())];
    settings.captures = captures;
    settings.folder = Some(folder.clone());
    let mut engine = Engine::new(settings, &always_gpu::AlwaysGpu).unwrap();
    engine.load_program(&folder.join("handover")).unwrap();
    let mut session = Session::new(engine, Box::new(Log(append())));
    let source = testkit::source("recorded").join("handover.ptx");
    let expand = |word: &str| match word.strip_prefix('@') {
        Some(marker) => format!("raise.ptx:{}", testkit::line_of(&source, marker)),
        None => word.into(),
    };
    for command in commands.split("; ") {
        let command = Vec::from_iter(command.split(' ').map(expand)).join(" ");
        if let Err(error) = session.execute(&command) {
            writeln!(append(), "{error}").unwrap();
        }
    }
    std::fs::read_to_string(&output).unwrap()
}

/// A name, commands, and the parts of the output in order. A part that starts with `!` is nowhere.
const CASES: &[(&str, &str, &[&str])] = &[
    (
        "results_reach_the_gpu_and_output_comes_where_the_driver_would_print_it",
        "set cuda emulate rai*; run raise 2",
        &[
            "GPU: elsewhere\nhi\nGPU: elsewhere\nlaunched\nhi\n16 26 36 46, 7\n",
            "!joined",
            "!warning",
        ],
    ),
    (
        "a_stop_needs_no_debugger_api_and_a_change_counts",
        "set cuda emulate raise; tbreak @store if threadIdx.x == 1; run raise 1; print %value; \
         print *(int *) (%place + 8); set var %value = 100; backtrace; continue",
        &[
            "device 1",
            "$1 = 23",
            "$2 = 40",
            "main (",
            "handover.c",
            "16 103 36 46, 7\n",
            "!joined",
            "!GPU: raise",
        ],
    ),
    (
        "memory_can_be_watched_and_the_launch_taken_back",
        "set cuda emulate raise; tbreak @add; run raise 1; watch -l *(int *) %place; continue; \
         reverse-continue; print *(int *) %place; delete; set var *(int *) %place = 0; continue",
        &[
            "Old value = 10\nNew value = 13",
            "$1 = 10",
            "16 26 36 46, 7\n",
        ],
    ),
    (
        "memory_can_be_watched_beside_a_gpu_that_has_been_joined",
        "set cuda emulate raise; break nowhere; catch cuda nan; tbreak @add; break cuInit; \
         run raise 1; break elsewhere; continue; watch -l *(int *) %place; continue; kill",
        &["joined", "Old value = 10\nNew value = 13", "!warning"],
    ),
    (
        "a_launch_that_nothing_concerns_any_more_goes_to_the_gpu_and_so_does_the_next",
        "set cuda emulate raise; tbreak @store; run raise 2000000000; next 6; continue",
        &[
            "GPU: raise\nGPU: elsewhere\nGPU: raise\nlaunched\n10 20 30 40, 5\n",
            "!hi\n",
            "!warning",
        ],
    ),
    (
        "a_condition_on_a_far_block_starts_there",
        "set cuda emulate raise; break @start if threadIdx.x == 2 && blockIdx.x == 500000; \
         run raise 600000; print %block; continue; continue",
        &[
            "$1 = 500000",
            "GPU: raise\n",
            "hit Breakpoint 1",
            "GPU: raise\nlaunched\n",
        ],
    ),
    (
        "after_an_exception_the_gpu_runs_the_launch_on_untouched_memory",
        "set cuda emulate overrun; run overrun 1; set cuda emulate off; continue",
        &[
            "4 bytes after the 1048576-byte allocation",
            "The GPU now runs overrun itself",
            "GPU: overrun\nGPU: elsewhere\nGPU: overrun\nlaunched\n10 20 30 40, 5\n",
            "exited normally",
        ],
    ),
    (
        "what_cannot_be_emulated_is_said_once_and_has_its_breakpoints_on_the_gpu",
        "set cuda emulate exotic; break nowhere; run exotic 1",
        &[
            "joined\nwarning: exotic cannot be emulated, and runs on the GPU.",
            "tcgen05",
            "GPU: exotic\nGPU: elsewhere\nGPU: exotic\nlaunched\n10 20 30 40, 5\n",
        ],
    ),
    (
        "a_launch_that_the_driver_would_refuse_reaches_it",
        "set cuda emulate raise; run raise 13",
        &[
            "The driver refuses the launch.",
            "GPU: raise\n",
            "10 20 30 40, 5\n",
        ],
    ),
    (
        "beside_a_gpu_that_cannot_be_debugged_a_kernel_is_emulated_while_it_has_a_breakpoint",
        "set environment NO_DEBUGGER_LIBRARY 1; break @store; run raise 1; set var %value = 1; \
         delete; continue",
        &[
            "Kernels that have breakpoints run on the emulator.",
            "device 1",
            "GPU: raise\nlaunched\n1 23 33 43, 6\n",
            "!elsewhere cannot",
            "!joined",
        ],
    ),
    (
        "a_glob_that_fits_nothing_is_named",
        "set cuda emulate rise; run raise 1",
        &["GPU: raise", "no kernel that fits \"rise\""],
    ),
    (
        "a_graph_runs_in_steps",
        "set cuda emulate raise; run raise 1 graph",
        &[
            "GPU: elsewhere\nGPU: elsewhere\nhi\nhi\nlaunched\n16 26 36 46, 7\n",
            "!warning",
        ],
    ),
    (
        "a_graph_whose_instance_has_been_changed_is_left_to_the_gpu",
        "set cuda emulate raise; run raise 1 changed",
        &[
            "A node of its instance has been changed.",
            "GPU: raise\nGPU: elsewhere\nGPU: raise\n",
        ],
    ),
    (
        "a_breakpoint_in_the_driver_does_not_stop_the_courier",
        "set cuda emulate raise; tbreak @start; run raise 1; break cuPointerGetAttributes; next 9; \
         print %value; info threads; kill",
        &["$1 = 13", "killed", "!Breakpoint 2, ", "!  3 "],
    ),
];

/// The first word of the driver's one allocation, with which a saved launch begins.
fn first_value(path: &Path) -> u32 {
    let mut word = [0; 4];
    let capture = Capture::open(path).unwrap();
    capture.read(0x6000_0000_0000, &mut word).unwrap();
    u32::from_le_bytes(word)
}

fn a_launch_is_saved_around_its_run_on_the_gpu() {
    for (arguments, has_stack) in [("raise 1", true), ("raise 1 graph", false)] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("saved");
        let name = path.clone();
        let plan = Arc::new(CapturePlan::new(
            vec!["raise".into()],
            1,
            Some(1),
            move |_| name.clone(),
        ));
        let output = session(&format!("run {arguments}"), Some(plan.clone()));
        assert!(
            output.contains("10 20 30 40, 5") && !output.contains("warning"),
            "{output}"
        );
        assert_eq!((plan.matched(), first_value(&path)), (2, 10));
        let capture = Capture::open(&path).unwrap();
        assert!(matches!(capture.result_source(), Some(ResultSource::Gpu)));
        assert_eq!(!capture.context().stack.is_empty(), has_stack);
    }
}

fn the_prompt_saves_an_emulated_launch_as_it_began() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("saved");
    let commands = format!(
        "set cuda emulate raise; break @store if threadIdx.x == 0; run raise 1; \
         set var %value = 77; continue; next; \
         capture {}; kill",
        path.display()
    );
    let output = session(&commands, None);
    assert!(path.exists(), "{output}");
    assert_eq!(first_value(&path), 77, "{output}");
}

const CAPTURES: [(&str, fn()); 2] = [
    (
        "a_launch_is_saved_around_its_run_on_the_gpu",
        a_launch_is_saved_around_its_run_on_the_gpu,
    ),
    (
        "the_prompt_saves_an_emulated_launch_as_it_began",
        the_prompt_saves_an_emulated_launch_as_it_began,
    ),
];

fn main() {
    logging::start().unwrap();
    backend_gpu::run_worker_if_asked();
    let trial = |&(name, commands, parts): &(&str, &'static str, &'static [&str])| {
        Trial::test(name, move || {
            let output = session(commands, None);
            let mut rest = &*output;
            for part in parts {
                match part.strip_prefix('!') {
                    Some(absent) => assert!(!output.contains(absent), "{absent:?} in:\n{output}"),
                    None => {
                        rest = rest
                            .split_once(part)
                            .unwrap_or_else(|| panic!("no {part:?} in:\n{output}"))
                            .1
                    }
                }
            }
            Ok(())
        })
    };
    let captures = CAPTURES.map(|(name, test)| {
        Trial::test(name, move || {
            test();
            Ok(())
        })
    });
    let trials = CASES.iter().map(trial).chain(captures).collect();
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
