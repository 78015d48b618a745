//! The file that is debugged.

use super::ImageCache;
use crate::{Result, refusal, refuse};
use backend::StandaloneKernel;
use debuginfo::{CompiledSources, Image};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::rc::Rc;

pub enum Program {
    /// A script has no image.
    Executable { path: PathBuf, image: Option<Image> },
    Kernel {
        kernel: Rc<dyn StandaloneKernel>,
        image: Image,
    },
}

impl Program {
    pub fn executable(name: &Path, images: &mut ImageCache) -> Result<Self> {
        let path = find_executable(name)?;
        let image = if is_script(&path) {
            None
        } else {
            Some(images.open(&path)?)
        };
        Ok(Self::Executable { path, image })
    }

    pub fn kernel(kernel: Rc<dyn StandaloneKernel>) -> Result<Self> {
        let image = Image::from_ptx(kernel.load()?, 0, &[]);
        image.find_sources([CompiledSources::captured(&kernel.context().sources)].iter());
        Ok(Self::Kernel { image, kernel })
    }

    /// The same program as its file is now.
    pub fn reopened(&self, images: &mut ImageCache) -> Result<Self> {
        match self {
            Self::Executable { path, .. } => Self::executable(path, images),
            Self::Kernel { kernel, .. } => Self::kernel(kernel.clone()),
        }
    }

    pub fn path(&self) -> &Path {
        match self {
            Self::Executable { path, .. } => path,
            Self::Kernel { kernel, .. } => kernel.path(),
        }
    }

    pub fn image(&self) -> Option<&Image> {
        match self {
            Self::Executable { image, .. } => image.as_ref(),
            Self::Kernel { image, .. } => Some(image),
        }
    }

    /// The name of the kernel, if the program is one.
    pub fn kernel_name(&self) -> Option<String> {
        let Self::Kernel { kernel, image } = self else {
            return None;
        };
        let only_kernel = || {
            Some(
                image
                    .ptx()?
                    .functions
                    .iter()
                    .find(|function| function.is_entry)?
                    .name
                    .clone(),
            )
        };
        kernel.kernel().map(String::from).or_else(only_kernel)
    }
}

/// As GDB does, this tries the current folder and then `PATH`.
fn find_executable(name: &Path) -> Result<PathBuf> {
    let search = std::env::var_os("PATH")
        .filter(|_| name.components().count() == 1)
        .unwrap_or_default();
    let on_path = std::env::split_paths(&search).map(|folder| folder.join(name));
    match std::iter::once(name.to_path_buf())
        .chain(on_path)
        .find(|path| path.is_file())
    {
        Some(path) => {
            std::path::absolute(&path).map_err(|error| refusal!("{}: {error}.", path.display()))
        }
        None if name.is_dir() => refuse!("{} is a folder, not a program.", name.display()),
        None => refuse!("{}: No such file or directory.", name.display()),
    }
}

fn is_script(path: &Path) -> bool {
    let mut start = [0; 2];
    std::fs::File::open(path)
        .and_then(|mut file| file.read_exact(&mut start))
        .is_ok()
        && &start == b"#!"
}
