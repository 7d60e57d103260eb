//! The host and a copy in flight. Each program is its own correct twin when `bug` is false.

use std::sync::atomic::Ordering::Relaxed;

use ocannl_debug::check;

use super::{BYTES, N, assert_none, checked, complaint, programs};
use crate::driver::harness::*;

/// A stream, sevens on the device, and pinned zeros.
struct Rig {
    stream: CUstream,
    device: CUdeviceptr,
    host: CUdeviceptr,
}

impl Rig {
    fn new() -> Self {
        let host = get!(|out| cuMemAllocHost_v2(out, BYTES)) as CUdeviceptr;
        let rig = Self {
            stream: non_blocking(),
            device: upload(&[7; N]),
            host,
        };
        ok!(cuCtxSynchronize());
        rig
    }

    fn upload(&self) {
        ok!(cuMemcpyHtoDAsync_v2(
            self.device,
            self.host as _,
            BYTES,
            self.stream
        ));
    }

    fn download(&self, bytes: usize) {
        ok!(cuMemcpyDtoHAsync_v2(
            self.host as _,
            self.device,
            bytes,
            self.stream
        ));
    }

    fn wait_unless(&self, bug: bool) {
        if !bug {
            ok!(cuStreamSynchronize(self.stream));
        }
    }

    fn get(&self, index: u64) -> u32 {
        host_word(self.host + 4 * index).load(Relaxed)
    }

    fn set(&self, index: u64) {
        host_word(self.host + 4 * index).store(2, Relaxed);
    }
}

/// A piece of the finding, and the program.
type Case = (&'static str, fn(&Rig, bool));

#[rustfmt::skip]
const CASES: &[Case] = &[
    ("while cuMemcpyHtoDAsync was still copying from it", |r, bug| {
        r.upload();
        r.wait_unless(bug);
        r.set(3);
    }),
    ("the first byte that it changed is at offset 20", |r, bug| {
        r.upload();
        r.wait_unless(bug);
        r.set(5);
        r.upload();
    }),
    ("the host used", |r, bug| {
        r.download(BYTES);
        r.wait_unless(bug);
        assert_eq!(r.get(9) == 7, !bug);
    }),
    ("the host used", |r, bug| {
        let (early, late) = (event(), event());
        ok!(cuEventRecord(early, r.stream));
        r.download(BYTES);
        ok!(cuEventRecord(late, r.stream));
        ok!(cuEventQuery(if bug { early } else { late }));
        assert_eq!(r.get(0) == 7, !bug);
    }),
    ("while cuMemcpyDtoHAsync was still copying to it", |r, bug| {
        r.download(8);
        assert_ne!(r.get(0), 7);
        r.set(if bug { 1 } else { 2 });
    }),
    ("while cuGraphLaunch was still copying to it", |r, bug| {
        ok!(cuStreamBeginCapture_v2(r.stream, CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED));
        r.download(BYTES);
        let graph = get!(|out| cuStreamEndCapture(r.stream, out));
        ok!(cuGraphLaunch(get!(|out| cuGraphInstantiateWithFlags(out, graph, 0)), r.stream));
        r.wait_unless(bug);
        assert_eq!(r.get(0) == 7, !bug);
    }),
];

#[test]
fn each_early_access_is_found_and_no_twin_has_a_finding() {
    let complain = |(&(piece, program), bug): (&Case, bool)| {
        let (_gpu, rig) = (Gpu::new(), Rig::new());
        program(&rig, bug);
        ok!(cuCtxSynchronize());
        let found = check::take();
        let is_right = found.len() == usize::from(bug)
            && found
                .iter()
                .all(|it| it.check == "hazards" && it.to_string().contains(piece));
        (!is_right).then(|| complaint(piece, if bug { "it" } else { "nothing" }, &found))
    };
    let all = CASES.iter().flat_map(|case| [(case, true), (case, false)]);
    checked("hazards")
        .run(|| assert_none(all.filter_map(complain)))
        .success();
}

#[test]
fn later_work_in_the_stream_sees_the_bytes() {
    let ran = checked("hazards").run(|| {
        let (_gpu, rig, count) = (Gpu::new(), Rig::new(), N as i32);
        rig.download(BYTES);
        rig.upload();
        rig.download(BYTES);
        let divide = function(load(programs::KERNELS), "divide");
        let _ = launch!(
            divide,
            [1, 128, 0],
            rig.stream,
            rig.device,
            rig.host,
            rig.device,
            count
        );
        rig.download(BYTES);
        let ((sender, receiver), host) = (std::sync::mpsc::channel(), rig.host);
        host_function(rig.stream, move || {
            sender.send(host_word(host).load(Relaxed)).unwrap()
        });
        assert_eq!(
            [receiver.recv().unwrap(), rig.get(1)],
            [1.0_f32.to_bits(); 2]
        );
    });
    ran.success().assert_logged(&["0 errors and 0 warnings"]);
}

#[test]
fn a_host_that_polls_goes_on_and_one_that_never_waits_is_found_at_exit() {
    let ran = checked("hazards").run(|| {
        let (gpu, rig) = (Gpu::new(), Rig::new());
        rig.download(BYTES);
        while rig.get(0) != 7 {
            std::thread::yield_now();
        }
        rig.upload();
        rig.set(0);
        std::mem::forget(gpu);
    });
    ran.success()
        .assert_logged(&["2 errors", "the host used", "the host wrote"]);
}
