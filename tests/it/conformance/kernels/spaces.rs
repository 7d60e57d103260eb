//! State spaces, initialized globals, parameters and special registers.

use super::{BOTH_BUILDS, builds, per_thread};
use crate::conformance::device::{Arg, Shape, bytes, values};

#[test]
fn globals_start_initialized_and_keep_their_values() {
    for module in builds("spaces", BOTH_BUILDS) {
        for launches in [1.0, 2.0] {
            let args = [Arg::zeros(13 * 8), Arg::value(1)];
            let out = module.run("read_globals", Shape::line(1, 1), &args);
            let primes = [2.0, 3.0, 5.0, 7.0, 11.0, 0.0, 0.0, 0.0];
            let rest = [7.0, b'e'.into(), 40.0 * 1.5 - 3.0 * 0.25, 8.0, launches];
            assert_eq!(values::<f64>(&out[0]), [&primes[..], &rest].concat());
        }
    }
}

#[test]
fn one_generic_load_reaches_four_spaces() {
    let global = per_thread(65, |i| (i * i) as f32);
    let expected = per_thread(64, |t| {
        let (i, x) = (t as usize, t as f32);
        match t % 4 {
            0 => global[i] + global[i + 1],
            1 => 201.0 + 2.0 * x,
            2 if t & 4 == 0 => -3.0 * x,
            2 => -5.0 * x,
            _ => [-0.5, 1.0, 10.0][i % 3],
        }
    });
    for module in builds("spaces", BOTH_BUILDS) {
        let args = [Arg::zeros(64 * 4), Arg::buffer(&global)];
        let out = module.run("mix_spaces", Shape::line(1, 64), &args);
        assert_eq!(values::<f32>(&out[0]), expected);
    }
}

#[test]
fn a_generic_pointer_tells_which_space_it_is_in() {
    for module in builds("spaces", BOTH_BUILDS) {
        assert_eq!(module.results::<i32>("name_spaces", 4, 4), [0, 1, 2, 3]);
    }
}

#[test]
fn each_block_has_its_own_static_and_dynamic_shared_memory() {
    let (blocks, threads) = (9, 45);
    let input = per_thread(blocks * threads * 4, |i| i);
    let expected = per_thread(blocks * threads * 4, |i| {
        let (block, within) = (i / (threads * 4), i % (threads * 4));
        let tag = if i % 4 == 3 {
            within / 4 % 3 + block
        } else {
            0
        };
        (block + 1) * threads * 4 - 1 - within + tag
    });
    for module in builds("spaces", BOTH_BUILDS) {
        let shape = Shape::line(blocks, threads).with_shared(threads * 16);
        let out = module.run("reverse_through_shared", shape, &[Arg::buffer(&input)]);
        assert_eq!(values::<u32>(&out[0]), expected);
    }
}

#[test]
fn each_thread_has_its_own_local_memory() {
    let mut rng = fastrand::Rng::with_seed(1);
    let input = per_thread(3 * 50 * 12, |_| rng.u32(..));
    let mut expected = input.clone();
    expected.chunks_mut(12).for_each(<[u32]>::sort);
    for module in builds("spaces", BOTH_BUILDS) {
        let out = module.run("sort_in_local", Shape::line(3, 50), &[Arg::buffer(&input)]);
        assert_eq!(values::<u32>(&out[0]), expected);
    }
}

#[test]
fn parameters_are_aligned_indexed_and_copied() {
    let table = [100i16, -200, 300, -400, 500];
    let mut mixed = vec![0; 40];
    mixed[0] = -9i8 as u8;
    mixed[8..16].copy_from_slice(&bytes(&[0.25f64]));
    mixed[16..26].copy_from_slice(table.map(i16::to_le_bytes).as_flattened());
    mixed[32..].copy_from_slice(&bytes(&[1.5f32, 64.0]));
    let expected = per_thread(5, |t| {
        let [mine, next] = [t, (t + 1) % 5].map(|i| f64::from(table[i as usize]));
        65.5 + mine * 0.25 - 9.0 + (mine - 3.0) + next + 60000.0
    });
    let (mixed, small, flag) = (Arg::Value(mixed), Arg::value(-3), Arg::value(1));
    let args = [
        small,
        mixed.clone(),
        Arg::value(60000),
        mixed,
        flag,
        Arg::zeros(5 * 8),
    ];
    for module in builds("spaces", BOTH_BUILDS) {
        let out = module.run("read_parameters", Shape::line(1, 5), &args);
        assert_eq!(values::<f64>(&out[0]), expected);
    }
}

#[test]
fn special_registers_place_each_thread() {
    let expected = per_thread(12 * 70, |i| {
        let (block, thread) = (i / 70, i % 70);
        let (lane, own) = (thread % 32, 1u32 << (thread % 32));
        let below = own - 1;
        [
            [
                thread % 5,
                thread / 5 % 7,
                thread / 35,
                block % 2,
                block / 2 % 3,
                block / 6,
            ],
            [32, lane, own, below, below | own, !(below | own)],
            [!below, 256, 1, 1, 1, 1],
        ]
        .concat()
    });
    for module in builds("spaces", BOTH_BUILDS) {
        let shape = Shape::new([2, 3, 2], [5, 7, 2]).with_shared(256);
        let out = module.run(
            "read_special_registers",
            shape,
            &[Arg::zeros(12 * 70 * 18 * 4)],
        );
        for (got, expected) in values::<u32>(&out[0]).chunks(18).zip(&expected) {
            assert_eq!(got, expected);
        }
    }
}
