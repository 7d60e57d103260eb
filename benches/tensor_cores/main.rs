//! Tensor cores against a plain vectorized `f32` loop, on one thread: `cargo bench --bench tensor_cores`.

#[path = "../support/mod.rs"]
mod support;

use std::hint::black_box;

use half::f16;
use ocannl_debug_ptx::{Call, Device};

const N: usize = 512;
const ROUNDS: usize = 21;

/// The i-k-j loop, with the vector instructions that the executor uses.
#[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,fma"))]
unsafe fn native(a: &[f32], b: &[f32], c: &mut [f32]) {
    c.fill(0.0);
    for (a, c) in a.chunks_exact(N).zip(c.chunks_exact_mut(N)) {
        for (a, b) in a.iter().zip(b.chunks_exact(N)) {
            c.iter_mut()
                .zip(b)
                .for_each(|(c, b)| *c = a.mul_add(*b, *c));
        }
    }
}

fn main() {
    #[cfg(target_arch = "x86_64")]
    assert!(is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma"));
    let mut rng = fastrand::Rng::with_seed(1);
    let halves =
        [(); 2].map(|()| Vec::from_iter((0..N * N).map(|_| f16::from_f32(rng.f32() - 0.5))));
    let [a, b] = halves
        .each_ref()
        .map(|it| Vec::from_iter(it.iter().map(|half| half.to_f32())));
    let mut device = Device::load(include_str!("products.ptx")).unwrap();
    let mut c = vec![0.0_f32; N * N];
    println!(
        "{:<10} {:>10} {:>10} {:>7}",
        "kernel", "native ms", "ours ms", "ratio"
    );
    for kernel in ["by_mma", "by_wmma"] {
        let out = device.upload(&vec![0.0_f32; N * N]);
        let call = Call::new(kernel, [N as u32 / 64, N as u32 / 128, 1], [256, 1, 1]);
        let call = call
            .arg(device.upload(&halves[0]))
            .arg(device.upload(&halves[1]));
        let call = call.arg(out).arg(N as i32);
        let [theirs, ours] = support::medians(ROUNDS, || {
            [
                // SAFETY: the host has those instructions.
                support::seconds(|| unsafe { native(&a, &b, black_box(&mut c)) }),
                support::seconds(|| assert_eq!(device.launch(&call).unwrap().fault, None)),
            ]
        });
        // Both add the same products in the same order.
        assert!(
            device.read::<f32>(out) == c,
            "{kernel} has the wrong result"
        );
        println!(
            "{kernel:<10} {:>10.2} {:>10.2} {:>7.2}",
            theirs * 1e3,
            ours * 1e3,
            ours / theirs
        );
    }
}
