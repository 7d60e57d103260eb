//! What is decided at build time, checked on unoptimized binaries that cargo builds here.
//!
//! `log`'s features and `OCANNL_STATIC_LOG` rebuild the library, so the program is built against
//! `src/logging` alone, which takes seconds where the whole crate would take a minute.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const DEPENDENCIES: [&str; 9] = [
    "anstream",
    "arc-swap",
    "env_logger",
    "libc",
    "log",
    "parking_lot",
    "regex-lite",
    "strsim",
    "wildmatch",
];

/// Each stands in one statement of the program.
const WORDS: [&str; 11] = [
    "queue_or_memory",
    "memory",
    "kernel",
    "context",
    "vlog",
    "level_3",
    "level_4",
    "level_5",
    "argument",
    "result",
    "ungated",
];
const ABOVE_THE_GATE: [&str; 4] = ["level_4", "level_5", "argument", "result"];

struct Package(PathBuf);

impl Package {
    fn new() -> Self {
        let root = Path::new(ROOT);
        let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("logging_builds");
        let ours: toml::Table = fs::read_to_string(root.join("../../Cargo.toml"))
            .unwrap()
            .parse()
            .unwrap();
        let program = root.join("tests/data/logging_builds/program.rs");
        let mut manifest = format!(
            "[package]\nname = 'ocannl-debug'\nedition = '2024'\n[workspace]\n\
             [profile.dev]\ndebug = false\nincremental = false\n\
             [lib]\npath = 'lib.rs'\n[[bin]]\nname = 'program'\npath = {program:?}\n[dependencies]\n"
        );
        for name in DEPENDENCIES {
            manifest += &format!("{name} = {}\n", ours["workspace"]["dependencies"][name]);
        }
        let module = |(name, file)| format!("#[path = {:?}]\npub mod {name};\n", root.join(file));
        let modules = [
            ("glob", "src/glob.rs"),
            ("guest", "src/guest/mod.rs"),
            ("logging", "src/logging/mod.rs"),
            ("own_crates", "src/own_crates.rs"),
        ];
        let library = modules.map(module).concat();
        fs::create_dir_all(&directory).unwrap();
        fs::write(directory.join("Cargo.toml"), manifest).unwrap();
        fs::write(directory.join("lib.rs"), library).unwrap();
        fs::copy(root.join("../../Cargo.lock"), directory.join("Cargo.lock")).unwrap();
        Self(directory)
    }

    fn try_build(&self, variables: &[(&str, &str)], features: &str) -> Output {
        Command::new(env!("CARGO"))
            .args([
                "build",
                "--offline",
                "--target-dir=target",
                "--features",
                features,
            ])
            .current_dir(&self.0)
            .env_remove("OCANNL_STATIC_LOG")
            .envs(variables.iter().copied())
            .output()
            .unwrap()
    }

    /// Builds, and checks that just the words in `absent` are missing from binary and output alike.
    #[track_caller]
    fn build(&self, variables: &[(&str, &str)], features: &str, absent: &[&str]) {
        let output = self.try_build(variables, features);
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        let binary = fs::read(self.program()).unwrap();
        for text in [
            String::from_utf8_lossy(&binary).into_owned(),
            self.run(&["9"]),
        ] {
            let is_missing = |word: &&str| !text.contains(&format!("word_{word}"));
            assert_eq!(
                WORDS.into_iter().filter(is_missing).collect::<Vec<_>>(),
                absent
            );
        }
    }

    fn program(&self) -> PathBuf {
        self.0
            .join("target/debug/program")
            .with_extension(std::env::consts::EXE_EXTENSION)
    }

    fn run(&self, arguments: &[&str]) -> String {
        let output = Command::new(self.program())
            .args(arguments)
            .env("NO_COLOR", "1")
            .output()
            .unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{stderr}");
        stderr
    }

    #[track_caller]
    fn assert_prints(&self, arguments: &[&str], text: &str) {
        let stderr = self.run(arguments);
        assert!(stderr.contains(text), "no `{text}` in:\n{stderr}");
    }
}

/// One test, since the builds share a directory, and each must notice the change by itself.
#[test]
fn what_is_compiled_out_leaves_no_string_and_warns_when_asked_for() {
    let package = Package::new();
    gates(&package);
    static_builds(&package);
    features_of_log(&package);
}

fn gates(package: &Package) {
    package.build(&[], "", &ABOVE_THE_GATE);
    package.assert_prints(&["5"], "rebuild with OCANNL_LOG_LEVEL_GATED=5");
    assert!(package.run(&["5"]).starts_with("ocannl-debug: warning:"));
    assert!(!package.run(&["3"]).contains("warning"));

    package.build(&[("OCANNL_LOG_LEVEL_GATED", "9")], "", &[]);
    assert!(!package.run(&["9"]).contains("warning"));

    let all_gated = ["level_3", "level_4", "level_5", "argument", "result"];
    package.build(&[("OCANNL_LOG_LEVEL_GATED", "off")], "", &all_gated);
    assert_eq!(package.run(&["info"]), "");

    let refused = package.try_build(&[("OCANNL_LOG_LEVEL_GATED", "loud")], "");
    assert!(!refused.status.success());
    assert!(String::from_utf8_lossy(&refused.stderr).contains("OCANNL_LOG_LEVEL_GATED must be"));
}

fn static_builds(package: &Package) {
    package.build(
        &[("OCANNL_STATIC_LOG", "memory")],
        "",
        &[&["kernel"], &ABOVE_THE_GATE[..]].concat(),
    );
    package.assert_prints(&["info"], "[Memory]   |--- word_memory");
    package.assert_prints(
        &["info"],
        "[Queue ][+]|- program::main word_queue_or_memory",
    );
    package.assert_prints(&["info", "kernel"], "built with OCANNL_STATIC_LOG=memory");
    assert_eq!(package.run(&["off"]), "");

    package.build(&[("OCANNL_STATIC_LOG", "off")], "", &WORDS);
    package.assert_prints(&["debug"], "compiled out by OCANNL_STATIC_LOG=off");
    package.assert_prints(&["info", "memory"], "compiled out by OCANNL_STATIC_LOG=off");
    assert_eq!(package.run(&["info"]), "");
}

fn features_of_log(package: &Package) {
    let above_debug = [
        "level_3", "level_4", "level_5", "argument", "result", "ungated",
    ];
    package.build(&[], "log/max_level_debug", &above_debug);
    package.assert_prints(
        &["trace"],
        "above debug are compiled out by a `max_level_*`",
    );
    assert!(!package.run(&["debug"]).contains("warning"));
}
