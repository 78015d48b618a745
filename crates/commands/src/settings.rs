//! What `set` changes and `show` shows.

use crate::Session;
use crate::arguments::{self, choice, required, switch};
use crate::frame_lines::{FileNames, FrameArguments};
use crate::redirection::{LOGGING_ENABLED, LogOptions};
use crate::running::arguments_text;
use crate::table::{Command, Complete, Handler, command, ignored_setting};
use debuginfo::View;
use engine::{ApiFailures, Arguments, Backend, Flavor, Result, SchedulerLocking, refusal};
use expr::{PrintOptions, Radix};

/// The environment variable that makes CUDA wait for each launch.
const LAUNCH_BLOCKING: &str = "CUDA_LAUNCH_BLOCKING";

const RADIXES: &[(&str, Radix)] = &[
    ("10", Radix::Decimal),
    ("16", Radix::Hexadecimal),
    ("8", Radix::Octal),
];

/// The settings of the command language, as opposed to the engine's.
pub struct SessionOptions {
    /// The text of the prompt, with its trailing space.
    pub prompt: String,
    /// Whether typed commands print remarks such as "Continuing.". `-batch` turns this off.
    pub is_talkative: bool,
    /// Whether to ask before a command kills the program or deletes everything.
    pub confirms: bool,
    /// Whether a command that resumes the program waits until it stops. If not, the command
    /// returns at once, and the front end takes the engine's events.
    pub waits_for_stops: bool,
    /// Whether the user has asked for the TUI in place of the plain prompt.
    pub wants_tui: bool,
    /// Whether a frame's source line is printed as a marker for an editor, as with `--fullname`.
    pub marks_sources: bool,
    /// Whether the end of a step is printed. A front end that shows it itself turns this off.
    pub prints_steps: bool,
    /// Whether a machine interface takes commands while the program runs.
    pub is_mi_async: bool,
    /// The panes of the TUI.
    pub layout: crate::PaneLayout,
    /// The arguments of the last `lanes`, which the TUI keeps in view.
    pub lane_expressions: String,
    /// What `set print` changes.
    pub print: PrintOptions,
    pub(crate) list_size: Option<usize>,
    pub(crate) backtrace_limit: Option<usize>,
    pub(crate) frame_arguments: FrameArguments,
    pub(crate) file_names: FileNames,
    /// Whether `finish` prints the value that it adds to the history.
    pub(crate) shows_results: bool,
    /// Whether neighbouring device threads or blocks share a row of a table.
    pub(crate) coalesces: bool,
    pub(crate) logging: LogOptions,
    pub(crate) allows_pending: bool,
    pub(crate) shows_thread_events: bool,
    /// Whether the last step was by instruction, in which case its stop shows the address.
    pub(crate) steps_instructions: bool,
}

impl Default for SessionOptions {
    fn default() -> Self {
        Self {
            prompt: "(simtdbg) ".into(),
            is_talkative: true,
            confirms: true,
            waits_for_stops: true,
            wants_tui: false,
            marks_sources: false,
            prints_steps: true,
            is_mi_async: false,
            layout: Default::default(),
            lane_expressions: String::new(),
            print: PrintOptions::default(),
            list_size: Some(10),
            backtrace_limit: None,
            frame_arguments: FrameArguments::Scalars,
            file_names: FileNames::Relative,
            shows_results: true,
            coalesces: true,
            logging: LogOptions::default(),
            allows_pending: true,
            shows_thread_events: false,
            steps_instructions: false,
        }
    }
}

/// A value that `set` changes and `show` shows.
pub struct Setting {
    /// Its name, two spaces, and the synopsis of its value.
    pub usage: &'static str,
    pub complete: Complete,
    pub get: fn(&Session) -> String,
    pub set: Handler,
}

/// A setting that is stored in a field of the session.
macro_rules! stored {
    ($usage:expr, $($field:ident).+, $complete:expr, $parse:expr, $show:expr) => {
        Setting {
            usage: $usage,
            complete: $complete,
            get: |session| $show(&session.$($field).+),
            set: |session, text| $parse(text).map(|value| session.$($field).+ = value),
        }
    };
}

macro_rules! flag {
    ($name:literal, $($field:ident).+) => {
        stored!(
            concat!($name, "  on|off"),
            $($field).+,
            Complete::Words(&["on", "off"]),
            switch,
            show_switch
        )
    };
}

macro_rules! count {
    ($name:literal, $($field:ident).+) => {
        stored!(
            concat!($name, "  N|unlimited"),
            $($field).+,
            Complete::Words(&["unlimited"]),
            limit,
            show_limit
        )
    };
}

