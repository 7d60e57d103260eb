//! `ocannl-debug config`, and the documents generated from the table of keys.

use std::path::Path;
use std::process::Command;

use ocannl_debug_core::config::{Key, documents};
use serde_json::{Value as Json, json};

use super::*;

impl Project {
    /// Runs the command, and gives its exit status, stdout and stderr.
    fn run(&self, line: &str) -> (i32, String, String) {
        let output = Command::new(crate::support::command_path())
            .args(line.split(' '))
            .current_dir(self.path("work/app"))
            .env_clear()
            .env("HOME", self.path("home"))
            .output()
            .unwrap();
        let text = |bytes| {
            String::from_utf8(bytes)
                .unwrap()
                .replace(&format!("{}/", self.root.display()), "")
        };
        (
            output.status.code().unwrap(),
            text(output.stdout),
            text(output.stderr),
        )
    }

    #[track_caller]
    fn stdout(&self, line: &str) -> String {
        let (status, stdout, stderr) = self.run(line);
        assert_eq!((status, stderr.as_str()), (0, ""), "{line}");
        stdout
    }
}

#[test]
fn get_prints_the_bare_value() {
    let project = Project::with("ocannl_config", "default_prec=half");
    project.write("home/.config/ocannl-debug/config.toml", "keep_runs = 3");
    for (line, value) in [
        ("config get log_level", "1"),
        ("config get keep_runs", "3"),
        ("config get log-level --log-level debug", "2"),
        ("--log_level=error config get log_level", "error"),
        ("config --ocannl_log_level_9 get log_level", "9"),
        (
            "config -ocannl-log-level=9 --log-level=3 get log_level",
            "3",
        ),
        ("config get log_channels --log-channels=memory+kernel", "20"),
        ("config get log_channels", ""),
        ("config get backend --backend=sync_cc", "cpu"),
        ("config get --launch-blocking launch_blocking", "true"),
        (
            "config get debug_backend --debug-backend=html,db",
            "db,html",
        ),
        ("config get log_max_size --log-max-size=2KiB", "2048"),
        ("config get log_dir --log-dir=out", "work/app/out"),
        ("config get default_prec", "half"),
        (
            "config get default_prec --ocannl_default_prec=double",
            "double",
        ),
    ] {
        assert_eq!(project.stdout(line), format!("{value}\n"), "{line}");
    }
}

#[test]
fn the_listing_has_every_key_what_has_no_effect_and_the_places_tried() {
    let listing = Project::with("ocannl_config", "log_level=2\ndefault_prec=half").stdout("config");
    let listing = listing.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_mentions(
        &listing,
        &Key::ALL.iter().map(|key| key.name()).collect::<Vec<_>>(),
    );
    assert_mentions(
        &listing,
        &[
            "log_level 2 work/app/ocannl_config:1",
            "no effect here default_prec half work/app/ocannl_config:2",
            "absent work/app/ocannl_config.toml read work/app/ocannl_config absent work/ocannl_config.toml",
            "absent home/.config/ocannl-debug/config.toml",
        ],
    );
}

#[test]
fn json_has_typed_values_with_their_origins() {
    let project = Project::with("ocannl_config", "\nlog_level=debug");
    let all: Json =
        serde_json::from_str(&project.stdout("config --json --log-level=trace")).unwrap();
    let file = "work/app/ocannl_config";
    let overridden = json!({ "value": "debug", "source": "file", "origin": format!("{file}:2"), "file": file, "line": 2 });
    assert_eq!(
        all["settings"]["log_level"],
        json!({ "value": 3, "source": "flag", "origin": "flag --log-level", "overrides": [overridden] })
    );
    assert_eq!(
        (&all["version"], &all["files"]),
        (&json!(1), &json!([file, "ocannl_config"]))
    );
    assert_eq!(
        all["places"][0],
        json!({ "path": format!("{file}.toml"), "status": "absent" })
    );
}

#[test]
fn explain_shows_each_value_that_was_overridden() {
    let project = Project::with("ocannl_config", "# why\nlog_level=debug");
    project.write("work/ocannl_config.toml", "log_level = 0");
    insta::assert_snapshot!(project.stdout("config explain log_level --log-level=trace"));
}

#[test]
fn misuse_and_bad_settings_exit_with_2() {
    let project = Project::new();
    for (line, words) in [
        ("config get log_levle", "`log_level`?"),
        ("config explain nonsense", "unknown key"),
        ("config --log-level=loud", "`trace`"),
        ("config --log-levle=2", "--log-level"),
    ] {
        let (status, stdout, stderr) = project.run(line);
        assert_eq!((status, stdout.as_str()), (2, ""), "{line}");
        assert_mentions(&stderr, &[words]);
    }
}

#[test]
fn check_fails_on_a_warning_where_the_other_commands_go_on() {
    assert_mentions(
        &Project::with("ocannl_config", "log_level=2").stdout("config check"),
        &["ok: work/app/ocannl_config"],
    );
    let project = Project::with("ocannl_config", "log_levle=2");
    for (line, expected) in [("config check", 2), ("config get log_level", 0)] {
        let (status, _, stderr) = project.run(line);
        assert_eq!(status, expected);
        assert_mentions(&stderr, &["ocannl_config:1", "`log_level`?"]);
    }
}

