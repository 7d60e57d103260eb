//! What programs that generate their kernels need: headers, quiet logs, and sources with names.

use std::time::{Duration, SystemTime};

use super::*;

const SPLIT: &str = "old/lib/python3.9/site-packages/nvidia";
const JOINED: &str = "new/lib/python3.12/site-packages/nvidia/cu13";

fn touch(machine: &Machine, file: &str) {
    let path = machine.path(file);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, file).unwrap();
}

/// The wheels of CUDA 12 in `old` and those of CUDA 13 in `new`, each without one of them.
fn with_wheels() -> Machine {
    let machine = Machine::new();
    machine.install(&format!("{SPLIT}/cuda_nvrtc/lib"), 12);
    machine.install(&format!("{JOINED}/lib"), 13);
    for file in [
        format!("{SPLIT}/cuda_runtime/include/cuda_runtime.h"),
        format!("{SPLIT}/cuda_nvcc/include/crt/mma.h"),
        format!("{JOINED}/include/cuda_runtime.h"),
        format!("{JOINED}/include/cccl/cuda/std/version"),
    ] {
        touch(&machine, &file);
    }
    machine
}

#[test]
fn run_points_cuda_path_at_pips_headers_unless_it_is_set() {
    let machine = with_wheels();
    let shell = |environment: &str, set: &str, script: &str| {
        let mut command = machine.command();
        command.env("CUDA_PATH", set).args(["run", "--backend=cpu"]);
        command.arg(format!("--nvrtc-path={environment}"));
        let ran = support::run(command.args(["--", "/bin/sh", "-c", script]));
        ran.success().stdout
    };
    let script = "cd $CUDA_PATH/include && /bin/cat cuda_runtime.h crt/mma.h";
    let pieces = ["cuda_runtime/include", "cuda_nvcc/include"];
    assert_in_order(&shell("old", "", script), &pieces);
    assert!(shell("new", "", "echo $CUDA_PATH").ends_with(&format!("{JOINED}\n")));
    assert_eq!(shell("new", "/mine", "echo $CUDA_PATH"), "/mine\n");
}

#[test]
fn doctor_names_the_wheels_that_are_missing() {
    let machine = with_wheels();
    for (environment, remedy) in [
        ("old", "`pip install nvidia-cuda-cccl-cu12`"),
        ("new", "`pip install nvidia-cuda-crt`"),
    ] {
        let flag = format!("--nvrtc-path={environment}");
        let report = support::run(machine.command().args(["doctor", &flag])).stdout;
        assert_in_order(&report, &["missing", "headers", remedy]);
    }
}

#[test]
fn with_no_nvrtc_the_remedy_comes_before_cudarcs_panic() {
    let machine = Machine::new();
    let is_installed = support::run(machine.command().arg("doctor"))
        .stdout
        .contains("found through");
    let run = [support::command_path(), "run".into(), "--".into()];
    let bare = |is_under_run: bool| {
        let mut wrapper: Vec<PathBuf> = vec!["env".into()];
        let hidden = "LD_LIBRARY_PATH CUDA_HOME CUDA_PATH CUDA_ROOT CONDA_PREFIX VIRTUAL_ENV PYTHONPATH PATH HOME";
        wrapper.extend(hidden.split(' ').map(|name| format!("-u{name}").into()));
        wrapper.extend(run.iter().filter(|_| is_under_run).cloned());
        support::child().set("backend", "cpu").under(wrapper)
    };
    for is_under_run in [false, true] {
        let ran = bare(is_under_run).run(|| {
            if !is_under_run {
                support::init();
            }
            compile("", &[]).unwrap();
        });
        // A machine that has NVRTC for everyone must not be told to get it.
        assert_eq!(ran.status().success(), is_installed, "{}", ran.stderr);
        let remedies = ran.stderr.matches("pip install nvidia-cuda-nvrtc");
        assert_eq!(remedies.count(), usize::from(!is_installed));
        if !is_installed {
            ran.assert_logged(&["pip install", "panicked"]);
        }
    }
}

