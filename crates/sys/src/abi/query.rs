//! Safe questions to a driver. None of them disturbs a stream capture.

use std::ffi::CStr;

use super::types::*;
use super::{Driver, Status};

/// The `CUdevice_attribute`s that we ask for.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug)]
pub enum DeviceAttribute {
    MaxThreadsPerBlock = 1,
    MaxBlockX = 2,
    MaxBlockY = 3,
    MaxBlockZ = 4,
    MaxGridX = 5,
    MaxGridY = 6,
    MaxGridZ = 7,
    Multiprocessors = 16,
    CapabilityMajor = 75,
    CapabilityMinor = 76,
    PageableMemoryAccess = 88,
    MaxSharedOptIn = 97,
}

/// The `CUfunction_attribute`s that we ask for.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug)]
pub enum KernelAttribute {
    MaxThreadsPerBlock = 0,
    StaticShared = 1,
    Registers = 4,
    PtxTarget = 5,
    MaxDynamicShared = 8,
}

/// What a launch takes for its kernel.
#[derive(Clone, Copy, Debug)]
pub enum KernelHandle {
    /// The driver checks one of these as the launch itself does.
    Function(CUfunction),
    /// The driver follows one of these unchecked, so it must be known to be alive.
    OfLibrary(CUkernel),
}

impl KernelHandle {
    /// The handle itself.
    pub fn address(self) -> usize {
        let (Self::Function(CUfunction(address)) | Self::OfLibrary(CUkernel(address))) = self;
        address
    }
}

/// Calls a function that answers through the pointer where `_` stands.
macro_rules! ask {
    ($driver:ident.$function:ident($($before:ident,)* _ $(, $after:expr)*)) => {{
        let mut answer = Default::default();
        // SAFETY: the one pointer is to a live value of the right type, and the driver checks
        // the handles.
        let status = unsafe { $driver.$function($($before,)* &mut answer $(, $after)*) };
        status.result().map(|()| answer)
    }};
}

impl Driver {
    /// Initializes the driver, and counts its devices.
    pub fn count_devices(&self) -> Result<i32, Status> {
        // SAFETY: it takes no pointer.
        unsafe { self.cuInit(0) }.result()?;
        self.devices()
    }

    /// Counts the devices of a driver that is initialized.
    pub fn devices(&self) -> Result<i32, Status> {
        ask!(self.cuDeviceGetCount(_))
    }

    /// The CUDA version that the driver supports, as `1000 * major + 10 * minor`.
    pub fn version(&self) -> Result<i32, Status> {
        ask!(self.cuDriverGetVersion(_))
    }

    /// The calling thread's context.
    pub fn current_context(&self) -> Option<CUcontext> {
        ask!(self.cuCtxGetCurrent(_))
            .ok()
            .filter(|context: &CUcontext| context.0 != 0)
    }

    /// The device of the calling thread's context.
    pub fn current_device(&self) -> Option<CUdevice> {
        ask!(self.cuCtxGetDevice(_)).ok()
    }

    /// The context that work on `stream` runs in.
    pub fn stream_context(&self, stream: CUstream) -> Option<CUcontext> {
        ask!(self.cuStreamGetCtx(stream, _)).ok()
    }

    /// Runs `work` with `context` as this thread's.
    pub fn in_context<T>(&self, context: CUcontext, work: impl FnOnce() -> T) -> T {
        // SAFETY: the driver checks the handle.
        let push = || unsafe { self.cuCtxPushCurrent_v2(context) }.is_success();
        let is_pushed = self.current_context() != Some(context) && push();
        let result = work();
        if is_pushed {
            let _: Result<CUcontext, _> = ask!(self.cuCtxPopCurrent_v2(_));
        }
        result
    }

    /// Whether anyone still holds the primary context of `device`.
    pub fn primary_context_is_active(&self, device: CUdevice) -> bool {
        let flags = &mut 0;
        ask!(self.cuDevicePrimaryCtxGetState(device, flags, _)).is_ok_and(|active: i32| active != 0)
    }

