//! Stops and steps, in both directions.

use super::{WITH_LINES, WITH_NAMES, converse, launch_all, results_of_shapes, shapes};

#[test]
fn steps_go_into_over_and_out_of_real_and_inlined_calls() {
    let conversation = "
        At thread (0,0,0) of block (0,0,0) in shapes at tests/data/step/kernels.cu:<index>
        > break <calling> if i == 70
        > continue
        Breakpoint 1, thread (6,0,0) of block (1,0,0) in shapes at tests/data/step/kernels.cu:<calling>
        > step
        in length at tests/data/step/kernels.cu:<first call>
        > step
        in square (inlined) at tests/data/step/kernels.cu:<squaring>
        > backtrace
        #0 square (inlined) at tests/data/step/kernels.cu:<squaring>
        #1 length at tests/data/step/kernels.cu:<first call>
        #2 shapes at tests/data/step/kernels.cu:<calling>
        > print v
        v = 140
        > up 2
        > print i
        i = 70
        > frame 0
        > finish
        in length at tests/data/step/kernels.cu:<first call>
        > next
        // second call
        > next
        // returning
        > print sum
        sum = 19609
        > finish
        in shapes at tests/data/step/kernels.cu:<calling>
        > next
        // storing
        > back
        // calling
        > reverse-step
        // point
        > delete
        > next 2
        // storing
        > print result
        result = 19609";
    let ran = converse(&[], conversation, shapes).success();
    assert!(ran.stdout.contains(&results_of_shapes()), "{}", ran.stdout);
}

#[test]
fn reverse_finish_goes_back_to_before_a_call_was_made() {
    let conversation = "
        > break <squaring> if threadIdx.x == 5 && blockIdx.x == 0 && v == 3
        > continue
        in square (inlined)
        > delete
        > reverse-finish
        in length at tests/data/step/kernels.cu:<second call>
        > print sum
        sum = 100
        > reverse-finish
        in shapes at tests/data/step/kernels.cu:<calling>
        > reverse-finish
        error: this is the kernel's own frame
        > step 2
        in square (inlined)
        > up
        > reverse-finish
        in shapes at tests/data/step/kernels.cu:<calling>
        > next
        > print result
        result = 109";
    let ran = converse(&[], conversation, shapes).success();
    assert!(ran.stdout.contains(&results_of_shapes()), "{}", ran.stdout);
}

#[test]
fn a_count_passes_over_so_many_breakpoints_in_both_directions() {
    let conversation = "
        > break <counting>
        > continue 4
        In launch 2 of counting
        > print round
        round = 0
        > continue 2
        > reverse-continue 2
        > print round
        round = 0";
    converse(&[], conversation, || {
        launch_all(WITH_NAMES, 1, &[("counting", 1, 1, 3); 2])
    })
    .success();
}

#[test]
fn a_loop_runs_backwards_with_its_variables() {
    let conversation = "
        > break kernels.cu:<term> if i == 33 && k == 2
        > continue
        thread (33,0,0) of block (0,0,0)
        > print terms
        terms = {33, 66, 0}
        > back 2
        // term
        > print k
        k = 1
        > print terms
        terms = {33, 0, 0}
        > delete
        > break <storing> if i == 5
        > reverse-continue
        Breakpoint 2, thread (5,0,0) of block (0,0,0)
        > print out[4]
        out[4] = 0
        > next
        > print out[4]
        out[4] = 150
        > reverse-continue
        Breakpoint 2
        > reverse-continue
        This is the launch's start.
        > back
        error: thread (0,0,0) of block (0,0,0) has run nothing before this";
    let ran = converse(&[], conversation, shapes).success();
    assert!(ran.stdout.contains(&results_of_shapes()), "{}", ran.stdout);
}

#[test]
fn a_breakpoint_stands_at_a_bare_return_moves_off_an_empty_line_and_says_when_it_has_no_code() {
    let conversation = "
        > break <leaving>
        > break <nothing> if i < 0
        which has no code, so it is at line <flags>.
        > break <outside>
        kernel `shapes` has no code at line <outside>
        > break other.cu:3
        kernel `shapes` has no code from other.cu; its lines are in tests/data/step/kernels.cu
        > break 3 if i ==
        error: `i ==` ends where it needs a value
        > tbreak square if v == 198
        > continue
        Breakpoint 1, thread (36,0,0) of block (1,0,0)
        > info warps
        warp 0: lanes 0-31 exited
        warp 1: lanes 0-3 ready
        * warp 1: lanes 4-31 active, at tests/data/step/kernels.cu:<leaving>
        > continue
        Breakpoint 5, thread (35,0,0) of block (1,0,0) in square (inlined)
        > continue
        kernels.cu:<outside> had no code in any kernel that ran.
        The program exited with status 0.";
    converse(&[], conversation, shapes).success();
}

#[test]
fn warps_wait_at_a_barrier_and_blocks_are_chosen_in_any_order() {
    let conversation = "
        > break <filling> if t == 40
        > continue
        > delete 1
        > info warps
        warp 0: lanes 0-31 waiting at barrier 0, at tests/data/step/kernels.cu:<barrier>
        * warp 1: lanes 0-31 active, at tests/data/step/kernels.cu:<filling>
        > warp 0 lane 3
        At thread (3,0,0) of block (0,0,0)
        > next
        // reading
        > next
        > print mirrored
        mirrored = 60
        > block 2
        gone on to this one's start
        At thread (3,0,0) of block (2,0,0)
        > print out[64]
        out[64] = 163
        > cuda block (1,0,0) thread (63,0,0)
        gone back to this one's start
        > print out[127]
        out[127] = 0
        > block 3
        error: there is no block 3; the launch has 3 of them
        > lane 32
        error: there is no lane 32";
    converse(&[], conversation, || {
        launch_all(WITH_NAMES, 192, &[("reverse", 3, 64, 1)])
    })
    .success();
}

