//! Our flags on a command line that belongs to the program.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use clap::{Args, FromArgMatches, Parser};
use ocannl_debug_core::config::{Backend, Flags, Key};
use ocannl_debug_core::logging::Level;

use super::*;

#[test]
fn every_spelling_of_ocannl_is_read_and_removed() {
    for flag in [
        "--ocannl_log_level=9",
        "-ocannl_log_level=9",
        "--ocannl-log-level=9",
        "--OCANNL_LOG_LEVEL=9",
        "--ocannl_log_level_9",
        "--ocannl-log_level-9",
        "--ocannl_log_level9",
        "--ocannl_log_level 9",
        "--log-level=9",
        "-log_level=9",
        "--log-level 9",
        "--log-level=2 --log-level=9",
    ] {
        let args: Vec<_> = ["in"]
            .into_iter()
            .chain(flag.split(' '))
            .chain(["out"])
            .collect();
        let sources = sources(&args, &[]);
        assert_eq!(quiet(&sources).log_level, Level::MAX, "{flag}");
        assert_eq!(sources.program_args(), ["program", "in", "out"], "{flag}");
    }
}

#[test]
fn a_glued_value_keeps_its_case_and_may_be_a_filter() {
    let settings = quiet(&sources(
        &["--ocannl_log_file_stem_My-Run", "--ocannl_verbosity_fit=4"],
        &[],
    ));
    assert_eq!(settings.get(Key::log_file_stem), "My-Run");
    assert_eq!(settings.get(Key::verbosity), "fit=4");
}

#[test]
fn a_mistyped_name_is_not_taken_for_a_glued_value() {
    for (flag, nearest) in [
        ("--ocannl_log_dirs=out", "log_dir`?"),
        ("--ocannl_log_filters=debug", "log_filter`?"),
    ] {
        assert_mentions(&report(&sources(&[flag], &[])), &["unknown flag", nearest]);
    }
}

#[test]
fn a_boolean_flag_never_takes_the_next_argument() {
    let sources = sources(
        &["--debug-log-from-routines", "false", "--ocannl_log_info=no"],
        &[],
    );
    let settings = quiet(&sources);
    assert!(settings.debug_log_from_routines && !settings.log_info);
    assert_eq!(sources.program_args(), ["program", "false"]);
}

#[test]
fn the_programs_own_flags_are_left_alone() {
    let args = [
        "--config=x.yaml",
        "--profile",
        "release",
        "--root",
        "--log-dir=o",
        "--log-level9",
        "-",
        "--backend",
        "wgpu",
        "--",
        "--ocannl_log_level=9",
    ];
    let sources = sources(&args, &[]);
    let settings = quiet(&sources);
    assert!(Key::ALL.iter().all(|&key| !settings.is_set(key)));
    assert_eq!(sources.program_args(), sources.args);
}

#[test]
fn a_bad_value_warns_without_the_prefix_and_fails_with_it() {
    for args in [
        &["--log-level=critical"][..],
        &["--log-level", "critical"],
        &["--log-level", "--fast"],
    ] {
        let unprefixed = sources(args, &[]);
        assert_eq!(unprefixed.resolve().unwrap().log_level, Level::INFO);
        assert_mentions(&report(&unprefixed), &["warning", "left to the program"]);
        assert_eq!(unprefixed.program_args(), unprefixed.args);
    }
    for flag in [
        "--ocannl_log_level=critical",
        "--ocannl_log_level",
        "--ocannl_backend=wgpu",
    ] {
        assert!(sources(&[flag], &[]).resolve().is_err(), "{flag}");
    }
}

#[test]
fn a_program_can_keep_every_unprefixed_flag() {
    let sources = Sources {
        prefixed_only: true,
        ..sources(&["--log-level=2", "--ocannl_backend=cpu"], &[])
    };
    let settings = quiet(&sources);
    assert_eq!(
        (settings.log_level, settings.backend),
        (Level::INFO, Backend::Cpu)
    );
    assert_eq!(sources.program_args(), ["program", "--log-level=2"]);
}

