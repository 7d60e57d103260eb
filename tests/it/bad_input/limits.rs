//! Each input that `docs/limits.md` says is refused is refused with its reason, under a cap on
//! memory and time.

use std::fs;
use std::io::{self, BufReader, Read};

use ocannl_debug::tensor::Tensor;
use ocannl_debug_ptx::Module;
use ocannl_debug_step::front::dap::read_message;
use ocannl_debug_step::{Expression, read_all_debug_info};
use ocannl_debug_sys::image::{Architecture, Image};
use ocannl_debug_tools::replay::Replay;
use ocannl_debug_tools::replay::capture::Capture;
use serde_json::{Value, json};

use super::{HEADER, capped, npy, settings_from, settings_in};
use crate::driver::harness::*;
use crate::support::{child, is_full};

#[track_caller]
fn assert_refused<T>(result: Result<T, impl ToString>, reason: &str) {
    let Err(error) = result else {
        panic!("it was accepted, despite: {reason}");
    };
    let message = error.to_string();
    assert!(message.contains(reason), "{reason}: {message}");
    assert!(message.len() < 20_000, "{reason}: a flood");
}

#[test]
fn settings() {
    capped(|| {
        let huge = fs::File::create("huge").unwrap();
        huge.set_len(1 << 33).unwrap();
        assert_refused(settings_from("config", "huge"), "limit of 1 MiB");
        assert_refused(settings_from("config", "/dev/zero"), "not a regular file");

        for name in ["dialect", "a.toml"] {
            let line = |bytes: usize| format!("\n{:bytes$}\n", "keep_runs = 2");
            assert_eq!(settings_in(name, &line(16_384)).unwrap().keep_runs, 2);
            let too_long = settings_in(name, &line(16_385));
            assert_refused(too_long, "line 2 is longer than the limit of 16 KiB");

            let entries = |count| -> String {
                let entry = |number| format!("virtualize_{number}=1\n");
                (0..count).map(entry).collect()
            };
            assert_eq!(
                settings_in(name, &entries(1000)).unwrap().inert().count(),
                1000
            );
            let too_many = settings_in(name, &entries(1001));
            assert_refused(too_many, "more entries than the limit of 1000");
        }
        let nested = format!("vlog = {}{}", "[".repeat(8000), "]".repeat(8000));
        assert_refused(settings_in("a.toml", &nested), "recurs");
        let key = |depth| format!("app{} = 1", ".a".repeat(depth));
        assert!(
            settings_in("a.toml", &key(16))
                .unwrap()
                .warnings()
                .is_empty()
        );
        assert_refused(settings_in("a.toml", &key(17)), "1 to 16 parts");
        let ignored = settings_in("dialect", &key(8000)).unwrap();
        assert!(ignored.warnings()[0].message().starts_with("unknown key"));

        let entries = "a=1,".repeat(4096);
        settings_from("verbosity", &entries).unwrap();
        assert_refused(
            settings_from("verbosity", &(entries + "3")),
            "limit of 16 KiB",
        );
        assert_refused(
            settings_from("log_filter", "info/(a{1000}){1000}"),
            "size limit",
        );
        let nested = format!("info/{}a{}", "(".repeat(51), ")".repeat(51));
        assert_refused(settings_from("log_filter", &nested), "nest");
    });
}

fn kernel(body: &str) -> String {
    format!("{HEADER}.entry k() {{ .reg .b32 %r; {body} }}")
}

