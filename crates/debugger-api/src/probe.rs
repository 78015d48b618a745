//! Whether a GPU can be debugged on this machine.

use crate::Visibility;
use crate::api::{DriverHandle, OLDEST_VERSION};
use std::path::Path;

/// The driver, as programs ask the loader for it.
pub const DRIVER: &str = "libcuda.so.1";

/// Why no GPU can be debugged. It displays as a clause; [`Unavailable::remedy`] is a sentence.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Unavailable {
    /// libcuda does not load, or is a stub for linking.
    #[error("no NVIDIA driver is installed")]
    NoDriver,
    /// The driver is there, but no GPU is.
    #[error("the NVIDIA driver finds no GPU")]
    NoDevice,
    /// The program's environment leaves it no GPU.
    #[error("CUDA_VISIBLE_DEVICES hides every GPU")]
    Hidden,
    /// Containers often lack this part of the driver.
    #[error("the driver's libcudadebugger.so.1 is missing")]
    NoDebuggerLibrary,
    /// The driver would end a kernel that stands at a breakpoint.
    #[error("a display's watchdog holds the GPU")]
    Watchdog,
    /// The driver is too old, or refuses the version that was agreed on.
    #[error("the driver's debugger API, version {major}.{minor}, is not supported")]
    UnsupportedVersion {
        /// 12 for the API of CUDA 12.1.
        major: u32,
        /// 1 for the API of CUDA 12.1.
        minor: u32,
    },
    /// The newest GPU's architecture, whose machine code `sass` cannot decode.
    #[error("its chip, sm_{0}, is older than Volta")]
    OldChip(u32),
}

impl Unavailable {
    /// What the user can do about it, as a sentence.
    pub fn remedy(&self) -> String {
        let remedy = match self {
            Self::NoDriver => {
                "Install the driver so that libcuda.so.1 loads; start a container with \
                 `--gpus all`."
            }
            Self::NoDevice => {
                "Check that `nvidia-smi` lists one; start a container with `--gpus all`."
            }
            Self::Hidden => "Unset it, or name a GPU in it.",
            Self::NoDebuggerLibrary => {
                "Install the driver's libcudadebugger package. For a container, update the \
                 NVIDIA Container Toolkit or mount the host's copy beside libcuda.so.1."
            }
            Self::Watchdog => {
                "Choose a GPU without a display in CUDA_VISIBLE_DEVICES, or stop the display \
                 server."
            }
            Self::UnsupportedVersion { .. } => return newer_driver(OLDEST_VERSION),
            Self::OldChip(_) => "Choose a GPU of sm_70 or later in CUDA_VISIBLE_DEVICES.",
        };
        remedy.into()
    }
}

fn newer_driver((major, minor): (u32, u32)) -> String {
    format!(
        "Install a driver for CUDA {major}.{minor} or later. With a data-centre GPU, it is enough \
         to put such a version of NVIDIA's cuda-compat package on LD_LIBRARY_PATH."
    )
}

impl From<Unavailable> for target::Error {
    fn from(cause: Unavailable) -> Self {
        crate::failed(format!("Cannot debug the GPU: {cause}. {}", cause.remedy()))
    }
}

/// Loads the driver without initialising it. A watchdog shows only later, as an error of
/// [`Gpu::start`](crate::Gpu::start).
pub fn probe(visibility: &Visibility) -> Result<(), Unavailable> {
    let library = DriverHandle::open(Path::new(DRIVER))?;
    let is_gpu = |name: &str| {
        name == "dxg"
            || name
                .strip_prefix("nvidia")
                .is_some_and(|rest| rest.parse::<u32>().is_ok())
    };
    let mut nodes = std::fs::read_dir("/dev").into_iter().flatten().flatten();
    if !nodes.any(|node| is_gpu(&node.file_name().to_string_lossy()))
        && !Path::new("/proc/driver/nvidia/gpus").exists()
    {
        return Err(Unavailable::NoDevice);
    }
    if visibility.hides_all() {
        return Err(Unavailable::Hidden);
    }
    // Without it the driver gives its version as 0, and complains on stderr.
    DriverHandle::open(Path::new("libcudadebugger.so.1"))
        .map_err(|_| Unavailable::NoDebuggerLibrary)?;
    library.negotiate().map(drop)
}
