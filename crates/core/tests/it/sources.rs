//! Which source wins, and what is remembered of the others.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use ocannl_debug_core::config::{Backend, DebugBackend, Key, Origin, Values};
use ocannl_debug_core::logging::{Channel, Level};

use super::*;

#[test]
fn with_no_source_the_defaults_hold() {
    let project = Project::new();
    let settings = project.settings();
    assert_eq!(
        (settings.log_level, settings.log_channels),
        (Level::INFO, None)
    );
    assert_eq!((settings.backend, settings.cpu_devices), (Backend::Auto, 1));
    assert_eq!(settings.debug_backend, [DebugBackend::Db]);
    assert_eq!(
        (settings.log_max_size.as_u64(), settings.keep_runs),
        (1 << 30, 1)
    );
    assert_eq!(settings.log_dir, project.path("work/app/log_files"));
    assert!(!settings.is_set(Key::debug_backend));
}

#[test]
fn every_source_has_its_rank_and_the_overridden_values_are_kept() {
    let project = Project::new();
    project.write("named.conf", "log_level=7");
    project.write("work/app/ocannl_config.toml", "log_level = 6");
    project.write("work/app/ocannl_config", "\nlog_level=5");
    project.write("work/ocannl_config", "log_level=4\nkeep_runs=7");
    project.write("home/.config/ocannl-debug/config.toml", "log_level = 3");
    project.write("home/.config/ocannl-debug/ocannl_config", "log_level=2");
    let mut sources = project.sources(
        &["--log-level=9", "--ocannl_config=../../named.conf"],
        &[("OCANNL_LOG_LEVEL", "8")],
    );
    sources.defaults = Values::new().set("log_level", 0).set(Key::cpu_devices, 3);

    let settings = quiet(&sources);
    assert_eq!(
        (settings.log_level, settings.keep_runs, settings.cpu_devices),
        (Level::MAX, 7, 3)
    );
    let history = settings.history(Key::log_level);
    let values: Vec<_> = history.iter().map(|given| given.value()).collect();
    assert_eq!(values, ["9", "8", "7", "6", "5", "4", "3", "2", "0"]);
    assert_eq!(history[0].origin(), &Origin::Flag("--log-level".into()));
    assert_eq!(
        history[1].origin(),
        &Origin::Variable("OCANNL_LOG_LEVEL".into())
    );
    assert_eq!(
        history[4].origin(),
        &project.line("work/app/ocannl_config", 2)
    );
    assert_eq!(history[8].origin(), &Origin::Program);
}

#[test]
fn variables_are_read_in_either_case_and_empty_means_unset() {
    let level = |env: &[_]| quiet(&sources(&[], env)).log_level;
    assert_eq!(level(&[("ocannl_log_level", "2")]), Level::DEBUG);
    assert_eq!(
        level(&[("OCANNL_LOG_LEVEL", "3"), ("ocannl_log_level", "2")]),
        Level::TRACE
    );
    assert_eq!(
        level(&[("OCANNL_LOG_LEVEL", ""), ("ocannl_log_level", "2")]),
        Level::DEBUG
    );
}

#[test]
fn build_time_and_tool_variables_are_not_keys() {
    let env = [
        ("OCANNL_LOG_LEVEL_ROW", "9"),
        ("OCANNL_STATIC_LOG", "off"),
        ("OCANNL_TOOL_X", "1"),
    ];
    assert!(!quiet(&sources(&[], &env)).is_set(Key::log_level));
}

#[test]
fn an_alias_ranks_below_our_variable_and_above_files() {
    let project = Project::with("ocannl_config", "log_channels=1\nvlog=DEFAULT=1");
    let mut env = vec![
        ("ALPAKA_LOG_DYNAMIC_LVL", "0x14"),
        ("TVM_LOG_DEBUG", "DEFAULT=2"),
    ];
    let settings = quiet(&project.sources(&[], &env));
    assert_eq!(
        settings.log_channels,
        Some(Channel::MEMORY + Channel::KERNEL)
    );
    assert_eq!(settings.vlog.default_level(), Some(Level::new(4)));
    env.insert(0, ("OCANNL_LOG_CHANNELS", "queue"));
    assert_eq!(
        quiet(&project.sources(&[], &env)).log_channels,
        Some(Channel::QUEUE)
    );
}

#[test]
fn between_log_level_and_a_bare_filter_level_the_higher_source_wins() {
    let project = Project::with("ocannl_config", "log_level=0");
    let bare = |args: &[_], env: &[_]| {
        quiet(&project.sources(args, env))
            .log_filter
            .default_level()
    };
    let rust_log = ("RUST_LOG", "debug,app=trace");
    assert_eq!(bare(&[], &[rust_log]), Some(Level::DEBUG));
    assert_eq!(bare(&["--log-level=1"], &[rust_log]), None);
    assert_eq!(bare(&[], &[rust_log, ("OCANNL_LOG_LEVEL", "1")]), None);
}

#[test]
fn a_rust_log_meant_for_tracing_or_with_a_likely_slip_only_warns() {
    for (value, words) in [
        ("app[span]=debug", "left to the program"),
        ("debgu", "write `debug`"),
    ] {
        let sources = sources(&[], &[("RUST_LOG", value)]);
        assert!(sources.resolve().is_ok());
        assert_mentions(&report(&sources), &["warning", words]);
    }
    assert!(sources(&[], &[("RUST_LOG", "app=loud")]).resolve().is_err());
}