#[test]
fn ptx() {
    capped(|| {
        let registers = |number| format!(".func f{number}() {{ .reg .b32 %r<2000000>; }}");
        let functions: String = (0..10_000).map(registers).collect();
        let top_level = |text: &str| format!("{HEADER}{text}");
        for (text, limit) in [
            (kernel(&("{".repeat(100_000) + &"}".repeat(100_000))), 1024),
            (
                kernel(&format!("mov.u32 %r, {}1;", "(".repeat(100_000))),
                64,
            ),
            (
                kernel(&format!("mov.u32 %r, {}1;", "-".repeat(100_000))),
                64,
            ),
            (kernel(&format!("ret{};", ".uni".repeat(100_000))), 16),
            (kernel(".reg .b32 %many<4000000000>;"), 1 << 22),
            (kernel(".reg .b32 %a<4000000>, %b<4000000>;"), 1 << 22),
            (top_level(&functions), 1 << 22),
            (top_level(".global .b32 many<4000000000>;"), 4096),
            (kernel(".local .b32 many<4000000000>;"), 4096),
            (kernel(".local .b8 stack[600000];"), 512 << 10),
            (kernel(".shared .b32 huge[100000000];"), 16 << 20),
            (top_level(".global .align 2097152 .b8 aligned;"), 1 << 20),
            (
                top_level(".global .b64 huge[1 << 40][1 << 40];"),
                1_u64 << 40,
            ),
            (
                top_level(&format!(".global .b8 a{};", "[1]".repeat(1000))),
                64,
            ),
            (
                top_level(".global .b8 a[2][1 << 35] = {{1}, {2}};"),
                1 << 30,
            ),
            (
                top_level(".entry k(.param .b8 big[40000]) { ret; }"),
                32_764,
            ),
        ] {
            assert_refused(Module::parse(&text), &format!("the limit of {limit}"));
        }

        let length = (1 << 30) + 1;
        // SAFETY: the new mapping is read-only and full of NULs, which are UTF-8. It costs no memory.
        let text = unsafe {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            let start = libc::mmap(std::ptr::null_mut(), length, libc::PROT_READ, flags, -1, 0);
            assert_ne!(start, libc::MAP_FAILED);
            str::from_utf8_unchecked(std::slice::from_raw_parts(start.cast(), length))
        };
        assert_refused(Module::parse(text), "the limit of 1073741824");
    });
    // To reach this one takes a text that long, and a gigabyte.
    if is_full() {
        let run = || assert_refused(Module::parse(&kernel(&"ret;".repeat(1 << 23))), "8388608");
        child().run(run).success();
    }
}

#[test]
fn images() {
    capped(|| {
        let samples: [&[u8]; 2] = [
            include_bytes!("../../../crates/sys/tests/data/lz4.fatbin"),
            include_bytes!("../../../crates/sys/tests/data/zstd.fatbin"),
        ];
        for sample in samples {
            // The first entry, for sm_75, starts at 16, and says at its 56th byte what it expands to.
            let mut fatbin = sample.to_vec();
            fatbin[72..80].copy_from_slice(&((64_u64 << 20) + 1).to_le_bytes());
            let ptx = Image::from_bytes(&fatbin).ptx(Architecture(75));
            assert_refused(ptx, "the limit of 67108864");
        }
    });
}

#[test]
fn what_the_stepper_reads() {
    capped(|| {
        let endless =
            |start: &'static str| BufReader::new(start.as_bytes().chain(io::repeat(b'a')));
        let longest = read_message(&mut endless("Content-Length: 16777216\r\n\r\n"));
        assert_eq!(longest.unwrap().unwrap().len(), 16 << 20);
        let too_long = read_message(&mut endless("Content-Length: 16777217\r\n\r\n"));
        assert_refused(too_long, "the limit of 16777216");
        assert_refused(read_message(&mut endless("Name: ")), "expected a header");
        for (opening, closing) in [
            ("(", ")"),
            ("-", ""),
            ("a[", "]"),
            ("1?1:", ""),
            ("(int)", ""),
            ("", ".a"),
        ] {
            let deep = opening.repeat(1 << 20) + "a" + &closing.repeat(1 << 20);
            assert_refused(deep.parse::<Expression>(), "the limit of 100");
        }

        // A unit of DWARF 2 that holds nothing but blocks within blocks.
        let blocks = 100_000;
        let ptx = format!(
            "{}\n.file 1 \"k.cu\"
            .section .debug_abbrev {{ .b8 1, 17, 1, 0, 0, 2, 11, 1, 0, 0, 0 }}
            .section .debug_info {{ .b32 {} .b8 2, 0, 0, 0, 0, 0, 8, 1{}{} }}",
            kernel(".loc 1 1 1\nret;"),
            9 + 2 * blocks,
            ", 2".repeat(blocks),
            ", 0".repeat(blocks + 1),
        );
        assert!(read_all_debug_info(&ptx) > 0);
    });
}

