//! The executable and the libraries of a process.

use cuda_api::Api;
use debuginfo::{Image, Symbol};
use std::cell::OnceCell;
use std::rc::Rc;
use target::LoadedObject;

/// Functions outside CUDA's documented interface that a back end may need to hook.
const PRIVATE_FUNCTIONS: [&str; 2] = ["cudbgReportDriverApiError", "__cudaGetKernel"];

/// A loaded ELF object, with its symbols at their run-time addresses.
#[derive(Clone)]
pub struct Object {
    /// Its entry in the loader's list.
    pub loaded: LoadedObject,
    /// Its symbols and debug information.
    pub image: Image,
    /// Whether it is the program's or a back end's.
    pub role: ObjectRole,
    cuda_functions: OnceCell<Rc<[Symbol]>>,
}

/// Who has put an object into a process.
#[derive(Clone)]
pub enum ObjectRole {
    /// The program, or the system.
    Ordinary,
    /// A back end, to stand for the CUDA driver.
    Shim(Rc<dyn Shim>),
    /// A back end, only to take up a library's name. It is not shown.
    Placeholder,
}

/// How a back end's replacement for the driver is shown.
pub trait Shim {
    /// Its name in the list of libraries.
    fn title(&self) -> &str;

    /// The name of the one frame that stands for all its own, given the offset at which the program
    /// entered it.
    fn frame_name(&self, offset: u64) -> String;

    /// Whether it only stands between a function and its caller, so that stacks leave it out.
    fn is_transparent(&self) -> bool {
        false
    }
}

impl Object {
    /// `image` is relocated already.
    pub fn new(loaded: LoadedObject, image: Image, role: ObjectRole) -> Self {
        Self {
            loaded,
            image,
            role,
            cuda_functions: OnceCell::new(),
        }
    }

    /// Whether its role is [`ObjectRole::Shim`].
    pub fn is_shim(&self) -> bool {
        matches!(self.role, ObjectRole::Shim(_))
    }

    /// Whether it is a part of the CUDA driver, or stands for one.
    pub fn is_driver(&self) -> bool {
        self.is_shim() || cuda_api::is_driver_library(self.image.name().as_ref())
    }

    /// Whether it is glibc's dynamic loader.
    pub fn is_loader(&self) -> bool {
        self.image.symbol("_rtld_global").is_some()
    }

    /// The functions of CUDA's runtime or driver that it defines, by address. The first call reads
    /// all its symbols.
    pub fn cuda_functions(&self) -> &[Symbol] {
        self.cuda_functions.get_or_init(|| {
            let api = if self.is_driver() {
                Api::Driver
            } else {
                Api::Runtime
            };
            let symbols = api
                .prefixes()
                .iter()
                .flat_map(|prefix| self.image.symbols_with_prefix(prefix));
            let mut functions: Vec<_> = symbols.filter(|symbol| symbol.is_function).collect();
            functions.retain(|symbol| {
                cuda_api::is_public(&symbol.name) || PRIVATE_FUNCTIONS.contains(&&*symbol.name)
            });
            functions.sort_by_key(|symbol| symbol.address);
            functions.dedup_by_key(|symbol| symbol.address);
            functions.into()
        })
    }

    /// The one of [`Self::cuda_functions`] that starts at `address`.
    pub fn cuda_function_at(&self, address: u64) -> Option<&Symbol> {
        let functions = self.cuda_functions();
        functions.get(
            functions
                .binary_search_by_key(&address, |symbol| symbol.address)
                .ok()?,
        )
    }
}
