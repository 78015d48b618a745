//! The debugger as GDB's users know it: start-up files, commands from the command line, then the
//! prompt.

use crate::cli::Debug;
use crate::console::Standard;
use anyhow::Context as _;
use commands::{Console, Interpreter, Session};
use host::termination;
use rustyline::error::ReadlineError;
use rustyline::history::DefaultHistory;
use rustyline::{
    Cmd, CompletionType, Config, Editor, EventContext, EventHandler, KeyEvent, RepeatCount,
};
use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

const HISTORY_SIZE: usize = 1000;

/// Runs a whole session, and returns the exit status.
pub fn debug(mut options: Debug) -> anyhow::Result<i32> {
    if let Some(folder) = &options.cd {
        std::env::set_current_dir(folder).with_context(|| folder.display().to_string())?;
    }
    let mut session = Session::new(
        crate::platform::new_engine(options.settings())?,
        Box::new(Standard),
    );
    session.options.is_talkative = !options.batch;
    session.options.marks_sources = options.fullname;
    session.engine.settings.terminal = options.tty.clone();
    let mut succeeded = true;
    if options.interpreter == Interpreter::Console {
        (session, succeeded) = serve_prompt(session, &mut options)?;
    } else {
        mi::serve(&mut session, options.interpreter, |session| {
            succeeded = start_up(session, &options);
            if options.batch {
                session.exit_status.get_or_insert((!succeeded).into());
            }
        })?;
    }
    if let Some(status) = termination::status() {
        return Ok(status);
    }
    let child_status = session
        .ending
        .filter(|_| options.return_child_result)
        .map(engine::Ending::status);
    let own_status = session
        .exit_status
        .unwrap_or(i32::from(options.batch && !succeeded));
    let status = child_status
        .filter(|_| session.exit_status.unwrap_or(0) == 0)
        .unwrap_or(own_status);
    session.announce_exit(status);
    Ok(status)
}

/// Starts up and takes commands on the standard streams. Also says whether starting up succeeded.
fn serve_prompt(mut session: Session, options: &mut Debug) -> anyhow::Result<(Session, bool)> {
    termination::watch(None);
    if !options.quiet && !options.batch {
        Standard.print(&format!(
            "simtdbg {}. Type \"help\" for the commands.\n",
            env!("CARGO_PKG_VERSION")
        ));
    }
    session.options.wants_tui = options.tui;
    // The TUI runs the `-ex` commands itself, so that a program that they start prints in its pane.
    let is_deferred = options.tui && !options.batch && Standard.is_interactive();
    let deferred = if is_deferred {
        std::mem::take(&mut options.script)
    } else {
        Vec::new()
    };
    let succeeded = start_up(&mut session, options);
    let session = match options.batch || session.exit_status.is_some() {
        true => session,
        false if is_deferred => converse_on_terminal(session, deferred)?,
        false => converse(session)?,
    };
    Ok((session, succeeded))
}

/// The user's init file for simtdbg, or else that for cuda-gdb.
fn init_file() -> Option<PathBuf> {
    let home = std::env::home_dir()?;
    let files = [".simtdbginit", ".cuda-gdbinit"].map(|name| home.join(name));
    files.into_iter().find(|file| file.exists())
}

/// Reads the init file, loads the program and runs the commands of the command line. Returns
/// whether the last of those steps succeeded.
fn start_up(session: &mut Session, options: &Debug) -> bool {
    if let Some(file) = init_file().filter(|_| !options.skips_init_file) {
        let outcome = session.source_init_file(&file);
        session.conclude(outcome);
    }
    let mut succeeded = session.run_arguments(&options.early_commands);
    if !options.directory.is_empty() {
        session
            .engine
            .sources
            .set_directories([&options.directory, session.engine.sources.directories()].concat());
    }
    let with_arguments = options
        .args
        .split_first()
        .map(|(program, arguments)| (Path::new(program), arguments));
    if let Some((program, arguments)) =
        with_arguments.or(options.program.as_deref().map(|program| (program, &[][..])))
    {
        let outcome = options.target.load(&mut session.engine, program, arguments);
        succeeded = session.conclude(outcome);
    }
    let as_pid = |word: &PathBuf| word.to_str()?.parse().ok().filter(|_| !word.is_file());
    let pid = options
        .pid
        .or(options.core_or_pid.as_ref().and_then(as_pid));
    let core = options.core.as_ref().or(options.core_or_pid.as_ref());
    let core =
        core.map(|file| format!("core-file {}", shell_words::quote(&file.to_string_lossy())));
    let attach = pid.map(|pid| format!("attach {pid}")).or(core);
    let script: Vec<_> = attach
        .into_iter()
        .chain(options.script.iter().cloned())
        .collect();
    if script.is_empty() {
        succeeded
    } else {
        session.run_arguments(&script)
    }
}

/// Takes commands until the user quits.
pub fn converse(mut session: Session) -> anyhow::Result<Session> {
    if Standard.is_interactive() {
        return converse_on_terminal(session, Vec::new());
    }
    while has_prompt(&session) {
        session.announce_prompt();
        match Standard.read_line(&session.options.prompt) {
            Some(line) => drop(session.enter(&line)),
            None => return Ok(session).inspect(|_| Standard.print("quit\n")),
        }
    }
    serve_new_interfaces(session)
}

