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

#[derive(serde::Deserialize)]
struct Tuning {
    #[serde(default)]
    tile: u32,
}

#[test]
fn the_program_is_told_of_an_edit_to_its_own_keys() {
    let file = "watch_config=true\nroot=true\napp.tile=";
    let ran = support::child()
        .file("ocannl_config", format!("{file}8"))
        .run(|| {
            let tile = || ocannl_debug::config::app::<Tuning>().unwrap().tile;
            assert_eq!(tile(), 8);
            init().unwrap();
            let (edits, edited) = std::sync::mpsc::channel();
            ocannl_debug::config::on_change(move |_| edits.send(tile()).unwrap());
            fs::write("draft", format!("{file}16")).unwrap();
            fs::rename("draft", "ocannl_config").unwrap();
            assert_eq!(edited.recv_timeout(Duration::from_secs(60)), Ok(16));
        });
    assert!(!ran.success().stderr.contains("warning"));
}

#[test]
fn a_key_is_unknown_if_no_part_of_the_program_has_it() {
    #[derive(serde::Deserialize)]
    struct Data {
        batch: u32,
    }
    let file = "app.tiel=8\napp.batch=4\napp.colour=red";
    let ran = support::child().file("ocannl_config", file).run(|| {
        init().unwrap();
        for _ in 0..2 {
            assert_eq!(ocannl_debug::config::app::<Tuning>().unwrap().tile, 0);
        }
        assert_eq!(ocannl_debug::config::app::<Data>().unwrap().batch, 4);
        eprintln!("the end");
    });
    ran.assert_logged(&[
        "did you mean `app.tile`?",
        "the end",
        "unknown key `app.colour`",
    ]);
    assert_eq!(ran.success().stderr.matches("warning").count(), 2);
}

#[test]
fn run_hands_down_the_programs_keys() {
    let flags = ["run", "--backend=cpu", "--ocannl_app_tile=8", "--"];
    let command = [support::command_path()]
        .into_iter()
        .chain(flags.map(Into::into));
    let ran = support::child().under(command).run(|| {
        assert_eq!(ocannl_debug::config::app::<Tuning>().unwrap().tile, 8);
    });
    ran.success();
}

#[test]
fn a_packages_file_that_the_search_misses_is_named_once() {
    // As under `cargo run -p app`, from the root of a workspace.
    let from = |directory: &'static str| {
        let child = support::child().file("app/ocannl_config", "log_level=0");
        let child = child.under([
            "sh",
            "-c",
            r#"export CARGO_MANIFEST_DIR=$PWD/app; cd "$0"; exec "$@""#,
            directory,
        ]);
        child
            .run(|| (0..2).for_each(|_| init().unwrap()))
            .success()
            .stderr
    };
    assert_eq!(
        from(".").matches("app/ocannl_config was not read").count(),
        1
    );
    assert_eq!(from("app"), "");
}
