//! What the user can choose about how a program is run and watched.

use crate::{Arguments, Flavor, Sources};
use debuginfo::View;
use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

/// What is to run the kernels.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Backend {
    /// The GPU if one can be debugged, and otherwise the emulator.
    #[default]
    Auto,
    /// The GPU, or else an error.
    Gpu,
    /// The emulator, even beside a GPU.
    Emulator,
}

/// What a failed CUDA call leads to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum ApiFailures {
    /// Nothing.
    Hide,
    /// A warning for each place and error.
    #[default]
    Warn,
    /// A stop in the call.
    Stop,
}

/// When the host thread in focus runs while all the others stay stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum SchedulerLocking {
    /// Never.
    #[default]
    Off,
    /// In a step by line or by instruction.
    Step,
    /// Always.
    On,
}

/// Which bugs the emulator looks for.
#[derive(Debug, Clone, Default)]
pub struct CheckSettings {
    /// Look for every kind of bug but leaks and NaNs.
    pub is_on: bool,
    /// Report the device memory that a process never frees.
    pub leaks: bool,
    /// Globs for the kernels to check. With none, all are.
    pub only: Vec<String>,
    /// Varies the schedule repeatably.
    pub seed: Option<u64>,
}

/// Says of each CUDA function, by its symbol, whether to report its calls.
pub type CallFilter = Box<dyn Fn(&str) -> bool>;

/// What happens when the program receives a signal, as in GDB's `handle`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SignalHandling {
    /// The program stops.
    pub stop: bool,
    /// The user is told.
    pub print: bool,
    /// The program gets the signal when it goes on.
    pub pass: bool,
}

/// The user's choices. Those about starting a program hold from the next run on.
pub struct Settings {
    /// What is to run the kernels.
    pub backend: Backend,
    /// The program's arguments.
    pub arguments: Arguments,
    /// The program's whole environment.
    pub environment: Vec<(OsString, OsString)>,
    /// The program's working directory, if it is not the debugger's.
    pub folder: Option<PathBuf>,
    /// Replacements for the program's stdin, stdout and stderr.
    pub stdio: [Option<OwnedFd>; 3],
    /// A terminal that replaces all three, and becomes the program's controlling terminal.
    pub terminal: Option<PathBuf>,
    /// The program has the same addresses in each run.
    pub disable_randomization: bool,
    /// Nobody is at a prompt: the program shares the debugger's terminal and gets every signal at
    /// once, and findings do not stop it.
    pub is_unattended: bool,
    /// A signal that is about to crash a process stops it, whatever its handling.
    pub stops_at_crashes: bool,
    /// The emulator keeps registers after their last use. Only a run that is never debugged or
    /// checked can do without.
    pub keeps_dead_registers: bool,
    /// Host breakpoints stop child processes too. Device breakpoints always do.
    pub breaks_in_children: bool,
    /// A child takes its parent's place as the process that is followed, which is the one that
    /// host breakpoints stop in any case.
    pub follows_children: bool,
    /// When the host thread in focus runs alone.
    pub scheduler_locking: SchedulerLocking,
    /// The functions that a step does not enter.
    pub skips: Vec<crate::Skip>,
    /// Each kernel stops at its first statement.
    pub break_on_launch: bool,
    /// What a failed CUDA call leads to.
    pub api_failures: ApiFailures,
    /// Which bugs the emulator looks for.
    pub checks: CheckSettings,
    /// The CUDA calls to time. While there is a filter, launches and allocations are not recorded.
    pub traced_calls: Option<CallFilter>,
    /// Allocations are recorded even in a process that was attached to, where each costs a stop.
    pub tracks_gpu_allocations: bool,
    /// Each launch on a GPU is stopped for its whole stack, with the calls of its Python frames.
    pub records_gpu_launches: bool,
    /// A GPU is debugged from the program's first CUDA call, even if nothing needs that yet.
    pub connects_early: bool,
    /// Globs for the kernels of a program on a GPU whose launches are to run on the emulator.
    pub emulated_kernels: Vec<String>,
    /// A GPU is left alone until it faults, and is then read from a core file.
    pub takes_faults_as_cores: bool,
    /// The launches that are to be saved.
    pub captures: Option<std::sync::Arc<backend::CapturePlan>>,
    /// PTX that the driver compiles gets debug information.
    pub jit_debug: bool,
    /// Stacks keep the C frames of a Python interpreter.
    pub shows_interpreter_frames: bool,
    /// Whether device code is shown as its source or as PTX.
    pub view: View,
    /// The syntax of host disassembly.
    pub flavor: Flavor,
    /// Stacks go on below `main`.
    pub backtrace_past_main: bool,
    /// Where the libraries of a host core file are looked for.
    pub library_search: target::LibrarySearch,
    /// The user's scripts.
    pub extension: Option<std::rc::Rc<dyn crate::Extension>>,
    signals: HashMap<i32, SignalHandling>,
}

/// Everything that the user has set or stored, which the engine's parts only read.
#[derive(Clone, Copy)]
pub(crate) struct UserState<'a> {
    pub settings: &'a Settings,
    pub sources: &'a Sources,
    pub store: &'a RefCell<expr::Store>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            backend: Backend::default(),
            arguments: Arguments::default(),
            environment: std::env::vars_os().collect(),
            folder: None,
            stdio: Default::default(),
            terminal: None,
            disable_randomization: true,
            is_unattended: false,
            stops_at_crashes: false,
            keeps_dead_registers: true,
            breaks_in_children: true,
            follows_children: false,
            scheduler_locking: SchedulerLocking::Off,
            skips: Vec::new(),
            break_on_launch: false,
            api_failures: ApiFailures::default(),
            checks: CheckSettings::default(),
            traced_calls: None,
            tracks_gpu_allocations: false,
            records_gpu_launches: false,
            connects_early: false,
            emulated_kernels: Vec::new(),
            takes_faults_as_cores: false,
            captures: None,
            jit_debug: true,
            shows_interpreter_frames: false,
            view: View::default(),
            flavor: Flavor::default(),
            backtrace_past_main: false,
            library_search: Default::default(),
            extension: None,
            signals: HashMap::new(),
        }
    }
}

impl Settings {
    /// What the user has chosen for a signal, or else GDB's default.
    pub fn signal_handling(&self, signal: i32) -> SignalHandling {
        use libc::{
            SIGALRM, SIGCHLD, SIGINT, SIGIO, SIGPROF, SIGTRAP, SIGURG, SIGVTALRM, SIGWINCH,
        };
        // The thread library keeps 32 and 33 for itself.
        let is_routine = matches!(
            signal,
            SIGALRM | SIGURG | SIGIO | SIGVTALRM | SIGPROF | SIGCHLD | SIGWINCH | 32 | 33
        );
        let is_quiet = is_routine || self.is_unattended;
        let pass = self.is_unattended || !matches!(signal, SIGINT | SIGTRAP);
        self.signals
            .get(&signal)
            .copied()
            .unwrap_or(SignalHandling {
                stop: !is_quiet,
                print: !is_quiet,
                pass,
            })
    }

    /// Chooses what a signal leads to.
    pub fn handle_signal(&mut self, signal: i32, handling: SignalHandling) {
        self.signals.insert(signal, handling);
    }

    /// Sets a variable of the program's environment, or with `None` removes it.
    pub fn set_variable(&mut self, name: &str, value: Option<&str>) {
        self.environment.retain(|(other, _)| other != name);
        self.environment
            .extend(value.map(|value| (name.into(), value.into())));
    }
}
