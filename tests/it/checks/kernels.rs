//! Faults inside kernels.

use ocannl_debug::check::{self, Finding};

use super::{N, assert_none, checked, complaint, unwritten, zeros};
use crate::driver::harness::*;

pub const SOURCE: &str = include_str!("../../data/checks/faults.cu");
pub const FAULTY: &str = include_str!("../../data/checks/faults.ptx");
const FIXED: &str = include_str!("../../data/checks/faults.fixed.ptx");
const CORRECT: &str = include_str!("../../data/checks/correct.ptx");

/// A kernel, its blocks and threads, the check that finds its fault, and a piece of the finding.
type Case = (&'static str, [u32; 2], &'static str, &'static str);

#[rustfmt::skip]
const CASES: &[Case] = &[
    ("missing_guard", [4, 64], "bounds", "4 bytes at offset 400, by thread (36,0,0) of block (1,0,0), and 155 more"),
    ("inclusive_bound", [1, 128], "bounds", "read past the end of in"),
    ("left_neighbour", [1, 128], "bounds", "read before the start of in"),
    ("string_terminator", [1, 1], "bounds", "1 byte at offset 400"),
    ("stride_in_bytes", [1, 32], "bounds", "at offset 16000000"),
    ("index_overflow", [1, 1], "bounds", "at offset -116"),
    ("unaligned_vector", [1, 8], "bounds", "read a misaligned address in in"),
    ("vector_tail", [1, 32], "bounds", "16 bytes at offset 400, by thread (12,0,0)"),
    ("absent_bias", [1, 32], "bounds", "read through a null pointer"),
    ("small_tile", [1, 64], "bounds", "wrote past the end of shared `tile`"),
    ("halo_into_next_array", [1, 32], "bounds", "wrote past the end of shared `left`"),
    ("dynamic_size_in_elements", [1, 32], "bounds", "has 64 bytes, the launch's dynamic shared memory"),
    ("local_array", [1, 32], "bounds", "wrote past the end of its local memory"),
    ("stack_into_next_array", [1, 32], "bounds", "wrote past the end of a local array"),
    ("offset_of_two_gibibytes", [1, 1], "bounds", "a 32-bit index that overflowed"),
    ("pointer_in_an_int", [1, 1], "bounds", "read an address that is in no buffer"),
    ("module_table", [1, 64], "bounds", "read past the end of `table`"),

    ("accumulator_not_zeroed", [1, 32], "uninit", "read bytes of fresh that nothing wrote"),
    ("histogram_not_zeroed", [1, 32], "uninit", "4 bytes at offset 0"),
    ("half_written_input", [1, 32], "uninit", "at offset 124, by thread (0,0,0) of block (0,0,0), and 15 more"),
    ("one_byte_short", [1, 32], "uninit", "the unwritten part is 1 byte from offset 3"),
    ("tile_tail_not_padded", [1, 128], "uninit", "4 bytes at offset 400, by thread (36,0,0)"),
    ("shared_counter_not_zeroed", [1, 64], "uninit", "shared `count`"),
    ("momentum_not_zeroed", [1, 75], "uninit", "by thread (0,0,0) of block (0,0,0), and 74 more"),
    ("branch_on_garbage", [1, 32], "uninit", "the value was used at"),
    ("local_bins_not_zeroed", [1, 32], "uninit", "read bytes of its local memory that nothing wrote"),
    ("garbage_through_shared_memory", [1, 32], "uninit", "read bytes of fresh"),
    ("garbage_printed", [1, 1], "uninit", "the value was used at"),
    ("mask_keeps_an_unwritten_byte", [1, 32], "uninit", "the unwritten part is 3 bytes"),

    ("reverse_without_barrier", [1, 64], "races", "race on shared `tile`"),
    ("tile_reused_too_soon", [1, 64], "races", "`__syncthreads()`"),
    ("scan_in_place", [1, 64], "races", "race on shared `sums`"),
    ("warp_without_syncwarp", [1, 32], "races", "`__syncwarp()`"),
    ("volatile_warp_sum", [1, 32], "races", "warning[races]"),
    ("syncwarp_of_half_a_warp", [1, 32], "races", "written here by thread (16,0,0)"),
    ("lost_update", [1, 32], "races", "race on counts"),
    ("every_block_writes_the_total", [4, 32], "races", "of block (1,0,0)"),
    ("stencil_in_place", [4, 32], "races", "race on out"),
    ("zeroed_by_the_first_block", [2, 32], "races", "updated atomically by thread (0,0,0) of block (1,0,0)"),
    ("bins_read_too_soon", [1, 64], "races", "updated atomically"),
    ("last_block_without_fence", [4, 32], "races", "`__threadfence()`"),
    ("lock_without_fence", [2, 32], "races", "at offset 4"),
    ("fence_of_block_scope", [2, 32], "races", "race on out"),
    ("atomic_of_block_scope", [2, 32], "races", "block scope"),
    ("table_changed_by_the_last_block", [3000, 32], "races", "written here by thread (0,0,0) of block (2999,0,0)"),
    ("bytes_over_a_word", [1, 64], "races", "race on counts"),
    ("total_read_by_the_last_block", [4, 1], "races", "updated atomically by thread (0,0,0) of block (0,0,0)"),
    ("atomic_sum_without_fence", [4, 32], "races", "`__threadfence()`"),
    ("ticket_not_looked_at", [4, 32], "races", "race on fresh"),
    ("third_reader_without_fence", [6, 32], "races", "read by thread (0,0,0) of block (2,0,0)"),
    ("default_overwritten_by_the_last_thread", [1, 64], "races", "written by thread (63,0,0)"),
    ("racy_load_that_is_selected", [1, 64], "races", "read by thread (31,0,0)"),
    ("async_copy_without_wait", [1, 64], "races", "error[races]: kernel `async_copy_without_wait` used shared `tile` while `cp.async`"),
    ("async_copy_without_commit", [1, 64], "races", "while `cp.async` may still write it"),
    ("async_wait_for_the_wrong_stage", [1, 32], "races", "at offset 252"),
    ("async_wait_after_the_barrier", [1, 64], "races", "race on shared `tile`"),
    ("volatile_counter", [1, 256], "races", "warning[races]"),
    ("volatile_exchange_between_warps", [1, 64], "races", "warning[races]"),
    ("read_only_load_of_a_result", [1, 64], "races", "warning[races]: kernel `read_only_load_of_a_result` read out as read-only"),

    ("barrier_skipped_by_some", [1, 64], "barriers", "threads 48-63 of block (0,0,0) did not wait here"),
    ("barrier_in_each_branch", [1, 64], "barriers", "threads 32-63 of block (0,0,0)"),
    ("barrier_in_uneven_loop", [1, 64], "barriers", "threads 36-63 of block (0,0,0)"),
    ("mask_leaves_lanes_out", [1, 32], "barriers", "the mask is 0x0000ffff, and lanes 0xffff0000 ran it too"),
    ("full_mask_in_a_branch", [1, 32], "barriers", "deadlocked"),
    ("shuffle_from_exited_lanes", [1, 32], "barriers", "a lane that took no part"),

    ("mean_of_nothing", [1, 32], "nan", "`div.rn.f32` of 0.0, 0.0 gave NaN"),
    ("negative_variance", [1, 32], "nan", "`sqrt.rn.f32` of -1.0 gave NaN"),
    ("softmax_without_maximum", [1, 32], "nan", "of inf, inf gave NaN"),
    ("entropy_of_zero", [1, 32], "nan", "of 0.0 gave -inf"),
    ("row_wholly_masked", [1, 32], "nan", "of -inf, -inf gave NaN"),
    ("logarithm_of_a_negative", [1, 32], "nan", "the logarithm of a negative number"),
    ("double_logarithm_of_a_negative", [1, 32], "nan", "the logarithm of a negative number"),
    ("overflowing_square", [1, 32], "inf", "of 1e30, 1e30 gave inf"),

    ("row_times_width", [1, 32], "overflow", "of 65536 and 65536 does not fit in 32 bits"),
    ("product_past_the_sign_bit", [1, 32], "overflow", "of 1073741824 and 3"),

    ("tile_rows_past_the_end", [1, 32], "bounds", "read past the end of shared `tile`"),
    ("tile_padded_by_four", [1, 32], "bounds", "an access of 16 bytes needs an address that is a multiple of 16"),
    ("fragment_past_the_end", [1, 32], "bounds", "read past the end of in"),
    ("tile_half_filled", [1, 32], "uninit", "read bytes of shared `tile` that nothing wrote"),
    ("tile_read_before_the_barrier", [1, 64], "races", "race on shared `tile`"),
    ("masked_tile_times_zero", [1, 32], "nan", "of -inf, 0.0, 3.0 gave NaN"),
    ("product_in_half_a_warp", [1, 64], "barriers", "with 16 of a warp's 32 lanes"),

    ("block_sized_in_elements", [1, 32], "bounds", "wrote past the end of a block from `malloc`"),
    ("block_used_after_free", [1, 32], "bounds", "a block from `malloc` after it was freed"),
    ("block_freed_by_every_thread", [1, 32], "bounds", "freed a block from `malloc` a second time"),
    ("block_not_zeroed", [1, 32], "uninit", "read bytes of a block from `malloc` that nothing wrote"),
];

const HANGS: &[Case] = &[
    ("flag_never_set", [1, 64], "hang", "in flight on stream"),
    (
        "lock_never_released",
        [2, 1],
        "hang",
        "of block (1,0,0): running",
    ),
];

/// Runs a kernel in a context of its own, since a fault spoils that.
pub fn run(ptx: &str, name: &str, [blocks, threads]: [u32; 2]) {
    let _gpu = Gpu::new();
    let rising: Vec<u32> = (1..=N).map(|number| (number as f32).to_bits()).collect();
    let buffers = [zeros(), upload(&rising), zeros(), unwritten()];
    for (buffer, name) in buffers.iter().zip(["out", "in", "counts", "fresh"]) {
        ocannl_debug::name(buffer, name);
    }
    let (kernel, [out, input, counts, fresh], n) = (function(load(ptx), name), buffers, N as i32);
    let shared = if name.starts_with("dynamic") { 64 } else { 0 };
    let status = launch!(
        kernel,
        [blocks, threads, shared],
        DEFAULT,
        out,
        input,
        counts,
        fresh,
        n
    );
    assert_eq!(status, CUresult::CUDA_SUCCESS, "{name}");
    let _ = call!(cuCtxSynchronize());
    for buffer in buffers {
        let _ = call!(cuMemFree_v2(buffer));
    }
}

/// The number of a kernel's line that ends with this comment.
pub fn marked(kernel: &str, comment: &str) -> Option<u32> {
    let lines = (1..).zip(SOURCE.lines());
    let from_start = lines.skip_while(|(_, line)| !line.starts_with(&format!("KERNEL({kernel})")));
    let mut body = from_start.take_while(|(_, line)| *line != "}");
    Some(body.find(|(_, line)| line.ends_with(comment))?.0)
}

fn miss(&(name, shape, check, piece): &Case) -> Option<String> {
    run(FAULTY, name, shape);
    let (findings, line) = (check::take(), marked(name, "// found"));
    let also = marked(name, "// also").map_or(String::new(), |line| format!("faults.cu:{line}\n"));
    let is_it = |finding: &Finding| {
        let text = finding.to_string();
        (finding.check, finding.kernel.as_deref(), finding.line) == (check, Some(name), line)
            && text.contains(piece)
            && text.contains(&also)
    };
    let expected = format!("{check} at line {line:?} with `{piece}` and `{also}`");
    (!findings.iter().any(is_it)).then(|| complaint(name, &expected, &findings))
}

fn false_alarm(ptx: &str, name: &str, shape: [u32; 2]) -> Option<String> {
    run(ptx, name, shape);
    let findings = check::take();
    (!findings.is_empty()).then(|| complaint(name, "nothing", &findings))
}

#[test]
fn every_fault_is_found_on_its_line() {
    assert_eq!(
        SOURCE.matches("\nKERNEL(").count(),
        CASES.len() + HANGS.len()
    );
    checked("all,inf,overflow")
        .set("console_level", "off")
        .run(|| assert_none(CASES.iter().filter_map(miss)))
        .success();
}

#[test]
fn a_kernel_that_never_ends_is_shown_and_stopped() {
    let child = checked("hang").set("hang_timeout", "200ms");
    let ran = child
        .run(|| assert_none(HANGS.iter().filter_map(miss)))
        .success();
    ran.assert_logged(&["cannot end, and is stopped", "CUDA_ERROR_LAUNCH_TIMEOUT"]);
}

#[test]
fn a_loop_that_gets_nowhere_is_blamed_and_not_the_lanes_that_left_it() {
    // A search whose lower bound stays put, in thread 1 alone.
    const SEARCH: &str = ".version 8.0\n.target sm_80\n.address_size 64
        .entry search(.param .u64 out) {
            .reg .b64 a; .reg .b32 low, high; .reg .pred p;
            ld.param.u64 a, [out]; mov.u32 low, 0; mov.u32 high, %tid.x;
            again: add.u32 low, low, high; shr.u32 low, low, 1; setp.lt.u32 p, low, high; @p bra again;
            st.global.u32 [a], low; ret;
        }";
    let ran = checked("hang").set("hang_timeout", "100ms").run(|| {
        let (_gpu, out) = (Gpu::new(), zeros());
        let _ = launch!(function(load(SEARCH), "search"), [1, 2, 0], DEFAULT, out);
        assert_eq!(
            call!(cuCtxSynchronize()),
            CUresult::CUDA_ERROR_LAUNCH_TIMEOUT
        );
    });
    ran.success()
        .assert_logged(&["error[hang]", "--> PTX line 7", "cannot end"]);
}

#[test]
fn a_kernel_that_is_only_slow_is_reported_and_keeps_its_result() {
    // Thread 0 waits for thread 32, which watches the clock for longer than a stuck kernel may run.
    const SLOW: &str = ".version 8.0\n.target sm_80\n.address_size 64
        .entry slow(.param .u64 out) {
            .reg .b64 a, end, now; .reg .b32 x; .reg .pred p;
            ld.param.u64 a, [out]; mov.u32 x, %tid.x; setp.lt.u32 p, x, 32; @p bra wait;
            mov.u64 end, %globaltimer; add.u64 end, end, 2000000000;
            work: mov.u64 now, %globaltimer; setp.lt.u64 p, now, end; @p bra work;
            st.volatile.global.u32 [a], 7; ret;
            wait: ld.volatile.global.u32 x, [a]; setp.eq.u32 p, x, 0; @p bra wait;
            st.global.u32 [a+4], x; ret;
        }";
    let ran = checked("hang").set("hang_timeout", "100ms").run(|| {
        let (_gpu, out) = (Gpu::new(), zeros());
        let _ = launch!(function(load(SLOW), "slow"), [1, 64, 0], DEFAULT, out);
        assert_eq!(call!(cuCtxSynchronize()), CUresult::CUDA_SUCCESS);
        assert_eq!(download(out), [7, 7]);
    });
    ran.success()
        .assert_logged(&["kernel `slow` has run for more than 100ms", "it goes on"]);
}

#[test]
fn no_twin_has_a_finding() {
    let twins = CASES.iter().chain(HANGS);
    let alarms = twins.filter_map(|&(name, shape, ..)| false_alarm(FIXED, name, shape));
    let ran = checked("all,inf,overflow")
        .run(|| assert_none(alarms))
        .success();
    ran.assert_logged(&[&format!(
        "summary: 0 errors and 0 warnings in {} launches",
        CASES.len() + HANGS.len()
    )]);
}

#[test]
fn correct_idioms_are_silent() {
    let names = CORRECT
        .split(".entry ")
        .skip(1)
        .map(|rest| rest.split_once('(').unwrap().0);
    let blocks = |name| if name == "chained_scan" { 6 } else { 2 };
    let alarms = names.filter_map(|name| false_alarm(CORRECT, name, [blocks(name), 64]));
    let ran = checked("all,overflow")
        .run(|| assert_none(alarms))
        .success();
    ran.assert_logged(&["summary: 0 errors and 0 warnings in 26 launches"]);
}

#[test]
fn fences_refuses_what_races_excuses_and_passes_what_ptx_promises() {
    let check = || {
        let excused = [
            "same_value_from_all",
            "last_block_sums",
            "lock_for_a_block",
            "compare_and_swap_loop",
            "look_before_atomic_maximum",
        ];
        let twins =
            ["last_block_without_fence", "atomic_sum_without_fence"].map(|name| (FIXED, name));
        for (ptx, name) in excused.map(|name| (CORRECT, name)).into_iter().chain(twins) {
            run(ptx, name, [2, 64]);
            let found = check::take();
            assert!(
                !found.is_empty() && found.iter().all(|it| it.check == "fences"),
                "{name}: {found:?}"
            );
        }
        let promised = [
            "lock_for_every_thread",
            "chained_scan",
            "release_and_acquire",
            "producer_and_consumer",
            "two_buffers_in_turn",
        ];
        let twins = [
            "lock_without_fence",
            "fence_of_block_scope",
            "async_copy_without_wait",
        ]
        .map(|name| (FIXED, name));
        let all = promised
            .map(|name| (CORRECT, name))
            .into_iter()
            .chain(twins);
        assert_none(all.filter_map(|(ptx, name)| {
            false_alarm(
                ptx,
                name,
                [if name.starts_with("async") { 1 } else { 2 }, 64],
            )
        }));
        run(FAULTY, "reverse_without_barrier", [1, 64]);
        assert_eq!(
            Vec::from_iter(check::take().iter().map(|it| it.check)),
            ["races"]
        );
    };
    checked("fences")
        .set("console_level", "off")
        .run(check)
        .success();
}
