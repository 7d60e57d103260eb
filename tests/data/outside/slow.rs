//! Launches an ever longer loop, until one launch takes most of a second.

use std::time::{Duration, Instant};

use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};

const PTX: &str = ".version 8.0\n.target sm_70\n.address_size 64
    .entry count(.param .u64 out, .param .u64 turns) { .reg .u64 p, n, x; .reg .pred more;
    ld.param.u64 p, [out]; ld.param.u64 n, [turns]; mov.u64 x, 1;
    again: mad.lo.u64 x, x, 3, n; sub.u64 n, n, 1; setp.ne.u64 more, n, 0; @more bra again;
    st.global.u64 [p], x; }";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    ocannl_debug::init()?;
    let stream = CudaContext::new(0)?.default_stream();
    let kernel = stream.context().load_module(PTX.into())?.load_function("count")?;
    let mut out = stream.alloc_zeros::<u64>(1)?;
    let shape = LaunchConfig {
        block_dim: (1, 1, 1),
        ..LaunchConfig::for_num_elems(1)
    };
    for turns in (10..40).map(|power| 1_u64 << power) {
        let start = Instant::now();
        // SAFETY: the arguments are the kernel's.
        unsafe { stream.launch_builder(&kernel).arg(&mut out).arg(&turns).launch(shape) }?;
        if start.elapsed() > Duration::from_millis(900) {
            break;
        }
    }
    Ok(())
}
