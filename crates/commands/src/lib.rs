//! GDB's command language, on top of the engine.

#![warn(missing_docs)]

/// Prints a formatted line.
macro_rules! say {
    ($session:expr, $($text:tt)*) => {{
        let line = format!($($text)*);
        $session.print(&(line + "\n"))
    }};
}

mod across;
mod applying;
mod arguments;
mod breakpoints;
mod catching;
mod columns;
mod completion;
mod cores;
mod cuda;
mod data;
mod definitions;
pub mod describe;
mod diverting;
mod examine;
mod frame_lines;
mod help;
mod host_catching;
mod interfaces;
mod lacking;
mod layout;
mod listing;
mod machine;
mod memory;
mod processes;
mod progress;
mod python;
mod python_frames;
mod redirection;
mod report;
mod reverse;
mod running;
mod saving;
mod scripts;
mod search_paths;
mod searching;
mod settings;
mod shell;
mod skipping;
mod stack;
mod symbols;
mod table;
mod threads;

pub use columns::{Columns, ColumnsRow};
pub use completion::Completions;
pub use help::reference;
pub use interfaces::{Interpreter, NewInterface, command_name};
pub use layout::{Pane, PaneLayout};
pub use machine::register_line;
pub use settings::SessionOptions;

use engine::{Ending, Engine, Result};
use std::cell::{Cell, RefCell};
use target::cancellation;

/// The error of a command that Ctrl-C has ended.
const INTERRUPTED: &str = "Quit";

/// Where a session's text goes, and where its questions are answered.
pub trait Console {
    /// Shows ordinary output. The text brings its own newlines.
    fn print(&mut self, text: &str);

    /// Shows an error, a warning or the progress bar.
    fn print_error(&mut self, text: &str);

    /// Reads a line for the command in progress. Gives `None` at the end of input.
    fn read_line(&mut self, prompt: &str) -> Option<String>;

    /// Reads the answer to a question that takes yes or no.
    fn read_answer(&mut self, question: &str) -> Option<String> {
        self.read_line(question)
    }

    /// Whether somebody is there to answer questions.
    fn is_interactive(&self) -> bool;

    /// Whether errors go to a terminal, where a line can be drawn and erased.
    fn shows_progress(&self) -> bool {
        false
    }

    /// Called when the command in progress has resumed the program and starts to wait for a stop.
    fn note_waiting(&mut self) {}

    /// Offers an `info cuda` table as data. Unless this returns true, it is printed as text.
    fn take_table(&mut self, _table: &Columns) -> bool {
        false
    }
}

/// A debugging session: an engine, and the state that commands keep between them.
pub struct Session {
    /// The engine that the commands drive. A front end may also query it directly.
    pub engine: Engine,
    /// The settings that belong to commands rather than to the engine.
    pub options: SessionOptions,
    /// The status that `quit` has asked for.
    pub exit_status: Option<i32>,
    /// How the program last ended.
    pub ending: Option<Ending>,
    /// Why the program last stopped, for a front end to take after a command.
    pub last_stop: Option<engine::StopReason>,
    /// The result that the last reported stop came with, and its number in the value history.
    pub last_result: Option<(usize, expr::Value)>,
    /// The interfaces that `new-ui` has asked for, for a front end to take after a command.
    pub new_interfaces: Vec<NewInterface>,
    console: RefCell<Box<dyn Console>>,
    scripts: scripts::Scripts,
    definitions: definitions::Definitions,
    python: std::rc::Rc<scripting::Python>,
    redirection: redirection::Redirection,
    listing: listing::Listing,
    progress: progress::ProgressBar,
    examination: examine::Examination,
    displays: data::Displays,
    /// The numbers of the breakpoints that caused the last stop.
    last_hits: Vec<u32>,
    /// The number of the newest `skip`.
    last_skip: u32,
    /// How many times commands have let the program move.
    resumptions: u64,
    /// The command that an empty line repeats.
    repetition: String,
    /// Whether Ctrl-C has cut short the output of the command in progress.
    was_output_cut: Cell<bool>,
}

impl Session {
    /// A session with the default options, whose output goes to `console`.
    pub fn new(mut engine: Engine, console: Box<dyn Console>) -> Self {
        let python = std::rc::Rc::<scripting::Python>::default();
        engine.settings.extension = Some(python.clone());
        for (name, why) in lacking::variables() {
            engine.store().borrow_mut().withhold(name, why);
        }
        Self {
            engine,
            options: Default::default(),
            exit_status: None,
            ending: None,
            last_stop: None,
            last_result: None,
            new_interfaces: Vec::new(),
            console: RefCell::new(console),
            scripts: Default::default(),
            definitions: Default::default(),
            python,
            redirection: Default::default(),
            listing: Default::default(),
            progress: Default::default(),
            examination: Default::default(),
            displays: Default::default(),
            last_hits: Vec::new(),
            last_skip: 0,
            resumptions: 0,
            repetition: String::new(),
            was_output_cut: Cell::new(false),
        }
    }

