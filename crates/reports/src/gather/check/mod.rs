//! The report of `check`, collected while the program runs.

mod coverage;
mod finding;
mod tally;

use super::Inspector;
use super::fault::analysis::faulted_launches;
use crate::data::{CheckReport, CoverageGaps, FindingRecord};
use crate::text::words::sentence;
use engine::{Ending, Engine, Result};
use finding::DeviceException;
use tally::{BugKey, FindingTally};
use target::{Exception, ExceptionKind, FindingKind, ProcessId, signals};

/// Collects the findings of one run, and the reasons why part of it went unchecked.
#[derive(Default)]
pub struct Checker {
    tally: FindingTally,
    /// The reasons that the engine's ledger does not have, as whole sentences.
    gaps: Vec<String>,
    is_terminating: bool,
}

impl Checker {
    /// Counts what a check has found, and returns its record if it is a new bug.
    pub fn add_finding(
        &mut self,
        engine: &Engine,
        found: &engine::Finding,
    ) -> Option<&FindingRecord> {
        // A program that we cut short had no chance to free its memory.
        if self.is_terminating && found.kind == FindingKind::Leak {
            return None;
        }
        let inspector = Inspector::new(engine, found.process);
        let count = self.tally.growth(found);
        self.tally.add(BugKey::of_finding(found), count, || {
            finding::of_check(found, |stack| finding::excerpt(&inspector, stack))
        })
    }

    /// Counts the exception that a process has stopped at, and returns its record if it is a new
    /// bug. It is none if a check has reported its cause, which is the rule in a checked kernel.
    pub fn add_exception(
        &mut self,
        engine: &Engine,
        process: ProcessId,
        exception: &Exception,
    ) -> Result<Option<&FindingRecord>> {
        // The second is an access to memory that a capture leaves out.
        if let ExceptionKind::UnsupportedInstruction | ExceptionKind::Other = exception.kind {
            let cause = finding::summary(exception);
            self.add_gap(sentence(&format!("a kernel stopped: {cause}")));
            return Ok(None);
        }
        let inspector = Inspector::new(engine, process);
        let fault = DeviceException::find(&inspector, &faulted_launches(&inspector)?, exception);
        let key = BugKey::of_exception(process, &fault);
        if self.tally.explains(&key) {
            return Ok(None);
        }
        let record = || finding::of_exception(&inspector, &fault);
        Ok(self.tally.add(key, fault.count, record))
    }

    /// Notes that the check is being ended from outside, so that it cannot pass.
    pub fn note_termination(&mut self) {
        self.is_terminating = true;
        self.add_gap("simtdbg was sent SIGTERM.".into());
    }

    /// Notes the error that kept the run from being followed to its end.
    pub fn note_failure(&mut self, error: &anyhow::Error) {
        self.add_gap(sentence(&format!("{error:#}")));
    }

    fn add_gap(&mut self, reason: String) {
        if !self.gaps.contains(&reason) {
            self.gaps.push(reason);
        }
    }

    /// Closes the report. `ending` is that of the first process, if it was seen. If that process
    /// was killed, the last of the report's reasons says so.
    pub fn finish(self, engine: &Engine, ending: Option<Ending>) -> CheckReport {
        let findings = self.tally.into_findings();
        let ledger = engine.ledger();
        let mut reasons = self.gaps;
        let only = &engine.settings.checks.only;
        for glob in only.iter().filter(|glob| !engine.has_matched(glob)) {
            reasons.push(format!(
                "--only {glob} fits no kernel that the program loaded."
            ));
        }
        reasons.extend(coverage::gaps(&ledger, !findings.is_empty()));
        if reasons.is_empty() {
            reasons.extend(coverage::idleness(&ledger).map(String::from));
        }
        if let Some(Ending::Killed(signal)) = ending {
            reasons.push(format!(
                "The program was ended by {}.",
                signals::name(signal)
            ));
        }
        CheckReport {
            findings,
            program_status: ending.map(Ending::status),
            launches: Some(coverage::launch_counts(&ledger)),
            gaps: CoverageGaps(reasons),
        }
    }
}
