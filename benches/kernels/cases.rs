//! Each kernel's launch, beside the same computation as a plain Rust loop. The compiler is free to
//! vectorize those loops.

use std::hint::black_box;

use half::f16;

use crate::device::{Call, Device};
use crate::launch;

pub struct Case {
    pub call: Call,
    pub native: Box<dyn FnMut()>,
}

pub const ALL: [fn(&mut Device) -> Case; 8] = [
    |device| saxpy(device, 1 << 20),
    |device| product(device, "naive_product"),
    |device| product(device, "tiled_product"),
    shuffle_sum,
    softmax,
    half_scale_relu,
    histogram,
    collatz,
];

fn random(count: usize, seed: u64) -> Vec<f32> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| rng.f32() * 2.0 - 1.0).collect()
}

fn linear(kernel: &'static str, threads: usize, arguments: Vec<u64>) -> Call {
    Call {
        kernel,
        grid: [threads.div_ceil(256) as u32, 1, 1],
        block: [256, 1, 1],
        arguments,
    }
}

/// Runs both once, from the same `output`, and insists that they agree.
fn checked<T: Copy + Into<f64> + 'static>(
    device: &Device,
    call: Call,
    (address, mut output): (u64, Vec<T>),
    native: impl Fn(&mut [T]) + 'static,
) -> Case {
    launch(device, &call, 1);
    native(&mut output);
    for (index, (ours, &theirs)) in device
        .read::<T>(address)
        .into_iter()
        .zip(&output)
        .enumerate()
    {
        let (ours, theirs): (f64, f64) = (ours.into(), theirs.into());
        assert!(
            (ours - theirs).abs() <= 1e-4,
            "{}[{index}]: {ours}, not {theirs}",
            call.kernel
        );
    }
    Case {
        call,
        native: Box::new(move || native(black_box(&mut output))),
    }
}

fn output<T: Copy>(device: &mut Device, values: Vec<T>) -> (u64, Vec<T>) {
    (device.upload(&values), values)
}

pub fn saxpy(device: &mut Device, n: usize) -> Case {
    let (a, x, y) = (0.5_f32, random(n, 1), output(device, random(n, 2)));
    let call = linear(
        "saxpy",
        n,
        vec![a.to_bits().into(), device.upload(&x), y.0, n as u64],
    );
    checked(device, call, y, move |y| {
        for (y, x) in y.iter_mut().zip(&x) {
            *y += a * x;
        }
    })
}

/// Both kernels are held to the same loop, which sums each element in order as they do.
fn product(device: &mut Device, kernel: &'static str) -> Case {
    let n = black_box(192);
    let (a, b, c) = (
        random(n * n, 3),
        random(n * n, 4),
        output(device, vec![0.0; n * n]),
    );
    let arguments = vec![device.upload(&a), device.upload(&b), c.0, n as u64];
    let call = Call {
        kernel,
        grid: [n as u32 / 16, n as u32 / 16, 1],
        block: [16, 16, 1],
        arguments,
    };
    checked(device, call, c, move |c: &mut [f32]| {
        for (a, c) in a.chunks_exact(n).zip(c.chunks_exact_mut(n)) {
            for (column, c) in c.iter_mut().enumerate() {
                *c = a
                    .iter()
                    .zip(b.chunks_exact(n))
                    .map(|(a, b)| a * b[column])
                    .sum();
            }
        }
    })
}

fn shuffle_sum(device: &mut Device) -> Case {
    let n = 1 << 20;
    let (x, sums) = (random(n, 5), output(device, vec![0.0; n / 256]));
    let call = linear("shuffle_sum", n, vec![device.upload(&x), sums.0, n as u64]);
    checked(device, call, sums, move |sums: &mut [f32]| {
        for (sum, x) in sums.iter_mut().zip(x.chunks_exact(256)) {
            *sum = x.iter().sum();
        }
    })
}

fn softmax(device: &mut Device) -> Case {
    let (rows, columns) = (512, 1024);
    let x: Vec<f32> = random(rows * columns, 6)
        .into_iter()
        .map(|x| 8.0 * x)
        .collect();
    let y = output(device, vec![0.0; x.len()]);
    let call = linear(
        "softmax",
        rows * 256,
        vec![device.upload(&x), y.0, columns as u64],
    );
    checked(device, call, y, move |y: &mut [f32]| {
        for (y, x) in y.chunks_exact_mut(columns).zip(x.chunks_exact(columns)) {
            let most = x.iter().copied().fold(f32::MIN, f32::max);
            let mut sum = 0.0;
            for (y, x) in y.iter_mut().zip(x) {
                *y = (x - most).exp();
                sum += *y;
            }
            y.iter_mut().for_each(|y| *y /= sum);
        }
    })
}

fn half_scale_relu(device: &mut Device) -> Case {
    let (n, scale) = (1 << 20, 1.7_f32);
    let [x, bias] = [7, 8].map(|seed| {
        random(n, seed)
            .into_iter()
            .map(f16::from_f32)
            .collect::<Vec<_>>()
    });
    let y = output(device, vec![f16::ZERO; n]);
    let arguments = vec![
        device.upload(&x),
        device.upload(&bias),
        y.0,
        scale.to_bits().into(),
        n as u64,
    ];
    let scale = f16::from_f32(scale);
    checked(
        device,
        linear("half_scale_relu", n, arguments),
        y,
        move |y| {
            for ((y, &x), &bias) in y.iter_mut().zip(&x).zip(&bias) {
                *y = (x * scale + bias).max(f16::ZERO);
            }
        },
    )
}

fn histogram(device: &mut Device) -> Case {
    let mut bytes = vec![0_u8; 1 << 21];
    fastrand::Rng::with_seed(9).fill(&mut bytes);
    let bins = output(device, vec![0_u32; 256]);
    let call = linear(
        "histogram",
        128 * 256,
        vec![device.upload(&bytes), bins.0, bytes.len() as u64],
    );
    checked(device, call, bins, move |bins| {
        for &byte in &bytes {
            bins[usize::from(byte)] += 1;
        }
    })
}

fn collatz(device: &mut Device) -> Case {
    let n = 1 << 15;
    let steps = output(device, vec![0_u32; n]);
    checked(
        device,
        linear("collatz", n, vec![steps.0, n as u64]),
        steps,
        |steps| {
            for (mut x, steps) in (1_u32..).zip(steps) {
                let mut count = 0;
                while x != 1 {
                    x = if x % 2 == 0 { x / 2 } else { 3 * x + 1 };
                    count += 1;
                }
                *steps = count;
            }
        },
    )
}
