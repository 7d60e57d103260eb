//! A struct may be copied with padding that nothing wrote, in whatever pieces the compiler chooses.

use ocannl_debug::check::{self, Finding, Severity};

use super::{checked, unwritten, zeros};
use crate::driver::harness::*;

const BUILDS: [&str; 2] = [
    include_str!("../../data/checks/padding.ptx"),
    include_str!("../../data/checks/padding.debug.ptx"),
];
const RELAYS: [&str; 6] = ["narrow", "tagged", "wide", "line", "bytes", "staged"];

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
