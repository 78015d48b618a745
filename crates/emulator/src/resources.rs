//! What all launches on a device share.

use crate::check::{BlockedProgram, FindingStore};
use crate::memory::{CODE, GlobalMemory};
use crate::program::Keep;
use crate::{KernelOutput, Limit, LinkError, StoreTypes, Texture};
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Instant;
use target::ModuleId;

const CODE_ALIGNMENT: u64 = 0x1000;

/// Says whether the program is blocked on its launches. Gives `None` while it may still do
/// something.
pub type ProgramProbe = Box<dyn Fn() -> Option<BlockedProgram> + Send + Sync>;

/// The state of a device apart from its scheduler: memory, textures, limits, output and findings.
pub struct Resources {
    pub memory: Arc<GlobalMemory>,
    pub output: Mutex<KernelOutput>,
    pub findings: Mutex<FindingStore>,
    /// For the livelock check. Without a probe, nothing but the launches is taken to change memory.
    pub program: OnceLock<ProgramProbe>,
    /// Which registers stay readable, in the modules that are loaded from now on.
    pub keep: Mutex<Keep>,
    /// Launches note their stores in it, once it is set.
    pub store_types: OnceLock<Mutex<StoreTypes>>,
    /// The CUDA ordinal by which the debugger knows the device.
    pub ordinal: u32,
    /// When `%clock` and `%globaltimer` read zero.
    pub epoch: Instant,
    textures: RwLock<FxHashMap<u64, Texture>>,
    textures_made: AtomicU64,
    texts_loaded: AtomicU64,
    code_size: AtomicU64,
    /// In bytes, in the order of [`Limit`].
    limits: [AtomicU64; 3],
}

impl Default for Resources {
    fn default() -> Self {
        Self {
            memory: Arc::default(),
            output: Mutex::default(),
            findings: Mutex::default(),
            program: OnceLock::new(),
            keep: Mutex::new(Keep::LongLived),
            store_types: OnceLock::new(),
            ordinal: 0,
            epoch: Instant::now(),
            textures: RwLock::default(),
            textures_made: 0.into(),
            texts_loaded: 0.into(),
            code_size: 0.into(),
            limits: [1 << 10, 8448 << 10, 8 << 20].map(AtomicU64::new),
        }
    }
}

impl Resources {
    pub fn with_ordinal(ordinal: u32) -> Self {
        Self {
            ordinal,
            ..Self::default()
        }
    }

    pub fn limit(&self, limit: Limit) -> u64 {
        self.limits[limit as usize].load(Relaxed)
    }

    pub fn set_limit(&self, limit: Limit, size: u64) {
        self.limits[limit as usize].store(size, Relaxed);
    }

    /// Gives a PTX text its id and the address of its code. Neither is ever used again.
    pub fn place_code(
        &self,
        text: Arc<ptx::Module>,
    ) -> Result<(ModuleId, u64, Arc<ptx::Module>), LinkError> {
        let size = (text.code_size + 1).next_multiple_of(CODE_ALIGNMENT);
        let base = CODE.start + self.code_size.fetch_add(size, Relaxed);
        if base + size > CODE.end {
            return Err(LinkError(
                "the device has no addresses left for code".into(),
            ));
        }
        Ok((self.texts_loaded.fetch_add(1, Relaxed) + 1, base, text))
    }

    /// Has the next text placed at `address`, if code can be there.
    pub fn skip_code_to(&self, address: u64) {
        if CODE.contains(&address) && address.is_multiple_of(CODE_ALIGNMENT) {
            self.code_size.fetch_max(address - CODE.start, Relaxed);
        }
    }

    /// Whether `address` is in a text that is loaded or once was.
    pub fn was_code(&self, address: u64) -> bool {
        address.wrapping_sub(CODE.start) < self.code_size.load(Relaxed)
    }

    pub fn create_texture(&self, texture: Texture) -> u64 {
        let handle = self.textures_made.fetch_add(1, Relaxed) + 1;
        self.textures.write().insert(handle, texture);
        handle
    }

    pub fn destroy_texture(&self, handle: u64) -> bool {
        self.textures.write().remove(&handle).is_some()
    }

    pub fn texture(&self, handle: u64) -> Option<Texture> {
        let own = self.textures.read().get(&handle).cloned();
        own.or_else(|| self.memory.lent_texture(handle))
    }
}
