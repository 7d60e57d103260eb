//! All that settings are read from: both kinds of file, flags, variables, and the small languages
//! of the values.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt::{Debug, Display};
use std::hint::black_box;
use std::os::unix::ffi::OsStringExt;
use std::str::FromStr;
use std::sync::Arc;
use std::{fs, iter};

use ocannl_debug::config::{Diagnostic, Key, Settings, Sources};
use ocannl_debug::logging::{Channel, Level, LogFilter, SpecError, Verbosity, VlogSpec};
use serde::Deserialize;

use super::{Target, files, scratch};

/// Each input is read as OCANNL's dialect and as TOML.
pub const CONFIG: Target = Target {
    name: "config",
    read: read_files,
    seeds: || {
        let lines = examples().map(|(key, value)| format!("{key} = \"{value}\" # why\n"));
        let tables = "ocannl_profile = 'ci'\nvlog = { a.rs = 2 }\n[log_filter]\napp = 'debug'\n\
                      [profile.ci]\nchecks = ['nan', 'races']\nkeep_runs = 0x10\n";
        let own = "app.rate = 0.5\n[app.model]\nlayers = [2, 3]\nshape = [-1, true]\nname = 'a'\n\
                   weights = { a = 1 }\nmodes = ['fast', { tiled = 2 }]\n\
                   [kernel.'scale*']\nchecks = 'races'\ncheck_launches = '3-5'\n";
        let texts = lines
            .chain([tables.into(), own.into()])
            .map(String::into_bytes);
        texts
            .chain(files("crates/core/tests/data/config", ""))
            .collect()
    },
    sources: &["crates/core/src/config"],
};

/// Each input's lines are read as arguments and as variables, and what follows its first `=` as
/// each kind of spec.
pub const SPECS: Target = Target {
    name: "specs",
    read: read_specs,
    seeds: || {
        let flags = examples().map(|(key, value)| format!("--ocannl_{key}={value}"));
        let others = [
            "--log-level\ndebug\ndata.bin\n-ocannl-keep-runs_3\n--\n--backend=cpu",
            r#"OCANNL_TOOL_FLAGS={"version":1,"flags":[{"key":"checks","value":"all","origin":"a"}]}"#,
            "--ocannl_app_model_layers=1,2\n--ocannl_app.rate=1e-3\n--ocannl_kernel.scale*.checks=all",
            "RUST_LOG=info\nTVM_LOG_DEBUG=1\nALPAKA_LOG_DYNAMIC_LVL=0x14",
        ];
        let texts = flags.chain(others.map(String::from));
        texts.map(String::into_bytes).collect()
    },
    sources: &["crates/core/src/config", "crates/core/src/logging"],
};

/// Every key with its default, and the keys that have a language of their own with more.
fn examples() -> impl Iterator<Item = (Key, String)> {
    let defaults = Settings::default();
    let richer = [
        (Key::log_channels, "memory+Kernel|2"),
        (Key::log_filter, "warn,my-app::solver=5,net/step [0-9]+"),
        (Key::vlog, "DEFAULT=1,src/ir/transform.rs=2,noisy.rs=-1"),
        (Key::verbosity, "fit=4,seed_*=0,3"),
        (Key::debug_backend, "db,html"),
        (Key::checks, "all,inf"),
        (Key::suppress, "races:fill_*|leaks"),
        (Key::routine_threads, "1,5-8,100-"),
        (Key::stop_before, "ops::gemm:3,fill_*"),
        (Key::cpu_memory, "1.5GiB"),
        (Key::hang_timeout, "2m 30s"),
        (Key::log_dir, "~/logs/../runs"),
    ];
    let all = Key::ALL.iter().map(move |&key| (key, defaults.get(key)));
    all.chain(richer.map(|(key, value)| (key, value.into())))
}

