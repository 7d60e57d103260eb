//! What `output_debug_files_in_build_directory` saves, and when.

use super::*;

const SAXPY_SOURCE: &str = include_str!("../../../examples/kernels/saxpy.cu");

fn child() -> Child {
    support::child().set(BUILD_FILES, "true")
}

#[test]
fn a_module_gets_its_source_its_ptx_an_account_and_its_lowered_form() {
    let ran = child()
        .file("examples/kernels/saxpy.cu", SAXPY_SOURCE)
        .run(|| {
            let context = support::context();
            for _ in 0..3 {
                context.load_module(SAXPY.into()).unwrap();
            }
        });
    assert_eq!(
        build_file_names(&ran),
        "saxpy.cd saxpy.cu saxpy.ll saxpy.ptx"
    );
    assert_eq!(build_file(&ran, "saxpy.ptx"), SAXPY);
    assert_eq!(build_file(&ran, "saxpy.cu"), SAXPY_SOURCE);
    let account = [
        "kernel saxpy\n",
        "arg0: f32\n",
        "arg1: pointer to f32, read\n",
        "arg2: pointer to f32, read, written\n",
        "arg3: u32\n",
        "shared memory: 0 bytes",
    ];
    assert_in_order(&build_file(&ran, "saxpy.cd"), &account);
    let lowered = [
        "saxpy.cu:3  int i = blockIdx.x",
        "%ctaid.x",
        "saxpy.cu:5  y[i] = a * x[i] + y[i];",
        "load.f32 global[",
        "mad.f32",
        "fma.rn.f32",
        "store.f32 global[",
    ];
    assert_in_order(&build_file(&ran, "saxpy.ll"), &lowered);
    ran.success();
}

#[test]
fn a_compiled_module_keeps_one_stem_from_source_to_lowered_form() {
    let machine = Machine::new();
    let source = format!("__global__ void scale(float *x);\n// PTX:{SAXPY}");
    let ran = machine.child().set(BUILD_FILES, "true").run(|| {
        support::context()
            .load_module(compile(&source, &["-DN=4"]).unwrap())
            .unwrap();
        compile("__global__ void scale(", &[]).unwrap_err();
    });
    let names = "scale-2.cu scale-2.log scale-2.options scale.cd scale.cu scale.ll scale.log scale.options scale.ptx";
    assert_eq!(build_file_names(&ran), names);
    assert_eq!(build_file(&ran, "scale.cu"), source);
    assert_eq!(build_file(&ran, "scale.options"), "-DN=4\n-lineinfo\n");
    assert_eq!(
        build_file(&ran, "scale-2.log"),
        "NVRTC_ERROR_COMPILATION\nstand-in 12 got [-lineinfo]"
    );
    ran.success();
}

#[test]
fn files_are_there_when_the_next_step_fails_or_kills_the_program() {
    let machine = Machine::new();
    let broken = SAXPY.replace("ret;", "return;");
    let ran = machine.child().set(BUILD_FILES, "true").run(|| {
        support::context()
            .load_module(broken.as_str().into())
            .unwrap_err();
        compile("CRASH", &[]).unwrap();
    });
    assert_eq!(ran.status().code(), None);
    assert_eq!(build_file(&ran, "saxpy.ptx"), broken);
    assert_in_order(
        &build_file(&ran, "saxpy.cd"),
        &["could not be read", "return"],
    );
    assert_eq!(build_file(&ran, "module.cu"), "CRASH");
}

#[test]
fn binary_images_are_saved_as_they_were_loaded() {
    let cubin = include_bytes!("../../../crates/sys/tests/data/sm_80.cubin");
    let fatbin = include_bytes!("../../../crates/sys/tests/data/zstd.fatbin");
    let ran = child().run(|| {
        let context = support::context();
        let _ = context.load_module(Ptx::from_binary(cubin.to_vec()));
        context
            .load_module(Ptx::from_binary(fatbin.to_vec()))
            .unwrap();
    });
    let directory = only_directory(&ran.directory.join("build_files"));
    assert_eq!(fs::read(directory.join("module.cubin")).unwrap(), cubin);
    let names = build_file_names(&ran);
    let stem = names
        .split(' ')
        .find_map(|name| name.strip_suffix(".fatbin"))
        .unwrap();
    assert_eq!(
        fs::read(directory.join(format!("{stem}.fatbin"))).unwrap(),
        fatbin
    );
    assert_in_order(
        &build_file(&ran, &format!("{stem}.ptx")),
        &[".version", ".entry"],
    );
    ran.success();
}

#[test]
fn a_generator_adds_its_own_stages_and_loses_none() {
    let ran = child().run(|| {
        let context = support::context();
        ocannl_debug::build_file("saxpy.ll", "the generator's own");
        for text in ["first", "second", "first"] {
            ocannl_debug::build_file("fused.ir", text);
        }
        ocannl_debug::build_file("../../outside", "x");
        context.load_module(SAXPY.into()).unwrap();
    });
    assert_eq!(
        ["fused.ir", "fused-2.ir", "saxpy.ll"].map(|name| build_file(&ran, name)),
        ["first", "second", "the generator's own"]
    );
    assert_in_order(&build_file(&ran, "saxpy-2.ll"), &["kernel saxpy"]);
    assert!(!build_file_names(&ran).contains("fused-3") && !ran.directory.join("outside").exists());
    ran.success()
        .assert_logged(&["cannot save `../../outside`"]);
}

#[test]
fn unless_asked_for_nothing_is_formatted_or_written() {
    let ran = support::in_child(|| {
        support::context().load_module(SAXPY.into()).unwrap();
        ocannl_debug::build_file("fused.ir", std::fmt::from_fn(|_| panic!("formatted")));
    });
    assert_eq!(fs::read_dir(ran.directory).unwrap().count(), 0);
}

#[test]
fn the_next_run_removes_our_files_and_no_others() {
    let root = TempDir::new().unwrap();
    let run = |name: &'static str, clean_up: &str| {
        let child = child()
            .set("build_dir", root.path())
            .set("build_files_prefix", "app");
        let child = child.set("clean_up_build_files_on_startup", clean_up);
        child
            .run(|| {
                support::init();
                ocannl_debug::build_file(name, "x");
            })
            .success();
    };
    run("first", "true");
    let _ = fs::write(root.path().join("app/notes"), "mine");
    run("second", "true");
    run("third", "false");
    let exists = |name| root.path().join(name).exists();
    assert_eq!(
        ["app/first", "app/notes", "app.1/second", "app/third"].map(exists),
        [false, true, true, true]
    );
}

#[test]
fn a_directory_that_cannot_be_made_gives_one_warning() {
    let ran = child().file("build_files", "a file").run(|| {
        support::context().load_module(SAXPY.into()).unwrap();
    });
    assert_eq!(
        ran.success()
            .stderr
            .matches("no build files are saved")
            .count(),
        1
    );
}
