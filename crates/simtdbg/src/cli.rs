//! The command line.

use backend_emulator::{CapturedKernel, PtxKernel};
use clap::{ArgMatches, Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};
use commands::Console as _;
use engine::{Arguments, Engine, Settings};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;
use target::Dim3;

/// A debugger for CUDA programs, on a GPU or on a CPU emulator.
///
/// GDB's flags take one dash or two.
#[derive(Parser)]
#[command(
    name = "simtdbg",
    version,
    long_version = mi::VERSION,
    args_conflicts_with_subcommands = true,
    disable_help_subcommand = true
)]
pub struct Cli {
    #[command(subcommand)]
    pub tool: Option<Tool>,
    #[command(flatten)]
    pub debug: Debug,
}

#[derive(Subcommand)]
pub enum Tool {
    /// Run a program to its end, with its exit status, and explain a device fault or a crash
    Run(crate::run::RunOptions),
    /// Run a program on the emulator with every check on; the exit status is 1 if anything is found
    Check(crate::check::CheckOptions),
    /// Save launches of a program, each as a file that can be debugged, checked and run alone
    Capture(crate::capturing::CaptureOptions),
    /// Show who made each CUDA call, how often, and for how long
    Trace(crate::trace::TraceOptions),
    /// Say why a job crashed, from core files or saved reports, or why a running one hangs
    Explain(crate::explain::ExplainOptions),
    /// Say what can be debugged on this machine and in a program, and how to mend what cannot
    Doctor(crate::doctor::DoctorOptions),
    /// Serve the Debug Adapter Protocol on stdin and stdout
    Dap,
    /// Print the man page, or a shell's completions
    Manual(crate::manual::Options),
}

#[derive(Args)]
pub struct Debug {
    /// The program, or a capture or a PTX file to debug alone
    pub program: Option<PathBuf>,
    /// A core file of that program, or the id of a running process
    #[arg(value_name = "CORE|PID", conflicts_with_all = ["pid", "core"])]
    pub core_or_pid: Option<PathBuf>,
    /// The program, then its arguments
    #[arg(long, num_args = 1.., allow_hyphen_values = true, conflicts_with = "program")]
    #[arg(value_name = "PROGRAM ARGUMENTS")]
    pub args: Vec<OsString>,
    /// Attach to a running process
    #[arg(short, long)]
    pub pid: Option<i32>,
    /// Open the core file of a host process or of a GPU
    #[arg(short, long, value_name = "FILE", conflicts_with = "pid")]
    pub core: Option<PathBuf>,
    /// Run a command
    #[arg(
        long = "ex",
        alias = "eval-command",
        value_name = "COMMAND",
        allow_hyphen_values = true
    )]
    commands: Vec<String>,
    /// Run a file of commands
    #[arg(short = 'x', long = "command", alias = "x", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Run a command before loading the program
    #[arg(long = "iex", alias = "init-eval-command", value_name = "COMMAND")]
    pub early_commands: Vec<String>,
    /// Exit after the commands, with status 1 if the last one failed
    #[arg(long)]
    pub batch: bool,
    /// Use the whole terminal
    #[arg(long)]
    pub tui: bool,
    /// Speak GDB's machine interface to a front end: mi, mi2, mi3 or mi4
    #[arg(short, long, aliases = ["i", "interp"], value_name = "NAME", default_value = "console")]
    #[arg(conflicts_with = "tui")]
    pub interpreter: commands::Interpreter,
    /// Print a marker in place of each frame's source line, for Emacs's gud-gdb
    #[arg(short, long)]
    pub fullname: bool,
    /// Give the program this terminal
    #[arg(long, value_name = "TERMINAL")]
    pub tty: Option<PathBuf>,
    /// Changes nothing; front ends give it to keep GDB from opening windows
    #[arg(long, alias = "nowindows", hide = true)]
    nw: bool,
    /// Exit with the program's status
    #[arg(long)]
    pub return_child_result: bool,
    /// Print no greeting
    #[arg(short, long, aliases = ["silent", "q"])]
    pub quiet: bool,
    /// Do not read ~/.simtdbginit or ~/.cuda-gdbinit
    #[arg(short = 'n', long = "nx", alias = "nh")]
    pub skips_init_file: bool,
    /// Work in this folder
    #[arg(long, value_name = "FOLDER")]
    pub cd: Option<PathBuf>,
    /// Look for source files in this folder too
    #[arg(short, long, value_name = "FOLDER")]
    pub directory: Vec<PathBuf>,
    #[command(flatten)]
    pub emulation: EmulationOptions,
    #[command(flatten)]
    pub target: TargetOptions,
    /// The commands of `-ex` and `-x`, in the order in which they were given.
    #[arg(skip)]
    pub script: Vec<String>,
}

