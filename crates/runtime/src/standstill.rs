//! Tells whether a program can do nothing more until a launch ends, without which no launch is called deadlocked.

use crate::process::Process;
use emulator::Standstill;
use parking_lot::Mutex;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use target::Tid;

/// How long a launch waits for the host before the user is told.
const QUIET_WAIT: Duration = Duration::from_secs(10);
/// A stuck launch asks far more often than this.
const MAX_GAP: Duration = Duration::from_secs(1);
const WAITING: &str = "A kernel has been spinning for 10 seconds on memory that only the host can change now. That is no deadlock \
                       while a host thread may still act. Press Ctrl-C if none will.";

/// What the emulator calls while a launch is stuck.
pub fn probe(process: &Arc<Process>) -> impl Fn() -> Option<Standstill> + use<> {
    let process = Arc::downgrade(process);
    let asked = Mutex::new(Instant::now()..Instant::now());
    move || {
        let (process, now) = (process.upgrade()?, Instant::now());
        let mut asked = asked.lock();
        *asked = if now.duration_since(asked.end) < MAX_GAP { asked.start..now } else { now..now };
        if now.duration_since(asked.start) > QUIET_WAIT {
            process.notices.warn_in_passing(WAITING, process.executor.memory.pid);
        }
        process.standstill()
    }
}

impl Process {
    /// `None` while one of its threads or streams may go on by itself.
    fn standstill(&self) -> Option<Standstill> {
        let mut hasher = DefaultHasher::new();
        if !self.is_exiting.load(Relaxed) {
            self.hash_blocked_threads(&mut hasher)?;
        }
        let launches = self.all_streams.hash_blocked(self.executor.memories(), &mut hasher)?;
        Some(Standstill { launches, fingerprint: hasher.finish() })
    }

    fn hash_blocked_threads(&self, hasher: &mut impl Hasher) -> Option<()> {
        for task in fs::read_dir(format!("/proc/{}/task", self.executor.memory.pid)).ok()? {
            let task = task.ok()?;
            let tid: Tid = task.file_name().to_str()?.parse().ok()?;
            // The thread for host functions runs only as a stream's work.
            let is_held = self.all_streams.holds_up(tid) || self.executor.host_thread.get() == Some(&tid);
            let sleep = if is_held { None } else { Some(endless_sleep(&task.path())?) };
            (tid, sleep).hash(hasher);
        }
        Some(())
    }
}

/// If a thread has ended or waits for another without a time limit, how often it has gone to sleep.
fn endless_sleep(task: &Path) -> Option<u64> {
    let status = fs::read_to_string(task.join("status")).ok()?;
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    let is_endless = match field("State:")?.chars().next()? {
        'Z' => true,
        'S' => is_untimed_futex_wait(&fs::read_to_string(task.join("syscall")).ok()?),
        _ => false,
    };
    field("voluntary_ctxt_switches:")?.parse().ok().filter(|_| is_endless)
}

/// `call` is the number of a system call in decimal, and then its arguments in hexadecimal.
fn is_untimed_futex_wait(call: &str) -> bool {
    let [number, _, operation, _, timeout, ..] = Vec::from_iter(call.split_whitespace())[..] else { return false };
    let operation = i64::from_str_radix(operation.trim_start_matches("0x"), 16);
    let command =
        operation.map(|operation| operation as i32 & !(libc::FUTEX_PRIVATE_FLAG | libc::FUTEX_CLOCK_REALTIME));
    number.parse() == Ok(libc::SYS_futex)
        && matches!(command, Ok(libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET))
        && timeout == "0x0"
}
