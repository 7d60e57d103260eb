//! Short ways to make raw driver calls, and a context for each test to itself.

use std::sync::mpsc;

pub use std::ffi::{CStr, CString, c_void};
pub use std::ptr::{null, null_mut};

pub use cudarc::driver::sys::*;

pub const KERNELS: &str = include_str!("../../data/driver/kernels.ptx");
pub const DEFAULT: CUstream = null_mut();
pub const PER_THREAD: CUstream = 2 as CUstream;

/// Makes a driver call, and gives its status.
macro_rules! call {
    ($call:expr) => {{
        // SAFETY: each test passes what the function's documentation asks for, or else something
        // that the documentation says is refused.
        #[allow(unused_unsafe)]
        let status: CUresult = unsafe { $call };
        status
    }};
}

/// Makes a driver call that has to succeed.
macro_rules! ok {
    ($call:expr) => {
        fails!(CUDA_SUCCESS, $call)
    };
}

/// Makes a driver call that has to return this status.
macro_rules! fails {
    ($status:ident, $call:expr) => {
        assert_eq!(call!($call), CUresult::$status, "{}", stringify!($call))
    };
}

/// Makes a driver call that has to succeed, and gives what it wrote to `out`.
macro_rules! get {
    (|$out:ident| $call:expr) => {{
        let mut answer = std::mem::MaybeUninit::zeroed();
        let $out = answer.as_mut_ptr();
        ok!($call);
        // SAFETY: the call succeeded, so it wrote its answer.
        #[allow(unused_unsafe)]
        let answer = unsafe { answer.assume_init() };
        answer
    }};
}

/// The `kernelParams` for these values, valid until the end of the statement.
macro_rules! args {
    ($($value:expr),*) => {
        &mut [$(std::ptr::from_ref(&$value).cast_mut().cast::<c_void>()),*]
    };
}

/// A C struct of zeros, but for these fields.
macro_rules! with {
    ($type:ty { $($field:ident: $value:expr),* $(,)? }) => {{
        #[allow(unused_mut)]
        let mut whole = std::mem::MaybeUninit::<$type>::zeroed();
        $(let value = $value;
        // SAFETY: the field lies within the struct.
        unsafe { (&raw mut (*whole.as_mut_ptr()).$field).write(value) };)*
        // SAFETY: the tests name each field for which zero is not a value.
        unsafe { whole.assume_init() }
    }};
}

/// A context that is current for one test, so that no other test's streams or waits reach it.
pub struct Gpu {
    pub context: CUcontext,
    pub module: CUmodule,
}

impl Gpu {
    pub fn new() -> Self {
        Self::on(0)
    }

    pub fn on(device: CUdevice) -> Self {
        crate::support::init();
        ok!(cuInit(0));
        let context = get!(|out| cuCtxCreate_v4(out, null_mut(), 0, device));
        Self {
            context,
            module: load(KERNELS),
        }
    }

    pub fn kernel(&self, name: &str) -> CUfunction {
        function(self.module, name)
    }

    /// Has one thread append a decimal digit to `number`.
    pub fn append(&self, stream: CUstream, number: CUdeviceptr, digit: u32) {
        ok!(launch(self.kernel("append"), stream, args![number, digit]));
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        let _ = call!(cuCtxDestroy_v2(self.context));
    }
}

pub fn c_string(text: &str) -> CString {
    CString::new(text).unwrap()
}

pub fn text(start: *const std::ffi::c_char) -> String {
    // SAFETY: the driver gave us a C string.
    unsafe { CStr::from_ptr(start) }.to_string_lossy().into()
}

pub fn load(ptx: &str) -> CUmodule {
    get!(|out| cuModuleLoadData(out, c_string(ptx).as_ptr().cast()))
}

pub fn function(module: CUmodule, name: &str) -> CUfunction {
    get!(|out| cuModuleGetFunction(out, module, c_string(name).as_ptr()))
}

pub fn attribute(attribute: CUdevice_attribute) -> u32 {
    let value: i32 = get!(|out| cuDeviceGetAttribute(out, attribute, 0));
    value as u32
}

/// Launches one thread.
///
/// # Safety
/// The arguments are those of the kernel.
pub unsafe fn launch(kernel: CUfunction, stream: CUstream, args: &mut [*mut c_void]) -> CUresult {
    call!(cuLaunchKernel(
        kernel,
        1,
        1,
        1,
        1,
        1,
        1,
        0,
        stream,
        args.as_mut_ptr(),
        null_mut()
    ))
}

pub fn stream(flags: CUstream_flags) -> CUstream {
    get!(|out| cuStreamCreate(out, flags as u32))
}

pub fn non_blocking() -> CUstream {
    stream(CUstream_flags::CU_STREAM_NON_BLOCKING)
}

pub fn event() -> CUevent {
    get!(|out| cuEventCreate(out, 0))
}

/// A new buffer that holds `values`, ready for any stream.
pub fn upload(values: &[u32]) -> CUdeviceptr {
    let buffer = get!(|out| cuMemAlloc_v2(out, size_of_val(values)));
    ok!(cuMemcpyHtoD_v2(
        buffer,
        values.as_ptr().cast(),
        size_of_val(values)
    ));
    ok!(cuCtxSynchronize());
    buffer
}

/// What a buffer holds once all work is done.
pub fn download<const N: usize>(buffer: CUdeviceptr) -> [u32; N] {
    let mut values = [0; N];
    ok!(cuCtxSynchronize());
    ok!(cuMemcpyDtoH_v2(values.as_mut_ptr().cast(), buffer, 4 * N));
    values
}

/// A word of memory that the host can use at the same address.
pub fn host_word(address: CUdeviceptr) -> &'static std::sync::atomic::AtomicU32 {
    // SAFETY: the tests pass aligned pinned or managed memory, and keep it while they use it.
    unsafe { std::sync::atomic::AtomicU32::from_ptr(address as *mut u32) }
}

pub fn on_device(ordinal: i32) -> CUmemLocation {
    // SAFETY: a location is its type and an ordinal, however this version of cudarc spells that.
    unsafe {
        std::mem::transmute([
            CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE as i32,
            ordinal,
        ])
    }
}

pub fn host_function(stream: CUstream, body: impl FnOnce() + Send + 'static) {
    unsafe extern "C" fn run(body: *mut c_void) {
        // SAFETY: it is the box made below, and the driver calls this once.
        let body = unsafe { Box::from_raw(body.cast::<Box<dyn FnOnce()>>()) };
        body();
    }
    let body: Box<Box<dyn FnOnce()>> = Box::new(Box::new(body));
    ok!(cuLaunchHostFunc(
        stream,
        Some(run),
        Box::into_raw(body).cast()
    ));
}

/// Holds up `stream` until the result is dropped.
pub fn gate(stream: CUstream) -> mpsc::Sender<()> {
    let (gate, opened) = mpsc::channel();
    host_function(stream, move || _ = opened.recv());
    gate
}
