//! What the runtime does before most calls: it initializes the driver, and gives the thread a context.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Once};

use ocannl_debug_layer::driver::{self, behalf, entry};
use ocannl_debug_layer::failures;
use ocannl_debug_sys::abi::{CUcontext, CUdevice, DefaultStream, Driver, Function, Status};
use parking_lot::Mutex;

use super::Result;
use super::args::{ask, call};
use super::errors::Error;

static STARTED: Once = Once::new();
static IS_UNLOADING: AtomicBool = AtomicBool::new(false);
/// The primary contexts that we have retained.
static PRIMARIES: Mutex<BTreeMap<CUdevice, CUcontext>> = Mutex::new(BTreeMap::new());

thread_local! {
    /// The device of a thread that has no working context.
    static SELECTED: Cell<CUdevice> = const { Cell::new(0) };
}

/// Whether the process is exiting. As with NVIDIA's runtime, the destructors of objects that were made
/// before its first use come too late to call it.
pub fn is_unloading() -> bool {
    IS_UNLOADING.load(Ordering::Relaxed)
}

/// Makes driver calls that are logged under their own names, as they only prepare for the program's.
pub fn aside<T>(calls: impl FnOnce() -> T) -> T {
    behalf::of(None, calls)
}

/// Chooses the device that the thread starts on, if it has no context by then.
pub fn prefer(device: CUdevice) {
    SELECTED.set(device);
}

/// The device of a thread that has no context yet, or whose primary context has been reset.
fn device_to_start(backend: &Driver) -> Option<CUdevice> {
    let Some(current) = backend.current_context() else {
        return Some(SELECTED.get());
    };
    let primaries = PRIMARIES.lock();
    primaries.iter().find(|it| *it.1 == current).map(|it| *it.0)
}

/// Fails if the thread's context has a fault that the program has been told of. This waits for nothing.
fn check_context(backend: &Driver) -> Result {
    ask!(backend, |out: u32| cuCtxGetFlags(out)).map(drop)
}

/// Whether `error` is a fault that the thread's context still has.
pub fn still_has(error: Error) -> bool {
    Status(error.0).is_sticky()
        && driver::connected().is_some_and(|backend| check_context(backend) == Err(error))
}

/// One call of the runtime.
pub struct Runtime {
    pub name: &'static CStr,
    /// What a null stream means in it.
    pub stream: DefaultStream,
}

impl Runtime {
    /// The layer's entry points, in the variants for this call's default stream.
    pub fn layer(&self) -> Result<&'static Driver> {
        static LAYERS: LazyLock<[Driver; 2]> = LazyLock::new(|| {
            let twin = |plain: Function| {
                let symbols = ["_ptds", "_ptsz"].map(|end| format!("{}{end}", plain.symbol()));
                let found = symbols.iter().find_map(|it| Function::from_symbol(it));
                found.unwrap_or(plain)
            };
            // SAFETY: each entry point has the signature of its function, and so has that one's twin.
            unsafe {
                [
                    Driver::new(|function| Some(entry::address(function))),
                    Driver::new(|function| Some(entry::address(twin(function)))),
                ]
            }
        });
        Ok(&LAYERS[usize::from(self.stream == DefaultStream::PerThread)])
    }

    /// The same, once the driver is initialized.
    pub fn started(&self) -> Result<&'static Driver> {
        extern "C" fn unload() {
            IS_UNLOADING.store(true, Ordering::Relaxed);
        }
        let layer = self.layer()?;
        if !STARTED.is_completed() {
            aside(|| call!(layer, cuInit(0)))?;
            // SAFETY: the hook does not unwind.
            STARTED.call_once(|| _ = unsafe { libc::atexit(unload) });
        }
        Ok(layer)
    }

    /// The backend itself, for questions that nobody needs to see.
    pub fn backend(&self) -> Result<&'static Driver> {
        self.started()?;
        driver::connected().ok_or(Status::NOT_INITIALIZED.into())
    }

    /// The layer's entry points, once the thread has a context.
    pub fn in_context(&self) -> Result<&'static Driver> {
        let backend = self.backend()?;
        // Any other error is left for the call itself to return, where the layer sees it.
        if let Err(Error(code)) = ask!(backend, |out: CUdevice| cuCtxGetDevice(out))
            && [Status::INVALID_CONTEXT, Status::CONTEXT_IS_DESTROYED].contains(&Status(code))
            && let Some(device) = device_to_start(backend)
        {
            aside(|| self.select(device))?;
        }
        self.layer()
    }

    /// For a call that leaves the driver nothing to do. It still starts the device, and returns its fault.
    pub fn do_nothing(&self) -> Result {
        self.in_context()?;
        check_context(self.backend()?)
    }

    pub fn context(&self) -> Result<CUcontext> {
        self.in_context()?;
        ask!(self.backend()?, |out: CUcontext| cuCtxGetCurrent(out))
    }

    /// Whether the thread works in a context that is no primary one, which the program made with the driver.
    pub fn is_in_created_context(&self) -> Result<bool> {
        let backend = self.backend()?;
        let Some(device) = backend.current_device() else {
            return Ok(false);
        };
        Ok(!backend.primary_context_is_active(device)
            || backend.current_context() != Some(aside(|| self.primary(device))?))
    }

    /// The thread's device. This makes no context.
    pub fn device(&self) -> Result<CUdevice> {
        let backend = self.backend()?;
        let device = backend
            .current_device()
            .or_else(|| device_to_start(backend));
        Ok(device.unwrap_or(SELECTED.get()))
    }

    pub fn primary(&self, device: CUdevice) -> Result<CUcontext> {
        let known = PRIMARIES.lock().get(&device).copied();
        if let Some(context) = known
            && self.backend()?.primary_context_is_active(device)
        {
            return Ok(context);
        }
        let layer = self.started()?;
        let context = ask!(layer, |out: CUcontext| cuDevicePrimaryCtxRetain(
            out, device
        ))?;
        PRIMARIES.lock().insert(device, context);
        Ok(context)
    }

    pub fn select(&self, device: CUdevice) -> Result {
        call!(self.layer()?, cuCtxSetCurrent(self.primary(device)?))?;
        prefer(device);
        Ok(())
    }

    /// Explains an error that no driver call has led to, and so no log shows.
    pub fn refuse(&self, error: Error, why: impl Into<String>) -> Error {
        failures::explain_refusal(self.name, error.name().to_string_lossy(), why.into());
        error
    }

    pub fn unsupported(&self) -> Error {
        // This starts the log.
        _ = self.started();
        failures::explain_missing(self.name.to_string_lossy().into(), "cudaErrorNotSupported");
        Error::NOT_SUPPORTED
    }
}
