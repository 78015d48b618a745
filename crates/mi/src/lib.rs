//! GDB's machine interface, versions 2 to 4, with cuda-gdb's additions.
//!
//! One thread owns the session and answers the lines of all its interfaces in order. A command that
//! changes something goes through the prompt's table, and the session reports each event as it does
//! at the prompt. The notifications are then found by comparing the session with what the clients
//! were last told, so they are the same whoever made the change.

#![warn(missing_docs)]

mod breakpoints;
mod console;
mod cuda;
mod data;
mod dispatch;
mod execution;
mod files;
mod frames;
mod inbox;
mod interfaces;
mod notifications;
mod outbox;
mod record;
mod request;
mod sources;
mod stack;
mod stops;
mod support;
mod symbols;
mod table;
mod threads;
mod variables;

use commands::{Interpreter, NewInterface, Session};
use host::termination;
use interfaces::{Interfaces, SharedConsole};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use outbox::{Audience, InterfaceId, MAIN_INTERFACE, Stream};
use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::rc::Rc;
use std::sync::mpsc::TryRecvError;

/// The version of simtdbg, and then that of the GDB whose protocol it has, in the form that front
/// ends search for to choose their commands.
pub const VERSION: &str = concat!(
    env!("CARGO_PKG_VERSION"),
    "\nHas the machine interface of GNU gdb 13.1"
);

/// A session with its clients.
struct Server<'a> {
    session: &'a mut Session,
    interfaces: Rc<Interfaces>,
    announced: notifications::Announced,
    threads: ide_model::ThreadList,
    stacks: engine::StackCache,
    sources: sources::SourceNames,
    objects: variables::VariableObjects,
    registers: data::RegisterNumbers,
    /// The locations of `-break-insert` as it was given them, by which clients know theirs again.
    written_locations: HashMap<u32, String>,
    /// The program was last resumed for a free run, and not for a step.
    is_continuing: bool,
    /// The command that last resumed it ended with `&`, so its interface does not wait.
    is_in_background: bool,
}

/// Serves a session until it ends, in `interpreter` on the standard streams and on every terminal
/// that `new-ui` adds. `start_up` runs first, once its output can be told to the client.
///
/// For the machine interface, this also calls [`termination::watch`]. A console's prompt has done
/// that before it hands its session over.
pub fn serve(
    session: &mut Session,
    interpreter: Interpreter,
    start_up: impl FnOnce(&mut Session),
) -> io::Result<()> {
    // These copies close on exec, so no child can reach the protocol through them.
    let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let interfaces = Rc::new(Interfaces::new(session.engine.waker()));
    if interpreter != Interpreter::Console {
        termination::watch(Some(output.as_raw_fd()));
        interfaces.capture_standard_streams()?;
        // The program's stdout is a terminal, but one that takes no control codes.
        session.engine.settings.set_variable("TERM", Some("dumb"));
    }
    end_when_unread(output.try_clone()?);
    session.engine.settings.stdio[0] = Some(File::open("/dev/null")?.into());
    session.replace_console(Box::new(SharedConsole(interfaces.clone())));
    let mut server = Server {
        session,
        interfaces,
        announced: Default::default(),
        threads: Default::default(),
        stacks: Default::default(),
        sources: Default::default(),
        objects: Default::default(),
        registers: Default::default(),
        written_locations: HashMap::new(),
        is_continuing: true,
        is_in_background: false,
    };
    server.add_interface(input, output, interpreter);
    server.adopt_new_interfaces()?;
    start_up(server.session);
    // An IDE may disassemble at every stop, and nobody waits for this thread.
    let flavor = server.session.engine.settings.flavor;
    std::thread::spawn(move || flavor.prepare());
    server.session.options.waits_for_stops = false;
    server.catch_up(Audience::All);
    server.interfaces.outbox.end_group(Audience::All);
    server.prompt_consoles(Audience::All);
    let outcome = server.run();
    server.session.ending = server.announced.last_ending;
    server.interfaces.forward_program_output();
    server.interfaces.outbox.flush();
    outcome
}

