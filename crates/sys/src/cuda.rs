//! NVIDIA's driver, or whatever library stands in its place.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use libloading::os::unix::{self, RTLD_LAZY, RTLD_LOCAL};

use crate::abi::{Driver, Status};
use crate::host::objects::{Object, address_of};
use crate::libraries::DRIVER;

/// The driver's library, loaded for good. Loading it does not initialize it.
pub struct Library {
    handle: std::mem::ManuallyDrop<unix::Library>,
    path: PathBuf,
}

/// Why there is no driver.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct LoadError(pub String);

impl Library {
    /// Loads the library at `path`, or else the system's.
    pub fn open(path: Option<&Path>) -> Result<Self, LoadError> {
        let name = path.map_or(OsStr::new(DRIVER.sonames[0]), Path::as_os_str);
        // SAFETY: it runs the initializers of the library that the program was going to load.
        let handle = unsafe { unix::Library::open(Some(name), RTLD_LAZY | RTLD_LOCAL) };
        let handle = handle.map_err(|error| {
            let cause = std::error::Error::source(&error).unwrap_or(&error);
            LoadError(cause.to_string())
        })?;
        let object = address_of(&handle, "cuInit").and_then(Object::holding);
        let not_a_driver = || LoadError(format!("{} has no function `cuInit`", name.display()));
        let found = object.ok_or_else(not_a_driver)?.path;
        Ok(Self {
            path: path.map_or_else(
                || std::path::absolute(&found).unwrap_or(found),
                Path::to_path_buf,
            ),
            handle: std::mem::ManuallyDrop::new(handle),
        })
    }

    /// Its file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether it has `symbol`, or needs a library that has.
    pub fn exports(&self, symbol: &str) -> bool {
        address_of(&self.handle, symbol).is_some()
    }

    /// Its functions.
    pub fn driver(&self) -> Driver {
        // SAFETY: a driver's symbols have the signatures in `cuda.h`, and it is never unloaded.
        unsafe { Driver::new(|function| address_of(&self.handle, function.symbol())) }
    }
}

/// Whether a driver has no device to offer. This initializes it. Any other trouble with it is for
/// the program to see.
pub fn lacks_devices(driver: &Driver) -> bool {
    matches!(
        driver.count_devices(),
        Ok(0) | Err(Status::NO_DEVICE | Status::STUB_LIBRARY)
    )
}

/// Whether the system shows signs of a usable GPU, as far as can be told without `cuInit`.
pub fn device_is_likely() -> bool {
    let hidden = std::env::var_os("CUDA_VISIBLE_DEVICES")
        .is_some_and(|list| list.is_empty() || list == "-1");
    // `nvidiactl` is there with no device too. The last three are those of WSL and of Jetson.
    let is_device = |name: &str| {
        let number = name.strip_prefix("nvidia");
        number.is_some_and(|it| it.parse::<u32>().is_ok())
            || ["dxg", "nvgpu", "nvhost-gpu"].contains(&name)
    };
    let mut nodes = std::fs::read_dir("/dev").into_iter().flatten().flatten();
    !hidden && nodes.any(|node| node.file_name().to_str().is_some_and(is_device))
}