fn has_prompt(session: &Session) -> bool {
    session.exit_status.is_none() && session.new_interfaces.is_empty()
}

/// After `new-ui`, the prompt goes on as one of several interfaces.
fn serve_new_interfaces(mut session: Session) -> anyhow::Result<Session> {
    if session.exit_status.is_none() && !session.new_interfaces.is_empty() {
        mi::serve(&mut session, Interpreter::Console, |_| {})?;
    }
    Ok(session)
}

#[derive(rustyline::Helper, rustyline::Highlighter, rustyline::Hinter, rustyline::Validator)]
struct Completer<'a>(&'a RefCell<Session>);

impl rustyline::completion::Completer for Completer<'_> {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        position: usize,
        _: &rustyline::Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let mut completions = self.0.borrow().complete(&line[..position]);
        if let [only] = completions.words.as_mut_slice()
            && !only.ends_with('/')
            && !only.contains('.')
        {
            only.push(' ');
        }
        Ok((completions.start, completions.words))
    }
}

/// What a key asks for in the middle of a line.
#[derive(Clone, Copy)]
enum KeyAction {
    /// rustyline's own handling of Ctrl-Z could redraw and take the terminal again before another
    /// thread had acted on the signal.
    Suspend,
    Run(&'static str),
}

/// Ends the editing, and sends its action with the text on each side of the cursor, so that the
/// prompt can act and restore the line afterwards.
struct KeyHandler(KeyAction, mpsc::Sender<(KeyAction, (String, String))>);

impl rustyline::ConditionalEventHandler for KeyHandler {
    fn handle(
        &self,
        _: &rustyline::Event,
        _: RepeatCount,
        _: bool,
        context: &EventContext,
    ) -> Option<Cmd> {
        let (before, after) = context.line().split_at(context.pos());
        self.1
            .send((self.0, (before.into(), after.into())))
            .ok()
            .map(|()| Cmd::Interrupt)
    }
}

fn history_file() -> Option<PathBuf> {
    let state = std::env::var_os("XDG_STATE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".local/state")))?;
    let folder = state.join("simtdbg");
    std::fs::create_dir_all(&folder)
        .ok()
        .map(|()| folder.join("history"))
}

/// Takes commands with line editing, or in the TUI, until the user quits. The TUI runs `script`
/// first.
fn converse_on_terminal(session: Session, mut script: Vec<String>) -> anyhow::Result<Session> {
    let session = RefCell::new(session);
    let config = Config::builder()
        .completion_type(CompletionType::List)
        .auto_add_history(true)
        .max_history_size(HISTORY_SIZE)?;
    let mut editor = Editor::<_, DefaultHistory>::with_config(config.build())?;
    editor.set_helper(Some(Completer(&session)));
    let (sender, key_actions) = mpsc::channel();
    let mut bind = |keys: &[KeyEvent], action| {
        let handler = EventHandler::Conditional(Box::new(KeyHandler(action, sender.clone())));
        editor.bind_sequence(rustyline::Event::KeySeq(keys.into()), handler);
    };
    bind(&[KeyEvent::ctrl('Z')], KeyAction::Suspend);
    for (letter, command, _) in tui::PREFIXED_KEYS {
        for key in [KeyEvent::from(letter), KeyEvent::ctrl(letter)] {
            bind(&[KeyEvent::ctrl('X'), key], KeyAction::Run(command));
        }
    }
    let mut unfinished = None;
    // History is a convenience: a read-only home folder only means doing without it.
    let history = history_file();
    let _ = history.as_ref().map(|file| editor.load_history(file));
    while has_prompt(&session.borrow()) {
        if session.borrow().options.wants_tui {
            let earlier = editor.history().iter().cloned().collect();
            for line in tui::run(
                &mut session.borrow_mut(),
                &std::mem::take(&mut script),
                earlier,
            )? {
                editor.add_history_entry(line)?;
            }
            continue;
        }
        session.borrow_mut().announce_prompt();
        let prompt = session.borrow().options.prompt.clone();
        let (before, after): (String, String) = unfinished.take().unwrap_or_default();
        let typed = editor.readline_with_initial(&prompt, (&before, &after));
        let action;
        (action, unfinished) = key_actions.try_recv().ok().unzip();
        match typed {
            _ if termination::requested().is_some() => break,
            _ if let Some(KeyAction::Run(line)) = action => drop(session.borrow_mut().enter(line)),
            // SAFETY: takes no pointer.
            _ if action.is_some() => _ = unsafe { libc::raise(libc::SIGTSTP) },
            Ok(text) if text.contains('\n') => drop(session.borrow_mut().run_arguments(&[text])),
            Ok(line) => drop(session.borrow_mut().enter(&line)),
            Err(ReadlineError::Interrupted) => Standard.print_error("Quit\n"),
            Err(ReadlineError::Eof) => drop(session.borrow_mut().enter("quit")),
            Err(ReadlineError::Signal(_)) => {}
            Err(error) => return Err(error).context("cannot read from the terminal"),
        }
    }
    // The editor adds to the file under a lock, since other sessions share it.
    let is_writable = |file: &PathBuf| files::Output::reserve(file, files::Content::Other).is_ok();
    let _ = history
        .filter(is_writable)
        .map(|file| editor.append_history(&file));
    drop(editor);
    serve_new_interfaces(session.into_inner())
}