/// Ends the session once nobody can read its output, even if the program never stops.
fn end_when_unread(output: File) {
    std::thread::spawn(move || {
        // With no events asked for, only an error or a hang-up ends the wait.
        let mut files = [PollFd::new(output.as_fd(), PollFlags::empty())];
        while poll(&mut files, PollTimeout::NONE) == Err(nix::Error::EINTR) {}
        termination::request(libc::SIGHUP);
    });
}

impl Server<'_> {
    fn add_interface(&mut self, input: File, output: File, interpreter: Interpreter) -> Audience {
        let newcomer = Audience::Only(self.interfaces.add(input, output, interpreter));
        let group = record::fields! { "id" => request::THREAD_GROUP };
        let outbox = &self.interfaces.outbox;
        outbox.record(newcomer, "=thread-group-added", &group);
        newcomer
    }

    fn adopt_new_interfaces(&mut self) -> io::Result<()> {
        for new in std::mem::take(&mut self.session.new_interfaces) {
            let NewInterface {
                interpreter,
                terminal,
            } = new;
            let newcomer = self.add_interface(terminal.try_clone()?, terminal, interpreter);
            self.interfaces.outbox.end_group(newcomer);
            self.prompt_consoles(newcomer);
        }
        Ok(())
    }

    fn run(&mut self) -> io::Result<()> {
        while self.session.exit_status.is_none() && termination::requested().is_none() {
            self.adopt_new_interfaces()?;
            // Events and lines are taken in turn, so that neither starves the other.
            let mut was_busy = self.take_event();
            let count = self.interfaces.inboxes.borrow().len();
            for id in 0..count {
                if self.is_blocked(id) || self.session.exit_status.is_some() {
                    continue;
                }
                let line = self.interfaces.inboxes.borrow()[id].try_take();
                match line {
                    Ok(line) => {
                        self.answer(id, line);
                        was_busy = true;
                    }
                    Err(TryRecvError::Disconnected) if id == MAIN_INTERFACE => return Ok(()),
                    Err(_) => {}
                }
            }
            self.interfaces.outbox.flush();
            if !was_busy {
                self.session.engine.wait(None);
            }
        }
        Ok(())
    }

    /// Whether an interface has to wait for the stop of the program that it has resumed.
    fn is_blocked(&self, id: InterfaceId) -> bool {
        let interfaces = &self.interfaces;
        interfaces.is_running.get()
            && interfaces.resumed_by.get() == Some(id)
            && !self.is_in_background
            && (!self.session.options.is_mi_async || interfaces.consoles().contains(&id))
    }

    /// Prompts the consoles in `audience` that can take a command.
    fn prompt_consoles(&self, audience: Audience) {
        for id in self.interfaces.consoles() {
            if audience.includes(id) && !self.is_blocked(id) {
                let prompt = &self.session.options.prompt;
                let outbox = &self.interfaces.outbox;
                outbox.text(Audience::Only(id), Stream::Console, prompt);
            }
        }
    }

    /// Handles the engine's next event, and says whether there was one.
    fn take_event(&mut self) -> bool {
        let Some(event) = self.session.engine.next_event() else {
            return false;
        };
        let was_running = self.interfaces.is_running.get();
        self.report(event);
        self.catch_up(Audience::All);
        self.interfaces.interrupter.arm(false);
        if was_running && !self.interfaces.is_running.get() {
            self.prompt_consoles(Audience::All);
        }
        true
    }

    /// Has the session print an event, and run the commands of the breakpoints that it names.
    fn report(&mut self, event: engine::Event) {
        let session = &mut *self.session;
        let outcome = session
            .report(event)
            .and_then(|()| session.run_breakpoint_commands());
        session.conclude(outcome);
    }

    /// Drops what has been read from the program, which may have run or been changed.
    fn forget_contents(&mut self) {
        self.stacks.clear();
        self.objects.forget_values();
    }
}
