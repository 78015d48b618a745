//! GDB's Python API, served to the machine's Python.
//!
//! Python is a child process, which starts when a script first needs it. So simtdbg runs without
//! it, any interpreter will do, and a script that crashes or hangs can be ended by itself. The
//! package `gdb` is in `python/`. It holds objects and asks the debugger, which has the logic.

#![warn(missing_docs)]

mod access;
mod auto_load;
mod calls;
mod catalog;
mod interpreter;
mod judging;
mod output;
mod printing;
mod process;
mod requests;
mod settings;

pub use access::Debugger;
pub use auto_load::{AutoLoad, AutoScript, SYSTEM_FOLDERS, ScriptState};
pub use settings::SettingsView;

use access::Access;
use auto_load::Need;
use calls::Call;
use engine::{Breakpoint, Ending, FrameContext, HostThread, Notice, Result, UserWrite};
use interpreter::Interpreter;
use serde::Deserialize;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

/// The scripts of one session. It is the engine's [`engine::Extension`].
#[derive(Default)]
pub struct Python {
    /// The scripts that come with the program's files.
    pub auto_load: RefCell<AutoLoad>,
    /// What scripts go by while the session is out of their reach.
    pub settings: Rc<RefCell<SettingsView>>,
    interpreter: RefCell<Option<Rc<Interpreter>>>,
    outlet: Rc<output::Outlet>,
    /// The program's files, as Python has been told of them or will be when it starts.
    objfiles: RefCell<Vec<String>>,
    open_hits: RefCell<Vec<judging::OpenHit>>,
    /// Those that Python has yet to be told of.
    writes: RefCell<Vec<UserWrite>>,
    /// Whether a `stop` method has the session.
    is_judging: Cell<bool>,
    /// Whether scripts are being auto-loaded, which the commands that they run must not restart.
    is_loading: Cell<bool>,
}

/// Something that scripts can listen for.
#[derive(Clone, Copy)]
pub enum ScriptEvent<'a> {
    /// The program has stopped.
    Stopped {
        /// The breakpoints that have stopped it.
        hits: &'a [u32],
        /// The name of the signal or of the exception that has stopped it.
        signal: Option<&'a str>,
    },
    /// A command has resumed the program.
    Resumed,
    /// The program has ended or, with `None`, has been killed or detached from by the user.
    Ended(Option<Ending>),
    /// A process has one more thread.
    ThreadStarted(HostThread),
    /// The prompt is about to be shown.
    BeforePrompt,
    /// The debugger is about to exit with this status.
    Exiting(i32),
    /// A command of the user's has ended, so what scripts have posted can run.
    Idle,
}

/// What a script's command completes its arguments with.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Completer {
    /// These words.
    Words(Vec<String>),
    /// The names of files.
    File,
    /// Functions and source files.
    Location,
    /// Commands.
    Command,
    /// The names in an expression.
    Expression,
}

/// What the user asks for.
impl Python {
    /// Runs Python statements in the namespace that all scripts share.
    pub fn run_code(&self, code: &str, session: &mut dyn Debugger) -> Result<()> {
        self.command(&Call::RunCode { code }, session)
    }

    /// Runs a file in that namespace.
    pub fn run_file(&self, path: &Path, session: &mut dyn Debugger) -> Result<()> {
        if path.to_str().is_none() {
            engine::refuse!("The name of a script has to be in UTF-8.");
        }
        self.command(&Call::RunFile { path }, session)
    }

    /// Runs one of [`Self::commands`] with the text of its arguments.
    pub fn invoke(
        &self,
        name: &str,
        text: &str,
        is_typed: bool,
        session: &mut dyn Debugger,
    ) -> Result<()> {
        let call = Call::Invoke {
            name,
            text,
            is_typed,
        };
        self.command(&call, session)
    }

    /// Lists the entries that `text` selects. `kind` is `pretty-printer`, `type-printer` or
    /// `xmethod`.
    pub fn list(&self, kind: &str, text: &str, session: &mut dyn Debugger) -> Result<()> {
        self.command(&Call::ListEntries { kind, text }, session)
    }

