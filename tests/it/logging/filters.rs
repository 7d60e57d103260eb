//! Levels by module, file, component and kernel, and the warnings for entries that do nothing.

use ocannl_debug::{Channel, Level, verbosity, vlog, vlog_context};
use ocannl_debug_core::logging::{self, Options, calls};

use super::console;

/// The first word of each line's text.
fn words(settings: &[&str], body: fn()) -> String {
    let lines = console(settings, body);
    let words = lines.lines().map(|line| {
        line.split_once("- ")
            .map_or(line, |(_, text)| text.split(' ').next().unwrap())
    });
    words.collect::<Vec<_>>().join(" ")
}

fn ladder() {
    log::error!("error");
    log::warn!("warn");
    log::info!("info");
    log::debug!("debug");
    for n in 0..3 {
        vlog!(n, "v{n}");
    }
}

#[test]
fn log_level_is_one_scale_for_log_and_vlog() {
    for (setting, expected) in [
        ("OCANNL_LOG_LEVEL=off", ""),
        ("OCANNL_LOG_LEVEL=0", "error warn"),
        ("OCANNL_LOG_LEVEL=", "error warn info"),
        ("OCANNL_LOG_LEVEL=3", "error warn info debug v0 v1"),
        ("RUST_LOG=debug", "error warn info debug v0"),
        ("OCANNL_CONSOLE_LEVEL=error", "error"),
    ] {
        assert_eq!(words(&[setting], ladder), expected, "{setting}");
    }
}

#[test]
fn vlog_sets_the_level_of_a_file() {
    for (settings, expected) in [
        (&["TVM_LOG_DEBUG=1"][..], "error warn info"),
        (
            &["TVM_LOG_DEBUG=DEFAULT=2"],
            "error warn info debug v0 v1 v2",
        ),
        (
            &["TVM_LOG_DEBUG=DEFAULT=2,tests/it/logging/filters.rs=0"],
            "error warn info debug v0",
        ),
        (
            &[
                "OCANNL_VLOG=tests/it/logging/filters.rs=-1",
                "OCANNL_LOG_LEVEL=9",
            ],
            "error warn info",
        ),
        (
            &[
                "OCANNL_VLOG=tests/it/logging/filters.rs=1",
                "RUST_LOG=it=off",
            ],
            "error warn info debug v0 v1",
        ),
    ] {
        assert_eq!(words(settings, ladder), expected, "{settings:?}");
    }
}

#[test]
fn a_module_directive_outranks_log_level() {
    assert_eq!(
        words(&["OCANNL_LOG_LEVEL=9", "RUST_LOG=it::logging=warn"], ladder),
        "error warn"
    );
    assert_eq!(words(&["RUST_LOG=it::log=off"], ladder), "error warn info");
    assert_eq!(words(&["OCANNL_LOG_FILTER=it=4/^v[12]"], ladder), "v1 v2");
}

#[test]
fn a_dash_in_a_crates_name_reads_as_an_underscore() {
    assert_eq!(
        words(
            &["RUST_LOG=my-crate=debug"],
            || log::debug!(target: "my_crate::net", "seen")
        ),
        "seen"
    );
}

#[test]
fn contexts_add_up_and_belong_to_their_thread() {
    let lines = console(&["TVM_LOG_DEBUG=DEFAULT=0"], || {
        vlog_context!("module {}", "main");
        {
            vlog_context!("fuse");
            vlog!(0, "inner");
            std::thread::spawn(|| vlog!(0, "elsewhere")).join().unwrap();
        }
        vlog!(0, "outer");
    });
    let expected = "\
[Debug ]   |- module main: fuse: inner  filters filters.rs:N
[Debug ]   |- elsewhere  filters filters.rs:N
[Debug ]   |- module main: outer  filters filters.rs:N
";
    assert_eq!(lines, expected);
}

#[test]
fn a_component_reads_and_logs_under_its_verbosity() {
    let words = words(
        &["OCANNL_VERBOSITY=fit=4,seed_*=0", "RUST_LOG=fit=off"],
        || {
            assert_eq!(["fit", "seed_xz", "other"].map(verbosity), [4, 0, 3]);
            assert!(log::log_enabled!(target: "fit", log::Level::Debug));
            for component in ["fit", "seed_xz", "other"] {
                log::error!(target: component, "{component}:error");
                log::debug!(target: component, "{component}:debug");
                log::trace!(target: component, "{component}:trace");
            }
        },
    );
    assert_eq!(words, "fit:error fit:debug other:error");
}

