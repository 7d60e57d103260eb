//! Checks for some kernels, and for some launches.

use ocannl_debug::check;

use super::{N, checked, unwritten, zeros};
use crate::driver::harness::*;
use crate::support::{self, Child, child};

/// In `clash_*` every thread stores its own number in one place. `chase` stores through a pointer that
/// it finds in a buffer, and `copy` copies a word.
const PTX: &str = ".version 8.0\n.target sm_70\n.address_size 64
    .entry clash_a(.param .u64 out) { .reg .u64 p; .reg .u32 t;
        ld.param.u64 p, [out]; mov.u32 t, %tid.x; st.global.u32 [p], t; }
    .entry clash_b(.param .u64 out) { .reg .u64 p; .reg .u32 t;
        ld.param.u64 p, [out]; mov.u32 t, %tid.x; st.global.u32 [p], t; }
    .entry chase(.param .u64 table) { .reg .u64 p;
        ld.param.u64 p, [table]; ld.global.u64 p, [p]; st.global.u32 [p], 1; }
    .entry copy(.param .u64 out, .param .u64 in) { .reg .u64 p, q; .reg .u32 x;
        ld.param.u64 p, [out]; ld.param.u64 q, [in]; ld.global.u32 x, [q]; st.global.u32 [p], x; }";

fn with_file(toml: &str) -> Child {
    child()
        .set("backend", "cpu")
        .file("ocannl_config.toml", toml)
}

/// Launches each `clash` three times, and prints which launches had a finding.
fn clashes() {
    let builder = ocannl_debug::builder().prefixed_flags_only();
    builder.init().unwrap();
    let _gpu = Gpu::new();
    let (module, out) = (load(PTX), zeros());
    for number in 1..=3 {
        for name in ["clash_a", "clash_b"] {
            launch!(function(module, name), [1, 2, 0], DEFAULT, out);
            ok!(cuCtxSynchronize());
            if !check::take().is_empty() {
                print!("{}{number} ", &name[6..]);
            }
        }
    }
    ok!(cuMemFree_v2(out));
    println!();
}

#[test]
fn a_table_and_a_range_choose_the_launches() {
    for (toml, found) in [
        ("checks = 'races'", "a1 b1 a2 b2 a3 b3"),
        ("[kernel.'*_b']\nchecks = 'races'", "b1 b2 b3"),
        (
            "checks = 'all'\n[kernel.clash_a]\nchecks = 'bounds'",
            "b1 b2 b3",
        ),
        (
            "checks = 'all'\n[kernel.clash_b]\nsuppress = 'races'",
            "a1 a2 a3",
        ),
        ("checks = 'all'\ncheck_launches = '2'", "a2 b2"),
        (
            "[kernel.clash_a]\nchecks = 'all'\ncheck_launches = '2-'",
            "a2 a3",
        ),
    ] {
        let ran = with_file(toml).run(clashes).success();
        assert_eq!(ran.stdout.trim(), found, "{toml}");
    }
}

#[test]
fn the_summary_says_what_was_left_out() {
    let ran = with_file("checks = 'races'\ncheck_launches = '3'").run(clashes);
    ran.assert_logged(&["in 2 launches", "left out 4 launches"]);
    let ran = with_file("[kernel.clash_c]\nchecks = 'races'").run(clashes);
    ran.assert_logged(&[
        "the table for `clash_c`",
        "ocannl_config.toml:2) matched no kernel that was launched; did you mean `clash_",
        "no kernel was checked",
    ]);
}

#[test]
fn run_says_that_no_kernel_was_checked() {
    let command = [support::command_path(), "run".into(), "--".into()];
    let ran = checked("all").under(command).run(|| drop(Gpu::new()));
    ran.success().assert_logged(&["no kernel was checked"]);
}

#[test]
fn uninit_trusts_what_a_skipped_launch_could_have_written_and_no_more() {
    let toml =
        "checks = 'uninit'\n[kernel.chase]\nchecks = 'none'\n[kernel.copy]\ncheck_launches = '2-'";
    let ran = with_file(toml).run(|| {
        ocannl_debug::builder()
            .prefixed_flags_only()
            .init()
            .unwrap();
        let _gpu = Gpu::new();
        let (module, out) = (load(PTX), zeros());
        let copy = |to: CUdeviceptr, from: CUdeviceptr| {
            launch!(function(module, "copy"), [1, 1, 0], DEFAULT, to, from);
            ok!(cuCtxSynchronize());
            check::take().len()
        };
        let [chased, copied, untouched] = [(); 3].map(|()| unwritten());
        let table = upload(&[chased as u32, (chased >> 32) as u32]);
        launch!(function(module, "chase"), [1, 1, 0], DEFAULT, table);
        assert_eq!(copy(copied, upload(&[7; N])), 0);
        assert_eq!(
            [chased, copied, untouched].map(|from| copy(out, from)),
            [0, 0, 1]
        );
    });
    ran.success();
}

#[test]
fn the_summary_names_work_that_lifetime_cannot_look_into() {
    let ran = checked("lifetime,hazards").run(|| {
        let _gpu = Gpu::new();
        let [outer, inner] = [(); 2].map(|()| get!(|out| cuGraphCreate(out, 0)));
        get!(|out| cuGraphAddChildGraphNode(out, outer, std::ptr::null(), 0, inner));
    });
    let ran = ran.success();
    ran.assert_logged(&["not checked: `lifetime` in the work of cuGraphAddChildGraphNode"]);
    assert!(!ran.stderr.contains("not checked: `hazards`"));
}