impl Debug {
    pub fn settings(&self) -> Settings {
        let mut settings = self.target.settings();
        settings
            .emulated_kernels
            .clone_from(&self.emulation.kernels);
        settings
    }
}

#[derive(Args)]
pub struct EmulationOptions {
    /// On a GPU, run the launches of these kernels on the emulator; may be repeated
    #[arg(long = "emulate", value_name = "GLOB")]
    pub kernels: Vec<String>,
}

/// Reads an option that is a time.
pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration
        .filter(|duration| !duration.is_zero())
        .ok_or("expected a positive number of seconds")
}

/// A program to run to its end.
#[derive(Args)]
pub struct Invocation {
    /// The program and its arguments, after "--"; or a capture or a PTX file
    #[arg(required = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
    #[command(flatten)]
    target: TargetOptions,
}

impl Invocation {
    /// An engine that has the program loaded, and will leave its terminal and its signals to it.
    pub fn engine(&self) -> engine::Result<Engine> {
        let mut settings = self.target.settings();
        settings.is_unattended = true;
        settings.disable_randomization = false;
        let mut engine = crate::platform::new_engine(settings)?;
        self.target
            .load(&mut engine, self.command[0].as_ref(), &self.command[1..])?;
        Ok(engine)
    }
}

/// How the program runs, for every tool that runs one.
#[derive(Args)]
pub struct TargetOptions {
    /// What runs the kernels
    #[arg(long, value_enum, default_value = "auto")]
    backend: BackendFlag,
    /// The kernel to launch, if the file has several
    #[arg(long, help_heading = LAUNCH_HEADING, value_name = "NAME")]
    kernel: Option<String>,
    /// The size of the grid, in blocks [default: 1]
    #[arg(long, help_heading = LAUNCH_HEADING, value_name = "X[,Y,Z]", value_parser = dimensions)]
    grid: Option<Dim3>,
    /// The size of a block, in threads [default: 1]
    #[arg(long, help_heading = LAUNCH_HEADING, value_name = "X[,Y,Z]", value_parser = dimensions)]
    block: Option<Dim3>,
    /// Dynamic shared memory for each block
    #[arg(long, help_heading = LAUNCH_HEADING, value_name = "BYTES", default_value_t = 0)]
    shared: u32,
    /// An argument: u32:7, f32:2.5, f32[128]:zero, f32[128]:iota or f32[]:@in.npy
    #[arg(long = "arg", help_heading = LAUNCH_HEADING, value_name = "SPEC")]
    arguments: Vec<String>,
    /// Write argument N, counted from 0, to a NumPy file afterwards
    #[arg(long = "save", help_heading = LAUNCH_HEADING, value_name = "N=FILE", value_parser = save)]
    saves: Vec<(usize, PathBuf)>,
}

/// The heading in --help of the flags that describe a launch.
const LAUNCH_HEADING: &str = "A PTX file with no host program";

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum BackendFlag {
    /// The GPU if one can be debugged, and otherwise the emulator
    Auto,
    Gpu,
    Emulator,
}

fn dimensions(text: &str) -> Result<Dim3, &'static str> {
    let sizes: Option<Vec<u32>> = text
        .split(',')
        .map(|size| size.trim().parse().ok().filter(|&size| size > 0))
        .collect();
    match sizes.as_deref() {
        Some(&[x]) => Ok(Dim3::new(x, 1, 1)),
        Some(&[x, y]) => Ok(Dim3::new(x, y, 1)),
        Some(&[x, y, z]) => Ok(Dim3::new(x, y, z)),
        _ => Err("expected one to three positive numbers, with commas between them"),
    }
}

fn save(text: &str) -> Result<(usize, PathBuf), &'static str> {
    let parsed = text
        .split_once('=')
        .and_then(|(index, path)| Some((index.parse().ok()?, path.into())));
    parsed.ok_or("expected an argument's number, \"=\" and a file")
}

impl Cli {
    /// Parses our own arguments. It exits with status 2 on a usage error.
    pub fn read() -> Self {
        let matches = Self::command().get_matches_from(with_double_dashes(std::env::args_os()));
        let mut cli = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        cli.debug.script = script(&cli.debug, &matches);
        cli
    }
}