macro_rules! one_of {
    (
        $name:literal,
        $($field:ident).+,
        [$first:literal => $default:expr $(, $word:literal => $value:expr)*]
    ) => {
        stored!(
            concat!($name, "  ", $first $(, "|", $word)*),
            $($field).+,
            Complete::Words(&[$first $(, $word)*]),
            |text| choice(text, &[($first, $default) $(, ($word, $value))*]),
            |current| name_of(current, &[($first, $default) $(, ($word, $value))*])
        )
    };
}

pub static SETTINGS: &[Setting] = &[
    stored!(
        "args  [ARGUMENTS]",
        engine.settings.arguments,
        Complete::File,
        |text: &str| Ok(Arguments::Shell(text.into())),
        |arguments| format!("\"{}\"", arguments_text(arguments))
    ),
    stored!(
        "cwd  [FOLDER]",
        engine.settings.folder,
        Complete::File,
        |text: &str| Ok((!text.is_empty()).then(|| arguments::path(text))),
        |folder: &Option<std::path::PathBuf>| folder
            .as_ref()
            .map_or("not set".into(), |folder| folder.display().to_string())
    ),
    Setting {
        usage: "inferior-tty  [TERMINAL]",
        complete: Complete::File,
        get: |session| {
            let terminal = session.engine.settings.terminal.clone();
            format!("\"{}\"", terminal.unwrap_or_default().display())
        },
        set: crate::interfaces::set_terminal,
    },
    flag!("mi-async", options.is_mi_async),
    flag!("target-async", options.is_mi_async),
    Setting {
        usage: "non-stop  off",
        complete: Complete::Words(&["off"]),
        get: |_| "off".into(),
        set: crate::interfaces::set_non_stop,
    },
    Setting {
        usage: "host-charset  UTF-8",
        complete: Complete::Words(&["UTF-8"]),
        get: |_| "UTF-8".into(),
        set: |_, name| choice(name, &[("UTF-8", ())]),
    },
    stored!(
        "prompt  TEXT",
        options.prompt,
        Complete::Nothing,
        |text| Ok(format!("{} ", expr::unescape(text))),
        |prompt| format!("\"{prompt}\"")
    ),
    one_of!(
        "backend",
        engine.settings.backend,
        ["auto" => Backend::Auto, "gpu" => Backend::Gpu, "emulator" => Backend::Emulator]
    ),
    one_of!(
        "cuda break_on_launch",
        engine.settings.break_on_launch,
        ["none" => false, "application" => true, "all" => true]
    ),
    one_of!(
        "cuda source",
        engine.settings.view,
        ["auto" => View::Source, "cpp" => View::Source, "ptx" => View::Ptx]
    ),
    one_of!(
        "cuda api_failures",
        engine.settings.api_failures,
        ["ignore" => ApiFailures::Warn, "hide" => ApiFailures::Hide, "stop" => ApiFailures::Stop]
    ),
    flag!("cuda check", engine.settings.checks.is_on),
    flag!(
        "cuda track_allocations",
        engine.settings.tracks_gpu_allocations
    ),
    flag!("cuda launch_stacks", engine.settings.records_gpu_launches),
    flag!("cuda connect_early", engine.settings.connects_early),
    Setting {
        usage: "cuda emulate  GLOB...|off",
        complete: Complete::Words(&["off"]),
        get: |session| match &session.engine.settings.emulated_kernels[..] {
            [] => "off".into(),
            globs => shell_words::join(globs),
        },
        set: add_emulated_kernels,
    },
    flag!("cuda jit_debug", engine.settings.jit_debug),
    flag!(
        "backtrace interpreter",
        engine.settings.shows_interpreter_frames
    ),
    one_of!(
        "breakpoint pending",
        options.allows_pending,
        ["on" => true, "auto" => true, "off" => false]
    ),
    one_of!(
        "detach-on-fork",
        engine.settings.breaks_in_children,
        ["off" => true, "on" => false]
    ),
    one_of!(
        "disassembly-flavor",
        engine.settings.flavor,
        ["att" => Flavor::Att, "intel" => Flavor::Intel]
    ),
    flag!("confirm", options.confirms),
    flag!(
        "disable-randomization",
        engine.settings.disable_randomization
    ),
    flag!("backtrace past-main", engine.settings.backtrace_past_main),
    flag!("print object", options.print.shows_true_class),
    flag!("print pretty", options.print.pretty),
    flag!("print thread-events", options.shows_thread_events),
    count!("print elements", options.print.max_elements),
    count!("print repeats", options.print.repeat_threshold),
    stored!(
        "print max-depth  N|unlimited",
        options.print.max_depth,
        Complete::Words(&["unlimited"]),
        |text| match text {
            "0" => Ok(Some(0)),
            "-1" => Ok(None),
            _ => limit(text),
        },
        show_limit
    ),
    Setting {
        usage: "debuginfod enabled  on|off|ask",
        complete: Complete::Words(&["on", "off", "ask"]),
        get: |_| show_switch(&debuginfo::uses_debuginfod()),
        set: |_, text| {
            let is_wanted = text != "ask" && switch(text)?;
            debuginfo::use_debuginfod(is_wanted).map_err(|error| refusal!("{error}"))
        },
    },
    flag!("print array", options.print.pretty_arrays),
    flag!("print array-indexes", options.print.shows_indexes),
    flag!("print null-stop", options.print.stops_at_null),
    flag!("print static-members", options.print.shows_static_members),
    flag!("print union", options.print.shows_unions),
    flag!("print address", options.print.shows_addresses),
    flag!("print symbol", options.print.shows_symbols),
    Setting {
        usage: "output-radix  10|16|8",
        complete: Complete::Words(&["10", "16", "8"]),
        get: |session| name_of(&session.options.print.radix, RADIXES),
        set: |session, text| {
            let number = session.integer(required(text, "a radix")?)?.to_string();
            let found = RADIXES.iter().find(|(name, _)| *name == number);
            let (_, radix) = found.ok_or_else(|| refusal!("The radix is 10, 16 or 8."))?;
            session.options.print.radix = *radix;
            Ok(())
        },
    },
    count!("listsize", options.list_size),
    count!("backtrace limit", options.backtrace_limit),
    one_of!(
        "print frame-arguments",
        options.frame_arguments,
        [
            "scalars" => FrameArguments::Scalars,
            "all" => FrameArguments::All,
            "none" => FrameArguments::Names,
            "presence" => FrameArguments::Presence
        ]
    ),
    flag!("print finish", options.shows_results),
    one_of!(
        "filename-display",
        options.file_names,
        [
            "relative" => FileNames::Relative,
            "basename" => FileNames::Base,
            "absolute" => FileNames::Absolute
        ]
    ),
    flag!("cuda coalescing", options.coalesces),
    Setting {
        usage: "cuda launch_blocking  on|off",
        complete: Complete::Words(&["on", "off"]),
        get: |session| {
            let environment = &session.engine.settings.environment;
            show_switch(&environment.contains(&(LAUNCH_BLOCKING.into(), "1".into())))
        },
        set: |session, text| {
            let value = switch(text)?.then_some("1");
            session.engine.settings.set_variable(LAUNCH_BLOCKING, value);
            Ok(())
        },
    },
    one_of!(
        "follow-fork-mode",
        engine.settings.follows_children,
        ["parent" => false, "child" => true]
    ),
    one_of!(
        "scheduler-locking",
        engine.settings.scheduler_locking,
        [
            "off" => SchedulerLocking::Off,
            "step" => SchedulerLocking::Step,
            "on" => SchedulerLocking::On,
            "replay" => SchedulerLocking::Off
        ]
    ),
    crate::search_paths::SYSROOT,
    crate::search_paths::SOLIB_ABSOLUTE_PREFIX,
    crate::search_paths::SOLIB_SEARCH_PATH,
    crate::search_paths::DEBUG_FILE_DIRECTORY,
    crate::python::SAFE_PATH,
    crate::python::SCRIPTS_DIRECTORY,
    crate::python::PYTHON_SCRIPTS,
    crate::python::PRINTER_TIMEOUT,
    crate::python::PRINT_STACK,
    LOGGING_ENABLED,
    stored!(
        "logging file  FILE",
        options.logging.file,
        Complete::File,
        |text| required(text, "a file").map(arguments::path),
        |file: &std::path::PathBuf| file.display().to_string()
    ),
    flag!("logging overwrite", options.logging.overwrites),
    flag!("logging redirect", options.logging.redirects),
];

