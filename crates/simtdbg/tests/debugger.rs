//! What a transcript cannot hold: files made for the occasion, other processes, and exit statuses.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

fn simtdbg() -> Command {
    let mut command = Command::new(testkit::simtdbg!());
    command.stdin(Stdio::null());
    command
}

/// The output of both streams, and the exit status.
fn outcome(command: &mut Command) -> (String, i32) {
    let output = command.output().unwrap();
    (
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into(),
        output.status.code().unwrap(),
    )
}

fn batch(program: &Path, commands: &[&str]) -> (String, i32) {
    let commands = commands.iter().flat_map(|command| ["-ex", command]);
    outcome(
        simtdbg()
            .args(["-nx", "-batch", "--backend", "emulator"])
            .args(commands)
            .arg(program),
    )
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

fn compile(compiler: &str, flags: &[&str], folder: &Path, name: &str, source: &str) -> PathBuf {
    std::fs::write(folder.join(name), source).unwrap();
    let status = Command::new(compiler)
        .args(flags)
        .args([name, "-o", "a program"])
        .current_dir(folder)
        .status()
        .unwrap();
    assert!(status.success());
    folder.join("a program")
}

#[test]
fn a_program_that_cannot_be_loaded_leaves_the_prompt_alive() {
    let folder = tempfile::tempdir().unwrap();
    let text = folder.path().join("text");
    std::fs::write(&text, "hello").unwrap();
    let ptx = folder.path().join("bad.ptx");
    std::fs::write(
        &ptx,
        ".version 8.0\n.target sm_75\n.address_size 64\n.entry k() {\n  mov.u32 %r9, 1;\n}\n",
    )
    .unwrap();
    for (program, cause) in [
        (Path::new("/no/such"), &["No such file or directory"][..]),
        (&text, &["not an ELF file"]),
        (folder.path(), &["is a folder"]),
        (&ptx, &["bad.ptx:5", "mov.u32 %r9, 1;"]),
    ] {
        let (output, status) = batch(program, &["run", "print 6 * 7"]);
        assert_has(&output, cause);
        assert_has(&output, &["No executable file specified", "$1 = 42"]);
        assert_eq!(status, 0);
    }
}

#[test]
fn exit_statuses_tell_whose_failure_it_is() {
    let status = |arguments: &[&str]| outcome(simtdbg().args(arguments)).1;
    assert_eq!(status(&["--no-such-flag"]), 2);
    assert_eq!(status(&["run", "--", "/no/such"]), 125);
    assert_eq!(status(&["run", "--", "sh", "-c", "exit 7"]), 7);
    assert_eq!(status(&["run", "--", "sh", "-c", "kill -SEGV $$"]), 139);
    assert_eq!(status(&["-nx", "-batch", "-ex", "frobnicate"]), 1);
    assert_eq!(status(&["-nx", "-batch", "-ex", "quit 9"]), 9);
    assert_eq!(
        status(&[
            "-nx",
            "-batch",
            "-return-child-result",
            "-ex",
            "run",
            "--args",
            "sh",
            "-c",
            "exit 5"
        ]),
        5
    );
}

#[test]
fn the_program_inherits_descriptors_and_ignored_signals() {
    let program = "sh -c 'kill -HUP $$; cat /dev/fd/7; ls /proc/$$/fd'";
    let script = format!("trap '' HUP; exec 7< <(echo inherited); \"$@\" {program}");
    let under = |tool: &[std::ffi::OsString]| {
        outcome(
            Command::new("bash")
                .args(["-c", &script, "bash"])
                .args(tool),
        )
    };
    let alone = under(&[]);
    assert!(alone.0.starts_with("inherited\n"), "{alone:?}");
    assert_eq!(
        under(&[testkit::simtdbg!(), "run".into(), "--".into()]),
        alone
    );
}

#[test]
fn a_truncated_fatbin_is_named_as_the_cause() {
    let mut bytes = std::fs::read(testkit::built("language").join("language")).unwrap();
    let magic = ptx::fatbin::CONTAINER_MAGIC.to_le_bytes();
    let is_container = |header: &[u8]| header.starts_with(&magic) && header[4..8] == [1, 0, 16, 0];
    let starts: Vec<_> = bytes
        .windows(8)
        .enumerate()
        .filter(|(_, header)| is_container(header))
        .map(|(at, _)| at)
        .collect();
    starts
        .iter()
        .for_each(|at| bytes[at + 8..at + 16].copy_from_slice(&200u64.to_le_bytes()));
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("damaged");
    std::fs::write(&program, bytes).unwrap();
    std::fs::set_permissions(
        &program,
        std::os::unix::fs::PermissionsExt::from_mode(0o755),
    )
    .unwrap();
    let (output, _) = batch(&program, &["break tour", "run"]);
    assert_has(
        &output,
        &["damaged fatbin", "was never resolved", "exited normally"],
    );
}

#[test]
fn paths_with_spaces_and_accents_work_and_moved_sources_are_found() {
    let folder = tempfile::Builder::new().prefix("é ö").tempdir().unwrap();
    let source = "#include <stdio.h>\nint main() {\n  int c = getchar();\n  putchar(c + 1);\n}\n";
    let program = compile("gcc", &["-g"], folder.path(), "ça va.c", source);
    let moved = folder.path().join("new place");
    std::fs::create_dir(&moved).unwrap();
    std::fs::rename(folder.path().join("ça va.c"), moved.join("ça va.c")).unwrap();
    std::fs::write(folder.path().join("in put"), "a").unwrap();
    let (cwd, directory) = (
        format!("set cwd {}", folder.path().display()),
        format!("directory {}", moved.display()),
    );
    let (output, _) = batch(
        &program,
        &[
            &cwd,
            "break 'ça va.c':4",
            "run < 'in put' > \"out put\"",
            &directory,
            "frame",
            "print/c c",
            "continue",
        ],
    );
    assert_has(
        &output,
        &[
            "ça va.c: No such file or directory",
            "4\t  putchar(c + 1);",
            "$1 = 97 'a'",
        ],
    );
    assert_eq!(std::fs::read(folder.path().join("out put")).unwrap(), b"b");
}

#[test]
fn scripts_are_told_of_each_prompt_and_of_the_exit() {
    let mut typed = tempfile::NamedTempFile::new().unwrap();
    typed.write_all(b"echo one\\n\nquit 3\n").unwrap();
    let listeners = [
        "python gdb.events.before_prompt.connect(lambda: print('before'))",
        "python gdb.events.gdb_exiting.connect(lambda event: print(event.exit_code))",
    ];
    let mut command = simtdbg();
    command.args(["-q", "-nx"]).stdin(typed.reopen().unwrap());
    command.args(listeners.iter().flat_map(|line| ["-ex", line]));
    let expected = "before\n(simtdbg) one\nbefore\n(simtdbg) 3\n";
    assert_eq!(outcome(&mut command), (expected.into(), 3));
}

#[test]
fn the_init_file_is_read_unless_nx_says_otherwise() {
    let home = tempfile::tempdir().unwrap();
    std::fs::write(home.path().join(".simtdbginit"), "set $greeting = 5\n").unwrap();
    let print = |flags: &[&str]| {
        outcome(simtdbg().env("HOME", home.path()).args(flags).args([
            "-batch",
            "-ex",
            "print $greeting",
        ]))
        .0
    };
    assert_eq!(
        (print(&[]), print(&["-nx"])),
        ("$1 = 5\n".into(), "$1 = void\n".into())
    );
}

#[test]
fn cuda_gdbs_init_file_is_the_fallback_and_goes_on_past_what_is_lacking() {
    let home = tempfile::tempdir().unwrap();
    let script = "set exec-wrapper env\nset cuda break_on_launch system\n\
                  guile\n(display 1)\nend\nfrobnicate\nset $greeting = 5\n";
    std::fs::write(home.path().join(".cuda-gdbinit"), script).unwrap();
    let print = || {
        let mut command = simtdbg();
        command.env("HOME", home.path());
        outcome(command.args(["-batch", "-ex", "print $greeting"])).0
    };
    assert_has(
        &print(),
        &[
            "warning: Skipped \"set exec-wrapper env\": simtdbg does not have",
            "warning: Skipped \"set cuda break_on_launch system\": Expected one of",
            "warning: Skipped \"guile\"",
            "warning: Skipped \"frobnicate\": Undefined command",
            "$1 = 5",
        ],
    );
    std::fs::write(home.path().join(".simtdbginit"), "set $greeting = 6\n").unwrap();
    assert_eq!(print(), "$1 = 6\n");
}

/// Answers each line of its input through `answer`.
fn start_echo(folder: &Path) -> (Child, impl FnMut() -> String + use<>) {
    let source = "#include <stdio.h>\n#include <sys/prctl.h>\nint count;\n\
                  void answer(void) { printf(\"%d\\n\", ++count); fflush(stdout); }\n\
                  int main() { prctl(PR_SET_PTRACER, -1); while (getchar() != EOF) answer(); }\n";
    let program = compile("gcc", &["-g"], folder, "echo.c", source);
    let mut child = Command::new(program)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut input, mut output) = (
        child.stdin.take().unwrap(),
        BufReader::new(child.stdout.take().unwrap()).lines(),
    );
    (child, move || {
        input
            .write_all(b"\n")
            .ok()
            .and_then(|()| output.next()?.ok())
            .unwrap_or_default()
    })
}

