//! The engine as front ends see it. It owns the parts' state, and hands each request to one of
//! them.

use crate::breakpoints::Resolver;
use crate::control::{RunControl, RunState};
use crate::event::Events;
use crate::focus::Selection;
use crate::inferior::{Inferior, Process, Program, not_running};
use crate::settings::UserState;
use crate::stacks::no_stack;
use crate::{
    Action, Breakpoint, BreakpointRequest, Breakpoints, Calls, Code, Coordinates, DeviceThread,
    Devices, Evaluator, Event, Focus, Frame, FrameContext, HostThread, Platform, Result, Settings,
    Site, Sources, Spec, Stacks, Staleness, StopReason, refusal, refuse,
};
use backend::StandaloneKernel;
use debuginfo::{Image, SourceFile};
use std::cell::RefCell;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::task::Waker;
use std::time::Duration;
use target::{Grid, Ledger, Pid, ProcessId, cancellation};

/// A debugger for one program at a time. Dropping it has the effect of [`Engine::release`].
pub struct Engine {
    /// The user's choices.
    pub settings: Settings,
    /// Where source files are.
    pub sources: Sources,
    store: RefCell<expr::Store>,
    breakpoints: Breakpoints,
    selection: Selection,
    state: RunState,
    events: Events,
    inferior: Inferior,
    platform: &'static dyn Platform,
}

/// The program and its runs.
impl Engine {
    /// An engine with no program.
    pub fn new(settings: Settings, platform: &'static dyn Platform) -> Result<Self> {
        let mut store = expr::Store::default();
        crate::evaluation::withhold_state_variables(&mut store);
        Ok(Self {
            settings,
            sources: Sources::default(),
            store: RefCell::new(store),
            breakpoints: Breakpoints::default(),
            selection: Selection::default(),
            state: RunState::default(),
            events: Events::default(),
            inferior: Inferior::new(platform.host()?, platform.interrupt_flag()),
            platform,
        })
    }

