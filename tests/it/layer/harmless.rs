//! What programs do that could make us harm them: close descriptors, unmap memory, and fork.

use std::fs::{self, File};
use std::os::fd::AsRawFd;

use memmap2::MmapMut;
use ocannl_debug_trace::{Listing, Trace};

use crate::driver::harness::*;
use crate::support::{self, Child, child};

/// Every thread of `clash` stores its number in one place.
const PTX: &str = ".version 8.0\n.target sm_70\n.address_size 64
    .entry clash(.param .u64 out) { .reg .u64 p; .reg .u32 t;
        ld.param.u64 p, [out]; mov.u32 t, %tid.x; add.u32 t, t, 7; st.global.u32 [p], t; }";

fn on_cpu() -> Child {
    child().set("backend", "cpu")
}

fn under_run(child: Child) -> Child {
    child.under([support::command_path(), "run".into(), "--".into()])
}

fn clash(threads: u32, arguments: *mut *mut c_void) -> CUresult {
    let kernel = function(load(PTX), "clash");
    call!(cuLaunchKernel(
        kernel,
        1,
        1,
        1,
        threads,
        1,
        1,
        0,
        DEFAULT,
        arguments,
        null_mut()
    ))
}

#[test]
fn a_program_that_closes_our_descriptors_keeps_its_files_and_its_trace() {
    let child = under_run(on_cpu())
        .set("checks", "races")
        .set("debug_backend", "db,flushing");
    let ran = child.set("debug_log_from_routines", "true").run(|| {
        let _gpu = Gpu::new();
        let out = upload(&[0]);
        clash(1, args![out].as_mut_ptr());
        // SAFETY: nothing of this test has a descriptor.
        (3..256).for_each(|descriptor| _ = unsafe { libc::close(descriptor) });
        let own: Vec<_> = (0..12)
            .map(|n| File::create(format!("own-{n}")).unwrap())
            .collect();
        (0..20_000).for_each(|_| ok!(cuMemsetD32_v2(out, 0, 1)));
        clash(2, args![out].as_mut_ptr());
        // Another run must still see that the directory is in use.
        let run = Listing::all("log_files".as_ref()).remove(0);
        assert!(Trace::open(run.path()).unwrap().is_live());
        in_fork(|| {
            own.iter()
                .all(|file| file.metadata().is_ok() && file.as_raw_fd() < 20)
        });
        std::mem::forget(own);
    });
    ran.assert_logged(&["error[races]", "found 1 error in 1 of"]);
    assert!(
        !ran.stderr.contains("warning:") && !ran.stderr.contains("panicked"),
        "{}",
        ran.stderr
    );
    for n in 0..12 {
        assert_eq!(
            fs::read(ran.directory.join(format!("own-{n}"))).unwrap(),
            b""
        );
    }
    let run = Listing::all(&ran.directory.join("log_files")).remove(0);
    let trace = Trace::open(run.path()).unwrap();
    assert!(trace.record_count() > 20_000 && trace.damage().is_empty());
    let lines = |name: &str, with| {
        fs::read_to_string(run.path().join(name))
            .unwrap()
            .matches(with)
            .count()
    };
    assert_eq!(lines("debug.log", "cuMemsetD32"), 20_000);
    assert_eq!(
        [lines("findings.jsonl", "\n"), lines("cpu-0-0.log", "<<<")],
        [1, 2]
    );
}

/// Asserts that `test` holds in a forked child, which then exits as a C program would.
fn in_fork(test: impl FnOnce() -> bool) {
    let mut status = 0;
    // SAFETY: the only other thread waits for this one, and holds no lock.
    unsafe {
        match libc::fork() {
            0 => libc::exit(i32::from(!test())),
            child => libc::waitpid(child, &mut status, 0),
        };
    }
    assert_eq!(status, 0);
}

#[test]
fn a_child_of_a_process_that_has_used_cuda_is_refused_and_told_why() {
    for checks in ["none", "all"] {
        let ran = on_cpu().set("checks", checks).run(|| {
            let _gpu = Gpu::new();
            let out = upload(&[0]);
            in_fork(|| {
                let statuses = [
                    call!(cuInit(0)),
                    call!(cuMemsetD32_v2(out, 1, 1)),
                    call!(cuCtxSynchronize()),
                ];
                statuses == [CUresult::CUDA_ERROR_NOT_INITIALIZED; 3]
                    && get!(|out| cuDriverGetVersion(out)) > 0
            });
            assert_eq!(download(out), [0]);
            ok!(cuMemFree_v2(out));
        });
        let said = ran.success().stderr;
        assert_eq!(
            said.matches("forked after its parent had initialized CUDA")
                .count(),
            1,
            "{said}"
        );
        assert_eq!(
            said.matches("summary: 0 errors").count(),
            usize::from(checks == "all"),
            "{said}"
        );
    }
}

#[test]
fn a_child_that_was_forked_in_time_has_findings_of_its_own() {
    let ran = under_run(on_cpu()).set("checks", "races").run(|| {
        let race = |threads| {
            let _gpu = Gpu::new();
            clash(threads, args![upload(&[0])].as_mut_ptr()) == CUresult::CUDA_SUCCESS
        };
        support::init();
        in_fork(|| race(2));
        assert!(race(1) && ocannl_debug::check::take().is_empty());
    });
    assert_eq!(ran.status().code(), Some(1));
    ran.assert_logged(&[
        "1 error and 0 warnings in 1 launch",
        "0 errors and 0 warnings in 1 launch",
        "1 error in 1 of 2 processes",
    ]);
}

