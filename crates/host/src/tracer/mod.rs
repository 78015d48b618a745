//! The traced processes and their threads.
//!
//! Each thread has a state, which is what it does, and a goal, which is what was asked of it.
//! [`status`] only records stops and queues events; [`resume`] restarts every stopped thread that
//! has a goal and no queued event. So a stop that concerns nobody needs no code of its own, and
//! threads can be halted for a moment without losing their goals.
//!
//! [`inspection`] and [`control`] implement the two traits, and are the only ways in.

mod call;
mod control;
mod detours;
mod following;
mod inspection;
mod leak_check;
mod lending;
mod lifecycle;
mod observing;
mod resume;
mod status;
mod system_call;
mod thread;

use crate::loader::Loader;
use crate::memory::SharedSpace;
use crate::patches::AddressSpace;
use crate::terminal::ControllingTerminal;
use crate::termination::Attachment;
use crate::wake::Notifier;
use crate::watchpoints::WatchpointSlots;
use crate::{failed, reason, signals};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use target::{Host, HostEvent, OptionalEvents, Pid, Result, Tid};
use thread::{PtraceStop, TraceState, TracedThread};

/// Every process that we trace, with their children. It stays on the thread that made it.
/// Dropping it kills the processes that it started and releases those that it attached to.
pub struct Tracer {
    notifier: Arc<Notifier>,
    processes: BTreeMap<Pid, TracedProcess>,
    threads: BTreeMap<Tid, TracedThread>,
    threads_seen: u64,
    events: VecDeque<HostEvent>,
    optional_events: OptionalEvents,
    /// The thread that runs while the others are held.
    alone: Option<Tid>,
    /// Set while a process is lent.
    loan: Option<lending::Loan>,
    terminal: ControllingTerminal,
}

struct TracedProcess {
    space: SharedSpace,
    loader: Loader,
    watchpoints: WatchpointSlots,
    /// Set if we attached to the process or to an ancestor, so that it must outlive us.
    attachment: Option<Rc<Attachment>>,
    /// The process got a stop signal that the user did not see. Once they have seen it stopped,
    /// `continue` overrides the signal.
    obeys_job_control: bool,
}

impl TracedProcess {
    fn new(space: SharedSpace, loader: Loader, attachment: Option<Rc<Attachment>>) -> Self {
        Self {
            space,
            loader,
            watchpoints: WatchpointSlots::default(),
            attachment,
            obeys_job_control: false,
        }
    }

    /// Takes over the program that the stopped thread `tid` has just executed.
    fn load(tid: Tid, attachment: Option<Rc<Attachment>>) -> Self {
        Self::with_loader(AddressSpace::open(tid), Loader::new(tid), attachment)
    }

    fn with_loader(
        mut space: AddressSpace,
        mut loader: Loader,
        attachment: Option<Rc<Attachment>>,
    ) -> Self {
        loader.hook = loader.hook.filter(|&hook| space.hold(hook).is_ok());
        Self::new(SharedSpace::new(space), loader, attachment)
    }
}

impl Tracer {
    /// Starts with no process. From now on this process catches SIGCHLD.
    pub fn new() -> Result<Self> {
        let notifier = Notifier::new()
            .map_err(|error| failed(format!("Cannot wait for programs: {}.", reason(&error))))?;
        signals::catch(libc::SIGCHLD);
        Ok(Self {
            notifier: Arc::new(notifier),
            processes: BTreeMap::new(),
            threads: BTreeMap::new(),
            threads_seen: 0,
            events: VecDeque::new(),
            optional_events: OptionalEvents::default(),
            alone: None,
            loan: None,
            terminal: ControllingTerminal::default(),
        })
    }

    /// Copies a process's watchpoints to its threads, which are halted for that long.
    fn install_watchpoints(&mut self, pid: Pid) -> Result<()> {
        self.halt(|thread| thread.pid == pid);
        let watchpoints = &self.process(pid)?.watchpoints;
        let mut errors = self
            .threads(pid)
            .into_iter()
            .filter_map(|tid| watchpoints.install(tid).err());
        let refusal = errors.find(|error| error.raw_os_error() != Some(libc::ESRCH));
        self.pursue_goals();
        refusal.map_or(Ok(()), |error| {
            Err(failed(format!(
                "Cannot set a hardware watchpoint: {}.",
                reason(&error)
            )))
        })
    }

    /// Drops unreported events. Their threads go on as they were.
    fn withdraw(&mut self, is_stale: impl Fn(&HostEvent) -> bool) {
        let before = self.events.len();
        self.events.retain(|event| !is_stale(event));
        if self.events.len() < before {
            self.pursue_goals();
        }
    }

    /// The place in the queue of the first event that can be reported now.
    fn first_due_event(&self) -> Option<usize> {
        self.events.iter().position(|event| {
            let is_held = self.threads.get(&event.tid).is_some_and(|it| it.is_held);
            !(is_held && event.kind.is_about_position())
        })
    }

    fn process(&self, pid: Pid) -> Result<&TracedProcess> {
        self.processes.get(&pid).ok_or_else(|| not_traced(pid))
    }

    fn process_mut(&mut self, pid: Pid) -> Result<&mut TracedProcess> {
        self.processes.get_mut(&pid).ok_or_else(|| not_traced(pid))
    }

    fn thread(&self, tid: Tid) -> Result<&TracedThread> {
        self.threads
            .get(&tid)
            .ok_or_else(|| failed(format!("Thread {tid} has exited.")))
    }

    fn thread_and_process(&mut self, tid: Tid) -> Option<(&mut TracedThread, &mut TracedProcess)> {
        let thread = self.threads.get_mut(&tid)?;
        let process = self.processes.get_mut(&thread.pid)?;
        Some((thread, process))
    }

    fn threads_where(&self, is_wanted: impl Fn(&TracedThread) -> bool) -> Vec<Tid> {
        self.threads
            .iter()
            .filter(|(_, thread)| is_wanted(thread))
            .map(|(&tid, _)| tid)
            .collect()
    }

    /// The processes that have the memory of `pid`, itself among them.
    fn sharers(&self, pid: Pid) -> Vec<Pid> {
        let Some(own) = self.processes.get(&pid) else {
            return Vec::new();
        };
        self.processes
            .iter()
            .filter(|(_, other)| other.space.is(&own.space))
            .map(|(&pid, _)| pid)
            .collect()
    }

    fn add_thread(&mut self, pid: Pid, tid: Tid, state: TraceState) -> &mut TracedThread {
        self.threads_seen += 1;
        let thread = TracedThread::new(pid, self.threads_seen, state);
        self.threads.entry(tid).insert_entry(thread).into_mut()
    }
}

fn not_traced(pid: Pid) -> target::Error {
    failed(format!("Process {pid} has ended or is not being debugged."))
}