    fn control(&mut self) -> RunControl<'_> {
        RunControl {
            state: &mut self.state,
            selection: &mut self.selection,
            user: UserState {
                settings: &self.settings,
                sources: &self.sources,
                store: &self.store,
            },
            inferior: &mut self.inferior,
            breakpoints: &mut self.breakpoints,
            events: &mut self.events,
        }
    }

    /// Chooses an executable or a script for the next run. It is looked for here and then on
    /// `PATH`.
    pub fn load_program(&mut self, name: &Path) -> Result<()> {
        let program = Program::executable(name, &mut self.inferior.images)?;
        self.control().lifecycle().set_program(program);
        Ok(())
    }

    /// Chooses a kernel that is to run with no host program.
    pub fn load_kernel(&mut self, kernel: Rc<dyn StandaloneKernel>) -> Result<()> {
        let program = Program::kernel(kernel)?;
        self.control().lifecycle().set_program(program);
        Ok(())
    }

    /// Starts the program, ending the run before, and lets it run.
    pub fn start(&mut self) -> Result<()> {
        self.release();
        let platform = self.platform;
        let started = self.control().lifecycle().start(platform);
        started
            .and_then(|()| self.control().resume_everything())
            .inspect_err(|_| self.release())
    }

    /// Stops a running process and takes it as the program. A stop follows, for
    /// [`StopReason::Attached`] or for an exception at which its GPU stands.
    pub fn attach(&mut self, pid: Pid) -> Result<()> {
        self.release();
        let platform = self.platform;
        let attached = self.control().lifecycle().attach(pid, platform);
        attached
            .and_then(|()| self.control().stop_on_arrival(pid.into()))
            .inspect_err(|_| self.release())
    }

    /// Takes a host's core file, a GPU's or one of each as the program. A stop follows, in the
    /// thread at fault if there is one.
    pub fn load_cores(&mut self, paths: &[PathBuf]) -> Result<()> {
        let platform = self.platform;
        let process = self.control().lifecycle().open_cores(paths, platform)?;
        self.control()
            .stop_on_arrival(process)
            .inspect_err(|_| self.release())
    }

    /// The files of the open core, if there is one.
    pub fn core_files(&self) -> Vec<PathBuf> {
        let processes = self.inferior.processes.values();
        processes.flat_map(Process::core_files).cloned().collect()
    }

    /// Reads all symbols again, since debug files may now be found elsewhere.
    pub fn reread_symbols(&mut self) -> Result<()> {
        self.control().execution().objects().reread(&[])?;
        self.control().execution().plant_all()
    }

    /// Writes the core file of a thread's process, which debuggers will open in that thread.
    pub fn save_host_core(&self, thread: HostThread, path: &Path) -> Result<()> {
        self.inferior.require_live()?;
        if self.is_running() {
            refuse!("The program is running. Interrupt it first.");
        }
        Ok(self
            .platform
            .write_host_core(&*self.inferior.read_host(), thread, path)?)
    }

    /// Writes the state of a process's GPU.
    pub fn save_core(&self, process: ProcessId, path: &Path) -> Result<()> {
        let entry = self
            .devices(process)
            .entries
            .first()
            .ok_or_else(|| refusal!("No CUDA devices."))?;
        let modules: Vec<_> = entry
            .modules
            .iter()
            .map(|(module, _)| module.clone())
            .collect();
        Ok(self
            .platform
            .write_core(&*entry.device.borrow(), &modules, path)?)
    }

    /// Lets the program go on without the debugger, if its back end allows that.
    pub fn detach(&mut self) -> Result<()> {
        self.control().require_stopped()?;
        self.control().lifecycle().detach()
    }

    /// Ends every process of the program, even one that was attached to. No event follows.
    pub fn kill(&mut self) -> Result<()> {
        if !self.is_alive() {
            return Err(not_running());
        }
        self.control().lifecycle().kill();
        Ok(())
    }

    /// Kills the processes that were started, and detaches from those that were attached to.
    pub fn release(&mut self) {
        self.control().lifecycle().release();
    }

    /// Reads symbols again, with a warning, if a file has been overwritten in place. An open core
    /// is closed instead, which is the error. Front ends call this around each request.
    pub fn notice_overwritten_files(&mut self) -> Result<()> {
        let mut overwritten = files::mapping::take_overwritten();
        let processes = self.inferior.processes.values();
        let cores = processes.filter(|process| !process.core_files().is_empty());
        // A core file has only the memory that the program's own files do not.
        let mut sources = cores.flat_map(|core| {
            let objects = core
                .code
                .objects
                .iter()
                .flat_map(|object| &object.loaded.path);
            core.core_files().iter().chain(objects)
        });
        let lost = sources.find(|path| overwritten.contains(path)).cloned();
        let is_core_lost = self.inferior.processes.values().any(|process| {
            lost.as_ref()
                .is_some_and(|lost| process.core_files().contains(lost))
        });
        if lost.is_some() {
            self.release();
        }
        overwritten.retain(|path| !is_core_lost || Some(path) != lost.as_ref());
        if !overwritten.is_empty() {
            self.control().execution().objects().reread(&overwritten)?;
            self.control().execution().plant_all()?;
        }
        let Some(lost) = lost else { return Ok(()) };
        let closed = if is_core_lost { "it" } else { "the core file" };
        refuse!(
            "{} was overwritten while it was open, so {closed} has been closed. Open it again.",
            lost.display()
        );
    }
}

/// Run control.
impl Engine {
    /// Lets the stopped program go, with any step made from the selected frame. It returns at once,
    /// and an [`Event::Stopped`] or an [`Event::Ended`] follows.
    pub fn resume(&mut self, action: Action) -> Result<()> {
        self.control().prepare_to_move()?;
        self.control().lock_scheduler(&action);
        let resumed = match action {
            Action::Continue => self.control().resume_everything(),
            action => self.step(action),
        };
        resumed.or_else(|error| self.control().execution().halt_all().and(Err(error)))
    }

    fn step(&mut self, action: Action) -> Result<()> {
        let frame = self.selected_frame()?;
        let Some(spec) = self.control().begin_step(action, frame)? else {
            return Ok(());
        };
        self.add_breakpoint(BreakpointRequest {
            is_temporary: true,
            ..BreakpointRequest::new(spec)
        })?;
        self.control().resume_everything()
    }

    /// Does the opposite of [`Engine::resume`], in the launch in focus. An [`Event::Stopped`]
    /// follows.
    pub fn reverse(&mut self, action: Action) -> Result<()> {
        self.control().prepare_to_move()?;
        let Some(thread) = self.focus()?.device_thread() else {
            refuse!("Only a kernel can go backwards. Focus one of its threads with \"cuda\".");
        };
        let frame = self.selected_frame()?;
        self.control().reverse(action, thread, frame)
    }

