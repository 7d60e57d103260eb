//! libFuzzer on the target that `FUZZ_TARGET` names. `fuzz/run` builds and starts it.
//!
//! An input is timed in CPU time, so that a loaded or suspended machine does not make a hang.

#![no_main]

mod targets;

use std::sync::LazyLock;
use std::{env, fs, ptr};

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};

use targets::{Mutator, TARGETS, Target};

/// An input that takes longer is a hang.
const SECONDS_PER_INPUT: libc::time_t = 5;
/// This is real time, since a deadlock takes no CPU time.
const SECONDS_TO_REPORT: u32 = 30;

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("FUZZ_TARGET").unwrap_or_default();
    let target = TARGETS.iter().find(|target| target.name == name);
    target.unwrap_or_else(|| panic!("there is no target `{name}`"))
});
static MUTATOR: LazyLock<Mutator> = LazyLock::new(|| Mutator::new(*TARGET));

fuzz_target!(init: start(), |input: &[u8]| {
    restart_timer();
    (TARGET.read)(input);
});

fuzz_mutator!(|buffer: &mut [u8], size: usize, most: usize, seed: u32| {
    if seed.is_multiple_of(3) {
        return fuzzer_mutate(buffer, size, most);
    }
    let mut input = buffer[..size].to_vec();
    MUTATOR.change(&mut input, &mut fastrand::Rng::with_seed(seed.into()));
    input.truncate(most);
    buffer[..input.len()].copy_from_slice(&input);
    input.len()
});

fn start() {
    fs::create_dir_all("corpus").unwrap();
    for (number, seed) in MUTATOR.seeds().iter().enumerate() {
        fs::write(format!("corpus/seed-{number}"), seed).unwrap();
    }
    // libFuzzer saves the input at an abort, and ends with its totals at SIGUSR1.
    translate::<{ libc::SIGABRT }>(libc::SIGPROF);
    translate::<{ libc::SIGUSR1 }>(libc::SIGXCPU);
}

fn translate<const TO: i32>(from: i32) {
    extern "C" fn raise<const TO: i32>(_: i32) {
        // SAFETY: `alarm` and `raise` may be called from a signal handler.
        unsafe {
            // libFuzzer's report allocates, and so never ends if the input was stopped inside `malloc`.
            if TO == libc::SIGABRT {
                libc::alarm(SECONDS_TO_REPORT);
            }
            libc::raise(TO);
        }
    }
    // SAFETY: the handler has the type that `signal` expects.
    unsafe { libc::signal(from, raise::<TO> as *const () as libc::sighandler_t) };
}

fn restart_timer() {
    let seconds = |tv_sec| libc::timeval { tv_sec, tv_usec: 0 };
    let timer = libc::itimerval {
        it_interval: seconds(0),
        it_value: seconds(SECONDS_PER_INPUT),
    };
    // SAFETY: the new value is valid, and the old one is not asked for.
    unsafe { libc::setitimer(libc::ITIMER_PROF, &timer, ptr::null_mut()) };
}
