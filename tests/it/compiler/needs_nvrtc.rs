//! The real NVRTC, found by our own search.

use super::*;

#[test]
#[ignore = "needs NVRTC"]
fn two_unnamed_programs_each_show_their_own_source_lines() {
    let source = |name: &str, statement: &str| {
        format!("extern \"C\" __global__ void {name}(float *x) {{\n    {statement}\n}}")
    };
    let kernels = [
        ("twice", "x[threadIdx.x] *= 2.5f;"),
        ("clear", "int unused; x[0] = 0;"),
    ];
    let ran = support::child().set(BUILD_FILES, "true").run(|| {
        let context = support::context();
        let compiled =
            kernels.map(|(name, statement)| compile(&source(name, statement), &[]).unwrap());
        compiled
            .into_iter()
            .for_each(|ptx| drop(context.load_module(ptx).unwrap()));
        compile(&source("wrong", "y = 1;"), &[]).unwrap_err();
    });
    for (name, statement) in kernels {
        assert_in_order(
            &build_file(&ran, &format!("{name}.ll")),
            &[&format!("{name}.cu:2  {statement}"), "store."],
        );
    }
    assert_in_order(&build_file(&ran, "twice.ll"), &["mul.f32 r", ", 2.5 "]);
    assert_in_order(
        &build_file(&ran, "wrong.log"),
        &["NVRTC_ERROR_COMPILATION", "\"y\" is undefined"],
    );
    assert_in_order(&build_file(&ran, "clear.log"), &["warning", "\"unused\""]);
    ran.success().assert_logged(&[
        "cannot compile",
        "\"y\" is undefined",
        "NVRTC gave 1 warning for `clear.cu`",
    ]);
}

#[test]
#[ignore = "needs NVRTC"]
fn doctor_runs_what_it_compiles() {
    let machine = Machine::new();
    let ran =
        support::run(support::isolated(support::command_path(), &machine.path("")).arg("doctor"));
    assert_in_order(
        &ran.stdout,
        &[
            "it compiles a kernel",
            "Backend cpu",
            "NVRTC's kernel runs on device 0",
        ],
    );
}

#[test]
#[ignore = "needs Python with cuda-bindings"]
fn a_compilation_by_cuda_bindings_is_seen_under_run() {
    const SCRIPT: &str = "from cuda.bindings import nvrtc
_, program = nvrtc.nvrtcCreateProgram(b'__global__ void k() {}', b'empty.cu', 0, [], [])
assert nvrtc.nvrtcCompileProgram(program, 0, [])[0] == 0
assert nvrtc.nvrtcGetPTXSize(program)[1] > 100";
    let machine = Machine::new();
    let mut command = support::isolated(support::command_path(), &machine.path(""));
    let ran = support::run(command.args([
        "run",
        &format!("--{BUILD_FILES}"),
        "--",
        "python3",
        "-c",
        SCRIPT,
    ]))
    .success();
    assert_in_order(&build_file(&ran, "empty.ptx"), &[".entry", ".loc"]);
}
