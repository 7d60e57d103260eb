//! What a call of our CUDA runtime costs beyond the driver call that it makes: `cargo bench --bench cudart`.

mod support;

use std::ffi::c_void;
use std::ptr::null_mut;

use cudarc::driver::sys as driver;
use cudarc::runtime::sys as runtime;

const ROUNDS: usize = 41;
const CALLS: u32 = 5000;
const PTX: &str = concat!(include_str!("../examples/kernels/saxpy.ptx"), "\0");

/// Each call gives its status.
fn compare(name: &str, of_driver: impl Fn() -> u32, of_runtime: impl Fn() -> u32) {
    let time = |call: &dyn Fn() -> u32| {
        support::seconds(|| assert!((0..CALLS).all(|_| call() == 0))) * 1e9 / f64::from(CALLS)
    };
    let [direct, ours, more] = support::medians(ROUNDS, || {
        let (direct, ours) = (time(&of_driver), time(&of_runtime));
        [direct, ours, ours - direct]
    });
    println!("{name:<24} {direct:>10.0} {ours:>10.0} {more:>8.0}");
}

/// # Safety
/// The symbol has this type.
unsafe fn internal<F: Copy>(name: &str) -> F {
    // SAFETY: by the caller's promise.
    unsafe { *runtime::culib().get(name).unwrap() }
}

fn main() {
    let builder = ocannl_debug::builder().prefixed_flags_only();
    let builder = builder
        .default("backend", "cpu")
        .default("no_config_file", true);
    builder.init().unwrap();
    println!(
        "{:<24} {:>10} {:>10} {:>8}",
        "ns", "driver", "runtime", "more"
    );
    // SAFETY: each call has the arguments that its manual asks for, and the kernel has its own.
    unsafe {
        let (mut x, mut event, mut kernel) = (null_mut(), null_mut(), null_mut());
        runtime::cudaMalloc(&mut x, 128).result().unwrap();
        runtime::cudaEventCreate(&mut event).result().unwrap();
        // As nvcc's code registers a kernel, under the address of a function.
        let host = main as *const c_void;
        let binary =
            internal::<extern "C" fn(*const u8) -> usize>("__cudaRegisterFatBinary")(PTX.as_ptr());
        type Register = extern "C" fn(usize, *const c_void, usize, *const u8);
        internal::<Register>("__cudaRegisterFunction")(binary, host, 0, c"saxpy".as_ptr().cast());
        runtime::cudaGetKernel(&mut kernel, host).result().unwrap();

        compare(
            "cudaEventQuery",
            || driver::cuEventQuery(event.cast()) as u32,
            || runtime::cudaEventQuery(event) as u32,
        );
        compare(
            "cudaMemsetAsync",
            || driver::cuMemsetD8Async(x as u64, 0, 128, null_mut()) as u32,
            || runtime::cudaMemsetAsync(x, 0, 128, null_mut()) as u32,
        );
        let (values, kind) = ([0_u8; 128], runtime::cudaMemcpyKind::cudaMemcpyHostToDevice);
        compare(
            "cudaMemcpy",
            || driver::cuMemcpyHtoD_v2(x as u64, values.as_ptr().cast(), 128) as u32,
            || runtime::cudaMemcpy(x, values.as_ptr().cast(), 128, kind) as u32,
        );
        let (scale, count, one) = (2.0_f32, 1_u32, runtime::dim3 { x: 1, y: 1, z: 1 });
        let arguments: [*const c_void; 4] = [
            (&raw const scale).cast(),
            (&raw const x).cast(),
            (&raw const x).cast(),
            (&raw const count).cast(),
        ];
        let (arguments, stream) = (arguments.as_ptr() as *mut *mut c_void, null_mut());
        compare(
            "cudaLaunchKernel",
            || {
                driver::cuLaunchKernel(
                    kernel.cast(),
                    1,
                    1,
                    1,
                    1,
                    1,
                    1,
                    0,
                    stream,
                    arguments,
                    null_mut(),
                ) as u32
            },
            || runtime::cudaLaunchKernel(host, one, one, arguments, 0, stream.cast()) as u32,
        );
    }
}
