//! The output of LLVM's NVPTX backend.

use super::{builds, per_thread};
use crate::conformance::device::{Arg, Shape, values};

const LEVELS: &[&str] = &["", ".unoptimized"];

#[test]
fn widths_that_ptx_lacks_are_built_from_those_it_has() {
    let mut rng = fastrand::Rng::with_seed(3);
    let input = per_thread(100, |t| rng.i64(..) << (t % 64));
    let expected = per_thread(100, |t| {
        let x = input[t as usize];
        let shifted = (i128::from(x).pow(2) - 1234567890123456789012345) >> t;
        let swapped = ((shifted >> 40) as i64)
            .rotate_left(x.trailing_zeros())
            .swap_bytes();
        swapped / 7 + i64::from((x as i8).saturating_add(100))
    });
    for module in builds("llvm", LEVELS) {
        let out = module.run("odd_widths", Shape::line(1, 100), &[Arg::buffer(&input)]);
        assert_eq!(values::<i64>(&out[0]), expected);
    }
}

#[test]
fn address_spaces_and_aggregate_calls_work() {
    let expected = per_thread(64, |t| {
        let other = t ^ 63;
        let theirs = [-7.0, 300.0, 11.0, -2000.0][other as usize % 4] + f64::from(other);
        let calls = (t as i32 % 4 + 1).max(2);
        -2.0 * theirs * 0.5f64.powi(calls) + f64::from(t as i32 % 4 - calls)
    });
    for module in builds("llvm", LEVELS) {
        assert_eq!(module.results::<f64>("spaces_and_calls", 64, 64), expected);
    }
}
