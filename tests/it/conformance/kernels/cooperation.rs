//! Threads that wait for each other.

use super::{BOTH_BUILDS, builds, per_thread};
use crate::conformance::device::{Arg, Device, Shape, values};

#[test]
fn a_scan_crosses_warps_at_a_barrier() {
    let input = per_thread(2048, |i| i * i % 97);
    let expected = per_thread(2048, |i| {
        input[i as usize / 1024 * 1024..=i as usize]
            .iter()
            .sum::<u32>()
    });
    for module in builds("cooperation", BOTH_BUILDS) {
        let out = module.run("scan", Shape::line(2, 1024), &[Arg::buffer(&input)]);
        assert_eq!(values::<u32>(&out[0]), expected);
    }
}

#[test]
fn barriers_reduce_predicates_and_forget_exited_threads() {
    let expected = per_thread(70, |t| 2410 + if (20..64).contains(&t) { 0 } else { 10000 });
    for module in builds("cooperation", BOTH_BUILDS) {
        assert_eq!(module.results::<i32>("count_at_barriers", 70, 70), expected);
    }
}

#[test]
fn named_barriers_pair_a_producer_with_a_consumer() {
    let expected = per_thread(32, |lane| 1234 * (31 - lane));
    for module in builds("cooperation", BOTH_BUILDS) {
        assert_eq!(
            module.results::<u32>("produce_and_consume", 96, 32),
            expected
        );
    }
}

#[test]
fn warp_operations_wait_for_lanes_on_other_paths() {
    let iterate = |t: u32| (0..t % 5).fold(t, |x, _| x.wrapping_mul(x) + 1);
    let sum = (0..32).map(iterate).fold(0, u32::wrapping_add);
    let expected = per_thread(32, |t| {
        let other = t ^ 1;
        let first = if t % 2 == 1 {
            2 * (200 + other)
        } else {
            100 + other
        };
        let offered = if other % 3 == 0 { 7 * other } else { other };
        let second = offered + if t % 3 == 0 { 0 } else { 1000 };
        [
            first,
            second,
            u32::MAX,
            sum,
            if t % 4 == 3 { 0 } else { 0x5555_5555 },
        ]
    });
    for module in builds("cooperation", BOTH_BUILDS) {
        let out = module.results::<u32>("meet_after_diverging", 32, 160);
        assert_eq!(out, expected.concat());
    }
}

#[test]
fn diverged_lanes_reconverge() {
    for module in builds("cooperation", BOTH_BUILDS) {
        let out = module.results::<u32>("reconverge", 32, 34);
        let odd_sums: u32 = (1..32).step_by(2).map(|t| t * (t - 1) / 2).sum();
        let remainders: u32 = (2..32).step_by(4).map(|t| t % 5).sum();
        assert_eq!(out[32..], [odd_sums, remainders]);
        // The ISA lets a GPU stay diverged; the CPU backend promises not to.
        if !Device::is_gpu() {
            assert_eq!(out[..32], [u32::MAX; 32]);
        }
    }
}

#[test]
fn atomics_from_many_blocks_lose_nothing() {
    let (blocks, threads) = (40, 96);
    let n = blocks * threads;
    for module in builds("cooperation", BOTH_BUILDS) {
        let args = [Arg::zeros(56), Arg::zeros(n as usize * 4)];
        let out = module.run("accumulate", Shape::line(blocks, threads), &args);
        let totals = &out[0];
        assert_eq!(
            values::<u64>(totals)[0],
            u64::from(n / 16) * ((1 << 33) + 1)
        );
        assert_eq!(values::<f64>(totals)[1], f64::from(n * (n - 1) / 2));
        assert_eq!(values::<f32>(totals)[4], n as f32 / 2.0);
        assert_eq!(values::<i32>(totals)[5..7], [6 - n as i32, n as i32]);
        let bins = per_thread(7, |bin| (0..n).filter(|t| t * t % 7 == bin).count() as u32);
        assert_eq!(values::<u32>(totals)[7..], bins);
        let mut owners = values::<u32>(&out[1]);
        owners.sort();
        assert_eq!(owners, per_thread(n, |t| t));
    }
}

#[test]
fn a_lock_is_released_while_its_warp_spins() {
    for module in builds("cooperation", BOTH_BUILDS) {
        let out = module.run(
            "take_lock",
            Shape::line(3, 40),
            &[Arg::zeros(4), Arg::zeros(4)],
        );
        assert_eq!(values::<i32>(&out.concat()), [0, 120]);
    }
}

#[test]
fn a_thread_that_spins_on_a_later_one_makes_progress() {
    for module in builds("cooperation", BOTH_BUILDS) {
        let out = module.results::<u32>("relay", 70, 71);
        assert_eq!(out[..70], per_thread(70, |t| 69 - t));
    }
}

#[test]
fn a_block_can_wait_for_one_that_started_earlier() {
    for module in builds("cooperation", BOTH_BUILDS) {
        let args = [Arg::zeros(4), Arg::zeros(500 * 4)];
        let out = module.run("chain_blocks", Shape::line(500, 64), &args);
        assert_eq!(
            values::<u32>(&out[1]),
            per_thread(500, |i| (i + 1) * (i + 2) / 2)
        );
    }
}

#[test]
fn asynchronous_copies_fill_short_sources_with_zeros() {
    let input = per_thread(256, |i| 1000 + i as i32);
    let expected = per_thread(256, |i| {
        let (source, word) = (31 - i as usize / 8, i as usize % 8);
        match word {
            0..4 if word >= source % 5 => 0,
            6 if source % 5 == 1 => 0,
            7 => -1,
            _ => input[8 * source + word],
        }
    });
    for module in builds("cooperation", BOTH_BUILDS) {
        let args = [Arg::zeros(256 * 4), Arg::buffer(&input)];
        let out = module.run("copy_asynchronously", Shape::line(1, 32), &args);
        assert_eq!(values::<i32>(&out[0]), expected);
    }
}
