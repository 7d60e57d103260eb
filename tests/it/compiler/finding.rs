//! How NVRTC reaches the program, and what we add on the way.

use super::*;

/// The stand-in's log of a compilation that fails, which tells what it was given.
fn log_of_failure(options: &[&str]) -> String {
    let Err(CompileError::CompileError { log, .. }) = compile("no code", options) else {
        panic!("it did not get as far as compiling");
    };
    log.into_string().unwrap()
}

#[test]
fn nvrtc_is_loaded_at_its_first_use_and_passed_through_while_debugging_is_off() {
    let machine = Machine::new();
    let ran = machine.child().run(|| {
        let is_loaded = || {
            fs::read_to_string("/proc/self/maps")
                .unwrap()
                .contains("libnvrtc")
        };
        support::init();
        assert!(!is_loaded());
        assert_eq!(log_of_failure(&["-DX"]), "stand-in 12 got [-DX]");
        assert!(is_loaded());
    });
    assert_eq!(ran.clone().success().stderr, "");
    assert_eq!(fs::read_dir(&ran.directory).unwrap().count(), 0);
}

#[test]
fn while_debugging_a_compilation_gets_line_information_a_line_and_a_record() {
    let machine = Machine::new();
    let ran = machine
        .child()
        .set("log_level", "debug")
        .set("debug_backend", "flushing")
        .run(|| {
            support::init();
            assert_eq!(log_of_failure(&["-DX"]), "stand-in 12 got [-DX -lineinfo]");
            assert_eq!(log_of_failure(&["-G"]), "stand-in 12 got [-G]");
        });
    let line = "nvrtcCompileProgram default_program 7 B -DX -lineinfo";
    ran.assert_logged(&[
        "[Kernel]",
        line,
        "NVRTC_ERROR_COMPILATION",
        "tests/it/compiler/",
        "cannot compile",
        "\nstand-in 12",
    ]);
    let trace = only_directory(&ran.success().directory.join("log_files")).join("debug.log");
    assert_in_order(
        &fs::read_to_string(trace).unwrap(),
        &[line, "NVRTC_ERROR_COMPILATION"],
    );
}

#[test]
fn a_wrong_nvrtc_path_is_an_error_from_init() {
    let ran = support::child().set("nvrtc_path", "nowhere").run(|| {
        let error = ocannl_debug::builder()
            .prefixed_flags_only()
            .default("backend", "cpu")
            .init()
            .unwrap_err();
        assert_in_order(
            &error.to_string(),
            &["OCANNL_NVRTC_PATH", "nowhere", "help"],
        );
    });
    ran.success();
}

#[test]
fn each_kind_of_installation_is_searched() {
    let machine = Machine::new();
    let toolkit = machine.install("cuda/lib64", 12);
    let old_pip = machine.install(
        "home/.local/lib/python3.9/site-packages/nvidia/cuda_nvrtc/lib",
        12,
    );
    let venv = machine.install("venv/lib/python3.12/site-packages/nvidia/cu13/lib", 13);
    machine.install(
        "venv/lib/python3.12/site-packages/nvidia/cuda_nvrtc/lib",
        12,
    );
    fs::write(machine.path("venv/pyvenv.cfg"), "").unwrap();
    fs::create_dir(machine.path("cuda/bin")).unwrap();
    fs::write(machine.path("cuda/bin/nvcc"), "").unwrap();
    for (variable, value, expected) in [
        ("OCANNL_NVRTC_PATH", "venv", &venv),
        ("OCANNL_NVRTC_PATH", "cuda", &toolkit),
        ("LD_LIBRARY_PATH", "cuda/lib64", &toolkit),
        ("CUDA_HOME", "cuda", &toolkit),
        ("PATH", "cuda/bin", &toolkit),
        ("PATH", "venv/bin", &venv),
        ("VIRTUAL_ENV", "venv", &venv),
        ("PYTHONPATH", "venv/lib/python3.12/site-packages", &venv),
        ("HOME", "home", &old_pip),
    ] {
        let report = support::run(
            machine
                .command()
                .env(variable, machine.path(value))
                .arg("doctor"),
        )
        .stdout;
        let line = report
            .lines()
            .find(|line| line.contains("found through"))
            .unwrap_or(&report);
        // An NVRTC that this machine has installed for everyone comes before all but the first three.
        let is_installed =
            !line.contains(machine.path("").to_str().unwrap()) && line.contains("libnvrtc");
        let comes_first = ["OCANNL_NVRTC_PATH", "LD_LIBRARY_PATH"].contains(&variable);
        assert!(
            line.contains(expected.to_str().unwrap()) || is_installed && !comes_first,
            "{variable}: {line}"
        );
    }
}

fn under_run(machine: &Machine, flags: &[&str], program: &Path, arguments: &[&str]) -> Ran {
    let mut command = machine.command();
    command
        .args(["run", "--backend=cpu", "--nvrtc-path=found"])
        .args(flags);
    support::run(command.arg("--").arg(program).args(arguments)).success()
}

