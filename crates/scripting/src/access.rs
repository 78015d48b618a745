//! How much of the debugger a script can reach while it runs.

use engine::{Breakpoint, Engine, Evaluator, Focus, FrameContext, Result, Spec, refusal};

/// The session that a script runs in, when it is run by a command or for an event.
pub trait Debugger {
    /// The engine, to ask.
    fn engine(&self) -> &Engine;

    /// The engine, to change.
    fn engine_mut(&mut self) -> &mut Engine;

    /// Shows a script's output, whose only control codes are those for colours.
    fn show(&mut self, text: &str);

    /// Shows what a script has written as an error.
    fn show_error(&mut self, text: &str);

    /// Reads a line from the user. Gives `None` at the end of input.
    fn read_line(&mut self, prompt: &str) -> Option<String>;

    /// Runs commands, one to a line, and waits for any stop that they lead to. With `captures`,
    /// gives their output instead of showing it.
    fn run_commands(&mut self, commands: &str, captures: bool) -> Result<Option<String>>;

    /// Reads a location as `break` does.
    fn location(&self, text: &str) -> Result<Spec>;

    /// What `show` gives as the value of a setting.
    fn setting(&self, name: &str) -> Option<String>;

    /// Keeps an empty line from repeating the command in progress.
    fn forget_repetition(&mut self);

    /// The status that the session is to end with, once a script or a command has set it.
    fn exit_status(&mut self) -> &mut Option<i32>;
}

/// What serves the requests of a script.
pub enum Access<'a> {
    /// All of the session.
    Session(&'a mut dyn Debugger),
    /// The engine is in the middle of an expression or of a hit, so only one frame is at hand.
    Frame(FrameAccess<'a>),
}

pub struct FrameAccess<'a> {
    pub context: &'a FrameContext<'a>,
    /// The breakpoint whose `stop` method is running.
    pub judged: Option<&'a Breakpoint>,
    /// Whether a request has failed for lack of the session.
    pub has_missed_session: bool,
}

impl<'a> Access<'a> {
    pub fn in_frame(context: &'a FrameContext<'a>) -> Self {
        Self::Frame(FrameAccess {
            context,
            judged: None,
            has_missed_session: false,
        })
    }

    /// A request calls this before it changes anything, so that it can be made again.
    pub fn session(&mut self) -> Result<&mut dyn Debugger> {
        match self {
            Self::Session(session) => Ok(*session),
            Self::Frame(frame) => {
                frame.has_missed_session = true;
                Err(match frame.judged {
                    Some(_) => refusal!(
                        "The stop method of a temporary breakpoint, or of one with an ignore \
                         count, cannot run commands or change the debugger's state."
                    ),
                    None => refusal!(
                        "A printer, an xmethod or a convenience function cannot run commands or \
                         change the debugger's state."
                    ),
                })
            }
        }
    }

    /// Whether the session is to end, so that no more of a script should run.
    pub fn is_leaving(&mut self) -> bool {
        match self {
            Self::Session(session) => session.exit_status().is_some(),
            Self::Frame(_) => false,
        }
    }

    pub fn evaluator(&self) -> Evaluator<'_> {
        match self {
            Self::Session(session) => session.engine().evaluator(),
            Self::Frame(frame) => frame.context.evaluator(),
        }
    }

    /// The thread that the script takes to be in focus.
    pub fn thread(&self) -> Option<Focus> {
        match self {
            Self::Session(session) => session.engine().focus().ok(),
            Self::Frame(frame) => {
                let shown_in = frame.context.frame().map(engine::Frame::thread);
                shown_in.or(frame.context.thread())
            }
        }
    }
}