#[test]
fn a_write_is_awaited_and_traced_back_in_global_and_shared_memory() {
    let conversation = "
        > watch tile[39]
        > watch out[70]
        > continue
        writes tile[39]: it is 0, and will be 39.
        Watchpoint 1, thread (39,0,0) of block (0,0,0)
        // filling
        > continue
        writes out[70]: it is 0, and will be 157.
        Watchpoint 2, thread (6,0,0) of block (1,0,0)
        > end
        > who out[130]
        it is 0, and will be 261.
        At thread (2,0,0) of block (2,0,0)
        > who tile[61]
        it is 0, and will be 261.
        At thread (61,0,0) of block (2,0,0)
        > who out[191]
        error: nothing in this launch has written out[191] so far
        > watch t
        error: writes to `t` cannot be found: it is not in memory
        > continue
        In launch 2 of reverse
        writes out[70]: it is 157, and will be 157.";
    converse(&[], conversation, || {
        launch_all(WITH_NAMES, 192, &[("reverse", 3, 64, 1); 2])
    })
    .success();
}

#[test]
fn the_past_of_a_long_launch_is_exact() {
    let conversation = "
        > end
        > print out[4098]
        out[4098] = 120
        > who out[4098]
        it is 117, and will be 120.
        At thread (2,0,0) of block (16,0,0)
        > who out[4098]
        it is 114, and will be 117.
        > print round
        round = 38
        > print out[4090]@8
        out[4090]@8 = {80, 120, 160, 200, 240, 0, 38, 76}
        > print out[4200]
        out[4200] = 0";
    let ran = converse(&[], conversation, || {
        launch_all(WITH_NAMES, 1 << 14, &[("counting", 64, 256, 40)])
    });
    let sum: f32 = (0..1 << 14).map(|i| (40 * (i % 7)) as f32).sum();
    assert!(ran.stdout.contains(&format!("sum {sum}")), "{}", ran.stdout);
}

#[test]
fn going_back_repeats_no_malloc_free_or_printf_and_sees_the_same_clock() {
    let conversation = "
        > break <freed>
        > continue
        > print started
        > break <built>
        > reverse-continue
        > print head->next->value
        head->next->value = 20
        > continue
        > print started";
    let ran = converse(&["--checks=bounds,leaks"], conversation, || {
        launch_all(WITH_NAMES, 1, &[("lists", 1, 1, 0)])
    })
    .success();
    let clocks = Vec::from_iter(ran.stdout.lines().filter(|it| it.starts_with("started = ")));
    assert!(clocks.len() == 2 && clocks[0] == clocks[1], "{clocks:?}");
    assert_eq!(
        ran.stdout.matches("sum 60\n").count(),
        2,
        "once by the kernel, and once by the host"
    );
    assert!(!ran.stderr.contains("never freed"), "{}", ran.stderr);
}

#[test]
fn with_lines_alone_there_are_inlined_frames_instructions_and_one_hint() {
    let conversation = "
        Compile it with `-G`
        > break <squaring> if threadIdx.x == 9
        > continue
        > backtrace
        #0 square (inlined) at tests/data/step/kernels.cu:<squaring>
        #1 length at
        #2 shapes at tests/data/step/kernels.cu:<calling>
        > print i
        error: nothing is called `i`: the kernel has no names
        > delete
        > end
        > print arg0[1]@3
        arg0[1]@3 = {27, 52, 93}
        > who arg0[2]
        // storing
        > disassemble
        => PTX line
        st.global.f32
        > stepi
        > print arg0[2]
        arg0[2] = 52
        > reverse-stepi
        st.global.f32
        > print arg0[2]
        arg0[2] = 0";
    let ran = converse(&[], conversation, || {
        launch_all(WITH_LINES, 100, &[("shapes", 2, 64, 100)])
    });
    assert_eq!(ran.stdout.matches("`-G`").count(), 1);
}

#[test]
fn with_no_lines_the_ptx_is_the_source() {
    const PTX: &str = ".version 8.0\n.target sm_80\n.address_size 64\n.entry bare(.param .u64 out) {\n\
        .reg .b32 %r<3>; .reg .b64 %d; .reg .pred %p;\nmov.u32 %r0, %tid.x;\nmul.lo.u32 %r1, %r0, 3;\n\
        setp.eq.u32 %p, %r1, 6;\nld.param.u64 %d, [out];\n@%p st.global.f32 [%d], 0f40400000;\n}";
    let conversation = "
        in bare at module.ptx:6
        > break 9
        > continue
        ld.param.u64
        > lanes %r1
        %r1 = {0, 3, 6, 9}
        > lanes $p
        $p = {false, false, true, false}
        > back
        setp.eq.u32
        > continue
        > continue
        results [3.0]";
    converse(&[], conversation, || {
        launch_all(PTX, 1, &[("bare", 1, 4, 0)])
    })
    .success();
}
