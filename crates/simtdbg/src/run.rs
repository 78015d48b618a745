//! `simtdbg run`: the program runs to its end, and a device fault, a host crash or a hang is
//! explained on the way.

use crate::cli::{self, Invocation};
use crate::console::{Report, Standard};
use crate::output::{self, OutputOptions, ReportWriter};
use crate::signal_policy;
use crate::sigterm::Sigterms;
use anyhow::Result;
use commands::{Console, Session};
use engine::{Ending, Engine, Event, Focus, HostThread, ProcessId, Stop, StopReason};
use files::Content;
use host::termination;
use reports::data::{IncidentReport, RunRecord};
use reports::gather::{FaultFilter, Watchdog, crash_record};
use reports::supervise::{Decision, ProgramEvent, RunEnd, SignalPolicy, Supervisor};
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};
use target::Pid;

/// The status when the user quits the prompt at a fault.
const FAULTED: i32 = 1;
/// The status after `--hang-after`, as `timeout` gives it.
const TIMED_OUT: i32 = 124;

#[derive(clap::Args)]
pub struct RunOptions {
    /// Open the prompt at a fault, a crash or a hang
    #[arg(long)]
    debug: bool,
    /// Save a core file: the GPU's at a fault or a hang, and the host's at a crash
    #[arg(long, value_name = "FILE", value_parser = output::name_parser())]
    save_core: Option<PathBuf>,
    /// Explain a kernel that runs for longer than this, then end the program with status 124
    #[arg(long, value_name = "SECONDS", value_parser = cli::seconds)]
    hang_after: Option<Duration>,
    #[command(flatten)]
    output: OutputOptions,
    #[command(flatten)]
    emulation: cli::EmulationOptions,
    #[command(flatten)]
    invocation: Invocation,
}

/// A fault, a crash or a hang at which the program is not let run on.
struct Incident {
    stop: Stop,
    /// The exit status, unless the program ends by itself at the prompt.
    status: i32,
}

/// Explains the stops of a run.
struct Reporter {
    writer: ReportWriter,
    /// For text, what has not been written yet. For JSON, which is one document, everything.
    pending: IncidentReport,
    faults: FaultFilter,
    /// A second thread may crash before the signal of the first has ended their process.
    crashed: HashSet<Pid>,
    watchdog: Option<Watchdog>,
    cores: Option<CoreFiles>,
    opens_prompt: bool,
    sigterms: Sigterms,
    run: RunRecord,
}

/// Returns the program's exit status.
pub fn run(options: RunOptions) -> Result<i32> {
    let mut engine = options.invocation.engine()?;
    engine.settings.emulated_kernels = options.emulation.kernels;
    engine.settings.stops_at_crashes = true;
    engine.settings.tracks_gpu_allocations = true;
    let needs_live_gpu = options.debug || options.save_core.is_some();
    engine.settings.takes_faults_as_cores = !needs_live_gpu;
    // The driver does not optimise PTX that it compiles with debug information. But only with line
    // information does a cubin from NVRTC keep the PTX that the emulator needs.
    engine.settings.jit_debug = !engine.settings.emulated_kernels.is_empty();
    engine.settings.keeps_dead_registers = needs_live_gpu;
    if options.hang_after.is_some() {
        Sigterms::watch(&mut engine);
    }
    let mut reporter = Reporter {
        writer: options.output.open(std::io::stderr())?,
        pending: IncidentReport::default(),
        faults: FaultFilter::default(),
        crashed: HashSet::new(),
        watchdog: options.hang_after.map(Watchdog::new),
        cores: options.save_core.map(CoreFiles::reserve).transpose()?,
        opens_prompt: options.debug,
        sigterms: Sigterms::default(),
        run: RunRecord::begin(),
    };
    let mut session = Session::new(engine, Box::new(Report));
    let policy = signal_policy::patient();
    session.engine.start()?;
    let end = Supervisor::new(policy)
        .pause_at(reporter.watchdog.as_ref().map(Watchdog::next_look))
        .follow(&mut session, |session, event| {
            reporter.decide(session, event)
        });
    if let Ok(RunEnd::Ended { ending, .. }) = &end {
        reporter.run.program_status = Some(ending.status());
        if let Ending::Killed(signal) = *ending {
            reporter.run.signal = Some(target::signals::name(signal));
        }
    }
    reporter.write_pending();
    reporter
        .sigterms
        .wait_for_other_ranks(&reporter.run.placement);
    match end? {
        RunEnd::Ended { ending, .. } => Ok(ending.status()),
        RunEnd::Left(incident) if reporter.opens_prompt => open_prompt(session, incident, policy),
        RunEnd::Left(incident) => Ok(incident.status),
    }
}

