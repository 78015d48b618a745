//! Saying, when the program ends, why a breakpoint never had anywhere to stop.

use super::{Breakpoint, Spec};
use crate::code::{function_names, lacks_device_lines, with_embedded};
use crate::inferior::is_system;
use debuginfo::Image;
use std::path::Path;
use target::FileAuthor;

const MAX_SUGGESTIONS: usize = 3;

pub fn likely_cause(breakpoint: &Breakpoint, images: &[Image]) -> String {
    if let Some(obstacle) = &breakpoint.obstacle {
        return obstacle.clone();
    }
    if let Some(site) = breakpoint.sites.first() {
        return match site.image.ptx() {
            Some(_) => "the program never loaded the device code that it is in.".into(),
            None => "the device code that it is in was never loaded, and has no PTX for the \
                     emulator. Build it with nvcc -arch=sm_90, which keeps the PTX."
                .into(),
        };
    }
    // Unpacking the device code of installed libraries for a hint would take minutes.
    let is_users = |it: &&Image| it.is_device() || FileAuthor::of(it.name()) == FileAuthor::User;
    let images = &Vec::from_iter(
        images
            .iter()
            .filter(is_users)
            .filter(|it| !is_system(it))
            .cloned(),
    );
    let own = || images.iter().flat_map(with_embedded);
    match &breakpoint.request.spec {
        Spec::Event(super::Trigger::Host(_)) => {
            "the program has no C++ runtime with symbols.".into()
        }
        Spec::Event(_) => "the program has no CUDA function whose name fits.".into(),
        Spec::Address { .. } => "no code was loaded at that address.".into(),
        Spec::Function { name, .. } => {
            let names = function_names(images);
            let bare_names = names
                .iter()
                .filter_map(|name| name.split('<').next()?.rsplit("::").next());
            let hint = match suggest(name.rsplit("::").next().unwrap_or(name), bare_names) {
                hint if hint.is_empty() && lacks_device_lines(images) => {
                    " A device function is inlined unless it is built with -G, and \
                     without -dopt=on."
                        .into()
                }
                hint => hint,
            };
            format!("no function has that name.{hint}")
        }
        Spec::Line { file, line } if own().any(|image| !image.files_named(file).is_empty()) => {
            let hint = if lacks_device_lines(images) {
                " Device code has no line information without nvcc -G or -lineinfo."
            } else {
                ""
            };
            format!("there is no code at line {line} or after it in its function.{hint}")
        }
        Spec::Line { file, .. } => {
            let files: Vec<_> = own().flat_map(|image| image.files_named("")).collect();
            let name = Path::new(file)
                .file_name()
                .and_then(|name| name.to_str())
                .unwrap_or(file);
            let hint = suggest(
                name,
                files
                    .iter()
                    .filter_map(|file| file.path.file_name()?.to_str()),
            );
            let need = match name.ends_with(".py") {
                true => {
                    "A breakpoint in Python needs a kernel that ran: Triton's, or Numba's with \
                     lineinfo=True or debug=True."
                }
                false => "It needs -g, and in device code -G or -lineinfo.",
            };
            format!("no code has line information for that file. {need}{hint}")
        }
    }
}

/// A sentence with the names that are nearest to `name`, if any is near.
fn suggest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> String {
    let limit = (name.len() / 3).max(1);
    let candidates =
        known.filter(|other| other.len().abs_diff(name.len()) <= limit && *other != name);
    let mut near: Vec<_> = candidates
        .map(|other| (strsim::osa_distance(name, other), other))
        .filter(|(distance, _)| *distance <= limit)
        .collect();
    near.sort_unstable();
    near.dedup();
    let names: Vec<_> = near
        .into_iter()
        .take(MAX_SUGGESTIONS)
        .map(|(_, name)| name)
        .collect();
    if names.is_empty() {
        String::new()
    } else {
        format!(" Did you mean {}?", names.join(" or "))
    }
}
