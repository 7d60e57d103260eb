//! However a runtime was linked, ours takes its place on the CPU, and only there.

use super::*;

const STATIC: &str = "cc $SOURCES/stand_in.c -fvisibility=hidden -ldl";
const THREE: &[&str] = &["--cpu-devices=3"];

fn built(script: &str) -> Project {
    let project = Project::new();
    project.shell(script).success();
    project
}

#[test]
fn a_static_one_is_replaced_before_the_programs_constructors() {
    for options in ["", "-no-pie", "-pg"] {
        let project = built(&format!("{STATIC} {options}"));
        let ran = project.run(THREE, "./a.out").success();
        assert_eq!((&*ran.stdout, &*ran.stderr), ("3", ""), "{options}");
        assert_eq!(project.path().join("gmon.out").exists(), options == "-pg");
    }
}

#[test]
fn each_library_that_is_opened_later_has_its_own_replaced() {
    let project = built(&format!(
        "{STATIC} -shared -fPIC -o one.so; cp one.so two.so; cc $SOURCES/opens.c -ldl"
    ));
    let ran = project.run(THREE, "./a.out ./one.so ./two.so").success();
    assert_eq!(ran.stdout, "3 ".repeat(8));
}

#[test]
fn a_shared_one_is_replaced_wherever_it_is_and_provided_where_it_is_not() {
    for soname in ["libcudart.so.12", "libcudart.so.13"] {
        let project = built(&format!(
            "echo '{soname} {{ global: *; }};' >versions
             cc $SOURCES/stand_in.c -DLIBRARY -shared -fPIC -s -o {soname} -ldl \
                 -Wl,-soname,{soname},--version-script=versions
             cc $SOURCES/stand_in.c -DUSER {soname} -Wl,--disable-new-dtags,-rpath,$PWD"
        ));
        for script in ["./a.out", "rm libcudart*; ./a.out"] {
            let ran = project.run(THREE, script).success();
            assert_eq!((&*ran.stdout, &*ran.stderr), ("3", ""), "{script}");
        }
    }
}

#[test]
fn a_stripped_one_gets_one_message_that_says_how_to_rebuild() {
    let ran = built(&format!("{STATIC} -s")).run(&[], "./a.out").success();
    assert_eq!((&*ran.stdout, ran.stderr.lines().count()), ("-35", 1));
    ran.assert_logged(&[
        "this program uses the CUDA runtime",
        "`nvcc -cudart shared`",
    ]);
}

#[test]
fn on_cuda_it_is_left_alone() {
    let project = built(STATIC);
    let driver = support::example_path("libcpu_driver.so");
    let flags = [
        "--backend=cuda",
        &format!("--cuda-driver-path={}", driver.display()),
    ];
    assert_eq!(project.run(&flags, "./a.out").success().stdout, "-35");
    let script = "echo ${CUDA_COMPUTE_CAP:-none}; ls ${LD_LIBRARY_PATH%%:*}";
    let listed = project.run(&flags, script).success().stdout;
    assert!(
        listed.starts_with("none") && !listed.contains("cudart"),
        "{listed}"
    );
}
