//! However a program comes by these libraries, it gets ours on the CPU, and on a GPU keeps NVIDIA's.

use super::*;
use crate::runtime::{Project, toolkit};

const DATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/math");

/// What stands in for NVIDIA's two libraries, in the directory `lib`.
const LIBRARIES: &str = "mkdir lib; for name in libcublas.so.13 libcurand.so.10; do
    echo \"$name { global: $(echo $name | cut -c4-9)*; local: *; };\" >versions
    cc $DATA/stand_in.c -DLIBRARY -shared -fPIC -o lib/$name -Wl,-soname,$name,--version-script=versions; done";
const LINKED: &str =
    "cc -g $DATA/stand_in.c lib/lib* -lcuda -Wl,--disable-new-dtags,-rpath,$PWD/lib";

const LINES: [&str; 6] = [
    "curandGenerateNormal 6 normal(0.5, 2) -> buf#1 stream=0",
    "cublasSgemm 2×2×3 buf#1ᵀ × buf#1 -> buf#2 stream=1",
    "cublasSgemm = CUBLAS_STATUS_INVALID_VALUE",
    "`ldc` is 1, and must be at least 2",
    "error[bounds]: cublasSgemm wrote past the end of buf#2",
    "which is 4 too many",
];

fn built(script: &str) -> Project {
    let project = Project::new();
    project
        .run(&[], &format!("DATA={DATA}; {script}"))
        .success();
    project
}

fn driver_flag() -> String {
    format!(
        "--cuda-driver-path={}",
        support::example_path("libcpu_driver.so").display()
    )
}

#[test]
fn on_the_cpu_they_are_provided_or_replaced() {
    let runtime = "$SOURCES/stand_in.c -DLIBRARY -ldl";
    for script in [
        "cc $DATA/stand_in.c -lcublas -lcurand -lcuda".into(),
        format!("{LIBRARIES}; {LINKED}"),
        format!("{LIBRARIES}; {LINKED}; rm -r lib"),
        format!("{LIBRARIES}; {LINKED} -shared -fPIC -o libmain.so; rm -r lib; cc $PWD/libmain.so"),
        format!("cc $DATA/stand_in.c -DPROGRAM {runtime} -fvisibility=hidden -lcuda"),
    ] {
        let ran = built(&script).run(&["--log-level=debug"], "./a.out");
        assert_eq!(ran.stdout, "0 0 7 0\n", "{script}\n{}", ran.stderr);
        ran.assert_logged(&LINES);
    }
}

