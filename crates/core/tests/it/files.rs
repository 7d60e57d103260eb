//! Which files are read, and how far each is trusted.

use std::os::unix::fs::symlink;
use std::process::Command;

use ocannl_debug_core::config::Key;
use ocannl_debug_core::logging::Level;

use super::*;

#[test]
fn root_ends_the_search_but_the_users_file_still_counts() {
    let project = Project::with("ocannl_config.toml", "root = true");
    project.write("work/app/ocannl_config", "log_level=2");
    project.write("work/ocannl_config", "keep_runs=5");
    project.write("home/.config/ocannl-debug/config.toml", "cpu_devices = 2");
    let settings = project.settings();
    assert_eq!(
        (settings.log_level, settings.keep_runs, settings.cpu_devices),
        (Level::DEBUG, 1, 2)
    );
}

#[test]
fn root_from_a_variable_reads_only_the_nearest_directory_with_a_file() {
    let project = Project::new();
    project.write("work/ocannl_config", "keep_runs=5");
    let settings = quiet(&project.sources(&[], &[("OCANNL_ROOT", "1")]));
    assert_eq!(
        settings.files().collect::<Vec<_>>(),
        [project.path("work/ocannl_config")]
    );
}

#[test]
fn no_config_file_leaves_only_the_file_that_is_named() {
    let project = Project::with("ocannl_config", "log_level=2");
    project.write("home/.config/ocannl-debug/config.toml", "cpu_devices = 2");
    project.write("work/app/ci.toml", "keep_runs = 5");
    let settings = quiet(&project.sources(
        &["--ocannl_no_config_file"],
        &[("OCANNL_CONFIG", "ci.toml")],
    ));
    assert_eq!(
        (settings.log_level, settings.keep_runs, settings.cpu_devices),
        (Level::INFO, 5, 1)
    );
}

#[test]
fn the_search_can_start_elsewhere_while_paths_stay_with_the_working_directory() {
    let project = Project::with("ocannl_config", "keep_runs=5");
    project.write("work/other/ocannl_config", "log_level=2");
    let settings = quiet(&Sources {
        start_directory: Some("../other".into()),
        ..project.sources(&[], &[])
    });
    assert_eq!((settings.log_level, settings.keep_runs), (Level::DEBUG, 1));
    assert_eq!(settings.log_dir, project.path("work/app/log_files"));
}

#[test]
fn a_path_is_relative_to_the_file_that_sets_it() {
    let project = Project::new();
    project.write("work/ocannl_config", "log_dir=./logs\nbuild_dir=~/built");
    let settings = project.settings();
    assert_eq!(
        (settings.log_dir, settings.build_dir),
        (project.path("work/logs"), project.path("home/built"))
    );
}

#[test]
fn a_discovered_file_cannot_name_code_to_run_by_any_route() {
    let project = Project::with(
        "ocannl_config.toml",
        "debugger = 'a'\nconfig = 'more.toml'\nocannl_profile = 'p'\n[profile.p]\nCUDA-DRIVER-PATH = 'b.so'",
    );
    project.write("work/app/more.toml", "nvrtc_path = 'c.so'");
    let settings = project.sources(&[], &[]).resolve().unwrap();
    assert_eq!(
        (
            settings.debugger,
            settings.cuda_driver_path,
            settings.nvrtc_path
        ),
        (None, None, None)
    );
    let words = [
        "`debugger` is ignored",
        "`config` is ignored",
        "`cuda_driver_path` is ignored",
    ];
    assert_mentions(&project.report(&[], &[]), &words);
}

#[test]
fn a_named_file_and_the_users_own_can() {
    let project = Project::with("ocannl_config", "cuda_driver_path=lib/libcuda.so");
    project.write("home/.config/ocannl-debug/config.toml", "debugger = 'lldb'");
    let settings = quiet(&project.sources(&["--ocannl_config=ocannl_config"], &[]));
    assert_eq!(settings.history(Key::cuda_driver_path).len(), 1);
    assert_eq!(
        settings.cuda_driver_path,
        Some(project.path("work/app/lib/libcuda.so"))
    );
    assert_eq!(settings.debugger.unwrap().as_os_str(), "lldb");
}

#[test]
fn a_profile_lies_over_the_rest_of_its_file() {
    let project = Project::with("ocannl_config", "cpu_devices=2");
    project.write(
        "work/ocannl_config.toml",
        "log_level = 0\nkeep_runs = 3\n[profile.deep-dive]\nlog_level = 9\ncpu_devices = 8",
    );
    assert_eq!(project.settings().log_level, Level::WARN);
    let settings = quiet(&project.sources(&[], &[("OCANNL_PROFILE", "Deep-Dive")]));
    assert_eq!(
        (settings.log_level, settings.keep_runs, settings.cpu_devices),
        (Level::MAX, 3, 2)
    );
    assert_mentions(
        &settings.origin(Key::log_level).to_string(),
        &["toml:4, profile deep-dive"],
    );

    project.write("work/app/ocannl_config", "profile=deep-dive # for now");
    assert_eq!(project.settings().log_level, Level::MAX);
}

#[test]
fn an_unknown_profile_warns_unless_it_is_one_of_ocannls() {
    let project = Project::with("ocannl_config.toml", "[profile.nightly]");
    assert_mentions(
        &project.report(&["--ocannl_profile=nigthly"], &[]),
        &["warning", "`nightly`?"],
    );
    let settings = quiet(&project.sources(&["--ocannl_profile=reproducible"], &[]));
    assert_eq!(
        settings.inert().map(|(name, _)| name).collect::<Vec<_>>(),
        ["profile"]
    );
}

#[test]
fn choosing_a_profile_beside_its_tables_gets_the_way_to_do_it() {
    let project = Project::with(
        "ocannl_config.toml",
        "profile = 'ci'\n[profile.ci]\nlog_level = 2",
    );
    assert_mentions(&project.report(&[], &[]), &["error", "ocannl_profile"]);
}

#[test]
fn what_stands_in_a_files_place_is_reported() {
    let refusal = |make: &dyn Fn(PathBuf)| {
        let project = Project::new();
        make(project.path("work/ocannl_config"));
        project.report(&[], &[])
    };
    let start = "error: cannot read work/ocannl_config";
    let fifo =
        refusal(&|path| assert!(Command::new("mkfifo").arg(path).status().unwrap().success()));
    assert_mentions(&fifo, &[start, "FIFO"]);
    assert_mentions(
        &refusal(&|path| fs::create_dir(path).unwrap()),
        &[start, "directory"],
    );
    assert_mentions(&refusal(&|path| symlink("gone", path).unwrap()), &[start]);
    assert_mentions(
        &refusal(&|path| fs::write(path, "\x7fELF\0\0").unwrap()),
        &[start, "not text"],
    );
    assert_mentions(
        &refusal(&|path| fs::write(path, "#".repeat((1 << 20) + 1)).unwrap()),
        &[start, "1 MiB"],
    );
    assert_eq!(
        refusal(&|path| fs::write(path, format!("{:1023}\n", "#").repeat(1024)).unwrap()),
        ""
    );
}

#[test]
fn a_named_file_must_exist() {
    let report = Project::new().report(&[], &[("OCANNL_CONFIG", "gone.toml")]);
    assert_mentions(
        &report,
        &["error: cannot read work/app/gone.toml", "OCANNL_CONFIG"],
    );
}