#[test]
fn what_the_cpu_device_is_asked_for() {
    capped(|| {
        let gpu = Gpu::new();
        let format = CUarray_format::CU_AD_FORMAT_FLOAT;
        let array = with!(CUDA_ARRAY_DESCRIPTOR {
            Width: 1 << 31,
            Height: 1 << 31,
            Format: format,
            NumChannels: 4
        });
        fails!(
            CUDA_ERROR_INVALID_VALUE,
            cuArrayCreate_v2(&mut null_mut(), &array)
        );

        let empty = function(load(&kernel("ret;")), "k");
        fails!(
            CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE,
            cuLaunchCooperativeKernel(empty, 1 << 30, 1, 1, 1024, 1, 1, 0, DEFAULT, null_mut())
        );
        let shared = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        fails!(
            CUDA_ERROR_INVALID_VALUE,
            cuFuncSetAttribute(empty, shared, i32::MAX)
        );

        let graph = get!(|out| cuGraphCreate(out, 0));
        let handle = get!(|out| cuGraphConditionalHandleCreate(out, graph, gpu.context, 0, 0));
        let mut node = with!(CUgraphNodeParams {
            type_: CUgraphNodeType::CU_GRAPH_NODE_TYPE_CONDITIONAL
        });
        node.__bindgen_anon_1.conditional = with!(CUDA_CONDITIONAL_NODE_PARAMS {
            handle: handle,
            type_: CUgraphConditionalNodeType::CU_GRAPH_COND_TYPE_SWITCH,
            size: u32::MAX,
            ctx: gpu.context
        });
        fails!(
            CUDA_ERROR_INVALID_VALUE,
            cuGraphAddNode_v2(&mut null_mut(), graph, null(), null(), 0, &mut node)
        );
    });
}

#[test]
fn tensors() {
    capped(|| {
        let ones = "1,".repeat(64);
        Tensor::read_npy(&npy(&ones, &[7])).unwrap();
        assert_refused(Tensor::read_npy(&npy(&(ones + "1"), &[7])), "64 dimensions");
        assert_refused(
            Tensor::read_npy(&npy("1000000,1000000", &[7])),
            "but 1 follow",
        );
        assert_refused(Tensor::load_npy("/dev/zero"), "lacks NumPy's signature");
    });
}

#[test]
fn captures() {
    capped(|| {
        let sample = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/capture-v1");
        for file in fs::read_dir(sample).unwrap().map(Result::unwrap) {
            fs::copy(file.path(), file.file_name()).unwrap();
        }
        let huge = fs::File::create("huge").unwrap();
        huge.set_len(1 << 33).unwrap();
        let sound: Value = serde_json::from_slice(&fs::read("capture.json").unwrap()).unwrap();
        let settings = settings_from("cpu_memory", "1GiB").unwrap();
        for (pointer, value, reason) in [
            ("/ptx", json!(["huge"]), "no more than 256"),
            ("/ptx", json!(vec!["module.ptx"; 1025]), "1025 files of PTX"),
            ("/buffers/1/bytes", json!(1 << 30), "more than `cpu_memory`"),
            ("/buffers/1/before/file", json!("huge"), "no more than"),
            ("/dynamic_shared", json!(1 << 30), "no device allows"),
        ] {
            let mut manifest = sound.clone();
            *manifest.pointer_mut(pointer).unwrap() = value;
            fs::write("capture.json", manifest.to_string()).unwrap();
            let opened = Capture::open(".".as_ref()).map_err(Box::from);
            let loaded = opened.and_then(|capture| Replay::load(capture, None, &settings));
            assert_refused(loaded, reason);
        }
    });
}
