//! A real driver packs allocations, so a pointer to one's end is also a pointer to the next.

use ocannl_debug::check::{self, Severity};

use super::programs::on_cuda;
use crate::driver::harness::*;

/// `backwards` stores in `last[-1 - t]`, `forwards` in `first[t]`, and `by_lane` where we cannot foresee.
const PTX: &str = ".version 8.0\n.target sm_70\n.address_size 64
    .entry backwards(.param .u64 last) { .reg .u64 p; .reg .u32 t; ld.param.u64 p, [last];
        mov.u32 t, %tid.x; mad.wide.s32 p, t, -4, p; st.global.u32 [p+-4], t; }
    .entry forwards(.param .u64 first) { .reg .u64 p; .reg .u32 t; ld.param.u64 p, [first];
        mov.u32 t, %tid.x; mad.wide.s32 p, t, 4, p; st.global.u32 [p], t; }
    .entry by_lane(.param .u64 first) { .reg .u64 p; .reg .u32 t; ld.param.u64 p, [first];
        mov.u32 t, %laneid; mad.wide.s32 p, t, -4, p; st.global.u32 [p+-4], t; }";

#[test]
fn the_accesses_tell_which_buffer_is_meant() {
    let ran = on_cuda("lifetime,hazards").run(|| {
        let findings = |kernel: &str, is_freed: bool| {
            let _gpu = Gpu::new();
            let (kernel, [one, two]) = (
                function(load(PTX), kernel),
                [(); 2].map(|()| non_blocking()),
            );
            let [before, after] = [(); 2].map(|()| get!(|out| cuMemAlloc_v2(out, 512)));
            assert_eq!(before + 512, after);
            match is_freed {
                true => ok!(cuMemFree_v2(after)),
                false => ok!(cuMemsetD8Async(after, 0, 512, two)),
            }
            launch!(kernel, [1, 32, 0], one, after);
            check::take()
                .iter()
                .map(|it| (it.check, it.severity))
                .collect::<Vec<_>>()
        };
        assert_eq!(
            [findings("backwards", true), findings("backwards", false)],
            [[], []]
        );
        assert_eq!(findings("forwards", true), [("lifetime", Severity::Error)]);
        assert_eq!(findings("forwards", false), [("hazards", Severity::Error)]);
        assert_eq!(findings("by_lane", true), [("lifetime", Severity::Warning)]);
    });
    ran.success();
}
