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
    /// The library of a module, and the `CUkernel` of a `CUfunction`.
    parents: HashMap<u64, u64>,
    copied_size: usize,
}

/// A call that stores a handle at `output` if it succeeds.
pub struct PendingCode {
    output: u64,
    meaning: Meaning,
}

enum Meaning {
    Image(CodeImage),
    ChildOf(u64),
}

/// The images of one process, by their handles. Clones share them.
#[derive(Clone, Default)]
pub struct CodeImages(Arc<Mutex<Table>>);

impl CodeImages {
    /// The roles of the calls that [`Self::begin`] has to see.
    pub const ROLES: [Role; 4] = [
        Role::LoadModule,
        Role::UnloadModule,
        Role::GetModule,
        Role::GetKernelByHandle,
    ];

    pub fn begin(&self, context: &HookContext, call: HookedCall) -> Option<PendingCode> {
        let meaning = match call.role() {
            Role::LoadModule => Meaning::Image(self.image_of(context, call)?),
            Role::GetModule => Meaning::ChildOf(call.argument(Parameter::Module)?),
            Role::GetKernelByHandle => Meaning::ChildOf(call.argument(Parameter::Kernel)?),
            Role::UnloadModule => return self.forget(call.argument(Parameter::Module)?),
            _ => return None,
        };
        let output = call.argument(Parameter::HandleOut)?;
        Some(PendingCode { output, meaning })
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

    fn forget(&self, handle: u64) -> Option<PendingCode> {
        let mut table = self.0.lock();
        table.copied_size -= table.images.remove(&handle)?.copied().len();
        None
    }

    /// The call has succeeded.
    pub fn end(&self, context: &HookContext, pending: PendingCode) {
        let Some(handle) = context.read_word(pending.output) else {
            return;
        };
        // The driver uses the handles of what has gone again.
        self.forget(handle);
        let mut table = self.0.lock();
        table.parents.remove(&handle);
        match pending.meaning {
            Meaning::ChildOf(parent) => _ = table.parents.insert(handle, parent),
            Meaning::Image(image) => {
                table.copied_size += image.copied().len();
                table.images.insert(handle, image.into());
            }
        }
    }

    pub fn parent(&self, handle: u64) -> Option<u64> {
        self.0.lock().parents.get(&handle).copied()
    }

    /// That of a module or a library.
    pub fn get(&self, handle: u64) -> Option<Arc<CodeImage>> {
        let handle = self.parent(handle).unwrap_or(handle);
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
