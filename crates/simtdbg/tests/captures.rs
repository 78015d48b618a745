//! Captures that one simtdbg makes and another opens.

use capture::{Capture, Draft, ResultSource};
use emulator::{Lender, PoolUse, Texture};
use std::ops::Range;
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use tempfile::TempDir;

/// Runs simtdbg in a folder, and checks its status and that it prints `expected` in that order.
#[track_caller]
fn expect(folder: &TempDir, line: &str, status: i32, expected: &[&str]) {
    let mut command = Command::new(testkit::simtdbg!());
    let arguments = shell_words::split(line).unwrap();
    command.args(arguments).current_dir(folder);
    let run = testkit::capture(command, Duration::from_secs(120)).unwrap();
    let mut rest = run.output.as_str();
    for part in expected {
        let found = rest.split_once(part);
        rest = found
            .unwrap_or_else(|| panic!("no {part:?} in:\n{}", run.output))
            .1;
    }
    let code = run.status.and_then(|it| it.code());
    assert_eq!(code, Some(status), "{}", run.output);
}

/// A folder in which `./program` is one of the test programs.
fn folder_with(program: &str, file: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let link = folder.path().join("program");
    std::os::unix::fs::symlink(testkit::built(program).join(file), link).unwrap();
    folder
}

const CAPTURE: &str = "capture --backend emulator";
const SAME: &str = "the results are the same as the captured run's";

#[test]
fn each_file_has_the_memory_of_its_own_launch() {
    let folder = folder_with("captured", "captured");
    let line = format!("{CAPTURE} --only scale --skip 1 --count 2 --output %n.cap -- ./program");
    expect(
        &folder,
        &line,
        0,
        &["2 (scale) in 2.cap", "3 (scale) in 3.cap"],
    );
    for (file, values) in [("2.cap", "6.5\n$2 = 1\n"), ("3.cap", "13.5\n$2 = 2\n")] {
        let line = format!("-batch -ex start -ex 'p values[3]' -ex 'p calls' {file}");
        expect(&folder, &line, 0, &[values]);
        expect(&folder, &format!("run {file}"), 0, &[SAME]);
    }
}

#[test]
fn a_replay_has_as_little_room_on_the_heap_as_its_launch_had() {
    let folder = folder_with("captured", "captured");
    let line = format!("{CAPTURE} --only leak --last --output a -- ./program far leak");
    expect(&folder, &line, 1, &["launch 3 (leak)", "did not end well"]);
    expect(&folder, "check a", 1, &["null"]);
}

#[test]
fn memory_that_no_pointer_leads_into_is_not_blamed_on_the_kernel() {
    let folder = folder_with("captured", "captured");
    let line = format!("{CAPTURE} --only from_one --count 2 --output %n -- ./program far");
    expect(&folder, &line, 0, &[]);
    expect(&folder, "run 1", 0, &[SAME]);
    expect(&folder, "run 2", 1, &["memory that the capture leaves out"]);
}

#[test]
fn a_list_on_the_heap_and_a_pointer_to_a_function_are_replayed() {
    let folder = folder_with("captured", "captured");
    expect(
        &folder,
        &format!("{CAPTURE} --only drain --output a -- ./program"),
        0,
        &[],
    );
    expect(&folder, "run a", 0, &["sum 20", SAME]);
    expect(&folder, "check a", 0, &["checked 1 launch", "no findings"]);
}

#[test]
fn a_texture_is_replayed() {
    let folder = folder_with("work_image_rotation", "work_image_rotation");
    expect(
        &folder,
        &format!("{CAPTURE} --only * --output a -- ./program"),
        0,
        &[],
    );
    expect(&folder, "run a", 0, &[SAME]);
}

#[test]
fn the_last_launch_is_the_one_that_crashed() {
    let folder = folder_with("captured", "captured");
    let line = format!("{CAPTURE} --only scale --last --output a -- ./program crash");
    expect(
        &folder,
        &line,
        1,
        &["saved launch 4 (scale) in a, with no results"],
    );
    let report = ["illegal memory access in kernel scale", "n = 49", "step at"];
    expect(&folder, "run a", 1, &report);
    expect(
        &folder,
        "check a",
        1,
        &["just past the end of the 192-byte", "launched here"],
    );
}

#[test]
fn an_overrun_into_the_next_tensor_is_found() {
    let folder = folder_with("pool_nvtx", "pool");
    let line = format!("{CAPTURE} --only fill --output a -- ./program neighbour");
    expect(&folder, &line, 0, &[]);
    expect(
        &folder,
        "check a",
        1,
        &["just past the end of the 256-byte allocation"],
    );
}

#[test]
fn the_prompt_saves_a_launch_as_it_began() {
    let folder = folder_with("captured", "captured");
    let line = "-batch --backend emulator -ex 'break drain' -ex run -ex 'next 9' \
                -ex 'p head->value' -ex 'set var head->value = 9' -ex 'capture a' ./program";
    expect(&folder, line, 0, &["$1 = 2\n", "Saved the launch in a"]);
    expect(
        &folder,
        "-batch -ex start -ex 'next 9' -ex 'capture b' a",
        0,
        &[],
    );
    for line in ["run a", "run b"] {
        expect(&folder, line, 0, &["sum 20", "The capture has no results"]);
    }
}

