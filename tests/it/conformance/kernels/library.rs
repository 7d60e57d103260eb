//! CUDA's math library against the host's.

use super::{load, per_thread};
use crate::conformance::device::{Arg, Shape, values};

/// Arguments that an f32 holds exactly. The large ones take `sin` down its slow path.
fn arguments(with_large: bool) -> Vec<f32> {
    let mut rng = fastrand::Rng::with_seed(2);
    per_thread(200, |i| {
        let scale = [0.01, 1.0, 6.0, if with_large { 3e9 } else { 3.0 }][i as usize % 4];
        scale * (2.0 * rng.f32() - 1.0)
    })
}

/// Fails unless each result is within `error(expected)`, or past `largest` where it should be.
fn assert_agrees(arguments: &[f32], results: &[f64], largest: f64, error: fn(f64) -> f64) {
    assert_eq!(results.len(), 12 * arguments.len());
    for (&x, results) in arguments.iter().zip(results.chunks(12)) {
        let (x, y) = (f64::from(x), f64::from(x.abs()));
        let power = if largest == f64::MAX {
            1.7
        } else {
            1.7f32.into()
        };
        let expected = [
            ("sin", x.sin()),
            ("exp", x.exp()),
            ("log", y.ln()),
            ("pow", y.powf(power)),
            ("tanh", x.tanh()),
            ("atan2", x.atan2(2.0)),
            ("cbrt", x.cbrt()),
            ("sqrt", y.sqrt()),
            ("div", 3.0 / x),
            ("fmod", x % 0.75),
            ("round", x.round()),
            ("hypot", x.hypot(3.0)),
        ];
        for (&got, (name, expected)) in results.iter().zip(expected) {
            let overflows = expected > largest && got == f64::INFINITY;
            let close = (got - expected).abs() <= error(expected);
            assert!(overflows || close, "{name} of {x} is {expected}, not {got}");
        }
    }
}

fn single_precision(build: &str, arguments: &[f32]) -> Vec<f64> {
    let args = [Arg::zeros(200 * 12 * 4), Arg::buffer(arguments)];
    let out = load(build).run("single_precision", Shape::line(1, 200), &args);
    values::<f32>(&out[0]).into_iter().map(f64::from).collect()
}

#[test]
fn single_precision_is_within_four_ulps() {
    let arguments = arguments(true);
    let results = single_precision("library", &arguments);
    assert_agrees(&arguments, &results, f32::MAX.into(), |x| {
        4.0 * f64::from(f32::EPSILON) * x.abs()
    });
}

#[test]
fn fast_math_is_close() {
    let arguments = arguments(false);
    let results = single_precision("library.fast", &arguments);
    assert_agrees(&arguments, &results, f32::MAX.into(), |x| {
        1e-6 + 5e-4 * x.abs()
    });
}

#[test]
fn double_precision_is_within_four_ulps() {
    let arguments = arguments(true);
    let wide: Vec<f64> = arguments.iter().map(|&x| x.into()).collect();
    let args = [Arg::zeros(200 * 12 * 8), Arg::buffer(&wide)];
    let out = load("library").run("double_precision", Shape::line(1, 200), &args);
    assert_agrees(&arguments, &values(&out[0]), f64::MAX, |x| {
        4.0 * f64::EPSILON * x.abs()
    });
}

#[test]
fn division_of_128_bits_is_exact() {
    let mut rng = fastrand::Rng::with_seed(4);
    let pairs = per_thread(512, |t| [rng.u128(..), rng.u128(..) >> (t % 128) | 1]);
    let encode = |pairs: &[[u128; 2]]| -> Vec<u8> {
        let numbers = pairs.as_flattened().iter();
        numbers.flat_map(|number| number.to_le_bytes()).collect()
    };
    let expected: Vec<[u128; 2]> = pairs.iter().map(|&[a, b]| [a / b, b]).collect();
    let args = [Arg::Buffer(encode(&pairs))];
    let out = load("library").run("wide_division", Shape::line(1, 512), &args);
    assert!(out[0] == encode(&expected));
}
