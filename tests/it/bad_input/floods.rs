//! A program that goes far past a limit on what we remember or show runs to its end, under a cap on
//! memory and time, and a bug that comes after the flood is still found.

use std::fs;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use ocannl_debug::{Channel, check, memory};
use ocannl_debug_trace::op::Op;

use super::{HEADER, UNDER_CAPS, step};
use crate::checks::checked;
use crate::debuggers::assert_in_order;
use crate::driver::harness::*;
use crate::support::{self, Child, Ran, command_path, isolated};
use crate::trace::fixture::{ILLEGAL_ADDRESS, Project};
use crate::trace::job::{overrun, placement};

fn capped(checks: &str) -> Child {
    checked(checks).set("cpu_threads", "2").under(UNDER_CAPS)
}

/// Launches a kernel with this body. `p` is its argument, and `i` counts from 0.
fn launch_body(body: &str, [blocks, threads]: [u32; 2], argument: CUdeviceptr) {
    let ptx = format!(
        "{HEADER}.extern .func (.param .b64 block) malloc(.param .b64 size);
        .extern .func free(.param .b64 block);
        .entry k(.param .u64 out) {{ .reg .b64 p, q; .reg .b32 i, v; .reg .pred more;
        ld.param.u64 p, [out]; mov.b32 i, 0;\n{body} }}"
    );
    let kernel = function(load(&ptx), "k");
    ok!(cuLaunchKernel(
        kernel,
        blocks,
        1,
        1,
        threads,
        1,
        1,
        0,
        DEFAULT,
        args![argument].as_mut_ptr(),
        null_mut()
    ));
}

/// PTX that runs `body` so many times.
fn repeated(times: u32, body: &str) -> String {
    format!("again: {body} add.u32 i, i, 1; setp.lt.u32 more, i, {times}; @more bra again;\n")
}

fn alloc(bytes: usize) -> CUdeviceptr {
    get!(|out| cuMemAlloc_v2(out, bytes))
}

/// The check of each finding so far.
fn found() -> Vec<&'static str> {
    _ = call!(cuCtxSynchronize());
    Vec::from_iter(check::take().iter().map(|it| it.check))
}

#[test]
fn blocks_that_a_kernel_has_freed() {
    let ran = capped("all").run(|| {
        let _gpu = Gpu::new();
        let churn = "{ .param .b64 argument, result; st.param.b64 [argument], 64;
            call (result), malloc, (argument); ld.param.b64 q, [result];
            st.param.b64 [argument], q; call free, (argument); }";
        launch_body(&(repeated(50_000, churn) + "st.u32 [q], 1;"), [1, 1], 0);
        assert_eq!(found().len(), 1);
    });
    ran.success().assert_logged(&["error[", "freed"]);
}

#[test]
fn findings_on_the_console() {
    let ran = capped("races").run(|| {
        let _gpu = Gpu::new();
        let stores = (0..1000).map(|it| format!("st.global.u32 [p + {}], v;\n", 4 * it));
        let body = format!("mov.b32 v, %ctaid.x;\n{}", String::from_iter(stores));
        launch_body(&body, [2, 1], alloc(4000));
        assert_eq!(found(), ["races"; 1000]);
    });
    let ran = ran.success();
    assert_eq!(ran.stderr.matches("error[races]").count(), 100);
    ran.assert_logged(&["further errors go only to findings.jsonl"]);
}

#[test]
fn warps_that_read_one_element_around_a_fence() {
    let ran = capped("races").run(|| {
        let _gpu = Gpu::new();
        // 1,024 warps read each of 4 KiB, which is twice what is kept for one place and for all.
        let read = "ld.global.u32 v, [p]; add.u64 p, p, 16;";
        let last =
            "mov.b32 i, %ctaid.x; setp.eq.u32 more, i, 1023; add.u32 v, v, 1; @more st.global.u32 [p + -16], v;";
        let body = format!("membar.gl; {}{last}", repeated(256, read));
        launch_body(&body, [1024, 1], upload(&[0; 1024]));
        assert_eq!(found(), ["races"]);
    });
    ran.success();
}

#[test]
fn stretches_and_barriers_of_one_block() {
    let ran = capped("uninit,races,barriers").run(|| {
        let _gpu = Gpu::new();
        let race = "mov.b32 v, %ctaid.x; st.global.u8 [p], v;";
        let sparse = repeated(33_000, "st.global.u8 [p], i; add.u64 p, p, 256;");
        let barriers = repeated(260_000, "bar.sync 0;");
        for flood in [sparse, barriers] {
            launch_body(&(flood + race), [2, 1], alloc(33_001 * 256));
            assert_eq!(found(), ["races"]);
        }
    });
    ran.success();
}

#[test]
fn copies_of_pinned_memory_in_flight() {
    let ran = capped("hazards").run(|| {
        let (_gpu, stream, device) = (Gpu::new(), non_blocking(), alloc(4096));
        let host = get!(|out| cuMemAllocHost_v2(out, 2000 * 4096)) as CUdeviceptr;
        let upload = |page: u64| {
            ok!(cuMemcpyHtoDAsync_v2(
                device,
                (host + page * 4096) as _,
                4096,
                stream
            ))
        };
        (0..2000).for_each(upload);
        // A copy counts as done after two seconds, so a round that the machine held up shows nothing.
        let findings = (1..).find_map(|value| {
            let start = Instant::now();
            upload(0);
            host_word(host).store(value, Relaxed);
            Some(found()).filter(|_| start.elapsed().as_secs() < 1)
        });
        assert_eq!(findings.unwrap(), ["hazards"]);
    });
    ran.success();
}

