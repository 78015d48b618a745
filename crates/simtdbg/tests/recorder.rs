//! The flight recorder and the cores of faults, in real processes with a driver that runs nothing:
//! tests/programs/recorded.

mod always_gpu;

use always_gpu::AlwaysGpu;
use engine::{Engine, Notice, PastLaunch, Settings, Stack};
use reports::data::FaultRecord;
use reports::gather::FaultFilter;
use reports::supervise::{Decision, ProgramEvent, RunEnd, Supervisor};
use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;
use target::{Arguments, ProcessId};

/// A program that has been run to its first stop.
struct Stopped {
    engine: Engine,
    process: ProcessId,
    output: File,
}

/// An engine that is set up as for `run`, and whose program prints to `output`.
fn engine_for(program: &Path, arguments: &[&str], output: &File) -> Engine {
    let stream = || Some(output.try_clone().unwrap().into());
    let mut settings = Settings::default();
    settings.is_unattended = true;
    settings.takes_faults_as_cores = true;
    settings.jit_debug = false;
    settings.stops_at_crashes = true;
    settings.folder = Some(testkit::built("recorded"));
    settings.arguments = Arguments::Words(arguments.iter().map(Into::into).collect());
    settings.stdio = [None, stream(), stream()];
    let mut engine = Engine::new(settings, &AlwaysGpu).unwrap();
    engine.load_program(program).unwrap();
    engine
}

/// Runs a scenario to its end.
fn notices_of(scenario: &str, set_up: impl FnOnce(&mut Settings)) -> Vec<Notice> {
    let program = testkit::built("recorded").join("program");
    let mut engine = engine_for(&program, &[scenario], &tempfile::tempfile().unwrap());
    set_up(&mut engine.settings);
    engine.start().unwrap();
    let mut notices = Vec::new();
    let end = Supervisor::default().follow(&mut engine, |_, event| {
        if let ProgramEvent::Notice(notice) = event {
            notices.push(notice);
        }
        Ok(Decision::<()>::Continue)
    });
    end.map(|_| notices).unwrap()
}

impl Stopped {
    fn run(program: &Path, arguments: &[&str], variables: &[(&str, &Path)]) -> Self {
        let output = tempfile::tempfile().unwrap();
        let mut engine = engine_for(program, arguments, &output);
        let variables = variables.iter().map(|(name, it)| (name.into(), it.into()));
        engine.settings.environment.extend(variables);
        engine.start().unwrap();
        let end = Supervisor::default().follow(&mut engine, |_, event| match event {
            ProgramEvent::Stopped(stop) => Ok(Decision::Leave(stop.focus.process())),
            ProgramEvent::Notice(Notice::Warning(text)) => panic!("{text}"),
            _ => Ok(Decision::Continue),
        });
        let RunEnd::Left(process) = end.unwrap() else {
            panic!("the program has not stopped")
        };
        Self {
            engine,
            process,
            output,
        }
    }

    fn scenario(arguments: &[&str]) -> Self {
        Self::run(&testkit::built("recorded").join("program"), arguments, &[])
    }

    /// Oldest first.
    fn launches(&self) -> Vec<PastLaunch> {
        let calls = self.engine.calls(self.process);
        let mut launches: Vec<_> = calls.launches_before(u64::MAX).collect();
        launches.reverse();
        launches
    }

    /// The start, the size and the line of each.
    fn allocations(&self) -> Vec<(u64, u64, u32)> {
        let live = self
            .engine
            .calls(self.process)
            .allocations()
            .unwrap()
            .live();
        let describe = |it: engine::Allocation| {
            let size = it.range.end - it.range.start;
            (it.range.start, size, lines(&it.made_at)[0])
        };
        live.into_iter().map(describe).collect()
    }

    fn fault(&self) -> FaultRecord {
        let faults = FaultFilter::default().new_faults(&self.engine, self.process);
        let [fault] = faults.unwrap().try_into().unwrap();
        fault
    }

    /// Lets the program end, and gives all that it has printed.
    fn finish(mut self) -> String {
        let go_on = |_: &mut Engine, _| Ok(Decision::<()>::Continue);
        Supervisor::default()
            .follow(&mut self.engine, go_on)
            .unwrap();
        let mut text = String::new();
        self.output.rewind().unwrap();
        self.output.read_to_string(&mut text).unwrap();
        text
    }
}

fn lines(stack: &Stack) -> Vec<u32> {
    let known = stack.iter().filter_map(|entry| entry.line.as_ref());
    known.map(|line| line.number).collect()
}

fn line(marker: &str) -> u32 {
    testkit::line_of(&testkit::source("recorded").join("program.cpp"), marker)
}