#[test]
fn ocannls_cpu_backends_mean_cpu() {
    let resolved = |args: &[_], env: &[_]| {
        let settings = quiet(&sources(args, env));
        (settings.backend, settings.cpu_threads)
    };
    assert_eq!(resolved(&["--backend=cc"], &[]), (Backend::Cpu, Some(1)));
    assert_eq!(
        resolved(&["--backend=multidev_cc"], &[]),
        (Backend::Cpu, None)
    );
    let sync = [("OCANNL_BACKEND", "sync_cc")];
    assert_eq!(
        resolved(&["--ocannl_cpu_threads=4"], &sync),
        (Backend::Cpu, Some(4))
    );
    assert_eq!(
        resolved(&["--backend=multicore_cc"], &sync),
        (Backend::Cpu, None)
    );
    let metal = report(&sources(&[], &[("OCANNL_BACKEND", "metal")]));
    assert_mentions(&metal, &["error", "`auto`, `cuda`, `cpu`"]);
}

#[test]
fn an_unknown_variable_or_flag_warns_with_the_nearest() {
    let sources = sources(
        &["--ocannl_keep_run=2"],
        &[("OCANNL_LOGLEVEL", "2"), ("OCANNL_CHANNELS", "4")],
    );
    assert!(sources.resolve().is_ok());
    assert_mentions(
        &report(&sources),
        &[
            "`--ocannl_keep_runs`?",
            "`OCANNL_LOG_LEVEL`?",
            "`OCANNL_LOG_CHANNELS`?",
        ],
    );
}

#[test]
fn values_out_of_range_are_refused() {
    for (name, value) in [
        ("OCANNL_LOG_LEVEL", "10"),
        ("OCANNL_LOG_CHANNELS", "32"),
        ("OCANNL_CPU_DEVICES", "0"),
        ("OCANNL_CPU_THREADS", "-1"),
        ("OCANNL_LOG_MAX_SIZE", "0"),
        ("OCANNL_LOG_MAX_SIZE", "1,5GB"),
        ("OCANNL_CPU_MEMORY", "99999999999999TiB"),
        ("OCANNL_DEBUG_BACKEND", "db,none"),
        ("OCANNL_LOG_FILE_STEM", "../../notes"),
        ("OCANNL_BUILD_FILES_PREFIX", ".."),
    ] {
        assert!(
            sources(&[], &[(name, value)]).resolve().is_err(),
            "{name}={value}"
        );
    }
}

#[test]
fn the_text_of_each_default_sets_the_same_value() {
    let defaults = Settings::default();
    for &key in Key::ALL {
        let settings = quiet(&sources(&[], &[(&key.variable(), &defaults.get(key))]));
        assert_eq!(settings.get(key), defaults.get(key), "{key}");
    }
}

#[test]
fn startup_lines_name_the_files_from_debug_up_and_origins_on_request() {
    let project = Project::with("ocannl_config", "keep_runs=2");
    let lines = |args: &[_]| {
        quiet(&project.sources(args, &[]))
            .startup_lines()
            .join("\n")
    };
    assert_eq!(lines(&[]), "");
    assert_mentions(&lines(&["--log-level=2"]), &["work/app/ocannl_config"]);
    assert_eq!(
        lines(&["--log-level=2", "--ocannl_suppress_welcome_message"]),
        ""
    );
    assert_mentions(
        &lines(&["--ocannl_log_config_sourcing"]),
        &["keep_runs=2", "ocannl_config:1"],
    );
}

#[test]
fn flags_handed_down_keep_their_rank_origin_and_directory() {
    let project = Project::new();
    project.write("work/app/ci.conf", "keep_runs=5");
    let mut command = project.sources(
        &["--log-level=3", "--ocannl_cpu_devices=2"],
        &[("OCANNL_CONFIG", "ci.conf")],
    );
    command
        .args
        .push(OsStr::from_bytes(b"--ocannl_build_dir=caf\xe9").into());

    let mut child = project.sources(
        &["--log-level=0", "--ocannl_cpu_devices=4"],
        &[("OCANNL_LOG_LEVEL", "1")],
    );
    child.directory = project.path("work");
    child.env.extend(quiet(&command).hand_down());
    let settings = quiet(&child);
    assert_eq!(
        (settings.log_level, settings.cpu_devices, settings.keep_runs),
        (Level::TRACE, 4, 5)
    );
    assert_eq!(
        settings.origin(Key::log_level),
        &Origin::Run("flag --log-level".into())
    );
    assert_eq!(settings.log_dir, project.path("work/app/log_files"));
    assert_eq!(
        settings.build_dir,
        project.path("work/app").join(OsStr::from_bytes(b"caf\xe9"))
    );
    assert_eq!(child.program_args(), ["program", "--log-level=0"]);

    let grandchild = Sources {
        env: settings.hand_down(),
        ..Sources::default()
    };
    assert_eq!(
        quiet(&grandchild).origin(Key::log_level),
        settings.origin(Key::log_level)
    );
}

#[test]
fn version_1_of_the_handed_down_variable_is_read_and_others_are_refused() {
    let frozen =
        r#"{"version":1,"flags":[{"key":"log_level","value":"2","origin":"flag --log-level"}]}"#;
    assert_eq!(
        quiet(&sources(&[], &[("OCANNL_TOOL_FLAGS", frozen)])).log_level,
        Level::DEBUG
    );
    let newer = sources(&[], &[("OCANNL_TOOL_FLAGS", &frozen.replace(":1,", ":2,"))]);
    assert_mentions(
        &report(&newer),
        &["error", "OCANNL_TOOL_FLAGS", "version 2"],
    );
}