#[test]
fn a_process_goes_on_after_detach_and_after_sigterm() {
    let folder = tempfile::tempdir().unwrap();
    let (mut child, mut ask) = start_echo(folder.path());
    assert_eq!(ask(), "1");
    let attach = [
        "-nx",
        "-q",
        "-p",
        &child.id().to_string(),
        "-ex",
        "break answer",
    ]
    .map(String::from);

    let (output, _) = outcome(simtdbg().args(&attach).args([
        "-batch",
        "-ex",
        "print count += 10",
        "-ex",
        "backtrace",
        "-ex",
        "detach",
    ]));
    assert_has(
        &output,
        &["$1 = 11", " in main () at echo.c:5", "detached]"],
    );
    assert_eq!(ask(), "12");

    // Once while it waits at the prompt, and once while the program runs.
    for (last_command, answer) in [("echo", "13"), ("continue", "14")] {
        let commands = ["-ex", "echo ready\\n", "-ex", last_command];
        let mut debugger = simtdbg()
            .args(&attach)
            .args(commands)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (_input, mut lines) = (
            debugger.stdin.take(),
            BufReader::new(debugger.stdout.take().unwrap()).lines(),
        );
        assert!(lines.any(|line| line.unwrap() == "ready"));
        host::signals::send(debugger.id() as i32, libc::SIGTERM);
        assert_eq!(debugger.wait().unwrap().code(), Some(143));
        assert_eq!(ask(), answer);
    }
    drop(ask);
    assert!(child.wait().unwrap().success());
}