    /// Enables or disables what [`Self::list`] would list.
    pub fn switch(
        &self,
        kind: &str,
        text: &str,
        is_on: bool,
        session: &mut dyn Debugger,
    ) -> Result<()> {
        self.command(&Call::SwitchEntries { kind, text, is_on }, session)
    }

    /// The help of each command that scripts have defined, by all its words.
    pub fn commands(&self) -> BTreeMap<String, String> {
        let commands = self
            .running()
            .map(|it| it.defined.borrow().commands.clone());
        commands.unwrap_or_default()
    }

    /// How one of [`Self::commands`] completes `word`, which ends the `text` of its arguments.
    pub fn completer(
        &self,
        name: &str,
        text: &str,
        word: &str,
        context: &FrameContext,
    ) -> Option<Completer> {
        let call = Call::Complete { name, text, word };
        let access = &mut Access::in_frame(context);
        self.running()?.call(&call, access).ok()?
    }

    /// Whether Python has been started, and has not ended.
    pub fn is_running(&self) -> bool {
        self.running().is_some()
    }

    fn command(&self, call: &Call, session: &mut dyn Debugger) -> Result<()> {
        let access = &mut Access::Session(session);
        let interpreter = self.started(access)?;
        self.meet(Need::Any, access);
        let outcome = interpreter.call(call, access);
        // `quit` and `sys.exit` end the script too, and that is no error.
        outcome.or_else(|error| session.exit_status().map(drop).ok_or(error))
    }
}

/// What the session tells scripts.
impl Python {
    /// Calls the listeners of an event, if Python is running.
    pub fn notify(&self, event: ScriptEvent, session: &mut dyn Debugger) {
        let call = match event {
            ScriptEvent::Stopped { hits, signal } => Call::Stopped { hits, signal },
            ScriptEvent::Resumed => Call::Resumed {},
            ScriptEvent::Ended(Some(Ending::Exited(status))) => Call::Ended {
                status: Some(status),
            },
            ScriptEvent::Ended(_) => Call::Ended { status: None },
            ScriptEvent::ThreadStarted(thread) => Call::ThreadStarted {
                thread: requests::frames::described(&thread),
            },
            ScriptEvent::BeforePrompt => Call::BeforePrompt {},
            ScriptEvent::Exiting(status) => Call::Exiting { status },
            ScriptEvent::Idle => Call::RunPosted {},
        };
        self.tell(&call, &mut Access::Session(session));
    }

    /// Calls the listeners of the writes that have been made since this was last called.
    pub fn announce_writes(&self, session: &mut dyn Debugger) {
        for write in self.writes.take() {
            let call = match write {
                UserWrite::Memory { address, length } => Call::MemoryChanged { address, length },
                UserWrite::Register => Call::RegisterChanged {},
            };
            self.tell(&call, &mut Access::Session(session));
        }
    }

    /// Looks for the scripts of the files that have been loaded since this was last called, and
    /// runs those that do not wait until they are needed.
    pub fn follow_files(&self, session: &mut dyn Debugger) {
        let engine = session.engine();
        let images = engine.code(engine.focused_process()).host_images();
        for image in &images {
            self.auto_load.borrow_mut().search(image);
        }
        let names = images.iter().map(|image| image.name());
        let changed = names.clone().ne(self.objfiles.borrow().iter());
        let paths = changed.then(|| Vec::from_iter(names.map(String::from)));
        let access = &mut Access::Session(session);
        if let Some(paths) = paths {
            self.objfiles.replace(paths.clone());
            self.tell(&Call::SetObjfiles { paths: &paths }, access);
        }
        let need = match self.is_running() {
            true => Need::Any,
            false => Need::Arrival,
        };
        self.meet(need, access);
    }

    /// Makes a call for which a failure is only a warning, if Python is running.
    fn tell(&self, call: &Call, access: &mut Access) {
        if let Some(Err(error)) = self.running().map(|it| it.call::<()>(call, access)) {
            self.warn_of(&error, access);
        }
    }

    fn warn_of(&self, error: &engine::Error, access: &mut Access) {
        if !access.is_leaving() {
            self.outlet.warn(&error.to_string(), access);
        }
    }
}