    /// The thread in focus, if it is a stopped host thread that can be sent elsewhere.
    pub fn thread_to_divert(&mut self) -> Result<HostThread> {
        self.control().thread_to_divert()
    }

    /// Has that thread go on at `address`, with no signal, when it is next resumed.
    pub fn jump(&mut self, address: u64) -> Result<()> {
        self.control().jump(address)
    }

    /// Discards one of that thread's frames and those that it has called, as if it had returned
    /// `value`. No destructor runs.
    pub fn force_return(&mut self, frame: &Frame, value: Option<&expr::Value>) -> Result<()> {
        self.control().force_return(frame, value)
    }

    /// Chooses the signal that that thread gets when it is next resumed.
    pub fn set_signal(&mut self, signal: Option<i32>) -> Result<()> {
        self.control().set_signal(signal)
    }

    /// Connects the GPUs that have been left alone, in each stopped process whose launch may have
    /// been in flight for `patience`. With no patience, it does so in all.
    pub fn connect_stalled_devices(&mut self, patience: Duration) -> Result<()> {
        self.control().require_stopped()?;
        self.control().execution().connect_stalled_devices(patience)
    }

    /// Stops the running program as Ctrl-C does.
    pub fn interrupt(&mut self) -> Result<()> {
        if self.is_running() {
            self.control().pause(StopReason::Signal(libc::SIGINT))
        } else {
            Ok(())
        }
    }

    /// Sends a signal to every process of the program.
    pub fn signal_all(&self, signal: i32) {
        if self.is_core() {
            return;
        }
        for pid in self
            .inferior
            .processes
            .keys()
            .filter_map(|process| process.pid())
        {
            self.inferior.host.borrow().send_signal(pid, signal);
        }
    }

    /// Serves the running program until there is something to tell or nothing to do. It never
    /// sleeps.
    pub fn next_event(&mut self) -> Option<Event> {
        self.control().next_event()
    }

    /// Sleeps until [`Engine::next_event`] may have something.
    pub fn wait(&mut self, timeout: Option<Duration>) {
        self.inferior.host.get_mut().wait(timeout);
    }

    /// Ends an [`Engine::wait`] from another thread.
    pub fn waker(&self) -> Waker {
        self.inferior.host.borrow().waker()
    }

    /// Whether Ctrl-C has been pressed since this was last asked.
    pub fn take_interrupt(&self) -> bool {
        self.inferior.take_interrupt()
    }

    /// Lets Ctrl-C cancel what this thread does, until the scope is dropped.
    pub fn cancellable(&self) -> cancellation::Scope {
        cancellation::Scope::watching(self.inferior.interrupt)
    }
}

/// The breakpoint table. Each change is planted at once.
impl Engine {
    /// The table, to read.
    pub fn breakpoints(&self) -> &Breakpoints {
        &self.breakpoints
    }

    /// A breakpoint that matches nothing yet is pending. A watchpoint is set in the selected frame.
    pub fn add_breakpoint(&mut self, request: BreakpointRequest) -> Result<&Breakpoint> {
        let frame = self.frame_for(&request.spec);
        let RunControl {
            user,
            inferior,
            breakpoints,
            events,
            ..
        } = self.control();
        let number = breakpoints.add(
            request,
            frame.as_ref(),
            Evaluator::new(inferior, user),
            events,
        )?;
        if let Err(error) = self.control().execution().plant_all() {
            return self.delete_breakpoint(number).and(Err(error));
        }
        self.breakpoints.commit_number();
        self.store
            .get_mut()
            .set("bpnum", expr::Value::integer(number.into()));
        self.breakpoints.get(number)
    }

    /// A condition has to make sense at one site at least, once there is any. A watchpoint's names
    /// mean what they do in the selected frame.
    pub fn set_condition(&mut self, number: u32, condition: Option<String>) -> Result<()> {
        let frame = self.frame_for(&self.breakpoints.get(number)?.request.spec);
        let RunControl {
            user,
            inferior,
            breakpoints,
            events,
            ..
        } = self.control();
        breakpoints.set_condition(
            number,
            condition,
            frame.as_ref(),
            Evaluator::new(inferior, user),
            events,
        )?;
        self.control().execution().plant_all()
    }