#[test]
fn copies_into_a_pool() {
    let ran = capped("bounds").run(|| {
        let (_gpu, arena) = (Gpu::new(), alloc(8 << 20));
        for index in 0..70_000 {
            ok!(cuMemcpyHtoD_v2(
                arena + 64 * index,
                [0_u32].as_ptr().cast(),
                4
            ));
        }
        let pool = memory::pool(&arena);
        let _tensor = memory::tensor(&pool, 0..4);
        launch_body("st.global.u32 [p + 4], i;", [1, 1], arena);
        assert_eq!(found(), ["bounds"]);
    });
    ran.success();
}

#[test]
#[ignore = "needs the headers of NVTX"]
fn needs_python_nvtx_ranges_that_never_end() {
    let project = crate::runtime::Project::new();
    let source = r#"#include <nvtx3/nvToolsExt.h>
        #include <stdio.h>
        #include <string.h>
        static char name[1 << 20];
        int main(void) {
            memset(name, 'x', sizeof name - 1);
            nvtxMarkA(name);
            for (int i = 0; i < 20000; i++) sprintf(name, "step %d.", i), nvtxRangePushA(name), nvtxRangePop();
            for (int i = 0; i < 100000; i++) nvtxRangePushA("step 0."), nvtxRangeStartA("open");
            nvtxMarkA("still heard");
        }"#;
    fs::write(project.path().join("flood.c"), source).unwrap();
    let include = crate::runtime::toolkit().join("include");
    let build = format!("cc flood.c -I{} -ldl -o flood", include.display());
    project.shell(&build).success();
    let script = shlex::try_join(UNDER_CAPS.into_iter().chain(["./flood"])).unwrap();
    let ran = project.run(&["--log-level=debug"], &script).success();
    let cut = "x".repeat(200);
    ran.assert_logged(&[&cut, "- step 16383.", "- range", "still heard"]);
    assert!(!ran.stderr.contains(&(cut + "x")) && !ran.stderr.contains("- step 16384."));
}

#[test]
fn the_past_of_a_launch_that_rewrites_its_buffer() {
    // Each round changes 4 MiB of pages, so that a checkpoint for each would take more than the cap.
    let said = step(
        "end\nwho *(int *)buf#1\nprint ((int *)buf#1)[0]@1000000\n",
        || {
            let _gpu = Gpu::new();
            let store = "and.b32 v, i, 1023; mad.wide.u32 q, v, 4096, p; st.global.u32 [q], i;";
            launch_body(&repeated(1024 * 1000, store), [1, 1], alloc(4 << 20));
            ok!(cuCtxSynchronize());
        },
    );
    assert_in_order(
        &said,
        &["it is 1021952, and will be 1022976", "exited with status 0"],
    );
    assert!(said.len() < 10_000);
}

#[test]
fn a_stepped_kernel_that_spins_after_a_bad_access() {
    let said = step("continue\ncontinue\ncontinue\n", || {
        let _gpu = Gpu::new();
        launch_body(
            "st.global.u32 [p + 4], i; spin: bra spin;",
            [1, 1],
            alloc(4),
        );
        fails!(CUDA_ERROR_ILLEGAL_ADDRESS, cuCtxSynchronize());
    });
    assert_in_order(&said, &["which is out of bounds", "exited with status 0"]);
}

/// Runs the command in `project` under the caps, and under `ulimit` with these options too.
fn command(project: &Project, ulimit: &str, arguments: &[&str]) -> Ran {
    let mut shell = isolated(UNDER_CAPS[0], &project.path(""));
    let script = format!("ulimit {ulimit} && exec \"$@\"");
    shell
        .args(&UNDER_CAPS[1..])
        .args(["sh", "-c", &script, "sh"]);
    support::run(shell.arg(command_path()).args(arguments))
}

#[test]
fn places_that_fail_in_one_run() {
    let project = Project::new();
    let run = project.start();
    for line in 1..=5000 {
        let call = run.begin("cuMemFree", Channel::MEMORY, line, &Op::Plain);
        run.journal.end(call, Some(ILLEGAL_ADDRESS));
    }
    run.finish();
    let page = command(&project, "-n 64", &["export", "--format=html"]).success();
    assert!(page.stdout.contains("Problems lacks 4000 of its records"));
}

#[test]
fn ranks_beyond_the_files_that_may_be_open() {
    let project = Project::new();
    for rank in 0..40 {
        let run = project.start_placed(placement(rank, 40));
        run.say("here");
        run.find(&[overrun(1)]);
        run.finish();
    }
    let ran = command(&project, "-n 24", &["show", "--all-ranks"]);
    let said = ran.stdout.clone() + &ran.stderr;
    let (shown, named) = (
        ran.stdout.matches("here").count(),
        said.matches("has no trace to read").count(),
    );
    assert!(shown > 0 && named > 0 && shown + named == 40, "{said}");
    let report = command(&project, "-n 24", &["export", "--format=junit"]).stdout;
    assert!(report.contains("in ranks 0-39"), "{report}");
}
