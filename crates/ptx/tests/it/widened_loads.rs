//! A compiler reads three elements with a load of four, which is no overrun if the array ends after the third.

use ocannl_debug_ptx::{FaultKind, Module, Program, Sampler};

use super::{Call, launch, load, module, output};

/// What the kernel leaves in the first of its three words, which start as 1, 20 and 300.
fn run(ptx: &str) -> Result<u32, FaultKind> {
    let mut device = load(ptx);
    let [fast, plain] = [Program::launch, Program::launch_plain].map(|method| {
        let mut call = Call::new("k", [1; 3], [1; 3]).arg(device.upload(&[1_u32, 20, 300]));
        call.dynamic_shared = if ptx.contains(".extern") { 12 } else { 0 };
        match launch(&mut device, &call, 1, method).fault {
            Some(fault) => Err(fault.kind),
            None => Ok(device.read(output(&call))[0]),
        }
    });
    assert_eq!(fast.as_ref().ok(), plain.as_ref().ok(), "{ptx}");
    fast
}

/// Loads a vector into `%r0` to `%r3`, and adds up the first three, or all four.
fn sum(load: &str, reads_last: bool) -> String {
    let last = if reads_last { "%r3" } else { "0" };
    module(&format!(
        "{load} add.u32 %r4, %r0, %r1; add.u32 %r4, %r4, %r2; add.u32 %r4, %r4, {last}; st.global.u32 [%out], %r4;"
    ))
}

const OF_BUFFER: &str = "ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [%out];";

#[test]
fn the_last_element_is_an_overrun_only_if_it_is_read() {
    let filled = |declaration: &str| {
        format!(
            "{declaration}; st.v2.u32 [a], {{1, 20}}; st.u32 [a+8], 300; ld.v4.u32 {{%r0, %r1, %r2, %r3}}, [a];"
        )
    };
    for load in [
        OF_BUFFER.into(),
        filled(".extern .shared .align 16 .b8 a[]"),
        filled(".shared .align 16 .b8 a[12]"),
        filled(".global .align 16 .b8 a[12]"),
        filled(".local .align 16 .b8 a[12]"),
    ] {
        assert_eq!(run(&sum(&load, false)), Ok(321), "{load}");
        assert!(
            matches!(run(&sum(&load, true)), Err(FaultKind::OutOfBounds(_))),
            "{load}"
        );
    }
}

#[test]
fn a_load_that_no_compiler_has_widened_stays_whole() {
    for rest in [
        "st.global.u32 [%out], %r0;",
        "st.global.v2.u32 [%out], {%r1, %r0};",
        "st.global.u32 [%out], %r2; mov.u32 %r3, 0;",
    ] {
        let outcome = run(&module(&format!("{OF_BUFFER} {rest}")));
        assert!(
            matches!(outcome, Err(FaultKind::OutOfBounds(bad)) if bad.size == 16),
            "{rest}"
        );
    }
}

#[test]
fn the_last_element_reaches_code_that_stands_before_the_load() {
    let body = ".shared .align 16 .u32 a[4]; st.v4.u32 [a], {1, 20, 300, 4000}; bra fetch;
        consume: add.u32 %r4, %r2, %r3; st.global.u32 [%out], %r4; ret;
        fetch: ld.v4.u32 {%r0, %r1, %r2, %r3}, [a]; bra consume;";
    assert_eq!(run(&module(body)), Ok(4300));
}

#[test]
fn the_last_element_passes_through_a_call() {
    let function = ".func (.reg .u32 z, .reg .u32 w) fetch(.reg .u64 p) {
        .reg .u32 x, y; ld.v4.u32 {x, y, z, w}, [p]; ret; } .func meet";
    let body =
        ".shared .align 16 .u32 a[4]; st.v4.u32 [a], {1, 20, 300, 4000}; cvta.shared.u64 %d0, a;
        call (%r2, %r3), fetch, (%d0); add.u32 %r4, %r2, %r3; st.global.u32 [%out], %r4;";
    assert_eq!(run(&module(body).replace(".func meet", function)), Ok(4300));
}

#[test]
fn any_element_may_replace_the_address() {
    for base in ["%r0", "%r1", "%r2", "%r3"] {
        let load = format!(
            ".shared .align 16 .u32 a[7]; st.v2.u32 [a+16], {{1, 20}}; st.u32 [a+24], 300; mov.u32 {base}, a;
            ld.shared.v4.u32 {{%r0, %r1, %r2, %r5}}, [{base}+16];"
        );
        assert_eq!(run(&sum(&load, false)), Ok(321), "{base}");
    }
}

#[test]
fn the_whole_vector_still_has_to_be_aligned() {
    let load = ".shared .align 16 .u32 a[8]; ld.v4.u32 {%r0, %r1, %r2, %r3}, [a+8];";
    assert!(matches!(run(&sum(load, false)), Err(FaultKind::Misaligned(bad)) if bad.size == 16));
}

#[test]
fn code_for_debugging_and_volatile_loads_are_taken_at_their_word() {
    let ptx = sum(OF_BUFFER, false);
    for ptx in [
        ptx.replace("sm_80", "sm_80, debug"),
        ptx.replace("ld.global", "ld.volatile.global"),
    ] {
        assert!(matches!(run(&ptx), Err(FaultKind::OutOfBounds(bad)) if bad.size == 16));
    }
}

#[test]
fn a_sample_leaves_the_unread_element_out() {
    for (reads_last, end) in [(false, 4096 + 12), (true, 4096 + 16)] {
        let module = Module::parse(&sum(OF_BUFFER, reads_last)).unwrap();
        let sampler = Sampler::of(&module, &module.kernels()[0]).unwrap();
        let accesses = sampler.accesses([1; 3], [1; 3], &4096_u64.to_le_bytes());
        assert_eq!(accesses.iter().map(|it| it.1.end).max(), Some(end));
    }
}
