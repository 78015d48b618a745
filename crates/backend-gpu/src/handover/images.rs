//! The code that a program has given the driver, kept until a kernel of it is to be emulated.

use crate::call::HookedCall;
use crate::joining;
use backend::HookContext;
use cuda_api::{Parameter, Role};
use emulator_runtime::{Texts, copy_image, ptx_in_bytes, ptx_in_memory};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use target::Memory;

/// Beyond so many bytes of copies, no more are made.
const MAX_COPIED: usize = 1 << 30;
const MAX_PATH_LENGTH: usize = 4096;

/// What one module or library was loaded from.
pub enum CodeImage {
    /// A fatbin at this address of a loaded object.
    Embedded(u64),
    /// The program may free its own bytes at once.
    Copied(Vec<u8>),
}

impl CodeImage {
    /// The error has whole sentences.
    pub fn texts(&self, program: &dyn Memory) -> Result<Texts, String> {
        let texts = match self {
            Self::Embedded(address) => ptx_in_memory(program, *address),
            Self::Copied(bytes) => ptx_in_bytes(bytes, None),
        };
        texts.map_err(|refusal| refusal.reason)
    }

    fn copied(&self) -> &[u8] {
        match self {
            Self::Embedded(_) => &[],
            Self::Copied(bytes) => bytes,
        }
    }
}

#[derive(Default)]
struct Table {
    images: HashMap<u64, Arc<CodeImage>>,
    /// The handles among them that are a `CUlibrary`, oldest first.
    libraries: Vec<u64>,
    copied_size: usize,
}

/// A call that loads an image, and stores its handle at `output` if it succeeds.
pub struct PendingCode {
    output: u64,
    image: CodeImage,
    is_library: bool,
}

/// The images of one process, by their handles. Clones share them.
#[derive(Clone, Default)]
pub struct CodeImages(Arc<Mutex<Table>>);

impl CodeImages {
    /// For a call that loads or unloads code.
    pub fn begin(&self, context: &HookContext, call: HookedCall) -> Option<PendingCode> {
        if call.role() == Role::UnloadModule {
            self.forget(call.argument(Parameter::Module)?);
        }
        Some(PendingCode {
            output: call
                .argument(Parameter::HandleOut)
                .filter(|_| call.role() == Role::LoadModule)?,
            image: self.image_of(context, call)?,
            is_library: call.entry_point?.function.name.starts_with("cuLibrary"),
        })
    }

    fn image_of(&self, context: &HookContext, call: HookedCall) -> Option<CodeImage> {
        if !joining::loads_unseen_code(context, call) {
            return call.argument(Parameter::Image).map(CodeImage::Embedded);
        }
        (self.0.lock().copied_size < MAX_COPIED).then_some(())?;
        let bytes = match call.argument(Parameter::Image) {
            Some(address) => copy_image(&*context.host.memory(context.pid).ok()?, address).ok(),
            None => {
                let name = context.read_text(call.argument(Parameter::Path)?, MAX_PATH_LENGTH)?;
                // The driver would find a pipe empty after us.
                let path = procfs::absolute(context.pid, name.as_ref());
                path.is_file().then(|| std::fs::read(path).ok())?
            }
        };
        bytes.map(CodeImage::Copied)
    }

    fn forget(&self, handle: u64) {
        let mut table = self.0.lock();
        table.libraries.retain(|&library| library != handle);
        table.copied_size -= table
            .images
            .remove(&handle)
            .map_or(0, |it| it.copied().len());
    }

    /// The call has succeeded.
    pub fn end(&self, context: &HookContext, pending: PendingCode) {
        let Some(handle) = context.read_word(pending.output) else {
            return;
        };
        // The driver uses the handles of what has gone with its context again.
        self.forget(handle);
        let mut table = self.0.lock();
        table.libraries.extend(pending.is_library.then_some(handle));
        table.copied_size += pending.image.copied().len();
        table.images.insert(handle, pending.image.into());
    }

    /// The latest first.
    pub fn libraries(&self) -> Vec<u64> {
        self.0.lock().libraries.iter().rev().copied().collect()
    }

    /// That of a module or a library.
    pub fn get(&self, handle: u64) -> Option<Arc<CodeImage>> {
        self.0.lock().images.get(&handle).cloned()
    }

    /// Whether a kernel may come from an image that the engine has not searched for breakpoints.
    pub fn may_be_unseen(&self, symbol: &str) -> bool {
        let is_packed =
            |bytes: &[u8]| bytes.starts_with(&ptx::fatbin::CONTAINER_MAGIC.to_le_bytes());
        let may_hold =
            |bytes| is_packed(bytes) || memchr::memmem::find(bytes, symbol.as_bytes()).is_some();
        let table = self.0.lock();
        table.copied_size >= MAX_COPIED || table.images.values().any(|it| may_hold(it.copied()))
    }
}
