//! The frozen sample of the format, and what `replay` makes of copies that were tampered with.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;

macro_rules! frozen {
    ($($name:literal)*) => {
        [$(($name, include_bytes!(concat!("../../data/capture-v1/", $name)))),*]
    };
}

/// saxpy on 8 elements: `y = 2 x + y`, with `x[i] = i` and `y[i] = 1`.
const FROZEN: [(&str, &[u8]); 7] = frozen!(
    "capture.json" "results.json" "module.ptx" "saxpy.cu" "x.before.npy" "y.before.npy" "y.after.npy"
);

/// Replays a copy of the sample, after `change` has had its directory.
fn replay_after(change: impl FnOnce(&Path)) -> Ran {
    let root = TempDir::new().unwrap();
    let capture = root.path().join("capture");
    fs::create_dir(&capture).unwrap();
    for (name, bytes) in FROZEN {
        fs::write(capture.join(name), bytes).unwrap();
        fs::write(root.path().join(name), bytes).unwrap();
    }
    fs::write(root.path().join("secret"), "hunter2\n".repeat(20)).unwrap();
    change(&capture);
    command(root.path(), &[&"replay", &"capture"])
}

fn edit(file: PathBuf, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(&file).unwrap();
    change(&mut bytes);
    fs::write(file, bytes).unwrap();
}

fn set(file: PathBuf, pointer: &str, value: Value) {
    edit(file, |bytes| {
        let mut all: Value = serde_json::from_slice(bytes).unwrap();
        let (parent, key) = pointer.rsplit_once('/').unwrap();
        all.pointer_mut(parent).unwrap()[key] = value;
        *bytes = all.to_string().into();
    });
}

#[track_caller]
fn assert_refused(ran: Ran, reason: &str) {
    assert_eq!(
        (ran.status().code(), ran.stdout.as_str()),
        (Some(2), ""),
        "{}",
        ran.stderr
    );
    ran.assert_logged(&["error: capture: ", reason]);
}

#[test]
fn the_frozen_sample_replays_however_its_text_was_saved() {
    let as_on_windows = |capture: &Path| {
        for (name, _) in FROZEN.iter().filter(|(name, _)| !name.ends_with(".npy")) {
            edit(capture.join(name), |bytes| {
                *bytes = format!(
                    "\u{feff}{}",
                    str::from_utf8(bytes).unwrap().replace('\n', "\r\n")
                )
                .into();
            });
        }
    };
    for ran in [replay_after(|_| {}), replay_after(as_on_windows)] {
        let ran = ran.success();
        assert_has(&ran.stdout, "saxpy<<<1, 32>>>(2.0, x, y, 8)");
        assert_has(&ran.stdout, "The results match the saved ones.");
    }
}

#[test]
fn an_edited_argument_or_input_changes_the_results() {
    let ran = replay_after(|capture| {
        set(
            capture.join("capture.json"),
            "/buffers/0/before/checksum",
            Value::Null,
        );
        edit(capture.join("x.before.npy"), |bytes| {
            *bytes.last_chunk_mut().unwrap() = 10.0_f32.to_le_bytes();
        });
    });
    assert_has(
        &ran.success().stdout,
        "y: 1 element of type f32, the first at index 7: 21 now, 15 in the capture",
    );
}

#[test]
fn an_edited_input_of_another_type_is_refused() {
    for (descr, name) in [("<i4", "i32"), ("<u4", "u32")] {
        let ran = replay_after(|capture| {
            set(
                capture.join("capture.json"),
                "/buffers/0/before/checksum",
                Value::Null,
            );
            edit(capture.join("x.before.npy"), |bytes| {
                let at = bytes.windows(3).position(|it| it == b"<f4").unwrap();
                bytes[at..at + 3].copy_from_slice(descr.as_bytes());
            });
        });
        assert_refused(
            ran,
            &format!("x.before.npy holds {name}, but x was saved as f32"),
        );
    }
}

#[test]
fn a_manifest_that_lies_is_refused_with_the_reason() {
    #[rustfmt::skip]
    let cases = [
        ("/version", json!(2), "its format has version 2"),
        ("/kernel", json!("gemm"), "it has no kernel `gemm`"),
        ("/block", json!([2048, 1, 1]), "a block has 2048 threads"),
        ("/grid", json!([0, 1, 1]), "the grid is (0,1,1)"),
        ("/dynamic_shared", json!(4e9 as u32), "4000000000 bytes of shared memory"),
        ("/arguments", json!(["00"]), "the saved ones have [1]"),
        ("/arguments", json!(["0é"]), "not pairs of hexadecimal digits"),
        ("/ptx", json!([]), "it names 0 files of PTX"),
        ("/ptx", json!(["../module.ptx"]), "only files directly in the directory"),
        ("/ptx", json!(["saxpy.cu"]), "saxpy.cu: line"),
        ("/sources/0/file", json!("../secret"), "only files directly in the directory"),
        ("/buffers/0/before/file", json!("../x.before.npy"), "only files directly in the directory"),
        ("/buffers/0/before", Value::Null, "x has no file"),
        ("/buffers/0/address", json!("0xffffffffffffffff"), "x has addresses that no device has"),
        ("/buffers/0/bytes", json!(64), "has 32 bytes of x, not 64"),
        ("/buffers/0/bytes", json!(1_u64 << 50), "x overlaps y"),
        ("/buffers/1/bytes", json!(1_u64 << 50), "more than `cpu_memory`"),
        ("/buffers/0/parts", json!([[16, 32]]), "x has parts that are out of order, or outside it"),
    ];
    for (pointer, value, reason) in cases {
        assert_refused(
            replay_after(|it| set(it.join("capture.json"), pointer, value)),
            reason,
        );
    }
    let ran = replay_after(|it| set(it.join("results.json"), "/changed/0/buffer", json!(9)));
    assert_refused(ran, "results for buffer 9");
}

