//! What a build finds under `run` on the CPU.

use super::*;

#[test]
fn the_libraries_link_and_leave_nothing_of_ours_in_the_result() {
    let project = Project::new();
    let script = "echo 'int cuInit(int); int start(void) { return cuInit(0); }' >start.c
        cc -shared -fPIC start.c -lcuda -o libstart.so
        cc $SOURCES/stand_in.c -DUSER -lcudart -Wl,--no-as-needed ./libstart.so
        ./a.out";
    let ran = project.run(&[], script).success();
    assert_eq!((&*ran.stdout, &*ran.stderr), ("1", ""));
    for (file, needed) in [
        ("libstart.so", "libcuda.so.1\0"),
        ("a.out", "libcudart.so.1"),
    ] {
        let bytes = std::fs::read(project.path().join(file)).unwrap();
        let text = String::from_utf8_lossy(&bytes);
        assert!(text.contains(needed) && !text.contains("ocannl"), "{file}");
    }
}

#[test]
fn the_compute_capability_is_given_unless_the_user_has_set_one() {
    let (project, script) = (Project::new(), "echo $CUDA_COMPUTE_CAP ${LIBRARY_PATH%%:*}");
    let mut command = project.under_run(&[], script);
    command
        .env("CUDA_COMPUTE_CAP", "61")
        .env("LIBRARY_PATH", "/mine");
    assert_eq!(support::run(&mut command).stdout, "61 /mine\n");

    let script =
        "echo $CUDA_COMPUTE_CAP; ${PATH##*:}/nvidia-smi --query-gpu=compute_cap --format=csv";
    let ran = project.run(&["--cpu-arch=sm_89"], script).success();
    assert_eq!(ran.stdout, "89\ncompute_cap\n8.9\n");
    let ran = project.run(&[], "${PATH##*:}/nvidia-smi");
    assert!(!ran.status().success() && ran.stderr.contains("there is no GPU"));
}