#[test]
fn arguments_and_variables_that_are_not_utf8_do_no_harm() {
    let bytes = |bytes| OsString::from(OsStr::from_bytes(bytes));
    let theirs = [
        bytes(b"\xff"),
        bytes(b"--\xff=\xfe"),
        bytes(b"--backend=\xff"),
        bytes(b"--debug-log-from-routines\xff"),
    ];
    let mut sources = sources(&[], &[]);
    sources.args.extend(theirs.clone());
    sources.args.push(bytes(b"--ocannl_log_dir=/caf\xe9"));
    sources.env = vec![
        (bytes(b"\xff"), bytes(b"\xff")),
        ("OCANNL_BUILD_DIR".into(), bytes(b"/\xe9")),
    ];
    let settings = quiet(&sources);
    assert_eq!(
        (settings.log_dir.into(), settings.build_dir.into()),
        (bytes(b"/caf\xe9"), bytes(b"/\xe9"))
    );
    assert_eq!(sources.program_args()[1..], theirs);
}

#[test]
fn any_command_line_is_parted_without_a_panic_or_a_reordering() {
    let pieces: [&[u8]; 12] = [
        b"-",
        b"--",
        b"ocannl_",
        b"log_level",
        b"vlog",
        b"log_dir",
        b"_",
        b"=",
        b"2",
        b"\xff",
        "é".as_bytes(),
        b" ",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let mut sources = sources(&[], &[]);
        for _ in 0..3 {
            let mut arg = b"--ocannl_"[..random.choice([0, 2, 9]).unwrap()].to_vec();
            (0..random.usize(..5)).for_each(|_| arg.extend(random.choice(pieces).unwrap()));
            sources.args.push(OsStr::from_bytes(&arg).into());
        }
        report(&sources);
        let mut all = sources.args.iter();
        assert!(
            sources
                .program_args()
                .iter()
                .all(|kept| all.any(|arg| arg == kept)),
            "{sources:?}"
        );
    }
}

#[test]
fn flattened_into_clap_our_flags_give_way_to_the_programs() {
    #[derive(Parser)]
    struct Cli {
        #[arg(long)]
        backend: String,
        #[arg(long)]
        config: String,
        input: String,
        #[command(flatten)]
        debug: Flags,
    }
    let line = "train --backend wgpu --config a.yaml --log-level 1 --log_level=debug --ocannl_backend=cpu --ocannl-launch-blocking data";
    let cli = Cli::parse_from(line.split(' '));
    assert_eq!(
        [cli.backend, cli.config, cli.input],
        ["wgpu", "a.yaml", "data"]
    );
    let settings = quiet(&Sources {
        flags: Some(cli.debug),
        ..Sources::default()
    });
    assert_eq!(
        (settings.log_level, settings.backend),
        (Level::DEBUG, Backend::Cpu)
    );
    assert!(settings.launch_blocking && !settings.is_set(Key::config));
}

#[test]
fn they_give_way_to_a_subcommands_too() {
    let serve = clap::Command::new("serve").arg(clap::Arg::new("level").long("log-level"));
    let command = Flags::augment_args(clap::Command::new("app").subcommand(serve));
    let matches = command.get_matches_from([
        "app",
        "serve",
        "--log-level=critical",
        "--ocannl_log_level=2",
    ]);
    let flags = Flags::from_arg_matches(&matches).ok();
    assert_eq!(
        quiet(&Sources {
            flags,
            ..Sources::default()
        })
        .log_level,
        Level::DEBUG
    );
}

#[test]
fn checks_without_the_prefix_are_not_mistaken_for_a_clean_run() {
    for args in [&["--checks=all"][..], &["--checks", "races,nan"]] {
        let sources = sources(args, &[]);
        assert_mentions(&report(&sources), &["turns no check on", "--ocannl_checks"]);
        assert_eq!(sources.program_args()[1..], *args);
    }
    // These are plainly the program's own.
    for args in [
        &["--checks=spelling"][..],
        &["--checks"],
        &["--checks", "-v"],
    ] {
        assert!(quiet(&sources(args, &[])).checks.is_empty());
    }
}
