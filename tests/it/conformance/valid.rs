//! What ptxas accepts must load, and what cannot run fails only the kernel that needs it.

use std::process::Command;

use cudarc::driver::sys::CUresult;
use regex_lite::Regex;

use super::device::{Arg, Device, Shape};
use crate::support;

/// What stands before a kernel, its body, and what it leaves in `a`, unless it cannot run here. It
/// starts with 1 to 4 in `a` to `d`, and 5 in `w`.
const CASES: &[(&str, &str, Option<u32>)] = &[
    (
        ".func (.reg .v2 .u32 r) f(.reg .v2 .u32 v, .reg .u32 n) { mov.u32 r.x, v.y; add.u32 r.y, v.x, n; }",
        ".reg .v2 .u32 v; mov.v2.u32 v, {a, b}; call (v), f, (v, d); mad.lo.u32 a, v.x, 10, v.y;",
        Some(25),
    ),
    (
        ".func (.reg .b128 r) f(.reg .b128 v) { mov.b128 r, v; }",
        "mov.b128 q, {a, b, c, d}; call (q), f, (q); mov.b128 {_, b, c, a}, q;",
        Some(4),
    ),
    (
        "",
        "st.u64 [p], w+1; ld.u32 a, [p]; add.u32 a, a+-2, b+10;",
        Some(16),
    ),
    ("", "add.f32 a, a+1, b;", None),
    (".func f() .local_maxnreg 32 {}", "call f;", Some(1)),
    (".func f() .language \"ptx\", 3 {}", "call f;", Some(1)),
    (
        "",
        "mov.b32 b, 0x01ff80f0; mov.b32 c, 0x0101807f; add.u8x4 a, b, c;",
        Some(0x0200_006f),
    ),
    (
        "",
        "mov.b32 b, 0x01ff80f0; mov.b32 c, 0x0101807f; add.sat.u8x4 a, b, c;",
        Some(0x02ff_ffff),
    ),
    (
        "",
        "mov.b32 b, 0x807f0005; mov.b32 c, 0x01ff0107; sub.sat.s8x4 a, b, c;",
        Some(0x807f_fffe),
    ),
    (
        "",
        "mov.b32 b, 0x807f0005; mov.b32 c, 0x01ff0107; min.s8x4 a, b, c;",
        Some(0x80ff_0005),
    ),
    (
        "",
        "mov.b32 b, 0x807f0005; mov.b32 c, 0x01ff0107; max.u8x4 a, b, c;",
        Some(0x80ff_0107),
    ),
    ("", "mov.b32 b, -2; add.sat.u32 a, b, d;", Some(u32::MAX)),
    ("", "clmad.lo.u64 w, w, w, w;", None),
    ("", "fabric.submit;", None),
    (
        "",
        "mbarrier.test_wait.parity.phase_type::conditional.shared.b64 P, [a], b;",
        None,
    ),
    (
        "",
        "T: .branchtargets N<2>, M; brx.idx a, T; N0: add.u32 a, a, 1; N1: add.u32 a, a, 10; M:",
        Some(11),
    ),
    (
        ".global .b32 g<3>;",
        ".shared .b32 x<3>; .local .b32 y<3>; st.shared.u32 [x2], b; st.shared.u32 [x1], a;
        st.local.u32 [y2], c; st.local.u32 [y0], a; st.u32 [g2], d; st.u32 [g1], a;
        ld.shared.u32 b, [x2]; ld.local.u32 c, [y2]; ld.u32 d, [g2]; mad.lo.u32 a, b, c, d;",
        Some(10),
    ),
    (
        ".global .u32 g; .func (.reg .u32 r) f(.reg .u32 n) { st.u32 [g], n; mov.u32 r, 0; }",
        "call (_), f, (d); ld.u32 a, [g];",
        Some(4),
    ),
    (
        "#line 5 \"a.cu\"\n",
        "\n# 9 \"b{.cu\" 2\nmov.u32 a, c;",
        Some(3),
    ),
    (
        ".extern .global .u32 e;",
        "st.u32 [e], c; ld.u32 a, [e];",
        Some(3),
    ),
    ("", ".extern .func g(); .target sm_120f\n", Some(1)),
    (
        "",
        ".shared .u32 s; .reg .b16 h; mov.u32 b, s; cvt.u16.u32 h, b; st.shared.u32 [h], d; ld.shared.u32 a, [s];",
        Some(4),
    ),
];

fn module(target: &str, (before, body, _): &(&str, &str, Option<u32>)) -> String {
    format!(
        ".version 9.5\n.target {target}\n.address_size 64\n{before}
        .entry k(.param .u64 out) {{ .reg .b32 a, b, c, d; .reg .b64 p, w; .reg .b128 q; .reg .pred P;
            ld.param.u64 p, [out]; mov.u32 a, 1; mov.u32 b, 2; mov.u32 c, 3; mov.u32 d, 4; mov.u64 w, 5;
            {body}
            st.u32 [p], a; }}
        .entry other(.param .u64 out) {{ .reg .b64 p; ld.param.u64 p, [out]; st.u32 [p], 9; }}"
    )
}

