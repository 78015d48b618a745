//! The beginning and the end of runs and of their processes.

use super::{Execution, RunState};
use crate::event::Events;
use crate::focus::Selection;
use crate::inferior::{DeviceEntry, Inferior, Process, Program, Provenance, Run, not_running};
use crate::settings::UserState;
use crate::{
    Breakpoints, Calls, Ending, Evaluator, Event, Focus, Notice, OpenedCore, Platform, Result,
    refuse,
};
use backend::{CudaBackend, SharedDevice};
use std::path::PathBuf;
use std::time::Instant;
use target::{Pid, ProcessId, ProgramCommand, signals};

/// Adds and removes processes. It leaves new ones stopped.
pub struct Lifecycle<'a> {
    pub state: &'a mut RunState,
    pub selection: &'a mut Selection,
    pub user: UserState<'a>,
    pub inferior: &'a mut Inferior,
    pub breakpoints: &'a mut Breakpoints,
    pub events: &'a mut Events,
}

impl Lifecycle<'_> {
    fn execution(&mut self) -> Execution<'_> {
        Execution {
            state: self.state,
            user: self.user,
            inferior: self.inferior,
            breakpoints: self.breakpoints,
            events: self.events,
        }
    }

    pub fn set_program(&mut self, program: Program) {
        self.inferior.program = Some(program);
        self.user.sources.forget();
        if !self.inferior.is_alive() {
            self.breakpoints
                .resolve_anew(Evaluator::new(self.inferior, self.user));
        }
    }

    fn begin_run(&mut self, backend: Option<Box<dyn CudaBackend>>) {
        self.forget_run();
        self.inferior.run = Run {
            backend,
            began: Some(Instant::now()),
            ..Run::default()
        };
        self.inferior.coverage = Default::default();
        self.breakpoints.begin_run();
    }

    fn forget_run(&mut self) {
        self.inferior.host.get_mut().set_foreground(None);
        *self.state = RunState::default();
        *self.selection = Selection::default();
        self.inferior.run = Run::default();
        self.inferior.host_core = None;
    }

    /// Creates the program's first process.
    pub fn start(&mut self, platform: &dyn Platform) -> Result<()> {
        let Some(program) = &self.inferior.program else {
            refuse!("No executable file specified.\nUse the \"file\" command to choose one.");
        };
        // The file may have been rebuilt since the last run.
        let program = program.reopened(&mut self.inferior.images)?;
        let path = program.path().to_owned();
        let kernel = if let Program::Kernel { kernel, .. } = &program {
            Some(kernel.clone())
        } else {
            None
        };
        self.set_program(program);
        self.begin_run(None);
        let Some(kernel) = kernel else {
            return self.spawn(path, platform);
        };
        let interests = self.breakpoints.interests(self.user.settings);
        let (launch, device) = kernel.start(self.inferior.host.get_mut().waker(), &interests)?;
        self.add_hostless(Provenance::Standalone(launch), device);
        let context = kernel.context();
        let process = self.inferior.process_mut(ProcessId::Hostless)?;
        process.remember_compilation(debuginfo::CompiledSources::captured(&context.sources));
        process.calls = crate::calls::CallRecord::of_capture(context.stack);
        Ok(())
    }

    fn spawn(&mut self, program: PathBuf, platform: &dyn Platform) -> Result<()> {
        let settings = self.user.settings;
        let host = self.inferior.host.get_mut();
        let mut environment = settings.environment.clone();
        let interests = self.breakpoints.interests(settings);
        self.inferior.run.backend = Some(platform.backend_for_new_program(
            settings.backend,
            &mut environment,
            &interests,
            host.waker(),
        )?);
        self.state.is_own_job =
            !settings.is_unattended && settings.stdio[0].is_none() && settings.terminal.is_none();
        let pid = host.spawn(ProgramCommand {
            program,
            arguments: settings.arguments.clone(),
            environment,
            folder: settings.folder.clone(),
            stdio: settings
                .stdio
                .each_ref()
                .map(|stream| stream.as_ref()?.try_clone().ok()),
            terminal: settings.terminal.clone(),
            disable_randomization: settings.disable_randomization,
            own_process_group: !settings.is_unattended,
        })?;
        self.add_main(pid, Provenance::Started)?;
        self.execution()
            .backend(pid)
            .call(|backend, context| backend.executed(context))
    }

    /// Stops a running process, and takes it as the program.
    pub fn attach(&mut self, pid: Pid, platform: &dyn Platform) -> Result<()> {
        let host = self.inferior.host.get_mut();
        host.attach(pid)?;
        let backend = platform.backend_for_running_program(host.waker());
        self.adopt_executable(pid);
        self.begin_run(Some(backend));
        self.add_main(pid, Provenance::Attached)?;
        self.execution().plant_stale(pid.into())?;
        self.execution()
            .backend(pid)
            .call(|backend, context| backend.attached(context))?;
        // Joining a GPU lets the program run for a moment.
        self.inferior.update_threads(self.events);
        Ok(())
    }

    /// Takes a host's core file, a GPU's or one of each as the program, in the place of the run
    /// before.
    pub fn open_cores(&mut self, paths: &[PathBuf], platform: &dyn Platform) -> Result<ProcessId> {
        let chosen = self
            .inferior
            .program
            .as_ref()
            .filter(|it| it.image().is_some());
        let mut host = None;
        let mut device = None;
        let mut warnings = Vec::new();
        for path in paths {
            let search = &self.user.settings.library_search;
            let (core, more) = platform.open_core(path, chosen.map(Program::path), search)?;
            warnings.extend(more);
            let is_second = match core {
                OpenedCore::Host(core) => host.replace(core).is_some(),
                OpenedCore::Gpu(core) => device.replace(core).is_some(),
            };
            if is_second {
                refuse!("Only one host core file and one GPU core file can be opened together.");
            }
        }
        self.release();
        self.begin_run(None);
        for warning in warnings {
            self.events.warn(warning);
        }
        let absolute = |path: &PathBuf| std::path::absolute(path).unwrap_or_else(|_| path.clone());
        let provenance = Provenance::Core(paths.iter().map(absolute).collect());
        let Some(host) = host else {
            self.add_hostless(provenance, device.ok_or_else(not_running)?);
            return Ok(ProcessId::Hostless);
        };
        let pid = host.pid();
        self.inferior.host_core = Some(host.into());
        self.adopt_executable(pid);
        self.add_main(pid, provenance)?;
        if let Some(device) = device {
            self.inferior
                .process_mut(pid)?
                .devices
                .add(DeviceEntry::new(0, device));
        }
        Ok(pid.into())
    }

    /// Makes the executable of a process that we did not start the program.
    fn adopt_executable(&mut self, pid: Pid) {
        let executable = self.inferior.read_host().objects(pid).first().cloned();
        if let Some(path) = executable.and_then(|object| object.path) {
            self.inferior.program = Some(Program::Executable {
                image: self.inferior.images.open(&path).ok(),
                path,
            });
        }
    }

    fn add_hostless(&mut self, provenance: Provenance, device: SharedDevice) {
        let mut process = Process::new(ProcessId::Hostless, provenance);
        process.devices.add(DeviceEntry::new(0, device));
        self.inferior.processes.insert(ProcessId::Hostless, process);
        self.inferior.run.main = Some(ProcessId::Hostless);
    }

    fn add_main(&mut self, pid: Pid, provenance: Provenance) -> Result<()> {
        self.inferior.run.main = Some(pid.into());
        self.inferior
            .processes
            .insert(pid.into(), Process::new(pid.into(), provenance));
        let tids = self.inferior.read_host().threads(pid);
        for tid in tids {
            let thread = self.inferior.run.threads.add(pid, tid);
            self.inferior.note_thread_pointer(thread);
        }
        self.selection.focus = self
            .inferior
            .run
            .threads
            .all()
            .first()
            .copied()
            .map(Focus::Host);
        self.execution().backend(pid).follow()?;
        self.execution().objects().update(pid)
    }

    /// Follows a process that `parent` has forked, unless CUDA made it for itself or it is known.
    pub fn add_child(&mut self, pid: Pid, parent: Pid, shares_memory: bool) -> Result<()> {
        if self.inferior.process(pid).is_ok() {
            return Ok(());
        }
        let Ok(original) = self.inferior.process(parent) else {
            // Its parent was killed before we heard of it.
            self.inferior.host.get_mut().kill(pid);
            return Ok(());
        };
        let child = original.child(pid.into(), shares_memory);
        if !self.execution().backend(pid).add_child(parent, child)? {
            self.inferior.host.get_mut().detach(pid);
        } else if !shares_memory {
            self.breakpoints.inherit(pid.into(), parent.into());
        }
        Ok(())
    }

    /// A process has called exec, so all that was known of it is void.
    pub fn replace_image(&mut self, pid: Pid) -> Result<()> {
        self.close(pid.into());
        let process = self.inferior.process_mut(pid)?;
        *process = process.with_same_provenance(pid.into());
        self.inferior
            .run
            .threads
            .remove(|thread| thread.pid == pid && thread.tid != pid);
        self.breakpoints.forget_process(pid.into());
        if (self.inferior.is_main(pid) || self.inferior.is_followed(pid))
            && let Some(program) = self.inferior.host.get_mut().objects(pid).first()
        {
            self.events
                .notify(Notice::Executed(pid, program.name.clone()));
        }
        self.execution().backend(pid).follow()?;
        self.execution().objects().update(pid)?;
        self.execution()
            .backend(pid)
            .call(|backend, context| backend.executed(context))
    }

    /// Settles the accounts of a process that is about to be forgotten. Its devices must still be
    /// there, since dropping them ends their launches.
    fn close(&mut self, id: ProcessId) {
        if let Some(pid) = id.pid() {
            _ = self.execution().record_calls(pid, |backend, context| {
                backend.report_calls(context);
                backend.close(context);
            });
        }
        let Inferior {
            processes,
            coverage,
            run,
            ..
        } = &mut *self.inferior;
        if let Some(process) = processes.get_mut(&id) {
            coverage.ledger.add(process.ledger().unwrap_or_default());
            process.calls.traced.report_all(run.began, self.events);
        }
        self.state.step.take_if(|step| step.thread.process() == id);
        self.breakpoints.forget_watchpoints(id);
    }

    /// The run ends with its last process, and with the status of its first.
    pub fn process_ended(&mut self, id: ProcessId, ending: Ending) {
        self.close(id);
        if self.user.settings.checks.leaks {
            let stacks = Evaluator::new(self.inferior, self.user).stacks;
            for leak in (Calls {
                stacks,
                process: id,
            })
            .leaks()
            {
                self.events.notify(Notice::Finding(leak.into()));
            }
        }
        let Some(process) = self.inferior.processes.remove(&id) else {
            return;
        };
        self.inferior
            .run
            .threads
            .remove(|thread| id == thread.pid.into());
        if self.inferior.is_main(id) {
            self.inferior.run.ending = Some(ending);
            self.inferior.run.last_images = process.images().cloned().collect();
            if let Some(pid) = self
                .inferior
                .main_pid()
                .filter(|_| !self.user.settings.is_unattended)
            {
                self.events.warn(format!(
                    "Process {pid} has ended; waiting for its children."
                ));
            }
        } else {
            self.inferior
                .coverage
                .ledger
                .gaps
                .extend(gap_of_killed_child(&process, ending));
            self.breakpoints.forget_process(id);
        }
        if !self.inferior.is_alive() {
            self.end_run(self.inferior.run.ending.unwrap_or(ending));
        }
    }

    fn end_run(&mut self, ending: Ending) {
        self.inferior.run.failed_calls.report_repeats(self.events);
        self.breakpoints
            .warn_of_unresolved(&self.inferior.run.last_images, self.events);
        let (name, other, number) = match ending {
            Ending::Exited(status) => ("_exitcode", "_exitsignal", status),
            Ending::Killed(signal) => ("_exitsignal", "_exitcode", signal),
        };
        let mut store = self.user.store.borrow_mut();
        store.set(name, expr::Value::integer(number.into()));
        store.set(other, expr::Value::void());
        drop(store);
        let pid = self.inferior.run.main.and_then(ProcessId::pid);
        self.forget_run();
        self.events.push(Event::Ended { pid, ending });
    }

    /// Lets every process go on without the debugger, or none if one cannot.
    pub fn detach(&mut self) -> Result<()> {
        for process in self.inferior.processes.values() {
            match (&process.provenance, &process.backend) {
                (Provenance::Standalone(launch), _) => launch.check_detach()?,
                (_, Some(backend)) => backend.check_detach()?,
                (_, None) => {}
            }
        }
        let pids = self.inferior.ids().into_iter().filter_map(ProcessId::pid);
        let outcomes: Vec<_> = pids.map(|pid| self.leave(pid)).collect();
        self.inferior.host.get_mut().detach_all();
        self.forget_run();
        outcomes.into_iter().collect()
    }

    /// All of detaching but the host's part, which is done for every process at once.
    fn leave(&mut self, pid: Pid) -> Result<()> {
        let _shield = target::cancellation::Scope::shielded();
        // A GPU that cannot be suspended must still be left.
        let halted = self.execution().halt_all();
        let left = self
            .execution()
            .backend(pid)
            .call(|backend, context| backend.detach(context));
        self.inferior.processes.remove(&pid.into());
        self.breakpoints.forget_watchpoints(pid.into());
        halted.and(left)
    }

    pub fn kill(&mut self) {
        for id in self.inferior.ids() {
            self.kill_process(id);
        }
        self.inferior.host.get_mut().kill_all();
        self.forget_run();
    }

    fn kill_process(&mut self, id: ProcessId) {
        self.close(id);
        // The back end goes last, or the program would see its calls fail.
        if let Some(pid) = id.pid() {
            self.inferior.host.get_mut().kill(pid);
        }
        self.inferior.processes.remove(&id);
    }

    /// Kills the processes that were started, and detaches from those that were attached to.
    pub fn release(&mut self) {
        for id in self.inferior.ids() {
            match id
                .pid()
                .filter(|_| self.inferior.processes[&id].is_attached())
            {
                Some(pid) => _ = self.leave(pid).inspect_err(|error| self.events.warn(error)),
                None => self.kill_process(id),
            }
        }
        self.inferior.host.get_mut().release_all();
        self.forget_run();
    }
}

/// A wrapper may hide from its own status that a child which launched kernels was cut short.
fn gap_of_killed_child(child: &Process, ending: Ending) -> Option<String> {
    let Ending::Killed(signal) = ending else {
        return None;
    };
    child.ledger().filter(|ledger| ledger.total() > 0)?;
    let program = child.code.objects.first()?.image.name();
    let signal = signals::name(signal);
    Some(format!(
        "A process of {program} that launched kernels was ended by {signal}."
    ))
}
