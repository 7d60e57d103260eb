//! What the first release does with `program.rs` and with its command's flags. This file must never
//! be edited: see README.md.

use std::fs;
use std::path::Path;
use std::process::Command;

/// The built `program.rs`, and the `ocannl-debug` command.
pub struct Built<'a> {
    pub program: &'a Path,
    pub command: &'a Path,
}

pub const ALL: [fn(&Built); 9] = [
    macros_write_their_lines,
    the_builder_and_clap_are_obeyed,
    settings_change_from_code,
    every_key_is_a_flag_a_variable_and_a_line,
    other_systems_variables_count,
    calls_are_logged_with_names_and_the_users_lines,
    findings_can_be_taken,
    tensors_print_and_compare,
    the_command_takes_its_flags,
];

/// Runs a command line in `directory`. Words such as `A=b` at its start are variables.
#[track_caller]
fn run(built: &Built, directory: &Path, line: &str) -> (String, String) {
    let mut words = line.split_whitespace().peekable();
    let variables: Vec<_> =
        std::iter::from_fn(|| words.next_if(|word| word.contains('='))).collect();
    let mut words = words.map(|word| match word {
        "PROGRAM" => built.program.as_os_str(),
        "ocannl-debug" => built.command.as_os_str(),
        word => word.as_ref(),
    });
    let mut command = Command::new(words.next().unwrap());
    command.args(words).current_dir(directory).env_clear();
    command
        .env("XDG_CONFIG_HOME", directory)
        .env("PATH", "/usr/bin:/bin");
    let output = command
        .envs(variables.iter().flat_map(|it| it.split_once('=')))
        .output()
        .unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(output.status.success(), "{line}\n{stdout}\n{stderr}");
    (stdout, stderr)
}

#[track_caller]
fn once(built: &Built, line: &str) -> (String, String) {
    run(built, tempfile::tempdir().unwrap().path(), line)
}

#[track_caller]
fn assert_in_order(text: &str, pieces: &[&str]) {
    pieces
        .iter()
        .fold(text, |rest, piece| match rest.split_once(piece) {
            Some((_, rest)) => rest,
            None => panic!("`{piece}` is missing, or out of order, in:\n{text}"),
        });
}

fn macros_write_their_lines(built: &Built) {
    assert_eq!(once(built, "PROGRAM macros").1, "");
    let (_, log) = once(built, "OCANNL_VERBOSITY=fit=5 PROGRAM macros --log-level=3");
    let expected = [
        "[+]|- ",
        "macros",
        "2 steps",
        "[Memory]",
        "extents=4x256",
        "add",
        "a=12",
        "30",
        "pass fold: sum 30",
        "below the gate",
        "verbosity 5",
        "i32[2,2]",
        "[[1, 2],",
        "[-]|- ",
    ];
    assert_in_order(&log, &expected);
    assert!(!log.contains("above the gate"), "{log}");
}

fn the_builder_and_clap_are_obeyed(built: &Built) {
    let directory = tempfile::tempdir().unwrap();
    fs::create_dir(directory.path().join("elsewhere")).unwrap();
    fs::write(
        directory.path().join("elsewhere/ocannl_config"),
        "routine_depth=2",
    )
    .unwrap();
    let line = "PROGRAM builder --log-level=debug --ocannl_cpu_devices=2";
    assert!(run(built, directory.path(), line).0.starts_with("7 2 2 "));
    assert_eq!(
        once(built, "PROGRAM clap --epochs 3 --ocannl-keep-runs=5").0,
        "3 5\n"
    );
}

fn settings_change_from_code(built: &Built) {
    let (_, log) = once(built, "PROGRAM changes");
    assert_in_order(&log, &["[Kernel]", "inside", "[Memory]", "after"]);
    assert!(!log.contains("hidden"), "{log}");
}

