//! The two file formats, as people really write and save them.

use ocannl_debug_core::config::{Backend, DebugBackend, Key};
use ocannl_debug_core::logging::{Channel, Level};

use super::*;

const SAMPLES: [(&str, &str); 2] = [
    (
        "ocannl_config",
        include_str!("../data/config/ocannl_config"),
    ),
    (
        "ocannl_config.toml",
        include_str!("../data/config/ocannl_config.toml"),
    ),
];

#[track_caller]
fn assert_is_the_sample(settings: &Settings) {
    assert_eq!(settings.log_level, Level::TRACE);
    assert_eq!(
        settings.log_channels,
        Some(Channel::MEMORY + Channel::KERNEL)
    );
    assert_eq!(
        settings.log_filter.module_level("app::solver"),
        Some(Level::DEBUG)
    );
    assert_eq!(settings.get(Key::verbosity), "fit=4,seed=0");
    assert_eq!(
        (settings.backend, settings.cpu_threads),
        (Backend::Cpu, Some(1))
    );
    assert_eq!(
        settings.debug_backend,
        [DebugBackend::Db, DebugBackend::Html]
    );
    assert_eq!(
        (
            settings.log_max_size.as_u64(),
            settings.keep_runs,
            settings.log_indent
        ),
        (64 << 20, 4, false)
    );
    assert_eq!(
        settings.hyperlink_prefix.as_deref(),
        Some("https://example.org/café?at=main#L")
    );
    assert_eq!(
        settings.debug_highlights.as_deref().unwrap(),
        ["nan", "buf#2"]
    );
    assert!(
        settings
            .inert()
            .any(|(name, given)| name == "default_prec" && given.value() == "single")
    );
}

#[test]
fn both_formats_read_the_same_however_they_were_saved() {
    for (name, clean) in SAMPLES {
        let with_bom = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        let variants = [
            clean.into(),
            clean.trim_end().into(),
            clean.replace('\n', "\r").into_bytes(),
            clean
                .replace('\n', " \t\n\t")
                .replace(" = ", "\t=\t")
                .into_bytes(),
            clean
                .replace("log_", "LOG-")
                .replace("memory", "Memory")
                .replace("sync", "SYNC")
                .into_bytes(),
            [b"# Latin-1 in a comment: \xe9\n", clean.as_bytes()].concat(),
            with_bom.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            with_bom.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            with_bom.into_bytes(),
        ];
        for variant in variants {
            assert_is_the_sample(&Project::with(name, variant).settings());
        }
    }
}

#[test]
fn a_line_can_be_written_in_many_ways() {
    for line in [
        "log_level = 2",
        "--ocannl_log_level=2",
        "Log-Level=DEBUG",
        "log_level=\"2\"",
        "log_level='2' # why",
        "log_level=2# why",
        "log_level=\nlog_level=2",
    ] {
        assert_eq!(
            Project::with("ocannl_config", line).settings().log_level,
            Level::DEBUG,
            "{line}"
        );
    }
    for (word, value) in [
        ("1", true),
        ("On", true),
        ("yes", true),
        ("0", false),
        ("off", false),
        ("NO", false),
    ] {
        let settings = Project::with(
            "ocannl_config",
            format!("log_info={word}\nlaunch_blocking={word}"),
        )
        .settings();
        assert_eq!(
            (settings.log_info, settings.launch_blocking),
            (value, value),
            "{word}"
        );
    }
}

#[test]
fn an_empty_value_lets_a_lower_source_through() {
    let project = Project::with("ocannl_config", "log_level= # later\nlog_file_stem=");
    project.write("work/app/ocannl_config.toml", "log_level = ''");
    project.write("work/ocannl_config", "log_level=2");
    let settings = project.settings();
    assert_eq!(
        (settings.log_level, &*settings.log_file_stem),
        (Level::DEBUG, "debug")
    );
}

#[test]
fn what_looks_like_a_comment_after_free_text_is_kept_with_a_warning() {
    let project = Project::with("ocannl_config", "log_file_stem=run #2");
    assert_eq!(
        &*project.sources(&[], &[]).resolve().unwrap().log_file_stem,
        "run #2"
    );
    assert_mentions(&project.report(&[], &[]), &["warning", "quotes"]);
    let quoted = Project::with("ocannl_config", "log_file_stem=\"run #2\" # why");
    assert_eq!(&*quoted.settings().log_file_stem, "run #2");
}

