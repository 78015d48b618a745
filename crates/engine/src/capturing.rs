//! What the engine adds to a saved launch: its sources, and the stack that made it.

use crate::inferior::Provenance;
use crate::{DeviceThread, FrameAuthor, Result, StackEntry, Stacks, Staleness};
use backend::{CapturedFrame, LaunchContext};
use debuginfo::{Image, SourceText};
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use target::{FileAuthor, ModuleCode, ProcessId};

impl Stacks<'_> {
    /// Saves the launch of a thread as it was when it began. Gives sentences about what the file
    /// lacks.
    pub fn capture(self, thread: DeviceThread, path: &Path) -> Result<Vec<String>> {
        let launch = thread.launch();
        let stack = self.launch_stack(thread.process, launch);
        let find = |texts: &[Arc<ptx::Module>]| self.launch_context(thread.process, texts, &stack);
        let process = self.inferior.process(thread.process)?;
        Ok(match (&process.provenance, &process.backend) {
            (Provenance::Standalone(run), _) => run.capture(launch.grid, &find, path),
            (_, Some(backend)) => backend.capture(launch, &find, path),
            _ => Err(backend::not_emulated()),
        }?)
    }

    pub(crate) fn launch_context(
        self,
        process: ProcessId,
        texts: &[Arc<ptx::Module>],
        stack: &[StackEntry],
    ) -> LaunchContext {
        let is_cudas = |it: &&StackEntry| it.author == FrameAuthor::Cuda;
        let stack = &stack[stack.iter().take_while(is_cudas).count()..];
        let images = texts.iter().map(|text| self.image_of(process, text));
        let of_stack = stack
            .iter()
            .filter_map(|it| Some(it.line.as_ref()?.file.clone()));
        let files = Vec::from_iter(images.flat_map(|it| it.files_named("")));
        let of_device = Vec::from_iter(files.iter().map(|it| it.path.clone()));
        let files = files.into_iter().chain(of_stack);
        let files = BTreeMap::from_iter(
            files
                .filter(|it| !it.is_ptx)
                .map(|it| (it.path.clone(), it)),
        );
        let mut context = LaunchContext {
            stack: stack.iter().map(captured).collect(),
            allocations: (self.inferior.process(process))
                .map_or(Vec::new(), |it| it.calls.allocations.whole.live_ranges()),
            ..LaunchContext::default()
        };
        for (path, file) in files {
            let staleness = Staleness::of_source(&file, self.sources, self.inferior);
            if FileAuthor::of(&path) == FileAuthor::User {
                context
                    .warnings
                    .extend(staleness.map(|it| it.describe(&file)));
            }
            let text = match (staleness, self.sources.lines(&file)) {
                // An empty text keeps any file of that name from being shown.
                (Some(Staleness::Certain), _) => "".into(),
                (_, Ok(lines)) => (lines.join("\n") + "\n").into(),
                (_, Err(_))
                    if file.path.is_absolute() && FileAuthor::of(&path) == FileAuthor::User =>
                {
                    let warning = format!("The source {} could not be read.", file.name);
                    // The stack has files of the system's too, which nobody misses.
                    context
                        .warnings
                        .extend(of_device.contains(&path).then_some(warning));
                    "".into()
                }
                (_, Err(_)) => continue,
            };
            let name = path.to_string_lossy().into();
            context.sources.push(SourceText { name, text });
        }
        context
    }

    /// A GPU runs a cubin, so no device need have loaded the text itself.
    fn image_of(self, process: ProcessId, text: &Arc<ptx::Module>) -> Image {
        let entries = &self.inferior.devices(process).entries;
        let is_text = |code: &ModuleCode| match code {
            ModuleCode::Ptx { module, .. } => Arc::ptr_eq(module, text),
            ModuleCode::Cubin(_) => false,
        };
        let mut loaded = entries.iter().flat_map(|it| &it.modules);
        if let Some((_, image)) = loaded.find(|(it, _)| is_text(&it.code)) {
            return image.clone();
        }
        let image = Image::from_ptx(text.clone(), 0, &[]);
        if let Ok(process) = self.inferior.process(process) {
            image.find_sources(process.compilations.iter());
        }
        image
    }
}

fn captured(entry: &StackEntry) -> CapturedFrame {
    CapturedFrame {
        function: entry.function.clone(),
        line: entry.line.clone(),
        library: entry.library.clone(),
        is_python: entry.is_python,
        author: match entry.author {
            FrameAuthor::User => FileAuthor::User,
            FrameAuthor::Cuda => FileAuthor::Cuda,
            FrameAuthor::Installed | FrameAuthor::Compiler => FileAuthor::Installed,
        },
    }
}
