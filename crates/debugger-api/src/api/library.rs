//! Loading the driver, and agreeing with it on a version of the Debugger API.

use super::driver::{ApiFunction, FunctionPointer, FunctionTable};
use crate::Unavailable;
use serde::{Deserialize, Serialize};
use std::mem::ManuallyDrop;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// That of driver 535.
pub const OLDEST_VERSION: (u32, u32) = (12, 2);
/// The last function that we use of each version's table, newest first.
const TABLE_ENDS: [((u32, u32), ApiFunction); 5] = [
    ((13, 0), ApiFunction::GetExceptionString),
    (LAUNCH_STACK_VERSION, ApiFunction::ReadCpuCallStack),
    (CAPABILITIES_VERSION, ApiFunction::ReadSmException),
    ((12, 4), ApiFunction::SingleStepWarp),
    (OLDEST_VERSION, ApiFunction::WriteUniformPredicates),
];
/// The first that has [`ApiFunction::GetSupportedCapabilities`].
const CAPABILITIES_VERSION: (u32, u32) = (12, 5);
/// The first that has [`ApiFunction::ReadCpuCallStack`].
const LAUNCH_STACK_VERSION: (u32, u32) = (12, 9);
/// Names an older driver, as which the installed one is asked to behave.
const OLDER_DRIVER_VARIABLE: &str = "SIMTDBG_AS_DRIVER";
/// Newer drivers are asked to behave as this one, which is what the bindings were tested with.
const NEWEST_VERSION: ApiVersion = ApiVersion {
    major: 13,
    minor: 0,
    revision: 163,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ApiVersion {
    major: u32,
    minor: u32,
    pub revision: u32,
}

impl ApiVersion {
    pub fn has_launch_stacks(self) -> bool {
        (self.major, self.minor) >= LAUNCH_STACK_VERSION
    }

    pub fn has_capabilities(self) -> bool {
        (self.major, self.minor) >= CAPABILITIES_VERSION
    }

    /// The newest that is asked for.
    fn wanted() -> Self {
        let (minor, revision) = match std::env::var(OLDER_DRIVER_VARIABLE).as_deref() {
            Ok("535") => (2, 134),
            Ok("550") => (4, 142),
            _ => return NEWEST_VERSION,
        };
        Self {
            major: 12,
            minor,
            revision,
        }
    }
}

/// A library of the driver. It is never unloaded, since it starts threads.
pub struct DriverHandle(ManuallyDrop<libloading::Library>);

impl DriverHandle {
    pub fn open(path: &Path) -> Result<Self, Unavailable> {
        // SAFETY: the driver's constructors ask nothing of the process that loads it.
        let library =
            unsafe { libloading::Library::new(path) }.map_err(|_| Unavailable::NoDriver)?;
        Ok(Self(ManuallyDrop::new(library)))
    }

    /// # Safety
    /// `T` must be the symbol's type.
    pub unsafe fn symbol<T: Copy>(&self, name: &str) -> Result<T, Unavailable> {
        // SAFETY: up to the caller. A library without these symbols is a stub for linking.
        unsafe {
            self.0
                .get::<T>(name)
                .map(|symbol| *symbol)
                .map_err(|_| Unavailable::NoDriver)
        }
    }

    /// The file that the loader found, with its links resolved.
    pub fn file(&self) -> Option<PathBuf> {
        // SAFETY: the symbol is only used as an address. `dladdr` fills `info`, for which zero is
        // valid, and the name lives as long as the library.
        let name = unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            (libc::dladdr(self.symbol("cudbgGetAPI").ok()?, &mut info) != 0)
                .then(|| std::ffi::CStr::from_ptr(info.dli_fname))?
        };
        Path::new(std::ffi::OsStr::from_bytes(name.to_bytes()))
            .canonicalize()
            .ok()
    }

    /// The version that both sides speak.
    pub fn negotiate(&self) -> Result<ApiVersion, Unavailable> {
        let [mut major, mut minor, mut revision] = [0; 3];
        type GetVersion = extern "C" fn(&mut u32, &mut u32, &mut u32) -> u32;
        // SAFETY: that is its documented type.
        let get_version: GetVersion = unsafe { self.symbol("cudbgGetAPIVersion") }?;
        if get_version(&mut major, &mut minor, &mut revision) != 0
            || (major, minor) < OLDEST_VERSION
        {
            return Err(Unavailable::UnsupportedVersion { major, minor });
        }
        Ok(ApiVersion {
            major,
            minor,
            revision,
        }
        .min(ApiVersion::wanted()))
    }

    /// Makes this process the API's client.
    pub fn connect(&self) -> Result<FunctionTable, Unavailable> {
        let ApiVersion {
            major,
            minor,
            revision,
        } = self.negotiate()?;
        type GetApi = extern "C" fn(u32, u32, u32, &mut *const FunctionPointer) -> u32;
        let mut slots = std::ptr::null();
        // SAFETY: those are the documented types, and no thread of the driver runs yet.
        let get_api: GetApi = unsafe {
            self.symbol::<*mut u32>("cudbgApiClientPid")?
                .write(std::process::id());
            self.symbol::<*mut u32>("cudbgApiClientRevision")?
                .write(revision);
            self.symbol::<*mut u32>("cudbgSessionId")?.write(0);
            self.symbol("cudbgGetAPI")?
        };
        let unsupported = Unavailable::UnsupportedVersion { major, minor };
        if get_api(major, minor, revision, &mut slots) != 0 || slots.is_null() {
            return Err(unsupported);
        }
        let mut ends = TABLE_ENDS.into_iter();
        let (_, last) = ends
            .find(|&(first, _)| first <= (major, minor))
            .ok_or(unsupported)?;
        // SAFETY: the table of this version is at least that long, and lives as long as the
        // library.
        Ok(FunctionTable(unsafe {
            std::slice::from_raw_parts(slots, last as usize + 1)
        }))
    }
}