/// A capture's memory before or after its launch, with some of it changed.
struct Altered<'a> {
    capture: &'a Capture,
    is_after: bool,
    words: &'a [(u64, u32)],
    /// The allocation that starts here is taken to be much larger, and zero beyond its end.
    pool: Option<u64>,
}

impl Lender for Altered<'_> {
    fn allocation_at(&self, address: u64) -> target::Result<Option<Range<u64>>> {
        let pool = self.pool.map(|start| start..start + (9 << 30));
        let pool = pool.filter(|it| it.contains(&address));
        Ok(pool.or(self.capture.allocation_at(address)?))
    }

    fn read(&self, address: u64, data: &mut [u8]) -> target::Result<()> {
        for (at, word) in (address..).step_by(4).zip(data.chunks_mut(4)) {
            match self.words.iter().find(|it| it.0 == at) {
                Some((_, bits)) => word.copy_from_slice(&bits.to_le_bytes()),
                None if self.is_after => self.capture.read_result(at, word)?,
                None => self.capture.read(at, word).unwrap_or_else(|_| word.fill(0)),
            }
        }
        Ok(())
    }

    fn texture(&self, handle: u64) -> target::Result<Option<Texture>> {
        self.capture.texture(handle)
    }

    fn extents(&self) -> Vec<Range<u64>> {
        self.capture.extents()
    }
}

/// The first launch of `scale`, with the address of its values.
fn first_scale(folder: &TempDir) -> (Capture, u64) {
    expect(
        folder,
        &format!("{CAPTURE} --only scale --output a -- ./program"),
        0,
        &[],
    );
    let capture = Capture::open(&folder.path().join("a")).unwrap();
    let values = u64::from_le_bytes(*capture.launch().parameters.first_chunk().unwrap());
    (capture, values)
}

fn save_with_results(capture: &Capture, words: &[(u64, u32)], path: &Path) {
    let mut draft = Draft::gather(path, capture.launch(), capture.context(), capture).unwrap();
    let gpu = Altered {
        capture,
        is_after: true,
        words,
        pool: None,
    };
    draft.add_results(&gpu, ResultSource::Gpu).unwrap();
    draft.save().unwrap();
}

#[test]
fn floats_may_differ_by_rounding_and_integers_may_not() {
    let folder = folder_with("captured", "captured");
    let (capture, values) = first_scale(&folder);
    let path = folder.path().join("b");
    save_with_results(&capture, &[(values + 4, 2.5f32.to_bits() + 3)], &path);
    expect(
        &folder,
        "run b",
        0,
        &["agree with the GPU's, but for rounding in 1 value (at most 2.5 for 2.5000007)\n"],
    );

    let launch = capture.launch();
    let mut variables = launch.variables.iter();
    let calls = variables.find(|it| launch.texts[it.text].variables[it.index].name == "calls");
    let wrong = [
        (calls.unwrap().address, 2),
        (values + 8, 4.52f32.to_bits()),
        (values + 12, f32::NAN.to_bits()),
        (values + 16, f32::INFINITY.to_bits()),
    ];
    save_with_results(&capture, &wrong, &path);
    let report = [
        "differ from the GPU's in 4 values",
        "variable calls, offset 0: 0x00000001, not 0x00000002",
        "parameter 0 (values), offset 8: 4.5, not 4.52",
        "offset 12: 6.5, not NaN",
        "offset 16: 8.5, not inf",
    ];
    expect(&folder, "run b", 1, &report);
    expect(&folder, "check b", 0, &["no findings"]);
}

#[test]
fn memory_that_was_left_out_has_no_value_and_is_no_bug() {
    let folder = folder_with("captured", "captured");
    let (capture, values) = first_scale(&folder);
    let mut launch = capture.launch().clone();
    let count = 1u32 << 16;
    launch.grid.x = count / launch.block.x;
    launch.parameters[8..12].copy_from_slice(&count.to_le_bytes());
    launch
        .sub_allocations
        .set(values..values + 192, Some(PoolUse::Live));
    let pool = Altered {
        capture: &capture,
        is_after: false,
        words: &[],
        pool: Some(values),
    };
    let draft = Draft::gather(&folder.path().join("b"), &launch, capture.context(), &pool);
    draft.unwrap().save().unwrap();
    let line = "-batch -ex start -ex 'p values[60000]' -ex 'p values[3]' b";
    expect(&folder, line, 0, &["is not in the capture", "$1 = 3"]);
    expect(
        &folder,
        "run b",
        1,
        &["in memory that the capture leaves out"],
    );
    expect(
        &folder,
        "check b",
        1,
        &["just past the end of the 192-byte allocation"],
    );

    launch.sub_allocations = Default::default();
    let draft = Draft::gather(&folder.path().join("c"), &launch, capture.context(), &pool);
    draft.unwrap().save().unwrap();
    expect(
        &folder,
        "check c",
        125,
        &["at most 8 GiB", "that the capture leaves out"],
    );
}
