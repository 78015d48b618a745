//! Keeping each process's host objects equal to its loader's list.

use super::leak_checks;
use crate::backends::BackendLink;
use crate::event::Events;
use crate::inferior::{Inferior, Program};
use crate::settings::UserState;
use crate::stacks::find_interpreter;
use crate::{Breakpoints, Evaluator, Result};
use backend::{Object, ObjectRole};
use debuginfo::Image;
use std::path::PathBuf;
use target::{LoadedObject, Pid, ProcessId};

/// Opens new objects, shows them to the back end, and resolves breakpoints in them.
pub struct ObjectLoader<'a> {
    pub user: UserState<'a>,
    pub inferior: &'a mut Inferior,
    pub breakpoints: &'a mut Breakpoints,
    pub events: &'a mut Events,
}

impl ObjectLoader<'_> {
    /// Catches up with the loader's list. The new breakpoints are left to be planted.
    pub fn update(&mut self, pid: Pid) -> Result<()> {
        let mut listed = self.inferior.read_host().objects(pid).to_vec();
        let is_core = self.inferior.is_core();
        // A core file has given its own warnings of the objects that are lost.
        listed.retain(|loaded| !(is_core && loaded.is_lost));
        let is_main = self.inferior.is_main(pid) && !is_core;
        let objects = &mut self.inferior.process_mut(pid)?.code.objects;
        if is_main && objects.is_empty() {
            files::inputs::note_process(pid);
        }
        let removed: Vec<_> = objects
            .extract_if(.., |object| !listed.contains(&object.loaded))
            .collect();
        listed.retain(|loaded| objects.iter().all(|object| object.loaded != *loaded));
        removed
            .iter()
            .try_for_each(|object| self.forget(pid, &object.image))?;

        let added: Vec<_> = listed
            .into_iter()
            .filter_map(|loaded| self.open(pid, loaded))
            .collect();
        let process = self.inferior.process_mut(pid)?;
        process.code.objects.extend(added.iter().cloned());
        process.code.leak_checks.extend(
            added
                .iter()
                .flat_map(|object| leak_checks::find_in(&object.image)),
        );
        process.planted.is_stale = true;
        BackendLink {
            pid,
            settings: self.user.settings,
            breakpoints: self.breakpoints,
            inferior: self.inferior,
            events: self.events,
        }
        .call(|backend, context| backend.objects_changed(context, &added, &removed))?;
        let python = &mut self.inferior.process_mut(pid)?.code.python;
        if python.is_none() {
            *python = find_interpreter(&added, self.events);
        }
        for object in &added {
            self.breakpoints.resolve_in(
                pid.into(),
                &object.image,
                Evaluator::new(self.inferior, self.user),
                self.events,
            );
        }
        self.give_deferred_warnings();
        Ok(())
    }

    /// Drops all that refers to an object which has been unloaded, since another may take its
    /// addresses.
    fn forget(&mut self, pid: Pid, image: &Image) -> Result<()> {
        let process = self.inferior.process_mut(pid)?;
        process
            .planted
            .breakpoints
            .retain(|&address| !image.contains(address));
        process.signatures = Default::default();
        let code = &mut process.code;
        code.recordings = Default::default();
        code.leak_checks.retain(|&address| !image.contains(address));
        code.python.take_if(|python| python.is_in(image));
        self.breakpoints.forget_image(pid.into(), image);
        Ok(())
    }

    /// Warns of CUDA runtimes whose functions could not be found, once the back end or the user
    /// needs those functions.
    pub fn give_deferred_warnings(&mut self) {
        let Inferior {
            run,
            images,
            coverage,
            ..
        } = &mut *self.inferior;
        if run
            .backend
            .as_ref()
            .is_some_and(|backend| backend.needs_runtime_symbols())
            || self.user.settings.traced_calls.is_some()
            || self.breakpoints.has_any_on_cuda_function()
        {
            for warning in images.deferred_warnings.drain(..) {
                coverage.note_gap(warning, self.events);
            }
        }
    }

    fn open(&mut self, pid: Pid, loaded: LoadedObject) -> Option<Object> {
        if loaded.is_lost {
            if self.inferior.images.lost.insert(loaded.name.clone()) {
                self.events.warn(format!(
                    "{} has been replaced or deleted since the process loaded it, so it has no \
                     symbols and takes no breakpoints. Put the old file back, or attach as root \
                     to read the process's own copy.",
                    loaded.name.display()
                ));
            }
            return None;
        }
        let opened = match &loaded.path {
            Some(path) => self.inferior.images.open(path),
            None => Image::from_elf(
                "linux-vdso.so.1",
                self.inferior.read_host().vdso(pid)?.into(),
            )
            .map_err(Into::into),
        };
        let image = opened
            .inspect_err(|error| self.events.warn(format!("Cannot read symbols: {error}")))
            .ok()?;
        let image = image.loaded_at(loaded.bias);
        let role = self
            .inferior
            .run
            .backend
            .as_ref()
            .map_or(ObjectRole::Ordinary, |backend| backend.role_of(&loaded));
        Some(Object::new(loaded, image, role))
    }

    /// Reads every object's symbols again after files have been overwritten in place, since any
    /// image may have drawn on one of them for its debug information.
    pub fn reread(&mut self, overwritten: &[PathBuf]) -> Result<()> {
        for path in overwritten {
            self.events.warn(format!(
                "{} has been overwritten; re-reading symbols.",
                path.display()
            ));
        }
        self.inferior.images = Default::default();
        self.inferior.run.last_images.clear();
        if self.user.store.borrow_mut().keep_only_numbers() {
            self.events.warn(
                "Values in the history and in convenience variables are void now, except for \
                 numbers.",
            );
        }
        if let Some(Program::Executable {
            path,
            image: image @ Some(_),
        }) = &mut self.inferior.program
        {
            *image = self.inferior.images.open(path).ok();
        }
        for pid in self.inferior.ids().into_iter().filter_map(ProcessId::pid) {
            self.reread_objects(pid, overwritten)?;
        }
        self.breakpoints
            .resolve_anew(Evaluator::new(self.inferior, self.user));
        Ok(())
    }

    fn reread_objects(&mut self, pid: Pid, overwritten: &[PathBuf]) -> Result<()> {
        let mut objects = std::mem::take(&mut self.inferior.process_mut(pid)?.code.objects);
        for object in &mut objects {
            // The others keep their mappings, since a path may name a newer file than the one that
            // the process has.
            let is_overwritten = object
                .loaded
                .path
                .as_ref()
                .is_some_and(|path| overwritten.contains(path));
            let reopened = is_overwritten
                .then(|| self.open(pid, object.loaded.clone()))
                .flatten();
            object.image = reopened.map_or_else(
                || object.image.with_symbols(Vec::new()),
                |reopened| reopened.image,
            );
        }
        let process = self.inferior.process_mut(pid)?;
        process.code.objects = objects;
        process.signatures = Default::default();
        Ok(())
    }
}