fn blocks(launch: &PastLaunch) -> u32 {
    launch.kernel.as_ref().map_or(0, |kernel| kernel.grid_dim.x)
}

/// The first parameter in inlined.core.
const POINTER: &str = "0x7fcd07e00000";

#[test]
fn a_grid_is_told_from_launches_that_differ_in_one_way_or_are_over() {
    let stopped = Stopped::scenario(&["live_warp", POINTER]);
    let fault = stopped.fault();
    let caller = &fault.kernel.as_ref().unwrap().launch_stack.0[1];
    assert_eq!(caller.line, Some(line("culprit")), "{fault}");
    let earlier = fault.earlier_launches.iter().map(|it| it.name.as_deref());
    let fill = Some("fill<float, 37>");
    assert_eq!(Vec::from_iter(earlier), [fill, Some("other"), fill]);
    let address = fault.sites[0].address.as_ref().unwrap();
    let made_at = &address.nearest_allocation.as_ref().unwrap().allocated_at;
    assert_eq!(made_at.as_ref().unwrap().line, Some(line("allocate")));
    assert_eq!(stopped.finish(), "700\n");
}

#[test]
fn a_graphs_kernel_has_the_tensors_that_it_was_captured_with() {
    let fault = Stopped::scenario(&["graph_pool", POINTER]).fault();
    let address = fault.sites[0].address.as_ref().unwrap();
    let made_at = &address.nearest_allocation.as_ref().unwrap().allocated_at;
    assert_eq!(made_at.as_ref().unwrap().line, Some(line("temporary")));
}

#[test]
fn a_warp_that_has_exited_gets_its_grid_and_parameters_from_the_record() {
    let stopped = Stopped::scenario(&["exited_warp"]);
    let fault = stopped.fault();
    let kernel = fault.kernel.as_ref().unwrap();
    let parameters = kernel.parameters.iter().flatten().map(|it| &*it.value);
    assert_eq!(Vec::from_iter(parameters), ["0x1000", "4294967296"]);
    assert_eq!((kernel.grid_dim.x, kernel.block_dim.x), (1, 32));
    assert_eq!(kernel.launch_stack.0[1].line, Some(line("exited")));
    assert_eq!(stopped.finish(), "700\n");
}

#[test]
fn launches_that_cannot_be_told_apart_are_all_named() {
    let fault = Stopped::scenario(&["ambiguous"]).fault();
    let grids = fault
        .possible_launches
        .iter()
        .map(|it| it.grid_dim.unwrap().x);
    assert_eq!(Vec::from_iter(grids), [1, 2]);
    assert!(fault.kernel.is_none() && fault.earlier_launches.is_empty());
}

#[test]
fn an_assertion_has_the_text_that_the_driver_has_printed() {
    let gone = "a.cu:7: f(): block: [9,0,0], thread: [0,0,0] Assertion `elsewhere` failed.\n";
    let own = "b.cu:8: g(): block: [1,0,0], thread: [37,0,0] Assertion `a[i]` failed.\n";
    let message = gone.repeat(1000) + own;
    let stopped = Stopped::scenario(&["assertion", "0", &message]);
    let detail = stopped.fault().sites.remove(0).detail;
    assert_eq!(detail.unwrap(), "the assertion `a[i]` failed at b.cu:8");
    assert_eq!(stopped.finish(), format!("{message}710\n"));
}

#[test]
fn a_program_that_asks_for_a_core_gets_it_beside_the_report() {
    let [built, scratch] = [
        testkit::built("recorded"),
        tempfile::tempdir().unwrap().keep(),
    ];
    let core = scratch.join("own.core");
    let variables = [("CUDA_COREDUMP_FILE", &*core)];
    let stopped = Stopped::run(&built.join("program"), &["exited_warp"], &variables);
    assert!(stopped.fault().kernel.is_some());
    assert_eq!(stopped.finish(), "Starting GPU coredump generation\n700\n");
    let [own, stored] = [core, built.join("last_store.core")].map(std::fs::read);
    std::fs::remove_dir_all(scratch).unwrap();
    assert!(own.unwrap() == stored.unwrap());
}

#[test]
fn captured_launches_and_those_of_a_child_are_left_out() {
    let launches = Stopped::scenario(&["forms"]).launches();
    assert_eq!(Vec::from_iter(launches.iter().map(blocks)), [7, 0, 1]);
    let first_lines = launches[..2].iter().map(|it| lines(&it.stack)[0]);
    assert!(first_lines.eq(["configured", "graph"].map(line)));
}

