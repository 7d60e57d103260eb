//! Syntax and instructions that people write and compilers do not.

use super::{load, per_thread};
use crate::conformance::device::{Arg, Shape, values};

#[test]
fn constants_come_in_every_notation() {
    let (fifth, tenth) = (f64::from(-0.2f32), f64::from(0.1f32));
    assert_eq!(
        load("by_hand").results::<f64>("constants", 1, 11),
        [
            16.0, 15.0, 5.0, -2.0, fifth, 14.0, 513.0, 5.0, tenth, 30.0, -125.0
        ]
    );
}

#[test]
fn registers_can_be_vectors_and_arguments() {
    let input = per_thread(40 * 4, |i| i);
    let expected = per_thread(40, |t| {
        [
            5 * t,
            if t % 2 == 1 { 10 * t + 1 } else { t },
            4 * t + 3,
            4 * t + 2,
        ]
    });
    let out = load("by_hand").run("registers", Shape::line(1, 40), &[Arg::buffer(&input)]);
    assert_eq!(values::<u32>(&out[0]), expected.concat());
}

#[test]
fn a_jump_table_sends_each_lane_its_own_way() {
    let expected = per_thread(40, |t| [2 * t + 8, t + 7, t][t as usize % 3]);
    assert_eq!(
        load("by_hand").results::<u32>("jump_table", 40, 40),
        expected
    );
}

#[test]
fn the_stack_grows_by_a_different_amount_in_each_lane() {
    let expected = per_thread(40, |t| (t + 1) * (t + 2) / 2);
    assert_eq!(
        load("by_hand").results::<u32>("grow_stack", 40, 40),
        expected
    );
}

#[test]
fn a_barrier_in_memory_waits_for_asynchronous_copies() {
    let args = [Arg::buffer(&per_thread(64, |t| t * t))];
    let out = load("by_hand").run("memory_barrier", Shape::line(1, 64), &args);
    assert_eq!(
        values::<u32>(&out[0]),
        per_thread(64, |t| (63 - t) * (63 - t))
    );
}

#[test]
fn reserved_shared_memory_lies_apart_from_the_kernels_own() {
    let out = load("by_hand").results::<u32>("reserved_shared", 32, 32);
    assert_eq!(out, per_thread(32, |t| t + 100));
}