/// Each key with a value that is not its default, as the settings write it. `@` is the directory.
const KEYS: &str = "
    log_level=0 console_level=0 log_channels=4 log_filter=app=debug vlog=a.rs=2 verbosity=fit=4
    log_functions=false log_info=false log_indent=false log_detail=long
    log_main_domain_to_stdout=true suppress_welcome_message=true log_config_sourcing=false
    backend=cpu cpu_devices=2 cpu_threads=3 cpu_memory=1048576 launch_blocking=true
    debug_backend=text,html device_times=true log_dir=@/logs log_file_stem=run log_max_size=4194304
    keep_runs=4 clean_up_log_files_on_startup=false time_tagged=clock elapsed_times=seconds
    location_format=file_only hyperlink_prefix=vscode://file/ debug_highlights=a|b
    checks=bounds,uninit,races,barriers,nan,inf,lifetime,hazards,leaks,hang suppress=races:gemm_*
    hang_timeout=5s error_exitcode=3 shadow_kernels=a,b* capture_kernels=c tolerance=0.5
    debug_log_from_routines=true routine_kernels=d* routine_launches=1,5-8 routine_threads=0-31
    routine_stores=9 routine_depth=1 debug_log_to_stream_files=false never_capture_stdout=true
    cuda_printf_fifo_size=2097152 print_decimals_precision=5
    output_debug_files_in_build_directory=true build_dir=@/code build_files_prefix=mine
    clean_up_build_files_on_startup=false stop_on=failures stop_before=saxpy:3 profile_scopes=step
    profile_kernels=e root=true profile=performance watch_config=true";
/// These cannot be set in a file that is only found, and some must lead to a library.
const OTHER_KEYS: &str = "cuda_driver_path=@/cuda.so nvrtc_path=@/nvrtc debugger=lldb config=@/named no_config_file=true";

fn every_key_is_a_flag_a_variable_and_a_line(built: &Built) {
    let directory = tempfile::tempdir().unwrap();
    let directory = &directory.path().canonicalize().unwrap();
    let pairs = |keys: &str| -> Vec<(String, String)> {
        let keys = keys.replace('@', directory.to_str().unwrap());
        let pairs = keys
            .split_whitespace()
            .flat_map(|pair| pair.split_once('='));
        pairs
            .map(|(key, value)| (key.into(), value.into()))
            .collect()
    };
    let each = |spell: fn(&str) -> String| -> String {
        let settings = pairs(KEYS).into_iter();
        settings
            .map(|(key, value)| format!("{}={value}\n", spell(&key)))
            .collect()
    };
    let lines = each(str::to_owned);
    let is_all_set = |line: &str| {
        let printed = run(built, directory, line).0;
        for setting in lines.lines() {
            assert!(
                printed.lines().any(|it| it == setting),
                "{setting}: {line}\n{printed}"
            );
        }
    };
    is_all_set(&format!(
        "PROGRAM settings {}",
        each(|key| format!("--ocannl_{key}"))
    ));
    is_all_set(&format!(
        "{} PROGRAM settings",
        each(|key| format!("OCANNL_{}", key.to_uppercase()))
    ));
    let flags = each(|key| format!("--{}", key.replace('_', "-")));
    is_all_set(&format!("ocannl-debug run {flags} -- PROGRAM settings"));
    fs::write(directory.join("ocannl_config"), &lines).unwrap();
    is_all_set("PROGRAM settings");

    fs::write(directory.join("named"), "").unwrap();
    for (key, value) in pairs(OTHER_KEYS) {
        let line = format!(
            "ocannl-debug config get {key} --{}={value}",
            key.replace('_', "-")
        );
        assert_eq!(run(built, directory, &line).0, value + "\n");
    }
}

fn other_systems_variables_count(built: &Built) {
    let line =
        "RUST_LOG=app=debug TVM_LOG_DEBUG=DEFAULT=2 ALPAKA_LOG_DYNAMIC_LVL=20 PROGRAM settings";
    let expected = ["log_channels=20", "log_filter=app=debug", "vlog=DEFAULT=2"];
    assert_in_order(&once(built, line).0, &expected);
    let directory = tempfile::tempdir().unwrap();
    let file = "keep_runs = 2\n[profile.ci]\nkeep_runs = 3\n[verbosity]\nfit = 4\n";
    fs::write(directory.path().join("ocannl_config.toml"), file).unwrap();
    let printed = run(
        built,
        directory.path(),
        "OCANNL_PROFILE=ci PROGRAM settings",
    )
    .0;
    assert_in_order(&printed, &["verbosity=fit=4", "keep_runs=3"]);
}