#[test]
fn a_file_that_is_cut_missing_changed_or_a_link_is_refused() {
    for (name, _) in FROZEN {
        let linked = replay_after(|capture| {
            fs::remove_file(capture.join(name)).unwrap();
            std::os::unix::fs::symlink(format!("../{name}"), capture.join(name)).unwrap();
        });
        assert_refused(linked, &format!("{name}: it is a link"));
        if name != "results.json" {
            assert_refused(
                replay_after(|it| fs::remove_file(it.join(name)).unwrap()),
                name,
            );
        }
        if name != "saxpy.cu" {
            assert_refused(
                replay_after(|it| edit(it.join(name), |it| it.truncate(it.len() * 2 / 3))),
                name,
            );
        }
    }
    let flipped =
        replay_after(|it| edit(it.join("y.after.npy"), |it| *it.last_mut().unwrap() ^= 1));
    assert_refused(flipped, "y.after.npy does not match its checksum");
}

#[test]
fn a_capture_reaches_nothing_outside_itself() {
    let ran = replay_after(|capture| {
        let secret = capture.with_file_name("secret");
        edit(capture.join("module.ptx"), |bytes| {
            let text = str::from_utf8(bytes).unwrap();
            *bytes = text
                .replace("examples/kernels/saxpy.cu", secret.to_str().unwrap())
                .into();
        });
        edit(capture.join("capture.json"), |bytes| {
            *bytes = str::from_utf8(bytes)
                .unwrap()
                .replace("08000000", "20000000")
                .into();
        });
        set(capture.join("capture.json"), "/call", json!("\u{1b}[2J"));
        set(
            capture.join("capture.json"),
            "/buffers/0/name",
            json!("\u{1b}[2J"),
        );
    });
    ran.assert_logged(&["error[bounds]", "secret:"]);
    assert!(!ran.stderr.contains("hunter2") && !(ran.stdout + &ran.stderr).contains('\u{1b}'));

    replay_after(|capture| {
        fs::write(
            capture.join("ocannl_config"),
            "log_dir=../elsewhere\nchecks=all",
        )
        .unwrap();
        let ran = command(capture, &[&"replay", &"."]);
        ran.assert_logged(&["is inside the capture, which is not trusted with settings"]);
        assert!(!capture.with_file_name("elsewhere").exists());
    });
}

#[test]
fn a_new_capture_is_written_as_the_frozen_one_was() {
    let source = include_str!("../../../examples/kernels/saxpy.cu");
    let child = on_cpu().file("examples/kernels/saxpy.cu", source);
    let ran = child.set("capture_kernels", "saxpy").run(|| {
        let (_gpu, module) = (
            Gpu::new(),
            load(include_str!("../../../examples/kernels/saxpy.ptx")),
        );
        let (x, y) = (floats((0..8).map(|index| index as f32)), floats([1.0; 8]));
        ocannl_debug::name(&x, "x");
        ocannl_debug::name(&y, "y");
        ocannl_debug::tensor::declare_at(x, ocannl_debug::tensor::Element::F32, [2, 4]).unwrap();
        start(
            function(module, "saxpy"),
            [1, 32],
            DEFAULT,
            args![2.0_f32, x, y, 8],
        );
    });
    let capture = capture_of(&ran.success(), "0001-saxpy");
    assert_eq!(capture.read_dir().unwrap().count(), FROZEN.len());
    for (name, frozen) in FROZEN {
        let written = fs::read(capture.join(name)).unwrap();
        if name == "capture.json" {
            let [written, frozen] = [&written, frozen].map(|bytes| {
                let mut manifest: Value = serde_json::from_slice(bytes).unwrap();
                for varying in [
                    "/call_site",
                    "/arguments/1",
                    "/arguments/2",
                    "/buffers/0/address",
                    "/buffers/1/address",
                ] {
                    manifest.pointer_mut(varying).unwrap().take();
                }
                manifest
            });
            assert_eq!(written, frozen);
        } else if name != "module.ptx" && name != "saxpy.cu" {
            assert_eq!(written, frozen, "{name}");
        }
    }
}

#[test]
fn an_overrun_into_the_next_buffer_is_found() {
    let pointer = |address: u64| json!(format!("{:016x}", address.swap_bytes()));
    replay_after(|capture| {
        // As a GPU packs them: `y` follows `x` at once. A ninth element of `x` is then `y`'s first.
        for (field, value) in [
            ("/buffers/0/address", json!("0x7f0000000000")),
            ("/buffers/1/address", json!("0x7f0000000020")),
            (
                "/arguments",
                json!([
                    "00000040",
                    pointer(0x7f00_0000_0004),
                    pointer(0x7f00_0000_0020),
                    "08000000"
                ]),
            ),
        ] {
            set(capture.join("capture.json"), field, value);
        }
        let ran = command(
            capture.parent().unwrap(),
            &[&"replay", &"--checks=bounds", &capture],
        );
        ran.assert_logged(&[
            "read past the end of x",
            "saxpy.cu:5",
            "at offset 32, by thread (7,0,0)",
            "another buffer lies there",
        ]);
    });
}