/// Starting Python, and auto-loading.
impl Python {
    fn running(&self) -> Option<Rc<Interpreter>> {
        let interpreter = self.interpreter.borrow();
        interpreter.as_ref().filter(|it| it.is_alive()).cloned()
    }

    fn started(&self, access: &mut Access) -> Result<Rc<Interpreter>> {
        if let Some(interpreter) = self.running() {
            return Ok(interpreter);
        }
        let interpreter = Interpreter::start(self.settings.clone(), self.outlet.clone())?;
        let interpreter = Rc::new(interpreter);
        self.interpreter.replace(Some(interpreter.clone()));
        // What they had registered is lost with the last Python.
        for script in &mut self.auto_load.borrow_mut().scripts {
            if script.state == ScriptState::Loaded {
                script.state = ScriptState::Waiting;
            }
        }
        let paths = &self.objfiles.borrow().clone();
        interpreter.call::<()>(&Call::SetObjfiles { paths }, access)?;
        Ok(interpreter)
    }

    /// Runs the scripts that have been waiting for `need`.
    fn meet(&self, need: Need, access: &mut Access) {
        if self.is_loading.replace(true) {
            return;
        }
        let count = self.auto_load.borrow().scripts.len();
        for index in 0..count {
            if let Some(script) = self.script_due(index, need) {
                let state = self.load(&script, access);
                self.auto_load.borrow_mut().scripts[index].state = state;
            }
        }
        self.is_loading.set(false);
    }

    fn script_due(&self, index: usize, need: Need) -> Option<AutoScript> {
        let auto_load = self.auto_load.borrow();
        let script = &auto_load.scripts[index];
        let is_open = matches!(script.state, ScriptState::Waiting | ScriptState::Declined);
        let is_due = auto_load.is_enabled
            && is_open
            && script.meets(need)
            && self
                .objfiles
                .borrow()
                .iter()
                .any(|it| script.objfile == **it);
        is_due.then(|| script.clone())
    }

    fn load(&self, script: &AutoScript, access: &mut Access) -> ScriptState {
        let is_expected = script.is_expected();
        let file = script.trusted_file();
        if !self.auto_load.borrow().is_safe(file) {
            if !is_expected {
                return script.state;
            }
            if script.state == ScriptState::Waiting {
                let warning = format!(
                    "The script {} has not been run, since it is not on the safe path. \
                     If you trust it, use \"add-auto-load-safe-path {}\".",
                    script.path.display(),
                    file.display()
                );
                self.outlet.warn(&warning, access);
            }
            return ScriptState::Declined;
        }
        let call = Call::AutoLoad {
            path: &script.path,
            code: script.code.as_deref(),
            objfile: &script.objfile,
        };
        let outcome = match self.started(access) {
            // A machine without Python does without the scripts of its common libraries.
            Err(_) if !is_expected => return ScriptState::Failed,
            started => started.and_then(|it| it.call::<()>(&call, access)),
        };
        let Err(error) = outcome else {
            return ScriptState::Loaded;
        };
        let error = engine::refusal!("{}: {error}", script.path.display());
        self.warn_of(&error, access);
        ScriptState::Failed
    }
}

impl engine::Extension for Python {
    fn scripts<'a>(&'a self, context: &'a FrameContext<'a>) -> Box<dyn expr::Scripts + 'a> {
        Box::new(printing::FrameScripts {
            python: self,
            context,
        })
    }

    fn judges(&self, breakpoint: u32) -> bool {
        self.running()
            .is_some_and(|it| it.defined.borrow().judged.contains(&breakpoint))
    }

    fn should_stop(&self, breakpoint: &Breakpoint, context: &FrameContext) -> Result<bool> {
        self.judge(breakpoint, context)
    }

    fn note_write(&self, write: UserWrite) {
        let mut writes = self.writes.borrow_mut();
        // A breakpoint's condition may make the same assignment at every hit.
        if self.is_running() && writes.last() != Some(&write) {
            writes.push(write);
        }
    }

    fn take_notice(&self) -> Option<Notice> {
        self.outlet.take()
    }
}