#[test]
fn under_run_it_is_found_for_programs_that_open_or_link_it() {
    let machine = Machine::new();
    let library = machine.install("found", 13);
    let opens = machine.cc("nvrtc.c", "opens", &["-ldl"]);
    let links = machine.cc(
        "nvrtc.c",
        "links",
        &["-DLINKED", library.to_str().unwrap(), "-ldl"],
    );
    for (program, arguments) in [
        (&opens, &["libnvrtc.so"][..]),
        (&opens, &["libnvrtc.so.13"]),
        (&links, &[]),
    ] {
        let ran = under_run(&machine, &[], program, arguments);
        assert_eq!(
            (ran.stdout.as_str(), ran.stderr.as_str()),
            ("stand-in 13 got []\n", "")
        );
        let ran = under_run(&machine, &[&format!("--{BUILD_FILES}")], program, arguments);
        assert_eq!(ran.stdout, "stand-in 13 got [-lineinfo]\n");
        assert_eq!(build_file(&ran, "fit.cu"), "// PTX:");
        assert_eq!(build_file(&ran, "fit.include/lib/sizes.h"), "#define N 4\n");
        fs::remove_dir_all(machine.path("build_files")).unwrap();
    }
}

#[test]
fn under_run_a_program_keeps_the_nvrtc_that_it_brings() {
    let machine = Machine::new();
    machine.install("found", 13);
    let own = machine.install("own", 12);
    let rpath = format!("-Wl,-rpath,{}", machine.path("own").display());
    let links = machine.cc(
        "nvrtc.c",
        "links",
        &["-DLINKED", own.to_str().unwrap(), &rpath, "-ldl"],
    );
    // It has ours loaded too, as another library in the process might.
    let ran = under_run(
        &machine,
        &["--log-channels=kernel"],
        &links,
        &["libnvrtc.so"],
    );
    assert_eq!(ran.stdout, "stand-in 12 got [-lineinfo]\n");
}

#[test]
fn a_program_that_calls_init_under_run_has_one_set_of_files() {
    let machine = Machine::new();
    let run = [support::command_path(), "run".into(), "--".into()];
    let ran = machine
        .child()
        .set(BUILD_FILES, "true")
        .set("backend", "cpu")
        .under(run)
        .run(|| {
            let context = support::context();
            context
                .load_module(compile(&format!("// PTX:{SAXPY}"), &[]).unwrap())
                .unwrap();
        });
    assert_eq!(
        build_file_names(&ran),
        "module.cd module.cu module.ll module.log module.options module.ptx"
    );
    only_directory(&ran.success().directory.join("log_files"));
}

#[test]
fn the_real_one_is_found_where_a_script_has_kept_only_the_loaders_variables() {
    let machine = Machine::new();
    let library = machine.install("found", 13);
    let command = support::command_path();
    let forgetful = [
        "-u",
        "OCANNL_TOOL_NVRTC",
        "-u",
        "OCANNL_TOOL_FLAGS",
        "-u",
        "OCANNL_TOOL_DRIVER",
    ];
    let mut run = machine.command();
    run.args(["run", "--nvrtc-path=found", "--", "/usr/bin/env"]);
    let report = support::run(run.args(forgetful).arg(&command).arg("doctor")).stdout;
    assert_in_order(
        &report,
        &[
            library.to_str().unwrap(),
            "found through `ocannl-debug run`",
        ],
    );
    assert!(!report.contains(command.to_str().unwrap()), "{report}");
}

#[test]
fn no_path_is_read_from_beside_a_preloaded_library_that_is_not_ours() {
    let machine = Machine::new();
    let (other, planted) = (machine.install("other", 12), machine.install("planted", 13));
    let planted = planted.to_str().unwrap();
    fs::write(machine.path("other/OCANNL_TOOL_NVRTC"), planted).unwrap();
    let report = support::run(machine.command().env("LD_PRELOAD", other).arg("doctor")).stdout;
    assert!(
        report.contains("NVRTC") && !report.contains(planted),
        "{report}"
    );
}

#[test]
fn a_wheels_extras_are_found_from_an_environment_that_is_not_active() {
    // On the command's own file system, where it can have a second name.
    let machine = Machine(TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
    let toolkit = "venv/lib/python3.12/site-packages/nvidia/cu13";
    let library = machine.install(&format!("{toolkit}/lib"), 13);
    let nvcc = machine.path(&format!("{toolkit}/bin/nvcc"));
    for file in [&nvcc, &machine.path("venv/pyvenv.cfg")] {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, "").unwrap();
    }
    let (installed, link) = (machine.path("venv/bin/ocannl-debug"), machine.path("link"));
    fs::create_dir(machine.path("venv/bin")).unwrap();
    fs::hard_link(support::command_path(), &installed).unwrap();
    std::os::unix::fs::symlink(&installed, &link).unwrap();
    for command in [installed, link] {
        let mut doctor = Command::new(command);
        doctor.env_clear().env("PATH", machine.path("nothing"));
        let report = support::run(doctor.current_dir(machine.path("")).arg("doctor")).stdout;
        // An NVRTC that this machine has installed for everyone comes first.
        if !["the system's libraries", "through the CUDA toolkit"]
            .iter()
            .any(|it| report.contains(it))
        {
            assert_in_order(
                &report,
                &[
                    library.to_str().unwrap(),
                    "found through pip",
                    nvcc.to_str().unwrap(),
                ],
            );
        }
    }
}
