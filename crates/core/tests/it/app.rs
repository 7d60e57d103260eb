//! A program's own keys, and all the keys as a figment.

use std::collections::BTreeMap;

use figment::Figment;
use ocannl_debug_core::config::Key;
use serde::Deserialize;

use super::*;

#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
struct Tuning {
    tile: u32,
    name: String,
    fused: bool,
    sizes: Vec<u16>,
    mode: Mode,
    rate: Rate,
    labels: BTreeMap<String, i8>,
    seed: Option<u64>,
}

#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Mode {
    #[default]
    Fast,
    Exact,
}

#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
struct Rate {
    start: f64,
    decay: f64,
}

fn tuning(sources: &Sources) -> Tuning {
    quiet(sources).app().unwrap()
}

#[test]
fn every_source_spells_every_type() {
    let expected = Tuning {
        tile: 32,
        name: "007".into(),
        fused: true,
        sizes: vec![1, 2],
        mode: Mode::Exact,
        rate: Rate {
            start: 1.0,
            decay: 0.5,
        },
        labels: [("cat".into(), -1)].into(),
        seed: Some(1 << 40),
    };
    let pairs = [
        ("tile", "32"),
        ("name", "007"),
        ("fused", "yes"),
        ("sizes", "1, 2"),
        ("mode", "exact"),
        ("rate.start", "1"),
        ("rate.decay", "0.5"),
        ("labels.cat", "-1"),
        ("seed", "1099511627776"),
    ];
    let lines = pairs.map(|(key, value)| format!("app.{key} = {value}\r\n"));
    let plain = Project::with("ocannl_config", lines.concat());
    assert_eq!(tuning(&plain.sources(&[], &[])), expected);

    let flags = pairs.map(|(key, value)| format!("--ocannl_app_{key}={value}"));
    assert_eq!(
        tuning(&sources(&flags.each_ref().map(String::as_str), &[])),
        expected
    );

    let names =
        pairs.map(|(key, _)| format!("OCANNL_APP_{}", key.replace('.', "__").to_uppercase()));
    let variables: Vec<_> = names
        .iter()
        .zip(pairs)
        .map(|(name, it)| (name.as_str(), it.1))
        .collect();
    assert_eq!(tuning(&sources(&[], &variables)), expected);

    let toml = "[app]\ntile = 32\nname = '007'\nfused = true\nsizes = [1, 2]\nmode = 'exact'\n\
        rate = { start = 1, decay = 0.5 }\nseed = 1099511627776\nlabels.cat = -1";
    assert_eq!(
        tuning(&Project::with("ocannl_config.toml", toml).sources(&[], &[])),
        expected
    );
}

#[test]
fn they_have_our_ranks_and_profiles_key_by_key() {
    let project = Project::with(
        "ocannl_config.toml",
        "[app]\ntile = 1\nsizes = [1]\nrate.start = 1\n[profile.deep.app]\ntile = 2\nname = 'deep'",
    );
    project.write(
        "work/ocannl_config",
        "app.rate.decay=9\napp.sizes=8,9\napp.tile=9",
    );
    let read = |args: &[&str], env: &[(&str, &str)]| tuning(&project.sources(args, env));
    let plain = read(&[], &[]);
    assert_eq!(
        (plain.tile, plain.rate.start, plain.rate.decay),
        (1, 1.0, 9.0)
    );
    assert_eq!((plain.sizes, plain.name.as_str()), (vec![1], ""));
    let deep = ("OCANNL_PROFILE", "deep");
    assert_eq!(read(&[], &[deep]).tile, 2);
    assert_eq!(read(&[], &[deep, ("OCANNL_APP_TILE", "3")]).tile, 3);
    assert_eq!(
        read(&["--ocannl-app-tile=4"], &[("OCANNL_APP_TILE", "3")]).tile,
        4
    );
    assert_eq!(read(&[], &[("OCANNL_APP_TILE", "")]).tile, 1);
}

#[test]
fn all_bad_values_come_together_each_pointing_into_its_line() {
    let project = Project::with(
        "ocannl_config.toml",
        "[app]\ntile = 'big'\nsizes = [1, 70000]\nmode = 'exakt'\nfussed = true\nrate = 3",
    );
    let error = quiet(&project.sources(&[], &[("OCANNL_APP_SEED", "-1")]))
        .app::<Tuning>()
        .unwrap_err();
    assert_mentions(
        &error.to_string(),
        &[
            "ocannl_config.toml:2:",
            "for `app.tile`",
            "ocannl_config.toml:3:",
            "for `app.sizes`",
            "ocannl_config.toml:4:",
            "did you mean `exact`?",
            "ocannl_config.toml:5:1",
            "did you mean `app.fused`?",
            "ocannl_config.toml:6:",
            "OCANNL_APP_SEED=-1",
        ],
    );
    assert_eq!(error.diagnostics().len(), 6, "{error}");
}

#[test]
fn a_key_that_the_program_needs_is_asked_for() {
    #[derive(Debug, Deserialize)]
    struct Needy {
        #[allow(dead_code)]
        tile: u32,
    }
    let error = quiet(&sources(&["--ocannl_app_tiel=3"], &[]))
        .app::<Needy>()
        .unwrap_err();
    assert_mentions(
        &error.to_string(),
        &[
            "the program needs `app.tile`",
            "OCANNL_APP_TILE",
            "did you mean `app.tile`?",
        ],
    );
}

#[test]
fn the_figment_has_the_winners_and_knows_their_places() {
    let project = Project::with(
        "ocannl_config.toml",
        "keep_runs = 3\ncpu_devices = 2\n[app]\ntile = 'big'\n[profile.deep]\ncpu_devices = 4",
    );
    project.write("work/ocannl_config", "launch_blocking=on\nkeep_runs=9");
    let settings =
        quiet(&project.sources(&["--ocannl_keep_runs=5"], &[("OCANNL_PROFILE", "deep")]));
    let all = Figment::from(("own", 7)).merge(settings.figment());
    let number = |key| all.extract_inner::<u32>(key).unwrap();
    assert_eq!(
        [number("own"), number("keep_runs"), number("cpu_devices")],
        [7, 5, 4]
    );
    assert_eq!(number("routine_depth"), 4);
    assert!(all.extract_inner::<bool>("launch_blocking").unwrap());
    assert_eq!(settings.history(Key::cpu_devices)[0].value(), "4");
    let error = all.extract_inner::<u32>("app.tile").unwrap_err();
    assert_mentions(&error.to_string(), &["ocannl_config.toml:4"]);
}

#[test]
fn a_comment_is_no_part_of_a_value_but_a_colour_is() {
    for (line, name) in [
        ("app.name=#ff0000", "#ff0000"),
        ("app.name = #ff0000\t# red", "#ff0000"),
        ("app.name=a#b # why", "a#b"),
        ("app.name= # not set", ""),
    ] {
        let project = Project::with("ocannl_config", line);
        assert_eq!(tuning(&project.sources(&[], &[])).name, name, "{line}");
    }
}

#[test]
fn checks_appended_below_the_programs_table_get_a_warning() {
    let report = |text| Project::with("ocannl_config.toml", text).report(&[], &[]);
    for text in [
        "[app]\ntile = 1\nchecks = 'all'",
        "[app.rate]\n\nchecks = ['nan']",
    ] {
        assert_mentions(&report(text), &["turns no check on", "toml:3:1"]);
    }
    for text in [
        "[app]\nchecks = 3",
        "[app]\nchecks = 'none'\nlog_level = 2",
        "checks = 'none'\n[app]\nchecks = 'all'",
    ] {
        assert_eq!(report(text), "");
    }
}
