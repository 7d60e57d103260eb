//! What the driver layer costs with everything off: a call, and a program's start under `run`.

mod support;

use std::ffi::c_void;
use std::hint::black_box;
use std::process::Command;

type GetCurrent = extern "C" fn(*mut *mut c_void) -> u32;

/// The median time of each job, in nanoseconds a round, with the jobs taking turns.
fn medians<const N: usize>(rounds: u32, jobs: [&dyn Fn(); N]) -> [f64; N] {
    support::medians(31, || {
        jobs.map(|job| {
            support::seconds(|| (0..rounds).for_each(|_| job())) * 1e9 / f64::from(rounds)
        })
    })
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let directory = tempfile::tempdir()?;
    let driver = directory.path().join("stand-in.so");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/clients/stand_in.c");
    assert!(
        Command::new("cc")
            .args(["-O2", "-shared", "-fPIC", source, "-o"])
            .arg(&driver)
            .status()?
            .success()
    );
    let builder = ocannl_debug::builder().default("no_config_file", true);
    builder
        .default("backend", "cuda")
        .default("cuda_driver_path", driver.display())
        .init()?;

    // SAFETY: both libraries export a function of this type, and stay loaded.
    let (direct, layered) = unsafe {
        let real = Box::leak(Box::new(libloading::Library::new(&driver)?));
        let find = |library: &libloading::Library| {
            library.get::<GetCurrent>("cuCtxGetCurrent").map(|f| *f)
        };
        (
            find(real)?,
            *cudarc::driver::sys::culib().get::<GetCurrent>(b"cuCtxGetCurrent")?,
        )
    };
    let call = |function: GetCurrent| assert_eq!(black_box(function)(&mut std::ptr::null_mut()), 0);
    let [direct, layered] = medians(1_000_000, [&|| call(direct), &|| call(layered)]);
    println!(
        "a call:   {direct:.1} ns direct, {layered:.1} ns through the layer ({:+.1} ns)",
        layered - direct
    );

    let start = |words: &[&str]| {
        assert!(
            Command::new(words[0])
                .args(&words[1..])
                .status()
                .unwrap()
                .success()
        )
    };
    let under = |level| {
        start(&[
            env!("CARGO_BIN_EXE_ocannl-debug"),
            "run",
            "--backend=cpu",
            level,
            "--",
            "true",
        ])
    };
    let times = medians(
        3,
        [&|| start(&["true"]), &|| under("--log-level=1"), &|| {
            under("--log-level=2")
        }],
    );
    let [alone, quiet, debugging] = times.map(|nanoseconds| nanoseconds / 1e6);
    println!(
        "a start:  {alone:.1} ms alone, {:+.1} ms under `run`, {:+.1} ms at log_level=2",
        quiet - alone,
        debugging - alone
    );
    Ok(())
}
