//! Runs each file of `tests/transcripts` on each back end. The README there describes the format.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::{env, fs};

use libtest_mimic::{Arguments, Trial};
use testkit::transcript::Transcript;

fn main() -> ExitCode {
    let folder = fs::read_dir(testkit::root().join("tests/transcripts")).expect("the transcripts can be listed");
    let mut files: Vec<PathBuf> = folder.flatten().map(|entry| entry.path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "txt"));
    files.sort();
    libtest_mimic::run(&Arguments::from_args(), files.iter().flat_map(|file| trials(file)).collect()).exit_code()
}

fn trials(file: &Path) -> Vec<Trial> {
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    let transcript = match fs::read_to_string(file).map_err(Into::into).and_then(|text| Transcript::parse(&text)) {
        Ok(transcript) => Arc::new(transcript),
        Err(error) => return vec![Trial::test(stem, move || Err(format!("{error:#}").into()))],
    };
    let mut trials = Vec::new();
    for (backend, _) in testkit::backends() {
        for variant in transcript.variants.iter().cloned() {
            let name = [Some(backend), Some(&stem), variant.name.as_deref()].into_iter().flatten();
            let name = name.collect::<Vec<_>>().join("::");
            let is_skipped = transcript.reason_to_skip(backend).is_some();
            let transcript = transcript.clone();
            let trial = Trial::test(name, move || {
                // Reached under `--ignored`.
                if let Some(reason) = transcript.reason_to_skip(backend) {
                    return Err(format!("cannot run: {reason}").into());
                }
                let simtdbg = env::var_os("SIMTDBG").unwrap_or(env!("CARGO_BIN_EXE_simtdbg").into());
                let scratch = tempfile::tempdir()?;
                let outcome = transcript.check(Path::new(&simtdbg), &variant, backend, scratch.path());
                Ok(outcome.map_err(|error| format!("{error:#}"))?)
            });
            trials.push(trial.with_ignored_flag(is_skipped));
        }
    }
    trials
}