    /// The code of the process in focus, or of the program's file while nothing runs.
    pub fn code(&self) -> engine::Code<'_> {
        self.engine.code(self.engine.focused_process())
    }

    /// The devices of the process in focus.
    pub fn devices(&self) -> &engine::Devices {
        self.engine.devices(self.engine.focused_process())
    }

    /// Sends further output to `console`, and returns the previous console.
    pub fn replace_console(&mut self, console: Box<dyn Console>) -> Box<dyn Console> {
        self.console.replace(console)
    }

    /// The command that a typed line stands for. An empty one repeats the last command.
    pub fn line_to_run(&mut self, line: &str) -> String {
        let line = if line.trim().is_empty() {
            self.repetition.clone()
        } else {
            line.to_string()
        };
        let expanded = self.definitions.expand(&line);
        self.repetition = table::repetition(expanded.as_ref().unwrap_or(&line).trim_end());
        line
    }

    /// Runs a line that the user has typed, and says whether it succeeded.
    pub fn enter(&mut self, line: &str) -> bool {
        let line = self.line_to_run(line);
        self.engine.take_interrupt();
        let outcome = self.execute(&line);
        self.conclude(outcome)
    }

    /// Prints an error if there is one, and says whether there was none.
    pub fn conclude(&self, outcome: Result<()>) -> bool {
        outcome
            .inspect_err(|error| self.print_error(&format!("{error}\n")))
            .is_ok()
    }

    /// Runs one command, and the commands of the breakpoints that it stops at.
    pub fn execute(&mut self, line: &str) -> Result<()> {
        let line = line.trim();
        self.exit_status = host::termination::status().or(self.exit_status);
        if line.is_empty() || line.starts_with('#') || self.exit_status.is_some() {
            return Ok(());
        }
        self.notice_overwritten_files()?;
        let cancellable = self.engine.cancellable();
        let mut outcome = self.nested(|session| session.dispatch_with_scripts(line));
        drop(cancellable);
        if outcome.is_err() || self.was_output_cut.take() {
            outcome = self.check_interrupt().and(outcome);
        }
        self.report_notices();
        self.notice_overwritten_files().and(outcome)?;
        self.run_breakpoint_commands()
    }

    /// Has the engine check whether a mapped file has changed on disk. Nested commands skip the
    /// check, which would slow a loop down.
    fn notice_overwritten_files(&mut self) -> Result<()> {
        if !self.scripts.is_idle() {
            return Ok(());
        }
        let outcome = self.engine.notice_overwritten_files();
        self.report_notices();
        outcome
    }

    /// Whether a line starts with a command or a definition, or with an abbreviation of only one.
    pub fn starts_with_command(&self, line: &str) -> bool {
        let (word, _) = arguments::first_word(line.trim_start());
        self.definitions.find(word).is_some()
            || self.scripted_command(line).is_some()
            || table::resolve(word).is_ok_and(|(path, _)| !path.is_empty())
    }

    /// Whether the user typed the command in progress. Commands in scripts print fewer remarks.
    fn is_typed(&self) -> bool {
        self.options.is_talkative && self.scripts.is_at_top()
    }

    fn confirm(&self, question: &str) -> Result<()> {
        let mut console = self.console.borrow_mut();
        if !(self.options.confirms && self.is_typed() && console.is_interactive()) {
            return Ok(());
        }
        loop {
            match console
                .read_answer(&format!("{question} (y or n) "))
                .map(|answer| answer.trim().to_lowercase())
                .as_deref()
            {
                None | Some("y" | "yes") => return Ok(()),
                Some("n" | "no") => engine::refuse!("Not confirmed."),
                _ => console.print("Please answer y or n.\n"),
            }
        }
    }

    /// Long listings call this, so that Ctrl-C ends them.
    fn check_interrupt(&self) -> Result<()> {
        if self.engine.take_interrupt() {
            engine::refuse!("{INTERRUPTED}");
        }
        Ok(())
    }

    fn print(&self, text: &str) {
        /// How many bytes are printed between two checks for Ctrl-C.
        const CHUNK_SIZE: usize = 16 << 10;
        self.hide_progress();
        let mut rest = text;
        loop {
            let (chunk, later) = rest.split_at(rest.floor_char_boundary(CHUNK_SIZE));
            self.emit(&describe::without_controls(chunk));
            if later.is_empty() {
                return;
            }
            if cancellation::is_requested() {
                self.was_output_cut.set(true);
                return self.emit("\n");
            }
            rest = later;
        }
    }

    fn print_error(&self, text: &str) {
        self.hide_progress();
        let text = describe::without_controls(text);
        if !self.write_to_log(&text) {
            self.console.borrow_mut().print_error(&text);
        }
    }

    /// Prints text that the user wrote, as with `echo`, keeping its control codes.
    fn print_verbatim(&self, text: &str) {
        self.hide_progress();
        self.emit(text);
    }
}
