//! Calls of every kind, and control flow that differs from lane to lane.

use super::{BOTH_BUILDS, builds, per_thread};
use crate::conformance::device::{Arg, Shape, values};

#[test]
fn lanes_recurse_to_different_depths() {
    fn even_step(above: [u32; 2], depth: u32) -> u32 {
        let mine = [above[1] + depth, above[0] * 3];
        let below = match depth {
            0 => 0,
            1 => mine[0],
            _ => even_step(mine, depth - 2) + 1,
        };
        below * 5 + mine[depth as usize % 2]
    }
    let fibonacci = [0, 1, 1, 2, 3, 5, 8, 13, 21, 34, 55];
    let expected = per_thread(45, |t| {
        [fibonacci[t as usize % 11], even_step([t, 1], t % 7)]
    });
    for module in builds("calls", BOTH_BUILDS) {
        assert_eq!(module.results::<u32>("recurse", 45, 90), expected.concat());
    }
}

#[test]
fn lanes_call_different_functions_through_one_pointer() {
    let apply = |which: i32, x: i32| [2 * x, x * x, -x][which as usize % 3];
    let expected = per_thread(40, |t| {
        let t = t as i32;
        [
            apply(t, apply(t / 3, t)),
            if t % 5 == 0 { 3 * t } else { t * t },
        ]
    });
    for module in builds("calls", BOTH_BUILDS) {
        assert_eq!(
            module.results::<i32>("call_indirectly", 40, 80),
            expected.concat()
        );
    }
}

#[test]
fn structs_are_passed_and_returned_by_value() {
    let expected = per_thread(40, |t| {
        let (x, parity) = (f64::from(t), t as usize % 2);
        let weight = 0.5 * x * if t % 3 == 0 { 2.0 } else { -4.0 };
        weight - x + 130.0 - [3.0, 5.0][parity] * x + [10.0, 20.0][parity]
    });
    for module in builds("calls", BOTH_BUILDS) {
        assert_eq!(module.results::<f64>("pass_structs", 40, 40), expected);
    }
}

#[test]
fn unstructured_control_flow_follows_each_lane() {
    let expected = per_thread(300, |t| {
        let mut x = if t % 5 == 0 { t + 2 } else { t };
        for steps in 1..40 {
            x = match x % 8 {
                0 => x / 8 + 3,
                1 => (x + 5).wrapping_mul(3) + 2,
                2 => x.wrapping_mul(3) + 2,
                3 if x % 11 == 0 => return 0,
                3 => x + 16,
                5 if x % 7 == 0 => return x.wrapping_mul(64) + steps,
                5 => (x ^ 9) + 2,
                6 => x / 2 + 2,
                _ => x + steps + 2,
            };
        }
        x.wrapping_mul(64) + 40
    });
    for module in builds("calls", BOTH_BUILDS) {
        let out = module.run("wander", Shape::line(3, 100), &[Arg::zeros(300 * 4)]);
        assert_eq!(values::<u32>(&out[0]), expected);
    }
}

#[test]
fn inline_assembly_has_scopes_of_its_own() {
    let triangle = |n: u32| n * (n + 1) / 2 + 100 * n;
    let expected = per_thread(33, |t| triangle(t) - triangle(t % 4));
    for module in builds("calls", BOTH_BUILDS) {
        assert_eq!(module.results::<u32>("inline_assembly", 33, 33), expected);
    }
}
