//! The traces of programs that use cudarc.

use cudarc::driver::{LaunchConfig, PushKernelArg};
use serde_json::json;

use super::fixture::json;
use crate::support::{Child, Ran, child, context};

/// Uploads, launches three times on each of two streams, and downloads.
fn saxpy(child: Child) -> Ran {
    let ran = child.set("console_level", "warn").run(|| {
        let context = context();
        let module = context
            .load_module(include_str!("../../../examples/kernels/saxpy.ptx").into())
            .unwrap();
        let kernel = module.load_function("saxpy").unwrap();
        for stream in [context.default_stream(), context.new_stream().unwrap()] {
            let x = stream.clone_htod(&[1.0f32; 256]).unwrap();
            let mut y = stream.alloc_zeros::<f32>(256).unwrap();
            for _ in 0..3 {
                let mut launch = stream.launch_builder(&kernel);
                // SAFETY: the arguments match the kernel's, and it stays within 256 elements.
                unsafe {
                    launch
                        .arg(&2.0f32)
                        .arg(&x)
                        .arg(&mut y)
                        .arg(&256)
                        .launch(LaunchConfig::for_num_elems(256))
                }
                .unwrap();
            }
            assert_eq!(stream.clone_dtoh(&y).unwrap(), [6.0; 256]);
            stream.synchronize().unwrap();
        }
    });
    ran.success()
}

#[test]
fn calls_are_recorded_with_their_sites_and_allocations_with_stacks() {
    let ran = saxpy(child().set("debug_backend", "db"));
    let query = |sql| json!(json(&ran.directory, &["sql", "--json", sql]));
    assert_eq!(
        query(
            "SELECT kernel, count(*) n, count(DISTINCT stream) streams, count(device_ns) timed, file FROM launches"
        ),
        json!([{ "kernel": "saxpy", "n": 6, "streams": 2, "timed": 0, "file": file!() }])
    );
    assert_eq!(
        query("SELECT sum(bytes) bytes, count(freed_ns) freed FROM allocations"),
        json!([{ "bytes": 4096, "freed": 4 }])
    );
    assert_eq!(
        query(
            "SELECT count(DISTINCT buffer) n FROM allocations JOIN frames USING (site) WHERE position > 0"
        ),
        json!([{ "n": 4 }])
    );
    assert_eq!(
        query("SELECT count(*) > 0 known FROM devices"),
        json!([{ "known": 1 }])
    );
}

#[test]
fn device_times_measure_each_piece_of_work_and_add_no_records() {
    let [plain, timed] = ["false", "true"]
        .map(|it| saxpy(child().set("debug_backend", "db").set("device_times", it)));
    let rows = json(
        &timed.directory,
        &[
            "sql",
            "--json",
            "SELECT count(*) n, min(start_ns >= time_ns AND start_ns + t.duration_ns <= ended_ns AND t.duration_ns > 0) sane \
            FROM launches l JOIN device_times t ON t.record = l.id, run",
        ],
    );
    assert_eq!(rows, [json!({ "n": 6, "sane": 1 })]);
    let [first, second] = [&plain, &timed].map(|ran| {
        ran.directory
            .join("log_files")
            .into_os_string()
            .into_string()
            .unwrap()
    });
    super::fixture::command(&plain.directory, &["diff", &first, &second]).success();
}