#[test]
fn on_cuda_the_same_lines_are_logged_and_each_call_reaches_the_real_library() {
    const PRINTED: &str = "create\ngenerator\nnormal 100 6 0.5 2\nsgemm 42 1 0 2 2 3 1 3 3 0 2\n\
        sgemm 42 1 0 2 2 3 1 3 3 0 1\nsgemm 42 1 0 2 2 3 1 3 3 0 3\n0 0 7 0\n";
    let opened = "echo '#include <dlfcn.h>
        int main() { return ((int (*)())dlsym(dlopen(\"./b.so\", RTLD_NOW), \"start\"))(), 0; }' | cc -xc - -ldl";
    for script in [
        format!("{LINKED} -Wl,-z,lazy"),
        format!("{LINKED} -Wl,-z,now,-z,relro"),
        format!("{LINKED} -shared -fPIC -Dmain=start -o b.so; {opened}"),
    ] {
        let project = built(&format!("{LIBRARIES}; {script}"));
        let flags = [
            "--backend=cuda",
            &driver_flag(),
            "--log-level=debug",
            "--checks=bounds",
        ];
        let ran = project.run(&flags, "./a.out");
        assert_eq!(ran.stdout, PRINTED, "{script}\n{}", ran.stderr);
        ran.assert_logged(&LINES);
        assert_eq!(
            project.run(&flags[..2], "./a.out").success().stdout,
            PRINTED
        );
    }
}

#[test]
fn on_cuda_cudarc_reaches_the_real_library_after_init_too() {
    let project = built(&format!(
        "{LIBRARIES}; ln -s libcublas.so.13 lib/libcublas.so"
    ));
    let run = [support::command_path(), "run".into(), "--".into()];
    for child in [child(), child().under(run)] {
        let child = child.set("backend", "cuda").set("log_level", "debug");
        let child = child.set(
            "cuda_driver_path",
            support::example_path("libcpu_driver.so"),
        );
        let ran = child
            .env("LD_LIBRARY_PATH", project.path().join("lib"))
            .run(|| {
                let _gpu = Gpu::new();
                Product::on(DEFAULT).run();
                // SAFETY: a null stream is all of them.
                unsafe { libc::fflush(null_mut()) };
            });
        assert_eq!(
            ran.stdout, "create\nsgemm 42 1 0 2 2 2 1 2 2 0 2\n",
            "{}",
            ran.stderr
        );
        ran.assert_logged(&["cublasSgemm 2×2×2 buf#1ᵀ × buf#2 -> buf#3 stream=0"]);
    }
}

#[test]
fn a_program_that_links_a_library_that_we_lack_starts_and_a_call_gets_one_message() {
    let project = built(
        "echo 'int puts(const char *), cudnnCreate(long *), cufftPlan1d(), cusparseCreate(), cusolverDnCreate();
        int ncclGetUniqueId(), (*volatile kept[])() = {cufftPlan1d, cusparseCreate, cusolverDnCreate, ncclGetUniqueId};
        const char *cudnnGetErrorString(int);
        int main(int count, char **words) {
            long handle;
            while (--count) puts(cudnnGetErrorString(cudnnCreate(&handle)));
        }' | cc -xc - -lcudnn -lcufft -lcusparse -lcusolver -lnccl -Wl,-z,now",
    );
    assert_eq!(project.run(&[], "./a.out").success().stderr, "");
    let ran = project.run(&[], "./a.out first second").success();
    assert_eq!(
        (ran.stdout.lines().count(), ran.stderr.lines().count()),
        (2, 1)
    );
    ran.assert_logged(&["does not implement cuDNN", "CUDNN_STATUS_NOT_SUPPORTED"]);
}

#[test]
#[ignore = "needs Python with NumPy, and NVIDIA's cuBLAS"]
fn needs_python_each_routine_agrees_with_numpy_in_our_library_and_in_a_replaced_one() {
    let real = format!(
        "LD_LIBRARY_PATH={}/lib:$LD_LIBRARY_PATH",
        toolkit().display()
    );
    for (before, script) in [("", "routines"), ("", "light"), (&*real, "light")] {
        let ran = Project::new().run(
            &["--checks=all"],
            &format!("{before} python3 -B {DATA}/{script}.py"),
        );
        assert_eq!(ran.stdout, "ok\n", "{}", ran.stderr);
        ran.success().assert_logged(&["0 errors and 0 warnings"]);
    }
}

#[test]
#[ignore = "needs Python with NumPy"]
fn needs_python_statuses_are_the_manuals_and_the_devices_random_numbers_are_nvidias() {
    for script in ["statuses", "generators"] {
        let ran = Project::new().run(&[], &format!("python3 -B {DATA}/{script}.py"));
        assert_eq!(ran.stdout, "ok\n", "{}", ran.stderr);
    }
}

#[test]
#[ignore = "needs Python, and NVIDIA's cuBLAS"]
fn needs_python_descriptors_answer_as_nvidias_do() {
    let (project, script) = (Project::new(), format!("python3 -B {DATA}/descriptors.py "));
    let real = format!("{script}{}/lib/libcublasLt.so.13", toolkit().display());
    let expected = project.shell(&real).success().stdout;
    assert!(expected.lines().count() > 50);
    assert_eq!(
        project
            .run(&[], &format!("{script}libcublasLt.so.13"))
            .stdout,
        expected
    );
    assert_eq!(
        project
            .run(&["--backend=cuda", &driver_flag()], &real)
            .stdout,
        expected
    );
}
