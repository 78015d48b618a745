//! The variables of Python frames in every Python that is installed, live and in a core file.

use libtest_mimic::{Arguments, Trial};
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Duration;

/// Expressions in the frame of `instances`, and how their answers end.
const ANSWERS: &[(&str, &str)] = &[
    ("config.rate", "= 0.25"),
    ("config.layers[-1].depth * LIMIT", "= 48"),
    ("config.shared", "= 'of the class'"),
    ("config.computed", "without running the program's code."),
    ("config.absent", "stores no attribute \"absent\"."),
    ("exposed.rate + 1", "= 1.5"),
    ("point", "= Point((1, 2.5))"),
    ("point.y", "= 2.5"),
    ("level", "= Level(3)"),
    ("ordered", "OrderedDict({'b': 2, 'a': 1})"),
    ("ordered['a']", "= 1"),
    ("shifted[0]", "without running the program's code."),
    ("many", "198, 199, ...]"),
    ("many[len(many) - 2]", "= 998"),
    ("many[1000]", "the size is 1000."),
    ("later", "= <not yet assigned>"),
    ("collections", "= <module 'collections'>"),
    ("config.shared == 'of the class'", "= true"),
    ("'of the' != config.shared", "= true"),
    (
        "word == 'gr\u{f6}\u{df}e' && word != config.shared",
        "= true",
    ),
    ("word == None || word == 0 || many == None", "= false"),
    ("unset == None && unset is None && unset != ''", "= true"),
    ("many[0] == None", "= false"),
    ("config is not None", "= true"),
    ("lenient == 'other'", "without running the program's code."),
    ("lenient is None", "= false"),
    ("many[0] < None", "not a number or boolean."),
    ("1 < many[3] < 2", "= false"),
    ("5 > many[3] > 2", "= true"),
    ("3 == many[3] == 3", "= true"),
    ("2 < 1 < config.absent", "= false"),
    ("many[6] & 3 == 2", "= true"),
    ("1 | 2 ^ 7 & 12 << 0", "= 7"),
    ("-many[7] % 3", "= 2"),
    ("7 % -3", "= -2"),
    ("-7 // 2", "= -4"),
    ("7 / 2", "= 3.5"),
    ("1 / 0", "Division by zero"),
    ("1 << 40", "= 1099511627776"),
    ("1 << 63", "does not fit in 64 bits."),
    ("~0xffffffff", "= -4294967296"),
    ("+True", "= 1"),
    ("+None", "not a number or boolean."),
    ("True & True", "= true"),
    ("level + 1", "= 4"),
    ("unset or '' or config.rate", "= 0.25"),
    ("many and word and ordered and many[0]", "= 0"),
    ("not many[3] == 4", "= true"),
    ("not unset and not many", "= false"),
    ("not config", "without running the program's code."),
    ("many[1] is True", "= false"),
    ("(1 < 2) is not False", "= true"),
    ("config is config", "= true"),
    ("many[1] is 1", "Use == to compare their values."),
    ("(1, 2) == (3, 2)", "only be written as a subscript."),
    ("2 ** 3", "** is not supported."),
    ("float(1)", "float() is not supported."),
    ("1 + len(many) 2 / 'a'", "near `2 / 'a''."),
];

fn session(opening: &[&str], python: &Path, folder: &Path) -> String {
    let questions = Vec::from_iter(ANSWERS.iter().map(|(it, _)| format!("print {it}")));
    let mut commands = opening.to_vec();
    commands.extend(["frame function instances", "echo ====\\n"]);
    commands.extend(questions.iter().map(String::as_str));
    commands.extend([
        "echo ====\\n",
        "up",
        "info args",
        "info locals",
        "print table[3][1, 2]",
    ]);
    let mut command = Command::new(testkit::simtdbg!());
    command.args(["-nx", "-batch"]).current_dir(folder);
    command.args(commands.iter().flat_map(|command| ["-ex", command]));
    command.arg("--args").arg(python);
    command.arg(testkit::source("python_variables").join("objects.py"));
    testkit::capture(command, Duration::from_secs(120))
        .unwrap()
        .output
}

fn check(python: &Path) {
    let folder = tempfile::tempdir().unwrap();
    let live = session(&["run", "gcore core"], python, folder.path());
    let stored = session(&["core-file core"], python, folder.path());
    let reprs: Vec<_> = live
        .lines()
        .take_while(|line| !line.contains("SIGSEGV"))
        .filter(|line| line.contains(" = "))
        .collect();
    assert_eq!(reprs.len(), 14, "{live}");
    for output in [&live, &stored] {
        let [_, answers, variables] = output.split("====\n").collect::<Vec<_>>()[..] else {
            panic!("{python:?}: {output}");
        };
        assert_eq!(
            answers.lines().count(),
            ANSWERS.len(),
            "{python:?}: {answers}"
        );
        for (answer, (expression, end)) in answers.lines().zip(ANSWERS) {
            assert!(answer.ends_with(end), "{python:?}: {expression}: {answer}");
        }
        for repr in &reprs {
            let is_shown = variables.lines().any(|line| line == *repr);
            assert!(is_shown, "{python:?}: no {repr} in:\n{variables}");
        }
        assert!(variables.ends_with("= 'pair'\n"), "{python:?}: {variables}");
    }
}

fn main() -> ExitCode {
    let trials = testkit::PYTHON_VERSIONS.map(|version| {
        let python = testkit::pythons(version).pop_first();
        let is_missing = python.is_none();
        let test = move || {
            check(&python.ok_or("it is not installed")?);
            Ok(())
        };
        Trial::test(format!("are_what_repr_says::{version}"), test).with_ignored_flag(is_missing)
    });
    libtest_mimic::run(&Arguments::from_args(), trials.into()).exit_code()
}
