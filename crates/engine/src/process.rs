//! One debugged process: its host objects, its device and the device's modules.

use crate::{Engine, Result, refusal};
use debuginfo::Image;
use host::LoadedObject;
use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use target::{Device, ModuleId, Pid, Predicate, WarpId};

/// Stands for the process of a kernel that runs with no host program.
pub const NO_HOST: Pid = 0;

#[derive(Default)]
pub struct Process {
    pub is_attached: bool,
    /// A vfork child, whose code is still its parent's.
    pub shares_memory: bool,
    /// A Ctrl-C that has been reported is still on its way to this process.
    pub expects_interrupt: bool,
    pub objects: Vec<Object>,
    pub host_breakpoints: HashSet<u64>,
    pub cuda: Option<Cuda>,
    pub runtime: Option<runtime::Runtime>,
    pub kernel_run: Option<runtime::KernelRun>,
}

#[derive(Clone)]
pub struct Object {
    pub loaded: LoadedObject,
    pub image: Image,
    pub is_shim: bool,
    /// Its copy of the CUDA runtime, if it has one, jumps to the shim.
    pub is_interposed: bool,
}

pub struct Cuda {
    pub device: RefCell<Box<dyn Device>>,
    pub modules: Vec<(ModuleId, Image)>,
    pub is_suspended: bool,
    pub breaks_on_launch: bool,
    pub breakpoints: HashMap<u64, Option<Predicate>>,
    /// Where warps may still stand on a breakpoint that was removed during this suspension.
    pub removed_breakpoints: HashSet<u64>,
    /// The warps whose reason to stand at that pc has been dealt with during this suspension.
    pub handled: HashSet<(WarpId, u64)>,
}

impl Cuda {
    pub fn new(device: Box<dyn Device>) -> Self {
        Self {
            device: RefCell::new(device),
            modules: Vec::new(),
            is_suspended: false,
            breaks_on_launch: false,
            breakpoints: HashMap::new(),
            removed_breakpoints: HashSet::new(),
            handled: HashSet::new(),
        }
    }
}

impl Process {
    pub fn device_images(&self) -> impl Iterator<Item = &Image> {
        self.cuda.iter().flat_map(|cuda| &cuda.modules).map(|(_, image)| image)
    }

    /// Device images come first, since host objects hold shadows of their variables.
    pub fn images(&self) -> impl Iterator<Item = &Image> {
        self.device_images().chain(self.objects.iter().map(|object| &object.image))
    }

    pub fn object_at(&self, address: u64) -> Option<&Object> {
        self.objects.iter().find(|object| object.image.contains(address))
    }

    pub fn shim(&self) -> Option<&Object> {
        self.objects.iter().find(|object| object.is_shim)
    }
}

/// Whether a host image came with the system, rather than being the user's own.
pub fn is_system(image: &Image) -> bool {
    let name = image.name();
    !image.is_device()
        && (["/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/", "/bin/", "/usr/bin/"]
            .iter()
            .any(|root| name.starts_with(root))
            || name.starts_with("linux-vdso"))
}

/// Files stay mapped and indexed from one run and process to the next, until they change.
#[derive(Default)]
pub struct ImageCache(HashMap<std::path::PathBuf, (FileVersion, Image)>);

type FileVersion = (u64, u64, i64, i64, u64);

impl ImageCache {
    pub fn open(&mut self, path: &Path) -> Result<Image> {
        let Ok(file) = path.metadata() else { return Ok(Image::open(path)?) };
        let version = (file.dev(), file.ino(), file.mtime(), file.mtime_nsec(), file.size());
        if let Some((_, image)) = self.0.get(path).filter(|(known, _)| *known == version) {
            return Ok(image.clone());
        }
        let image = Image::open(path)?;
        self.0.insert(path.into(), (version, image.clone()));
        Ok(image)
    }
}

impl Engine {
    pub(crate) fn process(&self, pid: Pid) -> Result<&Process> {
        self.processes.get(&pid).ok_or_else(|| refusal!("The program is not being run."))
    }

    pub(crate) fn process_mut(&mut self, pid: Pid) -> Result<&mut Process> {
        self.processes.get_mut(&pid).ok_or_else(|| refusal!("The program is not being run."))
    }

    pub(crate) fn cuda(&self, pid: Pid) -> Result<&Cuda> {
        self.process(pid)?.cuda.as_ref().ok_or_else(|| refusal!("No CUDA devices."))
    }

    pub(crate) fn cuda_mut(&mut self, pid: Pid) -> Result<&mut Cuda> {
        self.process_mut(pid)?.cuda.as_mut().ok_or_else(|| refusal!("No CUDA devices."))
    }

    pub(crate) fn pids(&self) -> Vec<Pid> {
        self.processes.keys().copied().collect()
    }

    /// Catches up with the loader's list: new objects are interposed and get their breakpoints.
    pub(crate) fn update_objects(&mut self, pid: Pid) -> Result<()> {
        let loaded = self.tracer.get_mut().objects(pid).to_vec();
        let process = self.process_mut(pid)?;
        let (kept, gone): (Vec<_>, Vec<_>) =
            process.objects.drain(..).partition(|object| loaded.contains(&object.loaded));
        process.host_breakpoints.retain(|&address| !gone.iter().any(|object| object.image.contains(address)));
        let new: Vec<_> =
            loaded.into_iter().filter(|loaded| kept.iter().all(|object| object.loaded != *loaded)).collect();
        process.objects = kept;
        for object in gone {
            self.breakpoints.forget_image(pid, &object.image);
        }
        let new: Vec<_> = new.into_iter().filter_map(|loaded| self.open_object(pid, loaded)).collect();
        self.process_mut(pid)?.objects.extend(new.iter().cloned());
        self.connect_backend(pid)?;
        for object in new {
            self.resolve_breakpoints_in(pid, &object.image);
        }
        self.plant_breakpoints(pid)
    }

    fn open_object(&mut self, pid: Pid, loaded: LoadedObject) -> Option<Object> {
        let opened = match &loaded.path {
            Some(path) => self.images.open(path),
            None => Image::from_elf("linux-vdso.so.1", self.tracer.get_mut().vdso(pid)?.into()).map_err(Into::into),
        };
        let image = opened.inspect_err(|error| self.warn(format!("Cannot read symbols: {error}"))).ok()?;
        let is_shim = self.server.as_ref().is_some_and(|server| server.is_shim(&loaded.name));
        Some(Object { image: image.loaded_at(loaded.bias), loaded, is_shim, is_interposed: is_shim })
    }
}
