//! Sharing the process: other loggers, test harnesses, awkward moments and awkward text.

use std::fmt;
use std::os::fd::AsRawFd;
use std::sync::Barrier;

use ocannl_debug::{Channel, Level, log_function, log_info, log_scope, vlog, vlog_context};
use ocannl_debug_core::logging;

use super::{console, stderr};
use crate::support::{child, init};

fn work() {
    log_function!(Channel::QUEUE);
    log_info!(Channel::MEMORY + Channel::DEVICE, "allocated");
}

#[test]
fn an_earlier_logger_gets_a_target_for_each_channel() {
    let lines = stderr(&["OCANNL_LOG_CHANNELS=all"], || {
        env_logger::Builder::new()
            .parse_filters("debug")
            .format_timestamp(None)
            .init();
        init();
        assert_eq!(log::max_level(), log::LevelFilter::Debug);
        work();
        logging::warn("careful");
    });
    let expected = "\
[DEBUG ocannl_debug::queue] [+]|- guest::work
[DEBUG ocannl_debug::memory]    |--- allocated
[DEBUG ocannl_debug::queue] [-]|- guest::work T ms
[WARN  ocannl_debug] careful
";
    assert_eq!(lines, expected);
}

#[test]
fn an_earlier_tracing_subscriber_gets_them_too() {
    let lines = stderr(&["OCANNL_LOG_CHANNELS=memory"], || {
        let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::DEBUG);
        subscriber
            .without_time()
            .with_ansi(false)
            .with_writer(std::io::stderr)
            .init();
        init();
        work();
    });
    assert_eq!(lines, "DEBUG ocannl_debug::memory:    |- allocated\n");
}

#[test]
fn a_logger_that_drops_our_lines_is_pointed_out_once() {
    let lines = stderr(&["OCANNL_LOG_CHANNELS=all"], || {
        env_logger::Builder::new().parse_filters("off").init();
        init();
        work();
    });
    assert_eq!(lines.lines().count(), 1, "{lines}");
    assert!(
        lines.contains("drops those of `ocannl_debug::queue`"),
        "{lines}"
    );
}

#[test]
fn a_second_init_changes_nothing() {
    let lines = console(&["OCANNL_LOG_CHANNELS=memory"], || {
        init();
        work();
    });
    assert_eq!(lines, "[Memory]   |- allocated  guest::work guest.rs:N\n");
}

#[test]
fn control_characters_never_reach_the_terminal_raw() {
    let lines = console(&["OCANNL_LOG_LEVEL=2"], || {
        let text = "a\x1b[2Jb\rc\u{9b}d\n[Error ]   |- forged";
        log::info!(target: "t\x07", key = "\x1b]0;"; "{text}");
        logging::report(
            Level::ERROR,
            format_args!("error[bounds]: kernel `\x1bc`\n --> a.cu:3"),
        );
    });
    let expected = r"[Info  ]   |- a\u{1b}[2Jb\rc\u{9b}d
              [Error ]   |- forged key=\u{1b}]0;  t\u{7} guest.rs:N
error[bounds]: kernel `\u{1b}c`
 --> a.cu:3
";
    assert_eq!(lines, expected);
}

#[test]
fn labels_are_coloured_where_colour_is_wanted() {
    let lines = console(
        &[
            "OCANNL_LOG_CHANNELS=memory",
            "CLICOLOR_FORCE=1",
            "NO_COLOR=",
        ],
        work,
    );
    assert!(
        lines.starts_with("\x1b[32m[Memory]\x1b[0m   |- allocated"),
        "{lines:?}"
    );
}

#[test]
fn a_display_may_log_fail_or_panic() {
    let lines = console(&["TVM_LOG_DEBUG=DEFAULT=0"], || {
        let logs = fmt::from_fn(|f| {
            vlog!(0, "inner {}", 1 + 1);
            f.write_str("logged")
        });
        vlog_context!("{logs}");
        vlog!(0, "outer {logs}");
        log::info!("then {}", fmt::from_fn(|_| Err(fmt::Error)));
        let panics = || fmt::from_fn(|_| std::panic::resume_unwind(Box::new(())));
        std::panic::catch_unwind(|| log_scope!(1, "lost", [panics()], || ())).unwrap_err();
        log::info!("still here");
    });
    let expected = "\
[Debug ]   |- inner 2
[Debug ]   |- logged: inner 2
[Debug ]   |- logged: outer logged
[Info  ]   |- then <formatting failed>
[Info  ]   |- still here
";
    assert_eq!(lines.replace("  guest guest.rs:N", ""), expected);
}

#[test]
fn logging_inside_eprintln_does_not_deadlock_with_another_thread() {
    let lines = console(&[], || {
        let both = Barrier::new(2);
        std::thread::scope(|threads| {
            threads.spawn(|| {
                both.wait();
                (0..500).for_each(|_| log::info!("other"));
            });
            both.wait();
            let logs = fmt::from_fn(|_| {
                log::info!("inside");
                Ok(())
            });
            (0..500).for_each(|_| eprint!("{logs}"));
        });
    });
    assert_eq!(lines.lines().count(), 1000);
}

#[test]
fn a_dying_thread_may_log() {
    struct Last;
    impl Drop for Last {
        fn drop(&mut self) {
            log_scope!(1, "dying");
            vlog_context!("context");
            vlog!(0, "last words of {}", std::process::id().min(1));
        }
    }
    thread_local!(static LAST: Last = const { Last });
    let lines = console(&["TVM_LOG_DEBUG=DEFAULT=0"], || {
        let thread = std::thread::spawn(|| {
            // Ours come later, and so are destroyed first.
            LAST.with(|_| ());
            vlog_context!("alive");
            vlog!(0, "{}", std::process::id());
        });
        thread.join().unwrap();
    });
    assert!(
        lines.contains("last words of 1") && lines.ends_with("dying T ms\n"),
        "{lines}"
    );
}

#[test]
fn a_stderr_that_nobody_reads_does_no_harm() {
    let ran = child().set("log_channels", "all").run(|| {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert_eq!(
            // SAFETY: both descriptors are open, and nothing else in this process uses stderr meanwhile.
            unsafe { libc::dup2(writer.as_raw_fd(), libc::STDERR_FILENO) },
            libc::STDERR_FILENO
        );
        init();
        work();
        logging::warn("unheard");
        println!("survived");
    });
    assert_eq!(ran.success().stdout, "survived\n");
}

#[test]
fn the_test_harness_captures_lines_and_shows_them_on_failure() {
    let ran = child().captured().set("log_channels", "memory").run(|| {
        init();
        work();
        panic!("on purpose");
    });
    assert!(
        ran.stdout.contains("[Memory]   |- allocated"),
        "{}",
        ran.stdout
    );
    assert!(!ran.stderr.contains("allocated"), "{}", ran.stderr);
}

#[test]
fn other_threads_stay_on_stderr_when_the_main_one_goes_to_stdout() {
    let lines = console(&["OCANNL_LOG_MAIN_DOMAIN_TO_STDOUT=true"], || {
        std::thread::spawn(|| log::info!("worker")).join().unwrap();
    });
    assert_eq!(lines, "[Info  ]   |- worker  guest guest.rs:N\n");
}
