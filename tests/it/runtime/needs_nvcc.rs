//! Programs that nvcc builds, of CUDA 13 from pip and of CUDA 12 in `TEST_TOOLKIT_12`.

use super::*;

fn old_toolkit() -> PathBuf {
    std::env::var_os("TEST_TOOLKIT_12")
        .expect("TEST_TOOLKIT_12 is set by .ci/setup")
        .into()
}

/// Runs a script under `run`, with the toolkit's programs first on `PATH`, and then CMake's.
fn build(toolkit: &Path, script: &str) -> Project {
    let project = Project::new();
    let path = [toolkit.join("bin"), old_toolkit().join("bin")].map(|it| it.display().to_string());
    let script = format!(
        "export NVCC_CCBIN=g++ PATH={}:$PATH; {script}",
        path.join(":")
    );
    project.run(&[], &script).success();
    project
}

/// The program's own expectations hold, and no check finds anything.
fn assert_clean(project: &Project, program: &str) {
    let ran = project.run(
        &["--checks=all", "--cpu-devices=2", "--hang-timeout=1h"],
        program,
    );
    assert_eq!(ran.stdout, "ok\n", "{}", ran.stderr);
    ran.success().assert_logged(&["0 errors and 0 warnings"]);
}

#[test]
#[ignore = "needs nvcc"]
fn each_part_of_the_runtime_works_in_each_version_and_way_of_linking() {
    let with_rpath =
        "-cudart shared -Xlinker --disable-new-dtags,-rpath,$(dirname $(which nvcc))/../lib";
    let machine_code = "-gencode arch=compute_80,code=sm_80";
    for (toolkit, options) in [
        (toolkit(), "-arch=native --default-stream per-thread".into()),
        (toolkit(), format!("{machine_code} {with_rpath}")),
        (old_toolkit(), format!("{machine_code} -O2")),
        (
            old_toolkit(),
            format!("-arch=sm_75 -G --default-stream per-thread {with_rpath}"),
        ),
    ] {
        let project = build(&toolkit, &format!("nvcc -w {options} $SOURCES/api.cu"));
        assert_clean(&project, "./a.out");
    }
}

#[test]
#[ignore = "needs nvcc"]
fn mistakes_get_the_runtimes_own_errors_and_a_line_that_says_why() {
    let ran = build(&toolkit(), "nvcc $SOURCES/misuse.cu").run(&[], "./a.out all");
    assert_eq!(ran.stdout, "ok\n");
    ran.success().assert_logged(&[
        "8 bytes at offset 4 do not fit in a variable of 8",
        "cudaMemcpyToSymbol at ",
        "misuse.cu:31 returned cudaErrorInvalidValue",
        "wrote through a null pointer",
        "misuse.cu:7\n",
        "launched at ",
        "misuse.cu:54",
    ]);
}

#[test]
#[ignore = "needs nvcc"]
fn where_the_manual_is_silent_the_answers_are_those_that_we_document() {
    let ran = build(&toolkit(), "nvcc $SOURCES/assumptions.cu").run(&[], "./a.out");
    assert_eq!(ran.success().stdout, "ok\n");
}

#[test]
#[ignore = "needs nvcc"]
fn cmake_builds_separately_compiled_code_for_the_native_architecture() {
    let script = "echo \"cmake_minimum_required(VERSION 3.24)
        project(linked CUDA)
        find_package(CUDAToolkit REQUIRED)
        add_executable(linked $SOURCES/linked.cu $SOURCES/linked_part.cu)
        set_target_properties(linked PROPERTIES CUDA_SEPARABLE_COMPILATION ON CUDA_ARCHITECTURES native)
        target_link_libraries(linked CUDA::cuda_driver)\" >CMakeLists.txt
        cmake . && make";
    assert_clean(&build(&toolkit(), script), "./linked");
}

#[test]
#[ignore = "needs nvcc"]
fn libraries_with_runtimes_of_their_own_come_and_go() {
    let nvcc = "-shared -Xcompiler -fPIC $SOURCES/plugin.cu";
    let script = format!(
        "nvcc {nvcc} -DSTEP=1 -o new.so; {}/bin/nvcc {nvcc} -DSTEP=10 -o old.so; cc $SOURCES/opens.c -ldl",
        old_toolkit().display()
    );
    let ran = build(&toolkit(), &script).run(&["--checks=all"], "./a.out ./new.so ./old.so");
    assert_eq!(ran.success().stdout, "1 10 2 20 ".repeat(2));
}

#[test]
#[ignore = "needs nvcc"]
fn thrust_cub_libcudacxx_and_cooperative_groups_are_right_and_clean() {
    let project = build(&toolkit(), "nvcc -w -arch=sm_80 $SOURCES/libraries.cu");
    assert_clean(&project, "./a.out");
}

#[test]
#[ignore = "needs nvcc"]
fn a_launch_can_be_captured_and_replayed() {
    let project = build(&toolkit(), "nvcc -rdc=true $SOURCES/linked*.cu");
    project
        .run(&["--capture-kernels=apply"], "./a.out")
        .success();
    let mut replay = project.command("sh");
    let script = "$0 replay $(ls -d log_files/*/captures/*apply)";
    support::run(replay.args(["-ec", script]).arg(support::command_path())).success();
}