/// Settings that GDB scripts often have, and that change nothing here. Each is paired with the
/// function that validates its value.
const ACCEPTED: &[(&str, Handler)] = &[
    ("pagination  VALUE", accept_switch),
    ("height  VALUE", accept_size),
    ("width  VALUE", accept_size),
    ("verbose  VALUE", accept_switch),
    ("editing  VALUE", accept_switch),
    ("history  VALUE", accept_subcommand),
    ("style  VALUE", accept_subcommand),
    ("language  VALUE", accept_name),
    ("startup-with-shell  VALUE", accept_switch),
    ("max-value-size  VALUE", accept_size),
    ("print vtbl  VALUE", accept_switch),
    ("print demangle  VALUE", accept_switch),
    ("print asm-demangle  VALUE", accept_switch),
    ("print inferior-events  VALUE", accept_switch),
];

/// What a client or a script is told of one of the [`ACCEPTED`] settings.
pub fn constant_value(setting: &str) -> Option<&'static str> {
    match setting {
        "pagination" | "verbose" => Some("off"),
        "height" | "width" => Some("unlimited"),
        "language" => Some("auto"),
        _ => None,
    }
}

fn accept_switch(_: &mut Session, text: &str) -> Result<()> {
    switch(text).map(drop)
}

fn accept_size(session: &mut Session, text: &str) -> Result<()> {
    if required(text, "a number or \"unlimited\"")? == "unlimited" {
        Ok(())
    } else {
        session.integer(text).map(drop)
    }
}

