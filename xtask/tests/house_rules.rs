//! The house rules that a compiler cannot check.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

const MAX_COLUMNS: usize = 100;
const CRATE_TABLE_HEADER: &str = "| Crate | Its one job | Depends on | Must not know |";
/// The back ends and the host. The engine knows them only through traits.
const HIDDEN_FROM_ENGINE: [&str; 9] = [
    "backend-emulator",
    "backend-gpu",
    "capture",
    "coredump",
    "debugger-api",
    "emulator",
    "emulator-runtime",
    "host",
    "host-core",
];

/// Each crate of the workspace, with the crates of the workspace that it depends on.
type Dependencies = BTreeMap<String, BTreeSet<String>>;

/// The normal dependencies in the manifests, without those of tests and build scripts.
fn declared_dependencies() -> Dependencies {
    let output = Command::new(env!("CARGO"))
        .args(["metadata", "--no-deps", "--format-version=1"])
        .current_dir(testkit::root())
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let name = |item: &Value| item["name"].as_str().unwrap().to_owned();
    let packages = metadata["packages"].as_array().unwrap();
    let members: BTreeSet<_> = packages.iter().map(name).collect();
    packages
        .iter()
        .map(|package| {
            let dependencies = package["dependencies"].as_array().unwrap().iter();
            let normal = dependencies.filter(|it| it["kind"].is_null()).map(name);
            (
                name(package),
                normal.filter(|it| members.contains(it)).collect(),
            )
        })
        .collect()
}

/// The names in backquotes in a cell of a table.
fn quoted_names(cell: &str) -> BTreeSet<String> {
    cell.split('`')
        .skip(1)
        .step_by(2)
        .map(String::from)
        .collect()
}

/// The dependencies that the table of crates in `page` states.
fn documented_dependencies(page: &str) -> Dependencies {
    let (_, table) = page
        .split_once(&format!("{CRATE_TABLE_HEADER}\n"))
        .unwrap_or_else(|| panic!("ARCHITECTURE.md has no table headed {CRATE_TABLE_HEADER}"));
    let mut documented = Dependencies::new();
    for row in table.lines().skip(1).take_while(|row| row.starts_with('|')) {
        let cells: Vec<_> = row.split('|').collect();
        for name in quoted_names(cells[1]) {
            let earlier = documented.insert(name.clone(), quoted_names(cells[3]));
            assert!(earlier.is_none(), "`{name}` has two rows");
        }
    }
    documented
}

/// A sentence for each way in which the table differs from the manifests.
fn differences(documented: &Dependencies, declared: &Dependencies) -> Vec<String> {
    let mut found = Vec::new();
    for (name, dependencies) in declared {
        let Some(row) = documented.get(name) else {
            found.push(format!(
                "`{name}` has no row; it depends on {dependencies:?}"
            ));
            continue;
        };
        for missing in dependencies.difference(row) {
            found.push(format!("the row of `{name}` lacks `{missing}`"));
        }
        for extra in row.difference(dependencies) {
            found.push(format!("`{name}` does not depend on `{extra}`"));
        }
    }
    for name in documented.keys().filter(|it| !declared.contains_key(*it)) {
        found.push(format!("`{name}` has a row, but is not a crate"));
    }
    found
}

/// A chain of dependencies that leads from one crate to another, if there is one.
fn chain(graph: &Dependencies, from: &str, to: &str) -> Option<String> {
    if from == to {
        return Some(to.into());
    }
    let rest = graph[from].iter().find_map(|next| chain(graph, next, to))?;
    Some(format!("{from} -> {rest}"))
}

/// The files under `folder` with this extension, at any depth, but for hidden ones and the results
/// of builds. Links are not followed.
fn files_under(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let path = entry.path();
        let name = entry.file_name().to_string_lossy().into_owned();
        // `crates/target` is a crate, and any other `target` is cargo's.
        let is_built = name == "node_modules" || name == "target" && !folder.ends_with("crates");
        if name.starts_with('.') || is_built {
            continue;
        }
        if entry.file_type().unwrap().is_dir() {
            files.extend(files_under(&path, extension));
        } else if path.extension().is_some_and(|it| it == extension) {
            files.push(path);
        }
    }
    files
}

fn assert_none(problems: &[String]) {
    assert!(problems.is_empty(), "\n{}", problems.join("\n"));
}

#[test]
fn the_table_of_crates_agrees_with_the_manifests() {
    let page = fs::read_to_string(testkit::root().join("ARCHITECTURE.md")).unwrap();
    assert_none(&differences(
        &documented_dependencies(&page),
        &declared_dependencies(),
    ));
}

#[test]
fn each_difference_from_the_manifests_is_named() {
    let table = |rows| documented_dependencies(&format!("{CRATE_TABLE_HEADER}\n|---|\n{rows}"));
    let declared = table("| `a` | | `b` | |\n| `b` | | | |\n| `c` | | | |");
    let documented = table("| `a` | Uses `b` | `c` | `b` |\n| `b` | | | |\n| `d` | | | |");
    assert_eq!(
        differences(&documented, &declared),
        [
            "the row of `a` lacks `b`",
            "`a` does not depend on `c`",
            "`c` has no row; it depends on {}",
            "`d` has a row, but is not a crate",
        ]
    );
}

#[test]
fn the_engine_reaches_no_back_end_and_no_host() {
    let graph = declared_dependencies();
    let mut chains = Vec::new();
    for hidden in HIDDEN_FROM_ENGINE {
        assert!(
            chain(&graph, "simtdbg", hidden).is_some(),
            "`{hidden}` is not in use"
        );
        chains.extend(chain(&graph, "engine", hidden));
    }
    assert_none(&chains);
}

/// rustfmt leaves comments, strings and macros as they are, and silently skips a statement that it
/// cannot fit.
#[test]
fn no_line_of_rust_passes_100_columns() {
    let mut long_lines = Vec::new();
    for file in files_under(&testkit::root(), "rs") {
        for (number, line) in (1..).zip(fs::read_to_string(&file).unwrap().lines()) {
            if line.chars().count() > MAX_COLUMNS {
                long_lines.push(format!("{}:{number}", file.display()));
            }
        }
    }
    assert_none(&long_lines);
}

/// The fragment by which GitHub links to a heading.
fn anchor(heading: &str) -> String {
    let title = heading.trim_start_matches('#').trim().to_lowercase();
    let is_kept = |c: &char| c.is_alphanumeric() || matches!(c, '-' | '_');
    title.replace(' ', "-").chars().filter(is_kept).collect()
}

#[test]
fn every_link_between_pages_leads_somewhere() {
    let mut broken = Vec::new();
    for page in files_under(&testkit::root(), "md") {
        let text = fs::read_to_string(&page).unwrap();
        let prose: String = text.split('`').step_by(2).collect();
        let links = prose
            .split("](")
            .skip(1)
            .filter_map(|it| it.split_once(')'));
        for (link, _) in links.filter(|(link, _)| !link.contains("://")) {
            let (file, fragment) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            let has_heading = |text: String| {
                text.lines()
                    .any(|line| line.starts_with('#') && anchor(line) == fragment)
            };
            let is_found = match fragment {
                "" => target.exists(),
                _ => fs::read_to_string(&target).is_ok_and(has_heading),
            };
            if !is_found {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert_none(&broken);
}
