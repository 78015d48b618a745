//! Times whole commands against each other.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

const TIMEOUT: Duration = Duration::from_secs(300);

/// What every benchmark is given.
pub struct Bench {
    pub simtdbg: PathBuf,
    pub backend: String,
    pub runs: NonZeroUsize,
}

/// One command to be timed.
pub struct Case {
    pub name: String,
    program: PathBuf,
    arguments: Vec<OsString>,
    /// A run counts only if it prints this.
    expected: String,
    clock: Option<Clock>,
}

/// Reads from a command's output how long the part that matters took.
pub type Clock = fn(&str) -> Option<Duration>;

/// The times of one case, and whether they meet its goals. It prints as a row of the table.
pub struct Measurement {
    name: String,
    /// One for each run, the shortest first.
    times: Vec<Duration>,
    goals: Vec<String>,
}

impl Bench {
    /// A case in which simtdbg runs `commands` on `program`.
    pub fn simtdbg(&self, name: &str, program: &Path, commands: &[&str], expected: &str) -> Case {
        Case::new(name, &self.simtdbg, expected)
            .arguments(["--backend", &self.backend])
            .debugging(program, commands)
    }

    /// `simtdbg run` or `simtdbg check` of `program` on the emulator. `tool` may have flags.
    pub fn emulated(&self, name: &str, tool: &str, program: &Path, expected: &str) -> Case {
        let case = Case::new(name, &self.simtdbg, expected).arguments(tool.split(' '));
        case.arguments(["--backend", "emulator", "--"])
            .arguments([program])
    }

    /// The most memory, in bytes, that simtdbg has held by the end of `commands`.
    pub fn peak_memory(
        &self,
        program: &Path,
        arguments: &[&str],
        commands: &[&str],
        expected: &str,
    ) -> Result<u64> {
        let commands = [commands, &["shell grep VmHWM /proc/$PPID/status"]].concat();
        let (output, _) = self
            .simtdbg("peak memory", program, &commands, expected)
            .arguments(arguments)
            .run()?;
        let kilobytes = output
            .split_once("VmHWM:")
            .and_then(|(_, rest)| rest.split_whitespace().next()?.parse().ok());
        kilobytes
            .map(|kilobytes: u64| kilobytes << 10)
            .with_context(|| format!("no peak memory in:\n{output}"))
    }

    /// A case in which GDB or cuda-gdb runs `commands` on `program`, if it is installed.
    pub fn peer(
        &self,
        debugger: &str,
        program: &Path,
        commands: &[&str],
        expected: &str,
    ) -> Option<Case> {
        let found = testkit::find_program(debugger);
        if found.is_none() {
            eprintln!("{debugger} is not installed, so it is left out");
        }
        Some(Case::new(debugger, &found?, expected).debugging(program, commands))
    }

    /// Times `commands` in simtdbg and in GDB, with `share` of GDB's time as the goal.
    pub fn beside_gdb(
        &self,
        name: &str,
        program: &Path,
        commands: &[&str],
        expected: &str,
        share: f64,
    ) -> Result<Vec<Measurement>> {
        let ours = self.simtdbg(name, program, commands, expected);
        let gdb = self.peer("gdb", program, commands, expected);
        let mut rows = self.time_in_turn([Some(ours), gdb].into_iter().flatten())?;
        if let [ours, gdb] = &mut rows[..] {
            ours.aim_within(share, gdb);
        }
        Ok(rows)
    }

    /// Runs the cases in turn, so that a change in the machine's load falls on all alike. The first
    /// round only warms caches.
    pub fn time_in_turn(&self, cases: impl IntoIterator<Item = Case>) -> Result<Vec<Measurement>> {
        let cases: Vec<_> = cases.into_iter().collect();
        cases.iter().try_for_each(|case| case.time().map(drop))?;
        self.time_without_warm_up(cases)
    }

    /// [`Self::time_in_turn`] with no warm-up round, for cases that take too long for one.
    pub fn time_without_warm_up(
        &self,
        cases: impl IntoIterator<Item = Case>,
    ) -> Result<Vec<Measurement>> {
        let mut timed: Vec<(Case, Vec<Duration>)> =
            cases.into_iter().map(|case| (case, Vec::new())).collect();
        for _ in 0..self.runs.get() {
            for (case, times) in &mut timed {
                times.push(case.time()?);
            }
        }
        Ok(timed
            .into_iter()
            .map(|(case, times)| Measurement::new(case.name, times))
            .collect())
    }
}

impl Case {
    pub fn new(name: &str, program: &Path, expected: &str) -> Self {
        Self {
            name: name.into(),
            program: program.into(),
            arguments: Vec::new(),
            expected: expected.into(),
            clock: None,
        }
    }

