//! Screened launches, which may be undone, beside a stream that waits for a value.

use super::checked;
use crate::driver::harness::*;

/// In `signal`, the first block appends a 1 to the number and then raises the flag. A barrier for a part of a
/// block cannot be screened, so the launch is undone when the block `last` gets to that.
/// `handshake` raises one flag, and waits for the next.
const PTX: &str = ".version 8.0\n.target sm_80\n.address_size 64
    .entry signal(.param .u64 number, .param .u64 flag, .param .u32 last) {
        .reg .u64 p; .reg .u32 b, v; .reg .pred q;
        mov.u32 b, %ctaid.x; ld.param.u32 v, [last]; setp.eq.u32 q, b, v; @q bar.sync 1, 32;
        mov.u32 v, %tid.x; or.b32 v, v, b; setp.ne.u32 q, v, 0; @q ret;
        ld.param.u64 p, [number]; ld.global.u32 v, [p]; mad.lo.u32 v, v, 10, 1; st.global.u32 [p], v;
        ld.param.u64 p, [flag]; st.release.sys.global.u32 [p], 1; }
    .entry handshake(.param .u64 flags) {
        .reg .u64 p; .reg .u32 v; .reg .pred q;
        ld.param.u64 p, [flags]; st.release.sys.global.u32 [p], 1;
        AGAIN: ld.acquire.sys.global.u32 v, [p+4]; setp.eq.u32 q, v, 0; @q bra AGAIN; }";
const BLOCKS: u32 = 5000;

fn wait_for_one(stream: CUstream, flag: CUdeviceptr) {
    let equal = CUstreamWaitValue_flags::CU_STREAM_WAIT_VALUE_EQ;
    ok!(cuStreamWaitValue32_v2(stream, flag, 1, equal as u32));
}

#[test]
fn a_wait_leaves_screening_on_and_sees_no_value_that_is_undone() {
    for (last, is_undone) in [(BLOCKS, false), (BLOCKS - 1, true)] {
        let ran = checked("bounds").set("log_level", "trace").run(|| {
            let (gpu, [waiter, writer]) = (Gpu::new(), [(); 2].map(|()| non_blocking()));
            let (number, flag, signal) =
                (upload(&[0]), upload(&[0]), function(load(PTX), "signal"));
            wait_for_one(waiter, flag);
            gpu.append(waiter, number, 2);
            launch!(signal, [BLOCKS, 32, 0], writer, number, flag, last);
            assert_eq!(download(number), [12]);
        });
        let log = ran.success().stderr;
        assert_eq!(log.contains("is run step by step"), is_undone, "{log}");
    }
}

#[test]
fn a_kernel_may_wait_for_a_stream_that_waits_for_it() {
    let ran = checked("bounds").run(|| {
        let (_gpu, [waiter, writer]) = (Gpu::new(), [(); 2].map(|()| non_blocking()));
        let (flags, handshake) = (upload(&[0, 0]), function(load(PTX), "handshake"));
        wait_for_one(waiter, flags);
        ok!(cuStreamWriteValue32_v2(waiter, flags + 4, 7, 0));
        launch!(handshake, [1, 1, 0], writer, flags);
        assert_eq!(download(flags), [1, 7]);
    });
    ran.success();
}