#[test]
fn tuning_that_cubecl_saved_on_the_cpu_is_pointed_out() {
    const CACHE: &str = "target/autotune/0.10.0/device-0-0-cuda";
    let machine = Machine::new();
    for tunes in [false, true] {
        let ran = machine.child().set("backend", "cpu").run(|| {
            fs::write("Cargo.toml", "").unwrap();
            fs::create_dir_all(CACHE).unwrap();
            let results = fs::File::create(format!("{CACHE}/matmul.json.log")).unwrap();
            let (now, minute) = (SystemTime::now(), Duration::from_secs(60));
            let written = if tunes { now + minute } else { now - minute };
            results.set_modified(written).unwrap();
            support::context();
            compile("// PTX:", &[]).unwrap();
        });
        assert_eq!(ran.success().stderr.contains(CACHE), tunes);
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn needs_nvrtc_warnings_are_counted_and_shown_on_request() {
    for level in ["info", "trace"] {
        let child = support::child().set("checks", "all");
        let ran = child.set("log_level", level).run(|| {
            support::context();
            for name in ["first", "second"] {
                compile(&format!("__global__ void {name}() {{ int a, b; }}"), &[]).unwrap();
            }
        });
        let log = ran.success().stderr;
        let counts = ["NVRTC gave 4 warnings for 2 programs", "never referenced"];
        let expected = if level == "trace" { [0, 4] } else { [1, 0] };
        assert_eq!(counts.map(|it| log.matches(it).count()), expected, "{log}");
        assert!(!log.contains("CUDA_ERROR"), "{log}");
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn needs_nvrtc_a_finding_points_at_a_saved_source_named_after_its_kernel() {
    use cudarc::driver::{LaunchConfig, PushKernelArg};

    const SOURCE: &str = "extern \"C\" __global__ void shift(float *x) {\n    x[0] = x[1];\n}";
    for rule in ["leaks", "default_program:2", "shift.cu:2"] {
        let child = support::child().set("backend", "cpu");
        let ran = child.set("checks", "uninit").set("suppress", rule).run(|| {
            let context = support::context();
            let module = context.load_module(compile(SOURCE, &[]).unwrap()).unwrap();
            let (stream, shift) = (context.default_stream(), module.load_function("shift"));
            // SAFETY: the kernel stays within the buffer, which the host never reads.
            unsafe {
                let mut x = stream.alloc::<f32>(2).unwrap();
                let mut launch = stream.launch_builder(shift.as_ref().unwrap());
                launch.arg(&mut x);
                launch.launch(LaunchConfig::for_num_elems(1)).unwrap();
            }
        });
        let place = ran.stderr.lines().find_map(|it| it.strip_prefix(" --> "));
        assert_eq!(place.is_some(), rule == "leaks", "{}", ran.stderr);
        if let Some(place) = place {
            assert!(place.ends_with("/sources/shift.cu:2"), "{place}");
            let saved = ran.directory.join(place.strip_suffix(":2").unwrap());
            assert_eq!(fs::read_to_string(saved).unwrap(), SOURCE);
        }
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn needs_nvrtc_the_page_has_the_lines_around_a_finding_in_a_source_that_is_on_no_disk() {
    use cudarc::driver::{LaunchConfig, PushKernelArg};

    const SOURCE: &str =
        "// the line above\nextern \"C\" __global__ void far(float *x) { x[9] = 0; }";
    let child = support::child()
        .set("backend", "cpu")
        .set("checks", "bounds");
    let ran = child.set("debug_backend", "html").run(|| {
        let options = CompileOptions {
            name: Some("made/up.cu".into()),
            ..CompileOptions::default()
        };
        let context = support::context();
        let ptx = compile_ptx_with_opts(SOURCE, options).unwrap();
        let far = context
            .load_module(ptx)
            .unwrap()
            .load_function("far")
            .unwrap();
        let stream = context.default_stream();
        let mut x = stream.alloc_zeros::<f32>(2).unwrap();
        let mut launch = stream.launch_builder(&far);
        // SAFETY: the CPU backend stops the overrun.
        unsafe { launch.arg(&mut x).launch(LaunchConfig::for_num_elems(1)) }.unwrap();
    });
    ran.assert_logged(&[" --> made/up.cu:2"]);
    let page = only_directory(&ran.directory.join("log_files")).join("debug.html");
    assert!(
        fs::read_to_string(page)
            .unwrap()
            .contains("// the line above")
    );
}