#[test]
fn init_writes_a_file_that_changes_nothing_and_never_replaces_one() {
    for (line, name) in [
        ("config init", "ocannl_config"),
        ("config init --toml", "ocannl_config.toml"),
    ] {
        let project = Project::new();
        project.stdout(line);
        let settings = project.settings();
        assert!(
            Key::ALL
                .iter()
                .all(|&key| key == Key::root || !settings.is_set(key))
        );

        // Each line, with its `#` removed, gives the default.
        let path = format!("work/app/{name}");
        let text = fs::read_to_string(project.path(&path)).unwrap();
        let lines = text.lines().filter_map(|line| {
            line.strip_prefix('#')
                .filter(|rest| rest.starts_with(char::is_alphabetic))
        });
        let lines: Vec<_> = lines.collect();
        assert_eq!(lines.len(), Key::ALL.len());
        project.write(&path, lines.join("\n"));
        for &key in Key::ALL.iter().filter(|&&key| key != Key::root) {
            let value = project.settings().get(key);
            assert_eq!(
                value.trim_start_matches(&format!("{}/", project.path("work/app").display())),
                settings.get(key)
            );
        }

        assert_eq!(project.run(line).0, 2);
        assert_eq!(
            fs::read_to_string(project.path(&path)).unwrap(),
            lines.join("\n")
        );
    }
}

#[test]
fn the_schema_is_there_even_when_the_settings_are_broken() {
    let schema: Json =
        serde_json::from_str(&Project::with("ocannl_config", "?").stdout("config schema")).unwrap();
    assert!(
        Key::ALL
            .iter()
            .all(|key| schema["properties"][key.name()].is_object())
    );
    assert_eq!(
        schema["definitions"]["backend"]["anyOf"][0]["enum"],
        json!(["auto", "cuda", "cpu"])
    );
}

#[test]
fn the_generated_files_are_current() {
    for (name, text) in [
        ("ocannl_config.example", documents::example()),
        ("docs/ocannl_config.schema.json", documents::schema()),
        ("docs/keys.md", documents::reference()),
    ] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(name);
        if std::env::var_os("OCANNL_TOOL_BLESS").is_some() {
            fs::write(&path, &text).unwrap();
        }
        let is_current = fs::read_to_string(path).is_ok_and(|stored| stored == text);
        assert!(
            is_current,
            "{name} is stale: run `OCANNL_TOOL_BLESS=1 cargo test generated`"
        );
    }
}

/// Whether `new` has all that `old` has. An object may have gained keys.
fn keeps(new: &Json, old: &Json) -> bool {
    match old {
        Json::Object(fields) => fields
            .iter()
            .all(|(name, old)| new.get(name).is_some_and(|new| keeps(new, old))),
        _ => new == old,
    }
}

#[test]
fn json_has_all_that_version_1_had() {
    let file = "root=true\nlog_level=warn\nbig_models=true\ncheks=all\nchecks=bounds,nan\n";
    let project = Project::with("ocannl_config", file);
    let directory = project.path("work/app");
    let mut command = Command::new(crate::support::command_path());
    command
        .args(["config", "--json", "--log-level=debug"])
        .current_dir(&directory)
        .env_clear();
    command
        .env("XDG_CONFIG_HOME", &directory)
        .env("OCANNL_KEEP_RUNS", "3");
    let now = crate::support::run(&mut command).success().stdout;
    let now = now.replace(directory.to_str().unwrap(), "/app");
    let [new, old] = [&now, include_str!("../../data/config-v1.json")]
        .map(|text| serde_json::from_str(text).unwrap());
    assert!(keeps(&new, &old), "{now}");
}

#[test]
fn it_knows_the_programs_keys_and_the_tables_of_kernels() {
    let toml = "checks = 'bounds'\n[app]\ntile = 32\n[kernel.'gemm_*']\nchecks = 'all'";
    let project = Project::with("ocannl_config.toml", toml);
    assert_eq!(project.stdout("config get app.tile"), "32\n");
    assert_eq!(
        project.stdout("config get checks --kernel gemm_nn<float>"),
        "all\n"
    );
    assert_eq!(
        project.stdout("config get checks --kernel fill"),
        "bounds\n"
    );
    assert_mentions(
        &project.stdout("config explain app.tile --ocannl_app_tile=8"),
        &[
            "in force   8   flag",
            "overrides  32  work/app/ocannl_config.toml:3",
        ],
    );
    assert_mentions(
        &project.stdout("config explain checks --kernel gemm_nn"),
        &[
            "all     work/app/ocannl_config.toml:5, for `gemm_*`",
            "overrides  bounds",
        ],
    );
    let json: Json = serde_json::from_str(&project.stdout("config --json")).unwrap();
    assert_eq!(json["app"]["app.tile"]["value"], json!("32"));
    assert_eq!(json["kernels"]["kernel.gemm_*.checks"]["line"], json!(5));
}

#[test]
fn a_misspelled_flag_of_run_is_not_taken_for_the_program() {
    let (status, _, stderr) = Project::new().run("run --cheks=all -- true");
    assert_eq!(status, 2);
    assert_mentions(&stderr, &["'--checks'"]);
}

#[test]
fn help_fits_a_screen() {
    for line in ["--help", "-h", "run --help", "config --help"] {
        let help = Project::new().stdout(line);
        assert!(help.lines().count() <= 50, "{help}");
    }
    assert_mentions(
        &Project::new().stdout("--help"),
        &["--checks", "`ocannl-debug config`"],
    );
}

#[test]
fn help_lists_the_settings_that_matter_to_the_subcommand() {
    let project = Project::new();
    assert_mentions(
        &project.stdout("run --help"),
        &["--checks", "uninit", "Examples:"],
    );
    let show = project.stdout("show --help");
    assert!(
        show.contains("--log-dir") && !show.contains("--checks"),
        "{show}"
    );
    assert_mentions(&project.stdout("help run"), &["--hang-timeout"]);
}
