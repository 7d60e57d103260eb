//! Launches on `cuda` that run on the CPU first.

use std::ffi::OsString;

use super::*;

fn shadowing(kernels: &str) -> Child {
    on_cuda().set("shadow_kernels", kernels)
}

/// The same with every check that follows a kernel.
fn checking(kernels: &str) -> Child {
    shadowing(kernels).set("checks", "bounds,uninit,races,barriers,nan,hang")
}

#[track_caller]
fn assert_clean(ran: &Ran, launches: &str) {
    ran.assert_logged(&[&format!("summary: shadowed {launches},")]);
    let is_clean = !["error[", "warning[", "not shadowed"]
        .iter()
        .any(|it| ran.stderr.contains(it));
    assert!(is_clean, "{}", ran.stderr);
}

fn under_run(flags: &[&str]) -> Child {
    let words = ["run"]
        .iter()
        .chain(flags)
        .chain(&["--"])
        .map(OsString::from);
    on_cuda().under([support::command_path().into()].into_iter().chain(words))
}

#[test]
fn an_overrun_a_race_and_a_nan_are_found_on_their_lines() {
    let details = [
        "4 bytes at offset 4000, by thread (104,0,0) of block (7,0,0), and 23 more",
        "shared `tile`",
        "of 0.0, 0.0 gave NaN",
    ];
    for ((kernel, check), detail) in BUGS.into_iter().zip(details) {
        let ran = under_run(&[
            "--checks=all",
            "--error-exitcode=7",
            &format!("--shadow-kernels={kernel}"),
        ])
        .run(|| Rig::new(FAULTY).launch(kernel));
        assert_eq!(ran.status().code(), Some(7), "{}", ran.stderr);
        ran.assert_logged(&[
            &format!("error[{check}]: "),
            &marked(check),
            "launched at tests/it/replay/",
        ]);
        assert_has(&ran.stderr, detail);
        assert_eq!(ran.stderr.matches("error[").count(), 1, "{}", ran.stderr);
        let findings = std::fs::read_to_string(run_of(&ran).join("findings.jsonl")).unwrap();
        assert_has(
            &findings,
            &format!(r#""kernel":"{kernel}","file":"{SOURCE_PATH}""#),
        );
    }
}

#[test]
fn corrected_kernels_are_clean_and_a_finding_can_be_suppressed() {
    let ran = checking("*").run(|| {
        let rig = Rig::new(FIXED);
        BUGS.iter().for_each(|(kernel, _)| rig.launch(kernel));
    });
    assert_clean(&ran.success(), "3 launches");

    let ran = under_run(&[
        "--checks=nan",
        "--shadow-kernels=*",
        "--suppress=nan:normalize",
    ])
    .run(|| Rig::new(FAULTY).launch("normalize"));
    ran.success()
        .assert_logged(&["`suppress` hid 1 occurrence"]);
}

#[test]
fn a_table_of_pointers_is_followed() {
    let ran = checking("rows").run(|| {
        let rig = Rig::new(FAULTY);
        assert_eq!(
            rig.follow_table(N).map(contents),
            [[2.0; N], [3.0; N], [4.0; N]]
        );
    });
    assert_clean(&ran.success(), "1 launch");

    let ran = checking("rows").run(|| _ = Rig::new(FAULTY).follow_table(N - 1));
    ran.assert_logged(&[
        "kernel `rows` read past the end of last_row",
        "thread (999,0,0) of block (2,0,0)",
    ]);
}

#[test]
fn touching_a_megabyte_of_four_gigabytes_copies_little() {
    fn peak_kib() -> u64 {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let (_, rest) = status.split_once("VmHWM:").unwrap();
        rest.split_whitespace().next().unwrap().parse().unwrap()
    }
    for stride in [1024, 4_000_100] {
        let ran = shadowing("s*").set("cpu_memory", "5GiB").run(|| {
            let rig = Rig::new(FAULTY);
            rig.launch("scale");
            let before = peak_kib();
            rig.touch_little_of_much(stride);
            assert!(peak_kib() - before < 16 << 10 || has_gpu());
        });
        assert_clean(&ran.clone().success(), "2 launches");
        let (_, rest) = ran.stderr.split_once("copying ").unwrap();
        let mebibytes: f64 = rest.split_once(" MiB").unwrap().0.parse().unwrap();
        assert!((2.0..15.0).contains(&mebibytes), "{mebibytes}");
    }
}

#[test]
fn variables_come_from_the_device_and_printf_prints_once() {
    let ran = checking("variables")
        .run(|| Rig::new(FAULTY).use_variables())
        .success();
    assert_clean(&ran, "2 launches");
    assert_eq!(ran.stdout, "call 41\ncall 42\n");
}

#[test]
fn a_librarys_kernel_has_its_variables_too() {
    let ran = checking("variables").run(|| {
        let (rig, ptx, count) = (Rig::new(FAULTY), c_string(FAULTY), N as i32);
        let library = get!(|out| cuLibraryLoadData(
            out,
            ptx.as_ptr().cast(),
            null_mut(),
            null_mut(),
            0,
            null_mut(),
            null_mut(),
            0
        ));
        let kernel: CUkernel = get!(|out| cuLibraryGetKernel(out, library, c"variables".as_ptr()));
        let weights = get!(|out| cuLibraryGetGlobal(out, null_mut(), library, c"weights".as_ptr()));
        ok!(cuMemsetD32_v2(weights, 3.0_f32.to_bits(), 4));
        let config = with!(CUlaunchConfig {
            gridDimX: 8,
            gridDimY: 1,
            gridDimZ: 1,
            blockDimX: 128,
            blockDimY: 1,
            blockDimZ: 1
        });
        ok!(cuLaunchKernelEx(
            &config,
            kernel.cast(),
            args![rig.out, rig.input, count].as_mut_ptr(),
            null_mut()
        ));
        rig.assert_scaled();
    });
    assert_clean(&ran.success(), "1 launch");
}

#[test]
fn cooperative_launches_and_every_kind_of_memory_work() {
    let ran = checking("*").run(|| {
        let mut rig = Rig::new(FAULTY);
        let (rotate, count) = (function(rig.module, "rotate"), 128);
        ok!(cuLaunchCooperativeKernel(
            rotate,
            4,
            1,
            1,
            32,
            1,
            1,
            0,
            DEFAULT,
            args![rig.out, rig.input, count].as_mut_ptr()
        ));
        assert_eq!(
            [0, 32, 64, 96].map(|index| contents(rig.out)[index]),
            [1.0, 2.0, 3.0, 0.0]
        );

        let pinned: *mut c_void = get!(|out| cuMemAllocHost_v2(out, 4 * N));
        let managed = get!(|out| cuMemAllocManaged(out, 4 * N, 1));
        let pooled = get!(|out| cuMemAllocAsync(out, 4 * N, DEFAULT));
        rig.input = floats((0..N).map(|index| index as f32));
        for out in [pinned as CUdeviceptr, managed, pooled] {
            rig.out = out;
            rig.launch("scale");
        }
        rig.assert_scaled();
        assert_eq!(
            host_word(pinned as u64 + 8).load(std::sync::atomic::Ordering::SeqCst),
            6.0_f32.to_bits()
        );
    });
    assert_clean(&ran.success(), "4 launches");
}

#[test]
fn memory_that_was_allocated_behind_our_back_is_copied_too() {
    let ran = checking("scale").run(|| {
        let (mut rig, mut unseen) = (Rig::new(FAULTY), 0);
        let real = ocannl_debug_layer::driver::connected().unwrap();
        // SAFETY: the pointer is to a live value.
        assert!(unsafe { real.cuMemAlloc_v2(&mut unseen, 4 * N) }.is_success());
        rig.out = unseen;
        rig.launch("scale");
        rig.assert_scaled();
    });
    assert_clean(&ran.success(), "1 launch");
}

#[test]
fn copies_wait_for_all_that_the_launch_would() {
    let ran = checking("normalize").run(|| {
        let (rig, blocking) = (Rig::new(FAULTY), stream(CUstream_flags::CU_STREAM_DEFAULT));
        // Were the input copied too soon, its zero would give a NaN.
        for (filling, launching) in [
            (blocking, blocking),
            (blocking, DEFAULT),
            (DEFAULT, blocking),
        ] {
            ok!(cuMemsetD32_v2(rig.input, 0, N));
            host_function(filling, || {
                std::thread::sleep(std::time::Duration::from_millis(30))
            });
            ok!(cuMemsetD32Async(rig.input, 2.0_f32.to_bits(), N, filling));
            rig.launch_on(launching, "normalize");
            assert_eq!(contents(rig.out), [1.0; N]);
        }
    });
    assert_clean(&ran.success(), "3 launches");
}

#[test]
fn a_difference_is_reported_with_its_buffer_and_index() {
    let program = || {
        let rig = Rig::new(FAULTY);
        ocannl_debug::tensor::declare_at(rig.out, ocannl_debug::tensor::Element::U64, [250, 2])
            .unwrap();
        (0..4).for_each(|_| {
            start(
                function(rig.module, "stamp"),
                [1, 1],
                DEFAULT,
                args![rig.out],
            )
        });
    };
    let ran = shadowing("stamp").run(program).success();
    ran.assert_logged(&[
        "warning[shadow]: kernel `stamp` left other values in out on the GPU than on the CPU",
        "1 element of type u64, the first at index [1,1]: ",
        " on the GPU, ",
        " on the CPU\n",
    ]);
    assert_eq!(ran.stderr.matches("warning[").count(), 1);
    assert_clean(
        &shadowing("stamp").set("suppress", "shadow").run(program),
        "4 launches",
    );
}

#[test]
fn routine_logs_have_the_stores_of_the_launches_that_are_picked() {
    let ran = shadowing("variables")
        .set("debug_log_from_routines", "true")
        .set("routine_launches", "2")
        .set("routine_threads", "7")
        .run(|| Rig::new(FAULTY).use_variables())
        .success();
    assert_clean(&ran, "1 launch");
    let log = std::fs::read_to_string(run_of(&ran).join("cuda-0-0.log")).unwrap();
    assert_has(
        &log,
        "launch 2 of variables<<<8, 128>>>(out, buf#2, 1000) in a shadow run",
    );
    assert_has(&log, "thread 7: out[7] = 28 (was 28) = weights[3]");
    assert!(!log.contains("launch 1 of"));
    assert_eq!(
        (log.matches("call 42").count(), ran.stdout.as_str()),
        (1, "call 41\n")
    );
}

#[test]
fn what_cannot_be_shadowed_is_named_and_still_runs() {
    let ran = shadowing("s*").run(|| {
        let (rig, stream) = (Rig::new(FAULTY), non_blocking());
        ok!(cuStreamBeginCapture_v2(
            stream,
            CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL
        ));
        (0..2).for_each(|_| rig.launch_on(stream, "scale"));
        // A shadow run on another stream leaves the capture intact.
        rig.launch_on(non_blocking(), "scale");
        let graph = get!(|out| cuStreamEndCapture(stream, out));
        ok!(cuMemsetD32Async(rig.out, 0, N, stream));
        ok!(cuGraphLaunch(
            get!(|out| cuGraphInstantiateWithFlags(out, graph, 0)),
            stream
        ));
        rig.assert_scaled();
        let (texture, count) = (0_u64, 1);
        _ = call!(launch(
            function(rig.module, "sample"),
            DEFAULT,
            args![rig.out, texture, count]
        ));
    });
    ran.success().assert_logged(&[
        "summary: shadowed 1 launch,",
        "not shadowed: 1 launch of `sample`, as it needs the GPU for `tex",
        "not shadowed: 2 launches of `scale`, as it is inside a stream capture",
    ]);

    let ran = shadowing("scael").run(|| Rig::new(FAULTY).launch("scale"));
    ran.assert_logged(&[
        "summary: shadowed 0 launches\n  = `shadow_kernels` matched none of scale",
    ]);
}

#[test]
fn a_program_that_its_own_work_waits_for_goes_on() {
    let ran = shadowing("*").set("hang_timeout", "200ms").run(|| {
        let (rig, stream) = (Rig::new(FAULTY), non_blocking());
        let closed = gate(stream);
        rig.launch_on(stream, "scale");
        drop(closed);
        rig.assert_scaled();

        let flag: *mut c_void = get!(|out| cuMemAllocHost_v2(out, 4));
        let word = host_word(flag as u64);
        word.store(0, std::sync::atomic::Ordering::SeqCst);
        std::thread::spawn(|| {
            std::thread::sleep(std::time::Duration::from_secs(1));
            word.store(1, std::sync::atomic::Ordering::SeqCst);
        });
        start(
            function(rig.module, "await_flag"),
            [1, 1],
            DEFAULT,
            args![flag],
        );
        ok!(cuCtxSynchronize());
    });
    ran.success().assert_logged(&[
        "of `scale`, as earlier work on its stream did not end within `hang_timeout`",
    ]);
}

#[test]
fn running_out_of_room_is_no_finding() {
    let ran = checking("scale").set("cpu_memory", "5000").run(|| {
        let rig = Rig::new(FAULTY);
        rig.launch("scale");
        rig.assert_scaled();
    });
    ran.clone()
        .success()
        .assert_logged(&["not shadowed: 1 launch of `scale`, as it touches more than"]);
    assert!(!ran.stderr.contains("error["), "{}", ran.stderr);
}

#[test]
fn a_read_of_what_nothing_wrote_is_found_and_survives_a_capture() {
    let ran = checking("accumulate")
        .set("capture_kernels", "accumulate")
        .run(|| {
            let mut rig = Rig::new(FAULTY);
            // An unseen kernel, an earlier shadowed one and a copy each count as writing.
            rig.out = get!(|out| cuMemAlloc_v2(out, 4 * N));
            rig.launch("scale");
            (0..2).for_each(|_| rig.launch("accumulate"));
            rig.out = floats([0.0; N]);
            rig.launch("accumulate");
            rig.out = get!(|out| cuMemAlloc_v2(out, 4 * N));
            ok!(cuMemsetD32_v2(rig.out, 0, N - 1));
            (0..2).for_each(|_| rig.launch("accumulate"));
        });
    let finding = [
        "error[uninit]",
        &marked("uninit"),
        "4 bytes at offset 3996",
        "1 × uninit",
    ];
    ran.assert_logged(&finding);
    let replay = |name| {
        command(
            &ran.directory,
            &[&"replay", &"--checks=uninit", &capture_of(&ran, name)],
        )
    };
    replay("0004-accumulate").assert_logged(&finding);
    assert!(
        !replay("0005-accumulate")
            .success()
            .stderr
            .contains("not checked")
    );
}

/// Two launches, of which the second reads through a null pointer, and a wait that fails.
fn crash() {
    let mut rig = Rig::new(FAULTY);
    rig.launch("normalize");
    rig.input = 0;
    rig.launch("scale");
    fails!(CUDA_ERROR_ILLEGAL_ADDRESS, cuCtxSynchronize());
}

#[test]
fn a_sticky_error_ends_with_the_command_that_finds_it() {
    for (channels, kernels) in [("none", "'*'"), ("event", "'normalize,scale'")] {
        let ran = on_cuda().set("log_channels", channels).run(crash).success();
        let command = ran.stderr.lines().last().unwrap().trim();
        assert!(
            command.starts_with("ocannl-debug run --checks=all "),
            "{}",
            ran.stderr
        );
        let program = std::env::current_exe().unwrap();
        assert_has(
            command,
            &format!(" --shadow-kernels={kernels} -- {} ", program.display()),
        );
    }
    let ran = under_run(&["--checks=all", "--shadow-kernels=normalize,scale"]).run(crash);
    ran.assert_logged(&[
        "error[bounds]: kernel `scale` read through a null pointer",
        "returned CUDA_ERROR_ILLEGAL_ADDRESS",
    ]);
    assert!(!ran.stderr.contains("--shadow-kernels") && !ran.stderr.contains("panicked"));

    let ran = on_cpu().set("log_channels", "event").run(crash).success();
    ran.assert_logged(&["a fault in earlier work on the device\n  = the fault was in scale<<<8, 128>>>(out, 0, 1000) at"]);
    assert!(!ran.stderr.contains("normalize") && !ran.stderr.contains("help"));
}

#[test]
fn mappings_that_lie_end_to_end_are_one_array() {
    let ran = checking("scale").set("capture_kernels", "scale").run(|| {
        let mut rig = Rig::new(FAULTY);
        let properties = with!(CUmemAllocationProp {
            type_: CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
            location: on_device(0)
        });
        let minimum = CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_MINIMUM;
        let size = get!(|out| cuMemGetAllocationGranularity(out, &properties, minimum));
        let first = get!(|out| cuMemAddressReserve(out, 2 * size, 0, 0, 0));
        for start in [first, first + size as u64] {
            ok!(cuMemMap(
                start,
                size,
                0,
                get!(|out| cuMemCreate(out, size, &properties, 0)),
                0
            ));
        }
        let (location, flags) = (
            on_device(0),
            CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
        );
        ok!(cuMemSetAccess(
            first,
            2 * size,
            &CUmemAccessDesc { location, flags },
            1
        ));
        rig.out = first + size as u64 - 400;
        rig.launch("scale");
        rig.assert_scaled();
    });
    assert_clean(&ran, "1 launch");
    let replayed = command(&ran.directory, &[&"replay", &"--checks=all", &run_of(&ran)]);
    assert_has(&replayed.success().stdout, "The results match");
}