fn open_prompt(mut session: Session, incident: Incident, policy: SignalPolicy) -> Result<i32> {
    termination::watch(None);
    // A SIGTERM may have come while the report was written, before the prompt's handler was set.
    if policy.sigterm.load(Ordering::Relaxed) {
        return Ok(128 + libc::SIGTERM);
    }
    session.engine.settings.is_unattended = false;
    session.replace_console(Box::new(Standard));
    let shown = session.report(Event::Stopped(Stop {
        focus_changed: true,
        ..incident.stop
    }));
    session.conclude(shown);
    let session = crate::prompt::converse(session)?;
    Ok(termination::status()
        .or(session.exit_status.filter(|status| *status != 0))
        .or(session.ending.map(Ending::status))
        .unwrap_or(incident.status))
}

impl Reporter {
    fn decide(&mut self, session: &mut Session, event: ProgramEvent) -> Result<Decision<Incident>> {
        match event {
            ProgramEvent::Notice(notice) => session.report(Event::Notice(notice))?,
            // Whoever sent the signal is waiting for us to end.
            ProgramEvent::Terminating => {
                self.opens_prompt = false;
                if self.watchdog.is_some() {
                    self.sigterms.note_own();
                    return Ok(Decision::PauseAt(Instant::now()));
                }
            }
            ProgramEvent::Stopped(Stop {
                reason: StopReason::Signal(libc::SIGTERM),
                focus,
                ..
            }) => {
                if Sigterms::concerns(&session.engine, focus.process()) {
                    self.report_termination(session);
                }
            }
            ProgramEvent::Paused(_) if self.sigterms.take_pause() => {
                self.report_termination(session);
                let next_look = self.watchdog.as_ref().map(Watchdog::next_look);
                return Ok(next_look.map_or(Decision::Continue, Decision::PauseAt));
            }
            ProgramEvent::Stopped(
                stop @ Stop {
                    reason: StopReason::Signal(signal),
                    focus: Focus::Host(thread),
                    ..
                },
            ) => {
                if self.report_crash(session, thread)? && self.opens_prompt {
                    let status = Ending::Killed(signal).status();
                    return Ok(Decision::Leave(Incident { stop, status }));
                }
            }
            ProgramEvent::Stopped(stop) => {
                let is_fault = matches!(
                    stop.reason,
                    StopReason::Exception(_) | StopReason::DeviceTrap
                );
                let is_new = is_fault && self.report_faults(session, stop.focus.process())?;
                if is_new && self.opens_prompt {
                    let status = FAULTED;
                    return Ok(Decision::Leave(Incident { stop, status }));
                }
            }
            ProgramEvent::Paused(stop) => return self.look_for_hang(session, stop),
        }
        Ok(Decision::Continue)
    }

    /// Returns whether there was a fault that had not been reported before.
    fn report_faults(&mut self, session: &mut Session, process: ProcessId) -> Result<bool> {
        let engine = &mut session.engine;
        engine.notice_overwritten_files()?;
        match self.faults.new_faults(engine, process) {
            Ok(faults) if faults.is_empty() => Ok(false),
            Ok(faults) => {
                self.pending.faults.extend(faults);
                self.announce(session, process);
                Ok(true)
            }
            Err(error) => {
                let text = format!("A kernel has faulted, and the device cannot say more: {error}");
                self.pending.warnings.push(text);
                Ok(false)
            }
        }
    }