/// Spells GDB's `-batch` as `--batch`, up to where the program's own arguments begin.
fn with_double_dashes(arguments: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let command = Cli::command();
    let flags = || {
        command.get_arguments().chain(
            command
                .get_subcommands()
                .flat_map(clap::Command::get_arguments),
        )
    };
    let is_long = |name: &str| {
        matches!(name, "help" | "version")
            || flags().any(|flag| {
                flag.get_long() == Some(name)
                    || flag
                        .get_all_aliases()
                        .is_some_and(|all| all.contains(&name))
            })
    };
    let mut is_ours = true;
    let respell = |argument: OsString| {
        let name = argument
            .to_str()
            .and_then(|text| text.strip_prefix('-')?.split('=').next());
        let needs_dash = is_ours && name.is_some_and(is_long);
        is_ours &= !matches!(name, Some("-" | "args" | "-args"));
        if needs_dash {
            [OsString::from("-"), argument].into_iter().collect()
        } else {
            argument
        }
    };
    arguments.map(respell).collect()
}

/// Merges the values of `-ex` and `-x`, which clap keeps apart, by their positions.
fn script(debug: &Debug, matches: &ArgMatches) -> Vec<String> {
    let positions = |id| matches.indices_of(id).into_iter().flatten();
    let sources = debug
        .files
        .iter()
        .map(|file| format!("source {}", shell_words::quote(&file.to_string_lossy())));
    let mut lines: Vec<_> = positions("commands")
        .zip(debug.commands.clone())
        .chain(positions("files").zip(sources))
        .collect();
    lines.sort();
    lines.into_iter().map(|(_, line)| line).collect()
}

impl TargetOptions {
    /// The default settings, with the back end that was chosen.
    pub fn settings(&self) -> Settings {
        let mut settings = Settings::default();
        settings.backend = match self.backend {
            BackendFlag::Auto => engine::Backend::Auto,
            BackendFlag::Gpu => engine::Backend::Gpu,
            BackendFlag::Emulator => engine::Backend::Emulator,
        };
        settings
    }

    /// Loads a program with its arguments, a capture, or a PTX file with the launch that the flags
    /// describe.
    pub fn load(
        &self,
        engine: &mut Engine,
        program: &Path,
        arguments: &[OsString],
    ) -> engine::Result<()> {
        let words = arguments
            .iter()
            .map(AsRef::as_ref)
            .chain(self.arguments.iter().map(AsRef::as_ref));
        for word in words.chain([program.as_os_str()]) {
            files::inputs::note_argument(Path::new("."), word);
        }
        let describes_launch = self.kernel.is_some()
            || self.grid.is_some()
            || self.block.is_some()
            || !self.arguments.is_empty();
        if capture::is_capture(program) {
            if describes_launch || self.shared != 0 || arguments.len() + self.saves.len() > 0 {
                engine::refuse!("A capture has its whole launch, and takes no arguments.");
            }
            if self.backend == BackendFlag::Gpu {
                engine::refuse!("A capture runs on the emulator only. Leave out --backend gpu.");
            }
            let kernel = CapturedKernel::open(program, engine.settings.is_unattended)?;
            for omission in kernel.omissions() {
                let warning = target::without_controls(omission);
                crate::console::Report.print_error(&format!("warning: {warning}\n"));
            }
            return engine.load_kernel(Rc::new(kernel));
        }
        if !describes_launch
            && program
                .extension()
                .is_none_or(|extension| !extension.eq_ignore_ascii_case("ptx"))
        {
            if !arguments.is_empty() {
                engine.settings.arguments = Arguments::Words(arguments.into());
            }
            return engine.load_program(program);
        }
        if self.backend == BackendFlag::Gpu {
            engine::refuse!(
                "A PTX file with no host program runs on the emulator only. Leave out \
                 --backend gpu."
            );
        }
        if let Some(extra) = arguments.first() {
            engine::refuse!(
                "A kernel takes its arguments as --arg SPEC, not as \"{}\".",
                extra.display()
            );
        }
        let one = Dim3::new(1, 1, 1);
        let kernel = PtxKernel {
            file: program.into(),
            kernel: self.kernel.clone(),
            grid: self.grid.unwrap_or(one),
            block: self.block.unwrap_or(one),
            shared_size: self.shared,
            arguments: self.arguments.clone(),
            saves: self.saves.clone(),
        };
        engine.load_kernel(Rc::new(kernel))
    }
}