    /// A number that describes a device.
    pub fn device_attribute(&self, device: CUdevice, which: DeviceAttribute) -> Option<u32> {
        let value: i32 = ask!(self.cuDeviceGetAttribute(_, which as u32, device)).ok()?;
        value.try_into().ok()
    }

    /// A device's compute capability as one number: 86 for 8.6.
    pub fn capability(&self, device: CUdevice) -> Option<u32> {
        let major = self.device_attribute(device, DeviceAttribute::CapabilityMajor)?;
        Some(10 * major + self.device_attribute(device, DeviceAttribute::CapabilityMinor)?)
    }

    /// A device's name, compute capability and memory, as far as the driver tells them.
    pub fn describe_device(&self, device: CUdevice) -> String {
        let mut name = [0u8; 256];
        // SAFETY: the buffer is longer than we say, so it stays NUL-terminated.
        unsafe { self.cuDeviceGetName(name.as_mut_ptr().cast(), 255, device) };
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default();
        let mut text = name.to_string_lossy().into_owned();
        if let Some(capability) = self.capability(device) {
            text += &format!(", sm_{capability}");
        }
        if let Ok::<usize, _>(bytes) = ask!(self.cuDeviceTotalMem_v2(_, device)) {
            text += &format!(", {}", ocannl_debug_core::size::Size(bytes as u64));
        }
        text
    }

    /// The free and the total bytes of the current device.
    pub fn memory(&self) -> Option<(u64, u64)> {
        let mut total = 0;
        let free: usize = ask!(self.cuMemGetInfo_v2(_, &mut total)).ok()?;
        Some((free as u64, total as u64))
    }

    /// The start and the size of the allocation that holds `address`.
    pub fn allocation(&self, address: CUdeviceptr) -> Option<(CUdeviceptr, u64)> {
        let mut size = 0;
        let start = ask!(self.cuMemGetAddressRange_v2(_, &mut size, address)).ok()?;
        Some((start, size as u64))
    }

    /// A number that describes a kernel.
    pub fn kernel_attribute(&self, kernel: KernelHandle, which: KernelAttribute) -> Option<u32> {
        let value: Result<i32, _> = match kernel {
            KernelHandle::Function(it) => ask!(self.cuFuncGetAttribute(_, which as u32, it)),
            KernelHandle::OfLibrary(it) => {
                let device = self.current_device().unwrap_or(0);
                ask!(self.cuKernelGetAttribute(_, which as u32, it, device))
            }
        };
        value.ok()?.try_into().ok()
    }

    /// A kernel's function; for a library's kernel, that in the calling thread's context.
    fn function_of(&self, kernel: KernelHandle) -> Option<CUfunction> {
        match kernel {
            KernelHandle::Function(function) => Some(function),
            KernelHandle::OfLibrary(it) => ask!(self.cuKernelGetFunction(_, it)).ok(),
        }
    }

    /// The module of that function.
    pub fn kernel_module(&self, kernel: KernelHandle) -> Option<CUmodule> {
        let function = self.function_of(kernel)?;
        ask!(self.cuFuncGetModule(_, function)).ok()
    }

    /// How many kernels a module has.
    pub fn functions_in(&self, module: CUmodule) -> Option<u32> {
        ask!(self.cuModuleGetFunctionCount(_, module)).ok()
    }

    /// How many a library has.
    pub fn kernels_in(&self, library: CUlibrary) -> Option<u32> {
        ask!(self.cuLibraryGetKernelCount(_, library)).ok()
    }

    /// The address and the size of a module's variable.
    pub fn variable(&self, module: CUmodule, name: &CStr) -> Option<(CUdeviceptr, u64)> {
        let mut size = 0;
        let start = ask!(self.cuModuleGetGlobal_v2(_, &mut size, module, name.as_ptr())).ok()?;
        Some((start, size as u64))
    }

    /// A kernel's symbol. Drivers before CUDA 12.3 do not tell.
    pub fn kernel_symbol(&self, kernel: KernelHandle) -> Option<String> {
        let name: *const c_char = match kernel {
            KernelHandle::Function(it) => ask!(self.cuFuncGetName(_, it)),
            KernelHandle::OfLibrary(it) => ask!(self.cuKernelGetName(_, it)),
        }
        .ok()?;
        (!name.is_null()).then(|| {
            // SAFETY: the driver gave a NUL-terminated string, which lives as long as the kernel.
            unsafe { CStr::from_ptr(name) }
                .to_string_lossy()
                .into_owned()
        })
    }

