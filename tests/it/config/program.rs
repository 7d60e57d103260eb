//! The settings as a running program meets them, through `init()`.

use std::time::{Duration, Instant};

use ocannl_debug::{Channel, Level, log_info};

use super::*;
use crate::support;

fn init() -> Result<(), ocannl_debug::Error> {
    ocannl_debug::builder()
        .prefixed_flags_only()
        .default("backend", "cpu")
        .init()
}

#[test]
fn an_edit_changes_what_is_logged() {
    let file = "watch_config=true\nroot=true\n";
    let ran = support::child().file("ocannl_config", file).run(|| {
        let save_and_wait = |line: &str, channels| {
            fs::write("draft", format!("{file}{line}")).unwrap();
            fs::rename("draft", "ocannl_config").unwrap();
            let start = Instant::now();
            while ocannl_debug::settings().log_channels != channels {
                assert!(start.elapsed() < Duration::from_secs(60));
                std::thread::sleep(Duration::from_millis(10));
            }
            // This waits for the change to be complete.
            ocannl_debug::set("log_indent", true).unwrap();
        };
        init().unwrap();
        log_info!(Channel::MEMORY, "hidden");
        save_and_wait("log_channels=memory", Some(Channel::MEMORY));
        log_info!(Channel::MEMORY, "shown");

        save_and_wait("", None);
        log_info!(Channel::MEMORY, "hidden");
    });
    ran.assert_logged(&["shown"]);
    assert!(!ran.success().stderr.contains("hidden"));
}

#[test]
fn a_scope_changes_the_level_and_gives_it_back() {
    let ran = support::child().set("debug_backend", "none").run(|| {
        init().unwrap();
        let scope = ocannl_debug::scoped("log_level", Level::DEBUG).unwrap();
        log::debug!("shown");
        drop(scope);
        log::debug!("hidden");
    });
    ran.assert_logged(&["shown"]);
    assert!(!ran.success().stderr.contains("hidden"));
}

#[test]
fn init_returns_errors_prints_warnings_and_can_be_tried_again() {
    let ran = support::child()
        .file("ocannl_config", "log_level=loud")
        .run(|| {
            assert_mentions(
                &format!("{:?}", init().unwrap_err()),
                &["ocannl_config:1:11", "`log_level`", "`trace`"],
            );
            fs::write("ocannl_config", "log_levle=2").unwrap();
            init().unwrap();
        });
    ran.success().assert_logged(&[
        "warning: unknown key `log_levle`",
        "did you mean `log_level`?",
    ]);
}
