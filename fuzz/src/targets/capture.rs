//! A capture's two JSON files: opened, compared with another capture, loaded and replayed. Its PTX
//! and its `.npy` files stay as they are, since those have targets of their own.

use std::fs;
use std::hint::black_box;
use std::path::PathBuf;
use std::sync::LazyLock;

use ocannl_debug::config::{Settings, Sources};
use ocannl_debug_layer::driver::{Model, model};
use ocannl_debug_tools::replay::capture::Capture;
use ocannl_debug_tools::replay::{Replay, diff};
use serde_json::{Value, json};

use super::{Target, in_repository, scratch};

/// An input is `capture.json`, and after a NUL perhaps `results.json`.
pub const CAPTURE: Target = Target {
    name: "capture",
    read,
    seeds,
    sources: &[
        "crates/tools/src/replay/capture/format.rs",
        "crates/trace/src/op/layout.rs",
    ],
};

fn sample() -> PathBuf {
    in_repository("tests/data/capture-v1")
}

/// The frozen sample, and the same with each optional field in turn.
fn seeds() -> Vec<Vec<u8>> {
    let [manifest, results] = ["capture.json", "results.json"]
        .map(|name| serde_json::from_slice::<Value>(&fs::read(sample().join(name)).unwrap()));
    let (manifest, mut results) = (manifest.unwrap(), results.unwrap());
    results["changed"][0]["after"]["checksum"] = Value::Null;
    let seed = |fields: Value| {
        let mut manifest = manifest.clone();
        let buffer = manifest["buffers"][1].as_object_mut().unwrap();
        buffer.extend(fields.as_object().unwrap().clone());
        format!("{manifest:#}\0{results:#}").into_bytes()
    };
    let fields = [
        json!({}),
        json!({"bytes": 4096, "parts": [[0, 16], [20, 16]], "mapping": true}),
        json!({"bytes": 40, "parts": [[0, 32]], "unwritten": [[4, 4], [8, 16]]}),
        json!({"variable": "table", "types": [[0, "f16"], [6, "u8"], [8, "f64"]]}),
        json!({"declared": {"element": "i16", "shape": [2, 2, 4]}}),
        json!({"freed": true, "before": null}),
    ];
    fields.map(seed).into()
}

fn read(input: &[u8]) -> bool {
    static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
        let args = [
            "fuzz",
            "--ocannl_cpu_memory=64MiB",
            "--ocannl_cpu_threads=1",
        ];
        let args = args.map(Into::into).into();
        Sources {
            args,
            ..Sources::default()
        }
        .resolve()
        .unwrap()
    });
    let directory = scratch("capture");
    if fs::create_dir(&directory).is_ok() {
        for file in sample().read_dir().unwrap().map(Result::unwrap) {
            fs::copy(file.path(), directory.join(file.file_name())).unwrap();
        }
    }
    let mut texts = input.splitn(2, |&byte| byte == 0);
    let manifest = texts.next().unwrap_or_default();
    fs::write(directory.join("capture.json"), manifest).unwrap();
    match texts.next() {
        Some(results) => fs::write(directory.join("results.json"), results).unwrap(),
        None => _ = fs::remove_file(directory.join("results.json")),
    }

    let Ok(capture) = Capture::open(&directory) else {
        return false;
    };
    let [changed, sound] = [[directory], [sample()]];
    for pair in [
        [&changed[..], &sound],
        [&sound, &changed],
        [&changed, &changed],
    ] {
        black_box(diff::compare(pair, &SETTINGS).is_ok());
    }
    let Ok(replay) = Replay::load(capture, None, &SETTINGS) else {
        return false;
    };
    assert!(!replay.heading().contains('\x1b'));
    // A large grid takes long by right.
    let grid = serde_json::from_slice::<Value>(manifest).unwrap_or_default()["grid"].take();
    if (0..3).all(|axis| grid[axis].as_u64().is_some_and(|blocks| blocks <= 4)) {
        // A replay is for a process that has no buffers yet.
        *model() = Model::default();
        black_box(replay.run().is_ok());
    }
    true
}
