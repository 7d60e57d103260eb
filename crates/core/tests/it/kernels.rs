//! Settings for some kernels.

use std::sync::Arc;

use ocannl_debug_core::config::Key;
use ocannl_debug_core::glob::KernelName;

use super::*;

fn get(sources: &Sources, name: &str, key: Key) -> String {
    let settings = Arc::new(quiet(sources));
    settings
        .for_kernel(KernelName { name, symbol: name })
        .get(key)
        .to_string()
}

#[test]
fn a_table_beats_its_top_level_and_a_later_one_an_earlier() {
    let toml = "routine_depth = 1\n[kernel.gemm_nn]\nroutine_depth = 2\nroutine_stores = 7\n\
        [kernel.'gemm_*']\nroutine_depth = 3\n[kernel.gemm_tt]\nroutine_depth = 5";
    let plain = "kernel.gemm_nn.routine_depth=2\nkernel.gemm_nn.routine_stores=7\n\
        kernel.gemm_*.routine_depth=3\nkernel.gemm_tt.routine_depth=5\nroutine_depth=1";
    for (file, text) in [("ocannl_config.toml", toml), ("ocannl_config", plain)] {
        let project = Project::with(file, text);
        let sources = project.sources(&[], &[]);
        let depths = ["fill", "gemm_nn", "gemm_tt<float>", "Gemm_nn"];
        let depths = depths.map(|name| get(&sources, name, Key::routine_depth));
        assert_eq!(depths, ["1", "3", "5", "1"], "{file}");
        assert_eq!(get(&sources, "gemm_nn", Key::routine_stores), "7");
    }
}

#[test]
fn a_higher_source_beats_a_table() {
    let project = Project::with(
        "ocannl_config.toml",
        "routine_stores = 1\n[kernel.gemm]\nroutine_depth = 2\n[profile.deep]\nroutine_depth = 6\n\
         [profile.deeper.kernel.gemm]\nroutine_depth = 8",
    );
    project.write("work/ocannl_config", "kernel.gemm.routine_stores=9");
    let depth = |args, env| get(&project.sources(args, env), "gemm", Key::routine_depth);
    assert_eq!(
        get(&project.sources(&[], &[]), "gemm", Key::routine_stores),
        "1"
    );
    assert_eq!(depth(&[], &[]), "2");
    assert_eq!(depth(&[], &[("OCANNL_ROUTINE_DEPTH", "3")]), "3");
    assert_eq!(depth(&[], &[("OCANNL_PROFILE", "deep")]), "2");
    assert_eq!(depth(&[], &[("OCANNL_PROFILE", "deeper")]), "8");
    let flags = [
        "--ocannl_kernel.ge*.routine_depth=7",
        "--ocannl_routine_depth=0",
    ];
    assert_eq!(depth(&flags, &[]), "7");
}

#[test]
fn a_table_takes_only_the_keys_of_a_launch_and_judges_their_values() {
    let toml = "[kernel.gemm]\ncheks = 'all'\nbackend = 'cpu'\nchecks = 'bonds'";
    assert_mentions(
        &Project::with("ocannl_config.toml", toml).report(&[], &[]),
        &[
            "ocannl_config.toml:2:1",
            "did you mean `checks`?",
            "ocannl_config.toml:3:1",
            "ocannl_config.toml:4:11",
            "did you mean `bounds`?",
        ],
    );
}

/// Whether `capture_kernels`, `stop_before` and `verbosity` name the third launch of a kernel.
fn named_by_lists(settings: &Settings, name: &str) -> [bool; 3] {
    let captured = settings.capture_kernels.as_ref().unwrap();
    let mut stops = settings.stop_before.as_ref().unwrap().iter();
    [
        captured.pick(name.into()),
        stops.any(|stop| stop.is_due(name, 3)),
        settings.verbosity.level_of(name).is_some(),
    ]
}

#[test]
fn every_list_of_kernels_takes_a_name_with_several_template_arguments() {
    let flags = [
        "--ocannl_capture_kernels=fill,gemm<float, 4>",
        "--ocannl_stop_before=gemm<float, 4>:3,fill",
        "--ocannl_verbosity=gemm<float, 4>=5,fill=0",
    ];
    let settings = quiet(&sources(&flags, &[]));
    for (name, is_named) in [("gemm<float, 4>", true), ("gemm<float, 8>", false)] {
        assert_eq!(named_by_lists(&settings, name), [is_named; 3], "{name}");
    }
}

#[test]
fn globs_for_the_start_and_the_end_of_template_arguments_stay_two() {
    let flags = [
        "--ocannl_capture_kernels=gemm<*,*int>",
        "--ocannl_stop_before=gemm<*:3,*int>:3",
        "--ocannl_verbosity=gemm<*=5,*int>=0",
    ];
    let settings = quiet(&sources(&flags, &[]));
    for (name, is_named) in [
        ("gemm<float>", true),
        ("fill<int>", true),
        ("fill<float>", false),
    ] {
        assert_eq!(named_by_lists(&settings, name), [is_named; 3], "{name}");
    }
}

#[test]
fn a_launch_number_with_a_thousands_separator_gets_a_warning() {
    let with = |value| sources(&[], &[("OCANNL_CHECK_LAUNCHES", value)]);
    for value in ["10,000", "1,000-2,000", "5,1,050"] {
        assert_mentions(
            &report(&with(value)),
            &["warning", "no thousands separator"],
        );
    }
    for (value, meant) in [
        ("10000", "10000"),
        ("10,100", "10,100"),
        ("007,0", "7,0"),
        ("001,002,010-032", "1,2,10-32"),
    ] {
        assert_eq!(quiet(&with(value)).get(Key::check_launches), meant);
    }
    // It may be a padded list that is out of order, so it keeps its meaning.
    let padded = sources(&[], &[("OCANNL_ROUTINE_THREADS", "128,064")]);
    assert_eq!(
        padded.resolve().unwrap().get(Key::routine_threads),
        "128,64"
    );
}

#[test]
fn a_miswritten_table_is_told_its_form() {
    for (file, text, help) in [
        (
            "ocannl_config.toml",
            "[kernels.gemm]\nchecks = 'all'",
            "[kernel.\"NAME\"]",
        ),
        (
            "ocannl_config.toml",
            "[[kernel]]\nchecks = 'all'",
            "[kernel.\"NAME\"]",
        ),
        (
            "ocannl_config.toml",
            "[kernel.gemm_*]\nchecks = 'all'",
            "in quotes",
        ),
        ("ocannl_config", "kernel.gemm=all", "kernel.NAME.KEY=VALUE"),
        ("ocannl_config", "app=3", "app.KEY=VALUE"),
    ] {
        assert_mentions(&Project::with(file, text).report(&[], &[]), &[help]);
    }
}

#[test]
fn a_misspelt_check_in_a_rule_of_suppress_gets_a_warning() {
    let with = |value| sources(&[], &[("OCANNL_SUPPRESS", value)]);
    assert_mentions(
        &report(&with("leaks, race:reverse")),
        &["warning", "`race` is not a check", "`races`"],
    );
    for value in [
        "Races:reverse",
        "race",
        "race::reverse",
        "race:41",
        "assert:k",
    ] {
        quiet(&with(value));
    }
}
