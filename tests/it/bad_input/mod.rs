//! Input that is damaged, or past a limit, gets a message: never a panic, a hang or all the memory.

mod finds;
mod floods;
mod limits;
mod prompt;
#[path = "../../../fuzz/src/targets/mod.rs"]
mod targets;

use std::panic::catch_unwind;

use ocannl_debug::config::{Error, Settings, Sources};

use targets::{Mutator, TARGETS};

use crate::support::{child, command_path, in_child, is_full, limit};

/// A test for each fuzz target.
macro_rules! survives_seeded_changes {
    ($($target:ident),+) => {
        mod survives_seeded_changes {
            $(#[test]
            fn $target() {
                // A replay enters its buffers in the process's one model.
                super::in_child(|| super::change_seeds(stringify!($target)));
            })+
        }
        const _: () = assert!([$(stringify!($target)),+].len() == TARGETS.len());
    };
}
survives_seeded_changes!(
    config, specs, ptx, image, npy, journal, findings, capture, nvcc, debug_info, stepper
);

fn change_seeds(name: &str) {
    let target = TARGETS.iter().find(|target| target.name == name).unwrap();
    let (mutator, mut rng) = (Mutator::new(target), fastrand::Rng::with_seed(12));
    let inputs = if is_full() { 20_000 } else { 200 };
    let (mut accepted, mut finds) = (0, Vec::new());
    for _ in 0..inputs {
        let mut input = rng.choice(mutator.seeds()).unwrap().clone();
        (0..rng.u8(..4)).for_each(|_| mutator.change(&mut input, &mut rng));
        match catch_unwind(|| (target.read)(&input)) {
            Ok(is_accepted) => accepted += usize::from(is_accepted),
            Err(_) => finds.push(input),
        }
    }
    if let Some(shortest) = finds.iter().min_by_key(|input| input.len()) {
        panic!(
            "{} finds, such as b\"{}\"",
            finds.len(),
            shortest.escape_ascii()
        );
    }
    // Seeds that have gone stale would all be refused.
    let is_mixed = (inputs / 10..inputs).contains(&accepted);
    assert!(is_mixed, "{accepted} of {inputs} were accepted");
}

const HEADER: &str = ".version 8.0\n.target sm_80\n.address_size 64\n";

/// The start of a command line that gives each process 512 MiB and a minute of CPU time.
const UNDER_CAPS: [&str; 4] = [
    "sh",
    "-c",
    "ulimit -d 524288 && ulimit -t 60 && exec \"$@\"",
    "sh",
];

/// Types at the stepper's prompt, with both it and the program under those caps. Gives all that they said.
#[track_caller]
fn step(typed: impl AsRef<[u8]>, program: impl FnOnce()) -> String {
    let start = [
        "sh",
        "-c",
        "\"$@\" <typed >said; status=$?; cat said; exit $status",
        "sh",
    ];
    let command = command_path();
    // Each thread's stack counts against the cap.
    let step = [command.to_str().unwrap(), "step", "--cpu-threads=2", "--"];
    let wrapper = UNDER_CAPS.into_iter().chain(start).chain(step);
    let ran = child()
        .file("typed", typed)
        .under(wrapper)
        .run(program)
        .success();
    ran.stdout + &ran.stderr
}

/// Runs `piece` in a child that is killed past 256 MiB or ten seconds of CPU time.
#[track_caller]
fn capped(piece: impl FnOnce()) {
    in_child(|| {
        limit(libc::RLIMIT_DATA, 256 << 20);
        limit(libc::RLIMIT_CPU, 10);
        piece();
    });
}

fn settings_from(key: &str, value: &str) -> Result<Settings, Error> {
    let sources = Sources {
        args: vec!["program".into(), format!("--ocannl_{key}={value}").into()],
        ..Sources::default()
    };
    sources.resolve()
}

/// Writes a config file in the working directory, and reads it.
fn settings_in(name: &str, text: &str) -> Result<Settings, Error> {
    std::fs::write(name, text).unwrap();
    settings_from("config", name)
}

/// A `.npy` file of bytes, by column.
fn npy(shape: &str, data: &[u8]) -> Vec<u8> {
    targets::npy::file("|u1", "True", &format!("({shape})"), data)
}
