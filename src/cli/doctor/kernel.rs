//! The kernel that `doctor` runs: each thread stores the square of its index.

use std::ffi::CStr;
use std::ptr::null_mut;

use ocannl_debug_sys::abi::{CUcontext, CUfunction, CUmodule, CUstream, Driver, Status};

const THREADS: u32 = 64;

pub const SOURCE: &CStr = c"extern \"C\" __global__ void squares(unsigned *out) {
    out[threadIdx.x] = threadIdx.x * threadIdx.x;
}";

/// The same, in a PTX version old enough for any driver.
pub const PTX: &CStr = c".version 6.0
.target sm_50
.address_size 64
.visible .entry squares(.param .u64 out)
{
    .reg .u32 %index, %square;
    .reg .u64 %address;
    ld.param.u64 %address, [out];
    cvta.to.global.u64 %address, %address;
    mov.u32 %index, %tid.x;
    mul.lo.u32 %square, %index, %index;
    mad.wide.u32 %address, %index, 4, %address;
    st.global.u32 [%address], %square;
    ret;
}
";

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0} returned {1}")]
    Call(&'static str, Status),
    #[error("its result is wrong")]
    WrongResult,
}

impl Failure {
    pub fn remedy(&self) -> &'static str {
        match self {
            Self::Call(_, Status::UNSUPPORTED_PTX_VERSION) => {
                "this NVRTC is newer than the driver: update the driver, or install an older NVRTC"
            }
            Self::Call(_, Status::OUT_OF_MEMORY) => {
                "the device's memory is full: end the programs that hold it"
            }
            _ => {
                "for a GPU, see whether `nvidia-smi` shows it healthy and free; otherwise, report this as a bug"
            }
        }
    }
}

/// Runs `ptx` on device 0, and checks what it stored.
pub fn run(driver: &Driver, ptx: &CStr) -> Result<(), Failure> {
    macro_rules! call {
        ($function:ident($($argument:expr),*)) => {
            // SAFETY: each pointer is to a live value of the type and size that the call takes.
            unsafe { driver.$function($($argument),*) }.result().map_err(|status| Failure::Call(stringify!($function), status))
        };
    }
    let mut context = CUcontext(0);
    call!(cuDevicePrimaryCtxRetain(&mut context, 0))?;
    let mut squares = [0u32; THREADS as usize];
    let mut launch = || {
        let (mut module, mut kernel, mut buffer) = (CUmodule(0), CUfunction(0), 0);
        call!(cuCtxSetCurrent(context))?;
        call!(cuModuleLoadData(&mut module, ptx.as_ptr().cast()))?;
        call!(cuModuleGetFunction(
            &mut kernel,
            module,
            c"squares".as_ptr()
        ))?;
        call!(cuMemAlloc_v2(&mut buffer, size_of_val(&squares)))?;
        let mut arguments = [(&raw mut buffer).cast()];
        call!(cuLaunchKernel(
            kernel,
            1,
            1,
            1,
            THREADS,
            1,
            1,
            0,
            CUstream(0),
            arguments.as_mut_ptr(),
            null_mut()
        ))?;
        call!(cuMemcpyDtoH_v2(
            squares.as_mut_ptr().cast(),
            buffer,
            size_of_val(&squares)
        ))
    };
    let launched = launch();
    // This frees the module and the buffer too.
    launched.and(call!(cuDevicePrimaryCtxRelease_v2(0)))?;
    let is_right = squares
        .into_iter()
        .eq((0..THREADS).map(|index| index * index));
    is_right.then_some(()).ok_or(Failure::WrongResult)
}
