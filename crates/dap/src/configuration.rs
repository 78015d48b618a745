//! The keys of a launch or attach configuration, which are those of Nsight's "cuda-gdb" type.

use crate::remote::EditorFolders;
use crate::requests::read_arguments;
use engine::{ApiFailures, Arguments, Backend, Engine, Result, refusal, refuse};
use serde::Deserialize;
use serde_json::Value as Json;
use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

const MAX_ENVIRONMENT_FILE_SIZE: u64 = 16 << 20;

/// The manual's page on editors describes each key.
#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase", default)]
pub struct DebugConfiguration {
    program: Option<PathBuf>,
    /// A list of words, or a string for the shell.
    args: Json,
    cwd: Option<PathBuf>,
    environment: Vec<EnvironmentEntry>,
    env: BTreeMap<String, Option<String>>,
    env_file: Option<PathBuf>,
    pub stop_at_entry: Option<bool>,
    pub no_debug: bool,
    break_on_launch: bool,
    #[serde(rename = "onAPIError")]
    on_api_error: Option<String>,
    pub init_commands: Vec<String>,
    source_file_map: BTreeMap<PathBuf, PathBuf>,
    /// The command through which the editor has started us. Only its presence matters here.
    launcher: Vec<String>,
    backend: Option<String>,
    #[serde(deserialize_with = "one_or_many")]
    emulate: Vec<String>,
    process_id: Json,
    #[serde(alias = "coreDumpPath")]
    core_file: Option<PathBuf>,
    gpu_core_file: Option<PathBuf>,
}

#[derive(Deserialize)]
struct EnvironmentEntry {
    name: String,
    value: Option<String>,
}

/// Templates leave a path as "" to mean none.
fn given(path: &Option<PathBuf>) -> Option<&Path> {
    path.as_deref().filter(|path| !path.as_os_str().is_empty())
}

impl DebugConfiguration {
    /// Empty values count as left out. Lua has one empty table for lists and maps, so Neovim sends
    /// `env = {}` as a list.
    pub fn read(mut arguments: Json) -> Result<Self> {
        if let Some(keys) = arguments.as_object_mut() {
            keys.retain(|_, value| match value {
                Json::Array(items) => !items.is_empty(),
                Json::Object(fields) => !fields.is_empty(),
                value => !value.is_null(),
            });
        }
        read_arguments(arguments)
    }

    /// The program in `cwd` if it is there, and otherwise as it was given, to be found on `PATH`.
    pub fn program(&self) -> Result<PathBuf> {
        let Some(program) = given(&self.program) else {
            refuse!("Set \"program\" to the program to debug, or \"coreFile\" to a core file.");
        };
        let in_folder = Some(self.in_folder(program)).filter(|path| path.exists());
        Ok(in_folder.unwrap_or_else(|| program.into()))
    }

    /// `None` if the editor has the same files as we do.
    pub fn editor_folders(&self) -> Option<EditorFolders> {
        (!self.launcher.is_empty()).then(|| EditorFolders::new(&self.source_file_map))
    }

    pub fn core_files(&self) -> Vec<PathBuf> {
        let paths = [&self.core_file, &self.gpu_core_file]
            .into_iter()
            .filter_map(given);
        paths.map(|path| self.in_folder(path)).collect()
    }

    pub fn apply_to(&self, engine: &mut Engine) -> Result<()> {
        let settings = &mut engine.settings;
        settings.emulated_kernels.clone_from(&self.emulate);
        settings.backend = match self.backend.as_deref() {
            None | Some("auto") => Backend::Auto,
            Some("gpu") => Backend::Gpu,
            Some("emulator") => Backend::Emulator,
            Some(other) => refuse!("\"backend\" is auto, gpu or emulator, not \"{other}\"."),
        };
        settings.api_failures = match self.on_api_error.as_deref() {
            None | Some("ignore") => ApiFailures::Warn,
            Some("hide") => ApiFailures::Hide,
            Some("stop") => ApiFailures::Stop,
            Some(other) => refuse!("\"onAPIError\" is ignore, hide or stop, not \"{other}\"."),
        };
        settings.break_on_launch = self.break_on_launch;
        settings.arguments = self.arguments()?;
        settings.folder = given(&self.cwd).map(Into::into);
        if let Some(folder) = settings.folder.as_ref().filter(|folder| !folder.is_dir()) {
            refuse!("\"cwd\" is {}, which is not a folder.", folder.display());
        }
        for (name, value) in self.variables()? {
            settings.set_variable(&name, value.as_deref());
        }
        for (from, to) in self
            .source_file_map
            .iter()
            .filter(|_| self.launcher.is_empty())
        {
            engine.sources.substitute(from.clone(), Some(to.clone()));
        }
        Ok(())
    }