#[test]
fn a_kernels_verbosity_stands_in_for_log_level() {
    fn launch_each() {
        for kernel in ["fit_a", "fit_b", "seed", "other"] {
            let route = calls::route_kernel(Channel::KERNEL, kernel.into(), None);
            let _bracket = route
                .bracketed
                .then(|| calls::bracket(Channel::KERNEL, "call"));
            if route.shown {
                calls::write_line(Channel::KERNEL, format_args!("{kernel}"), "");
            }
        }
    }
    let entries = "OCANNL_VERBOSITY=fit_*=4,fit_b=5,seed=0";
    assert_eq!(words(&[entries], launch_each), "fit_a call fit_b call");
    assert_eq!(
        words(&[entries, "OCANNL_LOG_LEVEL=2"], launch_each),
        "fit_a call fit_b call other"
    );
    assert_eq!(
        words(&[entries, "OCANNL_LOG_CHANNELS=memory"], launch_each),
        ""
    );
}

#[test]
fn entries_that_matched_nothing_warn_at_exit() {
    let settings = [
        "OCANNL_VLOG=filters.rs=2,tests/it/logging/filters.rs=-1",
        "OCANNL_VERBOSITY=fti=4,seed=0,track*=1",
    ];
    let lines = console(&settings, || {
        log::trace!(target: "seed", "off, but it matches");
        verbosity("fit");
        verbosity("tracker");
    });
    let expected = "\
ocannl-debug: warning: the `vlog` entry `filters.rs` matched no file whose logging statements ran; did you mean `tests/it/logging/filters.rs`?
ocannl-debug: warning: the `verbosity` entry `fti` matched no component or kernel; did you mean `fit`?
";
    assert_eq!(lines, expected);
}

#[test]
fn a_change_reaches_the_statements_that_have_already_run() {
    let words = words(&[], || {
        for level in [Level::ERROR, Level::DEBUG, Level::OFF, Level::WARN] {
            logging::install(Options {
                level,
                ..Options::default()
            });
            ladder();
        }
    });
    assert_eq!(words, "error error warn info debug v0 error warn");
}

#[test]
fn a_statement_with_many_targets_is_filtered_for_each() {
    let words = words(&["RUST_LOG=shard3=debug,shard77=debug"], || {
        for shard in 0..100 {
            log::debug!(target: &format!("shard{shard}"), "{shard}");
        }
    });
    assert_eq!(words, "3 77");
}

#[test]
fn our_own_gates_warn_only_when_a_filter_names_their_module() {
    assert_eq!(console(&["OCANNL_LOG_LEVEL=9"], || ()), "");
    let lines = console(&["RUST_LOG=ocannl-debug::driver=4"], || ());
    assert!(
        lines.contains("rebuild with OCANNL_LOG_LEVEL_DRIVER=4"),
        "{lines}"
    );
}

#[test]
fn a_module_that_never_logged_is_reported_unless_another_library_may_have_it() {
    let said = |setting| console(&[setting], ladder);
    for setting in [
        "OCANNL_LOG_FILTER=it::loging=debug",
        "RUST_LOG=it::loging=debug",
    ] {
        assert!(
            said(setting).contains("did you mean `it::logging`?"),
            "{}",
            said(setting)
        );
    }
    assert!(said("OCANNL_LOG_FILTER=hyper=debug").contains("`hyper` matched no module"));
    for setting in [
        "RUST_LOG=hyper=debug",
        "TVM_LOG_DEBUG=ir/transform.cc=1",
        "OCANNL_LOG_FILTER=it=debug",
    ] {
        assert!(
            !said(setting).contains("ocannl-debug: warning"),
            "{setting}"
        );
    }
}

#[test]
fn a_file_that_holds_a_module_back_is_named_once() {
    let notes = |level| {
        let child = crate::support::child().file("ocannl_config", "log_filter=it=info");
        let ran = child
            .set("log_level", level)
            .set("debug_backend", "none")
            .run(|| {
                ocannl_debug::builder()
                    .prefixed_flags_only()
                    .default("backend", "cpu")
                    .init()
                    .unwrap();
                (0..2).for_each(|_| ladder());
            });
        ran.success()
            .stderr
            .matches("ocannl_config:1) holds `it` at info")
            .count()
    };
    assert_eq!([notes("debug"), notes("info")], [1, 0]);
}
