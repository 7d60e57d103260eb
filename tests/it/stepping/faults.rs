//! Stops at findings and faults. Each faulty launch comes after its correct twin, at which nothing stops.

use super::{WITH_NAMES, converse, launch_all};

/// The first launch is stopped in, so that the twin in the second runs with nobody looking.
fn after_twin(floats: usize, kernel: &str, [blocks, threads]: [u32; 2], [right, wrong]: [i32; 2]) {
    launch_all(
        WITH_NAMES,
        floats,
        &[right, right, wrong].map(|it| (kernel, blocks, threads, it)),
    );
}

#[test]
fn an_overrun_stops_before_the_access_with_checks_and_without() {
    for (flag, said) in [
        (
            "--checks=bounds",
            "error[bounds]: kernel `shapes` wrote past the end of buf#1",
        ),
        ("--checks=", "error: kernel `shapes`"),
    ] {
        let conversation = format!(
            "> continue
            In launch 3 of shapes
            {said}
            At thread (36,0,0) of block (1,0,0)
            // storing
            > print i
            i = 100
            > next
            error: the launch can go no further
            > back 2
            // calling
            > continue
            // storing
            > continue
            failed with CUDA_ERROR_ILLEGAL_ADDRESS"
        );
        converse(&[flag], &conversation, || {
            after_twin(100, "shapes", [2, 64], [100, 101])
        });
    }
}

#[test]
fn a_race_leads_to_both_of_its_sides_and_is_reported_as_without_a_debugger() {
    let conversation = "
        > continue
        In launch 3 of reverse
        error[races]: threads of kernel `reverse` race on shared `tile`
        At thread (32,0,0) of block (0,0,0)
        // filling
        > side
        the earlier access
        At thread (31,0,0) of block (0,0,0)
        // reading
        > side
        the later access
        At thread (32,0,0)";
    let program = || after_twin(128, "reverse", [2, 64], [1, 0]);
    let stepped = converse(&["--checks=races"], conversation, program);
    let wrapper = [
        crate::support::command_path().into_os_string(),
        "run".into(),
        "--backend=cpu".into(),
        "--checks=races".into(),
        "--".into(),
    ];
    let plain = crate::support::child()
        .file(super::FILE, super::SOURCE)
        .under(wrapper)
        .run(program);
    let told = |text: &str| {
        String::from_iter(
            text.lines()
                .filter(|it| it.contains("race") || it.contains("offset")),
        )
    };
    assert!(!told(&plain.stderr).is_empty());
    assert_eq!(
        (told(&stepped.stderr), stepped.status()),
        (told(&plain.stderr), plain.status())
    );
}

#[test]
fn a_nan_stops_in_the_very_turn_of_the_loop_that_made_it() {
    let conversation = "
        > continue
        In launch 3 of roots
        error[nan]
        // logarithm
        > print k
        k = 3";
    converse(&["--checks=nan"], conversation, || {
        after_twin(8, "roots", [1, 8], [9, 2])
    });
}

#[test]
fn a_read_of_unwritten_memory_stops_at_the_read_and_not_at_its_use() {
    let conversation = "
        > continue
        error[uninit]
        // reading
        > print tile[63]
        tile[63] = 0";
    converse(&["--checks=uninit"], conversation, || {
        after_twin(64, "reverse", [1, 64], [1, 0])
    });
}

#[test]
fn a_leak_is_reported_at_exit_after_a_finding_in_a_kernel() {
    let ran = converse(&["--checks=nan,leaks"], "> continue\nerror[nan]", || {
        let stream = cudarc::driver::CudaContext::new(0)
            .unwrap()
            .default_stream();
        std::mem::forget(stream.alloc_zeros::<f32>(8).unwrap());
        after_twin(8, "roots", [1, 8], [9, 2]);
    });
    ran.assert_logged(&["error[nan]", "warning[leaks]", "summary"]);
}

#[test]
fn a_suppressed_finding_is_no_stop() {
    let conversation = "> continue\nThe program exited with status 0.";
    converse(&["--checks=nan", "--suppress=nan"], conversation, || {
        after_twin(8, "roots", [1, 8], [9, 2])
    })
    .success();
}

#[test]
fn a_deadlock_shows_who_waits_where() {
    let conversation = "
        > continue
        `info warps` shows who waits where
        > info warps
        lanes 0-15 waiting at barrier 0, at tests/data/step/kernels.cu:<waiting>
        lanes 16-31 waiting for other lanes, at tests/data/step/kernels.cu:<missing>
        > continue
        failed with";
    converse(&[], conversation, || {
        launch_all(WITH_NAMES, 1, &[("stuck", 1, 32, 0)])
    });
}
