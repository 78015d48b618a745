//! Noticing a kernel that runs for too long, by pausing the program now and then.

use super::{SAMPLE_COUNT, SAMPLE_INTERVAL, Sample, process_record};
use crate::data::{HangRecord, ProcessRecord};
use crate::gather::Inspector;
use engine::{Engine, Result};
use std::collections::HashMap;
use std::time::{Duration, Instant};
use target::{DeviceObstacle, LaunchId, ProcessId};

/// The looks divide the limit into this many parts, and a hang is noticed at most two parts late.
const LOOKS_PER_LIMIT: u32 = 8;
/// A GPU that has been left alone is first looked at after a stall of this part of the limit.
const STALLS_PER_LIMIT: u32 = 4;
const LONGEST_INTERVAL: Duration = Duration::from_secs(5);

/// Times the launches of a running program, and samples it once one of them is overdue.
pub struct Watchdog {
    limit: Duration,
    next_look: Instant,
    /// When each launch in flight was first seen. `None` is the one that holds up a full queue.
    first_seen: HashMap<(ProcessId, Option<LaunchId>), Instant>,
    /// The samples of each process since a launch became overdue.
    samples: HashMap<ProcessId, Vec<Sample>>,
}

impl Watchdog {
    /// A launch is overdue once it has been seen in flight for `limit`.
    pub fn new(limit: Duration) -> Self {
        Self {
            limit,
            next_look: Instant::now() + SAMPLE_INTERVAL,
            first_seen: HashMap::new(),
            samples: HashMap::new(),
        }
    }

    /// When the program should next be paused for [`Self::look`].
    pub fn next_look(&self) -> Instant {
        self.next_look
    }

    /// Looks at the paused program, and reports once a launch has been overdue for a few samples.
    pub fn look(&mut self, engine: &mut Engine) -> Option<HangRecord> {
        _ = engine.connect_stalled_devices(self.limit / STALLS_PER_LIMIT);
        let mut interval = SAMPLE_INTERVAL;
        // A process can die while it is looked at, which must not cost the others their run.
        let hang = match self.is_any_overdue(engine) {
            Ok(true) => self.sample(engine).ok().flatten(),
            Ok(false) => {
                self.samples.clear();
                interval = (self.limit / LOOKS_PER_LIMIT).clamp(SAMPLE_INTERVAL, LONGEST_INTERVAL);
                None
            }
            Err(_) => None,
        };
        self.next_look = Instant::now() + interval;
        hang
    }

    fn is_any_overdue(&mut self, engine: &Engine) -> Result<bool> {
        let mut in_flight = HashMap::new();
        for process in engine.processes() {
            let grids = engine.devices(process).grids()?;
            let is_blocked = engine.device_obstacle(process) == Some(DeviceObstacle::FullQueue);
            let launches = grids.iter().map(|grid| Some(grid.launch()));
            for launch in launches.chain(is_blocked.then_some(None)) {
                let launch = (process, launch);
                let since = self.first_seen.get(&launch).copied();
                in_flight.insert(launch, since.unwrap_or_else(Instant::now));
            }
        }
        self.first_seen = in_flight;
        let mut times = self.first_seen.values();
        Ok(times.any(|time| time.elapsed() >= self.limit))
    }

    /// Adds a sample of each process, and reports if there are now enough.
    fn sample(&mut self, engine: &mut Engine) -> Result<Option<HangRecord>> {
        self.add_samples(engine)?;
        if self.samples.values().all(|it| it.len() < SAMPLE_COUNT) {
            return Ok(None);
        }
        self.report(engine, false)
    }

    /// Says where the paused program stands, from one sample, since a signal is about to end it.
    pub fn last_look(&mut self, engine: &mut Engine) -> Option<HangRecord> {
        self.add_samples(engine).ok()?;
        self.report(engine, true).ok()?
    }

    fn add_samples(&mut self, engine: &mut Engine) -> Result<()> {
        _ = engine.connect_stalled_devices(Duration::ZERO);
        for process in engine.processes() {
            let sample = Sample::take(&Inspector::new(engine, process))?;
            self.samples.entry(process).or_default().push(sample);
        }
        Ok(())
    }

    fn report(&self, engine: &Engine, was_terminated: bool) -> Result<Option<HangRecord>> {
        let mut processes = Vec::new();
        for process in engine.processes() {
            // Nothing is left to see of a process that is ending.
            if process.pid().is_some_and(procfs::is_dying) {
                continue;
            }
            let mut launches = self
                .first_seen
                .iter()
                .filter(|((owner, _), _)| *owner == process);
            let is_overdue = launches.any(|(_, time)| time.elapsed() >= self.limit);
            processes.push(ProcessRecord {
                exceeded_seconds: (is_overdue && !was_terminated)
                    .then_some(self.limit.as_secs_f64()),
                was_terminated,
                ..process_record(&Inspector::new(engine, process), &self.samples[&process])?
            });
        }
        // A rank that has not got as far as CUDA may be the one that the others wait for.
        if processes.iter().any(|process| process.uses_cuda) {
            processes.retain(|process| process.uses_cuda);
        }
        Ok(HangRecord::of(processes))
    }
}
