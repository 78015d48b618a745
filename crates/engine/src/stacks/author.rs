//! Whose code a frame is. Every front end and report goes by this one classification.

use super::Frame;
use super::frame::is_compiler_helper;
use crate::code::is_api_name;
use target::FileAuthor;

/// Functions with these prefixes are made by nvcc or GCC, although their lines are the user's.
const GENERATED_PREFIXES: [&str; 6] = [
    "__cuda",
    "__device_stub",
    "__nv",
    "__static_init",
    "__sti__",
    "__wrapper__",
];

/// Who wrote the code of a frame.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum FrameAuthor {
    /// None of the others. A report leads with such a frame.
    User,
    /// CUDA's libraries and headers, and the host stubs of kernels. The nearest frame that is not
    /// CUDA's is the caller of a CUDA function.
    Cuda,
    /// The system, the C++ library, and Python with its installed packages and the code that they
    /// generate.
    Installed,
    /// Glue that a compiler has added to the user's code, known by its reserved name.
    Compiler,
}

/// Whether Python code was compiled from a string, as torch.fx and Triton do with theirs, or lies
/// in Inductor's cache. What the user types into an interpreter has other names.
fn is_generated_python(file: &std::path::Path) -> bool {
    /// Inductor names a file `c` and a hash, and its folder after the start of the hash.
    const HASH_LENGTH: usize = 51;
    let name = file.file_stem().unwrap_or_default().to_string_lossy();
    let hash = name
        .strip_prefix('c')
        .filter(|hash| hash.len() == HASH_LENGTH);
    let folder = hash.and_then(|hash| hash.get(..2)).zip(file.parent());
    matches!(&*name, "<string>" | "<eval_with_key>")
        || folder.is_some_and(|(start, folder)| folder.ends_with(start))
}

impl Frame {
    /// Who wrote its code, judged by its function's name, its source file and its library.
    pub fn author(&self) -> FrameAuthor {
        if let super::State::Captured(frame) = &self.activation.state {
            return match frame.author {
                FileAuthor::User => FrameAuthor::User,
                FileAuthor::Cuda => FrameAuthor::Cuda,
                FileAuthor::CppLibrary | FileAuthor::Installed => FrameAuthor::Installed,
            };
        }
        let file = self.line.as_ref().map(|it| FileAuthor::of(&it.file.path));
        let is_native = !self.is_python();
        if is_native && (file == Some(FileAuthor::Cuda) || self.is_cudas_function()) {
            return FrameAuthor::Cuda;
        }
        let library = self.library.as_ref().map(FileAuthor::of);
        if file
            .into_iter()
            .chain(library)
            .any(|it| it != FileAuthor::User)
            || !is_native
                && self
                    .line
                    .as_ref()
                    .is_some_and(|it| is_generated_python(&it.file.path))
        {
            FrameAuthor::Installed
        } else if is_native && self.has_compilers_name() {
            FrameAuthor::Compiler
        } else {
            FrameAuthor::User
        }
    }

    /// Whether its [`author`](Self::author) is the user.
    pub fn is_users(&self) -> bool {
        self.author() == FrameAuthor::User
    }

    fn is_cudas_function(&self) -> bool {
        let name = self.name().unwrap_or_default();
        let is_shim = self.activation.label.is_some();
        let is_host_stub = self.function.as_ref().is_some_and(|it| it.is_host_stub);
        // The name of a template instance starts with its return type.
        let is_api = self.line.is_none() && is_api_name(name.rsplit(' ').next().unwrap_or(name));
        let is_static_runtime = cuda_api::is_runtime_internal(name);
        let is_in_library = self.library.as_ref().is_some_and(|library| {
            cuda_api::is_driver_library(library.as_ref())
                || cuda_api::is_runtime_library(library.as_ref())
        });
        let is_helper = Option::zip(self.activation.image.as_ref(), self.line.as_ref())
            .is_some_and(|(image, line)| is_compiler_helper(image, line, self.view));
        is_shim || is_host_stub || is_api || is_static_runtime || is_in_library || is_helper
    }

    /// Names that start with `__` are reserved, but users write them too. One is theirs if its
    /// source file is on this machine and its prefix is not a compiler's.
    fn has_compilers_name(&self) -> bool {
        let Some(name) = self.name().filter(|name| name.starts_with("__")) else {
            return false;
        };
        let file = self.line.as_ref().map(|line| &line.file);
        GENERATED_PREFIXES.iter().any(|it| name.starts_with(it))
            || !file
                .is_some_and(|file| !file.is_ptx && (file.text.is_some() || file.path.is_file()))
    }
}