#[test]
fn an_argument_in_a_page_that_has_gone_is_refused() {
    let ran = on_cpu().set("log_channels", "kernel").run(|| {
        let _gpu = Gpu::new();
        let mut page = MmapMut::map_anon(4096).unwrap();
        page[..8].copy_from_slice(&upload(&[0]).to_ne_bytes());
        let mut list = [page.as_mut_ptr().cast()];
        assert_eq!(clash(1, list.as_mut_ptr()), CUresult::CUDA_SUCCESS);
        // SAFETY: nothing refers to the page.
        unsafe { libc::mprotect(list[0], 4096, libc::PROT_NONE) };
        assert_eq!(
            clash(1, list.as_mut_ptr()),
            CUresult::CUDA_ERROR_INVALID_VALUE
        );
    });
    ran.success().assert_logged(&["number 1 is missing"]);
}

#[test]
fn arguments_are_read_where_a_sandbox_forbids_process_vm_readv() {
    let ran = on_cpu().set("log_channels", "kernel").run(|| {
        let _gpu = Gpu::new();
        let step = |code: u32, jf, k| libc::sock_filter {
            code: code as u16,
            jt: 0,
            jf,
            k,
        };
        let mut steps = [
            step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
            step(
                libc::BPF_JMP | libc::BPF_JEQ,
                1,
                libc::SYS_process_vm_readv as u32,
            ),
            step(
                libc::BPF_RET,
                0,
                libc::SECCOMP_RET_ERRNO | libc::EPERM as u32,
            ),
            step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
        ];
        let filter = libc::sock_fprog {
            len: 4,
            filter: steps.as_mut_ptr(),
        };
        // SAFETY: the filter is a live value, and binds only this thread.
        unsafe {
            libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
            assert_eq!(
                libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &filter),
                0
            );
        }
        let out = Box::new(upload(&[0]));
        assert_eq!(
            clash(1, Vec::from(*args![*out]).as_mut_ptr()),
            CUresult::CUDA_SUCCESS
        );
        assert_eq!(download(*out), [7]);
    });
    ran.success().assert_logged(&["clash<<<1, 1>>>(buf#1)"]);
}

#[test]
fn a_graph_that_copies_from_freed_pinned_memory_faults() {
    let ran = on_cpu().run(|| {
        let _gpu = Gpu::new();
        let (stream, out) = (non_blocking(), upload(&[0]));
        let pinned = get!(|out| cuMemAllocHost_v2(out, 4));
        ok!(cuStreamBeginCapture_v2(
            stream,
            CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL
        ));
        ok!(cuMemcpyHtoDAsync_v2(out, pinned, 4, stream));
        let graph = get!(|out| cuStreamEndCapture(stream, out));
        let graph = get!(|out| cuGraphInstantiateWithFlags(out, graph, 0));
        ok!(cuMemFreeHost(pinned));
        fails!(CUDA_ERROR_INVALID_VALUE, cuMemcpyHtoD_v2(out, pinned, 4));
        ok!(cuGraphLaunch(graph, stream));
        fails!(CUDA_ERROR_ILLEGAL_ADDRESS, cuStreamSynchronize(stream));
    });
    ran.success()
        .assert_logged(&["a copy touched memory that had been freed"]);
}

#[test]
fn a_kernel_never_writes_to_what_took_the_place_of_registered_memory() {
    for is_replaced in [false, true] {
        let ran = on_cpu().run(|| {
            let _gpu = Gpu::new();
            let mut page = std::mem::ManuallyDrop::new(MmapMut::map_anon(4096).unwrap());
            let start: *mut c_void = page.as_mut_ptr().cast();
            ok!(cuMemHostRegister_v2(start, 4096, 0));
            clash(1, args![start].as_mut_ptr());
            ok!(cuCtxSynchronize());
            assert_eq!(page[0], 7);
            let anew = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            // SAFETY: the page is this test's, and is read again only if it is there.
            unsafe {
                match is_replaced {
                    true => {
                        _ = libc::mmap(start, 4096, libc::PROT_READ | libc::PROT_WRITE, anew, -1, 0)
                    }
                    false => _ = libc::munmap(start, 4096),
                }
            }
            clash(1, args![start].as_mut_ptr());
            fails!(CUDA_ERROR_ILLEGAL_ADDRESS, cuCtxSynchronize());
            assert!(!is_replaced || page[0] == 0);
        });
        ran.success()
            .assert_logged(&["which the program has freed since"]);
    }
}

#[test]
fn the_console_shows_a_hundred_findings_and_the_file_has_all() {
    let ran = on_cpu().set("checks", "races").run(|| {
        let _gpu = Gpu::new();
        let out = upload(&[0]);
        for n in 0..150 {
            let name = format!("clash{n}");
            let kernel = function(load(&PTX.replace("clash", &name)), &name);
            ok!(cuLaunchKernel(
                kernel,
                1,
                1,
                1,
                2,
                1,
                1,
                0,
                DEFAULT,
                args![out].as_mut_ptr(),
                null_mut()
            ));
        }
    });
    assert_eq!(ran.stderr.matches("error[races]").count(), 100);
    ran.assert_logged(&["further errors go only to findings.jsonl", "150 errors"]);
    let run = Listing::all(&ran.directory.join("log_files")).remove(0);
    assert_eq!(
        fs::read_to_string(run.path().join("findings.jsonl"))
            .unwrap()
            .lines()
            .count(),
        150
    );
}
