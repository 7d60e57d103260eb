//! A struct may be copied with padding that nothing wrote, in whatever pieces the compiler chooses.

use ocannl_debug::check::{self, Finding, Severity};

use super::{checked, unwritten, zeros};
use crate::driver::harness::*;

const BUILDS: [&str; 2] = [
    include_str!("../../data/checks/padding.ptx"),
    include_str!("../../data/checks/padding.debug.ptx"),
];
const RELAYS: [&str; 5] = ["narrow", "tagged", "wide", "bytes", "staged"];

fn run(ptx: &str, name: &str, from: CUdeviceptr, forget: u32) -> ([u32; 4], Vec<Finding>) {
    let (kernel, to, out) = (function(load(ptx), name), unwritten(), zeros());
    let _ = launch!(kernel, [1, 4, 0], DEFAULT, from, to, out, forget);
    (download(out), check::take())
}

fn severities(findings: &[Finding]) -> Vec<Severity> {
    findings.iter().map(|it| it.severity).collect()
}

#[test]
fn padding_is_copied_in_silence_and_a_forgotten_member_is_found() {
    let test = || {
        let _gpu = Gpu::new();
        for (ptx, name) in BUILDS.iter().flat_map(|ptx| RELAYS.map(|name| (ptx, name))) {
            let correct = run(ptx, name, unwritten(), 0);
            assert_eq!(correct, ([13, 12, 11, 10], vec![]), "{name}");
            let (_, faulty) = run(ptx, name, unwritten(), 1);
            assert!(severities(&faulty).contains(&Severity::Error), "{name}");
        }
    };
    checked("uninit").run(test).success();
}

#[test]
fn whole_pieces_of_padding_at_the_end_of_a_struct_are_only_a_warning() {
    let test = || {
        let _gpu = Gpu::new();
        for ptx in BUILDS {
            let (sums, found) = run(ptx, "line", unwritten(), 0);
            assert_eq!(sums, [13, 12, 11, 10]);
            assert_eq!(
                found.iter().map(|it| it.severity).max(),
                Some(Severity::Warning)
            );
            assert!(severities(&run(ptx, "line", unwritten(), 1).1).contains(&Severity::Error));
        }
    };
    checked("uninit").run(test).success();
}

/// The worst finding of a kernel that reads `count` numbers with one thread.
fn worst(
    ptx: &str,
    name: &str,
    from: CUdeviceptr,
    to: CUdeviceptr,
    count: u32,
) -> Option<Severity> {
    let _ = launch!(
        function(load(ptx), name),
        [1, 1, 0],
        DEFAULT,
        from,
        to,
        count
    );
    ok!(cuCtxSynchronize());
    check::take().iter().map(|it| it.severity).max()
}

/// A buffer of which only the first `count` words are written.
fn written(count: usize) -> CUdeviceptr {
    let buffer = unwritten();
    ok!(cuMemsetD32_v2(buffer, 7, count));
    buffer
}

#[test]
fn reading_one_number_too_many_is_never_silent() {
    let test = || {
        let _gpu = Gpu::new();
        for (ptx, count) in BUILDS
            .iter()
            .flat_map(|ptx| [3, 4, 5].map(|count| (ptx, count)))
        {
            for name in ["ints", "floats", "widened", "chosen", "tripled"] {
                let from = written(count as usize);
                assert_eq!(worst(ptx, name, from, zeros(), count), None, "{name}");
                let expected = match name {
                    "ints" => Severity::Warning,
                    _ => Severity::Error,
                };
                let found = worst(ptx, name, from, zeros(), count + 1);
                assert_eq!(found, Some(expected), "{name} of {count}");
            }
        }
    };
    checked("uninit").run(test).success();
}

#[test]
fn a_gap_that_no_alignment_explains_is_an_error() {
    let test = || {
        let (_gpu, from) = (Gpu::new(), written(2));
        // Padding at offset 8 would run on to 16.
        ok!(cuMemsetD32_v2(from + 12, 7, 1));
        for ptx in BUILDS {
            assert_eq!(worst(ptx, "ints", from, zeros(), 4), Some(Severity::Error));
        }
    };
    checked("uninit").run(test).success();
}

#[test]
fn a_doubtful_copy_stays_unwritten_unless_the_host_can_write_it() {
    let test = || {
        let _gpu = Gpu::new();
        let managed =
            get!(|out| cuMemAllocManaged(out, 64, CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL as u32));
        for (copy, later) in [(zeros(), Some(Severity::Error)), (managed, None)] {
            assert_eq!(
                worst(BUILDS[0], "ints", written(3), copy, 4),
                Some(Severity::Warning)
            );
            assert_eq!(worst(BUILDS[0], "tripled", copy, zeros(), 4), later);
        }
    };
    checked("uninit").run(test).success();
}

#[test]
fn a_shared_variable_is_not_the_padding_of_its_neighbour() {
    let test = || {
        let _gpu = Gpu::new();
        for ptx in BUILDS {
            assert_eq!(run(ptx, "neighbours", zeros(), 0).1, []);
            let (_, faulty) = run(ptx, "neighbours", zeros(), 1);
            assert_eq!(severities(&faulty), [Severity::Error]);
        }
    };
    checked("uninit").run(test).success();
}

#[test]
fn what_may_be_padding_is_a_warning_that_hides_no_later_error() {
    let ran = checked("uninit").run(|| {
        let (_gpu, partly) = (Gpu::new(), unwritten());
        ok!(cuMemsetD32_v2(partly, 7, 3));
        for from in [partly, unwritten()] {
            let (kernel, to) = (function(load(BUILDS[0]), "words"), zeros());
            let _ = launch!(kernel, [1, 4, 0], DEFAULT, from, to, to, 0);
        }
    });
    ran.success().assert_logged(&[
        "warning[uninit]",
        "4 bytes at offset 12",
        "other bytes of it were written by cuMemsetD32",
        "if they are the padding of a struct",
        "error[uninit]",
        "summary: 1 error and 1 warning",
    ]);
}
