//! Replays what an H100 answered, on each back end. `tests/conformance/README.md` describes the
//! recordings.

mod support_tables;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Duration;

use libtest_mimic::{Arguments, Failed, Trial};

const TIMEOUT: Duration = Duration::from_secs(600);
const RUNNER: &str = "instruction_runner";
/// Stands for a GPU whose kernels all run on the emulator, as far as they can.
const HANDOVER: &str = "handover";

fn main() -> ExitCode {
    let mut trials = vec![Trial::test(
        "the_manual_lists_what_is_supported",
        support_tables::check,
    )];
    for (backend, is_available) in testkit::backends() {
        let on_backend = instruction_trials(backend).chain(program_trials(backend));
        let handed_over = (backend == "gpu").then(|| program_trials(HANDOVER));
        let on_backend = on_backend.chain(handed_over.into_iter().flatten());
        trials.extend(on_backend.map(|trial| {
            if is_available {
                trial
            } else {
                trial.with_ignored_flag(true)
            }
        }));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

/// The paths in a folder of the checkout, sorted.
fn entries(folder: &str) -> Vec<PathBuf> {
    let listed = fs::read_dir(testkit::root().join(folder)).expect("the folder can be listed");
    let mut paths: Vec<PathBuf> = listed.flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn stem(path: &Path) -> String {
    path.file_stem()
        .unwrap_or_default()
        .to_string_lossy()
        .into()
}

fn instruction_trials(backend: &'static str) -> impl Iterator<Item = Trial> {
    entries("tests/conformance/instructions")
        .into_iter()
        .map(move |forms| {
            Trial::test(
                format!("{backend}::instructions::{}", stem(&forms)),
                move || {
                    let recording = testkit::root()
                        .join(format!("tests/conformance/recorded/{}.txt", stem(&forms)));
                    let runner = testkit::try_built(RUNNER)
                        .map_err(|error| format!("{error:#}"))?
                        .join(RUNNER);
                    output_of(backend, &[&runner, Path::new("check"), &forms, &recording]).map(drop)
                },
            )
        })
}

fn program_trials(backend: &'static str) -> impl Iterator<Item = Trial> {
    let expectations = entries("tests/programs")
        .into_iter()
        .map(|folder| (stem(&folder), folder.join("expected.txt")));
    expectations
        .filter(|(_, expected)| expected.exists())
        .flat_map(move |(name, expected)| {
            let builds: &[&str] = if name.starts_with("work_") {
                &["", "_optimised"]
            } else {
                &[""]
            };
            builds.iter().map(move |build| {
                let (name, expected, executable) =
                    (name.clone(), expected.clone(), format!("{name}{build}"));
                let hangs = backend != "emulator"
                    && build.is_empty()
                    && expected.with_file_name("hangs_with_G.txt").exists();
                Trial::test(format!("{backend}::programs::{executable}"), move || {
                    let program = testkit::try_built(&name)
                        .map_err(|error| format!("{error:#}"))?
                        .join(executable);
                    let found = differences(
                        &fs::read_to_string(&expected)?,
                        &output_of(backend, &[&program])?,
                    );
                    let known = known_differences(backend, &expected);
                    // Beside a GPU, only the kernels' own differences are left.
                    if found == known
                        || backend == HANDOVER && found.iter().all(|it| known.contains(it))
                    {
                        return Ok(());
                    }
                    Err(format!("- recorded, + printed:\n{}", found.join("\n")).into())
                })
                .with_ignored_flag(hangs)
            })
        })
}

/// A program's standard output, if it succeeds. On a GPU it runs with no debugger, which checks the
/// recording itself.
fn output_of(backend: &str, words: &[&Path]) -> Result<String, Failed> {
    let errors = tempfile::NamedTempFile::new()?;
    let mut command = Command::new("sh");
    command
        .args(["-c", r#"exec "$@" 2> "$0""#])
        .arg(errors.path());
    if backend != "gpu" {
        let simtdbg = testkit::simtdbg!();
        command.arg(simtdbg).args(["run", "--backend"]);
        match backend {
            HANDOVER => command.args(["gpu", "--emulate", "*", "--"]),
            _ => command.args([backend, "--"]),
        };
    }
    command.args(words);
    let captured = testkit::capture(command, TIMEOUT)?;
    let ending = match captured.status {
        Some(status) if status.success() => return Ok(captured.output),
        Some(status) => status.to_string(),
        None => format!("still running after {TIMEOUT:?}"),
    };
    Err(format!(
        "{ending}\n{}{}",
        captured.output,
        fs::read_to_string(errors.path())?
    )
    .into())
}

/// A `-` line and a `+` line for each line that differs.
fn differences(expected: &str, printed: &str) -> Vec<String> {
    let (mut expected, mut printed) = (expected.lines(), printed.lines());
    let pairs = std::iter::from_fn(|| {
        Some((expected.next(), printed.next())).filter(|&pair| pair != (None, None))
    });
    let marked = |mark: char, line: Option<&str>| format!("{mark} {}", line.unwrap_or("(nothing)"));
    pairs
        .filter(|pair| pair.0 != pair.1)
        .flat_map(|pair| [marked('-', pair.0), marked('+', pair.1)])
        .collect()
}

/// Those that the emulator has on purpose.
fn known_differences(backend: &str, expected: &Path) -> Vec<String> {
    let listed = fs::read_to_string(expected.with_file_name("differences.txt"))
        .ok()
        .filter(|_| backend != "gpu");
    listed
        .unwrap_or_default()
        .lines()
        .filter(|line| line.starts_with(['-', '+']))
        .map(String::from)
        .collect()
}