#[test]
fn toml_values_take_tomls_own_forms() {
    let text = "log_channels = 0x14\nlog_max_size = 1_000\ndebug_backend = []\n[vlog]\nsolver.rs = 2\n[log_filter]\n'app::fit' = 'trace'";
    let settings = Project::with("ocannl_config.toml", text).settings();
    assert_eq!(settings.log_channels.unwrap().bits(), 20);
    assert_eq!(
        (settings.log_max_size.as_u64(), settings.debug_backend.len()),
        (1000, 0)
    );
    assert_eq!(
        settings.vlog.entry_for("src/solver.rs"),
        Some(("solver.rs", Level::new(4)))
    );
    assert_eq!(
        settings.log_filter.module_level("app::fit"),
        Some(Level::TRACE)
    );
}

#[test]
fn a_key_appended_below_a_table_gets_a_warning() {
    let project = Project::with(
        "ocannl_config.toml",
        "[verbosity]\nbackend = 4\nlog_level = 2",
    );
    let report = project.report(&[], &[]);
    assert_mentions(&report, &["`log_level` is in the table `verbosity`"]);
    assert_eq!(report.matches("warning").count(), 1);
}

#[test]
fn a_value_in_another_encoding_is_refused() {
    let project = Project::with("ocannl_config", b"log_dir=caf\xe9");
    assert_mentions(
        &project.report(&[], &[]),
        &["error", "save the file as UTF-8"],
    );
}

#[test]
fn a_no_break_space_is_a_space_or_is_named() {
    let line = "log_level\u{a0}= 2";
    assert_eq!(
        Project::with("ocannl_config", line).settings().log_level,
        Level::DEBUG
    );
    assert_mentions(
        &Project::with("ocannl_config.toml", line).report(&[], &[]),
        &["U+00A0"],
    );
}

#[test]
fn all_errors_come_together_each_pointing_into_its_line() {
    let project = Project::with(
        "ocannl_config",
        "log_levle=2\nlog_channels = memory+kernl\n[debug]\nkeep_runs=2\nKEEP-RUNS=3\nbackend: cpu\nvlog=DEFAULT=2;bar/baz.cc=2\n",
    );
    project.write(
        "work/ocannl_config.toml",
        "backend = cpu\ncpu_devices = 0\nlog_info = [true]\n[verbosity]\nfit = 4\nseed = 7\n[profile.unused]\nlog_detail = 'lnog'\n",
    );
    insta::assert_snapshot!(
        project.report(&["--ocannl_backend=hip"], &[("OCANNL_LOG_MAX_SIZE", "big")])
    );
}

#[test]
fn terminal_escapes_in_a_file_stay_text() {
    let project = Project::with(
        "ocannl_config",
        "log_level=\x1b[2J\n\x1b]0;x\x07=1\nvlog=a=\x1b[0m\nlog_info=\u{9b}2J",
    );
    let report = project.report(&[], &[]);
    assert_eq!(report.matches("-->").count(), 4);
    assert!(
        !report.contains(|c: char| c.is_control() && c != '\n'),
        "{report:?}"
    );
}

#[test]
fn a_file_that_is_wrong_throughout_gives_a_bounded_report() {
    let report = Project::with("ocannl_config", "some other text\n".repeat(1000)).report(&[], &[]);
    assert_eq!(report.matches("error:").count(), 50);
    assert_mentions(&report, &["950 more"]);
}

#[test]
fn a_damaged_file_is_read_or_reported_by_line() {
    let mut random = fastrand::Rng::with_seed(2);
    for (name, clean) in SAMPLES {
        let project = Project::new();
        for _ in 0..400 {
            let mut bytes = clean.as_bytes().to_vec();
            for _ in 0..random.usize(1..6) {
                let at = random.usize(..bytes.len());
                bytes[at] = *random.choice(b"\n=\"'#[]{},. \t\\\xc3\xff9").unwrap();
            }
            bytes.truncate(random.usize(bytes.len() / 2..=bytes.len()));
            project.write(&format!("work/app/{name}"), &bytes);
            let report = project.report(&[], &[]);
            let count = report
                .lines()
                .filter(|line| line.starts_with("error") || line.starts_with("warning"))
                .count();
            assert_eq!(
                report.matches(&format!("--> work/app/{name}:")).count(),
                count,
                "{report}"
            );
        }
    }
}

#[test]
fn no_message_passes_on_what_a_terminal_would_act_on() {
    let project = Project::with("ocannl_config", "log_level=a\u{202e}b\u{9b}c\nk\u{2066}y=1");
    let report = project.report(&["--ocannl_backend=\u{202d}\x1b[2J"], &[]);
    assert_mentions(
        &report,
        &[
            r"`a\u{202e}b\u{9b}c`",
            r"`k\u{2066}y`",
            r"\u{202d}\u{1b}[2J",
        ],
    );
    assert!(
        !report.contains(['\u{202e}', '\u{202d}', '\u{2066}', '\u{9b}', '\x1b']),
        "{report:?}"
    );
}