    /// The offset and size of each of a kernel's parameters. Drivers before CUDA 12.4 do not tell.
    pub fn kernel_parameters(&self, kernel: KernelHandle) -> Option<Vec<(usize, usize)>> {
        let mut parameters = Vec::new();
        // Only the newest drivers have a count. An index past the end is an invalid value.
        while parameters.len() <= MAX_PARAMETER_BYTES {
            let (index, mut size) = (parameters.len(), 0);
            let offset = match kernel {
                KernelHandle::Function(it) => {
                    ask!(self.cuFuncGetParamInfo(it, index, _, &mut size))
                }
                KernelHandle::OfLibrary(it) => {
                    ask!(self.cuKernelGetParamInfo(it, index, _, &mut size))
                }
            };
            match offset {
                Ok(offset) => parameters.push((offset, size)),
                Err(status) => return (status == Status::INVALID_VALUE).then_some(parameters),
            }
        }
        None
    }

    /// How many blocks of a kernel one multiprocessor holds at a time.
    pub fn resident_blocks(&self, kernel: KernelHandle, threads: u32, shared: u32) -> Option<u32> {
        let kernel = self.function_of(kernel)?;
        let blocks: i32 = ask!(self.cuOccupancyMaxActiveBlocksPerMultiprocessor(
            _,
            kernel,
            threads as i32,
            shared as usize
        ))
        .ok()?;
        blocks.try_into().ok()
    }

    /// Whether work put on `stream` now would run, rather than go into a graph.
    pub fn runs_work(&self, stream: CUstream) -> bool {
        ask!(self.cuStreamIsCapturing(stream, _)) == Ok(0)
    }

    /// What the driver's compiler has to say about `ptx`.
    pub fn compiler_log(&self, ptx: &str) -> String {
        const ERROR_LOG_BUFFER: u32 = 5;
        const ERROR_LOG_BUFFER_SIZE: u32 = 6;
        let (text, mut log) = (format!("{ptx}\0"), vec![0u8; 16 << 10]);
        let mut options = [ERROR_LOG_BUFFER, ERROR_LOG_BUFFER_SIZE];
        let mut values = [log.as_mut_ptr().cast(), (log.len() - 1) as *mut c_void];
        let mut module = CUmodule(0);
        // SAFETY: the text is NUL-terminated, and the two options describe `log`.
        unsafe {
            let (options, values) = (options.as_mut_ptr(), values.as_mut_ptr());
            if self
                .cuModuleLoadDataEx(&mut module, text.as_ptr().cast(), 2, options, values)
                .is_success()
            {
                self.cuModuleUnload(module);
            }
        }
        CStr::from_bytes_until_nul(&log)
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    }

    /// Whether a stream that is not being captured has finished its work.
    pub fn is_idle(&self, stream: CUstream) -> bool {
        // SAFETY: the driver checks the handle.
        self.beside_captures(|| unsafe { self.cuStreamQuery(stream) }) == Status::SUCCESS
    }

    /// Waits for a stream that is not being captured. This alone among these functions blocks.
    pub fn wait_for_stream(&self, stream: CUstream) -> Status {
        // SAFETY: the driver checks the handle.
        self.beside_captures(|| unsafe { self.cuStreamSynchronize(stream) })
    }

    /// Runs `work` with this thread exempt from the ban that a capture on another stream puts on
    /// waits and queries, which would otherwise spoil that capture.
    pub fn beside_captures<T>(&self, work: impl FnOnce() -> T) -> T {
        const RELAXED: u32 = 2;
        let mut mode = RELAXED;
        // SAFETY: the pointer is to a live value.
        let mut exchange = || unsafe { self.cuThreadExchangeStreamCaptureMode(&mut mode) };
        let exchanged = exchange().is_success();
        let result = work();
        if exchanged {
            exchange();
        }
        result
    }
}

/// The most that a kernel's parameters may take.
pub const MAX_PARAMETER_BYTES: usize = 32764;
