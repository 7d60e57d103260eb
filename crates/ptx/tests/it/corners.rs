//! Corners of the PTX ISA that compilers seldom reach. Each expected value is the one that it states.

use ocannl_debug_ptx::{FaultKind, Module, Program};

use super::{Call, HEADER, launch, load, module, output, prepared};

/// What one thread leaves of the words 1 to 16.
fn run(body: &str) -> Result<Vec<u32>, FaultKind> {
    let mut device = load(&module(body));
    let words: Vec<u32> = (1..=16).collect();
    let outcomes = [Program::launch, Program::launch_plain].map(|method| {
        let call = Call::new("k", [1; 3], [1; 3]).arg(device.upload(&words));
        match launch(&mut device, &call, 1, method).fault {
            Some(fault) => Err(fault.kind),
            None => Ok(device.read(output(&call))),
        }
    });
    assert_eq!(outcomes[0].as_ref().ok(), outcomes[1].as_ref().ok());
    outcomes[0].clone()
}

#[test]
fn a_kernels_parameters_lie_in_the_global_window() {
    let body = "cvta.param.u64 %d0, out;
        isspacep.global %p0, %d0; isspacep.param %p1, %d0; isspacep.param %p2, %out;
        selp.u32 %r0, 1, 0, %p0; selp.u32 %r1, 1, 0, %p1; selp.u32 %r2, 1, 0, %p2;
        st.v4.u32 [%out], {%r0, %r1, %r2, 0};";
    assert_eq!(run(body).unwrap()[..3], [1, 1, 0]);
}

#[test]
fn the_absolute_value_of_a_double_passes_a_nan_unchanged() {
    let body =
        "st.v2.b64 [%out], {0xfff8000000000001, 0xbff0000000000000}; ld.v2.b64 {%d0, %d1}, [%out];
        abs.f64 %d0, %d0; abs.f64 %d1, %d1; st.v2.b64 [%out], {%d0, %d1};";
    assert_eq!(run(body).unwrap()[..4], [1, 0xfff8_0000, 0, 0x3ff0_0000]);
}

#[test]
fn a_sink_in_a_long_vector_is_neither_read_nor_written() {
    let stored = run("st.global.v8.u32 [%out], {20, _, 22, _, _, 25, 26, _};").unwrap();
    assert_eq!(stored[..8], [20, 2, 22, 4, 5, 25, 26, 8]);
    let body = "mov.u64 %d0, %out; ld.global.v4.u64 {%d0, _, %d1, _}, [%d0+32];
        st.global.v4.u64 [%out], {_, %d1, %d0, _};";
    assert_eq!(run(body).unwrap()[..8], [1, 2, 13, 14, 9, 10, 7, 8]);

    let (mut device, call) = prepared("ld.global.v4.u64 {%d0, _, _, _}, [%out];", 1, 1, 2);
    assert_eq!(launch(&mut device, &call, 1, Program::launch).fault, None);
}

#[test]
fn a_vector_is_aligned_to_its_whole_size() {
    for (access, size) in [
        (
            "ld.global.v8.b32 {%r0, %r1, %r2, %r3, %r4, %r5, %r6, %r7}, [%out+AT];",
            32,
        ),
        ("st.global.v8.b32 [%out+AT], {1, 2, 3, 4, 5, 6, 7, 8};", 32),
        ("red.global.add.v4.f32 [%out+AT], {1.0, 2.0, 3.0, 4.0};", 16),
        (
            "atom.global.add.v2.f32 {%r0, %r1}, [%out+AT], {1.0, 2.0};",
            8,
        ),
    ] {
        let at = |offset: u32| run(&access.replace("AT", &offset.to_string()));
        assert!(at(size).is_ok(), "{access}");
        assert!(
            matches!(at(size / 2), Err(FaultKind::Misaligned(bad)) if bad.size == size),
            "{access}"
        );
    }
}

#[test]
fn asynchronous_writes_to_global_memory_and_restricted_fences_run() {
    let body = "st.async.release.gpu.global.u32 [%out], 7; red.async.mmio.release.sys.global.add.u32 [%out+4], 7;
        fence.release.sync_restrict::shared::cta.cluster; fence.acquire.sync_restrict::shared::cluster.cluster;";
    assert_eq!(run(body).unwrap()[..3], [7, 9, 3]);
}

#[test]
fn what_would_have_no_effect_is_refused() {
    for (statement, message) in [
        ("cvt.rzi.relu.s32.f32 %r0, %r1;", "the modifier `.relu`"),
        (
            "cvt.satfinite.s16.s32 %h0, %r1;",
            "the modifier `.satfinite`",
        ),
        ("cvt.rn.ftz.f16.f64 %h0, %d1;", "the modifier `.ftz`"),
        ("cvt.rn.ue8m0x2.f32 %h0, %r1, %r2;", "needs `.rz` or `.rp`"),
        ("lop3.b32 %r0|%p0, %r1, %r2, %r3, 1;", "found `|`"),
        ("lop3.or.b32 %r0, %r1, %r2, %r3, 1;", "expected `|`"),
        ("bar.arrive 1;", "another operand"),
    ] {
        let error = Module::parse(&module(statement)).expect_err(statement);
        assert!(error.message.contains(message), "{error}");
    }
}

#[test]
fn generic_addresses_of_32_bits_fail_only_their_own_kernel() {
    for body in ["cvta.shared.u32 %r0, %r1;", "isspacep.shared %p0, %r1;"] {
        assert!(
            matches!(run(body), Err(FaultKind::Unsupported(_))),
            "{body}"
        );
    }
}

#[test]
fn a_kernel_runs_only_in_clusters_of_the_size_that_it_requires() {
    let in_clusters = |blocks: u32| {
        let mut device = load(&format!(
            "{HEADER}.entry k(.param .u64 out) .reqnctapercluster {blocks} {{
            .reg .b64 %out; .reg .b32 %r; ld.param.u64 %out, [out];
            selp.u32 %r, %cluster_nctarank, 0, %is_explicit_cluster; st.u32 [%out], %r; }}"
        ));
        let call = Call::new("k", [2, 1, 1], [1; 3]).arg(device.upload(&[0_u32]));
        let fault = launch(&mut device, &call, 1, Program::launch).fault;
        (fault, device.read::<u32>(output(&call)))
    };
    assert_eq!(in_clusters(1), (None, vec![1]));
    let message = in_clusters(2).0.unwrap().to_string();
    assert!(message.contains("`.reqnctapercluster`"), "{message}");
}