fn accept_name(_: &mut Session, text: &str) -> Result<()> {
    let is_name = required(text, "a value")?
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "+-_".contains(c));
    if is_name {
        Ok(())
    } else {
        Err(refusal!("Expected one word, not \"{text}\"."))
    }
}

/// Checks only the first word of a value such as `save on` in `set history save on`.
fn accept_subcommand(session: &mut Session, text: &str) -> Result<()> {
    accept_name(session, arguments::first_word(text).0)
}

pub fn commands() -> Vec<Command> {
    let environment = [
        command("set environment  NAME[=VALUE]", set_environment).aliases(&["env"]),
        command("unset environment  [NAME]", unset_environment),
        command("show environment  [NAME]", show_environment),
        command("set print", |session, _| session.execute("help set print")).aliases(&["p", "pr"]),
        command("show version", show_version),
    ];
    environment
        .into_iter()
        .chain(
            ACCEPTED
                .iter()
                .map(|&(usage, check)| ignored_setting(usage, check)),
        )
        .collect()
}

pub fn show_switch(value: &bool) -> String {
    if *value { "on" } else { "off" }.into()
}

fn name_of<T: PartialEq>(value: &T, choices: &[(&str, T)]) -> String {
    choices
        .iter()
        .find(|(_, other)| other == value)
        .map_or("", |(word, _)| word)
        .into()
}

/// Parses a count. `unlimited` and 0 give `None`.
pub fn limit(text: &str) -> Result<Option<usize>> {
    match text {
        "unlimited" | "0" => Ok(None),
        _ => text
            .parse::<u32>()
            .map(|limit| Some(limit.max(1) as usize))
            .map_err(|_| refusal!("Expected a number or \"unlimited\".")),
    }
}

fn show_limit(limit: &Option<usize>) -> String {
    limit.map_or("unlimited".into(), |limit| limit.to_string())
}

fn set_environment(session: &mut Session, text: &str) -> Result<()> {
    let text = required(text, "environment variable and value")?;
    let (name, value) = text.split_at(text.find(['=', ' ', '\t']).unwrap_or(text.len()));
    let value = value.trim_start();
    session.engine.settings.set_variable(
        required(name, "environment variable")?,
        Some(value.strip_prefix('=').unwrap_or(value).trim_start()),
    );
    Ok(())
}

fn unset_environment(session: &mut Session, name: &str) -> Result<()> {
    if name.is_empty() {
        session.confirm("Delete all environment variables?")?;
        session.engine.settings.environment.clear();
    }
    session.engine.settings.set_variable(name, None);
    Ok(())
}

fn show_environment(session: &mut Session, name: &str) -> Result<()> {
    let environment = &session.engine.settings.environment;
    match environment.iter().find(|(other, _)| other == name) {
        Some((_, value)) => say!(session, "{name} = {}", value.display()),
        None if name.is_empty() => environment
            .iter()
            .for_each(|(name, value)| say!(session, "{}={}", name.display(), value.display())),
        None => say!(session, "Environment variable \"{name}\" not defined."),
    }
    Ok(())
}

fn show_version(session: &mut Session, _: &str) -> Result<()> {
    say!(session, "simtdbg {}", env!("CARGO_PKG_VERSION"));
    Ok(())
}

fn add_emulated_kernels(session: &mut Session, text: &str) -> Result<()> {
    let globs = &mut session.engine.settings.emulated_kernels;
    match shell_words::split(text).as_deref() {
        Ok([word]) if word == "off" => globs.clear(),
        Ok(added @ [_, ..]) => globs.extend_from_slice(added),
        _ => engine::refuse!("Give globs for the names of kernels, or \"off\"."),
    }
    Ok(())
}