#[test]
fn no_wait_fails_after_a_detach_at_a_caught_system_call() {
    let source = "#include <pthread.h>\n#include <stdio.h>\n#include <sys/epoll.h>\n\
                  #include <sys/prctl.h>\n_Atomic int failures, is_over;\n\
                  void *wait(void *unused) { struct epoll_event event; int set = epoll_create1(0);\
                  while (!is_over) failures += epoll_wait(set, &event, 1, 1) < 0; return 0; }\n\
                  int main() { prctl(PR_SET_PTRACER, -1); pthread_t threads[16];\
                  for (int i = 0; i < 16; i++) pthread_create(threads + i, 0, wait, 0);\
                  puts(\"ready\"); fflush(stdout); getchar(); is_over = 1;\
                  for (int i = 0; i < 16; i++) pthread_join(threads[i], 0);\
                  return failures > 0; }\n";
    let folder = tempfile::tempdir().unwrap();
    let program = compile("gcc", &["-pthread"], folder.path(), "waits.c", source);
    let mut command = Command::new(program);
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap());
    output.read_line(&mut String::new()).unwrap();
    let commands = [
        "catch syscall epoll_wait epoll_pwait",
        "continue",
        "continue 50",
        "set scheduler-locking on",
        "continue 3",
        "detach",
    ];
    let mut debugger = simtdbg();
    debugger.args(["-nx", "-batch", "-p", &child.id().to_string()]);
    debugger.args(commands.iter().flat_map(|command| ["-ex", command]));
    assert_has(&outcome(&mut debugger).0, &["syscall epoll_", "detached]"]);
    drop(child.stdin.take());
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_sleep_outlasts_a_call_that_sleeps_too() {
    let folder = tempfile::tempdir().unwrap();
    let source = "#include <poll.h>\n#include <pthread.h>\n#include <stdio.h>\n\
                  #include <unistd.h>\nint ends[2];\n\
                  int nap(void) { return usleep(1); }\nvoid tick(void) {}\n\
                  void *wake(void *_) { for (int i = 0; i < 3; i++) usleep(100000), tick(); \
                  close(ends[1]); }\n\
                  int main() { pthread_t t; pipe(ends); pthread_create(&t, 0, wake, 0);\n\
                  printf(\"poll gave %d\\n\", poll(&(struct pollfd){ends[0]}, 1, 100000)); }\n";
    let program = compile(
        "gcc",
        &["-g", "-w", "-pthread"],
        folder.path(),
        "poll.c",
        source,
    );
    let (output, _) = batch(
        &program,
        &[
            "break tick",
            "run",
            "continue",
            "thread 1",
            "print nap()",
            "delete",
            "continue",
        ],
    );
    assert_has(&output, &["$1 = 0", "poll gave 1"]);
}

#[test]
fn the_command_reference_is_current() {
    let page = testkit::root().join("docs/commands.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&page, commands::reference()).unwrap();
    }
    assert!(
        std::fs::read_to_string(page).unwrap() == commands::reference(),
        "run the tests with UPDATE_DOCS=1"
    );
}