#[test]
fn cpu_only_rare_forms_run_or_fail_only_their_kernel() {
    for case @ (_, body, expected) in CASES {
        let module = Device::open().load(&module("sm_120f", case)).expect(body);
        let found = module.try_run("k", Shape::line(1, 1), &[Arg::zeros(8)]);
        let found = found
            .map(|it| super::device::values::<u32>(&it[0])[0])
            .map_err(|it| it.0);
        assert_eq!(
            found,
            expected.ok_or(CUresult::CUDA_ERROR_NOT_SUPPORTED),
            "{body}"
        );
        assert_eq!(module.results::<u32>("other", 1, 1), [9]);
    }
}

/// Whether ptxas accepts the text for any of a few targets.
pub fn is_valid(text: impl Fn(&str) -> String) -> bool {
    let directory = tempfile::TempDir::new().unwrap();
    let ptxas = |architecture: &str| {
        let mut ptxas = Command::new("ptxas");
        ptxas.current_dir(&directory);
        support::run(ptxas.args(["a.ptx", "-arch", architecture])).status()
    };
    ["sm_120f", "sm_90a", "sm_100a", "sm_107a"]
        .into_iter()
        .any(|target| {
            std::fs::write(directory.path().join("a.ptx"), text(target)).unwrap();
            // Its code generator crashes in about every other run on a function that takes a `.b128` register.
            // That is no verdict. For a virtual architecture, it checks the text and generates nothing.
            let status = ptxas(target);
            match status.code() {
                Some(code) => code == 0,
                None => ptxas(&target.replace("sm_", "compute_")).success(),
            }
        })
}

#[test]
#[ignore = "needs ptxas"]
fn needs_nvcc_ptxas_accepts_those_forms() {
    for case in CASES {
        assert!(is_valid(|target| module(target, case)), "{}", case.1);
    }
}

/// A kernel for each `asm` statement in a header, with a register or a number for each operand.
fn kernels_in(header: &str) -> Vec<String> {
    let pattern = |text| Regex::new(text).unwrap();
    let statement =
        pattern(r#"asm(?: volatile| __volatile__)? *\(\s*((?:"(?:[^"\\]|\\.)*"\s*)+):([^;]*);"#);
    let (piece, constraint) = (
        pattern(r#""((?:[^"\\]|\\.)*)""#),
        pattern(r#""[=+]?(\w)"\s*\("#),
    );
    let kernel = |found: regex_lite::Captures<'_>| {
        let code: String = piece
            .captures_iter(&found[1])
            .map(|it| it[1].to_owned())
            .collect();
        let mut code = code.replace("\\n", "\n").replace("\\t", " ");
        let kinds: Vec<_> = constraint
            .captures_iter(&found[2])
            .map(|it| it[1].to_owned())
            .collect();
        for (index, kind) in kinds.iter().enumerate().rev() {
            let operand = if kind == "n" {
                "16".into()
            } else {
                format!("_{kind}{index}")
            };
            code = code.replace(&format!("%{index}"), &operand);
        }
        let registers = ".reg .b16 _h<300>; .reg .b32 _r<300>; .reg .b64 _l<300>; .reg .b128 _q<300>; .reg .f32 _f<300>; .reg .f64 _d<300>;";
        format!(".entry k() {{ {registers}\n{}\n}}", code.replace("%%", "%"))
    };
    statement.captures_iter(header).map(kernel).collect()
}

#[test]
#[ignore = "needs ptxas, and CUDA's headers from pip"]
fn needs_nvcc_every_instruction_in_nvidias_headers_loads_if_ptxas_accepts_it() {
    let script = "import nvidia.cu13 as c, glob; print(*glob.glob(c.__path__[0] + '/include/**/*.*h*', recursive=True), sep='\\n')";
    let headers = support::run(Command::new("python3").args(["-c", script]))
        .success()
        .stdout;
    let texts = headers
        .lines()
        .filter_map(|path| std::fs::read_to_string(path).ok());
    let kernels: std::collections::BTreeSet<_> = texts
        .filter(|it| it.contains("asm"))
        .flat_map(|it| kernels_in(&it))
        .collect();
    assert!(kernels.len() > 3000, "{}", kernels.len());
    let refusal = |kernel: &String| {
        let text =
            |target: &str| format!(".version 9.5\n.target {target}\n.address_size 64\n{kernel}");
        let error = ocannl_debug_ptx::Module::parse(&text("sm_120f")).err()?;
        is_valid(text).then(|| format!("{error}: {}", kernel.split_once('\n').unwrap().1))
    };
    let refused: Vec<_> = kernels.iter().filter_map(refusal).collect();
    assert!(refused.is_empty(), "{}", refused.join("\n"));
}