    /// Returns whether the thread's signal is a crash that had not been reported before.
    fn report_crash(&mut self, session: &mut Session, thread: HostThread) -> Result<bool> {
        session.engine.notice_overwritten_files()?;
        let engine = &session.engine;
        // It fails only if the process has been killed meanwhile.
        let crash = engine.stacks().crash(thread).ok().flatten();
        let Some(crash) = crash.filter(|_| self.crashed.insert(thread.pid)) else {
            return Ok(false);
        };
        self.pending
            .crashes
            .push(crash_record(engine, thread, &crash));
        self.show(session);
        if let Some(cores) = &mut self.cores {
            cores.save_host(engine, thread);
        }
        Ok(true)
    }

    fn look_for_hang(&mut self, session: &mut Session, stop: Stop) -> Result<Decision<Incident>> {
        let Some(watchdog) = &mut self.watchdog else {
            return Ok(Decision::Continue);
        };
        session.engine.notice_overwritten_files()?;
        let Some(hang) = watchdog.look(&mut session.engine) else {
            return Ok(Decision::PauseAt(watchdog.next_look()));
        };
        self.pending.hang = Some(hang);
        self.announce(session, stop.focus.process());
        let status = TIMED_OUT;
        Ok(Decision::Leave(Incident { stop, status }))
    }

    /// Says where the program stands. If its processes have gone, an earlier report is kept.
    fn report_termination(&mut self, session: &mut Session) {
        let Some(watchdog) = self
            .watchdog
            .as_mut()
            .filter(|_| self.sigterms.is_new_ending())
        else {
            return;
        };
        if let Some(hang) = watchdog.last_look(&mut session.engine) {
            self.pending.hang = Some(hang);
            self.show(session);
        }
        self.sigterms.note_report();
    }

    /// Writes what is new at once where that can be done, since a launcher may soon send SIGKILL.
    fn show(&mut self, session: &Session) {
        session.hide_progress();
        if !self.writer.is_json() || self.writer.can_replace() {
            self.write_pending();
        }
    }

    /// Shows a new fault or hang, and saves a core of `process`.
    fn announce(&mut self, session: &Session, process: ProcessId) {
        self.show(session);
        if let Some(cores) = &mut self.cores {
            cores.save_gpu(&session.engine, process);
        }
    }

    /// A failure is only printed, since it must not cost the program its run.
    fn write_pending(&mut self) {
        let IncidentReport {
            faults,
            crashes,
            hang,
            ..
        } = &self.pending;
        self.run.has_incident = !faults.is_empty() || !crashes.is_empty() || hang.is_some();
        self.pending.runs = vec![self.run.clone()];
        let written = self.writer.write(&self.pending);
        if !self.writer.is_json() {
            self.pending = IncidentReport::default();
        }
        if let Err(error) = written {
            crate::fail(&error, 0);
        }
    }
}

/// The files of `--save-core`.
struct CoreFiles {
    path: PathBuf,
    /// Keeps other outputs from taking `path`, until the first core is saved there.
    reservation: Option<files::Output>,
}

impl CoreFiles {
    fn reserve(path: PathBuf) -> Result<Self> {
        Ok(Self {
            reservation: Some(output::reserve(&path, Content::Core)?),
            path,
        })
    }

    /// Each core after the first has `suffix` added to its name.
    fn next_path(&mut self, suffix: &str) -> PathBuf {
        match self.reservation.take() {
            Some(_) => self.path.clone(),
            None => self.path.with_added_extension(suffix),
        }
    }

    fn save_gpu(&mut self, engine: &Engine, process: ProcessId) {
        let path = self.next_path(&process.pid().map_or(String::new(), |pid| pid.to_string()));
        tell_of_core("GPU", &path, engine.save_core(process, &path));
    }

    fn save_host(&mut self, engine: &Engine, thread: HostThread) {
        let path = self.next_path(&format!("{}.host", thread.pid));
        tell_of_core("host", &path, engine.save_host_core(thread, &path));
    }
}

/// A failure to save is only printed, since it must not cost the program its run.
fn tell_of_core(kind: &str, path: &Path, saved: engine::Result<()>) {
    match saved {
        Ok(()) => Report.print(&format!(
            "simtdbg: saved the {kind} core file {}\n",
            path.display()
        )),
        Err(error) => {
            let error = anyhow::Error::new(error).context("no core file was saved");
            crate::fail(&error, 0);
        }
    }
}