    /// Only a watchpoint depends on the frame that it is set in.
    fn frame_for(&self, spec: &Spec) -> Option<Frame> {
        matches!(spec, Spec::Event(crate::Trigger::Watch { .. }))
            .then(|| self.selected_frame().ok())?
    }

    /// Changes a breakpoint's public fields, or enables its sites.
    pub fn update_breakpoint<T>(
        &mut self,
        number: u32,
        change: impl FnOnce(&mut Breakpoint) -> T,
    ) -> Result<T> {
        let answer = change(self.breakpoints.get_mut(number)?);
        self.control().execution().plant_all().map(|()| answer)
    }

    /// Takes a breakpoint out of the table and out of the program.
    pub fn delete_breakpoint(&mut self, number: u32) -> Result<()> {
        self.breakpoints.remove(number)?;
        self.control().execution().plant_all()
    }
}

/// The focus, which commands apply to. Front ends that share an engine share its focus.
impl Engine {
    /// The thread of the last stop, unless another has been chosen since.
    pub fn focus(&self) -> Result<Focus> {
        self.selection.focus.ok_or_else(not_running)
    }

    /// The process of the focus, if a program is being run.
    pub fn focused_process(&self) -> Option<ProcessId> {
        Some(self.selection.focus?.process())
    }

    /// Selects the innermost frame of a thread.
    pub fn set_focus(&mut self, focus: Focus) {
        self.control().set_focus(focus);
    }

    /// The frame that expressions and steps start from.
    pub fn selected_frame(&self) -> Result<Frame> {
        self.stacks().frame(
            self.selection.focus.ok_or_else(no_stack)?,
            self.selection.level,
        )
    }

    /// The level of [`Self::selected_frame`], which takes no unwinding.
    pub fn selected_level(&self) -> usize {
        self.selection.level
    }

    /// Selects a frame, and its thread.
    pub fn select_frame(&mut self, frame: &Frame) {
        self.set_focus(frame.thread());
        self.selection.level = frame.level;
    }

    /// The selected frame as expressions see it, or the program's file without one.
    pub fn context(&self) -> FrameContext<'_> {
        let evaluator = self.evaluator();
        self.selected_frame().map_or_else(
            |_| evaluator.context_of_file(),
            |frame| evaluator.context_of(&frame),
        )
    }

    /// The live device thread that the user means by some coordinates, where those left out go by
    /// the focus. Its block is started if need be.
    pub fn find_device_thread(&mut self, wanted: Coordinates) -> Result<DeviceThread> {
        let focus = self
            .selection
            .focus
            .ok_or_else(|| refusal!("No CUDA kernel is running."))?;
        let wanted = focus
            .device_thread()
            .map_or(wanted, |current| wanted.within(&current));
        self.inferior
            .process_mut(focus.process())?
            .devices
            .find_thread(&wanted, self.selection.last_device_thread)
    }
}