fn read_files(input: &[u8]) -> bool {
    let read = |name| {
        let path = scratch(name);
        fs::write(&path, input).unwrap();
        let accepted = resolve(&Sources {
            env: vec![("OCANNL_CONFIG".into(), path.clone().into())],
            ..Sources::default()
        });
        fs::remove_file(path).unwrap();
        accepted
    };
    read("ocannl_config") | read("ocannl_config.toml")
}

fn read_specs(input: &[u8]) -> bool {
    let lines = || input.split(|&byte| byte == b'\n');
    let os = |bytes: &[u8]| OsString::from_vec(bytes.into());
    let flags = Sources {
        args: iter::once("program".into())
            .chain(lines().map(os))
            .collect(),
        ..Sources::default()
    };
    assert!(flags.program_args().len() <= flags.args.len());
    let variables = lines().filter_map(|line| {
        let line = line.strip_prefix(b"--").unwrap_or(line);
        let equals = line.iter().position(|&byte| byte == b'=')?;
        Some((os(&line[..equals]), os(&line[equals + 1..])))
    });
    let variables = Sources {
        env: variables.collect(),
        ..Sources::default()
    };

    let text = String::from_utf8_lossy(input);
    let value = text.split_once('=').map_or(&*text, |(_, value)| value);
    round_trip::<Level>(value);
    round_trip::<Channel>(value);
    black_box(round_trip::<LogFilter>(value).map(|filter| {
        (
            filter.module_level("my_app::solver"),
            filter.admits("step 12"),
        )
    }));
    black_box(round_trip::<VlogSpec>(value).map(|spec| spec.entry_for("src/noisy.rs").is_some()));
    black_box(round_trip::<Verbosity>(value).map(|spec| spec.level_of("seed_tracks")));

    resolve(&flags) & resolve(&variables)
}

/// An error points into the text, and a value's own text means that value.
fn round_trip<T>(text: &str) -> Option<T>
where
    T: FromStr<Err = SpecError> + Display + Debug + PartialEq,
{
    match text.parse::<T>() {
        Ok(value) => {
            assert_eq!(value.to_string().parse().as_ref(), Ok(&value));
            Some(value)
        }
        Err(error) => {
            assert!(text.get(error.span()).is_some(), "{error:?}");
            None
        }
    }
}

/// A program's own settings, with a field of each kind.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Own {
    rate: f32,
    name: Option<String>,
    model: Option<Box<Own>>,
    layers: Vec<u8>,
    shape: (i16, bool),
    weights: BTreeMap<String, f64>,
    modes: Vec<Mode>,
}

#[derive(Deserialize)]
#[expect(dead_code, reason = "it is only filled")]
enum Mode {
    Fast,
    Tiled(u32),
}

/// Reads what the settings have for the program and for a kernel, and gives what is said about it.
fn read_own(settings: &Settings) -> Vec<Diagnostic> {
    black_box(Arc::new(settings.clone()).for_kernel("ops::scale<float>".into()));
    let (own, keys) = settings.read_app::<Own>();
    let errors = own.err().map(|it| it.diagnostics().to_vec());
    let warnings = keys.lacking.into_iter().map(|it| it.warning);
    warnings.chain(errors.into_iter().flatten()).collect()
}

/// Whatever is said about the sources, a terminal shows it and does not obey it.
fn resolve(sources: &Sources) -> bool {
    let resolved = sources.resolve();
    let diagnostics = match &resolved {
        Ok(settings) => {
            black_box((settings.startup_lines(), settings.hand_down()));
            for &key in Key::ALL.iter().filter(|&&key| settings.is_set(key)) {
                black_box(settings.get(key));
            }
            black_box(settings.figment());
            settings.warnings()
        }
        Err(error) => error.diagnostics(),
    };
    let own = resolved.iter().flat_map(read_own).collect::<Vec<_>>();
    for diagnostic in diagnostics.iter().chain(&own) {
        let shown = diagnostic.to_string();
        assert!(!shown.contains(['\x1b', '\u{9b}', '\r']), "{shown:?}");
    }
    resolved.is_ok()
}
