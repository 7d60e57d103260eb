//! Launches saxpy over one value too many. It uses no crate, so that it builds in a moment.

use std::ffi::{CStr, c_char, c_void};

unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: i32) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> Function;
}

/// Every argument that the driver's functions take here fits in a word.
type Function = unsafe extern "C" fn(usize, ...) -> i32;

fn driver(name: &CStr) -> Function {
    unsafe { dlsym(dlopen(c"libcuda.so.1".as_ptr(), 2), name.as_ptr()) }
}

fn main() {
    let ptx = concat!(include_str!("saxpy.ptx"), "\0");
    let sizes: Vec<usize> = vec![32, 9];
    let [mut context, mut module, mut kernel, mut buffer] = [0_usize; 4];
    let (a, n) = (2.0_f32, sizes[1] as i32);
    unsafe {
        driver(c"cuInit")(0);
        driver(c"cuDevicePrimaryCtxRetain")(&raw mut context as usize, 0);
        driver(c"cuCtxSetCurrent")(context);
        driver(c"cuModuleLoadData")(&raw mut module as usize, ptx.as_ptr());
        driver(c"cuModuleGetFunction")(&raw mut kernel as usize, module, c"saxpy".as_ptr());
        driver(c"cuMemAlloc_v2")(&raw mut buffer as usize, sizes[0]);
        driver(c"cuMemsetD8_v2")(buffer, 0, sizes[0]);
        let address = &raw const buffer as usize;
        let arguments = [
            &raw const a as usize,
            address,
            address,
            &raw const n as usize,
        ];
        let launch = driver(c"cuLaunchKernel");
        launch(
            kernel,
            1,
            1,
            1,
            n,
            1,
            1,
            0,
            0_usize,
            arguments.as_ptr(),
            0_usize,
        );
    }
}