/// Queries. Each takes its subject, and none moves the focus.
impl Engine {
    /// Unwinds threads, and names recorded stacks.
    pub fn stacks(&self) -> Stacks<'_> {
        Stacks {
            inferior: &self.inferior,
            settings: &self.settings,
            sources: &self.sources,
        }
    }

    /// Evaluates expressions in a frame or a thread.
    pub fn evaluator(&self) -> Evaluator<'_> {
        Evaluator {
            stacks: self.stacks(),
            store: &self.store,
        }
    }

    /// The code of a process, or with `None` of the program's file.
    pub fn code(&self, process: impl Into<Option<ProcessId>>) -> Code<'_> {
        self.stacks().code(process)
    }

    /// The devices of a process. There are none if there is no such process.
    pub fn devices(&self, process: impl Into<Option<ProcessId>>) -> &Devices {
        self.inferior.devices(process)
    }

    /// Whether a process has a device, and has begun to use it.
    pub fn uses_cuda(&self, process: ProcessId) -> bool {
        let backend = self
            .inferior
            .process(process)
            .ok()
            .and_then(|it| it.backend.as_ref());
        backend.map_or_else(
            || self.devices(process).chips().is_ok(),
            |it| it.has_called_cuda(),
        )
    }

    /// What keeps the devices that a process uses from being read.
    pub fn device_obstacle(&self, process: ProcessId) -> Option<target::DeviceObstacle> {
        self.inferior
            .process(process)
            .ok()?
            .backend
            .as_ref()?
            .obstacle()
    }

    /// The record of a process's CUDA calls.
    pub fn calls(&self, process: ProcessId) -> Calls<'_> {
        Calls {
            stacks: self.stacks(),
            process,
        }
    }

    /// The code that a location stands for in a process, or with `None` in the program's file.
    pub fn sites_of(&self, process: Option<ProcessId>, spec: &Spec) -> Vec<Site> {
        Resolver {
            code: self.code(process),
            sources: &self.sources,
        }
        .sites_of(spec)
    }

    /// The value history and the convenience variables.
    pub fn store(&self) -> &RefCell<expr::Store> {
        &self.store
    }

    /// Whether a source file has changed since the build. `None` if it has not, or if nothing
    /// tells.
    pub fn staleness(&self, file: &SourceFile) -> Option<Staleness> {
        Staleness::of_source(file, &self.sources, &self.inferior)
    }

    /// The file that the next run starts.
    pub fn program_path(&self) -> Option<&Path> {
        self.inferior.program.as_ref().map(Program::path)
    }

    /// That file's symbols, unless it is a script.
    pub fn program_image(&self) -> Option<&Image> {
        self.inferior.program_image()
    }

    /// The function in which the program starts.
    pub fn entry_function(&self) -> String {
        self.inferior
            .program
            .as_ref()
            .and_then(Program::kernel_name)
            .unwrap_or_else(|| "main".into())
    }

    /// Whether there is a process or an open core file.
    pub fn is_alive(&self) -> bool {
        self.inferior.is_alive()
    }

    /// Whether something moves, so that a stop or an end is to come.
    pub fn is_running(&self) -> bool {
        self.state.is_running
    }

    /// Whether the program was running before the debugger came.
    pub fn is_attached(&self) -> bool {
        self.inferior.processes.values().any(Process::is_attached)
    }

    /// Whether the program is a core file.
    pub fn is_core(&self) -> bool {
        self.inferior.is_core()
    }

    /// The start of the command line of the process whose core file is open.
    pub fn core_command(&self) -> Option<String> {
        Some(self.inferior.host_core.as_ref()?.borrow().command().into())
    }

    /// The parts of files that the process whose core file is open had mapped.
    pub fn core_mappings(&self) -> Vec<target::FileRange> {
        let core = self.inferior.host_core.as_ref();
        core.map_or(Vec::new(), |core| core.borrow().mapped_files().into())
    }

    /// The environment of a stopped process, as its C library has it.
    pub fn environment_of(&self, process: ProcessId) -> Option<Vec<(OsString, OsString)>> {
        self.stacks().environment_of(process)
    }

    /// The process that was started, attached to or found in a host core file.
    pub fn main_pid(&self) -> Option<Pid> {
        self.inferior.main_pid()
    }

    /// The processes that are being debugged.
    pub fn processes(&self) -> Vec<ProcessId> {
        self.inferior.ids()
    }

    /// The user's name for a process, which counts those of the run from 1.
    pub fn process_number(&self, pid: Pid) -> u32 {
        self.inferior.run.threads.process_number(pid)
    }

    /// The live threads of all processes, oldest first.
    pub fn host_threads(&self) -> &[HostThread] {
        self.inferior.run.threads.all()
    }

    /// Whether there has been more than one host thread in this run.
    pub fn is_multithreaded(&self) -> bool {
        self.inferior.run.threads.were_several()
    }

    /// The name that the program has given a thread.
    pub fn thread_name(&self, thread: HostThread) -> String {
        self.inferior.read_host().thread_name(thread.tid)
    }

    /// The oldest launch in flight on a device that can tell while the program runs.
    pub fn running_launch(&self) -> Option<(ProcessId, Grid)> {
        self.inferior
            .processes
            .iter()
            .find_map(|(&id, process)| Some((id, process.devices.running_launch()?)))
    }

    /// What has become of the launches of the current or the last run, where the back end sees them
    /// all.
    pub fn ledger(&self) -> Ledger {
        self.inferior.ledger()
    }

    /// Whether one of [`CheckSettings::only`](crate::CheckSettings) has fitted a kernel in that
    /// run.
    pub fn has_matched(&self, glob: &str) -> bool {
        self.inferior.coverage.matched_globs.contains(glob)
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.release();
    }
}