fn calls_are_logged_with_names_and_the_users_lines(built: &Built) {
    let directory = tempfile::tempdir().unwrap();
    let line =
        "PROGRAM device --backend=cpu --log-level=debug --output-debug-files-in-build-directory
        --ocannl_build_files_prefix=own";
    let (printed, log) = run(built, directory.path(), line);
    let [upload, launch, result] = printed.lines().collect::<Vec<_>>()[..] else {
        panic!("{printed}");
    };
    assert_eq!(result, "[12.0, 14.0, 16.0, 18.0]");
    let has_line = |start: &str, end: &str| {
        log.lines()
            .any(|it| it.contains(start) && it.ends_with(end))
    };
    assert!(
        has_line("cuMemcpyHtoDAsync host -> buf#1 16 B", upload),
        "{log}"
    );
    assert!(
        has_line("saxpy<<<1, 1024>>>(2.0, x, y, 4) stream=work", launch),
        "{log}"
    );
    assert_in_order(
        &log,
        &["cuEventSynchronize done", "y: f32[2,2]", "[[12.00, 14.00],"],
    );
    let notes = fs::read_to_string(directory.path().join("build_files/own/notes.txt"));
    assert_eq!(notes.unwrap(), "by the program");
}

fn findings_can_be_taken(built: &Built) {
    let line = "ocannl-debug run --backend=cpu --checks=bounds -- PROGRAM findings";
    assert_eq!(
        once(built, line).0,
        "kernel `saxpy` read past the end of y\n"
    );
}

fn tensors_print_and_compare(built: &Built) {
    let expected = "t: f32[3,2]\n[[1.0, 4.0],\n [2.0, 5.0],\n [3.0, 6.0]]\n\
                    sum=21.0 min=1.0 max=6.0 mean=3.5 nan=0 inf=0\n";
    assert_eq!(once(built, "PROGRAM tensors").0, expected);
}

fn the_command_takes_its_flags(built: &Built) {
    let directory = tempfile::tempdir().unwrap();
    let printed = |line: &str| run(built, directory.path(), &format!("ocannl-debug {line}")).0;
    let record = "run --backend=cpu --log-level=2 --capture-kernels=saxpy -- PROGRAM device";
    printed(record);
    printed(record);
    let name = built.program.file_name().unwrap().to_str().unwrap();
    let cases = [
        (
            "show --channel kernel --level debug --thread 1 --kernel sax* --depth 9 --since 0s --until 1h -n 5 -f",
            "saxpy<<<",
        ),
        (
            "search saxpy --run NAME -s --no-ancestors -i --sites",
            "saxpy<<<",
        ),
        ("search cuLaunchKernel -c", "1"),
        ("stats --since 0s --until 1h --stacks --top 3", "saxpy"),
        ("stats --json", "\"saxpy\""),
        ("sql --schema", "records"),
        ("sql --run NAME --no-header SELECT(6*7)", "42"),
        ("sql --json SELECT(6*7)", "42"),
        ("diff NAME.1 NAME -C 2", ""),
        ("export -f markdown", "saxpy"),
        ("export --format html -o page.html", ""),
        ("replay log_files/NAME", "saxpy"),
        ("config --json", "\"log_level\""),
        ("config explain log_level --log-level=debug", "in force"),
        ("config schema", "\"log_level\""),
        ("config init --toml", "ocannl_config.toml"),
        ("config check", "ok"),
        ("completions bash", "ocannl"),
        ("debug --gdb-script", "gdb"),
        ("debug -a -q --no-run --help", "Usage"),
        ("profile --top 3 -a -q --help", "Usage"),
        ("vscode --help", "--adapter"),
        ("replay --help", "--nvrtc-option"),
        ("doctor --help", "Usage"),
    ];
    for (line, expected) in cases {
        assert_in_order(&printed(&line.replace("NAME", name)), &[expected]);
    }
}
