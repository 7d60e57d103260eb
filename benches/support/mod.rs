//! How every benchmark takes its figures: as medians, with the jobs that it compares taking turns,
//! so that a busy moment on the machine falls on all of them.
#![allow(dead_code, reason = "each benchmark uses a part")]

use std::time::Instant;

/// The middle one of some samples.
pub fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    let mut samples: Vec<f64> = samples.into_iter().collect();
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// How long `job` takes.
pub fn seconds(job: impl FnOnce()) -> f64 {
    let start = Instant::now();
    job();
    start.elapsed().as_secs_f64()
}

/// The median of each of the figures that `round` gives.
pub fn medians<const N: usize>(rounds: usize, mut round: impl FnMut() -> [f64; N]) -> [f64; N] {
    let samples: Vec<[f64; N]> = (0..rounds).map(|_| round()).collect();
    std::array::from_fn(|job| median(samples.iter().map(|round| round[job])))
}