    fn in_folder(&self, path: &Path) -> PathBuf {
        given(&self.cwd).map_or_else(|| path.into(), |folder| folder.join(path))
    }

    fn arguments(&self) -> Result<Arguments> {
        let wrong = || refusal!("\"args\" is a list of strings, or one string for the shell.");
        Ok(match &self.args {
            Json::Null => Arguments::default(),
            Json::String(text) => Arguments::Shell(text.clone()),
            Json::Array(words) => {
                let words = words.iter().map(|word| word.as_str().map(Into::into));
                Arguments::Words(words.collect::<Option<_>>().ok_or_else(wrong)?)
            }
            _ => return Err(wrong()),
        })
    }

    pub fn pid(&self) -> Result<i32> {
        let text = self
            .process_id
            .as_str()
            .map_or_else(|| self.process_id.to_string(), String::from);
        let pid = text.trim().parse().ok().filter(|&pid| pid > 0);
        pid.ok_or_else(|| {
            refusal!(
                "To attach, set \"processId\" to the number of a process, not {}.",
                self.process_id
            )
        })
    }

    /// The changes to the environment in order, so that later ones win. `None` removes a variable.
    fn variables(&self) -> Result<Vec<(String, Option<String>)>> {
        let from_file =
            given(&self.env_file).map(|path| read_environment_file(&self.in_folder(path)));
        let mut variables = from_file.transpose()?.unwrap_or_default();
        variables.extend(
            self.environment
                .iter()
                .map(|EnvironmentEntry { name, value }| (name.clone(), value.clone())),
        );
        variables.extend(self.env.clone());
        Ok(variables)
    }
}

fn read_environment_file(path: &Path) -> Result<Vec<(String, Option<String>)>> {
    let mut text = String::new();
    let read = std::fs::File::open(path).and_then(|file| {
        file.take(MAX_ENVIRONMENT_FILE_SIZE + 1)
            .read_to_string(&mut text)
    });
    let size =
        read.map_err(|error| refusal!("Cannot read the envFile {}: {error}.", path.display()))?;
    if size as u64 > MAX_ENVIRONMENT_FILE_SIZE {
        refuse!(
            "{} is over the limit of {} MiB for an envFile.",
            path.display(),
            MAX_ENVIRONMENT_FILE_SIZE >> 20
        );
    }
    parse_environment(&text).map_err(|line| {
        refusal!(
            "{}:{line}: expected NAME=VALUE or unset NAME.",
            path.display()
        )
    })
}

/// Fails with the number of the first line that is not understood.
fn parse_environment(text: &str) -> Result<Vec<(String, Option<String>)>, usize> {
    let variable = |line: &str| {
        if let Some(name) = line.strip_prefix("unset ") {
            return Some((name.trim().into(), None));
        }
        let (name, value) = line
            .strip_prefix("export ")
            .unwrap_or(line)
            .split_once('=')?;
        let value = value.trim();
        let unquoted = ['"', '\'']
            .into_iter()
            .find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
        Some((name.trim().into(), Some(unquoted.unwrap_or(value).into())))
    };
    let lines = text
        .trim_start_matches('\u{feff}')
        .lines()
        .map(str::trim)
        .zip(1..);
    let lines = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
    lines
        .map(|(line, number)| variable(line).ok_or(number))
        .collect()
}

/// Takes a string for a list that has only that.
fn one_or_many<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    match Json::deserialize(from)? {
        Json::String(one) => Ok(vec![one]),
        many => Vec::deserialize(many).map_err(serde::de::Error::custom),
    }
}

#[cfg(test)]
mod tests {
    use super::parse_environment;

    #[test]
    fn an_environment_file_sets_and_unsets() {
        let parsed = parse_environment("# note\r\n\nA=1=2\nexport B = \"x y\"\nunset C\n").unwrap();
        let parsed: Vec<_> = parsed
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_deref()))
            .collect();
        assert_eq!(
            parsed,
            [("A", Some("1=2")), ("B", Some("x y")), ("C", None)]
        );
        assert_eq!(parse_environment("A=1\n\noops"), Err(3));
    }
}