    pub fn arguments(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.arguments.extend(
            arguments
                .into_iter()
                .map(|argument| argument.as_ref().into()),
        );
        self
    }

    /// Adds the flags that make a debugger run `commands` on `program`. Arguments added after
    /// this go to `program`.
    fn debugging(self, program: &Path, commands: &[&str]) -> Self {
        let commands = commands.iter().flat_map(|command| ["-ex", command]);
        self.arguments(["-q", "-nx", "-batch"])
            .arguments(commands)
            .arguments(["--args"])
            .arguments([program])
    }

    pub fn timed_by(self, clock: Clock) -> Self {
        Self {
            clock: Some(clock),
            ..self
        }
    }

    /// Times a single run, for a case that is too slow to repeat.
    pub fn once(self) -> Result<Measurement> {
        let time = self.time()?;
        Ok(Measurement::new(self.name, vec![time]))
    }

    fn time(&self) -> Result<Duration> {
        let (output, whole) = self.run()?;
        let time = self.clock.map_or(Some(whole), |clock| clock(&output));
        time.with_context(|| format!("{} did not print its time, but:\n{output}", self.name))
    }

    /// Its output, and how long it took.
    pub fn run(&self) -> Result<(String, Duration)> {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments);
        let start = Instant::now();
        let testkit::Captured { output, status } = testkit::capture(command, TIMEOUT)?;
        let time = start.elapsed();
        ensure!(
            status.is_some(),
            "{} was still running after {TIMEOUT:?}",
            self.name
        );
        ensure!(
            output.contains(&self.expected),
            "{} did not print {:?}, but:\n{output}",
            self.name,
            self.expected
        );
        Ok((output, time))
    }
}

impl Measurement {
    pub fn new(name: String, mut times: Vec<Duration>) -> Self {
        times.sort();
        Self {
            name,
            times,
            goals: Vec::new(),
        }
    }

    pub fn median(&self) -> Duration {
        (self.times[(self.times.len() - 1) / 2] + self.times[self.times.len() / 2]) / 2
    }

    /// Notes whether the median is within `limit`.
    pub fn aim(&mut self, goal: &str, limit: Duration) {
        self.note(goal, self.median() <= limit);
    }

    /// Notes whether the median is within `factor` times that of `other`, and what the factor is.
    pub fn aim_within(&mut self, factor: f64, other: &Measurement) {
        let ratio = self.median().div_duration_f64(other.median());
        self.note(
            &format!("{ratio:.2} times \"{}\", at most {factor}", other.name),
            ratio <= factor,
        );
    }

    pub fn note(&mut self, goal: &str, is_met: bool) {
        self.goals.push(format!(
            "{goal}: {}",
            if is_met { "met" } else { "**missed**" }
        ));
    }
}

impl fmt::Display for Measurement {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let [median, least, most] = [
            self.median(),
            self.times[0],
            self.times[self.times.len() - 1],
        ]
        .map(|time| time.as_secs_f64() * 1e3);
        let digits = if median < 1.0 { 3 } else { 1 };
        write!(
            formatter,
            "{} | {median:.digits$} ms | {least:.digits$} to {most:.digits$} ms | {}",
            self.name,
            self.goals.join("; ")
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::opencl;

    #[test]
    fn a_row_shows_its_median_and_goals() {
        let mut row = Measurement::new(
            "case".into(),
            [40, 10, 900, 20].map(Duration::from_millis).into(),
        );
        row.aim("loose", Duration::from_millis(30));
        row.aim("tight", Duration::from_millis(29));
        assert_eq!(
            row.to_string(),
            "case | 30.0 ms | 10.0 to 900.0 ms | loose: met; tight: **missed**"
        );
        let short = Measurement::new("case".into(), vec![Duration::from_micros(7)]);
        assert_eq!(short.to_string(), "case | 0.007 ms | 0.007 to 0.007 ms | ");
    }

    #[test]
    fn a_run_with_the_wrong_output_does_not_count() {
        let echo = |word| {
            Case::new("echo", Path::new("echo"), "right")
                .arguments([word])
                .time()
        };
        assert!(echo("right").is_ok() && echo("wrong").is_err());
    }

    #[test]
    fn a_case_can_time_itself() {
        let echo = |word| {
            Case::new("echo", Path::new("echo"), "")
                .arguments([word])
                .timed_by(opencl::kernel_time)
        };
        assert_eq!(
            echo("2.5").once().unwrap().median(),
            Duration::from_millis(2500)
        );
        assert!(echo("soon").once().is_err());
    }
}