#[test]
fn no_record_is_lost_while_threads_fill_the_ring_many_times() {
    let stopped = Stopped::scenario(&["many_threads"]);
    let kept = stopped
        .allocations()
        .into_iter()
        .map(|(start, ..)| start >> 8);
    assert_eq!(Vec::from_iter(kept), [1, 2, 3, 4].map(|it| 77 << 8 | it));
    let last = stopped.launches().pop().unwrap();
    assert_eq!(last.origin, 400_000);
    assert_eq!(lines(&last.stack)[1], line("in_thread"));
}

#[test]
fn a_tensor_has_the_size_that_was_asked_for() {
    let allocations = Stopped::scenario(&["tensors"]).allocations();
    assert_eq!(allocations[1..], [(0x7000_0000, 12, line("tensor"))]);
}

#[test]
fn each_python_line_has_a_stack_of_its_own() {
    let script = testkit::source("recorded").join("program.py");
    let pythons = testkit::PYTHON_VERSIONS
        .into_iter()
        .flat_map(testkit::pythons);
    let pythons: Vec<_> = pythons.collect();
    assert!(!pythons.is_empty());
    for python in pythons {
        let launches = Stopped::run(&python, &[script.to_str().unwrap()], &[]).launches();
        assert_eq!(launches.len(), 14);
        for launch in launches {
            let mut frames = launch.stack.iter().filter(|entry| entry.is_python);
            let caller = frames.nth(1).unwrap().line.as_ref().unwrap();
            assert_eq!(caller.number, blocks(&launch), "{}", python.display());
        }
    }
}

#[test]
fn only_the_programs_own_calls_are_failures_and_repeats_are_counted() {
    let failure = |notice| match notice {
        Notice::CallFailed(failed) => {
            let place = failed.caller?.line?.number;
            Some((failed.call, failed.error, place, failed.count))
        }
        _ => None,
    };
    let seen = notices_of("failures", |_| ())
        .into_iter()
        .filter_map(failure);
    let of_driver = ("cuMemAlloc", "CUDA_ERROR_INVALID_VALUE", "failure");
    let of_runtime = ("cudaMalloc", "cudaErrorInvalidValue", "runtime_failure");
    let expected = [(of_driver, 1), (of_runtime, 1), (of_driver, 3)]
        .map(|((call, error, place), count)| (call.into(), error.into(), line(place), count));
    assert_eq!(Vec::from_iter(seen), expected);
}

/// The names of the calls of a scenario, in the order of their ends.
fn traced(scenario: &str) -> Vec<String> {
    let notices = notices_of(scenario, |it| it.traced_calls = Some(Box::new(|_| true)));
    let name = |notice| match notice {
        Notice::Call(call) => Some(call.name),
        _ => None,
    };
    notices.into_iter().filter_map(name).collect()
}

#[test]
fn a_trace_has_the_last_calls_of_a_process_and_none_from_inside_a_call() {
    let allocation = "cuMemAlloc";
    let all = [
        "cuInit",
        allocation,
        allocation,
        allocation,
        allocation,
        "cudaMalloc",
    ];
    assert_eq!(traced("failures"), all);
}

#[test]
fn a_trace_has_the_calls_of_every_thread_and_child() {
    let launches = |scenario| {
        traced(scenario)
            .iter()
            .filter(|it| *it == "cuLaunchKernel")
            .count()
    };
    assert_eq!((launches("forms"), launches("many_threads")), (4, 400_000));
}

#[test]
fn an_assertion_is_reported_even_if_the_driver_fails_to_write_its_core() {
    let functions = ["check", "void space::check(T *, long) [with T = int]"];
    for (core, function) in ["missing", "late"].into_iter().zip(functions) {
        let message =
            format!("b.cu:8: {function}: block: [3,0,0], thread: [0,0,0] Assertion `n` failed.\n");
        let stopped = Stopped::scenario(&["lost_core", core, &message]);
        let fault = stopped.fault();
        let detail = "the assertion `n` failed at b.cu:8, first in block (3,0,0), thread (0,0,0)";
        assert_eq!(fault.sites[0].detail.as_deref(), Some(detail));
        let caller = &fault.kernel.as_ref().unwrap().launch_stack.0[1];
        assert_eq!(caller.line, Some(line("lost")));
        assert_eq!(stopped.finish(), format!("{message}710\n"));
    }
}

#[test]
fn any_other_fault_without_a_core_lists_the_launches_and_keeps_its_error() {
    let stopped = Stopped::scenario(&["lost_core", "missing", ""]);
    assert_eq!(stopped.fault().possible_launches.len(), 2);
    assert_eq!(stopped.finish(), "700\n");
}

#[test]
fn a_wait_does_not_cover_the_launches_of_another_context() {
    let suspects = Stopped::scenario(&["two_contexts"])
        .fault()
        .possible_launches;
    let grids = suspects.iter().map(|it| it.grid_dim.unwrap().x);
    assert_eq!(Vec::from_iter(grids), [1, 3]);
}
